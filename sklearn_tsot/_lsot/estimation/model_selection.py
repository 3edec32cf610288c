"""The final fit: significant features, coefficients, noise and errors."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from sklearn_tsot._lsot.estimation.averaging import Estimate, estimate_time_invariant
from sklearn_tsot._lsot.estimation.backfitting import Group, Solution
from sklearn_tsot._lsot.estimation.components import (
    list_nuisance_proposals,
    prune_states,
    select_stepwise,
)
from sklearn_tsot._lsot.estimation.em import maximize_likelihood
from sklearn_tsot._lsot.estimation.feedback import find_response_leads
from sklearn_tsot._lsot.estimation.gauss_newton import Fit
from sklearn_tsot._lsot.estimation.group_search import GroupSearch
from sklearn_tsot._lsot.estimation.inference import (
    ResponseErrors,
    combine_errors,
    eliminate_slopes,
    find_interactions,
)
from sklearn_tsot._lsot.estimation.lag_validation import fit_ols
from sklearn_tsot._lsot.estimation.signals import fit_curve, is_linear_signal
from sklearn_tsot._lsot.estimation.significance import eliminate_signals
from sklearn_tsot._lsot.estimation.single_lags import fit_single_lags
from sklearn_tsot._utils.typing import FloatArray


class Selection(NamedTuple):
    """The selected model, with its inference."""

    solution: Solution
    standard_errors: FloatArray  # of the response function's parameters
    p_values: FloatArray  # (n_features,)
    response_leads: FloatArray  # (n_features,): how far `y` leads each, or 0
    response_errors: dict[Group, ResponseErrors]


def finalize_search(search: GroupSearch) -> Selection:
    """Return the final model of `search`."""
    solution, settings = search.solution, search.settings
    p_values, leads = np.full((2, solution.aligned.shape[1]), [[search.p_value], [0]])
    groups = [g for g in search.groups if not solution.fits[g].model.is_time_varying]
    has_varying, estimate = len(groups) < len(search.groups), None
    if has_varying and groups:
        search.search_orders(groups)
    if groups:
        best, lags = search.orders.best, search.orders.settings.search_window
        for signal, lead in find_response_leads(best, lags).items():
            leads[list(groups[signal])] = lead
        by_signal = eliminate_signals(search.orders, search.p_value, has_varying)
        for signal, group in enumerate(groups):
            p_values[list(group)] = by_signal[signal]
    if not search.is_related and groups:
        for group in groups:
            solution.remove_group(group)
        search.search_orders(groups := [])
    related = [group for group in groups if p_values[group[0]] <= settings.alpha]
    if settings.is_ols:
        fit_single_lags(search, related)
    elif groups or not has_varying:
        estimate = estimate_time_invariant(search.orders)
        _store_estimate(search, estimate, related)
        if not solution.data.response.additive and len(solution.aligned.T) > 1:
            find_interactions(solution, groups, p_values)
    _fit_noise(solution)

    errors, response_errors = combine_errors(search, estimate)
    if solution.data.response.additive:
        eliminate_slopes(solution, errors, p_values)
        errors[:-1][leads > 0] = np.inf
        # The interval of an insignificant feature must contain 0, as its test implies.
        least = np.abs(solution.shared.params[:-1]) / ndtri(1 - settings.alpha / 2)
        errors[:-1] = np.maximum(errors[:-1], least * (p_values > settings.alpha))
    return Selection(solution, errors, p_values, leads, response_errors)


def _store_estimate(
    search: GroupSearch, estimate: Estimate, related: list[Group]
) -> None:
    """Put `estimate` in the solution, and refit the parameters that it lacks."""
    solution, settings = search.solution, search.settings
    weights = dict(zip(search.groups, estimate.weights, strict=True))
    search.store_model(weights, estimate.slopes, estimate.baseline)
    for group in weights.keys() - related:
        solution.remove_group(group)
    uses_likelihood = estimate.is_validated or any(
        f.model.is_time_varying for f in solution.fits.values()
    )
    is_linear = solution.data.response.additive
    is_linear &= all(is_linear_signal(solution, group) for group in related)
    for group in related or ([] if solution.fits else [()]):
        problem, model = solution.build_problem(group), solution.build_model(group)
        fit = Fit(problem, model if is_linear else fit_curve(problem, model))
        if not is_linear and uses_likelihood:
            fit = maximize_likelihood(problem, fit.model, settings)
        else:
            if not is_linear:
                coefficients = fit_ols(fit, settings).model.coefficients
                fit = Fit(problem, model.replace_coefficients(coefficients))
            fit.has_fixed_coefficients = True
        solution.store_fit(fit)
    if not is_linear and uses_likelihood:
        solution.backfit(settings)


def _fit_noise(solution: Solution) -> None:
    """Select the noise and the levels of the final coefficients."""
    settings, group = solution.settings, next(reversed(solution.fits), ())
    if settings.is_ols and settings.baseline is None:
        settings = settings._replace(baseline=frozenset())
    last = solution.fits.get(group, solution.last)
    if last.model.lag_hmm and len(solution.fits) == 1 and last is solution.last:
        return
    if any(fit.has_fixed_coefficients for fit in [last, *solution.fits.values()]):
        settings = settings.fix_coefficients()
    fit = maximize_likelihood(
        solution.build_problem(group), solution.build_model(group), settings
    )
    fit = select_stepwise(fit, list_nuisance_proposals(settings), settings)
    solution.store_fit(prune_states(fit, settings))

"""The standard errors of the final model, and the tests of single features."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from sklearn_tsot._lsot.estimation.averaging import Estimate
from sklearn_tsot._lsot.estimation.backfitting import Group, Solution
from sklearn_tsot._lsot.estimation.em import maximize_likelihood
from sklearn_tsot._lsot.estimation.gauss_newton import Fit
from sklearn_tsot._lsot.estimation.group_search import GroupSearch
from sklearn_tsot._lsot.estimation.lag_validation import fit_ols
from sklearn_tsot._lsot.estimation.signals import fit_interaction, is_linear_signal
from sklearn_tsot._lsot.estimation.standard_errors import (
    compute_scale_sensitivity,
    compute_standard_errors,
)
from sklearn_tsot._lsot.model.transfer_function import ImpulseResponse
from sklearn_tsot._utils.typing import FloatArray


class ResponseErrors(NamedTuple):
    """The standard errors of a time-invariant group's response, for a gain of 1."""

    step_response: FloatArray  # from the first lag of the window
    lag_mean: float


def find_interactions(
    solution: Solution, groups: list[Group], p_values: FloatArray
) -> None:
    """Find the delays of a curve's features that act only through the others."""
    for group in (group for group in groups if len(group) == 1):
        model = solution.build_model(group if group in solution.fits else ())
        if group not in solution.fits:
            model = replace(
                model, impulse_response=ImpulseResponse(solution.default_lag)
            )
        current = maximize_likelihood(
            solution.build_problem(group), model, solution.settings
        )
        fit = fit_interaction(solution, group)
        # The lag and the time constant were searched.
        excess = current.bic - fit.bic - 2 * fit.observations.bic_penalty
        if (p_value := np.exp(-max(excess, 0) / 2)) < solution.settings.alpha:
            p_values[group] = min(p_values[group], p_value)
            solution.store_fit(fit)
            solution.backfit(solution.settings)


def combine_errors(
    search: GroupSearch, estimate: Estimate | None
) -> tuple[FloatArray, dict[Group, ResponseErrors]]:
    """Return the errors of the parameters, each from the fit that estimated it."""
    solution, settings, response_errors = search.solution, search.settings, {}
    is_additive = solution.data.response.additive
    fits = solution.fits or {(): solution.last}
    errors = np.zeros(len(solution.shared.params))
    if estimate is not None:
        for signal, group in enumerate(search.groups):
            gain = abs(estimate.weights[signal].sum()) + 1e-300
            relative = estimate.step_response_std[signal] / gain
            response_errors[group] = ResponseErrors(
                relative, estimate.lag_mean_std[signal]
            )
            if is_linear_signal(solution, group):
                errors[group] = estimate.step_response_std[signal, -1]
            elif group in fits:
                errors = np.maximum(
                    errors, relative[-1] * compute_scale_sensitivity(fits[group])
                )
        if is_additive:
            errors[search.static_columns] = estimate.slope_std[
                : len(search.static_columns)
            ]
    for group, fit in fits.items():
        if (
            estimate is None
            or fit.model.is_time_varying
            or not is_additive
            or len(group) > 1
        ):
            others = [
                j for other in fits if other != group for j in other
            ] * is_additive
            own = compute_standard_errors(fit, settings)
            own[others] = 0
            errors = np.maximum(errors, own)
    is_identifiable = solution.last.regression.is_identifiable[: len(errors)]
    # A held or rounded value that repeats is no new measurement.
    errors *= np.sqrt(solution.data.observations.mean_hold_length)
    return np.where(is_identifiable, errors, np.inf), response_errors


def eliminate_slopes(
    solution: Solution, errors: FloatArray, p_values: FloatArray
) -> None:
    """Apply Wald's test to the features that share a delay, or that have none.

    A feature that adds nothing to its group is moved to the default lag.
    """
    params, last = solution.shared.params[:-1], solution.last
    wald = 2 * ndtr(-np.abs(params) / (errors[:-1] + 1e-300))
    is_synchronous = ~np.isin(np.arange(len(params)), solution.delayed)
    p_values[is_synchronous] = wald[is_synchronous]
    # Collinear features are significant together, unlike a constant one.
    wald[np.isinf(errors[:-1]) & last.regression.design[: len(params)].any(axis=1)] = 0
    for group, fit in [*solution.fits.items()]:
        wald[group[int(wald[list(group)].argmin())]] = 0
        p_values[list(group)] = np.maximum(p_values, wald)[list(group)]
        retained = tuple(j for j in group if p_values[j] <= solution.settings.alpha)
        if retained != group:
            model, settings = solution.build_model(group), solution.settings
            solution.remove_group(group)
            problem = solution.build_problem(retained)
            if fit.has_fixed_coefficients and not fit.model.lag_hmm:
                coefficients = fit_ols(Fit(problem, model), settings).model
                model = replace(
                    model, params=coefficients.params, baseline=coefficients.baseline
                )
                settings = settings.fix_coefficients()
            solution.store_fit(maximize_likelihood(problem, model, settings))

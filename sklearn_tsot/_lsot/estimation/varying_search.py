"""The search for time-varying lags and gains, in each feature group in turn."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from sklearn_tsot._lsot.estimation.averaging import average_baselines
from sklearn_tsot._lsot.estimation.backfitting import Group, Solution
from sklearn_tsot._lsot.estimation.components import (
    list_nuisance_proposals,
    propose_distribution,
    propose_state,
    select_stepwise,
)
from sklearn_tsot._lsot.estimation.em import maximize_likelihood
from sklearn_tsot._lsot.estimation.gauss_newton import Fit, select_best
from sklearn_tsot._lsot.estimation.group_search import GroupSearch
from sklearn_tsot._lsot.estimation.lag_refinement import find_required_window
from sklearn_tsot._lsot.estimation.lag_starts import initialize_drift
from sklearn_tsot._lsot.estimation.lag_validation import refit_misspecified_drift
from sklearn_tsot._lsot.estimation.rational import Candidate
from sklearn_tsot._lsot.estimation.settings import Settings
from sklearn_tsot._lsot.estimation.signals import build_group_model
from sklearn_tsot._lsot.estimation.varying_lag import fit_varying_lag
from sklearn_tsot._lsot.model.baseline import Baseline
from sklearn_tsot._lsot.model.lag_hmm import MIN_PRIOR_STD, LagHMM
from sklearn_tsot._lsot.model.noise import NoiseModel
from sklearn_tsot._lsot.model.transfer_function import ImpulseResponse

# In the joint initialization, a fast drift would be mostly noise to the other groups.
JOINT_STEP_PROBABILITY = 0.02
MAX_JOINT_SWEEPS = 40
# It stops when two sweeps leave more than this fraction of the noise variance.
MIN_JOINT_PROGRESS = 0.95
# A pass over the HMM is linear in the AR order, and a higher one mimics a local level.
MAX_HMM_AR_ORDER = 4


def search_varying_lags(search: GroupSearch) -> None:
    """Give each group of `search` a varying lag or gain, where that lowers the BIC."""
    solution, groups = search.solution, search.groups
    # A varying lag leaves a faint trace, which only autocorrelated noise can hide.
    is_white = not solution.shared.noise.partial_autocorrelations
    if search.settings.is_ols or not groups or (search.p_value >= 1 and is_white):
        return
    settings = _select_nuisance_components(solution)
    starts: dict[Group, LagHMM | None] = {}
    invariant = solution.copy()
    if len(groups) > 1 and search.is_related:
        _initialize_jointly(search, settings)
        starts = {group: fit.model.lag_hmm for group, fit in solution.fits.items()}
        if solution.bic > invariant.bic:
            solution = search.solution = invariant.copy()
    for group in groups:
        response = invariant.fits[group].model.impulse_response
        solution.store_fit(
            _search_group(search, group, response, starts.get(group), settings)
        )
    if any(fit.model.is_time_varying for fit in solution.fits.values()):
        solution.backfit(settings, 2)
        # Each group was compared with its rival while the others were still varying.
        if len(groups) > 1 and solution.bic > invariant.bic:
            search.solution = invariant


def _select_nuisance_components(solution: Solution) -> Settings:
    """Refit `solution` with the noise that an HMM allows; return the HMM's settings."""
    settings = solution.settings._replace(max_ar_order=MAX_HMM_AR_ORDER)
    model = solution.last.model
    pacf = model.noise.partial_autocorrelations[:MAX_HMM_AR_ORDER]
    model = replace(model, noise=replace(model.noise, partial_autocorrelations=pacf))
    fit = maximize_likelihood(solution.last.problem, model, settings)
    solution.store_fit(
        select_stepwise(fit, list_nuisance_proposals(settings), settings)
    )
    if len(solution.fits) > 1:
        solution.backfit(settings, 1)
    if settings.lam is not None:
        std = math.sqrt(settings.lam) * math.sqrt(solution.noise_variance)
        max_std = math.hypot(std, MIN_PRIOR_STD)
        solution.settings = solution.settings._replace(max_prior_std=max_std)
    return solution.settings._replace(max_ar_order=MAX_HMM_AR_ORDER)


def _build_base(search: GroupSearch, group: Group, start: Candidate) -> Fit:
    """Return the solution of `search`, with the response of `start` for a group."""
    orders, solution = search.orders, search.solution
    # The selected baseline is refitted, since it may cancel a spurious slow response.
    components = orders.best.structure.components - {"initial_state"}
    structure = start.structure._replace(components=components)
    fit = Candidate(
        orders.problem, structure, start.denominator.polynomial, start.whitener
    )
    weights = fit.compute_weights(search.groups.index(group))
    model = build_group_model(solution, group, weights, search.signal_params)
    model = replace(model, baseline=average_baselines(orders, {fit: 1.0}))
    if solution.data.response.intercept:
        model.params[-1] = fit.slopes[len(fit.problem.static) - 1]
    return Fit(solution.build_problem(group), model)


def _initialize_jointly(search: GroupSearch, settings: Settings) -> None:
    """Let all groups drift at once, since each is faint beside the others."""
    solution, window = search.solution, settings.window
    variances = [np.inf, np.inf]
    for _ in range(MAX_JOINT_SWEEPS):
        variances.append(solution.noise_variance)
        if variances[-1] > MIN_JOINT_PROGRESS * variances[-3]:
            break
        for group in search.groups:
            if (fit := solution.fits[group]).posterior is None:
                base = solution.evaluate_group(group)
                model = initialize_drift(base, window, JOINT_STEP_PROBABILITY)
            else:
                hmm, posterior = fit.hmm_and_posterior
                hmm = hmm.update_params(posterior, fit.observations)
                hmm = replace(hmm, window=find_required_window(fit, window))
                model = replace(solution.build_model(group), lag_hmm=hmm)
            solution.store_fit(Fit(solution.build_problem(group), model))
        problem = solution.build_problem(())
        solution.store_fit(maximize_likelihood(problem, solution.shared, settings))


def _fit_varying_gains(fit: Fit, settings: Settings) -> list[Fit]:
    """Return the fits with a gain state, if one lowers the BIC.

    The gain scales the inputs about their mean, or about 0 and then without a baseline.
    """
    fit = select_stepwise(fit, [partial(propose_state, "gain")], settings)
    model, response, columns = fit.model, fit.problem.response, fit.problem.columns
    if "gain" not in model.states:
        return []
    fit = select_stepwise(fit, [propose_distribution], settings)
    if settings.baseline or not response.intercept:
        return [fit]
    center, scale = response.x_scaling
    model = replace(
        model.select_states("gain", "run_intercept"),
        operating_point=-float(model.params[columns] @ (center / scale)[columns]),
        noise=NoiseModel(model.noise.variance),
        baseline=Baseline.create_empty(fit.observations.steps),
    )
    return [fit, maximize_likelihood(fit.problem, model, settings)]


def _search_group(
    search: GroupSearch,
    group: Group,
    response: ImpulseResponse,
    start: LagHMM | None,
    settings: Settings,
) -> Fit:
    """Return the best of a group's time-invariant `response`, and varying ones."""
    solution, orders = search.solution, search.orders
    model = replace(solution.shared, impulse_response=response)
    invariant = maximize_likelihood(solution.build_problem(group), model, settings)
    with_gain = _fit_varying_gains(invariant, settings)
    # A gain state fits any misfit, so it is credible only if it leaves plain noise.
    valid = (fit for fit in with_gain if not fit.model.noise.is_suspect)
    rival = select_best(invariant, *valid)
    # The likelihood does not count the parameters behind fixed weights.
    n_params = orders.best.structure.count_params(search.groups.index(group)) - 1
    rival_bic = select_best(invariant, *with_gain).bic
    rival_bic += n_params * rival.observations.bic_penalty

    if settings.baseline is None and "local_level" in model.states:
        # The level has absorbed the effect of any drift.
        fixed, no_level = (
            settings.fix_coefficients(),
            model.select_states("run_intercept"),
        )
        fit = maximize_likelihood(rival.problem, no_level, fixed)
        solution.shared = fit.model.select_shared_components()
    starts = dict.fromkeys([orders.first_order[0], orders.first_order[-1]])
    bases = [_build_base(search, group, fit) for fit in starts]
    drift = replace(solution.shared, lag_hmm=start) if start else None
    if result := fit_varying_lag(bases, drift, rival, rival_bic, settings):
        fit, search.p_value = result[0], min(search.p_value, result[1])
        if search.is_related:
            return refit_misspecified_drift(fit, settings)
    return rival if search.is_related else Fit(rival.problem, model)

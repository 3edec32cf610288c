"""Ordinary least squares at the best single lags, which `lam=0` selects."""

from dataclasses import replace

import numpy as np

from sklearn_tsot._lsot.estimation.backfitting import Group
from sklearn_tsot._lsot.estimation.em import maximize_likelihood
from sklearn_tsot._lsot.estimation.group_search import GroupSearch
from sklearn_tsot._lsot.estimation.lag_scan import scan_signals
from sklearn_tsot._lsot.estimation.rational import Structure, fit_structure
from sklearn_tsot._lsot.estimation.signals import fit_curve
from sklearn_tsot._lsot.model.baseline import Baseline
from sklearn_tsot._lsot.model.noise import NoiseModel
from sklearn_tsot._lsot.model.transfer_function import ImpulseResponse


def fit_single_lags(search: GroupSearch, groups: list[Group]) -> None:
    """Fit ordinary least squares, with each of `groups` at its best lag.

    An observation whose input is missing at that lag is omitted.
    """
    solution, settings, orders = search.solution, search.settings, search.orders
    data, shared = solution.data, solution.shared
    null = fit_structure(
        orders.raw_problem,
        Structure((), components=orders.best.structure.components & {"run_intercept"}),
    )
    peaks = scan_signals(
        null, null.whitener, settings.search_window, max_time_constant=0
    )
    lags = {
        group: peak.dead_time
        for group, peak in zip(search.groups, peaks, strict=True)
        if group in groups
    }
    for group in search.groups:
        solution.remove_group(group)
    is_known = np.ones(len(data.observations), dtype=bool)
    for column in solution.delayed:
        lag = next((lags[g] for g in groups if column in g), solution.default_lag)
        solution.aligned[:, column], imputed = data.inputs.sample_column(
            data.times - lag, column
        )
        is_known &= imputed == 0
    baseline = (
        shared.baseline
        if settings.baseline
        else Baseline.create_empty(data.observations.steps)
    )
    params = data.response.initial_params if data.response.additive else shared.params
    model = replace(
        shared.select_states("run_intercept"),
        params=params,
        baseline=baseline,
        noise=NoiseModel(ols=True),
    )
    solution.data = data.reweight(np.where(is_known | ~is_known.any(), 1, 1e-100))
    for group in groups or [()]:
        problem = replace(solution.build_problem(group), offset_variance=None)
        model = fit_curve(
            problem,
            replace(model, impulse_response=ImpulseResponse(lags.get(group, 0))),
        )
        fit = maximize_likelihood(problem, model, settings._replace(tol=1e-12))
        fit.has_fixed_coefficients, model = True, fit.model
        solution.store_fit(fit)
    noise = replace(model.noise, ols=False)
    solution.shared = replace(
        solution.shared,
        noise=noise,
        states=shared.select_states(*["local_level"] * bool(settings.baseline)).states
        | model.states,
    )

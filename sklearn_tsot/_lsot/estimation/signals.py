"""Conversions between feature groups and the signals of a `LinearProblem`."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np
from scipy import optimize

from sklearn_tsot._lsot.estimation.backfitting import Group, Solution
from sklearn_tsot._lsot.estimation.em import maximize_likelihood
from sklearn_tsot._lsot.estimation.gauss_newton import Fit
from sklearn_tsot._lsot.estimation.lag_scan import scan_lags
from sklearn_tsot._lsot.estimation.rational import (
    LinearProblem,
    Signals,
    Structure,
    fit_structure,
)
from sklearn_tsot._lsot.model.baseline import Baseline
from sklearn_tsot._lsot.model.lattice import Lattice
from sklearn_tsot._lsot.model.likelihood import Model
from sklearn_tsot._lsot.model.problem import Problem
from sklearn_tsot._lsot.model.transfer_function import (
    N_TIME_CONSTANTS,
    ImpulseResponse,
    find_central_lags,
)
from sklearn_tsot._utils.typing import FloatArray, IndexArray

# Irregular times are rounded to this many phases of a step, for speed.
N_PHASES = 8
MIN_LATTICE_LAGS = 64
# The fraction of an impulse response that is truncated at each end.
TRUNCATED_FRACTION = 1e-6


def is_linear_signal(solution: Solution, group: Group) -> bool:
    """Return whether the signal of `group` has no parameter other than its gain."""
    return solution.data.response.additive and len(group) == 1


def list_static_columns(solution: Solution, groups: list[Group]) -> list[int]:
    """Return the features that are neither in `groups` nor in a fitted group."""
    grouped = {column for group in [*groups, *solution.fits] for column in group}
    return [j for j in range(solution.aligned.shape[1]) if j not in grouped]


def _build_problem(
    solution: Solution,
    groups: list[Group],
    compute_signals: Callable[[Group, FloatArray], FloatArray],
    n_phases: int = N_PHASES,
) -> LinearProblem:
    """Return the regression on the signals of `groups`, given the fitted groups."""
    data, window = solution.data, solution.settings.window
    times = np.round(data.times * n_phases) / n_phases

    @cache
    def sample_lattice(n_lags: int) -> Signals:
        lattice = Lattice.build(times, range(window.start, window.start + n_lags))
        blocks = [np.zeros((2, 0, len(lattice.times)))]
        for group in groups:
            values, imputed = data.inputs.sample_columns(lattice.times, np.array(group))
            points = np.nan_to_num(compute_signals(group, values), posinf=0, neginf=0)
            known = imputed.max(axis=0) <= imputed.max(axis=0).min()
            variance = points.var(axis=1, where=known, keepdims=True) * imputed.max(
                axis=0
            )
            blocks.append(np.array([points, variance]))
        points, variance = np.concatenate(blocks, axis=1)[..., ::-1].copy()
        return Signals(points, variance, len(lattice.times) - 1 - lattice.locate_lag(0))

    def sample_signals(stop: int) -> Signals:
        n_lags = MIN_LATTICE_LAGS
        while n_lags <= stop - window.start:
            n_lags *= 2
        return sample_lattice(n_lags)

    response, y = data.response, data.observations.y
    for fit in solution.fits.values():
        point = fit.model.operating_point
        y = (
            y
            - point
            - fit.gain
            * (
                fit.average_over_lags(
                    fit.signal, fit.posterior and fit.posterior.compute_leave_one_out()
                )
                - point
            )
        )
    columns = list_static_columns(solution, groups)
    static = response.x_scaling.standardize(solution.aligned).T[columns]
    if response.intercept or not response.additive:
        static = np.vstack([static, np.ones(len(y))])
    is_one_record = (
        not np.ptp(data.observations.run) and data.inputs.unscaled_times is None
    )
    baseline = Baseline.create_empty(data.observations.steps)
    return LinearProblem(
        data.observations, times, y, data.observations.weight, window, sample_signals,
        static, baseline, allows_initial_state=is_one_record,
    )  # fmt: skip


def build_linear_problem(
    solution: Solution, groups: list[Group], n_phases: int = N_PHASES
) -> LinearProblem:
    """Return the problem with one signal for each of `groups`."""
    response, params = solution.data.response, solution.shared.params

    def compute_signal(group: Group, values: FloatArray) -> FloatArray:
        split = response.split(values, np.array(group), response.x_scaling.center[None])
        unit_params = (
            np.ones(len(params)) if is_linear_signal(solution, group) else params
        )
        return split.evaluate(unit_params)[0][None]

    return _build_problem(solution, groups, compute_signal, n_phases)


def fit_curve(problem: Problem, model: Model) -> Model:
    """Fit a curve's parameters as `scipy.optimize.curve_fit` does, from far away."""
    if problem.response.additive:
        return model
    fit, bounds = Fit(problem, model), problem.response.bounds
    y = fit.y + fit.split_response.evaluate(model.params)[1]

    def compute_residual(params: FloatArray) -> FloatArray:
        signal, remainder = fit.split_response.evaluate(params)
        errors = fit.convolve(signal, model.impulse_response.weights) + remainder - y
        errors = np.nan_to_num(errors, nan=1e100, posinf=1e100, neginf=-1e100)
        return np.sqrt(fit.observations.weight) * errors

    is_free = not np.isfinite(bounds).any() and len(y) >= len(model.params)
    method = "lm" if is_free else "trf"
    result = optimize.least_squares(
        compute_residual, model.params, bounds=bounds, method=method, x_scale="jac"
    )
    return replace(model, params=result.x)


def _create_first_order(lag: int, pole: float, window: range) -> ImpulseResponse:
    weights = pole ** np.arange(min(window.stop - lag, N_TIME_CONSTANTS / (1 - pole)))
    return convert_weights(weights, lag)[1]


def fit_interaction(solution: Solution, group: Group) -> Fit:
    """Return a curve's fit at the lag of the best interaction with `group`."""
    response, columns = solution.data.response, list(group)
    (center, scale), problem = response.x_scaling, solution.build_problem(group)
    X, values = solution.aligned.copy(), []
    for step in (0, 1e-3):
        X[:, columns] = (center + step * scale)[columns]
        values.append(np.nan_to_num(response.evaluate(solution.shared.params, X)))
    slope = values[1] - values[0] + 1e-300
    slope /= np.sqrt(np.mean(slope**2)) + 1e-300
    residual = (
        problem.observations.y - problem.offset - values[0] - solution.last.baseline
    )
    linear, lags = (
        _build_problem(solution, [group], lambda _, x: x[:1] / scale[group[0]]),
        solution.settings.search_window,
    )
    linear = replace(linear, weight=linear.weight * slope**2)
    (signal,), _, index = linear.sample_signals(lags.stop)
    ratio = residual * slope / (slope**2 + 1e-12)
    peak = scan_lags(linear, signal, index, ratio, linear.no_whitening, lags)
    impulse_response = _create_first_order(peak.dead_time, peak.pole, linear.window)
    model = fit_curve(
        problem, replace(solution.shared, impulse_response=impulse_response)
    )
    return maximize_likelihood(problem, model, solution.settings)


def initialize_params(solution: Solution, groups: list[Group]) -> None:
    """Estimate the parameters within the signals, under first-order responses."""
    response, settings = solution.data.response, solution.settings
    groups = [group for group in groups if not is_linear_signal(solution, group)]

    def compute_derivatives(group: Group, values: FloatArray) -> FloatArray:
        # Any small change of a signal is a combination of its derivatives.
        split = response.split(values, np.array(group), response.x_scaling.center[None])
        derivatives = split.compute_jacobian(response.initial_params)[0]
        derivatives = derivatives[derivatives.any(axis=1)]
        return (
            derivatives
            if response.additive
            else np.vstack(
                [derivatives, values / response.x_scaling.scale[list(group), None]]
            )
        )

    for group in groups:
        problem, lags = (
            _build_problem(solution, [group], compute_derivatives),
            settings.search_window,
        )
        null = fit_structure(problem, Structure((), 0, "box_jenkins"))
        points, _, index = problem.sample_signals(lags.stop)
        peaks = [
            scan_lags(problem, signal, index, null.residual, whitener, lags)
            for whitener in dict.fromkeys([null.whitener, problem.no_whitening])
            for signal in points
        ]
        filters = {
            (peak.dead_time, peak.pole): peak.deviance_reduction for peak in peaks
        }
        lag, pole = max(
            filters, key=filters.__getitem__, default=(solution.default_lag, 0)
        )
        impulse_response = _create_first_order(lag, pole, settings.window)
        model = replace(solution.shared, impulse_response=impulse_response)
        regression = solution.build_problem(group)
        model = fit_curve(regression, model)
        solution.store_fit(maximize_likelihood(regression, model, settings))
    for group in groups:
        solution.remove_group(group)


def convert_weights(weights: FloatArray, start: int) -> tuple[float, ImpulseResponse]:
    """Return the gain and the normalized form of the impulse response `weights`."""
    if not weights.sum():
        return 0.0, ImpulseResponse(start)
    lags = find_central_lags(weights, 0, TRUNCATED_FRACTION)
    gain = float((weights := weights[lags.start : lags.stop]).sum())
    return gain, ImpulseResponse.from_weights(start + lags.start, weights / gain)


def build_group_model(
    solution: Solution, group: Group, weights: FloatArray, params: FloatArray
) -> Model:
    """Return the shared components, with `weights` on the signal that `params` gave."""
    gain, impulse_response = convert_weights(weights, solution.settings.window.start)
    new_params, columns = solution.shared.params.copy(), list(group)
    if solution.data.response.additive:
        new_params[columns] = gain * (1 if len(group) == 1 else params[columns])
    return replace(
        solution.shared, params=new_params, impulse_response=impulse_response
    )


def store_slopes(
    solution: Solution, columns: IndexArray | list[int], slopes: FloatArray
) -> None:
    """Set a linear response's slopes of the static `columns`, and its intercept."""
    if (response := solution.data.response).additive:
        params = solution.shared.params.copy()
        params[[*columns, *[-1] * response.intercept]] = slopes
        solution.shared = replace(solution.shared, params=params)

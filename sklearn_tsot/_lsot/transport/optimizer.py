"""The OT estimator on arrays. The user guide lists its differences from the paper."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import pinvh
from scipy.optimize import least_squares, lsq_linear

from sklearn_tsot._input.regression_grid import iter_runs
from sklearn_tsot._input.sampling_step import find_nearest
from sklearn_tsot._lsot.transport.emd_estimator import (
    apply_chain_rule,
    gather_sources,
    solve_exact_plans,
)
from sklearn_tsot._lsot.transport.measures import EmpiricalMeasures, RowFunction
from sklearn_tsot._lsot.transport.sinkhorn_estimator import compute_descent_direction
from sklearn_tsot._utils.typing import FloatArray, IndexArray

# A weak time penalty: about 30 steps cost as much as one standard deviation of y.
DEFAULT_LAM = 1000.0


class TransportData(NamedTuple):
    """Rows sorted by run and time, with NaN for missing values."""

    steps: FloatArray
    runs: IndexArray
    X: FloatArray
    y: FloatArray
    weights: FloatArray


class TransportParams(NamedTuple):
    """The constraints on the plans. The field names are pickle keys."""

    feature_groups: list[IndexArray]
    lam: float = DEFAULT_LAM
    lag: int = 0  # at which the delayed features are paired with y before transport
    max_shift: float = np.inf  # the longest displacement from that pairing, in steps


class Matching(NamedTuple):
    """An exact plan for each feature group."""

    sources: IndexArray  # (n_feature_groups, n_rows): a row index, or -1
    lags: FloatArray  # (n_feature_groups, n_rows): NaN without a source
    variance: float  # of the residuals under the plans
    identity_variance: float  # of the residuals at `TransportParams.lag`


class TransportResult(NamedTuple):
    """The fitted parameters, and the exact plans under them."""

    params: FloatArray
    matching: Matching
    n_iter: int
    converged: bool


def minimize_transport_cost(
    data: TransportData,
    transport: TransportParams,
    response: RowFunction,
    initial_params: FloatArray,
    bounds: tuple[Any, Any],
    *,
    plan: str,
    max_iter: int,
    tol: float,
    callback: Callable[[], object] = lambda: None,
) -> TransportResult:
    """Start from least squares, then alternate between the plans and the parameters."""
    measures, _, _ = _build_measures(data, transport, response)
    X, y = measures.X, measures.y / measures.y_std
    params = _fit_least_squares(measures, y, initial_params, bounds)
    sources, previous_change, step_size = None, np.zeros(len(y)), 1.0
    converged, n_iter = False, 0
    while not converged and n_iter < max_iter:
        if plan == "exact":
            sources = solve_exact_plans(measures, params, sources)
            jacobian, rhs = apply_chain_rule(measures, params, sources)
        else:
            jacobian, rhs = compute_descent_direction(measures, params)
        step = _solve_normal_equations(jacobian, rhs, measures.weights, params, bounds)
        change = measures.compute_jacobian(params, X) @ step
        # Exact plans are discontinuous, so full steps could oscillate indefinitely.
        if change @ previous_change < 0:
            step_size /= 2
        # A long step can leave a curve's domain, so it is taken in the fitted values.
        values, previous_change = measures.evaluate(params, X), change
        expected = values + step_size * change
        params = _fit_least_squares(measures, expected, params, bounds)
        rms_change = np.sqrt(np.mean((measures.evaluate(params, X) - values) ** 2))
        converged, n_iter = bool(rms_change <= tol), n_iter + 1
        callback()
    matching = match_rows(data, transport, response, params)
    return TransportResult(params, matching, n_iter, converged)


def match_rows(
    data: TransportData,
    transport: TransportParams,
    response: RowFunction,
    params: FloatArray,
) -> Matching:
    """Return the exact plans under `params`."""
    measures, y_rows, input_rows = _build_measures(data, transport, response)
    points = solve_exact_plans(measures, params)
    sources = np.full((len(points), len(data.y)), -1)
    sources[:, y_rows] = input_rows[points]
    lags = np.where(sources >= 0, data.steps - data.steps[sources], np.nan)
    weights, y = measures.weights, measures.y
    variance, identity_variance = (
        float(np.mean(weights * (y - response.evaluate(params, X)) ** 2))
        for X in (gather_sources(measures, points), measures.X)
    )
    return Matching(sources, lags, variance, identity_variance)


def _build_measures(
    data: TransportData, transport: TransportParams, response: RowFunction
) -> tuple[EmpiricalMeasures, IndexArray, IndexArray]:
    """Return the measures, and the rows of each point's y and delayed inputs."""
    steps, runs, X, y, weights = data
    input_rows = _find_lagged_rows(steps, runs, transport.lag)
    delayed = np.concatenate(transport.feature_groups)
    X = X.copy()
    X[:, delayed] = X[np.ix_(input_rows, delayed)]
    has_inputs = (input_rows >= 0) & ~np.isnan(X).any(axis=1)
    if not len(rows := np.flatnonzero(has_inputs & ~np.isnan(y) & (weights > 0))):
        raise ValueError(
            f"No row of y has a complete row of X at lag {transport.lag}, and "
            "debias=False fits only such pairs. Impute X, or use debias=True."
        )
    measures = EmpiricalMeasures(
        *(steps[rows], runs[rows], X[rows], y[rows]),
        weights[rows] / weights[rows].mean(),
        *(response, transport.feature_groups, transport.lam, transport.max_shift),
    )
    return measures, rows, input_rows[rows]


def _find_lagged_rows(steps: FloatArray, runs: IndexArray, lag: int) -> IndexArray:
    """Return the row of the same run within half a step of ``step - lag``, or -1."""
    rows = np.empty(len(steps), np.intp)
    for _, run in iter_runs(runs):
        nearest, distance = find_nearest(steps[run], steps[run] - lag)
        rows[run] = np.where(distance <= 0.5, run.start + nearest, -1)
    return rows


def _fit_least_squares(
    measures: EmpiricalMeasures,
    y: FloatArray,
    start: FloatArray,
    bounds: tuple[Any, Any],
) -> FloatArray:
    """Return the parameters that minimize the weighted squared error against `y`."""
    X, weights, root = measures.X, measures.weights, np.sqrt(measures.weights)
    jacobian = measures.compute_jacobian(start, X)
    rhs = (weights * (y - measures.evaluate(start, X))) @ jacobian
    step = _solve_normal_equations(jacobian, rhs, weights, start, bounds)
    params = np.clip(start + step, *bounds)
    with np.errstate(all="ignore"):
        # One step solves a linear model, and splits the gain of duplicate features.
        if np.array_equal(measures.compute_jacobian(params, X), jacobian):
            return params
        return least_squares(
            lambda params: root * (measures.evaluate(params, X) - y),
            start,
            lambda params: root[:, None] * measures.compute_jacobian(params, X),
            bounds,
            x_scale="jac",
        ).x


def _solve_normal_equations(
    jacobian: FloatArray,
    rhs: FloatArray,
    weights: FloatArray,
    params: FloatArray,
    bounds: tuple[Any, Any],
) -> FloatArray:
    """Return the minimum-norm step that keeps `params` within `bounds`."""
    design = np.sqrt(weights)[:, None] * jacobian
    norms = np.linalg.norm(design, axis=0)
    norms[norms == 0] = 1
    design /= norms
    step = pinvh(design.T @ design, rtol=1e-12) @ (rhs / norms)
    lower, upper = ((bound - params) * norms for bound in bounds)
    if np.any((step < lower) | (step > upper)):
        step = lsq_linear(design, design @ step, (lower, upper), method="bvls").x
    return step / norms

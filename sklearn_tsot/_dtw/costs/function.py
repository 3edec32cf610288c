"""Costs from a callable `metric`, evaluated one pair at a time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sklearn_tsot._dtw import backend
from sklearn_tsot._dtw.batch import Pairs, RaggedBatch
from sklearn_tsot._dtw.costs.precomputed import check_cost_matrix
from sklearn_tsot._dtw.params import CostFunction, DTWParams, Metric
from sklearn_tsot._input.arrays import convert_to_floats
from sklearn_tsot._utils.memory import check_memory
from sklearn_tsot._utils.typing import FloatArray


def evaluate_metric(function: CostFunction, x: FloatArray, y: FloatArray) -> FloatArray:
    """Return the validated cost matrix `function(x, y)`."""
    shape = len(x), len(y)
    check_memory(
        16 * len(x) * len(y),
        f"The cost matrix of {len(x):,} by {len(y):,} steps",
        "Use a metric by name, which needs no such matrix.",
    )
    # Copies keep the function from writing to the user's data or a fitted model's.
    costs = convert_to_floats(function(x.copy(), y.copy()), "The result of metric")
    if costs.shape != shape:
        raise ValueError(
            f"metric must map series of shapes {x.shape} and {y.shape} to their cost "
            f"matrix, of shape {shape}; it returned shape {costs.shape}."
        )
    return check_cost_matrix(costs, "The result of metric")


@dataclass(frozen=True)
class NonNegativeMetric:
    """A cost function whose results must be non-negative, as a search requires."""

    function: CostFunction

    def __call__(self, x: FloatArray, y: FloatArray) -> FloatArray:
        """Return the costs, with negative rounding errors clipped to 0."""
        costs = evaluate_metric(self.function, x, y)
        if (min_cost := costs.min()) >= 0:
            return costs
        if -min_cost > 1e-5 * np.abs(costs).max(initial=1, where=costs < np.inf):
            raise ValueError(
                f"metric returned the cost {min_cost:.3g}, but a search needs costs "
                "that are never negative."
            )
        return np.maximum(costs, 0)


def require_non_negative_costs(metric: Metric) -> Metric:
    """Wrap a callable `metric` so that negative costs raise a ValueError."""
    return NonNegativeMetric(metric) if callable(metric) else metric


def _approximate_gradient(
    compute_costs: Callable[[FloatArray], FloatArray],
    x: FloatArray,
    alignment: FloatArray,
) -> FloatArray:
    """Return the gradient of the alignment's cost in x, by central differences.

    Each row of costs depends on one step, so all steps can be perturbed at once.
    """
    costs, perturbed, is_aligned = compute_costs(x), x.copy(), alignment > 0
    perturbed[::2] = x[len(x) // 3]
    eps = float(np.finfo(costs.dtype).eps)
    atol = eps**0.5 * np.abs(costs[is_aligned]).max(initial=0)
    if not np.allclose(compute_costs(perturbed)[1::2], costs[1::2], eps**0.5, atol):
        raise ValueError(
            "metric's cost of two steps depends on other steps too, so its gradient is "
            "unknown. Use metric='precomputed', or sklearn_tsot.torch.SoftDTWLoss."
        )
    magnitudes = np.fmax.reduce(np.abs(x), axis=0, initial=0)
    ranges = np.fmax.reduce(x, axis=0) - np.fmin.reduce(x, axis=0)
    scales = np.where(
        ranges > eps**0.5 * magnitudes, ranges, np.where(magnitudes, magnitudes, 1)
    )
    gradient = np.zeros_like(x)
    # This step size balances rounding error against truncation error.
    for channel, step_size in enumerate(eps ** (1 / 3) * scales):
        high, low, differences = x.copy(), x.copy(), np.zeros(alignment.shape)
        high[:, channel] += step_size
        low[:, channel] -= step_size
        np.subtract(
            compute_costs(high), compute_costs(low), out=differences, where=is_aligned
        )
        cost_changes = (alignment * differences).sum(axis=1)
        gradient[:, channel] = cost_changes / (high - low)[:, channel]
    return np.where(np.isnan(x), 0, gradient)


def make_cost_pair(pairs: Pairs, pair: int, function: CostFunction) -> Pairs:
    """Return one pair as a precomputed cost matrix, with its steps' positions."""
    sides = []
    for series, index in [(pairs.X, pairs.rows[pair]), (pairs.Y, pairs.columns[pair])]:
        steps = slice(*series.offsets[index : index + 2])
        positions = None if series.positions is None else series.positions[steps]
        sides.append((series.steps[steps], positions))
    (x, x_positions), (y, y_positions) = sides
    costs = evaluate_metric(function, x, y)
    return Pairs.from_rowwise(
        RaggedBatch(costs, len(x), x_positions),
        RaggedBatch(np.zeros((len(y), 1), costs.dtype), len(y), y_positions),
    )


def compute_function_gradients(
    pairs: Pairs, dtw_params: DTWParams, *, with_y_gradients: bool
) -> backend.Gradients:
    """Return each pair's value and gradients under a callable metric."""
    X, Y, rows, columns = pairs
    function = dtw_params.metric
    assert callable(function)
    matrix_params = dtw_params._replace(metric="precomputed")
    values, x_gradients, y_gradients = np.empty(len(rows)), [], []
    for pair, (row, column) in enumerate(zip(rows, columns, strict=True)):
        cost_pair = make_cost_pair(pairs, pair, function)
        (values[pair],), alignment, *_ = backend.compute_gradients(
            cost_pair, matrix_params
        )
        x, y = X[row].astype(np.float64), Y[column].astype(np.float64)
        x_gradients.append(_differentiate_in_x(function, x, y, alignment))
        if with_y_gradients:
            y_gradients.append(_differentiate_in_y(function, x, y, alignment))
    dtype = np.promote_types(X.dtype, Y.dtype)
    return backend.Gradients(
        values,
        np.concatenate(x_gradients, dtype=dtype),
        np.concatenate(y_gradients, dtype=dtype) if with_y_gradients else None,
    )


def _differentiate_in_x(
    function: CostFunction, x: FloatArray, y: FloatArray, alignment: FloatArray
) -> FloatArray:
    return _approximate_gradient(
        lambda perturbed: evaluate_metric(function, perturbed, y), x, alignment
    )


def _differentiate_in_y(
    function: CostFunction, x: FloatArray, y: FloatArray, alignment: FloatArray
) -> FloatArray:
    return _approximate_gradient(
        lambda perturbed: evaluate_metric(function, x, perturbed).T, y, alignment.T
    )

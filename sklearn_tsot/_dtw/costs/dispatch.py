"""Run the kernel under any metric, and compute the scale of its costs."""

import functools
from collections.abc import Iterator, Sequence
from itertools import starmap

import numpy as np
from scipy.spatial.distance import cdist

from sklearn_tsot._dtw import backend
from sklearn_tsot._dtw.batch import Pairs, RaggedBatch
from sklearn_tsot._dtw.costs.cosine import Directions, compute_directions
from sklearn_tsot._dtw.costs.function import (
    NonNegativeMetric,
    compute_function_gradients,
    evaluate_metric,
    make_cost_pair,
)
from sklearn_tsot._dtw.params import DTWParams, Metric
from sklearn_tsot._dtw.weighted_batch import WeightedBatch
from sklearn_tsot._utils.typing import FloatArray, IndexArray

N_STEPS_FOR_SCALE = 256


def _convert_to_directions(pairs: Pairs) -> tuple[Pairs, Directions, Directions]:
    """Return pairs whose squared distances are the cosine distances of `pairs`."""
    x = compute_directions(pairs.X)
    y = x if pairs.Y is pairs.X else compute_directions(pairs.Y)
    return pairs._replace(X=x.series, Y=y.series), x, y


def _iter_backend_arguments(
    pairs: Pairs, dtw_params: DTWParams
) -> Iterator[tuple[Pairs, DTWParams]]:
    """Yield consecutive subsets of the pairs, under a metric that the backend takes."""
    metric = dtw_params.metric
    if callable(metric):
        matrix_params = dtw_params._replace(metric="precomputed")
        for pair in range(len(pairs.rows)):
            yield make_cost_pair(pairs, pair, metric), matrix_params
    elif metric == "cosine":
        yield (
            _convert_to_directions(pairs)[0],
            dtw_params._replace(metric="sqeuclidean"),
        )
    else:
        yield pairs, dtw_params


def _concatenate(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _check_finite(values: FloatArray, dtw_params: DTWParams) -> FloatArray:
    """Raise a ValueError if the user's costs forbid every path of a pair."""
    # In a search, an infinite value means no match and is not an error.
    if dtw_params.is_distance or isinstance(dtw_params.metric, NonNegativeMetric):
        return values
    if np.isinf(values).any():
        raise ValueError("Every alignment of two series has an infinite cost.")
    return values


def compute_values(
    pairs: Pairs,
    dtw_params: DTWParams,
    cutoffs: FloatArray | None = None,
    *,
    is_sorted: bool = False,
) -> FloatArray:
    """Run `backend.compute_values`; only a distance metric uses the `cutoffs`."""
    cutoffs = cutoffs if dtw_params.is_distance else None
    values = [
        backend.compute_values(*arguments, cutoffs, is_sorted=is_sorted)
        for arguments in _iter_backend_arguments(pairs, dtw_params)
    ]
    return _check_finite(_concatenate(values), dtw_params)


def compute_gradients(
    pairs: Pairs,
    dtw_params: DTWParams,
    *,
    with_y_gradients: bool = False,
    with_masses: bool = False,
    with_moments: bool = False,
    corridor: tuple[IndexArray, int] | None = None,
) -> backend.Gradients:
    """Run `backend.compute_gradients`; a callable metric takes only the first flag."""
    if callable(dtw_params.metric):
        result = compute_function_gradients(
            pairs, dtw_params, with_y_gradients=with_y_gradients
        )
        _check_finite(result.values, dtw_params)
        return result
    if is_cosine := dtw_params.metric == "cosine":
        pairs, x, y = _convert_to_directions(pairs)
        dtw_params = dtw_params._replace(metric="sqeuclidean")
    result = backend.compute_gradients(
        pairs,
        dtw_params,
        with_y_gradients=with_y_gradients,
        with_masses=with_masses,
        with_moments=with_moments,
        corridor=corridor,
    )
    _check_finite(result.values, dtw_params)
    if not is_cosine:
        return result
    x_gradients = x.backpropagate(result.x_gradients, pairs.rows)
    if (y_gradients := result.y_gradients) is not None:
        y_gradients = y.backpropagate(y_gradients, pairs.columns)
    return result._replace(x_gradients=x_gradients, y_gradients=y_gradients)


def compute_alignment(
    pair: Pairs, dtw_params: DTWParams, first_columns: IndexArray, width: int
) -> tuple[FloatArray, FloatArray]:
    """Run `backend.compute_alignment`."""
    (arguments,) = _iter_backend_arguments(pair, dtw_params)
    values, strip = backend.compute_alignment(*arguments, first_columns, width)
    return _check_finite(values, dtw_params), strip


def compute_paths(pairs: Pairs, dtw_params: DTWParams) -> tuple[FloatArray, IndexArray]:
    """Run `backend.compute_paths`."""
    results = starmap(backend.compute_paths, _iter_backend_arguments(pairs, dtw_params))
    values, paths = map(_concatenate, zip(*results, strict=True))
    return _check_finite(values, dtw_params), paths


def compute_subsequence_costs(
    pairs: Pairs, dtw_params: DTWParams, *, open_begin: bool, limit_speed: bool = False
) -> FloatArray:
    """Run `backend.compute_subsequence_costs`, or its form with a speed limit."""
    compute_costs = (
        backend.compute_speed_limited_costs
        if limit_speed
        else backend.compute_subsequence_costs
    )
    costs = [
        compute_costs(*arguments, open_begin=open_begin)
        for arguments in _iter_backend_arguments(pairs, dtw_params)
    ]
    return _concatenate(costs)


def compute_cost_scale(series: RaggedBatch, metric: Metric) -> float:
    """Return half the mean cost of two steps: for squared distance, the variance."""
    if metric == "cosine":
        series, metric = compute_directions(series).series, "sqeuclidean"
    if metric == "sqeuclidean":
        return WeightedBatch(series, np.ones(len(series))).compute_variance()
    # Sampling by rank makes the result independent of the order of the series.
    steps = series.drop_gaps().interpolate_nan().steps
    order = np.argsort(
        np.einsum("ij,j->i", steps, np.sin(range(1, steps.shape[1] + 1)))
    )
    size = min(len(steps), N_STEPS_FOR_SCALE)
    subsample = steps[
        order[((np.arange(size) + 0.5) * len(steps) / size).astype(np.intp)]
    ]
    function = metric if callable(metric) else functools.partial(cdist, metric=metric)
    return compute_matrix_scale(evaluate_metric(function, subsample, subsample))


def compute_matrix_scale(costs: FloatArray) -> float:
    """Return half the mean magnitude of the finite costs."""
    finite = np.abs(costs[np.isfinite(costs)])
    return float(finite.mean(dtype=np.float64)) / 2 if finite.size else 0.0

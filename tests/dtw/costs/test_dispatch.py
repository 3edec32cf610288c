"""The parameter `metric`, through every function and estimator that takes it."""

import pickle
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.metrics import silhouette_score
from support.oracles import (
    approximate_gradient,
    compute_by_enumeration,
    compute_by_recursion,
)

from sklearn_tsot import (
    SoftDTWKNeighborsClassifier,
    SoftDTWKNeighborsClassifierCV,
    SoftDTWKNeighborsRegressor,
    SoftDTWKNeighborsTransformer,
    metrics,
)
from sklearn_tsot.search import find_matches

PRECOMPUTED = {"metric": "precomputed"}


def compute_asymmetric_costs(x, y):
    """A cost that is not symmetric, not zero for equal steps, and often negative."""
    return np.sin(x) @ y.T + np.square(x).sum(axis=1, keepdims=True) / 4


def compute_euclidean_costs(x, y):
    return cdist(x, y)


def compute_costs(x, y, metric):
    return metric(x, y) if callable(metric) else cdist(x, y, metric)


def get_metric_id(metric):
    return getattr(metric, "__name__", metric)


parametrize_metrics = pytest.mark.parametrize(
    "metric", ["cityblock", "cosine", compute_asymmetric_costs], ids=get_metric_id
)
parametrize_distances = pytest.mark.parametrize(
    "metric", ["cityblock", "cosine", compute_euclidean_costs], ids=get_metric_id
)


@parametrize_metrics
@pytest.mark.parametrize("gamma", [0, 0.4])
@pytest.mark.parametrize(
    "params", [{}, {"band": 1, "warp_penalty": 0.3, "time_penalty": 2.0}], ids=str
)
def test_metric_matches_path_enumeration(rng, metric, gamma, params):
    x, y = rng.normal(size=(5, 3)), rng.normal(size=(6, 3))
    value, alignment = compute_by_enumeration(
        compute_costs(x, y, metric), None, gamma, **params
    )
    params = {"metric": metric, **params}
    assert_allclose(metrics.soft_dtw(x, y, gamma=gamma, **params), value)
    for sparse in (False, True):
        result = metrics.soft_dtw_alignment(x, y, gamma=gamma, sparse=sparse, **params)
        assert_allclose(result.toarray() if sparse else result, alignment, atol=1e-12)
    means = alignment.T @ x / alignment.sum(axis=0)[:, None]
    assert_allclose(metrics.warp(x, y, gamma=gamma, **params), means)
    if gamma == 0:
        path, cost = metrics.dtw_path(x, y, **params)
        assert_array_equal(path, np.argwhere(alignment))
        assert_allclose([cost, metrics.mean_dtw_error([y], [x], **params)], value)


@parametrize_metrics
@pytest.mark.parametrize("gamma", [0, 0.4])
@pytest.mark.parametrize("divergence", [False, True])
@pytest.mark.parametrize("gap", [False, True])
def test_gradient_matches_finite_differences(rng, metric, gamma, divergence, gap):
    X = [rng.normal(size=(n, 3)) for n in (6, 9)]
    Y = [rng.normal(size=(n, 3)) for n in (8, 7)]
    X[0][0, 0] = 1e-17
    if gap:
        X[1][3] = np.nan
    params = {"gamma": gamma, "divergence": divergence, "metric": metric}
    params |= {"time_penalty": 1.0, "normalize": True}
    values, gradients = metrics.paired_soft_dtw_grad(X, Y, **params)
    for x, y, value, gradient in zip(X, Y, values, gradients, strict=True):
        function = partial(metrics.soft_dtw, y=y, **params)
        assert_allclose(value, function(x))
        assert_allclose(gradient, approximate_gradient(function, x), atol=1e-7)


@parametrize_metrics
@pytest.mark.parametrize("gamma", [0, 0.4])
def test_pairwise_divergence_matches_recursion(rng, metric, gamma):
    X = [rng.normal(size=(n, 2)) for n in (4, 7, 5)]
    values = np.array(
        [
            [compute_by_recursion(compute_costs(x, y, metric), None, gamma) for y in X]
            for x in X
        ]
    )
    expected = values - np.add.outer(values.diagonal(), values.diagonal()) / 2
    result = metrics.pairwise_soft_dtw(X, gamma=gamma, divergence=True, metric=metric)
    assert_allclose(result, expected, atol=1e-12)
    if gamma:
        result = metrics.soft_dtw_kernel(X, gamma=gamma, metric=metric)
        assert_allclose(result, np.exp(-expected / gamma))


@pytest.mark.parametrize(
    "metric", ["sqeuclidean", "cityblock", "cosine", compute_euclidean_costs]
)
@pytest.mark.parametrize(("length", "tolerance"), [(40, 1e-10), (600, 0.05)])
def test_scale_equals_half_mean_cost(rng, metric, length, tolerance):
    x, y = 7 * rng.normal(size=(2, length, 3)) + 2
    steps = np.vstack([x, y])
    model = SoftDTWKNeighborsTransformer(gamma="scale", metric=metric).fit([x, y])
    assert_allclose(
        model.gamma_, compute_costs(steps, steps, metric).mean() / 2, tolerance
    )
    compute_value = partial(metrics.soft_dtw, x, y, metric=metric)
    assert compute_value(gamma="scale") == compute_value(gamma=model.gamma_)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_cosine_invariant_to_step_norm(rng, dtype):
    x, y = rng.normal(size=(2, 12, 4)).astype(dtype)
    norms = (10.0 ** rng.uniform(-30, 30, size=(12, 1))).astype(dtype)
    value, gradient = metrics.soft_dtw_grad(x, y, metric="cosine")
    result, scaled = metrics.soft_dtw_grad(norms * x, y, metric="cosine")
    assert scaled.dtype == dtype
    assert_allclose(result, value, rtol=1e-5)
    assert_allclose(scaled * norms, gradient, atol=1e-5)


def test_cosine_accuracy_for_nearly_parallel_steps():
    result = metrics.soft_dtw([[1, 0]], [[1, 1e-10]], metric="cosine")
    assert_allclose(result, 0.5e-20)


def test_cosine_zero_step():
    zero = [[0.0, 0.0]]
    value, gradient = metrics.soft_dtw_grad(zero, [[3, 4]], metric="cosine")
    assert_allclose(value, 1)
    assert not gradient.any()
    assert metrics.soft_dtw(zero, zero, metric="cosine") == 0


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_precomputed_array_and_list(rng, dtype):
    matrices = rng.normal(size=(3, 5, 6)).astype(dtype)
    for inputs in (matrices, [matrices[0], matrices[1, :3], matrices[2, :, :2]]):
        values, result = metrics.paired_soft_dtw_grad(
            inputs, normalize=True, **PRECOMPUTED
        )
        assert isinstance(result, type(inputs))
        assert values.dtype == result[0].dtype == dtype
        for matrix, value, gradient in zip(inputs, values, result, strict=True):
            expected, alignment = compute_by_enumeration(
                matrix.astype(float), None, 1.0
            )
            assert_allclose(value * sum(matrix.shape), expected, rtol=1e-5)
            assert_allclose(gradient * sum(matrix.shape), alignment, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("gamma", [0, 1e-3, 50])
def test_infinite_cost_forbids_match(rng, dtype, gamma):
    matrix = rng.normal(size=(30, 30)).astype(dtype)
    value, alignment = metrics.soft_dtw_grad(matrix, gamma=gamma, band=3, **PRECOMPUTED)
    matrix[np.abs(np.subtract.outer(range(30), range(30))) > 3] = np.inf
    result, gradient = metrics.soft_dtw_grad(matrix, gamma=gamma, **PRECOMPUTED)
    assert_allclose(result, value, rtol=1e-6)
    assert_allclose(gradient, alignment, atol=1e-6)
    assert not gradient[np.isinf(matrix)].any()
    matrix[7] = np.inf
    with pytest.raises(ValueError, match="Every alignment"):
        metrics.soft_dtw(matrix, gamma=gamma, **PRECOMPUTED)


def test_callable_metric_gradient_float32(rng):
    x, y = rng.normal(size=(2, 8, 2))

    def compute_float32_costs(x, y):
        return cdist(x, y, "sqeuclidean").astype(np.float32)

    result = metrics.soft_dtw_grad(x, y, metric=compute_float32_costs)[1]
    assert_allclose(result, metrics.soft_dtw_grad(x, y)[1], atol=1e-3)


def test_callable_metric_cannot_modify_input():
    x = np.ones((3, 1))
    metrics.soft_dtw(x, x, metric=lambda a, b: np.multiply(a, 2, out=a) @ b.T)
    assert (x == 1).all()


SERIES = np.arange(12.0).reshape(6, 2) ** 2
PARTIAL = np.where(SERIES == 9, np.nan, SERIES)


@pytest.mark.parametrize(
    ("function", "arguments", "params", "message"),
    [
        ("soft_dtw", [SERIES] * 2, {"metric": "manhattan"}, "metric must be 'sq"),
        ("soft_dtw", [SERIES] * 2, {"metric": np.eye(2)}, "metric must be 'sq"),
        ("soft_dtw", [SERIES], {}, "y must be given"),
        ("soft_dtw", [SERIES] * 2, PRECOMPUTED, "y must be None"),
        ("soft_dtw", [SERIES[0]], PRECOMPUTED, "x must be a cost matrix"),
        ("soft_dtw", [PARTIAL], PRECOMPUTED, "nan as the cost of steps 1 and 1"),
        ("soft_dtw", [[[-np.inf]]], PRECOMPUTED, "-inf as the cost"),
        (
            "soft_dtw",
            [SERIES],
            {"divergence": True, **PRECOMPUTED},
            "series themselves",
        ),
        ("warp", [SERIES] * 2, PRECOMPUTED, "series themselves"),
        ("pairwise_soft_dtw", [SERIES], PRECOMPUTED, "series themselves"),
        ("paired_soft_dtw", [SERIES], PRECOMPUTED, r"X\[0\] must be a cost matrix"),
        ("paired_soft_dtw", [[]], PRECOMPUTED, "one or more cost matrices"),
        ("soft_dtw", [PARTIAL, SERIES], {"metric": "cosine"}, "has no direction"),
        ("soft_dtw", [PARTIAL, SERIES], {"metric": cdist}, "result of metric contains"),
        ("soft_dtw", [SERIES] * 2, {"metric": np.subtract}, r"of shape \(6, 6\)"),
        (
            "soft_dtw_grad",
            [SERIES] * 2,
            {"metric": lambda x, y: cdist(x - x.mean(axis=0), y)},
            "depends on other steps",
        ),
    ],
)
def test_invalid_metric_error_messages(function, arguments, params, message):
    with pytest.raises(ValueError, match=message):
        getattr(metrics, function)(*arguments, **params)


@parametrize_distances
@pytest.mark.parametrize(("gamma", "band"), [(0, None), (0, 0.2), (0.3, None)])
def test_kneighbors_matches_pairwise(rng, metric, gamma, band):
    # Named metrics are pruned on a set of this size. A callable never is.
    n_series = 8 if callable(metric) else 60
    X, queries = 50 + rng.normal(size=(2, n_series, 70, 3)).cumsum(axis=2)
    params = {"gamma": gamma, "band": band, "warp_penalty": 1e-4, "metric": metric}
    matrix = metrics.pairwise_soft_dtw(queries, X, divergence=True, **params)
    model = SoftDTWKNeighborsRegressor(2, **params).fit(X, np.arange(n_series))
    distances, indices = pickle.loads(pickle.dumps(model)).kneighbors(queries)
    assert_array_equal(indices, matrix.argsort(axis=1)[:, :2])
    assert_allclose(distances, np.sort(matrix, axis=1)[:, :2], rtol=1e-12)


@pytest.mark.parametrize(
    "estimator", [SoftDTWKNeighborsClassifier, SoftDTWKNeighborsClassifierCV]
)
def test_cosine_neighbors_invariant_to_amplitude(rng, estimator):
    shapes, labels = rng.normal(size=(4, 20, 5)), np.arange(12) % 4
    X = shapes[labels] * 10 ** rng.uniform(-2, 2, size=(12, 20, 1))
    assert estimator(metric="cosine").fit(X, labels).score(None, labels) == 1
    assert estimator().fit(X, labels).score(None, labels) < 0.7


@parametrize_distances
def test_neighbors_and_silhouette_with_gaps(rng, metric):
    X, labels = rng.normal(size=(6, 9, 3)), [0, 0, 0, 1, 1, 1]
    X[::2, 4] = np.nan
    params = {"gamma": 0.3, "band": 2, "warp_penalty": 0, "metric": metric}
    matrix = metrics.pairwise_soft_dtw(X, divergence=True, **params)
    distances, _ = SoftDTWKNeighborsTransformer(2, **params).fit(X).kneighbors()
    assert_allclose(distances, np.sort(matrix, axis=1)[:, 1:3])
    expected = silhouette_score(matrix, labels, metric="precomputed")
    assert_allclose(metrics.silhouette_score(X, labels, **params), expected)


@parametrize_distances
@pytest.mark.parametrize("scale", [False, True])
def test_find_matches_equals_brute_force(rng, metric, scale):
    query, series = rng.normal(size=(5, 2)), rng.normal(size=(200, 2))

    def compute_match_cost(start, stop):
        x, y = query, series[start:stop]
        if scale:
            x, y = (
                (steps - steps.mean(axis=0)) / steps.std(axis=0) for steps in (x, y)
            )
        return metrics.soft_dtw(compute_costs(x, y, metric), gamma=0, **PRECOMPUTED)

    lengths = [5] if scale else range(1, 12)
    best = min(
        (compute_match_cost(i, i + n), i, i + n)
        for n in lengths
        for i in range(201 - n)
    )
    result = find_matches(query, series, scale=scale, metric=metric, warp_penalty=0)
    assert (result.starts[0], result.stops[0]) == best[1:]
    assert_allclose(result.costs, best[0])


def test_search_skips_infinite_costs():
    def compute_thresholded_costs(x, y):
        return np.where(cdist(x, y) < 1, cdist(x, y), np.inf)

    series = np.r_[np.full(100, 9), 1, 5.5, np.full(100, 9), 1, 5]
    result = find_matches(
        [1, 5], series, n_matches=5, warp_penalty=0, metric=compute_thresholded_costs
    )
    assert (result.starts.tolist(), result.costs.tolist()) == ([202, 100], [0, 0.5])


def test_search_negative_costs_raises(rng):
    X = rng.normal(size=(4, 9, 2))
    with pytest.raises(ValueError, match="never negative"):
        find_matches(X[0], X[1], metric=compute_asymmetric_costs)
    with pytest.raises(ValueError, match="never negative"):
        SoftDTWKNeighborsTransformer(1, metric=compute_asymmetric_costs).fit_transform(
            X
        )

"""`max_slope`, `open_begin` and `open_end` in the public functions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.metrics import silhouette_score
from support.oracles import (
    compute_by_enumeration,
    compute_by_recursion,
    compute_cost_matrix,
)

from sklearn_tsot import metrics

BOTH_OPEN = {"open_begin": True, "open_end": True}
each_constraint = pytest.mark.parametrize(
    "params",
    [
        {"max_slope": 1.5},
        {"open_begin": True, "max_slope": 2, "time_penalty": 3.0},
        {"open_end": True, "band": 2, "warp_penalty": 0.4},
        BOTH_OPEN,
    ],
    ids=str,
)
each_end = pytest.mark.parametrize("end", ["open_begin", "open_end"])


@each_constraint
@pytest.mark.parametrize("gamma", [0, 0.8])
def test_functions_match_enumeration(rng, params, gamma):
    x, y = rng.normal(size=4), rng.normal(size=6)
    value, alignment = compute_by_enumeration(x, y, gamma, **params)
    gradient = 2 * (alignment.sum(axis=1) * x - alignment @ y)
    params = {"gamma": gamma, **params}

    assert_allclose(metrics.soft_dtw(x, y, **params), value)
    assert_allclose(metrics.paired_soft_dtw([x], [y], **params), [value])
    assert_allclose(metrics.soft_dtw_grad(x, y, **params)[1], gradient)
    assert_allclose(metrics.paired_soft_dtw_grad([x], [y], **params)[1], [gradient])
    sparse = metrics.soft_dtw_alignment(x, y, sparse=True, **params)
    assert_allclose(sparse.toarray(), alignment, atol=1e-12)
    costs = compute_cost_matrix(x, y)
    assert_allclose(metrics.soft_dtw(costs, metric="precomputed", **params), value)
    with np.errstate(invalid="ignore"):
        assert_allclose(metrics.warp(x, y, **params), x @ alignment / alignment.sum(0))


@each_constraint
def test_dtw_path_matches_enumeration(rng, params):
    x, y = rng.normal(size=(4, 2)), rng.normal(size=(7, 2))
    value, alignment = compute_by_enumeration(cdist(x, y), None, 0, **params)
    path, cost = metrics.dtw_path(x, y, metric=cdist, **params)
    assert_allclose(cost, value)
    assert_array_equal(path, np.argwhere(alignment))


@each_constraint
def test_pairwise_computes_both_triangles(rng, params):
    X = [rng.normal(size=length) for length in (7, 9, 8, 9)]
    expected = [[compute_by_recursion(x, y, 1, **params) for y in X] for x in X]
    assert_allclose(metrics.pairwise_soft_dtw(X, **params), expected)
    assert_allclose(metrics.pairwise_soft_dtw(X, X, **params), expected)


@pytest.mark.parametrize(
    "function",
    [
        metrics.soft_dtw_kernel,
        metrics.mean_dtw_error,
        metrics.mean_timing_error,
        metrics.d2_dtw_score,
    ],
)
def test_max_slope_1_equals_band_0(rng, function):
    X, Y = rng.normal(size=(2, 6, 12))
    X[0, 3:5] = np.nan
    result = function(X, Y, max_slope=1)
    assert_allclose(result, function(X, Y, band=0))
    assert not np.allclose(result, function(X, Y))


def test_silhouette_score_with_max_slope(rng):
    X, labels = rng.normal(size=(8, 10)), np.arange(8) % 2
    distances = [[compute_by_recursion(x, y, 0, max_slope=2) for y in X] for x in X]
    assert_allclose(
        metrics.silhouette_score(X, labels, gamma=0, max_slope=2),
        silhouette_score(distances, labels, metric="precomputed"),
    )


@each_end
@pytest.mark.parametrize(
    "params",
    [{"band": 2}, {"band": 0}, {"band": 0.5}, {"max_slope": 1}, {"max_slope": 4 / 3}],
    ids=str,
)
def test_error_exactly_when_no_path_exists(end, params):
    (name,) = params
    params = {end: True, **params}
    for n, m in np.ndindex(10, 7):
        x, y = np.zeros(n + 1), np.ones(m + 1)
        if (expected := compute_by_recursion(x, y, 0, **params)) < np.inf:
            assert metrics.soft_dtw(x, y, gamma=0, **params) == expected
            continue
        message = f"{end}=True and {name}=.* of {n + 1} steps .* of {m + 1}"
        with pytest.raises(ValueError, match=message):
            metrics.soft_dtw(x, y, **params)
        with pytest.raises(ValueError, match=message):
            metrics.dtw_path(compute_cost_matrix(x, y), metric="precomputed", **params)
        with pytest.raises(ValueError, match=message):
            metrics.pairwise_soft_dtw([y, x], **params)


@each_end
def test_band_is_not_limited_to_the_shorter_length(end):
    x, y = [0, 9], [0] * 10 + [9] * 10
    for band in (1.0, 10):
        assert metrics.soft_dtw(x, y, gamma=0, band=band, **{end: True}) == 0
    assert metrics.soft_dtw(x, y, gamma=0, band=8, **{end: True}) == 81


@each_end
def test_open_end_accepts_padding_but_no_gap(end):
    x, y, params = [1, 3], [7, 1, 3, 7], {end: True}
    padded = metrics.soft_dtw([*x, np.nan], [*y, np.nan], **params)
    assert padded == metrics.soft_dtw(x, y, **params)
    with pytest.raises(ValueError, match=f"{end}=True .* without missing steps"):
        metrics.soft_dtw(x, [7, np.nan, 3, 7], **params)


@pytest.mark.parametrize("name", ["band", "max_slope", "time_penalty"])
def test_two_open_ends_conflict_with_position_dependent_parameter(name):
    with pytest.raises(ValueError, match=f"open_end=True requires {name}="):
        metrics.soft_dtw([1, 2], [1, 2], **BOTH_OPEN, **{name: 2})


@each_end
def test_open_end_conflicts_with_divergence(end):
    with pytest.raises(ValueError, match=f"{end}=True requires divergence=False"):
        metrics.soft_dtw([1, 2], [1, 2], divergence=True, **{end: True})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("max_slope", value) for value in (0.9, np.inf, np.nan, "2", True)),
        ("open_begin", "yes"),
        ("open_end", None),
    ],
)
def test_invalid_values_raise(name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        metrics.soft_dtw([1, 2], [1, 2], **{name: value})


@pytest.mark.parametrize("band", [1, 2, 5, 0.1])
def test_banded_divergence_is_near_zero_with_one_step_deleted(band):
    bump = np.exp(-(((np.arange(100) - 50) / 10) ** 2))
    params = {"band": band, "divergence": True}
    deleted = metrics.soft_dtw(bump, np.delete(bump, 20), **params)
    assert abs(deleted) < 0.05 * metrics.soft_dtw(bump, bump / 2, **params)

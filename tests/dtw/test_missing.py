"""Missing steps and missing channels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import nan_euclidean_distances
from support.oracles import approximate_gradient, compute_by_recursion
from support.strategies import series
from support.synthetic_series import make_bump, make_warped_copies

from sklearn_tsot import (
    SoftDTWBarycenter,
    SoftDTWKMeans,
    SoftDTWKNeighborsClassifier,
    SoftDTWNearestCentroid,
)
from sklearn_tsot.metrics import (
    dtw_path,
    paired_soft_dtw,
    pairwise_soft_dtw,
    soft_dtw,
    soft_dtw_alignment,
    soft_dtw_grad,
    warp,
)

parametrize_position_params = pytest.mark.parametrize(
    "position_params", [{}, {"band": 2}, {"time_penalty": 50}], ids=str
)


def insert_missing_values(rng, X, fraction):
    """Return copies with a fraction of values set to NaN, except the last step."""
    X = [np.array(x, dtype=float) for x in X]
    for x in X:
        x[:-1][rng.random(x[:-1].shape) < fraction] = np.nan
    return X


@given(series, series, st.data())
def test_missing_step_keeps_its_time_by_default(x, y, data):
    indices = data.draw(st.lists(st.integers(0, len(x)), min_size=1, max_size=4))
    with_gaps = np.insert(x, indices, np.nan)

    value, gradient = soft_dtw_grad(with_gaps, y)
    assert_allclose(value, soft_dtw(with_gaps, y, band=1.0))
    assert not gradient[np.isnan(with_gaps)].any()
    assert not soft_dtw_alignment(y, with_gaps)[:, np.isnan(with_gaps)].any()
    assert not np.isnan(with_gaps[dtw_path(with_gaps, y)[0][:, 0]]).any()


@pytest.mark.parametrize(
    "estimator",
    [
        SoftDTWKNeighborsClassifier(),
        SoftDTWNearestCentroid(),
        SoftDTWKMeans(2, time_penalty=0, random_state=0),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_default_estimators_count_cycles_across_a_gap(global_random_seed, estimator):
    rng = np.random.default_rng(global_random_seed)
    n_cycles = np.tile([3, 4], 20)
    X = np.sin(2 * np.pi * np.outer(n_cycles, np.linspace(0, 1, 96)))
    X += rng.normal(0, 0.05, X.shape)
    with_gaps = X[20:].copy()
    for x, start in zip(with_gaps, rng.integers(1, 70, 20), strict=True):
        x[start : start + 24] = np.nan
    predicted = estimator.fit(X[:20], n_cycles[:20]).predict(with_gaps)
    assert adjusted_rand_score(n_cycles[20:], predicted) == 1


@parametrize_position_params
def test_trailing_nan_is_padding(rng, position_params):
    x, y = rng.normal(size=9), rng.normal(size=12)
    assert soft_dtw(np.r_[x, np.nan, np.nan], y, **position_params) == soft_dtw(
        x, y, **position_params
    )


@parametrize_position_params
@pytest.mark.parametrize("start", [0, 5, 15])
def test_series_with_gap_matches_complete_series(position_params, start):
    day = 5 * make_bump(24, 0.3, width=0.1) + 9 * make_bump(24, 0.75, width=0.1)
    with_gaps = day.copy()
    with_gaps[start : start + 8] = np.nan
    assert soft_dtw(with_gaps, day, gamma=0, **position_params) == 0
    assert soft_dtw(day, with_gaps, divergence=True, **position_params) == 0
    assert soft_dtw(with_gaps, np.roll(day, 5), divergence=True, **position_params) > 1
    observed = np.flatnonzero(~np.isnan(with_gaps))
    assert_array_equal(
        dtw_path(day, with_gaps, **position_params)[0].T, [observed, observed]
    )
    assert_array_equal(
        soft_dtw_alignment(with_gaps, day, gamma=0, **position_params),
        np.diag(with_gaps > 0),
    )
    assert_allclose(warp(with_gaps, day, **position_params), with_gaps)


def test_gap_preserves_step_positions(rng):
    x, y = insert_missing_values(rng, rng.normal(size=(2, 15)), 0.25)
    observed, positions = ~np.isnan(x + y), np.linspace(0, 3, 15)
    expected = compute_by_recursion(
        np.c_[x, positions][observed], np.c_[y, positions][observed], 0.4
    )
    assert_allclose(
        soft_dtw(x, y, gamma=0.4, time_penalty=9), expected / observed.mean()
    )


def test_zero_band_matches_nan_euclidean(rng):
    X = np.array(insert_missing_values(rng, rng.normal(size=(7, 12)), 0.3))
    expected = nan_euclidean_distances(X, squared=True)
    assert_allclose(pairwise_soft_dtw(X, band=0), expected, atol=1e-12)
    assert_allclose(soft_dtw(X[:1], X[1:2]), expected[0, 1])


@parametrize_position_params
@pytest.mark.parametrize("divergence", [False, True])
def test_pairwise_and_gradients_with_gaps(rng, position_params, divergence):
    X = [rng.normal(size=(n, 2)) for n in (9, 14, 14, 6, 11, 14)]
    X[:3] = insert_missing_values(rng, X[:3], 0.4)
    params = {"divergence": divergence, "warp_penalty": 0.1, **position_params}
    expected = np.array([[soft_dtw(x, y, **params) for y in X] for x in X])
    assert_allclose(pairwise_soft_dtw(X, **params), expected, atol=1e-12)
    assert_allclose(pairwise_soft_dtw(X[2:], X, **params), expected[2:], atol=1e-12)
    assert_allclose(paired_soft_dtw(X[1:], X[:-1], **params), expected.diagonal(1))
    expected_gradient = approximate_gradient(
        lambda z: soft_dtw(z, X[1], **params), X[0]
    )
    assert_allclose(
        soft_dtw_grad(X[0], X[1], **params)[1], expected_gradient, atol=1e-6
    )


@pytest.mark.parametrize("params", [{"gamma": 0}, {"divergence": True}], ids=str)
def test_neighbor_accuracy_with_band_and_gaps(rng, params):
    y = np.arange(60) % 3
    X = np.array(
        [make_bump(48, 0.3 + 0.2 * k + rng.normal(0, 0.02), width=0.15) for k in y]
    )
    for x in X:
        x[(start := rng.integers(35)) : start + rng.integers(12)] = np.nan
    X = insert_missing_values(rng, X, 0.15)
    nearest = pairwise_soft_dtw(X[30:], X[:30], band=3, **params).argmin(axis=1)
    assert np.mean(y[nearest] == y[30:]) > 0.95


def test_barycenter_accuracy_with_gaps(rng):
    def curve(time):
        return np.sin(4 * np.pi * time)

    X, truth = np.array(make_warped_copies(rng, curve)), curve(np.linspace(0, 1, 80))
    with_gaps = X.copy()
    for x in with_gaps[::2]:
        x[(start := rng.integers(60)) : start + 16] = np.nan
    model = SoftDTWBarycenter().fit(with_gaps)
    assert np.std(model.barycenter_ - truth) < 0.6 * np.std(X.mean(axis=0) - truth)
    assert np.isfinite(model.transform(with_gaps)).all()
    assert_array_equal(np.isnan(model.predict(with_gaps)), np.isnan(with_gaps))


@pytest.mark.parametrize("recenter", [False, True])
def test_barycenter_interpolates_unobserved_step(recenter):
    X = np.tile(np.arange(6.0), (3, 1))
    X[:, 2] = np.nan
    result = SoftDTWBarycenter(band=0, recenter=recenter).fit(X).barycenter_
    assert_allclose(result, np.arange(6))


def test_estimators_with_missing_channels(rng):
    y = np.tile([1, -1], 10)
    clean = [
        np.c_[make_bump(30, rng.uniform(0.3, 0.7)), np.ones(30), np.ones(30)] for _ in y
    ]
    X = np.array(insert_missing_values(rng, clean * y[:, None, None], 0.3))
    X[0, :, 1] = np.nan
    assert SoftDTWNearestCentroid().fit(X, y).score(X, y) == 1
    model = SoftDTWKMeans(2, random_state=0).fit(X)
    levels = model.cluster_centers_[model.labels_][..., 1:]
    assert_allclose(levels, np.broadcast_to(y[:, None, None], levels.shape), atol=0.05)


def test_no_common_values_raises():
    X = np.ones((2, 4, 2))
    X[0, :, 0] = X[1, :, 1] = np.nan
    for compare in (pairwise_soft_dtw, lambda X: soft_dtw(*X)):
        with pytest.raises(ValueError, match="NaN in every channel that the other has"):
            compare(X)
    with pytest.raises(ValueError, match="Channel 0 is NaN in every series"):
        SoftDTWBarycenter().fit(X[:1])
    with pytest.raises(ValueError, match="NaN in every series of the class a"):
        SoftDTWNearestCentroid().fit(X, ["a", "b"])
    with pytest.raises(ValueError, match="Series 1 of X is empty"):
        pairwise_soft_dtw([[1, 2], [np.nan, np.nan]])

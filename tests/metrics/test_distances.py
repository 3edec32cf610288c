import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import (
    adjusted_rand_score,
    silhouette_score,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from support.oracles import (
    approximate_gradient,
    compute_by_enumeration,
    compute_by_recursion,
)
from support.strategies import bands, gammas, series
from support.synthetic_series import make_bumps

from sklearn_tsot import metrics
from sklearn_tsot.metrics import (
    paired_soft_dtw,
    paired_soft_dtw_grad,
    pairwise_soft_dtw,
    soft_dtw,
    soft_dtw_grad,
)


@given(series, series, gammas, bands, st.booleans())
def test_soft_dtw_symmetry(x, y, gamma, band, divergence):
    params = {"gamma": gamma, "band": band, "divergence": divergence}
    assert soft_dtw(x, y, **params) == soft_dtw(y, x, **params)


@given(series, series, gammas, bands)
def test_hard_dtw_bounds_soft_dtw(x, y, gamma, band):
    hard, soft = (soft_dtw(x, y, gamma=g, band=band) for g in (0, gamma))
    log_n_paths = -compute_by_recursion(0 * x, 0 * y, 1, band)
    assert hard - gamma * log_n_paths - 1e-9 <= soft <= hard + 1e-9


@given(series, series, gammas, bands)
def test_divergence_matches_definition(x, y, gamma, band):
    xy, xx, yy = (
        compute_by_recursion(*p, gamma, band) for p in [(x, y), (x, x), (y, y)]
    )
    result = soft_dtw(x, y, gamma=gamma, band=band, divergence=True)
    assert result >= 0
    assert_allclose(result, xy - (xx + yy) / 2, atol=1e-9)


@given(series, series, gammas, bands)
def test_gradient_matches_finite_differences(x, y, gamma, band):
    params = {"gamma": gamma, "band": band}
    expected = approximate_gradient(lambda z: soft_dtw(z, y, **params), x)
    assert_allclose(soft_dtw_grad(x, y, **params)[1], expected, atol=1e-4)


@pytest.mark.parametrize("offset", [0, 1e-12])
def test_soft_dtw_negative_for_equal_series(offset):
    x, y = np.zeros(3), np.zeros(3) + offset
    assert_allclose(soft_dtw(x, y), -np.log(13))
    assert soft_dtw(x, y, divergence=True) == 0


def test_band_feasible_for_unequal_lengths():
    assert np.isfinite(soft_dtw(np.arange(10), np.arange(4), band=1))
    assert 0 <= soft_dtw(np.zeros(10), np.zeros(11), band=1, divergence=True) < 0.01


def test_fractional_band_rounds_down(rng):
    x, y = np.arange(100) % 2, np.zeros(100)
    assert (
        soft_dtw(x, y, band=0.29) == soft_dtw(x, y, band=29) < soft_dtw(x, y, band=28)
    )


def test_zero_band_equals_squared_error(rng):
    x, y = rng.normal(size=(2, 30))
    assert_allclose(soft_dtw(x, y, band=0), ((x - y) ** 2).sum())


@pytest.mark.parametrize("divergence", [False, True])
@pytest.mark.parametrize("lengths", [(9, 10), (5, 30)])
@pytest.mark.parametrize("working_memory", [1024, 0.004])
def test_pairwise_matches_single_pairs(rng, divergence, lengths, working_memory):
    X = [rng.normal(size=(n, 2)) for n in rng.integers(*lengths, size=19)]
    expected = [[soft_dtw(x, y, divergence=divergence) for y in X] for x in X]
    with config_context(working_memory=working_memory):
        assert_array_equal(pairwise_soft_dtw(X, divergence=divergence), expected)
        assert_array_equal(
            pairwise_soft_dtw(X[:7], X, divergence=divergence), expected[:7]
        )


def test_paired_gradient_matches_finite_differences(rng):
    X, Y = rng.normal(size=(4, 5)), rng.normal(size=(4, 7))
    values, gradients = paired_soft_dtw_grad(X, Y, divergence=True)
    assert_array_equal(values, paired_soft_dtw(X, Y, divergence=True))
    expected = approximate_gradient(
        lambda Z: paired_soft_dtw(Z, Y, divergence=True).sum(), X
    )
    assert_allclose(gradients, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("dtype", "scale"),
    # At a smaller scale, float32 raises ValueError.
    [(np.float64, 1e-2), (np.float64, 1e-8), (np.float32, 1e-2), (np.float32, 2e-4)],
)
def test_pairwise_divergence_non_negative_at_small_scale(rng, dtype, scale):
    X = (scale * rng.normal(size=(6, 20))).astype(dtype)
    matrix = pairwise_soft_dtw(X, divergence=True)
    assert matrix.dtype == dtype
    assert_array_equal(matrix, matrix.T)
    assert matrix.min() == matrix.diagonal().max() == 0
    assert abs(silhouette_score(matrix, [0, 0, 0, 1, 1, 1], metric="precomputed")) <= 1


def test_pairwise_as_precomputed_metric(rng):
    y = np.tile([-1, 1], 10)
    X, X_test = make_bumps(rng, y), make_bumps(rng, y)
    matrix = pairwise_soft_dtw(X, divergence=True)
    classifier = KNeighborsClassifier(1, metric="precomputed").fit(matrix, y)
    assert classifier.score(pairwise_soft_dtw(X_test, X, divergence=True), y) == 1
    linkage = AgglomerativeClustering(metric="precomputed", linkage="average")
    assert adjusted_rand_score(y, linkage.fit_predict(matrix)) == 1


def test_float_band_is_fraction_up_to_one(rng):
    x, y = rng.normal(size=(2, 20))
    for band, equivalent in [(0.0, 0), (1.0, None), (3.0, 3), (np.float32(0.5), 10)]:
        assert soft_dtw(x, y, band=band) == soft_dtw(x, y, band=equivalent)
    assert soft_dtw(x, y, band=1) > soft_dtw(x, y, band=1.0)


def test_scale_equals_variance(rng):
    X, names = rng.normal(3, 50, size=(5, 9)), ["gamma", "warp_penalty", "time_penalty"]
    scale = dict.fromkeys(names, "scale")
    expected = soft_dtw(*X[:2], **dict.fromkeys(names, X[:2].var()))
    assert_allclose(soft_dtw(*X[:2], **scale), expected)
    matrix = pairwise_soft_dtw(X, **dict.fromkeys(names, X.var()))
    assert_allclose(pairwise_soft_dtw(X[:2], X, **scale), matrix[:2])


def test_normalize_divides_by_total_length(rng):
    X, Y = ([rng.normal(size=n) for n in sizes] for sizes in [(3, 9, 5), (8, 4, 5)])
    sums = np.add.outer([3, 9, 5], [8, 4, 5])
    matrix = pairwise_soft_dtw(X, Y, divergence=True) / sums
    params = {"divergence": True, "normalize": True}
    assert_allclose(pairwise_soft_dtw(X, Y, **params), matrix)
    assert_allclose(paired_soft_dtw(X, Y, **params), matrix.diagonal())
    values, gradients = paired_soft_dtw_grad(X, Y, **params)
    assert_allclose(values, matrix.diagonal())
    expected = approximate_gradient(lambda z: soft_dtw(z, Y[1], **params), X[1])
    assert_allclose(gradients[1], expected, atol=1e-7)


def test_kernel_matches_normalized_path_sum(rng):
    X = [rng.normal(size=n) for n in (3, 5, 4, 4)]
    sums = np.exp([[-compute_by_enumeration(x, y, 2)[0] / 2 for y in X] for x in X])
    expected = sums / np.sqrt(np.outer(sums.diagonal(), sums.diagonal()))
    assert_allclose(metrics.soft_dtw_kernel(X, gamma=2), expected)
    with pytest.raises(ValueError, match="gamma must be above 0"):
        metrics.soft_dtw_kernel(X, gamma=0)


def test_kernel_with_svc(rng):
    y = np.tile([1, 2], 20)
    X, X_test = 1e3 * make_bumps(rng, y), 1e3 * make_bumps(rng, y)
    gram = metrics.soft_dtw_kernel(X)
    assert np.linalg.eigvalsh(gram).min() > -1e-9
    assert_allclose(metrics.soft_dtw_kernel(X[:3], X), gram[:3])
    model = SVC(kernel="precomputed").fit(gram, y)
    assert model.score(metrics.soft_dtw_kernel(X_test, X), y) > 0.9


def test_hard_dtw_clusters_by_shape_with_very_unequal_lengths():
    lengths, n_peaks = np.repeat([30, 90, 240, 720], 2), np.tile([1, 2], 4)
    X = [
        np.sin(np.linspace(0, k * np.pi, n)) ** 2
        for n, k in zip(lengths, n_peaks, strict=True)
    ]
    distances = pairwise_soft_dtw(X, gamma=0, normalize=True)
    model = AgglomerativeClustering(metric="precomputed", linkage="average")
    assert adjusted_rand_score(n_peaks, model.fit_predict(distances)) == 1


def test_float32_costs_below_resolution_of_gamma_raise():
    x = 1e-6 * np.sin(np.arange(50, dtype=np.float32))
    with pytest.raises(ValueError, match="gamma=1 is so far above"):
        pairwise_soft_dtw([x], [x, -x])
    with pytest.raises(ValueError, match="gamma=1 is so far above"):
        soft_dtw(x, -x)
    for X, gamma in ([x, -x], "scale"), (np.array([x, -x], float), 1):
        values = pairwise_soft_dtw(X, gamma=gamma)
        assert values[0, 0] < values[0, 1]

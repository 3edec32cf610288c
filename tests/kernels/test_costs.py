"""Every source of the kernel's costs, on every supported kernel variant."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import config_context
from support.batches import make_batch
from support.oracles import (
    approximate_gradient,
    compute_by_enumeration,
    compute_by_recursion,
)

from sklearn_tsot._dtw import backend
from sklearn_tsot._dtw.batch import Pairs
from sklearn_tsot._dtw.divergence import compute_two_sided_derivatives
from sklearn_tsot._dtw.params import DTWParams, check_band
from sklearn_tsot.metrics import (
    dtw_path,
    paired_soft_dtw_grad,
    pairwise_soft_dtw,
    soft_dtw,
    soft_dtw_alignment,
    soft_dtw_grad,
)

pytestmark = pytest.mark.usefixtures("every_variant")

PENALTIES = {"warp_penalty": 0.6, "time_penalty": 4.0}
PRECOMPUTED = {"metric": "precomputed"}
DERIVATIVES = {"sqeuclidean": lambda differences: 2 * differences, "cityblock": np.sign}
# Enough channels for tiles, and not a multiple of the vector width.
N_TILED_CHANNELS = 37


@pytest.mark.parametrize("gamma", [0, 0.1, 5])
@pytest.mark.parametrize("band", [None, 0, 1])
@pytest.mark.parametrize("penalties", [{}, PENALTIES], ids=str)
def test_signed_cost_matrix_matches_enumeration(rng, gamma, band, penalties):
    for shape in [(1, 1), (1, 4), (4, 1), (2, 6), (5, 3), (5, 5)]:
        costs = 3 * rng.normal(size=shape)
        value, alignment = compute_by_enumeration(costs, None, gamma, band, **penalties)
        options = {"gamma": gamma, "band": band, **penalties, **PRECOMPUTED}
        result, gradient = soft_dtw_grad(costs, **options)
        assert_allclose(result, value, rtol=1e-11)
        assert_allclose(gradient, alignment, atol=1e-12)
        assert_allclose(soft_dtw_alignment(costs, **options), alignment, atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("scale", [1e-3, 1, 1e4, 1e7, 1e16, 1e20])
def test_negative_costs_accuracy_at_any_scale(rng, dtype, scale):
    costs = (scale * (rng.normal(size=(31, 40)) - 0.5)).astype(dtype)
    expected = compute_by_recursion(costs.astype(float), None, 0.7)
    result = soft_dtw(costs, gamma=0.7, **PRECOMPUTED)
    assert_allclose(result, expected, rtol=1e-12 if dtype == np.float64 else 2e-6)


@pytest.mark.parametrize("metric", DERIVATIVES)
@pytest.mark.parametrize("n_channels", [1, 3, N_TILED_CHANNELS])
@pytest.mark.parametrize("band", [None, 2, 15])
@pytest.mark.parametrize(
    ("gamma", "penalties"),
    [(0, {}), (0.2, {}), (30, PENALTIES), (0, PENALTIES)],
    ids=str,
)
def test_both_gradients_match_cdist_costs(
    rng, metric, n_channels, band, gamma, penalties
):
    shapes = [
        (1, 1),
        (2, 3),
        (17, 330),
        (310, 64),
        (290, 301),
        *[(33, 31)] * 5,
        (30, 29),
    ]
    X, Y = (
        [rng.normal(size=(n, n_channels)) for n in lengths]
        for lengths in zip(*shapes, strict=True)
    )
    dtw_params = DTWParams(gamma, check_band(band), metric=metric, **penalties)
    result = compute_two_sided_derivatives(make_batch(X), make_batch(Y), dtw_params)
    with config_context(working_memory=0):
        recomputed = compute_two_sided_derivatives(
            make_batch(X), make_batch(Y), dtw_params
        )
    for output, recomputed_output in zip(result, recomputed, strict=True):
        assert_array_equal(output, recomputed_output)

    cost_matrices = [cdist(x, y, metric) for x, y in zip(X, Y, strict=True)]
    values, alignments = paired_soft_dtw_grad(
        cost_matrices, gamma=gamma, band=band, **penalties, **PRECOMPUTED
    )
    assert_allclose(result[0], values, rtol=1e-12)
    if gamma == 0 and metric == "cityblock" and n_channels == 1:
        return  # Paths tie, and rounding selects among them.
    contributions = [
        alignment[..., None] * DERIVATIVES[metric](x[:, None] - y)
        for x, y, alignment in zip(X, Y, alignments, strict=True)
    ]
    x_gradients, y_gradients = (
        np.concatenate([terms.sum(axis) for terms in contributions]) for axis in (1, 0)
    )
    assert_allclose(result[1], x_gradients, atol=1e-9)
    assert_allclose(result[2], -y_gradients, atol=1e-9)


@pytest.mark.parametrize("gamma", [0, 0.5])
def test_cityblock_with_nan_channels(rng, gamma):
    x, y = rng.normal(size=(9, 3)), rng.normal(size=(7, 3))
    x[::2, 0] = y[::3, 1] = np.nan
    costs = 3 * np.nanmean(np.abs(x[:, None] - y), axis=2)
    options = {"gamma": gamma, "time_penalty": 2.0}
    value, gradient = soft_dtw_grad(x, y, metric="cityblock", **options)
    assert_allclose(value, compute_by_recursion(costs, None, **options), rtol=1e-12)
    expected = approximate_gradient(
        lambda z: soft_dtw(z, y, metric="cityblock", **options), x
    )
    assert_allclose(gradient, expected, atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("offset", [0, 1000])
def test_tiles_accuracy_for_nearly_equal_steps(rng, dtype, offset):
    eps = np.finfo(dtype).eps
    x = (offset + 10 * rng.normal(size=(80, 300))).astype(dtype)
    y = (x * (1 + 8 * eps * rng.normal(size=x.shape))).astype(dtype)
    differences = x.astype(float) - y
    value, gradient = soft_dtw_grad(x, y, gamma=0)
    assert_allclose(value, np.sum(differences**2), rtol=20 * eps)
    assert_array_equal(gradient, 2 * differences)
    assert soft_dtw(x, x, gamma=0) == 0


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("band", [None, 14])
def test_tiles_identical_in_any_batch(rng, dtype, band):
    X, Y = (
        [rng.normal(size=(n, N_TILED_CHANNELS)).astype(dtype) for n in lengths]
        for lengths in ([26, 27, 28, 29, 70, 70], [28, 28, 27, 29, 70, 70])
    )
    options = {"gamma": 9.0, "band": band}
    values = pairwise_soft_dtw(X, Y, **options)
    separate = [[soft_dtw(x, y, **options) for y in Y] for x in X]
    assert_array_equal(values, np.array(separate, dtype))
    for x, y, result in zip(
        X, Y, paired_soft_dtw_grad(X, Y, **options)[1], strict=True
    ):
        assert_array_equal(result, soft_dtw_grad(x, y, **options)[1])


@pytest.mark.parametrize("band", [None, 20])
def test_pruned_tiles_exact_below_cutoffs(rng, band):
    walk = rng.normal(size=(400, N_TILED_CHANNELS)).cumsum(axis=0)
    X = make_batch(
        [walk[np.sort(rng.integers(400, size=n))] for n in (400, 330, 90, 400)]
    )
    pairs = Pairs(X, X, *np.divmod(np.arange(16), 4))
    dtw_params = DTWParams(0.0, check_band(band))
    exact = backend.compute_values(pairs, dtw_params)
    for factor in (1, 1.5, 20):
        assert_array_equal(
            backend.compute_values(pairs, dtw_params, factor * exact), exact
        )
    assert (
        backend.compute_values(pairs, dtw_params, 0.9 * exact - 1) > 0.9 * exact - 1
    ).all()


@pytest.mark.parametrize("band", [0, 1, 3])
@pytest.mark.parametrize(("n", "m"), [(140, 140), (150, 41), (3, 200), (2, 2)])
@pytest.mark.filterwarnings("ignore:.*transpose it")
def test_tiles_with_narrow_band(rng, band, n, m):
    x, y = rng.normal(size=(n, 520)), rng.normal(size=(m, 520))
    options = {"gamma": 50.0, "band": band}
    value, alignment = soft_dtw_grad(
        cdist(x, y, "sqeuclidean"), **options, **PRECOMPUTED
    )
    result, gradient = soft_dtw_grad(x, y, **options)
    assert_allclose(result, value, rtol=1e-12)
    expected = 2 * (alignment.sum(axis=1)[:, None] * x - alignment @ y)
    assert_allclose(gradient, expected, atol=1e-9)


def test_tiles_path_matches_cost_matrix(rng):
    x, y = (
        rng.normal(size=(150, N_TILED_CHANNELS)),
        rng.normal(size=(97, N_TILED_CHANNELS)),
    )
    expected, _ = dtw_path(cdist(x, y, "sqeuclidean"), **PRECOMPUTED)
    assert_array_equal(dtw_path(x, y)[0], expected)

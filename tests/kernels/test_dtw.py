"""The kernel against the oracles, on every supported kernel variant."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from support.oracles import (
    approximate_gradient,
    compute_by_enumeration,
    compute_by_recursion,
    compute_cost_matrix,
    compute_with_mpmath,
)
from threadpoolctl import threadpool_limits

from sklearn_tsot.metrics import (
    dtw_path,
    paired_soft_dtw,
    paired_soft_dtw_grad,
    pairwise_soft_dtw,
    soft_dtw,
    soft_dtw_alignment,
    soft_dtw_grad,
)

pytestmark = pytest.mark.usefixtures("every_variant")

PENALTIES = {"warp_penalty": 0.6, "time_penalty": 4.0}
each_penalty = pytest.mark.parametrize(
    "penalties", [{}, {"warp_penalty": 0.6}, {"time_penalty": 4.0}, PENALTIES], ids=str
)


def compute_relative_error(result, expected):
    return np.abs(result - expected).max() / np.abs(expected).max()


@pytest.mark.parametrize("gamma", [0, 0.1, 5])
@pytest.mark.parametrize("band", [None, 0, 1, 0.4])
@each_penalty
def test_outputs_match_enumeration(rng, gamma, band, penalties):
    for n, m in [(1, 1), (1, 4), (4, 1), (2, 2), (2, 6), (5, 3), (4, 5), (5, 5)]:
        x, y = rng.normal(size=(n, 2)), rng.normal(size=(m, 2))
        value, alignment = compute_by_enumeration(x, y, gamma, band, **penalties)
        gradient = 2 * (alignment.sum(axis=1)[:, None] * x - alignment @ y)
        options = {"gamma": gamma, "band": band, **penalties}
        assert_allclose(soft_dtw(x, y, **options), value, rtol=1e-11)
        assert_allclose(soft_dtw_alignment(x, y, **options), alignment, atol=1e-12)
        assert_allclose(soft_dtw_grad(x, y, **options)[1], gradient, atol=1e-11)


@pytest.mark.parametrize("scale", [1e-6, 1e-2, 1, 1e3, 1e8])
@pytest.mark.parametrize("gamma", [100, 1, 1e-3, 1e-8, 1e-13])
def test_float64_accuracy_against_mpmath(rng, scale, gamma):
    for n, m in [(1, 5), (27, 22)]:
        x, y = scale * rng.normal(size=n), scale * rng.normal(size=m)
        value, gradient = compute_with_mpmath(x, y, gamma)
        result_value, result_gradient = soft_dtw_grad(x, y, gamma=gamma)
        assert compute_relative_error(result_value, value) < 1e-11
        assert compute_relative_error(result_gradient, gradient) < 1e-11


@pytest.mark.parametrize("penalty", [1e-9, 0.3, 40, 1e12])
@pytest.mark.parametrize("gamma", [100, 1, 1e-3, 1e-13])
def test_accuracy_with_extreme_warp_penalty(rng, penalty, gamma):
    x, y = rng.normal(size=27), rng.normal(size=27)
    value, gradient = compute_with_mpmath(x, y, gamma, penalty)
    for dtype, tolerance in [(np.float64, 1e-11), (np.float32, 1e-4)]:
        pair = x.astype(dtype), y.astype(dtype)
        result = soft_dtw_grad(*pair, gamma=gamma, warp_penalty=penalty)
        assert compute_relative_error(result[0], value) < tolerance
        assert compute_relative_error(result[1], gradient) < 10 * tolerance


@pytest.mark.parametrize("exponent", [0.49, 0.51, 3.5])
def test_float32_accuracy_on_long_constant_series(exponent):
    x, y, penalty = np.zeros(900), np.zeros(500), exponent * np.log(2)
    result = soft_dtw(
        x.astype(np.float32) + 1, y.astype(np.float32) + 1, warp_penalty=penalty
    )
    assert_allclose(result, soft_dtw(x, y, warp_penalty=penalty), rtol=1e-4)


@pytest.mark.parametrize("scale", [1e-25, 1e-6, 1, 1e6, 1e17])
@pytest.mark.parametrize("gamma", [1, 1e-3, 1e-40])
def test_float32_accuracy_at_any_scale(rng, scale, gamma):
    x, y = (scale * rng.normal(size=(2, 150))).astype(np.float32)
    value, gradient = soft_dtw_grad(x.astype(float), y.astype(float), gamma=gamma)
    result_value, result_gradient = soft_dtw_grad(x, y, gamma=gamma)
    assert result_gradient.dtype == np.float32
    assert compute_relative_error(result_value, value) < 1e-5
    assert compute_relative_error(result_gradient, gradient) < 1e-3


@pytest.mark.parametrize("n_channels", [1, 2, 3, 4, 7])
@pytest.mark.parametrize(
    ("gamma", "band"), [(0, None), (0.3, None), (0, 4), (0.3, 0.1)]
)
@pytest.mark.parametrize("penalties", [{}, PENALTIES], ids=str)
def test_value_matches_recursion(rng, n_channels, gamma, band, penalties):
    x, y = rng.normal(size=(53, n_channels)), rng.normal(size=(38, n_channels))
    options = {"gamma": gamma, "band": band, **penalties}
    expected = compute_by_recursion(x, y, **options)
    assert_allclose(soft_dtw(x, y, **options), expected, rtol=1e-12)
    assert_allclose(soft_dtw(y, x, **options), expected, rtol=1e-12)


@pytest.mark.parametrize(("gamma", "band"), [(0, None), (0.3, None), (0, 4), (0.3, 4)])
@pytest.mark.parametrize("penalties", [{}, PENALTIES], ids=str)
def test_nan_channels_match_recursion(rng, gamma, band, penalties):
    x, y = rng.normal(size=(23, 3)), rng.normal(size=(18, 3))
    for series in (x, y):
        for _ in range(2):
            series[
                np.arange(0, len(series), 2), rng.integers(3, size=-(-len(series) // 2))
            ] = np.nan
    options = {"gamma": gamma, "band": band, **penalties}
    value, gradient = soft_dtw_grad(x, y, **options)
    assert_allclose(value, compute_by_recursion(x, y, **options), rtol=1e-12)
    expected = approximate_gradient(lambda z: soft_dtw(z, y, **options), x)
    assert_allclose(gradient, expected, atol=1e-6)


@pytest.mark.parametrize("divergence", [False, True])
@pytest.mark.parametrize("band", [None, 2])
@pytest.mark.parametrize(("n", "m"), [(5, 7), (23, 18)])
@each_penalty
def test_gradient_matches_finite_differences(rng, n, m, band, divergence, penalties):
    x, y = rng.normal(size=(n, 3)), rng.normal(size=(m, 3))
    options = {"gamma": 0.7, "band": band, "divergence": divergence, **penalties}
    value, gradient = soft_dtw_grad(x, y, **options)
    assert value == soft_dtw(x, y, **options)
    expected = approximate_gradient(lambda z: soft_dtw(z, y, **options), x)
    assert_allclose(gradient, expected, atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("n_channels", [1, 3])
@pytest.mark.parametrize(
    "options",
    [
        {"gamma": 0},
        {"gamma": 0.2},
        {"gamma": 0, "band": 3, **PENALTIES},
        {"gamma": 0.2, "band": 3},
        {"gamma": 0.2, **PENALTIES},
    ],
    ids=str,
)
@pytest.mark.parametrize("lengths", [(1, 6), (20, 21), (40, 48), (150, 180)])
def test_results_identical_in_any_batch(rng, dtype, n_channels, options, lengths):
    X, Y = (
        [rng.normal(size=(n, n_channels)).astype(dtype) for n in sizes]
        for sizes in rng.integers(*lengths, size=(2, 37))
    )
    separate = [soft_dtw_grad(x, y, **options) for x, y in zip(X, Y, strict=True)]
    expected = np.array([value for value, _ in separate], dtype)
    for n_threads in (1, 2):
        with threadpool_limits(n_threads, "openmp"):
            values, gradients = paired_soft_dtw_grad(X, Y, **options)
            assert_array_equal(values, expected)
            assert_array_equal(paired_soft_dtw(X, Y, **options), expected)
            assert_array_equal(pairwise_soft_dtw(X, Y, **options).diagonal(), expected)
        for result, (_, gradient) in zip(gradients, separate, strict=True):
            assert_array_equal(result, gradient)


@pytest.mark.parametrize("n_channels", [1, 2])
@pytest.mark.parametrize(("gamma", "band"), [(0, None), (0.5, None), (0, 5), (0.5, 5)])
@pytest.mark.parametrize("length", [2, 9, 61, 200])
def test_results_identical_with_checkpoints(rng, n_channels, gamma, band, length):
    X = [rng.normal(size=(length + i % 3, n_channels)) for i in range(11)]
    Y = rng.normal(size=(11, length + 4, n_channels))

    def compute_outputs():
        return [
            *paired_soft_dtw_grad(X, Y, gamma=gamma, band=band)[1],
            soft_dtw_alignment(X[0], Y[0], gamma=gamma, band=band),
            dtw_path(X[0], Y[0], band=band)[0],
        ]

    with config_context(working_memory=0):
        recomputed = compute_outputs()
    for result, expected in zip(recomputed, compute_outputs(), strict=True):
        assert_array_equal(result, expected)


@pytest.mark.parametrize("band", [None, 0, 6])
@pytest.mark.parametrize("penalty", [0, 0.5])
def test_path_continuity_and_cost(rng, band, penalty):
    x, y = rng.integers(3, size=70), rng.integers(3, size=45)
    path, cost = dtw_path(x, y, band=band, warp_penalty=penalty)
    assert path[[0, -1]].tolist() == [[0, 0], [69, 44]]
    assert set(map(tuple, np.diff(path, axis=0))) <= {(0, 1), (1, 0), (1, 1)}
    total_penalty = penalty * np.count_nonzero(np.diff(path, axis=0) == 0)
    assert cost == compute_cost_matrix(x, y)[tuple(path.T)].sum() + total_penalty
    assert cost == compute_by_recursion(x, y, 0, band, penalty)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_path_count_of_long_constant_series(dtype):
    # The count is a Delannoy number, and mantissas grow as fast as they can.
    n, counts = 3000, [1, 3]
    for k in range(2, n):
        counts.append((3 * (2 * k - 1) * counts[-1] - (k - 1) * counts[-2]) // k)
    digits = str(counts[-1])
    log_count = np.log(float(digits[:20])) + (len(digits) - 20) * np.log(10)
    result = soft_dtw(np.ones(n, dtype), np.ones(n, dtype))
    assert_allclose(result, -log_count, rtol=100 * np.finfo(dtype).eps)


@pytest.mark.parametrize("gamma", [1e-300, 5e-324])
def test_tiny_gamma_matches_hard_dtw(rng, gamma):
    x, y = 1e6 * rng.normal(size=(2, 40))
    value, gradient = soft_dtw_grad(x, y, gamma=gamma)
    hard_value, hard_gradient = soft_dtw_grad(x, y, gamma=0)
    assert_allclose(value, hard_value, rtol=1e-12)
    assert_allclose(gradient, hard_gradient, rtol=1e-9)


def test_ties_counted_when_cost_over_gamma_overflows():
    x = [0, 0, 1e150]
    assert_allclose(soft_dtw(x, x, gamma=1e-20), -1e-20 * np.log(3))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("gamma", [0, 0.01, 3])
@pytest.mark.parametrize("band", [None, 0, 0.4])
def test_results_identical_with_stripes_and_segments(rng, dtype, gamma, band):
    for n_pairs, n, m, n_channels in [
        (1, 1500, 1100, 1),
        (3, 130, 700, 6),
        (9, 640, 260, 1),
        (19, 95, 120, 12),
    ]:
        max_extra_length = 1 if band else 30
        X, Y = (
            [
                rng.normal(size=(length, n_channels)).cumsum(axis=0).astype(dtype) / 9
                for length in size + rng.integers(max_extra_length, size=n_pairs)
            ]
            for size in (n, m)
        )
        options = {"gamma": gamma, "band": band, "warp_penalty": 0.01}
        values, gradients = paired_soft_dtw_grad(X, Y, **options)
        assert_array_equal(paired_soft_dtw(X, Y, **options), values)
        with config_context(working_memory=0):
            recomputed = paired_soft_dtw_grad(X, Y, **options)
        assert_array_equal(recomputed[0], values)
        assert_array_equal(np.vstack(recomputed[1]), np.vstack(gradients))

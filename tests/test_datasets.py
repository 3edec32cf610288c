import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_tsot.datasets import make_lagged_regression


def test_y_matches_true_lags():
    X, y, lags, coef = make_lagged_regression(
        200, 2, lag=["wide_jitter", "jumps"], coef=[2, -1], noise=0, return_truth=True
    )
    sources = np.arange(12, 200)[:, None] - lags[12:].astype(int)
    assert_allclose(y[12:], 1 + np.take_along_axis(X, sources, 0) @ coef, atol=1e-12)


def test_fractional_lags_interpolate_input():
    X, y, lags, _ = make_lagged_regression(
        inputs="smooth",
        lag="drift",
        fractional=True,
        noise=0,
        return_truth=True,
        random_state=0,
    )
    steps = np.arange(500)
    linear = 1 + 2 * np.interp(steps - lags[:, 0], steps, X[:, 0])
    assert np.mean(lags % 1 > 0) > 0.9
    assert_allclose(y[12:], linear[12:], atol=0.2)


@pytest.mark.parametrize(
    ("inputs", "rho"), [("white", 0), ("ar1", 0.8), ("smooth", np.exp(-1 / 16))]
)
def test_input_and_noise_moments(inputs, rho):
    X, y = make_lagged_regression(
        20_000, inputs=inputs, lag="none", noise_autocorrelation=0.5, random_state=0
    )
    x, noise = X[:, 0], y - 1 - 2 * X[:, 0]
    assert_allclose([x.std(), noise.std()], [1, 0.6], rtol=0.03)
    autocorrelations = [np.corrcoef(v[1:], v[:-1])[0, 1] for v in (x, noise)]
    assert_allclose(autocorrelations, [rho, 0.5], atol=0.02)


def test_same_seed_gives_same_data():
    first, second = (make_lagged_regression(random_state=1)[1] for _ in range(2))
    assert_array_equal(first, second)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_samples", 0),
        ("inputs", "pink"),
        ("lag", "late"),
        ("lag", ["drift", "jumps"]),
        ("coef", [1, 2]),
        ("coef", np.nan),
        ("noise", -1),
        ("noise_autocorrelation", 1),
    ],
)
def test_invalid_parameters_raise(name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        make_lagged_regression(**{name: value})


def simulate_without_noise(**options):
    return make_lagged_regression(
        4000, lag="fixed", noise=0, intercept=0, random_state=0, **options
    )


def test_smoothing_is_first_order_filter():
    (_, unfiltered), (_, filtered) = (
        simulate_without_noise(),
        simulate_without_noise(smoothing=3),
    )
    pole = np.exp(-1 / 3)
    assert_allclose(
        filtered[1:], pole * filtered[:-1] + (1 - pole) * unfiltered[1:], atol=1e-9
    )


def test_outlier_count_and_magnitude():
    clean = simulate_without_noise()[1]
    errors = np.abs(simulate_without_noise(outliers=0.01)[1] - clean) / clean.std()
    assert 25 < np.count_nonzero(errors) < 55
    assert 5 <= errors[errors > 0].min() < errors.max() <= 15


@pytest.mark.parametrize("baseline", ["trend", "season", "wander"])
def test_baseline_std_and_autocorrelation(baseline):
    clean = simulate_without_noise()[1]
    added = simulate_without_noise(baseline=baseline)[1] - clean
    assert added.std() == pytest.approx(2)
    assert np.corrcoef(added[1:], added[:-1])[0, 1] > 0.9


def test_gain_change_preserves_mean_gain():
    gains = simulate_without_noise(gain_change=3)[1] / simulate_without_noise()[1]
    assert gains[-1] / gains[0] == pytest.approx(3)
    assert gains.mean() == pytest.approx(1)

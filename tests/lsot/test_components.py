"""Each model component, on data that require it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from support.lsot_fitting import compute_rms, fit_lsot

from sklearn_tsot import LSOTCurveRegressor
from sklearn_tsot.datasets import make_lagged_regression

TIME = np.arange(1000)


def sample_ar1(rng, n=1000, rho=0.8):
    x = lfilter([1], [1, -rho], rng.normal(size=n + 200))[200:]
    return x / x.std()


def simulate_linear_system(rng, numerator, denominator=1, n=1000, noise=0.3):
    x = sample_ar1(rng, n + 300)
    y = lfilter(numerator, denominator, x)[300:]
    return x[300:], y + noise * rng.normal(size=n)


def sample_sinusoid(rng, period):
    return np.sin(2 * np.pi * (TIME / period + rng.uniform()))


UNRELATED = {
    "random walks with drift": lambda rng: (rng.normal(size=1000) + 0.3).cumsum(),
    "cumulative sums": lambda rng: rng.exponential(size=1000).cumsum(),
    "growth": lambda rng: np.exp(
        TIME * rng.uniform(2, 5) / 1000 + sample_ar1(rng, 1000, 0) / 20
    ),
    "trends": lambda rng: TIME / 200 + sample_ar1(rng, rho=0.5),
    "daily seasons": lambda rng: sample_sinusoid(rng, 24) + 0.3 * rng.normal(size=1000),
    "weekends": lambda rng: (
        (TIME + rng.integers(7)) % 7 // 5 + sample_ar1(rng, 1000, 0) / 20
    ),
    "integrated random walks": lambda rng: rng.normal(size=500).cumsum().cumsum(),
}


@pytest.mark.parametrize("sample", UNRELATED.values(), ids=UNRELATED)
def test_unrelated_series_have_no_relation(sample, rng):
    delay_types = [fit_lsot(sample(rng), sample(rng)).account_[0] for _ in range(6)]
    assert delay_types.count("none") >= 5


@pytest.mark.parametrize("kind", ["season", "trend"])
def test_relation_found_with_baseline_in_both_series(kind, rng):
    steps = np.arange(-4, 1000)
    x_baseline = 2 * np.sin(2 * np.pi * steps / 24) if kind == "season" else steps / 100
    y_baseline = (
        3 * np.sin(2 * np.pi * TIME / 24 + 2) if kind == "season" else -TIME / 40
    )
    x = sample_ar1(rng, 1004) + x_baseline
    model = fit_lsot(x[4:], 2 * x[:-4] + y_baseline + 0.6 * rng.normal(size=1000))
    assert (model.account_[0], model.lag_mean_[0]) == ("fixed", 4)
    assert model.coef_[0] == pytest.approx(2, abs=0.08)
    assert np.corrcoef(model.baseline_, y_baseline)[0, 1] > 0.99
    assert_allclose(model.periods_, [24] * (kind == "season"), atol=0.1)


@pytest.mark.parametrize(
    "nuisance",
    [
        {"smoothing": 5},
        {"outliers": 0.01},
        {"baseline": "wander"},
        {"gain_change": 2},
        {"smoothing": 2, "outliers": 0.01, "baseline": "wander", "gain_change": 2},
    ],
    ids=str,
)
def test_drift_accuracy_with_nuisance_components(nuisance):
    X, y, lags, _ = make_lagged_regression(
        2000, lag="drift", return_truth=True, random_state=0, **nuisance
    )
    model = fit_lsot(X, y)
    assert model.account_[0] == "varying"
    assert model.coef_[0] == pytest.approx(2, rel=0.05)
    assert compute_rms(model.lags_ - lags) < 0.6
    assert np.mean(np.abs(model.lags_ - lags) < 2 * model.lags_std_ + 0.5) > 0.9


def test_fit_is_robust_to_sentinel_in_input():
    X, y = make_lagged_regression(1000, lag="drift", random_state=0)
    clean = fit_lsot(X, y)
    X[400] = -999
    with_sentinel = fit_lsot(X, y)
    assert_allclose(with_sentinel.coef_, clean.coef_, rtol=0.005)
    assert compute_rms(with_sentinel.lags_ - clean.lags_) < 0.1


def test_signed_impulse_response_sums_to_gain(rng):
    model = fit_lsot(*simulate_linear_system(rng, [0, 2, 0, 0, 0, 0, -1]))
    assert model.coef_[0] == pytest.approx(1, abs=0.06)
    assert_allclose(model.coef_ * model.lag_distribution_[0, [1, 6]], [2, -1], atol=0.1)


def test_first_order_response_parameters(rng):
    model = fit_lsot(
        *simulate_linear_system(rng, [0, 0, 0, 0, 0.06], [1, -0.97], 2000, 0.2)
    )
    assert model.account_[0] == "spread"
    assert model.coef_[0] == pytest.approx(2, rel=0.03)
    assert model.dead_time_[0] == pytest.approx(4, abs=1)
    assert model.time_constant_[0] == pytest.approx(-1 / np.log(0.97), rel=0.06)


def test_fractional_delay_has_zero_time_constant(rng):
    model = fit_lsot(*simulate_linear_system(rng, [0, 0, 0.8, 1.2], noise=0.05))
    assert model.dead_time_[0] == pytest.approx(2.6, abs=0.03)
    assert model.time_constant_[0] == 0


def test_leading_y_has_no_relation(rng):
    x = sample_ar1(rng, 1003)
    x, y = x[:-3], 2 * x[3:] + 0.6 * rng.normal(size=1000)
    model = fit_lsot(x, y)
    assert model.account_[0] == "none"
    assert "min_lag" in model.summary()
    assert fit_lsot(x, y, min_lag=-10).lag_mean_[0] == -3


@pytest.mark.parametrize("offset", [0, 5])
def test_gains_and_baseline_reconstruct_y(offset, rng):
    x, gains = sample_ar1(rng, 1004) + offset, 0.25 * 25 ** (TIME / 1000)
    y = gains * x[:-4] + 0.2 * rng.normal(size=1000)
    model = fit_lsot(x[4:], y)
    assert model.coef_[0] == pytest.approx(gains.mean(), rel=0.04)
    assert compute_rms(model.gains_[:, 0] - gains) < 0.1 * gains.mean()
    reconstructed = model.intercept_ + model.baseline_ + model.gains_[:, 0] * x[:-4]
    assert compute_rms(y - reconstructed) < 0.24


def test_inactive_feature_has_no_relation_under_shared_delay(rng):
    X, y = make_lagged_regression(1000, lag="drift", random_state=0)
    model = fit_lsot(np.c_[X, sample_ar1(rng)], y, delays="shared")
    assert model.account_.tolist() == ["varying", "none"]


def test_long_lag_is_found(rng):
    x = sample_ar1(rng, 7440)
    model = fit_lsot(x[1440:], 2 * x[:-1440] + 0.6 * rng.normal(size=6000))
    assert model.lag_mean_[0] == 1440
    assert model.coef_[0] == pytest.approx(2, rel=0.02)


def test_fixed_lag_is_not_varying_with_local_level():
    X, y = make_lagged_regression(
        1000, lag="fixed", smoothing=3, baseline="wander", random_state=0
    )
    assert fit_lsot(X, y).account_[0] == "spread"


def test_single_synchronous_feature_matches_ols(rng):
    x, y = simulate_linear_system(rng, [2])
    assert fit_lsot(x, y, synchronous=[0]).coef_[0] == pytest.approx(
        np.polyfit(x, y, 1)[0], rel=1e-6
    )


@pytest.mark.parametrize(("decay", "rate", "n"), [(0.7, 0.03, 1000), (0, 0.1, 600)])
def test_coef_accuracy_on_bursts_with_jitter(decay, rate, n, rng):
    errors = []
    for _ in range(3):
        x = lfilter([1], [1, -decay], rng.exponential(size=n) * (rng.random(n) < rate))
        y = 2 * x[np.arange(n) - rng.integers(2, 7, n)] + 0.1 * rng.normal(size=n)
        errors.append(abs(fit_lsot(x, y).coef_[0] / 2 - 1))
    assert np.median(errors) < 0.02


def test_standard_error_covers_weak_impulse_tail():
    options = {"inputs": "white", "lag": "fixed", "smoothing": 0.5, "noise": 1}
    samples = (
        make_lagged_regression(**options, random_state=seed) for seed in range(10)
    )
    errors = [fit_lsot(X, y).standard_errors_[0] for X, y in samples]
    assert np.mean(errors) > 1.5 * 2 / np.sqrt(500)


@pytest.mark.filterwarnings("error")
def test_curve_p0_on_bound(rng):
    x = rng.normal(size=1000)
    y = 3 * np.tanh(x[TIME - 4]) + 5 + 0.1 * rng.normal(size=1000)
    model = LSOTCurveRegressor(
        lambda X, a, k, b: a * np.tanh(k * X[:, 0]) + b, [1, 1, 0], bounds=(0, np.inf)
    )
    assert_allclose(model.fit(x[:, None], y).params_, [3, 1, 5], rtol=0.02)


def test_interval_covers_gain_with_fractional_jumps():
    X, y = make_lagged_regression(
        inputs="smooth", lag="jumps", fractional=True, noise=0.1, random_state=296028
    )
    low, high = fit_lsot(X, y).conf_int(0.01)[0]
    assert low < 2 < high

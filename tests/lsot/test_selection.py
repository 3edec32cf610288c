"""The model search, judged by a quantile of its errors over consecutive seeds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from support import misspecified_processes as processes
from support.lsot_fitting import compute_rms, fit_lsot
from support.process_experiments import EXPERIMENTS, is_correct

from sklearn_tsot.datasets import make_lagged_regression

N_SEEDS = 3
ALL_NUISANCES = {"gain_change": 2, "outliers": 0.01, "baseline": "wander"}


@pytest.fixture
def seeds(global_random_seed):
    return range(N_SEEDS * global_random_seed, N_SEEDS * (global_random_seed + 1))


def simulate(inputs, lag, seed, **options):
    options |= {"inputs": inputs, "lag": lag, "fractional": inputs == "smooth"}
    return make_lagged_regression(**options, return_truth=True, random_state=seed)[:3]


def compute_median_error(models, gain):
    return np.median([abs(model.coef_[0] / gain - 1) for model in models])


def find_majority_type(models):
    return sorted(model.account_[0] for model in models)[len(models) // 2]


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_plain_experiment_has_known_answer(name, seeds):
    experiments = [EXPERIMENTS[name](np.random.default_rng(seed)) for seed in seeds]
    assert np.median([is_correct(fit_lsot(e.X, e.y), e) for e in experiments]) == 1


@pytest.mark.parametrize(
    ("inputs", "lag", "noise", "max_error"),
    [
        ("white", "drift", 1, 0.05),
        ("smooth", "narrow_jitter", 0.3, 0.03),
        ("smooth", "jumps", 0.3, 0.04),
    ],
)
def test_varying_lag_with_autocorrelated_noise(inputs, lag, noise, max_error, seeds):
    options = {"noise": noise, "noise_autocorrelation": 0.9}
    models = [fit_lsot(*simulate(inputs, lag, seed, **options)[:2]) for seed in seeds]
    assert find_majority_type(models) == "varying"
    assert compute_median_error(models, 2) < max_error


@pytest.mark.parametrize(("inputs", "smoothing"), [("ar1", 2), ("white", 5)])
def test_filtered_drift_with_all_nuisance_components(inputs, smoothing, seeds):
    options = {"n_samples": 1000, "smoothing": smoothing, **ALL_NUISANCES}
    samples = [simulate(inputs, "drift", seed, **options) for seed in seeds]
    models = [fit_lsot(X, y) for X, y, _ in samples]
    errors = [m.lags_ - lags for m, (*_, lags) in zip(models, samples, strict=True)]
    assert np.median([*map(compute_rms, errors)]) < 0.55
    assert compute_median_error(models, 2) < 0.07


def test_wide_jitter_of_white_input_with_autocorrelated_noise():
    options = {"noise": 1, "noise_autocorrelation": 0.9}
    samples = (simulate("white", "wide_jitter", seed, **options) for seed in range(10))
    errors = [abs(fit_lsot(X, y).coef_[0] / 2 - 1) for X, y, _ in samples]
    assert np.quantile(errors, 0.9) < 0.15


def test_local_level_does_not_bias_gain_of_slow_response(seeds):
    options = {"n_samples": 1000, "smoothing": 3, "baseline": "wander"}
    models = [
        fit_lsot(*simulate("ar1", "fixed", seed, **options)[:2]) for seed in seeds
    ]
    assert find_majority_type(models) == "spread"
    assert compute_median_error(models, 2) < 0.06


@pytest.mark.parametrize(("rate", "lag"), [(0.1, "drift"), (0.03, "jitter")])
def test_coef_accuracy_on_isolated_bursts(rate, lag, seeds):
    steps, models = np.arange(800), []
    for rng in map(np.random.default_rng, seeds):
        x = rng.exponential(size=800) * (rng.random(800) < rate)
        drift = np.round(5 + 4 * np.sin(steps / 60)).astype(int)
        lags = drift if lag == "drift" else rng.integers(2, 7, 800)
        models.append(fit_lsot(x, 2 * x[steps - lags] + 0.1 * rng.normal(size=800)))
    assert compute_median_error(models, 2) < 0.03


@pytest.mark.parametrize(
    ("process", "max_error"),
    [
        (processes.simulate_catchment, 0.2),
        (processes.simulate_furnace, 0.03),
        (processes.simulate_step_test, 0.05),
        (processes.simulate_ramp, 0.03),
    ],
)
def test_misspecified_time_invariant_process(process, max_error, seeds):
    models = [fit_lsot(*process(seed)[:2]) for seed in seeds]
    assert find_majority_type(models) == "spread"
    assert compute_median_error(models, 1) < max_error


@pytest.mark.parametrize(
    ("process", "min_correlation"),
    [(processes.simulate_river, 0.5), (processes.simulate_wind, 0.9)],
)
def test_misspecified_time_varying_process(process, min_correlation, seeds):
    correlations, errors = [], []
    for x, y, gain, delay in map(process, seeds):
        model = fit_lsot(x, y)
        # A delay is observable only where the series change.
        cov = np.cov(model.lags_[:, 0], delay, aweights=np.abs(np.gradient(y)))
        correlations.append(cov[0, 1] / np.sqrt(cov[0, 0] * cov[1, 1] + 1e-12))
        errors.append(abs(model.coef_[0] / gain - 1))
    assert np.median(correlations) > min_correlation
    assert np.median(errors) < 0.15


def test_distant_second_path_counts_in_gain(rng):
    x = rng.normal(size=1040)
    y = 2 * x[37:-3] - x[:-40] + 0.3 * rng.normal(size=1000)
    model = fit_lsot(x[40:], y)
    assert_allclose(model.coef_ * model.lag_distribution_[0, [3, 40]], [2, -1], 0.05)


def test_oscillating_response_is_recovered(rng):
    x, weights = (
        rng.normal(size=1000),
        lfilter([0, 0, 0.3], [1, -1.2, 0.5], np.eye(15)[0]),
    )
    model = fit_lsot(
        x, lfilter([0, 0, 0.3], [1, -1.2, 0.5], x) + 0.02 * rng.normal(size=1000)
    )
    assert_allclose(model.coef_ * model.lag_distribution_[0, :15], weights, atol=0.008)


def test_drift_with_dead_time_stays_in_window():
    x, y, *_ = processes.simulate_wind(5)
    assert fit_lsot(x, y, min_lag=30, max_lag=40).lags_.min() >= 30


def test_constant_delay_per_run(rng):
    steps, runs = np.arange(200), []
    for run, lag in enumerate([6, 10, 14, 20, 28]):
        x = 30 * processes.apply_first_order_lag(
            1.0 * ((steps > 3) & (steps < 100)), 1.5
        )
        x += processes.apply_first_order_lag(rng.normal(size=200), 10)
        y = np.interp(steps - lag, steps, processes.apply_first_order_lag(x, lag / 4))
        y += 0.02 * rng.normal(size=200)
        runs.append(np.broadcast_arrays(run, x.round(1), y.round(1), 1.25 * lag - 0.5))
    run, x, y, delay = np.hstack(runs)
    model = fit_lsot(np.c_[run, x], y, group_column=0)
    assert model.coef_[0] == pytest.approx(1, rel=0.02)
    assert np.mean(np.abs(model.lags_[:, 0] / delay - 1)) < 0.1


def test_lag_uncertainty_increases_standard_error():
    samples = (simulate("white", "wide_jitter", seed, noise=1) for seed in range(4))
    # With the lags known, the error would be 2 / sqrt(500).
    assert np.mean([fit_lsot(X, y).standard_errors_[0] for X, y, _ in samples]) > 0.12


def test_weak_excitation_increases_standard_error_of_mean_gain():
    rng, steps = np.random.default_rng(1), np.arange(1000)
    x = lfilter([0.6], [1, -0.8], rng.normal(size=1000)) * np.where(
        steps < 500, 1, 0.05
    )
    y = (2 + np.sin(steps / 170)) * np.roll(x, 4) + 0.2 * rng.normal(size=1000)
    assert fit_lsot(x, y).standard_errors_[0] > 0.02


def test_duplicate_features_stay_related_with_inactive_feature(rng):
    X, y, _ = simulate("ar1", "fixed", 0)
    X = np.c_[X, X, X[:, 0] + rng.normal(size=500)]
    assert fit_lsot(X, y, delays="shared").account_.tolist() == [
        "fixed",
        "fixed",
        "none",
    ]


def test_zero_lag_feature_stays_related_with_delayed_feature():
    X, y, _ = simulate(
        "ar1", ["none", "fixed"], 0, n_samples=800, n_features=2, noise=0.2
    )
    model = fit_lsot(X, y)
    assert model.account_.tolist() == ["fixed", "fixed"]
    assert_allclose(model.lag_mean_, [0, 4])


def test_varying_delays_of_many_weak_features():
    X, y, lags = simulate(
        "ar1", ["drift", "jumps"] * 12, 0, n_samples=2000, n_features=24, noise=0.1
    )
    model = fit_lsot(X, y)
    assert set(model.account_) == {"varying"}
    assert_allclose(model.coef_, 2, rtol=0.06)
    assert compute_rms(model.lags_ - lags) < 0.8


def test_adjacent_lags_of_two_features_are_separate(rng):
    X = rng.normal(size=(600, 2))
    y = np.roll(X[:, 0], 3) + np.roll(X[:, 1], 4) + 0.3 * rng.normal(size=600)
    assert_allclose(fit_lsot(X, y).lag_mean_, [3, 4])


@pytest.mark.parametrize(
    "process", [processes.simulate_catchment, processes.simulate_daily_rain]
)
def test_sentinel_in_y_changes_coef_little(process):
    x, y, *_ = process(0)
    expected = fit_lsot(x, y).coef_
    y[[300, 700]] = -999
    assert_allclose(fit_lsot(x, y).coef_, expected, rtol=0.05)


def test_coef_accuracy_with_stuck_sensor():
    X, y, _ = simulate("ar1", "drift", 0, n_samples=1000)
    X[400:600], y[410:600] = X[400], y[410]
    assert fit_lsot(X, y).coef_[0] == pytest.approx(2, rel=0.05)


def test_relation_found_when_y_also_leads(rng):
    x = rng.normal(size=620)
    y = x[13:613] + 2 * x[18:618] + 0.1 * rng.normal(size=600)
    assert fit_lsot(x[15:615], y).account_[0] != "none"

"""`baseline`, `p_values_`, `step_response`, and the consistency of a fitted result."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from support import process_experiments as experiments
from support.lsot_fitting import fit_lsot

from sklearn_tsot import LSOTRegressor
from sklearn_tsot.datasets import make_lagged_regression


def add_times(X):
    return pd.DataFrame(X).rename_axis("step")


@pytest.mark.parametrize("truth", ["trend", "season", None])
@pytest.mark.parametrize("baseline", ["constant", ["trend"], ["season", "level"]])
def test_baseline_imposes_exactly_its_components(baseline, truth):
    X, y = make_lagged_regression(300, lag="fixed", baseline=truth, random_state=0)
    model = LSOTRegressor(baseline=baseline).fit(X, y)
    line = next((s for s in model.summary().split("\n") if "Baseline" in s), "")
    for name in ("trend", "season", "level"):
        assert (name in line) == (name in baseline)
    if truth is None or truth in baseline:
        assert model.coef_[0] == pytest.approx(2, rel=0.15)


def test_p_values_are_valid_and_determine_delay_type(rng):
    models = [fit_lsot(*rng.normal(size=(2, 100)), alpha=0.5) for _ in range(40)]
    p_values = np.array([model.p_values_[0] for model in models])
    assert_array_equal(
        [model.account_[0] == "none" for model in models], p_values > 0.5
    )
    assert np.mean(p_values < 0.1) <= 0.2
    assert p_values.min() < 0.5


def test_interval_of_unrelated_feature_contains_zero(rng):
    for x, y in rng.normal(size=(10, 2, 200)).cumsum(axis=2):
        model = fit_lsot(x, y)
        low, high = model.conf_int()[0]
        assert model.account_[0] != "none" or low < 0 < high


def test_step_response_band_covers_first_order_process(rng):
    truth, coverage = 2 * experiments.apply_process(np.ones(60), 4, 10), []
    for _ in range(8):
        x = experiments.sample_ar1(rng, 0.5, 600)
        y = 2 * experiments.apply_process(x, 4, 10) + 0.1 * rng.normal(size=600)
        model = fit_lsot(x[100:], y[100:])
        (response,), (lower,), (upper,) = model.step_response(60)
        assert np.ptp([lower, upper], axis=0).max() < 0.3
        assert_allclose(model.step_response()[0][:, -1], model.coef_)
        assert_allclose(response, truth, atol=0.15)
        coverage.append(np.mean((lower <= truth) & (truth <= upper)))
    assert np.mean(coverage) > 0.8


def test_integrator_reports_rate_and_predicts_later_rows(rng):
    X, y, *_ = experiments.simulate_integrator(rng)
    X = add_times(X)
    model = LSOTRegressor().fit(X[:400], y[:400])
    assert np.isinf(model.conf_int()).all()
    rate = float(model.summary().split("rate of ")[1].split()[0])
    assert rate == pytest.approx(0.05, rel=0.1)
    assert np.std(model.predict(X[400:]) - y[400:]) < 0.1


def test_score_predict_and_residuals_agree_on_step_test(rng):
    X, y, *_ = experiments.simulate_single_step(rng)
    model = LSOTRegressor().fit(X := add_times(X), y)
    assert_allclose(model.fitted_values_, model.predict(X), atol=1e-3)
    assert_allclose(model.fitted_values_ + model.residuals_, y)
    assert model.score(X, y) == pytest.approx(r2_score(y, model.predict(X)), abs=1e-3)
    assert_allclose(model.lags_, model.lag_mean_[0], rtol=1e-6)


def test_grid_search_over_lam_matches_default_on_filtered_input():
    X, y = make_lagged_regression(300, lag="fixed", smoothing=5, random_state=0)
    search = GridSearchCV(LSOTRegressor(), {"lam": [0, 10]}, cv=TimeSeriesSplit(2))
    best = search.fit(X, y).best_estimator_
    assert_allclose(best.coef_, LSOTRegressor().fit(X, y).coef_)


@pytest.mark.parametrize(
    ("name", "value"),
    [("baseline", "trend"), ("baseline", ["cubic"]), ("baseline", None), ("alpha", 1)],
)
def test_invalid_parameter_raises(name, value):
    with pytest.raises(ValueError, match=name):
        LSOTRegressor(**{name: value}).fit(*make_lagged_regression(50))


def test_oscillating_noise_is_forecast_by_its_recursion(rng):
    denominator = [1, -2 * 0.99 * np.cos(0.5), 0.99**2]
    innovations = 0.05 * rng.normal(size=1040) * (np.arange(1040) < 1000)
    x, noise = rng.normal(size=1040), lfilter([1], denominator, innovations)
    X, y = add_times(x), 2 * x + noise
    errors = LSOTRegressor().fit(X[:1000], y[:1000]).predict(X[1000:]) - y[1000:]
    assert np.std(errors) < 0.3 * np.std(noise[1000:])


@pytest.mark.parametrize(
    ("rho", "baseline", "final_slope"),
    [(0, "auto", 1), (0.9, ["trend"], 1), (0.9, "auto", 0)],
)
def test_selected_trend_is_damped_beside_persistent_noise(
    rho, baseline, final_slope, rng
):
    x, noise = rng.normal(size=400), experiments.sample_ar1(rng, rho, 400)
    y = 2 * x + 0.1 * np.arange(400) + 0.5 * noise
    model = LSOTRegressor(baseline=baseline).fit(add_times(x), y)
    slopes = np.diff(model.predict(add_times(np.zeros(1500))[400:])) / 0.1
    assert slopes[-1] == pytest.approx(final_slope, abs=0.05)


def test_repeated_values_of_y_do_not_narrow_interval(rng):
    x = np.repeat(rng.normal(size=200), 5)
    y = 2 * x + np.repeat(rng.normal(size=200), 5)
    # There are 200 independent measurements.
    assert fit_lsot(x, y, max_lag=0).standard_errors_[0] > 0.9 / np.sqrt(200)

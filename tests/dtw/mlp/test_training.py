"""Forecast accuracy of SoftDTWRegressor with its default parameters."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score, root_mean_squared_error
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from support.synthetic_series import make_bump

from sklearn_tsot import SoftDTWRegressor
from sklearn_tsot._dtw.batch import RaggedBatch
from sklearn_tsot._dtw.mlp.ridge import RIDGE_PENALTIES, fit_ridge
from sklearn_tsot._dtw.weighted_batch import WeightedBatch
from sklearn_tsot.metrics import d2_dtw_score, mean_dtw_error
from sklearn_tsot.preprocessing import make_windows


def split_train_test(X, y):
    n_train = int(0.7 * len(X))
    return X[:n_train], y[:n_train], X[n_train:], y[n_train:]


@pytest.fixture
def hourly_load(rng):
    """Days of hourly load that peak at 18:00."""
    day = 50 + make_bump(24, 8 / 23, 15, 0.1) + make_bump(24, 18 / 23, 30, 0.1)
    levels = 1 + lfilter([0.05], [1, -0.8], rng.normal(size=150))
    hours = np.outer(levels, day).ravel() + rng.normal(0, 1.5, 150 * 24)
    return split_train_test(*make_windows(hours, 48, 24, stride=24))


@pytest.fixture
def river_flow(rng):
    """A flow that decays between rare, unpredictable peaks."""
    rain = (rng.random(5000) < 0.015) * rng.lognormal(0, 0.8, 5000)
    flow = 0.1 + lfilter([0.3], np.poly([0.85, 0.6]), rain)
    return split_train_test(*make_windows(flow, 12, 24, stride=4))


def compute_rmse(targets, forecasts):
    return root_mean_squared_error(targets.ravel(), forecasts.ravel())


def test_peak_timing_with_daily_seasonality(hourly_load):
    X, y, X_test, y_test = hourly_load
    forecasts = SoftDTWRegressor(random_state=0).fit(X, y).predict(X_test)
    assert (forecasts.argmax(axis=1) == 18).all()
    assert compute_rmse(y_test, forecasts) < 1.05 * compute_rmse(
        y_test, RidgeCV(np.logspace(0, 5)).fit(X, y).predict(X_test)
    )


def test_spurious_spikes_are_neither_forecast_nor_rewarded(river_flow, monkeypatch):
    X, y, X_test, y_test = river_flow
    model = SoftDTWRegressor(random_state=0).fit(X, y)
    forecasts, ridge = model.predict(X_test), RidgeCV().fit(X, y).predict(X_test)
    assert compute_rmse(y_test, forecasts) < 1.05 * compute_rmse(y_test, ridge)

    def compute_spike_height(forecasts):
        return np.abs(np.diff(forecasts.mean(axis=0), 2)).max() / y.std()

    spiky = SoftDTWRegressor(despike=False, random_state=0).fit(X, y).predict(X_test)
    assert compute_spike_height(forecasts) < 0.1 < 0.3 < compute_spike_height(spiky)

    def score_forecasts(forecasts):
        monkeypatch.setattr(model, "predict", lambda X: forecasts)
        return model.score(X_test, y_test)

    assert score_forecasts(ridge * np.r_[np.ones(23), 2]) < score_forecasts(ridge)


def test_peak_height_is_preserved_with_random_timing(rng):
    heights, times = rng.uniform(1, 2, 400), rng.uniform(0.3, 0.7, 400)
    y = np.array(
        [
            make_bump(40, rng.normal(t, 0.07), h)
            for t, h in zip(times, heights, strict=True)
        ]
    )
    X, y, X_test, y_test = split_train_test(np.c_[heights, times], y)
    forecasts = SoftDTWRegressor(random_state=0).fit(X, y).predict(X_test)
    mse_forecasts = SoftDTWRegressor(band=0, random_state=0).fit(X, y).predict(X_test)
    assert 0.85 < np.mean(forecasts.max(axis=1) / X_test[:, 0]) < 1.1
    assert np.abs(forecasts.argmax(axis=1) / 39 - X_test[:, 1]).mean() < 0.06
    assert mean_dtw_error(y_test, forecasts) < mean_dtw_error(y_test, mse_forecasts) / 4


def test_grid_search_selects_accurate_timing(rng):
    hours = np.tile(make_bump(24, 18 / 23, 30, 0.1), 16) + rng.normal(0, 2, 16 * 24)
    X, y = make_windows(hours, 24, 24, stride=2)
    grid = {"time_penalty": [0, "scale"], "band": [None, 2]}
    model = SoftDTWRegressor(20, warp_penalty=0, alpha=0.03, random_state=0)
    search = GridSearchCV(model, grid, cv=TimeSeriesSplit(2, gap=11)).fit(X, y)
    assert np.median(np.abs(search.predict(X).argmax(axis=1) - y.argmax(axis=1))) <= 1


def test_score_matches_d2_dtw_score_and_one_step_r2(hourly_load):
    X, y, _, _ = hourly_load
    model = SoftDTWRegressor(5, band=1, tol=0.1, random_state=0)
    penalties = {"warp_penalty": y.var(), "time_penalty": 100 * y.var()}
    expected = d2_dtw_score(y, model.fit(X, y).predict(X), **penalties)
    assert_allclose(model.score(X, y), expected)
    model.fit(X, y[:, 0])
    assert_allclose(model.score(X, y[:, 0]), r2_score(y[:, 0], model.predict(X)))


def test_scale_channels_gives_invariance_to_units(rng):
    X = rng.normal(size=(150, 2))
    y = np.stack(
        [
            np.outer(X[:, 0] ** 2, make_bump(8, 0.5, 1, 0.3)),
            np.outer(np.abs(X[:, 1]), np.ones(8)),
        ],
        axis=2,
    )
    units, model = np.array([1e4, 1e-2]), SoftDTWRegressor(30, random_state=0)
    expected, score_forecasts = model.fit(X, y).predict(X), model.score(X, y)
    assert r2_score(y[..., 1], expected[..., 1]) > 0.9
    assert_allclose(model.fit(X, y * units).predict(X) / units, expected, atol=1e-3)
    assert_allclose(model.score(X, y * units), score_forecasts, atol=1e-4)
    unscaled = model.set_params(scale_channels=False).fit(X, y * units)
    # The small channel then keeps the forecast of the linear initialization.
    linear_score = RidgeCV().fit(X, y[..., 1]).score(X, y[..., 1])
    score = r2_score(y[..., 1], unscaled.predict(X)[..., 1] / units[1])
    assert_allclose(score, linear_score, atol=0.02)


def test_accuracy_with_missing_inputs_and_targets(rng, hourly_load):
    X, y, X_test, y_test = hourly_load
    clean = SoftDTWRegressor(random_state=0).fit(X, y)
    error = compute_rmse(y_test, clean.predict(X_test))
    X, y, X_test = (
        np.where(rng.random(a.shape) < 0.2, np.nan, a) for a in hourly_load[:3]
    )
    y[::2, 16:] = X[:, 5] = np.nan
    for model in (clean, SoftDTWRegressor(random_state=0).fit(X, y)):
        forecasts = model.predict(X_test)
        assert compute_rmse(y_test, forecasts) < 1.15 * error
        assert (forecasts.argmax(axis=1) == 18).all()
    assert model.score(X, y) > 0.3


def test_accuracy_with_channel_observed_only_in_last_rows(rng):
    X = rng.normal(size=(60, 2))
    y = np.repeat(X[:, None], 3, axis=1)
    y[:52, :, 1] = np.nan
    assert SoftDTWRegressor(5, random_state=0).fit(X, y).score(X, y) > 0.9


def test_row_with_all_nan_target_is_ignored(hourly_load):
    X, y, _, _ = hourly_load
    y_missing = np.r_[y[:-1], np.full((1, 24), np.nan)]
    model = SoftDTWRegressor(5, tol=0.1, random_state=0)
    assert_array_equal(
        model.fit(X, y_missing).predict(X), model.fit(X[:-1], y[:-1]).predict(X)
    )
    assert model.score(X, y_missing) == model.score(X[:-1], y[:-1])


def test_auto_alpha_is_smaller_for_nonlinear_than_noisy_targets(rng):
    X = rng.normal(size=(300, 4))
    nonlinear, noisy = np.abs(X), X + rng.normal(size=X.shape)
    model = SoftDTWRegressor(30, random_state=0)
    assert 20 * model.fit(X, nonlinear).alpha_ < model.fit(X, noisy).alpha_


@pytest.mark.parametrize("shape", [(60, 5), (12, 30)])
def test_fit_ridge_matches_ridge_cv(rng, shape):
    X = rng.normal(size=shape)
    y = X @ rng.normal(size=(shape[1], 3)) + 3 * rng.normal(size=(len(X), 3))
    targets = WeightedBatch(RaggedBatch.from_array(y[..., None]), np.ones(len(X)))
    coef, intercept = fit_ridge(X, targets, 3)
    expected = RidgeCV(RIDGE_PENALTIES * len(X)).fit(X, y)
    assert_allclose(coef, expected.coef_.T, atol=1e-8)
    assert_allclose(intercept, expected.intercept_, atol=1e-8)

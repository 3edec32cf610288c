"""Times, gaps and missing values."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import RFE, RFECV, SelectFromModel
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_tsot import LSOTRegressor
from sklearn_tsot.datasets import make_lagged_regression

N = 400
X, Y = make_lagged_regression(N, lag="drift", random_state=0)
HOURS = pd.date_range("2024-03-25", periods=N, freq="h")


@pytest.fixture(scope="module")
def untimed():
    return LSOTRegressor().fit(X, Y)


def make_column_table(times):
    return pd.DataFrame({"when": times, "x": X[:, 0]}), "when"


def make_index_table(times):
    return pd.DataFrame({"x": X[:, 0]}, index=times), None


TABLES = {
    "steps": (np.column_stack([X, 0.1 * np.arange(N) + 7]), -1),
    "epoch nanoseconds": make_column_table(1_700_000_000 * 10**9 + np.arange(N) * 10),
    "datetimes": make_column_table(HOURS),
    "daylight saving": make_column_table(
        pd.date_range("2024-01-01", periods=N, freq="D", tz="Europe/Zurich")
    ),
    "datetimes without time_column": (make_column_table(HOURS)[0], None),
    "index named step": make_index_table(pd.RangeIndex(N, name="step")),
    "text": make_column_table(HOURS.astype(str)),
    "text with offsets": make_column_table(
        HOURS.tz_localize("UTC").tz_convert("Europe/Zurich").astype(str)
    ),
    "text of months": make_column_table(
        pd.period_range("1600", periods=N, freq="M").astype(str)
    ),
    "dates": make_column_table(pd.date_range("2024", periods=N).date),
    "periods": make_column_table(pd.period_range("1990", periods=N, freq="Q")),
    "jittered times": make_column_table(np.arange(N) + np.sin(np.arange(N) * 2.5) / 10),
    "nullable": make_column_table(pd.array(np.arange(N), dtype="Int64")),
    "lists": ([[t, x] for t, (x,) in zip(HOURS.to_pydatetime(), X, strict=True)], 0),
    "polars": (pl.DataFrame({"x": X[:, 0], "when": HOURS.to_numpy()}), "when"),
    "datetime index": make_index_table(HOURS),
    "zoned index": make_index_table(
        HOURS.tz_localize("UTC").tz_convert("Europe/Zurich")
    ),
    "index of dates": make_index_table(pd.date_range("2024", periods=N).date),
    "index of objects": make_index_table(HOURS.astype(object)),
    "index of month ends": make_index_table(
        pd.date_range("1990", periods=N, freq="ME")
    ),
    "period index": make_index_table(pd.period_range("1700", periods=N, freq="Y")),
    "index of text": make_index_table(HOURS.strftime("%d.%m.%Y %H:%M")),
    "business days": make_index_table(pd.bdate_range("2024", periods=N)),
    "business hours": make_index_table(pd.date_range("2024", periods=N, freq="bh")),
    "timedelta index": make_index_table(pd.timedelta_range(0, periods=N, freq="20ms")),
}


@pytest.mark.parametrize("form", TABLES)
def test_fit_is_independent_of_time_format(untimed, form):
    table, column = TABLES[form]
    model = LSOTRegressor(time_column=column).fit(table, Y)
    assert_allclose(model.coef_, untimed.coef_)
    assert_allclose(model.lags_, untimed.lags_)
    # These rows find their history among the training rows.
    assert_allclose(model.predict(table[300:310]), untimed.predict(X)[300:310])
    assert " in steps of " in model.summary()


def test_results_keep_input_order(untimed, rng):
    order = rng.permutation(N)
    table = make_index_table(HOURS)[0].iloc[order]
    model = LSOTRegressor().fit(table, Y[order])
    assert_allclose(model.lags_, untimed.lags_[order])
    assert_array_equal(model.times_, HOURS[order])
    assert_array_equal(
        model.plans_[0].toarray(), untimed.plans_[0].toarray()[order][:, order]
    )
    assert_allclose(model.predict(table), untimed.predict(X)[order])
    assert_allclose(model.realign(table, Y[order]), untimed.realign(X, Y)[order])
    assert model.score(table, Y[order]) == pytest.approx(untimed.score(X, Y))


def test_passed_rows_override_stored_history():
    table, _ = make_index_table(HOURS)
    model = LSOTRegressor().fit(table[:300], Y[:300])
    assert_allclose(model.predict(table[300:]), model.predict(table)[300:])
    assert model.score(table[300:], Y[300:]) == pytest.approx(
        r2_score(Y[300:], model.predict(table)[300:])
    )
    shift = model.predict(table + 1) - model.predict(table)
    assert_allclose(shift[20:], model.coef_[0])


def test_absent_row_equals_missing_row(rng):
    is_kept = rng.uniform(size=N) > 0.2
    is_kept[[0, -1]] = True
    dropped = LSOTRegressor().fit(make_index_table(HOURS)[0][is_kept], Y[is_kept])
    blank = np.where(is_kept, 1, np.nan)
    missing = LSOTRegressor().fit(X * blank[:, None], Y * blank)
    assert_allclose(dropped.coef_, missing.coef_, rtol=1e-6)
    assert dropped.coef_[0] == pytest.approx(2, rel=0.05)


@pytest.mark.parametrize("inputs", ["white", "smooth"])
@pytest.mark.parametrize("lag", ["fixed", "narrow_jitter", "drift"])
def test_missing_inputs_do_not_bias_the_slope(rng, inputs, lag):
    X, y = make_lagged_regression(
        2000, inputs=inputs, lag=lag, noise=0.1, random_state=0
    )
    X[rng.uniform(size=2000) < 0.25] = X[700:800] = np.nan
    model = LSOTRegressor().fit(X, y)
    assert model.coef_[0] == pytest.approx(2, rel=0.015)
    assert model.account_[0] == ("fixed" if lag == "fixed" else "varying")
    assert not model.plans_[0].sum(axis=0)[np.isnan(X[:, 0])].any()
    assert np.isfinite([model.predict(X), model.realign(X, y)[:, 0]]).all()


def test_inputs_missing_in_different_features_do_not_move_the_lag(rng):
    X, y = make_lagged_regression(5000, 3, lag="fixed", random_state=0)
    X[rng.uniform(size=X.shape) < 0.1] = np.nan
    model = LSOTRegressor().fit(X, y)
    assert_array_equal(model.account_, "fixed")
    assert_allclose(model.coef_, 2, rtol=0.03)


@pytest.mark.parametrize("lag", ["fixed", "narrow_jitter", "drift"])
def test_sparse_y_uses_all_inputs(lag):
    X, y, lags, _ = make_lagged_regression(
        3000, lag=lag, noise=0.1, return_truth=True, random_state=0
    )
    measured = np.arange(3000) % 10 == 0
    model = LSOTRegressor().fit(X, np.where(measured, y, np.nan))
    assert model.coef_[0] == pytest.approx(2, rel=0.03)
    assert model.lag_mean_[0] == pytest.approx(lags.mean(), abs=0.3)
    weighted = LSOTRegressor().fit(X, np.where(measured, y, 1e300), measured)
    assert_array_equal(weighted.coef_, model.coef_)
    assert model.score(X, np.where(measured, y, np.nan)) == model.score(X, y, measured)


@pytest.mark.parametrize("gaps", ["uniform", "exponential"])
def test_uneven_times(rng, gaps):
    def evaluate_wave(t):
        return np.sin(t / 17) + np.sin(t / 7.3 + 1) + np.sin(t / 4.1)

    times = np.cumsum(getattr(rng, gaps)(size=1500) * 2 + 0.05)
    y = 2 * evaluate_wave(times - 6) + rng.normal(scale=0.2, size=1500)
    table = np.column_stack([times, evaluate_wave(times)])
    model = LSOTRegressor(time_column=0).fit(table, y)
    assert model.coef_[0] == pytest.approx(2, rel=0.03)
    assert model.lag_mean_[0] * model.time_step_ == pytest.approx(6, abs=0.3)
    assert model.score(table, y) > 0.97


@pytest.mark.parametrize(("rain_hour", "evaporation_hour"), [(9, 1), (14, 6)])
def test_readings_at_two_fixed_hours_keep_their_delays(
    rain_hour, evaporation_hour, global_random_seed
):
    days, errors = pd.date_range("2020", periods=300), []
    for seed in global_random_seed + np.arange(5):
        rng = np.random.default_rng(seed)
        rain = pd.Series(rng.exponential(size=300), days.shift(rain_hour, "h"))
        evaporation = lfilter([1], [1, -0.7], rng.normal(size=300))
        y = (2 * rain - evaporation).shift(3) + rng.normal(0, 0.1, 300)
        evaporation = pd.Series(evaporation, days.shift(evaporation_hour, "h"))
        table = pd.concat([rain, evaporation], axis=1, sort=True)
        model = LSOTRegressor(max_lag="5D").fit(table, y)
        assert "in steps of 8 hours" in model.summary()
        errors.append(np.abs(8 * model.lag_mean_ - [72, 80]).max())
    assert np.median(errors) < 2


@pytest.mark.parametrize("hour", [1, 2, 4.5])
def test_lag_between_daily_readings_does_not_inflate_the_gain(hour, rng):
    days = pd.date_range("2020", periods=300)
    rain = pd.Series(rng.exponential(size=300), days.shift(9, "h"))
    y = 2 * rain.shift(3) + rng.normal(0, 0.1, 300)
    table = rain.to_frame().reindex(rain.index.union(days + pd.Timedelta(hour, "h")))
    step = LSOTRegressor(max_lag=0).fit(table, y).time_step_
    # One step after the delay, so that no reading is at this lag.
    lag = round(np.timedelta64(3, "D") / step) + 1
    model = LSOTRegressor(min_lag=lag, max_lag=lag).fit(table, y)
    assert 1.5 < model.coef_[0] < 2.5


def test_first_holiday_after_fit_keeps_predictions():
    days = pd.bdate_range("2022", periods=N + 2).delete([330, 361])
    table = make_index_table(days)[0]
    consecutive = make_index_table(HOURS)[0]
    dated, expected = (
        LSOTRegressor().fit(t[:300], Y[:300]).predict(t[300:])
        for t in (table, consecutive)
    )
    assert_allclose(dated, expected)


def test_predictions_are_causal(rng):
    table = np.column_stack([np.cumsum(rng.uniform(0.3, 1.7, N)), X])
    table[rng.uniform(size=N) < 0.3, 1] = np.nan
    model = LSOTRegressor(time_column=0).fit(table[:200], Y[:200])
    incremental = [model.predict(table[:stop])[-1] for stop in range(201, 240)]
    assert_allclose(model.predict(table)[200:239], incremental)


def test_long_gap_takes_no_memory():
    table, column = make_column_table(np.arange(N) + 10**15 * (np.arange(N) >= 200))
    model = LSOTRegressor(time_column=column).fit(table, Y)
    assert model.coef_[0] == pytest.approx(2, rel=0.05)
    assert model.plans_[0][200:, :200].nnz == 0


@pytest.mark.parametrize(
    "duration",
    [datetime.timedelta(hours=10), pd.Timedelta("10h"), np.timedelta64(610, "m")],
)
def test_window_accepts_durations(duration):
    model = LSOTRegressor(min_lag=-duration, max_lag=duration)
    assert_array_equal(
        model.fit(make_index_table(HOURS)[0], Y).lag_grid_, range(-10, 11)
    )
    with pytest.raises(ValueError, match="unless X has datetimes"):
        model.fit(X, Y)


@pytest.mark.parametrize("route", ["column", "index"])
def test_times_in_pipeline_and_shuffled_folds(route):
    X, y = make_lagged_regression(N, lag="fixed", noise=0.1, random_state=0)
    table, scaler = pd.DataFrame({"x": X[:, 0]}, index=HOURS), StandardScaler()
    model = LSOTRegressor()
    if route == "column":
        table, model = table.reset_index(), LSOTRegressor(time_column="index")
        scaler = make_column_transformer(
            (scaler, ["x"]), remainder="passthrough", verbose_feature_names_out=False
        )
    pipeline = make_pipeline(scaler, model).set_output(transform="pandas")
    folds = KFold(3, shuffle=True, random_state=0)
    assert r2_score(y[4:], cross_val_predict(pipeline, table, y, cv=folds)[4:]) > 0.98
    search = GridSearchCV(pipeline, {"lsotregressor__max_lag": [2, 8]}, cv=folds)
    assert search.fit(table, y).best_estimator_[-1].lag_mean_[0] == 4


def test_timed_model_requires_times():
    table, _ = make_index_table(HOURS)
    model = LSOTRegressor().fit(table, Y)
    with pytest.raises(ValueError, match="needs times, but X has none"):
        model.predict(table.reset_index(drop=True))
    model = LSOTRegressor(time_column="when").fit(make_column_table(HOURS)[0], Y)
    with pytest.raises(ValueError, match="training data are datetime64"):
        model.predict(make_column_table(np.arange(N))[0])


@pytest.mark.parametrize(
    ("times", "column", "message"),
    [
        (
            HOURS.where(HOURS[5] != HOURS, HOURS[4]),
            "when",
            "repeated time 2024-03-25T04",
        ),
        (HOURS.where(HOURS[5] != HOURS), "when", "time of row 5 of X is missing"),
        (np.r_[np.nan, 1:N], "when", "time of row 0 of X is missing"),
        (
            HOURS.strftime("%b %d, %H:%M"),
            "when",
            "time_column='when'.* dates with a year",
        ),
        (HOURS, "time", "time_column must be one of the column names"),
        (HOURS, 2, "time_column must be"),
        (
            HOURS.day_name(),
            None,
            r"columns \['when'\]. Or name the times in time_column",
        ),
    ],
)
def test_invalid_times_raise(times, column, message):
    with pytest.raises(ValueError, match=message):
        LSOTRegressor(time_column=column).fit(make_column_table(times)[0], Y)


def test_fit_ignores_blank_rows_and_order_of_y(untimed):
    table = make_column_table(HOURS)[0].reindex(range(N + 2))
    y = pd.Series(Y, HOURS)[::-1]
    model = LSOTRegressor(time_column="when").fit(table, y)
    assert_allclose(model.lags_[:N], untimed.lags_)
    assert_allclose(model.predict(table), [*untimed.predict(X), np.nan, np.nan])
    assert model.score(table, y) == pytest.approx(untimed.score(X, Y))


@pytest.mark.parametrize("selector", [RFE, RFECV, SelectFromModel])
def test_selector_with_time_column_raises(selector, rng):
    table = np.column_stack([np.arange(N), rng.normal(size=N), X])
    with pytest.raises(ValueError, match="needs a coefficient for each column"):
        selector(LSOTRegressor(time_column=0)).fit(table, Y)


def test_selection_works_with_times_in_the_index(rng):
    table = pd.DataFrame({"noise": rng.normal(size=N), "x": X[:, 0]}, HOURS)
    selector = SelectFromModel(LSOTRegressor()).fit(table, Y)
    assert selector.get_feature_names_out() == ["x"]

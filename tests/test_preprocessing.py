import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import TimeSeriesSplit
from sklearn.preprocessing import minmax_scale, scale

from sklearn_tsot import SoftDTWRegressor
from sklearn_tsot.preprocessing import (
    ChannelScaler,
    SeriesDerivative,
    SeriesScaler,
    make_windows,
    split_series,
)


@pytest.mark.parametrize(
    ("method", "sklearn_scale"), [("standard", scale), ("minmax", minmax_scale)]
)
def test_series_scaler_matches_sklearn_per_series(rng, method, sklearn_scale):
    X = [rng.normal(n, n, size=(n, 2)) for n in (3, 8, 5)]
    for result, x in zip(SeriesScaler(method).fit_transform(X), X, strict=True):
        assert_allclose(result, sklearn_scale(x), atol=1e-12)
    matrix = rng.normal(size=(4, 9))
    matrix[1, [3, 8]] = np.nan
    assert_allclose(
        SeriesScaler(method).transform(matrix),
        sklearn_scale(matrix, axis=1),
        atol=1e-12,
    )


@pytest.mark.parametrize("method", ["standard", "minmax"])
def test_series_scaler_with_constant_and_extreme_values(method):
    shape = np.array([-1.0, 0.5, 1.0])
    X = np.array([shape, 1e308 * shape, 1e-300 * shape, 1e9 + shape, [0.1] * 3])
    scaled = SeriesScaler(method).fit_transform(X)
    assert_allclose(scaled[:4], scaled[[0, 0, 0, 0]])
    assert not scaled[4].any()


def test_make_windows_with_covariates_and_gaps():
    frame = pd.DataFrame({"target": np.arange(14.0), "driver": -np.arange(14.0)})
    frame.loc[5, "target"] = frame.loc[12, "driver"] = np.nan
    X, y, origins = make_windows(
        frame["target"], 2, 2, covariates=frame[["driver"]], return_origins=True
    )
    assert origins.tolist() == [2, 3, 8, 9, 10, 11, 12]
    assert_array_equal(X, [frame.to_numpy()[start - 2 : start] for start in origins])
    assert_array_equal(y, origins[:, None] + [0, 1])


@pytest.mark.parametrize("stride", [1, 3, 7, 10])
def test_documented_split_gap_prevents_target_overlap(stride):
    X, y = make_windows(np.arange(300), n_past=12, horizon=7, stride=stride)
    for train, test in TimeSeriesSplit(gap=(7 - 1) // stride).split(X):
        assert y[train].max() < y[test].min() <= y[train].max() + stride


def test_make_windows_rejects_short_series():
    with pytest.raises(ValueError, match=r"n_past \+ horizon = 6"):
        make_windows(np.arange(5), 3, 3)


@pytest.mark.parametrize(
    ("method", "sklearn_scale"), [("standard", scale), ("minmax", minmax_scale)]
)
def test_channel_scaler_matches_sklearn_on_concatenated_series(
    rng, method, sklearn_scale
):
    X = [rng.normal(n, n, size=(n, 3)) * [1, 1e6, 0] + 0.1 for n in (3, 8, 5)]
    X[1][2] = X[2][1, 0] = np.nan
    scaler = ChannelScaler(method).fit(X)
    result = np.concatenate(scaler.transform(X))
    assert_allclose(result[:, :2], sklearn_scale(np.concatenate(X)[:, :2]), atol=1e-12)
    assert_allclose(np.nan_to_num(result[:, 2]), 0, atol=1e-12)
    restored = scaler.inverse_transform(scaler.transform(X))
    assert_allclose(np.concatenate(restored), np.concatenate(X))


def test_channel_scaler_inverse_transform_with_other_length(rng):
    scaler = ChannelScaler().fit(X := rng.normal(50, 9, size=(6, 10)))
    assert_allclose(scaler.inverse_transform(np.ones((2, 4))), X.mean() + X.std())


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_split_series_sorts_ids_of_several_columns(library):
    columns = {
        "site": [*"bbaa", "a", None],
        "unit": [1, 1, 10, 2, 10, None],
        "t": [1, 0, 0, 0, 1, None],
    }
    table = library.DataFrame(columns | {"x": [1, 2, 3, 4, 5, None], "note": "text"})
    series, ids = split_series(
        table, id_column=["site", "unit"], time_column="t", value_columns="x"
    )
    assert ids.tolist() == [("a", 2), ("a", 10), ("b", 1)]
    assert [steps.tolist() for steps in series] == [[4], [3, 5], [2, 1]]


@pytest.fixture
def hourly_series():
    return pd.Series(np.arange(30.0), pd.date_range("2024-01-01", periods=30, freq="h"))


@pytest.mark.parametrize(
    "convert",
    [
        lambda s: s,
        lambda s: s[::-1],
        lambda s: pl.from_pandas(s.rename("x").reset_index()),
    ],
)
def test_windows_do_not_cross_gaps_in_datetime_index(hourly_series, convert):
    series = convert(hourly_series.drop(hourly_series.index[12:15]))
    X, y, origins = make_windows(series, 3, 2, return_origins=True)
    assert (np.diff(np.hstack([X, y]), axis=1) == 1).all()
    assert len(X) == (12 - 4) + (15 - 4)
    values = (
        series.to_numpy() if isinstance(series, pd.Series) else series["x"].to_numpy()
    )
    assert_array_equal(values[origins], y[:, 0].ravel())


def test_max_missing_keeps_windows_with_some_nan():
    series = np.where(np.isin(np.arange(12), [4, 5]), np.nan, np.arange(12))
    *_, origins = make_windows(series, 4, 2, max_missing=0.25, return_origins=True)
    assert origins.tolist() == [9, 10]
    *_, origins = make_windows(series, 4, 2, max_missing=1, return_origins=True)
    assert origins.tolist() == [5, 6, 7, 8, 9, 10]


def test_covariates_and_known_ahead_are_aligned_by_time(hourly_series):
    series, prices = (
        hourly_series[5:20].drop(hourly_series.index[8]),
        -hourly_series[::-1],
    )
    X, y = make_windows(
        series,
        2,
        3,
        covariates=100 + hourly_series,
        known_ahead=prices,
        include_latest=True,
    )
    origins = np.r_[y[:-1, 0], 20][:, None]
    past = np.stack(
        [origins - [2, 1], 100 + origins - [2, 1], [2, 1] - origins], axis=2
    )
    assert_array_equal(X, np.c_[past.reshape(len(X), -1), -origins - [0, 1, 2]])
    assert np.isnan(y[-1]).all()
    with pytest.raises(ValueError, match="known_ahead must extend horizon=3 steps"):
        make_windows(series, 2, 3, known_ahead=prices[9:], include_latest=True)
    with pytest.raises(ValueError, match="inconsistent numbers"):
        make_windows(series, 2, 3, covariates=np.ones(30))


def test_latest_window_forecast_uses_known_ahead(rng):
    promotions = rng.integers(2, size=306)
    sales = 10 + 5 * promotions[:300] + rng.normal(0, 0.1, 300)
    X, y = make_windows(sales, 4, 6, known_ahead=promotions, include_latest=True)
    forecast = SoftDTWRegressor(5, random_state=0).fit(X, y).predict(X[-1:])
    assert_allclose(forecast[0], 10 + 5 * promotions[300:], atol=0.3)


def test_windows_of_several_series_are_in_time_order(hourly_series):
    series_list = [hourly_series[10:], 100 + hourly_series[:20]]
    for series in (series_list, pd.concat(series_list, keys=["a", "b"])):
        X, y, origins = make_windows(
            series, 3, 2, include_latest=True, return_origins=True
        )
        assert (np.diff(np.hstack([X, y])[:-2], axis=1) == 1).all()
        assert (np.diff(y[:-2, 0] % 100) >= 0).all()
        assert [series_list[k].iloc[row] for k, row in origins[:-2]] == y[
            :-2, 0
        ].tolist()
        assert X[-2:].tolist() == [[27, 28, 29], [117, 118, 119]]


@pytest.mark.parametrize("stride", [1, 3])
def test_documented_split_gap_prevents_target_overlap_with_several_series(stride):
    X, y = make_windows([np.arange(90)] * 3, n_past=5, horizon=7, stride=stride)
    for train, test in TimeSeriesSplit(gap=3 * (1 + (7 - 1) // stride)).split(X):
        assert y[train].max() < y[test].min()


@pytest.mark.parametrize("parameter", ["covariates", "known_ahead"])
def test_naive_covariates_of_a_zoned_series_raise(parameter):
    hours = pd.date_range("2024-01-01", periods=30, freq="h")
    series = pd.Series(np.arange(30.0), hours.tz_localize("America/New_York"))
    with pytest.raises(ValueError, match=f"{parameter} has the time zone None"):
        make_windows(series, 3, 2, **{parameter: series.tz_localize(None)})
    X, _ = make_windows(series, 3, 2, covariates=series.tz_convert("Asia/Tokyo"))
    assert_array_equal(X[..., 0], X[..., 1])


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
@pytest.mark.parametrize("has_freq", [True, False])
@pytest.mark.parametrize(
    ("freq", "covariate_freq"),
    [
        ("W-MON", "D"),
        ("B", "D"),
        ("MS", "D"),
        ("ME", "D"),
        ("D", "h"),
        ("bh", "h"),
        ("6h", "h"),
    ],
)
def test_latest_window_gets_known_ahead_at_the_next_steps_of_the_series(
    freq, covariate_freq, has_freq, zone
):
    times = pd.date_range("2024-01-01", periods=94, freq=freq, tz=zone)
    fine_times = pd.date_range(times[0], times[-1], freq=covariate_freq)
    known_ahead = pd.Series(np.arange(len(fine_times)), fine_times)
    index = times[:88] if has_freq else pd.DatetimeIndex(times[:88], freq=None)
    series = pd.Series(1.0, index)
    X, _ = make_windows(series, 2, 6, known_ahead=known_ahead, include_latest=True)
    assert_array_equal(X[-1, -6:], known_ahead[times[88:]])


def test_panel_covariates_are_paired_by_id(rng):
    panel = pd.DataFrame(rng.normal(size=(3, 9)), [*"abc"]).stack()
    X, _ = make_windows(panel.loc[["b", "c"]], 3, 2, covariates=panel)
    assert_array_equal(X[..., 0], X[..., 1])
    with pytest.raises(ValueError, match=r"covariates lacks 1 .* 'b'"):
        make_windows(panel, 3, 2, covariates=panel.rename({"b": "B"}))


def test_strides_count_back_from_the_latest_window():
    hours = np.arange(24 * 9 + 8) % 24
    X, y = make_windows(hours, 48, 24, stride=24, include_latest=True)
    assert (X[:, -1] == 7).all()
    assert (y[:-1, 0] == 8).all()


def test_gap_shifts_the_target_and_known_ahead():
    steps = np.arange(15.0)
    X, y, origins = make_windows(
        steps[:10],
        2,
        2,
        gap=3,
        known_ahead=-steps,
        include_latest=True,
        return_origins=True,
    )
    assert origins.tolist() == [5, 6, 7, 8, 13]
    assert_array_equal(X[:, 2], origins - 4)
    assert_array_equal(X[:, -2:], -origins[:, None] - [0, 1])
    assert_array_equal(y[:-1], origins[:-1, None] + [0, 1])
    with pytest.raises(ValueError, match=r"extend gap=4 \+ horizon=2"):
        make_windows(steps[:10], 2, 2, gap=4, known_ahead=-steps, include_latest=True)
    with pytest.raises(ValueError, match="gap must be an integer >= 0"):
        make_windows(steps, 2, 2, gap=-1)


@pytest.mark.parametrize(
    "convert", [lambda t: t, lambda t: t.set_index("shop"), pl.from_pandas]
)
def test_static_features_are_paired_by_id_and_encoded(convert):
    panel = pd.DataFrame([[1, 1, 1], [2, 2, 2]], pd.Index([*"ab"], name="shop")).stack()
    static = pd.DataFrame({"shop": [*"cba"], "area": [30, 20, 10], "kind": [*"zyx"]})
    X, _ = make_windows(panel, 2, 1, static=convert(static))
    assert X.tolist() == [[1, 1, 10, 1, 0, 0], [2, 2, 20, 0, 1, 0]]
    with pytest.raises(ValueError, match=r"static lacks 1 .* 'a'"):
        make_windows(panel, 2, 1, static=convert(static[:2]))


def test_static_array_is_paired_by_position():
    X, _ = make_windows([np.ones(3), np.zeros(3)], 2, 1, static=[7, 8])
    assert X.tolist() == [[1, 1, 7], [0, 0, 8]]
    assert make_windows(np.ones(3), 2, 1, static=[7, 8])[0].tolist() == [[1, 1, 7, 8]]
    with pytest.raises(ValueError, match="inconsistent numbers"):
        make_windows([np.ones(3), np.zeros(3)], 2, 1, static=[7, 8, 9])


@pytest.mark.parametrize(
    "convert",
    [
        lambda s: s,
        lambda s: s.reset_index()[::-1],
        lambda s: [s.to_frame()],
        lambda s: pl.from_pandas(s.reset_index()).cast({"sky": pl.Enum([*"xyz"])}),
    ],
)
def test_categorical_covariates_have_an_indicator_per_category(hourly_series, convert):
    sky = pd.Categorical(["z", "x", None, "x"], [*"xyz"])
    sky = pd.Series(sky, hourly_series.index[:4], name="sky")
    X, _ = make_windows(hourly_series[:4], 3, 1, covariates=convert(sky), max_missing=1)
    assert_array_equal(X[0, :, 1:], [[0, 0, 1], [1, 0, 0], [np.nan] * 3])


def test_text_covariate_error_names_the_remedy():
    with pytest.raises(ValueError, match=r"'sky'.*astype\('category'\)"):
        make_windows(np.ones(3), 2, 1, covariates=pd.DataFrame({"sky": [*"xyx"]}))


@pytest.mark.parametrize(
    ("freq", "zone"), [("h", "Europe/Paris"), ("B", None), ("ME", None), ("QS", None)]
)
def test_forecast_index_has_the_ids_and_dates_of_the_targets(freq, zone):
    dates = pd.date_range("2024-03-29", periods=64, freq=freq, tz=zone)
    steps = pd.Series(np.arange(64.0), dates)
    # An absent business day would be read as a holiday.
    with_absent_row = steps[:60].drop([] if freq == "B" else dates[30])
    panel = pd.concat(
        {"b": 100 + with_absent_row, "a": steps[5:50]}, names=["shop", "day"]
    )
    _, y, index = make_windows(
        panel, 3, 2, gap=1, max_missing=0.5, include_latest=True, return_index=True
    )
    table = index.to_frame(sales=y)
    assert table.columns.tolist() == ["shop", "cutoff", "day", "sales"]
    expected = panel.reindex(pd.MultiIndex.from_frame(table[["shop", "day"]]))
    assert_array_equal(table["sales"], expected)
    n_ahead = dates.get_indexer(table["day"]) - dates.get_indexer(table["cutoff"])
    assert (n_ahead.reshape(-1, 2) == [2, 3]).all()
    latest = index[index.is_latest].to_frame()
    assert latest["shop"].tolist() == [*"aabb"]
    assert latest["day"].tolist() == dates[[51, 52, 61, 62]].tolist()


def test_forecast_index_has_a_column_for_each_channel():
    frame = pd.DataFrame({"flow": [1, 2, 4, 3], "level": [5, 7, 6, 9]})
    _, y, index = make_windows(frame, 2, 2, return_index=True)
    table = pickle.loads(pickle.dumps(index)).to_frame(y=y)
    assert table[["y_flow", "y_level"]].to_numpy().tolist() == [[4, 6], [3, 9]]
    with pytest.raises(ValueError, match="Select the same rows from both"):
        index.to_frame(y=y[:0])


def test_series_derivative_matches_scaled_gradient(rng):
    X = [rng.normal(size=(n, 2)) * [1, 100] for n in (5, 9, 2)]
    steps = np.concatenate(X)
    slopes = np.concatenate([np.gradient(x, axis=0) for x in X])
    slopes *= steps.std(axis=0) / np.sqrt(np.mean(slopes**2, axis=0))
    for append, expected in (True, np.c_[steps, slopes]), (False, slopes):
        result = SeriesDerivative(append).fit_transform(X)
        assert_allclose(np.concatenate(result), expected)


def test_series_derivative_with_gaps_padding_and_constants():
    model = SeriesDerivative().fit([[2, 2, 2]])
    result = model.transform([[0, np.nan, 4, 6, np.nan], [1, *[np.nan] * 4]])
    assert_array_equal(result[0, :, 1], [2, np.nan, 2, 2, np.nan])
    assert_array_equal(result[1, :, 1], [0, *[np.nan] * 4])

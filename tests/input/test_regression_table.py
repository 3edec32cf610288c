"""Tables become sorted rows: their runs, their speed, their targets and weights."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from support.row_reader import RowReader

from sklearn_tsot.preprocessing import make_windows

HOURS = pd.date_range("2024-03-01", periods=12, freq="h")
LONG = pd.DataFrame(
    {
        "run": np.repeat(["a", "b", "c"], 12),
        "time": np.tile(HOURS, 3),
        "x": np.arange(36.0),
    }
)
COUNTED = LONG.assign(run=np.repeat([7, 8, 9], 12), time=np.tile(np.arange(12), 3))
COLUMNS = {"time_column": "time", "group_column": "run"}


def drop_level_names(table):
    return table.rename_axis([None] * table.index.nlevels)


RUNS = {
    "columns": (LONG, COLUMNS),
    "polars": (pl.from_pandas(LONG), COLUMNS),
    "array": (COUNTED.to_numpy(), {"group_column": 0, "time_column": 1}),
    "lists": (LONG.to_numpy().tolist(), {"group_column": 0, "time_column": 1}),
    "categories": (LONG.astype({"run": "category"}), COLUMNS),
    "no times": (LONG[["run", "x"]], {"group_column": "run"}),
    "times in the index": (LONG.set_index("time"), {"group_column": "run"}),
    "runs in the index": (LONG.set_index("run"), COLUMNS),
    "run, time": (drop_level_names(LONG.set_index(["run", "time"])), {}),
    "time, run": (drop_level_names(LONG.set_index(["time", "run"])), {}),
    "time as text, run": (LONG.astype({"time": str}).set_index(["time", "run"]), {}),
    "integers": (drop_level_names(COUNTED.set_index(["run", "time"])), {}),
    "named integers": (COUNTED.set_index(["time", "run"]), {}),
    "dates without time_column": (LONG, {"group_column": "run"}),
    "Arrow dates without time_column": (pa.table(LONG), {"group_column": "run"}),
    "an index named time": (COUNTED.set_index("time"), {"group_column": "run"}),
    "a level as time_column": (
        COUNTED.set_index(["time", "run"]).rename_axis(["k", "n"]),
        {"time_column": "k"},
    ),
    "a level as group_column": (
        COUNTED.set_index(["time", "run"]).rename_axis(["k", "n"]),
        {"group_column": "n"},
    ),
    "three levels": (LONG.assign(site=1).set_index(["site", "time", "run"]), {}),
    "row numbers beside a time column": (
        pd.concat({k: v.drop(columns="run") for k, v in LONG.groupby("run")}),
        {"time_column": "time"},
    ),
    "dates as labels": (LONG.assign(run=np.repeat(HOURS[:3], 12)), COLUMNS),
}


@pytest.mark.parametrize(("table", "options"), RUNS.values(), ids=RUNS)
def test_runs_in_any_form(table, options):
    reader = RowReader(**options)
    rows = reader.fit(table)
    assert_array_equal(rows.values, LONG[["x"]])
    assert_array_equal(rows.runs, np.repeat([0, 1, 2], 12))
    assert_array_equal(rows.steps, np.tile(np.arange(12), 3))
    assert b"pandas" not in pickle.dumps((rows.schema, rows.grid))

    one = reader.read(table[29:30])
    assert one.runs == [2]
    assert one.steps == [0 if rows.times is None else 5]


def test_unsort_restores_input_order():
    table = LONG.sample(frac=1, random_state=0)
    rows = RowReader(**COLUMNS).fit(table, 2 * table["x"], table["x"] + 1)
    assert_array_equal(rows.values[:, 0], np.arange(36))
    assert_array_equal(rows.y, 2 * np.arange(36))
    assert_array_equal(rows.weights, np.arange(36) + 1)
    assert_array_equal(rows.unsort(rows.values), table[["x"]])
    assert_array_equal(rows.times, table["time"])


def test_new_run_gets_new_code_and_step_zero():
    reader = RowReader(**COLUMNS)
    reader.fit(LONG[12:])
    rows = reader.read(LONG[3:14])
    assert rows.schema.run_codes == {"b": 0, "c": 1, "a": 2}
    assert_array_equal(rows.steps, [0, 1, *range(9)])
    assert reader.schema.run_codes == {"b": 0, "c": 1}


def test_rows_without_run_level_are_a_new_run():
    reader, table = RowReader(), COUNTED.set_index(["run", "time"])
    reader.fit(table)
    assert_array_equal(reader.read(table.loc[8]).runs, 3)
    assert_array_equal(reader.read(table.swaplevel()[12:24]).runs, 1)


@pytest.mark.parametrize("names", [None, ["date", "hour"], ["Datum", "Stunde"]])
@pytest.mark.parametrize(
    "levels",
    [
        (pd.date_range("2024", periods=5), range(24)),
        (pd.date_range("2024", periods=5).astype(str), range(0, 24, 3)),
        (range(1, 6), range(24)),
        (range(9), range(1, 8)),
        (range(3), range(0, 60)),
        ([2020, 2021], range(1, 7)),
        (range(10), ["a", "b", "c"]),
    ],
)
def test_ambiguous_levels_raise_under_any_names(levels, names, rng):
    index = pd.MultiIndex.from_product(levels, names=names)
    table = pd.DataFrame({"x": rng.normal(size=len(index))}, index)
    with pytest.raises(ValueError, match="do not decide which is the time"):
        RowReader().fit(table)
    rows = RowReader("outer").fit(table.rename_axis(["outer", "inner"]))
    assert len(rows.schema.run_codes) == len(levels[1])


def test_row_number_level_identifies_no_runs():
    table = LONG[:12].drop(columns="run")
    numbered = RowReader().fit(table.set_index("time", append=True)[::-1])
    assert_array_equal(numbered.values, table[["x"]])
    assert not numbered.runs.any()


def test_all_levels_identify_runs_beside_time_column():
    table = COUNTED.assign(site=COUNTED["run"] // 9, unit=COUNTED["run"] % 2)
    rows = RowReader("time").fit(table.set_index(["site", "unit"])[["time", "x"]])
    assert rows.schema.run_codes == {(0, 0): 0, (0, 1): 1, (1, 1): 2}


NOISE = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["u", "v"])
DAYS = pd.date_range("2024", periods=40)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (NOISE.assign(Zeit=np.arange(40) / 4), "'Zeit' of X is evenly spaced"),
        (NOISE.assign(id=NOISE["u"].rank()), "'id' of X is evenly spaced"),
        (pl.from_pandas(NOISE.reset_index()), "'index' of X is evenly spaced"),
        (NOISE.rename(columns={"u": "t"}), "'t' of X is named like a time"),
        (NOISE.assign(start=DAYS, stop=DAYS), r"columns \['start', 'stop'\]"),
        (NOISE.assign(day=DAYS).set_axis(DAYS), "and in its index"),
        (NOISE.assign(wait=pd.to_timedelta(NOISE["u"], "h")), "'wait' of X do not"),
        (NOISE.sample(frac=0.75, random_state=0), "out of order"),
        (NOISE.sample(frac=1, replace=True, random_state=0), "out of order"),
        (NOISE.rename_axis("Zeit")[::-1], "out of order"),
    ],
)
def test_possible_times_raise_and_name_time_column(table, message):
    with pytest.raises(ValueError, match=f"{message}.*time_column"):
        RowReader().fit(table)


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (NOISE.assign(trend=range(40)), {"synchronous": ["trend"]}),
        (NOISE.assign(step=range(40)).set_axis(DAYS), {}),
        (NOISE.assign(trend=range(40)).to_numpy(), {}),
        (NOISE.set_axis(["period", "hour"], axis=1), {}),
        (NOISE.set_axis(["step", "v"], axis=1)[["step"]], {}),
        (NOISE.drop(range(10, 20)), {}),
        (pd.concat([NOISE, NOISE[3:]]), {}),
        (NOISE.set_axis([f"s{i}" for i in range(40)]), {}),
    ],
)
def test_ordinary_features_keep_columns_and_order(table, options):
    assert_array_equal(RowReader(**options).fit(table).values, table)


def test_shuffled_y_raises_if_x_lost_its_index():
    table = NOISE.sample(frac=1, random_state=0)
    with pytest.raises(ValueError, match="index of y is out of order"):
        RowReader().fit(table.to_numpy(), table["u"])


ORDERED_LABELS = {
    "times of day": pd.date_range("2024-01-01 22:00", periods=40, freq="10min").time,
    "digits as text": [str(row) for row in range(40)],
    "numbered names": [f"row {row}" for row in range(40)],
    "weeks as text": pd.period_range("2024", periods=40, freq="W").astype(str),
    "zone abbreviations": DAYS.strftime("%d.%m.%Y %H:%M CET"),
}
DATED_LABELS = {
    "periods": DAYS.to_period(),
    "months as text": pd.date_range("2024", periods=40, freq="MS").strftime("%b %Y"),
    "ambiguous dates": pd.date_range("2024", periods=40, freq="YS").strftime(
        "%d/%m/%y"
    ),
    "a panel": pd.MultiIndex.from_product([["a", "b"], DAYS[:20]]),
}


@pytest.mark.parametrize("labels", ORDERED_LABELS.values(), ids=ORDERED_LABELS)
def test_labels_that_are_not_times_raise_if_out_of_order(labels):
    table = NOISE.set_axis(labels)
    assert_array_equal(RowReader().fit(table).values, NOISE)
    for reordered in table[::-1], table.sample(frac=1, random_state=0):
        with pytest.raises(ValueError, match="index of X is out of order"):
            RowReader().fit(reordered)


@pytest.mark.parametrize("labels", DATED_LABELS.values(), ids=DATED_LABELS)
def test_dated_y_raises_if_out_of_order_and_x_lost_its_index(labels):
    y = NOISE["u"].set_axis(labels)
    with pytest.warns(UserWarning, match="X has lost them"):
        assert_array_equal(RowReader().fit(NOISE.to_numpy(), y).y, y)
    for reordered in y[::-1], y.sample(frac=1, random_state=0):
        with pytest.raises(ValueError, match="index of y is out of order"):
            RowReader().fit(NOISE.to_numpy(), reordered)


def test_lazy_frame_raises():
    with pytest.raises(ValueError, match="collect"):
        RowReader().fit(pl.from_pandas(NOISE).lazy())


def test_speed_is_no_feature_and_may_be_missing():
    table = LONG.assign(flow=LONG["x"].where(LONG["x"] != 3))[::-1]
    reader = RowReader(speed_column="flow", **COLUMNS)
    rows = reader.fit(table)
    assert_array_equal(rows.values, LONG[["x"]])
    assert_array_equal(rows.speed, table["flow"][::-1])


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (LONG, {"time_column": "time"}, r"\['run'\].*runs in group_column"),
        (LONG[["time", "x"]], {"time_column": "time"}, "repeated.*set group_column"),
        (LONG, {"time_column": 1, "group_column": "time"}, "a column of its own"),
        (LONG[["x"]], {"speed_column": "x"}, "a feature beside speed_column"),
        (LONG, {"speed_column": "run", "time_column": 1}, "speed_column is not"),
        (LONG.assign(run=LONG["run"].shift()), COLUMNS, "run of row 0 of X is missing"),
        (LONG.replace({"run": {"c": "a "}}), COLUMNS, "'a' and 'a ' in the runs"),
        (LONG.replace({"x": {3: np.inf}}), COLUMNS, "infinity in the column 'x'"),
        (LONG.iloc[[0, 12, 12]], COLUMNS, "The run 'b' of X has the repeated time"),
    ],
)
def test_invalid_columns_raise(table, options, message):
    with pytest.raises(ValueError, match=message):
        RowReader(**options).fit(table)


@pytest.mark.parametrize("blank", [None, ""])
def test_blank_rows_are_omitted(blank):
    table = LONG.astype({"time": str}).reindex(range(-1, 38))
    table = table.fillna({"time": ""}) if blank == "" else table
    rows = RowReader(**COLUMNS).fit(table, table["x"], table["x"])
    assert_array_equal(rows.y, LONG["x"])
    assert_array_equal(rows.weights, LONG["x"])
    assert_array_equal(rows.unsort(rows.y), table["x"])
    assert_array_equal(np.isnat(rows.times), table["x"].isna())


X = pd.DataFrame({"x": np.arange(12.0)}, HOURS)
Y = X["x"] + 100
TARGETS = {
    "backwards": Y[::-1],
    "longer": pd.concat([Y, Y.shift(12, freq="h")]),
    "as text": Y[::-1].set_axis(HOURS[::-1].strftime("%d %b %Y %H:%M")),
    "stamped a little later": Y.shift(40, freq="s"),
    "a frame": Y[::-1].to_frame(),
}


@pytest.mark.filterwarnings("ignore:A column-vector y")
@pytest.mark.parametrize("y", TARGETS.values(), ids=TARGETS)
@pytest.mark.parametrize("in_column", [False, True])
def test_y_is_aligned_by_time(y, in_column):
    table, column = (X.reset_index(), "index") if in_column else (X, None)
    rows = RowReader(time_column=column).fit(table, y, np.ravel(y))
    assert_array_equal(rows.y, Y)
    assert_array_equal(rows.weights, Y)


def test_y_may_start_later_or_be_sparse():
    later = RowReader().fit(X, Y.shift(3, freq="h"), X["x"])
    assert_array_equal(later.y, Y.shift(3))
    assert_array_equal(later.weights, X["x"])
    sparse = RowReader().fit(X, Y[::4], np.arange(12))
    assert_array_equal(sparse.y, Y[::4].reindex(HOURS))
    assert_array_equal(sparse.weights, range(12))


def test_y_is_aligned_across_zones_and_within_runs():
    zoned = Y.tz_localize("UTC").tz_convert("Asia/Tokyo")[::-1]
    assert_array_equal(RowReader().fit(X.tz_localize("UTC"), zoned).y, Y)
    table = LONG.set_index(["run", "time"])
    y = table["x"].swaplevel().sample(frac=1, random_state=0)
    assert_array_equal(RowReader().fit(table, y).y, LONG["x"])
    assert_array_equal(RowReader(**COLUMNS).fit(LONG, y).y, LONG["x"])


def test_numeric_y_index_is_time_only_by_name():
    table = COUNTED[:12][["time", "x"]]
    y = table.set_index("time")["x"][::-1]
    assert_array_equal(RowReader("time").fit(table, y).y, table["x"])
    with pytest.raises(ValueError, match="another order"):
        RowReader("time").fit(table, y.rename_axis("row"))
    with pytest.raises(ValueError, match="may contain the times of X"):
        RowReader("time").fit(
            table.eval("time = 2 * time"), y.set_axis(2 * y.index).rename_axis("row")
        )


def test_row_numbers_pair_by_position():
    y = Y.reset_index(drop=True)
    assert_array_equal(RowReader().fit(X[4:], y[4:]).y, Y[4:])
    assert_array_equal(RowReader().fit(NOISE[28:], y).y, Y)
    assert_array_equal(RowReader().fit(NOISE[:8], y[4:]).y, Y[4:])


@pytest.mark.parametrize("labels", [range(100, 140), [f"s{i}" for i in range(40)]])
def test_y_without_times_is_paired_by_index(labels):
    table = NOISE.set_axis(labels)
    y = table["u"].sample(frac=1, random_state=0)
    rows = RowReader().fit(table[:30], y, y.abs())
    assert_array_equal(rows.y, NOISE["u"][:30])
    assert_array_equal(rows.weights, NOISE["u"][:30].abs())
    with pytest.raises(ValueError, match="index of y lacks 1 of"):
        RowReader().fit(table, y[1:])


def test_reordered_x_with_default_y_index_raises():
    with pytest.raises(ValueError, match=r"y\[X.index\]"):
        RowReader(**COLUMNS).fit(LONG.sort_values("time"), LONG["x"])


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (Y.shift(30, freq="min"), "Most times of y are not among those of X"),
        (Y.shift(1, freq="D"), "Most times of y are not among those of X"),
        (Y.resample("10min").ffill(), "Most times of y are not among those of X"),
        (Y.tz_localize("Asia/Tokyo"), "y has the time zone Asia/Tokyo"),
        (Y.iloc[[0, 0, 1]], "repeated.*y.to_numpy"),
    ],
)
def test_unalignable_y_raises(y, message):
    with pytest.raises(ValueError, match=message):
        RowReader().fit(X, y)


@pytest.mark.parametrize("freq", ["M", "Q", "Y", "D"])
def test_period_ends_are_not_paired_with_the_next_starts(freq):
    periods = pd.period_range("2020", periods=12, freq=freq)
    table = X.set_axis(periods.end_time.floor("min"))
    for index in periods, periods.start_time:
        with pytest.raises(ValueError, match=r"times of y are nearest .* in another"):
            RowReader().fit(table, Y.set_axis(index))
        with pytest.raises(ValueError, match="times of covariates are nearest"):
            make_windows(table, 3, 2, covariates=Y.set_axis(index))
    y = Y.set_axis(table.index.floor("h"))
    assert_array_equal(RowReader().fit(table, y).y, Y)
    assert_array_equal(make_windows(table, 3, 2, covariates=y)[0][:, 0, 1], Y[:8])


def test_misspelled_run_of_y_raises():
    table = LONG.set_index(["run", "time"])
    assert np.isnan(RowReader().fit(table, table["x"].drop("b")).y).sum() == 12
    assert_array_equal(
        RowReader().fit(table.drop("b"), table["x"]).y, table["x"].drop("b")
    )
    with pytest.raises(ValueError, match="index of y lacks the run 'b' of X"):
        RowReader().fit(table, table["x"].rename({"b": "B"}))

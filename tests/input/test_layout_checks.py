"""Tables that would be misread raise, and ordinary ones are read as their arrays."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from sklearn_tsot.metrics import pairwise_soft_dtw

RNG = np.random.default_rng(0)
WALKS, NOISE = RNG.normal(size=(30, 24)).cumsum(axis=1), RNG.normal(size=(30, 24))
CYCLES = np.sin(np.arange(24) / 4) + 0.01 * NOISE
DAYS = pd.date_range("2024-01-01", periods=30)
MONTHS = pd.date_range("2022", periods=24, freq="MS")
TRIALS = pd.MultiIndex.from_product([range(6), range(5)])
WIDE = pd.DataFrame(WALKS).add_prefix("x")
LONG = pd.DataFrame(
    {"id": np.arange(60) // 10, "t": np.arange(60) % 10, "value": NOISE.ravel()[:60]}
)
PANEL = LONG.set_index(["id", "t"])


def prepend_column(name, values, frame=WIDE):
    return pd.concat([pd.Series(values, name=name), frame], axis=1)


def make_list(**columns):
    return [pd.DataFrame({"height": row} | columns) for row in NOISE[:4]]


def make_indexed(first, last, names=None):
    index = pd.MultiIndex.from_product([first, last], names=names)
    return pd.DataFrame({"load": np.resize(NOISE, len(index))}, index)


LONG_TABLE, NOT_A_STEP = "long table.*split_series", "not a step. Drop it"
TRANSPOSE, COUNTER = r"dates down.*X\.T", "changes by a constant step"
AMBIGUOUS = r"do not decide which is the time.*rename_axis"
MISREAD = {
    "long": (LONG, LONG_TABLE),
    "long, shuffled": (LONG.sample(frac=1, random_state=0), LONG_TABLE),
    "long, in polars": (pl.from_pandas(LONG), LONG_TABLE),
    "long, with other names": (LONG.set_axis([*"abc"], axis=1), LONG_TABLE),
    "long, shuffled, with other names": (
        LONG.sample(frac=1, random_state=0).set_axis([*"abc"], axis=1),
        LONG_TABLE,
    ),
    "long, by time": (
        LONG.sort_values(["t", "id"]).set_axis(range(3), axis=1),
        LONG_TABLE,
    ),
    "long, with text ids": (LONG.astype({"id": str}), r"\['id'\].*split_series"),
    "saved index": (prepend_column("Unnamed: 0", range(30)), NOT_A_STEP),
    "reset index": (WIDE.reset_index(), NOT_A_STEP),
    "polars' row index": (pl.from_pandas(WIDE).with_row_index(), NOT_A_STEP),
    "id and class": (WIDE.assign(owner=7.5, kind=0.5), "'owner'.*" + NOT_A_STEP),
    "unlabeled row number": (pd.DataFrame(np.c_[np.arange(30), NOISE]), NOT_A_STEP),
    "unlabeled class": (pd.DataFrame(np.c_[np.arange(30) % 3, CYCLES]), NOT_A_STEP),
    "row number among counts": (
        pd.DataFrame(np.c_[np.arange(30), RNG.poisson(2, (30, 9))]),
        NOT_A_STEP,
    ),
    "dates down the rows": (
        pd.DataFrame(WALKS.T[:, :3], DAYS[:24], ["north", "south", "east"]),
        TRANSPOSE,
    ),
    "dates down numbered columns": (
        pd.DataFrame(WALKS.T, DAYS[:24]).add_prefix("s"),
        TRANSPOSE,
    ),
    "dates as text": (pd.DataFrame(WALKS.T, DAYS[:24].astype(str)), TRANSPOSE),
    "a column of dates": (
        pl.from_pandas(prepend_column("day", DAYS)),
        r"\['day'\].*transpose",
    ),
    "frames with their id": (
        [rows for _, rows in LONG.groupby("id")],
        "'id'.*an id or a class",
    ),
    "frames with a counter": (make_list(Zeit=np.arange(24)), "'Zeit'.*" + COUNTER),
    "frames with decimal years": (
        make_list(a=(2000 + np.arange(24) / 12).round(3)),
        COUNTER,
    ),
    "frames with skipped hours": (make_list(hour=np.r_[:9, 12:27]), COUNTER),
    "frames with a shuffled counter": (make_list(k=RNG.permutation(24)), COUNTER),
    "frames with an unsorted time name": (make_list(step=NOISE[9]), "not increase"),
    "frames with two time names": (make_list(t=range(24), time=range(24)), "Both 't'"),
    "frames with two columns of dates": (make_list(a=MONTHS, b=MONTHS), "Both 'a'"),
    "series with an uneven named index": (
        [pd.Series(NOISE[0, :4], pd.Index([1, 2, 3, 7], name="hour"))],
        r"'hour'.*rename_axis\('time'\)",
    ),
    "tables with a saved index": (
        [pa.Table.from_pandas(LONG[["value"]].iloc[[3, 9, 4]])],
        "saved index",
    ),
    "panel with a class": (
        PANEL.assign(Klasse=np.arange(60) // 30),
        "an id or a class",
    ),
    "repeated times": (pd.concat([PANEL, PANEL]), "Series 0 .* two rows at the time 0"),
    "unnamed levels, time first": (
        PANEL.swaplevel().rename_axis([None] * 2),
        AMBIGUOUS,
    ),
    "date and hour": (make_indexed(DAYS, range(24), ["Datum", "Stunde"]), AMBIGUOUS),
    "date and time of day": (make_indexed(DAYS, ["06:00", "18:00"]), AMBIGUOUS),
    "date digits and hour": (make_indexed([20240131, 20240201], range(24)), AMBIGUOUS),
    "year and month": (make_indexed(range(2001, 2009), range(1, 13)), AMBIGUOUS),
    "two levels of dates": (make_indexed(MONTHS, DAYS), AMBIGUOUS),
    "seconds, then ids": (make_indexed(np.arange(9) / 4, range(3)), AMBIGUOUS),
    "numbers, then names": (make_indexed(range(9), [*"abc"]), AMBIGUOUS),
    "hours, then integer ids": (
        pd.DataFrame(WALKS.T[:, :6]).stack().rename_axis(["hour", "meter"]),
        AMBIGUOUS,
    ),
    "two levels and numbered steps": (pd.DataFrame(WALKS, TRIALS), "reset_index"),
    "times in cells": (LONG.groupby("id").agg(list), "'t'.*looks like the times"),
    "counter in cells": (LONG.groupby("id").agg(list).add_prefix("_"), COUNTER),
    "series beside numbers": (pd.DataFrame({"a": list(WALKS), "b": 1}), "'b' does not"),
    "channels of other lengths": (
        pd.DataFrame({"a": list(WALKS), "b": list(WALKS[:, 1:])}),
        "differ in their steps",
    ),
}


@pytest.mark.parametrize(("X", "message"), MISREAD.values(), ids=MISREAD)
def test_misleading_layout_raises_with_remedy(X, message):
    with pytest.raises(ValueError, match=message):
        pairwise_soft_dtw(X)


@pytest.mark.parametrize("name", ["target", "Target", "y", "Klasse", "v", "y1", ""])
@pytest.mark.parametrize("prefix", ["v", "", "2024-01-"])
def test_column_that_breaks_the_label_pattern_raises(name, prefix):
    frame = pd.DataFrame(NOISE, columns=[f"{prefix}{i}" for i in range(1, 25)])
    with pytest.raises(ValueError, match=f"{name!r} of X breaks the pattern"):
        pairwise_soft_dtw(frame.assign(**{name: np.arange(30) % 2}))


TIME_LABELS = {
    "dates": MONTHS,
    "dates as text": MONTHS.strftime("%b %Y"),
    "durations": pd.to_timedelta(range(24), "h"),
    "hours": pd.Index(range(24), name="Stunde"),
    "numbered times": [f"t{i}" for i in range(24)],
}


@pytest.mark.parametrize("labels", TIME_LABELS.values(), ids=TIME_LABELS)
def test_time_labels_out_of_order_raise(rng, labels):
    frame = pd.DataFrame(WALKS, columns=labels)
    assert_array_equal(pairwise_soft_dtw(frame), pairwise_soft_dtw(WALKS))
    for order in (rng.permutation(24), np.arange(24)[::-1]):
        with pytest.raises(ValueError, match="out of order"):
            pairwise_soft_dtw(frame.iloc[:, order])


def test_alphabetically_sorted_labels_raise():
    months = pd.DataFrame(WALKS[:, :12], columns=MONTHS[:12].strftime("%B"))
    for frame in (WIDE, months, pd.DataFrame(WALKS).rename(columns=str)):
        with pytest.raises(ValueError, match="out of order"):
            pairwise_soft_dtw(frame.sort_index(axis=1))


LABELS = {
    "days ago": [f"{i}_days_ago" for i in range(24, 0, -1)],
    "t minus": [f"t_minus_{i}" for i in range(24, 0, -1)],
    "signed offsets": [f"t{i:+}" if i else "t0" for i in range(-20, 4)],
    "month and year": MONTHS.strftime("%m.%Y"),
    "ambiguous dates": MONTHS.strftime("%d/%m/%Y"),
    "duplicates renamed by read_csv": [
        *map(str, range(12)),
        *(f"{i}.1" for i in range(12)),
    ],
    "hours that wrap": [*range(6, 24), *range(6)],
    "times of day that wrap": [f"{(hour + 22) % 24:02}:00" for hour in range(24)],
    "am and pm": [f"{hour % 12 + 1}{'ap'[hour // 12]}m" for hour in range(24)],
    "decreasing scale": range(900, 420, -20),
    "letters": [*"abcdefghijklmnopqrstuvwx"],
    "a repeated hour": [0, 1, 2, *range(2, 23)],
    "no header": [f"Unnamed: {i}" for i in range(24)],
}
ORDINARY = {name: pd.DataFrame(WALKS, columns=LABELS[name]) for name in LABELS} | {
    "days by hours": pd.DataFrame(CYCLES, DAYS),
    "days by named hours": pd.DataFrame(NOISE, DAYS).add_prefix("h"),
    "days by times of day": pd.DataFrame(NOISE, DAYS, LABELS["times of day that wrap"]),
    "days by noise": pd.DataFrame(NOISE, DAYS),
    "days at drifting levels": pd.DataFrame(
        CYCLES + 9 * NOISE[:, :1].cumsum(axis=0), DAYS
    ),
    "years by months": pd.DataFrame(NOISE[:, :3], DAYS, ["Jan", "Feb", "Mar"]),
    "counts": pd.DataFrame(RNG.poisson(500, (30, 24))),
    "sorted counts": pd.DataFrame(RNG.poisson(1, (30, 4))).sort_values([0, 1]),
    "windows of a ramp": pd.DataFrame(np.add.outer(np.arange(30), np.arange(9))),
    "walks from integers": pd.DataFrame(WALKS - WALKS[:, :1] + np.c_[:30]),
    "a common start": pd.DataFrame(WALKS - WALKS[:, :1]),
    "two levels by dates": pd.DataFrame(WALKS, TRIALS, MONTHS),
    "two levels by steps": pd.DataFrame(WALKS, TRIALS).rename_axis(columns="step"),
    "two levels, names last": pd.DataFrame(
        WALKS, TRIALS.set_levels([*"abcde"], level=1)
    ),
}


@pytest.mark.parametrize("X", ORDINARY.values(), ids=ORDINARY)
def test_wide_frame_keeps_its_column_order(X):
    assert_array_equal(pairwise_soft_dtw(X), pairwise_soft_dtw(X.to_numpy()))


CHANNELS = {
    "floats": NOISE[9],
    "counts": RNG.poisson(30, 24),
    "cumulative counts": RNG.poisson(30, 24).cumsum(),
    "smooth growth": np.exp(np.arange(24) / 40),
    "a constant": 3,
    "a cycle": np.arange(24) % 7,
}


@pytest.mark.parametrize("values", CHANNELS.values(), ids=CHANNELS)
@pytest.mark.parametrize(
    "name", ["period", "steps", "ΔT", "Ts", "time_on_page", "T", "cases", "patients"]
)
def test_channel_is_read_whatever_its_name(name, values):
    frames = make_list(**{name: values})
    expected = pairwise_soft_dtw([frame.to_numpy() for frame in frames])
    assert_array_equal(pairwise_soft_dtw(frames), expected)
    assert_array_equal(pairwise_soft_dtw(pd.concat(frames, keys=range(4))), expected)


def test_time_name_resolves_date_and_hour():
    panel = make_indexed(DAYS, range(24))
    by_date = pairwise_soft_dtw(panel.rename_axis(["id", "time"]))
    by_hour = pairwise_soft_dtw(panel.rename_axis(["time", "id"]))
    assert_array_equal(by_date, pairwise_soft_dtw(NOISE))
    assert_array_equal(by_hour, pairwise_soft_dtw(NOISE.T))


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d %H:%M EST", "%Y_%m_%d", "%Y-%m-%d/%Y-%m-%d"]
)
def test_unparsed_dates_raise_if_out_of_order(form):
    series = [pd.Series(row, DAYS[:24].strftime(form)) for row in WALKS]
    assert_array_equal(pairwise_soft_dtw(series), pairwise_soft_dtw(WALKS))
    with pytest.raises(ValueError, match=r"X\[0\].*out of order.*to_datetime"):
        pairwise_soft_dtw([x[::-1] for x in series])


@pytest.mark.parametrize(
    "times", [[str(step) for step in range(24)], DAYS[:24].strftime("%Y%m%d %H%M%S")]
)
def test_time_level_of_digits_as_text_is_sorted(times):
    panel = make_indexed(range(30), times, ["id", "time"])
    shuffled = panel.sample(frac=1, random_state=0)
    assert_array_equal(pairwise_soft_dtw(shuffled), pairwise_soft_dtw(NOISE))

"""Times in every container and format."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from sklearn_tsot._input.datetimes import infer_time_kind, parse_times

DAYS = pd.date_range("2021-02-20", periods=90)
HOURS = pd.date_range("2021-03-12", periods=500, freq="h")
MONTHS = pd.date_range("1998-05", periods=40, freq="MS")
WEEKS = pd.date_range("2020-11-02", periods=70, freq="7D")
QUARTERS = pd.period_range("1850", periods=40, freq="Q")
ZONED = HOURS.tz_localize("UTC").tz_convert("Europe/Zurich")
SEVENTIES = pd.date_range("1970", periods=120, freq="MS")


@pytest.mark.parametrize(
    ("dates", "form"),
    [
        *((DAYS, form) for form in ["%Y/%m/%d", "%d.%m.%Y", "%m/%d/%Y", "%d/%m/%y"]),
        *((DAYS, form) for form in ["%d %b %Y", "%B %d, %Y", "%d-%b-%y", " %Y.%m.%d "]),
        *((DAYS, form) for form in ["%a %d. %m. %Y", "%G-W%V-%u", "%Y%m%d", "%d%b%Y"]),
        *((DAYS, form) for form in ["%Y-%m-%d", "%A, %d %B %Y", "%d-%m-%Y"]),
        *((HOURS, form) for form in ["%d.%m.%Y %H:%M", "%m/%d/%y %I:%M %p"]),
        *((HOURS, form) for form in ["%H:%M %d/%m/%Y", "%Y%m%dT%H%M", "%Y%m%d%H"]),
        *((HOURS, form) for form in ["%Y-%m-%dT%H:%M:%S.%f", "%Y-%m-%d %I:%M:%S %p"]),
        *((HOURS, form) for form in ["%d/%m/%Y %H:%M:%S,%f", "%b %d %H:%M:%S %Y"]),
        *((MONTHS, form) for form in ["%Y-%m", "%Y%m", "%b %Y", "%m/%Y", "%YM%m"]),
        *((MONTHS, form) for form in ["%m.%Y", "%B %Y", "%Y-%b"]),
        (WEEKS, "%G-W%V"),
        (SEVENTIES, "%d-%b-%y"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_text_formats_in_any_row_order(rng, dates, form):
    for expected in dates, dates[rng.permutation(len(dates))]:
        text = expected.strftime(form)
        assert infer_time_kind(text) == "temporal"
        assert_array_equal(parse_times(text).values, expected)
    if text[0].isdecimal():
        for dtype in (int, float):
            assert_array_equal(parse_times(np.array(text, dtype)).values, expected)


def test_text_without_leading_zeros():
    times = parse_times(np.array(["3/9/21 2:00 PM", "3/13/21 12:05 AM"]))
    assert_array_equal(times.values, pd.to_datetime(["20210309T1400", "20210313T0005"]))


@pytest.mark.parametrize("form", ["%YQ%q", "%Y-Q%q", "Q%q %Y"])
def test_quarters(form):
    times = parse_times(QUARTERS.strftime(form))
    assert_array_equal(times.values, QUARTERS.to_timestamp())


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(DAYS.date, dtype=pd.ArrowDtype(pa.date32())),
        pd.Series(DAYS, dtype=pd.ArrowDtype(pa.timestamp("ms"))),
        pd.Series(DAYS.astype(str), dtype="category"),
        pd.Series(DAYS, dtype="category"),
        pd.Index(DAYS.date, dtype=pd.ArrowDtype(pa.date32())),
        pa.chunked_array([DAYS.date]),
        pl.Series(DAYS.date.tolist()),
        pl.Series(DAYS.strftime("%d.%m.%Y").tolist()),
        DAYS.to_period(),
        DAYS.to_period().astype(object),
        DAYS.to_numpy().astype("datetime64[D]"),
    ],
)
def test_date_containers(column):
    assert_array_equal(parse_times(column).values, DAYS)
    assert infer_time_kind(column) == "temporal"


@pytest.mark.parametrize(
    ("column", "zone"),
    [
        (ZONED, "Europe/Zurich"),
        (ZONED.astype(object), "Europe/Zurich"),
        (pl.from_pandas(pd.Series(ZONED)), "Europe/Zurich"),
        (pa.chunked_array([pa.array(ZONED)]), "Europe/Zurich"),
        (
            pd.Series(ZONED, dtype=pd.ArrowDtype(pa.timestamp("s", "Europe/Zurich"))),
            "Europe/Zurich",
        ),
        (ZONED.astype(str), "UTC+01:00"),
        (ZONED.strftime("%d.%m.%Y %H:%M %z"), "UTC+01:00"),
        (
            np.array([datetime.datetime.fromisoformat(str(t)) for t in ZONED]),
            "UTC+01:00",
        ),
    ],
)
def test_zoned_times_keep_utc_and_local_time_across_daylight_saving(column, zone):
    times = parse_times(column)
    assert_array_equal(times.values, HOURS)
    assert times.zone == zone
    assert_array_equal(times.to_local_time(), ZONED.tz_localize(None))


def test_fixed_offset_dtype():
    times = parse_times(ZONED.tz_convert("-05:00"))
    assert times.zone == "UTC-05:00"
    assert_array_equal(times.to_local_time(), HOURS - pd.Timedelta(hours=5))


@pytest.mark.parametrize("suffix", ["Z", " UTC", " GMT", "+00"])
def test_utc_suffixes(suffix):
    times = parse_times(HOURS.astype(str) + suffix)
    assert_array_equal(times.values, HOURS)
    assert times.zone == "UTC"


def test_missing_cells():
    times = parse_times(np.array(["2021-03-02", None, " ", "2021-03-01"], object))
    assert times.is_known.tolist() == [True, False, False, True]
    assert_array_equal(times.values, pd.to_datetime(["2021-03-02", "2021-03-01"]))


@pytest.mark.parametrize(
    ("cells", "is_time_of_day"),
    [
        (["09:00", "09:30"], True),
        (["0 days 09:00:00", "9:30:00"], False),
        ([datetime.time(9), datetime.time(9, 30)], True),
    ],
)
def test_times_of_day_are_durations(cells, is_time_of_day):
    times = parse_times(np.array(cells))
    assert_array_equal(times.values, pd.to_timedelta([540, 570], "min"))
    assert times.is_time_of_day == is_time_of_day


@pytest.mark.parametrize(
    "numbers",
    [
        np.arange(1700, 2000),
        np.arange(202401, 202450),
        np.arange(100_101, 100_120),
        np.arange(100_000, 200_000, 500),
        np.delete(np.arange(199_000, 203_000), 7),
        1_700_000_000 + 3600 * np.arange(50),
        1_701_010_100 + np.arange(20),
        1_700_000_000 * 10**9 + np.arange(50),
        45_000 + np.arange(50) / 24,
    ],
)
def test_other_numbers_stay_numbers(numbers):
    assert_array_equal(parse_times(numbers).values, numbers)
    assert_array_equal(parse_times(numbers.astype(str)).values, numbers)


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%y"])
def test_datetime_format_resolves_later_ambiguous_dates(form):
    text = DAYS.strftime(form)
    with pytest.raises(ValueError, match="day and the month are ambiguous"):
        parse_times(text[9:20])
    later = parse_times(text[9:10], parse_times(text).datetime_format)
    assert_array_equal(later.values, DAYS[9:10])


def test_datetime_format_keeps_numbers_and_digit_formats():
    datetime_format = parse_times(np.arange(202350, 202400)).datetime_format
    assert parse_times(np.array([202401]), datetime_format).values == [202401]
    assert_array_equal(parse_times(np.array([1032021]), "%d%m%Y").values, DAYS[9:10])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (DAYS[9:30].strftime("%y/%m/%d"), "the day and the year are ambiguous"),
        (pd.date_range("1960", "1975", freq="MS").strftime("%d-%b-%y"), "century"),
        (["13/01/2021", "01/14/2021"], "in one format"),
        (["Mar-21", "Apr-21"], "dates with a year.*'Mar-21'"),
        (["2021-03-01", "Total"], "'Total'"),
        ([DAYS[0], "2021-03-01"], "all numbers, all dates or all durations"),
        ([DAYS[0], ZONED[0]], "Some of the times have a time zone"),
        (["2021-03-01 10:00", "2021-03-01 11:00+01:00"], "Some of the times have"),
        (["2021-03-01T10:00Z", "2021-03-02"], "Some of the times have"),
        (["2024-01-01 00:00 UTC+0100"], "sign of the offset"),
        (["1 Jan 2024 00:00 GMT-5"], "sign of the offset"),
        (DAYS.strftime("%d%m%Y"), "date codes"),
        (DAYS.strftime("%m%d%Y").astype(int), "date codes"),
        (DAYS.strftime("%y%m%d").astype(int), "date codes"),
        (WEEKS.strftime("%G%V").astype(int), "date codes"),
        (WEEKS.strftime("%Y%j").astype(int), "date codes"),
        (QUARTERS.strftime("%Y%q").astype(int), "date codes"),
        (pd.date_range("1999-12", periods=90).strftime("%y%m%d"), "date codes"),
        (HOURS.strftime("%Y%m%d%H").astype(int) + 1, "2021031224 is not"),
        ([*DAYS.strftime("%Y%m%d").astype(int), 20210230], "20210230 is not"),
        ([*MONTHS.strftime("%Y%m").astype(int), -1], "-1 is not"),
        ([1.0, np.inf], "infinite"),
    ],
)
def test_ambiguous_or_invalid_times_raise(cells, message):
    with pytest.raises(ValueError, match=message):
        parse_times(np.array(cells, dtype=object))


@pytest.mark.parametrize(
    "names",
    [
        ["a", "b"],
        ["May", "June"],
        ["0001", "0002"],
        ["sample_2024"],
        ["T2024"],
        ["2012.11", "1999.75", "2004.5"],
        ["1001-1"],
        ["{0}", "%Y", ""],
        [True, False],
    ],
)
def test_names_are_no_times(names):
    assert infer_time_kind(pd.Index(names)) is None


@pytest.mark.parametrize(
    "times",
    [
        [f"{2019 + month // 12}.{month % 12 + 1:02}" for month in range(30)],
        [2019 + month // 12 + (month % 12 + 1) / 100 for month in range(30)],
        [2019 + quarter // 4 + (quarter % 4 + 1) / 10 for quarter in range(9)],
        [100 * (minute // 60) + minute % 60 for minute in range(570, 700, 5)],
        [f"{minute // 60:02}{minute % 60:02}" for minute in range(0, 1440, 30)],
    ],
)
def test_decimal_and_hhmm_codes_raise(times):
    with pytest.raises(ValueError, match=r"codes or times of day.*to_datetime"):
        parse_times(np.array(times))


@pytest.mark.parametrize(
    "times",
    [
        2019 + np.arange(30) / 4,
        2019 + np.arange(30) / 10,
        2019.5 + np.arange(30),
        (2019 + np.arange(1, 30) / 12).round(2),
        np.arange(0, 2400, 100),
        np.arange(0, 2400, 50),
        np.r_[:60, 100:160],
    ],
)
def test_decimal_years_and_counters_stay_numbers(times):
    assert_array_equal(parse_times(times).values, times)

"""Times become steps, which mean the same in fit and in every later call."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.tseries.holiday import USFederalHolidayCalendar
from support.row_reader import RowReader

from sklearn_tsot._lsot.summary import format_duration

N = 600
RNG = np.random.default_rng(0)
HOURS = pd.date_range("2024-03-01", periods=N, freq="h")
WEEKDAYS = pd.bdate_range("2022-01-03", periods=N)
HOLIDAYS = USFederalHolidayCalendar().holidays("2022", "2026")
TRADING_DAYS = pd.bdate_range("2022-01-03", periods=N, freq="C", holidays=HOLIDAYS)


def make_sessions(days, *times, zone=None):
    offsets = pd.to_timedelta([f"{time}:00" for time in times]).to_numpy()
    stamps = (days.to_numpy()[:, None] + offsets).ravel()[:N]
    return pd.DatetimeIndex(stamps).tz_localize(zone)


BARS = [f"{hour}:30" for hour in range(9, 16)]
ALL_WEEK = pd.date_range("2024-01-01", periods=2 * N, freq="h")
REGULAR = {
    "hours": HOURS,
    "months": pd.date_range("1970", periods=N, freq="MS"),
    "daylight saving": pd.date_range("2024", periods=N, tz="Europe/Zurich"),
    "jitter": HOURS + pd.to_timedelta(RNG.uniform(-5, 5, N), "min"),
    "a drifting logger": HOURS + pd.to_timedelta(RNG.normal(0, 60, N).cumsum(), "s"),
    "nanoseconds since 1700": pd.date_range(
        "1700", periods=N // 2, freq="YS", unit="ns"
    ),
    "business days": WEEKDAYS,
    "zoned business days": WEEKDAYS.tz_localize("Europe/Zurich"),
    "Sunday to Thursday": WEEKDAYS - pd.Timedelta(days=1),
    "trading days": TRADING_DAYS,
    "business hours": pd.date_range("2024-01-01 09:00", periods=N, freq="bh"),
    "trading hours": make_sessions(TRADING_DAYS, *BARS, zone="America/New_York"),
    "a lunch break": make_sessions(
        WEEKDAYS, "9:00", "10:00", "11:00", "14:00", "15:00"
    ),
    "24-hour weekdays": ALL_WEEK[ALL_WEEK.day_of_week < 5][:N],
    "an early close": make_sessions(TRADING_DAYS, *BARS).delete([74, 75, 76]),
}


def make_table(times):
    return pd.DataFrame({"when": times, "x": 0.0})


def fit_reader(times):
    reader = RowReader("when")
    return reader, reader.fit(make_table(times))


@pytest.mark.parametrize("times", REGULAR.values(), ids=REGULAR)
def test_regular_rows_are_consecutive_steps(times):
    expected, split = np.arange(len(times)), 2 * len(times) // 3
    assert_array_equal(fit_reader(times)[1].steps, expected)

    reader, _ = fit_reader(times[20:split])
    assert_array_equal(reader.read(make_table(times)).steps, expected - 20)
    assert_array_equal(
        reader.read(make_table(times[split:])).steps, expected[split:] - 20
    )
    assert_array_equal(reader.read(make_table(times[50:90:7])).steps, expected[30:70:7])
    for row in range(split, split + 60):
        assert reader.update(make_table(times[row : row + 1])).steps == [row - 20]
    assert reader.read(make_table(times[[split + 50]])).steps == [split + 30]


@pytest.mark.parametrize("name", ["hours", "months", "business days", "business hours"])
def test_held_out_rows_are_gaps(name, rng):
    times, is_kept = REGULAR[name], rng.uniform(size=N) < 0.7
    is_kept[0] = True
    reader, rows = fit_reader(times[is_kept])
    assert_array_equal(rows.steps, np.flatnonzero(is_kept))
    assert_array_equal(
        reader.read(make_table(times[~is_kept])).steps, np.flatnonzero(~is_kept)
    )


def test_middle_fold_counts_from_preceding_row():
    reader, _ = fit_reader(TRADING_DAYS.delete(range(200, 400)))
    assert_array_equal(
        reader.read(make_table(TRADING_DAYS[200:400])).steps, range(200, 400)
    )


def test_row_on_inferred_holiday_is_between_neighbors():
    reader, _ = fit_reader(TRADING_DAYS.delete(101))
    assert_array_equal(
        reader.read(make_table(TRADING_DAYS[100:103])).steps, [100, 100.5, 101]
    )


def test_nights_are_inferred_from_one_week():
    minutes = [f"9:{minute}" for minute in range(10, 60)]
    times = make_sessions(WEEKDAYS[2:8], *minutes)
    assert_array_equal(fit_reader(times)[1].steps, range(300))


@pytest.mark.parametrize("fraction", [0.02, 0.3, 0.8])
@pytest.mark.parametrize(("n_rows", "freq"), [(30, "D"), (100, "h"), (5000, "min")])
def test_missing_rows_make_no_calendar(rng, fraction, n_rows, freq):
    times = pd.date_range("2024", periods=n_rows, freq=freq)
    for _ in range(10):
        assert not fit_reader(times[rng.uniform(size=n_rows) > fraction])[
            0
        ].grid.calendar


@pytest.mark.parametrize(
    ("hours", "step"),
    [
        (["1:00", "9:00"], 8),
        (["2:00", "9:00"], 8),
        (["4:30", "9:00"], 6),
        (["9:00", "23:00"], 12),
        (["1:00", "3:00", "9:00"], 2),
        (["0:00", "7:00", "12:00"], 6),
    ],
    ids=str,
)
def test_fixed_hours_are_on_a_grid_that_divides_the_day(hours, step):
    times = make_sessions(pd.date_range("2024", periods=N), *hours).delete([50, 301])
    reader, rows = fit_reader(times[:400])
    assert rows.grid.step == np.timedelta64(step, "h")
    expected = np.round((times - times[0]) / rows.grid.step)
    assert_array_equal(rows.steps, expected[:400])
    assert_array_equal(reader.read(make_table(times[400:])).steps, expected[400:])


def test_short_daily_pause_is_a_gap():
    is_kept = HOURS.hour != 2
    assert_array_equal(fit_reader(HOURS[is_kept])[1].steps, np.flatnonzero(is_kept))


@pytest.mark.parametrize(
    "gaps",
    [
        RNG.uniform(0.9, 1.1, N),
        1 + 0.1 * np.sin(np.arange(N) / 30),
        RNG.exponential(size=N),
    ],
)
def test_uneven_times_are_not_rounded(gaps):
    times = gaps.cumsum()
    reader, rows = fit_reader(times[:400])
    assert not rows.grid.is_regular
    expected = (times - times[0]) / rows.grid.step
    assert_allclose(reader.read(make_table(times)).steps, expected, atol=1e-9)


def test_updates_take_bounded_memory():
    reader, sizes = fit_reader(np.arange(100))[0], []
    for start in range(100, 10_000, 2000):
        reader.update(make_table(np.arange(start, start + 2000)))
        sizes.append(len(pickle.dumps(reader.grid)))
    assert sizes[-1] == pytest.approx(sizes[0], rel=0.01)


ZONED = HOURS.tz_localize("UTC").tz_convert("Asia/Tokyo")


@pytest.mark.parametrize(
    ("training", "later", "message"),
    [
        (ZONED, ZONED.tz_localize(None), "X has the time zone None, .* has Asia/Tokyo"),
        (HOURS, ZONED, "X has the time zone Asia/Tokyo, .* has None"),
        (HOURS.tz_localize("UTC"), HOURS, "X has the time zone None, .* has UTC"),
        (HOURS, pd.date_range("2024-04", periods=9), "rate.*24 of their steps"),
        (HOURS, pd.bdate_range("2024-04", periods=30), "rate.*24 of their steps"),
        (HOURS, pd.date_range("2024-04", periods=50, freq="min"), "sampling rate"),
        (WEEKDAYS, pd.date_range("2025", periods=30), "business days or hours"),
        (HOURS, np.arange(5), "training data are datetime64"),
    ],
)
def test_incomparable_times_raise(training, later, message):
    with pytest.raises(ValueError, match=message):
        fit_reader(training)[0].read(make_table(later))


def test_uneven_grid_accepts_slower_rate(rng):
    reader, _ = fit_reader(rng.uniform(0.5, 1.5, N).cumsum())
    steps = reader.read(make_table(1000 + 2.0 * np.arange(9))).steps
    assert_allclose(np.diff(steps), 2 / reader.grid.step)


def test_steps_are_independent_of_later_zone():
    reader, _ = fit_reader(ZONED.tz_convert("UTC"))
    assert_array_equal(reader.read(make_table(ZONED[5:9])).steps, range(5, 9))


@pytest.mark.parametrize(
    "zone", ["America/New_York", "Europe/London", "Australia/Sydney"]
)
@pytest.mark.parametrize("start", ["2024-01-08", "2024-08-05"])
def test_business_hours_follow_offset_change_after_fit(zone, start):
    times = make_sessions(pd.bdate_range(start, periods=100), *BARS, zone=zone)
    reader, rows = fit_reader(times[:210].astype(str))
    assert times[209].utcoffset() == times[0].utcoffset() != times[-1].utcoffset()
    assert_array_equal(rows.steps, range(210))
    for later in (times[210:].astype(str), times[210:]):
        assert_array_equal(reader.read(make_table(later)).steps, range(210, N))


@pytest.mark.parametrize("holidays", [[410], [402, 403, 500]])
def test_first_holiday_after_fit_takes_no_step(holidays):
    times = WEEKDAYS.delete(holidays)
    later = fit_reader(times[:400])[0].read(make_table(times[400:]))
    assert_array_equal(later.steps, range(400, len(times)))


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (
            [100 * year + week for year in (2010, 2011) for week in range(1, 53)],
            "codes",
        ),
        (
            pd.date_range("2024-01-01 22:00", periods=32, freq="15min").strftime(
                "%H:%M"
            ),
            "midnight",
        ),
        (HOURS.strftime("%Y-%m-%d %H:%M UTC+0100"), "time_column='when'.*sign"),
        ([*HOURS[:5].astype(str), *ZONED[5:9].astype(str)], "others have none"),
    ],
)
def test_ambiguous_times_raise(times, message):
    with pytest.raises(ValueError, match=message):
        fit_reader(times)


@pytest.mark.parametrize("lag", ["6m", "6M", "-2 m", "1.5m", "P6M", "P1Y2M"])
@pytest.mark.parametrize("freq", ["MS", "min"])
def test_minutes_or_months_raise(lag, freq):
    reader, _ = fit_reader(pd.date_range("2000", periods=9, freq=freq))
    with pytest.raises(ValueError, match=r"max_lag must be .* minutes or months"):
        reader.grid.convert_lag(lag, "max_lag")


@pytest.mark.parametrize("lag", ["30min", "-10s", "6ms", datetime.timedelta(seconds=1)])
def test_duration_below_one_step_raises(lag):
    with pytest.raises(ValueError, match=r"min_lag must be .* step of 3,600 seconds"):
        fit_reader(HOURS)[0].grid.convert_lag(lag, "min_lag")


@pytest.mark.parametrize(
    ("lag", "steps"),
    [
        (7, 7),
        ("3h", 3),
        ("-90 min", -1),
        ("2 days", 48),
        ("PT4H", 4),
        ("1h59m", 2),
        ("0h", 0),
        (datetime.timedelta(hours=5), 5),
        (np.timedelta64(610, "m"), 10),
    ],
)
def test_convert_lag_from_duration(lag, steps):
    assert fit_reader(HOURS)[0].grid.convert_lag(lag, "max_lag") == steps


@pytest.mark.parametrize("lag", ["3", "long", "NaT", 2.5, None, np.timedelta64(1, "M")])
def test_lag_without_fixed_length_raises(lag):
    with pytest.raises(ValueError, match="max_lag must be an integer or a duration"):
        fit_reader(HOURS)[0].grid.convert_lag(lag, "max_lag")


@pytest.mark.parametrize(
    ("times", "steps", "text"),
    [
        (pd.date_range("2024", periods=9, freq="min"), 52, "52 minutes"),
        (pd.date_range("2024", periods=9, freq="min"), 1440, "24 hours"),
        (pd.date_range("2024", periods=9, freq="20ms"), 3, "60 milliseconds"),
        (HOURS, 1, "1 hour"),
        (HOURS, 0.25, "0.25 hours"),
        (REGULAR["daylight saving"], 3, "3 days"),
        (REGULAR["months"], 4, "4 months"),
        (pd.date_range("2024", periods=9, freq="QS"), 2, "6 months"),
        (REGULAR["nanoseconds since 1700"], 11, "11 years"),
        (WEEKDAYS, 4, "4 business days"),
        (REGULAR["business hours"], 120, "120 business hours"),
        (np.arange(9) / 2, 5, "2.5 time units"),
    ],
)
def test_format_duration_uses_input_units(times, steps, text):
    assert format_duration(fit_reader(times)[0].grid, steps) == text

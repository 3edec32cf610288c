"""Nights, weekends and holidays take no steps, and nothing else is a closure."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.tseries.holiday import USFederalHolidayCalendar

from sklearn_tsot._input.business_calendar import infer_business_calendar
from sklearn_tsot._input.datetimes import compute_elapsed, parse_times
from sklearn_tsot._input.sampling_step import compute_gaps

WEEKDAYS = pd.bdate_range("2022-01-03", periods=300)
HOLIDAYS = USFederalHolidayCalendar().holidays("2022", "2024")
TRADING_DAYS = WEEKDAYS.difference(HOLIDAYS)
HOURS = pd.date_range("2024-01-01", periods=1200, freq="h")


def at_hours(days, *hours):
    offsets = pd.to_timedelta(hours, "h").to_numpy()
    return pd.DatetimeIndex((days.to_numpy()[:, None] + offsets).ravel())


def infer(index):
    times = parse_times(index)
    gaps = compute_gaps(times.values, np.array([len(index)]))
    return infer_business_calendar(times, times.values[0], gaps)


def count_steps(training, later):
    origin = parse_times(training).values[0]
    seconds = compute_elapsed(parse_times(later).to_local_time(), origin)
    positions = (calendar := infer(training)).compute_positions(seconds)
    return calendar.count_steps(positions[:-1], positions[1:])


MARKET = at_hours(TRADING_DAYS, *np.arange(9.5, 16)).tz_localize("America/New_York")
BUSINESS_TIMES = {
    "business days": pd.DatetimeIndex(WEEKDAYS, freq=None),
    "Sunday to Thursday": WEEKDAYS - pd.Timedelta(days=1),
    "trading days": TRADING_DAYS,
    "zoned market hours": MARKET,
    "market hours as text with offsets": MARKET.astype(str),
    "lunch break": at_hours(WEEKDAYS, 9, 10, 11, 14, 15),
    "weekdays around the clock": HOURS[HOURS.day_of_week < 5],
}


@pytest.mark.parametrize("index", BUSINESS_TIMES.values(), ids=BUSINESS_TIMES)
def test_each_row_is_one_step_in_and_after_the_training_times(index):
    assert_allclose(count_steps(index[: len(index) // 7], index), 1)


def test_first_holiday_after_the_training_times_takes_no_step():
    training = TRADING_DAYS[(TRADING_DAYS > "2022-03") & (TRADING_DAYS < "2022-05-20")]
    assert_allclose(count_steps(training, TRADING_DAYS), 1)


@pytest.mark.parametrize("freq", ["B", "bh"])
def test_index_freq_gives_the_calendar_of_three_rows(freq):
    index = pd.date_range("2024-01-01 09:00", periods=200, freq=freq)
    assert_allclose(count_steps(index[:3], index), 1)


def test_one_weekend_and_a_few_nights_are_closures():
    for index in WEEKDAYS[:10][np.arange(10)], at_hours(WEEKDAYS[2:8], *range(9, 17)):
        assert_allclose(count_steps(index, index), 1)


@pytest.mark.parametrize(
    "hours", [(1, 9), (9, 10), (6, 12, 18), (0, 8), (1, 3, 9), (7, 8, 12, 13)], ids=str
)
def test_readings_at_fixed_hours_are_not_business_hours(hours):
    assert infer(at_hours(pd.date_range("2024", periods=200), *hours)) is None


def test_short_daily_pause_is_no_closure():
    assert infer(HOURS[HOURS.hour != 2]) is None


@pytest.mark.parametrize("fraction", [0.02, 0.3, 0.5])
@pytest.mark.parametrize(("n_rows", "freq"), [(30, "D"), (100, "h"), (5000, "min")])
def test_randomly_absent_rows_give_no_calendar(rng, fraction, n_rows, freq):
    index = pd.date_range("2024", periods=n_rows, freq=freq)
    samples = [index[rng.uniform(size=n_rows) > fraction] for _ in range(40)]
    assert sum(infer(sample) is not None for sample in samples) <= 1

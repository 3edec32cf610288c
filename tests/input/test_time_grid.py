"""Absent rows become missing steps, and nothing else does."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from sklearn_tsot.metrics import soft_dtw
from sklearn_tsot.preprocessing import SeriesScaler, split_series


def place_values(times, values=None):
    """Return the series that a long table, newest row first, has at `times`."""
    values = np.arange(len(times)) if values is None else values
    table = pd.DataFrame({"id": 0, "time": times, "value": values})[::-1]
    return split_series(table, id_column="id", time_column="time")[0][0]


HOURS = pd.date_range("2024-03-28", periods=24 * 30, freq="h", tz="Europe/Paris")
DAYS = pd.date_range("2024-01-10", periods=60)
WEEKDAYS = pd.bdate_range("2024-01-01", periods=60)
GRIDS = {
    "integers": np.arange(0, 600, 10),
    "tenths": np.arange(60) / 10,
    "beyond float32": np.arange(60) * 1e-50,
    "decimals": np.array([Decimal(step) / 4 for step in range(60)]),
    "jitter": np.arange(60) + np.random.default_rng(0).uniform(-0.08, 0.08, 60),
    "epoch nanoseconds": 1_700_000_000 * 10**9 + np.arange(60),
    "hours": HOURS,
    "daylight saving": pd.date_range("2024-03-10", periods=60, tz="Europe/Paris"),
    "months": pd.date_range("2020-01-01", periods=60, freq="MS"),
    "periods": pd.period_range("2000Q1", periods=60, freq="Q"),
    "dates as digits": DAYS.strftime("%Y%m%d").astype(int),
    "dates as text": DAYS.strftime("%d/%m/%Y"),
    "two-digit years": pd.date_range("1974", periods=60, freq="MS").strftime(
        "%d-%b-%y"
    ),
    "durations": pd.to_timedelta(np.arange(60) * 20, "ms"),
}


@pytest.mark.parametrize("times", GRIDS.values(), ids=GRIDS)
def test_absent_row_is_missing_step(times):
    expected = np.arange(len(times), dtype=float)
    assert_array_equal(place_values(times), expected)
    expected[[3, 20, 21, 22, 23, 24, 25, 26, 27, 28, 40]] = np.nan
    mask = ~np.isnan(expected)
    assert_array_equal(place_values(times[mask], expected[mask]), expected)


def test_half_of_the_rows_absent(rng):
    mask = np.r_[True, rng.random(198) < 0.5, True]
    assert_array_equal(np.isnan(place_values(np.flatnonzero(mask))), ~mask)


OFFICE_HOURS = HOURS[(HOURS.hour >= 9) & (HOURS.hour < 17) & (HOURS.dayofweek < 5)]
WITHOUT_GAPS = {
    "business days with a holiday": WEEKDAYS.delete(22),
    "two working weeks": WEEKDAYS[:10],
    "three weeks of six days": DAYS[DAYS.dayofweek < 6][:18],
    "business hours": OFFICE_HOURS,
    "business hours of one week": OFFICE_HOURS[:40],
    "business hours as text with offsets": OFFICE_HOURS.astype(str),
    "events": np.random.default_rng(0).exponential(size=300).cumsum(),
    "events on whole seconds": np.unique(
        np.random.default_rng(0).integers(5000, size=90)
    ),
}


@pytest.mark.parametrize("times", WITHOUT_GAPS.values(), ids=WITHOUT_GAPS)
def test_closures_and_uneven_times_leave_no_gap(times):
    assert_array_equal(place_values(times), np.arange(len(times)))


@pytest.mark.parametrize("kind", ["business hours", "events"])
def test_long_outage_is_a_gap_without_a_plain_grid(kind):
    times = WITHOUT_GAPS[kind]
    mask = np.abs(np.linspace(-1, 1, len(times))) > 0.4
    assert np.count_nonzero(np.diff(np.isnan(place_values(times[mask])))) == 2


def test_business_days_stamped_at_different_hours():
    X = [
        pd.Series(np.arange(60.0), WEEKDAYS + pd.Timedelta(hours=hour)).sample(60)
        for hour in (1, 9, 17, 23)
    ]
    assert SeriesScaler().fit_transform(X).shape == (4, 60)


def test_index_freq_leaves_no_gap_in_a_short_series():
    series = pd.Series([1.0, 4, 2, 3], pd.bdate_range("2024-01-04", periods=4))
    assert SeriesScaler().fit_transform([series]).shape == (1, 4)


def test_gap_memory_is_bounded_by_the_rows():
    assert 100 < len(place_values(np.r_[:50, 10**15 : 10**15 + 50])) <= 1101


def test_each_series_has_its_own_step():
    table = pd.DataFrame(
        {"id": [*"aaaabbbb"], "time": [0, 1, 2, 4, 0, 60, 120, 180], "value": 1}
    )
    series, _ = split_series(table, id_column="id", time_column="time")
    assert [np.isnan(x).sum() for x in series] == [1, 0]


@pytest.mark.parametrize("as_text", [True, False])
@pytest.mark.parametrize(("start", "n_rows"), [("22:00", 32), ("06:00", 96)])
def test_times_of_day_across_midnight_raise(start, n_rows, as_text):
    times = pd.date_range(f"2024-01-01 {start}", periods=n_rows, freq="15min")
    cells = times.strftime("%H:%M") if as_text else times.time
    table = pd.DataFrame({"id": "night", "at": cells, "value": np.sin(range(n_rows))})
    with pytest.raises(ValueError, match=r"'night' .* may cross midnight"):
        split_series(table, id_column="id", time_column="at")
    evening = pd.concat([table[:8], table[:8].assign(id="other")]).sort_values("at")
    series, _ = split_series(evening, id_column="id", time_column="at")
    assert_array_equal(series, [np.sin(range(8))] * 2)


def test_naive_and_zoned_series_do_not_mix():
    zoned = pd.Series(np.sin(range(9)), HOURS[:9])
    with pytest.raises(ValueError, match="Some of the times have a time zone"):
        SeriesScaler().fit([zoned, zoned.tz_localize(None)])
    assert soft_dtw(zoned, zoned.tz_convert("Asia/Tokyo"), gamma=0) == 0

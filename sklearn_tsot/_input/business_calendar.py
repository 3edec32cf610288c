"""Business days and hours: a time axis without nights, weekends and holidays.

A slot is a time of the week on which the sampling step can land. A position counts the
open slots since the calendar's start.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sklearn_tsot._input.datetimes import Times, compute_elapsed
from sklearn_tsot._input.sampling_step import (
    MIN_ON_GRID_FRACTION,
    compute_gaps,
    infer_common_step,
    is_off_grid,
)
from sklearn_tsot._utils.typing import FloatArray, IndexArray

HOUR, DAY = 3600, 86400
# A shorter daily pause is an instrument's, and the process goes on meanwhile.
MIN_NIGHT = 6 * HOUR
# Coarser readings are a sampling schedule, and not business hours.
MAX_BUSINESS_STEP = 2 * HOUR
# A closure must recur this often, and be this improbable among randomly absent rows.
MIN_REPEATS, CLOSURE_P_VALUE = 3, 0.01
# A free Sunday or weekend is one hypothesis, stated in advance, so it needs less.
WEEKEND_P_VALUE = 0.05
# Holidays interrupt at most this fraction of the days within a working week, and none
# is longer than a week with its two weekends. Anything more is missing data.
MAX_HOLIDAY_FRACTION, MAX_HOLIDAY = 0.06, 9 * DAY
# The rows from which a calendar is inferred: two months of a market's seconds.
MAX_ROWS = 2**20

_MONDAY = np.datetime64("1970-01-05", "s")
_BUSINESS_OFFSETS = (pd.offsets.BusinessDay, pd.offsets.BusinessHour)


class BusinessCalendar(NamedTuple):
    """The open slots of a period. Times are local, in seconds since an origin."""

    start: float  # a slot that opens a period
    step: float  # the seconds in a slot
    period: int  # the slots in a week or a day
    closures: IndexArray  # the open slots on both sides of each closure
    holidays: bool  # whether a short absence that spans a night is a closure too

    def compute_positions(self, seconds: FloatArray) -> FloatArray:
        """Return times in open slots. A closure is one step; a time in it, a part."""
        last_open, n_open = self._count_open_slots()
        periods, slots = np.divmod((seconds - self.start) / self.step, self.period)
        knots = np.r_[0, np.c_[last_open, last_open + 1].ravel()]
        return periods * n_open + np.interp(
            slots, np.r_[0, self.closures.ravel()], knots
        )

    def count_steps(self, before: FloatArray, after: FloatArray) -> FloatArray:
        """Return the steps between pairs of positions, where a holiday takes none."""
        gaps = after - before
        if not self.holidays:
            return gaps
        n_steps = gaps.round()
        open_fraction = self._count_open_slots()[1] / self.period
        is_short = n_steps - 1 <= open_fraction * MAX_HOLIDAY / self.step
        is_overnight = self._spans_closure(before, after) | (n_steps > DAY / self.step)
        return np.where((n_steps > 1) & is_short & is_overnight, 1, gaps)

    def list_open_times(self, after: float, n_slots: int) -> FloatArray:
        """Return the times of the `n_slots` open slots that follow a time."""
        is_open = np.ones(self.period, bool)
        for before, next_open in self.closures:
            is_open[before + 1 : next_open] = False
        open_slots = np.flatnonzero(is_open)
        first = round(self.compute_positions(np.array([after]))[0]) + 1
        periods, ranks = np.divmod(first + np.arange(n_slots), len(open_slots))
        return self.start + (periods * self.period + open_slots[ranks]) * self.step

    def _count_open_slots(self) -> tuple[IndexArray, int]:
        """Return the position before each closure, and the open slots in a period."""
        before, after = self.closures.T
        n_closed = after - before - 1
        last_open = before - (np.cumsum(n_closed) - n_closed)
        return last_open, int(last_open[-1]) + 1

    def _spans_closure(
        self, before: FloatArray, after: FloatArray
    ) -> NDArray[np.bool_]:
        last_open, n_open = self._count_open_slots()
        periods, slots = np.divmod(np.round([before, after]), n_open)
        n_passed = periods * len(last_open) + np.searchsorted(last_open, slots)
        return n_passed[1] > n_passed[0]


def infer_business_calendar(
    times: Times, origin: Any, gaps: FloatArray
) -> BusinessCalendar | None:
    """Return the calendar of `times.freq`, else the one that the times follow, if any.

    The times are sorted within each series, and `gaps` is from `compute_gaps`.
    """
    if times.values.dtype.kind != "M":
        return None
    if isinstance(times.freq, _BUSINESS_OFFSETS) and times.freq.n in (1, -1):
        start, span = times.to_local_time().min(), pd.Timedelta(weeks=4 * MIN_REPEATS)
        local = pd.date_range(start, start + span, freq=times.freq.base).to_numpy()
        gaps = compute_gaps(local, np.array([len(local)]))
    elif np.fmax.reduce(gaps) >= MIN_NIGHT:
        local, gaps = times.take(slice(MAX_ROWS)).to_local_time(), gaps[:MAX_ROWS]
    else:
        return None
    step, same_series = infer_common_step(gaps), ~np.isnan(gaps[1:])
    per_day = round(DAY / step)
    if not 1 <= per_day <= DAY or abs(DAY / step / per_day - 1) > 0.01:
        return None
    step = DAY / per_day
    # Slot 0 is the first of a Monday, in phase with the first time.
    phase = compute_elapsed(local[:1], _MONDAY)[0] % step
    exact = (compute_elapsed(local, _MONDAY) - phase) / step
    if np.mean(is_off_grid(exact)) > 1 - MIN_ON_GRID_FRACTION:
        return None
    slots = exact.round().astype(np.int64)
    gap_rows = np.flatnonzero(same_series & (np.diff(slots) > 1))
    if not len(gap_rows):
        return None
    before, after = slots[gap_rows], slots[gap_rows + 1]
    gap_fraction = len(gap_rows) / np.count_nonzero(same_series)
    is_used = np.bincount(slots % (7 * per_day), minlength=7 * per_day) > 0
    closures = _find_closures(is_used.reshape(7, -1), before, after, gap_fraction)
    if not len(closures):
        return None

    # Counted from the end of a closure, none wraps around the period.
    first = int(closures[-1, 1]) - len(is_used)
    calendar = BusinessCalendar(
        first * step, step, len(is_used), closures - first, True
    )
    ends = calendar.compute_positions(np.array([before, after]) * step)
    n_interruptions = np.count_nonzero(~calendar._spans_closure(*ends))
    n_days = (np.count_nonzero(same_series) - len(gap_rows)) / per_day
    n_series = np.count_nonzero(~same_series) + 1
    start = calendar.start + phase + compute_elapsed(np.array([_MONDAY]), origin)[0]
    return calendar._replace(
        start=float(start),
        holidays=bool(n_interruptions <= max(MAX_HOLIDAY_FRACTION * n_days, n_series)),
    )


def _find_closures(
    is_used: NDArray[np.bool_], before: NDArray, after: NDArray, gap_fraction: float
) -> IndexArray:
    """Return the open slots around each closure of the week.

    `is_used` has a row for each weekday. `before` and `after` are the slots around
    each gap, which make up `gap_fraction` of the intervals between rows.
    """
    per_day = is_used.shape[1]
    is_used_daily = is_used.sum(axis=0) > 0
    # In a session, unlike in a schedule of readings, most slots follow one another.
    is_session = np.mean(np.roll(is_used_daily, 1)[is_used_daily]) > 0.5
    has_business_hours = is_session and DAY / per_day <= MAX_BUSINESS_STEP
    min_length = MIN_NIGHT * per_day / DAY if has_business_hours else per_day

    def find_closed_slots(is_used: NDArray[np.bool_], n_repeats: int) -> NDArray:
        is_closed, period = np.zeros(len(is_used), bool), len(is_used)
        bounds = _find_runs(~is_used)
        lengths = bounds[:, 1] - bounds[:, 0] - 1
        keep = period * gap_fraction ** (n_repeats * lengths) < CLOSURE_P_VALUE
        if not has_business_hours:
            keep &= lengths >= min_length
        if n_repeats >= MIN_REPEATS and (lengths[keep] >= min_length).any():
            for last_open, next_open in bounds[keep]:
                is_closed[np.arange(last_open + 1, next_open) % period] = True
        return is_closed

    weeks = np.array([before, after]) // is_used.size
    n_weeks = min(len(np.unique(weeks)) - 1, len(before))
    is_closed = find_closed_slots(is_used.ravel(), n_weeks)
    if not is_closed.any():
        # A record of a few days may still show its nights, and a weekend.
        days = np.array([before, after]) // per_day
        n_days = min(len(np.unique(days)) - 1, len(before))
        n_nights = max(n_days, int(np.sum(days[1] > days[0])))
        is_closed = np.tile(find_closed_slots(is_used_daily, n_nights), 7)
        n_free_days = 0 if is_used[6].any() else 1 if is_used[5].any() else 2
        n_slots = n_free_days * per_day
        n_weekends = np.count_nonzero(weeks[1] > weeks[0])
        if gap_fraction ** (n_slots * n_weekends) < WEEKEND_P_VALUE:
            is_closed[-n_slots:] = True
    return _find_runs(is_closed)


def _find_runs(mask: NDArray[np.bool_]) -> IndexArray:
    """Return the indices on both sides of each run of True in a cyclic mask."""
    outside = np.flatnonzero(~mask)
    bounds = np.column_stack([outside, np.r_[outside[1:], outside[0] + len(mask)]])
    return bounds[bounds[:, 1] - bounds[:, 0] > 1]

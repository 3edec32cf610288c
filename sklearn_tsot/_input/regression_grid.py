"""The sampling grid on which LS-OT counts lags.

A time's position is its exact distance from the origin, in steps of business time. Its
step is its distance from the first row of its run, rounded if the grid is regular.
"""

import datetime
import math
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from sklearn_tsot._input.arrays import compute_offsets
from sklearn_tsot._input.business_calendar import (
    BusinessCalendar,
    infer_business_calendar,
)
from sklearn_tsot._input.datetimes import (
    ONE_SECOND,
    Times,
    check_comparable,
    compute_elapsed,
)
from sklearn_tsot._input.sampling_step import (
    GRID_TOLERANCE,
    MIN_ON_GRID_FRACTION,
    compute_gaps,
    infer_common_step,
    is_off_grid,
    is_whole,
)
from sklearn_tsot._utils.typing import FloatArray, IndexArray
from sklearn_tsot._utils.validation import check_parameter, is_integer

# Rows this far apart must also be on a regular grid, or a lag would seem to vary.
DRIFT_SPANS = (1, 2, 4, 8, 16, 32)
N_RECENT_ROWS = 1024
# The most readings in the period of a schedule, and the most steps: a day's half hours.
MAX_READINGS, MAX_PERIOD_STEPS = 8, 48
# Fewer even gaps than this are as likely to come from absent rows as from a new rate.
MIN_RATE_GAPS = 4
MAX_DAYLIGHT_SAVING = np.timedelta64(1, "h")

_NO_ROWS = np.empty((2, 0))
# pandas reads minutes in "6m", and in ISO 8601's "P6M" too.
_MINUTES_OR_MONTHS = re.compile(r"[-+]?\s*[\d.]+\s*m|[-+]?P[^T]*M.*", re.IGNORECASE)


class TimeGrid(NamedTuple):
    """The sampling step, and the rows seen so far. Field names are pickle keys.

    New rows count on from the seen row before them, so that clock drift or a holiday
    never shifts them against the seen rows.
    """

    step: float | np.timedelta64 | None = None  # None if the rows have no times
    is_regular: bool = True
    origin: Any = None  # a training time
    zone: str | None = None
    has_utc_offsets: bool = False  # then `zone` is only the earliest row's offset
    accepts_naive: bool = False  # as UTC; only migrated models do
    datetime_format: str | None = None
    calendar: dict[str, Any] | None = None  # the fields of a BusinessCalendar
    training: FloatArray = _NO_ROWS  # the positions and steps of the training rows
    run_offsets: IndexArray = np.zeros(1, np.intp)  # of each run in `training`
    # The same for the latest later rows of each run.
    recent: dict[int, FloatArray] = {}  # noqa: RUF012

    @property
    def step_length(self) -> float:
        """The step in seconds, unless the times are numbers."""
        step: Any = self.step
        return float(step / ONE_SECOND if isinstance(step, np.timedelta64) else step)

    def check_times(self, times: Times, name: str) -> None:
        """Raise unless `times` can be compared with the training times."""
        zone = None if self.accepts_naive and times.zone is None else self.zone
        origin = Times(np.array([self.origin]), np.ones(1, bool), zone)
        check_comparable(times, name, origin, "the training data")

    def compute_positions(self, times: Times) -> FloatArray:
        """Return the position of each time."""
        if self.calendar is None:
            return compute_elapsed(times.values, self.origin) / self.step_length
        local = times._replace(zone=self.zone, utc_offsets=None).to_local_time()
        if self.has_utc_offsets:
            # A row's own offset counts if it can be daylight saving, not another zone.
            own = times.to_local_time()
            local = np.where(np.abs(own - local) <= MAX_DAYLIGHT_SAVING, own, local)
        seconds = compute_elapsed(local, self.origin)
        return BusinessCalendar(**self.calendar).compute_positions(seconds)

    def place_training_rows(
        self, times: Times, runs: IndexArray
    ) -> tuple[FloatArray, Self]:
        """Return the steps of sorted rows, and a grid that has seen only these."""
        positions, counts = self.compute_positions(times), np.bincount(runs)
        offsets = compute_offsets(counts)
        is_exact = self.calendar is None and (positions == positions.round()).all()
        if is_exact or not self.is_regular:
            steps = positions - np.repeat(positions[offsets[:-1]], counts)
        else:
            gaps = np.concatenate([[0], self._count_gaps(positions)])
            gaps[offsets[:-1]] = 0
            if len(counts) == 1:
                steps = gaps.cumsum()
            else:
                steps = pd.Series(gaps).groupby(runs).cumsum().to_numpy(copy=True)
        training = np.array([positions, steps])
        return steps, self._replace(training=training, run_offsets=offsets)

    def place_later_rows(
        self, times: Times, runs: IndexArray
    ) -> tuple[FloatArray, Self]:
        """Return the steps of sorted rows, and a grid that has also seen these."""
        positions = self.compute_positions(times)
        steps, recent, new_gaps = np.empty(len(runs)), self.recent.copy(), []
        for run, rows in iter_runs(runs):
            new, seen = positions[rows], self.get_seen_rows(run)
            bounds = (part[0].searchsorted(new[[0, -1]]) for part in seen)
            nearby = [
                part[:, max(first - 1, 0) : last + 1]
                for part, (first, last) in zip(seen, bounds, strict=True)
            ]
            steps[rows], gaps = self._count_from_seen(np.hstack(nearby), new)
            new_gaps.append(gaps)
            latest = max((part[0, -1] for part in seen if part.size), default=-np.inf)
            start = max(new.searchsorted(latest, "right"), len(new) - N_RECENT_ROWS)
            appended = np.hstack([seen[1], [new[start:], steps[rows][start:]]])
            recent[run] = appended[:, -N_RECENT_ROWS:]
        self._check_rate(positions, np.concatenate(new_gaps))
        return steps, self._replace(recent=recent)

    def get_seen_rows(self, run: int) -> tuple[FloatArray, FloatArray]:
        """Return the positions and steps of a run's training rows and recent rows."""
        bounds = self.run_offsets[run : run + 2]
        training = self.training[:, slice(*bounds)] if len(bounds) == 2 else _NO_ROWS
        return training, self.recent.get(run, _NO_ROWS)

    def _count_gaps(self, positions: FloatArray) -> FloatArray:
        """Return the steps between consecutive positions."""
        if self.calendar is None:
            gaps = np.diff(positions)
        else:
            calendar = BusinessCalendar(**self.calendar)
            gaps = calendar.count_steps(positions[:-1], positions[1:])
        return np.where(is_whole(gaps), gaps.round(), gaps) if self.is_regular else gaps

    def _count_from_seen(
        self, seen: FloatArray, positions: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the steps of one run's rows, and the gap before each unseen one."""
        if np.array_equal(seen[0], positions):
            return seen[1], np.empty(0)
        if self.is_regular and seen.size and positions[0] > seen[0, -1]:
            extended = np.append(seen[0, -1], positions)
            return seen[1, -1] + self._count_gaps(extended).cumsum(), np.diff(extended)
        if not seen.size:
            seen = np.array([[positions[0]], [0]])
        elif positions[0] < seen[0, 0]:
            earlier = np.append(positions[positions < seen[0, 0]], seen[0, 0])
            start = seen[1, 0] - self._count_gaps(earlier).sum()
            seen = np.hstack([[[positions[0]], [start]], seen])
        merged = np.union1d(seen[0], positions)
        total = merged
        if self.is_regular:
            total = np.concatenate([[0], self._count_gaps(merged).cumsum()])
        before = seen[0].searchsorted(positions, side="right") - 1
        own, base = merged.searchsorted(positions), merged.searchsorted(seen[0])[before]
        steps = seen[1, before] + (total[own] - total[base])

        # A row within an inferred holiday must still precede the next seen row.
        if (inside := (own > base) & (before + 1 < seen.shape[1])).any():
            (start, first), (stop, last) = (seen[:, before[inside] + i] for i in (0, 1))
            fraction = (stop - positions[inside]) / (stop - start)
            limit = last - fraction * np.minimum(last - first, 1)
            steps[inside] = np.minimum(steps[inside], limit)
        return steps, np.diff(merged)[own[own > base] - 1]

    def _check_rate(self, positions: FloatArray, gaps: FloatArray) -> None:
        """Raise for rows outside the business hours, or evenly at another rate."""
        remedy = "Resample X to the times of the training rows, or fit on these rows."
        if self.calendar and is_off_grid(positions).mean() > 0.1:
            raise ValueError(
                "This model was fitted on business days or hours, but X has rows "
                f"outside them. {remedy}"
            )
        if len(gaps) < MIN_RATE_GAPS:
            return
        typical = np.median(gaps)
        # Weekends interrupt an even spacing on two days in seven.
        is_even = np.mean(np.abs(gaps / typical - 1) < 0.1) > 0.7
        # A model of uneven times has seen other spacings, and interpolates its inputs.
        is_slower = np.mean(gaps < (1.5 if self.is_regular else 4)) < 0.1
        is_faster = typical < 1 - GRID_TOLERANCE and self.is_regular
        if is_even and (is_slower or is_faster):
            raise ValueError(
                f"X has another sampling rate than the training rows: its rows are "
                f"{typical:.3g} of their steps apart. {remedy}"
            )

    def convert_lag(self, lag: Any, name: str) -> int:
        """Return a lag in whole steps, from steps, a timedelta or text such as "3h"."""
        if is_integer(lag):
            return int(lag)
        is_ambiguous = isinstance(lag, str) and _MINUTES_OR_MONTHS.fullmatch(
            lag.strip()
        )
        expected = "in 'min', 'D' or steps, since 'm' may mean minutes or months"
        check_parameter(not is_ambiguous, name, expected, lag)
        seconds = _convert_to_seconds(lag)
        expected = "an integer or a duration, such as '3h'"
        expected += ", or 'auto'" * (name == "max_lag")
        check_parameter(math.isfinite(seconds), name, expected, lag)
        is_dated = isinstance(self.step, np.timedelta64)
        check_parameter(is_dated, name, "a number of steps unless X has datetimes", lag)
        exact = seconds / self.step_length
        n_steps = math.trunc(exact + math.copysign(GRID_TOLERANCE, exact))
        expected = f"0 or at least one step of {self.step_length:,.9g} seconds"
        check_parameter(n_steps != 0 or seconds == 0, name, expected, lag)
        return n_steps


def infer_time_grid(times: Times, runs: IndexArray) -> TimeGrid:
    """Return the grid that times follow, which are sorted by run and then by time."""
    origin, gaps = times.values[0], compute_gaps(times.values, np.bincount(runs))
    calendar = infer_business_calendar(times, origin, gaps)
    gaps = gaps[~np.isnan(gaps)]
    step: Any = calendar.step if calendar else infer_common_step(gaps)
    is_regular = bool(calendar or (gaps == step).all() or _is_regular(gaps / step))
    if not is_regular and (scheduled := _infer_schedule_step(gaps[:N_RECENT_ROWS])):
        step, is_regular = scheduled, True
    if origin.dtype.kind in "mM":
        # Nanoseconds span only a few centuries.
        unit = np.timedelta64(1, "us" if step > 1 else "ns")
        step = round(step * (ONE_SECOND / unit)) * unit
    return TimeGrid(
        step,
        is_regular,
        origin,
        times.zone,
        has_utc_offsets=times.utc_offsets is not None,
        datetime_format=times.datetime_format,
        calendar=calendar._asdict() if calendar else None,
    )


def _infer_schedule_step(gaps: FloatArray) -> float | None:
    """Return the longest step that fits gaps which repeat, as at fixed hours."""
    for n_readings in range(2, min(MAX_READINGS, len(gaps) // MIN_RATE_GAPS) + 1):
        periods = np.convolve(gaps, np.ones(n_readings), "valid")
        period = np.median(periods)
        # An absent row breaks a few periods, and jitter changes each a little.
        if np.mean(np.abs(periods / period - 1) < 0.02) > 0.7:
            steps = period / np.arange(n_readings, MAX_PERIOD_STEPS + 1)
            return next((float(s) for s in steps if _is_regular(gaps / s)), None)
    return None


def _is_regular(gaps: FloatArray) -> bool:
    """Return True if gaps are whole steps, with rounding errors that do not add up."""
    if (mask := is_whole(gaps)).mean() < MIN_ON_GRID_FRACTION:
        return False
    drift = np.cumsum(np.where(mask, gaps - gaps.round(), 0))
    shifts = (drift[n:] - drift[:-n] for n in DRIFT_SPANS if n < len(drift))
    return np.ptp(drift) <= GRID_TOLERANCE or all(
        np.mean(np.abs(shift) <= GRID_TOLERANCE) >= MIN_ON_GRID_FRACTION
        for shift in shifts
    )


def _convert_to_seconds(lag: Any) -> float:
    """Return the length of a duration, or NaN if `lag` has no fixed length."""
    # Without a unit, pandas would read nanoseconds.
    if isinstance(lag, str) and (":" in lag or any(map(str.isalpha, lag))):
        try:
            lag = pd.Timedelta(lag)
        except ValueError:
            return math.nan
    if isinstance(lag, datetime.timedelta):
        return lag / datetime.timedelta(seconds=1)
    if isinstance(lag, np.timedelta64) and np.datetime_data(lag.dtype)[0] not in "YM":
        return float(lag / ONE_SECOND)
    return math.nan


def iter_runs(runs: IndexArray) -> Iterator[tuple[int, slice]]:
    """Yield the code and the rows of each run, from sorted codes."""
    starts = (np.flatnonzero(runs[1:] != runs[:-1]) + 1).tolist()
    for start, stop in pairwise([0, *starts, len(runs)]):
        yield int(runs[start]), slice(start, stop)

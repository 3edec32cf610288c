"""The past inputs that a model stores, from which later rows read their lags."""

from typing import NamedTuple

import numpy as np

from sklearn_tsot._input.regression_grid import N_RECENT_ROWS, iter_runs
from sklearn_tsot._lsot.preprocessing.time_scaling import (
    InputRecord,
    compute_scaled_times,
    forward_fill_speed,
)
from sklearn_tsot._utils.typing import FloatArray, IndexArray


class Lookback(NamedTuple):
    """The longest lag that a prediction reads, and its time axis."""

    max_lag: int
    speed_exponent: float

    def compute_times(self, record: InputRecord) -> FloatArray:
        """Return the scaled times of the rows of `record`."""
        return compute_scaled_times(record, self.max_lag, self.speed_exponent)

    def trim_record(self, record: InputRecord, first_row: int) -> InputRecord:
        """Return the rows of one run that predictions from `first_row` on read."""
        speed, times = forward_fill_speed(record), self.compute_times(record)
        start = max(int(times.searchsorted(times[first_row] - self.max_lag)) - 1, 0)
        rows = np.arange(start, len(times))
        if self.speed_exponent:
            # Scaled time stands still at speed 0, so two rows represent any stoppage.
            is_moving = np.convolve(speed[rows], np.ones(3))[1:-1] > 0
            rows = rows[is_moving | (rows >= first_row) | (rows == start)]
        trimmed = record.take(rows)
        trimmed.speed[0] = speed[start]
        return trimmed


class InputHistory(NamedTuple):
    """Each `InputRecord` as a tuple of arrays. The field order is a pickle format."""

    training: tuple  # the training rows, if they have times
    recent: dict[int, tuple]  # for each run, the last rows that `update` appended

    @classmethod
    def from_training(cls, record: InputRecord, has_times: bool) -> "InputHistory":
        """Return the history of the training `record`, which is empty without times."""
        return cls(tuple(record if has_times else record.take(np.arange(0))), {})

    def get_records(self, run: int) -> list[InputRecord]:
        """Return the training and the recent record of `run`, omitting empty ones."""
        training = InputRecord(*self.training)
        records = [training.take(slice(*training.runs.searchsorted([run, run + 1])))]
        records += [InputRecord(*self.recent[run])] if run in self.recent else []
        return [record for record in records if len(record.runs)]

    def get_last_step(self, run: int) -> float:
        """Return the step of the last stored row of `run`, or -1 if there is none."""
        return max((record.steps[-1] for record in self.get_records(run)), default=-1.0)

    def merge_into(
        self,
        record: InputRecord,
        lookback: Lookback,
        fill_missing: bool,
        runs: set[int] | None = None,
    ) -> tuple[InputRecord, IndexArray]:
        """Return `record` with the stored rows near it, and the indices of its own.

        A row of `record` replaces a stored row at the same time; with `fill_missing`,
        its NaNs do not. With `runs`, only those runs get stored rows.
        """
        records, indices, n_rows = [], [], 0
        for run, rows in iter_runs(record.runs):
            merged = new = record.take(rows)
            if (runs is None or run in runs) and (stored := self.get_records(run)):
                merged = _merge_run(new, stored, lookback, fill_missing)
            records.append(merged)
            indices.append(n_rows + merged.steps.searchsorted(new.steps))
            n_rows += len(merged.steps)
        return _concatenate(records), np.concatenate(indices)

    def append_rows(
        self, run: int, record: InputRecord, first_step: float, lookback: Lookback
    ) -> "InputHistory":
        """Return a copy with `record` among the recent rows of `run`.

        It retains what the rows from `first_step` on and the last N_RECENT_ROWS rows
        read, so that a `y` may arrive that many rows late.
        """
        if run in self.recent:
            record = _take_union([record, InputRecord(*self.recent[run])])
        first_row = int(record.steps.searchsorted(first_step))
        first_row = max(min(first_row, len(record.runs) - N_RECENT_ROWS), 0)
        trimmed = lookback.trim_record(record, first_row)
        return self._replace(recent=self.recent | {run: tuple(trimmed)})


def _concatenate(records: list[InputRecord]) -> InputRecord:
    if len(records) == 1:
        return records[0]
    return InputRecord(*map(np.concatenate, zip(*records, strict=True)))


def _take_union(records: list[InputRecord]) -> InputRecord:
    """Return one run's sorted rows, each from the first record that has its time."""
    record = _concatenate(records)
    return record.take(np.unique(record.steps, return_index=True)[1])


def _merge_run(
    new: InputRecord, stored: list[InputRecord], lookback: Lookback, fill_missing: bool
) -> InputRecord:
    """Return one run's `new` rows, with the `stored` rows that they may read."""
    span, first_stored_step = float(lookback.max_lag), stored[0].steps[0]
    while True:
        ends = new.steps[0] - span, new.steps[-1] + span + 1
        near = [old.take(slice(*old.steps.searchsorted(ends))) for old in stored[::-1]]
        merged = _take_union([new, *near])
        if not lookback.speed_exponent or ends[0] <= first_stored_step:
            break
        # The lower the speed, the more rows a lag spans.
        times = lookback.compute_times(merged)
        required = times[merged.steps.searchsorted(new.steps[0])] - lookback.max_lag
        if (times[~np.isnan(merged.speed)][:1] <= required).any():
            break
        span *= 4
    if fill_missing and np.isnan(new.values.sum(axis=1) + new.speed).any():
        old = _take_union([*near, new])
        values = np.where(np.isnan(merged.values), old.values, merged.values)
        speed = np.where(np.isnan(merged.speed), old.speed, merged.speed)
        merged = merged._replace(values=values, speed=speed)
    return merged

"""The scaled time axis on which lags are measured.

All runs are concatenated on it. With a speed, scaled time is the integral of the rate
``speed**exponent``. A delay that is proportional to ``speed**-exponent`` is then
time-invariant, and so is the impulse response.
"""

from typing import NamedTuple

import numpy as np

from sklearn_tsot._input.regression_table import Rows
from sklearn_tsot._lsot.preprocessing.imputation import (
    MIN_RUN_SEPARATION,
    ImputationParams,
    Inputs,
)
from sklearn_tsot._lsot.preprocessing.kriging import (
    compute_variogram,
    fit_autocorrelation,
)
from sklearn_tsot._utils.typing import FloatArray, IndexArray

# A positive rate keeps scaled time strictly increasing where the speed is 0.
MIN_RATE = 1e-5
MAX_RATE = 1e3
# A negative speed within this fraction of a high one is sensor noise, not reverse flow.
MAX_SPEED_NOISE = 0.1


class InputRecord(NamedTuple):
    """Rows of inputs, sorted by run and time. The field order is a pickle format."""

    runs: IndexArray
    steps: FloatArray  # the time within each run
    values: FloatArray  # (n_rows, n_features)
    speed: FloatArray  # relative to the typical speed; NaN where missing

    def take(self, rows: slice | IndexArray) -> "InputRecord":
        """Return a subset of the rows."""
        return InputRecord(
            self.runs[rows], self.steps[rows], self.values[rows], self.speed[rows]
        )


def estimate_speed_scale(speed: FloatArray | None) -> tuple[float, float]:
    """Return the typical speed, and the cutoff up to which a speed counts as 0.

    The noise of a sensor at rest is symmetric about 0, so the negative values give its
    magnitude. Without a cutoff, the positive ones would be integrated.
    """
    if speed is None:
        return 1.0, 0.0
    if not (speed > 0).any():
        raise ValueError("speed_column must contain a positive value; got none.")
    max_cutoff = MAX_SPEED_NOISE * np.quantile(speed[speed > 0], 0.95)
    noise = -speed[(speed < 0) & (speed > -max_cutoff)]
    # 4.5 median absolute deviations are 3 standard deviations.
    cutoff = float(min(4.5 * np.median(noise), max_cutoff)) if len(noise) else 0.0
    return float(np.median(speed[speed > cutoff])), cutoff


def build_record(rows: Rows, typical_speed: float, cutoff: float = 0.0) -> InputRecord:
    """Return the inputs of `rows`, with the speed relative to `typical_speed`."""
    speed = np.ones(len(rows.steps))
    if rows.speed is not None:
        speed = np.where(rows.speed <= cutoff, 0, rows.speed) / typical_speed
    return InputRecord(rows.runs, rows.steps, rows.values, speed)


def _find_last_known_speed(record: InputRecord) -> IndexArray:
    """Return each row's latest row with a speed, or else the first row of its run."""
    missing = np.isnan(record.speed) & (np.diff(record.runs, prepend=-1) == 0)
    return np.maximum.accumulate(np.where(missing, 0, np.arange(len(missing))))


def forward_fill_speed(record: InputRecord) -> FloatArray:
    """Return the speed, filled causally: with the last known value, or else 1."""
    if not np.isnan(record.speed).any():
        return record.speed
    return np.nan_to_num(record.speed[_find_last_known_speed(record)], nan=1.0)


def impute_speed(
    record: InputRecord, max_lookback: int
) -> tuple[FloatArray, FloatArray]:
    """Return the speed, kriged from both sides, and its imputed fraction."""
    missing = np.isnan(record.speed)
    if not missing.any():
        return record.speed, np.zeros(len(missing))
    record = record._replace(values=record.speed[:, None])
    times = compute_scaled_times(record, max_lookback)
    imputation = ImputationParams.estimate(times, record.values)
    return build_inputs(record, imputation, max_lookback, 0).sample_column(times, 0)


def compute_rates(record: InputRecord, exponent: float) -> FloatArray:
    """Return the scaled time per sampling step at each row."""
    return np.clip(forward_fill_speed(record) ** exponent, MIN_RATE, MAX_RATE)


def estimate_rate_params(
    record: InputRecord, exponent: float
) -> tuple[float, float, float]:
    """Return the rate's standard deviation and its two autocorrelation parameters."""
    known = ~np.isnan(record.speed)
    rate = record.speed[known] ** exponent
    if not rate.std():
        return 0.0, 1.0, 1.0
    times = compute_scaled_times(record, 0)[known]
    return float(rate.std()), *fit_autocorrelation(times, rate)


def accumulate_timing_error(
    record: InputRecord, rate_params: tuple[float, float, float]
) -> FloatArray | None:
    """Return the cumulative error in scaled time due to forward-filled speeds."""
    std, autocorrelation = rate_params[0], np.array(rate_params[1:])
    if not std or not (missing := np.isnan(record.speed)).any():
        return None
    ages = record.steps - record.steps[_find_last_known_speed(record)]
    rate_errors = std * np.sqrt(compute_variogram(ages, autocorrelation)) * missing
    return np.cumsum(rate_errors * np.diff(record.steps, prepend=0).clip(0, ages))


def compute_scaled_times(
    record: InputRecord, max_lookback: int, exponent: float = 0.0
) -> FloatArray:
    """Return each row's scaled time. No lag up to `max_lookback` spans two runs."""
    gaps = record.steps[1:] - record.steps[:-1]
    if exponent:
        rate = compute_rates(record, exponent)
        gaps = gaps * (rate[1:] + rate[:-1]) / 2
    separation = 6.0 * max_lookback + MIN_RUN_SEPARATION
    same_run = record.runs[1:] == record.runs[:-1]
    gaps = np.where(same_run, np.minimum(gaps, separation), separation)
    return np.concatenate([[0], gaps.cumsum()])


def build_inputs(
    record: InputRecord,
    imputation: ImputationParams,
    max_lookback: int,
    exponent: float,
) -> Inputs:
    """Return the inputs on the scaled time axis."""
    times = compute_scaled_times(record, max_lookback, exponent)
    last_rows = np.flatnonzero(record.runs[1:] != record.runs[:-1])
    run_boundaries = (times[last_rows] + times[last_rows + 1]) / 2
    unscaled_times = None
    if exponent:
        # At a low speed a lag can span a gap of any length, so none is shortened.
        gaps = np.diff(record.steps, prepend=record.steps[0])
        gaps[last_rows + 1] = np.diff(times)[last_rows]
        unscaled_times = gaps.cumsum()
    return Inputs(times, record.values, run_boundaries, imputation, unscaled_times)


def convert_lags_to_steps(
    record: InputRecord, inputs: Inputs, exponent: float, lags: FloatArray
) -> FloatArray:
    """Convert one lag per row from scaled time to sampling steps."""
    if not exponent or inputs.unscaled_times is None:
        return lags
    run, rate = inputs.find_run(inputs.times), compute_rates(record, exponent)
    first_row = np.searchsorted(inputs.times, inputs.run_starts)[run]
    source = inputs.times - lags
    # Before a run, the rate is taken to be its first rate, or 1 if that is 0.
    rate = np.where(rate > MIN_RATE, rate, 1)
    before_run = np.maximum(inputs.run_starts[run] - source, 0)
    source_steps = np.interp(source + before_run, inputs.times, inputs.unscaled_times)
    return inputs.unscaled_times - (source_steps - before_run / rate[first_row])

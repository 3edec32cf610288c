"""Normalize each row by its own past, and undo that in its forecast."""

from typing import NamedTuple

import numpy as np

from sklearn_tsot._dtw.forecasts import average_steps
from sklearn_tsot._dtw.mlp.training import Dataset
from sklearn_tsot._dtw.weighted_batch import WeightedBatch
from sklearn_tsot._utils.typing import FloatArray, IndexArray

# A scale is at least this fraction of the next coarser one: the seasonal difference,
# the deviation from the level, and the magnitude.
MIN_SCALE_RATIO = 0.01


class PastStatistics(NamedTuple):
    """Statistics of each row's past, of shape (n_rows, 1, n_channels)."""

    level: FloatArray
    magnitude: FloatArray  # the mean absolute value
    deviation: FloatArray  # the mean absolute deviation from the level


def compute_past_statistics(
    past: FloatArray, default_scale: FloatArray
) -> PastStatistics:
    """Return the statistics, with positive scales; zeros have `default_scale`."""
    level, magnitude = average_steps(past), average_steps(np.abs(past))
    deviation = average_steps(np.abs(past - level))
    # The deviation of a constant row is its rounding error.
    is_constant = deviation <= 1e-12 * magnitude
    fallback = np.where(magnitude, MIN_SCALE_RATIO * magnitude, default_scale)
    deviation = np.where(is_constant, fallback, deviation)
    return PastStatistics(level, np.maximum(magnitude, deviation), deviation)


def compute_default_scale(past: FloatArray) -> FloatArray:
    """Return, for each channel, the deviation of the rows that vary least."""
    deviations = average_steps(np.abs(past - average_steps(past)))[:, 0]
    is_varying = deviations > 1e-12 * average_steps(np.abs(past))[:, 0]
    return np.array(
        [
            np.quantile(channel[mask], 0.05) if mask.any() else 1.0
            for channel, mask in zip(deviations.T, is_varying.T, strict=True)
        ]
    )


def compute_difference_scale(
    past: FloatArray, lag: int, deviation: FloatArray
) -> FloatArray:
    """Return the mean absolute difference at `lag`: the denominator of MASE."""
    differences = np.abs(past[:, lag:] - past[:, :-lag])
    scale = np.maximum(average_steps(differences), MIN_SCALE_RATIO * deviation)
    return np.where(np.isnan(differences).all(axis=1, keepdims=True), deviation, scale)


def fill_from_other_seasons(
    past: FloatArray, period: int, level: FloatArray
) -> FloatArray:
    """Replace NaN by an earlier season's value, else a later one's, else `level`."""
    if not np.isnan(past).any():
        return past
    filled = past.copy()
    for steps in (filled, filled[:, ::-1]):
        for index in range(period, steps.shape[1]):
            missing = np.isnan(steps[:, index])
            steps[:, index][missing] = steps[:, index - period][missing]
    return np.where(np.isnan(filled), level, filled)


class ScaledWindows(NamedTuple):
    """Normalized inputs, and the affine map from normalized targets to the original."""

    inputs: FloatArray
    baseline: FloatArray  # of shape (n_rows, period, n_channels); it repeats
    scale: FloatArray  # of shape (n_rows, 1, n_channels)

    def restore(self, forecasts: FloatArray) -> FloatArray:
        """Convert forecasts of shape (n_rows, horizon, n_channels) to y's units."""
        phases = np.arange(forecasts.shape[1]) % self.baseline.shape[1]
        return self.baseline[:, phases] + self.scale * forecasts

    def normalize(self, targets: WeightedBatch) -> Dataset:
        """Return the normalized inputs with the normalized `targets`."""
        series = targets.series
        rows = series.repeat_per_step(np.arange(len(series)))
        baseline = self.baseline[rows, series.time_indices % self.baseline.shape[1]]
        steps = (series.steps - baseline) / self.scale[rows, 0]
        series = series.with_steps(steps.astype(series.dtype, copy=False))
        return Dataset(self.inputs, WeightedBatch(series, targets.weights))


class WindowScaler(NamedTuple):
    """A normalization of each row: None, "level" or "seasonal".

    "level" subtracts the mean of the past, and divides by the deviation from it.
    "seasonal" subtracts the last season, rotated by `phase` steps, and divides by the
    mean absolute seasonal difference. Each other input whose entry in `level_factors`
    is not NaN loses that multiple of the first channel's mean, and is divided alike.
    """

    method: str | None = None
    past_columns: IndexArray | None = None
    default_scale: FloatArray | None = None
    period: int | None = None
    phase: int = 0
    level_factors: FloatArray | None = None

    def get_past(self, inputs: FloatArray) -> FloatArray:
        """Return the past, of shape (n_rows, n_past, n_channels), in float64."""
        return inputs[:, self.past_columns].astype(np.float64, copy=False)

    def transform(self, inputs: FloatArray) -> ScaledWindows:
        """Normalize the past, and append the logarithms of the ratios of its scales."""
        if self.method is None:
            zeros = np.zeros((len(inputs), 1, 1))
            return ScaledWindows(inputs, zeros, zeros + 1)
        assert self.default_scale is not None
        past = self.get_past(inputs)
        level, magnitude, deviation = compute_past_statistics(past, self.default_scale)
        step_scale = compute_difference_scale(past, 1, deviation)
        ratios = [deviation / magnitude, step_scale / deviation]
        baseline, scale, features = level, deviation, (past - level) / deviation
        if self.method == "seasonal":
            period = self.period or 1
            scale = compute_difference_scale(past, period, deviation)
            ratios.append(scale / deviation)
            past = fill_from_other_seasons(past, period, level)
            baseline = np.roll(past[:, -period:], -self.phase, axis=1)
            differences = (past[:, period:] - past[:, :-period]) / scale
            last_season = (past[:, -period:] - level) / deviation
            features = np.concatenate([differences, last_season], axis=1)
        log_ratios = np.log(np.concatenate(ratios, axis=1)).reshape(len(inputs), -1)
        scaled = np.hstack([inputs, log_ratios], dtype=inputs.dtype)
        scaled[:, self.past_columns] = features
        if self.level_factors is not None:
            columns = np.flatnonzero(~np.isnan(self.level_factors))
            centered = inputs[:, columns] - level[..., 0] * self.level_factors[columns]
            scaled[:, columns] = centered / scale[..., 0]
        return ScaledWindows(scaled, baseline, scale)

    def normalize(self, dataset: Dataset) -> Dataset:
        """Return the dataset in normalized units."""
        if self.method is None:
            return dataset
        return self.transform(dataset.inputs).normalize(dataset.targets)

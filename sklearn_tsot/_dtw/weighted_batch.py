"""Weighted sets of series: their statistics, and random sampling."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sklearn_tsot._dtw.batch import RaggedBatch, make_range_error
from sklearn_tsot._utils.typing import FloatArray, IndexArray


def _draw_from_cumulative(
    cumulative_weights: FloatArray, size: int, rng: np.random.RandomState
) -> IndexArray:
    quantiles = rng.uniform(size=size) * cumulative_weights[-1]
    return cumulative_weights[:-1].searchsorted(quantiles, side="right")


def draw_indices(
    weights: FloatArray, size: int, rng: np.random.RandomState
) -> IndexArray:
    """Draw indices with replacement, in proportion to their weights."""
    return _draw_from_cumulative(np.cumsum(weights), size, rng)


class WeightedBatch(NamedTuple):
    """Series, and a weight for each."""

    series: RaggedBatch
    weights: FloatArray

    def take(self, indices: IndexArray) -> "WeightedBatch":
        """Return the series at `indices`, with their weights."""
        return WeightedBatch(self.series.take(indices), self.weights[indices])

    def drop_zero_weights(self) -> "WeightedBatch":
        """Drop the series of weight zero."""
        return self if self.weights.all() else self.take(np.flatnonzero(self.weights))

    def iter_minibatches(
        self, size: int, rng: np.random.RandomState
    ) -> Iterator["WeightedBatch"]:
        """Yield batches sampled by weight, forever; each series has the mean weight."""
        cumulative_weights = np.cumsum(self.weights)
        weights = np.full(size, self.weights.mean())
        while True:
            indices = _draw_from_cumulative(cumulative_weights, size, rng)
            yield WeightedBatch(self.series.take(indices), weights)

    def average(self, series_values: np.ndarray) -> FloatArray:
        """Return the weighted mean over the first axis."""
        # Unlike a matrix product, einsum gives the same bits on any number of threads.
        normalized_weights = self.weights / self.weights.sum()
        return np.einsum("i,i...->...", normalized_weights, series_values)

    def compute_loss(self, values: FloatArray) -> float:
        """Return the weighted mean of one value for each series, per time step."""
        return float(self.average(values / self.series.lengths))

    def compute_objective(self, values: FloatArray) -> float:
        """Return the paper's objective: the sum of weight * value / length."""
        return self.compute_loss(values) * float(self.weights.sum())

    def compute_mean_length(self) -> int:
        """Return the mean length, rounded."""
        # The extra 1e-6 rounds halves up despite floating-point error.
        return int(self.average(self.series.lengths) + 0.500001)

    def compute_moments(self) -> tuple[FloatArray, FloatArray]:
        """Return each channel's mean and variance over all steps."""
        if not 1e-153 < (self.series.max_abs or 1) < 1e152:
            raise make_range_error(self.series.max_abs)
        series = self.series
        observed_fractions: FloatArray = np.ones(series.n_channels)
        if series.has_nan:
            observed_fractions = self.average(series.find_observed_channels())
            if not observed_fractions.all():
                raise ValueError(
                    f"Channel {observed_fractions.argmin()} is NaN in every series, so "
                    "it cannot be fitted. Drop it."
                )
        # With a data value as the origin, constant series have a variance of exactly 0.
        origin = series.interpolate_nan().steps[0]
        deviations = np.subtract(series.steps, origin, dtype=np.float64)
        mean = self.average(series.average_per_series(deviations)) / observed_fractions
        deviations -= mean
        squares = np.square(deviations, out=deviations)
        variance = self.average(series.average_per_series(squares))
        return origin + mean, variance / observed_fractions

    def compute_variance(self) -> float:
        """Return the variance summed over channels, in which `gamma` is measured."""
        return float(self.compute_moments()[1].sum())

    def compute_mean_series(self, length: int) -> FloatArray:
        """Return the pointwise mean of the series, resampled to `length`."""
        return self.average(self.series.interpolate_nan().resample(length))

    def to_centers(self, indices: IndexArray, length: int) -> FloatArray:
        """Return the series at `indices`, interpolated and resampled to `length`."""
        return self.series.interpolate_nan().take(indices).resample(length)

    def compute_sort_keys(self) -> FloatArray:
        """Return a scalar key per series; the keys' order is invariant to units."""
        resampled = self.series.interpolate_nan().resample(self.compute_mean_length())
        resampled = resampled.reshape(len(resampled), -1)
        # These pseudo-random weights are not orthogonal to any simple pattern.
        projection = np.sin(np.arange(1.0, resampled.shape[1] + 1) ** 2)
        return np.einsum("ij,j->i", resampled - resampled.min(), projection)

    def compute_canonical_order(self) -> IndexArray:
        """Sort by content, so sampling is invariant to row order and repetition."""
        return np.lexsort((self.series.lengths, self.compute_sort_keys()))

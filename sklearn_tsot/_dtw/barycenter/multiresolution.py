"""A pyramid of downsampled copies of an averaging problem, for coarse-to-fine search.

The copies are standardized and cast to float32, which doubles the kernel's speed. Each
halving of the length divides the work by four. The last entry of a pyramid is the
original data, on which the final loss is evaluated.
"""

import math
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from sklearn_tsot._dtw.batch import Pairs, RaggedBatch
from sklearn_tsot._dtw.divergence import compute_pair_values
from sklearn_tsot._dtw.params import DTWParams
from sklearn_tsot._dtw.weighted_batch import WeightedBatch
from sklearn_tsot._input.arrays import compute_offsets
from sklearn_tsot._utils.typing import FloatArray

# Below this length, call overhead dominates the time of a pass.
MIN_DOWNSAMPLED_LENGTH = 32
# The maximum lost_variance / gamma of a resolution, for each phase of the search.
# Larger ratios increase the loss on the UCR archive.
COARSE_MAX_LOST_RATIO = 0.3
DESCENT_MAX_LOST_RATIO = 0.1
FINAL_MAX_LOST_RATIO = 0.05
# The maximum effective_gamma, as a multiple of the hard DTW loss of the mean series.
MAX_EFFECTIVE_GAMMA_RATIO = 2
# Covers the sampling error of a noise variance that is estimated from a few series.
NOISE_VARIANCE_MARGIN = 1.1
# Up to this length, the final phase takes no longer than the coarse search.
MAX_INEXPENSIVE_LENGTH = 160
# The range / max_abs at which a series keeps three significant digits in float32.
MIN_FLOAT32_RELATIVE_RANGE = 1e-4


class Resolution(NamedTuple):
    """An averaging problem at one sampling rate, in units of `(x - offset) / scale`."""

    weighted_batch: WeightedBatch
    length: int  # of the centers
    dtw_params: DTWParams
    offset: FloatArray | float = 0.0
    scale: float = 1.0
    # These two are in original units.
    lost_variance: float = 0.0  # removed by downsampling, excluding white noise
    effective_gamma: float = 0.0  # gamma, capped where the series are nearly identical

    @property
    def is_scaled(self) -> bool:
        """Whether this is a standardized copy, and not the original data."""
        return isinstance(self.offset, np.ndarray)

    @property
    def cost_scale(self) -> float:
        """The factor that converts a cost, a loss or a gamma to original units."""
        return self.scale**2

    @property
    def original_gamma(self) -> float:
        """The smoothing in original units."""
        return self.dtw_params.gamma * self.cost_scale

    @property
    def hard(self) -> "Resolution":
        """The same problem under hard DTW."""
        return self._replace(dtw_params=self.dtw_params.hard)

    def to_scaled(self, centers: FloatArray) -> FloatArray:
        """Convert centers from original units, and resize them to `length`."""
        centers = resize_centers(centers.astype(np.float64, copy=False), self.length)
        return (centers - self.offset) / self.scale

    def to_original(self, centers: FloatArray) -> FloatArray:
        """Convert centers to original units, without resizing them."""
        return centers * self.scale + self.offset

    def scale_batch(self, weighted_batch: WeightedBatch) -> WeightedBatch:
        """Convert series in original units to this resolution's units and dtype."""
        series, weights = weighted_batch
        steps = (series.steps - self.offset) / self.scale
        steps = steps.astype(self.weighted_batch.series.dtype, copy=False)
        return WeightedBatch(series.with_steps(steps), weights)

    def compute_hard_distances(self, center: FloatArray) -> FloatArray:
        """Return the hard DTW of each series to a scaled center."""
        series = self.weighted_batch.series
        pairs = Pairs.from_one_to_all(center.astype(series.dtype), series)
        return compute_pair_values(pairs, self.dtw_params.hard)


def _apply_haar_step(series: RaggedBatch) -> tuple[RaggedBatch, FloatArray]:
    """Return the mean and half the absolute difference of each two time steps."""
    lengths = (series.lengths + 1) // 2
    offsets = compute_offsets(lengths)
    shifts = series.offsets[:-1] - 2 * offsets[:-1]
    even_indices = np.arange(0, 2 * offsets[-1], 2) + np.repeat(shifts, lengths)
    odd_indices = even_indices + 1
    odd_indices[offsets[1:] - 1] = series.offsets[1:] - 1
    even, odd = series.steps[even_indices], series.steps[odd_indices]
    # Unlike a sum, fmin and fmax return the other value if one is NaN.
    low, high = np.fmin(even, odd), np.fmax(even, odd)
    return RaggedBatch((low + high) / 2, lengths), (high - low) / 2


def resize_centers(centers: FloatArray, length: int) -> FloatArray:
    """Downsample centers by repeated halving, or upsample them by interpolation."""
    while centers.shape[1] > length:
        odd = centers.take(np.arange(1, centers.shape[1] + 1, 2), axis=1, mode="clip")
        centers = (centers[:, ::2] + odd) / 2
    if (input_length := centers.shape[1]) == length:
        return centers
    # Each value is located at the midpoint of its time step.
    times = (np.arange(length) + 0.5) * input_length / length - 0.5
    left_indices = times.astype(np.intp).clip(0, input_length - 2)
    left, right = centers[:, left_indices], centers[:, left_indices + 1]
    return left + (times - left_indices)[:, None] * (right - left)


def _standardize(original: Resolution) -> Resolution:
    """Return a standardized copy, in float32 if that resolves every series' range."""
    series, weights = original.weighted_batch
    means, variances = original.weighted_batch.compute_moments()
    scale = math.sqrt(variances.sum()) or 1.0
    steps = (series.steps - means) / scale
    maxima = np.fmax.reduceat(steps, series.offsets[:-1])
    minima = np.fmin.reduceat(steps, series.offsets[:-1])
    min_ranges = MIN_FLOAT32_RELATIVE_RANGE * np.abs(maxima)
    loses_precision = (maxima > minima) & (maxima - minima < min_ranges)
    steps = steps.astype(series.dtype if loses_precision.any() else np.float32)
    return Resolution(
        WeightedBatch(series.with_steps(steps), weights),
        original.length,
        original.dtw_params.rescale(1 / scale**2),
        means,
        scale,
    )


def _downsample(resolution: Resolution) -> tuple[Resolution, float]:
    """Return the problem at half the length, and the variance that this removes."""
    weighted_batch, band = resolution.weighted_batch, resolution.dtw_params.band
    series, detail = _apply_haar_step(weighted_batch.series)
    if 1 <= band < math.inf:
        band = math.ceil(band / 2)
    coarser = resolution._replace(
        weighted_batch=WeightedBatch(series, weighted_batch.weights),
        length=(resolution.length + 1) // 2,
        dtw_params=resolution.dtw_params._replace(band=band),
    )
    return coarser, weighted_batch.average(series.average_per_series(detail**2)).sum()


def _estimate_noise_variance(weighted_batch: WeightedBatch) -> float:
    """Estimate the variance of Gaussian white noise from fourth differences.

    Their mean absolute value is insensitive to smooth oscillations and to rare spikes.
    """
    series, starts = weighted_batch.series, weighted_batch.series.offsets[:-1]
    differences = np.abs(np.diff(series.steps, 4, axis=0, prepend=series.steps[:4]))
    valid = ~np.isnan(differences) & (series.time_indices >= 4)[:, None]
    sums = np.add.reduceat(np.where(valid, differences, 0), starts)
    means = sums / np.add.reduceat(valid, starts, dtype=np.intp).clip(1)
    # The squared coefficients of a fourth difference sum to 70.
    return math.pi / 2 * weighted_batch.average(means**2).sum() / 70


def build_pyramid(
    weighted_batch: WeightedBatch, length: int, dtw_params: DTWParams
) -> list[Resolution]:
    """Return scaled copies from the coarsest to full length, then the original data."""
    original = Resolution(weighted_batch, length, dtw_params)
    standardized = _standardize(original)
    min_length = min(length, weighted_batch.compute_mean_length())
    n_halvings = int(math.log2(min_length / MIN_DOWNSAMPLED_LENGTH))
    if n_halvings < 1:
        return [standardized, original]
    copies, detail_variances = [standardized], np.empty(max(n_halvings, 2))
    for k in range(len(detail_variances)):
        coarser, detail_variances[k] = _downsample(copies[-1])
        copies.append(coarser)
    # Each halving removes half of the remaining white noise. The first also removes the
    # fastest oscillations, so the second gives an upper bound that excludes them.
    noise_fractions = 0.5 ** np.arange(1, len(detail_variances) + 1)
    noise_variance = NOISE_VARIANCE_MARGIN * min(
        _estimate_noise_variance(standardized.weighted_batch),
        detail_variances[1] / noise_fractions[1],
    )
    signal_variances = (detail_variances - noise_variance * noise_fractions).clip(0)
    lost_variances = np.cumsum([0, *signal_variances]) * standardized.cost_scale

    coarsest = copies[n_halvings]
    mean = coarsest.weighted_batch.compute_mean_series(coarsest.length)
    loss = coarsest.weighted_batch.compute_loss(coarsest.compute_hard_distances(mean))
    gamma = min(
        dtw_params.gamma, MAX_EFFECTIVE_GAMMA_RATIO * loss * standardized.cost_scale
    )
    copies = [
        copies[k]._replace(lost_variance=lost_variances[k], effective_gamma=gamma)
        for k in range(n_halvings + 1)
    ]
    return [*reversed(copies), original]


def _find_coarsest_index(
    pyramid: list[Resolution], gamma: float, max_ratio: float = DESCENT_MAX_LOST_RATIO
) -> int:
    """Return the first index with `lost_variance <= max_ratio * gamma`, or the last."""
    n_too_coarse = sum(
        resolution.lost_variance > max_ratio * gamma for resolution in pyramid
    )
    return min(n_too_coarse, len(pyramid) - 1)


def select_scaled_resolutions(pyramid: list[Resolution]) -> list[Resolution]:
    """Exclude the original data, unless it is the only resolution."""
    return [resolution for resolution in pyramid if resolution.is_scaled] or pyramid


def select_coarse_resolutions(pyramid: list[Resolution]) -> list[Resolution]:
    """Return the resolutions up to the first that suffices to rank initializations."""
    gamma = pyramid[0].effective_gamma
    return pyramid[: _find_coarsest_index(pyramid, gamma, COARSE_MAX_LOST_RATIO) + 1]


def select_descent_resolutions(pyramid: list[Resolution]) -> list[Resolution]:
    """Return the resolutions whose minima approximate those of the original data."""
    return pyramid[_find_coarsest_index(pyramid, pyramid[0].effective_gamma) :]


def select_final_resolutions(pyramid: list[Resolution]) -> list[Resolution]:
    """Return the resolutions at which the best coarse solution is refined.

    They start at the coarsest that loses negligible variance, or at the finest
    inexpensive one if that is finer.
    """
    gamma = pyramid[0].effective_gamma
    start = _find_coarsest_index(pyramid, gamma, FINAL_MAX_LOST_RATIO)
    n_inexpensive = sum(
        resolution.length <= MAX_INEXPENSIVE_LENGTH for resolution in pyramid[:-1]
    )
    return pyramid[max(start, n_inexpensive - 1) :]


def split_schedule(
    pyramid: list[Resolution], schedule: list[float]
) -> Iterator[tuple[Resolution, list[float]]]:
    """Group decreasing gammas by the coarsest adequate resolution, in its units."""
    for index, gammas in groupby(schedule, partial(_find_coarsest_index, pyramid)):
        resolution = pyramid[index]
        yield resolution, [gamma / resolution.cost_scale for gamma in gammas]

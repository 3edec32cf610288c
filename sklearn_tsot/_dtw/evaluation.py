"""The metrics that evaluate centers, independent of the estimator's parameters.

Centers are resampled to each series' length, so a length difference has no cost.
"""

import math

import numpy as np

from sklearn_tsot._dtw import backend
from sklearn_tsot._dtw.batch import Pairs, RaggedBatch
from sklearn_tsot._dtw.divergence import compute_pair_values
from sklearn_tsot._dtw.params import DTWParams
from sklearn_tsot._utils.typing import FloatArray

# In variances. It is high, so that warping cannot hide an outlier's deviation.
DISTANCE_WARP_PENALTY = 2.0
# Tuned on the centers that a grid search selects, for known curves and UCR sets. With
# 0.5 and 0.3, respectively, it begins to select blurred centers.
LOSS_WARP_PENALTY, ROUGHNESS_WEIGHT = 0.2, 0.1
# In steps. It keeps the time linear for the long series that are fitted in a band.
MAX_SHIFT = 1000


def _make_dtw_params(series: RaggedBatch, penalty: float, variance: float) -> DTWParams:
    band = MAX_SHIFT if series.max_length > MAX_SHIFT else math.inf
    return DTWParams(0.0, band, warp_penalty=penalty * (variance or 1.0))


def _pair_with_center(series: RaggedBatch, centers: RaggedBatch, index: int) -> Pairs:
    lengths, rows = np.unique(series.lengths, return_inverse=True)
    resampled = centers.resample_each(np.full(len(lengths), index), lengths)
    return Pairs(resampled, series, rows, np.arange(len(series)))


def _compute_hard_dtw(
    pairs: Pairs, dtw_params: DTWParams, cutoffs: FloatArray
) -> FloatArray:
    """Return hard DTW, or any value above the cutoff where it exceeds the cutoff."""
    if pairs.Y.has_nan:
        return compute_pair_values(pairs, dtw_params)
    return backend.compute_values(pairs, dtw_params, cutoffs)


def compute_penalized_distances(
    series: RaggedBatch, centers: RaggedBatch, variance: float
) -> FloatArray:
    """Return the penalized hard DTW of each series to its nearest center."""
    dtw_params = _make_dtw_params(series, DISTANCE_WARP_PENALTY, variance)
    min_distances = np.full(len(series), np.inf)
    # With this penalty, the unwarped distance is a cutoff that prunes most cells.
    for params in (dtw_params._replace(band=0), dtw_params):
        for index in range(len(centers)):
            pairs = _pair_with_center(series, centers, index)
            distances = _compute_hard_dtw(pairs, params, min_distances)
            min_distances = np.minimum(min_distances, distances)
    return min_distances


def _compute_moments(
    series: RaggedBatch, steps: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return each series' mean and std of `steps`, where `series` is observed."""
    means = series.average_per_series(steps)
    squares = np.square(steps - series.repeat_per_step(means))
    return means, np.sqrt(series.average_per_series(squares))


def compute_center_losses(
    series: RaggedBatch, centers: RaggedBatch, variance: float
) -> FloatArray:
    """Return each series' minimum over the centers of the loss that `score` negates.

    Under plain DTW a spike lowers the loss, because a series of large amplitude can
    align many steps with it. Matching the amplitudes before aligning removes that gain.
    """
    dtw_params = _make_dtw_params(series, LOSS_WARP_PENALTY, variance)
    means, stds = _compute_moments(series, series.steps)
    is_observed = series.find_observed_channels()
    # As in DTW, the observed channels stand in for the missing ones.
    n_values = series.lengths * series.n_channels
    min_losses = np.full(len(series), np.inf)
    for index in range(len(centers)):
        resampled, _, rows, _ = _pair_with_center(series, centers, index)
        steps = resampled.take(rows).steps
        center_means, center_stds = _compute_moments(series, steps)
        gains = np.divide(
            stds, center_stds, out=np.ones_like(stds), where=center_stds > 0
        )
        matched = steps - series.repeat_per_step(center_means)
        matched *= series.repeat_per_step(gains)
        matched += series.repeat_per_step(means)

        mean_squares = series.average_per_series(np.square(matched - steps))
        losses = n_values * mean_squares.sum(axis=1) / is_observed.sum(axis=1)
        curvatures = np.diff(centers[index].astype(np.float64), 2, axis=0)
        losses += ROUGHNESS_WEIGHT * np.square(curvatures).sum()
        pairs = Pairs.from_rowwise(
            series.with_steps(matched.astype(series.dtype, copy=False)), series
        )
        losses += _compute_hard_dtw(pairs, dtw_params, (min_losses - losses).clip(0))
        min_losses = np.minimum(min_losses, losses)
    return min_losses


def average_nearest_mass(
    distances: FloatArray, masses: FloatArray, total_mass: float
) -> FloatArray:
    """Return each row's mean distance to the nearest `total_mass` of the columns.

    This is the distance to a measure of Chazal, Cohen-Steiner and Mérigot (2011).
    """
    order = distances.argsort(axis=1)
    cumulative_masses = np.minimum(masses[order].cumsum(axis=1), total_mass)
    weights = np.diff(cumulative_masses, axis=1, prepend=0)
    return np.average(np.take_along_axis(distances, order, 1), axis=1, weights=weights)

"""Cumulative sums, from which a moving average of any width takes one subtraction."""

from itertools import pairwise

import numpy as np

from sklearn_tsot._dtw.batch import RaggedBatch
from sklearn_tsot._dtw.weighted_batch import WeightedBatch
from sklearn_tsot._utils.typing import FloatArray

# In standard deviations. It keeps the squares of an outlier finite in float32.
MAX_DEVIATION = 1e6
# The moments ignore how far a value is beyond this many times the central range.
MAX_RANGES = 1e3


def compute_channel_scaling(series: RaggedBatch) -> tuple[FloatArray, FloatArray]:
    """Return each channel's mean and standard deviation, without extreme outliers.

    A fill value such as 1e20 would otherwise round all other values to one number.
    """
    steps = series.steps.copy()
    for channel in steps.T:
        if len(known := channel[~np.isnan(channel)]):
            low, high = np.quantile(known, [0.01, 0.99], method="nearest")
            if margin := MAX_RANGES * float(high - low):
                channel.clip(low - margin, high + margin, out=channel)
    weighted = WeightedBatch(series.with_steps(steps), np.ones(len(series)))
    means, variances = weighted.compute_moments()
    return means, np.sqrt(np.where(variances > 0, variances, 1))


def compute_cumulative_sums(
    series: RaggedBatch, means: FloatArray, stds: FloatArray
) -> RaggedBatch:
    """Standardize the channels, and return the n + 1 prefix sums of each series.

    NaN is linearly interpolated, and a channel that a series lacks takes its mean.
    """
    with np.errstate(over="ignore"):
        steps = ((series.steps - means) / stds).clip(-MAX_DEVIATION, MAX_DEVIATION)
    if series.has_nan:
        steps[series.repeat_per_step(~series.find_observed_channels())] = 0
        steps = series.with_steps(steps).interpolate_nan().steps
    sums = np.zeros((len(steps) + len(series), series.n_channels))
    offsets = series.offsets.tolist()
    for index, (start, stop) in enumerate(pairwise(offsets), start=1):
        steps[start:stop].cumsum(axis=0, out=sums[start + index : stop + index])
    return RaggedBatch(sums, series.lengths + 1)

"""Gross outliers in an input, such as a sentinel value for missing data."""

import numpy as np

from sklearn_tsot._utils.typing import FloatArray

# At most this fraction of the rows in each tail can be outliers.
MAX_OUTLIER_FRACTION = 0.1
# Outliers lie beyond a gap of this many times the range of the inliers.
MIN_GAP_RATIO = 2.0


def create_infinite_limits(n_features: int) -> FloatArray:
    """Return inlier limits of shape (2, n_features) that exclude no value."""
    return np.tile([[-np.inf], [np.inf]], n_features)


def find_inlier_limits(values: FloatArray) -> FloatArray:
    """Return each column's lower and upper limit; infinite without outliers there."""
    limits = create_infinite_limits(values.shape[1])
    for column, x in enumerate(values.T):
        # Halved, so that no sum or difference overflows.
        x = np.sort(x[~np.isnan(x)]) / 2
        n_tail = int(MAX_OUTLIER_FRACTION * len(x))
        mode_count = np.unique(x, return_counts=True)[1].max(initial=0)
        for side, sign in enumerate((-1, 1)):
            ascending = (sign * x)[::sign]
            inner, outer = ascending[-n_tail - 1 : -1], ascending[len(x) - n_tail :]
            ranges, gaps = inner - ascending[n_tail], outer - inner
            is_large_gap = (ranges > 0) & (gaps / MIN_GAP_RATIO > ranges)
            for index in np.flatnonzero(is_large_gap)[::-1]:
                # In a mostly constant series, a few small events do not make the
                # larger ones outliers.
                n_events = np.count_nonzero(ascending <= inner[index]) - mode_count
                if n_events > len(np.unique(outer[index:])):
                    limits[side, column] = sign * (outer + inner)[index]
    return limits


def mask_outliers(values: FloatArray, limits: FloatArray) -> FloatArray:
    """Return `values` with NaN where they are outside their column's `limits`."""
    return np.where((values < limits[0]) | (values > limits[1]), np.nan, values)

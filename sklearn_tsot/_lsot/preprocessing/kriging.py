"""Simple kriging under the autocorrelation ``exp(-rate * distance**power)``."""

import numpy as np

from sklearn_tsot._utils.typing import FloatArray

# Values at a greater distance, in steps, are not used to impute a missing one.
MAX_KRIGING_DISTANCE = 32


def fit_autocorrelation(times: FloatArray, x: FloatArray) -> tuple[float, float]:
    """Return the rate and the power that match the variogram at lags 1 and 2.

    The power is 1 for an AR(1) process, and approaches 2 for a differentiable one.
    """
    if len(x) < 4:
        return 20.0, 1.0
    distances, exponents, median_gap = [], [], np.median(np.diff(times))
    for lag in (1, 2):
        gaps = times[lag:] - times[:-lag]
        near = gaps <= max((lag + 0.9) * median_gap, gaps.min())
        semivariance = np.mean((x[lag:] - x[:-lag])[near] ** 2) / (2 * x.var())
        distances.append(gaps[near].mean())
        exponents.append(-np.log1p(-np.clip(semivariance, 1e-9, 1 - 1e-9)))
    log_ratio = np.log(max(distances[1] / distances[0], 1.1))
    power = np.clip(np.log(exponents[1] / exponents[0]) / log_ratio, 0.3, 1.98)
    return exponents[0] / distances[0] ** power, power


def compute_variogram(distance: FloatArray, autocorrelation: FloatArray) -> FloatArray:
    """Return the mean squared increment of a unit-variance process over `distance`."""
    rate, power = autocorrelation
    return -2 * np.expm1(-rate * distance**power)


def krige(
    offsets: FloatArray, values: FloatArray, autocorrelation: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the mean and variance of a standardized process at time 0.

    Each row of `values` is a separate problem, observed at that row of `offsets`.
    """
    rate, power = autocorrelation
    used = np.abs(offsets) <= MAX_KRIGING_DISTANCE
    offsets = np.where(used, offsets, 0)
    cross_covariance = np.exp(-rate * np.abs(offsets) ** power) * used
    covariance = np.exp(-rate * np.abs(offsets[:, None] - offsets[..., None]) ** power)
    covariance *= used[:, None] & used[..., None]
    diagonal = np.arange(offsets.shape[1])
    covariance[:, diagonal, diagonal] = 1 + 1e-9
    weights = np.linalg.solve(covariance, cross_covariance[..., None])[..., 0]
    variance = 1 - np.sum(weights * cross_covariance, axis=1)
    return np.sum(weights * values, axis=1), np.maximum(variance, 1e-12)

"""Standardize a feature table in place, and weight its columns by their relevance."""

import numpy as np
from sklearn.utils import gen_batches

from sklearn_tsot._utils.typing import FloatArray

# In standard deviations. Distances have heavy tails, and are 0 to a series' own parts.
MAX_DEVIATION = 2.0
# Every feature has a range of about 1, so less than this is float32's rounding error.
MIN_STD = 1e-5
# It bounds the weight of a feature that happens to separate a few series perfectly.
MIN_WITHIN_FRACTION = 0.1
ROWS_PER_BLOCK = 32


def fit_standardization(table: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return each column's mean, and its inverse deviation or 0 if it is constant."""
    means = table.mean(axis=0, dtype=np.float64).astype(table.dtype)
    squares = np.zeros(len(means))
    for rows in gen_batches(len(table), ROWS_PER_BLOCK):
        deviations = table[rows] - means
        squares += np.einsum("ij,ij->j", deviations, deviations)
    stds = np.sqrt(squares / len(table)).astype(table.dtype)
    return means, np.divide(1, stds, np.zeros_like(stds), where=stds > MIN_STD)


def standardize_in_place(
    table: FloatArray, means: FloatArray, scales: FloatArray
) -> FloatArray:
    """Overwrite `table` with its standardized and clipped values, and return it."""
    for rows in gen_batches(len(table), ROWS_PER_BLOCK):
        block = table[rows]
        block -= means
        block *= scales
        block.clip(-MAX_DEVIATION, MAX_DEVIATION, out=block)
    return table


def compute_feature_weights(
    X: FloatArray, Y: FloatArray, priors: FloatArray
) -> FloatArray:
    """Return factors for standardized columns, whose variances then sum to 1.

    The one-hot classes `Y` explain a fraction r of a column's variance. Its squared
    factor is proportional to its prior times r / (1 - r + MIN_WITHIN_FRACTION)**2.
    """
    counts = Y.sum(axis=0).astype(X.dtype)
    sums = Y.T.astype(X.dtype) @ X
    squared_means = np.square(sums.sum(axis=0) / len(X))
    variances = np.einsum("ij,ij->j", X, X) / len(X) - squared_means
    between = (1 / counts.clip(1)) @ np.square(sums) / len(X) - squared_means
    variances = variances.clip(MIN_STD)
    fractions = (between / variances).clip(MIN_STD, 1)
    squares = priors * fractions / np.square(1 + MIN_WITHIN_FRACTION - fractions)
    return np.sqrt(squares / (squares @ variances)).astype(X.dtype)

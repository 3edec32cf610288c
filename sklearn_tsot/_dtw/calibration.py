"""Temperature scaling of the distances to classes."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax

from sklearn_tsot._utils.typing import FloatArray, IndexArray

# The search interval, relative to the mean margin between a series' distances.
MIN_TEMPERATURE, MAX_TEMPERATURE = 1e-4, 1e4


def _compute_effective_sizes(
    labels: IndexArray, weights: FloatArray, keys: FloatArray
) -> FloatArray:
    """Return Kish's effective sample size of each row's class, equal series merged.

    It depends neither on the weights' unit, nor on whether copies replace a weight.
    """
    _, first_indices, groups = np.unique(
        labels + 1j * keys, return_index=True, return_inverse=True
    )
    fractions = np.bincount(groups, weights / np.bincount(labels, weights)[labels])
    return 1 / np.bincount(labels[first_indices], fractions**2)[labels]


def fit_temperature(
    distances: FloatArray, labels: IndexArray, weights: FloatArray, keys: FloatArray
) -> float:
    """Return the T that minimizes the cross-entropy of softmax(-distances / T).

    As in Platt scaling, the labels are smoothed: in a class of n series, 1 / (n + 2)
    goes to the nearest other class, so that separable classes do not drive T to 0.
    Equal series have equal `keys`.
    """
    margins = distances - distances.min(axis=1, keepdims=True)
    mean_margin = float(np.average(margins.mean(axis=1), weights=weights))
    if not mean_margin:
        return 1.0
    error_rates = 1 / (_compute_effective_sizes(labels, weights, keys) + 2)
    true_margins = margins[np.arange(len(labels)), labels]
    lowest, second = np.partition(margins, 1, axis=1)[:, :2].T
    observed = true_margins + error_rates * (
        np.where(true_margins == lowest, second, lowest) - true_margins
    )

    def compute_margin_difference(temperature: float) -> float:
        expected = softmax(-margins / (temperature * mean_margin), axis=1) * margins
        return float(np.average(expected.sum(axis=1) - observed, weights=weights))

    if compute_margin_difference(MIN_TEMPERATURE) >= 0:
        return MIN_TEMPERATURE * mean_margin
    return mean_margin * (
        MAX_TEMPERATURE
        if compute_margin_difference(MAX_TEMPERATURE) <= 0
        else brentq(compute_margin_difference, MIN_TEMPERATURE, MAX_TEMPERATURE)
    )

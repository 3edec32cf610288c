"""Compare series that have gaps on the times that both observe.

This is the rule of scikit-learn's ``nan_euclidean``. If a missing step matched any
step at no cost, it could absorb all the steps near it.
"""

from typing import NamedTuple

import numpy as np

from sklearn_tsot._dtw.batch import Pairs, RaggedBatch
from sklearn_tsot._input.arrays import compute_offsets
from sklearn_tsot._utils.typing import FloatArray, IndexArray


class Overlap(NamedTuple):
    """Row-wise pairs, restricted to the times that both series observe."""

    pairs: Pairs
    scales: FloatArray  # each pair's total length, divided by that of its overlap
    x_mask: np.ndarray  # the retained steps of each pair's first series, concatenated
    y_mask: np.ndarray

    def scatter(self, step_values: FloatArray) -> FloatArray:
        """Rescale rows for the retained steps of X, and insert zeros elsewhere."""
        scales = self.pairs.X.repeat_per_step(self.scales)
        result = np.zeros((len(self.x_mask), *step_values.shape[1:]), step_values.dtype)
        result[self.x_mask] = (step_values.T * scales).T
        return result


def _select_common_steps(pairs: Pairs) -> tuple[RaggedBatch, np.ndarray]:
    """Select the steps of X that are observed, as is the nearest step of Y."""
    X, Y, rows, columns = pairs
    n, m, steps = X.lengths[rows], Y.lengths[columns], X.get_step_indices(rows)
    if (n == m).all():
        y_indices = Y.get_step_indices(columns)
    else:
        # Counted from the end, a single step maps to the last, which is never NaN.
        steps_to_end = np.repeat(X.offsets[rows + 1] - 1, n) - steps
        length_ratios = np.repeat((m - 1) / np.maximum(n - 1, 1), n)
        y_indices = np.repeat(Y.offsets[columns + 1] - 1, n)
        y_indices -= (steps_to_end * length_ratios + 0.5).astype(np.intp)
    mask = X.observed_mask[steps] & Y.observed_mask[y_indices]
    lengths: IndexArray = np.add.reduceat(mask, compute_offsets(n)[:-1], dtype=np.intp)
    if not lengths.all():
        raise ValueError("Two series cannot be compared: they have no time in common.")
    steps = steps[mask]
    positions = X.relative_positions[steps]
    return RaggedBatch(X.steps.take(steps, axis=0), lengths, positions), mask


def compute_overlap(pairs: Pairs) -> Overlap:
    """Drop, from both series of each pair, the times that either is missing."""
    X, x_mask = _select_common_steps(pairs)
    Y, y_mask = _select_common_steps(pairs.swap())
    common = Pairs.from_rowwise(X, Y)
    return Overlap(common, pairs.total_lengths / common.total_lengths, x_mask, y_mask)

"""Cosine distance, as the squared distance between the steps' directions.

Unlike one minus a dot product, that stays accurate for steps that are nearly parallel.
"""

import math
from typing import NamedTuple

import numpy as np

from sklearn_tsot._dtw.batch import RaggedBatch
from sklearn_tsot._utils.typing import FloatArray, IndexArray

# At this norm, the squared distance of two directions is one minus their cosine.
RADIUS = math.sqrt(0.5)


class Directions(NamedTuple):
    """Steps normalized to RADIUS. An all-zero step points along an extra channel."""

    series: RaggedBatch
    divisors: FloatArray

    def backpropagate(self, gradients: FloatArray, indices: IndexArray) -> FloatArray:
        """Apply the normalization's chain rule for the series at `indices`."""
        rows = self.series.get_step_indices(indices)
        directions, gradients = self.series.steps[rows, :-1], gradients[:, :-1]
        radial = np.einsum("ij,ij->i", directions, gradients) / RADIUS**2
        directions *= -radial[:, None]
        directions += gradients
        directions /= self.divisors[rows, None]
        return directions.astype(gradients.dtype, copy=False)


def compute_directions(series: RaggedBatch) -> Directions:
    """Return each step's direction; a gap stays NaN."""
    if series.has_partial_steps:
        raise ValueError(
            "A step that is NaN in only some channels has no direction, which "
            "metric='cosine' needs. Impute those values, or make the whole step NaN."
        )
    steps = series.steps
    norms = np.sqrt(np.einsum("ij,ij->i", steps, steps))
    if (is_extreme := (norms < 1e-15) | (norms > 1e15)).any():
        # hypot is slow, but its squares neither underflow nor overflow.
        norms = norms.astype(np.float64)
        norms[is_extreme] = np.hypot.reduce(steps[is_extreme], 1, np.float64, initial=0)
    divisors = np.where(norms == 0, np.inf, norms / RADIUS)
    directions = np.empty((len(steps), series.n_channels + 1), series.dtype)
    np.divide(steps, divisors[:, None], out=directions[:, :-1])
    directions[:, -1] = RADIUS * (1 - np.sign(norms))
    return Directions(series.with_steps(directions), divisors)

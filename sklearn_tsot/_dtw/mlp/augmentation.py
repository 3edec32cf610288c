"""Data augmentation: noise on the network's inputs, but not on the ridge's."""

import math
from typing import NamedTuple

import numpy as np

from sklearn_tsot._dtw.mlp.pca import MAX_PCA_ROWS, compute_pca, subsample_rows
from sklearn_tsot._utils.typing import FloatArray

MAX_CORRELATION_ROWS = 100
# The number of leading principal components that are searched for a trend.
N_TREND_COMPONENTS = 8
# A component with this many mean crossings gets noise of its own standard deviation.
# Forecasts of 18 series were equally accurate from 5 to 14.
REFERENCE_CROSSINGS = 9
# In standard deviations. More masks the trend no better, and destabilizes training.
MAX_TREND_NOISE = 2


class InputNoise(NamedTuple):
    """Independent noise on each input, plus Gaussian noise along `trend_vector`."""

    std: float
    trend_vector: FloatArray | None = None

    def rotate(self, axes: FloatArray) -> "InputNoise":
        """Return the noise in the coordinates of the orthonormal `axes`."""
        if self.trend_vector is None:
            return self
        return self._replace(trend_vector=self.trend_vector @ axes)

    def sample(self, inputs: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Return noise with the shape and dtype of `inputs`."""
        # Uniform noise regularizes as well as Gaussian, and is faster to generate.
        # Eight bits for each value suffice.
        bits = rng.bit_generator.random_raw(-(-inputs.size // 8)).view(np.int8)
        noise = bits[: inputs.size].reshape(inputs.shape).astype(inputs.dtype)
        noise += 0.5
        noise *= self.std * math.sqrt(12) / 256
        if self.trend_vector is not None:
            factors = rng.standard_normal((len(inputs), 1), inputs.dtype)
            noise += factors * self.trend_vector.astype(inputs.dtype)
        return noise


def _estimate_collinearity(inputs: FloatArray) -> float:
    """Return 0 for uncorrelated inputs, and nearly 1 for highly collinear ones."""
    rows = subsample_rows(inputs, MAX_CORRELATION_ROWS).astype(np.float64)
    rows -= rows.mean(axis=0)
    norms = np.linalg.norm(rows, axis=0)
    if not norms.any():
        return 0.0
    rows = rows[:, norms > 0] / norms[norms > 0]
    # The mean over inputs of their summed squared correlations with all inputs.
    total = np.square(np.einsum("ik,jk->ij", rows, rows)).sum() / rows.shape[1]
    # Subtract its expected value for independent inputs.
    excess = max(total - 1 - (rows.shape[1] - 1) / (len(rows) - 1), 0)
    return float(excess / (excess + 0.5))


def _estimate_trend_vector(inputs: FloatArray) -> FloatArray:
    """Return the principal axis with the fewest mean crossings, scaled as its noise.

    A trend identifies the time of each row. A network that uses it interpolates well
    between training rows, but fails on later rows.
    """
    rows = np.arcsinh(inputs, dtype=np.float64)
    rows -= rows.mean(axis=0)
    axes = compute_pca(subsample_rows(rows, MAX_PCA_ROWS))[1][:, -N_TREND_COMPONENTS:]
    scores = rows @ axes
    stds = scores.std(axis=0)
    # Rice's formula for the expected number of mean crossings.
    rms_increments = np.sqrt(np.square(np.diff(scores, axis=0)).mean(axis=0))
    n_crossings = len(rows) / math.pi * rms_increments / stds
    slowest = n_crossings.argmin()
    factor = min((REFERENCE_CROSSINGS / n_crossings[slowest]) ** 2, MAX_TREND_NOISE)
    return factor * stds[slowest] * axes[:, slowest]


def select_input_noise(inputs: FloatArray, mask_trend: bool) -> InputNoise:
    """Return noise that increases with collinearity and with n_inputs / n_samples.

    Noise on collinear inputs averages out, unless the network relies on a single one.
    On independent inputs it would only mask the signal.
    """
    n_samples, n_inputs = inputs.shape
    collinearity = _estimate_collinearity(inputs)
    std = collinearity * min(0.6 * math.sqrt(n_inputs / n_samples), 0.9)
    if mask_trend and std:
        return InputNoise(std, collinearity * _estimate_trend_vector(inputs))
    return InputNoise(std)

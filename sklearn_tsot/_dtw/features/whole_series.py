"""Soft-DTW similarities to whole training series, at a reduced resolution."""

from typing import NamedTuple, Self

import numpy as np

from sklearn_tsot._dtw.batch import RaggedBatch
from sklearn_tsot._dtw.pairwise import compute_pairwise_values
from sklearn_tsot._dtw.params import DTWParams
from sklearn_tsot._utils.typing import FloatArray, IndexArray

# Subsequences resolve the details, so these series need only show the overall shape.
MAX_LENGTH = 40
N_DERIVATIVES = 2
# For series of variance 1.
DTW_PARAMS = DTWParams(gamma=0.1, band=0.2, divergence=True, warp_penalty=0.05)
# The similarity falls to 1 / e at this fraction of the references' median divergence.
BANDWIDTH = 1 / 3
MIN_STD = 1e-6


def _downsample(sums: RaggedBatch, length: int) -> FloatArray:
    """Return means over `length` intervals and their differences, stacked."""
    widths = (sums.lengths[:, None, None] - 1) / length
    means = np.diff(sums.resample(length + 1), axis=1) / widths
    return np.array([means, np.diff(means, axis=1, prepend=means[:, :1])])


def _compute_divergences(X: FloatArray, Y: FloatArray | None = None) -> FloatArray:
    y_batch = None if Y is None else RaggedBatch.from_array(Y.astype(np.float32))
    x_batch = RaggedBatch.from_array(X.astype(np.float32))
    return compute_pairwise_values(x_batch, y_batch, DTW_PARAMS)


class WholeSeries(NamedTuple):
    """Reference series. Each gives one feature for its values and one for its slope."""

    series_indices: IndexArray
    lengths: IndexArray
    references: FloatArray  # (N_DERIVATIVES, n_references, length, n_channels)
    # These have one entry for each derivative.
    stds: FloatArray
    bandwidths: FloatArray

    @classmethod
    def sample(
        cls, sums: RaggedBatch, n_features: int, rng: np.random.RandomState
    ) -> Self:
        """Draw the references of at most `n_features` features, without replacement."""
        indices = np.sort(rng.permutation(len(sums))[: n_features // N_DERIVATIVES])
        length = min(MAX_LENGTH, int(np.median(sums.lengths - 1)))
        stds, bandwidths = np.ones((2, N_DERIVATIVES))
        references: FloatArray = np.empty((N_DERIVATIVES, 0, length, sums.n_channels))
        if len(indices):
            references = _downsample(sums.take(indices), length)
            stds = np.sqrt(references.var(axis=(1, 2)).sum(axis=1)).clip(MIN_STD)
            references /= stds[:, None, None, None]
            medians = [np.median(_compute_divergences(X)) for X in references]
            bandwidths = BANDWIDTH * np.maximum(medians, DTW_PARAMS.gamma)
        return cls(indices, sums.lengths[indices] - 1, references, stds, bandwidths)

    @property
    def n_features(self) -> int:
        """The number of features."""
        return N_DERIVATIVES * len(self.series_indices)

    def compute_features(self, sums: RaggedBatch) -> FloatArray:
        """Return exp(-divergence / bandwidth) for each series and feature."""
        if not self.n_features:
            return np.empty((len(sums), 0))
        arrays = _downsample(sums, self.references.shape[2])
        return np.hstack(
            [
                np.exp(-_compute_divergences(X / std, Y) / bandwidth)
                for X, Y, std, bandwidth in zip(
                    arrays, self.references, self.stds, self.bandwidths, strict=True
                )
            ]
        )

    def describe_features(self) -> dict[str, np.ndarray]:
        """Return the columns of `describe_features`; channels are tuples of indices."""
        channels = np.empty(self.n_features, object)
        channels.fill(tuple(range(self.references.shape[3])))
        return {
            "comparison": np.full(self.n_features, "soft_dtw"),
            "derivative": np.arange(N_DERIVATIVES).repeat(len(self.series_indices)),
            "dilation": np.full(self.n_features, 1),
            "channels": channels,
            "series": np.tile(self.series_indices, N_DERIVATIVES),
            "start": np.full(self.n_features, 0),
            "stop": np.tile(self.lengths, N_DERIVATIVES),
            "contrast_series": np.full(self.n_features, -1),
            "statistic": np.full(self.n_features, "similarity"),
        }

"""Dilated subsequences of the training series, and the sliding distances to them."""

import math
from typing import NamedTuple, Self

import numpy as np

from sklearn_tsot._dtw.batch import RaggedBatch
from sklearn_tsot._dtw.features.groups import (
    GROUP_SIZE,
    GROUP_TYPES,
    N_SUBSETS,
    WINDOW_LENGTH,
    count_windows,
    locate_windows,
    plan_groups,
)
from sklearn_tsot._kernels import windows as kernel
from sklearn_tsot._utils.threads import get_max_threads
from sklearn_tsot._utils.typing import FloatArray, IndexArray

# The kernel's outputs. For a contrast, "fraction" replaces "distance".
STATISTICS = ("distance", "margin", "votes")

# Z-normalization adds this fraction of the mean energy, so as not to amplify noise.
ENERGY_FLOOR = 0.005
# Windows of standardized series with less energy contain only rounding errors.
MIN_ENERGY = 1e-12
# Each threshold is a random quantile of the distances to the windows of one series.
N_THRESHOLD_SERIES, N_THRESHOLD_WINDOWS = 8, 24
# In mean energies. It keeps rounding errors from breaking the ties of flat windows.
TIE_MARGIN = 1e-4
MIN_WINDOWS_PER_THREAD = 10_000


def _copy_windows(
    sums: RaggedBatch,
    group: np.void,
    channels: np.ndarray,
    rows: IndexArray,
    indices: IndexArray,
) -> tuple[FloatArray, FloatArray]:
    """Return windows `indices` of series `rows`, before any gain, and energies."""
    windows = np.empty((len(rows), group["n_channels"] * WINDOW_LENGTH))
    kernel.build.copy_windows(
        sums.steps, sums.offsets, group, channels, rows, indices, windows
    )
    return windows, np.einsum("ij,ij->i", windows, windows)


def _normalize_windows(
    windows: FloatArray, energies: FloatArray, group: np.void
) -> tuple[FloatArray, FloatArray]:
    """Return the windows times their gains, and their own terms in a distance."""
    squared_gains = 1 / (group["scale_weight"] * energies + group["scale_offset"])
    terms = group["energy_weight"] * energies * squared_gains
    return windows * np.sqrt(squared_gains)[:, None], terms


def _draw_windows(
    lengths: IndexArray, groups: np.ndarray, rng: np.random.RandomState
) -> tuple[IndexArray, IndexArray]:
    """Return the series and the indices of each group's windows.

    These are its references, the windows at the same positions of other series, and
    those for the thresholds.
    """
    n_series, shape = len(lengths), (len(groups), GROUP_SIZE)
    reference_rows = rng.randint(n_series, size=shape, dtype=np.intp)
    other_rows = (reference_rows + rng.randint(1, max(n_series, 2), shape)) % n_series
    sample_rows = rng.randint(n_series, size=(len(groups), N_THRESHOLD_SERIES))
    sample_rows = sample_rows.repeat(N_THRESHOLD_WINDOWS, axis=1)
    rows = np.hstack([reference_rows, other_rows, sample_rows])
    positions = rng.uniform(size=rows.shape)
    positions[:, GROUP_SIZE : 2 * GROUP_SIZE] = positions[:, :GROUP_SIZE]
    indices = positions * count_windows(lengths[rows], groups[:, None])
    return rows, indices.astype(np.intp)


def _fit_group(
    windows: FloatArray, energies: FloatArray, group: np.void
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Set `scale_offset`; return weights, offsets, and distances for the thresholds."""
    mean_energy = max(energies.sum() / len(energies), MIN_ENERGY)
    group["scale_offset"] = mean_energy * (ENERGY_FLOOR if group["scale_weight"] else 1)
    windows, terms = _normalize_windows(windows, energies, group)
    references, offsets = windows[:GROUP_SIZE], terms[:GROUP_SIZE]
    if not group["energy_weight"]:
        references = references - windows[GROUP_SIZE : 2 * GROUP_SIZE]
        norms = np.linalg.norm(references, axis=1, keepdims=True)
        references /= np.maximum(norms, TIE_MARGIN)
        offsets = TIE_MARGIN * (np.arange(GROUP_SIZE) // N_SUBSETS)
    weights = -2 * references
    shape = N_THRESHOLD_SERIES, -1, windows.shape[1]
    sample = windows[2 * GROUP_SIZE :].reshape(shape)
    distances = weights.reshape(shape) @ sample.transpose(0, 2, 1)
    distances += terms[2 * GROUP_SIZE :].reshape(N_THRESHOLD_SERIES, 1, -1)
    return weights.T, offsets, distances.reshape(GROUP_SIZE, -1) + offsets[:, None]


def _draw_thresholds(
    distances: FloatArray, is_contrast: np.ndarray, rng: np.random.RandomState
) -> FloatArray:
    """Return any quantile for a contrast, and otherwise one below the median."""
    n_intervals = np.where(
        is_contrast, N_THRESHOLD_WINDOWS - 1, N_THRESHOLD_WINDOWS // 2
    )
    ranks = rng.randint(n_intervals[..., None], size=(*distances.shape[:2], 1))
    bounds = np.take_along_axis(np.sort(distances), ranks + np.arange(2), axis=2)
    return bounds.mean(axis=2) + TIE_MARGIN


class Subsequences(NamedTuple):
    """Groups of reference subsequences."""

    groups: np.ndarray
    comparisons: np.ndarray
    # These are concatenated over the groups' channels.
    channels: np.ndarray
    weights: FloatArray
    # These have the shape (n_groups, GROUP_SIZE).
    offsets: FloatArray
    thresholds: FloatArray
    series_indices: IndexArray
    contrast_indices: IndexArray  # the series that a contrast subtracts, or -1
    starts: IndexArray
    stops: IndexArray
    # Each feature's flat index in an array (n_groups, len(STATISTICS), GROUP_SIZE).
    columns: IndexArray

    @classmethod
    def sample(
        cls, sums: RaggedBatch, n_features: int, rng: np.random.RandomState
    ) -> Self:
        """Draw the references of `n_features` features from the cumulative `sums`."""
        # Few features still come from many groups, each of which is used in part.
        n_references, lengths = (
            math.ceil(n_features / len(STATISTICS)),
            sums.lengths - 1,
        )
        n_groups = max(
            math.ceil(n_references / GROUP_SIZE), min(n_references, len(GROUP_TYPES))
        )
        groups, comparisons, channels = plan_groups(
            n_groups, float(np.median(lengths)), sums.n_channels, rng
        )
        rows, indices = _draw_windows(lengths, groups, rng)
        fits = [
            _fit_group(*_copy_windows(sums, group, channels, *origins), group)
            for group, *origins in zip(groups, rows, indices, strict=True)
        ]
        weights, offsets, distances = zip(*fits, strict=True)
        is_contrast = comparisons[:, None] == "contrast"
        thresholds = _draw_thresholds(np.array(distances, np.float32), is_contrast, rng)

        reference_rows, other_rows, _ = np.hsplit(rows, [GROUP_SIZE, 2 * GROUP_SIZE])
        columns = np.arange(thresholds.size * len(STATISTICS)).reshape(-1, GROUP_SIZE)
        return cls(
            groups,
            comparisons,
            channels,
            np.ascontiguousarray(np.concatenate(weights), np.float32),
            np.array(offsets, np.float32),
            thresholds,
            reference_rows.copy(),
            np.where(is_contrast, other_rows, -1),
            *locate_windows(
                indices[:, :GROUP_SIZE], lengths[reference_rows], groups[:, None]
            ),
            np.sort(columns.T.ravel()[:n_features]),
        )

    def write_features(self, sums: RaggedBatch, out: FloatArray) -> None:
        """Write the pooled distances of each series to the first columns of `out`."""
        n_windows = len(sums.steps) * len(self.channels)
        n_threads = min(len(sums), n_windows // MIN_WINDOWS_PER_THREAD + 1)
        kernel.build.pool_distances(
            sums.steps,
            sums.offsets,
            self.groups,
            self.channels,
            self.weights,
            self.offsets,
            self.thresholds,
            self.columns,
            out,
            min(n_threads, get_max_threads()),
        )

    def unravel_columns(self) -> tuple[IndexArray, ...]:
        """Return each feature's group, statistic, and reference within the group."""
        shape = len(self.groups), len(STATISTICS), GROUP_SIZE
        return np.unravel_index(self.columns, shape)

    def locate_matches(
        self, sums: RaggedBatch, row: int, group_index: int
    ) -> tuple[IndexArray, IndexArray]:
        """Return the steps of one series that best match each reference of a group."""
        group, length = self.groups[group_index], len(sums[row]) - 1
        indices = np.arange(count_windows(length, group), dtype=np.intp)
        rows = np.full_like(indices, row)
        windows, terms = _normalize_windows(
            *_copy_windows(sums, group, self.channels, rows, indices), group
        )
        weights = self.weights[group["first_channel"] * WINDOW_LENGTH :]
        distances = windows @ weights[: windows.shape[1]] + terms[:, None]
        return locate_windows(distances.argmin(axis=0), length, group)

    def describe_features(self) -> dict[str, np.ndarray]:
        """Return the columns of an estimator's `describe_features`."""
        group_indices, statistic_indices, members = self.unravel_columns()
        groups, comparisons = (
            self.groups[group_indices],
            self.comparisons[group_indices],
        )
        subsets = np.split(self.channels, self.groups["first_channel"][1:])
        channels = np.fromiter((tuple(subset.tolist()) for subset in subsets), object)
        statistics = np.array(STATISTICS)[statistic_indices]
        statistics[(comparisons == "contrast") & (statistics == "distance")] = (
            "fraction"
        )
        return {
            "comparison": comparisons,
            "derivative": groups["derivative"],
            "dilation": groups["stride"] * groups["lag"],
            "channels": channels[group_indices],
            "series": self.series_indices[group_indices, members],
            "start": self.starts[group_indices, members],
            "stop": self.stops[group_indices, members],
            "contrast_series": self.contrast_indices[group_indices, members],
            "statistic": statistics,
        }

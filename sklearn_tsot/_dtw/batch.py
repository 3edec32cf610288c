"""The ragged array in which solvers and kernels receive a set of series."""

import math
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from sklearn_tsot._input.arrays import compute_offsets
from sklearn_tsot._kernels import variants
from sklearn_tsot._utils.typing import FloatArray, IndexArray


def make_range_error(max_abs: float) -> ValueError:
    """Return the error for data whose squares overflow or underflow float64."""
    return ValueError(
        f"The data has values as {'small' if max_abs < 1 else 'large'} as "
        f"{max_abs:.1e}, whose squares leave the range of float64. Rescale it."
    )


class RaggedBatch:
    """An immutable set of variable-length series, concatenated along time.

    NaN marks missing values. A step is partial if some of its channels are NaN, and a
    gap if all are.

    Parameters
    ----------
    steps : ndarray of shape (total_length, n_channels)
        The time steps of all series.
    lengths : ndarray of shape (n_series,) or int
        The length of each series, or their common length.
    positions : ndarray of shape (total_length,), default=None
        The relative position of each step in [0, 1], if steps have been removed.
    """

    def __init__(
        self,
        steps: FloatArray,
        lengths: IndexArray | int,
        positions: FloatArray | None = None,
    ):
        self.steps, self.positions = np.ascontiguousarray(steps), positions
        self.n_channels = steps.shape[1]
        if isinstance(lengths, int):
            self.offsets = np.arange(0, len(steps) + 1, lengths, dtype=np.intp)
            self.max_length = lengths
        else:
            self.offsets = compute_offsets(lengths)
            self.max_length = int(lengths.max())
        self.equal_lengths = self.max_length * len(self) == len(steps)
        # The largest magnitude, which bounds every cost.
        self.max_abs: float = variants.kernels[steps.itemsize].find_max_abs(self.steps)
        self.has_nan = math.isnan(self.max_abs)
        self.has_gaps = self.has_partial_steps = False
        if self.has_nan:
            self.max_abs = float(
                np.fmax.reduce(np.abs(self.steps), axis=None, initial=0)
            )
            n_gaps = len(steps) - np.count_nonzero(self.observed_mask)
            n_nan = np.count_nonzero(np.isnan(self.steps))
            self.has_gaps = bool(n_gaps)
            self.has_partial_steps = bool(n_nan > n_gaps * self.n_channels)

    @classmethod
    def from_array(cls, array: FloatArray) -> Self:
        """Wrap an array of shape (n_series, length, n_channels)."""
        return cls(array.reshape(-1, array.shape[2]), array.shape[1])

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int | np.integer) -> FloatArray:
        return self.steps[self.offsets[index] : self.offsets[index + 1]]

    @property
    def dtype(self) -> np.dtype:
        """The dtype of the steps."""
        return self.steps.dtype

    @property
    def lengths(self) -> IndexArray:
        """The length of each series."""
        return self.offsets[1:] - self.offsets[:-1]

    @cached_property
    def observed_mask(self) -> np.ndarray:
        """The mask of the steps that are not gaps."""
        return np.logical_not(np.isnan(self.steps).all(axis=1))

    @property
    def time_indices(self) -> IndexArray:
        """The index of each step within its series."""
        return np.arange(len(self.steps)) - self.repeat_per_step(self.offsets[:-1])

    @cached_property
    def relative_positions(self) -> FloatArray:
        """The position of each step in [0, 1], assuming evenly spaced steps."""
        return self.time_indices / self.repeat_per_step(np.maximum(self.lengths - 1, 1))

    def interpolate_nan(self) -> "RaggedBatch":
        """Return the series with NaN replaced by linear interpolation."""
        return self._interpolated if self.has_nan else self

    @cached_property
    def _interpolated(self) -> "RaggedBatch":
        steps, index = self.steps.copy(), np.arange(len(self.steps))
        for channel in steps.T:
            if not len(observed := np.flatnonzero(~np.isnan(channel))):
                channel[:] = 0
                continue
            bounds = observed.searchsorted(self.offsets)
            # Clipping repeats the end values, and never reads an adjacent series.
            first = self.repeat_per_step(observed.take(bounds[:-1], mode="clip"))
            last = self.repeat_per_step(observed.take(bounds[1:] - 1, mode="clip"))
            interpolated = np.interp(
                index.clip(first, last), observed, channel[observed]
            )
            is_all_nan = self.repeat_per_step(np.diff(bounds) == 0)
            channel[:] = np.where(is_all_nan, channel[observed].mean(), interpolated)
        return self.with_steps(steps)

    def to_array(self) -> FloatArray:
        """View series of equal lengths as (n_series, length, n_channels)."""
        return self.steps.reshape(len(self), self.max_length, self.n_channels)

    def with_steps(self, steps: FloatArray) -> Self:
        """Return series of the same lengths with other values."""
        lengths = self.max_length if self.equal_lengths else self.lengths
        return type(self)(steps, lengths, self.positions)

    def astype(self, dtype: DTypeLike) -> Self:
        """Return the series cast to `dtype`."""
        is_same_dtype = self.dtype == dtype
        return self if is_same_dtype else self.with_steps(self.steps.astype(dtype))

    def get_step_indices(self, indices: IndexArray) -> IndexArray:
        """Return the rows of `steps` that make up the series at `indices`."""
        if self.equal_lengths:
            return (self.offsets[indices, None] + np.arange(self.max_length)).ravel()
        lengths = self.offsets[indices + 1] - self.offsets[indices]
        shifts = np.repeat(
            self.offsets[indices] - compute_offsets(lengths)[:-1], lengths
        )
        return shifts + np.arange(len(shifts))

    def take(self, indices: IndexArray) -> Self:
        """Return the series at `indices`, which may repeat."""
        if self.equal_lengths:
            return self.from_array(self.to_array()[indices])
        lengths = self.offsets[indices + 1] - self.offsets[indices]
        return type(self)(self.steps[self.get_step_indices(indices)], lengths)

    def slice_series(self, rows: slice) -> Self:
        """Return a view of consecutive series."""
        start, stop, _ = rows.indices(len(self))
        if stop - start == len(self):
            return self
        offsets = self.offsets[start : stop + 1]
        return type(self)(self.steps[offsets[0] : offsets[-1]], np.diff(offsets))

    def drop_gaps(self) -> Self:
        """Return the series without their all-NaN steps."""
        if not self.has_gaps:
            return self
        lengths = np.add.reduceat(self.observed_mask, self.offsets[:-1], dtype=np.intp)
        return type(self)(self.steps[self.observed_mask], lengths)

    def pad_to(self, lengths: IndexArray | int) -> Self:
        """Append NaN steps to each series that is shorter than `lengths`."""
        lengths = np.maximum(self.lengths, lengths)
        if lengths.sum() == len(self.steps):
            return self
        steps = np.full((lengths.sum(), self.n_channels), np.nan, self.dtype)
        steps[
            self.repeat_per_step(compute_offsets(lengths)[:-1]) + self.time_indices
        ] = self.steps
        return type(self)(steps, lengths)

    def sort_by_length(self) -> tuple[Self, IndexArray]:
        """Return the series sorted by decreasing length, and the permutation."""
        if self.equal_lengths:
            return self, np.arange(len(self))
        order = np.argsort(-self.lengths, kind="stable")
        return self.take(order), order

    def average_per_series(self, step_values: FloatArray) -> FloatArray:
        """Average `step_values` within each series, ignoring missing values."""
        starts, counts = self.offsets[:-1], self.lengths[:, None]
        if self.has_nan:
            observed = ~np.isnan(self.steps)
            step_values = np.where(observed, step_values, 0)
            counts = np.add.reduceat(observed, starts, dtype=np.intp).clip(1)
        return np.add.reduceat(step_values, starts, dtype=np.float64) / counts

    def find_observed_channels(self) -> np.ndarray:
        """Return the (n_series, n_channels) mask of channels with any value."""
        return np.logical_or.reduceat(~np.isnan(self.steps), self.offsets[:-1])

    def repeat_per_step(self, series_values: np.ndarray) -> np.ndarray:
        """Repeat each series' entry of `series_values` for each of its steps."""
        return np.repeat(series_values, self.lengths, axis=0)

    def resample(self, length: int) -> FloatArray:
        """Interpolate to (n_series, length, n_channels), keeping both ends."""
        if self.equal_lengths and self.max_length == length:
            return self.to_array()
        indices = np.arange(len(self))
        return self.resample_each(indices, np.full(len(self), length)).to_array()

    def resample_each(self, indices: IndexArray, lengths: IndexArray) -> Self:
        """Interpolate the series at `indices` to `lengths`, keeping both ends."""
        last = np.repeat(self.lengths[indices] - 1, lengths)
        time_indices = np.arange(len(last)) - np.repeat(
            compute_offsets(lengths)[:-1], lengths
        )
        times = time_indices * last / np.repeat(np.maximum(lengths - 1, 1), lengths)
        left_indices = times.astype(np.intp)
        fractions = (times - left_indices)[:, None].astype(self.dtype)
        start = np.repeat(self.offsets[indices], lengths)
        left = self.steps[start + left_indices]
        right = self.steps[start + np.minimum(left_indices + 1, last)]
        return type(self)(left + fractions * (right - left), lengths)


class Pairs(NamedTuple):
    """Series `rows[p]` of `X` against series `columns[p]` of `Y`, for each p."""

    X: RaggedBatch
    Y: RaggedBatch
    rows: IndexArray
    columns: IndexArray

    @classmethod
    def from_rowwise(cls, X: RaggedBatch, Y: RaggedBatch) -> "Pairs":
        """Pair the series of equal index."""
        index = np.arange(len(X))
        return cls(X, Y, index, index)

    @classmethod
    def from_one_to_all(cls, x: FloatArray, Y: RaggedBatch) -> "Pairs":
        """Pair one series, with or without a channel axis, with each of `Y`."""
        X = RaggedBatch(x.reshape(len(x), -1), len(x))
        return cls(X, Y, np.zeros(len(Y), dtype=np.intp), np.arange(len(Y)))

    @property
    def has_gaps(self) -> bool:
        """Whether any series of the two sets has a gap."""
        return self.X.has_gaps or self.Y.has_gaps

    @property
    def total_lengths(self) -> IndexArray:
        """The sum of each pair's two lengths."""
        return self.X.lengths[self.rows] + self.Y.lengths[self.columns]

    def swap(self) -> "Pairs":
        """Exchange the first and second series of each pair."""
        return Pairs(self.Y, self.X, self.columns, self.rows)

    def take(self, indices: np.ndarray) -> "Pairs":
        """Return the pairs at `indices`."""
        return Pairs(self.X, self.Y, self.rows[indices], self.columns[indices])

"""A set of series as it was read, and the matching of its channels by name."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sklearn_tsot._input.arrays import compute_offsets, scatter
from sklearn_tsot._input.datetimes import Times
from sklearn_tsot._input.time_grid import place_rows
from sklearn_tsot._utils.typing import FloatArray, IndexArray

# An array or a wide frame; one with dates for labels; single steps; listed series;
# a frame of series; one with a column for each channel and time; a row for each step.
Form = Literal["array", "dated", "flat", "list", "nested", "pivoted", "panel"]


class ParsedInput(NamedTuple):
    """Concatenated series in time order, with NaN for missing values."""

    steps: FloatArray
    lengths: IndexArray | int
    has_channel_axis: bool
    channels: tuple[Any, ...] | None = None  # their names
    times: Times | None = None  # of the input's rows
    step_indices: IndexArray | None = None  # of the input's rows, if they have times
    form: Form = "array"
    ids: pd.Index | None = None  # of the series
    # Arranges rows like `steps` as the input was, where `split` would not.
    rebuild: Callable[[FloatArray], Any] | None = None
    time_level: int | None = None  # of a panel's index

    @property
    def is_table(self) -> bool:
        """Whether the input had a row for each series, and a column for each step."""
        return self.form in ("array", "dated") and not self.has_channel_axis

    def match_ndim(self, array: FloatArray) -> FloatArray:
        """Drop the last axis, the channels, if the input had none."""
        return array if self.has_channel_axis else array[..., 0]

    def split(self, steps: FloatArray) -> FloatArray | list[FloatArray]:
        """Split rows like `steps` into an array, or a list if the lengths differ."""
        steps = self.match_ndim(steps)
        if isinstance(self.lengths, int):
            return steps.reshape(-1, self.lengths, *steps.shape[1:])
        bounds = pairwise(compute_offsets(self.lengths).tolist())
        return [steps[start:stop] for start, stop in bounds]

    def to_list(self) -> list[FloatArray]:
        """Return an array for each series; several channels keep their names."""
        series = list(self.split(self.steps))
        if not self.has_channel_axis:
            return series
        return [MultichannelSeries(values, self.channels) for values in series]

    def describe_series(self, index: int, name: str) -> str:
        """Return the subject of an error about one series: its id, else its index."""
        label = int(index) if self.ids is None else self.ids[[index]].tolist()[0]
        return f"Series {label!r} of {name}"

    def reorder_channels(self, expected: Any, name: str, other_name: str) -> Self:
        """Put the channels in the order of `expected`, if both sides have names."""
        if (
            order := match_channel_names(self.channels, expected, name, other_name)
        ) is None:
            return self
        assert self.channels is not None
        rebuild, inverse = self.rebuild or self.split, np.argsort(order)
        return self._replace(
            steps=self.steps[:, order],
            channels=tuple(self.channels[i] for i in order),
            rebuild=lambda steps: rebuild(steps[:, inverse]),
        )

    def place_in_time(
        self, series_indices: IndexArray, times: Times, name: str
    ) -> Self:
        """Sort the rows in `steps` by series and time, and add NaN for absent ones."""
        step_indices, lengths = place_rows(
            series_indices, times, lambda index: self.describe_series(index, name)
        )
        return self._replace(
            steps=scatter(self.steps, step_indices, lengths.sum()),
            lengths=collapse_lengths(lengths),
            times=times,
            step_indices=step_indices,
        )


def collapse_lengths(lengths: IndexArray) -> IndexArray | int:
    """Return the common length of all series, or `lengths` if they differ."""
    return int(lengths[0]) if (lengths == lengths[0]).all() else lengths


def match_channel_names(
    channels: Sequence | None, expected: Sequence | None, name: str, other_name: str
) -> list[int] | None:
    """Return the index of each expected channel, or None if none has to move."""
    if channels is None or expected is None or tuple(channels) == tuple(expected):
        return None
    indices = {label: index for index, label in enumerate(channels)}
    if len(indices) == len(channels) == len(expected) and indices.keys() == {*expected}:
        return [indices[label] for label in expected]
    # Numbers are positions, and a single channel's name is often that of its series.
    are_names = all(isinstance(label, str) for label in (*channels, *expected))
    if are_names and max(len(channels), len(expected)) > 1:
        raise ValueError(
            f"{name} has the channels {list(channels)}, but {other_name} has "
            f"{list(expected)}. Rename them, or pass arrays to match channels by "
            "position."
        )
    return None


class MultichannelSeries(np.ndarray):
    """An array of one series that has the names of its channels.

    Estimators and functions match channels by these names. A slice or any other
    derived array has none.

    Parameters
    ----------
    values : array-like of shape (n_timestamps, n_channels)
        The series. An array is not copied.
    channels : sequence of length n_channels, or None
        The names of the channels.

    Attributes
    ----------
    channels : tuple or None
        The names of the channels.

    Examples
    --------
    >>> from sklearn_tsot.preprocessing import MultichannelSeries
    >>> MultichannelSeries([[1.0, 20.0], [2.0, 21.0]], ["flow", "level"]).channels
    ('flow', 'level')
    """

    # Pickles store this path.
    __module__ = "sklearn_tsot.preprocessing"
    __slots__ = ("channels",)
    channels: tuple[Any, ...] | None

    def __new__(cls, values: ArrayLike, channels: Sequence | None) -> Self:
        series = np.asarray(values).view(cls)
        series.channels = None if channels is None else tuple(channels)
        return series

    def __array_wrap__(self, array: Any, *_: Any) -> Any:
        return array.view(np.ndarray)[()]

    def __deepcopy__(self, memo: Any) -> Self:
        return type(self)(np.array(self), getattr(self, "channels", None))

    def __reduce__(self) -> tuple:
        return type(self), (self.view(np.ndarray), getattr(self, "channels", None))

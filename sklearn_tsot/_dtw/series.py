"""Convert parsed input to a RaggedBatch, and results back to the input's layout."""

import math
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sklearn_tsot._dtw.batch import RaggedBatch
from sklearn_tsot._input.layout_checks import is_smooth_along_columns
from sklearn_tsot._input.parsed_input import ParsedInput
from sklearn_tsot._input.series_sets import parse_series_set
from sklearn_tsot._utils.typing import FloatArray, IndexArray

SeriesSet = ArrayLike | Sequence[ArrayLike]


class InputLayout(NamedTuple):
    """The arrangement of an input data set, in which results are returned."""

    parsed: ParsedInput
    mask: np.ndarray | None  # the parsed steps that are in the batch; None for all

    @property
    def n_rows(self) -> int:
        """The number of input rows of a single series."""
        order = self.parsed.step_indices
        return len(self.parsed.steps if order is None else order)

    @property
    def row_indices(self) -> IndexArray:
        """The input row of each step of a single series; 0 for an inserted step."""
        rows = np.arange(len(self.parsed.steps))
        if self.parsed.step_indices is not None:
            rows[:] = 0
            rows[self.parsed.step_indices] = np.arange(self.n_rows)
        return rows if self.mask is None else rows[self.mask]

    def squeeze_channels(self, array: FloatArray) -> FloatArray:
        """Drop the last axis, the channels, if the input had none."""
        return self.parsed.match_ndim(array)

    def scatter(self, steps: FloatArray, missing: float) -> FloatArray:
        """Insert a row of `missing` for each step that is not in the batch."""
        if self.mask is None:
            return steps
        full = np.full((len(self.mask), steps.shape[1]), missing, steps.dtype)
        full[self.mask] = steps
        return full

    def restore(self, steps: FloatArray, missing: float) -> Any:
        """Arrange one row for each step of the batch as the input was arranged."""
        return (self.parsed.rebuild or self.parsed.split)(self.scatter(steps, missing))


def check_no_infinity(series: RaggedBatch, parsed: ParsedInput, name: str) -> None:
    """Raise a ValueError that locates the first infinite value of `parsed`, if any."""
    if math.isinf(series.max_abs):
        step = np.isinf(series.steps).any(axis=1).argmax()
        index = int(np.searchsorted(series.offsets, step, side="right")) - 1
        raise ValueError(
            f"{parsed.describe_series(index, name)} contains infinity at step "
            f"{step - series.offsets[index]}."
        )


def trim_padding(series: RaggedBatch) -> tuple[RaggedBatch, np.ndarray | None]:
    """Drop each series' trailing NaN steps; also return the mask of the others."""
    if not series.has_gaps:
        return series, None
    mask, starts = series.observed_mask, series.offsets[:-1]
    counts = np.add.reduceat(mask, starts, dtype=np.intp)
    lengths = np.flatnonzero(mask)[counts.cumsum() - 1] + 1 - starts
    mask = series.time_indices < series.repeat_per_step(lengths)
    return RaggedBatch(series.steps[mask], lengths), mask


def _is_likely_transposed(series: RaggedBatch) -> bool:
    """Detect time on the channel axis. Embeddings are also wide, but not smooth."""
    if series.n_channels < max(20, 5 * series.max_length):
        return False
    return series.max_length < 20 or is_smooth_along_columns(series.steps[:20])


def convert_to_batch(
    parsed: ParsedInput, name: str, *, drop_gaps: bool = False, check_axes: bool = True
) -> tuple[RaggedBatch, InputLayout]:
    """Return parsed input as a batch, with its layout."""
    series = RaggedBatch(parsed.steps, parsed.lengths)
    if check_axes and _is_likely_transposed(series):
        warnings.warn(
            f"{name} has {series.n_channels} channels but at most "
            f"{series.max_length} steps. Time comes before channels: transpose it if "
            "it is the other way.",
            stacklevel=4,
        )
    check_no_infinity(series, parsed, name)
    if series.has_gaps:
        is_observed = np.logical_or.reduceat(series.observed_mask, series.offsets[:-1])
        if not is_observed.all():
            subject = parsed.describe_series(int(is_observed.argmin()), name)
            raise ValueError(f"{subject} is empty: every step is NaN. Drop it.")
    if drop_gaps and series.has_gaps:
        return series.drop_gaps(), InputLayout(parsed, series.observed_mask)
    series, mask = trim_padding(series)
    return series, InputLayout(parsed, mask)


def read_series_set(X: Any, name: str) -> tuple[RaggedBatch, InputLayout]:
    """Read a data set in any form."""
    return convert_to_batch(parse_series_set(X, name), name)


def check_same_channels(
    name: str, n_channels: int, other: str, n_expected: int
) -> None:
    """Raise a ValueError if the channel counts differ."""
    if n_channels != n_expected:
        raise ValueError(
            f"{name} has {n_channels} channels, but {other} has {n_expected}."
        )

"""Validate the query and the series of a subsequence search."""

from typing import Any, NamedTuple

import numpy as np

from sklearn_tsot._dtw.batch import RaggedBatch, make_range_error
from sklearn_tsot._dtw.series import check_same_channels, convert_to_batch
from sklearn_tsot._input.series_lists import parse_series
from sklearn_tsot._utils.typing import FloatArray, IndexArray


class SearchSeries(NamedTuple):
    """An interpolated series, and its (start, stop) segments between long gaps."""

    steps: FloatArray
    segments: list[tuple[int, int]]
    step_indices: IndexArray | None  # of each input row, if the input had times

    def to_row_indices(self, indices: FloatArray) -> IndexArray:
        """Return the number of input rows before each of the step `indices`."""
        if self.step_indices is None:
            return indices.astype(np.intp)
        return np.sort(self.step_indices).searchsorted(indices)


def _interpolate_nan(series: RaggedBatch, name: str) -> RaggedBatch:
    if series.has_nan and not (observed := series.find_observed_channels()).all():
        raise ValueError(f"Channel {observed.argmin()} of {name} is all NaN. Drop it.")
    if not 1e-153 < (series.max_abs or 1) < 1e150:
        raise make_range_error(series.max_abs)
    return series.astype(np.float64).interpolate_nan()


def validate_search_input(query: Any, series: Any) -> tuple[RaggedBatch, SearchSeries]:
    """Return `query` and `series` in float64, with NaN linearly interpolated."""
    parsed_query = parse_series(query, "query")
    parsed_series = parse_series(series, "series").reorder_channels(
        parsed_query.channels, "series", "query"
    )
    query_batch, _ = convert_to_batch(parsed_query, "query")
    series_batch, _ = convert_to_batch(parsed_series, "series")
    check_same_channels(
        "series", series_batch.n_channels, "query", query_batch.n_channels
    )

    segments = [(0, series_batch.max_length)]
    if series_batch.has_gaps:
        observed = np.flatnonzero(series_batch.observed_mask)
        breaks = np.flatnonzero(np.diff(observed) - 1 > query_batch.max_length / 2)
        starts = observed[np.r_[0, breaks + 1]]
        stops = observed[np.r_[breaks, -1]] + 1
        segments = list(zip(starts.tolist(), stops.tolist(), strict=True))
    return _interpolate_nan(query_batch, "query"), SearchSeries(
        _interpolate_nan(series_batch, "series").steps,
        segments,
        parsed_series.step_indices,
    )

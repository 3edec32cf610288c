"""Read the target series of a forecast."""

import math
from typing import Any, NamedTuple

import numpy as np

from sklearn_tsot._dtw.batch import RaggedBatch
from sklearn_tsot._dtw.series import (
    check_no_infinity,
    check_same_channels,
    trim_padding,
)
from sklearn_tsot._input.dataframes import get_index
from sklearn_tsot._input.parsed_input import ParsedInput
from sklearn_tsot._input.series_sets import parse_series_set


class ForecastTargets(NamedTuple):
    """Series to forecast, including their gaps."""

    series: RaggedBatch  # the rows with any observed value
    row_mask: np.ndarray  # selects those rows from the input
    shape: tuple[int, ...]  # of one forecast


def read_targets(y: Any, name: str, n_forecasts: int | None = None) -> ParsedInput:
    """Read series to forecast; a 1-D array or a column is one step per row.

    A DataFrame with `n_forecasts` rows is not read as a panel, whatever its index.
    """
    panels = get_index(y) is None or len(y) != n_forecasts
    return parse_series_set(y, name, "targets", allow_panel=panels)


def convert_targets(
    parsed: ParsedInput, name: str, fitted_shape: tuple[int, ...] | None = None
) -> ForecastTargets:
    """Return the targets as a batch, without the rows that are all NaN.

    An array's rows must match `fitted_shape`; a list of series only its channel count.
    """
    series = RaggedBatch(parsed.steps, parsed.lengths)
    check_no_infinity(series, parsed, name)
    rank = 0 if parsed.form == "flat" else 1 + parsed.has_channel_axis
    shape = (series.max_length, series.n_channels)[:rank]
    if fitted_shape is not None:
        n_channels = math.prod(fitted_shape[1:])
        check_same_channels(name, series.n_channels, "the model", n_channels)
        if parsed.form != "list" and math.prod(shape) != math.prod(fitted_shape):
            raise ValueError(
                f"The rows of {name} have shape {shape}, but the model forecasts "
                f"{fitted_shape}. Fit a new model to change the horizon."
            )
    row_mask = np.logical_or.reduceat(series.observed_mask, series.offsets[:-1])
    if not row_mask.any():
        raise ValueError(f"{name} is empty: every step is NaN.")
    if not row_mask.all():
        series = series.take(np.flatnonzero(row_mask))
    return ForecastTargets(trim_padding(series)[0], row_mask, shape)

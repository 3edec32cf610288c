"""Parse a set of series in any form; arrays and wide frames are parsed here."""

from typing import Any, Literal

import numpy as np
import pandas as pd

from sklearn_tsot._input.arrays import convert_to_floats, is_float_array
from sklearn_tsot._input.dataframes import get_column_labels, get_index
from sklearn_tsot._input.datetimes import infer_time_kind
from sklearn_tsot._input.layout_checks import (
    SPLIT,
    check_column_labels,
    check_panel_columns,
    check_wide_frame,
)
from sklearn_tsot._input.panels import find_panel_time_level, parse_panel
from sklearn_tsot._input.parsed_input import ParsedInput
from sklearn_tsot._input.series_lists import (
    get_nested_columns,
    get_series_list,
    parse_nested,
    parse_series_list,
)
from sklearn_tsot._input.time_axis import find_time_level, is_time_name
from sklearn_tsot._utils.typing import FloatArray

Role = Literal["series", "inputs", "targets"]

_NOT_NUMERIC_REMEDY = (
    f"If they are the ids or times of a long table, use {SPLIT}; if each other column "
    "is a series, transpose the rest."
)


def parse_series_set(
    X: Any, name: str, role: Role = "series", *, allow_panel: bool = True
) -> ParsedInput:
    """Parse a set of series.

    The columns of a forecaster's "inputs" and "targets" may be any features, so only
    "series" get the layout checks. Without `allow_panel`, each row of a frame is a
    sample, whatever its index.
    """
    ids = None
    if not is_float_array(X):
        if (parsed := _parse_container(X, name, role, allow_panel)) is not None:
            return parsed
        ids, X = get_index(X), convert_to_floats(X, name, _NOT_NUMERIC_REMEDY)
    if role == "targets" and X.ndim == 1:
        return _parse_array(X[:, None], name)._replace(form="flat", ids=ids)
    if role != "targets" and X.ndim == 3 and X.shape[1] == 1 < X.shape[2]:
        raise ValueError(
            f"{name} has shape {X.shape}, which looks like aeon's and sktime's "
            f"(n_series, n_channels, n_timestamps). Pass {name}.transpose(0, 2, 1). If "
            "the series do have one step, pass a list: it is always taken as given."
        )
    return _parse_array(X, name, ids)


def _parse_container(
    X: Any, name: str, role: Role, allow_panel: bool
) -> ParsedInput | None:
    """Parse anything but a plain table of numbers, for which the result is None."""
    index, is_features = get_index(X), role != "series"
    if (series := get_series_list(X)) is not None:
        parsed = parse_series_list(series, name, index, is_features=is_features)
        return parsed._replace(form="list")
    if (columns := get_nested_columns(X)) is not None:
        return parse_nested(X, columns, name)
    labels = get_column_labels(X)
    if isinstance(labels, pd.MultiIndex) and labels.nlevels > 1 and not is_features:
        return _parse_pivoted(X, name)
    if allow_panel and (level := find_panel_time_level(X, name)) is not None:
        # A forecaster's y shows whether the rows of its inputs are steps.
        if role != "inputs" and X.ndim == 2 and not is_time_name(X.index.names[level]):
            check_panel_columns(
                convert_to_floats(X, name), X.columns, X.index.levels[level], name
            )
        return parse_panel(X, level, name, is_features=is_features)
    if labels is None or is_features:
        return None
    values = convert_to_floats(X, name, _NOT_NUMERIC_REMEDY)
    parsed = _parse_array(values, name, index)
    check_wide_frame(values, labels, index, name)
    is_dated = infer_time_kind(labels) == "temporal" and labels.dtype.kind != "m"
    return parsed._replace(form="dated" if is_dated else "array")


def _parse_array(
    array: FloatArray, name: str, ids: pd.Index | None = None
) -> ParsedInput:
    """Parse an array of shape (n_series, n_timestamps[, n_channels])."""
    if array.ndim not in (2, 3):
        raise ValueError(
            f"{name} must be a 2D or 3D array or a list of series; got shape "
            f"{array.shape}. Reshape your data to (n_series, n_timestamps) or "
            f"(n_series, n_timestamps, n_channels); one series is [{name}]."
        )
    if not array.size:
        raise ValueError(
            f"{name} is empty: it has 0 {'feature' if len(array) else 'sample'}(s) "
            f"(shape={array.shape}) while a minimum of 1 is required."
        )
    steps = array.reshape(len(array) * array.shape[1], -1)
    return ParsedInput(steps, array.shape[1], array.ndim == 3, ids=ids)


def _parse_pivoted(X: pd.DataFrame, name: str) -> ParsedInput:
    """Parse a frame whose column labels are pairs of a channel and a time."""
    labels = X.columns.remove_unused_levels()
    if not labels.is_unique:
        raise ValueError(f"{name} has two columns for one channel at one time.")
    level = find_time_level(labels, f"{name}.T")
    if level is None:
        # Channel names after numbers, or steps that are only names.
        numeric = [
            i for i, values in enumerate(labels.levels) if infer_time_kind(values)
        ]
        level = numeric[-1] if numeric else labels.nlevels - 1
    channel_indices, channels = labels.droplevel(level).factorize()
    times = labels.get_level_values(level)
    step_indices, distinct = times.factorize()
    if times.dtype.kind in "iufmM":
        # A channel that lacks a time must not move that time to the end.
        by_channel = pd.Series(times).groupby(channel_indices)
        if by_channel.is_monotonic_increasing.all():
            step_indices, distinct = times.factorize(sort=True)
    check_column_labels(distinct.rename(times.name), name)
    values = convert_to_floats(X, name, _NOT_NUMERIC_REMEDY)
    array = np.full((len(values), len(distinct), len(channels)), np.nan, values.dtype)
    array[:, step_indices, channel_indices] = values
    return _parse_array(array, name, X.index)._replace(
        has_channel_axis=len(channels) > 1,
        channels=tuple(channels.tolist()),
        form="pivoted",
        rebuild=lambda x: x.reshape(array.shape)[:, step_indices, channel_indices],
    )

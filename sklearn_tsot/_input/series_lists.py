"""Parse series that come one by one: in a list, or in the cells of a frame."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from sklearn_tsot._input.arrays import convert_to_floats, is_float_array
from sklearn_tsot._input.dataframes import (
    as_frame,
    get_cells,
    get_column,
    get_column_labels,
    get_index,
    is_text,
    select_columns,
)
from sklearn_tsot._input.datetimes import (
    Times,
    check_comparable,
    concatenate_times,
    infer_time_kind,
    parse_time_column,
    parse_times,
)
from sklearn_tsot._input.layout_checks import (
    SPLIT,
    check_channels,
    check_unparsed_dates,
)
from sklearn_tsot._input.parsed_input import ParsedInput, match_channel_names
from sklearn_tsot._input.time_axis import find_dated_columns, is_time_name
from sklearn_tsot._utils.typing import FloatArray


class _RawSeries(NamedTuple):
    """One series, with its rows in the input's order."""

    values: FloatArray
    channels: tuple[Any, ...] | None = None
    times: Any = None  # a column or an index


def _get_varying_level(index: pd.Index | None) -> pd.Index | None:
    """Return the one level of an index that is not an id, as a panel's group has."""
    if not isinstance(index, pd.MultiIndex):
        return index
    levels = [index.get_level_values(i) for i in range(index.nlevels)]
    varying = [level for level in levels if level.nunique() > 1]
    return varying[0] if len(varying) == 1 else None


def _find_times(x: Any, labels: pd.Index | None, name: str) -> tuple[Any, int | None]:
    """Return one series' times or None, and their position if they are a column."""
    index: Any = _get_varying_level(get_index(x))
    kind = None if index is None else infer_time_kind(index)
    # A time needs a channel beside it.
    header = labels.tolist() if labels is not None and len(labels) > 1 else []
    in_index, positions = kind == "temporal", find_dated_columns(x) if header else []
    if is_by_name := not (in_index or positions):
        in_index = kind is not None and is_time_name(index.name)
        positions = [j for j, label in enumerate(header) if is_time_name(label)]
    candidates = ([index.name] if in_index else []) + [header[j] for j in positions]
    if len(candidates) > 1:
        raise ValueError(
            f"Both {candidates[0]!r} and {candidates[1]!r} could be the time of "
            f"{name}. Drop or rename the one that is not."
        )
    if positions:
        column = get_column(x, positions[0])
        if is_by_name:
            _check_increasing(column, candidates[0], name)
        return column, positions[0]
    if in_index:
        return index, None
    if kind is not None and index.name is not None:
        return _get_index_as_times(index, name), None
    if kind is None and index is not None:
        check_unparsed_dates(index, name)
    return None, None


def _check_increasing(column: Any, label: Any, name: str) -> None:
    values = parse_time_column(column, f"the times {label!r} of {name}").values
    if not (values[1:] > values[:-1]).all():
        raise ValueError(
            f"The column {label!r} of {name} has a time's name, but does not increase, "
            f"so it may be a measurement. If it is the time, sort the rows by "
            f"{label!r}; otherwise rename it."
        )


def _get_index_as_times(index: pd.Index, name: str) -> pd.Index | None:
    """Return a numeric index with any name, if its rows are consecutive either way."""
    if not index.is_unique:
        return None
    gaps = np.diff(parse_times(index).values)
    if index.hasnans or (len(gaps) and not 0 < gaps.max() <= 1.5 * gaps.min()):
        raise ValueError(
            f"The index {index.name!r} of {name} does not increase evenly. If it is "
            f"the time, pass {name}.rename_axis('time'); otherwise "
            f"{name}.reset_index(drop=True)."
        )
    return index


def _parse_raw_series(x: Any, name: str) -> _RawSeries:
    if isinstance(x, (np.ndarray, list, tuple)):
        return _RawSeries(convert_to_floats(x, name), getattr(x, "channels", None))
    if get_index(x) is None and (frame := as_frame(x)) is not None:
        # Wrapping a frame once keeps a long list of them fast.
        x = frame
    labels = get_column_labels(x)
    times, position = _find_times(x, labels, name)
    if labels is None:
        return _RawSeries(convert_to_floats(x, name), None, times)
    if position is not None:
        x = select_columns(x, [j for j in range(len(labels)) if j != position])
        labels = labels.delete(position)
    return _RawSeries(convert_to_floats(x, name), tuple(labels.tolist()), times)


def _check_shape(series: FloatArray, name: str) -> None:
    if series.ndim not in (1, 2):
        raise ValueError(
            f"{name} must be one series, of shape (n_timestamps,) or "
            f"(n_timestamps, n_channels); got shape {series.shape}."
        )
    if not series.size:
        raise ValueError(f"{name} is an empty series, of shape {series.shape}.")


def _concatenate(
    arrays: list[FloatArray], get_name: Callable[[int], str]
) -> ParsedInput:
    # Checking one series of each shape keeps a long list fast.
    examples = {array.shape: i for i, array in enumerate(arrays)}
    n_channels = math.prod(arrays[0].shape[1:])
    for shape, i in examples.items():
        _check_shape(arrays[i], get_name(i))
        if math.prod(shape[1:]) != n_channels:
            raise ValueError(
                f"{get_name(i)} has {math.prod(shape[1:])} channels, but {get_name(0)} "
                f"has {n_channels}. Each series must be (n_timestamps, n_channels)."
            )
    steps = np.concatenate(arrays, axis=None).reshape(-1, n_channels)
    is_equal = len({shape[0] for shape in examples}) == 1
    lengths = len(arrays[0]) if is_equal else np.fromiter(map(len, arrays), np.intp)
    return ParsedInput(steps, lengths, any(len(shape) == 2 for shape in examples))


def _parse_all_times(series: list[_RawSeries], name: str) -> Times:
    """Parse the times of all rows; a series without any has its row numbers."""
    columns = [np.arange(len(x.values)) if x.times is None else x.times for x in series]
    label = getattr(columns[0], "name", None)
    name = f"the times {label!r} of {name}" if label else f"the times of {name}"
    if all(is_text(column) for column in columns):
        # All series together decide the format.
        cells = np.concatenate([get_cells(column) for column in columns])
        return parse_time_column(pd.Index(cells), name)
    return concatenate_times([parse_time_column(column, name) for column in columns])


def parse_series_list(
    X: Sequence,
    name: str,
    ids: pd.Index | None = None,
    *,
    is_features: bool = False,
    is_single: bool = False,
) -> ParsedInput:
    """Parse arrays, series of any library, or frames with a channel in each column.

    With `is_features`, frames that have times may contain counters and constants.
    """

    def get_name(index: int) -> str:
        label = index if ids is None else ids[index : index + 1].tolist()[0]
        return name if is_single else f"{name}[{label!r}]"

    if all(map(is_float_array, X)):
        return _concatenate(list(X), get_name)._replace(ids=ids)
    series = [_parse_raw_series(x, get_name(i)) for i, x in enumerate(X)]
    channels = next((x.channels for x in series if x.channels), None)
    arrays = []
    for i, x in enumerate(series):
        order = None
        if x.channels != channels:
            order = match_channel_names(x.channels, channels, get_name(i), get_name(0))
        arrays.append(x.values if order is None else x.values[:, order])
    parsed = _concatenate(arrays, get_name)._replace(channels=channels, ids=ids)
    has_times = any(x.times is not None for x in series)
    if not isinstance(X[0], np.ndarray) and not (is_features and has_times):
        remedy = (
            "Drop it, or name it 'time' if it is the time. To keep it as a channel, "
            f"pass arrays, as from to_numpy(). To split a long table, use {SPLIT}."
        )
        check_channels(parsed, name, remedy)
    if not has_times:
        return parsed
    series_indices = np.repeat(np.arange(len(arrays)), parsed.lengths)
    placed = parsed.place_in_time(series_indices, _parse_all_times(series, name), name)
    return placed._replace(
        rebuild=lambda steps: parsed.split(steps[placed.step_indices])
    )


def parse_series(x: Any, name: str, *, is_features: bool = False) -> ParsedInput:
    """Parse one series."""
    if type(x) not in (np.ndarray, list, tuple):
        return parse_series_list([x], name, is_features=is_features, is_single=True)
    _check_shape(steps := convert_to_floats(x, name), name)
    return ParsedInput(steps.reshape(len(steps), -1), len(steps), steps.ndim == 2)


def _is_series(cell: Any) -> bool:
    return hasattr(cell, "__len__") and not isinstance(cell, (str, bytes))


def _get_nested_cells(column: Any) -> Any:
    inner = getattr(column.dtype, "inner", None)
    return column.to_list() if inner and inner.is_nested() else column.to_numpy()


def get_series_list(X: Any) -> Any:
    """Return the series in a list or in a column, or None if `X` is neither."""
    if len(getattr(X, "shape", ())) > 1:
        return None
    if isinstance(X, pd.Series):
        X = X.to_numpy()
    elif not isinstance(X, (list, tuple, np.ndarray)):
        if not nw.dependencies.is_into_series(X):
            return None
        X = _get_nested_cells(nw.from_native(X, series_only=True))
    if isinstance(X, np.ndarray) and (X.ndim != 1 or X.dtype != object):
        return None
    return X if len(X) and _is_series(X[0]) else None


def get_nested_columns(X: Any) -> list[Any] | None:
    """Return the columns of a table whose cells contain series, else None."""
    if isinstance(X, np.ndarray):
        is_table = X.dtype == object and X.ndim == 2
        return list(X.T) if is_table and any(map(_is_series, X[:1].flat)) else None
    if isinstance(X, pd.DataFrame):
        if not any(map(_is_series, X.iloc[:1].to_numpy().flat)):
            return None
        return [column.to_numpy() for _, column in X.items()]
    frame = as_frame(X)
    if frame is None or not any(dtype.is_nested() for dtype in frame.schema.values()):
        return None
    return [_get_nested_cells(column) for column in frame.iter_columns()]


def to_object_array(series: Any) -> np.ndarray:
    """Return an array of objects with one series in each cell."""
    return np.fromiter(series, object, len(series))


def _have_same_steps(first: ParsedInput, other: ParsedInput) -> bool:
    if first.has_channel_axis or other.has_channel_axis:
        return False
    if first.times is not None and other.times is not None:
        check_comparable(first.times, "One column", other.times, "another")
        if not np.array_equal(np.sort(first.times.values), np.sort(other.times.values)):
            return False
    return np.array_equal(first.lengths, other.lengths)


def parse_nested(X: Any, columns: list[Any], name: str) -> ParsedInput:
    """Parse a table with a series in each cell and a channel in each of `columns`."""
    header, index = get_column_labels(X), get_index(X)
    labels = list(range(len(columns))) if header is None else header.tolist()
    remedy = f"Drop it, or start from the long table and use {SPLIT}."
    parts = []
    for label, cells in zip(labels, columns, strict=True):
        if is_time_name(label) and len(columns) > 1:
            raise ValueError(
                f"The column {label!r} of {name} looks like the times, and not a "
                f"channel. {remedy}"
            )
        if not _is_series(cells[0]):
            raise ValueError(
                f"Some columns of {name} contain series, but {label!r} does not. "
                "Select the columns of series, for example in a ColumnTransformer."
            )
        parts.append(parse_series_list(cells, f"{name}[{label!r}]", index))
        if len(parts) > 1 and not _have_same_steps(parts[0], parts[-1]):
            raise ValueError(
                f"The columns {labels[0]!r} and {label!r} of {name} are read as "
                "channels, but their series differ in their steps. Put them on the "
                "same times, with NaN, or give each column an estimator of its own."
            )
    parsed = parts[0]
    if len(parts) > 1:
        steps = np.hstack([part.steps for part in parts])
        parsed = parsed._replace(
            steps=steps, has_channel_axis=True, channels=(*labels,)
        )
        if header is not None:
            check_channels(parsed, name, remedy)

    def rebuild(steps: FloatArray) -> Any:
        pieces = zip(parts, np.hsplit(steps, len(parts)), strict=True)
        cells = [to_object_array(part.split(piece)) for part, piece in pieces]
        if header is None:
            return np.column_stack(cells)
        if index is not None:
            return type(X)(np.column_stack(cells), index, header)
        lists = {
            str(label): [cell.tolist() for cell in column]
            for label, column in zip(labels, cells, strict=True)
        }
        return nw.from_dict(lists, backend=nw.get_native_namespace(X)).to_native()

    return parsed._replace(form="nested", rebuild=rebuild)

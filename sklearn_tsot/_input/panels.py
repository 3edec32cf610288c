"""Parse tables that have a row for each step: long tables and MultiIndex panels."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sklearn_tsot._input.arrays import convert_to_floats
from sklearn_tsot._input.dataframes import (
    Factorized,
    factorize,
    get_column,
    get_column_labels,
    get_index,
    select_columns,
)
from sklearn_tsot._input.datetimes import infer_time_kind, parse_time_column
from sklearn_tsot._input.ids import list_ids, rank_ids
from sklearn_tsot._input.layout_checks import check_channels, check_panel_axes
from sklearn_tsot._input.parsed_input import ParsedInput
from sklearn_tsot._input.time_axis import find_time_level, is_time_name
from sklearn_tsot._utils.typing import IndexArray
from sklearn_tsot._utils.validation import check_parameter


def _has_time_labels(labels: pd.Index) -> bool:
    """Return True if the dtype or the axis name makes column labels times."""
    if is_time_name(labels.name):
        return True
    has_text = any(isinstance(label, str) for label in labels.tolist())
    return not has_text and infer_time_kind(labels) == "temporal"


def find_panel_time_level(X: Any, name: str) -> int | None:
    """Return the index level of the times if the rows of `X` are steps, else None."""
    index, labels = get_index(X), get_column_labels(X)
    if not isinstance(index, pd.MultiIndex) or index.nlevels == 1 or not len(index):
        return None
    if labels is not None and _has_time_labels(labels):
        return None
    remedy = f"If each row is a whole series, pass {name}.reset_index(drop=True)."
    return find_time_level(index, name, "" if labels is None else remedy)


def _rank_series(
    columns: list[Factorized], labels: list[Any], name: str
) -> tuple[IndexArray, IndexArray]:
    """Return `rank_ids`, after checking that every row has an id."""
    description = " and ".join(map(repr, labels))
    ranks, example_rows = rank_ids(columns, description)
    if ranks.min() < 0:
        raise ValueError(
            f"Row {ranks.argmin()} of {name} has no id in {description}. Drop such "
            "rows."
        )
    return ranks, example_rows


def parse_panel(
    panel: Any, time_level: int, name: str, *, is_features: bool = False
) -> ParsedInput:
    """Parse a pandas frame or series whose index levels are the time and the ids.

    With `is_features`, the columns may contain counters and constants.
    """
    index, is_frame = panel.index.remove_unused_levels(), panel.ndim == 2
    values = convert_to_floats(panel, name).reshape(len(index), -1)
    if not is_time_name(index.names[time_level]):
        check_panel_axes(values, index, name)
    levels = [i for i in range(index.nlevels) if i != time_level]
    series_indices, example_rows = _rank_series(
        [(index.codes[i], index.levels[i]) for i in levels],
        [index.names[i] for i in levels],
        name,
    )
    channels = tuple(panel.columns.tolist()) if is_frame else (panel.name,)
    parsed = ParsedInput(values, len(values), len(channels) > 1, channels)._replace(
        form="panel", ids=index[example_rows].droplevel(time_level)
    )
    level_name = f"the level {index.names[time_level]!r} of {name}"
    times = parse_time_column(index.levels[time_level], level_name)
    times = times.expand(index.codes[time_level])
    parsed = parsed.place_in_time(series_indices, times, name)
    if not is_features:
        remedy = (
            "Drop it or, to keep it as a channel, use preprocessing.split_series with "
            "value_columns."
        )
        check_channels(parsed, name, remedy)

    def rebuild(steps: NDArray) -> Any:
        labels = {"columns": panel.columns} if is_frame else {"name": panel.name}
        rows = steps[parsed.step_indices].reshape(panel.shape)
        return type(panel)(rows, panel.index, **labels)

    return parsed._replace(rebuild=rebuild, time_level=time_level)


def _as_list(labels: Any) -> list[Any]:
    is_several = np.iterable(labels) and not isinstance(labels, (str, tuple))
    return list(labels) if is_several else [labels]


def _find_positions(header: list[Any], labels: list[Any], parameter: str) -> list[int]:
    counts = Counter(header)
    is_valid = bool(labels) and all(counts[label] for label in labels)
    check_parameter(is_valid, parameter, f"among the columns {header}", labels)
    if repeated := [label for label in labels if counts[label] > 1]:
        raise ValueError(f"table has several columns named {repeated[0]!r}.")
    positions = {label: position for position, label in enumerate(header)}
    return [positions[label] for label in labels]


def _move_levels_to_columns(table: Any, keys: list[Any]) -> Any:
    """Return `table` with a column for each pandas index level among `keys`."""
    index = get_index(table)
    names = [] if index is None else index.names
    levels = [key for key in keys if key is not None and key in names]
    if not levels:
        return table
    return table.drop(columns=levels, errors="ignore").reset_index(levels)


def _check_not_empty(parsed: ParsedInput, series_indices: IndexArray) -> None:
    """Raise if a series or a channel has no value in the rows of `parsed`."""
    assert parsed.channels is not None
    is_known = ~np.isnan(parsed.steps)
    if not (is_used := is_known.any(axis=0)).all():
        raise ValueError(
            f"The column {parsed.channels[is_used.argmin()]!r} of table is empty. Drop "
            "it, or name the other channels in value_columns."
        )
    if is_known.all():
        return
    if not (counts := np.bincount(series_indices, is_known.any(axis=1))).all():
        raise ValueError(
            f"{parsed.describe_series(int(counts.argmin()), 'table')} is empty: every "
            "value is NaN. Drop its rows."
        )


def parse_long_table(
    table: Any, id_column: Any, time_column: Any, value_columns: Any
) -> tuple[ParsedInput, NDArray]:
    """Parse a long table, and return the id of each series too."""
    is_table = get_column_labels(table) is not None
    check_parameter(is_table, "table", "a pandas, polars or Arrow table", type(table))
    keys = [*(id_labels := _as_list(id_column)), time_column]
    table = _move_levels_to_columns(table, keys)
    header = list(get_column_labels(table))  # type: ignore[arg-type]
    if value_columns is None:
        channels = [label for label in header if label not in keys]
    else:
        channels = _as_list(value_columns)
    id_positions = _find_positions(header, id_labels, "id_column")
    (time_position,) = _find_positions(header, [time_column], "time_column")
    selected = select_columns(table, _find_positions(header, channels, "value_columns"))
    remedy = "Or name the channels in value_columns."
    values = convert_to_floats(selected, "table", remedy)
    if np.isnan(values).all():
        raise ValueError("table is empty: it has no value.")

    column = get_column(table, time_position)
    times = parse_time_column(column, f"time_column={time_column!r}")
    rows: Any = slice(None)
    if not times.is_known.all():
        # Spreadsheets end in blank rows.
        rows = times.is_known | ~np.isnan(values).all(axis=1)
    factorized = (factorize(get_column(table, j)) for j in id_positions)
    id_columns = [(codes[rows], distinct) for codes, distinct in factorized]
    series_indices, example_rows = _rank_series(id_columns, id_labels, "table")
    ids = list_ids(id_columns, example_rows)

    parsed = ParsedInput(values[rows], 0, len(channels) > 1, tuple(channels))
    parsed = parsed._replace(ids=pd.Index(ids, tupleize_cols=False))
    _check_not_empty(parsed, series_indices)
    times = times._replace(is_known=times.is_known[rows])
    parsed = parsed.place_in_time(series_indices, times, "table")
    if value_columns is None:
        check_channels(parsed, "table", f"Drop it. {remedy}")
    return parsed, ids

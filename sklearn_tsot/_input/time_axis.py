"""Decide which index level or column contains the time."""

from typing import Any

import numpy as np
import pandas as pd

from sklearn_tsot._input.dataframes import get_column, get_numeric_dtypes
from sklearn_tsot._input.datetime_formats import MAX_YEAR, MIN_YEAR, is_date_text
from sklearn_tsot._input.datetimes import infer_time_kind

# The only names that have a meaning.
TIME_NAMES = ("t", "time", "timestamp", "step")
# The first and last number of the days in a week, a month or a year, of the months or
# weeks in a year, of the minutes in an hour, and of the usual divisions of a day.
_CYCLES = {(0, 6), (0, 59), *((1, last) for last in (7, 30, 31, 365, 366, 12, 52, 53))}
_CYCLES |= {(first, first + n - 1) for n in (24, 48, 96, 1440) for first in (0, 1)}


def is_time_name(label: Any) -> bool:
    """Return True if `label` is exactly one of TIME_NAMES."""
    return isinstance(label, str) and label in TIME_NAMES


def find_dated_levels(index: pd.Index | None, id_name: Any = None) -> list[int]:
    """Return the levels, other than `id_name`, that contain dates or durations."""
    levels = [] if index is None else getattr(index, "levels", [index])
    return [
        position
        for position, level in enumerate(levels)
        if (id_name is None or level.name != id_name)
        and infer_time_kind(level) == "temporal"
    ]


def find_dated_columns(table: Any) -> list[int]:
    """Return the positions of the columns that contain dates or durations."""
    return [
        position
        for position, dtype in enumerate(get_numeric_dtypes(table))
        if dtype is None and infer_time_kind(get_column(table, position)) == "temporal"
    ]


def _infer_level_kind(level: pd.Index) -> str | None:
    """Return `infer_time_kind`, but digits as text are numbers under a time name."""
    kind = infer_time_kind(level)
    if kind is None and is_time_name(level.name) and len(level):
        return "ordinal" if str(level[0]).isdecimal() else None
    return kind


def find_time_level(index: pd.MultiIndex, name: str, remedy: str = "") -> int | None:
    """Return the position of the level that contains the time.

    It is the level of dates or durations, else the one with a time name, else the last.
    The result is None if that last level can be no time. `remedy` ends the error for
    an index that can be read in two ways.
    """
    kinds = [_infer_level_kind(level) for level in index.levels]
    # A number after a date may be the hour of that date.
    first = kinds.index("temporal") if "temporal" in kinds else 0
    candidates = [i for i in range(first, index.nlevels) if kinds[i]]
    named = [i for i in candidates if is_time_name(index.names[i])]
    if len(named) == 1:
        return named[0]
    if "temporal" in kinds:
        if len(candidates) == 1:
            return first
    elif not kinds[-1] and not named:
        return None
    elif not named and not any(_contradicts_last(index, i) for i in candidates[:-1]):
        return index.nlevels - 1
    raise make_ambiguous_index_error(index, name, remedy)


def are_row_ids(labels: pd.Index) -> bool:
    """Return True if several rows each have a label of their own."""
    # The first rows decide most cases without hashing all.
    return len(labels) > 1 and labels[:1000].is_unique and labels.is_unique


def find_regression_time_level(index: pd.Index, name: str) -> int | None:
    """Return the level of an LS-OT table's index that contains the time, or None."""
    if index.nlevels == 1:
        kind = infer_time_kind(index.get_level_values(0))
        return 0 if kind == "temporal" or (kind and is_time_name(index.name)) else None
    remedy = "Or name the levels in time_column and group_column."
    time = find_time_level(index, name, remedy)
    if time is None:
        # Labels that identify each row contain its time, in a level that is unknown.
        is_ambiguous = are_row_ids(index)
    else:
        # (day, hour) can be a run for each day, or one long series.
        outer, level = index.levels[time - 1], index.levels[time]
        is_ambiguous = (
            not is_time_name(level.name)
            and {outer.dtype.kind, level.dtype.kind} <= set("iuf")
            and (level.min(), level.max()) in _CYCLES
        )
    if is_ambiguous:
        raise make_ambiguous_index_error(index, name, remedy)
    return time


def make_ambiguous_index_error(index: pd.Index, name: str, remedy: str) -> ValueError:
    """Return the error for a MultiIndex whose time level cannot be decided."""
    example = [*(f"id{i or ''}" for i in range(index.nlevels - 1)), "time"]
    return ValueError(
        f"The levels {list(index.names)} of {name} do not decide which is the time. "
        f"Name that level, and no other, 'time', as in {name}.rename_axis({example}). "
        "If several levels are parts of one time, combine them into one level of "
        f"datetimes. {remedy}".strip()
    )


def _contradicts_last(index: pd.MultiIndex, position: int) -> bool:
    """Return True if an earlier level is more like a time than the last level."""
    n_changes = [np.count_nonzero(np.diff(index.codes[i])) for i in (position, -1)]
    if n_changes[0] > 2 * n_changes[1]:
        return True
    level, last = index.levels[position], index.levels[-1]
    if level.dtype.kind not in "iuf" or len(level) < 2:
        return False
    if (level % 1 > 0).any():
        return last.dtype.kind in "iu"
    ends = level.min(), level.max()
    are_years = ends[0] >= MIN_YEAR and ends[1] <= MAX_YEAR
    return are_years or all(is_date_text(f"{end:.0f}") for end in ends)

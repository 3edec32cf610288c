"""Pair LS-OT's `y` and weights with the rows of `X` by their times."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sklearn_tsot._input.datetimes import (
    Times,
    compute_elapsed,
    is_same_kind,
    parse_time_column,
)
from sklearn_tsot._input.ids import encode_runs
from sklearn_tsot._input.pairing import check_same_periods
from sklearn_tsot._input.regression_grid import TimeGrid
from sklearn_tsot._input.regression_schema import TableSchema, get_level_names
from sklearn_tsot._input.time_axis import find_regression_time_level
from sklearn_tsot._utils.typing import IndexArray

# Times within this fraction of a step are equal, as two loggers would stamp them.
TIME_MATCH_TOLERANCE = 0.1


def match_by_time(
    index: pd.Index,
    times: NDArray,
    runs: IndexArray,
    grid: TimeGrid,
    schema: TableSchema,
    name: str,
) -> IndexArray | None:
    """Return the position in `index` of each sorted row of `X`, or -1 for none.

    The result is None if `index` has no times of the kind that `X` has.
    """
    own, run_columns = _parse_index(index, grid, schema, name)
    if own is None or not is_same_kind(own.values, times):
        return None
    grid.check_times(own, name)
    positions = np.flatnonzero(own.is_known)
    if run_columns and None not in schema.run_codes:
        own_runs = encode_runs(run_columns, len(index), schema.run_codes)[0][positions]
        # A run may lack a y, but beside an unknown label that is a misspelling.
        is_absent = ~np.isin(runs, own_runs)
        if is_absent.any() and own_runs.max() >= len(schema.run_codes):
            label = schema.get_run_label(runs[is_absent.argmax()])
            raise ValueError(
                f"The index of {name} lacks the run {label!r} of X, and has runs that "
                f"X lacks. Correct its labels, or drop those runs from {name}."
            )
    else:
        own_runs, runs = np.zeros_like(positions), np.zeros_like(runs)
    if np.array_equal(own.values, times) and np.array_equal(own_runs, runs):
        return positions
    remedy = f"To pair {name} with X by position, pass {name}.to_numpy()."

    def tabulate(times: NDArray, runs: IndexArray, subject: str) -> pd.DataFrame:
        steps = compute_elapsed(times, grid.origin) / grid.step_length
        table = pd.DataFrame({"run": runs, "step": steps})
        if (is_repeated := table.duplicated()).any():
            raise ValueError(
                f"{subject} has the repeated time {times[is_repeated.argmax()]}, so "
                f"times identify no rows. {remedy}"
            )
        return table.sort_values("step").reset_index(names="row")

    nearest = pd.merge_asof(
        tabulate(own.values, own_runs, name),
        tabulate(times, runs, "X").assign(step_y=lambda table: table["step"]),
        on="step",
        by="run",
        direction="nearest",
    )
    distances = (nearest["step"] - nearest["step_y"]).abs().sort_values()
    pairs = nearest.loc[distances.index[distances <= TIME_MATCH_TOLERANCE]]
    pairs = pairs.drop_duplicates("row_y")
    # The others may be outside the period of X, but not between its rows.
    if 2 * len(pairs) <= (distances < 1 - TIME_MATCH_TOLERANCE).sum():
        raise ValueError(
            f"Most times of {name} are not among those of X. Put both in one table, as "
            f"with pandas.concat([X, y], axis=1). {remedy}"
        )
    own_rows, rows = pairs[["row_x", "row_y"]].to_numpy(np.intp).T
    paired = Times(times[rows], np.ones(len(rows), bool), grid.zone)
    check_same_periods(own.take(own_rows), name, paired, "X", grid.step_length)
    matches = np.full(len(times), -1)
    matches[rows] = positions[own_rows]
    return matches


def _parse_index(
    index: pd.Index, grid: TimeGrid, schema: TableSchema, name: str
) -> tuple[Times | None, list[Any]]:
    """Return the times in `index`, if it has any, and its levels of run labels."""
    names = get_level_names(index)
    time, runs = schema.time_level, schema.run_levels
    if not runs or time is None or names != schema.level_names:
        if schema.time_name is not None and schema.time_name in names:
            time = names.index(schema.time_name)
        else:
            time = find_regression_time_level(index, name)
        runs = [level for level in range(len(names)) if level != time]
    if time is None:
        return None, []
    column = index.get_level_values(time)
    times = parse_time_column(column, f"the index of {name}", grid.datetime_format)
    return times, [index.get_level_values(level) for level in runs]


def check_index_is_not_times(index: pd.Index, times: NDArray, name: str) -> None:
    """Raise if a named numeric `index` has the `times` of X's rows in another order."""
    if index.name is None or not {index.dtype.kind, times.dtype.kind} <= set("iuf"):
        return
    if not np.array_equal(index, times) and index.isin(times).all():
        raise ValueError(
            f"The index {index.name!r} of {name} may contain the times of X in another "
            f"order. To pair them by time, pass {name}.rename_axis('time'); by "
            f"position, {name}.to_numpy()."
        )

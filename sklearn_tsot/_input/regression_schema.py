"""Decide which columns and index levels of an LS-OT table are time, run and speed."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sklearn_tsot._input.dataframes import (
    get_column_labels,
    get_index,
)
from sklearn_tsot._input.datetimes import infer_time_kind
from sklearn_tsot._input.time_axis import (
    are_row_ids,
    find_dated_columns,
    find_dated_levels,
    find_regression_time_level,
)
from sklearn_tsot._utils.typing import IndexArray
from sklearn_tsot._utils.validation import check_parameter, is_integer

ROLES = ("time_column", "group_column", "speed_column")


class TableSchema(NamedTuple):
    """The roles of the columns and index levels of `X`. Field names are pickle keys."""

    role_columns: dict[str, int]  # the position of each of ROLES that is a column
    level_names: Sequence[str | None] = ()
    time_level: int | None = None
    run_levels: Sequence[int] = ()
    time_name: str | None = None
    # By label. The one run of a table without labels has the label None.
    run_codes: dict[Any, int] = {}  # noqa: RUF012

    def get_feature_columns(self, n_columns: int) -> IndexArray:
        """Return the position in `X` of each feature."""
        positions = set(self.role_columns.values())
        return np.array([j for j in range(n_columns) if j not in positions], np.intp)

    def get_run_label(self, run: int) -> Any:
        """Return the label of the run with this code."""
        return next(label for label, code in self.run_codes.items() if code == run)


def find_column(estimator: Any, column: Any, name: str) -> int:
    """Return the position in `X` of a column that is given by name or position."""
    names = list(getattr(estimator, "feature_names_in_", []))
    if isinstance(column, str) and column in names:
        return names.index(column)
    n_columns = estimator.n_features_in_
    is_valid = is_integer(column) and -n_columns <= column < n_columns
    by_name = f"one of the column names {names}, or " if names else ""
    expected = f"{by_name}a position among X's {n_columns} columns"
    check_parameter(is_valid, name, expected, column)
    return int(column) % n_columns


def find_synchronous_columns(estimator: Any) -> list[int]:
    """Return the positions in `X` of the columns that `synchronous` lists."""
    columns = [] if estimator.synchronous is None else estimator.synchronous
    columns = columns if np.ndim(columns) else [columns]
    return [find_column(estimator, column, "synchronous") for column in columns]


def find_role_columns(
    estimator: Any, level_names: Sequence[str | None]
) -> dict[str, int]:
    """Return the position of each column that one of ROLES names."""
    names = list(getattr(estimator, "feature_names_in_", []))
    positions: dict[str, int] = {}
    for role in ROLES:
        column = getattr(estimator, role)
        is_level = isinstance(column, str) and column in set(level_names) - set(names)
        if column is None or (is_level and role != "speed_column"):
            continue
        position = find_column(estimator, column, role)
        is_free = position not in positions.values()
        check_parameter(is_free, role, "a column of its own", column)
        positions[role] = position
    return positions


def infer_schema(estimator: Any, X: Any) -> TableSchema:
    """Return the schema of training rows, without their `run_codes`."""
    index, labels = get_index(X), get_column_labels(X)
    level_names = [] if index is None else get_level_names(index)
    schema = TableSchema(find_role_columns(estimator, level_names))
    if labels is not None and estimator.time_column is None:
        dated = [
            j for j in find_dated_columns(X) if j not in schema.role_columns.values()
        ]
        if dated:
            in_index = bool(find_dated_levels(index, estimator.group_column))
            if len(dated) + in_index > 1:
                raise ValueError(
                    f"X has times in the columns {labels[dated].tolist()}"
                    f"{' and in its index' * in_index}. Name the one to use in "
                    "time_column, and drop or encode the others."
                )
            schema.role_columns["time_column"] = dated[0]
    if index is not None:
        schema = assign_levels(schema, index, estimator.time_column, estimator)
    time_name = None
    if schema.time_level is not None:
        time_name = level_names[schema.time_level]
    elif labels is not None and "time_column" in schema.role_columns:
        time_name = labels[schema.role_columns["time_column"]]
    return schema._replace(
        time_name=str(time_name) if isinstance(time_name, str) else None
    )


def get_level_names(index: pd.Index) -> list[str | None]:
    """Return the names of an index's levels, as built-in types."""
    return [None if name is None else str(name) for name in index.names]


def assign_levels(
    schema: TableSchema, index: pd.Index, time_name: Any, estimator: Any
) -> TableSchema:
    """Return `schema` with the levels of the time and the run in `index`."""
    names, run_name = get_level_names(index), estimator.group_column
    is_run_level = isinstance(run_name, str) and run_name in names
    runs = [names.index(run_name)] if is_run_level else []
    others = [level for level in range(index.nlevels) if level not in runs]
    has_time_column = "time_column" in schema.role_columns
    if isinstance(time_name, str) and time_name in names:
        time = names.index(time_name)
    elif has_time_column and (
        run_name is not None or index.nlevels == 1 or not index.is_unique
    ):
        time = None
    elif runs and len(others) == 1:
        time = others[0] if infer_time_kind(index.levels[others[0]]) else None
    else:
        time = (
            find_regression_time_level(index.droplevel(runs), "X") if others else None
        )
        time = None if time is None else others[time]
    # Levels that only number the rows identify no runs.
    if (
        run_name is None
        and index.nlevels > 1
        and (time is None or not are_row_ids(index.droplevel(time)))
    ):
        runs = [level for level in others if level != time]
    return schema._replace(
        level_names=names, time_level=None if has_time_column else time, run_levels=runs
    )

"""Convert LS-OT's `X`, `y` and weights to arrays that are sorted by run and time."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.validation import validate_data

from sklearn_tsot._input.arrays import convert_to_floats, scatter
from sklearn_tsot._input.dataframes import (
    get_column,
    get_column_labels,
    get_index,
    select_columns,
)
from sklearn_tsot._input.datetimes import Times, parse_time_column
from sklearn_tsot._input.ids import encode_runs
from sklearn_tsot._input.pairing import match_indexes
from sklearn_tsot._input.regression_checks import (
    KEEP_INDEX,
    check_durations_increase,
    check_index_order,
    check_no_time_feature,
    warn_if_times_lost,
)
from sklearn_tsot._input.regression_grid import TimeGrid, infer_time_grid
from sklearn_tsot._input.regression_schema import (
    ROLES,
    TableSchema,
    assign_levels,
    get_level_names,
    infer_schema,
)
from sklearn_tsot._input.regression_targets import (
    check_index_is_not_times,
    match_by_time,
)
from sklearn_tsot._input.time_grid import sort_rows
from sklearn_tsot._utils.typing import FloatArray, IndexArray
from sklearn_tsot._utils.validation import (
    check_parameter,
    check_same_count,
    check_sample_weight,
    is_finite_number,
)


class Rows(NamedTuple):
    """A table, sorted by run and then by time, without its blank rows."""

    values: FloatArray  # (n_rows, n_features), NaN where missing
    y: FloatArray  # NaN where missing
    weights: FloatArray
    speed: FloatArray | None  # NaN where missing, and of any sign
    runs: IndexArray  # a run has the same code in every call
    steps: FloatArray  # from the run's first row; without times, its first in this call
    order: IndexArray  # each row's index in the input
    n_input_rows: int
    times: NDArray | None  # in the input's order; in UTC if they have a zone
    schema: TableSchema  # with the runs of these rows
    grid: TimeGrid  # which has seen these rows

    def unsort(self, values: NDArray) -> NDArray:
        """Put a value for each sorted row in the input's order; blank rows get NaN."""
        return scatter(values, self.order, self.n_input_rows)


def read_rows(
    estimator: Any,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    schema: TableSchema | None = None,
    grid: TimeGrid | None = None,
) -> Rows:
    """Read training rows or, given the fitted `schema` and `grid`, later ones.

    `estimator` has the parameters in ROLES and `synchronous`. Training rows set its
    `n_features_in_` and `feature_names_in_`.
    """
    X, is_training = _validate_table(estimator, X, schema), grid is None
    index = get_index(X)
    schema = schema or infer_schema(estimator, X)
    layout = _adapt_schema(schema, index, estimator, grid) if grid else schema
    values, speed = _read_features(estimator, X, schema)
    times, n_rows = _read_times(X, layout, grid), len(values)
    runs, run_codes = encode_runs(_get_run_columns(X, layout), n_rows, schema.run_codes)
    schema = schema._replace(run_codes=run_codes)
    input_times = None if times is None else times.fill_unknown()
    order, runs, times = _sort_rows(values, runs, times, schema)
    if times is None:
        steps, grid = _count_rows(runs), TimeGrid()
    elif grid is None:
        steps, grid = infer_time_grid(times, runs).place_training_rows(times, runs)
    else:
        steps, grid = grid.place_later_rows(times, runs)
    rows = Rows(
        values.take(order, axis=0),
        np.broadcast_to(np.nan, len(order)),
        np.ones(len(order)),
        None if speed is None else speed.take(order),
        runs,
        steps,
        order,
        n_rows,
        input_times,
        schema,
        grid,
    )
    if times is None:
        check_index_order(index, order, runs, "X")
    if is_training and estimator.time_column is None:
        _check_inferred_times(estimator, get_column_labels(X), rows)
    if y is not None:
        rows = _attach_targets(rows, index, y, sample_weight)
        if is_training and times is None:
            warn_if_times_lost(get_index(y))
    return rows


def _check_inferred_times(estimator: Any, labels: pd.Index | None, rows: Rows) -> None:
    """Raise if a frame's feature may be its time, or its time a feature."""
    if labels is None:
        return
    if rows.times is None:
        check_no_time_feature(estimator, labels, rows.schema, rows.values, rows.runs)
    elif rows.times.dtype.kind == "m" and rows.schema.time_level is None:
        check_durations_increase(rows.schema.time_name, rows.order, rows.runs)


def _validate_table(estimator: Any, X: Any, schema: TableSchema | None) -> Any:
    """Return `X` as a frame or a 2-D array, after checking its columns against fit."""
    labels = get_column_labels(X)
    has_roles = any(getattr(estimator, role) is not None for role in ROLES)
    if labels is None and not has_roles and not (schema and schema.role_columns):
        X = _read_numbers(X, "X", estimator=estimator)
    elif labels is None:
        X = np.array(X, dtype=object) if isinstance(X, (list, tuple)) else X
        is_table = isinstance(X, np.ndarray) and X.ndim == 2
        expected = "a dense 2-D table when a column is named"
        check_parameter(is_table, "X", expected, np.shape(X))
    if not X.shape[0]:
        raise ValueError(f"X is empty: it has 0 sample(s) (shape={X.shape}).")
    # The check is slow beside a prediction of one row, and equal names need none.
    names = list(getattr(estimator, "feature_names_in_", []))
    if schema is None or labels is None or not names or labels.tolist() != names:
        validate_data(estimator, X, reset=schema is None, skip_check_array=True)
    return X


def _adapt_schema(
    schema: TableSchema, index: pd.Index | None, estimator: Any, grid: TimeGrid
) -> TableSchema:
    """Return the fitted `schema` with the roles of the levels of a later `index`."""
    if index is None:
        return schema._replace(time_level=None, run_levels=())
    if get_level_names(index) == schema.level_names and (
        index.nlevels > 1 or (grid.step is None and not schema.run_levels)
    ):
        return schema
    time_name = None if schema.time_level is None else schema.time_name
    return assign_levels(schema, index, time_name, estimator)


def _get_role_column(X: Any, schema: TableSchema, role: str) -> Any:
    if (position := schema.role_columns.get(role)) is None:
        return None
    return X[:, position] if isinstance(X, np.ndarray) else get_column(X, position)


def _get_run_columns(X: Any, schema: TableSchema) -> list[Any]:
    if (column := _get_role_column(X, schema, "group_column")) is not None:
        return [column]
    return [X.index.get_level_values(level) for level in schema.run_levels]


def _read_numbers(
    data: Any, name: str, remedy: str = "", *, ensure_2d: bool = True, **options: Any
) -> FloatArray:
    """Return float64 values, which may be missing but not infinite."""
    array = np.asarray(convert_to_floats(data, name, remedy), np.float64)
    if array.size and array.ndim == 1 + ensure_2d and not np.isinf(array).any():
        return array
    if np.isinf(array).any() and (labels := get_column_labels(data)) is not None:
        label = labels.tolist()[np.isinf(array).any(axis=0).argmax()]
        raise ValueError(
            f"Input {name} contains infinity in the column {label!r}; use NaN."
        )
    # check_array words the error. It first sums the values, which may overflow.
    with np.errstate(over="ignore", invalid="ignore"):
        options |= {"ensure_all_finite": "allow-nan", "input_name": name}
        return check_array(array, ensure_2d=ensure_2d, **options)


def _read_features(
    estimator: Any, X: Any, schema: TableSchema
) -> tuple[FloatArray, FloatArray | None]:
    """Return the features and the speed."""
    speed = _get_role_column(X, schema, "speed_column")
    if speed is not None:
        speed = _read_numbers(speed, "speed_column", ensure_2d=False)
    if schema.role_columns:
        columns = schema.get_feature_columns(X.shape[1]).tolist()
        roles = " and ".join(schema.role_columns)
        expected = f"a table with a feature beside {roles}, even if it is a copy"
        check_parameter(bool(columns), "X", expected, X.shape)
        X = X[:, columns] if isinstance(X, np.ndarray) else select_columns(X, columns)
    elif type(X) is np.ndarray:
        return X, speed
    remedy = "Or name the times in time_column, and the runs in group_column."
    return _read_numbers(X, "X", remedy, estimator=estimator), speed


def _read_times(X: Any, schema: TableSchema, grid: TimeGrid | None) -> Times | None:
    """Return the times of `X`, unless it has none or the fitted `grid` has none."""
    if grid is not None and grid.step is None:
        return None
    column, name = _get_role_column(X, schema, "time_column"), "the index of X"
    if column is not None:
        name = f"time_column={schema.time_name or schema.role_columns['time_column']!r}"
    elif schema.time_level is not None:
        column = X.index.get_level_values(schema.time_level)
    elif grid is None:
        return None
    else:
        raise _make_lost_times_error(schema, grid)
    times = parse_time_column(column, name, grid and grid.datetime_format)
    if grid is not None and len(times.values):
        grid.check_times(times, "X")
    return times


def _make_lost_times_error(schema: TableSchema, grid: TimeGrid) -> ValueError:
    index = "an index of dates or durations"
    if isinstance(grid.step, float):
        latest = grid.origin + np.hstack(grid.get_seen_rows(0))[0, -1] * grid.step
        index = f"a numeric index named {schema.time_name or 'time'!r}"
        index += f" (the latest seen is {latest:.15g})" * (len(schema.run_codes) == 1)
    return ValueError(
        f"This model needs times, but X has none. Give X {index}. {KEEP_INDEX}"
    )


def _find_complete_rows(
    values: FloatArray, runs: IndexArray, times: Times | None
) -> IndexArray | None:
    """Return the rows that have a run and a time, or None if all do.

    Any other row must be blank.
    """
    is_known = {"run": runs >= 0} | ({} if times is None else {"time": times.is_known})
    if all(mask.all() for mask in is_known.values()):
        return None
    is_blank = np.isnan(values).all(axis=1)
    for role, mask in is_known.items():
        if (is_invalid := ~mask & ~(is_blank & mask.any())).any():
            raise ValueError(
                f"The {role} of row {is_invalid.argmax()} of X is missing. Drop such "
                "rows."
            )
    return np.flatnonzero(np.all(list(is_known.values()), axis=0))


def _sort_rows(
    values: FloatArray, runs: IndexArray, times: Times | None, schema: TableSchema
) -> tuple[IndexArray, IndexArray, Times | None]:
    """Return the non-blank rows in order of run and time, and their runs and times."""

    def describe_run(run: int) -> str:
        label = schema.get_run_label(run)
        return "X" if label is None else f"The run {label!r} of X"

    if (rows := _find_complete_rows(values, runs, times)) is not None:
        runs = runs[rows]
        times = times and times.take(times.is_known.cumsum()[rows] - 1)
    if times is not None:
        repeat_error = (
            "has the repeated time {}. Average or drop such rows or, if there are "
            "several runs, set group_column."
        )
        order, times = sort_rows(runs, times, describe_run, repeat_error)
    else:
        order = runs.argsort(kind="stable") if (runs[1:] < runs[:-1]).any() else None
    if order is not None:
        rows = order if rows is None else rows[order]
        runs = np.repeat(np.arange(runs.max() + 1), np.bincount(runs))
    return np.arange(len(runs)) if rows is None else rows, runs, times


def _count_rows(runs: IndexArray) -> FloatArray:
    """Return each row's index within its run, from sorted codes."""
    steps = np.arange(len(runs), dtype=np.float64)
    if runs[0] != runs[-1]:
        counts = np.bincount(runs)
        steps -= np.repeat(counts.cumsum() - counts, counts)
    return steps


def _attach_targets(
    rows: Rows, index: pd.Index | None, y: Any, sample_weight: Any
) -> Rows:
    """Add `y` and its weights, which follow `y` unless their own index pairs them."""
    targets = _read_numbers(y, "y", ensure_2d=False)
    if targets.ndim == 2 and targets.shape[1] > 1:
        raise ValueError(
            f"y should be a 1d array, got an array of shape {targets.shape}. For "
            "several targets, use sklearn.multioutput.MultiOutputRegressor."
        )
    targets = targets if targets.ndim == 1 else column_or_1d(targets, warn=True)
    if (positions := _locate_rows(rows, index, y, "y")) is None:
        check_same_count("X", rows.n_input_rows, "y", len(targets))
        positions = rows.order
        if rows.times is None:
            check_index_order(get_index(y), rows.order, rows.runs, "y")
    rows = rows._replace(y=targets.take(positions))
    rows.y[positions < 0] = np.nan
    if sample_weight is None:
        return rows
    if is_finite_number(sample_weight):
        return rows._replace(weights=check_sample_weight(sample_weight, len(positions)))

    weights = convert_to_floats(sample_weight, "sample_weight")
    if (own := _locate_rows(rows, index, sample_weight, "sample_weight")) is not None:
        positions = own
    elif weights.shape == (rows.n_input_rows,) != targets.shape:
        positions = rows.order
    elif weights.shape != targets.shape:
        raise ValueError(
            f"sample_weight has shape {weights.shape}; expected {targets.shape}."
        )
    weights = np.append(weights, 0)[positions]
    return rows._replace(weights=check_sample_weight(weights, len(positions)))


def _locate_rows(
    rows: Rows, X_index: pd.Index | None, series: Any, name: str
) -> IndexArray | None:
    """Return the position in `series` of each sorted row, if its index decides it."""
    if (index := get_index(series)) is None:
        return None
    if X_index is not None and index.equals(X_index):
        return rows.order
    if rows.times is not None:
        times = rows.times[rows.order]
        matches = match_by_time(index, times, rows.runs, rows.grid, rows.schema, name)
        if matches is not None:
            return matches
    positions = None if X_index is None else match_indexes(X_index, index, name)
    if positions is not None:
        return positions[rows.order]
    if rows.times is not None:
        check_index_is_not_times(index, rows.times, name)
    return None

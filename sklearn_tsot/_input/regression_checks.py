"""Raise for LS-OT tables whose names, values or index show that they are misread.

None of these checks changes a result.
"""

import contextlib
import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sklearn_tsot._input.datetimes import infer_time_kind, parse_times
from sklearn_tsot._input.layout_checks import (
    MAX_LABELS,
    MIN_ROWS,
    find_counters_and_ids,
    is_text_out_of_order,
)
from sklearn_tsot._input.regression_schema import (
    TableSchema,
    find_synchronous_columns,
)
from sklearn_tsot._input.time_axis import find_dated_levels, is_time_name
from sklearn_tsot._utils.typing import FloatArray, IndexArray

KEEP_INDEX = "In a Pipeline, set_output(transform='pandas') keeps the index."


def _count_decreases(keys: NDArray, runs: IndexArray) -> int:
    return int(np.count_nonzero((keys[1:] < keys[:-1]) & (runs[1:] == runs[:-1])))


def _is_out_of_order(labels: pd.Index, order: IndexArray, runs: IndexArray) -> bool:
    if labels.dtype.kind not in "iufmM":
        if infer_time_kind(labels) == "temporal":
            with contextlib.suppress(ValueError):
                labels = pd.Index(parse_times(labels).fill_unknown())
        if labels.dtype.kind not in "iufmM":
            return is_text_out_of_order(labels[order[:MAX_LABELS]])
    if labels.is_monotonic_increasing:
        return False
    n_decreases = _count_decreases(labels.factorize(sort=True)[0][order], runs)
    # The index of concatenated tables restarts in each of them.
    return n_decreases > (0 if labels.is_unique else len(labels) / MIN_ROWS)


def check_index_order(
    index: pd.Index | None, order: IndexArray, runs: IndexArray, name: str
) -> None:
    """Raise if the index of rows without times shows that they were shuffled."""
    if isinstance(index, pd.MultiIndex):
        dated = find_dated_levels(index)
        index = index.get_level_values(dated[0]) if dated else None
    if index is not None and _is_out_of_order(index, order, runs):
        raise ValueError(
            f"The index of {name} is out of order, as after train_test_split, but rows "
            "without times must be consecutive steps. Sort the rows, or name their "
            "times in time_column. If they are in order, pass "
            f"{name}.reset_index(drop=True)."
        )


def check_no_time_feature(
    estimator: Any,
    labels: pd.Index,
    schema: TableSchema,
    values: FloatArray,
    runs: IndexArray,
) -> None:
    """Raise if a feature of a frame without times may be the time or a row number."""
    columns = schema.get_feature_columns(len(labels))
    # A time needs a feature beside it.
    if len(columns) == 1:
        return
    names = labels[columns].tolist()
    is_counter, _ = find_counters_and_ids(values, np.bincount(runs))
    is_suspect = is_counter | np.array([is_time_name(name) for name in names])
    is_suspect &= ~np.isin(columns, find_synchronous_columns(estimator))
    if is_suspect.any():
        name = names[is_suspect.argmax()]
        reason = "is named like a time" if is_time_name(name) else "is evenly spaced"
        raise ValueError(
            f"The column {name!r} of X {reason}, so it may be the time or a row "
            "number. Name it in time_column, or drop it. If it is a feature, give X "
            "times, or pass X.to_numpy()."
        )


def check_durations_increase(
    label: str | None, order: IndexArray, runs: IndexArray
) -> None:
    """Raise if a column that is the time only by its duration dtype needed sorting."""
    if _count_decreases(order, runs):
        raise ValueError(
            f"The durations in the column {label!r} of X do not increase. Name it in "
            "time_column or, if it is a feature, convert it to numbers."
        )


def warn_if_times_lost(y_index: pd.Index | None) -> None:
    """Warn if `y` has times, for an `X` that has none."""
    if find_dated_levels(y_index):
        warnings.warn(
            "y has an index of times, but X has lost them, so predict can use neither "
            f"the baseline nor the earlier rows. {KEEP_INDEX} To fit without times, "
            "pass y.to_numpy().",
            stacklevel=5,
        )

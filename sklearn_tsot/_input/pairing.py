"""Pair targets, labels and weights with the series of `X`: by id, or by position."""

from typing import Any

import numpy as np
import pandas as pd

from sklearn_tsot._input.business_calendar import DAY
from sklearn_tsot._input.dataframes import get_index
from sklearn_tsot._input.datetimes import Times
from sklearn_tsot._input.parsed_input import ParsedInput
from sklearn_tsot._input.series_lists import to_object_array
from sklearn_tsot._input.series_sets import parse_series_set
from sklearn_tsot._utils.typing import IndexArray


def pair_with_series(values: Any, parsed: ParsedInput, name: str) -> Any:
    """Return one entry of `values` for each series of `parsed`, in their order.

    If both sides have ids, those decide. For a panel, `values` may also repeat in each
    row. A count that fits neither is left for the caller to report.
    """
    ids, index = parsed.ids, get_index(values)
    if ids is None or not _has_rows(values):
        return values
    if index is not None and index.equals(ids):
        return values
    if parsed.form == "panel":
        return _pair_with_panel(values, parsed, name)
    positions = None if index is None else match_indexes(ids, index, name)
    return values if positions is None else values.iloc[positions]


def match_indexes(ids: pd.Index, index: pd.Index, name: str) -> IndexArray | None:
    """Return the position in `index` of each of `ids`, or None to pair by position.

    The two indexes must differ.
    """
    # A fold of cross-validation keeps some of a default index's row numbers.
    is_fold = any(side.name is None and side.dtype.kind == "i" for side in (ids, index))
    if is_fold and not (_has_numbers(ids) and _has_numbers(index)):
        return None
    if _is_row_numbers(index) or _is_row_numbers(ids):
        # Either only X was reordered, or the other was built from the reordered values.
        if len(index) == len(ids) and index.isin(ids).all() and ids.isin(index).all():
            raise ValueError(
                f"The index of {name} is that of X in another order, and one is only "
                f"row numbers. To pair them by index, pass {name}[X.index].to_numpy(), "
                f"with .loc for a frame; by position, {name}.to_numpy()."
            )
        return None
    if is_fold and not ids.isin(index).any():
        return None
    return locate_ids(ids, index, name)


def pair_targets(y: Any, inputs: ParsedInput) -> Any:
    """Return the series to forecast in the order of `inputs`; `y` may be a panel."""
    ids, index = inputs.ids, get_index(y)
    if ids is None or index is None or index.nlevels != ids.nlevels + 1:
        return pair_with_series(y, inputs, "y")
    targets = parse_series_set(y, "y", "targets", allow_panel=len(y) != len(ids))
    assert targets.ids is not None
    if targets.form != "panel" or targets.ids.equals(ids):
        return y
    series = pd.Series(to_object_array(targets.to_list()), targets.ids)
    return pair_with_series(series, inputs, "y")


def check_positional_pairing(y: Any, parsed: ParsedInput) -> None:
    """Raise unless `y` is in the order of the series, as a Pipeline assumes."""
    if parsed.ids is None or not _has_rows(y) or len(y) != len(parsed.ids):
        return
    index = get_index(pair_with_series(y, parsed, "y"))
    if index is not None and not index.equals(y.index):
        raise ValueError(
            "The next step of a Pipeline pairs y by position, but the ids in its index "
            "are in another order than the series of X. Pass X.sort_index() and "
            "y.sort_index()."
        )


def check_same_periods(
    times: Times, name: str, others: Times, other_name: str, step: float
) -> None:
    """Raise if most times were paired with those of an adjacent day or month.

    The end of a period is nearest to the start of the next. `step` is in seconds.
    """
    if times.values.dtype.kind != "M" or step < 0.9 * DAY:
        return
    unit, period = ("M", "month") if step > 27 * DAY else ("D", "day")
    own, other = (x.to_local_time().astype(f"M8[{unit}]") for x in (times, others))
    is_shifted = (own != other) & (times.values != others.values)
    if 2 * is_shifted.sum() > len(is_shifted):
        row = is_shifted.argmax()
        raise ValueError(
            f"The times of {name} are nearest to those of {other_name} in another "
            f"{period}, as {own[row]} is to {other[row]}. Give both the start, or both "
            "the end, of each period."
        )


def _has_rows(values: Any) -> bool:
    return hasattr(values, "__len__") and getattr(values, "ndim", 1) > 0


def _has_numbers(index: pd.Index) -> bool:
    is_categorical = isinstance(index, pd.CategoricalIndex)
    kind = (index.categories if is_categorical else index).inferred_type
    return "integer" in kind or kind == "floating"


def _is_row_numbers(index: pd.Index) -> bool:
    """Return True for pandas' default index, which only numbers the rows."""
    return index.name is None and index.equals(pd.RangeIndex(len(index)))


def locate_ids(
    ids: pd.Index, index: pd.Index, name: str, ids_name: str = "X"
) -> IndexArray:
    """Return the position in `index`, that of `name`, of each of `ids`."""
    if not index.is_unique:
        repeated = index[index.duplicated()].tolist()[0]
        raise ValueError(
            f"The index of {name} repeats {repeated!r}, so it cannot be paired with "
            f"{ids_name}. Give {name} one entry for each id."
        )
    is_permuted = index.nlevels == ids.nlevels and {*index.names} == {*ids.names}
    if is_permuted and index.names != ids.names:
        raise ValueError(
            f"The index levels of {name} are those of {ids_name} in another order. "
            f"Pass {name}.reorder_levels({list(ids.names)})."
        )
    positions = index.to_flat_index().get_indexer(ids.to_flat_index())
    if positions.min() < 0:
        raise ValueError(
            f"The index of {name} lacks {np.count_nonzero(positions < 0)} of the ids "
            f"of {ids_name}, such as {ids[positions < 0].tolist()[0]!r}. Correct the "
            f"index or, to pair by position, pass {name}.to_numpy()."
        )
    return positions


def _pair_with_panel(values: Any, panel: ParsedInput, name: str) -> Any:
    ids, index = panel.ids, get_index(values)
    assert ids is not None
    assert panel.step_indices is not None
    row_series = np.repeat(np.arange(len(ids)), panel.lengths)[panel.step_indices]
    is_per_row = len(values) == len(row_series) != len(ids)
    if index is not None and index.nlevels == ids.nlevels + 1:
        index = index.droplevel(panel.time_level)
    elif index is not None and index.name is None and index.dtype.kind == "i":
        is_default = _is_row_numbers(index) and not ids.isin(index).all()
        if is_default or (is_per_row and index.is_unique):
            index = None
    if index is not None:
        codes, distinct = index.factorize(use_na_sentinel=False)
        rows = _get_one_row_each(values, codes, name)
        return values.iloc[rows[locate_ids(ids, distinct.set_names(index.names), name)]]
    if is_per_row:
        return np.asarray(values)[_get_one_row_each(values, row_series, name)]
    if len(values) == len(ids) and (np.diff(pd.unique(row_series)) < 0).any():
        raise ValueError(
            f"{name} has no index, and the ids of X do not appear in sorted order, so "
            f"{name} could follow either order. Pass a pandas Series indexed by the "
            "ids or, if it follows the sorted ids, X.sort_index()."
        )
    return values


def _get_one_row_each(values: Any, series_indices: IndexArray, name: str) -> IndexArray:
    """Return a row of each series, after checking that its other rows are equal."""
    rows = np.empty(series_indices.max() + 1, np.intp)
    rows[series_indices] = np.arange(len(series_indices))
    if len(rows) < len(series_indices):
        array = np.asarray(values)
        codes = pd.factorize(array.ravel())[0].reshape(len(array), -1)
        if (codes[rows[series_indices]] != codes).any():
            raise ValueError(
                f"{name} has an entry for each row of the panel, but they differ "
                f"within a series. Give one for each series, as in "
                f"{name}.groupby(level=0).first()."
            )
    return rows

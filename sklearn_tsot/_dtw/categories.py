"""One-hot encode categorical covariates, and read the static features of series."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from sklearn_tsot._input.arrays import convert_to_floats
from sklearn_tsot._input.dataframes import (
    get_cells,
    get_column,
    get_column_labels,
    get_index,
    get_numeric_dtypes,
)
from sklearn_tsot._input.datetimes import infer_time_kind
from sklearn_tsot._input.pairing import pair_with_series
from sklearn_tsot._input.parsed_input import ParsedInput
from sklearn_tsot._utils.memory import check_memory
from sklearn_tsot._utils.typing import FloatArray
from sklearn_tsot._utils.validation import check_same_count


def _get_categories(column: Any) -> pd.Index | None:
    """Return the categories that a column's dtype declares, or else its values.

    The result is None unless the dtype is categorical.
    """
    if isinstance(column, pd.Series):
        is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
        return column.cat.categories if is_categorical else None
    dtype = nw.from_native(column, series_only=True).dtype
    if isinstance(dtype, nw.Enum):
        return pd.Index(dtype.categories)
    return _list_values(column) if dtype == nw.Categorical else None


def _list_values(column: Any) -> pd.Index:
    return pd.Categorical(get_cells(column)).categories


def _encode_one_hot(column: Any, categories: pd.Index) -> FloatArray:
    """Return an indicator for each category; a missing value is NaN in all of them."""
    check_memory(
        5 * len(column) * len(categories),
        f"Encoding {len(categories):,} categories",
        "Merge the rare ones.",
    )
    codes = categories.get_indexer(get_cells(column))[:, None]
    indicators = (codes == np.arange(len(categories))).astype(np.float32)
    return np.where(codes < 0, np.float32("nan"), indicators)


def _to_frame(data: Any) -> Any:
    """Return a named series of any library as a frame, and anything else unchanged."""
    if isinstance(data, pd.Series):
        return data.to_frame() if isinstance(data.dtype, pd.CategoricalDtype) else data
    series = nw.from_native(data, series_only=True, pass_through=True)
    is_series = isinstance(series, nw.Series) and _get_categories(data) is not None
    return series.to_frame().to_native() if is_series else data


def _find_categorical_columns(table: Any) -> dict[Any, pd.Index]:
    """Return the categories of each categorical column that is not the time."""
    if (labels := get_column_labels(table)) is None:
        return {}
    columns = {label: get_column(table, j) for j, label in enumerate(labels)}
    return {
        label: categories
        for label, column in columns.items()
        if (categories := _get_categories(column)) is not None
        and (len(labels) == 1 or infer_time_kind(categories) != "temporal")
    }


def _encode_table(table: Any, categories: dict[Any, pd.Index]) -> Any:
    """Replace each column in `categories` by its indicators."""
    if (labels := get_column_labels(table)) is None:
        return table
    columns: dict[Any, Any] = {}
    for position, label in enumerate(labels):
        column = get_column(table, position)
        if label in categories:
            indicators = _encode_one_hot(column, categories[label])
            names = (f"{label}={category}" for category in categories[label])
            columns |= dict(zip(names, indicators.T, strict=True))
        else:
            columns[label] = column.array if isinstance(column, pd.Series) else column
    if isinstance(table, pd.DataFrame):
        return pd.DataFrame(columns, table.index)
    return nw.from_dict(columns, backend=nw.get_native_namespace(table)).to_native()


def encode_categorical_columns(data: Any) -> Any:
    """One-hot encode the categorical columns of a table, or of a list of tables."""
    is_list = isinstance(data, (list, tuple))
    if is_list and (not data or not hasattr(data[0], "shape")):
        return data
    tables = [_to_frame(table) for table in (data if is_list else [data])]
    categories: dict[Any, pd.Index] = {}
    for table in tables:
        for label, values in _find_categorical_columns(table).items():
            known = categories.get(label, values)
            categories[label] = known if known.equals(values) else known.union(values)
    if not categories:
        return data
    encoded = [_encode_table(table, categories) for table in tables]
    return encoded if is_list else encoded[0]


def read_static_features(static: Any, parsed: ParsedInput, n_series: int) -> FloatArray:
    """Return a row of numbers for each series; text and categories are encoded."""
    if isinstance(static, pd.Series):
        static = static.to_frame()
    if (labels := get_column_labels(static)) is None:
        values = convert_to_floats(static, "static")
        static = values.reshape(1, -1) if n_series == 1 else values
    else:
        static = _encode_static_table(static, labels, parsed.ids)
    values = convert_to_floats(pair_with_series(static, parsed, "static"), "static")
    check_same_count("series", n_series, "static", len(values))
    if np.isinf(values).any():
        raise ValueError("static contains infinity.")
    return values.reshape(n_series, -1)


def _encode_static_table(table: Any, labels: pd.Index, ids: pd.Index | None) -> Any:
    """Return the features as numbers, indexed by any columns named like the ids."""
    columns = {label: get_column(table, j) for j, label in enumerate(labels)}
    dtypes = dict(zip(labels, get_numeric_dtypes(table), strict=True))
    index = get_index(table)
    if ids is not None and all(name in columns for name in ids.names):
        keys = {name: get_cells(columns.pop(name)) for name in ids.names}
        index = pd.DataFrame(keys).set_index(list(keys)).index
    blocks = [np.empty((len(table), 0), np.float32)]
    for label, column in columns.items():
        if dtypes[label] is not None:
            blocks.append(convert_to_floats(column, "static").reshape(-1, 1))
        else:
            categories = _get_categories(column)
            categories = _list_values(column) if categories is None else categories
            blocks.append(_encode_one_hot(column, categories))
    values = np.hstack(blocks)
    return values if index is None else pd.DataFrame(values, index)

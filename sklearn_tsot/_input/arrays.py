"""Convert any container of numbers to a float array."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import issparse

from sklearn_tsot._input.dataframes import (
    get_cells,
    get_column,
    get_column_labels,
    get_numeric_dtypes,
)
from sklearn_tsot._utils.typing import FloatArray, IndexArray

FLOAT_DTYPES = (np.dtype(np.float64), np.dtype(np.float32))


class NotNumericError(ValueError, TypeError):
    """A ValueError to this package, and a TypeError to NumPy and scikit-learn."""


def is_float_array(data: Any) -> bool:
    """Return True if `data` needs no conversion."""
    return type(data) is np.ndarray and data.dtype in FLOAT_DTYPES


def convert_to_floats(data: Any, name: str, remedy: str = "") -> FloatArray:
    """Return a float32 or float64 array, with NaN for masked and null cells.

    `remedy` ends the error for a table that has non-numeric columns.
    """
    if is_float_array(data):
        return data
    if isinstance(data, np.ma.MaskedArray):
        return np.where(data.mask, np.nan, convert_to_floats(data.data, name))
    if issparse(data):
        raise NotNumericError(f"{name} is sparse; pass {name}.toarray() instead.")
    if (labels := get_column_labels(data)) is not None:
        return _convert_table(data, labels, name, remedy)
    try:
        array = data.to_numpy() if isinstance(data, pd.Series) else np.asarray(data)
        if array.dtype.kind == "O":
            array = _convert_objects(array)
    except (TypeError, ValueError, OverflowError) as error:
        raise NotNumericError(f"{name} is not an array of numbers: {error}") from None
    if array.dtype.kind == "c":
        raise NotNumericError(f"Complex data not supported, but {name} is complex.")
    if array.dtype.kind not in "biuf":
        content = str(array.dtype)
        if array.size and array.dtype.kind in "SUT":
            content = f"text such as {_find_non_numeric(array.ravel().tolist())!r}"
        raise NotNumericError(f"{name} must contain numbers, not {content}.")
    is_single = array.dtype.type is np.float32
    return array.astype(np.float32 if is_single else np.float64, copy=False)


def _convert_table(table: Any, labels: pd.Index, name: str, remedy: str) -> FloatArray:
    dtypes = get_numeric_dtypes(table)
    if all(dtype is not None for dtype in dtypes):
        dtype = np.result_type(np.float32, *set(dtypes))
        if not isinstance(table, pd.DataFrame):
            return convert_to_floats(np.asarray(table), name).astype(dtype, copy=False)
        return table.to_numpy(dtype, na_value=np.nan)
    # Columns of objects, categories or nulls may still contain only numbers.
    columns, errors = [], {}
    for position, label in enumerate(labels):
        cells = get_cells(get_column(table, position))
        try:
            columns.append(convert_to_floats(cells, f"{name}[{label!r}]"))
        except NotNumericError as error:
            errors[label] = error
    if errors:
        raise NotNumericError(
            f"{next(iter(errors.values()))} Drop or convert the columns "
            f"{list(errors)[:5]}. {remedy}".strip()
        )
    return np.column_stack(columns)


def _find_non_numeric(cells: list[Any]) -> Any:
    """Return a cell like the one that made read_csv read a whole column as text."""
    return cells[pd.isna(pd.to_numeric(cells, errors="coerce")).argmax()]


def _convert_objects(array: np.ndarray) -> FloatArray:
    cell_types = set(map(type, array.flat))
    invalid_types = (str, bytes, np.complexfloating)
    if any(issubclass(cls, invalid_types) for cls in cell_types):
        cells = [cell for cell in array.flat if isinstance(cell, invalid_types)]
        example = _find_non_numeric(cells)
        raise TypeError(f"it contains text or complex values, such as {example!r}.")
    # pandas' NA, unlike None, does not convert to NaN.
    if type(pd.NA) in cell_types:
        array = np.where(pd.isna(array), np.nan, array)
    return array.astype(np.float64)


def compute_offsets(lengths: IndexArray) -> IndexArray:
    """Return the start index of each concatenated series, and the total length."""
    offsets = np.zeros(len(lengths) + 1, dtype=np.intp)
    lengths.cumsum(dtype=np.intp, out=offsets[1:])
    return offsets


def scatter(values: NDArray, indices: IndexArray, n_rows: int) -> NDArray:
    """Return `n_rows` rows with `values` at `indices`, and NaN or NaT elsewhere."""
    shape = (n_rows, *values.shape[1:])
    if len(indices) == n_rows:
        result = np.empty(shape, values.dtype)
    elif values.dtype.kind in "mM":
        result = np.full(shape, "NaT", values.dtype)
    else:
        result = np.full(
            shape, np.nan, np.float32 if values.dtype == np.float32 else None
        )
    result[indices] = values
    return result

"""Access pandas, polars and Arrow tables in one way."""

from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray

# The index of each cell among the distinct ones, or -1 for a null, and those cells.
Factorized = tuple[NDArray[np.intp], pd.Index]


def as_frame(data: Any) -> nw.DataFrame[Any] | None:
    """Return a narwhals view of an eager table, or None for anything else."""
    if isinstance(data, (np.ndarray, list, tuple)):
        return None
    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise ValueError(
            f"A lazy frame ({type(data).__name__}) is not supported. Materialize it "
            "first, as with collect()."
        )
    return frame if isinstance(frame, nw.DataFrame) else None


def get_index(data: Any) -> pd.Index | None:
    """Return the index of a pandas frame or series, or None for anything else."""
    return data.index if isinstance(data, (pd.DataFrame, pd.Series)) else None


def get_column_labels(data: Any) -> pd.Index | None:
    """Return the column labels of a table, or None for anything else."""
    if get_index(data) is not None:
        return data.columns if data.ndim == 2 else None
    frame = as_frame(data)
    return None if frame is None else pd.Index(frame.columns, object)


def get_column(table: Any, position: int) -> Any:
    """Return one column of a table, as a series of the table's own library."""
    if isinstance(table, pd.DataFrame):
        return table.iloc[:, position]
    return nw.from_native(table, eager_only=True)[:, position].to_native()


def select_columns(table: Any, positions: Sequence[int]) -> Any:
    """Return a table of the same library with the columns at `positions`."""
    if isinstance(table, pd.DataFrame):
        return table.iloc[:, list(positions)]
    return nw.from_native(table, eager_only=True)[:, list(positions)].to_native()


def get_numeric_dtypes(table: Any) -> list[np.dtype | None]:
    """Return float32 or float64 for each numeric or boolean column, else None."""
    single, double = np.dtype(np.float32), np.dtype(np.float64)
    if isinstance(table, pd.DataFrame):
        dtypes = table.dtypes.tolist()
        numeric = {
            dtype: single if dtype.kind == "f" and dtype.itemsize == 4 else double
            for dtype in set(dtypes)
            if dtype.kind in "biuf"
        }
        return [numeric.get(dtype) for dtype in dtypes]
    return [
        (single if dtype == nw.Float32 else double)
        if dtype.is_numeric() or dtype == nw.Boolean
        else None
        for dtype in nw.from_native(table, eager_only=True).schema.values()
    ]


def get_cells(column: Any) -> NDArray:
    """Return the cells of an array, a pandas index, or a series of any library."""
    if isinstance(column, (pd.Series, pd.Index)):
        return column.to_numpy()
    if isinstance(column, np.ndarray):
        return np.asarray(column)
    series = nw.from_native(column, series_only=True, pass_through=True)
    return series.to_numpy() if isinstance(series, nw.Series) else np.asarray(column)


def is_text(column: Any) -> bool:
    """Return True if the first cell of a column is a string."""
    dtype = getattr(column, "dtype", None)
    if getattr(dtype, "kind", "O") not in "OUT":
        return False
    return isinstance(get_cells(column[:1])[0], str)


def is_missing(values: NDArray) -> NDArray[np.bool_]:
    """Return which cells are null, NaN, NaT or blank text."""
    if values.dtype.kind in "biufmM":
        return np.isnan(values)
    blank = [isinstance(cell, str) and not cell.strip() for cell in values.tolist()]
    return pd.isna(values) | np.array(blank, dtype=bool)


def factorize(column: Any) -> Factorized:
    """Factorize an array, a pandas index, or a series of any library."""
    if isinstance(column, (pd.Series, pd.Index)):
        return column.factorize()
    if isinstance(column, np.ndarray):
        return pd.Index(column, tupleize_cols=False).factorize()
    # Converting every cell to a Python object would be several times slower.
    series = nw.from_native(column, series_only=True)
    if series.dtype.is_float() or (
        series.dtype.is_integer() and not series.null_count()
    ):
        return factorize(series.to_numpy())
    if series.null_count() == len(series):
        return factorize(np.full(len(series), np.nan))
    if series.dtype in (nw.Categorical, nw.Enum):
        series = series.cast(nw.String)
    rows: Any = slice(None)
    if series.implementation.is_polars():
        series, rows = _deduplicate_by_hash(series)
    distinct = series.drop_nulls().unique(maintain_order=True)
    codes = series.replace_strict(
        distinct.to_list(), list(range(len(distinct))), return_dtype=nw.Int64
    )
    return codes.fill_null(-1).to_numpy()[rows], pd.Index(distinct.to_numpy())


def _deduplicate_by_hash(series: nw.Series[Any]) -> tuple[nw.Series[Any], Any]:
    """Return a polars series' distinct cells, and each row's index among them.

    For text, this is several times faster than `unique` and `replace_strict`.
    """
    native = series.to_native()
    codes, hashes = pd.factorize(native.hash().to_numpy())
    example_rows = np.empty(len(hashes), np.intp)
    example_rows[codes] = np.arange(len(codes))
    distinct = native.gather(example_rows)
    if not distinct.gather(codes).equals(native):
        return series, slice(None)  # Two cells have the same hash.
    return nw.from_native(distinct, series_only=True), codes

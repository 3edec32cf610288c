"""Number the series of a table, or the runs of an LS-OT table, by their ids."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sklearn_tsot._input.dataframes import Factorized, factorize, get_cells, is_missing
from sklearn_tsot._utils.typing import IndexArray


def rank_ids(columns: Sequence[Factorized], name: str) -> tuple[IndexArray, IndexArray]:
    """Return the rank of each row's id, or -1 if it is missing, and a row of each id.

    An id has a part in each of `columns`, which are called `name` in errors.
    """
    ranks: Any = None
    for codes, distinct in columns:
        cells = get_cells(distinct)
        _check_spellings(cells.tolist(), name)
        # Until the end, 0 stands for a missing id.
        parts = np.where(is_missing(cells), 0, distinct.factorize(sort=True)[0] + 1)
        parts = np.append(parts, 0)[codes]
        if ranks is not None:
            parts = np.where(ranks * parts > 0, ranks * len(cells) + parts, 0)
        if parts.max() > len(parts):
            parts = np.unique(np.append(parts, 0), return_inverse=True)[1][:-1]
        ranks = parts
    example_rows = np.full(ranks.max() + 1, -1)
    example_rows[ranks] = np.arange(len(ranks))
    is_used = example_rows[1:] >= 0
    if not is_used.all():
        ranks = np.r_[0, is_used.cumsum()][ranks]
    ranks -= 1
    return ranks, example_rows[1:][is_used]


def list_ids(columns: Sequence[Factorized], rows: IndexArray) -> NDArray:
    """Return the id of each of `rows`: a tuple, if there are several columns."""
    parts = [get_cells(distinct[codes[rows]]) for codes, distinct in columns]
    if len(parts) == 1:
        return parts[0]
    return np.fromiter(zip(*map(_list_items, parts), strict=True), object)


def _list_items(cells: NDArray) -> list[Any]:
    # The items of nanoseconds would be integers, and those of days dates.
    return (cells.astype("M8[us]") if cells.dtype.kind == "M" else cells).tolist()


def _check_spellings(ids: Iterable[Any], name: str) -> None:
    """Raise if two distinct ids are the same text to a reader."""
    spellings: dict[str, str] = {}
    for text in (cell for cell in ids if isinstance(cell, str)):
        key = unicodedata.normalize("NFKC", text).strip()
        if key and spellings.setdefault(key, text) != text:
            raise ValueError(
                f"The ids {spellings[key]!a} and {text!a} in {name} differ only in "
                "whitespace or Unicode form. Unify them, as with str.strip()."
            )


def encode_runs(
    columns: Sequence[Any], n_rows: int, run_codes: dict[Any, int]
) -> tuple[IndexArray, dict[Any, int]]:
    """Return each row's run, or -1 if a label is missing, and the extended codes."""
    if not columns:
        run_codes = {None: len(run_codes)} | run_codes
        return np.full(n_rows, run_codes[None]), run_codes
    columns = list(map(factorize, columns))
    ranks, example_rows = rank_ids(columns, "the runs")
    labels = list(map(_to_builtin, _list_items(list_ids(columns, example_rows))))
    if new := [label for label in labels if label not in run_codes]:
        run_codes = run_codes | {x: len(run_codes) + i for i, x in enumerate(new)}
        _check_spellings(run_codes, "the runs")
    return np.array([*map(run_codes.get, labels), -1])[ranks], run_codes


def _to_builtin(label: Any) -> Any:
    """Return a label as a value that a pickle can hold without any library."""
    if type(label) in (str, int, float, bool):
        return label
    if isinstance(label, tuple):
        return tuple(map(_to_builtin, label))
    return _to_builtin(label.item()) if isinstance(label, np.generic) else str(label)

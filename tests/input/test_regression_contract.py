"""Renaming, shuffling or changing the library of an LS-OT table changes no result."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from support.input_strategies import DATED, TIMES, names, seeds
from support.row_reader import RowReader

COLUMNS = ["key", "at", "noise", "count", "total"]
new_names = st.lists(names, min_size=5, max_size=5, unique=True)
time_forms = st.sampled_from(sorted(TIMES))


def make_table(seed, times):
    """Return a table of three runs with a few absent rows, and its y."""
    rng = np.random.default_rng(seed)
    ids = [[3, 5, 8], [*"abc"]][rng.integers(2)]
    index = pd.MultiIndex.from_product([ids, TIMES[times]], names=COLUMNS[:2])
    features = rng.normal(size=120), rng.poisson(40, 120), rng.random(120).cumsum()
    table = pd.DataFrame(dict(zip(COLUMNS[2:], features, strict=True)), index)
    table = table.reset_index().drop(rng.choice(120, rng.integers(2) * 4))
    return table, 2 * table["noise"]


def read(X, y, **options):
    """Return all that the estimator receives, in sorted order."""
    rows = RowReader(**options).fit(X, y)
    return np.column_stack([rows.runs, rows.steps, rows.values, rows.y])


# Each returns X and the parameters, from a table and the names of its run and time.
LAYOUTS = {
    "columns": lambda t, run, time: (t, {"group_column": run, "time_column": time}),
    "undeclared time": lambda t, run, time: (t, {"group_column": run}),
    "no time": lambda t, run, time: (t.drop(columns=time), {"group_column": run}),
    "time index": lambda t, run, time: (t.set_index(time), {"group_column": run}),
    "run index": lambda t, run, time: (t.set_index(run), {"time_column": time}),
    "run, time": lambda t, run, time: (t.set_index([run, time]), {}),
    "time, run": lambda t, run, time: (t.set_index([time, run]), {}),
    "named level": lambda t, run, time: (
        t.set_index([time, run]),
        {"time_column": time},
    ),
}


def read_layout(table, y, layout):
    X, options = LAYOUTS[layout](table, *table.columns[:2])
    return read(X, y.set_axis(X.index), **options)


@pytest.mark.parametrize("layout", LAYOUTS)
@settings(max_examples=30)
@given(seeds, time_forms, new_names)
def test_renaming_gives_same_rows_or_error(layout, seed, times, labels):
    table, y = make_table(seed, times)
    results = []
    for columns in (COLUMNS, labels):
        try:
            results.append(read_layout(table.set_axis(columns, axis=1), y, layout))
        except ValueError:
            results.append(None)
    # No name but the four settles an ambiguity either.
    assert_array_equal(*results)


@pytest.mark.parametrize("layout", ["columns", "run, time", "named level"])
@settings(max_examples=30)
@given(seeds, time_forms)
def test_shuffling_gives_same_rows(layout, seed, times):
    table, y = make_table(seed, times)
    table = table.astype({"key": str})
    shuffled = table.sample(frac=1, random_state=seed)
    expected = read_layout(table, y, "columns")
    assert_array_equal(read_layout(shuffled, y[shuffled.index], layout), expected)


@pytest.mark.parametrize("layout", LAYOUTS)
@settings(max_examples=30)
@given(seeds, time_forms)
def test_shuffling_gives_same_rows_or_error(layout, seed, times):
    table, y = make_table(seed, times)
    shuffled = table.sample(frac=1, random_state=seed)
    try:
        expected = read_layout(table, y, layout)
        result = read_layout(shuffled, y[shuffled.index], layout)
    except ValueError:
        return
    assert_array_equal(result, expected)


@settings(max_examples=30)
@given(seeds, st.sampled_from(DATED))
def test_order_of_dated_y_changes_nothing(seed, times):
    table, y = make_table(seed, times)
    X = table.set_index(["key", "at"])
    y = y.set_axis(X.index)
    assert_array_equal(read(X, y.sample(frac=1, random_state=seed)), read(X, y))


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table])
@settings(max_examples=30)
@given(seeds, time_forms, st.booleans())
def test_libraries_give_same_rows(convert, seed, times, is_declared):
    table, y = make_table(seed, times)
    table, y = table.reset_index(drop=True), y.to_numpy()
    options = {"group_column": "key"}
    if is_declared or times not in DATED:
        options["time_column"] = "at"
    assert_array_equal(read(convert(table), y, **options), read(table, y, **options))

"""Renaming, shuffling or changing the library gives the same result or a ValueError."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from support.input_forms import shuffle_rows
from support.input_strategies import DATED, TIMES, names, seeds

from sklearn_tsot.metrics import pairwise_soft_dtw
from sklearn_tsot.preprocessing import make_windows, split_series


def make_table(seed, times):
    """Return a long table of four series with a few absent rows."""
    rng = np.random.default_rng(seed)
    ids = [[3, 5, 8, 13], [*"abcd"]][rng.integers(2)]
    index = pd.MultiIndex.from_product([ids, TIMES[times]], names=["key", "at"])
    columns = {
        "noise": rng.normal(size=160),
        "count": rng.poisson(40, 160),
        "total": rng.exponential(size=160).cumsum(),
    }
    table = pd.DataFrame(columns, index).reset_index()
    return table.drop(rng.choice(160, rng.integers(2) * 6, replace=False))


def get_groups(table):
    return [rows.drop(columns="key") for _, rows in table.groupby("key")]


def read(X):
    """Return results that depend on every value of `X`, and on its time."""
    return [pairwise_soft_dtw(X, time_penalty=1)]


def assert_same_or_error(call, original, changed):
    try:
        expected, result = call(original), call(changed)
    except ValueError:
        return
    assert len(result) == len(expected)
    for array, expected_array in zip(result, expected, strict=True):
        assert_array_equal(array, expected_array)


def rename(data, mapping):
    """Rename the columns and the levels of both axes of pandas objects."""
    if isinstance(data, list):
        return [rename(frame, mapping) for frame in data]
    data = data.rename_axis([mapping.get(name, name) for name in data.index.names])
    if data.ndim == 1:
        return data
    axis_names = [mapping.get(name, name) for name in data.columns.names]
    return data.rename(columns=mapping).rename_axis(columns=axis_names)


LAYOUTS = {
    "panel": lambda table: table.set_index(["key", "at"]),
    "panel, time first": lambda table: table.set_index(["at", "key"]).sort_index(),
    "panel series": lambda table: table.set_index(["key", "at"])["noise"],
    "unstacked": lambda table: table.set_index(["key", "at"]).unstack(),
    "pivot": lambda table: table.pivot(index="key", columns="at", values="noise"),
    "frames": get_groups,
    "indexed frames": lambda table: [g.set_index("at") for g in get_groups(table)],
    "frames without times": lambda table: get_groups(table.drop(columns="at")),
    "nested": lambda table: table.drop(columns="at").groupby("key").agg(list),
}
mappings = st.dictionaries(
    st.sampled_from(["key", "at", "noise", "count", "total"]), names, min_size=1
)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@settings(max_examples=40)
@given(seeds, st.sampled_from([*TIMES]), mappings)
def test_renaming_columns_and_levels(layout, seed, times, mapping):
    X = layout(make_table(seed, times))
    assert_same_or_error(read, X, rename(X, mapping))


@given(seeds, st.dictionaries(st.integers(0, 11), names), st.text(max_size=3))
def test_renaming_wide_columns_keeps_their_order(seed, mapping, prefix):
    values = np.random.default_rng(seed).normal(size=(9, 12))
    labels = [mapping.get(i, f"{prefix}{i}") for i in range(12)]
    assert_same_or_error(read, values, pd.DataFrame(values, columns=labels))


@settings(max_examples=40)
@given(seeds, st.sampled_from([*TIMES]), mappings)
def test_renaming_the_inputs_of_make_windows(seed, times, mapping):
    frame = get_groups(make_table(seed, times))[0].set_index("at")
    inputs = [frame[["noise"]].iloc[5:], frame[["count", "total"]]]

    def cut(inputs):
        return make_windows(inputs[0], 3, 2, covariates=inputs[1])

    assert_same_or_error(cut, inputs, rename(inputs, mapping))


@pytest.mark.parametrize("times", DATED)
@pytest.mark.parametrize(
    "layout", ["panel", "panel series", "frames", "indexed frames"]
)
def test_shuffling_dated_rows(global_random_seed, layout, times):
    table = make_table(global_random_seed, times)
    shuffled = LAYOUTS[layout](shuffle_rows(table, global_random_seed))
    expected = pairwise_soft_dtw(LAYOUTS[layout](table), time_penalty=1)
    assert_array_equal(pairwise_soft_dtw(shuffled, time_penalty=1), expected)


LIBRARIES = {
    "nullable pandas": lambda table: table.convert_dtypes(),
    "Arrow-backed pandas": lambda table: table.convert_dtypes(dtype_backend="pyarrow"),
    "polars": pl.from_pandas,
    "arrow": lambda table: pa.Table.from_pandas(table, preserve_index=False),
}


@pytest.mark.parametrize("times", TIMES)
@pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)
def test_changing_the_library(global_random_seed, convert, times):
    table = make_table(global_random_seed, times).rename(columns={"at": "time"})
    table.loc[table.index[7::30], "noise"] = np.nan
    columns = {"id_column": "key", "time_column": "time"}
    series, ids = split_series(table, **columns)
    result, result_ids = split_series(convert(shuffle_rows(table)), **columns)
    assert result_ids.tolist() == ids.tolist()
    assert_array_equal(np.concatenate(result), np.concatenate(series))
    frames = [convert(frame) for frame in get_groups(table)]
    assert_array_equal(pairwise_soft_dtw(frames), pairwise_soft_dtw(series))

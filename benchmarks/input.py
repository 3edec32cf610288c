"""Measure the CPU time of reading input, which should be linear in rows and columns.

No data set is needed.
"""

import time
from functools import partial

from harness import print_row

# isort: split
import numpy as np
import pandas as pd
import polars as pl

from sklearn_tsot import LSOTRegressor
from sklearn_tsot._input.regression_table import read_rows
from sklearn_tsot.preprocessing import SeriesScaler, split_series

RNG = np.random.default_rng(0)
split_table = partial(split_series, id_column="id", time_column="time")


def read_set(X):
    # This fit only reads its input.
    SeriesScaler().fit(X)


def measure_cpu_time(function, data, n_calls=1):
    """Return the process time of one call, summed over threads, at best of three."""
    times = []
    for _ in range(3):
        start = time.process_time()
        for _ in range(n_calls):
            function(data)
        times.append((time.process_time() - start) / n_calls)
    return min(times)


def make_long_tables(n_rows):
    """Yield shuffled tables with 100 rows in each series."""
    ids, steps = np.divmod(RNG.permutation(n_rows), 100)
    table = pd.DataFrame({"id": ids, "time": steps, "value": RNG.normal(size=n_rows)})
    names = pd.Series([f"meter {i}" for i in range(n_rows // 100)]).array[ids]
    hours = pd.date_range("2024-01-10", periods=200, freq="h", tz="Europe/Paris")
    yield "integers", table
    yield "text ids, zoned hours", table.assign(id=names, time=hours[steps + ids % 100])
    yield "absent rows", table.assign(time=hours[steps + steps // 10])
    yield "business days", table.assign(time=pd.bdate_range("2024", periods=100)[steps])
    yield (
        "dates as text",
        table.assign(time=hours.strftime("%d.%m.%Y %H:%M")[steps + 99]),
    )


def measure_rows():
    print_row("long table, seconds", "rows", "pandas", "polars", "panel")
    for n_rows in (10**6, 10**7):
        for name, table in make_long_tables(n_rows):
            print_row(
                name,
                n_rows,
                measure_cpu_time(split_table, table),
                measure_cpu_time(split_table, pl.from_pandas(table)),
                measure_cpu_time(read_set, table.set_index(["id", "time"])),
            )


def read_regression_table(table, **options):
    # The reader alone: a fit of this size takes far longer.
    read_rows(LSOTRegressor(**options), table, np.zeros(len(table)))


def measure_regression_rows():
    print_row("LS-OT table, seconds", "rows", "sorted", "shuffled")
    for n_rows in (10**6, 10**7):
        runs, steps = np.divmod(np.arange(n_rows), 1000)
        minutes = pd.date_range("2000", periods=n_rows, freq="min")
        table = pd.DataFrame({"x": RNG.normal(size=n_rows)})
        for name, X, options in [
            ("dated", table.set_axis(minutes), {}),
            (
                "runs",
                table.assign(run=runs, t=steps),
                {"group_column": "run", "time_column": "t"},
            ),
        ]:
            read = partial(read_regression_table, **options)
            seconds = [measure_cpu_time(read, t) for t in (X, X.sample(frac=1))]
            print_row(name, n_rows, *seconds)


def measure_columns():
    print_row("1,000 rows, seconds", "columns", "pandas", "polars")
    for n_columns in (500, 5000, 50_000):
        wide = pd.DataFrame(RNG.normal(size=(1000, n_columns))).add_prefix("x")
        long = wide.assign(id=np.arange(1000) // 100, time=np.arange(1000) % 100)
        for name, read, table in ("wide", read_set, wide), ("long", split_table, long):
            seconds = [
                measure_cpu_time(read, t) for t in (table, pl.from_pandas(table))
            ]
            print_row(name, n_columns, *seconds)


def measure_lists_and_arrays():
    X, hours = (
        RNG.normal(size=(2000, 100, 2)),
        pd.date_range("2024", periods=100, freq="h"),
    )
    print_row("other forms", "ms")
    for name, data, n_calls in [
        ("array of 8 series", X[:8, :, 0].copy(), 200),
        ("array of 2,000 series", X, 20),
        ("list of 2,000 arrays", list(X), 20),
        ("list of 2,000 dated series", [pd.Series(x[:, 0], hours) for x in X], 1),
        ("list of 2,000 dated frames", [pd.DataFrame(x, hours) for x in X], 1),
        ("list of 2,000 polars frames", [pl.DataFrame(x) for x in X], 1),
    ]:
        print_row(name, 1000 * measure_cpu_time(read_set, data, n_calls))


if __name__ == "__main__":
    measure_lists_and_arrays()
    measure_columns()
    measure_rows()
    measure_regression_rows()

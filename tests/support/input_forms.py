"""The same two-channel series in every form that the reader accepts."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from sklearn_tsot.preprocessing import split_series

IDS = [f"unit {letter}" for letter in "abcdef"]
CLASSES = np.arange(6) % 2


def make_series(rng):
    """Return six series of unequal lengths in two classes; one has a gap."""
    X = [rng.normal(size=(9 + i, 2)) * [1, 5] + [3 * (i % 2), 0] for i in range(6)]
    X[2][3:5] = np.nan
    return X


def make_frames(X, columns=("u", "v")):
    """Return dated frames, each with its own start, without the rows of gaps."""
    starts = pd.date_range("2024-03-01", periods=len(X), freq="5D")
    frames = [
        pd.DataFrame(x, pd.date_range(start, periods=len(x), freq="h"), ["u", "v"])
        for start, x in zip(starts, X, strict=True)
    ]
    return [frame.rename_axis("when").dropna()[[*columns]] for frame in frames]


def make_panel(X):
    return pd.concat(make_frames(X), keys=IDS[: len(X)], names=["unit"])


def make_numbered_panel(X):
    frames = [pd.DataFrame(x, columns=["u", "v"]).dropna() for x in X]
    return pd.concat(frames, keys=range(len(X)))


def make_long_table(X):
    return shuffle_rows(make_panel(X).reset_index())


def make_nested(X, cell_type=np.asarray):
    return {name: [cell_type(x[:, j]) for x in X] for j, name in enumerate("uv")}


def shuffle_rows(frame, seed=0):
    return frame.sample(frac=1, random_state=seed)


def split_table(table):
    return split_series(table, id_column="unit", time_column="when")[0]


def _group_numbered_panel(X, time_name):
    panel = make_numbered_panel(X).rename_axis([None, time_name])
    return [rows.droplevel(0) for _, rows in panel.groupby(level=0)]


FORMS = {
    "panel": make_panel,
    "panel, shuffled": lambda X: shuffle_rows(make_panel(X)),
    "panel, time first": lambda X: make_panel(X).swaplevel().sort_index(),
    "panel, unnamed numbers": make_numbered_panel,
    "panel, named time first": lambda X: (
        make_numbered_panel(X).swaplevel().rename_axis(["t", "id"]).sort_index()
    ),
    "panel, two ids": lambda X: pd.concat({"site": make_panel(X)}),
    "panel, dates as text": lambda X: shuffle_rows(
        make_panel(X).rename(index=str, level="when")
    ),
    "panel, a subset": lambda X: pd.concat(
        [make_panel(X), make_panel(X).rename(index=str.upper, level=0)]
    ).loc[IDS],
    "frames": make_frames,
    "frames, newest first": lambda X: [frame[::-1] for frame in make_frames(X)],
    "frames, mixed columns": lambda X: make_frames(X)[:3] + make_frames(X, "vu")[3:],
    "frames, dates in a column": lambda X: [
        shuffle_rows(frame.reset_index()) for frame in make_frames(X)
    ],
    "frames, text in a column": lambda X: [
        frame.rename(lambda t: f"{t:%d/%m/%Y %H:%M}").reset_index()
        for frame in make_frames(X)
    ],
    "frames, step column": lambda X: [
        frame.reset_index() for frame in _group_numbered_panel(X, "step")
    ],
    "frames, step index": lambda X: [
        frame[::-1] for frame in _group_numbered_panel(X, "step")
    ],
    "groups of a panel": lambda X: [
        rows for _, rows in shuffle_rows(make_panel(X)).groupby("unit")
    ],
    "polars frames": lambda X: [
        pl.from_pandas(frame[::-1].reset_index()) for frame in make_frames(X)
    ],
    "arrow tables": lambda X: [pa.Table.from_pandas(frame) for frame in make_frames(X)],
    "column of frames": lambda X: pd.Series(np.fromiter(make_frames(X), object)),
    "pandas cells": lambda X: pd.DataFrame(make_nested(X)),
    "pandas cells of series": lambda X: pd.DataFrame(
        {name: [frame[name][::-1] for frame in make_frames(X)] for name in "uv"}
    ),
    "polars cells": lambda X: pl.DataFrame(make_nested(X, list)),
    "arrow cells": lambda X: pa.table(make_nested(X, list)),
    "long pandas": lambda X: split_table(make_long_table(X)),
    "long pandas, indexed": lambda X: split_table(shuffle_rows(make_panel(X))),
    "long polars": lambda X: split_table(pl.from_pandas(make_long_table(X))),
    "long arrow": lambda X: split_table(
        pa.Table.from_pandas(make_long_table(X), preserve_index=False)
    ),
}

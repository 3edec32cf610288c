"""Locate rows by their values, for the models that 0.2.0 pickled without times.

This is how those models predict, and a released pickle must predict the same. No model
that is fitted now uses it, because it can take earlier rows for later ones.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sklearn_tsot._input.regression_grid import iter_runs
from sklearn_tsot._lsot.online.history import InputHistory
from sklearn_tsot._lsot.preprocessing.time_scaling import InputRecord
from sklearn_tsot._utils.typing import FloatArray

# Rows are recognized by this many consecutive ones, of which over half are distinct.
N_MATCHED_ROWS = 8


def locate_rows(
    record: InputRecord, history: InputHistory, is_training: bool, append: bool
) -> tuple[InputRecord, set[int]]:
    """Return `record` with its steps, and the runs that continue the `history`."""
    steps, continued_runs = record.steps.copy(), set()
    for run, rows in iter_runs(record.runs):
        if append or run in history.recent:
            first = None if append else _match(record.values[rows], history.recent[run])
            if first is not None or append or not is_training:
                steps[rows] += (
                    history.get_last_step(run) + 1 if first is None else first
                )
                continued_runs.add(run)
    return record._replace(steps=steps), continued_runs


def _match(values: FloatArray, recent_rows: tuple) -> float | None:
    """Return the first step of `values`, if they overlap a run's recent rows."""
    recent = InputRecord(*recent_rows)
    if (row := _find_block(values[:N_MATCHED_ROWS], recent.values)) is not None:
        return recent.steps[row]
    if (row := _find_block(recent.values[-N_MATCHED_ROWS:], values)) is not None:
        return recent.steps[-N_MATCHED_ROWS] - row
    return None


def _find_block(block: FloatArray, values: FloatArray) -> int | None:
    """Return the last index of `block` in `values`, unless it could recur by chance."""
    block, values = np.nan_to_num(block), np.nan_to_num(values)
    is_short = min(len(block), len(values)) < N_MATCHED_ROWS
    if is_short or len(np.unique(block, axis=0)) <= N_MATCHED_ROWS // 2:
        return None
    is_equal = (sliding_window_view(values, block.shape) == block).all(axis=(1, 2, 3))
    return int(np.flatnonzero(is_equal)[-1]) if is_equal.any() else None

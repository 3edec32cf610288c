"""Split rows in time order, so that no training target overlaps a held-out one."""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sklearn_tsot._dtw.batch import RaggedBatch
from sklearn_tsot._utils.typing import IndexArray

HOLDOUT_FRACTION = 0.25
MIN_ROWS_FOR_HOLDOUT = 8
# A run of target steps identifies its time if this fraction of the runs is distinct.
MIN_DISTINCT_FRACTION = 0.98
MAX_RUN_LENGTH = 8


class Holdout(NamedTuple):
    """The indices of the earlier rows, and of the later rows that evaluate a fit."""

    train_rows: IndexArray
    test_rows: IndexArray


def _hash_runs(steps: np.ndarray, run_length: int) -> np.ndarray:
    """Return a hash of each run of consecutive steps, along the second axis."""
    bits = steps.astype(np.float64).view(np.uint64)
    # Integers have zeros in their low bits, which a product would keep.
    bits ^= bits >> np.uint64(32)
    multipliers = np.random.default_rng(0).integers(2**63, size=run_length, dtype="u8")
    return sliding_window_view(bits, run_length, axis=1) @ (multipliers | np.uint64(1))


def count_overlapping_rows(targets: RaggedBatch, n_train: int) -> int:
    """Return how many of the first `n_train` targets share a step with a later one.

    The count depends on the stride and on the number of series, which rows do not
    record. It is found from the targets whose last steps recur in a later target.
    """
    horizon = targets.max_length
    if horizon == 1:
        return 0
    steps = targets.pad_to(horizon).to_array()[..., 0]
    for run_length in range(1, min(horizon // 2, MAX_RUN_LENGTH) + 1):
        last_runs = steps[:n_train, -run_length:]
        hashes = _hash_runs(last_runs, run_length)[:, 0]
        if len(np.unique(hashes)) >= MIN_DISTINCT_FRACTION * n_train:
            break
    # Constant runs, such as zeros, and runs with NaN recur at any time.
    is_informative = ~np.isnan(last_runs).any(axis=1)
    if run_length > 1:
        is_informative &= np.ptp(last_runs, axis=1) > 0
    later_hashes = _hash_runs(steps[n_train:, :-1], run_length)
    recurs = np.isin(hashes[is_informative], later_hashes)
    # An overlap of fewer than run_length steps is not detected.
    correction = (horizon - 1) / (horizon - run_length)
    return math.ceil(recurs.sum() * correction * n_train / max(len(recurs), 1))


def split_holdout(targets: RaggedBatch, fraction: float = HOLDOUT_FRACTION) -> Holdout:
    """Hold out the last `fraction` of the rows, after a gap for their overlap.

    The gap takes at most half of the earlier rows.
    """
    n_train = len(targets) - math.ceil(fraction * len(targets))
    if n_train < 1:
        raise ValueError(
            f"Holding out a fraction of {fraction} of n_samples={len(targets)} leaves "
            "no training row."
        )
    gap = min(count_overlapping_rows(targets, n_train), n_train // 2)
    return Holdout(np.arange(n_train - gap), np.arange(n_train, len(targets)))

"""Pairwise soft-DTW matrices between two sets of series, computed in row blocks."""

from collections.abc import Iterator

import numpy as np

from sklearn_tsot._dtw.batch import Pairs, RaggedBatch
from sklearn_tsot._dtw.costs import dispatch
from sklearn_tsot._dtw.divergence import (
    cast_result,
    compute_pair_values,
    compute_self_terms,
    subtract_self_terms,
)
from sklearn_tsot._dtw.params import DTWParams
from sklearn_tsot._utils.jobs import resolve_n_jobs, run_jobs
from sklearn_tsot._utils.memory import get_working_memory, guard_memory
from sklearn_tsot._utils.progress import make_progress_bar
from sklearn_tsot._utils.typing import FloatArray

# A block amortizes one update of the progress bar, and its indices fit in the cache.
CELLS_PER_BLOCK = 10**9
PAIRS_PER_BLOCK = 2**16
BYTES_PER_PAIR = 64
# Pairs with gaps are copied, and this many copied values fit in the cache.
COPIED_VALUES_PER_BLOCK = 2**19
FLOAT64 = np.dtype(np.float64)


def _find_gap_free(series: RaggedBatch) -> np.ndarray:
    return np.logical_and.reduceat(series.observed_mask, series.offsets[:-1])


def _compute_block(
    X: RaggedBatch,
    Y: RaggedBatch,
    x_terms: FloatArray,
    y_terms: FloatArray,
    dtw_params: DTWParams,
    symmetric: bool,
) -> FloatArray:
    """Return the matrix of two length-sorted sets; if `symmetric`, Y ends with X."""
    requested = np.ones((len(X), len(Y)), dtype=bool)
    if symmetric:
        requested = np.tril(requested, len(Y) - len(X))
    block: FloatArray = np.zeros(requested.shape)
    gap_free = requested
    if X.has_gaps or Y.has_gaps:
        gap_free = requested & _find_gap_free(X)[:, None] & _find_gap_free(Y)

    def select_pairs(cells: np.ndarray) -> Pairs:
        return Pairs(X, Y, *np.divmod(np.flatnonzero(cells), cells.shape[1]))

    if gap_free.any():
        block[gap_free] = dispatch.compute_values(
            select_pairs(gap_free), dtw_params, is_sorted=True
        )
    if dtw_params.has_self_terms:
        block = subtract_self_terms(block, x_terms[:, None], y_terms, dtw_params)
    # These pairs' self terms depend on the times that they have in common.
    if gap_free is not requested and (with_gaps := requested & ~gap_free).any():
        block[with_gaps] = compute_pair_values(select_pairs(with_gaps), dtw_params)
    if symmetric:
        square = block[:, -len(X) :]
        np.copyto(square, square.T, where=~requested[:, -len(X) :])
    return block


def _iter_row_blocks(X: RaggedBatch, Y: RaggedBatch, n_workers: int) -> Iterator[slice]:
    cells_per_pair = len(X.steps) / len(X) * Y.steps.size / len(Y)
    n_pairs = min(
        max(CELLS_PER_BLOCK / cells_per_pair, 64),
        # Each worker is sent all of Y, which a larger block amortizes.
        PAIRS_PER_BLOCK * (1 if n_workers == 1 else 16),
        get_working_memory() / BYTES_PER_PAIR,
    )
    if X.has_gaps or Y.has_gaps:
        pair_size = X.steps.size / len(X) + Y.steps.size / len(Y)
        n_pairs = min(n_pairs, COPIED_VALUES_PER_BLOCK / pair_size)
    n_rows = max(1, min(int(n_pairs / len(Y)), -(-len(X) // n_workers)))
    return (slice(start, start + n_rows) for start in range(0, len(X), n_rows))


def compute_pairwise_values(
    X: RaggedBatch,
    Y: RaggedBatch | None,
    dtw_params: DTWParams,
    dtype: np.dtype = FLOAT64,
    *,
    normalize: bool = False,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> FloatArray:
    """Return the matrix of `X` against `Y`, or against itself if `Y` is None."""
    if Y is None and (dtw_params.has_open_ends or not dtw_params.is_distance):
        Y = X
    symmetric = Y is None
    shape = (len(X), len(X if Y is None else Y))
    with guard_memory(
        shape[0] * shape[1] * dtype.itemsize,
        f"A pairwise matrix of {shape[0]:,} by {shape[1]:,} series",
        "Compute it for a subset of the rows at a time.",
    ):
        matrix = np.empty(shape, dtype)

    # Longest first: similar shapes share SIMD lanes, and short pairs balance threads.
    X, x_order = X.sort_by_length()
    Y, y_order = (X, x_order) if Y is None else Y.sort_by_length()
    x_terms = compute_self_terms(X, dtw_params)
    y_terms = x_terms if symmetric else compute_self_terms(Y, dtw_params)
    # The lower triangle is mirrored into rows whose memory is already in use.
    blocks = [
        (rows, slice(rows.stop if symmetric else None))
        for rows in _iter_row_blocks(X, Y, resolve_n_jobs(n_jobs))
    ]
    jobs = (
        (
            X.slice_series(r),
            Y.slice_series(c),
            x_terms[r],
            y_terms[c],
            dtw_params,
            symmetric,
        )
        for r, c in blocks
    )
    n_pairs = [len(x_order[rows]) * len(y_order[columns]) for rows, columns in blocks]

    with make_progress_bar(
        verbose, "Pairs", total=sum(n_pairs), unit_scale=True
    ) as bar:
        results = run_jobs(_compute_block, jobs, n_jobs)
        for (rows, columns), block in zip(blocks, results, strict=True):
            if normalize:
                block /= X.lengths[rows, None] + Y.lengths[columns]
            block = cast_result(block, dtype)
            index: tuple = (rows, columns)
            if not (X.equal_lengths and Y.equal_lengths):
                index = (x_order[rows, None], y_order[columns])
            matrix[index] = block
            if symmetric:
                matrix.T[index] = block
            bar.update(block.size)
    return matrix

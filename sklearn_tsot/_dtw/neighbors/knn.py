"""Exact k-nearest-neighbor search, with the same result as brute force."""

from typing import NamedTuple

import numpy as np

from sklearn_tsot._dtw import backend
from sklearn_tsot._dtw.batch import Pairs, RaggedBatch
from sklearn_tsot._dtw.costs.cosine import compute_directions
from sklearn_tsot._dtw.neighbors.lower_bounds import LowerBoundFilter, can_use_lb_keogh
from sklearn_tsot._dtw.pairwise import compute_pairwise_values
from sklearn_tsot._dtw.params import DTWParams
from sklearn_tsot._utils.jobs import resolve_n_jobs, run_jobs
from sklearn_tsot._utils.memory import check_memory, get_working_memory
from sklearn_tsot._utils.progress import make_progress_bar
from sklearn_tsot._utils.typing import FloatArray, IndexArray

PAIRS_PER_BLOCK = 2**17
BYTES_PER_PAIR = 128
# A distance and an index, in the blocks' results and in their concatenation.
BYTES_PER_NEIGHBOR = 32
# A block takes a few seconds, so that the progress bar advances, but has enough queries
# to fill the SIMD lanes.
CELLS_PER_BLOCK, MIN_QUERIES_PER_BLOCK = 2 * 10**10, 32
MIN_SERIES_TO_FILTER = 16
# The filter's overhead in DTW cells: per pair, and per step of a training series
# without and with LB_Keogh envelopes.
CELLS_PER_PAIR, CELLS_PER_STEP, CELLS_PER_ENVELOPE = 1500, 250, 1000


class Neighbors(NamedTuple):
    """Each query's nearest series, sorted by distance and then by index."""

    distances: FloatArray
    indices: IndexArray


def _should_filter(
    queries: RaggedBatch, series: RaggedBatch, dtw_params: DTWParams, k: int
) -> bool:
    """Return True if `LowerBoundFilter` is valid, and faster than brute force."""
    if (
        dtw_params.gamma
        or dtw_params.has_open_ends
        or queries.has_nan
        or series.has_nan
        or not dtw_params.is_distance
    ):
        return False
    length = len(series.steps) // len(series)
    width = min(length, 2 * backend.compute_band_radius(dtw_params.band, length) + 1)
    use_lb_keogh = can_use_lb_keogh(series, queries, dtw_params)
    setup_cells = CELLS_PER_ENVELOPE if use_lb_keogh else CELLS_PER_STEP
    return (
        len(series) >= max(MIN_SERIES_TO_FILTER, 4 * k)
        and width * length >= CELLS_PER_PAIR
        and width * len(queries) >= setup_cells
    )


def _search_block(
    queries: RaggedBatch,
    series: RaggedBatch,
    dtw_params: DTWParams,
    k: int,
    prefilter: LowerBoundFilter | None,
) -> Neighbors:
    if prefilter is None:
        matrix = compute_pairwise_values(queries, series, dtw_params)
        if k == 1:
            return Neighbors(
                matrix.min(axis=1)[:, None], matrix.argmin(axis=1)[:, None]
            )
        kth_distances = np.partition(matrix, k - 1, axis=1)[:, k - 1, None]
        rows, columns = np.nonzero(matrix <= kth_distances)
        distances = matrix[rows, columns]
    else:
        rows, columns = prefilter.find_candidates(queries, k)
        distances = backend.compute_values(
            Pairs(queries, series, rows, columns), dtw_params
        )
    row_starts = rows.searchsorted(np.arange(len(queries)))
    order = np.lexsort((columns, distances, rows))
    top_k = order[row_starts[:, None] + np.arange(k)]
    return Neighbors(distances[top_k], columns[top_k])


def _choose_block_size(
    queries: RaggedBatch, series: RaggedBatch, dtw_params: DTWParams, n_jobs: int | None
) -> int:
    """Return the number of queries per block, bounded by memory, time and `n_jobs`."""
    n_pairs = min(PAIRS_PER_BLOCK, get_working_memory() // BYTES_PER_PAIR)
    cells_per_query = len(series.steps) * queries.steps.size // len(queries)
    return min(
        # Each block recomputes the self terms of the training series.
        max(n_pairs // len(series), 16 * dtw_params.has_self_terms, 1),
        max(CELLS_PER_BLOCK // cells_per_query, MIN_QUERIES_PER_BLOCK),
        -(-len(queries) // resolve_n_jobs(n_jobs)),
    )


def find_neighbors(
    queries: RaggedBatch,
    series: RaggedBatch,
    dtw_params: DTWParams,
    k: int,
    *,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Neighbors:
    """Find each query's `k` nearest series, one block of queries at a time."""
    check_memory(
        len(queries) * k * BYTES_PER_NEIGHBOR,
        f"Finding {k:,} neighbors for each of {len(queries):,} queries",
        "Decrease n_neighbors, or pass the queries in batches.",
    )
    if dtw_params.metric == "cosine":
        queries = compute_directions(queries).series
        series = compute_directions(series).series
        dtw_params = dtw_params._replace(metric="sqeuclidean")
    prefilter = None
    if _should_filter(queries, series, dtw_params, k):
        prefilter = LowerBoundFilter(series, queries, dtw_params)
    block_size = _choose_block_size(queries, series, dtw_params, n_jobs)
    blocks = (
        queries.slice_series(slice(start, start + block_size))
        for start in range(0, len(queries), block_size)
    )
    jobs = ((block, series, dtw_params, k, prefilter) for block in blocks)
    results = []
    with make_progress_bar(verbose, "Queries", total=len(queries)) as bar:
        for neighbors in run_jobs(_search_block, jobs, n_jobs):
            results.append(neighbors)
            bar.update(len(neighbors.indices))
    return Neighbors(*map(np.concatenate, zip(*results, strict=True)))


def exclude_self(neighbors: Neighbors) -> Neighbors:
    """Remove each series from its own neighbors.

    If duplicates have displaced it, remove its last neighbor instead.
    """
    mask = neighbors.indices != np.arange(len(neighbors.indices))[:, None]
    mask[mask.all(axis=1), -1] = False
    return Neighbors(*(array[mask].reshape(len(array), -1) for array in neighbors))

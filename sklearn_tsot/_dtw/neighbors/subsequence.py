"""Subsequence DTW: the alignment may start and end at any step of the series."""

import heapq
from bisect import bisect_left, insort
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from sklearn_tsot._dtw.batch import Pairs, RaggedBatch
from sklearn_tsot._dtw.costs import dispatch
from sklearn_tsot._dtw.params import DTWParams
from sklearn_tsot._utils.typing import FloatArray

# In query lengths. The kernel processes chunks of the series in parallel.
MAX_MATCH_LENGTH, CHUNK_LENGTH = 3, 32
CHUNKS_PER_CALL = 64
ENDS_PER_BLOCK = 1024

# The start, the stop and the cost.
Match = tuple[int, int, float]


def _compute_end_costs(
    query: FloatArray,
    chunks: list[FloatArray],
    *,
    open_begin: bool,
    dtw_params: DTWParams,
    limit_speed: bool,
) -> list[FloatArray]:
    """Return the cost of the best match that ends at each step of each chunk.

    With `open_begin`, it may start at any step, and otherwise only at the first.
    """
    lengths = np.array([len(chunk) for chunk in chunks])
    series = RaggedBatch(np.concatenate(chunks), lengths)
    pairs = Pairs.from_one_to_all(query, series)
    costs = dispatch.compute_subsequence_costs(
        pairs, dtw_params, open_begin=open_begin, limit_speed=limit_speed
    )
    return np.split(costs, series.offsets[1:-1])


def _compute_all_end_costs(
    query: FloatArray,
    steps: FloatArray,
    segments: list[tuple[int, int]],
    compute_end_costs: Callable[..., list[FloatArray]],
) -> FloatArray:
    """Return the end cost of each step, from chunks that overlap by a whole match."""
    overlap, chunk_length = MAX_MATCH_LENGTH * len(query), CHUNK_LENGTH * len(query)
    spans = [
        (max(min_start, start - overlap), start, min(start + chunk_length, stop))
        for min_start, stop in segments
        for start in range(min_start, stop, chunk_length)
    ]
    costs = np.full(len(steps), np.inf)
    for offset in range(0, len(spans), CHUNKS_PER_CALL):
        batch = spans[offset : offset + CHUNKS_PER_CALL]
        chunks = [steps[min_start:stop] for min_start, _, stop in batch]
        end_costs = compute_end_costs(query, chunks, open_begin=True)
        for (min_start, start, stop), chunk_costs in zip(batch, end_costs, strict=True):
            costs[start:stop] = chunk_costs[start - min_start :]
    return costs


def iter_subsequence_matches(
    query: FloatArray,
    steps: FloatArray,
    segments: list[tuple[int, int]],
    dtw_params: DTWParams,
    max_cost: float,
    limit_speed: bool,
) -> Iterator[Match]:
    """Yield non-overlapping matches within the `segments`, greedily by ascending cost.

    `costs` contains a lower bound for the match that ends at each step. The smallest
    is verified by a reverse pass, which also finds the start of the match.
    """
    compute_end_costs = partial(
        _compute_end_costs, dtw_params=dtw_params, limit_speed=limit_speed
    )
    costs = _compute_all_end_costs(query, steps, segments, compute_end_costs)
    max_length = MAX_MATCH_LENGTH * len(query)
    # No match crosses a boundary. Each accepted match adds its start and its stop.
    boundaries = [index for segment in segments for index in segment]
    block_starts = range(0, len(costs), ENDS_PER_BLOCK)
    block_costs = np.minimum.reduceat(costs, block_starts).tolist()
    heap = list(zip(block_costs, block_starts, strict=True))
    heapq.heapify(heap)

    def tighten_bounds(min_start: int, end: int, boundary: int) -> None:
        """Update the bounds from `end` on, for starts at or after `min_start`."""
        if (stop := min(end + max_length, boundary)) > end:
            (end_costs,) = compute_end_costs(
                query, [steps[min_start:stop]], open_begin=True
            )
            costs[end:stop] = np.maximum(costs[end:stop], end_costs[end - min_start :])

    while heap[0][0] <= max_cost and heap[0][0] < np.inf:
        bound, block_start = heap[0]
        block = costs[block_start : block_start + ENDS_PER_BLOCK]
        end = block_start + int(block.argmin())
        if costs[end] > bound:
            heapq.heapreplace(heap, (costs[end], block_start))
            continue
        boundary_index = bisect_left(boundaries, end + 1)
        min_start = max(boundaries[boundary_index - 1], end + 1 - max_length)
        (costs_by_length,) = compute_end_costs(
            query[::-1], [steps[min_start : end + 1][::-1]], open_begin=False
        )
        start = end - int(costs_by_length.argmin())
        cost = float(costs_by_length.min())
        if cost > bound * (1 + 1e-9):
            tighten_bounds(min_start, end, boundaries[boundary_index])
            costs[end] = cost
            continue
        yield start, end + 1, cost
        costs[start : end + 1] = np.inf
        tighten_bounds(end + 1, end + 1, boundaries[boundary_index])
        insort(boundaries, start)
        insort(boundaries, end + 1)

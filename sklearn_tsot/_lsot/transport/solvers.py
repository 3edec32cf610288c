"""Solvers for transport plans. This is the only module that calls POT."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import coo_array

from sklearn_tsot._utils.typing import FloatArray, IndexArray

ArcBuilder = Callable[[slice], tuple[IndexArray, FloatArray]]

# The number of targets per source. With a capacity of 1, no delay could change.
SOURCE_CAPACITY = 3
# One solve takes quadratic time, so targets are matched in blocks.
MATCHING_BLOCK_SIZE = 128
MAX_MERGED_BLOCK_SIZE = 4096
PIVOTS_PER_ARC = 100
POT_OPTIMAL = 1
SINKHORN_TOL = 1e-3
SINKHORN_MAX_ITER = 100_000


def solve_sparse_matching(
    build_arcs: ArcBuilder, n_targets: int, n_sources: int
) -> IndexArray:
    """Return the source of each target in the minimum-cost plan, or -1 if it has none.

    ``build_arcs(targets)`` returns, for a slice of targets, the matrix of their
    candidate sources (padded with -1) and the matrix of those arcs' costs.

    Each block is solved with the full capacity of every source. That is a relaxation,
    so the blocks together are optimal if no capacity is exceeded. Otherwise they are
    merged and solved again. Only beyond MAX_MERGED_BLOCK_SIZE is a block limited to the
    capacity that earlier blocks leave, which is feasible but may be suboptimal.
    """
    sources = np.full(n_targets, -1)
    # The extra entry is for the index -1.
    load = np.zeros(n_sources + 1, dtype=np.intp)
    get_full_capacity = np.broadcast_to(SOURCE_CAPACITY, load.shape).__getitem__
    starts: list[int] = []
    for start in range(0, n_targets, MATCHING_BLOCK_SIZE):
        stop = min(start + MATCHING_BLOCK_SIZE, n_targets)
        while True:
            block = slice(start, stop)
            arcs = build_arcs(block)
            sources[block] = _match_block(*arcs, get_full_capacity)
            used, counts = np.unique(sources[block], return_counts=True)
            if np.all((load[used] + counts <= SOURCE_CAPACITY) | (used < 0)):
                break
            if stop - starts[-1] > MAX_MERGED_BLOCK_SIZE:
                sources[block] = _match_block(
                    *arcs, lambda index: SOURCE_CAPACITY - load[index]
                )
                break
            np.subtract.at(load, sources[starts[-1] : start], 1)
            start = starts.pop()
        np.add.at(load, sources[block], 1)
        starts.append(start)
    return sources


def _match_block(
    candidates: IndexArray,
    cost: FloatArray,
    get_capacity: Callable[[IndexArray], IndexArray],
) -> IndexArray:
    """Match one block, where source `i` has at most ``get_capacity(i)`` targets."""
    n_targets = len(candidates)
    usable = (candidates >= 0) & (get_capacity(candidates) > 0)
    sources = np.full(n_targets, -1)
    if not usable.any():
        return sources
    source_ids, heads = np.unique(candidates[usable], return_inverse=True)
    n_sources, capacity = len(source_ids), get_capacity(source_ids)

    tails, cost = np.nonzero(usable)[0], cost[usable]
    # A dummy target takes the spare capacity. A dummy source keeps the problem
    # feasible, at a cost above that of any plan without it.
    tails = np.r_[tails, np.full(n_sources + 1, n_targets), :n_targets]
    heads = np.r_[heads, : n_sources + 1, np.full(n_targets, n_sources)]
    cost = np.r_[
        cost / (cost.max() or 1),
        np.zeros(n_sources + 1),
        np.full(n_targets, n_targets + 1),
    ]
    plan = _solve_emd(
        np.r_[np.ones(n_targets), capacity.sum()],
        np.r_[capacity, float(n_targets)],
        coo_array((cost, (tails, heads))),
    )
    matched = (plan.row < n_targets) & (plan.col < n_sources) & (plan.data > 0.5)
    sources[plan.row[matched]] = source_ids[plan.col[matched]]
    return sources


def solve_assignment(cost: FloatArray) -> IndexArray:
    """Return the column of each row in the minimum-cost one-to-one plan.

    Costs may be infinite, except on the diagonal.
    """
    # No optimal plan uses an arc that costs more than the whole identity plan.
    identity_cost = np.trace(cost)
    if not identity_cost or np.count_nonzero(cost <= identity_cost) == len(cost):
        return np.arange(len(cost))
    ones = np.ones(len(cost))
    return _solve_emd(ones, ones, np.minimum(cost / identity_cost, 2)).argmax(axis=1)


def solve_entropic_plan(
    mass: FloatArray, cost: FloatArray, epsilon: float
) -> FloatArray:
    """Return the plan that minimizes its cost less `epsilon` times its entropy."""
    import ot

    # These shifts do not change the plan, and prevent a row or column's underflow.
    cost = cost - cost.min(axis=1, keepdims=True)
    cost -= cost.min(axis=0)
    tol = SINKHORN_TOL * np.linalg.norm(mass)
    plan, log = ot.sinkhorn(
        mass,
        mass,
        cost,
        epsilon,
        numItermax=SINKHORN_MAX_ITER,
        stopThr=tol,
        log=True,
        warn=False,
    )
    if not log["err"][-1] < tol:
        raise RuntimeError(
            f"Sinkhorn's iteration failed to converge in {SINKHORN_MAX_ITER:,} "
            "iterations; use plan='exact'."
        )
    return plan


def _solve_emd(
    supply: FloatArray, demand: FloatArray, cost: FloatArray | coo_array
) -> Any:
    # Imported lazily, because POT imports PyTorch and JAX if they are installed.
    import ot

    plan, log = ot.emd(
        supply,
        demand,
        cost,
        numItermax=max(int(PIVOTS_PER_ARC * cost.size), 1),
        log=True,
        center_dual=False,
        check_marginals=False,
    )
    if log["result_code"] != POT_OPTIMAL:
        raise RuntimeError(f"Optimal transport failed: {log['warning']}")
    return plan

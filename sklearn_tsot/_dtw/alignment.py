"""DTW paths, expected alignments and barycentric projections."""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from sklearn_tsot._dtw.batch import Pairs, RaggedBatch
from sklearn_tsot._dtw.costs import dispatch
from sklearn_tsot._dtw.divergence import Corridor, compute_pair_derivatives
from sklearn_tsot._dtw.missing import compute_overlap
from sklearn_tsot._dtw.params import DTWParams
from sklearn_tsot._input.arrays import compute_offsets
from sklearn_tsot._utils.memory import guard_memory
from sklearn_tsot._utils.typing import FloatArray, IndexArray


class Paths(NamedTuple):
    """The optimal path of each pair: the concatenated cells, and the path costs."""

    pair_indices: IndexArray  # the pair to which each cell belongs
    rows: IndexArray
    columns: IndexArray
    costs: FloatArray


def find_best_path(
    pair: Pairs, dtw_params: DTWParams
) -> tuple[IndexArray, IndexArray, float]:
    """Return the rows, the columns and the cost of one pair's optimal path."""
    if pair.has_gaps:
        _, rows, columns, costs = find_best_paths(pair, dtw_params)
        return rows, columns, float(costs[0])
    costs, path = dispatch.compute_paths(pair, dtw_params)
    (diagonals,) = (path >= 0).nonzero()
    rows = path[diagonals]
    return rows, diagonals - rows, float(costs[0])


def find_best_paths(pairs: Pairs, dtw_params: DTWParams) -> Paths:
    """Return the optimal hard-DTW path of each pair."""
    if pairs.has_gaps:
        return _find_best_paths_with_gaps(pairs, dtw_params)

    costs, paths = dispatch.compute_paths(pairs, dtw_params)
    (cells,) = (paths >= 0).nonzero()
    rows, offsets = paths[cells], compute_offsets(pairs.total_lengths)
    pair_indices = offsets.searchsorted(cells, side="right") - 1
    return Paths(pair_indices, rows, cells - offsets[pair_indices] - rows, costs)


def _find_best_paths_with_gaps(pairs: Pairs, dtw_params: DTWParams) -> Paths:
    """Find the paths on each pair's overlap, and index them by the original steps."""
    overlap = compute_overlap(pairs)
    pair_indices, rows, columns, costs = find_best_paths(overlap.pairs, dtw_params)

    def reindex(
        indices: IndexArray, offsets: IndexArray, mask: np.ndarray, lengths: IndexArray
    ) -> IndexArray:
        flat_indices = np.flatnonzero(mask)[offsets[pair_indices] + indices]
        return flat_indices - compute_offsets(lengths)[pair_indices]

    x_lengths, y_lengths = pairs.X.lengths[pairs.rows], pairs.Y.lengths[pairs.columns]
    return Paths(
        pair_indices,
        reindex(rows, overlap.pairs.X.offsets, overlap.x_mask, x_lengths),
        reindex(columns, overlap.pairs.Y.offsets, overlap.y_mask, y_lengths),
        overlap.scales * costs,
    )


class BarycentricProjection(NamedTuple):
    """The expected value and position in `Y` that each step of `X` is aligned to."""

    steps: FloatArray  # the values of X where Y is missing
    positions: FloatArray  # from 0 to 1, and NaN where either series has a gap


def compute_barycentric_projection(
    pairs: Pairs, dtw_params: DTWParams, corridor: Corridor | None = None
) -> BarycentricProjection:
    """Average the second series' values and positions over the expected alignment.

    The metric must be squared Euclidean: the average is derived from its gradient.
    """
    X, Y, rows, columns = pairs
    steps = X.steps[X.get_step_indices(rows)]
    if pairs.has_gaps:
        overlap = compute_overlap(pairs)
        corridor = corridor and corridor.restrict(pairs, overlap)
        projection = compute_barycentric_projection(overlap.pairs, dtw_params, corridor)
        positions = np.full(len(steps), np.nan)
        steps[overlap.x_mask], positions[overlap.x_mask] = projection
        return BarycentricProjection(steps, positions)

    without_divergence = dtw_params.with_gamma(dtw_params.gamma)
    result = compute_pair_derivatives(
        pairs, without_divergence, "masses", "moments", corridor=corridor
    )
    assert result.masses is not None
    assert result.moments is not None
    last_columns = np.repeat(Y.lengths[columns] - 1, X.lengths[rows])
    mean_columns = (result.moments / result.masses).clip(0, last_columns)
    if Y.positions is None:
        positions = mean_columns / np.maximum(last_columns, 1)
    else:
        mean_columns += np.repeat(Y.offsets[columns], X.lengths[rows])
        positions = np.interp(mean_columns, np.arange(len(Y.steps)), Y.positions)
    return BarycentricProjection(
        steps - result.gradients / (2 * result.masses[:, None]), positions
    )


def _compute_band_strip(
    n: int, m: int, dtw_params: DTWParams
) -> tuple[IndexArray, int]:
    """Return each row's first column in a strip that covers the band, and its width."""
    band = dtw_params.band
    radius = min(band * min(n, m) if band < 1 else band, n + m)
    if dtw_params.has_open_ends:
        center_columns = np.arange(n, dtype=np.intp) + dtw_params.open_begin * (m - n)
        slope = 1.0
    else:
        center_columns = np.linspace(0, m - 1, n).astype(np.intp)
        slope = max(1, (m - 1) / max(n - 1, 1))
    half_width = math.ceil((radius + 1) * slope) + 1
    width = min(m, 2 * half_width + 1)
    return (center_columns - half_width).clip(0, m - width), width


def compute_expected_alignment(
    x: RaggedBatch, y: RaggedBatch, dtw_params: DTWParams, *, sparse: bool
) -> FloatArray | csr_array:
    """Return the probability that a path passes through each cell; x has no gap."""
    n, m, dtype = x.max_length, y.max_length, np.promote_types(x.dtype, y.dtype)
    first_columns, width = np.zeros(n, dtype=np.intp), m
    if sparse and dtw_params.band < math.inf:
        first_columns, width = _compute_band_strip(n, m, dtw_params)
    with guard_memory(
        n * width * (8 if dtype == np.float64 else 12),
        f"An alignment of {n:,} by {m:,} steps",
        "Set a band with sparse=True, or use dtw_path, which needs no such matrix.",
    ):
        # In float32, rounding accumulates in long products of probabilities.
        pair = Pairs.from_rowwise(x.astype(np.float64), y.astype(np.float64))
        _, strip = dispatch.compute_alignment(pair, dtw_params, first_columns, width)
        alignment = strip.astype(dtype, copy=False)
        if not sparse:
            return alignment
        rows, strip_columns = alignment.nonzero()
        columns = first_columns[rows] + strip_columns
        return csr_array((alignment[rows, strip_columns], (rows, columns)), (n, m))

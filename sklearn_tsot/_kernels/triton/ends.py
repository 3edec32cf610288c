"""Where paths start and end: the row above the first, and the last row."""

import triton
import triton.language as tl

from sklearn_tsot._kernels.triton.geometry import TILE, Pair, Strip
from sklearn_tsot._kernels.triton.tiles import Wavefront
from sklearn_tsot._kernels.triton.weights import (
    Weight,
    get_max_exponent,
    load_weight,
)


@triton.jit
def start_wavefront(strip: Strip, dtype: tl.constexpr) -> Wavefront:
    """Return the wavefront before a strip's first tile."""
    ones = tl.full([TILE], 1, dtype)
    forbidden = ones * get_max_exponent(ones)
    diagonal = tl.where((strip.rows == 0) & (strip.first_tile == 0), 0, forbidden)
    return Wavefront(Weight(ones, forbidden), Weight(ones, diagonal))


@triton.jit
def load_edge(
    row_above: tl.tensor, pair: Pair, strip: Strip, tile: tl.tensor
) -> Weight:
    """Return the cells above a tile. Above the first row, a start has weight 1."""
    columns = tile * TILE + tl.arange(0, TILE)
    edge = load_weight(row_above, columns, columns < strip.edge_stop)
    is_start = (strip.index == 0) & (columns < pair.last_start_column)
    return Weight(edge.mantissa, tl.where(is_start, 0, edge.exponent))


@triton.jit
def sum_end_weights(
    last_row: tl.tensor,
    adjoints: tl.tensor | None,
    first: tl.tensor,
    stop: tl.tensor,
    HARD: tl.constexpr,
) -> tl.tensor:
    """Return -log2 of the total weight in a range of columns; store their fractions.

    The result is infinite if there is no path, and NaN if a cost was NaN or -inf.
    """
    lanes = tl.arange(0, TILE)
    forbidden = get_max_exponent(tl.zeros([], last_row.dtype.element_ty))
    exponent, best_column, n_invalid = forbidden, first, 0
    for start in range(first, stop, TILE):
        cells = load_weight(last_row, start + lanes, start + lanes < stop)
        lowest, lane = tl.min(cells.exponent, 0, return_indices=True)
        best_column = tl.where(lowest < exponent, start + lane, best_column)
        exponent = tl.minimum(exponent, lowest)
        n_invalid += tl.sum(tl.where(cells.exponent > -float("inf"), 0, 1))

    total = tl.zeros_like(exponent) + HARD
    if not HARD:
        for start in range(first, stop, TILE):
            cells = load_weight(last_row, start + lanes, start + lanes < stop)
            total += tl.sum(cells.mantissa * tl.exp2(exponent - cells.exponent))
    if adjoints is not None:
        for start in range(first, stop, TILE):
            cells = load_weight(last_row, start + lanes, start + lanes < stop)
            fractions = cells.mantissa * tl.exp2(exponent - cells.exponent) / total
            if HARD:
                fractions = (start + lanes == best_column).to(total.dtype)
            tl.store(adjoints + start + lanes, fractions, start + lanes < stop)

    value = exponent.to(tl.float64) - tl.log2(total.to(tl.float64))
    value = tl.where(exponent < forbidden / 2, value, float("inf"))
    return tl.where(n_invalid == 0, value, float("nan"))

"""Move a tile's cells between memory, where they lie in rows, and a tuple of steps."""

import triton
import triton.language as tl

from sklearn_tsot._kernels.triton.geometry import TILE, Pair, Strip, is_between

LOG2_TILE = tl.constexpr(TILE.value.bit_length() - 1)


@triton.jit
def mask_steps(
    steps: tl.tuple, strip: Strip, tile: tl.tensor, fill: tl.constexpr
) -> tl.tuple:
    """Return the steps, with `fill` in the cells outside their row's column range."""
    columns = tile * TILE - tl.arange(0, TILE)
    masked = ()
    for step in tl.static_range(TILE):
        is_inside = is_between(columns + step, strip.first_column, strip.stop_column)
        masked += (tl.where(is_inside, steps[step], fill),)
    return masked


@triton.jit
def skew_columns(left: tl.tensor, right: tl.tensor, step: tl.constexpr) -> tl.tensor:
    """Return each lane's column at one step, from the two blocks that a tile spans."""
    lanes = tl.arange(0, TILE)
    return tl.gather(
        tl.where(lanes > step, left, right), (step - lanes) & (TILE - 1), 0
    )


@triton.jit
def split_steps(cells: tl.tensor) -> tl.tuple:
    """Return the columns of a square tensor as a tuple."""
    parts = (cells,)
    for level in tl.static_range(LOG2_TILE):
        evens, odds = (), ()
        for k in tl.static_range(1 << level):
            even, odd = tl.split(tl.reshape(parts[k], TILE, TILE >> (level + 1), 2))
            evens += (even,)
            odds += (odd,)
        parts = evens + odds
    return [tl.reshape(part, TILE) for part in parts]


@triton.jit
def join_steps(steps: tl.tuple) -> tl.tensor:
    """Return the square tensor that has a tuple's items as its columns."""
    for level in tl.static_range(1, LOG2_TILE + 1):
        joined = ()
        for k in tl.static_range(TILE >> level):
            joined += (tl.join(steps[k], steps[k + (TILE >> level)]),)
        steps = joined
    return tl.reshape(steps[0], TILE, TILE)


@triton.jit
def locate_cells(
    matrix: tl.tensor, row_stride: tl.tensor, strip: Strip, tile: tl.tensor
) -> tl.tensor:
    """Return the addresses of a tile's cells, by lane and step."""
    lanes = tl.arange(0, TILE)
    corner = matrix + (strip.index.to(tl.int64) * row_stride + tile) * TILE
    return corner + (lanes[:, None] * (row_stride - 1) + lanes[None, :])


@triton.jit
def load_tile(
    matrix: tl.tensor, row_stride: tl.tensor, pair: Pair, strip: Strip, tile: tl.tensor
) -> tl.tuple:
    """Return a tile of a matrix by step; outside the column ranges it is undefined."""
    lanes = tl.arange(0, TILE)
    columns = tile * TILE - lanes[:, None] + lanes[None, :]
    mask = is_between(columns, 0, pair.m) & (lanes[:, None] <= strip.last_lane)
    return split_steps(tl.load(locate_cells(matrix, row_stride, strip, tile), mask))


@triton.jit
def store_tile(
    matrix: tl.tensor,
    row_stride: tl.tensor,
    steps: tl.tuple,
    strip: Strip,
    tile: tl.tensor,
) -> None:
    """Store the probabilities of a tile that lie within the column ranges."""
    # As an impossible value, the mask shares the transposition of the cells.
    cells = join_steps(mask_steps(steps, strip, tile, -1))
    tl.store(locate_cells(matrix, row_stride, strip, tile), cells, cells != -1)


@triton.jit
def repeat_steps(value: tl.tensor) -> tl.tuple:
    """Return the tile that has one value at every step."""
    steps = ()
    for _ in tl.static_range(TILE):
        steps += (value,)
    return steps

"""Which cells of a pair's matrix are computed, and where their data is stored.

A *strip* is `TILE` consecutive rows, and belongs to one warp, with a lane for each row.
At step t, lane l computes column t - l, so a step is a part of an anti-diagonal. A
*tile* is `TILE` consecutive steps of a strip.
"""

from typing import NamedTuple

import triton
import triton.language as tl

# The width of a warp. The interpreter is slow, so its tests use tiny inputs and tiles.
TILE = tl.constexpr(4 if triton.knobs.runtime.interpret else 32)


class Pair(NamedTuple):
    """The geometry of one pair: the header of its row in the `geometry` array."""

    x_index: tl.tensor
    y_index: tl.tensor
    has_valid_lengths: tl.tensor
    n: tl.tensor
    m: tl.tensor
    last_start_column: tl.tensor
    first_end_column: tl.tensor
    # For the time penalty, row i lies at (i + row_shift) / row_span.
    row_shift: tl.tensor
    row_span: tl.tensor
    # Cell (i, j) is stored at i * row_stride + j, and tile t of strip s at
    # s * strip_stride + t. With a band the strides are short, so that only the cells in
    # the band have addresses of their own.
    row_stride: tl.tensor
    strip_stride: tl.tensor


HEADER_SIZE = tl.constexpr(len(Pair._fields))


class Strip(NamedTuple):
    """The rows of one warp. Row i has the columns from first_column to stop_column."""

    index: tl.tensor
    rows: tl.tensor
    first_column: tl.tensor
    stop_column: tl.tensor
    last_lane: tl.tensor
    first_tile: tl.tensor
    last_tile: tl.tensor
    # The stop_column of the row above the strip.
    edge_stop: tl.tensor


@triton.jit
def locate_pair(geometry: tl.tensor, index: tl.tensor, max_n: tl.tensor) -> tl.tensor:
    """Return the address of a pair's header, which its rows' column ranges follow."""
    return geometry + index.to(tl.int64) * (HEADER_SIZE + 2 * max_n)


@triton.jit
def load_pair(header: tl.tensor) -> Pair:
    """Return the pair whose header is at an address."""
    fields = ()
    for k in tl.static_range(HEADER_SIZE):
        fields += (tl.load(header + k),)
    return Pair(*fields)


@triton.jit
def load_column_range(header: tl.tensor, pair: Pair, rows: tl.tensor) -> tl.tuple:
    """Return the first and the stop column of rows; a row outside the pair is empty."""
    address, exists = header + HEADER_SIZE + 2 * rows, (rows >= 0) & (rows < pair.n)
    return tl.load(address, exists, 0), tl.load(address + 1, exists, 0)


@triton.jit
def load_strip(header: tl.tensor, pair: Pair, index: tl.tensor) -> Strip:
    """Return one of a pair's strips."""
    first_row = index * TILE
    rows = first_row + tl.arange(0, TILE)
    last_lane = tl.minimum(pair.n - first_row, TILE) - 1
    first_column, stop_column = load_column_range(header, pair, rows)
    # The first tile includes the diagonal predecessor of the first cell, and the last
    # one the step after the last cell, in which that cell leaves the warp.
    first_step = tl.maximum(load_column_range(header, pair, first_row)[0] - 1, 0)
    last_step = load_column_range(header, pair, first_row + last_lane)[1] + last_lane
    edge_stop = load_column_range(header, pair, first_row - 1)[1]
    return Strip(
        index, rows, first_column, stop_column, last_lane,
        first_step // TILE, last_step // TILE, edge_stop,
    )  # fmt: skip


@triton.jit
def is_between(index: tl.tensor, first: tl.tensor, stop: tl.tensor) -> tl.tensor:
    """Return first <= index < stop, given first <= stop, with one comparison."""
    return (index - first).to(tl.uint32) < (stop - first).to(tl.uint32)

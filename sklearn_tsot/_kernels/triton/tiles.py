"""The recursion over one tile, and its adjoint. Both are unrolled into registers."""

from typing import NamedTuple

import triton
import triton.language as tl

from sklearn_tsot._kernels.triton.geometry import TILE, Strip
from sklearn_tsot._kernels.triton.weights import (
    Weight,
    convert_to_weight,
    get_max_exponent,
    select_weight,
    shuffle_weight,
    take_minimum,
)


class Wavefront(NamedTuple):
    """What a strip carries between steps: two predecessors of each lane's next cell."""

    left: Weight
    diagonal: Weight


@triton.jit
def compute_cell(
    cost: Weight,
    diagonal: Weight,
    up: Weight,
    left: Weight,
    penalty: Weight,
    up_exponent: tl.tensor,
    HARD: tl.constexpr,
) -> tl.tuple:
    """Return a cell's weight, and the probabilities of its moves from up and left."""
    up_exponent += up.exponent
    left_exponent = left.exponent + penalty.exponent
    warp_exponent = take_minimum(up_exponent, left_exponent)
    exponent = take_minimum(diagonal.exponent, warp_exponent)
    if HARD:
        # The diagonal move wins ties, and then the move from above.
        is_warp = warp_exponent < diagonal.exponent
        is_left = is_warp & (left_exponent < up_exponent)
        mantissa = cost.mantissa
        from_up = (is_warp ^ is_left).to(exponent.dtype)
        from_left = is_left.to(exponent.dtype)
    else:
        from_up = up.mantissa * tl.exp2(exponent - up_exponent)
        from_left = left.mantissa * tl.exp2(exponent - left_exponent)
        total = diagonal.mantissa * tl.exp2(exponent - diagonal.exponent)
        total += penalty.mantissa * (from_up + from_left)
        mantissa = total * cost.mantissa
        from_up *= penalty.mantissa / total
        from_left *= penalty.mantissa / total
    return Weight(mantissa, exponent + cost.exponent), from_up, from_left


@triton.jit
def run_tile_forward(
    costs: tl.tuple,
    wavefront: Wavefront,
    edge: Weight,
    strip: Strip,
    warp_penalty: tl.tensor,
    HARD: tl.constexpr,
) -> tl.tuple:
    """Return the wavefront after a tile, its last row and its transition probabilities.

    `edge` holds the row above the strip. It is a shift register: at each step lane 0
    takes one of its cells, and appends the cell that the last row has just computed.
    """
    lanes = tl.arange(0, TILE)
    lanes_above = tl.where(lanes == 0, strip.last_lane, lanes - 1)
    penalty = convert_to_weight(warp_penalty, HARD)
    # A path enters the first row by the diagonal move only, so that it counts once.
    forbidden = get_max_exponent(warp_penalty)
    up_exponent = tl.where(strip.rows == 0, forbidden, penalty.exponent)
    left, diagonal = wavefront
    transitions = ()
    for step in tl.static_range(TILE):
        shifted = shuffle_weight(left, lanes_above)
        up = select_weight(lanes == 0, edge, shifted)
        edge = select_weight(lanes == 0, shifted, edge)
        edge = shuffle_weight(edge, (lanes + 1) % TILE)
        cost = convert_to_weight(costs[step], HARD)
        left, from_up, from_left = compute_cell(
            cost, diagonal, up, left, penalty, up_exponent, HARD
        )
        diagonal = up
        transitions += ((from_up, from_left),)
    return Wavefront(left, diagonal), edge, transitions


@triton.jit
def run_tile_backward(
    transitions: tl.tuple,
    to_left: tl.tensor,
    to_diagonal: tl.tensor,
    edge: tl.tensor,
    strip: Strip,
) -> tl.tuple:
    """Return a tile's expected alignment, by step, and the adjoints of its inputs.

    `to_left`, `to_diagonal` and `edge` are the adjoints of the wavefront and of the
    last row that `run_tile_forward` returned.
    """
    lanes = tl.arange(0, TILE)
    lanes_below = tl.where(lanes == strip.last_lane, 0, tl.minimum(lanes + 1, TILE - 1))
    alignment = ()
    for step in tl.static_range(TILE - 1, -1, -1):
        alignment = (to_left,) + alignment  # noqa: RUF005
        from_up, from_left = transitions[step]
        up, left = to_left * from_up, to_left * from_left
        to_up, to_diagonal = up + to_diagonal, to_left - up - left
        edge = tl.gather(edge, (lanes + TILE - 1) % TILE, 0)
        shifted = tl.where(lanes == 0, edge, to_up)
        edge = tl.where(lanes == 0, to_up, edge)
        to_left = left + tl.gather(shifted, lanes_below, 0)
    return alignment, to_left, to_diagonal, edge

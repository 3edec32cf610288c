"""Arithmetic on the weights exp(-R / gamma), in the form that the CPU kernel uses.

A weight is mantissa * 2**-exponent with an integer exponent, so it never underflows and
loses no digits as R grows. Under hard DTW the exponent is R, and the mantissa is 1.
"""

import math
from typing import NamedTuple

import triton
import triton.language as tl

LN_2 = tl.constexpr(math.log(2))


class Weight(NamedTuple):
    """The number mantissa * 2**-exponent."""

    mantissa: tl.tensor
    exponent: tl.tensor


@triton.jit
def get_max_exponent(like: tl.tensor) -> tl.tensor:
    """Return the exponent of a forbidden cell: finite even if added at every step."""
    return tl.full([], 2.0**1016 if like.dtype == tl.float64 else 2.0**120, like.dtype)


@triton.jit
def take_minimum(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    """Return the minimum, or NaN if either argument is NaN."""
    return tl.minimum(a, b, tl.PropagateNan.ALL)


@triton.jit
def convert_to_weight(cost: tl.tensor, HARD: tl.constexpr) -> Weight:
    """Return 2**-cost, for a cost in units of gamma ln 2."""
    cost = take_minimum(cost, get_max_exponent(cost))
    if HARD:
        return Weight(tl.zeros_like(cost) + 1, cost)
    else:
        exponent = tl.floor(cost + 0.5)
        return Weight(tl.exp2(exponent - cost), exponent)


@triton.jit
def normalize_weight(weight: Weight, HARD: tl.constexpr) -> Weight:
    """Return the same weight with a mantissa near 1 and a bounded exponent."""
    mantissa, exponent = weight
    if not HARD:
        shift = tl.floor(tl.log2(mantissa))
        mantissa, exponent = mantissa * tl.exp2(-shift), exponent - shift
    return Weight(mantissa, take_minimum(exponent, get_max_exponent(exponent)))


@triton.jit
def select_weight(condition: tl.tensor, a: Weight, b: Weight) -> Weight:
    """Return a where the condition is true, and b elsewhere."""
    return Weight(
        tl.where(condition, a.mantissa, b.mantissa),
        tl.where(condition, a.exponent, b.exponent),
    )


@triton.jit
def shuffle_weight(weight: Weight, source_lanes: tl.tensor) -> Weight:
    """Return, in each lane, the weight of its source lane."""
    return Weight(
        tl.gather(weight.mantissa, source_lanes, 0),
        tl.gather(weight.exponent, source_lanes, 0),
    )


@triton.jit
def load_weight(weights: tl.tensor, indices: tl.tensor, mask: tl.tensor) -> Weight:
    """Load weights that another warp may have stored; masked ones are forbidden."""
    address = weights + 2 * indices
    mantissa = tl.load(address, mask, 1, cache_modifier=".cg")
    forbidden = get_max_exponent(mantissa)
    return Weight(mantissa, tl.load(address + 1, mask, forbidden, cache_modifier=".cg"))


@triton.jit
def store_weight(weights: tl.tensor, indices: tl.tensor, weight: Weight) -> None:
    """Store weights as `load_weight` reads them."""
    tl.store(weights + 2 * indices, weight.mantissa)
    tl.store(weights + 2 * indices + 1, weight.exponent)

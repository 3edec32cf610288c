"""The costs of a tile: computed from the series, or read from a matrix."""

from typing import NamedTuple

import triton
import triton.language as tl

from sklearn_tsot._kernels.triton.geometry import (
    TILE,
    Pair,
    Strip,
    is_between,
    load_column_range,
    load_pair,
    locate_pair,
)
from sklearn_tsot._kernels.triton.skew import (
    load_tile,
    mask_steps,
    repeat_steps,
    skew_columns,
)


class CostSource(NamedTuple):
    """A pair's series, of shape (n_channels, length), or in `x` its cost matrix."""

    x: tl.tensor
    y: tl.tensor
    x_stride: tl.tensor
    y_stride: tl.tensor
    n_channels: tl.tensor
    # It converts a cost to the exponents' unit, in which the penalties are already.
    scale: tl.tensor
    warp_penalty: tl.tensor
    time_penalty: tl.tensor


@triton.jit
def replace_infinity(values: tl.tensor) -> tl.tensor:
    """Turn infinity into NaN, which spreads to the pair's value and gradients."""
    return values + 0 * values


@triton.jit
def compute_term(difference: tl.tensor, METRIC: tl.constexpr) -> tl.tensor:
    """Return what one channel adds to a cost."""
    return tl.abs(difference) if METRIC == "cityblock" else difference * difference


@triton.jit
def load_channel(
    source: CostSource, pair: Pair, strip: Strip, tile: tl.tensor, channel: tl.tensor
) -> tl.tuple:
    """Return one channel of a tile's rows, and of the two blocks of its columns."""
    columns = tile * TILE + tl.arange(0, TILE)
    x = source.x + channel * source.x_stride.to(tl.int64) + strip.rows
    y = source.y + channel * source.y_stride.to(tl.int64) + columns
    return (
        replace_infinity(tl.load(x, strip.rows < pair.n, 0)),
        replace_infinity(tl.load(y - TILE, is_between(columns - TILE, 0, pair.m), 0)),
        replace_infinity(tl.load(y, columns < pair.m, 0)),
    )


@triton.jit
def make_cost_source(
    x: tl.tensor,
    y: tl.tensor | None,
    pair: Pair,
    max_m: tl.tensor,
    n_channels: tl.tensor,
    x_size: tl.tensor,
    x_stride: tl.tensor,
    cost_unit: tl.tensor,
    warp_penalty: tl.tensor,
    time_penalty: tl.tensor,
) -> CostSource:
    """Return one pair's source. An `x_stride` of 0 stands for the pair's row_stride."""
    dtype: tl.constexpr = x.dtype.element_ty
    scale = 1 / tl.full([], cost_unit, tl.float64)
    return CostSource(
        x + pair.x_index * x_size,
        x if y is None else y + pair.y_index.to(tl.int64) * max_m * n_channels,
        tl.where(x_stride == 0, pair.row_stride, x_stride),
        max_m,
        n_channels,
        scale.to(dtype),
        (scale * warp_penalty).to(dtype),
        (scale * time_penalty).to(dtype),
    )


@triton.jit
def compute_tile_costs(
    source: CostSource, pair: Pair, strip: Strip, tile: tl.tensor, METRIC: tl.constexpr
) -> tl.tuple:
    """Return a tile's scaled costs, by step; infinite outside the column ranges."""
    dtype: tl.constexpr = source.scale.dtype
    if METRIC == "precomputed":
        costs = load_tile(source.x, source.x_stride, pair, strip, tile)
    else:
        costs = repeat_steps(tl.zeros([TILE], dtype))
        for channel in range(source.n_channels):
            x, y_left, y_right = load_channel(source, pair, strip, tile, channel)
            sums = ()
            for step in tl.static_range(TILE):
                difference = x - skew_columns(y_left, y_right, step)
                sums += (costs[step] + compute_term(difference, METRIC),)
            costs = sums
    costs = [cost * source.scale for cost in costs]

    if source.time_penalty != 0:
        spacing = 1 / tl.maximum(pair.m - 1, 1).to(tl.float64)
        positions = (strip.rows + pair.row_shift).to(tl.float64) / pair.row_span
        first_columns = tile * TILE - tl.arange(0, TILE)
        first_lags = (positions - first_columns * spacing).to(dtype)
        sums = ()
        for step in tl.static_range(TILE):
            lags = first_lags - step * spacing.to(dtype)
            sums += (costs[step] + source.time_penalty * lags * lags,)
        costs = sums
    return mask_steps(costs, strip, tile, float("inf"))


@triton.jit(do_not_specialize=["matrix_size", "max_n", "max_m", "n_splits"])
def write_cost_matrices(
    matrices: tl.tensor,
    x: tl.tensor,
    y: tl.tensor,
    geometry: tl.tensor,
    matrix_size: tl.int64,
    max_n: tl.tensor,
    max_m: tl.tensor,
    n_channels: tl.tensor,
    n_splits: tl.tensor,
    METRIC: tl.constexpr,
    N_ROWS: tl.constexpr,
    N_COLUMNS: tl.constexpr,
) -> None:
    """Write the costs of `N_ROWS` rows, whose columns `n_splits` programs share.

    `x` has shape (n_pairs, length, n_channels), and `y` (n_pairs, n_channels, length).
    The loop is that of a matrix product, with a difference in place of the product.
    Unlike x**2 + y**2 - 2 x y, that loses no digits to a large offset.
    """
    program, n_programs = tl.program_id(0) // n_splits, tl.cdiv(max_n, N_ROWS)
    pair_index, first_row = program // n_programs, program % n_programs * N_ROWS
    header = locate_pair(geometry, pair_index, max_n)
    pair = load_pair(header)
    if first_row >= pair.n:
        return
    rows = first_row + tl.arange(0, N_ROWS)[:, None]
    first = load_column_range(header, pair, first_row)[0] // TILE * TILE
    last_row = tl.minimum(first_row + N_ROWS, pair.n) - 1
    stop = load_column_range(header, pair, last_row)[1]
    x += (pair_index.to(tl.int64) * max_n + tl.minimum(rows, max_n - 1)) * n_channels
    y += pair_index.to(tl.int64) * n_channels * max_m

    for start in range(
        first + tl.program_id(0) % n_splits * N_COLUMNS, stop, n_splits * N_COLUMNS
    ):
        columns = start + tl.arange(0, N_COLUMNS)[None, :]
        costs = tl.zeros([N_ROWS, N_COLUMNS], x.dtype.element_ty)
        y_channel = y
        for channel in tl.range(n_channels, loop_unroll_factor=4):
            y_values = tl.load(y_channel + columns, columns < stop)
            costs += compute_term(tl.load(x + channel) - y_values, METRIC)
            y_channel += max_m
        # An overflow stays infinite, and an infinite input gives NaN. Both are rare, so
        # the loop above does not distinguish them.
        if tl.max(costs) == float("inf"):
            y_channel = y
            for channel in range(n_channels):
                y_values = tl.load(y_channel + columns, columns < stop, 0)
                costs += 0 * tl.load(x + channel) + 0 * y_values
                y_channel += max_m
        first_column, stop_column = load_column_range(header, pair, rows)
        cells = pair_index * matrix_size + rows.to(tl.int64) * pair.row_stride + columns
        mask = is_between(columns, first_column, stop_column)
        tl.store(matrices + cells, costs, mask)

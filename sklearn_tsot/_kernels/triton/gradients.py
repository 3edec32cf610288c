"""The gradients in the series, from the expected alignment."""

import triton
import triton.language as tl

from sklearn_tsot._kernels.triton.costs import CostSource, load_channel
from sklearn_tsot._kernels.triton.geometry import (
    TILE,
    Pair,
    Strip,
    is_between,
    load_column_range,
    load_pair,
    locate_pair,
)
from sklearn_tsot._kernels.triton.pipeline import (
    FIRST_TILE,
    STOP_TILE,
    locate_counters,
)
from sklearn_tsot._kernels.triton.skew import mask_steps, skew_columns


@triton.jit
def differentiate_term(difference: tl.tensor, METRIC: tl.constexpr) -> tl.tensor:
    """Return the derivative of `compute_term`."""
    if METRIC == "cityblock":
        is_positive, is_negative = difference > 0, difference < 0
        return is_positive.to(difference.dtype) - is_negative.to(difference.dtype)
    else:
        return 2 * difference


@triton.jit
def add_tile_gradients(
    x_gradient: tl.tensor,
    y_gradient: tl.tensor | None,
    source: CostSource,
    alignment: tl.tuple,
    pair: Pair,
    strip: Strip,
    tile: tl.tensor,
    METRIC: tl.constexpr,
) -> None:
    """Add a tile's contribution to gradients of shape (length, n_channels).

    The additions are atomic only so that nothing waits for them. Strips reach a column
    in a fixed order, so the sums are deterministic.
    """
    lanes, n_channels = tl.arange(0, TILE), source.n_channels
    columns = tile * TILE + lanes
    alignment = mask_steps(alignment, strip, tile, 0)
    for channel in range(n_channels):
        x, y_left, y_right = load_channel(source, pair, strip, tile, channel)
        row_sums = tl.zeros_like(x)
        left_sums, right_sums = row_sums, row_sums
        for step in tl.static_range(TILE):
            difference = x - skew_columns(y_left, y_right, step)
            term = alignment[step] * differentiate_term(difference, METRIC)
            row_sums += term
            # The adjoint of skew_columns.
            term = tl.gather(term, (step - lanes) & (TILE - 1), 0)
            left_sums += tl.where(lanes > step, term, 0)
            right_sums += tl.where(lanes > step, 0, term)
        address = x_gradient + strip.rows.to(tl.int64) * n_channels + channel
        tl.atomic_add(address, row_sums, strip.rows < pair.n, "relaxed")
        if y_gradient is not None:
            address = y_gradient + columns.to(tl.int64) * n_channels + channel
            tl.atomic_add(address, -right_sums, columns < pair.m, "relaxed")
            mask = is_between(columns - TILE, 0, pair.m)
            tl.atomic_add(address - TILE * n_channels, -left_sums, mask, "relaxed")


@triton.jit
def sum_derivatives(
    alignment: tl.tensor, steps: tl.tensor, partners: tl.tensor, METRIC: tl.constexpr
) -> tl.tensor:
    """Return the gradient in a block of steps, from its alignment with another."""
    if METRIC == "cityblock":
        slopes = differentiate_term(steps[:, None, :] - partners[None, :, :], METRIC)
        return tl.sum(alignment[:, :, None] * slopes, 1)
    else:
        # Centering on the first step keeps a large offset out of the matrix product.
        is_first = tl.arange(0, TILE)[:, None] == 0
        center = tl.sum(tl.where(is_first, steps, 0), 0, keep_dims=True)
        precision: tl.constexpr = "ieee" if steps.dtype == tl.float64 else "tf32x3"
        products = tl.dot(alignment, partners - center, input_precision=precision)
        return 2 * (tl.sum(alignment, 1)[:, None] * (steps - center) - products)


@triton.jit(do_not_specialize=["matrix_size", "max_n", "max_m"])
def write_gradient(
    gradient: tl.tensor,
    series: tl.tensor,
    partner: tl.tensor,
    alignments: tl.tensor,
    geometry: tl.tensor,
    counters: tl.tensor,
    matrix_size: tl.int64,
    max_n: tl.tensor,
    max_m: tl.tensor,
    n_channels: tl.tensor,
    IN_X: tl.constexpr,
    METRIC: tl.constexpr,
    CHANNEL_BLOCK: tl.constexpr,
) -> None:
    """Write the gradient in TILE steps and CHANNEL_BLOCK channels of x, or of y.

    The series have shape (n_pairs, length, n_channels). Of the alignments, only the
    tiles that the backward pass recorded in `counters` are read; the others are zero.
    """
    max_length, partner_max_length = (max_n, max_m) if IN_X else (max_m, max_n)
    n_blocks = tl.cdiv(max_length, TILE)
    pair_index, block = tl.program_id(0) // n_blocks, tl.program_id(0) % n_blocks
    header = locate_pair(geometry, pair_index, max_n)
    pair = load_pair(header)
    length, partner_length = (pair.n, pair.m) if IN_X else (pair.m, pair.n)
    channels = tl.program_id(1) * CHANNEL_BLOCK + tl.arange(0, CHANNEL_BLOCK)[None, :]
    has_channel = channels < n_channels
    indices = block * TILE + tl.arange(0, TILE)[:, None]
    offsets = (pair_index.to(tl.int64) * max_length + indices) * n_channels + channels
    steps = tl.load(series + offsets, (indices < length) & has_channel, 0)
    partner += pair_index.to(tl.int64) * partner_max_length * n_channels + channels
    alignments += pair_index * matrix_size

    total = tl.zeros_like(steps)
    for start in range(0, tl.where(block * TILE < length, partner_length, 0), TILE):
        strip, column_block = (block, start // TILE) if IN_X else (start // TILE, block)
        record = locate_counters(counters, pair_index, strip, max_n)
        first, stop = tl.load(record + FIRST_TILE), tl.load(record + STOP_TILE)
        # A block of columns lies in the tile of its own index, and in the next.
        if (first <= column_block + 1) & (column_block < stop):
            others = start + tl.arange(0, TILE)
            i, j = (indices, others[None, :]) if IN_X else (others[None, :], indices)
            first_column, stop_column = load_column_range(header, pair, i)
            mask = is_between(j, first_column, stop_column)
            mask &= is_between((j + i % TILE) // TILE, first, stop)
            cells = tl.load(alignments + i.to(tl.int64) * pair.row_stride + j, mask, 0)
            address = partner + others[:, None].to(tl.int64) * n_channels
            mask = (others[:, None] < partner_length) & has_channel
            total += sum_derivatives(cells, steps, tl.load(address, mask, 0), METRIC)
    total = tl.where(indices < length, total, 0)
    tl.store(gradient + offsets, total, (indices < max_length) & has_channel)

"""The forward and the backward pass. A program is one warp, and runs one strip.

A pair has `n_slots` slots in each buffer, one for each tile:

edges
    The tile's part of its strip's last row.
checkpoints
    The wavefront before the tile, from which the backward pass recomputes it.
adjoints
    The derivative of the pair's value in the tile's part of the last row.
"""

import triton
import triton.language as tl

from sklearn_tsot._kernels.triton.costs import (
    compute_tile_costs,
    make_cost_source,
)
from sklearn_tsot._kernels.triton.ends import (
    load_edge,
    start_wavefront,
    sum_end_weights,
)
from sklearn_tsot._kernels.triton.geometry import (
    TILE,
    load_column_range,
    load_pair,
    load_strip,
    locate_pair,
)
from sklearn_tsot._kernels.triton.gradients import add_tile_gradients
from sklearn_tsot._kernels.triton.pipeline import (
    BACKWARD,
    FINISHED,
    FIRST_TILE,
    FORWARD,
    RECORD_SIZE,
    STOP_TILE,
    locate_counters,
    publish_progress,
    take_ticket,
    wait_for_progress,
)
from sklearn_tsot._kernels.triton.skew import repeat_steps, store_tile
from sklearn_tsot._kernels.triton.tiles import (
    Wavefront,
    run_tile_backward,
    run_tile_forward,
)
from sklearn_tsot._kernels.triton.weights import (
    load_weight,
    normalize_weight,
    store_weight,
)

# Specializing on these arguments would gain little, and each variant takes seconds to
# compile.
UNSPECIALIZED_ARGUMENTS = [
    "x_gradient", "y_gradient", "values", "x", "y",
    "n_slots", "max_n", "max_m", "n_channels", "x_size", "x_stride",
]  # fmt: skip


@triton.jit(do_not_specialize=UNSPECIALIZED_ARGUMENTS)
def run_forward_pass(
    values: tl.tensor,
    x: tl.tensor,
    y: tl.tensor | None,
    geometry: tl.tensor,
    counters: tl.tensor,
    edges: tl.tensor,
    checkpoints: tl.tensor | None,
    adjoints: tl.tensor | None,
    n_slots: tl.int64,
    max_n: tl.tensor,
    max_m: tl.tensor,
    n_channels: tl.tensor,
    x_size: tl.int64,
    x_stride: tl.tensor,
    cost_unit: tl.float64,
    warp_penalty: tl.float64,
    time_penalty: tl.float64,
    METRIC: tl.constexpr,
    HARD: tl.constexpr,
) -> None:
    """Write each pair's value and, if their buffers are given, what its gradient needs.

    `cost_unit` is gamma ln 2, or 1 under hard DTW.
    """
    pair_index, strip_index = take_ticket(counters + FORWARD, max_n)
    header = locate_pair(geometry, pair_index, max_n)
    pair = load_pair(header)
    if strip_index * TILE >= pair.n:
        return
    strip = load_strip(header, pair, strip_index)
    source = make_cost_source(
        x, y, pair, max_m, n_channels, x_size, x_stride,
        cost_unit, warp_penalty, time_penalty,
    )  # fmt: skip
    counter = locate_counters(counters, pair_index, strip_index, max_n) + FORWARD
    first_slot = pair_index * n_slots + strip_index.to(tl.int64) * pair.strip_stride
    row_above = edges + 2 * TILE * (first_slot - pair.strip_stride + 1)

    wavefront = start_wavefront(strip, x.dtype.element_ty)
    progress = tl.where(strip_index == 0, FINISHED, 0)
    for tile in range(strip.first_tile, strip.last_tile + 1):
        indices = (first_slot + tile) * TILE + tl.arange(0, TILE)
        if checkpoints is not None:
            store_weight(checkpoints, 2 * indices, wavefront.left)
            store_weight(checkpoints, 2 * indices + 1, wavefront.diagonal)
            tl.store(adjoints + indices, 0)
        costs = compute_tile_costs(source, pair, strip, tile, METRIC)
        # The strip above finishes this tile's columns in its own next tile.
        progress = wait_for_progress(counter - RECORD_SIZE, progress, tile + 2)
        edge = load_edge(row_above, pair, strip, tile)
        wavefront, edge, _ = run_tile_forward(
            costs, wavefront, edge, strip, source.warp_penalty, HARD
        )
        store_weight(edges, indices, normalize_weight(edge, HARD))
        publish_progress(counter, tl.where(tile < strip.last_tile, tile + 1, FINISHED))
        wavefront = Wavefront(
            normalize_weight(wavefront.left, HARD),
            normalize_weight(wavefront.diagonal, HARD),
        )

    if (strip_index + 1) * TILE >= pair.n:
        first, stop = load_column_range(header, pair, pair.n - 1)
        column_zero = first_slot * TILE + strip.last_lane + 1
        value = sum_end_weights(
            edges + 2 * column_zero,
            None if adjoints is None else adjoints + column_zero,
            tl.maximum(first, pair.first_end_column),
            stop,
            HARD,
        )
        value = tl.where(pair.has_valid_lengths != 0, value * cost_unit, float("nan"))
        tl.store(values + pair_index, value)


@triton.jit
def is_negligible(probabilities: tl.tensor) -> tl.tensor:
    """Return where the CPU kernel would flush a probability to zero; never at NaN."""
    threshold: tl.constexpr = 1e-40 if probabilities.dtype == tl.float64 else 1e-12
    return tl.abs(probabilities) <= tl.full([], threshold, probabilities.dtype)


@triton.jit(do_not_specialize=UNSPECIALIZED_ARGUMENTS)
def run_backward_pass(
    x_gradient: tl.tensor,
    y_gradient: tl.tensor | None,
    values: tl.tensor,
    x: tl.tensor,
    y: tl.tensor | None,
    geometry: tl.tensor,
    counters: tl.tensor,
    edges: tl.tensor,
    checkpoints: tl.tensor,
    adjoints: tl.tensor,
    n_slots: tl.int64,
    max_n: tl.tensor,
    max_m: tl.tensor,
    n_channels: tl.tensor,
    x_size: tl.int64,
    x_stride: tl.tensor,
    cost_unit: tl.float64,
    warp_penalty: tl.float64,
    time_penalty: tl.float64,
    METRIC: tl.constexpr,
    HARD: tl.constexpr,
) -> None:
    """Add the gradients in the series, skipping the tiles that no path goes through.

    If `METRIC` is "precomputed", `x_gradient` receives the expected alignment in the
    range of tiles that the strip's counters then hold. It may be `x` itself.
    """
    pair_index, rank = take_ticket(counters + BACKWARD, max_n)
    header = locate_pair(geometry, pair_index, max_n)
    pair = load_pair(header)
    strip_index = (pair.n - 1) // TILE - rank
    if strip_index < 0:
        return
    strip = load_strip(header, pair, strip_index)
    source = make_cost_source(
        x, y, pair, max_m, n_channels, x_size, x_stride,
        cost_unit, warp_penalty, time_penalty,
    )  # fmt: skip
    record = locate_counters(counters, pair_index, strip_index, max_n)
    first_slot = pair_index * n_slots + strip_index.to(tl.int64) * pair.strip_stride
    row_above = TILE * (first_slot - pair.strip_stride + 1)
    x_gradient += pair_index * x_size
    if y_gradient is not None:
        y_gradient += pair_index.to(tl.int64) * max_m * n_channels

    # A value that is not finite makes all of its pair's gradient NaN.
    lanes = tl.arange(0, TILE)
    to_left = tl.zeros([TILE], x.dtype.element_ty) * tl.load(values + pair_index)
    to_diagonal = tl.zeros_like(to_left)
    progress = tl.where(rank == 0, FINISHED, 0)
    first_tile, stop_tile = 0, 0
    for tile in range(strip.last_tile, strip.first_tile - 1, -1):
        indices = (first_slot + tile) * TILE + lanes
        # Progress grows as the tile's index falls.
        own_progress = FINISHED - 2 - tile
        progress = wait_for_progress(
            record + RECORD_SIZE + BACKWARD, progress, own_progress + 1
        )
        adjoint = tl.load(adjoints + indices, cache_modifier=".cg")
        inflow = tl.abs(adjoint) + tl.abs(to_left) + tl.abs(to_diagonal)
        if is_negligible(tl.sum(inflow)):
            to_left, to_diagonal = tl.zeros_like(to_left), tl.zeros_like(to_left)
        else:
            wavefront = Wavefront(
                load_weight(checkpoints, 2 * indices, lanes >= 0),
                load_weight(checkpoints, 2 * indices + 1, lanes >= 0),
            )
            edge = load_edge(edges + 2 * row_above, pair, strip, tile)
            costs = compute_tile_costs(source, pair, strip, tile, METRIC)
            transitions = run_tile_forward(
                costs, wavefront, edge, strip, source.warp_penalty, HARD
            )[2]
            alignment, to_left, to_diagonal, adjoint = run_tile_backward(
                transitions, to_left, to_diagonal, adjoint, strip
            )
            columns = tile * TILE + lanes
            tl.store(adjoints + row_above + columns, adjoint, columns < strip.edge_stop)
            if METRIC == "precomputed":
                store_tile(x_gradient, source.x_stride, alignment, strip, tile)
                for skipped in range(tile + 1, first_tile):
                    zeros = repeat_steps(tl.zeros_like(adjoint))
                    store_tile(x_gradient, source.x_stride, zeros, strip, skipped)
                first_tile, stop_tile = tile, tl.maximum(stop_tile, tile + 1)
            else:
                add_tile_gradients(
                    x_gradient, y_gradient, source, alignment, pair, strip, tile, METRIC
                )
        publish_progress(
            record + BACKWARD, tl.where(tile > strip.first_tile, own_progress, FINISHED)
        )
    tl.store(record + FIRST_TILE, first_tile)
    tl.store(record + STOP_TILE, stop_tile)

"""The kernel that turns lengths, a band, a slope and open ends into column ranges."""

import triton
import triton.language as tl

from sklearn_tsot._kernels.triton.geometry import (
    HEADER_SIZE,
    TILE,
    Pair,
    locate_pair,
)
from sklearn_tsot._kernels.triton.pipeline import RECORD_SIZE, locate_counters


@triton.jit
def compute_slope_range(distance: tl.tensor, slope: tl.tensor) -> tl.tuple:
    """Return how far a path can advance in y while it advances `distance` in x."""
    return distance / slope, tl.where(slope < float("inf"), distance * slope, slope)


@triton.jit
def compute_closed_range(
    i: tl.tensor, n: tl.tensor, m: tl.tensor, radius: tl.tensor, slope: tl.tensor
) -> tl.tuple:
    """Return the first and last column of row i, if both ends of a path are fixed.

    The bounds are on j (n - 1), which is i (m - 1) on the line between the corners.
    """
    center, corner = i * (m - 1), (n - 1) * (m - 1)
    longer = tl.maximum(n, m) - 1
    min_after_start, max_after_start = compute_slope_range(center, slope)
    min_before_end, max_before_end = compute_slope_range(corner - center, slope)
    low = tl.maximum(min_after_start, corner - max_before_end)
    high = tl.minimum(max_after_start, corner - min_before_end)
    # The band surrounds the single path of radius 0, which is always allowed.
    path_high = center + tl.floor((longer - (n <= m).to(tl.float64)) / 2)
    path_low = path_high - (longer - 1)
    low = tl.minimum(tl.maximum(low, path_low - radius * longer), path_low)
    high = tl.maximum(tl.minimum(high, path_high + radius * longer), path_high)
    span = tl.maximum(n - 1, 1)
    return tl.ceil(low / span), tl.where(n == 1, m - 1, tl.floor(high / span))


@triton.jit
def compute_open_range(i: tl.tensor, radius: tl.tensor, slope: tl.tensor) -> tl.tuple:
    """Return the first and last column of row i, all counted from the fixed end."""
    low, high = compute_slope_range(i, slope)
    return tl.ceil(tl.maximum(low, i - radius)), tl.floor(tl.minimum(high, i + radius))


@triton.jit
def load_series(
    indices: tl.tensor | None,
    lengths: tl.tensor | None,
    pair_index: tl.tensor,
    max_length: tl.tensor,
) -> tl.tuple:
    """Return the index and the length of a pair's series; both arrays are optional."""
    index = pair_index if indices is None else tl.load(indices + pair_index)
    return index, max_length if lengths is None else tl.load(lengths + index)


@triton.jit(
    do_not_specialize=[
        "max_n", "max_m", "row_overlap", "strip_overlap", "open_begin", "open_end"
    ]
)  # fmt: skip
def write_geometry(
    geometry: tl.tensor,
    counters: tl.tensor,
    x_indices: tl.tensor | None,
    y_indices: tl.tensor | None,
    x_lengths: tl.tensor | None,
    y_lengths: tl.tensor | None,
    max_n: tl.tensor,
    max_m: tl.tensor,
    row_overlap: tl.int64,
    strip_overlap: tl.int64,
    band: tl.float64,
    max_slope: tl.float64,
    open_begin: tl.tensor,
    open_end: tl.tensor,
) -> None:
    """Write the column ranges of one strip and its pair's header; zero its counters.

    `row_overlap` cells and `strip_overlap` tiles of a pair's buffers are divided among
    the strides between its rows and between its strips.
    """
    program, n_strips = tl.program_id(0), tl.cdiv(max_n, TILE)
    pair_index, strip_index = program // n_strips, program % n_strips
    fields = tl.arange(0, RECORD_SIZE)
    tl.store(locate_counters(counters, pair_index, strip_index, max_n) + fields, 0)
    if program == 0:
        tl.store(counters + fields, 0)

    x_index, x_length = load_series(x_indices, x_lengths, pair_index, max_n)
    y_index, y_length = load_series(y_indices, y_lengths, pair_index, max_m)
    n = tl.minimum(tl.maximum(x_length, 1), max_n).to(tl.int32)
    m = tl.minimum(tl.maximum(y_length, 1), max_m).to(tl.int32)
    header = locate_pair(geometry, pair_index, max_n)
    is_open = (open_begin | open_end) != 0
    if strip_index == 0:
        row_stride = row_overlap // tl.maximum(n - 1, 1)
        strip_stride = strip_overlap // tl.maximum((n - 1) // TILE, 1)
        pair = Pair(
            x_index,
            y_index,
            (n == x_length) & (m == y_length),
            n,
            m,
            open_begin * (m - 1),
            (1 - open_end) * (m - 1),
            open_begin * (m - n),
            tl.maximum(tl.where(is_open, m, n) - 1, 1),
            tl.minimum(row_stride, max_m),
            strip_stride,
        )
        for k in tl.static_range(HEADER_SIZE):
            tl.store(header + k, pair[k])

    # float64 holds the products of two lengths exactly.
    rows = strip_index * TILE + tl.arange(0, TILE)
    i = tl.minimum(rows, n - 1).to(tl.float64)
    n_rows, n_columns = n.to(tl.float64), m.to(tl.float64)
    band, slope = tl.full([], band, tl.float64), tl.full([], max_slope, tl.float64)
    fraction = tl.floor(band * tl.minimum(n_rows, n_columns) + 1e-9)
    radius = tl.minimum(tl.where(band < 1, fraction, band), n_rows + n_columns)
    if open_begin != 0:
        low, high = compute_open_range(n_rows - 1 - i, radius, slope)
        first, last = n_columns - 1 - high, n_columns - 1 - low
    elif open_end != 0:
        first, last = compute_open_range(i, radius, slope)
    else:
        first, last = compute_closed_range(i, n_rows, n_columns, radius, slope)
    ranges = header + HEADER_SIZE + 2 * rows
    tl.store(ranges, tl.minimum(tl.maximum(first, 0), n_columns), rows < n)
    tl.store(ranges + 1, tl.minimum(tl.maximum(last + 1, 0), n_columns), rows < n)

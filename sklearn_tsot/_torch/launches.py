"""Allocate the buffers of the Triton kernels, and launch them on one group of pairs."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from sklearn_tsot._dtw.params import DTWParams
from sklearn_tsot._kernels.triton import geometry, pipeline
from sklearn_tsot._kernels.triton.constraints import write_geometry
from sklearn_tsot._kernels.triton.costs import write_cost_matrices
from sklearn_tsot._kernels.triton.gradients import write_gradient
from sklearn_tsot._kernels.triton.passes import run_backward_pass, run_forward_pass

TILE = geometry.TILE.value
HEADER_SIZE, RECORD_SIZE = geometry.HEADER_SIZE.value, pipeline.RECORD_SIZE.value
# The costs that a warp computes at once, and the channels of a block of a gradient.
COST_ROWS, COST_COLUMNS = 8, 128
MIN_CHANNEL_BLOCK, MAX_CHANNEL_BLOCK = 16, 64
# Fused multiply-add is not the default in every release of Triton.
FUSION = {"enable_fp_fusion": True}
ONE_WARP = {"num_warps": 1, **FUSION}
# The numbers for each lane of a tile in the buffers: edges, checkpoints and adjoints.
SLOT_SIZES = (2, 4, 1)
# A slope times a step count that should be an integer must not round below it.
SLOPE_TOLERANCE = 1e-12


def divide_up(numerator: int, denominator: int) -> int:
    """Return the quotient, rounded up."""
    return -(-numerator // denominator)


class Layout(NamedTuple):
    """The sizes of one pair's buffers, which suffice for any lengths up to n and m.

    Consecutive rows need separate storage only for the columns that they share.
    `row_overlap` bounds the total of those, and `strip_overlap` that of shared tiles.
    """

    n: int
    m: int
    row_overlap: int
    strip_overlap: int

    @classmethod
    def from_band(cls, n: int, m: int, band: float, with_gradient: bool) -> "Layout":
        """Return the layout. For values alone, each strip overwrites the last."""
        radius = math.ceil(band * min(n, m) if band < 1 else min(band, n + m))
        band_cells, n_strips = 2 * radius * max(n, m), divide_up(n, TILE)
        row_overlap = min(band_cells + n, (n - 1) * m)
        strip_overlap = min(
            band_cells // TILE**2 + 3 * n_strips,
            (n_strips - 1) * (divide_up(m, TILE) + 1),
        )
        return cls(n, m, row_overlap, strip_overlap * with_gradient)

    @property
    def n_strips(self) -> int:
        """The number of programs that a pair takes in each pass."""
        return divide_up(self.n, TILE)

    @property
    def n_slots(self) -> int:
        """The number of tiles in the buffers of the two passes."""
        return self.strip_overlap + divide_up(self.m, TILE) + 1

    @property
    def matrix_size(self) -> int:
        """The number of cells in the cost buffer."""
        return self.row_overlap + self.m

    @property
    def workspace_size(self) -> int:
        """A bound on the numbers in all buffers but that of the costs."""
        return HEADER_SIZE + 3 * self.n + sum(SLOT_SIZES) * TILE * self.n_slots


class PairGroup:
    """Pairs that go through the kernels together. No method waits for the device.

    `indices` and `lengths` hold a tensor or None for each of x and y. Without indices,
    pair k compares the series k of both.
    """

    def __init__(
        self,
        n_pairs: int,
        layout: Layout,
        dtw_params: DTWParams,
        device: torch.device,
        lengths: tuple[Tensor | None, Tensor | None] = (None, None),
        indices: tuple[Tensor | None, Tensor | None] = (None, None),
    ):
        self.n_pairs, self.layout, self.dtw_params = n_pairs, layout, dtw_params
        self.n_programs = n_pairs * layout.n_strips
        self.geometry, self.counters = (
            torch.empty(shape, dtype=torch.int32, device=device)
            for shape in [
                (n_pairs, HEADER_SIZE + 2 * layout.n),
                (1 + self.n_programs, RECORD_SIZE),
            ]
        )
        write_geometry[(self.n_programs,)](
            self.geometry, self.counters, *indices, *lengths, *layout,
            dtw_params.band, dtw_params.max_slope * (1 + SLOPE_TOLERANCE),
            int(dtw_params.open_begin), int(dtw_params.open_end),
            **ONE_WARP,
        )  # fmt: skip

    def compute_costs(self, x: Tensor, y: Tensor) -> Tensor:
        """Return the cost buffer, of shape (n_pairs, matrix_size)."""
        n, m, row_overlap, _ = self.layout
        costs = x.new_empty(self.n_pairs, self.layout.matrix_size)
        n_splits = divide_up((row_overlap + m) // n, COST_COLUMNS)
        write_cost_matrices[(self.n_pairs * divide_up(n, COST_ROWS) * n_splits,)](
            costs, x, transpose(y), self.geometry, costs.shape[1], n, m, x.shape[2],
            n_splits, self.dtw_params.metric, COST_ROWS, COST_COLUMNS, **ONE_WARP,
        )  # fmt: skip
        return costs

    def run_passes(
        self, x: Tensor, y: Tensor | None, values: Tensor, gradients: list[Tensor]
    ) -> None:
        """Write the values, and add the gradients in x, or in x and y, if given.

        `x` and `y` are series as `transpose` returns them. Without `y`, `x` is dense
        cost matrices, or the result of `compute_costs`.
        """
        layout, dtw_params = self.layout, self.dtw_params
        n_lanes = self.n_pairs * layout.n_slots * TILE
        sizes = SLOT_SIZES if gradients else SLOT_SIZES[:1]
        buffers = [x.new_empty(size * n_lanes) for size in sizes]
        arguments = (
            values, x, y, self.geometry, self.counters, *fill_with_none(buffers, 3),
            layout.n_slots, layout.n, layout.m, 1 if y is None else x.shape[1],
            x.numel() // len(x), x.shape[2] if x.ndim == 3 else 0,
            dtw_params.gamma * math.log(2) or 1.0,
            dtw_params.warp_penalty, dtw_params.time_penalty,
            "precomputed" if y is None else dtw_params.metric, dtw_params.gamma == 0,
        )  # fmt: skip
        run_forward_pass[(self.n_programs,)](*arguments, **ONE_WARP)
        if gradients:
            outputs = fill_with_none(gradients, 2)
            run_backward_pass[(self.n_programs,)](*outputs, *arguments, **ONE_WARP)

    def write_gradients(
        self, x: Tensor, y: Tensor, alignments: Tensor, gradients: list[Tensor]
    ) -> None:
        """Write the gradients, from a cost buffer that the backward pass overwrote."""
        n_channels, metric = x.shape[2], self.dtw_params.metric
        # Under "cityblock", a block holds a difference for each cell and channel.
        is_narrow = n_channels <= MIN_CHANNEL_BLOCK or metric == "cityblock"
        channel_block = MIN_CHANNEL_BLOCK if is_narrow else MAX_CHANNEL_BLOCK
        for side, gradient in enumerate(gradients):
            series, partner = (y, x) if side else (x, y)
            n_blocks = self.n_pairs * divide_up(series.shape[1], TILE)
            write_gradient[n_blocks, divide_up(n_channels, channel_block)](
                gradient, series, partner, alignments, self.geometry, self.counters,
                alignments.shape[1], self.layout.n, self.layout.m, n_channels,
                side == 0, metric, channel_block, **FUSION,
            )  # fmt: skip


def transpose(series: Tensor) -> Tensor:
    """Return contiguous series with the memory order (n_series, n_channels, length)."""
    return series.mT.contiguous()


def fill_with_none(tensors: list[Tensor], count: int) -> list[Tensor | None]:
    """Return `count` arguments for a kernel, which skips the outputs that are None."""
    return [*tensors, *[None] * (count - len(tensors))]

"""The only caller of the soft-DTW kernel's recursion. Series must have no gaps.

The metric is "sqeuclidean", "cityblock" or "precomputed"; `costs.dispatch` has the same
functions for any metric. No self term is subtracted here. Outputs with one entry per
step are concatenated in the order of the pairs. A pair without any path has the value
inf and zero gradients.
"""

import math
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import numpy as np

from sklearn_tsot._dtw.batch import Pairs, RaggedBatch, make_range_error
from sklearn_tsot._dtw.costs.precomputed import replace_infinite_costs
from sklearn_tsot._dtw.params import DTWParams
from sklearn_tsot._input.arrays import compute_offsets
from sklearn_tsot._kernels import variants
from sklearn_tsot._kernels.dtw import speed_limit
from sklearn_tsot._utils.memory import MIB, get_working_memory, guard_memory
from sklearn_tsot._utils.threads import get_max_threads
from sklearn_tsot._utils.typing import FloatArray, IndexArray

# Above this size, recomputing from checkpoints is faster than a transition table that
# exceeds the cache.
MAX_TABLE_BYTES = 16 * MIB
# A slow match pays for each step that it adds, so its penalty need only break ties; a
# fast match avoids steps. What either gains from a baseline offset grows with the
# costs, so those are weighted. The values were tuned on patterns at known speeds.
STRETCH_PENALTY, COMPRESSION_PENALTY, WARP_WEIGHT = 0.003, 0.4, 2.5


class Gradients(NamedTuple):
    """Each pair's value, and one row per step; None where it was not requested."""

    values: FloatArray
    x_gradients: FloatArray
    y_gradients: FloatArray | None = None
    masses: FloatArray | None = None  # the row sums of the expected alignment E[i, j]
    moments: FloatArray | None = None  # the row sums of j * E[i, j]


def _select_dtype_and_gamma(
    X: RaggedBatch, Y: RaggedBatch, dtw_params: DTWParams
) -> tuple[type[np.floating], float]:
    """Return a dtype and gamma under which no cost, or cost / gamma, overflows."""
    max_abs, gamma = max(X.max_abs, Y.max_abs), dtw_params.gamma
    n_steps = X.max_length + Y.max_length
    is_squared = dtw_params.metric == "sqeuclidean"
    max_term = 4 * max_abs * max_abs if is_squared else 2 * max_abs
    max_distance = max_term * X.n_channels * n_steps
    max_penalty = dtw_params.compute_max_penalty(X.max_length) * n_steps
    max_path_cost = max_distance + max_penalty
    if X.dtype == Y.dtype == np.float32:
        unit = gamma or 1.0
        is_in_range = max_distance > 1e-20 and max_path_cost < 1e36 * min(unit, 1)
        if is_in_range and 1e-30 < unit < 1e30:
            return np.float32, gamma
    underflows = is_squared and 0 < max_abs < 1e-153 and gamma < 1e-290
    if underflows or not max_distance < 5e306:
        raise make_range_error(max_abs)
    if not max_penalty < 5e306:
        raise ValueError("warp_penalty or time_penalty is so large that it overflows.")
    # At this floor, the smoothing is still far below the rounding error of any cost.
    return np.float64, gamma and max(gamma, 1e-307 * max_path_cost, 1e-307)


class _KernelInputs:
    """Pairs in the kernel's dtype and order, and the conversion of its results.

    The pairs are sorted by decreasing lengths, so that similar shapes share a vector
    and threads finish on short pairs. `batch.pyi` lists what the kernel reads.
    """

    def __init__(self, pairs: Pairs, dtw_params: DTWParams, is_sorted: bool = False):
        X, Y, rows, columns = pairs
        self.max_finite_cost = math.inf
        if dtw_params.metric == "precomputed" and math.isinf(X.max_abs):
            X, self.max_finite_cost = replace_infinite_costs(pairs, dtw_params)
        self.order = None
        if not (is_sorted or (X.equal_lengths and Y.equal_lengths)):
            self.order = np.lexsort((-Y.lengths[columns], -X.lengths[rows]))
        self.dtype, self.gamma = _select_dtype_and_gamma(X, Y, dtw_params)
        self.x, self.y = self._make_operand(X, rows), self._make_operand(Y, columns)
        self.has_nan = X.has_partial_steps or Y.has_partial_steps
        self.dtw_params, self.get_max_threads = dtw_params, get_max_threads
        self.kernel = variants.kernels[self.x[0].itemsize]
        self.values = np.empty(len(rows))

    def _make_operand(self, series: RaggedBatch, indices: IndexArray) -> tuple:
        steps = series.steps.astype(self.dtype, copy=False)
        # NumPy 1's default integer has 32 bits on Windows.
        indices = self.sort(indices.astype(np.intp, copy=False))
        return steps, series.offsets, indices, series.positions

    def sort(self, per_pair: np.ndarray) -> np.ndarray:
        """Return an array with one entry per pair in the kernel's order."""
        return per_pair if self.order is None else per_pair[self.order]

    def restore_infinities(self, costs: FloatArray) -> FloatArray:
        """Set the accumulated costs that include an infinite cost to inf, in place."""
        if self.max_finite_cost < math.inf:
            costs[costs > self.max_finite_cost] = np.inf
        return costs

    def collect_values(self) -> FloatArray:
        """Return the values that the kernel wrote, in the original order."""
        values, gamma = self.values, self.dtw_params.gamma
        if gamma > 1e290 and not (values > -np.inf).all():
            raise ValueError(
                f"gamma={gamma} is so large that soft-DTW overflows float64."
            )
        if gamma != self.gamma and self.dtw_params.is_distance:
            # Only ties between zero-cost paths are negative, in proportion to gamma.
            values[values < 0] *= gamma / self.gamma
        if self.order is not None:
            values[self.order] = values.copy()
        return self.restore_infinities(values)


def _compute_output_offsets(series: RaggedBatch, indices: IndexArray) -> IndexArray:
    """Return the offsets of the series at `indices`, if they were concatenated."""
    if series.equal_lengths:
        length = series.max_length
        return np.arange(0, (len(indices) + 1) * length, length, dtype=np.intp)
    return compute_offsets(series.lengths[indices])


def _get_max_table_bytes() -> int:
    return min(MAX_TABLE_BYTES, get_working_memory())


def _guard_checkpoint_memory(pairs: Pairs, band: float) -> AbstractContextManager:
    """Guard a backward pass, which stores 2 * sqrt(2 * n_diagonals) diagonals."""
    n, m = pairs.X.max_length, pairs.Y.max_length
    width = min(n, m, 2 * (band * min(n, m) if band < 1 else band) + 2)
    if (n_bytes := 32 * width * math.sqrt(2 * (n + m))) < MIB:
        return nullcontext()
    return guard_memory(
        n_bytes,
        f"Aligning series of {n:,} and {m:,} steps",
        "Set a narrower band, or shorten the series.",
    )


def compute_values(
    pairs: Pairs,
    dtw_params: DTWParams,
    cutoffs: FloatArray | None = None,
    *,
    is_sorted: bool = False,
) -> FloatArray:
    """Return each pair's soft-DTW value.

    `cutoffs` require gamma=0 and non-negative costs. A value above its cutoff may be
    replaced by any other value above it. `is_sorted` skips sorting the pairs.
    """
    inputs = _KernelInputs(pairs, dtw_params, is_sorted)
    if cutoffs is not None:
        cutoffs = inputs.sort(cutoffs)
    inputs.kernel.compute_values(inputs, inputs.values, cutoffs)
    return inputs.collect_values()


def compute_gradients(
    pairs: Pairs,
    dtw_params: DTWParams,
    *,
    with_y_gradients: bool = False,
    with_masses: bool = False,
    with_moments: bool = False,
    corridor: tuple[IndexArray, int] | None = None,
) -> Gradients:
    """Return each pair's value and gradient in x, and the requested other fields.

    `with_y_gradients` requires series without NaN. `corridor` restricts the paths: it
    is the center column of each row, and the number of cells on each diagonal.
    """
    X, Y, rows, columns = pairs
    inputs = _KernelInputs(pairs, dtw_params)
    x_offsets = _compute_output_offsets(X, rows)
    x_gradients = np.empty((x_offsets[-1], X.n_channels), inputs.dtype)
    y_offsets = y_gradients = masses = moments = None
    if with_y_gradients:
        y_offsets = _compute_output_offsets(Y, columns)
        y_gradients = np.empty((y_offsets[-1], Y.n_channels), inputs.dtype)
    if with_masses or with_moments:
        masses = np.empty(len(x_gradients), inputs.dtype)
    if with_moments:
        moments = np.empty(len(x_gradients), inputs.dtype)
    with _guard_checkpoint_memory(pairs, dtw_params.band):
        inputs.kernel.compute_gradients(
            inputs,
            inputs.values,
            _get_max_table_bytes(),
            inputs.sort(x_offsets),
            x_gradients,
            None if y_offsets is None else inputs.sort(y_offsets),
            y_gradients,
            masses,
            moments,
            *(corridor or (None, 0)),
        )
    outputs: list = [x_gradients, y_gradients, masses, moments]
    if (dtype := np.promote_types(X.dtype, Y.dtype)) != x_gradients.dtype:
        outputs = [None if array is None else array.astype(dtype) for array in outputs]
    return Gradients(inputs.collect_values(), *outputs)


def compute_alignment(
    pair: Pairs, dtw_params: DTWParams, first_columns: IndexArray, width: int
) -> tuple[FloatArray, FloatArray]:
    """Return one pair's value, and `width` columns of each row of its alignment.

    Row i starts at column ``first_columns[i]``. These strips must cover the band.
    """
    inputs = _KernelInputs(pair, dtw_params)
    strip = np.zeros((len(first_columns), width), inputs.dtype)
    row_offsets = np.arange(len(strip), dtype=np.intp) * width - first_columns
    inputs.kernel.compute_alignment(
        inputs, inputs.values, _get_max_table_bytes(), row_offsets, strip.reshape(-1)
    )
    return inputs.collect_values(), strip


def compute_paths(pairs: Pairs, dtw_params: DTWParams) -> tuple[FloatArray, IndexArray]:
    """Return each pair's hard-DTW value, and its optimal path in n + m entries.

    Entry i + j is i if the path contains the cell (i, j). The other entries are -1.
    """
    X, Y, rows, columns = pairs
    inputs = _KernelInputs(pairs, dtw_params.hard)
    offsets = _compute_output_offsets(X, rows) + _compute_output_offsets(Y, columns)
    paths = np.full(offsets[-1], -1, dtype=np.intp)
    with _guard_checkpoint_memory(pairs, dtw_params.band):
        inputs.kernel.compute_paths(
            inputs, inputs.values, _get_max_table_bytes(), inputs.sort(offsets), paths
        )
    return inputs.collect_values(), paths


def compute_subsequence_costs(
    pairs: Pairs, dtw_params: DTWParams, *, open_begin: bool
) -> FloatArray:
    """Return, for each step of y, the hard DTW of the best path that ends there.

    With `open_begin`, a path may start at any step of y. There must be no band or
    slope limit.
    """
    inputs = _KernelInputs(pairs, dtw_params.hard._replace(open_begin=open_begin))
    offsets = _compute_output_offsets(pairs.Y, pairs.columns)
    costs = np.empty(offsets[-1], inputs.dtype)
    inputs.kernel.compute_subsequence_costs(
        inputs, inputs.values, inputs.sort(offsets), costs
    )
    return inputs.restore_infinities(costs.astype(np.float64, copy=False))


def compute_speed_limited_costs(
    pairs: Pairs, dtw_params: DTWParams, *, open_begin: bool
) -> FloatArray:
    """Like `compute_subsequence_costs`, with y at a third to twice the speed of x.

    `warp_penalty` is the unit of the penalties for another speed than that of x.
    """
    X, Y, rows, columns = pairs
    penalties = {
        "stretch": STRETCH_PENALTY * dtw_params.warp_penalty,
        "compression": COMPRESSION_PENALTY * dtw_params.warp_penalty,
        "weight": WARP_WEIGHT,
    }
    last_rows = [
        speed_limit.compute_last_row(
            X[row].astype(np.float64, copy=False),
            np.ascontiguousarray(Y[column].T, np.float64),
            str(dtw_params.metric),
            penalties,
            open_begin,
        )
        for row, column in zip(rows, columns, strict=True)
    ]
    return np.concatenate(last_rows)


def compute_band_radius(band: float, length: int) -> int:
    """Return a band's radius in steps of the shorter series, as the kernel does."""
    return int(band * length + 1e-9 if band < 1 else min(band, length))


def compute_keogh_bounds(
    queries: FloatArray, lower: FloatArray, upper: FloatArray
) -> FloatArray:
    """Return LB_Keogh for each query and each envelope.

    `lower` and `upper` have the shape (n_tiles, n_values, n_series_per_tile).
    """
    bounds = np.zeros((len(queries), len(lower) * lower.shape[2]), queries.dtype)
    variants.kernels[queries.itemsize].add_keogh_bounds(queries, lower, upper, bounds)
    return bounds


def compute_sliding_bounds(
    steps: FloatArray, lower: FloatArray, upper: FloatArray
) -> FloatArray:
    """Return LB_Keogh for each z-normalized window of `steps`, against one envelope."""
    bounds = np.zeros(len(steps) - len(lower) + 1)
    arrays = map(np.ascontiguousarray, (steps, lower, upper))
    variants.kernels[bounds.itemsize].add_sliding_keogh_bounds(*arrays, bounds)
    return bounds

"""The Triton backend: splits the work into groups of pairs that fit in memory."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from sklearn_tsot._dtw.params import DTWParams
from sklearn_tsot._torch.launches import (
    Layout,
    PairGroup,
    divide_up,
    transpose,
)
from sklearn_tsot._torch.padded import PaddedBatch
from sklearn_tsot._utils.memory import get_working_memory

# Up to here the passes compute the costs. Beyond, separate kernels are faster, because
# they reuse each loaded value and do not wait for the recursion.
MAX_FUSED_CHANNELS = 4
# A pair whose cost buffer would take more of the device's memory does without one.
MAX_BUFFER_FRACTION = 1 / 8
# Outside these values of gamma, a plausible cost over gamma leaves the dtype's range.
FLOAT32_GAMMAS, MIN_GAMMA = (1e-15, 1e15), 1e-150


def prepare_inputs(
    x: PaddedBatch, y: PaddedBatch, dtw_params: DTWParams
) -> tuple[PaddedBatch, PaddedBatch, DTWParams]:
    """Return contiguous batches, and a gamma that their dtype can represent."""
    gamma, dtype = dtw_params.gamma, x.values.dtype
    if gamma and not FLOAT32_GAMMAS[0] < gamma < FLOAT32_GAMMAS[1]:
        dtype = torch.float64
        dtw_params = dtw_params._replace(gamma=max(gamma, MIN_GAMMA))
    x, y = (
        PaddedBatch(values.to(dtype).contiguous(), lengths).move_lengths()
        for values, lengths in (x, y)
    )
    return x, y, dtw_params


def split_evenly(count: int, item_bytes: int) -> Iterator[slice]:
    """Yield the fewest slices whose items fit in the working memory, or are single."""
    n_slices = divide_up(count, max(get_working_memory() // item_bytes, 1))
    size = divide_up(count, n_slices)
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def should_buffer_costs(series: Tensor, layout: Layout) -> bool:
    """Return whether to compute the costs before the passes."""
    if series.shape[2] <= MAX_FUSED_CHANNELS:
        return False
    n_bytes = layout.matrix_size * series.element_size()
    if n_bytes <= get_working_memory():
        return True
    if not series.is_cuda:
        return False
    capacity = torch.cuda.get_device_properties(series.device).total_memory
    return n_bytes <= MAX_BUFFER_FRACTION * capacity


def run_pairs(
    x: PaddedBatch, y: PaddedBatch, dtw_params: DTWParams, n_gradients: int
) -> tuple[Tensor, list[Tensor]]:
    """Return soft-DTW itself, and its gradients in the first `n_gradients` inputs."""
    is_precomputed = dtw_params.metric == "precomputed"
    (n_pairs, n, _), m = x.values.shape, y.values.shape[1]
    layout = Layout.from_band(n, m, dtw_params.band, n_gradients > 0)
    is_buffered = not is_precomputed and should_buffer_costs(x.values, layout)
    pair_size = layout.workspace_size + is_buffered * layout.matrix_size

    allocate = torch.empty_like if is_buffered else torch.zeros_like
    gradients = [allocate(batch.values) for batch in (x, y)[:n_gradients]]
    values = x.values.new_empty(n_pairs)
    for part in split_evenly(n_pairs, pair_size * values.element_size()):
        inputs: list = [x.values, y.values, x.lengths, y.lengths, values, *gradients]
        if part.stop - part.start < n_pairs:
            inputs = [None if tensor is None else tensor[part] for tensor in inputs]
        first, second, x_lengths, y_lengths, part_values, *outputs = inputs
        lengths = x_lengths, y_lengths
        group = PairGroup(len(first), layout, dtw_params, values.device, lengths)
        if is_precomputed:
            group.run_passes(first, None, part_values, outputs)
        elif is_buffered:
            cells = group.compute_costs(first, second)
            group.run_passes(cells, None, part_values, [cells] if outputs else [])
            group.write_gradients(first, second, cells, outputs)
            del cells  # before the next group allocates its own
        else:
            group.run_passes(transpose(first), transpose(second), part_values, outputs)
    return values, gradients


def compute_derivatives(
    x: PaddedBatch, y: PaddedBatch, dtw_params: DTWParams, n_gradients: int
) -> tuple[Tensor, list[Tensor]]:
    """Return each pair's value, and its gradients in the first `n_gradients` inputs."""
    dtype = x.values.dtype
    x, y, dtw_params = prepare_inputs(x, y, dtw_params)
    with torch.cuda.device_of(x.values):
        values, gradients = run_pairs(x, y, dtw_params, n_gradients)
        if dtw_params.has_self_terms:
            for side, batch in enumerate([x, y]):
                # The series is both arguments, which doubles the gradient of a half.
                n_own = int(side < n_gradients)
                terms, own = run_pairs(batch, batch, dtw_params, n_own)
                values.sub_(terms, alpha=0.5)
                if own:
                    gradients[side] -= own[0]
            values.clamp_(min=0)
    return values.to(dtype), [gradient.to(dtype) for gradient in gradients]


def run_all_pairs(
    x: PaddedBatch, y: PaddedBatch, dtw_params: DTWParams, is_symmetric: bool
) -> Tensor:
    """Return soft-DTW itself for all pairs, with no buffer of costs."""
    (n_rows, n, _), (n_columns, m, _) = x.values.shape, y.values.shape
    layout = Layout.from_band(n, m, dtw_params.band, with_gradient=False)
    matrix, device = x.values.new_empty(n_rows, n_columns), x.values.device
    series, lengths = (transpose(x.values), transpose(y.values)), (x.lengths, y.lengths)
    row_bytes = n_columns * layout.workspace_size * matrix.element_size()
    for part in split_evenly(n_rows, row_bytes):
        # For two different sets, the triangle is so large that it covers the matrix.
        offset = part.start if is_symmetric else n_columns
        shape = part.stop - part.start, n_columns
        i, j = torch.tril_indices(*shape, offset, device=device)
        i, values = i + part.start, matrix.new_empty(len(i))
        group = PairGroup(len(i), layout, dtw_params, device, lengths, (i, j))
        group.run_passes(*series, values, [])
        matrix[i, j] = values
        if is_symmetric:
            matrix[j, i] = values
    return matrix


def compute_pairwise_matrix(
    x: PaddedBatch, y: PaddedBatch | None, dtw_params: DTWParams
) -> Tensor:
    """Return the values of each series of x with each of y, or of x if y is None."""
    dtype, is_symmetric = x.values.dtype, y is None
    x, y, dtw_params = prepare_inputs(x, x if y is None else y, dtw_params)
    with torch.cuda.device_of(x.values):
        matrix = run_all_pairs(x, y, dtw_params, is_symmetric)
        if not dtw_params.has_self_terms:
            return matrix.to(dtype)
        if is_symmetric:
            x_terms = y_terms = matrix.diagonal().clone()
        else:
            x_terms, y_terms = (run_pairs(z, z, dtw_params, 0)[0] for z in (x, y))
    for part in split_evenly(len(matrix), y_terms.nbytes):
        matrix[part].sub_(x_terms[part, None] + y_terms, alpha=0.5)
    return matrix.clamp_(min=0).to(dtype)


def compute_cost_matrices(x: Tensor, y: Tensor, metric: str) -> Tensor:
    """Return the costs of all steps of each pair; NaN where a value is not finite."""
    (n_pairs, n, _), m = x.shape, y.shape[1]
    layout = Layout.from_band(n, m, math.inf, with_gradient=False)
    with torch.cuda.device_of(x):
        group = PairGroup(n_pairs, layout, DTWParams(0.0, metric=metric), x.device)
        return group.compute_costs(x.contiguous(), y).view(n_pairs, n, m)

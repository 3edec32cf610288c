"""Values, pairwise matrices and alignments under any metric, from the operators."""

import functools
import itertools

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual
from torch.utils.checkpoint import checkpoint

from sklearn_tsot._torch.costs import (
    attach_costs,
    call_cost_function,
    compute_directions,
)
from sklearn_tsot._torch.ops import (
    run_cost_matrices,
    run_pairwise_soft_dtw,
    run_soft_dtw,
)
from sklearn_tsot._torch.options import Options
from sklearn_tsot._torch.padded import PaddedBatch
from sklearn_tsot._utils.memory import get_working_memory


def reduce_metric(
    x: PaddedBatch, y: PaddedBatch, options: Options
) -> tuple[PaddedBatch, PaddedBatch, str]:
    """Return equivalent inputs under a metric that the operators take."""
    if callable(options.metric):
        return *call_cost_function(options.metric, x, y), "precomputed"
    if options.metric == "cosine":
        return compute_directions(x), compute_directions(y), "sqeuclidean"
    return x, y, options.metric


def count_steps(batch: PaddedBatch) -> Tensor:
    """Return the length of each series, on the device of the values."""
    values, lengths = batch.move_lengths()
    if lengths is None:
        return torch.full(values.shape[:1], values.shape[1], device=values.device)
    return lengths


def reject_forward_mode(*batches: PaddedBatch) -> None:
    """Raise an error where an operator would silently give a derivative of zero."""
    if any(unpack_dual(batch.values).tangent is not None for batch in batches):
        raise NotImplementedError("Soft-DTW has no forward-mode derivative here.")


def run_paired(x: PaddedBatch, y: PaddedBatch, options: Options) -> Tensor:
    """Return each pair's value, and compute the gradients that autograd will need."""
    x, y, metric = reduce_metric(x, y, options)
    reject_forward_mode(x, y)
    n_gradients = 2 if y.values.requires_grad else int(x.values.requires_grad)
    return run_soft_dtw(
        x.values, y.values, x.lengths, y.lengths, options.numeric_params,
        options.divergence and metric != "precomputed", metric, options.backend,
        n_gradients * torch.is_grad_enabled(),
    )[0]  # fmt: skip


def compute_values(x: PaddedBatch, y: PaddedBatch, options: Options) -> Tensor:
    """Return the value of each series of x with its partner in y."""
    values = run_paired(x, y, options)
    if options.divergence and callable(options.metric):
        values = values - (run_paired(x, x, options) + run_paired(y, y, options)) / 2
    return values / (count_steps(x) + count_steps(y)) if options.normalize else values


def compute_block(x: PaddedBatch, y: PaddedBatch, options: Options) -> Tensor:
    """Return a pairwise matrix through copies of both series for each pair."""
    n_rows, n_columns = len(x.values), len(y.values)
    x = x.apply(lambda tensor: tensor.repeat_interleave(n_columns, dim=0))
    y = y.apply(lambda tensor: torch.cat([tensor] * n_rows))
    return run_paired(x, y, options).view(n_rows, n_columns)


def split_batch(batch: PaddedBatch, size: int) -> list[PaddedBatch]:
    """Return a batch in parts of at most `size` series."""
    parts = batch.values.split(size)
    lengths = (
        itertools.repeat(None) if batch.lengths is None else batch.lengths.split(size)
    )
    return list(map(PaddedBatch, parts, lengths))


def compute_matrix_in_blocks(
    x: PaddedBatch, y: PaddedBatch, options: Options
) -> Tensor:
    """Return a differentiable pairwise matrix, which autograd recomputes by block."""
    (_, n, n_channels), m = x.values.shape, y.values.shape[1]
    # A pair has its series or costs, their gradient, and the scaled gradient.
    pair_size = 3 * ((n + m) * n_channels + n * m * callable(options.metric))
    n_pairs = max(get_working_memory() // (pair_size * x.values.element_size()), 1)
    n_columns = min(n_pairs, len(y.values))
    plain = options._replace(divergence=False, normalize=False)
    compute = functools.partial(checkpoint, compute_block, use_reentrant=False)
    matrix = torch.cat(
        [
            torch.cat(
                [
                    compute(rows, columns, plain)
                    for columns in split_batch(y, n_columns)
                ],
                1,
            )
            for rows in split_batch(x, n_pairs // n_columns)
        ]
    )
    if not options.divergence:
        return matrix
    x_terms, y_terms = (
        torch.cat(
            [run_paired(part, part, plain) for part in split_batch(batch, n_pairs)]
        )
        for batch in (x, y)
    )
    matrix = matrix - (x_terms[:, None] + y_terms) / 2
    return matrix if callable(options.metric) else matrix.clamp(min=0)


def compute_pairwise_matrix(
    x: PaddedBatch, y: PaddedBatch, options: Options, *, is_symmetric: bool
) -> Tensor:
    """Return the value of each series of x with each series of y."""
    needs_gradient = x.values.requires_grad or y.values.requires_grad
    if callable(options.metric) or (needs_gradient and torch.is_grad_enabled()):
        matrix = compute_matrix_in_blocks(x, y, options)
    else:
        x, y, metric = reduce_metric(x, y, options)
        reject_forward_mode(x, y)
        matrix = run_pairwise_soft_dtw(
            x.values, None if is_symmetric else y.values, x.lengths, y.lengths,
            options.numeric_params, options.divergence, metric, options.backend,
        )  # fmt: skip
    if options.normalize:
        return matrix / (count_steps(x)[:, None] + count_steps(y))
    return matrix


@torch.no_grad()
def compute_alignments(x: PaddedBatch, y: PaddedBatch, options: Options) -> Tensor:
    """Return the expected alignments, which are the gradient in the costs."""
    x, y, metric = reduce_metric(x, y, options)
    if metric != "precomputed":
        costs = run_cost_matrices(x.values, y.values, metric, options.backend)
        x, y = attach_costs(costs, x, y)
    alignments = run_soft_dtw(
        x.values, y.values, x.lengths, y.lengths, options.numeric_params,
        False, "precomputed", options.backend, 1,
    )[1]  # fmt: skip
    # Rounding can take a probability just out of its range.
    return alignments.clamp_(0, 1)

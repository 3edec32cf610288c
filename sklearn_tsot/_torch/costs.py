"""The metrics that autograd differentiates: cosine, and a user's function."""

import itertools
import math
from collections.abc import Callable

import torch
from torch import Tensor

from sklearn_tsot._torch.inputs import check_tensor
from sklearn_tsot._torch.padded import PaddedBatch, make_cost_partner


def compute_directions(batch: PaddedBatch) -> PaddedBatch:
    """Return steps whose squared distance is one minus the cosine of the batch's steps.

    A step of zeros points along a channel of its own.
    """
    steps = batch.replace_padding()
    # After this division, the squares in the norm neither vanish nor overflow.
    max_abs = steps.detach().abs().amax(2, keepdim=True)
    is_zero = max_abs == 0
    scaled = torch.cat([steps / max_abs.masked_fill(is_zero, math.inf), is_zero], 2)
    norms = torch.linalg.vector_norm(scaled, dim=2, keepdim=True)
    return batch._replace(values=scaled * (math.sqrt(0.5) / norms))


def call_cost_function(
    function: Callable[[Tensor, Tensor], Tensor], x: PaddedBatch, y: PaddedBatch
) -> tuple[PaddedBatch, PaddedBatch]:
    """Return the cost matrices of a function or module, and their partner."""
    first, second = x.replace_padding(), y.replace_padding()
    # Differences of products in half precision would be mostly rounding.
    with torch.autocast(first.device.type, enabled=False):
        if state := widen_state(function, first.dtype):
            costs = torch.func.functional_call(function, state, (first, second))
        else:
            costs = function(first, second)
    costs = check_tensor(costs, "The result of metric", is_cost=True)
    if costs.shape != (shape := (*first.shape[:2], second.shape[1])):
        raise ValueError(
            f"metric must return costs of shape {shape}; got {tuple(costs.shape)}."
        )
    return attach_costs(costs, x, y)


def widen_state(function: Callable, dtype: torch.dtype) -> dict[str, Tensor]:
    """Return a module's parameters and buffers of lower precision, in `dtype`."""
    if not isinstance(function, torch.nn.Module):
        return {}
    tensors = itertools.chain(function.named_parameters(), function.named_buffers())
    return {
        name: tensor.to(dtype)
        for name, tensor in tensors
        if tensor.is_floating_point() and tensor.element_size() < dtype.itemsize
    }


def attach_costs(
    costs: Tensor, x: PaddedBatch, y: PaddedBatch
) -> tuple[PaddedBatch, PaddedBatch]:
    """Return the cost matrices of two batches, and their partner."""
    return x._replace(values=costs), y._replace(values=make_cost_partner(costs))

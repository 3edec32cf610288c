"""The operators. Each is one opaque node to torch.compile and torch.export."""

from typing import Any

import torch
from torch import Tensor

from sklearn_tsot._torch import cpu
from sklearn_tsot._torch.dispatch import select_backend
from sklearn_tsot._torch.options import unpack_dtw_params
from sklearn_tsot._torch.padded import PaddedBatch


def make_batch(
    values: Tensor, lengths: Tensor | None, name: str, backend: Any
) -> PaddedBatch:
    """Return a batch whose lengths are checked, unless that would stall a GPU."""
    batch = PaddedBatch(values, lengths)
    if lengths is not None and (lengths.is_cpu or backend is cpu):
        batch.check_lengths(name)
    return batch


@torch.library.custom_op("sklearn_tsot::soft_dtw", mutates_args=())
def run_soft_dtw(
    x: Tensor,
    y: Tensor,
    x_lengths: Tensor | None,
    y_lengths: Tensor | None,
    numeric_params: Tensor,
    divergence: bool,
    metric: str,
    backend: str,
    n_gradients: int,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the values, and the gradients in x and y; beyond `n_gradients`, empty."""
    module = select_backend(backend, x.device)
    values, gradients = module.compute_derivatives(
        make_batch(x, x_lengths, "x_lengths", module),
        make_batch(y, y_lengths, "y_lengths", module),
        unpack_dtw_params(numeric_params, divergence, metric),
        n_gradients,
    )
    return (values, *gradients, *(x.new_empty(0) for _ in range(2 - n_gradients)))


@run_soft_dtw.register_fake
def allocate_soft_dtw(x: Tensor, y: Tensor, *options: Any) -> tuple[Tensor, ...]:
    """Return outputs of the right shapes."""
    n_gradients = options[-1]
    shapes = x.shape if n_gradients else 0, y.shape if n_gradients == 2 else 0
    return x.new_empty(x.shape[0]), *(x.new_empty(shape) for shape in shapes)


class RaiseOnDoubleBackward(torch.autograd.Function):
    """The identity, for a gradient that must not be differentiated as a constant."""

    @staticmethod
    def forward(ctx: Any, gradient: Tensor, output: Tensor) -> Tensor:
        """Return `gradient`. The operator's `output` connects it to the inputs."""
        return gradient

    @staticmethod
    def backward(ctx: Any, _: Tensor) -> Tensor:
        """Raise an error."""
        raise NotImplementedError("Soft-DTW has no second derivative here.")


def save_gradients(ctx: Any, inputs: tuple, output: tuple[Tensor, ...]) -> None:
    """Save an output of the operator, and the gradients that backward scales."""
    n_needed, gradients = 2 if ctx.needs_input_grad[1] else 1, output[1:]
    ctx.set_materialize_grads(False)
    ctx.n_inputs = len(inputs)
    if inputs[-1] < n_needed:
        # torch.export fixes n_gradients from its example inputs, and vmap hides
        # requires_grad.
        gradients = run_soft_dtw(*inputs[:-1], n_needed)[1:]
    ctx.save_for_backward(output[1], *gradients[:n_needed])


def scale_gradients(ctx: Any, weights: Tensor | None, *_: Tensor | None) -> tuple:
    """Return the gradients in the inputs, given that in the values."""
    scaled: list[Tensor | None] = [None] * ctx.n_inputs
    output, *gradients = ctx.saved_tensors
    for index, gradient in enumerate(gradients):
        if weights is not None and ctx.needs_input_grad[index]:
            if torch.is_grad_enabled():
                gradient = RaiseOnDoubleBackward.apply(gradient, output)
            scaled[index] = weights[:, None, None] * gradient
    return tuple(scaled)


run_soft_dtw.register_autograd(scale_gradients, setup_context=save_gradients)


@torch.library.custom_op("sklearn_tsot::pairwise_soft_dtw", mutates_args=())
def run_pairwise_soft_dtw(
    x: Tensor,
    y: Tensor | None,
    x_lengths: Tensor | None,
    y_lengths: Tensor | None,
    numeric_params: Tensor,
    divergence: bool,
    metric: str,
    backend: str,
) -> Tensor:
    """Return the values of all pairs. Without y, they are symmetric pairs of x."""
    module = select_backend(backend, x.device)
    return module.compute_pairwise_matrix(
        make_batch(x, x_lengths, "x_lengths", module),
        None if y is None else make_batch(y, y_lengths, "y_lengths", module),
        unpack_dtw_params(numeric_params, divergence, metric),
    )


@run_pairwise_soft_dtw.register_fake
def allocate_pairwise_soft_dtw(x: Tensor, y: Tensor | None, *options: Any) -> Tensor:
    """Return an output of the right shape."""
    return x.new_empty(x.shape[0], (x if y is None else y).shape[0])


@torch.library.custom_op("sklearn_tsot::cost_matrices", mutates_args=())
def run_cost_matrices(x: Tensor, y: Tensor, metric: str, backend: str) -> Tensor:
    """Return each pair's costs, of shape (batch, n, m)."""
    return select_backend(backend, x.device).compute_cost_matrices(x, y, metric)


@run_cost_matrices.register_fake
def allocate_cost_matrices(x: Tensor, y: Tensor, *options: Any) -> Tensor:
    """Return an output of the right shape."""
    return x.new_empty(*x.shape[:2], y.shape[1])

"""Check the tensors and lengths that a user passes."""

from typing import Any

import torch
from torch import Tensor

from sklearn_tsot._dtw.series import check_same_channels
from sklearn_tsot._torch.padded import PaddedBatch, make_cost_partner
from sklearn_tsot._utils.validation import check_parameter, check_same_count


def check_tensor(tensor: Any, name: str, *, is_cost: bool = False) -> Tensor:
    """Return a tensor with three axes, in float32 or float64."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} must be a tensor; got {type(tensor).__name__}.")
    has_valid_shape = tensor.ndim == 3 or (tensor.ndim == 2 and not is_cost)
    if not has_valid_shape or 0 in tensor.shape or tensor.is_complex():
        expected = "(batch, n, m)" if is_cost else "(batch, steps[, channels])"
        raise ValueError(
            f"{name} must be a real tensor of shape {expected}, and not empty; got "
            f"{tensor.dtype} of shape {tuple(tensor.shape)}."
        )
    tensor = tensor if tensor.dtype == torch.float64 else tensor.float()
    return tensor if tensor.ndim == 3 else tensor.unsqueeze(2)


def attach_lengths(values: Tensor, lengths: Any, name: str) -> PaddedBatch:
    """Return a batch with an integer for each series as its lengths, or with None."""
    if lengths is None:
        return PaddedBatch(values, None)
    if not isinstance(lengths, Tensor):
        # Unlike as_tensor, this lets torch.compile treat the integers as variables.
        lengths = torch.tensor(lengths, device="cpu")
    is_integer = not (lengths.is_floating_point() or lengths.dtype == torch.bool)
    if not is_integer or lengths.shape != values.shape[:1]:
        raise ValueError(
            f"{name} must hold an integer for each of the {len(values)} series; got "
            f"{lengths.dtype} of shape {tuple(lengths.shape)}."
        )
    return PaddedBatch(values, lengths.long())


def check_series(
    x: Any, y: Any, x_lengths: Any, y_lengths: Any, names: tuple[str, str] = ("x", "y")
) -> tuple[PaddedBatch, PaddedBatch]:
    """Return two batches whose steps can be compared."""
    x_name, y_name = names
    x, y = check_tensor(x, x_name), check_tensor(y, y_name)
    is_channels_first = x.shape[1] == y.shape[1] == 1 and x.shape[2] > 1
    if is_channels_first and x_lengths is None:
        raise ValueError(
            f"{x_name} has shape {tuple(x.shape)}, which looks like Conv1d's (batch, "
            f"channels, steps). Pass {x_name}.mT and {y_name}.mT. If the series do "
            "have one step, say so with x_lengths."
        )
    check_same_channels(y_name, y.shape[2], x_name, x.shape[2])
    y = y.to(x.device)
    if x.dtype != y.dtype:
        x, y = x.double(), y.double()
    return attach_lengths(x, x_lengths, "x_lengths"), attach_lengths(
        y, y_lengths, "y_lengths"
    )


def check_pairs(
    x: Any, y: Any, x_lengths: Any, y_lengths: Any, metric: Any
) -> tuple[PaddedBatch, PaddedBatch]:
    """Return two batches of partners, or cost matrices and their partner."""
    if metric != "precomputed":
        first, second = check_series(x, y, x_lengths, y_lengths)
        check_same_count("x", first.values.shape[0], "y", second.values.shape[0])
        return first, second
    check_parameter(y is None, "y", "None with metric='precomputed'", type(y))
    x = check_tensor(x, "x", is_cost=True)
    y = make_cost_partner(x)
    return attach_lengths(x, x_lengths, "x_lengths"), attach_lengths(
        y, y_lengths, "y_lengths"
    )

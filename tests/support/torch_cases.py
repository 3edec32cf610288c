"""Parameters, inputs and an oracle for the tests of sklearn_tsot.torch."""

import re

import pytest
import torch

from support.oracles import compute_by_enumeration

X_LENGTHS, Y_LENGTHS = [5, 1, 3], [2, 6, 4]
LENGTHS = {"x_lengths": X_LENGTHS, "y_lengths": Y_LENGTHS}
# Under the interpreter, each of these pairs is a single tile.
SHORT_LENGTHS = {"x_lengths": [1, 2], "y_lengths": [3, 2]}
PENALTIES = {"warp_penalty": 0.3, "time_penalty": 2.0}


def compute_asymmetric_costs(x, y):
    return x.sin() @ y.mT


METRICS = ["sqeuclidean", "cityblock", "cosine", compute_asymmetric_costs]
each_metric = pytest.mark.parametrize("metric", METRICS)
# The interpreter takes about half a second for each tile, of 4 rows and 4 diagonals.
too_slow_to_interpret = pytest.mark.too_slow_to_interpret


def format_id(parameter):
    """Return a test's id, without the addresses that differ between processes."""
    return re.sub(r" at 0x\w+", "", str(parameter))


def compute_costs(x, y, metric):
    """Return the cost matrices of two batches, by the metric's definition."""
    if callable(metric):
        return metric(x, y)
    x, y = x[:, :, None], y[:, None]
    if metric == "cosine":
        return 1 - torch.cosine_similarity(x, y, dim=3)
    return (x - y).abs().pow(1 if metric == "cityblock" else 2).sum(3)


def enumerate_pair(x, y, metric="sqeuclidean", gamma=1.0, **options):
    """Return one pair's value, with the right gradient, and its expected alignment."""
    costs = compute_costs(x[None], y[None], metric)[0]
    value, alignment = compute_by_enumeration(
        costs.numpy(force=True), None, gamma, **options
    )
    alignment = costs.new_tensor(alignment)
    return value + (alignment * (costs - costs.detach())).sum(), alignment


def enumerate_value(x, y, divergence=False, normalize=False, **options):
    value = enumerate_pair(x, y, **options)[0]
    if divergence:
        value = value - sum(enumerate_pair(z, z, **options)[0] for z in (x, y)) / 2
    return value / (len(x) + len(y)) if normalize else value


def trim_padding(batch, lengths):
    return [series[:n] for series, n in zip(batch, lengths, strict=True)]


def compute_with_gradients(function, *inputs, **keywords):
    """Return a function's result, and the gradients of a weighted sum of it."""
    inputs = [tensor.detach().requires_grad_() for tensor in inputs]
    result = function(*inputs, **keywords)
    weights = torch.arange(1, result.numel() + 1).to(result).view_as(result)
    return result, *torch.autograd.grad(result, inputs, weights)

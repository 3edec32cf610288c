"""The host backend: the Cython kernel, on copies of the tensors.

Here NaN is never a gap: it makes the value and the gradients of its own pair NaN.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch import Tensor

from sklearn_tsot._dtw import backend
from sklearn_tsot._dtw.batch import Pairs, RaggedBatch
from sklearn_tsot._dtw.costs.precomputed import make_matrix_pairs
from sklearn_tsot._dtw.divergence import (
    compute_pair_derivatives,
    compute_pair_values,
    compute_two_sided_derivatives,
)
from sklearn_tsot._dtw.pairwise import compute_pairwise_values
from sklearn_tsot._dtw.params import DTWParams
from sklearn_tsot._torch.padded import PaddedBatch
from sklearn_tsot._utils.threads import limit_kernel_threads
from sklearn_tsot._utils.typing import FloatArray


class HostBatch(NamedTuple):
    """A batch without its padding, and with zeros in place of its invalid values."""

    series: RaggedBatch
    is_invalid: np.ndarray  # for each series
    is_real: np.ndarray | None  # for each step of the padded batch
    padded: Tensor

    @classmethod
    def from_padded(cls, batch: PaddedBatch, is_cost: bool = False) -> "HostBatch":
        """Copy a batch to the host. As a cost, +inf is valid and forbids a match."""
        array, is_real = batch.values.numpy(force=True), None
        if batch.lengths is None:
            series = RaggedBatch.from_array(array)
        else:
            lengths = batch.lengths.numpy(force=True)
            is_real = np.arange(array.shape[1]) < lengths[:, None]
            series = RaggedBatch(array[is_real], is_real.sum(axis=1))
        is_invalid = np.zeros(len(array), bool)
        if series.has_nan or math.isinf(series.max_abs):
            is_valid = series.steps > -np.inf if is_cost else np.isfinite(series.steps)
            is_invalid = ~np.logical_and.reduceat(
                is_valid.all(axis=1), series.offsets[:-1]
            )
            series = series.with_steps(np.where(is_valid, series.steps, 0))
        return cls(series, is_invalid, is_real, batch.values)

    def pad_gradient(self, gradient: FloatArray, is_undefined: np.ndarray) -> Tensor:
        """Return a gradient in the steps as one in the padded batch."""
        if is_undefined.any():
            gradient[self.series.repeat_per_step(is_undefined)] = np.nan
        if self.is_real is not None:
            steps, gradient = gradient, np.zeros(self.padded.shape, gradient.dtype)
            gradient[self.is_real] = steps
        return convert_like(gradient.reshape(self.padded.shape), self.padded)


def convert_like(array: FloatArray, like: Tensor) -> Tensor:
    """Return an array with a tensor's device and dtype; an overflow gives infinity."""
    return torch.from_numpy(array).to(like.device, like.dtype)


@contextmanager
def use_torch_conventions() -> Iterator[None]:
    """Obey torch.set_num_threads, and let a diverging network overflow silently."""
    with np.errstate(over="ignore"), limit_kernel_threads(torch.get_num_threads()):
        yield


def run_precomputed(
    x: PaddedBatch, y: PaddedBatch, dtw_params: DTWParams, n_gradients: int
) -> tuple[list[HostBatch], FloatArray, list[FloatArray]]:
    """Return the host's copy of cost matrices, their values, and their gradient."""
    n_pairs, _, m = x.values.shape
    widths = np.full(n_pairs, m)
    if y.lengths is not None:
        widths = y.lengths.numpy(force=True)
        is_padding = torch.arange(m) >= y.lengths.cpu()[:, None, None]
        x = x._replace(values=x.values.masked_fill(is_padding.to(x.values.device), 0))
    costs = HostBatch.from_padded(x, is_cost=True)
    pairs = make_matrix_pairs(costs.series, widths)
    if not n_gradients:
        return [costs], backend.compute_values(pairs, dtw_params), []
    values, gradient, *_ = backend.compute_gradients(pairs, dtw_params)
    return [costs], values, [gradient]


def run_series(
    x: PaddedBatch, y: PaddedBatch, dtw_params: DTWParams, n_gradients: int
) -> tuple[list[HostBatch], FloatArray, list[FloatArray]]:
    """Return the host's copies of two batches, their values, and their gradients."""
    batches = [HostBatch.from_padded(x), HostBatch.from_padded(y)]
    pairs = Pairs.from_rowwise(batches[0].series, batches[1].series)
    if n_gradients == 2:
        values, *gradients = compute_two_sided_derivatives(pairs.X, pairs.Y, dtw_params)
    elif n_gradients == 1:
        values, *gradients = compute_pair_derivatives(pairs, dtw_params)[:2]
    else:
        values, gradients = compute_pair_values(pairs, dtw_params), []
    return batches, values, gradients


@use_torch_conventions()
def compute_derivatives(
    x: PaddedBatch, y: PaddedBatch, dtw_params: DTWParams, n_gradients: int
) -> tuple[Tensor, list[Tensor]]:
    """Return each pair's value, and its gradients in the first `n_gradients` inputs."""
    run = run_precomputed if dtw_params.metric == "precomputed" else run_series
    batches, values, gradients = run(x, y, dtw_params, n_gradients)
    for batch in batches:
        values[batch.is_invalid] = np.nan
    return convert_like(values, x.values), [
        batch.pad_gradient(gradient, ~np.isfinite(values))
        for batch, gradient in zip(batches, gradients, strict=False)
    ]


@use_torch_conventions()
def compute_pairwise_matrix(
    x: PaddedBatch, y: PaddedBatch | None, dtw_params: DTWParams
) -> Tensor:
    """Return the values of each series of x with each of y, or of x if y is None."""
    rows = HostBatch.from_padded(x)
    columns = rows if y is None else HostBatch.from_padded(y)
    matrix = compute_pairwise_values(
        rows.series, None if y is None else columns.series, dtw_params
    )
    matrix[rows.is_invalid] = matrix[:, columns.is_invalid] = np.nan
    return convert_like(matrix, x.values)


@use_torch_conventions()
def compute_cost_matrices(x: Tensor, y: Tensor, metric: str) -> Tensor:
    """Return the costs of all steps of each pair; NaN where a value is not finite."""
    costs = torch.empty(*x.shape[:2], y.shape[1], dtype=x.dtype, device="cpu").numpy()
    arrays = (series.numpy(force=True) for series in (x, y))
    first, second = (np.where(np.isinf(array), np.nan, array) for array in arrays)
    for pair_costs, *pair in zip(costs, first, second, strict=True):
        pair_costs[:] = cdist(*pair, metric)
    return convert_like(costs, x)

"""A batch of series that are padded to one length."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor


class PaddedBatch(NamedTuple):
    """A tensor of shape (n_series, max_length, n_channels), and the series' lengths.

    Without `lengths` there is no padding.
    """

    values: Tensor
    lengths: Tensor | None

    def check_lengths(self, name: str) -> None:
        """Raise a ValueError for a length out of range."""
        if self.lengths is None:
            return
        lengths, max_length = self.lengths.numpy(force=True), self.values.shape[1]
        if (is_invalid := (lengths < 1) | (lengths > max_length)).any():
            raise ValueError(
                f"{name} must be from 1 to {max_length}, the padded length; got "
                f"{lengths[is_invalid][0]} for series {is_invalid.argmax()}."
            )

    def apply(self, function: Callable[[Tensor], Tensor]) -> "PaddedBatch":
        """Return the batch after a function along the first axis of both tensors."""
        lengths = None if self.lengths is None else function(self.lengths)
        return PaddedBatch(function(self.values), lengths)

    def move_lengths(self) -> "PaddedBatch":
        """Return the batch with its lengths on the device of its values."""
        if self.lengths is None:
            return self
        # Only a copy from the host to a device is safe without synchronization.
        lengths = self.lengths.to(self.values.device, non_blocking=self.lengths.is_cpu)
        return PaddedBatch(self.values, lengths.contiguous())

    def replace_padding(self) -> Tensor:
        """Return the values, padded with each series' first step.

        Autograd multiplies the padding's gradient, which is zero, by the derivative of
        a cost. A NaN there would reach the real steps.
        """
        values, lengths = self.move_lengths()
        if lengths is None:
            return values
        is_real = torch.arange(values.shape[1], device=values.device) < lengths[:, None]
        return torch.where(is_real[..., None], values, values[:, :1].detach())


def make_cost_partner(costs: Tensor) -> Tensor:
    """Return the y of cost matrices: a step for each column, and no channel."""
    return costs.new_empty(costs.shape[0], costs.shape[2], 0)

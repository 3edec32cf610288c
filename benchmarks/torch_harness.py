"""The inputs and the training step of the PyTorch benchmarks."""

from harness import sample_series

# isort: split
import torch

# gamma, and whether y needs a gradient too. The second case is our worst: nearly every
# cell contributes to both gradients.
CASES = [(0.1, False), (10.0, True)]


def make_batches(arguments, shape, device):
    """Return two batches, scaled so that costs do not grow with the channels."""
    arrays = (sample_series(arguments, *shape, arguments.seed + k) for k in (0, 1))
    return [
        torch.tensor(array / shape[2] ** 0.5, dtype=torch.float32, device=device)
        for array in arrays
    ]


def run_step(loss, x, y, in_both=False):
    """Return the mean loss, and its gradient in x."""
    inputs = x.detach().requires_grad_(), y.detach().requires_grad_(in_both)
    value = loss(*inputs)
    (value := value.mean() if value.ndim else value).backward()
    return value.detach(), inputs[0].grad

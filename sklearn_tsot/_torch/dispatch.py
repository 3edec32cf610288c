"""Choose the module that computes: `cpu` or `cuda`, which have the same functions."""

import functools
import importlib
import importlib.util
from types import ModuleType

import torch
from torch.torch_version import TorchVersion

from sklearn_tsot._torch import cpu

MIN_TRITON_VERSION, MIN_CAPABILITY = "3.6", (8, 0)


def get_unsupported_reason(device: torch.device) -> str | None:
    """Return why the Triton kernels cannot run on a device, if they cannot."""
    if importlib.util.find_spec("triton") is None:
        return "Triton is not installed"
    import triton

    if TorchVersion(triton.__version__) < MIN_TRITON_VERSION:
        return f"Triton is {triton.__version__}"
    if triton.knobs.runtime.interpret:
        return None
    if device.type != "cuda" or torch.version.hip:
        return f"the tensors are on {device}"
    if (capability := torch.cuda.get_device_capability(device)) < MIN_CAPABILITY:
        return f"{device} has compute capability {capability}"
    return None


@functools.cache
def select_backend(backend: str, device: torch.device) -> ModuleType:
    """Return the module for a value of the parameter `backend`."""
    # "auto" stays on the host until the kernels' tests have passed on a real GPU.
    if backend != "triton":
        return cpu
    if (reason := get_unsupported_reason(device)) is None:
        return importlib.import_module("sklearn_tsot._torch.cuda")
    raise ValueError(
        f"backend='triton' requires Triton {MIN_TRITON_VERSION} or later, and an "
        f"NVIDIA GPU of compute capability >= {MIN_CAPABILITY}; but {reason}."
    )

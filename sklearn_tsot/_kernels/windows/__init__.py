"""Distances from the sliding windows of series to reference windows."""

import importlib
from types import ModuleType

from sklearn_tsot._kernels.variants import INSTRUCTION_SET


def load_pooling(instruction_set: str) -> ModuleType:
    """Return the build of `pooling.pyx` for `instruction_set`."""
    return importlib.import_module(f"{__name__}.pooling_{instruction_set}")


build = load_pooling(INSTRUCTION_SET)

"""The recursions of LS-OT's likelihood: a hidden Markov model and a Kalman filter."""

import importlib
from types import ModuleType

from sklearn_tsot._kernels.variants import INSTRUCTION_SET


def load_passes(instruction_set: str) -> ModuleType:
    """Return the build of `passes.pyx` for `instruction_set`."""
    return importlib.import_module(f"{__name__}.passes_{instruction_set}")


build = load_passes(INSTRUCTION_SET)

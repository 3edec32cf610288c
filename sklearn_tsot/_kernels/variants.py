"""Select the build of the soft-DTW kernel for this process."""

import importlib
import os
from types import ModuleType

from sklearn_tsot._kernels import machine

ENVIRONMENT_VARIABLE = "SKLEARN_TSOT_KERNEL"


def load_kernels(instruction_set: str) -> dict[int, ModuleType]:
    """Return the kernels for `instruction_set`, keyed by their dtype's itemsize."""
    supported = machine.get_instruction_sets()
    if instruction_set not in supported:
        raise ImportError(
            f"{ENVIRONMENT_VARIABLE} is {instruction_set!r}, but this machine "
            f"supports only {', '.join(supported)}."
        )
    prefix = f"{__package__}.dtw.batch_{instruction_set}_float"
    return {size: importlib.import_module(f"{prefix}{8 * size}") for size in (4, 8)}


INSTRUCTION_SET = (
    os.environ.get(ENVIRONMENT_VARIABLE) or machine.get_instruction_sets()[-1]
)
kernels = load_kernels(INSTRUCTION_SET)

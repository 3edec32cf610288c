"""Access to the pickles that released versions wrote."""

import io
import pickle
from pathlib import Path

from support.synthetic_series import saturate

PICKLE_DIRECTORY = Path(__file__).parents[1] / "pickles"


class ReleaseUnpickler(pickle.Unpickler):
    """Resolves the former path of the test function that the pickles refer to."""

    def __init__(self, data):
        super().__init__(io.BytesIO(data))

    def find_class(self, module, name):
        if (module, name) == ("shapes", "saturating"):
            return saturate
        return super().find_class(module, name)


def load_release(name):
    return ReleaseUnpickler((PICKLE_DIRECTORY / f"{name}.pickle").read_bytes()).load()

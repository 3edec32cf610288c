import gc
import os
import re

import numpy as np
import pytest
from hypothesis import settings

from sklearn_tsot._kernels import machine, variants

N_SEEDS = 100

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=machine.get_instruction_sets())
def every_variant(request, monkeypatch):
    monkeypatch.setattr(variants, "kernels", variants.load_kernels(request.param))


def pytest_collection_finish():
    # joblib and Hypothesis collect garbage often, and would scan every test each time.
    gc.freeze()


def pytest_generate_tests(metafunc):
    """Parametrize `global_random_seed` as scikit-learn does.

    SKLEARN_TESTS_GLOBAL_RANDOM_SEED is a seed, an inclusive range such as "40-42", or
    "all". A test that takes the fixture must pass for every seed from 0 to 99.
    """
    if "global_random_seed" in metafunc.fixturenames:
        selection = os.environ.get("SKLEARN_TESTS_GLOBAL_RANDOM_SEED", "42")
        metafunc.parametrize("global_random_seed", parse_seeds(selection))


def parse_seeds(selection):
    if selection == "all":
        return range(N_SEEDS)
    match = re.fullmatch(r"(\d+)(?:-(\d+))?", selection)
    seeds = match and range(int(match[1]), int(match[2] or match[1]) + 1)
    if not seeds or seeds[-1] >= N_SEEDS:
        raise pytest.UsageError(
            "SKLEARN_TESTS_GLOBAL_RANDOM_SEED must be 'all', or a seed or a range "
            f"within 0-{N_SEEDS - 1}; got {selection!r}."
        )
    return seeds

"""Run the tests on both backends; without a GPU, Triton's under its interpreter."""

import os

import pytest

# The tests of a wheel go without PyTorch, which some of its platforms lack.
try:
    import torch
except ModuleNotFoundError:
    collect_ignore_glob = ["test_*.py"]
else:
    HAS_GPU = torch.cuda.is_available()
    if not HAS_GPU:
        os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture(params=["cpu", "triton"])
def backend(request):
    if request.param == "triton":
        pytest.importorskip("triton")
        if not HAS_GPU and request.node.get_closest_marker("too_slow_to_interpret"):
            pytest.skip("needs a GPU")
    return request.param


@pytest.fixture
def device(backend):
    return "cuda" if backend == "triton" and HAS_GPU else "cpu"


@pytest.fixture
def is_interpreted(backend):
    return backend == "triton" and not HAS_GPU


@pytest.fixture
def make_tensor(rng, device):
    return lambda *shape: torch.tensor(rng.normal(size=shape), device=device)


@pytest.fixture
def pair(make_tensor):
    return [make_tensor(3, n, 2).requires_grad_() for n in (5, 6)]

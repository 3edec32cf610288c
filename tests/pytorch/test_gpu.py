"""What only a real GPU shows: synchronization, races, memory and long series."""

from functools import partial

import pytest
import torch
from sklearn import config_context
from support.torch_cases import PENALTIES, compute_with_gradients, each_metric
from torch.testing import assert_close

import sklearn_tsot.torch

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
MIB = 2**20
make_loss = partial(sklearn_tsot.torch.SoftDTWLoss, backend="triton")
pairwise_soft_dtw = partial(sklearn_tsot.torch.pairwise_soft_dtw, backend="triton")
soft_dtw_alignment = partial(sklearn_tsot.torch.soft_dtw_alignment, backend="triton")


@pytest.fixture
def make_walks(rng):
    def make(n_pairs, n_steps, n_channels, dtype=torch.float32):
        steps = rng.normal(size=(2, n_pairs, n_steps, n_channels))
        walks = steps.cumsum(axis=2) / (n_steps * n_channels) ** 0.5
        return torch.tensor(walks, dtype=dtype, device="cuda").unbind()

    return make


def measure_peak_bytes(function, *arguments, **keywords):
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    function(*arguments, **keywords)
    return torch.cuda.max_memory_allocated() - before


@each_metric
@pytest.mark.parametrize("n_channels", [2, 20])
@pytest.mark.parametrize("convert", [list, lambda n: torch.tensor(n, device="cuda")])
@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
def test_no_synchronization(make_walks, metric, n_channels, convert):
    x, y = (walk.requires_grad_() for walk in make_walks(3, 70, n_channels))
    options = {"x_lengths": convert([70, 9, 33]), "y_lengths": convert([5, 70, 64])}
    loss = make_loss(metric=metric, divergence=True, normalize=True, band=9)
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss.gamma = 0.5
        loss(x, y, **options).backward()
        pairwise_soft_dtw(
            x.detach(), y.detach(), metric=metric, divergence=True, **options
        )
        soft_dtw_alignment(x, y, metric=metric, **options)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert x.grad.isfinite().all()


@pytest.mark.parametrize("n_channels", [1, 20])
def test_cuda_graph_replays_on_new_values(make_walks, n_channels):
    loss, (x, y) = make_loss(), make_walks(4, 100, n_channels)
    x.requires_grad_()
    expected = compute_with_gradients(loss, 2 * x, y)[:2]
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        value = loss(x, y.requires_grad_())
        gradient = torch.autograd.grad(value, (x, y))[0]
    x.detach().mul_(2)
    graph.replay()
    assert_close((value, gradient), expected, rtol=0, atol=0)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_inductor_matches_eager(make_walks):
    loss, inputs = make_loss(divergence=True, normalize=True), make_walks(3, 50, 2)
    compiled = torch.compile(loss, fullgraph=True)
    assert_close(
        compute_with_gradients(compiled, *inputs, x_lengths=[50, 7, 20]),
        compute_with_gradients(loss, *inputs, x_lengths=[50, 7, 20]),
    )


# The first shapes have more strips than a GPU runs at once.
@pytest.mark.parametrize("shape", [(2000, 200, 2), (300, 700, 20), (1, 6000, 3)])
def test_results_are_deterministic(make_walks, shape):
    loss, inputs = make_loss(10.0, reduction="none"), make_walks(*shape)
    expected = compute_with_gradients(loss, *inputs)
    for _ in range(20):
        assert_close(compute_with_gradients(loss, *inputs), expected, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((1, 16384, 1), {"gamma": 0.01}),
        ((2, 5000, 20), PENALTIES),
        ((1, 300_000, 1), {"band": 100}),
        ((1, 100_000, 8), {"band": 50, "gamma": 0}),
        ((70_000, 8, 1), {}),
    ],
)
def test_large_input_matches_cpu(make_walks, shape, options):
    inputs = make_walks(*shape, torch.float64)
    result, expected = (
        compute_with_gradients(
            make_loss(**options, reduction="sum", backend=backend), *inputs
        )
        for backend in ("triton", "cpu")
    )
    assert_close(result, expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("n_channels", [1, 8])
def test_memory_is_linear_with_band(make_walks, n_channels):
    short, long = (
        measure_peak_bytes(
            compute_with_gradients, make_loss(band=20), *make_walks(2, n, n_channels)
        )
        for n in (10_000, 40_000)
    )
    assert long < 4.5 * short


def test_working_memory_bounds_peak(make_walks):
    x, y = make_walks(200, 500, 8)
    gradients_bytes = 4 * x.nbytes
    with config_context(working_memory=16):
        peak = measure_peak_bytes(compute_with_gradients, make_loss(), x, y)
        assert peak < 17 * MIB + gradients_bytes
        assert measure_peak_bytes(pairwise_soft_dtw, x, y) < 17 * MIB + 2 * x.nbytes


def test_invalid_device_lengths_give_nan(make_walks):
    lengths = torch.tensor([40, 0, 41, -(2**40)], device="cuda")
    values = make_loss(reduction="none")(*make_walks(4, 40, 1), lengths)
    assert values.isnan().tolist() == [False, True, True, True]

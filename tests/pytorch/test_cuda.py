"""The Triton backend against the CPU kernel, across tiles; and its compilation."""

import itertools

import numpy as np
import pytest
import torch
from support.oracles import make_constraint_mask
from support.subprocesses import run_python
from support.torch_cases import PENALTIES, compute_with_gradients
from torch.testing import assert_close

from sklearn_tsot._torch.dispatch import select_backend
from sklearn_tsot._torch.options import unpack_dtw_params
from sklearn_tsot.torch import SoftDTWLoss

pytest.importorskip("triton")
from sklearn_tsot._torch.launches import HEADER_SIZE, TILE, Layout, PairGroup

HAS_GPU = torch.cuda.is_available()
DEVICE = "cuda" if HAS_GPU else "cpu"


def assert_backends_agree(options, inputs, **lengths):
    result, expected = (
        compute_with_gradients(
            SoftDTWLoss(**options, reduction="none", backend=backend),
            *(torch.tensor(array, device=DEVICE) for array in inputs),
            **lengths,
        )
        for backend in ("triton", "cpu")
    )
    assert_close(result[0], expected[0], rtol=1e-9, atol=1e-9)
    # Without a path, a gradient is NaN in all of the band, or in all of the matrix.
    has_path = expected[0].isfinite()
    for gradient, reference in zip(result[1:], expected[1:], strict=True):
        assert_close(gradient[has_path], reference[has_path], rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("seed", range(300 if HAS_GPU else 5))
def test_random_geometry_matches_cpu(seed):
    rng = np.random.default_rng(seed)

    def choose(*values):
        return values[rng.integers(len(values))]

    n_pairs, max_length = (6, 12 * TILE) if HAS_GPU else (2, 2 * TILE + 3)
    n, m = rng.integers(1, max_length, size=2)
    options = {
        "gamma": choose(0, 0.01, 0.3, 10),
        "metric": choose("sqeuclidean", "cityblock", "precomputed"),
        "band": choose(None, None, 0, 1, TILE + 1, 0.3),
        "max_slope": choose(None, None, 1, 1.1, 3),
        **choose({}, PENALTIES),
        **choose({}, {}, {"open_begin": True}, {"open_end": True}),
    }
    # The few seeds of the interpreter must cover both fused and buffered costs.
    n_channels = choose(1, 3, 6, 70) if HAS_GPU else 1 + 2 * seed
    inputs = [rng.normal(size=(n_pairs, size, n_channels)) for size in (n, m)]
    if options["metric"] == "precomputed":
        inputs = [rng.normal(size=(n_pairs, n, m))]
    elif options["metric"] == "cityblock" and not options["gamma"]:
        # Rounding would break the ties that sums of absolute differences have.
        inputs = [np.round(4 * array) for array in inputs]
        options["time_penalty"], options["warp_penalty"] = 0, choose(0, 1)
    x_lengths, y_lengths = (
        [size, *rng.integers(1, size + 1, n_pairs - 1)] for size in (n, m)
    )
    assert_backends_agree(options, inputs, x_lengths=x_lengths, y_lengths=y_lengths)


@pytest.mark.parametrize(
    "options",
    [
        {"band": 0},
        {"band": 1},
        {"band": 0.5, "max_slope": 1.5},
        {"open_end": True, "band": 3},
        {"open_begin": True, "max_slope": 2},
    ],
    ids=str,
)
def test_column_ranges_match_oracle(options):
    shapes = [(8, 3), (1, 6), (4, 1), (5, 8)]
    if HAS_GPU:
        shapes = list(itertools.product(range(1, 41), repeat=2))
    dtw_params = unpack_dtw_params(SoftDTWLoss(**options)._numeric_params, False, "")
    layout = Layout.from_band(*np.max(shapes, axis=0).tolist(), dtw_params.band, False)
    lengths = torch.tensor(shapes, device=DEVICE).T.contiguous().unbind()
    group = PairGroup(len(shapes), layout, dtw_params, DEVICE, lengths)
    geometry = group.geometry[:, HEADER_SIZE:].numpy(force=True)
    for ranges, (n, m) in zip(geometry, shapes, strict=True):
        first, stop = ranges[: 2 * n].reshape(n, 2, 1).swapaxes(0, 1)
        mask = (first <= np.arange(m)) & (np.arange(m) < stop)
        np.testing.assert_array_equal(mask, make_constraint_mask(n, m, **options))


def test_separate_matches_with_empty_tiles_between(rng):
    x, y = rng.normal(size=(1, 3, 6)), np.full((1, 6 * TILE, 6), 50.0)
    y[:, :3] = y[:, -3:] = x + 0.1
    assert_backends_agree({"open_begin": True, "open_end": True}, [x, y])


def test_triton_on_cpu_tensors_raises(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "0")
    select_backend.cache_clear()
    with pytest.raises(ValueError, match="the tensors are on cpu"):
        SoftDTWLoss(backend="triton")(torch.rand(1, 4), torch.rand(1, 4))


def test_kernels_compile_without_device():
    # A variant of the passes takes ten seconds, so each capability compiles only one.
    # Between them they have both dtypes, both recursions and both sources of costs.
    code = """
        from unittest.mock import Mock
        import torch, triton
        from triton.backends.compiler import GPUTarget
        from sklearn_tsot._dtw.params import DTWParams
        from sklearn_tsot._torch import cuda, launches
        from sklearn_tsot._torch.padded import PaddedBatch

        def compile_only(kernel, grid):
            def report(*arguments, **options):
                compiled = kernel.warmup(*arguments, grid=grid, **options)
                target = f"sm_{driver.get_current_device()}"
                print(compiled.name * (target in compiled.asm["ptx"]))

            return report

        def set_capability(capability):
            driver.get_current_device.return_value = capability
            driver.get_current_target.return_value = GPUTarget("cuda", capability, 32)

        triton.runtime.driver.set_active(driver := Mock())
        triton.JITFunction.__getitem__ = compile_only

        set_capability(80)
        batch = PaddedBatch(torch.zeros(1, 64, 2).double(), torch.tensor([9]))
        dtw_params = DTWParams(0, metric="cityblock")
        cuda.compute_derivatives(batch, batch, dtw_params, 2)
        cuda.compute_pairwise_matrix(batch, None, dtw_params)
        layout = launches.Layout.from_band(64, 64, 5, True)
        for dtype, metric in (torch.float64, "cityblock"), (torch.float, "sqeuclidean"):
            x = batch.values.to(dtype)
            group = launches.PairGroup(1, layout, DTWParams(0, metric=metric), "cpu")
            group.write_gradients(x, x, group.compute_costs(x, x), [x])

        set_capability(90)
        batch = PaddedBatch(torch.zeros(1, 64, 70), None)
        cuda.compute_derivatives(batch, batch, DTWParams(1.0), 2)
    """
    passes = ["run_forward_pass", "run_backward_pass"]
    # Compilation is CPU-bound, so the timeout must allow for a heavily loaded machine.
    assert run_python(code, timeout=3600, TRITON_INTERPRET="0").split() == [
        *("write_geometry", *passes),
        *("write_geometry", "run_forward_pass"),
        *("write_geometry", "write_cost_matrices", "write_gradient") * 2,
        *("write_geometry", "write_cost_matrices", *passes, *["write_gradient"] * 2),
    ]

"""The operators under PyTorch's compiler, exporter and transforms."""

import json
import pickle
from functools import cache, partial

import joblib
import pytest
import torch
from support.released_pickles import load_release
from support.subprocesses import run_python
from support.torch_cases import (
    LENGTHS,
    compute_asymmetric_costs,
    compute_with_gradients,
    too_slow_to_interpret,
)
from torch.testing import assert_close

from sklearn_tsot.torch import SoftDTWLoss, pairwise_soft_dtw, soft_dtw_alignment

pytestmark = too_slow_to_interpret


@pytest.mark.parametrize("is_exported", [False, True])
def test_second_derivative_raises(pair, backend, is_exported):
    loss = SoftDTWLoss(backend=backend)
    if is_exported:
        loss = torch.export.export(loss, tuple(x.detach() for x in pair)).module()
    value = loss(*pair)
    (gradient,) = torch.autograd.grad(value, pair[0], create_graph=True)
    with pytest.raises(NotImplementedError, match="no second derivative"):
        torch.autograd.grad(gradient.square().sum(), pair[0])


@pytest.mark.parametrize("function", [SoftDTWLoss(), pairwise_soft_dtw])
def test_forward_mode_raises(pair, function):
    x, y = (series.detach() for series in pair)
    with pytest.raises(NotImplementedError, match="forward-mode"):
        torch.func.jvp(lambda x: function(x, y), (x,), (x,))


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_gradient_through_vmap(pair, backend):
    loss = SoftDTWLoss(reduction="none", backend=backend)
    assert_close(
        compute_with_gradients(
            lambda x, y: torch.vmap(loss)(x[:, None], y[:, None])[:, 0], *pair
        ),
        compute_with_gradients(loss, *pair),
    )


def test_exported_loss_has_gradients(pair, backend):
    loss = SoftDTWLoss(backend=backend)
    exported = torch.export.export(loss, tuple(series.detach() for series in pair))
    assert_close(
        compute_with_gradients(exported.module(), *pair),
        compute_with_gradients(loss, *pair),
    )


@pytest.mark.parametrize("n_gradients", [0, 1, 2])
def test_opcheck(pair, backend, n_gradients):
    x, y = (
        series.detach().requires_grad_(k < n_gradients) for k, series in enumerate(pair)
    )
    options = (
        torch.tensor([5, 1, 3]),
        None,
        SoftDTWLoss()._numeric_params,
        True,
        "cityblock",
        backend,
    )
    operators = torch.ops.sklearn_tsot
    for operator, arguments in [
        (operators.soft_dtw, (x, y, *options, n_gradients)),
        (operators.pairwise_soft_dtw, (x.detach(), y.detach(), *options)),
        (operators.cost_matrices, (x.detach(), y.detach(), *options[-2:])),
    ]:
        assert set(torch.library.opcheck(operator, arguments).values()) == {"SUCCESS"}


@pytest.mark.parametrize(
    ("metric", "convert"),
    [
        ("sqeuclidean", torch.tensor),
        ("cosine", list),
        (compute_asymmetric_costs, torch.tensor),
    ],
)
def test_compiles_to_one_graph(pair, rng, backend, metric, convert):
    torch.compiler.reset()
    loss = SoftDTWLoss(
        band=3, metric=metric, divergence=True, normalize=True, backend=backend
    )
    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
    # More values than PyTorch would recompile for.
    for step in range(20):
        loss.gamma, n_series = 0.8**step, 2 + step % 2
        inputs = [series[:n_series] for series in pair]
        lengths = {
            name: convert(rng.integers(1, 6, n_series).tolist()) for name in LENGTHS
        }
        assert_close(
            compute_with_gradients(compiled, *inputs, **lengths),
            compute_with_gradients(loss, *inputs, **lengths),
        )
    torch.compiler.reset()
    with torch.no_grad():
        assert_close(compiled(*pair), loss(*pair))


@pytest.mark.parametrize("function", [pairwise_soft_dtw, soft_dtw_alignment])
@torch.no_grad()
def test_functions_compile(pair, backend, function):
    call = partial(function, gamma=0.5, backend=backend)
    assert_close(torch.compile(call, backend="aot_eager")(*pair), call(*pair))


def test_results_on_device_of_inputs():
    x = torch.empty(3, 5, 2, device="meta", requires_grad=True)
    value, in_x, _ = compute_with_gradients(SoftDTWLoss(reduction="none"), x, x)
    assert (value.device, value.shape, in_x.device) == (x.device, (3,), x.device)


def test_pickle_of_release_0_2():
    loss, arrays, expected = load_release("0.2.0-torch")
    for model in loss, pickle.loads(pickle.dumps(loss)):
        assert vars(model).keys() == vars(SoftDTWLoss()).keys()
        assert_close(model(*map(torch.tensor, arrays)), torch.tensor(expected))


@cache
def observe_new_process(first_import):
    """Return what the tests below check; importing PyTorch takes seconds."""
    code = f"""
        import json, sys, {first_import}
        report = {{"has_torch": "torch" in sys.modules}}
        import torch
        from threadpoolctl import ThreadpoolController
        from sklearn_tsot import SoftDTWKNeighborsTransformer
        from sklearn_tsot._dtw import backend
        from sklearn_tsot._utils.threads import get_max_threads
        from sklearn_tsot.torch import SoftDTWLoss

        def record_max_threads():
            limits.append(get_max_threads())
            return limits[-1]

        report["n_runtimes"] = len(ThreadpoolController().select(user_api="openmp"))
        backend.get_max_threads, X = record_max_threads, torch.rand(32, 300)
        torch.set_num_threads(1)
        limits = report["loss_limits"] = []
        SoftDTWLoss()(X, X)
        limits = report["estimator_limits"] = []
        SoftDTWKNeighborsTransformer(gamma=1.0).fit_transform(X.numpy())
        report["has_triton_kernels"] = "sklearn_tsot._kernels.triton" in sys.modules
        print(json.dumps(report))
    """
    return json.loads(run_python(code, OMP_NUM_THREADS="2"))


@pytest.mark.skipif(joblib.cpu_count() < 2, reason="needs two cores")
@pytest.mark.parametrize("first_import", ["torch", "sklearn, sklearn_tsot"])
def test_torch_thread_limit_applies_only_to_loss(first_import):
    report = observe_new_process(first_import)
    assert set(report["loss_limits"]) == {1}
    assert set(report["estimator_limits"]) == {1 if report["n_runtimes"] == 1 else 2}


def test_imports_are_lazy():
    report = observe_new_process("sklearn, sklearn_tsot")
    assert not report["has_torch"]
    assert not report["has_triton_kernels"]

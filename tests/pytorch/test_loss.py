from functools import partial

import numpy as np
import pytest
import torch
from sklearn import config_context
from support.torch_cases import (
    LENGTHS,
    METRICS,
    PENALTIES,
    SHORT_LENGTHS,
    X_LENGTHS,
    Y_LENGTHS,
    compute_asymmetric_costs,
    compute_costs,
    compute_with_gradients,
    each_metric,
    enumerate_value,
    format_id,
    too_slow_to_interpret,
    trim_padding,
)
from torch.testing import assert_close

from sklearn_tsot.torch import SoftDTWLoss

OPTIONS = [
    {},
    {"gamma": 0, **PENALTIES},
    {"gamma": 0.6, "band": 1, "normalize": True},
    {"divergence": True, "band": 0.5, **PENALTIES},
    {"max_slope": 1.5},
    {"open_end": True, "band": 3, **PENALTIES},
    {"open_begin": True, "max_slope": 4, **PENALTIES},
    {"open_begin": True, "open_end": True, "warp_penalty": 0.3},
    {"open_begin": True, "open_end": True, "gamma": 0},
]
# The interpreter runs each option under one metric; the divergence under the first.
METRICS_AND_OPTIONS = [
    pytest.param(
        metric, options, marks=[too_slow_to_interpret] if (i + j + 1) % 4 else []
    )
    for i, metric in enumerate(METRICS)
    for j, options in enumerate(OPTIONS)
]
# The Triton backend computes the costs of many channels in a separate kernel.
each_cost_source = pytest.mark.parametrize(
    ("metric", "n_channels"),
    [
        pytest.param(metric, n_channels, marks=[too_slow_to_interpret] if index else [])
        for index, metric in enumerate(METRICS)
        for n_channels in (2, 9)
    ],
)


@pytest.fixture
def make_loss(backend):
    return partial(SoftDTWLoss, backend=backend, reduction="none")


@pytest.mark.parametrize(("metric", "options"), METRICS_AND_OPTIONS, ids=format_id)
def test_values_and_gradients_match_enumeration(
    make_loss, pair, is_interpreted, metric, options
):
    # The interpreter runs the last pair; test_cuda.py checks the other geometries.
    part = slice(-1 if is_interpreted else 0, None)
    inputs = [series[part] for series in pair]
    x_lengths, y_lengths = X_LENGTHS[part], Y_LENGTHS[part]

    def enumerate_batch(x, y):
        pairs = zip(trim_padding(x, x_lengths), trim_padding(y, y_lengths), strict=True)
        return torch.stack(
            [enumerate_value(*p, metric=metric, **options) for p in pairs]
        )

    loss = partial(
        make_loss(metric=metric, **options), x_lengths=x_lengths, y_lengths=y_lengths
    )
    assert_close(
        compute_with_gradients(loss, *inputs),
        compute_with_gradients(enumerate_batch, *inputs),
        rtol=1e-11,
        atol=1e-11,
    )


@too_slow_to_interpret
@each_metric
@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("lengths", [{}, LENGTHS], ids=["full", "padded"])
def test_gradcheck(make_loss, pair, metric, options, lengths):
    loss = partial(make_loss(metric=metric, **options), **lengths)
    assert torch.autograd.gradcheck(loss, pair, fast_mode=True)


@too_slow_to_interpret
@pytest.mark.parametrize("options", OPTIONS[:3] + OPTIONS[4:], ids=str)
@pytest.mark.parametrize("lengths", [{}, LENGTHS], ids=["full", "padded"])
def test_gradcheck_precomputed(make_loss, pair, options, lengths):
    loss = partial(make_loss(metric="precomputed", **options), **lengths)
    costs = compute_asymmetric_costs(*pair).detach().requires_grad_()
    assert torch.autograd.gradcheck(loss, costs)
    expected = make_loss(metric=compute_asymmetric_costs, **options)(*pair, **lengths)
    assert_close(loss(costs), expected)


@too_slow_to_interpret
def test_reductions(pair, backend):
    loss = SoftDTWLoss(backend=backend, reduction="none")
    x, y = (series.detach()[:, :3] for series in pair)
    values = loss(x, y)
    for loss.reduction, expected in [("mean", values.mean()), ("sum", values.sum())]:
        assert_close(loss(x, y), expected)


@pytest.mark.parametrize(
    "metric",
    ["sqeuclidean", "cityblock", pytest.param("cosine", marks=too_slow_to_interpret)],
)
def test_many_channels_match_autograd(make_loss, make_tensor, is_interpreted, metric):
    n, m = (5, 3) if is_interpreted else (90, 75)
    inputs, lengths = (make_tensor(2, n, 70), make_tensor(2, m, 70)), [n, n // 2]
    reference = SoftDTWLoss(
        5.0,
        metric=partial(compute_costs, metric=metric),
        reduction="none",
        backend="cpu",
    )
    assert_close(
        compute_with_gradients(
            make_loss(5.0, metric=metric), *inputs, x_lengths=lengths
        ),
        compute_with_gradients(reference, *inputs, x_lengths=lengths),
    )


@pytest.mark.parametrize("n_channels", [1, 20])
def test_float32_accuracy_with_large_offset(make_loss, make_tensor, n_channels):
    inputs = [(make_tensor(1, n, n_channels) + 1e4).float() for n in (7, 6)]
    result = compute_with_gradients(make_loss(), *inputs)
    exact = compute_with_gradients(enumerate_value, *(x[0].double() for x in inputs))
    for actual, expected in zip(result, exact, strict=True):
        assert_close(actual[0].double(), expected, rtol=1e-5, atol=2e-5)


@pytest.mark.parametrize("gamma", [1e-300, 1e-35, 1e25])
def test_extreme_gamma_in_float32(make_loss, make_tensor, gamma):
    x, y = make_tensor(1, 4, 1).float(), make_tensor(1, 3, 1).float()
    expected = enumerate_value(x[0].double(), y[0].double(), gamma=gamma * (gamma > 1))
    assert_close(make_loss(gamma)(x, y)[0], expected.float())


def test_gradient_in_one_input(make_loss, pair):
    x, y = (series[:1, :2] for series in pair)
    _, in_x, in_y = compute_with_gradients(loss := make_loss(), x, y)
    assert_close(torch.autograd.grad(loss(x, y.detach()), x)[0], in_x)
    assert_close(torch.autograd.grad(loss(x.detach(), y), y)[0], in_y)


@too_slow_to_interpret
def test_gradcheck_same_tensor_twice(make_loss, pair):
    assert torch.autograd.gradcheck(
        lambda x: make_loss()(x, x), pair[0], fast_mode=True
    )


class LearnedCost(torch.nn.Linear):
    def forward(self, x, y):
        return torch.cdist(x @ self.weight, y @ self.weight)


@too_slow_to_interpret
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_cost_module_is_trained_in_float32(make_loss, pair, device, dtype):
    x, y = (series.detach()[:1].to(dtype) for series in pair)
    loss = make_loss(metric=LearnedCost(2, 2, bias=False)).to(device, dtype)
    (weight,) = loss.parameters()
    value = loss(x, y)
    value.backward()

    def enumerate_in_weight(weight):
        first, second = (series[0].double() @ weight for series in (x, y))
        return enumerate_value(first, second, metric=torch.cdist)

    expected, gradient = compute_with_gradients(enumerate_in_weight, weight.double())
    assert_close(value[0], expected.float())
    assert_close(weight.grad, gradient.to(dtype), rtol=1e-2, atol=1e-4)


@each_cost_source
def test_padding_is_ignored(make_loss, make_tensor, metric, n_channels):
    loss = partial(make_loss(metric=metric), **SHORT_LENGTHS)
    x, y = make_tensor(2, 9, n_channels), make_tensor(2, 6, n_channels)
    expected = compute_with_gradients(loss, x, y)
    x[0, 1:], y[0, 3:], x[1, 2:], y[1, 2:] = np.nan, np.inf, 1e300, np.nan
    result = compute_with_gradients(loss, x, y)
    assert_close(result, expected, rtol=0, atol=0)
    assert not result[1][0, 1:].any()


@each_cost_source
@pytest.mark.parametrize("gamma", [1.0, pytest.param(0, marks=too_slow_to_interpret)])
def test_non_finite_value_affects_only_its_pair(
    make_loss, make_tensor, is_interpreted, metric, gamma, n_channels
):
    n, m = (2, 2) if is_interpreted else (70, 50)
    x, y = make_tensor(4, n, n_channels), make_tensor(4, m, n_channels)
    loss = make_loss(gamma, metric=metric)
    expected = compute_with_gradients(loss, x[:1], y[:1])
    x[1, -1], x[2, n // 2, 0], y[3, 0, 1] = np.nan, np.inf, np.nan
    for result, finite in zip(
        compute_with_gradients(loss, x, y), expected, strict=True
    ):
        assert result[1:].isnan().all()
        assert_close(result[:1], finite)
    with torch.no_grad():
        assert loss(x, y).isnan().tolist() == [False, True, True, True]


def test_nan_reaches_later_tiles(make_loss, make_tensor):
    x, y = make_tensor(1, 5), make_tensor(1, 2)
    x[0, 0] = np.nan
    assert all(z.isnan().all() for z in compute_with_gradients(make_loss(), x, y))


@pytest.mark.parametrize("gamma", [0, 1.0])
def test_infinite_costs_forbid_matches(make_loss, device, gamma):
    identity = torch.eye(3, device=device)
    costs = torch.zeros(3, 3, 3, device=device).masked_fill(identity == 0, torch.inf)
    costs[1, 1, 1], costs[2, 0, 0] = torch.inf, -torch.inf
    loss = make_loss(gamma, metric="precomputed")
    values, gradients = compute_with_gradients(loss, costs)
    assert_close(values.cpu(), torch.tensor([0, torch.inf, torch.nan]), equal_nan=True)
    assert_close(gradients[0], identity)
    assert gradients[1:].isnan().all()


def test_pair_without_path_is_infinite(make_loss, make_tensor):
    loss = make_loss(open_end=True, band=1)
    values, in_x, _ = compute_with_gradients(loss, make_tensor(1, 6), make_tensor(1, 3))
    assert values == torch.inf
    # Only the first four rows have cells in the band.
    assert in_x[:, :4].isnan().all()


@pytest.mark.parametrize("n_channels", [1, 9])
def test_float32_overflow_is_infinite(make_loss, device, n_channels):
    x = torch.full((1, 2, n_channels), 3e38, device=device)
    assert compute_with_gradients(make_loss(), x, torch.zeros_like(x))[0] == torch.inf


@too_slow_to_interpret
@each_metric
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_low_precision_is_computed_in_float32(make_loss, pair, device, metric, dtype):
    loss, (x, y) = make_loss(metric=metric), (series.to(dtype) for series in pair)
    values, in_x, _ = compute_with_gradients(loss, x, y)
    exact, exact_in_x, _ = compute_with_gradients(loss, x.double(), y.double())
    assert_close(values, exact.float())
    assert_close(in_x, exact_in_x.to(dtype))
    with torch.autocast(device, torch.bfloat16):
        assert_close(loss(x, y), values, rtol=0, atol=0)


def test_strides_and_mixed_dtypes(make_loss, pair):
    x, y = (series.detach()[:2, :2, 0] for series in pair)
    y = y[:1].round().expand(2, -1)
    expected = make_loss()(x[..., None].clone(), y[..., None].clone())
    assert_close(make_loss()(x.T.contiguous().T, y.long()), expected)
    assert_close(make_loss()(x, y), expected)


@pytest.mark.parametrize(
    "n_channels", [pytest.param(1, marks=too_slow_to_interpret), 6]
)
def test_result_is_independent_of_working_memory(make_loss, make_tensor, n_channels):
    loss = partial(make_loss(), **SHORT_LENGTHS)
    inputs = make_tensor(2, 3, n_channels), make_tensor(2, 4, n_channels)
    expected = compute_with_gradients(loss, *inputs)
    with config_context(working_memory=1e-5):
        assert_close(compute_with_gradients(loss, *inputs), expected)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_no_graph_without_gradients(make_loss, pair, mode):
    x, y = (series[:1, :2] for series in pair)
    expected = make_loss()(x, y)
    with mode():
        result = make_loss()(x, y)
    assert result.grad_fn is None
    assert result == expected

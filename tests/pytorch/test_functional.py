from functools import partial

import numpy as np
import pytest
import torch
from sklearn import config_context
from sklearn.neighbors import KNeighborsClassifier
from support.torch_cases import (
    LENGTHS,
    METRICS,
    PENALTIES,
    SHORT_LENGTHS,
    X_LENGTHS,
    Y_LENGTHS,
    compute_costs,
    compute_with_gradients,
    each_metric,
    enumerate_pair,
    enumerate_value,
    format_id,
    too_slow_to_interpret,
    trim_padding,
)
from torch.testing import assert_close

from sklearn_tsot import metrics
from sklearn_tsot.torch import pairwise_soft_dtw, soft_dtw_alignment

DIVERGENCE = {"divergence": True, "normalize": True, "band": 2, **PENALTIES}


def enumerate_matrix(X, Y, x_lengths=X_LENGTHS, y_lengths=Y_LENGTHS, **options):
    rows, columns = trim_padding(X, x_lengths), trim_padding(Y, y_lengths)
    return torch.stack(
        [torch.stack([enumerate_value(x, y, **options) for y in columns]) for x in rows]
    )


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"gamma": 0, "metric": "cityblock"}, marks=too_slow_to_interpret),
        {"open_end": True},
        DIVERGENCE,
        *(
            pytest.param({"metric": metric, **DIVERGENCE}, marks=too_slow_to_interpret)
            for metric in METRICS[1:]
        ),
    ],
    ids=format_id,
)
@pytest.mark.parametrize(
    "working_memory", [1024, pytest.param(1e-5, marks=too_slow_to_interpret)]
)
@torch.no_grad()
def test_pairwise_matches_enumeration(
    pair, backend, is_interpreted, options, working_memory
):
    x_lengths, y_lengths = X_LENGTHS, Y_LENGTHS[:2]
    if is_interpreted:
        x_lengths, y_lengths = SHORT_LENGTHS.values()
    X, Y = pair[0][: len(x_lengths)], pair[1][:2]
    compute = partial(
        pairwise_soft_dtw, x_lengths=x_lengths, backend=backend, **options
    )
    with config_context(working_memory=working_memory):
        rectangle, square = compute(X, Y, y_lengths=y_lengths), compute(X)
    assert_close(rectangle, enumerate_matrix(X, Y, x_lengths, y_lengths, **options))
    assert_close(square, enumerate_matrix(X, X, x_lengths, x_lengths, **options))


@too_slow_to_interpret
@each_metric
@pytest.mark.parametrize("working_memory", [1024, 1e-3])
def test_pairwise_gradients_match_enumeration(pair, backend, metric, working_memory):
    options = {"metric": metric, **DIVERGENCE}
    with config_context(working_memory=working_memory):
        result = compute_with_gradients(
            pairwise_soft_dtw, *pair, **LENGTHS, backend=backend, **options
        )
    assert_close(result, compute_with_gradients(enumerate_matrix, *pair, **options))


def test_pairwise_nan_affects_only_its_series(make_tensor, backend):
    X = make_tensor(3, 2)
    X[1, 1] = np.nan
    is_nan = torch.tensor([False, True, False], device=X.device)
    with config_context(working_memory=1e-5):
        matrix = pairwise_soft_dtw(X, backend=backend)
    assert_close(matrix.isnan(), is_nan[:, None] | is_nan)


@too_slow_to_interpret
def test_pairwise_feeds_precomputed_estimator(make_tensor, backend):
    train, test = make_tensor(40, 50).float(), make_tensor(30, 45).float()
    labels, options = np.arange(40) % 3, {"gamma": 0.5, "divergence": True}
    square = pairwise_soft_dtw(train, backend=backend, **options).cpu()
    assert_close(square, square.T, rtol=0, atol=0)
    assert not square.diagonal().any()
    model = KNeighborsClassifier(1, metric="precomputed").fit(square, labels)
    expected = metrics.pairwise_soft_dtw(
        test.cpu().numpy(), train.cpu().numpy(), **options
    )
    np.testing.assert_array_equal(
        model.predict(pairwise_soft_dtw(test, train, backend=backend, **options).cpu()),
        labels[expected.argmin(axis=1)],
    )


@pytest.mark.parametrize(
    ("metric", "options"),
    [
        ("sqeuclidean", PENALTIES),
        pytest.param("cityblock", {"gamma": 0}, marks=too_slow_to_interpret),
        pytest.param("cosine", {"open_begin": True}, marks=too_slow_to_interpret),
        pytest.param(
            METRICS[3], {"band": 1, "max_slope": 2}, marks=too_slow_to_interpret
        ),
    ],
    ids=format_id,
)
def test_alignment_matches_enumeration(pair, backend, metric, options):
    align = partial(soft_dtw_alignment, **LENGTHS, backend=backend, **options)
    alignments = align(*pair, metric=metric)
    expected = torch.zeros_like(alignments)
    for index, (n, m) in enumerate(zip(X_LENGTHS, Y_LENGTHS, strict=True)):
        x, y = pair[0][index, :n], pair[1][index, :m]
        expected[index, :n, :m] = enumerate_pair(x, y, metric, **options)[1]
    assert not alignments.requires_grad
    assert_close(alignments, expected)
    assert_close(align(compute_costs(*pair, metric), metric="precomputed"), expected)


def test_alignment_avoids_overflow_and_reports_infinite_input(backend, device):
    x = torch.tensor([[0, 1e30], [0, torch.inf]], device=device)
    alignments = soft_dtw_alignment(x, x[:1].expand(2, -1), backend=backend)
    assert_close(alignments[0], torch.eye(2, device=device))
    assert alignments[1].isnan().all()

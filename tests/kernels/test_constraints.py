"""Open ends and the slope limit against the oracles, on every kernel variant."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import config_context
from support.batches import make_batch, make_pairs
from support.oracles import (
    approximate_gradient,
    compute_by_enumeration,
    compute_by_recursion,
    make_constraint_mask,
)

from sklearn_tsot._dtw import backend
from sklearn_tsot._dtw.alignment import compute_expected_alignment, find_best_paths
from sklearn_tsot._dtw.batch import Pairs
from sklearn_tsot._dtw.costs import dispatch
from sklearn_tsot._dtw.costs.precomputed import make_matrix_pairs
from sklearn_tsot._dtw.params import DTWParams, check_band, check_max_slope

pytestmark = pytest.mark.usefixtures("every_variant")

BEGIN, END = {"open_begin": True}, {"open_end": True}
WARP = {"warp_penalty": 0.6}
PENALTIES = {**WARP, "time_penalty": 4.0}
CONSTRAINTS = [
    {"max_slope": 1},
    {"max_slope": 1.5, **PENALTIES},
    {"max_slope": 3, "band": 1},
    BEGIN | END,
    BEGIN | END | WARP,
    *(
        end | others
        for end in (BEGIN, END)
        for others in [
            {},
            PENALTIES,
            {"band": 0},
            {"band": 3, **WARP},
            {"band": 0.4, **PENALTIES},
            {"max_slope": 2},
            {"max_slope": 1.5, "band": 1, **PENALTIES},
        ]
    ),
]
SMALL_SHAPES = [(1, 1), (1, 4), (4, 1), (2, 2), (2, 7), (5, 3), (5, 4), (4, 5), (5, 5)]
each_constraint = pytest.mark.parametrize("options", CONSTRAINTS, ids=str)


def make_params(gamma, band=None, max_slope=None, **options):
    return DTWParams(
        gamma, check_band(band), max_slope=check_max_slope(max_slope), **options
    )


def make_matrix_pair(costs):
    return make_matrix_pairs(make_batch([costs]), np.array([costs.shape[1]]))


def sample_series(rng, shapes, n_channels, dtype=np.float64):
    return (
        [rng.normal(size=(length, n_channels)).astype(dtype) for length in lengths]
        for lengths in zip(*shapes, strict=True)
    )


def compute_expected_gradients(x, y, alignment):
    contributions = 2 * alignment[..., None] * (x[:, None] - y)
    return contributions.sum(axis=1), -contributions.sum(axis=0)


@functools.cache
def enumerate_small_pairs(gamma, option_items):
    """Return series, and results that the kernel variants share."""
    X, Y = sample_series(np.random.default_rng(0), SMALL_SHAPES, 2)
    options = dict(option_items)
    return [
        (x, y, *compute_by_enumeration(x, y, gamma, **options))
        for x, y in zip(X, Y, strict=True)
    ]


@pytest.mark.parametrize("gamma", [0, 0.1, 5])
@each_constraint
def test_outputs_match_enumeration(gamma, options):
    dtw_params = make_params(gamma, **options)
    for x, y, value, alignment in enumerate_small_pairs(gamma, (*options.items(),)):
        pair = make_pairs([x], [y])
        result = backend.compute_gradients(pair, dtw_params, with_y_gradients=True)
        assert_allclose(result.values, value, rtol=1e-11)
        assert_array_equal(backend.compute_values(pair, dtw_params), result.values)
        x_gradient, y_gradient = compute_expected_gradients(x, y, alignment)
        assert_allclose(result.x_gradients, x_gradient, atol=1e-11)
        assert_allclose(result.y_gradients, y_gradient, atol=1e-11)
        dense = compute_expected_alignment(pair.X, pair.Y, dtw_params, sparse=False)
        assert_allclose(dense, alignment, atol=1e-12)
        if gamma == 0:
            _, rows, columns, _ = find_best_paths(pair, dtw_params)
            assert_array_equal([rows, columns], alignment.nonzero())


@pytest.mark.parametrize("gamma", [0, 0.7])
@each_constraint
def test_signed_and_infinite_costs_match_enumeration(rng, gamma, options):
    dtw_params = make_params(gamma, metric="precomputed", **options)
    for shape in [(1, 4), (4, 1), (2, 6), (5, 3), (4, 4)]:
        costs = np.where(rng.random(shape) < 0.1, np.inf, 3 * rng.normal(size=shape))
        value, alignment = compute_by_enumeration(costs, None, gamma, **options)
        result = backend.compute_gradients(make_matrix_pair(costs), dtw_params)
        assert_allclose(result.values, value, rtol=1e-11)
        if value < np.inf:
            assert_allclose(result.x_gradients, alignment, atol=1e-12)


@pytest.mark.parametrize("gamma", [0, 0.3])
@each_constraint
def test_values_match_recursion(rng, gamma, options):
    X, Y = sample_series(rng, [(21, 70), (40, 38), (45, 24)], 1)
    expected = [
        compute_by_recursion(x, y, gamma, **options) for x, y in zip(X, Y, strict=True)
    ]
    for dtype, rtol in [(np.float64, 1e-12), (np.float32, 1e-5)]:
        pairs = make_pairs(*([series.astype(dtype) for series in Z] for Z in (X, Y)))
        values = backend.compute_values(pairs, make_params(gamma, **options))
        assert_allclose(values, expected, rtol=rtol)


@each_constraint
def test_alignment_support_is_the_allowed_region(options):
    dtw_params = make_params(1e9, **options)
    constraints = {name: options[name] for name in options.keys() - PENALTIES.keys()}
    for n, m in [(7, 7), (9, 25), (13, 13), (16, 31), (22, 21), (4, 30)]:
        x, y, _, _ = make_pairs([np.zeros((n, 1))], [np.zeros((m, 1))])
        alignment = compute_expected_alignment(x, y, dtw_params, sparse=True)
        has_path = compute_by_recursion(x.steps, y.steps, 0, **options) < np.inf
        expected = make_constraint_mask(n, m, **constraints) & has_path
        assert_array_equal(alignment.toarray() > 0, expected)


@pytest.mark.parametrize("n_channels", [1, 3, 37])
@pytest.mark.parametrize("gamma", [0, 0.5])
@each_constraint
def test_long_series_match_their_cost_matrices(rng, n_channels, gamma, options):
    if "band" in options and options["band"] >= 1:
        options = options | {"band": 15 * options["band"]}
    X, Y = sample_series(rng, [(70, 300), (150, 141), (200, 330)], n_channels)
    for x, y in zip(X, Y, strict=True):
        result = backend.compute_gradients(
            make_pairs([x], [y]), make_params(gamma, **options), with_y_gradients=True
        )
        value, alignment, *_ = backend.compute_gradients(
            make_matrix_pair(cdist(x, y, "sqeuclidean")),
            make_params(gamma, metric="precomputed", **options),
        )
        assert_allclose(result.values, value, rtol=1e-11)
        x_gradient, y_gradient = compute_expected_gradients(x, y, alignment)
        assert_allclose(result.x_gradients, x_gradient, atol=1e-8)
        assert_allclose(result.y_gradients, y_gradient, atol=1e-8)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("gamma", [0, 0.3])
@each_constraint
def test_results_identical_with_lanes_stripes_and_checkpoints(
    rng, dtype, gamma, options
):
    dtw_params = make_params(gamma, **options)
    shapes = [(2, 8)] * 33 + [(12, 20)] * 9 + [(700, 900)]
    shapes += [*rng.integers((40, 50), 58, size=(19, 2))]
    X, Y = sample_series(rng, shapes, 2, dtype)

    def compute_outputs(X, Y):
        pairs = make_pairs(X, Y)
        return [
            backend.compute_values(pairs, dtw_params),
            *backend.compute_gradients(pairs, dtw_params, with_y_gradients=True)[:3],
            backend.compute_paths(pairs, dtw_params)[1],
        ]

    separate = [compute_outputs([x], [y]) for x, y in zip(X, Y, strict=True)]
    expected = [np.concatenate(output) for output in zip(*separate, strict=True)]
    assert_array_equal(expected[0], expected[1])
    for working_memory in (16, 0):
        with config_context(working_memory=working_memory):
            outputs = compute_outputs(X, Y)
        for output, expected_output in zip(outputs, expected, strict=True):
            assert_array_equal(output, expected_output)


@pytest.mark.parametrize("end", [BEGIN, END], ids=str)
def test_time_penalty_follows_each_partner_of_one_series(rng, end):
    x, Y = rng.normal(size=(9, 1)), [rng.normal(size=(m, 1)) for m in range(70, 30, -1)]
    pairs = Pairs.from_one_to_all(x, make_batch(Y))
    values = backend.compute_values(pairs, make_params(0.5, **end, **PENALTIES))
    expected = [compute_by_recursion(x, y, 0.5, **end, **PENALTIES) for y in Y]
    assert_allclose(values, expected, rtol=1e-12)


@pytest.mark.parametrize("metric", ["cityblock", "cosine", cdist, "sqeuclidean"])
@pytest.mark.parametrize(
    "options", [BEGIN | END, BEGIN | {"band": 3}, END | {"max_slope": 2}], ids=str
)
def test_gradient_matches_finite_differences(rng, metric, options):
    x, y = rng.normal(size=(7, 3)), rng.normal(size=(19, 3))
    if metric == "sqeuclidean":
        y[::3, 1] = np.nan
    dtw_params = make_params(0.7, metric=metric, **options)
    gradient = dispatch.compute_gradients(make_pairs([x], [y]), dtw_params).x_gradients
    expected = approximate_gradient(
        lambda z: dispatch.compute_values(make_pairs([z], [y]), dtw_params)[0], x
    )
    assert_allclose(gradient, expected, atol=1e-6)


def test_ties_prefer_first_end_then_start_diagonal_and_up():
    for options, expected_columns in [
        (BEGIN | END, [0, 0, 0]),
        (END, [0, 0, 0]),
        (BEGIN, [2, 3, 4]),
    ]:
        pair = make_pairs([np.zeros((3, 1))], [np.zeros((5, 1))])
        _, rows, columns, _ = find_best_paths(pair, make_params(0, **options))
        assert_array_equal([rows, columns], [[0, 1, 2], expected_columns])


@pytest.mark.parametrize("options", [{"max_slope": 1.5}, BEGIN, END], ids=str)
def test_values_exact_up_to_cutoffs(rng, options):
    pairs = make_pairs(*sample_series(rng, [(60, 90)] * 5, 1))
    dtw_params = make_params(0, **options)
    exact = backend.compute_values(pairs, dtw_params)
    assert_array_equal(backend.compute_values(pairs, dtw_params, exact), exact)

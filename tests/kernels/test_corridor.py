"""A corridor excludes the paths that leave it, and has no other effect."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from support.batches import make_pairs
from support.oracles import approximate_gradient

from sklearn_tsot._dtw.alignment import compute_barycentric_projection
from sklearn_tsot._dtw.divergence import Corridor, compute_pair_derivatives
from sklearn_tsot._dtw.params import DTWParams

pytestmark = pytest.mark.usefixtures("every_variant")


@pytest.mark.parametrize("gamma", [0, 0.05])
@pytest.mark.parametrize("band", [math.inf, 0.4])
@pytest.mark.parametrize("n_channels", [1, 3, 30])
def test_corridor_around_true_alignment_has_no_effect(rng, gamma, band, n_channels):
    def make_waves(length, power):
        time = np.linspace(0, 1, length)[:, None] ** power
        return np.sin(20 * time + np.arange(n_channels)) + 5 * time

    X = [make_waves(length, 1) for length in (200, 150, 200, 200)]
    Y = [make_waves(*args) for args in [(200, 1.6), (260, 0.7), (90, 1.2), (200, 0.8)]]
    pairs, dtw_params = make_pairs(X, Y), DTWParams(gamma, band, warp_penalty=0.01)
    last_columns = pairs.X.repeat_per_step(pairs.Y.lengths - 1)
    positions = compute_barycentric_projection(pairs, dtw_params).positions
    columns = (positions * last_columns).round().astype(np.intp)
    expected = compute_pair_derivatives(pairs, dtw_params, "masses", "moments")
    for working_memory in (16, 0.01):
        with config_context(working_memory=working_memory):
            result = compute_pair_derivatives(
                pairs, dtw_params, "masses", "moments", corridor=Corridor(columns, 32)
            )
        for output, expected_output in zip(result, expected, strict=True):
            assert_allclose(output, expected_output, atol=1e-5)


@pytest.mark.parametrize("band", [math.inf, 0, 1, 5])
@pytest.mark.parametrize("shape", [(1, 9), (9, 1), (12, 30), (30, 12), (20, 20)])
def test_arbitrary_corridor_has_path_and_gradient(rng, band, shape):
    x, y = (rng.normal(size=(length, 1)) for length in shape)
    corridor = Corridor(rng.integers(-20, 50, len(x)).astype(np.intp), 4)

    def compute_derivatives(x, corridor=corridor):
        return compute_pair_derivatives(
            make_pairs([x], [y]), DTWParams(1, band), corridor=corridor
        )

    assert (
        compute_derivatives(x, None).values - 1e-9
        <= compute_derivatives(x).values
        < 10 * sum(shape)
    )
    expected = approximate_gradient(lambda x: compute_derivatives(x).values[0], x)
    assert_allclose(compute_derivatives(x).gradients, expected, atol=1e-6)


def test_corridor_excludes_distant_match():
    x, y = np.eye(60)[[10, 40], :, None]
    diagonal = Corridor(np.arange(60, dtype=np.intp), 8)
    pairs = make_pairs([x], [y])
    assert compute_pair_derivatives(pairs, DTWParams(0)).values == 0
    assert compute_pair_derivatives(pairs, DTWParams(0), corridor=diagonal).values == 2


def test_corridor_with_gaps(rng):
    time = np.linspace(0, 1, 300)[:, None]
    X, Y = [np.sin(9 * time)] * 2, [np.sin(9 * time**power) for power in (0.7, 1.5)]
    Y[0][40:120] = Y[1][10:290:3] = np.nan
    pairs, dtw_params = make_pairs(X, Y), DTWParams(0.01, time_penalty=0.1)
    expected = compute_barycentric_projection(pairs, dtw_params)
    columns = (np.nan_to_num(expected.positions) * 299).round().astype(np.intp)
    result = compute_barycentric_projection(pairs, dtw_params, Corridor(columns, 48))
    assert_allclose(result.positions, expected.positions, atol=1e-4)
    straight = Corridor(np.tile(np.arange(300, dtype=np.intp), 2), 16)
    restricted = compute_barycentric_projection(pairs, dtw_params, straight)
    assert np.nanmax(restricted.positions - result.positions) > 0.05

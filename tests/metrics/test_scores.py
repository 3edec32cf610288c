import pickle

import numpy as np
from numpy.testing import assert_allclose
from sklearn.metrics import (
    make_scorer,
    mean_squared_error,
    r2_score,
    silhouette_score,
)
from support.oracles import (
    compute_by_recursion,
)
from support.synthetic_series import make_bump, make_bumps

from sklearn_tsot import SoftDTWBarycenter, metrics
from sklearn_tsot.metrics import (
    d2_dtw_score,
    mean_dtw_error,
    mean_timing_error,
    pairwise_soft_dtw,
)


def test_one_step_scores_match_sklearn(rng):
    truth, forecast, weights = rng.uniform(size=(3, 30))
    for dtw_score, sklearn_score in [
        (mean_dtw_error, mean_squared_error),
        (d2_dtw_score, r2_score),
    ]:
        expected = sklearn_score(truth, forecast, sample_weight=weights)
        assert_allclose(dtw_score(truth, forecast, sample_weight=weights), expected)


def test_d2_zero_for_dba_barycenter(rng):
    truth = make_bumps(rng, rng.uniform(1, 2, 12))
    constant = SoftDTWBarycenter(solver="dba").fit(truth).barycenter_
    assert_allclose(d2_dtw_score(truth, [constant] * 12), 0, atol=1e-12)
    assert d2_dtw_score(truth, [truth.mean(axis=0)] * 12) < 0
    assert d2_dtw_score(truth, truth) == 1


def test_d2_constant_targets():
    truth = np.full((7, 3), 0.1)
    assert d2_dtw_score(truth, truth) == 1
    assert d2_dtw_score(truth, truth + 1) == 0


def test_silhouette_matches_sklearn_on_divergence(rng):
    labels = np.tile([1, -1], 8)
    X = [row[: 40 - i] for i, row in enumerate(make_bumps(rng, labels))]
    matrix = pairwise_soft_dtw(X, gamma="scale", divergence=True)
    for params in [{}, {"sample_size": 9, "random_state": 0}]:
        expected = silhouette_score(matrix, labels, metric="precomputed", **params)
        assert_allclose(metrics.silhouette_score(X, labels, **params), expected)
    assert (
        -1 <= metrics.silhouette_score(X, np.sort(labels)) < 0.1 < 0.5 < expected <= 1
    )


def test_timing_error_equals_event_shift(rng):
    shifts, weights = rng.integers(-6, 7, size=40), rng.random(40)
    truth = np.tile(make_bump(60, 0.5), (40, 1))
    forecasts = [np.roll(truth[0], shift) for shift in shifts]
    expected = np.average(np.abs(shifts), weights=weights)
    result = mean_timing_error(truth, forecasts, sample_weight=weights)
    assert_allclose(result, expected)
    noisy = truth + 0.02 * rng.normal(size=truth.shape)
    assert_allclose(
        mean_timing_error(noisy, forecasts), np.abs(shifts).mean(), rtol=0.1
    )
    assert mean_timing_error(truth, truth) == 0


def test_mean_dtw_error_penalties():
    truth, late = [[0, 3, 0, 0, 0]], [[0, 0, 0, 3, 0]]
    assert mean_dtw_error(truth, late) == 0
    assert mean_dtw_error(truth, late, warp_penalty=1) == 4
    expected = compute_by_recursion(truth[0], late[0], 0, time_penalty=2)
    assert_allclose(mean_dtw_error(truth, late, time_penalty=2), expected)


def test_pickled_scorer_names_public_module():
    data = pickle.dumps(make_scorer(d2_dtw_score))
    assert b"sklearn_tsot.metrics._" not in data
    assert repr(pickle.loads(data)) == repr(make_scorer(d2_dtw_score))

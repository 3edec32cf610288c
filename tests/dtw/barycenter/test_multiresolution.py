"""Searching on downsampled float32 copies must not degrade the result."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import adjusted_rand_score
from support.synthetic_series import evaluate_gait, make_bumps, make_warped_copies

from sklearn_tsot import SoftDTWBarycenter, SoftDTWKMeans
from sklearn_tsot._dtw.barycenter import multiresolution
from sklearn_tsot._dtw.batch import RaggedBatch
from sklearn_tsot._dtw.params import DTWParams
from sklearn_tsot._dtw.weighted_batch import WeightedBatch
from sklearn_tsot.metrics import pairwise_soft_dtw

NO_PENALTIES = {"warp_penalty": 0, "time_penalty": 0}
TIME = np.arange(256)


def make_noisy_bumps(rng):
    return make_bumps(rng, np.ones(12), 256, noise=0.1)


def make_ripples(rng):
    phases = rng.uniform(0, 7, (12, 1))
    return np.sin(TIME / 40) + 0.3 * np.sin(0.6 * TIME + phases)


def make_spikes(rng):
    return 5.0 * (rng.integers(60, 200, (12, 1)) == TIME) + rng.normal(0, 0.02, 256)


def make_fast_oscillations(rng):
    return np.sin(1.1 * TIME + rng.uniform(0, 7, (12, 1)))


def make_ragged_bumps(rng):
    return [make_bumps(rng, [1], length)[0] for length in rng.integers(60, 400, 12)]


def make_bumps_with_nan(rng):
    X = np.stack([bumps := make_noisy_bumps(rng), 1000 - bumps], axis=2)
    X[rng.random(X.shape) < 0.1] = X[:4, 100:130] = np.nan
    return X


def build_test_pyramid(X):
    weighted_batch = WeightedBatch(
        RaggedBatch.from_array(X[..., None]), np.ones(len(X))
    )
    return multiresolution.build_pyramid(
        weighted_batch, X.shape[1], DTWParams(X.var() / 2)
    )


@pytest.mark.parametrize(
    "make_data",
    [
        make_noisy_bumps,
        make_ripples,
        make_spikes,
        make_fast_oscillations,
        make_ragged_bumps,
        make_bumps_with_nan,
    ],
)
def test_barycenter_score_close_to_fit_without_downsampling(
    rng, make_data, monkeypatch
):
    result = SoftDTWBarycenter().fit(X := make_data(rng))
    monkeypatch.setattr(multiresolution, "MIN_DOWNSAMPLED_LENGTH", 10**6)
    expected = SoftDTWBarycenter().fit(X)
    assert -result.score(X) < -1.15 * expected.score(X)
    heights = (np.ptp(model.barycenter_, axis=0) for model in (result, expected))
    assert_allclose(*heights, rtol=0.05)


def test_coarse_resolution_drops_noise_but_keeps_oscillations_and_spikes(rng):
    def get_coarse_length(X):
        return multiresolution.select_coarse_resolutions(build_test_pyramid(X))[
            -1
        ].length

    assert (
        get_coarse_length(make_noisy_bumps(rng) + rng.normal(0, 0.3, (12, 256))) <= 64
    )
    assert get_coarse_length(make_fast_oscillations(rng)) >= 128
    assert get_coarse_length(make_spikes(rng)) == 256


def test_kmeans_separates_clusters_by_high_frequencies(rng):
    true_labels = np.arange(18) % 2
    X = np.sin(np.c_[[0.8, 1.4]][true_labels] * TIME + rng.uniform(0, 7, (18, 1)))
    labels = SoftDTWKMeans(2, random_state=0).fit_predict(X + np.sin(TIME / 40))
    assert adjusted_rand_score(true_labels, labels) == 1


def test_kmeans_separates_clusters_beyond_float32_precision(rng):
    true_labels = np.arange(24) % 4
    X = make_bumps(rng, (-1) ** true_labels, 70) + 1e8 * (true_labels // 2)[:, None]
    model = SoftDTWKMeans(4, gamma=0.01, random_state=0, **NO_PENALTIES)
    assert adjusted_rand_score(true_labels, model.fit_predict(X)) == 1


@pytest.mark.parametrize("options", [{}, NO_PENALTIES], ids=str)
def test_centers_equal_mean_in_float64_with_zero_band(rng, options):
    X = make_noisy_bumps(rng)
    result = SoftDTWBarycenter(band=0, **options).fit(X).barycenter_
    assert_allclose(result, X.mean(axis=0), atol=1e-12)
    result = SoftDTWKMeans(1, band=0, **options).fit(X).cluster_centers_[0]
    assert_allclose(result, X.mean(axis=0), atol=1e-12)


@pytest.mark.parametrize("options", [{}, NO_PENALTIES], ids=str)
def test_objective_and_labels_exact_for_long_series(rng, options):
    X = make_warped_copies(rng, evaluate_gait, 0.2, 0.1, n_series=8, length=700)
    for model in (SoftDTWBarycenter(**options), SoftDTWKMeans(2, **options)):
        centers = model.fit(X)._get_centers().to_array()
        params = {name: getattr(model, f"{name}_") for name in ("gamma", *NO_PENALTIES)}
        distances = pairwise_soft_dtw(X, centers, **params)
        assert_allclose(model.objective_, distances.min(axis=1).sum() / 700)
    assert (model.labels_ == distances.argmin(axis=1)).all()

"""The pruned k-NN search matches brute force, including ties."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context

from sklearn_tsot import SoftDTWKMeans, SoftDTWKNeighborsTransformer
from sklearn_tsot._dtw.neighbors import knn
from sklearn_tsot.metrics import pairwise_soft_dtw


@pytest.fixture
def always_filter(monkeypatch):
    """Enable LowerBoundFilter for datasets that are too small to benefit from it."""
    for name in ("CELLS_PER_PAIR", "CELLS_PER_STEP", "CELLS_PER_ENVELOPE"):
        monkeypatch.setattr(knn, name, 0)


def make_random_walks(rng, *shape):
    return rng.normal(size=(130, *shape)).cumsum(axis=1)


DATASETS = {
    "walks": lambda rng: make_random_walks(rng, 45),
    "channels": lambda rng: make_random_walks(rng, 35, 3),
    "float32": lambda rng: make_random_walks(rng, 45).astype(np.float32),
    "unequal": lambda rng: [
        x[: rng.integers(1, 60)] for x in make_random_walks(rng, 60, 2)
    ],
    "nearly equal": lambda rng: [
        x[: rng.integers(40, 45)] for x in make_random_walks(rng, 45)
    ],
    "ties": lambda rng: np.repeat(rng.integers(2, size=(130, 5)), 7, axis=1),
    "finer than float32": lambda rng: (
        make_random_walks(rng, 40)[0] + 1e-8 * make_random_walks(rng, 40)
    ),
    "large offset": lambda rng: 1e9 + make_random_walks(rng, 40),
    "tiny": lambda rng: 1e-120 * make_random_walks(rng, 40),
    "one outlier": lambda rng: np.r_[
        make_random_walks(rng, 40)[1:], [[1e12] + [0] * 39]
    ],
    "constant": lambda rng: np.ones((130, 20)),
    "gaps": lambda rng: np.where(
        rng.random((130, 30)) < 0.1, np.nan, make_random_walks(rng, 30)
    ),
}


def assert_matches_brute_force(X, k, **params):
    queries, series = X[:20], X[20:]
    model = SoftDTWKNeighborsTransformer(k, **params).fit(series)
    fitted_params = {
        name: getattr(model, name + "_")
        for name in ("gamma", "warp_penalty", "time_penalty", "band")
    }
    matrix = pairwise_soft_dtw(queries, series, divergence=True, **fitted_params)
    distances, indices = model.kneighbors(queries)
    assert_array_equal(indices, matrix.argsort(axis=1, kind="stable")[:, :k])
    assert_array_equal(distances, np.sort(matrix, axis=1)[:, :k])


@pytest.mark.usefixtures("always_filter", "every_variant")
@pytest.mark.parametrize("make_dataset", DATASETS.values(), ids=DATASETS)
@pytest.mark.parametrize("band", [None, 0, 1, 0.2])
def test_pruned_search_matches_brute_force(rng, make_dataset, band):
    X = make_dataset(rng)
    for k in (1, 3, 20):
        assert_matches_brute_force(X, k, band=band, warp_penalty=0)
        assert_matches_brute_force(X, k, band=band)
    assert_matches_brute_force(X, 2, band=band, time_penalty="scale")


def test_search_matches_brute_force_with_divergence_and_small_blocks(rng):
    with config_context(working_memory=0.05):
        assert_matches_brute_force(make_random_walks(rng, 20), 3, gamma="scale")
        assert_matches_brute_force(make_random_walks(rng, 80), 3, n_jobs=2)


def test_filter_keeps_only_k_candidates_for_random_walks(rng, monkeypatch):
    counts, find_candidates = [], knn.LowerBoundFilter.find_candidates

    def count_candidates(*arguments):
        counts.append(len((pairs := find_candidates(*arguments))[0]))
        return pairs

    monkeypatch.setattr(knn.LowerBoundFilter, "find_candidates", count_candidates)
    assert_matches_brute_force(make_random_walks(rng, 100), 2)
    assert counts == [20 * 2]


@pytest.mark.usefixtures("always_filter")
def test_kmeans_predict_matches_labels_with_pruned_search(rng):
    X = make_random_walks(rng, 20)
    model = SoftDTWKMeans(40, gamma=0, n_init=1, random_state=0).fit(X)
    assert_array_equal(model.predict(X), model.labels_)

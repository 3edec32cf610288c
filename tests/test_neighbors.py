import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array, csr_matrix
from sklearn import config_context, get_config
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import DBSCAN, SpectralClustering
from sklearn.ensemble import VotingClassifier
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    LocalOutlierFactor,
    NearestCentroid,
)
from sklearn.pipeline import make_pipeline
from support.oracles import compute_by_recursion
from support.synthetic_series import make_bump, make_bumps

from sklearn_tsot import (
    SoftDTWBarycenter,
    SoftDTWKNeighborsClassifier,
    SoftDTWKNeighborsClassifierCV,
    SoftDTWKNeighborsRegressor,
    SoftDTWKNeighborsTransformer,
    SoftDTWNearestCentroid,
    SoftDTWOutlierDetector,
)
from sklearn_tsot.metrics import pairwise_soft_dtw
from sklearn_tsot.preprocessing import make_windows


@pytest.mark.parametrize("divergence", [False, True])
@pytest.mark.parametrize("penalty", [0, 0.3])
def test_centroids_match_class_barycenters(rng, divergence, penalty):
    params = {
        "divergence": divergence,
        "warp_penalty": penalty,
        "time_penalty": penalty,
    }
    X, y, weights = rng.normal(size=(12, 9, 2)), np.tile(["b", "a"], 6), rng.random(12)
    model = SoftDTWNearestCentroid(0.5, **params).fit(X, y, weights)
    assert model.classes_.tolist() == ["a", "b"]
    for label, centroid in zip(model.classes_, model.centroids_, strict=True):
        barycenter = SoftDTWBarycenter(0.5, **params)
        barycenter.fit(X[y == label], sample_weight=weights[y == label])
        assert_allclose(centroid, barycenter.barycenter_)


def test_nearest_centroid_matches_sklearn_with_zero_band(rng):
    X, y = rng.normal(size=(60, 9)), rng.integers(3, size=60)
    expected = NearestCentroid().fit(X, y).predict(X)
    assert_array_equal(SoftDTWNearestCentroid(band=0).fit(X, y).predict(X), expected)


def test_nearest_centroid_outperforms_euclidean_with_time_shifts(rng):
    y = np.tile([1, 2], 20)
    X, X_test = make_bumps(rng, y), make_bumps(rng, y)
    assert SoftDTWNearestCentroid().fit(X, y).score(X_test, y) == 1
    assert NearestCentroid().fit(X, y).score(X_test, y) < 0.9


def test_nearest_centroid_is_unbiased_with_unequal_lengths():
    X = [make_bump(20, 0.4, 1, 0.1), make_bump(60, 0.5, -1, 0.1)]
    model = SoftDTWNearestCentroid(1.0).fit(X, [1, -1])
    queries = [make_bump(60, 0.6, 1, 0.1), make_bump(20, 0.3, -1, 0.1)]
    assert model.predict(queries).tolist() == [1, -1]


@pytest.mark.parametrize("n_classes", [2, 3])
def test_centroid_predict_proba_matches_gaussian_posterior(rng, n_classes):
    # With band=0, the posterior of isotropic Gaussian classes is a softmax.
    y, means = np.arange(3000) % n_classes, 0.4 * rng.normal(size=(n_classes, 8))
    X = means[y] + rng.normal(size=(3000, 8))
    likelihoods = np.exp(-np.square(X[:, None] - means).sum(axis=2) / 2)
    for unit in (1, 1e-6):
        result = SoftDTWNearestCentroid(band=0).fit(unit * X, y).predict_proba(unit * X)
        assert (
            np.abs(result - likelihoods / likelihoods.sum(axis=1)[:, None]).mean()
            < 0.025
        )


def test_centroid_predict_proba_is_smoothed_with_few_separable_series(rng):
    X, y = make_bumps(rng, [1, 1, -1, -1]), [0, 0, 1, 1]
    model = SoftDTWNearestCentroid().fit(X, y)
    assert_allclose(model.predict_proba(X).max(axis=1), 0.75, atol=0.05)


def test_nearest_centroid_supports_roc_auc_calibration_and_voting(rng):
    y = np.tile([1, 2, 3], 10)
    X = [make_bumps(rng, [height], rng.integers(30, 60))[0] for height in y]
    model = SoftDTWNearestCentroid()
    assert cross_val_score(model, X, y, scoring="roc_auc_ovr", cv=2).min() > 0.99
    assert cross_val_score(model, X, y == 3, scoring="roc_auc", cv=2).min() > 0.99
    estimators = [
        ("uncalibrated", model),
        ("calibrated", CalibratedClassifierCV(model, cv=2)),
    ]
    assert VotingClassifier(estimators, voting="soft").fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: np.exp(-d / 9)])
@pytest.mark.parametrize("gamma", [0, 1.0])
def test_knn_matches_sklearn_with_precomputed_distances(rng, weights, gamma):
    X = [rng.normal(size=(n, 2)) for n in rng.integers(5, 12, size=40)]
    classes, targets = rng.choice([*"abc"], 30), rng.normal(size=(30, 2))
    params = {"gamma": gamma, "warp_penalty": 0.2}
    distances = pairwise_soft_dtw(X, X[:30], divergence=True, **params)
    sklearn_params = {"weights": weights, "metric": "precomputed"}

    model = SoftDTWKNeighborsClassifier(4, weights=weights, **params).fit(
        X[:30], classes
    )
    reference = KNeighborsClassifier(4, **sklearn_params).fit(distances[:30], classes)
    assert_allclose(model.predict_proba(X), reference.predict_proba(distances))
    assert_array_equal(model.predict(X), reference.predict(distances))
    assert_array_equal(model.kneighbors()[1], reference.kneighbors()[1])
    assert model.score(None, classes) == reference.score(None, classes)
    for mode in ("connectivity", "distance"):
        result, expected = (
            model.kneighbors_graph(X, 2, mode),
            reference.kneighbors_graph(distances, 2, mode),
        )
        assert_array_equal(result.toarray(), expected.toarray())

    model = SoftDTWKNeighborsRegressor(4, weights=weights, **params).fit(
        X[:30], targets
    )
    reference = KNeighborsRegressor(4, **sklearn_params).fit(distances[:30], targets)
    assert_allclose(model.predict(X), reference.predict(distances))


@pytest.mark.skipif("sparse_interface" not in get_config(), reason="needs sklearn 1.9")
@pytest.mark.parametrize(
    ("interface", "expected_type"), [("sparray", csr_array), ("spmatrix", csr_matrix)]
)
def test_graph_type_follows_sparse_interface(rng, interface, expected_type):
    X = rng.normal(size=(6, 5))
    classifier = SoftDTWKNeighborsClassifier(3).fit(X, np.arange(6) % 2)
    distances, indices = classifier.kneighbors(X)
    with config_context(sparse_interface=interface):
        graphs = [
            classifier.kneighbors_graph(X, mode="distance"),
            SoftDTWKNeighborsTransformer(2).fit_transform(X),
        ]
    for graph in graphs:
        assert type(graph) is expected_type
        assert_array_equal(graph.indices, indices.ravel())
        assert_array_equal(graph.data, distances.ravel())


def test_knn_error_names_series_with_zero_total_weight():
    model = SoftDTWKNeighborsRegressor(weights=lambda distances: distances < 1)
    with pytest.raises(ValueError, match=r"total weight of 0 .* series 1\."):
        model.fit([[0, 0]], [1]).predict([[0, 0], [5, 5]])


def test_kneighbors_excludes_self_with_duplicates():
    indices = SoftDTWKNeighborsTransformer(2).fit(np.ones((5, 3))).kneighbors()[1]
    assert indices.tolist() == [[1, 2], [0, 2], [0, 1], [0, 1], [0, 1]]


def test_knn_rejects_n_neighbors_above_n_samples(rng):
    model = SoftDTWKNeighborsRegressor(4).fit(X := rng.normal(size=(3, 5)), [1, 2, 3])
    with pytest.raises(ValueError, match="n_neighbors must be at most 3"):
        model.predict(X)


def test_knn_fit_copies_training_data(rng):
    X, y = rng.normal(size=(6, 5)), np.arange(6.0)
    model, queries = SoftDTWKNeighborsRegressor().fit(X, y), X.copy()
    X[:], y[:] = 0, 0
    assert_array_equal(model.predict(queries), np.arange(6))


def test_knn_cv_selects_warping_only_if_timing_is_uninformative(rng):
    y = np.tile([0, 1], 30)
    X_by_time = [
        make_bump(40, rng.normal(0.4 + 0.2 * k, 0.02)) for k in y
    ] + rng.normal(0, 0.1, (60, 40))
    X_by_height = make_bumps(rng, 1 + 0.3 * y)
    grid = {"band": [0, None]}
    for X, band in [(X_by_time, 0), (X_by_height, None)]:
        assert SoftDTWKNeighborsClassifierCV(param_grid=grid).fit(X, y).band_ == band
        model = SoftDTWKNeighborsClassifierCV().fit(X[:30], y[:30])
        assert model.score(X[30:], y[30:]) > 0.95
        refitted = SoftDTWKNeighborsClassifier(**model.best_params_).fit(X[:30], y[:30])
        assert_array_equal(model.kneighbors(X)[0], refitted.kneighbors(X)[0])
    with pytest.raises(ValueError, match="param_grid must be"):
        SoftDTWKNeighborsClassifierCV(param_grid={"window": [1]}).fit(X, y)


@pytest.mark.filterwarnings("ignore:Graph is not fully connected")
def test_transformer_graph_supports_clustering_and_outlier_detection(rng):
    y = np.tile([1, -1], 15)
    X, graph = make_bumps(rng, y), SoftDTWKNeighborsTransformer(10)
    for model in (
        DBSCAN(1.0, min_samples=3, metric="precomputed"),
        SpectralClustering(
            2, affinity="precomputed_nearest_neighbors", n_neighbors=8, random_state=0
        ),
    ):
        assert adjusted_rand_score(y, make_pipeline(graph, model).fit_predict(X)) == 1
    X[7] = np.sin(np.arange(40))
    factors = LocalOutlierFactor(10, metric="precomputed").fit(graph.fit_transform(X))
    assert factors.negative_outlier_factor_.argmin() == 7


def test_regressor_skips_the_latest_window(rng):
    X, y = make_windows(rng.normal(size=40), 6, 3, include_latest=True)
    model = SoftDTWKNeighborsRegressor(2).fit(X, y)
    expected = SoftDTWKNeighborsRegressor(2).fit(X[:-1], y[:-1])
    assert_array_equal(model.predict(X), expected.predict(X))
    assert model.score(X, y) == expected.score(X[:-1], y[:-1])
    y[0, 0] = np.nan
    with pytest.raises(ValueError, match="y contains NaN"):
        model.fit(X, y)


@pytest.mark.parametrize("weight", [1 / 30, 1000])
def test_centroid_probabilities_independent_of_weight_unit(rng, weight):
    y = np.tile([1, -1], 15)
    X, model = make_bumps(rng, y, length=15, noise=0.2), SoftDTWNearestCentroid()
    expected = model.fit(X, y).predict_proba(X)
    assert_allclose(
        model.fit(X, y, np.full(30, weight)).predict_proba(X), expected, 1e-4
    )


@pytest.mark.parametrize(
    "options",
    [
        {"max_slope": 1.3},
        {"open_end": True, "band": 3},
        {"open_begin": True, "max_slope": 2},
        {"open_begin": True, "open_end": True},
    ],
    ids=str,
)
def test_constrained_neighbors_match_recursion(rng, options):
    X, queries = rng.normal(size=(5, 12, 1)), rng.normal(size=(3, 7, 1))
    model = SoftDTWKNeighborsTransformer(warp_penalty=0.1, **options).fit(X)
    expected = [
        [compute_by_recursion(query, x, 0, warp_penalty=0.1, **options) for x in X]
        for query in queries
    ]
    assert_allclose(model.kneighbors_graph(queries, 5, "distance").toarray(), expected)


@pytest.mark.parametrize("options", [{"max_slope": 1.3}, {"open_end": True}], ids=str)
def test_constrained_search_is_exact_on_large_input(rng, options):
    X = rng.normal(size=(40, 64)).cumsum(axis=1)
    model = SoftDTWKNeighborsTransformer(warp_penalty=0, **options).fit(X[:24])
    expected = pairwise_soft_dtw(X[24:], X[:24], gamma=0, **options)
    assert_array_equal(model.kneighbors(X[24:], 2)[1], expected.argsort()[:, :2])


def test_open_end_classifies_unfinished_series():
    morning, evening = make_bump(48, 0.3), make_bump(48, 0.8)
    X, y = np.array([morning + evening, 0.7 * morning, evening]), [0, 1, 2]
    model = SoftDTWKNeighborsClassifier(open_end=True).fit(X, y)
    assert model.predict(X[:, :24]).tolist() == y
    assert SoftDTWKNeighborsClassifier().fit(X, y).predict([X[0, :24]]).tolist() != [0]
    with pytest.raises(ValueError, match="without missing steps"):
        model.predict([[0, np.nan, 0]])
    with pytest.raises(ValueError, match="gamma must be 0 with open"):
        model.set_params(gamma=1).fit(X, y)


@pytest.mark.parametrize("n_outliers", [0, 1, 4])
def test_outlier_detector_finds_defects_among_shifted_series(rng, n_outliers):
    X = [make_bumps(rng, [1], n, noise=0.05)[0] for n in rng.integers(35, 45, 100)]
    for x in X[:n_outliers]:
        x[3:6] += 1
    labels = SoftDTWOutlierDetector().fit_predict(X)
    assert np.flatnonzero(labels == -1).tolist() == list(range(n_outliers))


def test_outlier_scores_match_euclidean_neighbors_with_zero_band(rng):
    X, new = rng.normal(size=(2, 40, 6))
    model = SoftDTWOutlierDetector(3, band=0, contamination=0.1, novelty=True).fit(X)
    reference = KNeighborsRegressor(3).fit(X, np.zeros(40))
    for scores, queries in (
        (model.training_scores_, None),
        (model.score_samples(new), new),
    ):
        assert_allclose(scores, -np.mean(reference.kneighbors(queries)[0] ** 2, 1) / 6)
    assert np.sum(model.training_scores_ < model.offset_) == 4

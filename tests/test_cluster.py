import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from support.synthetic_series import (
    evaluate_gait,
    make_bump,
    make_bumps,
    make_warped_copies,
)

from sklearn_tsot import SoftDTWKMeans
from sklearn_tsot.metrics import pairwise_soft_dtw, soft_dtw
from sklearn_tsot.preprocessing import SeriesScaler

NO_PENALTIES = {"warp_penalty": 0, "time_penalty": 0}


@pytest.fixture
def random_walks(rng):
    return rng.normal(size=(40, 25)).cumsum(axis=1)


@pytest.mark.parametrize(
    "options",
    [{}, {"init": "random"}, {"gamma": 0}, {"divergence": True}, {"band": 0.5}],
    ids=str,
)
def test_labels_recover_simulated_clusters(rng, options):
    true_labels = np.tile([0, 1, 2], 10)
    X = make_bumps(rng, np.array([-1, 1, 3])[true_labels])
    model = SoftDTWKMeans(3, random_state=0, **options).fit(X)
    assert adjusted_rand_score(true_labels, model.labels_) == 1


def test_labels_independent_of_series_length():
    cases = [
        (n, sign, position)
        for n in (20, 40)
        for sign in (1, -1)
        for position in (0.3, 0.6)
    ]
    X = [make_bump(n, position, sign, width=0.1) for n, sign, position in cases]
    labels = SoftDTWKMeans(2, gamma=1.0, random_state=0).fit_predict(X)
    assert adjusted_rand_score([sign for _, sign, _ in cases], labels) == 1


@pytest.mark.parametrize("divergence", [False, True])
def test_fitted_attributes_match_pairwise_soft_dtw(rng, divergence):
    X = [rng.normal(size=(n, 2)) for n in rng.integers(5, 15, size=20)]
    weights = rng.integers(0, 3, size=20)
    model = SoftDTWKMeans(3, gamma=0.5, divergence=divergence, length=8, random_state=0)
    centers = model.fit(X, sample_weight=weights).cluster_centers_
    penalties = {
        "warp_penalty": model.warp_penalty_,
        "time_penalty": model.time_penalty_,
    }
    distances = pairwise_soft_dtw(
        X, centers, gamma=0.5, divergence=divergence, **penalties
    )
    assert centers.shape == (3, 8, 2)
    assert_array_equal(model.transform(X).argmin(axis=1), model.labels_)
    assert_array_equal(model.set_params(normalize=False).transform(X), distances)
    assert_array_equal(model.labels_, distances.argmin(axis=1))
    assert_array_equal(model.labels_, model.predict(X))
    assert_allclose(
        model.objective_, weights @ (distances.min(axis=1) / list(map(len, X)))
    )
    assert_allclose(model.inertia_, -weights @ [model.score([x]) for x in X])
    assert model.inertia_ == -model.score(X, sample_weight=weights)


def test_centers_are_euclidean_kmeans_fixed_point_with_zero_band(random_walks):
    model = SoftDTWKMeans(4, band=0, tol=0, random_state=0).fit(random_walks)
    euclidean = KMeans(4, init=model.cluster_centers_).fit(random_walks)
    assert_allclose(model.cluster_centers_, euclidean.cluster_centers_, atol=1e-6)
    assert_allclose(25 * model.objective_, euclidean.inertia_)


@pytest.mark.filterwarnings("ignore:SoftDTWKMeans did not converge")
@pytest.mark.parametrize("options", [{"gamma": 0}, {"gamma": 9}, {"divergence": True}])
def test_objective_non_increasing_in_max_iter(random_walks, options):
    model = SoftDTWKMeans(5, init=random_walks[:5], tol=0, recenter=False, **options)
    objectives = [
        model.set_params(max_iter=n).fit(random_walks).objective_ for n in range(1, 9)
    ]
    assert (np.diff(objectives) <= 1e-12).all()


def test_objective_non_increasing_on_refit_from_fitted_centers(random_walks):
    for seed in range(4):
        first = SoftDTWKMeans(5, gamma=0.1, random_state=seed, **NO_PENALTIES).fit(
            random_walks
        )
        refitted = (
            clone(first).set_params(init=first.cluster_centers_).fit(random_walks)
        )
        assert refitted.objective_ <= first.objective_ + 1e-12


def test_objective_non_increasing_in_n_init(rng):
    X = make_bumps(rng, rng.uniform(-2, 2, 24), noise=0.1)
    models = [
        SoftDTWKMeans(4, n_init=n, random_state=0, **NO_PENALTIES)
        for n in (1, 2, 5, 10)
    ]
    assert (np.diff([model.fit(X).objective_ for model in models]) <= 0).all()


@pytest.mark.parametrize("heights", [[1], [1, -1], [-2, 0.5, 1, 2]], ids=str)
def test_inertia_decreasing_in_n_clusters(rng, heights):
    for seed in range(4):
        X = make_bumps(rng, np.resize(heights, 24), noise=0.15)
        models = [SoftDTWKMeans(k, random_state=seed).fit(X) for k in range(1, 5)]
        assert (np.diff([model.inertia_ for model in models]) < 0).all()


def test_centers_recover_known_curves_without_spikes(rng):
    time = np.linspace(0, 1, 80)
    waves = 30 * np.sin(4 * np.pi * (time - rng.normal(0, 0.04, size=(20, 1))))
    X = np.r_[make_warped_copies(rng, evaluate_gait, heights=0.2), waves]
    model = SoftDTWKMeans(2, random_state=0).fit(X)
    assert adjusted_rand_score(np.arange(40) < 20, model.labels_) == 1
    centers = model.cluster_centers_[model.labels_[[0, -1]]]
    for center, truth in zip(
        centers, [evaluate_gait(time), 30 * np.sin(4 * np.pi * time)], strict=True
    ):
        assert np.std(center - truth) < 0.15 * truth.std()
        assert np.abs(np.diff(center, 2)).max() < 2 * np.abs(np.diff(truth, 2)).max()


def test_score_samples_independent_of_series_length(rng):
    lengths = rng.integers(25, 150, size=60)
    X = [make_bumps(rng, [(-1) ** i], n, noise=0.1)[0] for i, n in enumerate(lengths)]
    model = SoftDTWKMeans(2, random_state=0).fit(X)
    assert model.transform(X).min() > 0
    assert abs(np.corrcoef(lengths, model.score_samples(X))[0, 1]) < 0.3
    for length in (25, 150):
        outlier = 0.7 * np.sin(np.linspace(0, 20, length))
        assert model.score_samples([outlier, *X]).argmin() == 0


@pytest.mark.parametrize("gamma", ["scale", 0, 1.0])
def test_fit_relocates_empty_cluster(rng, gamma):
    X = np.repeat([[0.0], [1.0]], 6, axis=0) + 0.05 * rng.normal(size=(12, 10))
    init = np.ones(10) * [[0], [1], [100]]
    model = SoftDTWKMeans(3, gamma=gamma, init=init).fit(X)
    assert set(model.labels_) == {0, 1, 2}
    assert model.cluster_centers_.max() < 2


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_fit_warns_and_stays_finite_with_identical_series(init):
    X = [make_bump(12, 0.5)] * 6
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(1\)"):
        model = SoftDTWKMeans(3, init=init, random_state=0).fit(X)
    assert np.isfinite(model.cluster_centers_).all()
    assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize("init", ["k-means++", "random", "array"])
def test_sample_weight_equivalent_to_shuffled_repetition(random_walks, init):
    X = random_walks[:4]
    model = SoftDTWKMeans(2, init=X[2:] if init == "array" else init, random_state=0)
    weighted = model.fit(X, sample_weight=[3, 1, 1, 1]).cluster_centers_
    assert_allclose(model.fit(X[[3, 0, 1, 0, 2, 0]]).cluster_centers_, weighted)
    with pytest.raises(ValueError, match="sample_weight has shape"):
        model.fit(X, sample_weight=[3, 1, 1])


@pytest.mark.parametrize("options", [{}, NO_PENALTIES], ids=str)
def test_minibatch_and_partial_fit_objective_close_to_full_fit(rng, options):
    X = make_bumps(rng, rng.choice([-1, 1, 3], 1500), length=20, noise=0.2)
    full = SoftDTWKMeans(3, random_state=0, **options).fit(X)

    def compute_excess_loss(model):
        values = model.set_params(normalize=False).transform(X).min(axis=1)
        return (values.sum() / 20 - full.objective_) / len(X) / X.var()

    batched = clone(full).set_params(batch_size=64).fit(X)
    assert_array_equal(batched.labels_, batched.predict(X))
    assert compute_excess_loss(batched) < 0.02

    param_names = ("gamma", "warp_penalty", "time_penalty")
    streamed = clone(full).set_params(
        **{name: getattr(full, f"{name}_") for name in param_names}
    )
    assert compute_excess_loss(streamed.partial_fit(X[:9])) > 0.02
    for batch in np.array_split(X[9:], 50):
        streamed.partial_fit(batch)
    assert compute_excess_loss(streamed) < 0.02


def test_grid_search_selects_small_gamma_on_clean_data(rng):
    pipeline = make_pipeline(SeriesScaler(), SoftDTWKMeans(2, random_state=0))
    search = GridSearchCV(pipeline, {"softdtwkmeans__gamma": [100, 10, 0.01]}, cv=3)
    search.fit(make_bumps(rng, np.tile([1, -1], 12)))
    assert search.best_params_ == {"softdtwkmeans__gamma": 0.01}


def test_grid_search_selects_sharp_centers_on_noisy_data(rng):
    # Saito's cylinder, bell and funnel, whose Euclidean means overlap.
    labels, time = np.tile([0, 1, 2], 12), np.arange(64)
    ramps = (time - rng.uniform(4, 20, (36, 1))) / rng.uniform(16, 44, (36, 1))
    shapes = np.choose(labels[:, None], [1, ramps, 1 - ramps])
    X = 6 * shapes * (np.abs(ramps - 0.5) < 0.5) + 0.7 * rng.normal(size=ramps.shape)
    grid = {"gamma": X.var() * np.array([0.1, 10, 100])}
    search = GridSearchCV(SoftDTWKMeans(3, random_state=0), grid, cv=2).fit(X)
    assert search.best_index_ == 0
    assert adjusted_rand_score(labels, search.best_estimator_.labels_) > 0.7


def test_score_prefers_centers_of_classes_to_center_of_outliers(rng):
    shapes = np.array([make_bump(40, 0.5, height) for height in (1, -1)])
    X = np.tile(shapes, (15, 1)) + 0.05 * rng.normal(size=(30, 40))
    X[:2, 5] += 12
    model, scores = SoftDTWKMeans(2, random_state=0).fit(X), []
    for centers in shapes, [X[:2].mean(axis=0), X[2:].mean(axis=0)]:
        model.cluster_centers_ = np.array(centers)
        scores.append(model.score(X))
    assert scores[0] > scores[1]


def test_inertia_is_minimum_over_centers(random_walks):
    model = SoftDTWKMeans(3, random_state=0).fit(random_walks)
    inertia, scores = model.inertia_, []
    for center in model.cluster_centers_:
        model.cluster_centers_ = center[None]
        scores.append([model.score([x]) for x in random_walks])
    assert_allclose(inertia, -np.max(scores, axis=0).sum())


def test_score_samples_is_penalized_dtw_with_large_clusters(rng):
    X = make_bumps(rng, np.tile([1, -1], 6))
    model = SoftDTWKMeans(2, random_state=0).fit(X)
    expected = [
        soft_dtw(x, center, gamma=0, warp_penalty=2 * X.var()) / len(x)
        for x, center in zip(X, model.cluster_centers_[model.labels_], strict=True)
    ]
    assert_allclose(model.score_samples(X), -np.array(expected))
    assert_allclose(model.transform(X).min(axis=1), expected)


@pytest.mark.parametrize(("n_series", "n_outliers"), [(200, 1), (200, 4), (8, 1)])
@pytest.mark.parametrize("weight", [1, 1e-3])
def test_score_samples_lowest_in_cluster_of_outliers(rng, n_series, n_outliers, weight):
    X = np.sin(np.linspace(0, 6, 40)) + 0.1 * rng.normal(size=(n_series, 40))
    X[:n_outliers, 20:26] += 5
    model = SoftDTWKMeans(2, random_state=0)
    model.fit(X, sample_weight=np.full(n_series, weight))
    assert np.sum(model.labels_ == model.labels_[0]) == n_outliers
    scores = model.score_samples(X)
    assert scores[:n_outliers].max() < 10 * scores[n_outliers:].min()


def test_fit_warns_at_max_iter(random_walks):
    with pytest.warns(ConvergenceWarning, match="max_iter=1 "):
        SoftDTWKMeans(3, max_iter=1, tol=0, random_state=0).fit(random_walks)


def test_labels_invariant_to_data_scale(random_walks):
    for seed in range(5):
        model = SoftDTWKMeans(12, n_init=1, random_state=seed)
        assert_array_equal(
            model.fit_predict(random_walks), model.fit_predict(random_walks * 1000)
        )


def test_max_slope_of_one_equals_zero_band(random_walks):
    sloped, banded = (
        SoftDTWKMeans(3, random_state=0, **options).fit(random_walks)
        for options in ({"max_slope": 1}, {"band": 0})
    )
    assert_allclose(sloped.cluster_centers_, banded.cluster_centers_, atol=1e-4)

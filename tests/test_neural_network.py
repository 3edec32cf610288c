import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, RidgeCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support.oracles import approximate_gradient
from support.synthetic_series import make_spike_forecast_data

from sklearn_tsot import SoftDTWRegressor
from sklearn_tsot._dtw.mlp.augmentation import InputNoise
from sklearn_tsot._dtw.mlp.network import ACTIVATIONS, Network, initialize_layers
from sklearn_tsot._dtw.mlp.training import Dataset, Trainer, TrainingOptions
from sklearn_tsot._dtw.params import DTWParams
from sklearn_tsot._dtw.series import read_series_set
from sklearn_tsot._dtw.weighted_batch import WeightedBatch
from sklearn_tsot.metrics import mean_dtw_error
from sklearn_tsot.preprocessing import make_windows

NO_PENALTIES = {"warp_penalty": 0, "time_penalty": 0}
ignore_convergence_warning = pytest.mark.filterwarnings(
    "ignore:SoftDTWRegressor did not converge"
)


@pytest.fixture
def dataset(rng):
    return make_spike_forecast_data(rng, 60)


@pytest.mark.parametrize("hidden_layer_sizes", [(), (5,), (4, 3)])
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(
    "dtw_params",
    [
        None,
        DTWParams(0),
        DTWParams(0.5),
        DTWParams(0.5, band=1),
        DTWParams(0.5, divergence=True),
        DTWParams(0.5, warp_penalty=0.3, time_penalty=5),
    ],
    ids=str,
)
def test_backpropagation_matches_finite_differences(
    rng, hidden_layer_sizes, activation, dtw_params
):
    network = Network(
        *initialize_layers([3, *hidden_layer_sizes, 10], np.zeros(10), rng), activation
    )
    options = TrainingOptions(dtw_params, 0.3, InputNoise(0), 4, 0.1, 0, 1)
    targets, _ = read_series_set([rng.normal(size=(n, 2)) for n in (5, 7, 3, 5)], "y")
    inputs, weights = rng.normal(size=(4, 3)), rng.random(4)
    dataset = Dataset(inputs, WeightedBatch(targets, weights))
    trainer = Trainer(network, dataset, options, {"rng": rng.bit_generator.state})
    point = rng.normal(size=len(trainer.parameters))

    def compute_loss(parameters):
        trainer.parameters[:] = parameters
        return trainer.compute_loss_and_gradient(inputs, targets, weights)

    expected = approximate_gradient(compute_loss, point)
    compute_loss(point)
    assert_allclose(trainer.gradient, expected, atol=1e-5)


@pytest.mark.parametrize(
    "params",
    [
        {},
        NO_PENALTIES,
        {"init": "euclidean", **NO_PENALTIES},
        {"divergence": True},
        {"gamma": 0},
    ],
    ids=str,
)
def test_dtw_error_below_least_squares_with_random_peak_times(rng, dataset, params):
    X_test, y_test = make_spike_forecast_data(rng, 50)
    forecasts = SoftDTWRegressor(random_state=0, **params).fit(*dataset).predict(X_test)
    mse_forecasts = LinearRegression().fit(*dataset).predict(X_test)
    assert mean_dtw_error(y_test, forecasts) < 0.5 * mean_dtw_error(
        y_test, mse_forecasts
    )


def test_linear_model_matches_least_squares_with_zero_band(rng):
    X, weights = rng.normal(size=(80, 3)), rng.random(80)
    y = X @ rng.normal(size=(3, 4)) + 5 + rng.normal(size=(80, 4))
    model = SoftDTWRegressor(
        (), band=0, alpha=0, input_noise=0, batch_size=80, tol=1e-8
    )
    model.set_params(learning_rate_init=0.03, n_iter_no_change=30, random_state=0)
    model.fit(X, y, weights)
    expected = LinearRegression().fit(X, y, weights).predict(X)
    assert_allclose(model.predict(X), expected, atol=1e-3)


@ignore_convergence_warning
@pytest.mark.parametrize("shape", [(), (1,), (6,), (6, 1), (1, 3), (6, 2)])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_predict_preserves_target_shape_and_dtype(rng, shape, dtype):
    X, y = rng.random((9, 4, 2), dtype), rng.random((9, *shape), dtype)
    model = SoftDTWRegressor(5, max_iter=2).fit(X, y)
    assert model.predict(X).shape == y.shape
    assert model.predict(X).dtype == model.coefs_[0].dtype == dtype


@ignore_convergence_warning
@pytest.mark.parametrize("init", ["random", "euclidean"])
def test_nan_padded_targets_match_ragged_targets(dataset, init):
    X, y = dataset
    ragged = [row[: 24 - i % 5] for i, row in enumerate(y)]
    padded = [np.pad(row, (0, 24 - len(row)), constant_values=np.nan) for row in ragged]
    model = SoftDTWRegressor(init=init, max_iter=5, random_state=0)
    expected = model.fit(X, ragged).predict(X)
    assert_array_equal(model.fit(X, np.array(padded)).predict(X), expected)


@ignore_convergence_warning
@pytest.mark.parametrize("gamma", ["scale", 0.2])
def test_predict_is_equivariant_to_units(dataset, gamma):
    (X, y), units = dataset, np.array([1e6, 1e-4, 300])
    model = SoftDTWRegressor(gamma=gamma, max_iter=10, random_state=0)
    expected = model.fit(X, y).predict(X)
    model.set_params(gamma=gamma if gamma == "scale" else gamma * 1e12)
    result = model.fit(X * units + 7, 1e6 * y + 5e6).predict(X * units + 7)
    assert_allclose((result - 5e6) / 1e6, expected, atol=1e-6)


def test_early_stopping_validates_on_last_rows_and_restores_best_weights(dataset):
    X, y = dataset
    model = SoftDTWRegressor(
        early_stopping=True, validation_fraction=0.25, random_state=0
    )
    scores = model.fit(X, y).validation_scores_
    penalties = {
        "warp_penalty": model.warp_penalty_,
        "time_penalty": model.time_penalty_,
    }
    error = mean_dtw_error(y[45:], model.predict(X[45:]), **penalties)
    assert_allclose(-error / 24 / model.target_scale_**2, max(scores))
    assert len(scores) == model.n_iter_ > np.argmax(scores) + 1

    # Neither the scaling nor the training may depend on the validation rows.
    perturbed = clone(model).fit(np.r_[X[:45], 9 * X[45:]], np.r_[y[:45], -9 * y[45:]])
    assert perturbed.loss_curve_[:10] == model.loss_curve_[:10]


@ignore_convergence_warning
def test_partial_fit_and_warm_start_match_single_fit(dataset):
    reference = SoftDTWRegressor(max_iter=6, random_state=0).fit(*dataset)
    incremental = clone(reference)
    for _ in range(6):
        incremental = pickle.loads(pickle.dumps(incremental.partial_fit(*dataset)))
    warm_started = (
        clone(reference)
        .set_params(max_iter=3, warm_start=True)
        .fit(*dataset)
        .fit(*dataset)
    )
    for model in (incremental, warm_started):
        assert model.loss_curve_ == reference.loss_curve_
        assert_array_equal(model.predict(dataset[0]), reference.predict(dataset[0]))
    with pytest.raises(ValueError, match=r"hidden_layer_sizes must be \(100,\)"):
        warm_started.set_params(hidden_layer_sizes=7).fit(*dataset)


def test_partial_fit_resumes_from_attribute_names_of_release_0_2(dataset):
    model = SoftDTWRegressor(5, random_state=0).partial_fit(*dataset)
    state = pickle.loads(pickle.dumps(model.__getstate__()))
    state["_optimiser"] = state.pop("_optimizer_state")
    state["_variance"] = state.pop("_target_variance")
    state["_loadings"] = state.pop("_ppca_loadings")
    loaded = SoftDTWRegressor.__new__(SoftDTWRegressor)
    loaded.__setstate__(state)

    assert vars(loaded).keys() == vars(model).keys()
    expected = model.partial_fit(*dataset).predict(dataset[0])
    assert_array_equal(loaded.partial_fit(*dataset).predict(dataset[0]), expected)


@ignore_convergence_warning
def test_sample_weight_matches_repeated_rows_with_full_batch(dataset):
    (X, y), counts = dataset, np.arange(60) % 4
    model = SoftDTWRegressor(batch_size=100, input_noise=0, alpha=0, max_iter=10)
    model.set_params(random_state=0)
    expected = model.fit(X.repeat(counts, 0), y.repeat(counts, 0)).predict(X)
    assert_allclose(model.fit(X, y, counts).predict(X), expected, atol=1e-8)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    ("learning_rate", "max_iter"), [(30, 5), (1e6, 50), (1e300, 1)]
)
def test_fit_raises_on_divergence(dataset, dtype, learning_rate, max_iter):
    model = SoftDTWRegressor(
        learning_rate_init=learning_rate, max_iter=max_iter, batch_size=60
    )
    with pytest.raises(ValueError, match=r"diverged.*learning_rate_init"):
        model.fit(*(array.astype(dtype) for array in dataset))


def test_predict_rejects_wrong_shape_and_infinity(rng):
    X, y = rng.random((6, 4, 2)), rng.random((6, 3))
    model = SoftDTWRegressor().partial_fit(X, y)
    with pytest.raises(ValueError, match=r"shape \(4, 1\)"):
        model.predict(X[..., :1])
    X[2, 3] = np.inf
    with pytest.raises(ValueError, match="infinity in row 2 at step 3"):
        model.predict(X)


def test_grid_search_selects_small_gamma(dataset):
    pipeline = make_pipeline(StandardScaler(), SoftDTWRegressor(20, random_state=0))
    search = GridSearchCV(pipeline, {"softdtwregressor__gamma": [100, 0.01]}, cv=2)
    assert search.fit(*dataset).best_params_ == {"softdtwregressor__gamma": 0.01}


def test_fit_warns_at_max_iter(dataset):
    with pytest.warns(ConvergenceWarning, match="max_iter=2 "):
        SoftDTWRegressor(max_iter=2).fit(*dataset)


def test_constant_input_is_ignored_until_it_varies(rng):
    X = rng.normal(size=(100, 2))
    X[:, 1] = np.where(np.arange(100) % 2, 0.3, 0.1 + 0.2)
    model = SoftDTWRegressor(random_state=0).fit(X, X[:, 0])
    shifted = X + np.array([0, 5])
    assert_array_equal(model.predict(shifted), model.predict(X))
    assert_allclose(model.partial_fit(shifted, X[:, 0]).input_scale_[1], 5)


def test_auto_input_noise_preserves_score_with_independent_inputs(rng):
    X = rng.normal(size=(400, 100))
    y = X @ rng.normal(size=100)
    assert (
        SoftDTWRegressor(random_state=0).fit(X[:200], y[:200]).score(X[200:], y[200:])
        > 0.75
    )


def test_partial_fit_rejects_changed_horizon(dataset):
    X, y = dataset
    with pytest.raises(
        ValueError, match=r"shape \(24,\), but the model forecasts \(3,\)"
    ):
        SoftDTWRegressor().partial_fit(X, y[:, :3]).partial_fit(X, y)


def test_trend_extrapolation_matches_ridge(rng):
    months = np.arange(220)
    level = np.interp(months, [0, 60, 110, 150, 220], [10, 12, 20, 21, 30])
    sales = level * (1 + 0.1 * np.sin(np.pi * months / 6)) + rng.normal(0, 0.2, 220)
    X, y = make_windows(sales, 24, 12)
    error, ridge_error = (
        np.linalg.norm(model.fit(X[:120], y[:120]).predict(X[131:]) - y[131:])
        for model in (SoftDTWRegressor(random_state=0), RidgeCV())
    )
    assert error < 1.05 * ridge_error

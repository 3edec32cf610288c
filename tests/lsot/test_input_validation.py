"""Equivalent inputs give the same fit, and invalid inputs a clear error."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.exceptions import NotFittedError
from threadpoolctl import threadpool_limits

from sklearn_tsot import LSOTRegressor
from sklearn_tsot._utils import memory
from sklearn_tsot.datasets import make_lagged_regression

X, Y = (
    (10 * values).round()
    for values in make_lagged_regression(300, 2, lag="drift", random_state=0)
)


@pytest.fixture(scope="module")
def reference():
    return LSOTRegressor(delays="shared").fit(X, Y)


def convert_to_pandas(values):
    return pd.DataFrame(values) if values.ndim == 2 else pd.Series(values)


CONVERTERS = {
    "lists": np.ndarray.tolist,
    "integers": lambda a: a.astype(np.int16),
    "float32": lambda a: a.astype(np.float32),
    "objects": lambda a: a.astype(object),
    "Fortran order": np.asfortranarray,
    "strided": lambda a: np.repeat(a, 2, axis=0)[::2],
    "masked": np.ma.masked_invalid,
    "pandas": convert_to_pandas,
    "nullable": lambda a: convert_to_pandas(a).astype("Int64"),
    "polars": lambda a: pl.DataFrame(a) if a.ndim == 2 else pl.Series(a),
}


@pytest.mark.parametrize("convert", CONVERTERS.values(), ids=CONVERTERS)
def test_results_invariant_to_container_and_dtype(reference, convert):
    model = LSOTRegressor(delays="shared").fit(convert(X), convert(Y))
    assert_array_equal(model.coef_, reference.coef_)
    assert_array_equal(model.predict(convert(X)), reference.predict(X))
    assert_array_equal(model.realign(convert(X), convert(Y)), reference.realign(X, Y))
    assert model.score(convert(X), convert(Y)) == reference.score(X, Y)


def test_read_only_memmap_and_boolean_input(tmp_path):
    np.save(tmp_path / "X.npy", (X > 0) * 1.0)
    mapped = LSOTRegressor().fit(np.load(tmp_path / "X.npy", mmap_mode="r"), Y)
    assert_array_equal(mapped.coef_, LSOTRegressor().fit(X > 0, Y).coef_)


@pytest.mark.parametrize(
    "convert",
    [
        lambda a: np.ma.array(np.nan_to_num(a, nan=999).astype(int), mask=np.isnan(a)),
        lambda a: np.where(np.isnan(a), None, a).tolist(),
        lambda a: convert_to_pandas(a).astype("Int64"),
        lambda a: CONVERTERS["polars"](a).fill_nan(None),
    ],
    ids=["masked", "None", "nullable", "polars"],
)
def test_missing_value_markers_equal_nan(convert):
    X_gaps, y_gaps = X.copy(), Y.copy()
    X_gaps[::11, 0] = y_gaps[::7] = np.nan
    model = LSOTRegressor(delays="shared")
    expected = model.fit(X_gaps, y_gaps).coef_
    assert_array_equal(model.fit(convert(X_gaps), convert(y_gaps)).coef_, expected)


@pytest.mark.parametrize(
    ("x_scale", "x_offset", "y_scale", "y_offset"),
    [
        (1e-150, 0, 1e150, 0),
        (1e150, 0, 1e-150, 0),
        (1, 0, 1e200, 0),
        (1e-200, 0, 1e-200, 0),
        (0.125, 1e9, -0.125, -1e9),
        (np.array([1e-8, -1e8]), 0, 3, 100),
    ],
)
def test_results_equivariant_to_scale_and_offset(
    reference, x_scale, x_offset, y_scale, y_offset
):
    X_new, y_new = X * x_scale + x_offset, Y * y_scale + y_offset
    model = LSOTRegressor(delays="shared").fit(X_new, y_new)
    assert_allclose(model.coef_ * x_scale / y_scale, reference.coef_, rtol=1e-5)
    assert_allclose(model.lags_, reference.lags_, atol=1e-3)
    assert_allclose(
        (model.predict(X_new) - y_offset) / y_scale, reference.predict(X), atol=1e-2
    )
    assert model.noise_std_ / abs(y_scale) == pytest.approx(
        reference.noise_std_, rel=1e-4
    )
    assert model.score(X_new, y_new) == pytest.approx(reference.score(X, Y), abs=1e-5)
    assert_allclose(
        (model.realign(X_new, y_new) - x_offset) / x_scale,
        reference.realign(X, Y),
        atol=1e-4,
    )


@pytest.mark.parametrize("delays", ["auto", "per_feature"])
@pytest.mark.parametrize("constant", [0, 0.1, 1e9])
def test_constant_feature_has_zero_gain(constant, delays):
    X, y = make_lagged_regression(lag="drift", random_state=0)
    model = LSOTRegressor(delays=delays).fit(np.c_[X, np.full(500, constant)], y)
    assert_allclose(model.coef_, [*LSOTRegressor().fit(X, y).coef_, 0], rtol=1e-3)


def test_duplicate_features_split_gain():
    X, y = make_lagged_regression(lag="drift", random_state=0)
    model = LSOTRegressor().fit(np.c_[X, X], y)
    assert_allclose(model.coef_, LSOTRegressor().fit(X, y).coef_[0] / 2, rtol=1e-2)


def test_unidentifiable_gains_have_infinite_intervals():
    X, y = make_lagged_regression(n_features=2, lag="drift", random_state=0)
    model = LSOTRegressor(delays="shared").fit(np.c_[X, X[:, 1], np.ones(500)], y)
    assert np.isinf(model.conf_int()).all(axis=1).tolist() == [False, True, True, True]


def test_summary_reports_binding_max_lag():
    X, y = make_lagged_regression(lag="fixed", random_state=0)
    assert "increase max_lag" in LSOTRegressor(max_lag=2).fit(X, y).summary()
    assert "increase max_lag" not in LSOTRegressor(max_lag=8).fit(X, y).summary()


@pytest.mark.parametrize("seed", range(8))
def test_sparse_bursts_give_gain_and_no_false_relation(seed):
    rng = np.random.default_rng(seed)
    rain, unrelated = rng.exponential(size=(2, 600)) * (rng.random((2, 600)) < 0.1)
    noise = 0.1 * rng.normal(size=600)
    flow = 2 * rain[np.arange(600) - rng.integers(2, 7, 600)] + noise
    assert_allclose(LSOTRegressor().fit(rain[:, None], flow).coef_, 2, rtol=0.03)
    assert LSOTRegressor().fit(unrelated[:, None], flow).account_ == ["none"]


@pytest.mark.parametrize("n_samples", [1, 2, 300])
def test_constant_y_is_predicted(n_samples):
    model = LSOTRegressor().fit(X[:n_samples], np.full(n_samples, 0.3))
    assert_allclose(model.predict(X), 0.3)
    assert_array_equal(model.account_, "none")


@pytest.mark.parametrize("lag", ["fixed", "drift", "wide_jitter"])
def test_coef_accuracy_without_noise(lag):
    X, y = make_lagged_regression(lag=lag, noise=0, random_state=0)
    assert LSOTRegressor().fit(X, y).coef_[0] == pytest.approx(2, rel=1e-3)


@settings(max_examples=60)
@given(
    seed=st.integers(0, 999),
    n_samples=st.integers(4, 80),
    max_lag=st.sampled_from(["auto", 1, 3]),
    missing=st.sampled_from([0, 0.5]),
    rounded=st.booleans(),
    options=st.fixed_dictionaries(
        {
            "lam": st.sampled_from(["auto", 0, 1e-300, 1, 1e300]),
            "min_lag": st.integers(-1, 1),
            "delays": st.sampled_from(["auto", "per_feature"]),
            "fit_intercept": st.booleans(),
        }
    ),
)
def test_small_fits_are_finite_with_feasible_plans(
    seed, n_samples, max_lag, missing, rounded, options
):
    X, y = make_lagged_regression(n_samples, 2, noise=0.1, random_state=seed)
    X, y = (X.round(), y.round()) if rounded else (X, y)
    gaps = np.random.default_rng(seed).uniform(size=(n_samples - 4, 3)) < missing
    X[4:][gaps[:, :2]] = y[4:][gaps[:, 2]] = np.nan
    model = LSOTRegressor(max_lag=max_lag, **options).fit(X, y)

    results = [model.coef_, model.lags_, model.predict(X), model.realign(X, y)]
    assert all(np.isfinite(result).all() for result in results)
    assert "nan" not in model.summary()
    assert_allclose(model.lag_distribution_.sum(axis=1), 1)
    for x, plan in zip(X.T, model.plans_, strict=True):
        targets, sources = plan.nonzero()
        assert plan.sum(axis=1).max() <= 1
        assert plan.sum(axis=0).max() <= 3
        assert np.isin(targets - sources, model.lag_grid_).all()
        assert np.isfinite(x[sources] + y[targets]).all()


@pytest.mark.parametrize(
    ("X_bad", "y_bad", "message"),
    [
        (X[:, 0], Y, "Expected 2D array"),
        (X, Y[:-1], "inconsistent numbers of samples"),
        (X, X, "MultiOutputRegressor"),
        (X * [1, np.nan], Y, "Feature x1 of X has no value"),
        (X, Y * np.nan, "missing y"),
        (X + np.inf, Y, "Input X contains infinity"),
        (X, Y + np.inf, "Input y contains infinity"),
        (X + 1j, Y, "Complex data"),
        (np.full((300, 1), "low"), Y, "X must contain numbers"),
        (X, np.full(300, "low"), "y must contain numbers"),
        (csr_array(X), Y, "X is sparse"),
        (X * 1e-200, Y * 1e200, "rescale"),
        (X * 1e200, Y * 1e-200, "rescale"),
    ],
)
def test_invalid_data_raises_and_leaves_model_unfitted(X_bad, y_bad, message):
    model = LSOTRegressor(delays="shared")
    with pytest.raises(ValueError, match=message):
        model.fit(X_bad, y_bad)
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize(
    ("name", "values"),
    {
        "lam": [-1, np.nan, np.inf, "best", None, True],
        "max_lag": [-1, 2.5, None, "long", 300],
        "min_lag": [0.5, "auto", -300, 300],
        "delays": ["each", None],
        "synchronous": [[2], ["x"], [0.5], "x"],
        "debias": ["yes"],
        "fit_intercept": [None],
        "time_column": ["t", 2, 0.5],
        "max_iter": [0, 1.5],
        "tol": [-1],
    }.items(),
)
def test_invalid_parameters_raise(name, values):
    for value in values:
        with pytest.raises(ValueError, match=name):
            LSOTRegressor(**{name: value}).fit(X, Y)


def test_oversized_window_raises_memory_error(monkeypatch):
    monkeypatch.setattr(memory, "get_available_memory", lambda: 3 * 2**30)
    y = np.arange(10**6, dtype=float)
    with pytest.raises(MemoryError, match=r"needs [\d,.]+ GiB.*Narrow it"):
        LSOTRegressor(max_lag=1000).fit(y[:, None], y)


def test_peak_memory_is_linear_in_rows():
    X, y = make_lagged_regression(50_000, random_state=0)
    tracemalloc.start()
    model = LSOTRegressor(max_lag=10).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50_000 * 3000
    assert model.coef_[0] == pytest.approx(2, rel=0.01)


def test_results_invariant_to_threads(reference):
    X_long, y_long = make_lagged_regression(12_000, random_state=0)
    fits = []
    for n_threads in (1, 2):
        with threadpool_limits(n_threads):
            fits.append(LSOTRegressor().fit(X_long, y_long))
    assert_array_equal(fits[0].lags_, fits[1].lags_)

    def predict_and_realign(stop):
        return np.c_[reference.predict(X[:stop]), reference.realign(X[:stop], Y[:stop])]

    stops = range(100, 300, 25)
    with ThreadPoolExecutor(4) as pool:
        for stop, result in zip(
            stops, pool.map(predict_and_realign, stops), strict=True
        ):
            assert_array_equal(result, predict_and_realign(stop))


def test_pickle_names_only_public_classes(tmp_path):
    table = pd.DataFrame(X, pd.date_range("2024", periods=300), ["a", "b"])
    model = LSOTRegressor().fit(table, Y)
    pickled = pickle.dumps(model)
    assert b"sklearn_tsot._" not in pickled
    assert b"pandas" not in pickled
    joblib.dump(model, tmp_path / "model")
    for loaded in (pickle.loads(pickled), joblib.load(tmp_path / "model", "r")):
        assert_array_equal(loaded.predict(table), model.predict(table))
        assert_array_equal(loaded.realign(table, Y), model.realign(table, Y))


@pytest.mark.parametrize("seed", range(10))
def test_lag_found_with_synchronous_trend_without_noise(seed):
    rng, steps = np.random.default_rng(seed), np.arange(100)
    inputs = np.column_stack([rng.normal(size=100), steps])
    y = np.where(steps < 2, np.nan, inputs[steps - 2].sum(axis=1))
    model = LSOTRegressor(max_lag=4, synchronous=[1]).fit(inputs, y)
    assert_allclose(model.coef_, 1)
    assert_allclose(model.lag_mean_, [2, 0])


@pytest.mark.parametrize("constant_series", ["X", "y"])
def test_constant_series_has_no_relation_with_two_lags(constant_series):
    x, y = np.random.default_rng(0).normal(size=(2, 300))
    x, y = (np.full(300, 0.1), y) if constant_series == "X" else (x, np.full(300, 0.1))
    inputs = x[:, None]
    model = LSOTRegressor(max_lag=1).fit(inputs, y)
    assert_array_equal(model.account_, "none")
    assert_allclose(model.predict(inputs), y.mean(), atol=0.1 * y.std() + 1e-12)


def test_fit_is_finite_with_fewer_rows_than_parameters():
    for seed in range(30):
        rng = np.random.default_rng(seed)
        n_rows = 2 + seed % 3
        inputs, y = rng.normal(size=(n_rows, n_rows - 1)), rng.normal(size=n_rows)
        model = LSOTRegressor(max_lag=1, delays="per_feature").fit(inputs, y)
        assert np.isfinite(model.predict(inputs)).all()


def test_feature_without_overlap_with_y_raises():
    inputs, y = X.copy(), Y.copy()
    inputs[:200, 1], y[150:] = np.nan, np.nan
    with pytest.raises(ValueError, match="x1 of X has no value in the period"):
        LSOTRegressor().fit(inputs, y)

"""Every entry point, with every valid and invalid kind of input."""

import copy

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from sklearn_tsot import (
    SoftDTWBarycenter,
    SoftDTWKMeans,
    SoftDTWKNeighborsClassifier,
    SoftDTWKNeighborsClassifierCV,
    SoftDTWKNeighborsTransformer,
    SoftDTWNearestCentroid,
    SoftDTWRegressor,
    metrics,
)
from sklearn_tsot.preprocessing import SeriesScaler

CLASSES = np.arange(8) % 2
INPUTS = np.arange(16.0).reshape(8, 2) % 5
ESTIMATORS = [
    SoftDTWBarycenter(),
    SoftDTWKMeans(2, random_state=0),
    SoftDTWNearestCentroid(),
    SoftDTWRegressor(3, tol=1e9, n_iter_no_change=1, random_state=0),
    SeriesScaler(),
    SoftDTWKNeighborsClassifier(),
    SoftDTWKNeighborsClassifierCV(),
    SoftDTWKNeighborsTransformer(2),
]
BARYCENTER, KMEANS, CENTROID, REGRESSOR, SCALER, NEIGHBORS, *_ = ESTIMATORS


def get_observed_steps(series):
    steps = np.concatenate(list(series))
    return steps[~np.isnan(steps)]


# Each entry point, as a function of a set of eight series.
CALLS = {
    "pairwise": lambda X: metrics.pairwise_soft_dtw(X),
    "paired": lambda X: metrics.paired_soft_dtw(X, INPUTS),
    "gradient": lambda X: metrics.paired_soft_dtw_grad(INPUTS, X)[1],
    "d2": lambda X: metrics.d2_dtw_score(X, INPUTS),
    "barycenter": lambda X: get_observed_steps(clone(BARYCENTER).fit(X).predict(X)),
    "k-means": lambda X: clone(KMEANS).fit_transform(X),
    "centroid": lambda X: clone(CENTROID).fit(X, CLASSES).centroids_,
    "neighbors": lambda X: clone(NEIGHBORS).fit(X, CLASSES).kneighbors(X, 3)[0],
    "targets": lambda X: clone(REGRESSOR).fit(INPUTS, X).predict(INPUTS),
    "scaler": lambda X: get_observed_steps(clone(SCALER).fit_transform(X)),
}
parametrize_calls = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


def to_object_array(rows):
    column = np.empty(len(rows), dtype=object)
    column[:] = list(rows)
    return column


def strip_padding(X):
    return [row[: np.flatnonzero(~np.isnan(row))[-1] + 1] for row in X]


def make_readonly_memmap(X, directory):
    np.save(directory / "X.npy", X)
    return np.load(directory / "X.npy", mmap_mode="r")


RECTANGULAR = {
    "nested lists": lambda X: X.tolist(),
    "tuples": lambda X: tuple(map(tuple, X)),
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
    "big-endian": lambda X: X.astype(">f8"),
    "objects": lambda X: np.where(np.isnan(X), None, X),
    "masked": lambda X: np.ma.masked_equal(np.nan_to_num(X, nan=-9).astype(int), -9),
    "pandas": lambda X: pd.DataFrame(X, index=range(8, 0, -1)).add_prefix("t"),
    "nullable pandas": lambda X: pd.DataFrame(X).astype("Int64"),
    "polars": lambda X: pl.DataFrame(X, nan_to_null=True).fill_nan(None),
}
RAGGED = {
    "list": strip_padding,
    "object array": lambda X: to_object_array(strip_padding(X)),
    "masked rows": lambda X: list(RECTANGULAR["masked"](X)),
    "pandas rows": lambda X: [pd.Series(row, dtype="Float64") for row in X],
    "pandas column": lambda X: pd.Series(strip_padding(X), index=range(8, 0, -1)),
    "polars column": lambda X: pl.Series([row.tolist() for row in strip_padding(X)]),
}


@pytest.fixture
def integer_data(rng):
    return rng.integers(0, 9, size=(8, 8)).astype(float)


@parametrize_calls
@pytest.mark.parametrize(
    "convert", (RECTANGULAR | RAGGED).values(), ids=RECTANGULAR | RAGGED
)
def test_input_containers_give_same_result(integer_data, call, convert):
    X = integer_data
    X[0, 5:] = X[1, 6:] = X[2, 1] = np.nan
    container = convert(X.copy())
    before = repr(copy.deepcopy(container))
    assert_array_equal(call(container), call(X))
    assert repr(container) == before


@parametrize_calls
def test_integers_booleans_and_memory_maps(integer_data, call, tmp_path):
    X = integer_data
    assert_array_equal(call(X.astype(np.uint8)), call(X))
    assert_array_equal(call(X > 4), call(1.0 * (X > 4)))
    assert_array_equal(call(make_readonly_memmap(X, tmp_path)), call(X))


@pytest.mark.parametrize("convert", RECTANGULAR.values(), ids=RECTANGULAR)
def test_single_series_containers(integer_data, convert):
    X = integer_data
    assert metrics.soft_dtw(convert(X), X[:5]) == metrics.soft_dtw(X, X[:5])


@pytest.mark.parametrize(
    "convert", (RECTANGULAR | RAGGED).values(), ids=RECTANGULAR | RAGGED
)
def test_regressor_input_containers(integer_data, convert):
    X = integer_data
    result = clone(REGRESSOR).fit(convert(X), INPUTS).predict(convert(X))
    assert_allclose(result, clone(REGRESSOR).fit(X, INPUTS).predict(X))
    X[0, 0] = np.nan
    result = clone(REGRESSOR).fit(convert(X), INPUTS).predict(convert(X))
    assert_allclose(result, clone(REGRESSOR).fit(X, INPUTS).predict(X))


def make_data_with_value(value, dtype=float):
    X = np.ones((8, 4, 2), dtype)
    X[3, 2, 1] = value
    return X


INVALID_INPUTS = {
    "Series 3 of .* contains infinity at step 2": make_data_with_value(np.inf),
    "is empty: every step is NaN": np.full((8, 2), np.nan),
    r"\[7\] is an empty series": [[1, 2], []] * 4,
    "is empty: it has 0 sample": np.empty((0, 4)),
    "numbers, not text": np.full((8, 2), "1.5"),
    "contains text": make_data_with_value("n/a", object),
    r"\['b'\] must contain numbers, not datetime": pd.DataFrame(
        {"a": range(8), "b": pd.Timestamp(0)}
    ),
    "numbers, not datetime": np.zeros((8, 2), "datetime64[D]"),
    r"Drop or convert the columns \['b'\]": pl.DataFrame(
        {"a": 1.0, "b": np.zeros(8, "datetime64[D]")}
    ),
    "Complex data": make_data_with_value(1j, complex),
    "is sparse": sparse.eye_array(8, format="csr"),
    r"\[7\] has 3 channels": [np.ones((4, 2)), np.ones((4, 3))] * 4,
    "2D or 3D": np.ones((8, 2, 2, 2)),
}


@parametrize_calls
@pytest.mark.parametrize("message", INVALID_INPUTS)
def test_invalid_data_error_messages(call, message):
    with pytest.raises(ValueError, match=message):
        call(INVALID_INPUTS[message])


def test_channels_first_array_raises(rng):
    X = rng.normal(size=(8, 1, 6))
    with pytest.raises(ValueError, match=r"transpose\(0, 2, 1\).*pass a list"):
        SoftDTWBarycenter().fit(X)
    with pytest.raises(ValueError, match=r"transpose\(0, 2, 1\)"):
        SoftDTWRegressor().fit(X, INPUTS)
    assert SoftDTWBarycenter(init=X[0]).fit(list(X)).barycenter_.shape == (1, 6)
    with pytest.warns(UserWarning, match="100 channels but at most 3 steps"):
        metrics.pairwise_soft_dtw(np.ones((2, 3, 100)))
    embeddings = rng.normal(size=(2, 30, 384))
    assert metrics.pairwise_soft_dtw(embeddings, gamma=0)[0, 1] > 0
    with pytest.warns(UserWarning, match="384 channels but at most 30 steps"):
        metrics.pairwise_soft_dtw(embeddings.cumsum(axis=2))


def test_n_features_checked_only_for_2d_input(rng):
    X = rng.normal(size=(8, 6))
    model = clone(KMEANS).fit(X)
    with pytest.raises(ValueError, match="X has 5 features"):
        model.predict(X[:, :5])
    with pytest.raises(
        ValueError, match="X has 2 channels, but the training data has 1"
    ):
        model.predict(X.reshape(8, 3, 2))
    expected = model.predict(list(X[:, :5]))
    assert_array_equal(model.predict(X[:, :5, None]), expected)
    assert_array_equal(model.fit(list(X)).predict(X[:, :5]), expected)


CENTER_FITS = {
    "barycenter": lambda X: clone(BARYCENTER).fit(X).barycenter_,
    "hard barycenter": lambda X: SoftDTWBarycenter(0).fit(X).barycenter_,
    "k-means": lambda X: clone(KMEANS).fit(X).cluster_centers_,
    "centroid": CALLS["centroid"],
    "targets": CALLS["targets"],
}


@pytest.mark.parametrize("fit", CENTER_FITS.values(), ids=CENTER_FITS)
@pytest.mark.parametrize(
    ("unit", "offset"), [(1e-150, 0), (1e150, 0), (3, -7), (1, 1e9)]
)
def test_affine_equivariance(rng, fit, unit, offset):
    X = rng.normal(size=(8, 12))
    result = (fit(X * unit + offset) - offset) / unit
    assert_allclose(result, fit(X), atol=1e-4 if offset > 1e3 else 1e-8)


@pytest.mark.parametrize("fit", CENTER_FITS.values(), ids=CENTER_FITS)
@pytest.mark.parametrize(("unit", "cause"), [(1e200, "large"), (1e-200, "small")])
def test_out_of_range_values_raise(rng, fit, unit, cause):
    with pytest.raises(ValueError, match=f"as {cause} as .* Rescale"):
        fit(unit * rng.normal(size=(8, 12)))


@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_float32_extreme_scales(rng, unit):
    X = rng.normal(size=(8, 12)).astype(np.float32)
    result = CENTER_FITS["centroid"](X * unit)
    assert result.dtype == np.float32
    assert_allclose(result / unit, CENTER_FITS["centroid"](X), atol=1e-3)


def test_pairwise_float32_overflow_raises():
    with pytest.raises(ValueError, match="overflows float32"):
        metrics.pairwise_soft_dtw(np.float32([[0, 1e30], [0, 0]]))


@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
@pytest.mark.parametrize("fit", CENTER_FITS.values(), ids=CENTER_FITS)
@pytest.mark.parametrize("length", [1, 6])
@pytest.mark.parametrize("level", [0, 0.1, 1e9])
def test_constant_series(fit, length, level):
    assert_allclose(fit(np.full((8, length), level)), level, atol=0.05, rtol=0)


def test_single_sample_equals_center(rng):
    x = rng.normal(size=(1, 9))
    assert_allclose(SoftDTWBarycenter(0).fit(x).barycenter_, x[0])
    assert_allclose(SoftDTWKMeans(1, gamma=0).fit(x).cluster_centers_, x)


PARAMETERS = [
    pytest.param(estimator, name, id=f"{type(estimator).__name__}-{name}")
    for estimator in ESTIMATORS
    for name in estimator.get_params()
]


@pytest.mark.parametrize(("estimator", "name"), PARAMETERS)
@pytest.mark.parametrize("value", ["nonsense", -1.5, np.nan, np.inf, [[-1j]]], ids=str)
def test_estimator_invalid_parameter(estimator, name, value):
    estimator = clone(estimator).set_params(**{name: value})
    with pytest.raises(ValueError, match=name):
        estimator.fit(INPUTS, CLASSES)
    assert vars(estimator).keys() == estimator.get_params().keys()


@pytest.mark.parametrize(
    "params",
    [
        {"gamma": -1},
        {"gamma": "auto"},
        {"warp_penalty": -1},
        {"time_penalty": np.inf},
        {"normalize": "yes"},
        {"band": 1.5},
        {"band": True},
        {"divergence": 1},
    ],
    ids=str,
)
def test_function_invalid_parameter(params):
    with pytest.raises(ValueError, match=f"{next(iter(params))} must be"):
        metrics.soft_dtw([1], [2], **params)


@pytest.mark.parametrize("estimator", ESTIMATORS[:4], ids=repr)
def test_failed_fit_preserves_state(estimator):
    estimator, X_wide = clone(estimator), np.ones((8, 5))
    with pytest.raises(ValueError, match="sample_weight"):
        estimator.fit(X_wide, CLASSES, sample_weight=-np.ones(8))
    with pytest.raises(NotFittedError):
        estimator.predict(X_wide)
    expected = estimator.fit(INPUTS, CLASSES).predict(INPUTS)
    with pytest.raises(ValueError, match="sample_weight"):
        estimator.fit(X_wide, CLASSES, sample_weight=np.zeros(8))
    assert_array_equal(estimator.predict(INPUTS), expected)

"""Fitted models load in any later release, and on any instruction set.

Run this file to record the present release. Never overwrite an earlier record.
"""

import copy
import inspect
import io
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.signal import lfilter
from support.released_pickles import PICKLE_DIRECTORY, ReleaseUnpickler, load_release
from support.synthetic_series import make_bumps, make_spike_forecast_data, saturate

import sklearn_tsot as tsot
from sklearn_tsot.datasets import make_lagged_regression
from sklearn_tsot.preprocessing import ChannelScaler, split_series

# The rows given to fit, to an update before pickling, and to one after loading.
FIT_ROWS, UPDATE_ROWS, LATER_ROWS = slice(240), slice(240, 280), slice(280, 300)
FUTURE_ROWS = slice(300, None)


def parametrize_releases(pattern):
    paths = sorted(PICKLE_DIRECTORY.glob(pattern))
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.stem)


class RecordingUnpickler(ReleaseUnpickler):
    """Records the modules that a pickle names, and can drop the fitted state."""

    def __init__(self, data, unfitted=False):
        super().__init__(data)
        self.modules, self.unfitted = set(), unfitted

    def find_class(self, module, name):
        self.modules.add(module)
        cls = super().find_class(module, name)
        if not (self.unfitted and module.startswith("sklearn_tsot")):
            return cls

        class Unfitted(cls):
            def __setstate__(self, state):
                names = inspect.signature(cls).parameters
                super().__setstate__({k: v for k, v in state.items() if k in names})

        return Unfitted


def fit_all_estimators():
    """Return each fitted estimator with an input and its output.

    Add new ones at the end, since earlier records are matched by position.
    """
    rng, classes = np.random.default_rng(0), np.tile([1, -1], 4)
    series, (past, future) = (
        make_bumps(rng, classes, 12),
        make_spike_forecast_data(rng, 12, 8),
    )
    X, y = make_lagged_regression(150, lag="drift", random_state=0)
    timed = np.column_stack([np.arange(150) / 4, X])
    time_varying = make_lagged_regression(
        300, 2, lag=["drift", "fixed"], baseline="season", gain_change=2, random_state=0
    )
    runs = np.column_stack([np.arange(150) // 75, 2 + np.sin(np.arange(150) / 9), X])
    fits = [
        (tsot.preprocessing.SeriesScaler(), series, None),
        (tsot.SoftDTWBarycenter(band=3), series, None),
        (tsot.SoftDTWKMeans(2, divergence=True, random_state=0), series, None),
        (tsot.SoftDTWNearestCentroid(), series, classes),
        (tsot.SoftDTWRegressor(5, tol=0.1, random_state=0), past, future),
        (tsot.LSOTRegressor(max_lag=10, time_column=0), timed, y),
        (
            tsot.LSOTCurveRegressor(saturate, [3, 1], max_lag=10),
            X,
            3 * np.tanh(y / 3),
        ),
        (ChannelScaler(), series, None),
        (tsot.SoftDTWKNeighborsClassifier(3, metric="cityblock"), series, classes),
        (tsot.SoftDTWKNeighborsClassifierCV(), series, classes),
        (tsot.SoftDTWKNeighborsRegressor(3, weights="distance"), past, future),
        (tsot.SoftDTWKNeighborsTransformer(n_neighbors=3), series, None),
        (tsot.LSOTRegressor(), *time_varying),
        (tsot.LSOTRegressor(group_column=0, speed_column=1), runs, y),
        (tsot.LSOTRegressor(debias=False, max_lag=10), X, y),
    ]
    return [(model.fit(X, y), X, compute_output(model, X)) for model, X, y in fits]


def compute_output(model, X):
    result = model.transform(X) if hasattr(model, "transform") else model.predict(X)
    return result.toarray() if sparse.issparse(result) else result


@pytest.fixture(scope="module")
def fitted():
    return fit_all_estimators()


@pytest.mark.usefixtures("every_variant")
@parametrize_releases("*[0-9].pickle")
def test_released_pickles_load_and_predict_the_same(path, fitted):
    records = load_release(path.stem)
    for (model, X, expected), (current, _, _) in zip(records, fitted, strict=False):
        assert vars(model).keys() == current.__getstate__().keys()
        assert_allclose(compute_output(model, X), expected, rtol=1e-9, atol=1e-12)


def test_joblib_round_trip_is_exact(fitted):
    joblib.dump(fitted, file := io.BytesIO())
    file.seek(0)
    for model, X, expected in joblib.load(file):
        assert_array_equal(compute_output(model, X), expected)


@parametrize_releases("*[0-9].pickle")
def test_released_parameters_load_unfitted(path):
    for model, _, _ in RecordingUnpickler(path.read_bytes(), unfitted=True).load():
        assert vars(model).keys() == model.get_params().keys()


def test_pickles_name_only_public_classes(fitted):
    (unpickler := RecordingUnpickler(pickle.dumps(fitted))).load()
    modules = {name for name in unpickler.modules if name.startswith("sklearn_tsot")}
    assert modules == {type(model).__module__ for model, _, _ in fitted}
    assert not any("._" in name for name in modules)
    assert not any(name.startswith(("pandas", "polars")) for name in unpickler.modules)


def make_online_cases():
    """Return the parameters, the columns of X, and y of each LS-OT model to update.

    Columns are NumPy arrays, so that a record does not depend on pandas' pickles.
    """
    steps, rng = np.arange(320), np.random.default_rng(0)
    X, y = make_lagged_regression(320, lag="drift", random_state=0)
    x = X[:, 0]
    X_level, y_level = make_lagged_regression(
        320, lag="fixed", baseline="wander", smoothing=2, outliers=0.02, random_state=1
    )
    speed = 2 + np.sin(steps / 9)
    distance, noise = np.cumsum(speed), rng.normal(scale=0.1, size=320)
    y_speed = 2 * np.interp(distance - 12, distance, x) + noise
    runs, short_runs = steps // 64, steps // 32
    y_smooth = 2 * lfilter([0.15], [1, -0.85], x) + noise
    white = np.random.default_rng(1).normal(size=320)
    days = pd.date_range("2024-01-01", periods=320)
    # This period contains the start of daylight saving time.
    hours = pd.date_range("2024-03-20", periods=320, freq="h")
    times = {
        "numeric_times": steps / 4,
        "day_first": days.strftime("%d/%m/%Y").to_numpy(dtype=str),
        "month_first": days.strftime("%m/%d/%Y").to_numpy(dtype=str),
        "business_days": pd.bdate_range("2024-01-01", periods=320).to_numpy(),
        "months": pd.date_range("1990-01-01", periods=320, freq="MS").to_numpy(),
    }
    return {
        "no_times": ({}, {"x": x}, y),
        "local_level": (
            {},
            {"x": np.where(steps % 50, X_level[:, 0], np.nan)},
            y_level,
        ),
        "runs": ({"group_column": "run"}, {"run": runs, "x": x}, y + 3 * runs**2),
        "run_intercepts": (
            {"group_column": "run"},
            {"run": short_runs, "x": x},
            y_smooth + rng.normal(scale=3, size=10)[short_runs],
        ),
        "interleaved_runs": (
            {"group_column": "run"},
            {"run": steps % 10, "x": white},
            2 * np.roll(white, 20) + noise + rng.normal(scale=3, size=10)[steps % 10],
        ),
        "speed": ({"speed_column": "speed"}, {"speed": speed, "x": x}, y_speed),
        "time_zone": ({"time_column": "utc"}, {"utc": hours.to_numpy(), "x": x}, y),
    } | {
        name: ({"time_column": "time"}, {"time": values, "x": x}, y)
        for name, values in times.items()
    }


def make_frame(columns):
    """Return a DataFrame of `columns`, with the column "utc" in Berlin time."""
    X = pd.DataFrame(columns)
    if "utc" in X:
        X["utc"] = X["utc"].dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin")
    return X


def predict_and_update(model, columns, y):
    """Return the predicted mean and std, before and after a further update."""
    model, X = copy.deepcopy(model), make_frame(columns)
    before = model.predict(X[LATER_ROWS], return_std=True)
    model.update(X[LATER_ROWS], y[LATER_ROWS])
    return np.array([before, model.predict(X[FUTURE_ROWS], return_std=True)])


def record_online_models():
    records = {}
    for name, (params, columns, y) in make_online_cases().items():
        if "time_column" not in params:
            # `update` requires times, which 0.2.0's records of these cases lack.
            params = params | {"time_column": "time"}
            columns = columns | {"time": np.arange(len(y))}
        X = make_frame(columns)
        model = tsot.LSOTRegressor(max_lag=12, **params).fit(X[FIT_ROWS], y[FIT_ROWS])
        model.update(X[UPDATE_ROWS], y[UPDATE_ROWS])
        records[name] = model, columns, y, predict_and_update(model, columns, y)
    return records


@parametrize_releases("*-online.pickle")
def test_released_pickles_predict_and_update_the_same(path):
    for name, (model, columns, y, expected) in pickle.loads(path.read_bytes()).items():
        result = predict_and_update(model, columns, y)
        assert_allclose(result, expected, rtol=1e-9, atol=1e-12, err_msg=name)


def record_gap_models():
    """Return models without a band or a time penalty, and their results on gaps."""
    classes = np.tile([1, -1], 4)
    X = np.array(make_bumps(np.random.default_rng(0), classes, 12))
    X[::2, 3:6] = np.nan
    models = [
        tsot.SoftDTWBarycenter(time_penalty=0),
        tsot.SoftDTWKMeans(2, time_penalty=0, random_state=0),
        tsot.SoftDTWNearestCentroid(),
        tsot.SoftDTWKNeighborsTransformer(3),
        tsot.SoftDTWKNeighborsTransformer(3, band=2),
    ]
    return [
        (model.fit(X, classes), X, compute_gap_output(model, X)) for model in models
    ]


def compute_gap_output(model, X):
    return (
        model.predict_proba(X)
        if hasattr(model, "classes_")
        else compute_output(model, X)
    )


@parametrize_releases("*-gaps.pickle")
def test_released_models_keep_their_rule_for_gaps_until_refit(path):
    records = pickle.loads(path.read_bytes())
    for (model, X, expected), (_, _, today) in zip(
        records, record_gap_models(), strict=True
    ):
        for loaded in model, pickle.loads(pickle.dumps(model)):
            assert_allclose(
                compute_gap_output(loaded, X), expected, rtol=1e-9, atol=1e-12
            )
        assert_allclose(compute_gap_output(model.fit(X, np.tile([1, -1], 4)), X), today)


def record_band_models():
    """Return models with a band, and their results on series of other lengths."""
    rng, classes = np.random.default_rng(0), np.tile([1, -1], 4)
    X = [rng.normal(size=length).cumsum() for length in range(12, 20)]
    models = [
        tsot.SoftDTWBarycenter(band=1),
        tsot.SoftDTWKMeans(2, band=0.1, random_state=0),
        tsot.SoftDTWNearestCentroid(band=2),
        tsot.SoftDTWKNeighborsTransformer(3, band=1),
    ]
    return [
        (model.fit(X, classes), X, compute_band_output(model, X)) for model in models
    ]


def compute_band_output(model, X):
    return np.hstack(list(compute_gap_output(model, X)))


@parametrize_releases("*-bands.pickle")
def test_released_models_keep_their_band_until_refit(path):
    records = pickle.loads(path.read_bytes())
    for (model, X, expected), (_, _, today) in zip(
        records, record_band_models(), strict=True
    ):
        for loaded in model, pickle.loads(pickle.dumps(model)):
            assert_allclose(compute_band_output(loaded, X), expected, atol=1e-12)
        model.fit(X, np.tile([1, -1], 4))
        assert_allclose(compute_band_output(model, X), today)


def split_two_channels():
    table = pd.DataFrame(
        {"id": [*"aabbb"], "t": [0, 1, 0, 1, 2], "u": [1, 2, 3, 4, 6], "v": range(5)}
    )
    return split_series(table, id_column="id", time_column="t")


@parametrize_releases("*-split_series.pickle")
def test_released_split_series_result_keeps_channel_names(path):
    series, ids = pickle.loads(path.read_bytes())
    assert ids.tolist() == ["a", "b"]
    assert_array_equal(series[0], [[1, 0], [2, 1]])
    assert_array_equal(series[1], [[3, 2], [4, 3], [6, 4]])
    for loaded in series, pickle.loads(pickle.dumps(series)):
        assert ChannelScaler().fit(loaded).channel_names_in_.tolist() == ["u", "v"]


if __name__ == "__main__":
    for suffix, make_record in [
        ("", fit_all_estimators),
        ("-online", record_online_models),
        ("-gaps", record_gap_models),
        ("-bands", record_band_models),
        ("-split_series", split_two_channels),
    ]:
        path = PICKLE_DIRECTORY / f"{tsot.__version__}{suffix}.pickle"
        if not path.exists():
            path.write_bytes(pickle.dumps(make_record()))

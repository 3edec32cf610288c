"""A measured speed sets the delay, as it does for plug flow through a pipe."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline
from scipy.signal import lfilter
from sklearn.metrics import r2_score
from support.lsot_fitting import compute_rms

from sklearn_tsot import LSOTCurveRegressor, LSOTRegressor
from sklearn_tsot.datasets import make_lagged_regression

N_ROWS, SPLIT, NOISE = 1000, 600, 0.05
TRAIN, TEST = slice(SPLIT), slice(SPLIT, None)


def sample_ar2(rng, pole, n_rows):
    series = lfilter([1], [1, -2 * pole, pole**2], rng.normal(size=n_rows))
    return series / series.std()


def simulate_plug_flow(inlet, flow, volume):
    """Return a pipe's outlet value and residence time, integrated on a fine grid."""
    rows, fine = np.arange(len(flow)), np.arange(0, len(flow) - 0.99, 0.02)
    cumulative_volume = np.cumsum(np.interp(fine, rows, flow)) * 0.02
    entry_times = fine[
        np.searchsorted(cumulative_volume, cumulative_volume[::50] - volume)
    ]
    return CubicSpline(rows, inlet)(entry_times), rows - entry_times


def simulate_pipe(
    seed=0, n_rows=N_ROWS, scaled=(), exponent=1.0, response=lambda x: 2 * x
):
    """Return X, y and the true delays. `scaled` has pairs of rows and flow factor."""
    rng, n_before = np.random.default_rng(seed), 100
    inlet = sample_ar2(rng, 0.6, n_rows + n_before)
    flow = np.exp(0.4 * sample_ar2(rng, 0.95, n_rows + n_before))
    for rows, factor in scaled:
        flow[n_before:][rows] *= factor
    outlet, ages = simulate_plug_flow(inlet, flow**exponent, volume=12)
    y = response(outlet) + rng.normal(0, NOISE, len(outlet))
    return np.column_stack([inlet, flow])[n_before:], y[n_before:], ages[n_before:]


def fit_with_speed(X, y, **options):
    return LSOTRegressor(**{"speed_column": 1, "max_lag": 40} | options).fit(X, y)


@pytest.fixture(scope="module")
def pickled():
    X, y, _ = simulate_pipe()
    return pickle.dumps(fit_with_speed(X[TRAIN], y[TRAIN], max_lag="auto"))


@pytest.fixture
def model(pickled):
    return pickle.loads(pickled)


def test_plug_flow_gain_and_delays(model):
    X, y, ages = simulate_pipe()
    assert model.account_.tolist() == ["driven"]
    assert model.coef_ == pytest.approx([2], rel=0.02)
    assert model.speed_exponent_ == pytest.approx(1, abs=0.02)
    assert_allclose(model.lags_[40:, 0], ages[40:SPLIT], rtol=0.02)
    assert compute_rms((model.predict(X) - y)[TEST]) < 1.5 * NOISE


def test_fit_invariant_to_speed_unit(model):
    X, y, _ = simulate_pipe()
    other = fit_with_speed(X[TRAIN] * [1, 2.0**-20], y[TRAIN], max_lag="auto")
    assert_allclose(other.lags_, model.lags_, rtol=1e-6)
    assert_allclose(other.predict(X * [1, 2.0**-20]), model.predict(X), atol=1e-6)


def test_speed_equal_to_input():
    rng = np.random.default_rng(0)
    flow = np.exp(0.6 * sample_ar2(rng, 0.85, N_ROWS))
    y = 1.1 * simulate_plug_flow(flow, flow**0.4, 15)[0] + rng.normal(0, 0.02, N_ROWS)
    X = np.column_stack([flow, flow])
    model = fit_with_speed(X[40:SPLIT], y[40:SPLIT])
    assert model.speed_exponent_ == pytest.approx(0.4, abs=0.02)
    assert model.coef_ == pytest.approx([1.1], rel=0.02)
    assert r2_score(y[TEST], model.predict(X)[TEST]) > 0.99


@pytest.mark.parametrize("meter_noise", [0, 0.02])
def test_accuracy_with_long_stoppages(meter_noise):
    stops = [np.s_[:30], np.s_[200:700], np.s_[900:1300]]
    X, y, ages = simulate_pipe(n_rows=1500, scaled=[(rows, 0) for rows in stops])
    X[:, 1] += np.random.default_rng(0).normal(0, meter_noise, 1500) * (X[:, 1] == 0)
    model = fit_with_speed(X[:900], y[:900])
    assert model.coef_ == pytest.approx([2], rel=0.03)
    assert_allclose(model.lags_[[699, 850], 0], ages[[699, 850]], rtol=0.03)
    assert model.lags_[:30].max() < 100
    assert compute_rms((model.predict(X) - y)[900:]) < 3 * NOISE


def test_accuracy_with_missing_speed():
    X, y, _ = simulate_pipe()
    X[:20, 1] = X[200:300, 1] = X[700:750, 1] = X[::17, 1] = np.nan
    model = fit_with_speed(X[TRAIN], y[TRAIN])
    assert model.coef_ == pytest.approx([2], rel=0.03)
    assert model.speed_exponent_ == pytest.approx(1, abs=0.05)
    assert compute_rms((model.predict(X) - y)[800:]) < 2 * NOISE


@pytest.mark.parametrize("missing", [np.s_[700:900], np.arange(N_ROWS) % 5 > 0])
def test_std_is_calibrated_with_missing_speed(model, missing):
    X, y, _ = simulate_pipe()
    X[missing, 1] = np.nan
    mean, std = model.predict(X, return_std=True)
    assert compute_rms(((mean - y) / std)[700:900]) == pytest.approx(1, abs=0.5)


@pytest.mark.parametrize("lag", ["fixed", "drift"])
def test_irrelevant_speed_leaves_model_unchanged(lag):
    X, y = make_lagged_regression(lag=lag, random_state=0)
    with_speed = np.column_stack([X, simulate_pipe()[0][: len(y), 1]])
    with_speed[100:200, 1] = np.nan
    model, without_speed = (
        fit_with_speed(with_speed, y),
        LSOTRegressor(max_lag=40).fit(X, y),
    )
    assert model.speed_exponent_ == 0
    assert model.account_ == without_speed.account_
    assert_allclose(model.predict(with_speed), without_speed.predict(X), atol=1e-6)


def test_prediction_of_run_at_new_flow():
    def simulate_run(seed, flow):
        X, y, _ = simulate_pipe(seed, 200, [(np.s_[:], flow)])
        return np.column_stack([X, np.full(200, seed)]), y

    X, y = map(
        np.concatenate, zip(*map(simulate_run, range(3), [0.5, 1, 2]), strict=True)
    )
    model = fit_with_speed(X, y, group_column=2)
    X, y = simulate_run(3, 0.7)
    assert compute_rms((model.predict(X) - y)[60:]) < 2 * NOISE


def test_timed_rows_with_gaps():
    X, y, ages = simulate_pipe()
    minutes = pd.date_range("2024", periods=N_ROWS, freq="min")
    table = pd.DataFrame(X, minutes, ["inlet", "flow"]).assign(y=y, age=ages)
    train = table[TRAIN].sample(frac=0.9, random_state=0)
    model = fit_with_speed(train[["inlet", "flow"]], train["y"], speed_column="flow")
    assert np.median(np.abs(model.lags_[:, 0] - train["age"])) < 0.2
    assert (
        compute_rms(model.predict(table[["inlet", "flow"]][TEST]) - y[TEST]) < 2 * NOISE
    )


def test_curve_with_speed():
    X, y, _ = simulate_pipe(n_rows=400, response=lambda x: 3 * np.tanh(1.5 * x))
    model = LSOTCurveRegressor(
        lambda X, a, b: a * np.tanh(b * X[:, 0]), [1, 1], speed_column=1, max_lag=40
    )
    assert_allclose(model.fit(X, y).params_, [3, 1.5], rtol=0.05)
    assert model.speed_exponent_ == pytest.approx(1, abs=0.03)


def add_row_numbers(X, start=0):
    return np.column_stack([X, start + np.arange(len(X))])


@pytest.fixture(scope="module")
def pickled_with_times():
    X, y, _ = simulate_pipe()
    model = fit_with_speed(add_row_numbers(X[TRAIN]), y[TRAIN], time_column=2)
    return pickle.dumps(model)


@pytest.mark.parametrize("factor", [0, 0.004, np.nan])
def test_updates_retain_inputs_in_transit(pickled_with_times, factor):
    """The flow is zero, far below its training range, or missing."""
    X, _, _ = simulate_pipe(n_rows=4000)
    X[700:3700, 1] *= factor
    X[:SPLIT] = simulate_pipe()[0][TRAIN]
    model, X = pickle.loads(pickled_with_times), add_row_numbers(X)
    expected = model.predict(X)
    for start in range(SPLIT, 4000, 100):
        rows = slice(start, start + 100)
        assert_allclose(model.predict(X[rows])[20:], expected[rows][20:], atol=0.05)
        model.update(X[rows])


def test_pickle_size_is_bounded_during_stoppage(pickled_with_times):
    model, sizes, rng = pickle.loads(pickled_with_times), [], np.random.default_rng(0)
    for start in range(SPLIT, SPLIT + 6000, 500):
        X = np.column_stack([rng.normal(size=500), np.zeros(500)])
        model.update(add_row_numbers(X, start))
        sizes.append(len(pickle.dumps(model)))
    assert sizes[-1] <= sizes[4]


@pytest.mark.parametrize(
    ("speed", "column", "message"),
    [
        (0, 1, "speed_column must contain a positive value"),
        (np.nan, 1, "speed_column must contain a positive value"),
        (np.inf, 1, "speed_column contains infinity"),
        (1, "flow", "speed_column must be"),
    ],
)
def test_invalid_speed_raises(speed, column, message):
    X, y, _ = simulate_pipe()
    X[:, 1] = speed
    with pytest.raises(ValueError, match=message):
        fit_with_speed(X, y, speed_column=column)

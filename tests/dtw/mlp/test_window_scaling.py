"""One SoftDTWRegressor for series of different sizes."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from support.synthetic_series import make_daily_panel

from sklearn_tsot import SoftDTWRegressor
from sklearn_tsot.preprocessing import make_windows

SIZES = np.logspace(0, 4, 20)


def fit_one_epoch(X, y, **params):
    return SoftDTWRegressor(5, random_state=0, **params).partial_fit(X, y)


def compute_relative_errors(model, X, y):
    """Return the error of each series, in the last 100 windows of a panel of SIZES."""
    errors = np.abs(model.predict(X[-100:]) - y[-100:]).mean(axis=1)
    return errors.reshape(-1, len(SIZES)).mean(axis=0) / SIZES


def test_smallest_series_is_as_accurate_as_largest_and_score_shows_it(rng):
    X, y = make_windows(make_daily_panel(rng, SIZES), 48, 24, stride=3)
    model = SoftDTWRegressor(random_state=0).fit(X[:-300], y[:-300])
    errors = compute_relative_errors(model, X, y)
    # The noise alone has a mean absolute value of 0.08.
    assert errors.max() < 0.1
    assert model.period_ == 24
    assert model.score(X[-100:], y[-100:]) > 0.95

    unscaled = fit_one_epoch(X[:-300], y[:-300], window_scaling=None, positive=False)
    assert compute_relative_errors(unscaled, X, y)[0] > 1
    assert unscaled.score(X[-100:], y[-100:]) < 0.5


def test_seasonal_scaling_is_selected_with_regular_and_noisy_series(rng):
    hours = np.arange(300)
    regular = [
        np.tile(rng.normal(size=24), 13)[:300] + 0.01 * lfilter([1], [1, -0.9], noise)
        for noise in rng.normal(size=(10, 300))
    ]
    noisy = np.sin(np.pi * hours / 12) + rng.normal(size=(10, 300))
    series = SIZES[:, None] * (9 + np.r_[regular, noisy][rng.permutation(20)])
    X, y = make_windows(list(series), 48, 12, stride=4)
    model = fit_one_epoch(X[:-200], y[:-200])
    assert model.window_scaling_ == "seasonal"
    errors, naive_errors = (
        np.abs(forecasts - y[-100:]).reshape(5, 20, 12).mean(axis=(0, 2))
        for forecasts in (model.predict(X[-100:]), X[-100:, 24:36])
    )
    assert np.mean(errors / naive_errors) < 0.9


@pytest.mark.parametrize("method", ["level", "seasonal"])
def test_forecast_is_proportional_to_the_size_of_the_row(rng, method):
    X, y = make_windows(make_daily_panel(rng, [1, 5]), 48, 6)
    model = fit_one_epoch(X, y, window_scaling=method)
    assert_allclose(model.predict(1e6 * X[:9]), 1e6 * model.predict(X[:9]))


@pytest.mark.parametrize("gap", [0, 5, 30])
def test_seasonal_scaling_finds_the_phase_after_a_gap(rng, gap):
    series = np.tile(rng.normal(size=(4, 12)), 20) + 1e-3 * rng.normal(size=(4, 240))
    X, y = make_windows(list(series), 36, 18, gap=gap)
    model = fit_one_epoch(X, y, window_scaling="seasonal")
    assert model.period_ == 12
    assert_allclose(model.predict(X), y, atol=0.02)


@pytest.mark.parametrize("sizes", [[30], SIZES], ids=["single", "panel"])
@pytest.mark.parametrize("n_channels", [1, 2])
@pytest.mark.parametrize(
    "names", [[], ["covariates"], ["static"], ["covariates", "known_ahead", "static"]]
)
def test_past_columns_are_found_for_each_layout(rng, sizes, n_channels, names):
    channels = [make_daily_panel(rng, sizes, 150) for _ in range(n_channels)]
    features = {
        "covariates": rng.normal(15, 5, size=(150, 2)),
        "known_ahead": rng.integers(2, size=150),
        # In the units of the target, so that it resembles one more step.
        "static": np.c_[2 * np.array(sizes) + 0.5, np.arange(len(sizes))],
    }
    series = np.stack(channels, axis=2)
    X, y = make_windows(series, 8, 4, **{name: features[name] for name in names})
    past = X.reshape(len(X), -1)[:, fit_one_epoch(X, y).past_columns_]
    assert_array_equal(past, make_windows(series, 8, 4)[0])


@pytest.mark.parametrize("name", ["known_ahead", "static"])
def test_feature_that_resembles_the_target_is_not_its_past(rng, name):
    series = np.array(make_daily_panel(rng, SIZES, 150))
    features = {"known_ahead": list(np.roll(series, 24, 1)), "static": series[:, :3]}
    X, y = make_windows(list(series), 8, 4, **{name: features[name]})
    rows = np.arange(len(X)) % 3 > 0
    for inputs in X[rows], X[rows, ...], pickle.loads(pickle.dumps(X[rows])):
        past = inputs[:, fit_one_epoch(inputs.copy(), y[rows]).past_columns_[:, 0]]
        assert_array_equal(past, make_windows(list(series), 8, 4)[0][rows])
    for derived in X[:, ::-1], 2 * X, X[0], X.T, X.take([1, 0], axis=1):
        assert getattr(derived, "past_columns", None) is None


@pytest.mark.parametrize("unit", [1, 40])
def test_covariate_that_grows_with_the_size_informs_every_series(rng, unit):
    visitors = SIZES[:, None] * rng.uniform(1, 3, size=(20, 200))
    sales = visitors * rng.normal(1, 0.01, size=visitors.shape)
    X, y = make_windows(list(sales), 14, 7, known_ahead=list(unit * visitors))
    # Without the covariate, the error is 0.5.
    assert compute_relative_errors(fit_one_epoch(X, y), X, y).max() < 0.05


def test_period_is_the_shortest_of_its_multiples(rng):
    week = 3 + np.sin(2 * np.pi * np.arange(200) / 7)
    X, y = make_windows(list(rng.poisson(SIZES[:, None] * week)), 28, 7)
    assert fit_one_epoch(X, y).period_ == 7


def test_no_scaling_for_inputs_that_are_not_a_past(rng):
    X = rng.normal(size=(200, 6))
    model = fit_one_epoch(X, 50 + X @ rng.normal(size=(6, 3)))
    assert model.past_columns_ is model.window_scaling_ is None


def test_explicit_past_columns_in_any_position(rng):
    X, y = make_windows(make_daily_panel(rng, SIZES), 48, 24, stride=6)
    X = np.c_[rng.normal(size=len(X)), X[:, ::-1]]
    model = fit_one_epoch(X, y, past_columns=range(48, 0, -1))
    assert compute_relative_errors(model, X, y).max() < 0.1


@pytest.mark.parametrize("method", ["auto", "level", "seasonal"])
def test_constant_and_missing_pasts_do_not_disturb_other_rows(rng, method):
    series = make_daily_panel(rng, SIZES)
    series[3][:90], series[8][:90], series[12][:90] = 0, 7, np.nan
    X, y = make_windows(series, 48, 24, stride=3, max_missing=1)
    X[:-100][rng.random(X[:-100].shape) < 0.05] = np.nan
    model = fit_one_epoch(X, y, window_scaling=method)
    assert compute_relative_errors(model, X, y).max() < 0.12
    rows = np.repeat([[0], [7], [np.nan]], 48, axis=1)
    assert np.isfinite(model.predict_interval(rows)).all()
    assert_allclose(model.predict(rows)[1], 7, rtol=0.1)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"window_scaling": "mean"}, "window_scaling must be one of"),
        ({"past_columns": [0, 0]}, "past_columns must be"),
        ({"past_columns": [0, 4]}, "integers from 0 to 3"),
        ({"positive": "yes"}, "positive must be"),
    ],
)
def test_invalid_parameters_raise(rng, params, message):
    with pytest.raises(ValueError, match=message):
        fit_one_epoch(rng.random((9, 4)), rng.random((9, 2)), **params)


def test_explicit_scaling_requires_a_past(rng):
    with pytest.raises(ValueError, match="requires at least 2 past steps"):
        fit_one_epoch(rng.random((9, 1)), rng.random((9, 2)), window_scaling="level")

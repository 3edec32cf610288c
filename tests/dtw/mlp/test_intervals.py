"""Prediction intervals and non-negative forecasts of SoftDTWRegressor."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from support.released_pickles import load_release

from sklearn_tsot import SoftDTWRegressor
from sklearn_tsot.preprocessing import make_windows


def fit_small_model(X, y, **params):
    """Return a model that stops after five epochs."""
    model = SoftDTWRegressor(5, max_iter=9, tol=9, n_iter_no_change=1, random_state=0)
    return model.set_params(**params).fit(X, y)


def compute_coverage(model, X, y, coverage=0.9):
    lower, upper = model.predict_interval(X, coverage)
    return np.mean((lower <= y) & (y <= upper))


def test_width_matches_the_distribution_of_random_walks(rng):
    sizes = np.logspace(0, 4, 30)
    walks = sizes[:, None] * (100 + rng.normal(size=(30, 400)).cumsum(axis=1))
    X, y = make_windows(list(walks), 24, 8, stride=2)
    model, X_test, y_test = fit_small_model(X[:-1800], y[:-1800]), X[-1500:], y[-1500:]
    lower, upper = model.predict_interval(X_test)
    widths = (upper - lower).reshape(-1, 30, 8).mean(axis=0)
    expected = 2 * norm.ppf(0.95) * np.outer(sizes, np.sqrt(np.arange(1, 9)))
    # A window's 23 increments give its scale to within about 16%.
    assert np.quantile(np.abs(widths / expected - 1), 0.9) < 0.25
    assert_allclose(widths[:, -1] / widths[:, 0], np.sqrt(8), rtol=0.1)
    for coverage in (0.5, 0.9, 0.99):
        observed = compute_coverage(model, X_test, y_test, coverage)
        assert_allclose(observed, coverage, atol=0.04)


def test_coverage_is_not_that_of_the_training_residuals():
    coverages = []
    for rng in map(np.random.default_rng, range(7)):
        X = rng.normal(size=(600, 60))
        y = X @ rng.normal(size=(60, 4)) + rng.normal(size=(600, 4))
        model = fit_small_model(X[:120], y[:120])
        coverages.append(compute_coverage(model, X[120:], y[120:]))
    # The quantile of the training residuals would cover about 60%.
    assert np.quantile(coverages, 0.25) > 0.86


@pytest.mark.parametrize("shape", [(), (3,), (3, 2)])
def test_bounds_are_nested_and_have_the_shape_and_dtype_of_forecasts(rng, shape):
    X, y = rng.random((40, 4), np.float32), rng.random((40, *shape), np.float32)
    y[::7] = np.nan
    model = fit_small_model(X, y)
    (lower, upper), outer = (model.predict_interval(X, c) for c in (0.5, 0.9))
    stacked = np.stack([outer[0], lower, model.predict(X), upper, outer[1]])
    assert (stacked.shape[1:], stacked.dtype) == (y.shape, np.float32)
    assert (np.diff(stacked, axis=0) >= 0).all()


def test_forecasts_and_bounds_of_nonnegative_channels_are_nonnegative(rng):
    sun = np.sin(np.pi * np.arange(600) / 12) + 0.2 * rng.normal(size=600)
    X, y = make_windows(np.c_[sun.clip(0), sun], 24, 12)

    def find_negative_channels(model):
        forecasts = np.r_[model.predict(X), model.predict_interval(X)[0]]
        return (forecasts < 0).any(axis=(0, 1)).tolist()

    model = fit_small_model(X, y)
    assert find_negative_channels(model) == [False, True]
    assert find_negative_channels(fit_small_model(X, y, positive=True)) == [False] * 2
    assert find_negative_channels(fit_small_model(X, y, positive=False)) == [True] * 2
    assert not model.partial_fit(X, y - 1).partial_fit(X, y).positive_.any()


def test_calibrate_adapts_to_larger_noise_and_keeps_the_forecasts(rng):
    X = rng.normal(size=(1500, 3))
    y = 9 * X + rng.normal(size=X.shape) * np.repeat([1, 3, 3], 500)[:, None]
    model = fit_small_model(X[:500], y[:500])
    expected = model.predict(X)
    assert compute_coverage(model, X[1000:], y[1000:]) < 0.6
    model.calibrate(X[500:1000], y[500:1000])
    assert 0.86 < compute_coverage(model, X[1000:], y[1000:]) < 0.94
    assert_array_equal(model.predict(X), expected)


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_released_pickle_has_intervals_after_calibrate(rng, release):
    model, X, forecasts = next(
        record
        for record in load_release(release)
        if isinstance(record[0], SoftDTWRegressor)
    )
    with pytest.raises(ValueError, match=r"not calibrated.*calibrate\(X, y\)"):
        model.predict_interval(X)
    y = forecasts + rng.normal(size=forecasts.shape)
    assert 0.88 < compute_coverage(model.calibrate(X, y), X, y) < 0.97


@pytest.mark.parametrize("coverage", [0, 1, 90, "0.9"])
def test_invalid_coverage_raises(rng, coverage):
    model = fit_small_model(X := rng.random((20, 2)), X)
    with pytest.raises(ValueError, match=r"coverage must be in \(0, 1\)"):
        model.predict_interval(X, coverage)

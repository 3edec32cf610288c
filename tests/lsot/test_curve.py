"""LSOTCurveRegressor recovers curves, and agrees with LSOTRegressor."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit

from sklearn_tsot import LSOTCurveRegressor, LSOTRegressor
from sklearn_tsot.datasets import make_lagged_regression


def saturate(X, height, slope):
    return height * np.tanh(slope * X[:, 0])


def compute_saturation_jacobian(X, height, slope):
    level = np.tanh(slope * X[:, 0])
    return np.column_stack([level, height * X[:, 0] * (1 - level**2)])


def simulate_response(func, params, lag, n_features=1, noise=0.1):
    """Return inputs, and `func` of them after `lag`."""
    X, _, lags, _ = make_lagged_regression(
        1512, n_features, lag=lag, return_truth=True, random_state=0
    )
    sources = np.arange(12, 1512)[:, None] - lags[12:].astype(int)
    y = func(np.take_along_axis(X, sources, axis=0), *params)
    return X[12:], y + np.random.default_rng(0).normal(0, noise * y.std(), len(y))


@pytest.mark.parametrize("jac", [None, compute_saturation_jacobian])
@pytest.mark.parametrize("lag", ["fixed", "wide_jitter", "drift"])
def test_params_accuracy_on_saturating_curve(lag, jac):
    X, y = simulate_response(saturate, (3, 1.5), lag)
    model = LSOTCurveRegressor(saturate, [1, 1], jac=jac).fit(X, y)
    assert_allclose(model.params_, [3, 1.5], rtol=0.04)
    assert np.all(np.abs(model.params_ - [3, 1.5]) < 4 * model.standard_errors_)
    assert "height: " in model.summary()

    average = np.convolve(saturate(X, *model.params_), model.lag_distribution_[0])
    assert_allclose(model.predict(X)[30:], average[30 : len(X)], atol=1e-9)


@pytest.mark.parametrize("options", [{}, {"lam": 0}, {"lam": 10}])
@pytest.mark.parametrize("lag", ["fixed", "narrow_jitter"])
def test_linear_func_matches_linear_estimator(lag, options):
    X, y = make_lagged_regression(lag=lag, random_state=0)
    curve = LSOTCurveRegressor(
        lambda X, a, b: a * X + b, [-1, 0], tol=1e-7, **options
    ).fit(X, y)
    line = LSOTRegressor(tol=1e-7, **options).fit(X, y)
    assert_allclose(curve.params_, [*line.coef_, line.intercept_], rtol=1e-3)
    assert_allclose(curve.predict(X), line.predict(X), atol=0.01)


def test_max_lag_zero_matches_curve_fit():
    X, y = simulate_response(saturate, (3, 1.5), "none")
    model = LSOTCurveRegressor(saturate, [1, 1], max_lag=0).fit(X, y)
    expected, covariance = curve_fit(saturate, X, y, [1, 1])
    assert_allclose(model.params_, expected, rtol=1e-6)
    assert_allclose(model.standard_errors_, np.sqrt(np.diag(covariance)), rtol=0.25)


def test_func_is_called_within_bounds():
    def saturate_within_bounds(X, height, slope):
        assert 0 <= height <= 2.5
        return saturate(X, height, slope)

    X, y = simulate_response(saturate, (3, 1.5), "drift")
    model = LSOTCurveRegressor(
        saturate_within_bounds, [1, 1], bounds=(0, [2.5, 9]), lam=100
    ).fit(X, y)
    assert model.params_[0] == pytest.approx(2.5)


def test_params_accuracy_on_even_function():
    def evaluate_parabola(X, curvature, offset):
        return curvature * X[:, 0] ** 2 + offset

    model = LSOTCurveRegressor(evaluate_parabola, [1, 0]).fit(
        *simulate_response(evaluate_parabola, (2, 1), "jumps")
    )
    assert_allclose(model.params_, [2, 1], rtol=0.03)


def test_imputed_inputs_stay_in_domain():
    def evaluate_power_law(X, scale, exponent):
        return scale * X[:, 0] ** exponent

    X, y = simulate_response(lambda X: 2 * np.exp(X[:, 0]) ** 0.5, (), "drift")
    model = LSOTCurveRegressor(evaluate_power_law, [1, 1]).fit(np.exp(X), y)
    assert_allclose(model.params_, [2, 0.5], rtol=0.03)


@pytest.mark.parametrize("options", [{}, {"synchronous": [1]}])
def test_interacting_features_with_separate_delays(options):
    def evaluate_interaction(X, height, interaction):
        return height * np.tanh(X[:, 0]) * (1 + interaction * X[:, 1])

    X, y = simulate_response(
        evaluate_interaction, (3, 0.5), ["drift", "none" if options else "fixed"], 2
    )
    model = LSOTCurveRegressor(
        evaluate_interaction, [1, 0.1], max_lag=12, **options
    ).fit(X, y)
    assert_allclose(model.params_, [3, 0.5], rtol=0.05)
    assert_allclose(model.lag_mean_, [5, 0 if options else 4], atol=0.3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"func": 3}, "func must be callable"),
        ({"func": lambda X, a, b: a * X[0]}, r"func returned shape \(1,\)"),
        ({"func": lambda X, a, b: a * np.log(X[:, 0])}, "func is not finite"),
        ({"jac": "3-point"}, "jac must be callable"),
        ({"jac": lambda X, a, b: X}, "jac returned shape"),
        ({"p0": []}, "p0 must be"),
        ({"p0": ["a", 1]}, "p0 must be"),
        ({"p0": [np.nan, 1]}, "p0 must be"),
        ({"bounds": (2, 3)}, "bounds must be"),
        ({"bounds": ([0, 0, 0], 3)}, "bounds must be"),
        ({"bounds": None}, "bounds must be"),
    ],
)
def test_invalid_parameters_raise(options, message):
    model = LSOTCurveRegressor(saturate, [1, 1]).set_params(**options)
    with pytest.raises(ValueError, match=message):
        model.fit(*make_lagged_regression(50, random_state=0))

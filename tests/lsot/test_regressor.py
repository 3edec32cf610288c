"""LSOTRegressor recovers the slope and the lag of simulated data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from sklearn.datasets import make_regression
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_tsot import LSOTCurveRegressor, LSOTRegressor
from sklearn_tsot.datasets import make_lagged_regression


def evaluate_plane(X, intercept, *slopes):
    return intercept + X[:, :10] @ slopes[: X.shape[1]]


def compute_plane_jacobian(X, *params):
    return np.c_[np.ones(len(X)), X, np.zeros((len(X), 10))][:, :11]


def get_expected_failures(estimator):
    if isinstance(estimator, LSOTRegressor):
        return {}
    return {
        "check_sample_weight_equivalence_on_dense_data": (
            "Rows are time steps, so repeating one is not the same as weighting it."
        )
    }


@parametrize_with_checks(
    [
        LSOTRegressor(),
        LSOTCurveRegressor(evaluate_plane, (0,) * 11, jac=compute_plane_jacobian),
    ],
    expected_failed_checks=get_expected_failures,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def simulate_fixed_lag(lag, n_samples=500, seed=0, **options):
    """Return a series and its response after a fixed lag of either sign."""
    X, y = make_lagged_regression(
        n_samples + abs(lag), lag="none", random_state=seed, **options
    )
    return (X[lag:], y[:n_samples]) if lag >= 0 else (X[:n_samples], y[-lag:])


@pytest.mark.parametrize("inputs", ["white", "ar1", "smooth"])
@pytest.mark.parametrize(
    "lag", ["none", "fixed", "narrow_jitter", "wide_jitter", "drift", "jumps"]
)
def test_defaults_recover_slope_and_lag(inputs, lag):
    X, y, lags, _ = make_lagged_regression(
        1000,
        inputs=inputs,
        lag=lag,
        fractional=inputs == "smooth",
        return_truth=True,
        random_state=0,
    )
    model = LSOTRegressor().fit(X, y)
    assert model.account_[0] == ("varying" if np.ptp(lags) else "fixed")
    assert model.coef_[0] == pytest.approx(2, rel=0.05)
    assert model.intercept_ == pytest.approx(1, abs=0.15)
    assert model.noise_std_ == pytest.approx(0.6, rel=0.2)
    assert model.lag_mean_[0] == pytest.approx(lags.mean(), abs=0.25)
    assert model.lag_std_[0] == pytest.approx(lags.std(), abs=0.35)
    assert model.lag_distribution_.sum() == pytest.approx(1)
    assert (model.lag_singular_values_[0, 0] > 0.99) == (not np.ptp(lags))
    if "jitter" not in lag:
        assert np.abs(model.lags_ - lags).mean() < 0.3


@pytest.mark.parametrize("inputs", ["white", "smooth"])
@pytest.mark.parametrize("lag", [2, 30, 300])
def test_auto_window_finds_fixed_delay(inputs, lag):
    model = LSOTRegressor().fit(
        *simulate_fixed_lag(lag, max(500, 5 * lag), inputs=inputs)
    )
    assert (model.lag_mean_[0], model.max_lag_) == (lag, lag)
    assert model.coef_[0] == pytest.approx(2, rel=0.05)


def test_auto_window_covers_long_drift(rng):
    x, lags = rng.normal(size=3100), np.linspace(10, 70, 3000).round().astype(int)
    y = 2 * x[np.arange(100, 3100) - lags] + rng.normal(scale=0.5, size=3000)
    model = LSOTRegressor().fit(x[100:, None], y)
    assert np.abs(model.lags_[:, 0] - lags).mean() < 0.3
    assert model.coef_[0] == pytest.approx(2, rel=0.03)


def test_advanced_sine_has_negative_lag():
    steps = np.arange(200)
    x, y = (np.sin(2 * np.pi * (steps + lead) / 20) for lead in (0, 3))
    model = LSOTRegressor(min_lag=-5, max_lag=5).fit(x[:, None], y)
    assert_allclose(model.lags_, -3)
    assert model.coef_[0] == pytest.approx(1)
    assert "x0 lags y" in model.summary()


def test_negative_slope_with_negative_lag():
    model = LSOTRegressor(min_lag=-10).fit(*simulate_fixed_lag(-6, coef=-2))
    assert model.lag_mean_[0] == -6
    assert model.coef_[0] == pytest.approx(-2, rel=0.05)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_max_lag_zero_matches_linear_regression(rng, fit_intercept):
    X, y = make_lagged_regression(200, 3, noise_autocorrelation=0.9, random_state=0)
    X, weight = X + 3, rng.uniform(size=200)
    model = LSOTRegressor(max_lag=0, fit_intercept=fit_intercept).fit(X, y, weight)
    expected = LinearRegression(fit_intercept=fit_intercept).fit(X, y, weight)
    assert_allclose(model.coef_, expected.coef_, rtol=1e-10)
    assert_allclose(model.predict(X), expected.predict(X), atol=1e-10)


@pytest.mark.parametrize("n_samples", [8, 300])
def test_tiny_or_unordered_data_matches_linear_regression(n_samples):
    X, y = make_regression(n_samples, 4, n_informative=2, noise=30, random_state=0)
    model = LSOTRegressor().fit(X, y)
    assert_array_equal(model.lag_grid_, [0])
    assert_allclose(model.coef_, LinearRegression().fit(X, y).coef_)


def test_lam_zero_matches_ols_at_best_lag():
    X, y = make_lagged_regression(lag="jumps", random_state=0)
    model = LSOTRegressor(0, max_lag=12).fit(X, y)
    pairs = [(X[: len(X) - lag], y[lag:]) for lag in range(13)]
    best = np.argmax([LinearRegression().fit(*pair).score(*pair) for pair in pairs])
    assert model.lag_mean_[0] == best
    assert_allclose(model.coef_, LinearRegression().fit(*pairs[best]).coef_)


def test_lag_std_increases_with_lam():
    X, y = make_lagged_regression(lag="wide_jitter", random_state=0)
    lag_stds = [LSOTRegressor(lam).fit(X, y).lag_std_[0] for lam in (0, 1, 10, 100)]
    assert np.all(np.diff(lag_stds) > 0.1)


@pytest.mark.parametrize("lag", ["wide_jitter", "drift"])
def test_grid_search_in_pipeline_prefers_positive_lam(lag):
    X, y = make_lagged_regression(1000, lag=lag, random_state=0)
    search = GridSearchCV(
        make_pipeline(StandardScaler(), LSOTRegressor()),
        {"lsotregressor__lam": [0, 1, 10, 100]},
        cv=TimeSeriesSplit(3),
    ).fit(X, y)
    assert search.best_params_["lsotregressor__lam"] > 0
    assert search.best_estimator_[-1].coef_[0] / X.std() == pytest.approx(2, rel=0.1)


def test_rare_events_with_uniform_jitter(rng):
    x = rng.uniform(size=3000) < 0.05
    y = 2 * x[np.arange(3000) - rng.integers(2, 6, 3000)] + rng.normal(0, 0.1, 3000)
    model = LSOTRegressor(max_lag=7).fit(x[:, None], y)
    assert model.coef_[0] == pytest.approx(2, rel=0.02)
    assert model.account_[0] == "varying"
    assert model.lag_distribution_[0, 2:6].sum() > 0.93


def test_seasonal_feature_gets_shortest_lag():
    X, y = make_lagged_regression(2000, lag="drift", random_state=1)
    season = np.sin(2 * np.pi * np.arange(2000) / 24)
    model = LSOTRegressor(max_lag=30).fit(np.c_[X, season], y + 3 * season)
    assert_allclose(model.lag_mean_, [5, 0], atol=0.2)


def test_fir_response_is_spread():
    X, y = make_lagged_regression(1000, lag="none", noise=0, random_state=0)
    weights = np.array([0, 0, 0.1, 0.4, 0.3, 0.2])
    y = lfilter(weights, 1, y) + np.random.default_rng(0).normal(scale=0.2, size=1000)
    model = LSOTRegressor(max_lag=5).fit(X, y)
    assert model.account_[0] == "spread"
    assert_allclose(model.lag_distribution_[0], weights, atol=0.03)
    assert model.coef_[0] == pytest.approx(2, rel=0.02)


def test_fractional_lags_remove_bias_on_smooth_input():
    X, y = make_lagged_regression(
        3000, inputs="smooth", fractional=True, noise=0.05, random_state=0
    )
    assert LSOTRegressor().fit(X, y).coef_[0] == pytest.approx(2, rel=0.01)


@pytest.mark.parametrize("lag", ["fixed", "narrow_jitter", "drift"])
def test_autocorrelated_noise_does_not_change_delay_type(lag):
    X, y = make_lagged_regression(lag=lag, noise_autocorrelation=0.9, random_state=0)
    model = LSOTRegressor().fit(X, y)
    assert model.account_[0] == ("fixed" if lag == "fixed" else "varying")
    assert model.noise_autocorrelation_ == pytest.approx(0.9, abs=0.07)
    assert model.coef_[0] == pytest.approx(2, rel=0.03)


def test_outliers_do_not_cause_varying_lag(rng):
    X, y = make_lagged_regression(lag="fixed", noise=0, random_state=0)
    fits = [LSOTRegressor().fit(X, y + rng.standard_t(3, 500) / 2) for _ in range(5)]
    assert not any(fit.account_[0] == "varying" for fit in fits)


@pytest.mark.parametrize("kind", ["white", "ar1", "smooth", "walk"])
def test_unrelated_series_have_no_relation(kind):
    fits = []
    for seed in range(10):
        inputs = "white" if kind == "walk" else kind
        X, _ = make_lagged_regression(500, 2, inputs=inputs, random_state=seed)
        X = X.cumsum(axis=0) if kind == "walk" else X
        fits.append(LSOTRegressor().fit(X[:, :1], X[:, 1]))
    assert sum("No relation was found" in fit.summary() for fit in fits) >= 9
    assert np.median([abs(fit.coef_[0]) for fit in fits]) < 0.1


def test_slow_input_with_white_noise_is_related(rng):
    x = np.sin(np.arange(500) / 40)
    model = LSOTRegressor().fit(x[:, None], 2 * x + rng.normal(scale=0.3, size=500))
    assert model.account_[0] != "none"
    assert model.coef_[0] == pytest.approx(2, rel=0.05)


@pytest.mark.parametrize(("lag", "rho"), [("wide_jitter", 0), ("fixed", 0.9)])
def test_interval_coverage_and_width(lag, rho):
    fits = [
        LSOTRegressor(max_lag=12).fit(
            *make_lagged_regression(lag=lag, noise_autocorrelation=rho, random_state=s)
        )
        for s in range(40)
    ]
    low, high = np.concatenate([fit.conf_int() for fit in fits]).T
    assert np.mean((low < 2) & (high > 2)) >= 0.85
    assert np.mean(high - low) < 6 * np.std([fit.coef_[0] for fit in fits])
    assert np.ptp(fits[0].conf_int(0.5)) < np.ptp(fits[0].conf_int(0.01))


def test_features_with_shared_delay():
    X, y = make_lagged_regression(1000, 3, coef=[2, -1, 0.5], random_state=0)
    model = LSOTRegressor().fit(X, y)
    assert model.delays_ == "shared"
    assert_allclose(model.coef_, [2, -1, 0.5], atol=0.08)
    assert model.lags_.shape == (1000, 3)


@pytest.mark.parametrize("delays", ["auto", "per_feature"])
def test_features_with_separate_delays(delays):
    X, y, lags, coef = make_lagged_regression(
        2000,
        2,
        lag=["drift", "jumps"],
        coef=[2, -1],
        noise=0.2,
        return_truth=True,
        random_state=0,
    )
    model = LSOTRegressor(delays=delays).fit(X, y)
    assert model.delays_ == "per_feature"
    assert_allclose(model.coef_, coef, rtol=0.05)
    assert np.all(np.abs(model.lags_ - lags).mean(axis=0) < 0.3)
    assert r2_score(y[12:], model.realign(X, y)[12:] @ coef + 1) > 0.9
    assert LSOTRegressor(delays="shared").fit(X, y).delays_ == "shared"


def test_correlated_features_with_distant_lags_and_inactive_feature(rng):
    X, _ = make_lagged_regression(1530, 3, random_state=0)
    X[:, 1] += X[:, 0]
    y = 2 * X[28:-2, 0] - X[:-30, 1] + rng.normal(scale=0.5, size=1500)
    model = LSOTRegressor().fit(X[30:], y)
    assert_array_equal(model.account_, ["fixed", "fixed", "none"])
    assert_array_equal(model.lag_mean_, [2, 30, 0])
    assert_allclose(model.coef_, [2, -1, 0], atol=0.06)


def test_autoregression_with_synchronous_feature():
    X, drive = make_lagged_regression(1500, lag="drift", noise=0.2, random_state=0)
    y = lfilter([1], [1, -0.6], drive)
    X = np.column_stack([X, np.r_[np.nan, y[:-1]]])
    model = LSOTRegressor(synchronous=[1], min_lag=1).fit(X, y)
    assert_array_equal(model.account_, ["varying", "synchronous"])
    assert_allclose(model.coef_, [2, 0.6], rtol=0.03)
    assert model.lag_mean_[1] == 0
    assert_array_equal(model.plans_[1].diagonal()[1:], 1)


def test_multi_output_regressor():
    X, _ = make_lagged_regression(random_state=0)
    Y = np.column_stack([2 * X[6:-2, 0], -X[1:-7, 0]])
    model = MultiOutputRegressor(LSOTRegressor()).fit(X[8:], Y)
    assert [estimator.lag_mean_[0] for estimator in model.estimators_] == [2, 7]
    assert_allclose(model.predict(X[8:])[7:], Y[7:], atol=1e-6)


def test_varying_lag_without_intercept():
    X, y = make_lagged_regression(lag="drift", intercept=6, random_state=0)
    model = LSOTRegressor(fit_intercept=False).fit(X + 3, y)
    assert model.intercept_ == 0
    assert model.coef_[0] == pytest.approx(2, rel=0.02)


def test_negligible_weights_exclude_observations():
    X, y = make_lagged_regression(1000, random_state=0)
    y[500:] *= 3
    for small in (0, 1e-9):
        model = LSOTRegressor().fit(X, y, np.repeat([7, small], 500))
        assert_allclose(model.coef_, LSOTRegressor().fit(X[:500], y[:500]).coef_, 1e-2)


def test_jitter_found_with_unequal_weights(rng):
    X, y = make_lagged_regression(3000, lag="wide_jitter", random_state=0)
    model = LSOTRegressor().fit(X, y, rng.exponential(size=3000))
    assert model.account_[0] == "varying"
    assert model.coef_[0] == pytest.approx(2, rel=0.04)


def test_predict_averages_over_lags_and_score_requires_history():
    X, y = make_lagged_regression(lag="wide_jitter", random_state=0)
    model = LSOTRegressor(max_lag=12).fit(X, y)
    average = np.convolve(X[:, 0], model.lag_distribution_[0], "valid")
    expected = model.coef_ * average + model.intercept_
    assert_allclose(model.predict(X)[12:], expected)

    X, y = make_lagged_regression(lag="fixed", random_state=0)
    predicted = model.fit(X, y).predict(X)
    assert model.score(X, y) == pytest.approx(r2_score(y[4:], predicted[4:]))
    assert model.score(X[:5], y[:5]) == pytest.approx(r2_score(y[:5], predicted[:5]))


def test_max_iter_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        model = LSOTRegressor(max_iter=2).fit(*make_lagged_regression(random_state=0))
    assert model.n_iter_ == 2


def test_summary_states_gain_interval_and_delay():
    model = LSOTRegressor().fit(*make_lagged_regression(lag="drift", random_state=0))
    low, high = model.conf_int()[0]
    text = model.summary()
    assert f"gain {model.coef_[0]:.4g} (95% interval {low:.4g} to {high:.4g})" in text
    assert f"x0 leads y by {model.lag_mean_[0]:.3g} steps on average" in text
    assert "The delay varies, mostly between 1 step and 9 steps" in text


def test_verbose_shows_progress_bar(capsys):
    LSOTRegressor(verbose=True).fit(*make_lagged_regression(random_state=0))
    assert "LS-OT" in capsys.readouterr().err


def test_all_features_synchronous():
    X, y = make_lagged_regression(lag="none", random_state=0)
    model = LSOTRegressor(synchronous=[0]).fit(X, y)
    assert_array_equal(model.account_, ["synchronous"])
    assert_allclose(model.coef_, np.polyfit(X[:, 0], y, 1)[0])

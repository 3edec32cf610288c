"""The estimators with debias=False."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import curve_fit
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression
from sklearn.utils.estimator_checks import parametrize_with_checks
from support.synthetic_series import saturate

from sklearn_tsot import LSOTCurveRegressor, LSOTRegressor
from sklearn_tsot.datasets import make_lagged_regression

X, Y = make_lagged_regression(200, noise=0.1, random_state=0)
parametrize_plans = pytest.mark.parametrize("plan", ["exact", "sinkhorn"])


def make_ot_estimator(lam="auto", **options):
    return LSOTRegressor(lam, debias=False, **options)


@parametrize_with_checks([make_ot_estimator(), make_ot_estimator(plan="sinkhorn")])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("options", [{"lam": 0}, {"max_lag": 0}, {"synchronous": [0]}])
def test_no_transport_matches_ols(options, fit_intercept):
    model = make_ot_estimator(fit_intercept=fit_intercept, **options).fit(X, Y)
    expected = LinearRegression(fit_intercept=fit_intercept).fit(X, Y)
    assert_allclose(model.predict(X), expected.predict(X), atol=1e-8)


@parametrize_plans
def test_attributes_describe_one_to_one_plan(plan):
    model = make_ot_estimator(plan=plan).fit(X, Y)
    matrix, lags = model.plans_[0].toarray(), model.lags_[:, 0]
    assert_array_equal([matrix.sum(axis=0), matrix.sum(axis=1)], 1)
    assert_array_equal(lags, np.arange(200) - matrix.argmax(axis=1))
    assert_allclose([model.lag_mean_, model.lag_std_], [[0], [lags.std()]], atol=1e-9)
    values = np.linalg.svd(lags[:, None] == model.lag_grid_, compute_uv=False)
    assert_allclose(model.lag_singular_values_[0], values / np.sqrt(200), atol=1e-9)
    assert_array_equal(pickle.loads(pickle.dumps(model)).realign(X, Y), matrix @ X)
    assert_allclose(model.predict(X), X @ model.coef_ + model.intercept_)
    assert "not debiased" in model.summary()
    with pytest.raises(ValueError, match="debias=True"):
        model.conf_int()


def test_gain_is_biased_by_noise_unless_debiased():
    X, y = make_lagged_regression(noise=1, random_state=0)
    model = make_ot_estimator().fit(X, y)
    assert 2.4 < model.coef_[0] < y.std() / X.std()
    assert model.set_params(debias=True).fit(X, y).coef_ == pytest.approx(2, rel=0.15)
    assert "paired" not in model.summary()


def test_window_sets_paired_lag_and_max_shift():
    X, y = make_lagged_regression(200, lag="fixed", noise=0.1, random_state=0)
    model = make_ot_estimator(min_lag=4, max_lag=6).fit(X, y)
    assert model.coef_ == pytest.approx(2, rel=0.02)
    assert set(model.lags_[:, 0]) <= {2, 3, 4, 5, 6}
    assert_allclose(model.predict(X)[4:], X[:-4] @ model.coef_ + model.intercept_)


@parametrize_plans
def test_curve_is_more_accurate_than_curve_fit(plan):
    X, lagged = make_lagged_regression(coef=1, intercept=0, noise=0, random_state=0)
    y = saturate(lagged[:, None], 3, 1)
    model = LSOTCurveRegressor(saturate, [1, 2], bounds=(0, 9), debias=False, plan=plan)
    errors = [
        np.std(saturate(X, *params) - saturate(X, 3, 1))
        for params in (model.fit(X, y).params_, curve_fit(saturate, X, y, [1, 2])[0])
    ]
    assert errors[0] < errors[1]
    assert_allclose(model.params_, [3, 1], rtol=0.35)


def test_plans_respect_shuffled_runs_with_gaps(rng):
    table = pd.DataFrame(
        {
            "run": np.arange(200) // 50,
            "t": np.arange(200),
            "x": X[:, 0],
            "z": rng.normal(size=200),
        }
    )
    table.loc[::9, "x"] = np.nan
    order = rng.permutation(200)
    model = make_ot_estimator(time_column="t", group_column="run", delays="per_feature")
    expected = model.fit(table, Y).coef_
    assert_allclose(model.fit(table.iloc[order], Y[order]).coef_, expected)
    assert model.delays_ == "per_feature"
    for matrix in model.plans_:
        targets, sources = (order[rows] for rows in matrix.nonzero())
        assert_array_equal(targets // 50, sources // 50)
        assert np.all(sources % 9)


def test_predict_after_update():
    timed = np.column_stack([X, np.arange(len(X))])
    model = make_ot_estimator(min_lag=1, time_column=1).fit(timed[:100], Y[:100])
    model.update(timed[100:150], Y[100:150])
    mean, std = model.predict(timed[150:], return_std=True)
    assert_allclose(mean, X[149:-1] @ model.coef_ + model.intercept_)
    assert_allclose(std, np.std(Y[150:] - mean), rtol=0.4)


def test_unsupported_settings_raise():
    with pytest.raises(ValueError, match="plan must be one of"):
        make_ot_estimator(plan="soft").fit(X, Y)
    with pytest.raises(ValueError, match="speed_column requires debias=True"):
        make_ot_estimator(speed_column=1).fit(np.c_[X, np.ones(200)], Y)
    odd = np.where(np.arange(200) % 2, 1, np.nan)
    with pytest.raises(ValueError, match="No row of y has a complete row of X"):
        make_ot_estimator().fit(X * odd[:, None], Y * np.roll(odd, 1))
    with pytest.warns(ConvergenceWarning):
        make_ot_estimator(max_iter=1).fit(X, Y)

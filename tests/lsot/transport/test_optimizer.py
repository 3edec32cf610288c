"""The OT estimator, against the paper's equations and other solvers."""

import numpy as np
import ot
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linear_sum_assignment
from support.oracles import approximate_gradient

from sklearn_tsot._lsot.transport import emd_estimator, sinkhorn_estimator, solvers
from sklearn_tsot._lsot.transport.measures import EmpiricalMeasures
from sklearn_tsot._lsot.transport.optimizer import (
    TransportData,
    TransportParams,
    minimize_transport_cost,
)
from sklearn_tsot.datasets import make_lagged_regression

PLANS = ["exact", "sinkhorn"]
FIRST_FEATURE = [np.array([0])]


class LinearFunction:
    def evaluate(self, params, X):
        return X @ params[:-1] + params[-1]

    def compute_jacobian(self, params, X):
        return np.c_[X, np.ones(len(X))]


def make_data(X, y, runs=None, weights=None):
    n = len(y)
    runs = np.zeros(n, np.intp) if runs is None else runs
    return TransportData(
        np.arange(n) * 1.0, runs, X, y, np.ones(n) if weights is None else weights
    )


def fit_line(
    data, plan="exact", groups=FIRST_FEATURE, upper=np.inf, max_iter=100, **options
):
    start = np.zeros(data.X.shape[1] + 1)
    bounds = (start - np.inf, start + upper)
    transport = TransportParams(groups, **options)
    return minimize_transport_cost(
        data,
        transport,
        LinearFunction(),
        start,
        bounds,
        plan=plan,
        max_iter=max_iter,
        tol=1e-5,
    )


def compute_cost(t, x, target_y, source_y, y_std, lam):
    """Return the cost between two measures on the same times and inputs."""
    input_cost = (t[:, None] - t) ** 2 / lam + (x[:, None] - x) ** 2 / x.var()
    return input_cost + (target_y[:, None] - source_y) ** 2 / y_std**2


X, Y = make_lagged_regression(120, lag="wide_jitter", noise=0.1, random_state=0)
T, x = np.arange(120.0), X[:, 0]


@pytest.mark.parametrize("lam", [3, 1000])
def test_exact_plan_matches_linear_sum_assignment(lam):
    result = fit_line(make_data(X, Y), lam=lam)
    cost = compute_cost(
        T, x, Y, LinearFunction().evaluate(result.params, X), Y.std(), lam
    )
    sources = linear_sum_assignment(cost)[1]
    assert_array_equal(result.matching.sources, [sources])
    assert_array_equal(result.matching.lags, [T - sources])


def test_step_matches_regressions_of_paper():
    slope, intercept = np.polyfit(x, Y, 1)
    y = slope * x + intercept
    sources = linear_sum_assignment(compute_cost(T, x, Y, y, Y.std(), 1000))[1]
    along_y = np.polyfit(x[sources], Y - y[sources], 1)
    # Section 2.1.1.1 regresses the displacements in x on y, to update the inverse line.
    inverse_slope, inverse_intercept = np.polyfit(y[sources], x - x[sources], 1)
    along_x = -slope * (
        inverse_slope * np.array([slope, intercept]) + [0, inverse_intercept]
    )
    expected = np.array([slope, intercept]) + along_y + along_x
    assert_allclose(fit_line(make_data(X, Y), max_iter=1).params, expected, rtol=1e-6)


def test_infinite_lam_matches_orthogonal_regression():
    X, y = make_lagged_regression(500, noise=0.5, random_state=0)
    result = fit_line(make_data(X, y), lam=1e300)
    assert result.params[0] == pytest.approx(y.std() / X.std(), rel=0.02)


@pytest.mark.parametrize("n_features", [1, 2])
def test_sinkhorn_direction_matches_finite_differences(rng, monkeypatch, n_features):
    monkeypatch.setattr(solvers, "SINKHORN_TOL", 1e-10)
    # A larger epsilon converges in far fewer iterations.
    monkeypatch.setattr(sinkhorn_estimator, "EPSILON", 2.0)
    inputs, y, t = np.c_[x, rng.normal(size=120)][:25, :n_features], Y[:25], T[:25]
    mass = np.full(25, 1 / 25)

    def compute_entropic_cost(first, second):
        cost = compute_cost(t, inputs[:, 0], first, second, y.std(), 100)
        plan = ot.sinkhorn(
            mass,
            mass,
            cost,
            sinkhorn_estimator.EPSILON,
            numItermax=10**5,
            stopThr=1e-12,
        )
        return np.sum(
            plan * (cost + sinkhorn_estimator.EPSILON * np.log(plan + 1e-300))
        )

    def compute_divergence(params):
        model, data = (
            params[0] * inputs[:, 0] + params[-1],
            y - inputs[:, 1:] @ params[1:-1],
        )
        return (
            compute_entropic_cost(data, model)
            - (compute_entropic_cost(data, data) + compute_entropic_cost(model, model))
            / 2
        )

    measures = EmpiricalMeasures(
        t,
        np.zeros(25, np.intp),
        inputs,
        y,
        np.ones(25),
        LinearFunction(),
        FIRST_FEATURE,
        100,
        np.inf,
    )
    params = np.linspace(1, 0.5, n_features + 1)
    gradient = (
        -2 * sinkhorn_estimator.compute_descent_direction(measures, params)[1] / 25
    )
    assert_allclose(
        gradient, approximate_gradient(compute_divergence, params), rtol=1e-4
    )


@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.parametrize("lag", [0, 3])
def test_lam_zero_is_weighted_least_squares(rng, plan, lag):
    weights = rng.uniform(0.1, 2, 120)
    result = fit_line(make_data(X, Y, weights=weights), plan, lam=0, lag=lag)
    expected = np.polyfit(x[: 120 - lag], Y[lag:], 1, w=np.sqrt(weights[lag:]))
    assert_allclose(result.params, expected)
    assert_array_equal(result.matching.lags[0], np.where(lag > T, np.nan, lag))


@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.parametrize("lag", ["narrow_jitter", "wide_jitter"])
def test_slope_is_more_accurate_than_ols(plan, lag):
    for seed in range(5):
        X, y = make_lagged_regression(100, lag=lag, noise=0.1, random_state=seed)
        result = fit_line(make_data(X, y), plan)
        assert result.converged
        assert abs(result.params[0] - 2) < abs(np.polyfit(X[:, 0], y, 1)[0] - 2)


def test_plans_respect_runs_max_shift_and_missing_rows(monkeypatch):
    monkeypatch.setattr(emd_estimator, "EMD_BLOCK_SIZE", 40)
    inputs, y, runs = X.copy(), Y.copy(), np.repeat([0, 1], 60)
    inputs[::7], y[::11] = np.nan, np.nan
    (sources,), (lags,), *_ = fit_line(make_data(inputs, y, runs), max_shift=5).matching
    complete = np.flatnonzero(np.isfinite(inputs[:, 0] + y))
    assert_array_equal(np.flatnonzero(sources >= 0), complete)
    assert_array_equal(np.sort(sources[complete]), complete)
    assert_array_equal(runs[sources[complete]], runs[complete])
    assert np.nanmax(np.abs(lags)) == 5


@pytest.mark.parametrize("plan", PLANS)
def test_feature_groups_have_separate_plans(plan):
    X, y = make_lagged_regression(
        200, 2, lag=["wide_jitter", "narrow_jitter"], noise=0.1, random_state=0
    )
    result = fit_line(make_data(X, y), plan, [np.array([0]), np.array([1])])
    ols_params = fit_line(make_data(X, y), lam=0).params
    assert np.all(np.abs(result.params - 2)[:2] < np.abs(ols_params - 2)[:2])
    assert not np.array_equal(*result.matching.sources)


@pytest.mark.parametrize("plan", PLANS)
def test_scaling_duplicate_features_and_bounds(plan):
    slope = fit_line(make_data(X, Y), plan).params[0]
    assert fit_line(make_data(X * 1e-6, Y * 1e3 + 5), plan).params[0] == pytest.approx(
        slope * 1e9, rel=1e-3
    )
    copies = fit_line(make_data(np.c_[X, X], Y), plan, [np.arange(2)])
    assert_allclose(copies.params[:2], slope / 2, rtol=1e-3)
    assert fit_line(make_data(X, Y), plan, upper=slope - 0.1).params[
        0
    ] == pytest.approx(slope - 0.1)


def test_sinkhorn_failure_raises(monkeypatch):
    monkeypatch.setattr(solvers, "SINKHORN_MAX_ITER", 1)
    with pytest.raises(RuntimeError, match="Sinkhorn's iteration failed"):
        fit_line(make_data(X, Y), "sinkhorn")

"""The batch and the online Kalman filter, against statsmodels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.tsa.statespace.kalman_smoother import KalmanSmoother

from sklearn_tsot import LSOTRegressor
from sklearn_tsot._lsot.model.fitted_model import FittedModel
from sklearn_tsot._lsot.model.noise import NoiseModel
from sklearn_tsot._lsot.model.observations import Observations
from sklearn_tsot._lsot.model.state_space import GaussMarkovState, KalmanFilter
from sklearn_tsot._lsot.online.filtering import FilterStep, create_prior_state

N_STEPS = 80
VARIANCES = np.array([2.0, 0.7, 0.1])
CORRELATION_TIMES = np.array([np.inf, 3.0, 40.0])


def smooth_with_statsmodels(y, design, noise_variance):
    """Run the smoother on a regular grid, where a gap is a missing `y`."""
    n_states = len(design)
    variances = VARIANCES[:n_states]
    transition = np.exp(-1 / CORRELATION_TIMES[:n_states])
    smoother = KalmanSmoother(k_endog=1, k_states=n_states, tolerance=0)
    smoother.bind(y.copy())
    smoother["design"] = design[None]
    smoother["obs_cov"] = noise_variance[None, None]
    smoother["transition"] = np.diag(transition)
    smoother["selection"] = np.eye(n_states)
    smoother["state_cov"] = np.diag(variances * (1 - transition**2))
    smoother.initialize_known(np.zeros(n_states), np.diag(variances))
    return smoother.smooth()


def simulate_series_with_gaps(rng):
    y = rng.normal(size=N_STEPS)
    y[[7, 30, 31, 32, 60]] = np.nan
    return y, np.flatnonzero(~np.isnan(y))


@pytest.mark.parametrize("n_states", [1, 2, 3])
def test_kalman_filter_matches_statsmodels(global_random_seed, n_states):
    rng = np.random.default_rng(global_random_seed)
    y, rows = simulate_series_with_gaps(rng)
    design, weight = rng.normal(size=(n_states, N_STEPS)), rng.uniform(1, 3, N_STEPS)
    expected = smooth_with_statsmodels(y, design, 1 / weight)

    steps, runs = np.arange(float(N_STEPS)), np.zeros(N_STEPS, np.intp)
    observations = Observations.select(steps, runs, y, np.ones(N_STEPS))
    states = [
        GaussMarkovState(VARIANCES[i], CORRELATION_TIMES[i], np.zeros(len(rows)))
        for i in range(n_states)
    ]
    kalman = KalmanFilter(observations, states, design[:, rows], weight[rows])

    assert_allclose(1 / kalman.precision, expected.forecasts_error_cov[0, 0, rows])
    assert_allclose(kalman(y[rows]), expected.standardized_forecasts_error[0, rows])
    filtered_variance = expected.filtered_state_cov.diagonal()[rows]
    assert_allclose(kalman.filtered_variance, filtered_variance)
    assert_allclose(kalman.smooth(y[rows])[0], expected.smoothed_state[:, rows])
    constant = np.log(2 * np.pi / weight[rows]).sum()
    deviance = kalman.compute_deviance(y[rows]) + constant
    assert deviance == pytest.approx(-2 * expected.llf_obs.sum())


def test_online_filter_matches_statsmodels_without_outliers(global_random_seed):
    rng = np.random.default_rng(global_random_seed)
    y, rows = simulate_series_with_gaps(rng)
    expected = smooth_with_statsmodels(y, np.ones((2, N_STEPS)), np.ones(N_STEPS))

    without_delays = LSOTRegressor(synchronous=[0]).fit(
        rng.normal(size=(N_STEPS, 1)), y
    )
    fitted = FittedModel.from_dict(without_delays._model)._replace(
        noise=NoiseModel(variance=1.0),
        heteroscedastic=False,
        level_params={
            "run_intercept": (VARIANCES[0], CORRELATION_TIMES[0]),
            "local_level": (VARIANCES[1], CORRELATION_TIMES[1]),
        },
    )
    state = create_prior_state(fitted)
    for row, gap in zip(rows, np.diff(rows, prepend=-np.inf), strict=True):
        state = FilterStep(fitted, state, gap).update_state(row, y[row], [], 0.0)
        assert_allclose(state.mean, expected.filtered_state[:, row])
        assert_allclose(state.covariance, expected.filtered_state_cov[..., row])

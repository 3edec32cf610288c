"""Forecasts of `y` from a filter state and the later inputs."""

import numpy as np
from scipy.signal import lfilter, lfiltic

from sklearn_tsot._lsot.model.fitted_model import FittedModel
from sklearn_tsot._lsot.model.noise import compute_prediction_error_filters
from sklearn_tsot._lsot.model.prediction import Query, predict_mean
from sklearn_tsot._lsot.model.response import Response
from sklearn_tsot._lsot.online.filtering import (
    FilterState,
    FilterStep,
    LaggedInputs,
    compute_mean_and_variance,
    count_gaps,
    get_state_params,
    iter_lagged_inputs,
)
from sklearn_tsot._utils.typing import FloatArray

# Beyond this many observations, the noise is forecast as 0.
MAX_NOISE_HORIZON = 10**5


def forecast_rows(
    fitted: FittedModel, response: Response, state: FilterState, query: Query
) -> tuple[FloatArray, FloatArray]:
    """Return the mean and variance of `y`, at rows of one run later than `state`."""
    assert query.steps is not None
    step = FilterStep(fitted, state, 1.0)
    horizons = count_gaps(fitted, state, query.steps) - 1
    mean, variance = np.empty((2, len(horizons)))
    for rows, lagged in iter_lagged_inputs(fitted, response, query):
        mean[rows], variance[rows] = _forecast_multistep(step, lagged, horizons[rows])
    if fitted.noise_oscillates and horizons.any() and len(state.y):
        noise = _extrapolate_noise(fitted, state, horizons)
        mean += noise[1:] - noise[0] * _compute_decay(
            horizons, fitted.noise_correlation_time
        )
    if fitted.ols_predictor and horizons.any():
        # As the state's information decays, the forecast converges to that of OLS.
        delays = fitted.delay_models
        times = [delay.lag_correlation_time for delay in delays if delay.lag_hmm]
        times += [delay.gain_params[1] for delay in delays if delay.gain_params]
        longest = max([fitted.noise_correlation_time, *filter(np.isfinite, times)])
        ols_mean = predict_mean(fitted, fitted.ols_predictor, response, query)
        model_mean = predict_mean(fitted, fitted.mean_predictor, response, query)
        mean += (1 - _compute_decay(horizons, longest)) * (ols_mean - model_mean)
    return mean, variance


def _extrapolate_noise(
    fitted: FittedModel, state: FilterState, horizons: FloatArray
) -> FloatArray:
    """Return the AR forecast of the next noise value, and those at `horizons`."""
    taps = compute_prediction_error_filters(fitted.noise.partial_autocorrelations)[-1]
    signal = sum(past[:, 0] for past in state.signals)
    residuals = state.y - signal - state.mean[:2].sum()
    n_steps = int(min(horizons.max(), MAX_NOISE_HORIZON)) + 1
    initial = lfiltic([1], taps, residuals[::-1])
    path = lfilter([1], taps, np.zeros(n_steps), zi=initial)[0]
    return np.interp(np.append(0, horizons), np.arange(n_steps), path, right=0)


def _compute_decay(horizons: FloatArray, correlation_time: float) -> FloatArray:
    return np.exp(-horizons / max(correlation_time, 1e-9))


def _forecast_multistep(
    step: FilterStep, lagged: LaggedInputs, horizons: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the mean and variance at `horizons` gaps beyond the next observation.

    Each component reverts to its stationary distribution with its correlation time.
    """
    fitted = step.fitted
    state_variances, correlation_times = get_state_params(fitted)
    noise_decay = _compute_decay(horizons, fitted.noise_correlation_time)
    long_run_level = fitted.mean_predictor.constant + step.mean[0]
    next_level = step.ar_prediction + step.level_design @ step.mean[:2]
    mean = lagged.remainder + long_run_level
    mean += noise_decay * (next_level - long_run_level)
    # The variance of Student's t with 4 degrees of freedom is twice its squared scale.
    excess = step.state.noise_variance * step.variance_ratio * fitted.noise.student_t
    innovation_variance = step.innovation_variance + excess
    variance = lagged.imputation_variance + innovation_variance
    explained = max(fitted.noise_variance - innovation_variance, 0)
    variance += (1 - noise_decay**2) * explained
    design = np.zeros((len(step.mean), len(horizons)))
    design[0] = 1 + noise_decay * (step.level_design[0] - 1)
    design[1] = noise_decay * step.level_design[1]

    for index, delay in enumerate(fitted.delay_models):
        signal, state = lagged.signals[index], 2 + index
        distribution = next_distribution = step.lag_distributions[index]
        if (stationary := delay.lag_probabilities) is not None:
            lag_decay = _compute_decay(horizons, delay.lag_correlation_time)[:, None]
            distribution = stationary + lag_decay * (next_distribution - stationary)
        gain_decay = _compute_decay(horizons, correlation_times[state])
        mean_gain = fitted.mean_predictor.effects[index].gain
        gain = mean_gain + gain_decay * (step.gains[index] - mean_gain)
        past = step.gains[index] * step.past_signals[index]
        mean_signal = compute_mean_and_variance(signal, distribution)[0]
        mean += gain * mean_signal + noise_decay * (past @ next_distribution)
        whitened = gain[:, None] * signal + noise_decay[:, None] * past
        design[state], lag_variance = compute_mean_and_variance(whitened, distribution)
        explained = max(state_variances[state] - step.covariance[state, state], 0)
        variance += lag_variance + (1 - gain_decay**2) * explained * design[state] ** 2
    return mean, variance + (design * (step.covariance @ design)).sum(axis=0)

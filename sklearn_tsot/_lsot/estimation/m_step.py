"""The update of each component, given the expectations of a fit."""

import math
from dataclasses import replace

import numpy as np

from sklearn_tsot._lsot.estimation.autoregression import select_autoregression
from sklearn_tsot._lsot.estimation.gauss_newton import Fit
from sklearn_tsot._lsot.estimation.linear import solve_bounded
from sklearn_tsot._lsot.estimation.settings import Settings
from sklearn_tsot._lsot.model.likelihood import Model
from sklearn_tsot._lsot.model.noise import (
    MAX_PARTIAL_AUTOCORRELATION,
    MIN_VARIANCE,
    VARIANCE_TIME_CONSTANT,
    NoiseModel,
    compute_prediction_error_filters,
    sum_neighbors,
)
from sklearn_tsot._lsot.model.observations import Observations
from sklearn_tsot._lsot.model.state_space import (
    GaussMarkovState,
    KalmanFilter,
    StateKind,
)
from sklearn_tsot._utils.typing import FloatArray

# A state with a shorter correlation time is indistinguishable from the noise.
MIN_CORRELATION_TIME = 2 * VARIANCE_TIME_CONSTANT
MAX_STATE_VARIANCE = 1e4
# A log gain whose increments have a larger standard deviation can fit any response.
MAX_GAIN_INCREMENT = 0.05
# The floor of a local variance, relative to the median. It limits the weight of a
# stuck sensor, which has no noise.
MIN_RELATIVE_VARIANCE = 0.03
# A `y` with coarser steps, in standard deviations, is discrete rather than rounded.
MAX_ROUNDING_STEP = 0.25

States = dict[StateKind, GaussMarkovState]


def compute_coefficient_bounds(fit: Fit) -> FloatArray:
    """Return the trust region of the coefficients for one step, as (lower, upper)."""
    model = fit.model
    response = np.broadcast_arrays(*fit.problem.response.bounds, model.params)[:2]
    # The operating point is not identifiable beside a local level.
    radius = np.array([[-1.0], [1.0]]) * ("local_level" not in model.states)
    point = np.tile(model.operating_point + radius, int("gain" in model.states))
    impulse_response = model.impulse_response.compute_step_bounds(len(fit.y))
    baseline = model.baseline.compute_step_bounds()
    return np.hstack([response, impulse_response, baseline, point])


def update_mean(
    fit: Fit, settings: Settings, tune_time: bool
) -> tuple[Model, FloatArray]:
    """Return the model with new coefficients and states, and the states' leverage."""
    model = fit.model
    if settings.fixed_coefficients and not model.states:
        return model, np.zeros(1)
    regression, coefficients = fit.regression, model.coefficients
    residual = regression.y
    if not settings.fixed_coefficients:
        bounds = compute_coefficient_bounds(fit) - coefficients
        step = solve_bounded(
            regression.gram, regression.moments, regression.step, bounds
        )
        model = model.replace_coefficients(coefficients + step)
        residual = residual - step @ regression.design
    if not (states := model.states):
        return model, np.zeros(1)
    for kind in states:
        states = _tune_state(fit, states, kind, residual, tune_time)
    paths, leverage = fit.build_kalman_filter(states).smooth(residual)
    states = {
        kind: replace(state, path=path)
        for (kind, state), path in zip(states.items(), paths, strict=True)
    }
    return replace(model, states=states), leverage


def clip_state(kind: StateKind, state: GaussMarkovState) -> GaussMarkovState:
    """Return the nearest state that its `kind` allows."""
    variance, time = max(state.variance, MIN_VARIANCE), state.correlation_time
    if np.isfinite(time):
        time = max(min(time, 2 * len(state.path)), MIN_CORRELATION_TIME)
    if kind == "gain":
        variance = min(variance, MAX_GAIN_INCREMENT**2 * time / 2)
    return GaussMarkovState(min(variance, MAX_STATE_VARIANCE), time, state.path)


def _tune_state(
    fit: Fit, states: States, kind: StateKind, residual: FloatArray, tune_time: bool
) -> States:
    """Take a parabolic step in a state's log variance and, optionally, its time."""
    state = states[kind]

    def rescale(log_factor: float) -> States:
        factor = math.exp(log_factor)
        time = state.correlation_time * (factor if tune_time else 1)
        rescaled = GaussMarkovState(state.variance * factor, time, state.path)
        return states | {kind: clip_state(kind, rescaled)}

    lower, middle, upper = (
        fit.build_kalman_filter(rescale(step)).compute_deviance(residual)
        for step in (-1, 0, 1)
    )
    curvature = max(lower - 2 * middle + upper, 1e-9)
    return rescale(float(np.clip((lower - upper) / (2 * curvature), -2, 2)))


def update_noise(fit: Fit, leverage: FloatArray, max_ar_order: int) -> NoiseModel:
    """Return the noise with a new variance and, if `max_ar_order`, a new AR model."""
    noise, moments, weight = fit.model.noise, fit.moments, fit.observations.weight
    pacf, ratio, hmm = noise.partial_autocorrelations, 1.0, fit.model.lag_hmm
    if hmm and hmm.pairwise:
        pacf = _update_pairwise_autocorrelation(fit)
    elif max_ar_order and not (noise.ols or (hmm and hmm.is_jitter)):
        pacf, ratio = _update_autoregression(fit, max_ar_order)
    squares = weight * moments.squared_standardized_error + leverage * moments.precision
    squares *= ratio * noise.local_variance * fit.innovation_variance
    counts = weight * moments.weight * fit.innovation_variance
    is_local = noise.variance_multipliers is not None
    noise = replace(noise, partial_autocorrelations=pacf)
    noise = update_variance(noise, squares, counts, is_local, fit.observations)
    if hmm and fit.observations.resolution < MAX_ROUNDING_STEP:
        floor = fit.observations.resolution**2 / 6
        noise = replace(noise, variance=max(noise.variance, floor))
    return noise


def update_variance(
    noise: NoiseModel,
    squares: FloatArray,
    counts: FloatArray,
    is_local: bool,
    observations: Observations,
) -> NoiseModel:
    """Return `noise` with the variance ``squares / counts``, locally or overall."""
    variance = max(float(squares.sum() / counts.sum()), MIN_VARIANCE)
    # The variance of the difference of two rounding errors. Below it, repeated values
    # would make the likelihood unbounded.
    floor = max(observations.resolution**2 / 6, MIN_VARIANCE)
    if not is_local:
        variance = max(variance, floor * (noise.n_params > 0))
        return replace(noise, variance=variance, variance_multipliers=None)
    local_squares, local_counts = sum_neighbors(np.array([squares, counts]))
    factors = local_squares / (variance * local_counts + 1e-300)
    factors += MIN_RELATIVE_VARIANCE * np.median(factors) + 1e-6
    # The neighbors give only the shape of the variance. The likelihood gives its level.
    factors *= np.sum(squares / factors) / (variance * counts.sum()) + 1e-300
    factors = np.maximum(factors, floor / variance)
    return replace(noise, variance=variance, variance_multipliers=factors)


def _update_autoregression(fit: Fit, max_order: int) -> tuple[tuple[float, ...], float]:
    """Return the partial autocorrelations, and their factor on the variance."""
    observations, moments, noise = fit.observations, fit.moments, fit.model.noise
    if not (order := min(observations.max_ar_order, max_order)):
        return (), 1.0
    # An outlier is also downweighted as a regressor.
    robust_weight = lowest = moments.weight / moments.precision
    for lag in range(1, order + 1):
        lowest = np.minimum(lowest, np.r_[robust_weight[:lag], robust_weight[:-lag]])
    weight = observations.weight * (observations.n_consecutive >= order)
    levels = [*fit.model.select_states("local_level").states.values()]
    design, precision = np.ones((len(levels), len(weight))), moments.precision * lowest
    kalman_filter = KalmanFilter(
        observations, levels, design, weight * precision + 1e-300
    )
    rows = kalman_filter(np.roll(fit.compute_lagged_residuals(order), -1, axis=0))
    gram = rows @ rows.T + 1e-6 * np.eye(order + 1)
    pacf = select_autoregression(gram, weight.sum(), observations.bic_penalty)
    # Other groups' lags are inferred from neighboring observations. While they are
    # uncertain, their errors mask the autocorrelation of the noise.
    variance = fit.problem.offset_variance
    if variance is not None and np.median(variance) > noise.marginal_variance:
        pacf = ()

    def compute_sum_of_squares(pacf: tuple[float, ...]) -> float:
        taps = np.zeros(order + 1)
        taps[: len(pacf) + 1] = compute_prediction_error_filters(pacf)[-1]
        return float(np.roll(taps, -1) @ gram @ np.roll(taps, -1))

    previous = noise.partial_autocorrelations[:order]
    return pacf, compute_sum_of_squares(pacf) / compute_sum_of_squares(previous)


def _update_pairwise_autocorrelation(fit: Fit) -> tuple[float]:
    """Take a Newton step in the autocorrelation, whose score sums over lag pairs."""
    moments, observations = fit.moments, fit.observations
    weight = observations.weight * (observations.n_consecutive > 0)
    previous = np.roll(fit.y, 1) - fit.model.operating_point * (1 - fit.gain)
    score = weight @ (moments.error * previous - fit.gain * moments.cross_term)
    curvature = (weight * moments.weight) @ fit.compute_lagged_residuals(1)[1] ** 2
    rho = sum(fit.model.noise.partial_autocorrelations) + score / (curvature + 1e-300)
    limit = MAX_PARTIAL_AUTOCORRELATION
    return (float(np.clip(rho, -limit, limit)),)

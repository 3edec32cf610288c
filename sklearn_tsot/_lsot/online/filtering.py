"""Recursive estimation of the lags, gains, levels and noise from later observations.

The lags follow the HMM's forward recursion, and the states an extended Kalman filter
with a robust gain. That gain depends on each innovation and on the lag distributions,
so the precomputed gains of `state_space.KalmanFilter` do not apply.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sklearn_tsot._lsot.model.fitted_model import DelayModel, FittedModel, MeanEffect
from sklearn_tsot._lsot.model.lag_hmm import LagHMM
from sklearn_tsot._lsot.model.noise import (
    MIN_VARIANCE,
    VARIANCE_TIME_CONSTANT,
    build_whitening_filters,
    compute_deviance_and_moments,
)
from sklearn_tsot._lsot.model.prediction import (
    Query,
    SignalEvaluator,
    compute_imputation_variance,
    iter_chunks,
)
from sklearn_tsot._lsot.model.response import Response
from sklearn_tsot._lsot.model.state_space import (
    compute_transition_coefficients,
    predict_state,
)
from sklearn_tsot._utils.typing import FloatArray

# An innovation of more standard deviations than this is an outlier.
OUTLIER_Z_SCORE = 5.0


class FilterState(NamedTuple):
    """The filter's state after the last observation of a run.

    It includes the signals of the last observations, whose inputs the history may drop.
    The field order is a pickle format.
    """

    steps: FloatArray  # of the last observations, as many as the AR order
    y: FloatArray  # their `y`, less `LaggedInputs.remainder`
    signals: list[FloatArray]  # as in `LaggedInputs`
    imputation_variance: FloatArray
    lag_distributions: list[FloatArray | None]  # for each feature group with a lag HMM
    mean: FloatArray  # of the states: run intercept, local level, then each log gain
    covariance: FloatArray
    noise_variance: float  # the local innovation variance


class LaggedInputs(NamedTuple):
    """The contribution of the inputs to some rows of `y`."""

    remainder: FloatArray  # the prediction with each signal at its operating point
    signals: list[FloatArray]  # per feature group, (n_rows, n_lags), less that point
    imputation_variance: FloatArray


def get_state_params(fitted: FittedModel) -> FloatArray:
    """Return the states' variances, which are 0 if absent, and correlation times."""
    params = [fitted.level_params.get(k) for k in ("run_intercept", "local_level")]
    params += [delay.gain_params for delay in fitted.delay_models]
    return np.array([pair or (0.0, np.inf) for pair in params]).T


def create_prior_state(fitted: FittedModel) -> FilterState:
    """Return the state of a run before its first observation."""
    variance = get_state_params(fitted)[0]
    distributions = [delay.lag_probabilities for delay in fitted.delay_models]
    return FilterState(
        steps=np.zeros(0),
        y=np.zeros(0),
        signals=[np.zeros((0, 1 if p is None else len(p))) for p in distributions],
        imputation_variance=np.zeros(0),
        lag_distributions=distributions,
        mean=np.zeros(len(variance)),
        covariance=np.diag(variance),
        noise_variance=fitted.noise.variance,
    )


def _evaluate_at_hmm_lags(
    evaluator: SignalEvaluator, effect: MeanEffect, delay: DelayModel, window: range
) -> FloatArray:
    """Return a feature group's convolved signal, of shape (n_rows, n_hmm_lags)."""
    (start, weights), hmm = delay.impulse_response, delay.lag_hmm
    if hmm is None:
        unshifted = MeanEffect(effect.columns, start, weights)
        return evaluator.average_signal(unshifted)[:, None]
    span = (len(weights) - 1) * hmm.n_substeps + 1
    lags = np.arange(len(hmm.lags) + span - 1) / hmm.n_substeps
    # The leading tail of the impulse response must not read beyond min_lag.
    lags = np.maximum(lags + start + hmm.window[0], window.start)
    signal = evaluator.evaluate_at_lags(effect.columns, lags)
    if span == 1:
        return signal
    return sliding_window_view(signal, span, axis=1)[..., :: hmm.n_substeps] @ weights


def iter_lagged_inputs(
    fitted: FittedModel, response: Response, query: Query
) -> Iterator[tuple[slice, LaggedInputs]]:
    """Yield the slice of each chunk of `query`, and its `LaggedInputs`."""
    # The filter estimates the run intercept itself.
    predictor = fitted.mean_predictor._replace(run_intercepts=np.zeros(0))
    effects, start = predictor.effects, 0
    for chunk in iter_chunks(predictor, query):
        evaluator = SignalEvaluator(fitted, predictor, response, chunk)
        lagged = LaggedInputs(
            evaluator.remainder + sum(effect.operating_point for effect in effects),
            [
                _evaluate_at_hmm_lags(evaluator, effect, delay, fitted.window)
                - effect.operating_point
                for effect, delay in zip(effects, fitted.delay_models, strict=True)
            ],
            compute_imputation_variance(fitted, response, chunk, is_filtered=True),
        )
        yield slice(start, start := start + len(chunk.rows)), lagged


def marginalize_jitter(
    hmm: LagHMM | None, signal: FloatArray, distribution: FloatArray | None
) -> FloatArray:
    """Average past rows of `signal` over a jitter, which later lags do not share."""
    if hmm is None or distribution is None or not hmm.is_jitter:
        return signal
    mean = (signal * distribution).sum(axis=1, keepdims=True)
    return np.repeat(mean, signal.shape[1], axis=1)


def compute_mean_and_variance(
    values: FloatArray, distribution: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the moments of `values` under a lag `distribution` on the last axis."""
    mean = (values * distribution).sum(axis=-1, keepdims=True)
    return mean[..., 0], ((values - mean) ** 2 * distribution).sum(axis=-1)


def count_gaps(
    fitted: FittedModel, state: FilterState, steps: FloatArray
) -> FloatArray:
    """Return the distance of `steps` from the last observation, in median gaps."""
    last_step = state.steps[-1] if len(state.steps) else -np.inf
    return np.maximum(np.round((steps - last_step) / fitted.spacing), 1)


class FilterStep:
    """The prediction of the observation that follows `state` after `gap`.

    That `y`, less its remainder, is ``ar_prediction + level_design @ mean[:2]``, plus
    each feature group's ``gain * (signal + past_signal)`` at its lag, plus an
    innovation of variance `innovation_variance`.
    """

    def __init__(self, fitted: FittedModel, state: FilterState, gap: float) -> None:
        self.fitted, self.state, self.gap = fitted, state, gap
        partial_autocorrelations = fitted.noise.partial_autocorrelations
        order, n_past = len(partial_autocorrelations), len(state.y)
        filters, ratios = build_whitening_filters(
            partial_autocorrelations, np.array([gap])
        )
        filter_index = min(n_past, order) if gap == 1 else -1
        taps = np.append(filters[filter_index], np.zeros(n_past))[n_past:0:-1]
        # A past residual is shrunk by the error of its imputed inputs.
        error_variance = state.imputation_variance
        shrinkage = fitted.noise_variance / (fitted.noise_variance + error_variance)
        self.variance_ratio = ratios[filter_index]
        self.innovation_variance = state.noise_variance * self.variance_ratio
        self.innovation_variance += taps**2 @ (shrinkage * error_variance)
        taps = taps * shrinkage
        self.ar_prediction = -taps @ state.y
        self.past_signals = [taps @ signal for signal in state.signals]
        self.level_design = (1 + taps.sum()) / np.array([1, filters[order].sum()])

        variance, correlation_time = get_state_params(fitted)
        if fitted.scales_level:
            # Otherwise a level that falls behind would raise the variance, lower its
            # own gain, and fall further behind (West and Harrison, 1997, chapter 10).
            variance[1] *= max(state.noise_variance / fitted.noise.variance, 1)
        transition = compute_transition_coefficients(
            gap if n_past else 0.0, correlation_time
        )
        self.mean, self.covariance = predict_state(
            state.mean, state.covariance, transition, variance
        )
        self.gains = np.exp(self.mean[2:])
        self.lag_distributions = [
            np.ones(1)
            if delay.lag_hmm is None or distribution is None
            else delay.lag_hmm.predict_distribution(distribution, gap)
            for delay, distribution in zip(
                fitted.delay_models, state.lag_distributions, strict=True
            )
        ]

    def update_state(
        self,
        step: float,
        y: float,
        signals: list[FloatArray],
        imputation_variance: float,
    ) -> FilterState:
        """Return the state after one observation, given as in `FilterState`."""
        fitted, state = self.fitted, self.state
        student_t = fitted.noise.student_t
        groups = zip(self.gains, signals, self.past_signals, strict=True)
        whitened = [gain * (signal + past) for gain, signal, past in groups]
        moments = [*map(compute_mean_and_variance, whitened, self.lag_distributions)]
        means, lag_variances = np.reshape(moments, (-1, 2)).T
        error = y - self.ar_prediction - self.level_design @ self.mean[:2] - means.sum()
        noise_variance = self.innovation_variance + imputation_variance
        design = np.concatenate([self.level_design, means])
        variance = noise_variance + design @ self.covariance @ design
        variance += lag_variances.sum()

        posteriors: list[FloatArray | None] = [None] * len(means)
        residual, residual_variance = error, 0.0
        for index, delay in enumerate(fitted.delay_models):
            if delay.lag_hmm:
                errors = error + means[index] - whitened[index]
                variance_at_lag = max(variance - lag_variances[index], noise_variance)
                posteriors[index] = posterior = _update_lag_distribution(
                    self.lag_distributions[index], errors, variance_at_lag, student_t
                )
                mean_error, error_variance = compute_mean_and_variance(
                    errors, posterior
                )
                residual = residual + mean_error - error
                residual_variance += float(error_variance)

        # The states are updated from `error`, since a lag can absorb it in `residual`.
        cross_covariance, squared_z = self.covariance @ design, error**2 / variance
        if student_t:
            robust_variance = variance + noise_variance * (squared_z - 1) / 5
        else:
            robust_variance = variance * max(squared_z**0.5 / OUTLIER_Z_SCORE, 1)
        kalman_gain = cross_covariance / robust_variance
        # An outlier is discounted as if imputed. A second in a row is a level shift.
        if not (state.imputation_variance[-1:] > fitted.noise_variance).any():
            threshold = OUTLIER_Z_SCORE**2 * max(fitted.noise_variance, variance)
            imputation_variance += max(residual**2 - threshold, 0)

        order = len(fitted.noise.partial_autocorrelations)
        last = slice(-max(order, 1) if self.gap == 1 else -1, None)
        signals = [
            np.concatenate([past, marginalize_jitter(delay.lag_hmm, new[None], p)])
            for delay, past, new, p in zip(
                fitted.delay_models, state.signals, signals, posteriors, strict=True
            )
        ]
        return FilterState(
            np.append(state.steps, step)[last],
            np.append(state.y, y)[last],
            [signal[last] for signal in signals],
            np.append(state.imputation_variance, imputation_variance)[last],
            posteriors,
            self.mean + kalman_gain * error,
            self.covariance - np.outer(kalman_gain, cross_covariance),
            self._update_variance((residual**2 + residual_variance) / noise_variance),
        )

    def _update_variance(self, squared_z: float) -> float:
        """Return the local variance after a squared standardized residual."""
        noise, variance = self.fitted.noise, self.state.noise_variance
        if not self.fitted.heteroscedastic:
            return variance
        if noise.student_t:
            squared_z = 5 * squared_z / (4 + squared_z)
        else:
            squared_z = min(squared_z, OUTLIER_Z_SCORE**2)
        variance *= 1 + (squared_z - 1) / VARIANCE_TIME_CONSTANT
        return float(max(variance, 1e-6 * noise.variance, MIN_VARIANCE))


def _update_lag_distribution(
    prior: FloatArray, errors: FloatArray, variance: float, student_t: bool
) -> FloatArray:
    """Apply Bayes' rule, given the innovation at each lag."""
    # An observation that is an outlier at every lag carries no information on the lag.
    min_squared_error = float(np.min(errors**2))
    variance *= max(min_squared_error / (OUTLIER_Z_SCORE**2 * variance), 1) ** 2
    variances = np.full(len(errors), variance)
    deviances = compute_deviance_and_moments(errors, variances, student_t)[0]
    posterior = prior * np.exp((deviances.min() - deviances) / 2)
    return posterior / posterior.sum()


def filter_observations(
    fitted: FittedModel,
    response: Response,
    state: FilterState,
    query: Query,
    y: FloatArray,
) -> FilterState:
    """Return the state after `y`, at rows of one run that are later than `state`."""
    assert query.steps is not None
    for rows, lagged in iter_lagged_inputs(fitted, response, query):
        for step, value, imputation_variance, *signals in zip(
            query.steps[rows],
            y[rows] - lagged.remainder,
            lagged.imputation_variance,
            *lagged.signals,
            strict=True,
        ):
            prediction = FilterStep(
                fitted, state, float(count_gaps(fitted, state, step))
            )
            state = prediction.update_state(step, value, signals, imputation_variance)
    return state

"""Validation of a varying lag, and its least-squares refit.

A nonlinear response changes its shape, and an HMM follows that by a fraction of the
response's width. The likelihood then favors a drift that does not exist. Unlike a real
drift, that one does not help to predict held-out observations.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.special import ndtr

from sklearn_tsot._lsot.estimation.em import maximize_likelihood
from sklearn_tsot._lsot.estimation.gauss_newton import Fit
from sklearn_tsot._lsot.estimation.settings import Settings
from sklearn_tsot._lsot.estimation.weighting import compute_outlier_errors
from sklearn_tsot._lsot.model.lag_hmm import MIN_PROBABILITY, LagHMM, clip_hmm_window
from sklearn_tsot._lsot.model.likelihood import Model
from sklearn_tsot._lsot.model.noise import MIN_VARIANCE, NoiseModel
from sklearn_tsot._lsot.model.problem import Problem, RegressionData
from sklearn_tsot._lsot.model.transfer_function import ImpulseResponse
from sklearn_tsot._utils.typing import FloatArray

# The number of consecutive observations that are held out together.
BLOCK_SIZE = 8
# A drift below this fraction of the response's width is a change of its shape.
MIN_RELATIVE_DRIFT = 1 / 4
# A relative change of an error that is smaller than this is immaterial.
MIN_RELATIVE_CHANGE = 0.05
# A simpler model is adequate if its mean squared error is within this factor.
MAX_ERROR_RATIO = 1.5
# About the most parameters that the refinement of a varying lag adds.
N_REFINED_PARAMS = 4
# A jitter can select among unrelated values, and mimic noise that is not normal. It
# rules those out only beyond this fall in the deviance per observation.
MIN_JITTER_EVIDENCE = 0.1
# The fraction of a jitter's evidence that its negative control may have.
MAX_CONTROL_FRACTION = 0.1
# A drift is rejected if it predicts held-out blocks significantly worse.
MIN_T_SCORE = -3


def _shift_problem(problem: Problem, lags: FloatArray | float) -> Problem:
    """Return `problem` with each observation shifted back by its known lag."""
    if not np.any(lags):
        return problem
    data = problem.data
    data = RegressionData.create(data.inputs, data.observations, data.response, lags)
    return replace(problem, data=data)


def fit_ols(fit: Fit, settings: Settings, lags: FloatArray | float = 0.0) -> Fit:
    """Refit by least squares without outliers, with `lags` in place of any HMM."""
    problem, residual = _shift_problem(fit.problem, lags), fit.compute_residual()
    data = problem.data.reweight(np.where(compute_outlier_errors(residual), 1e-12, 1))
    model = fit.model.select_states("run_intercept", "initial_condition")
    noise = NoiseModel(float(residual.var()) + MIN_VARIANCE, ols=True)
    params = model.params.copy()
    if data.response.additive:
        params[problem.columns] *= fit.mean_gain
    model = replace(model, params=params, noise=noise, lag_hmm=None)
    problem = replace(problem, data=data, offset_variance=None)
    return maximize_likelihood(problem, model, settings)


def _predict_held_out_lags(fit: Fit) -> FloatArray:
    """Return each observation's expected lag when the `y` of its block is unknown."""
    hmm, posterior = fit.hmm_and_posterior
    assert posterior.density is not None
    lags, probabilities = np.empty(len(fit.y)), np.empty_like(posterior.density)
    for fold in (0, 1):
        is_held_out = np.arange(len(lags)) // BLOCK_SIZE % 2 == fold
        density = np.where(is_held_out[:, None], 1.0, posterior.density)
        hmm.smooth(density, fit.observations, probabilities)
        lags[is_held_out] = (probabilities @ hmm.lags)[is_held_out]
    return lags


def _compute_block_errors(fit: Fit) -> FloatArray:
    """Return the norm of the residual in each pair of blocks."""
    # Slow noise carries no information on a lag.
    residual = fit.compute_residual()
    residual -= uniform_filter1d(residual, 4 * BLOCK_SIZE)
    starts = np.arange(0, len(residual), 2 * BLOCK_SIZE)
    return np.sqrt(np.add.reduceat(fit.observations.weight * residual**2, starts))


def _score_drift(fit: Fit, rival: Fit) -> float:
    """Return the t-score by which `fit` predicts held-out blocks better than `rival`.

    It is ``-inf`` if the drift is only a change in the shape of the response.
    """
    lags, model = _predict_held_out_lags(fit), replace(fit.model, lag_hmm=None)
    errors, constant_errors = (
        _compute_block_errors(Fit(_shift_problem(fit.problem, shift), model))
        for shift in (lags, lags.mean())
    )
    gains = _compute_block_errors(rival) - errors
    t_score = float(gains.mean() * np.sqrt(len(gains) - 1) / (gains.std() + 1e-300))
    # Under white and homoscedastic noise, the BIC is reliable.
    if model.noise.is_suspect:
        is_useful = errors.sum() < (1 - MIN_RELATIVE_CHANGE) * constant_errors.sum()
        min_std = max(MIN_RELATIVE_DRIFT * model.impulse_response.lag_std, 1)
        if not is_useful or fit.drift_std < min_std:
            return -np.inf
    return t_score


def average_lags(fit: Fit, window: range) -> Fit:
    """Return the time-invariant model with the mean impulse response of `fit`."""
    response = ImpulseResponse.from_weights(*fit.compute_mean_weights(window))
    return Fit(fit.problem, replace(fit.model, impulse_response=response, lag_hmm=None))


def validate_jitter(
    fit: Fit, rival: Fit, rival_bic: float, settings: Settings
) -> float | None:
    """Return the p-value of `rival` against a jitter, or None if that is not valid."""
    evidence = rival_bic - fit.bic
    margin = MIN_JITTER_EVIDENCE * fit.observations.effective_size
    # The mean of a true jitter is the best time-invariant response.
    error = average_lags(fit, settings.window).compute_residual().var()
    # A jitter among distant lags is a negative control. It also fits any sparse `y`.
    control = Fit(_shift_problem(fit.problem, len(fit.model.window)), fit.model)
    is_valid = (
        evidence > margin * (not fit.model.noise.is_normal)
        and error < MAX_ERROR_RATIO * rival.compute_residual().var()
        and rival_bic - control.bic < MAX_CONTROL_FRACTION * evidence
    )
    return math.exp(min(margin - evidence, 0) / 2) if is_valid else None


def validate_drift(
    fit: Fit, rival: Fit, rival_bic: float, settings: Settings
) -> float | None:
    """Return the p-value of `rival` against a drift, or None if that is not valid."""
    # A drift can fit the noise, so it must win by a margin, and on held-out blocks.
    if fit.bic > rival_bic - N_REFINED_PARAMS * fit.observations.bic_penalty:
        return None
    # Its advantage must not be due to its nuisance components.
    model = replace(
        fit.model, impulse_response=rival.model.impulse_response, lag_hmm=None
    )
    if maximize_likelihood(fit.problem, model, settings, fit.bic).bic < fit.bic:
        return None
    t_score = _score_drift(fit, rival)
    return float(ndtr(-t_score)) if t_score > MIN_T_SCORE else None


def _fit_lag_per_run(fit: Fit, model: Model, settings: Settings) -> Fit:
    """Fit one lag for each run by least squares, without the terms that mimic that."""
    window = fit.hmm_and_posterior[0].window
    lags = clip_hmm_window(window.start, window.stop + len(window), settings.window)
    probabilities = MIN_PROBABILITY, MIN_PROBABILITY
    hmm = LagHMM(
        lags, (lags[0] + lags[-1]) / 2, len(lags), *probabilities, per_run=True
    )
    model = replace(
        model.select_states("initial_condition"),
        lag_hmm=hmm,
        baseline=model.baseline.replace_degree(0),
        noise=replace(model.noise, variance=1.0),
    )
    problem = replace(fit.problem, offset_variance=None)
    return maximize_likelihood(problem, model, settings)


def refit_misspecified_drift(fit: Fit, settings: Settings) -> Fit:
    """Return `fit`, with least-squares coefficients if its own simulate `y` worse.

    That is Hausman's test: maximum likelihood is consistent only if the model is true.
    """
    noise, has_runs = fit.model.noise, np.ptp(fit.observations.run) > 0
    is_doubtful = noise.suggests_misspecification or (has_runs and noise.is_suspect)
    if fit.hmm_and_posterior[0].is_jitter or not is_doubtful:
        return fit
    ols = fit_ols(fit, settings, _predict_held_out_lags(fit))
    error = ols.model.noise.variance
    if has_runs:
        per_run = _fit_lag_per_run(fit, ols.model, settings)
        if per_run.model.noise.variance < MAX_ERROR_RATIO * error:
            return per_run
    own = replace(
        ols.model, params=fit.model.params, impulse_response=fit.model.impulse_response
    )
    own_error = np.cov(Fit(ols.problem, own).compute_residual(), aweights=ols.weight)
    is_consistent = own_error < (1 + MIN_RELATIVE_CHANGE) * error
    if is_consistent or not noise.suggests_misspecification:
        return fit
    noise = replace(noise, variance=error, partial_autocorrelations=())
    model = replace(ols.model, noise=noise, lag_hmm=fit.model.lag_hmm)
    return maximize_likelihood(fit.problem, model, settings.fix_coefficients())

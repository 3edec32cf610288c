"""Sandwich standard errors for the parameters of a likelihood fit."""

import numpy as np

from sklearn_tsot._lsot.estimation.gauss_newton import Fit
from sklearn_tsot._lsot.estimation.lag_validation import fit_ols
from sklearn_tsot._lsot.estimation.linear import invert_gram, solve_least_squares
from sklearn_tsot._lsot.estimation.settings import Settings
from sklearn_tsot._lsot.model.noise import sum_neighbors
from sklearn_tsot._utils.typing import FloatArray

# Andrews and Monahan (1992) limit the prewhitening coefficient to this.
MAX_PREWHITENING = 0.97
# The weights of Student's t overstate its information by (4 + 3) / (4 + 1).
STUDENT_T_CORRECTION = 7 / 5


def _compute_long_run_variance(series: FloatArray) -> FloatArray:
    """Return the variance of each row's sum, by prewhitened Newey-West."""
    current, previous, n = series[:, 1:], series[:, :-1], series.shape[1]
    rho = (current * previous).sum(axis=1) / ((series**2).sum(axis=1) + 1e-300)
    rho = np.clip(rho, 0, MAX_PREWHITENING)
    cumulative = np.cumsum(current - rho[:, None] * previous, axis=1)
    variance = np.zeros(len(series))
    # The wider window detects slow noise beneath white noise.
    for width in (round(n ** (1 / 3)), min(round(1.5 * n**0.5), n // 8 + 1)):
        sums = cumulative[:, width:] - cumulative[:, :-width]
        variance = np.maximum(variance, (sums**2).sum(axis=1) / width)
    return variance / (1 - rho) ** 2


def compute_standard_errors(fit: Fit, settings: Settings) -> FloatArray:
    """Return the errors of the response function's parameters, at the mean gain."""
    noise = fit.model.noise
    # Student's t likelihood is unbounded if most innovations are 0, as for held values.
    if fit.has_fixed_coefficients or (
        noise.student_t and noise.is_strongly_autocorrelated
    ):
        lags = (
            fit.posterior.probabilities @ fit.hmm_and_posterior[0].lags
            if fit.posterior
            else 0.0
        )
        fit = fit_ols(fit, settings, lags)
    n_params, size = len(fit.model.params), fit.observations.effective_size
    # The estimand is the mean gain over these observations, not over all time.
    states = {kind: state for kind, state in fit.model.states.items() if kind != "gain"}
    design = fit.build_kalman_filter(states)(fit.regression.design)
    inverse = invert_gram(design @ design.T)
    correction = STUDENT_T_CORRECTION if fit.model.noise.student_t else 1
    variance = inverse.diagonal()[:n_params] * correction
    influence = inverse[:n_params] @ design * fit.regression.innovations * correction
    if len(fit.y) > 2:
        influence -= influence.mean(axis=1, keepdims=True)
        variance = np.maximum(variance, _compute_long_run_variance(influence))
    variance *= size / max(size - np.count_nonzero(inverse.diagonal()), 1)
    variance *= max(_compute_missing_information(fit) / correction, 1)
    errors = np.sqrt(variance) * _compute_gain_inflation(fit)
    if fit.problem.response.additive:
        errors[fit.problem.columns] *= fit.mean_gain
    return errors


def compute_scale_sensitivity(fit: Fit) -> FloatArray:
    """Return the change in the parameters that would double the group's signal."""
    rows = np.vstack([fit.regression.design, fit.whitened_signal])
    return np.abs(solve_least_squares(rows)[: len(fit.model.params)])


def _compute_gain_inflation(fit: Fit) -> float:
    """Return the cost of averaging a varying gain under uneven information."""
    if "gain" not in fit.model.states:
        return 1.0
    information = sum_neighbors(fit.weight * fit.state_designs["gain"] ** 2)
    information += information.mean() / 10
    ratio = (
        information.mean() * np.mean(fit.gain**2 / information) / fit.gain.mean() ** 2
    )
    return max(float(ratio), 1)


def _compute_missing_information(fit: Fit) -> float:
    """Return the information on a gain with known lags, over that with unknown ones.

    The latter is the variance of the scores, less what the scores of the intercept, the
    noise variance and the lag's prior explain (Louis, 1982).
    """
    hmm, moments, weight = fit.model.lag_hmm, fit.moments, fit.observations.weight
    if hmm is None or fit.posterior is None:
        return 1.0
    y = fit.whitened_y - np.average(fit.whitened_y, weights=fit.weight)
    complete = moments.weight * y**2 - 2 * moments.error * y + moments.squared_error
    excess = moments.squared_standardized_error - moments.precision
    scores = [np.ones(len(y)), moments.error, excess * fit.innovation_variance]
    if hmm.is_jitter:
        lags = hmm.lags - hmm.lags.mean()
        scores += [fit.posterior.probabilities @ lags**power for power in (1, 2)]
    rows = np.array([*scores, moments.error * y - moments.squared_error]) * np.sqrt(
        weight
    )
    score = rows[-1] - solve_least_squares(rows) @ rows[:-1]
    return float(weight @ complete / (score @ score + 1e-300))

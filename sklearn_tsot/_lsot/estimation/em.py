"""Maximum likelihood for a given set of components, by generalized EM."""

import math
from dataclasses import replace

import numpy as np

from sklearn_tsot._lsot.estimation.gauss_newton import Fit
from sklearn_tsot._lsot.estimation.m_step import (
    compute_coefficient_bounds,
    update_mean,
    update_noise,
)
from sklearn_tsot._lsot.estimation.settings import Settings
from sklearn_tsot._lsot.model.likelihood import Model
from sklearn_tsot._lsot.model.noise import MAX_PARTIAL_AUTOCORRELATION, MIN_VARIANCE
from sklearn_tsot._lsot.model.problem import Problem
from sklearn_tsot._utils.typing import FloatArray

# Stop if the last BIC decrease, repeated this many times, would miss competing_bic.
N_EXTRAPOLATED_ITERATIONS = 6
N_BACKTRACKS = 4
ANDERSON_DEPTH = 5
# `tol` is per observation, counting at least this many.
MIN_TOLERANCE_SIZE = 1000


def maximize_likelihood(
    problem: Problem, model: Model, settings: Settings, competing_bic: float = math.inf
) -> Fit:
    """Return the best fit near `model`, or stop once it cannot beat `competing_bic`."""
    fit = Fit(problem, _limit_prior_std(model, settings))
    anderson, n_iter, converged = _Anderson(), 0, False
    tolerance = settings.tol * max(fit.observations.effective_size, MIN_TOLERANCE_SIZE)
    while not converged and n_iter < settings.max_iter:
        previous_bic, n_iter = fit.bic, n_iter + 1
        model, leverage = update_mean(fit, settings, tune_time=n_iter % 2 == 0)
        if model.lag_hmm is None:
            fit = _refit_noise(_backtrack(fit, model), leverage, settings)
        else:
            # A pass over the HMM is expensive, so all components share one.
            hmm, posterior = fit.hmm_and_posterior
            hmm = hmm.update_params(posterior, fit.observations, settings.max_prior_std)
            model = replace(
                model,
                noise=update_noise(fit, leverage, settings.max_ar_order),
                lag_hmm=hmm,
            )
            fit = anderson.take_step(fit, model, settings)
        settings.callback()
        decrease = previous_bic - fit.bic
        best_case = fit.bic - N_EXTRAPOLATED_ITERATIONS * decrease
        converged = not decrease > tolerance or (
            n_iter > 1 and best_case > competing_bic
        )
    fit.n_iter, fit.converged = n_iter, converged
    fit.has_fixed_coefficients = settings.fixed_coefficients
    return fit


def _limit_prior_std(model: Model, settings: Settings) -> Model:
    if (hmm := model.lag_hmm) is None or hmm.prior_std <= settings.max_prior_std:
        return model
    return replace(model, lag_hmm=replace(hmm, prior_std=settings.max_prior_std))


def _refit_noise(fit: Fit, leverage: FloatArray, settings: Settings) -> Fit:
    """Update the noise model, or else only its variance."""
    for max_order in (settings.max_ar_order, 0):
        noise = update_noise(fit, leverage, max_order)
        refit = Fit(fit.problem, replace(fit.model, noise=noise))
        if refit.bic < fit.bic:
            return refit
        if noise.partial_autocorrelations == fit.model.noise.partial_autocorrelations:
            break
    return fit


def _backtrack(fit: Fit, model: Model) -> Fit:
    """Return the fit of `model`, or of a shorter step toward it, that beats `fit`."""
    start = fit.model
    if model is start:
        return fit
    for _ in range(N_BACKTRACKS):
        trial = Fit(fit.problem, model)
        if trial.bic <= fit.bic:
            return trial
        if trial.bic < fit.bic + 0.01:
            break
        states = {
            kind: replace(state, path=(2 * state.path + model.get_state_path(kind)) / 3)
            for kind, state in start.states.items()
        }
        coefficients = (2 * start.coefficients + model.coefficients) / 3
        model = replace(model, states=states, noise=start.noise)
        model = model.replace_coefficients(coefficients)
    return fit


class _Anderson:
    """Anderson acceleration of EM, which converges slowly where lags are uncertain."""

    def __init__(self) -> None:
        self.history: list[tuple[FloatArray, FloatArray]] = []
        self.min_decrease = 0.0

    def take_step(self, fit: Fit, updated: Model, settings: Settings) -> Fit:
        """Return an extrapolated fit, or else that of the EM update `updated`."""
        if extrapolated := self._extrapolate(fit, updated):
            # A decrease below that of plain EM would pass for convergence.
            trial = Fit(fit.problem, _limit_prior_std(extrapolated, settings))
            if trial.bic < fit.bic - self.min_decrease:
                self.min_decrease = (fit.bic - trial.bic) / 10
                return trial
            del trial
        result = _backtrack(fit, updated)
        self.min_decrease = (fit.bic - result.bic) / 2
        return result

    def _extrapolate(self, fit: Fit, updated: Model) -> Model | None:
        start, end = _flatten_params(fit.model), _flatten_params(updated)
        if len(start) != len(end):
            self.history = []
            return None
        self.history = [*self.history, (end - start, end)][-ANDERSON_DEPTH:]
        if len(self.history) < 2 or (hmm := updated.lag_hmm) is None:
            return None
        # Each parameter is scaled by the root of its information per observation.
        scales, n_hmm = np.ones(len(end)), len(hmm.params)
        probabilities = np.array([hmm.step_probability, hmm.reset_probability])
        scales[2:n_hmm] = np.sqrt(probabilities * (1 - probabilities))
        information = fit.regression.gram.diagonal() / fit.observations.effective_size
        split = len(end) - len(information)
        scales[split:] = np.sqrt(information)
        steps, ends = map(np.array, zip(*self.history, strict=True))
        changes = np.diff(steps, axis=0) * scales
        mixture = np.linalg.lstsq(changes.T, steps[-1] * scales, rcond=1e-6)[0]
        params = end - mixture @ np.diff(ends, axis=0)
        params[:split] = np.clip(params[:split], end[:split] - 2, end[:split] + 2)
        limit = MAX_PARTIAL_AUTOCORRELATION
        noise = replace(
            updated.noise,
            variance=max(math.exp(params[n_hmm]), MIN_VARIANCE),
            partial_autocorrelations=tuple(
                np.clip(params[n_hmm + 1 : split], -limit, limit).tolist()
            ),
        )
        model = replace(
            updated, noise=noise, lag_hmm=hmm.replace_params(params[:n_hmm])
        )
        bounds = compute_coefficient_bounds(fit)
        return model.replace_coefficients(np.clip(params[split:], *bounds))


def _flatten_params(model: Model) -> FloatArray:
    assert model.lag_hmm is not None
    noise = math.log(model.noise.variance), *model.noise.partial_autocorrelations
    return np.concatenate([model.lag_hmm.params, noise, model.coefficients])

"""Conversion of a solution to the fitted model, and to values at each observation."""

import math
from dataclasses import replace

import numpy as np

from sklearn_tsot._lsot.estimation.backfitting import Solution
from sklearn_tsot._lsot.estimation.gauss_newton import Fit
from sklearn_tsot._lsot.estimation.linear import compute_autocovariance
from sklearn_tsot._lsot.estimation.weighting import compute_outlier_errors
from sklearn_tsot._lsot.model.fitted_model import (
    DelayModel,
    FittedModel,
    MeanEffect,
    Predictor,
)
from sklearn_tsot._utils.typing import FloatArray, IndexArray

# The power of the emission densities under misspecified noise (Grünwald and van Ommen,
# 2017). Real delays are followed equally well from 0.15 to 0.4.
DENSITY_POWER = 0.25
# A trend beside persistent noise may be a part of that noise, so its forecast is damped
# (Gardner and McKenzie, 1985). The time constant is in half lengths of the record.
TREND_TIME_CONSTANT = 0.5


def build_fitted_model(
    solution: Solution, speed_exponent: float, inlier_limits: FloatArray
) -> FittedModel:
    """Return the fitted model of `solution`."""
    data, last, noise = solution.data, solution.last, solution.shared.noise
    # An observation counts less where its inputs are imputed.
    weights = (
        last.observations.weight * last.moments.precision * last.innovation_variance
    )
    residual = last.compute_residual()
    residual -= (outliers := compute_outlier_errors(residual) * noise.student_t)
    predictor, prediction_variance = _build_predictor(solution, outliers, weights)
    default_lags = np.zeros(solution.aligned.shape[1], dtype=np.intp)
    default_lags[solution.delayed] = solution.default_lag
    is_autocorrelated = (
        noise.partial_autocorrelations or "local_level" in last.model.states
    )
    noise_variance = noise.variance
    if is_autocorrelated or noise.student_t:
        # Near a unit root, or with heavy tails, the model's own variance is unreliable.
        noise_variance = max(
            float(np.cov(residual, aweights=weights, ddof=0)), noise.variance
        )
    return FittedModel(
        x_scaling=data.response.x_scaling,
        y_scaling=data.response.y_scaling,
        imputation=data.inputs.imputation,
        inlier_limits=inlier_limits,
        window=solution.settings.window,
        default_lags=default_lags,
        mean_predictor=predictor,
        delay_models=[
            _build_delay_model(fit, solution.settings.window, speed_exponent)
            for fit in solution.fits.values()
        ],
        prediction_variance=prediction_variance,
        noise=replace(noise, variance_multipliers=None),
        heteroscedastic=noise.variance_multipliers is not None,
        scales_level=True,
        noise_variance=noise_variance,
        noise_correlation_time=_estimate_correlation_time(residual)
        if is_autocorrelated
        else 0.0,
        noise_oscillates=noise.oscillates
        and not any(fit.model.is_time_varying for fit in solution.fits.values()),
        level_params={
            k: (s.variance, s.correlation_time)
            for k, s in solution.shared.states.items()
        },
        spacing=data.observations.spacing,
        speed_exponent=speed_exponent,
    )


def _estimate_correlation_time(
    values: FloatArray, runs: IndexArray | None = None
) -> float:
    """Return the lag, in observations, at which the autocorrelation has fallen by e."""
    if runs is None or not np.ptp(runs):
        products = compute_autocovariance(values - values.mean(), len(values) // 2 + 2)[
            1:
        ]
        return float(np.argmax(np.append(products <= products[0] / math.e, True)))
    # It may far exceed the length of a run, so it is extrapolated from the variogram.
    lag, variogram = 1, 0.0
    for lag in (
        2**power for power in range(int(np.bincount(runs).max() - 1).bit_length())
    ):
        changes = (values[lag:] - values[:-lag])[runs[lag:] == runs[:-lag]]
        variogram = float(np.mean(changes**2) / (2 * values.var() + 1e-300))
        if variogram > 1 / math.e:
            break
    return float(lag / -np.log1p(-np.clip(variogram, 1e-9, 0.9)))


def compute_prediction_errors(solution: Solution) -> FloatArray:
    """Return the residual under each group's mean impulse response and mean gain."""
    residual = solution.last.compute_residual()
    for fit in solution.fits.values():
        point = fit.model.operating_point
        mean = signal = fit.average_over_lags(fit.signal)
        if fit.model.lag_hmm:
            weights = fit.compute_mean_weights(solution.settings.window)
            mean = fit.lattice.filter_at_observations(fit.points, *weights)
        residual += fit.gain * (signal - point) - fit.mean_gain * (mean - point)
    return residual


def _build_predictor(
    solution: Solution, outliers: FloatArray, weights: FloatArray
) -> tuple[Predictor, float]:
    """Return the mean prediction, and the variance of its errors."""
    model, observations, window = (
        solution.shared,
        solution.data.observations,
        solution.settings.window,
    )
    effects = [
        MeanEffect(
            fit.problem.columns,
            *fit.compute_mean_weights(window),
            fit.mean_gain,
            fit.model.operating_point,
        )
        for fit in solution.fits.values()
    ]
    residual = compute_prediction_errors(solution) - outliers
    constant = float(np.average(residual, weights=weights))
    variance = float(np.average((residual - constant) ** 2, weights=weights))
    # Under white normal noise, the likelihood's own intercept is efficient.
    is_efficient = solution.last.model.lag_hmm and not (
        model.noise.n_params or solution.last.model.states
    )
    if is_efficient or solution.settings.is_ols or not solution.data.response.intercept:
        constant = 0.0
    run_intercepts = np.zeros(0)
    if "run_intercept" in model.states:
        run_intercepts = np.zeros(observations.run.max() + 1)
        run_intercepts[observations.run] = model.states["run_intercept"].path
    baseline = model.baseline
    # An integrating response needs the trend, to cancel that of an input's offset.
    lags = (abs(fit.model.impulse_response.lag_mean) for fit in solution.fits.values())
    is_settled = max(lags, default=0) < TREND_TIME_CONSTANT * baseline.half_span
    is_persistent = model.noise.is_strongly_autocorrelated
    if solution.settings.baseline is None and is_persistent and is_settled:
        baseline = replace(baseline, trend_time_constant=TREND_TIME_CONSTANT)
    return Predictor(
        model.params, effects, baseline, constant, run_intercepts
    ), variance


def _build_delay_model(fit: Fit, window: range, speed_exponent: float) -> DelayModel:
    response, hmm, gain = (
        fit.model.impulse_response,
        fit.model.lag_hmm,
        fit.model.states.get("gain"),
    )
    delay_type = "varying" if hmm else "fixed" if response.is_pure_delay else "spread"
    delay = DelayModel(
        "driven" if speed_exponent else delay_type,
        (response.window.start, response.weights),
        gain_params=(gain.variance, gain.correlation_time) if gain else None,
    )
    if hmm is None or fit.posterior is None:
        return delay._replace(impulse_response=fit.compute_mean_weights(window))
    lags, runs = fit.posterior.probabilities @ hmm.lags, fit.observations.run
    return delay._replace(
        lag_hmm=hmm,
        lag_probabilities=fit.lag_probabilities,
        lag_correlation_time=0.0
        if hmm.is_jitter
        else _estimate_correlation_time(lags, runs),
    )


def compute_lag_posterior(fit: Fit) -> FloatArray:
    """Return each observation's lag distribution, tempered under misspecified noise.

    Any calm period of an input with its own noise resembles a match. The likelihood
    also prefers known inputs to imputed ones, so a long run's first rows are ignored.
    """
    (hmm, posterior), noise, run = (
        fit.hmm_and_posterior,
        fit.model.noise,
        fit.observations.run,
    )
    if hmm.is_jitter or posterior.density is None or noise.variance_multipliers is None:
        return posterior.probabilities
    density = posterior.density ** (
        DENSITY_POWER if noise.is_strongly_autocorrelated else 1
    )
    is_early = fit.lattice_inputs.following_run[fit.anchor + len(hmm.lags) - 1] >= 0
    is_long_run = np.bincount(run, is_early) < np.bincount(run) / 5
    density[is_early & is_long_run[run]] = 1
    probabilities = np.empty_like(density)
    hmm.smooth(density, fit.observations, probabilities)
    return probabilities


def compute_levels(fit: Fit) -> FloatArray:
    """Return the run intercept plus the local level, at each observation."""
    level = fit.model.get_state_path("local_level") / fit.whiten.stationary_dc_gain
    # Beside noise with a unit root, the level is not identifiable.
    residual = fit.compute_residual()
    level = np.clip(level + np.zeros(len(residual)), residual.min(), residual.max())
    return fit.model.get_state_path("run_intercept") + level

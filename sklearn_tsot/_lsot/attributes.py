"""The public fitted attributes of the estimators, in the user's units."""

from typing import Any

import numpy as np

from sklearn_tsot._lsot.estimation.gauss_newton import Fit
from sklearn_tsot._lsot.estimation.results import (
    compute_lag_posterior,
    compute_levels,
    compute_prediction_errors,
)
from sklearn_tsot._lsot.model.fitted_model import DelayModel, FittedModel
from sklearn_tsot._lsot.model.lag_hmm import LagHMM
from sklearn_tsot._lsot.model.transfer_function import (
    compute_lag_moments,
    reindex_weights,
)
from sklearn_tsot._lsot.preprocessing.time_scaling import convert_lags_to_steps
from sklearn_tsot._lsot.task import TrainingTask
from sklearn_tsot._lsot.training import Training
from sklearn_tsot._lsot.transport.assignment import build_plan_matrices
from sklearn_tsot._lsot.transport.ot_estimator import OTFit
from sklearn_tsot._utils.typing import FloatArray, IndexArray

# The dead time ends where the impulse response reaches this fraction of its value
# at half the rise.
ONSET_FRACTION = 0.25
# The record does not show a steady state if this fraction of the step response comes
# after its end. That is so for a time constant above three quarters of the record.
MAX_UNOBSERVED_FRACTION = 0.2


def compute_model_attributes(
    fitted: FittedModel, delayed: IndexArray
) -> dict[str, Any]:
    """Return the attributes that depend on the fitted model alone."""
    window, n_features = fitted.window, len(fitted.default_lags)
    predictor, grid = fitted.mean_predictor, window
    if len(delayed) < n_features:
        grid = range(min(window.start, 0), max(window.stop, 1))
    lags = np.array(grid)
    weights = (lags == fitted.default_lags[:, None]) * 1.0
    delay_types = np.full(n_features, "synchronous")
    delay_types[delayed] = "none"
    dead_time, time_constant = fitted.default_lags * 1.0, np.zeros(n_features)
    for effect, delay in zip(predictor.effects, fitted.delay_models, strict=True):
        columns = effect.columns
        weights[columns] = reindex_weights(effect.weights, effect.start, grid)
        delay_types[columns] = delay.delay_type
        dead_time[columns], time_constant[columns] = _approximate_first_order(delay)
    mean, std = np.transpose([compute_lag_moments(row, lags) for row in weights])
    return {
        "account_": delay_types,
        "delays_": "shared" if len(predictor.effects) < 2 else "per_feature",
        "min_lag_": window[0],
        "max_lag_": window[-1],
        "lag_grid_": lags,
        "lag_distribution_": weights,
        "lag_mean_": mean,
        "lag_std_": std,
        "dead_time_": np.maximum(dead_time, grid[0]),
        "time_constant_": time_constant,
        "periods_": np.sort(predictor.baseline.periods)[::-1],
        "speed_exponent_": fitted.speed_exponent,
        "noise_std_": float(np.sqrt(fitted.noise_variance) * fitted.y_scaling.scale),
        "noise_autocorrelation_": (*fitted.noise.partial_autocorrelations, 0.0)[0],
    }


def _approximate_first_order(delay: DelayModel) -> tuple[float, float]:
    """Return the dead time and time constant of a similar first-order response."""
    start, weights = delay.impulse_response
    magnitudes = np.abs(weights)
    onset = mean = compute_lag_moments(weights, np.arange(len(weights)))[0]
    # Two adjacent weights are a fractional pure delay.
    if np.convolve(magnitudes, [1, 1]).max() <= 0.98 * magnitudes.sum():
        # The onset is that of the rise through half the step response's maximum.
        step = np.abs(weights.cumsum())
        middle = int(np.argmax(step >= step.max() / 2))
        is_before = weights[:middle] / weights[middle] < ONSET_FRACTION
        onset = float(np.flatnonzero(is_before).max(initial=-1) + 1)
    tail = mean - onset
    time_constant = 1 / np.log1p(1 / tail) if tail > 1e-3 else 0.0
    if delay.lag_hmm and delay.lag_probabilities is not None:
        onset += float(delay.lag_probabilities @ delay.lag_hmm.lags)
    return start + onset, time_constant


def compute_row_attributes(training: Training, n_lags: int) -> dict[str, Any]:
    """Return the attributes that depend on the training rows, in the caller's order."""
    fitted, solution = training.fitted, training.solution
    rows, inputs = training.task.rows, solution.data.inputs
    n_rows, n_features = shape = rows.values.shape
    lags, lags_std = np.zeros(shape) + fitted.default_lags, np.zeros(shape)
    gains, offset = np.ones(shape), np.zeros(n_rows)
    singular_values = np.zeros((n_features, n_lags))
    singular_values[:, 0] = 1

    def interpolate_to_rows(values: FloatArray) -> FloatArray:
        return np.interp(inputs.times, solution.data.times, values)

    def convert_to_steps(lags: FloatArray) -> FloatArray:
        exponent = fitted.speed_exponent
        return convert_lags_to_steps(training.record, inputs, exponent, lags)[:, None]

    for feature_group, fit in solution.fits.items():
        columns, hmm = list(feature_group), fit.model.lag_hmm
        mean, std = (
            np.full(n_rows, fit.model.impulse_response.lag_mean),
            np.zeros(n_rows),
        )
        if hmm:
            probabilities = compute_lag_posterior(fit)
            shift = probabilities @ hmm.lags
            variance = np.maximum(probabilities @ hmm.lags**2 - shift**2, 0)
            mean += interpolate_to_rows(shift)
            std += interpolate_to_rows(np.sqrt(variance))
            values = _compute_singular_values(probabilities, hmm)[:n_lags]
            singular_values[columns, : len(values)] = values
        elif response_errors := training.selection.response_errors.get(feature_group):
            std += min(response_errors.lag_mean, n_lags)
        lags[:, columns] = convert_to_steps(mean)
        lower, upper = convert_to_steps(mean - std), convert_to_steps(mean + std)
        lags_std[:, columns] = (upper - lower) / 2
        relative_gain = interpolate_to_rows(fit.gain / fit.mean_gain)
        gains[:, columns] = relative_gain[:, None]
        offset += (1 - relative_gain) * _compute_operating_offset(fitted, fit)
    level = interpolate_to_rows(compute_levels(solution.last))
    baseline = solution.last.model.baseline.evaluate(rows.steps)[0] + level
    residuals = np.full(n_rows, np.nan)
    errors = compute_prediction_errors(solution) - fitted.mean_predictor.constant
    residuals[training.observations.rows] = errors * fitted.y_scaling.scale
    return {
        "fitted_values_": rows.unsort(rows.y - residuals),
        "residuals_": rows.unsort(residuals),
        "lags_": rows.unsort(lags),
        "lags_std_": rows.unsort(lags_std),
        "gains_": rows.unsort(gains),
        "baseline_": rows.unsort((baseline + offset) * fitted.y_scaling.scale),
        "lag_singular_values_": singular_values,
    }


def _compute_singular_values(probabilities: FloatArray, hmm: LagHMM) -> FloatArray:
    """Return those of the posterior on the integer lags, with squares that sum to 1."""
    basis = hmm.build_interpolation_matrix()
    squares = np.linalg.eigvalsh(basis.T @ (probabilities.T @ probabilities) @ basis)
    return np.sqrt(np.maximum(squares[::-1], 0) / squares.sum())


def compute_inference_attributes(training: Training) -> dict[str, Any]:
    """Return the tests, and what `step_response` and `summary` need of the errors."""
    fitted, selection = training.fitted, training.selection
    span = np.ptp(training.observations.steps) + 1
    rates = np.zeros(len(selection.p_values))
    step_errors: dict[int, FloatArray] = {}
    for group, effect in zip(
        selection.solution.fits, fitted.mean_predictor.effects, strict=True
    ):
        if errors := selection.response_errors.get(group):
            stop = effect.window.stop - fitted.window.start
            step_errors |= dict.fromkeys(group, errors.step_response[:stop])
        is_observed = np.array(effect.window) < span
        unobserved = abs(effect.weights[~is_observed].sum())
        if unobserved > MAX_UNOBSERVED_FRACTION * np.abs(effect.weights.cumsum()).max():
            rates[effect.columns] = np.median(effect.weights[is_observed])
    return {
        "p_values_": selection.p_values,
        "_response_leads": selection.response_leads,
        "_integration_rates": rates,
        "_step_response_errors": step_errors,
    }


def create_missing_attributes(n_rows: int, n_features: int) -> dict[str, Any]:
    """Return the attributes that only the current likelihood fit estimates."""
    return {
        "p_values_": np.full(n_features, np.nan),
        "fitted_values_": np.full(n_rows, np.nan),
        "residuals_": np.full(n_rows, np.nan),
        "_response_leads": np.zeros(n_features),
        "_integration_rates": np.zeros(n_features),
        "_step_response_errors": {},
    }


def _compute_operating_offset(fitted: FittedModel, fit: Fit) -> float:
    """Return the mean effect at the operating point, from the user's zero.

    The model's gain scales the signal about that point, and `gains_` about zero.
    """
    x, y, model = fitted.x_scaling, fitted.y_scaling, fit.model
    zero = -y.center / y.scale
    if fit.problem.response.additive:
        zero = -(model.params[:-1] * x.center / x.scale)[fit.problem.columns].sum()
    return float((model.operating_point - zero) * fit.mean_gain)


def compute_implied_lam(fitted: FittedModel) -> float:
    """Return the `lam` whose prior variance is that of the most variable lag."""
    stds = [
        compute_lag_moments(delay.lag_probabilities, delay.lag_hmm.lags)[1]
        for delay in fitted.delay_models
        if delay.lag_hmm and delay.lag_probabilities is not None
    ]
    return max(stds, default=0.0) ** 2 / fitted.noise_variance


def compute_ot_attributes(task: TrainingTask, fit: OTFit) -> dict[str, Any]:
    """Return the attributes of the OT estimator, whose lags are those of its plans."""
    rows, matching = task.rows, fit.result.matching
    matched = np.flatnonzero(matching.sources[0] >= 0)
    n_rows, n_features = rows.values.shape
    sources, lags = np.full((n_features, n_rows), -1), np.zeros((n_rows, n_features))
    sources[:, matched] = matched
    for index, effect in enumerate(fit.fitted.mean_predictor.effects):
        sources[effect.columns] = matching.sources[index]
        path = np.interp(np.arange(n_rows), matched, matching.lags[index, matched])
        lags[:, effect.columns] = path[:, None]

    rounded = lags[matched].round().astype(np.intp).T
    grid, weights = np.arange(rounded.min(), rounded.max() + 1), task.weights[matched]
    counts = [np.bincount(path - grid[0], weights, len(grid)) for path in rounded]
    distribution = np.array(counts) / weights.sum()
    mean, std = np.transpose([compute_lag_moments(row, grid) for row in distribution])
    delayed_lags = rounded[task.delayed] if len(task.delayed) else rounded
    is_varying = np.count_nonzero(distribution, axis=1) > 1
    attributes = compute_model_attributes(fit.fitted, task.delayed)
    attributes |= create_missing_attributes(*rows.unsort(lags).shape)
    return attributes | {
        "account_": np.where(is_varying, "varying", attributes["account_"]),
        "min_lag_": int(delayed_lags.min()),
        "max_lag_": int(delayed_lags.max()),
        "lag_grid_": grid,
        "lag_distribution_": distribution,
        "lag_mean_": mean,
        "lag_std_": std,
        # With one lag per row, the time-by-lag matrix has orthogonal columns.
        "lag_singular_values_": np.sqrt(np.sort(distribution)[:, ::-1]),
        "lags_": rows.unsort(lags),
        "lags_std_": rows.unsort(np.zeros_like(lags)),
        "gains_": rows.unsort(np.ones_like(lags)),
        "baseline_": rows.unsort(np.zeros(n_rows)),
        "plans_": build_plan_matrices(rows, sources),
        "lam_": fit.transport.lam,
        "n_iter_": fit.result.n_iter,
    }

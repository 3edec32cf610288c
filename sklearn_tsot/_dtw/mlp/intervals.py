"""Prediction intervals: split conformal, on residuals divided by a model of their size.

The model is a gamma regression of the absolute residual on the step of the horizon, on
the forecast, and on the scales of the row's past.
"""

from typing import NamedTuple

import numpy as np

from sklearn_tsot._dtw.mlp.pca import sample_indices
from sklearn_tsot._dtw.mlp.window_scaling import (
    WindowScaler,
    compute_difference_scale,
    compute_past_statistics,
)
from sklearn_tsot._utils.typing import FloatArray

N_QUANTILES = 1001
MAX_CALIBRATION_VALUES = 50_000
# Shrinks the model toward widths that are proportional to the row's scale.
SCALE_MODEL_PENALTY = 0.01
N_SCORING_ITERATIONS, STEP_SIZE = 30, 0.5
# A residual counts as at most this multiple of its expected size.
MAX_ERROR_RATIO = 5
# Added to a forecast before its logarithm, as a fraction of the past's magnitude.
FORECAST_FLOOR = 0.1
# The intervals widen by this multiple of the blocks' coefficient of variation.
N_DRIFT_BLOCKS, DRIFT_FACTOR = 4, 0.5


class IntervalModel(NamedTuple):
    """The model of one channel's residuals."""

    coef: FloatArray
    feature_bounds: FloatArray  # the range in calibration, beyond which it is constant
    quantiles: FloatArray  # of the absolute residuals, divided by the model


def compute_scale_features(
    inputs: FloatArray, forecasts: FloatArray, scaler: WindowScaler
) -> tuple[FloatArray, list[FloatArray]]:
    """Return each row's unit, and features that broadcast to the forecasts' shape."""
    steps = np.arange(1.0, forecasts.shape[1] + 1)[:, None]
    features = [np.log(steps), steps / len(steps)]
    if scaler.past_columns is None:
        return np.ones((1, 1, 1)), features
    assert scaler.default_scale is not None
    past = scaler.get_past(inputs)
    _, magnitude, deviation = compute_past_statistics(past, scaler.default_scale)
    unit = compute_difference_scale(past, scaler.period or 1, deviation)
    step_scale = compute_difference_scale(past, 1, deviation)
    ratios = [unit, magnitude / unit, deviation / unit, step_scale / unit]
    ratios.append(np.abs(forecasts) / magnitude + FORECAST_FLOOR)
    return unit, features + [np.log(ratio) for ratio in ratios]


def _compute_quantiles(
    values: FloatArray, weights: FloatArray, levels: FloatArray
) -> FloatArray:
    order = values.argsort()
    cumulative_weights = weights[order].cumsum()
    indices = cumulative_weights.searchsorted(levels * cumulative_weights[-1])
    return values[order].take(indices, mode="clip")


def _fit_gamma_regression(
    errors: FloatArray, features: FloatArray, weights: FloatArray
) -> FloatArray:
    """Return the coefficients of the logarithm of the expected error."""
    if not len(errors):
        return np.zeros(features.shape[1])
    weights = weights / weights.sum()
    centered = features - weights @ features
    gram = centered.T @ (weights[:, None] * centered)
    gram += SCALE_MODEL_PENALTY * np.eye(len(gram))
    coef, intercept = np.zeros(len(gram)), np.log(weights @ errors)
    # Fisher scoring, whose Gram matrix is constant for the gamma family's log link.
    for _ in range(N_SCORING_ITERATIONS):
        ratios = errors / np.exp(intercept + centered @ coef)
        residuals = weights * (np.minimum(ratios, MAX_ERROR_RATIO) - 1)
        gradient = centered.T @ residuals - SCALE_MODEL_PENALTY * coef
        coef = coef + np.linalg.solve(gram, gradient) * STEP_SIZE
        intercept += residuals.sum() * STEP_SIZE
    return coef


def _fit_channel(
    errors: FloatArray, features: FloatArray, weights: FloatArray
) -> IntervalModel:
    """Fit absolute residuals, which are in time order and in their rows' units."""
    # Exact forecasts, such as of 0 at night, are covered at any width.
    rows = errors > 0
    coef = _fit_gamma_regression(errors[rows], features[rows], weights[rows])
    bounds = np.array([features.min(axis=0), features.max(axis=0)])
    scores = errors / np.exp((features - bounds[0]) @ coef)
    levels = np.linspace(0, 1, N_QUANTILES)
    quantiles = _compute_quantiles(scores, weights, levels)
    # Later rows are not exchangeable with these. Allow for the drift between blocks.
    blocks = np.array_split(scores, min(N_DRIFT_BLOCKS, len(scores)))
    means = np.array([block.mean() for block in blocks])
    drift = means.std() / means.mean() if means.any() else 0
    return IntervalModel(coef, bounds, quantiles * (1 + DRIFT_FACTOR * drift))


def calibrate_intervals(
    inputs: FloatArray,
    forecasts: FloatArray,
    targets: FloatArray,
    weights: FloatArray,
    scaler: WindowScaler,
) -> list[IntervalModel] | None:
    """Return each channel's model, or None if some channel has no observed target."""
    unit, features = compute_scale_features(inputs, forecasts, scaler)
    errors, models = np.abs(targets - forecasts) / unit, []
    for channel in range(errors.shape[2]):
        rows, steps = np.nonzero(~np.isnan(errors[..., channel]))
        if not len(rows):
            return None
        sample = sample_indices(len(rows), MAX_CALIBRATION_VALUES)
        cells = rows[sample], steps[sample], channel
        columns = [np.broadcast_to(values, errors.shape)[cells] for values in features]
        models.append(
            _fit_channel(errors[cells], np.column_stack(columns), weights[cells[0]])
        )
    return models


def compute_half_widths(
    models: list[IntervalModel],
    inputs: FloatArray,
    forecasts: FloatArray,
    scaler: WindowScaler,
    coverage: float,
) -> FloatArray:
    """Return the distance from each forecast to its bounds."""
    unit, features = compute_scale_features(inputs, forecasts, scaler)
    coef, bounds, quantiles = (
        np.stack(field, -1) for field in zip(*models, strict=True)
    )
    log_scales = sum(
        slope * (feature.clip(lower, upper) - lower)
        for feature, slope, lower, upper in zip(features, coef, *bounds, strict=True)
    )
    quantile = quantiles[int(np.ceil(coverage * (N_QUANTILES - 1)))]
    return unit * np.exp(log_scales) * quantile

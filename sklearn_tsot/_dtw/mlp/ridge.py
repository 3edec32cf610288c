"""The ridge regression whose forecast the network learns to correct."""

import numpy as np

from sklearn_tsot._dtw.mlp.imputation import N_IMPUTATION_ITERATIONS
from sklearn_tsot._dtw.mlp.pca import compute_pca, sample_indices
from sklearn_tsot._dtw.weighted_batch import WeightedBatch
from sklearn_tsot._utils.typing import FloatArray

# For standardized inputs, and a squared error that is averaged over the rows.
RIDGE_PENALTIES = np.logspace(-6, 3, 19)
MAX_LEAVE_ONE_OUT_ROWS = 1000
N_REWEIGHTING_ITERATIONS = 2
# In units of the median norm of the rows' residuals.
OUTLIER_THRESHOLD = 10


def _select_ridge_penalty(
    scores: FloatArray, variances: FloatArray, outputs: FloatArray, weights: FloatArray
) -> float:
    """Return the penalty that minimizes the leave-one-out error.

    `scores` and `variances` are those of the principal components of the inputs.
    """
    n_rows = max(weights.sum(), len(weights))
    normalized_weights = weights / weights.sum()
    covariances = scores.T @ (normalized_weights[:, None] * outputs)
    rows = sample_indices(len(scores), MAX_LEAVE_ONE_OUT_ROWS)
    scores, outputs = scores[rows], outputs[rows]
    squared_scores, errors = scores**2, []
    for penalty in RIDGE_PENALTIES:
        inverses = 1 / (variances + penalty)
        residuals = outputs - scores @ (inverses[:, None] * covariances)
        leverages = (1 + squared_scores @ inverses) / n_rows
        row_errors = np.square(residuals).sum(axis=1) / (1 - leverages).clip(1e-9) ** 2
        errors.append(normalized_weights[rows] @ row_errors)
    return float(RIDGE_PENALTIES[np.argmin(errors)])


def compute_robust_weights(residuals: FloatArray) -> FloatArray:
    """Return Huber's weight of each row, by its norm; that of an outlier redescends."""
    norms = np.sqrt(np.nansum(np.square(residuals, dtype=np.float64), axis=1))
    if not norms.any():
        return np.ones(len(norms))
    norms /= np.median(norms[norms > 0])
    return 1 / np.maximum(norms, 1) / np.maximum(norms / OUTLIER_THRESHOLD, 1)


def _solve_ridge(
    inputs: FloatArray, outputs: FloatArray, missing: np.ndarray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the coefficients and intercepts, and impute `outputs` where `missing`."""
    normalized_weights = weights / weights.sum()
    input_mean = normalized_weights @ inputs
    centered = inputs - input_mean
    variances, axes = compute_pca(np.sqrt(normalized_weights)[:, None] * centered)
    scores = centered @ axes
    penalty = _select_ridge_penalty(
        scores, variances, outputs - normalized_weights @ outputs, weights
    )
    for _ in range(N_IMPUTATION_ITERATIONS if missing.any() else 1):
        output_mean = normalized_weights @ outputs
        covariances = scores.T @ (normalized_weights[:, None] * (outputs - output_mean))
        score_coef = covariances / (variances + penalty)[:, None]
        if missing.any():
            outputs[missing] = (scores @ score_coef + output_mean)[missing]
    coef = axes @ score_coef
    return coef, output_mean - input_mean @ coef


def fit_ridge(
    inputs: FloatArray, targets: WeightedBatch, horizon: int, *, robust: bool = False
) -> tuple[FloatArray, FloatArray]:
    """Return the coefficients and intercepts of a cross-validated ridge regression.

    Unlike in RidgeCV, weights are frequency weights, and targets may contain NaN.
    `robust` fits Huber's loss of each row, by iteratively reweighted least squares.
    """
    series, weights = targets
    outputs = series.interpolate_nan().resample(horizon)
    outputs = outputs.reshape(len(inputs), -1).astype(float)
    missing = np.isnan(series.resample(horizon)).reshape(outputs.shape)
    if not robust:
        coef, intercept = _solve_ridge(inputs, outputs, missing, weights)
    else:
        residuals = outputs - np.median(outputs, axis=0)
        for _ in range(N_REWEIGHTING_ITERATIONS):
            robust_weights = weights * compute_robust_weights(residuals)
            coef, intercept = _solve_ridge(inputs, outputs, missing, robust_weights)
            residuals = outputs - inputs @ coef - intercept
    return coef.astype(inputs.dtype), intercept.astype(inputs.dtype)

"""Impute the network's missing inputs by probabilistic PCA."""

import numpy as np
from sklearn.utils import gen_batches

from sklearn_tsot._dtw.mlp.pca import MAX_PCA_ROWS, compute_pca, subsample_rows
from sklearn_tsot._utils.typing import FloatArray

# Each iteration of imputing and refitting multiplies the error by about the fraction
# of values that are missing.
N_IMPUTATION_ITERATIONS = 8
MAX_COMPONENTS = 32
MIN_NOISE_VARIANCE = 1e-3
VALUES_PER_BLOCK = 2**20


def fit_ppca_loadings(inputs: FloatArray) -> FloatArray:
    """Return the loadings of standardized inputs, in noise standard deviations.

    In these units the model is ``x = loadings @ z + e``, with standard normal z and e.
    """
    rows = subsample_rows(inputs, MAX_PCA_ROWS).astype(np.float64)
    loadings = np.zeros((rows.shape[1], 0))
    for _ in range(N_IMPUTATION_ITERATIONS if np.isnan(rows).any() else 1):
        variances, axes = compute_pca(impute_inputs(rows, loadings) / len(rows) ** 0.5)
        # With few rows, minor components overfit, so they are treated as noise.
        n_minor = max(len(variances) - min(MAX_COMPONENTS, len(rows) // 4), 0)
        n_noise_dimensions = rows.shape[1] - len(variances) + n_minor
        noise_variance = max(
            variances[:n_minor].sum() / max(n_noise_dimensions, 1), MIN_NOISE_VARIANCE
        )
        signal_to_noise = (variances[n_minor:] / noise_variance - 1).clip(0)
        loadings = axes[:, n_minor:] * np.sqrt(signal_to_noise)
    return loadings


def impute_inputs(inputs: FloatArray, loadings: FloatArray) -> FloatArray:
    """Replace each NaN by its conditional mean, given the rest of its row."""
    if not (missing := np.isnan(inputs)).any():
        return inputs
    imputed = np.where(missing, 0, inputs)
    incomplete_rows = np.flatnonzero(missing.any(axis=1))
    block_size = max(1, VALUES_PER_BLOCK // (loadings.size + 1))
    for block in gen_batches(len(incomplete_rows), block_size):
        rows = incomplete_rows[block]
        observed_loadings = ~missing[rows, None, :] * loadings.T
        precision = observed_loadings @ loadings + np.eye(loadings.shape[1])
        latent = np.linalg.solve(precision, (imputed[rows] @ loadings)[..., None])
        imputed[rows] += missing[rows] * (latent[..., 0] @ loadings.T)
    return imputed

"""Principal components of the network's inputs."""

import numpy as np

from sklearn_tsot._utils.typing import FloatArray, IndexArray

MAX_PCA_ROWS = 1000


def subsample_rows(matrix: FloatArray, max_rows: int) -> FloatArray:
    """Return a view of at most `max_rows` evenly spaced rows."""
    return matrix[:: -(-len(matrix) // max_rows)]


def sample_indices(n_rows: int, max_rows: int) -> IndexArray:
    """Return a fixed random sample in order; evenly spaced rows may be one series."""
    if n_rows <= max_rows:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, max_rows, replace=False))


def compute_pca(rows: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the nonzero eigenvalues of ``rows.T @ rows``, ascending, and its axes."""
    is_wide = rows.shape[1] > len(rows)
    eigenvalues, vectors = np.linalg.eigh(rows @ rows.T if is_wide else rows.T @ rows)
    mask = eigenvalues > 1e-12 * eigenvalues[-1]
    eigenvalues, vectors = eigenvalues[mask], vectors[:, mask]
    return eigenvalues, rows.T @ vectors / np.sqrt(eigenvalues) if is_wide else vectors

"""Linear least squares on designs with a row for each regressor."""

import numpy as np
from scipy import fft
from scipy.linalg import lapack

from sklearn_tsot._utils.typing import FloatArray

# Eigenvalues of a correlation matrix below this count as 0.
RANK_TOLERANCE = 1e-12


def invert_gram(gram: FloatArray) -> FloatArray:
    """Return a pseudo-inverse that does not depend on the regressors' units."""
    norms = np.sqrt(np.maximum(gram.diagonal(), 0))
    scale = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 1e-150)
    gram = gram * scale * scale[:, None]
    # Without near collinearity, a Cholesky factor is much faster than `pinvh`.
    root, failed = lapack.dpotrf(gram + np.diag(scale == 0)) if len(gram) else (gram, 1)
    if not failed and root.diagonal().min() ** 4 > RANK_TOLERANCE:
        half = lapack.dtrtri(root)[0] * scale[:, None]
        return half @ half.T
    values, vectors = np.linalg.eigh(gram)
    nonzero = values > RANK_TOLERANCE * values.max(initial=0)
    vectors = vectors[:, nonzero] * scale[:, None]
    return vectors / values[nonzero] @ vectors.T


def solve_least_squares(rows: FloatArray) -> FloatArray:
    """Return the slopes of the last of `rows` on the others, under a minute ridge."""
    products = rows @ rows.T
    gram, moments = products[:-1, :-1], products[-1, :-1]
    if not len(moments):
        return moments
    np.fill_diagonal(gram, gram.diagonal() * (1 + RANK_TOLERANCE) + 1e-20)
    _, slopes, failed = lapack.dposv(gram, moments)
    return invert_gram(gram) @ moments if failed else slopes


def solve_bounded(
    gram: FloatArray, moments: FloatArray, step: FloatArray, bounds: FloatArray
) -> FloatArray:
    """Move the unconstrained solution `step` into `bounds`, by an active-set method."""
    step, free, (lower, upper) = step.copy(), np.ones(len(step), dtype=bool), bounds
    while (outside := free & ((step < lower) | (step > upper))).any():
        clipped = np.clip(step, lower, upper)
        first = np.flatnonzero(outside)[np.argmin(clipped[outside] / step[outside])]
        step[first], free[first] = clipped[first], False
        remainder = moments[free] - gram[free][:, ~free] @ step[~free]
        step[free] = invert_gram(gram[free][:, free]) @ remainder
    return step


def compute_autocovariance(values: FloatArray, n_lags: int) -> FloatArray:
    """Return the sums of ``values[i] * values[i + k]``, for ``k`` below `n_lags`."""
    size = fft.next_fast_len(len(values) + n_lags, real=True)
    return fft.irfft(np.abs(fft.rfft(values, size)) ** 2, size)[:n_lags]


def compute_bartlett_factor(x: FloatArray, errors: FloatArray) -> float:
    """Return the factor by which autocorrelation inflates the variance of a slope."""
    # Box and Jenkins advise against estimating autocorrelations beyond n / 4.
    n_lags = len(x) // 4 + 1
    products = compute_autocovariance(x, n_lags) * compute_autocovariance(
        errors, n_lags
    )
    return float(max(2 * products.sum() / (products[0] + 1e-300) - 1, 1))


def compute_variance_inflation(x: FloatArray, errors: FloatArray) -> float:
    """Return the larger of Bartlett's factor and White's, for heteroscedasticity."""
    white = len(x) * (x**2 @ errors**2) / ((x @ x) * (errors @ errors) + 1e-300)
    return max(compute_bartlett_factor(x, errors), float(white))

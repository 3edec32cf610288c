"""Ridge regression on many features, in time linear in the number of rows.

The dual problem is (K + alpha I) c = Y with K = X X' + 1, where the constant stands for
the intercept. Above MAX_EXACT_ROWS, it is solved by conjugate gradients without K.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import cho_factor, cho_solve, eigh
from scipy.sparse.linalg import LinearOperator, cg

from sklearn_tsot._utils.typing import FloatArray

# Here the two solvers take about the same time.
MAX_EXACT_ROWS = 2500
NYSTROM_RANK = 1000
# The residual's norm relative to that of Y, and a bound that keeps the time linear.
TOLERANCE, MAX_ITER = 0.01, 50


def compute_kernel(X: FloatArray, Y: FloatArray) -> FloatArray:
    """Return the inner products of the rows, plus the intercept's constant."""
    return np.add(X @ Y.T, 1, dtype=np.float64)


def solve_dual(kernel: FloatArray, Y: FloatArray, alpha: float) -> FloatArray:
    """Return the dual coefficients."""
    # Unlike Cholesky's, this solver accepts a kernel that rounding has made indefinite.
    return np.linalg.solve(kernel + alpha * np.eye(len(kernel)), Y)


def _make_preconditioner(
    X: FloatArray, alpha: float, rng: np.random.RandomState
) -> Callable[[FloatArray], FloatArray]:
    """Return the inverse of F F' + D, where F F' is Nystrom's approximation of K.

    The diagonal D makes the diagonal of K + alpha I exact.
    """
    rows = rng.permutation(len(X))[:NYSTROM_RANK]
    columns = X @ X[rows].T + 1
    eigenvalues, eigenvectors = eigh(columns[rows].astype(np.float64), driver="evd")
    factor = columns @ (eigenvectors / np.sqrt(eigenvalues.clip(0) + alpha)).astype(
        X.dtype
    )
    remainders = np.einsum("ij,ij->i", X, X) + 1 - np.einsum("ij,ij->i", factor, factor)
    scales = (remainders.clip(0) + alpha)[:, None] ** -0.5
    factor = np.multiply(factor, scales, dtype=np.float64)
    cholesky = cho_factor(factor.T @ factor + np.eye(factor.shape[1]))

    def precondition(residuals: FloatArray) -> FloatArray:
        scaled = scales * residuals
        return scales * (scaled - factor @ cho_solve(cholesky, factor.T @ scaled))

    return precondition


def _solve_iteratively(
    X: FloatArray,
    Y: FloatArray,
    alpha: float,
    precondition: Callable[[FloatArray], FloatArray],
) -> FloatArray:
    """Return the dual coefficients, by conjugate gradients on all columns as one."""
    shape = Y.shape

    def multiply(vector: FloatArray) -> FloatArray:
        columns = vector.reshape(shape)
        products = X @ (columns.T.astype(X.dtype) @ X).T
        return (products + columns.sum(axis=0) + alpha * columns).ravel()

    def apply_inverse(vector: FloatArray) -> FloatArray:
        return precondition(vector.reshape(shape)).ravel()

    matrix, inverse = (
        LinearOperator((Y.size, Y.size), function, dtype=np.float64)
        for function in (multiply, apply_inverse)
    )
    # Stopping at MAX_ITER only regularizes a little more.
    solution, _ = cg(matrix, Y.ravel(), rtol=TOLERANCE, maxiter=MAX_ITER, M=inverse)
    return solution.reshape(shape)


def solve_ridge(
    X: FloatArray, Y: FloatArray, alpha: float, rng: np.random.RandomState
) -> tuple[FloatArray, FloatArray]:
    """Return the coefficients and intercepts for each column of `Y`."""
    if len(X) <= MAX_EXACT_ROWS:
        dual_coef = solve_dual(compute_kernel(X, X), Y, alpha)
    else:
        dual_coef = _solve_iteratively(X, Y, alpha, _make_preconditioner(X, alpha, rng))
    return dual_coef.T.astype(X.dtype) @ X, dual_coef.sum(axis=0)

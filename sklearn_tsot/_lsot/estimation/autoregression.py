"""Least-squares estimation of autoregressive noise, with the order selected by BIC."""

import numpy as np
from scipy.linalg import lapack

from sklearn_tsot._lsot.model.noise import (
    MIN_VARIANCE,
    compute_partial_autocorrelations,
)
from sklearn_tsot._lsot.model.observations import Observations
from sklearn_tsot._utils.typing import FloatArray


def select_autoregression(
    gram: FloatArray, n_observations: float, bic_penalty: float
) -> tuple[float, ...]:
    """Return the partial autocorrelations of the order with the least BIC.

    `gram` holds the products of the residuals at lags 1, 2, ... and, last, 0. One
    Cholesky factor then contains the regressions of all orders.
    """
    ridge = 1e-13 * gram.trace() + n_observations * MIN_VARIANCE + 1e-300
    root = np.linalg.cholesky(gram + ridge * np.eye(len(gram)))
    squares = np.cumsum(root[-1, ::-1] ** 2)[::-1]
    bic = n_observations * np.log(squares) + bic_penalty * np.arange(len(gram))
    if not (order := int(bic.argmin())):
        return ()
    coefficients = lapack.dtrtrs(root[:order, :order].T, root[-1, :order])[0]
    return compute_partial_autocorrelations(coefficients)


def fit_autoregression(
    residual: FloatArray, observations: Observations, weight: FloatArray
) -> tuple[float, ...]:
    """Return the partial autocorrelations of `residual`."""
    if not (order := observations.max_ar_order):
        return ()
    weight = (weight * (observations.n_consecutive >= order))[order:]
    lags = [*range(1, order + 1), 0]
    rows = np.array([residual[order - lag : len(residual) - lag] for lag in lags])
    gram = (rows * weight) @ rows.T
    return select_autoregression(gram, weight.sum(), observations.bic_penalty)

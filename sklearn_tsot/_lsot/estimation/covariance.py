"""The sampling covariance of a rational model, and its propagation to the response."""

import numpy as np
from scipy.linalg import lapack

from sklearn_tsot._lsot.estimation.linear import invert_gram
from sklearn_tsot._lsot.estimation.rational import Candidate
from sklearn_tsot._utils.typing import FloatArray


def compute_covariance(fit: Candidate) -> FloatArray:
    """Return the sandwich covariance of ``A`` and the coefficients, under AR noise."""
    problem, noise = fit.problem, fit.noise_whitener
    design = fit.standardize(fit.build_jacobian())
    inverse = invert_gram(design @ design.T)
    # The estimation error is linear in the noise, and hence in its innovations.
    influence = inverse @ design
    if fit.whitener.partial_autocorrelations != noise.partial_autocorrelations:
        influence = influence * np.sqrt(problem.weight / fit.whitener.variance_ratio)
        influence = np.array([*map(fit.whitener.apply_transpose, influence)])
        band = noise.taps[noise.filter_index].T[::-1]
        influence = lapack.dtbtrs(band, influence.T)[0].T * np.sqrt(
            noise.variance_ratio
        )
    squares = fit.innovations**2
    n_free = max(problem.effective_size - len(design) - noise.order, 1)
    covariance = influence @ influence.T * squares.sum() / n_free
    # White's correction is applied only where it widens the intervals.
    robust = influence**2 @ squares * problem.effective_size / n_free
    scale = np.sqrt(np.maximum(robust / (covariance.diagonal() + 1e-300), 1))
    covariance *= scale.mean() ** 2 if len(scale) else 1
    return covariance


def differentiate_weights(fit: Candidate, signal: int, n_lags: int) -> FloatArray:
    """Return the derivatives of `compute_weights` in ``A`` and the coefficients."""
    n_poles, denominator = fit.structure.n_poles, fit.denominator
    jacobian, row = np.zeros((n_poles + len(fit.coefficients), n_lags)), n_poles
    for term, numerator in zip(fit.structure.terms, fit.numerators, strict=True):
        if term.signal == signal:
            start = term.dead_time - fit.problem.window.start
            for tap, path in enumerate(np.eye(term.n_taps)):
                if term.has_poles:
                    path = denominator.compute_impulse_response(path)
                jacobian[row + tap, start:][: len(path)] = path
            twice = denominator.apply(denominator.compute_impulse_response(numerator))
            for pole in range(n_poles * term.has_poles):
                delayed = twice[: max(len(twice) - pole - 1, 0)]
                jacobian[pole, start + pole + 1 :][: len(delayed)] -= delayed
        row += term.n_taps
    return jacobian

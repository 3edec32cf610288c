"""Tests of whether `y` acts on the signals, as under feedback control."""

from dataclasses import replace

import numpy as np

from sklearn_tsot._lsot.estimation.lag_scan import scan_lags
from sklearn_tsot._lsot.estimation.rational import (
    Candidate,
    LinearProblem,
    Structure,
    fit_structure,
)
from sklearn_tsot._utils.typing import FloatArray, IndexArray

# The longest time by which `y` is tested for leading a signal.
MAX_LEAD = 128
# The deviance of a Bayes factor of 150: "very strong" to Kass and Raftery (1995).
MIN_EVIDENCE = 10


def _lay_out_series(y: FloatArray) -> tuple[FloatArray, IndexArray, range]:
    """Return `y` as a signal whose lags count observations, with its index and lags."""
    lags = range(min(len(y) // 4 + 1, MAX_LEAD))
    return np.append(np.full(len(lags), y[0]), y), np.arange(len(y)) + len(lags), lags


def _is_predicted_by(problem: LinearProblem, x: FloatArray, y: FloatArray) -> bool:
    """Return whether `y` helps to predict the current or later values of `x`."""
    swapped = replace(problem, y=x, static=np.ones((1, len(y))))
    null = fit_structure(swapped, Structure((), 0, "box_jenkins", frozenset({"trend"})))
    points, index, lags = _lay_out_series(y)
    peak = scan_lags(swapped, points, index, null.residual, null.noise_whitener, lags)
    return peak.deviance_reduction > MIN_EVIDENCE


def has_feedback(fit: Candidate) -> bool:
    """Return whether the residual of `fit` predicts current or later inputs."""
    problem, first_lag = fit.problem, fit.problem.window.start
    points, _, index = problem.sample_signals(first_lag + 1)
    return any(
        _is_predicted_by(problem, points[signal, index - first_lag], fit.residual)
        for signal in fit.structure.signals
    )


def _compute_unexplained_fraction(x: FloatArray, y: FloatArray) -> float:
    (xx, xy), (_, yy) = np.cov(x, y)
    return float(1 - xy**2 / (xx * yy + 1e-300))


def find_response_leads(fit: Candidate, lags: range) -> dict[int, float]:
    """Return the mean lag by which `y` leads a signal, if that direction fits better.

    That is so under feedback control, or if `min_lag` should be negative. The reverse
    first-order fit must be significant, and leave half the unexplained variance.
    """
    problem, leads = fit.problem, {}
    if len(lags) < 2 or problem.window.start:
        return {}
    points, _, index = problem.sample_signals(lags.stop)
    sources = [term.signal for term in fit.structure.terms for _ in term.lags]
    design, no_whitening = fit.build_design(), problem.no_whitening
    for signal in fit.structure.signals:
        rows = np.flatnonzero(np.equal(sources, signal))
        x = points[signal, index]
        y = fit.residual + fit.coefficients[rows] @ design[rows]
        forward = scan_lags(problem, points[signal], index, y, no_whitening, lags)
        y_points, y_index, y_lags = _lay_out_series(y)
        reverse = scan_lags(problem, y_points, y_index, x, no_whitening, y_lags)
        limit = _compute_unexplained_fraction(forward.response, y) / 2 - 1e-9
        is_better = _compute_unexplained_fraction(reverse.response, x) < limit
        if is_better and _is_predicted_by(problem, x, y):
            lag = reverse.dead_time + reverse.time_constant
            leads[signal] = lag * problem.observations.spacing
    return leads

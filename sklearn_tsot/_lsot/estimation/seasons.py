"""Detection of sinusoids in a residual."""

from dataclasses import replace

import numpy as np
from scipy import fft
from scipy.ndimage import median_filter

from sklearn_tsot._lsot.estimation.linear import solve_least_squares
from sklearn_tsot._lsot.estimation.rational import (
    Candidate,
    LinearProblem,
    find_default_lag,
    fit_structure,
)
from sklearn_tsot._lsot.model.noise import Whitener

MAX_SINUSOIDS = 16
# A sinusoid with fewer cycles in the record is indistinguishable from a trend.
MIN_CYCLES = 2.5
# In units of log(n), the maximum periodogram ratio of noise is about 1. The margin
# allows for the error of the local median.
MIN_PEAK_RATIO = 2.5
# The periodogram's oversampling, and the Fourier frequencies in its local median.
OVERSAMPLING = 8
MEDIAN_WIDTH = 51
# Observations that fill less of their time span than this are not searched.
MIN_FILLED_FRACTION = 1 / 30
# A season that leaves less than this fraction of a signal's variance is that signal.
PERIODIC_FRACTION = 1e-3


def _find_period(fit: Candidate) -> tuple[float, float] | None:
    """Return the period of the sharpest spectral peak, and its relative height."""
    observations = fit.problem.observations
    steps = (observations.steps - observations.steps.min()) / observations.spacing
    cells = steps.round().astype(np.intp)
    span = cells.max() + 1
    if not OVERSAMPLING * MIN_CYCLES < span < len(cells) / MIN_FILLED_FRACTION:
        return None
    # One tap flattens a red spectrum. More would fit the sinusoid itself.
    whitener = Whitener(observations, fit.noise_whitener.partial_autocorrelations[:1])
    errors = fit.problem.standardize(fit.residual, whitener, fit.structure)
    size = OVERSAMPLING * fft.next_fast_len(span, real=True)
    power = np.abs(fft.rfft(np.bincount(cells, errors - errors.mean()), size)) ** 2
    level = median_filter(power[::OVERSAMPLING], MEDIAN_WIDTH, mode="mirror") / np.log(
        2
    )
    ratio = power / (level.repeat(OVERSAMPLING)[: len(power)] + 1e-300)
    ratio[: int(MIN_CYCLES * size / span)] = 0
    peak = int(ratio.argmax())
    start = max(peak - OVERSAMPLING // 2, 1)
    peak = start + int(
        power[start : min(start + OVERSAMPLING, len(power) - 1)].argmax()
    )
    before, height, after = np.sqrt(power[peak - 1 : peak + 2])
    offset = (before - after) / (2 * (before - 2 * height + after) - 1e-300)
    return size * observations.spacing / (peak + np.clip(offset, -1, 1)), ratio.max()


def _refine_frequencies(fit: Candidate) -> Candidate:
    """Take a Gauss-Newton step in the frequencies of all sinusoids."""
    problem, seasons = fit.problem, fit.problem.baseline.seasons.copy()
    seasons[:, :2] = fit.slopes[-2 * len(seasons) :].reshape(-1, 2)
    baseline = replace(problem.baseline, seasons=seasons)
    derivatives = baseline.evaluate(problem.observations.steps)[1][2::3]
    rows = fit.standardize(np.vstack([derivatives, fit.build_design(), fit.residual]))
    # The linearization holds for a phase change of up to one radian.
    seasons[:, 2] += np.clip(solve_least_squares(rows)[: len(seasons)], -1, 1)
    problem = replace(problem, baseline=baseline)
    return Candidate(problem, fit.structure, fit.denominator.polynomial, fit.whitener)


def add_seasons(fit: Candidate, required: bool = False) -> Candidate:
    """Add sinusoids while they lower the BIC; at least one if `required`."""
    best, penalty = fit, fit.problem.observations.bic_penalty
    for index in range(MAX_SINUSOIDS):
        is_optional = index > 0 or not required
        if (peak := _find_period(fit)) is None or (
            is_optional and peak[1] < MIN_PEAK_RATIO * penalty
        ):
            break
        baseline = fit.problem.baseline.add_seasons(np.array([peak[0]]))
        problem = replace(fit.problem, baseline=baseline)
        structure = fit.structure.add_components("season")
        whitener = Whitener(
            problem.observations, fit.noise_whitener.partial_autocorrelations[:1]
        )
        fit = Candidate(problem, structure, fit.denominator.polynomial, whitener)
        fit = _refine_frequencies(_refine_frequencies(fit))
        # The noise model can absorb one sinusoid of several, so all are tried.
        if fit.bic < best.bic or not is_optional:
            best = fit
    if len(best.problem.baseline.seasons):
        return fit_structure(best.problem, best.structure, best.denominator.polynomial)
    return best


def is_periodic_signal(problem: LinearProblem) -> bool:
    """Return whether a signal is nothing but the seasons, which are then its effect."""
    seasons, (time,) = problem.regressors["season"], problem.regressors["trend"]
    if not len(seasons):
        return False
    lag = find_default_lag(problem.window)
    points, _, index = problem.sample_signals(lag + 1)
    for signal in points[:, index - lag]:
        # The multiples of time allow for an error in each frequency.
        rows = np.vstack([seasons, seasons * time, np.ones(len(time)), signal])
        residual = signal - solve_least_squares(rows) @ rows[:-1]
        if residual.var() < PERIODIC_FRACTION * signal.var():
            return True
    return False

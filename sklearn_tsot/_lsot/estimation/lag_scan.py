"""The cross-correlation of a residual with first-order responses at every dead time."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.signal import lfilter
from scipy.special import ndtri
from scipy.stats import rankdata

from sklearn_tsot._lsot.estimation.linear import (
    compute_variance_inflation,
    solve_least_squares,
)
from sklearn_tsot._lsot.estimation.rational import (
    Candidate,
    LinearProblem,
    compute_lag_penalty,
)
from sklearn_tsot._lsot.model.noise import Whitener
from sklearn_tsot._utils.typing import FloatArray, IndexArray

# First-order responses to white noise correlate by 0.94 or more with one of a bank
# whose time constants have this ratio.
TIME_CONSTANT_RATIO = 4


class Peak(NamedTuple):
    """The first-order response that best explains a residual."""

    deviance_reduction: float  # less that of the prior on the dead time and the pole
    dead_time: int
    time_constant: float
    response: FloatArray  # at each observation

    @property
    def pole(self) -> float:
        """The pole of the response."""
        return self.time_constant / (1 + self.time_constant)


def scan_lags(
    problem: LinearProblem,
    signal: FloatArray,
    index: IndexArray,
    residual: FloatArray,
    whitener: Whitener,
    lags: range,
    max_time_constant: float | None = None,
) -> Peak:
    """Return the best response to ``signal[index - lag]``, for a lag in `lags`."""
    limit = len(lags) - 1 if max_time_constant is None else max_time_constant
    time_constants = TIME_CONSTANT_RATIO ** np.arange(
        len(lags).bit_length(), dtype=float
    )
    time_constants = np.append(0, time_constants[time_constants <= limit])
    poles, signal = time_constants / (1 + time_constants), signal - signal[0]
    spacing = max(round(problem.observations.spacing), 1)
    taps = np.zeros(whitener.order * spacing + 1)
    taps[::spacing] = whitener.stationary_taps
    # After a gap, `y` is whitened by other taps than `signal`.
    is_stationary = problem.observations.n_consecutive >= min(whitener.order, 1)
    weight = problem.weight * is_stationary / whitener.variance_ratio + 1e-300
    errors = whitener(residual)
    if whitener.order:
        # Whitening magnifies outliers, so the errors are replaced by normal scores.
        errors = ndtri(rankdata(errors) / (len(errors) + 1))
    errors = errors - weight @ errors / weight.sum()
    size, candidates = fft.next_fast_len(len(signal), real=True), np.array(lags)
    weights = fft.rfft(
        [np.bincount(index - lags[0], v, size) for v in (weight, weight * errors)]
    )

    r_squared = np.empty((len(poles), len(lags)))
    for row, pole in zip(r_squared, poles, strict=True):
        white = lfilter(taps, [1, -pole], signal)
        white -= white[index - lags[0]].mean()
        spectra = fft.rfft([white, white**2], size).conj()
        products = fft.irfft(weights[[0, 0, 1]] * spectra[[0, 1, 0]], size)
        sums, squares, cross = products[:, : len(lags)]
        # The added term is above the rounding error of the FFT.
        variance = squares - sums**2 / weight.sum() + 1e-12 * (white @ white)
        row[:] = cross**2 / (variance * (weight @ errors**2) + 1e-300)
    reduction = -problem.effective_size * np.log1p(-np.clip(r_squared, 0, 1 - 1e-12))
    penalty = compute_lag_penalty(candidates, lags)
    penalty += 2 * np.log(np.exp(-penalty / 2).sum() * len(poles))

    def find_peak(inflation: float) -> Peak:
        scores = reduction / inflation - penalty
        row, column = divmod(int(scores.argmax()), len(lags))
        pole, lag = poles[row], lags[column]
        response = lfilter([1 - pole], [1, -pole], signal)[index - lag]
        return Peak(scores[row, column], lag, time_constants[row], response)

    # Residuals that are not white overstate the evidence against the prior.
    x, root = whitener(find_peak(1).response), np.sqrt(weight)
    x, errors = root * (x - weight @ x / weight.sum()), root * errors
    errors -= x * (x @ errors) / (x @ x + 1e-300)
    return find_peak(compute_variance_inflation(x, errors))


def compute_scan_evidence(
    null: Candidate, signals: Sequence[int], lags: range
) -> float:
    """Return twice the log Bayes factor of a first-order response to any signal."""
    problem, residual, whitener = null.problem, null.residual, null.noise_whitener
    points, _, index = problem.sample_signals(lags.stop)
    peaks = (
        scan_lags(problem, points[j], index, residual, whitener, lags) for j in signals
    )
    return max(peak.deviance_reduction for peak in peaks) - 2 * math.log(len(signals))


def scan_signals(
    null: Candidate,
    whitener: Whitener,
    lags: range,
    max_time_constant: float | None = None,
) -> list[Peak]:
    """Return each signal's peak by matching pursuit, from the residual of `null`.

    The strongest signal goes first, and each is scanned again given all the others.
    """
    problem = null.problem
    points, _, index = problem.sample_signals(lags.stop)

    def scan(signal: int, residual: FloatArray) -> Peak:
        return scan_lags(
            problem, points[signal], index, residual, whitener, lags, max_time_constant
        )

    peaks = [scan(signal, null.residual) for signal in range(len(points))]
    order = sorted(range(len(peaks)), key=lambda j: -peaks[j].deviance_reduction)
    regressors, included = null.build_design(), order[:1]
    for signal in order[1:] + order[:-1]:
        design = np.vstack([*(peaks[j].response for j in included), regressors])
        rows = np.vstack([design, null.residual])
        rows = problem.standardize(rows, whitener, null.structure)
        slopes = solve_least_squares(rows)
        if signal in included:
            slopes[included.index(signal)] = 0
        else:
            included.append(signal)
        peaks[signal] = scan(signal, null.residual - slopes @ design)
    return peaks

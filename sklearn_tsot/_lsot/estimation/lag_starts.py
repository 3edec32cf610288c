"""Initial values for a varying lag, from a time-invariant fit."""

import math
from dataclasses import replace

import numpy as np

from sklearn_tsot._lsot.estimation.gauss_newton import Fit
from sklearn_tsot._lsot.model.lag_hmm import (
    MAX_JUMP_PROBABILITY,
    LagHMM,
    clip_hmm_window,
)
from sklearn_tsot._lsot.model.likelihood import Model
from sklearn_tsot._lsot.model.noise import NoiseModel
from sklearn_tsot._lsot.model.transfer_function import (
    ImpulseResponse,
    compute_lag_moments,
    find_central_lags,
)

INITIAL_STEP_PROBABILITY = 0.2
INITIAL_RESET_PROBABILITY = 0.9
# The lags that an HMM has beyond those in use, and the most that it starts with.
WINDOW_MARGIN, MAX_INITIAL_MARGIN = 4, 100
# The most lags of a response from which a jitter starts.
MAX_JITTER_LAGS = 16
# The standard deviations of the Gaussian kernels that filter out an input's own noise.
KERNEL_STDS = (2, 6, 18)


def initialize_drift(base: Fit, window: range, step_probability: float) -> Model:
    """Reinterpret the impulse response of `base` as the distribution of a drift."""
    response = base.model.impulse_response
    lags = find_central_lags(response.weights, response.window.start, 0.1)
    # A delay that depends on a speed can halve or double.
    margin = WINDOW_MARGIN + 2 + min(abs(round(response.lag_mean)), MAX_INITIAL_MARGIN)
    lags = clip_hmm_window(
        lags.start - margin, lags[:MAX_INITIAL_MARGIN].stop + margin, window
    )
    std = max(min(response.lag_std, len(lags)), len(lags) / 4)
    mean = float(np.clip(response.lag_mean, lags[0], lags[-1]))
    hmm = LagHMM(lags, mean, std, step_probability, MAX_JUMP_PROBABILITY)
    return replace(base.model, impulse_response=ImpulseResponse(0), lag_hmm=hmm)


def _create_wiener_filter(n_observations: int) -> ImpulseResponse:
    """Return a low-pass filter without delay, for an input that has its own noise."""
    response = ImpulseResponse(0)
    for std in (std for std in KERNEL_STDS if 20 * std < n_observations):
        kernel = ImpulseResponse(0, gaussian_std=std)
        response = response.add_basis_functions(
            kernel.window.start, kernel.weights[None]
        )
    return response.replace_params(response.params + 1 / (len(KERNEL_STDS) + 1))


def list_drift_starts(base: Fit, window: range) -> list[Model]:
    """Return drifts of a pure delay, of a first-order lag, and of a noisy input."""
    model = initialize_drift(base, window, INITIAL_STEP_PROBABILITY)
    response, is_misspecified = (
        base.model.impulse_response,
        model.noise.suggests_misspecification,
    )
    filters = [model.impulse_response]
    if is_misspecified or not response.is_pure_delay:
        filters.append(ImpulseResponse(0, max(response.lag_std / 2, 1), 0.3, True))
    if is_misspecified:
        filters.append(_create_wiener_filter(len(base.y)))
    return [replace(model, impulse_response=each) for each in filters]


def initialize_jitter(base: Fit, window: range) -> Model | None:
    """Reinterpret the impulse response of `base` as the distribution of a jitter.

    A jitter adds the variance between its lags to the residual, which bounds that.
    """
    response, weight = base.model.impulse_response, base.observations.weight
    # A long tail is more probably a level's. The window grows later, if it must.
    lags = find_central_lags(response.weights, response.window.start, 0.02)
    lags = lags[:MAX_JITTER_LAGS]
    probabilities = np.abs(response.weights) * (np.array(response.window) <= lags[-1])
    fraction = probabilities.sum() / np.abs(response.weights).sum()
    probabilities /= probabilities.sum()
    mean, squares = (base.convolve(base.points**k, probabilities) for k in (1, 2))
    between = fraction**2 * float(np.average(squares - mean**2, weights=weight))
    total = float(np.average(base.compute_residual() ** 2, weights=weight))
    # Around a pure delay, a jitter shows as noise that is not normal, or not AR(1).
    noise = base.model.noise
    is_simple = noise.n_params == len(noise.partial_autocorrelations) < 2
    if between > 4 * total or (response.is_pure_delay and is_simple):
        return None
    lags = clip_hmm_window(
        lags.start - WINDOW_MARGIN, lags.stop + WINDOW_MARGIN, window
    )
    center, std = compute_lag_moments(probabilities, np.array(response.window))
    transitions = INITIAL_STEP_PROBABILITY, INITIAL_RESET_PROBABILITY
    hmm = LagHMM(lags, center, math.hypot(std, 1), *transitions, is_jitter=True)
    noise = NoiseModel(max(total - between, total / 4) + 1e-10)
    model = replace(base.model.select_shared_components(), lag_hmm=hmm, noise=noise)
    return _scale_gain(base, model, fraction)


def _scale_gain(base: Fit, model: Model, factor: float) -> Model:
    """Return `model` with the slopes of the group of `base` scaled, if it has any."""
    params = model.params.copy()
    if base.problem.response.additive:
        params[base.problem.columns] *= factor
    return replace(model, params=params)


def match_variance(base: Fit, model: Model) -> list[Model]:
    """Return `model` with the gains under which its signal has the variance of `y`.

    A lag that varies only reorders the signal, while its average attenuates that.
    """
    if not base.problem.response.additive or model.noise.suggests_misspecification:
        return []
    points = base.lattice.filter_at_observations(
        base.points, base.model.window[0], np.ones(1)
    )
    ratio = base.whitened_y.var() / (base.whiten(points).var() + 1e-300)
    # A faint average may also have the wrong sign. Heavy tails may be misplaced bursts.
    signs = [1, -1] if ratio > 4 else [1] * base.model.noise.student_t
    return [_scale_gain(base, model, sign * np.sqrt(ratio)) for sign in signs]

"""Stepwise selection of the window, the lag spacing and the filter of a varying lag."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from sklearn_tsot._lsot.estimation.components import (
    Proposal,
    list_nuisance_proposals,
    propose_distribution,
    propose_state,
    prune_states,
    select_stepwise,
)
from sklearn_tsot._lsot.estimation.gauss_newton import Fit
from sklearn_tsot._lsot.estimation.lag_starts import WINDOW_MARGIN
from sklearn_tsot._lsot.estimation.settings import Settings
from sklearn_tsot._lsot.model.lag_hmm import (
    MAX_LAGS,
    MAX_STEP_PROBABILITY,
    clip_hmm_window,
)
from sklearn_tsot._lsot.model.likelihood import Model
from sklearn_tsot._lsot.model.transfer_function import ImpulseResponse

# An HMM's window grows if this fraction of the lags is at its end.
MAX_EDGE_PROBABILITY = 0.005
MAX_SUBSTEPS = 4
MAX_PAIRWISE_LAGS = 64


def find_required_window(fit: Fit, limits: range) -> range:
    """Return the HMM's window, widened where the lag is at its end, or else trimmed."""
    hmm, probabilities = fit.hmm_and_posterior[0], fit.lag_probabilities
    threshold = min(10 * MAX_EDGE_PROBABILITY / len(fit.y), probabilities.max())
    old, used = hmm.window, hmm.lags[probabilities >= threshold]
    start = max(old.start, math.floor(used[0]) - WINDOW_MARGIN)
    stop = min(old.stop, math.ceil(used[-1]) + WINDOW_MARGIN + 1)
    edge, growth = hmm.n_substeps + 1, len(old) // 2 + 2
    if probabilities[:edge].sum() > MAX_EDGE_PROBABILITY:
        start = old.start - growth
    if probabilities[-edge:].sum() > MAX_EDGE_PROBABILITY:
        stop = old.stop + growth
    lags = clip_hmm_window(start, stop, limits)
    if hmm.pairwise and len(lags) * hmm.n_substeps > MAX_PAIRWISE_LAGS:
        return old
    is_inside = old.start <= lags.start and lags.stop <= old.stop
    return old if is_inside and len(lags) > 0.8 * len(old) else lags


def propose_window(limits: range, fit: Fit) -> Model | None:
    hmm = replace(fit.hmm_and_posterior[0], window=find_required_window(fit, limits))
    return None if hmm == fit.model.lag_hmm else replace(fit.model, lag_hmm=hmm)


def _propose_substeps(fit: Fit) -> Model | None:
    """Propose to halve the spacing of the lags, if that alone lowers the deviance."""
    hmm = fit.hmm_and_posterior[0]
    n_substeps = 2 * hmm.n_substeps
    limits = (2, MAX_PAIRWISE_LAGS) if hmm.pairwise else (MAX_SUBSTEPS, MAX_LAGS)
    if n_substeps > limits[0] or len(hmm.window) * n_substeps > limits[1]:
        return None
    probability = min(2 * hmm.step_probability, MAX_STEP_PROBABILITY)
    hmm = replace(hmm, n_substeps=n_substeps, step_probability=probability)
    model = replace(fit.model, lag_hmm=hmm)
    return model if Fit(fit.problem, model).deviance < fit.deviance else None


def _propose_filter(fit: Fit) -> Model | None:
    """Propose a narrow filter in place of a pure delay."""
    if (
        not fit.model.impulse_response.is_pure_delay
        or fit.hmm_and_posterior[0].pairwise
    ):
        return None
    # Much nearer to a pure delay, the weights have no slope in the time constant.
    return replace(fit.model, impulse_response=ImpulseResponse(0, 0.35, 0.1, True))


def _propose_pairwise(fit: Fit) -> Model | None:
    """Propose AR(1) noise under a jitter, if the residuals or the lags persist."""
    hmm, noise = fit.hmm_and_posterior[0], fit.model.noise
    # A pairwise HMM has no leave-one-out posterior, which other groups would need.
    is_alone = fit.problem.offset_variance is None
    if hmm.pairwise or not is_alone or len(hmm.lags) > MAX_PAIRWISE_LAGS:
        return None
    residual = fit.compute_residual() * np.sqrt(fit.weight)
    rho = residual[1:] @ residual[:-1] / (residual @ residual + 1e-300)
    penalty = 2 * fit.observations.bic_penalty / fit.observations.effective_size
    if rho**2 < max(penalty, 1e-3) and hmm.reset_probability > 0.8:
        return None
    # The lags have absorbed part of the autocorrelation.
    rho = float(np.clip(1.5 * rho + 2 * (1 - hmm.reset_probability), -0.8, 0.8))
    variance = noise.marginal_variance * (1 - rho**2)
    noise = replace(noise, partial_autocorrelations=(rho,), variance=variance)
    hmm = replace(hmm, pairwise=True, reset_probability=1.0)
    return replace(fit.model, noise=noise, lag_hmm=hmm)


def refine_fit(fit: Fit, settings: Settings) -> Fit:
    """Select the components of a fit whose lag varies."""
    proposals: list[Proposal] = [
        partial(propose_window, settings.window),
        _propose_filter,
        partial(propose_state, "initial_condition"),
        partial(propose_state, "gain"),
        _propose_substeps,
        *list_nuisance_proposals(settings),
    ]
    return prune_states(select_stepwise(fit, proposals, settings), settings)


def refine_jitter(fit: Fit, settings: Settings) -> Fit:
    """Select the noise of a jitter, which starts as white and normal."""
    proposals: list[Proposal] = [
        _propose_pairwise,
        partial(propose_window, settings.window),
    ]
    return select_stepwise(
        fit, [*proposals, _propose_substeps, propose_distribution], settings
    )

"""Stepwise selection of the noise distribution and the states, by BIC.

A proposal returns a changed model if an inexpensive test favors that, or else None.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle, islice, product

import numpy as np

from sklearn_tsot._lsot.estimation.em import maximize_likelihood
from sklearn_tsot._lsot.estimation.gauss_newton import Fit
from sklearn_tsot._lsot.estimation.m_step import clip_state, update_variance
from sklearn_tsot._lsot.estimation.settings import Settings
from sklearn_tsot._lsot.model.likelihood import Model
from sklearn_tsot._lsot.model.noise import (
    VARIANCE_TIME_CONSTANT,
    compute_deviance_and_moments,
)
from sklearn_tsot._lsot.model.state_space import (
    GaussMarkovState,
    KalmanFilter,
    StateKind,
)

Proposal = Callable[[Fit], Model | None]

MAX_ROUNDS = 4
# The initial variances of a state, relative to the variance of its mean's estimate.
SIGNAL_TO_NOISE_RATIOS = (10, 100, 1e4)
# The initial correlation time of a state, as a fraction of the record.
INITIAL_TIME_FRACTION = 1 / 4
# With a lower second partial autocorrelation, or a higher Kalman gain, a local level
# has too little white noise to differ from AR(1) noise.
MIN_LEVEL_AUTOCORRELATION, LEVEL_GAIN_LIMITS = 0.15, (0.05, 0.7)


def select_stepwise(fit: Fit, proposals: Sequence[Proposal], settings: Settings) -> Fit:
    """Try `proposals` in turn, and accept those that lower the BIC, until none does."""
    n_rejected = 0
    for propose in islice(cycle(proposals), MAX_ROUNDS * len(proposals)):
        n_rejected += 1
        if model := propose(fit):
            trial = maximize_likelihood(fit.problem, model, settings, fit.bic)
            # A model that only reads fewer lags is as good, up to rounding.
            if trial.bic < fit.bic + 0.1:
                fit, n_rejected = trial, 0
            del trial
        if n_rejected == len(proposals):
            break
    return fit


def propose_distribution(fit: Fit) -> Model | None:
    """Propose the best of normal or Student's t noise, homoscedastic or not."""
    noise, observations, moments = fit.model.noise, fit.observations, fit.moments
    errors = np.sqrt(moments.squared_error / (moments.weight + 1e-300))
    ratio, weight = fit.whiten.variance_ratio, observations.weight
    imputation_variance = np.maximum(1 / moments.precision - fit.innovation_variance, 0)
    can_be_local = len(observations) > 4 * VARIANCE_TIME_CONSTANT
    results = []
    for is_local, student_t in product({False, can_be_local}, (False, True)):
        trial = replace(noise, student_t=student_t)
        for n_updates in reversed(range(2 + 2 * student_t)):
            variance = trial.local_variance * ratio
            deviances, new = compute_deviance_and_moments(
                errors, variance + imputation_variance, student_t
            )
            if n_updates:
                squares = new.squared_standardized_error * trial.local_variance
                squares, counts = variance * weight * np.array([squares, new.weight])
                trial = update_variance(trial, squares, counts, is_local, observations)
        bic = weight @ deviances + observations.bic_penalty * trial.n_params
        results.append((bic, trial))
    best = min(results, key=lambda result: result[0])[1]
    is_same = best.n_params == noise.n_params and best.student_t == noise.student_t
    return None if is_same else replace(fit.model, noise=best)


def create_state(
    kind: StateKind, variance: float, n_observations: int
) -> GaussMarkovState:
    """Return a state of this `kind` whose path is 0."""
    is_constant = kind in ("run_intercept", "initial_condition")
    time = np.inf if is_constant else INITIAL_TIME_FRACTION * n_observations
    return clip_state(kind, GaussMarkovState(variance, time, np.zeros(n_observations)))


def propose_state(kind: StateKind, fit: Fit) -> Model | None:
    """Propose to add a state, if the linearized likelihood favors one."""
    model, observations = fit.model, fit.observations
    n_runs = np.count_nonzero(np.diff(observations.run)) + 1
    if kind in model.states or (kind == "run_intercept" and n_runs == 1):
        return None
    design = fit.compute_state_design(kind)
    if kind == "gain":
        # The observations with the least noise are those that the gain affects least.
        point = np.average(fit.average_over_lags(fit.signal), weights=fit.weight)
        model = replace(model, operating_point=float(point))
        design = design - point * fit.whiten.dc_gain
    if not (information := float(fit.weight @ design**2)) > 1e-6:
        return None
    regression, best = fit.regression, None
    residual = regression.y if fit.has_fixed_coefficients else regression.residual
    least = fit.kalman_filter.compute_deviance(residual)
    n_values = 10 if kind in ("local_level", "gain") else n_runs
    for ratio in SIGNAL_TO_NOISE_RATIOS:
        state = create_state(kind, ratio * n_values / information, len(observations))
        states = model.states | {kind: state}
        deviance = fit.build_kalman_filter(states, **{kind: design}).compute_deviance(
            residual
        )
        # Half the penalty allows for the parameters not being optimized yet.
        deviance += state.n_params * observations.bic_penalty / 2
        if deviance < least:
            least, best = deviance, replace(model, states=states)
        elif best:
            break
    return best


def propose_removal(kind: StateKind, fit: Fit) -> Model | None:
    """Propose to remove a state, unless the linearized likelihood needs it clearly."""
    if kind not in fit.model.states:
        return None
    model = fit.model.select_states(*fit.model.states.keys() - {kind})
    residual, n_params = fit.regression.residual, fit.model.states[kind].n_params
    increase = fit.build_kalman_filter(model.states).compute_deviance(residual)
    increase -= fit.kalman_filter.compute_deviance(residual)
    return model if increase < 5 * n_params * fit.observations.bic_penalty else None


def propose_level_for_ar(fit: Fit) -> Model | None:
    """Propose a local level in white noise, in place of the AR model that mimics one.

    That process is predicted by exponential smoothing (Muth, 1960), whose weights are
    all positive. The first of them is the steady-state Kalman gain.
    """
    model, noise, observations = fit.model, fit.model.noise, fit.observations
    pacf = noise.partial_autocorrelations
    if (
        "local_level" in model.states
        or len(pacf) < 2
        or min(pacf[:2]) < MIN_LEVEL_AUTOCORRELATION
    ):
        return None
    gain = float(np.clip(-fit.whiten.stationary_taps[1], *LEVEL_GAIN_LIMITS))
    time = INITIAL_TIME_FRACTION * len(observations)
    state = create_state("local_level", gain**2 * noise.variance * time / 2, len(fit.y))
    weight = fit.weight * fit.whiten.variance_ratio / (1 - gain)
    smoother = KalmanFilter(observations, [state], np.ones((1, len(weight))), weight)
    (path,), _ = smoother.smooth(fit.compute_residual())
    noise = replace(
        noise, variance=noise.variance * (1 - gain), partial_autocorrelations=()
    )
    states = model.states | {"local_level": replace(state, path=path)}
    return replace(model, states=states, noise=noise)


def list_nuisance_proposals(settings: Settings) -> list[Proposal]:
    """Return the proposals for the components that all feature groups share."""
    proposals: list[Proposal] = [
        partial(propose_state, "run_intercept"),
        propose_distribution,
    ]
    if settings.baseline is None:
        proposals += [partial(propose_state, "local_level"), propose_level_for_ar]
    return proposals


def prune_states(fit: Fit, settings: Settings) -> Fit:
    """Remove the states that no longer lower the BIC, other than an imposed level."""
    imposed = ["local_level"] * (settings.baseline is not None)
    kinds = (kind for kind in fit.model.states if kind not in imposed)
    return select_stepwise(fit, [partial(propose_removal, k) for k in kinds], settings)

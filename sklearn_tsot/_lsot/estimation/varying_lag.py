"""The search for a lag that drifts, jumps or jitters, from time-invariant fits."""

from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from sklearn_tsot._lsot.estimation.components import select_stepwise
from sklearn_tsot._lsot.estimation.em import maximize_likelihood
from sklearn_tsot._lsot.estimation.gauss_newton import Fit
from sklearn_tsot._lsot.estimation.lag_refinement import (
    propose_window,
    refine_fit,
    refine_jitter,
)
from sklearn_tsot._lsot.estimation.lag_starts import (
    initialize_jitter,
    list_drift_starts,
    match_variance,
)
from sklearn_tsot._lsot.estimation.lag_validation import (
    N_REFINED_PARAMS,
    average_lags,
    validate_drift,
    validate_jitter,
)
from sklearn_tsot._lsot.estimation.settings import Settings
from sklearn_tsot._lsot.model.lag_hmm import MAX_STEP_PROBABILITY
from sklearn_tsot._lsot.model.likelihood import Model
from sklearn_tsot._lsot.model.problem import Problem

# A lag whose posterior mean varies by less than this, in steps, is time-invariant.
MIN_DRIFT_STD = 0.1
# The deviance per observation that a jitter can still gain from a better noise model.
MAX_WHITENING_GAIN = 2


class _Trial(NamedTuple):
    """A fit without its posterior, which takes memory for each observation and lag."""

    bic: float
    converged: bool
    drift_std: float
    model: Model


def _summarize(fit: Fit) -> _Trial:
    return _Trial(fit.bic, fit.converged, fit.drift_std, fit.model)


def _halve_successively(
    problem: Problem, models: list[Model], settings: Settings, competing_bic: float
) -> Fit:
    """Iterate all `models` briefly, and drop the worse half until one remains.

    See Jamieson and Talwalkar (2016).
    """
    n_iter = 2
    while len(models) > 1:
        brief = settings._replace(max_iter=min(n_iter, settings.max_iter))
        fits = (maximize_likelihood(problem, m, brief, competing_bic) for m in models)
        best, *others = sorted(map(_summarize, fits), key=attrgetter("bic"))
        # A fit that has stopped cannot overtake the best one.
        running = [t.model for t in others[: len(others) // 2] if not t.converged]
        models, n_iter = [best.model, *running], 2 * n_iter
    return maximize_likelihood(problem, models[0], settings, competing_bic)


def _fit_drift(
    bases: list[Fit], start: Model | None, rival: Fit, limit: float, settings: Settings
) -> Fit | None:
    problem, models = rival.problem, []
    if start:
        # After a joint initialization, a drift that does not win at once is abandoned.
        fit = maximize_likelihood(problem, start, settings._replace(max_iter=2))
        if fit.bic > rival.bic:
            return None
        models.append(fit.model)
    for base in bases:
        drifts = list_drift_starts(base, settings.window)
        models += drifts + match_variance(base, drifts[0])
    fit = _halve_successively(problem, models, settings, limit)
    if fit.bic > limit or fit.drift_std < MIN_DRIFT_STD:
        return fit
    return select_stepwise(fit, [partial(propose_window, settings.window)], settings)


def _fit_jitter(bases: list[Fit], limit: float, settings: Settings) -> Fit | None:
    models = []
    for base in bases:
        if model := initialize_jitter(base, settings.window):
            models += [
                model,
                *match_variance(base, replace(model, params=base.model.params))[:1],
            ]
    if not models:
        return None
    fit = _halve_successively(bases[0].problem, models, settings, limit)
    if fit.bic > limit + MAX_WHITENING_GAIN * fit.observations.effective_size:
        return None
    return refine_jitter(fit, settings)


def _is_slow(drift: Fit) -> bool:
    """Return False if `drift` may be a jitter: it steps often, or leaves outliers."""
    probability = drift.hmm_and_posterior[0].step_probability
    return probability < MAX_STEP_PROBABILITY / 2 and not drift.model.noise.student_t


def fit_varying_lag(
    bases: list[Fit],
    start: Model | None,
    rival: Fit,
    rival_bic: float,
    settings: Settings,
) -> tuple[Fit, float] | None:
    """Return the best varying lag and its p-value, or None if `rival` is as good.

    It starts from the first-order fits `bases`, and from any drift `start`.
    """
    first, last = (base.model.impulse_response for base in (bases[0], bases[-1]))
    is_same = (
        abs(first.lag_mean - last.lag_mean) <= min(first.lag_std, last.lag_std) + 1
    )
    bases = bases[-1:] if is_same else bases
    problem, margin = rival.problem, N_REFINED_PARAMS * rival.observations.bic_penalty
    drift = _fit_drift(bases, start, rival, rival_bic + margin, settings)
    trials = [_summarize(drift)] if drift else []
    if not (drift and _is_slow(drift) and drift.bic < rival_bic - margin):
        if drift and drift.bic < rival_bic:
            bases = [average_lags(drift, settings.window)]
        else:
            model = replace(
                bases[0].model, impulse_response=rival.model.impulse_response
            )
            bases = [Fit(problem, model), *bases]
        del drift
        if jitter := _fit_jitter(bases, rival_bic + margin, settings):
            trials.append(_summarize(jitter))
        del jitter
    limit = min([rival_bic, *(trial.bic for trial in trials)]) + margin
    fits = [
        refine_fit(Fit(problem, trial.model), settings)
        for trial in trials
        if trial.bic < limit and trial.drift_std > MIN_DRIFT_STD
    ]
    for fit in sorted(fits, key=attrgetter("bic")):
        test = validate_jitter if fit.hmm_and_posterior[0].is_jitter else validate_drift
        if (p_value := test(fit, rival, rival_bic, settings)) is not None:
            return fit, p_value
    return None

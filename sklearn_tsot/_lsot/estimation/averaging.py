"""The final time-invariant estimate: one validated model, or an average of many.

Maximum likelihood is efficient if the model is true. Otherwise it favors the high
frequencies, and can miss the steady-state gain by far. The average then combines three
estimators, which weight the frequencies differently.
"""

from dataclasses import replace
from typing import NamedTuple, get_args

import numpy as np
from scipy.special import softmax
from scipy.stats import jarque_bera

from sklearn_tsot._lsot.estimation.covariance import (
    compute_covariance,
    differentiate_weights,
)
from sklearn_tsot._lsot.estimation.order_selection import (
    OrderSearch,
    replace_orders,
    reset_dead_times,
)
from sklearn_tsot._lsot.estimation.rational import (
    SLOW_FRACTION,
    Candidate,
    Method,
    Structure,
    compute_output_error_reduction,
    find_default_lag,
)
from sklearn_tsot._lsot.model.baseline import Baseline
from sklearn_tsot._utils.typing import FloatArray

# A model can be validated if its poles and the taps of a signal are at most this many.
MAX_VALIDATED_ORDER = 4
NORMALITY_LEVEL = 0.01  # of the Jarque-Bera test
# The numbers of poles and of taps per signal of the averaged models.
AVERAGED_ORDERS = ((0, 1), (1, 1), (1, 2), (2, 2), (4, 5), (8, 9))
# In the weights of an average, the likelihood counts as at most this many observations
# (Grünwald and van Ommen, 2017). Real pairs are predicted as well from 100 to 1000.
TEMPERED_SIZE = 300
# The best fits of each method that are also fitted without a trend.
N_REFITTED = 2
MIN_WEIGHT = 0.01


class Estimate(NamedTuple):
    """A time-invariant model. Responses start at the first lag of the window."""

    weights: FloatArray  # (n_signals, n_lags): the impulse responses
    step_response_std: FloatArray  # of the same shape
    lag_mean_std: FloatArray  # (n_signals,)
    slopes: FloatArray  # of the static regressors
    slope_std: FloatArray
    baseline: Baseline
    is_validated: bool


def _is_validated(search: OrderSearch) -> bool:
    """Return whether the best fit has a low order, and passes Hausman's test.

    If the model is true, least squares lowers its output error only by chance.
    """
    best, structure = search.best, search.best.structure
    n_taps = max((term.n_taps for term in structure.terms), default=0)
    if structure.n_poles + n_taps > MAX_VALIDATED_ORDER:
        return False
    # Under feedback, least squares is not consistent.
    if not best.noise_whitener.order or search.has_feedback:
        return True
    # On a short record, the tests have little power.
    is_long = best.problem.effective_size >= TEMPERED_SIZE
    if structure.n_poles and not is_long:
        return False
    # Innovations that are not normal already speak against the model.
    is_normal = is_long and jarque_bera(best.innovations).pvalue > NORMALITY_LEVEL
    reduction = compute_output_error_reduction(best, search.fit_output_error())
    return reduction < (1 + is_normal) * best.problem.observations.bic_penalty


def _compute_tempered_bic(fit: Candidate) -> float:
    """Return the deviance of a fit's weight within its method."""
    size, n_params = fit.problem.effective_size, fit.n_params
    # Hurvich and Tsai's correction for small samples.
    correction = 2 * n_params * (n_params + 1) / max(size - n_params - 1, 1)
    bic = fit.bic + correction - fit.prior_deviance
    return bic / (1 + size / TEMPERED_SIZE) + fit.prior_deviance


def _fit_ensemble(search: OrderSearch) -> dict[Candidate, float]:
    """Return the fits of all orders, by each method, with their weights."""
    base = search.unsimplified.structure
    bases = base, reset_dead_times(base, search.settings.search_window)
    structures = [replace_orders(b, *order) for b in bases for order in AVERAGED_ORDERS]
    structures = [*dict.fromkeys([base, *filter(search.is_feasible, structures)])]
    ensemble: dict[Candidate, float] = {}
    for method in get_args(Method):
        fits = [
            search.fit(structure._replace(method=method), search.best)
            for structure in structures
            if structure.n_poles or method != "arx"
        ]
        # A trend may not continue, so the best fits also count without it.
        if search.settings.baseline is None and "trend" in base.components:
            fits += [
                search.fit(fit.structure.toggle_component("trend"), fit)
                for fit in sorted(fits, key=_compute_tempered_bic)[:N_REFITTED]
            ]
        if fits:
            weights = softmax([-_compute_tempered_bic(fit) / 2 for fit in fits])
            # Bates and Granger (1969) weight forecasts by their inverse squared errors.
            weights /= weights @ [fit.output_error for fit in fits]
            ensemble |= dict(zip(fits, weights, strict=True))
    return ensemble


def _normalize(weights: dict[Candidate, float]) -> dict[Candidate, float]:
    """Return the weights that are not negligible, scaled to sum to 1."""
    threshold = MIN_WEIGHT * max(weights.values())
    total = sum(weight for weight in weights.values() if weight >= threshold)
    return {fit: w / total for fit, w in weights.items() if w >= threshold}


def _pad(values: FloatArray, length: int) -> FloatArray:
    return np.append(values, np.zeros(length - len(values)))


def _get_baseline_params(fit: Candidate) -> FloatArray:
    """Return the trend's slope and the sinusoids' amplitudes, which are 0 if absent."""
    slopes, components = fit.slopes[len(fit.problem.static) :], fit.structure.components
    return slopes if "trend" in components else np.append(0, slopes)


def average_baselines(search: OrderSearch, fits: dict[Candidate, float]) -> Baseline:
    """Return the weighted mean of the baselines and the transients of `fits`."""
    baseline, weights = search.problem.baseline, np.array([*fits.values()])
    seasons, transients = baseline.seasons.copy(), [f.compute_transient() for f in fits]
    params = weights @ [
        _pad(_get_baseline_params(f), 2 * len(seasons) + 1) for f in fits
    ]
    seasons[:, :2] = params[1:].reshape(-1, 2)
    return replace(
        baseline,
        trend=np.trim_zeros(params[:1]),
        seasons=seasons[seasons[:, :2].any(axis=1)],
        transient=weights @ [_pad(t, max(map(len, transients))) for t in transients],
        transient_start=float(search.problem.observations.steps[0]),
    )


def combine_fits(
    search: OrderSearch,
    fits: dict[Candidate, float],
    alternatives: dict[Candidate, float],
    is_validated: bool,
) -> Estimate:
    """Average `fits`. The errors include the spread of `alternatives` about that.

    See Buckland, Burnham and Augustin (1997).
    """
    problem, n_static = search.problem, len(search.problem.static)
    signals = range(len(problem.sample_signals(problem.window.start + 1).points))
    stop = max(
        find_default_lag(problem.window) + 1,
        *(fit.denominator.stop for fit in fits | alternatives),
    )
    lags = np.arange(problem.window.start, min(stop, problem.window.stop))

    def get_weights(fit: Candidate) -> FloatArray:
        rows = [_pad(fit.compute_weights(signal), len(lags)) for signal in signals]
        return np.reshape(rows, (-1, len(lags)))

    weights = np.sum([w * get_weights(fit) for fit, w in fits.items()], axis=0)
    slopes = np.sum([w * fit.slopes[:n_static] for fit, w in fits.items()], axis=0)
    gains = weights.sum(axis=1, keepdims=True) + 1e-300
    lag_gradient = (lags - weights @ lags[:, None] / gains) / gains
    step_variance, lag_variance = np.zeros_like(weights), np.zeros(len(weights))
    slope_variance = np.zeros(n_static)
    for fit, weight in alternatives.items():
        covariance, bias = compute_covariance(fit), get_weights(fit) - weights
        variances = covariance.diagonal()[len(covariance) - len(fit.slopes) :]
        slope_variance += weight * (
            variances[:n_static] + (fit.slopes[:n_static] - slopes) ** 2
        )
        for signal in signals:
            jacobian = differentiate_weights(fit, signal, len(lags))
            steps, mean_lag = jacobian.cumsum(axis=1), jacobian @ lag_gradient[signal]
            variance = (covariance @ steps * steps).sum(axis=0)
            step_variance[signal] += weight * (variance + bias[signal].cumsum() ** 2)
            lag_variance[signal] += weight * (
                mean_lag @ covariance @ mean_lag
                + (bias[signal] @ lag_gradient[signal]) ** 2
            )
    return Estimate(
        weights,
        np.sqrt(np.abs(step_variance)),
        np.sqrt(np.abs(lag_variance)),
        slopes,
        np.sqrt(np.abs(slope_variance)),
        average_baselines(search, fits),
        is_validated,
    )


def _list_signals(structure: Structure) -> set[tuple[int, bool]]:
    return {(term.signal, term.has_poles) for term in structure.terms}


def estimate_time_invariant(search: OrderSearch) -> Estimate:
    """Return the best fit of `search` if it is validated, and else an average."""
    best = search.best
    if not _is_validated(search):
        fits = _normalize(_fit_ensemble(search))
        estimate = combine_fits(search, fits, fits, is_validated=False)
        # Only prewhitening gives an unrelated signal a slope that is not spurious.
        single = combine_fits(search, {best: 1.0}, {best: 1.0}, is_validated=False)
        for signal in np.flatnonzero(~estimate.weights.any(axis=1)):
            lag = find_default_lag(search.problem.window) - search.problem.window.start
            estimate.weights[signal, lag] = single.weights[signal].sum()
            estimate.step_response_std[signal, lag:] = single.step_response_std[
                signal, -1
            ]
        return estimate
    # A response that is too faint to be selected may still hold part of the gain.
    max_time_constant = max(
        2 * best.denominator.time_constant, SLOW_FRACTION * best.problem.span
    )
    alternatives = [
        fit
        for structure, fit in search.candidates.items()
        if structure.method == "box_jenkins"
        and structure.components == best.structure.components
        and fit.n_params <= best.n_params + 1
        and fit.denominator.time_constant <= max_time_constant
        and _list_signals(structure) == _list_signals(best.structure)
    ]
    # The weights use Hannan and Quinn's penalty, which is milder than the BIC's.
    penalty = best.problem.observations.bic_penalty
    excess = penalty - 2 * max(np.log(penalty), 1)
    weights = softmax([(excess * fit.n_params - fit.bic) / 2 for fit in alternatives])
    spread = _normalize(dict(zip(alternatives, weights, strict=True)))
    return combine_fits(search, {best: 1.0}, spread, is_validated=True)

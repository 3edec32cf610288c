"""Tests of "no relation" between signals and `y`.

Granger's test has power against any response within a few steps. Any dead time is
covered by a Bayes factor: the larger of the selected model's and a robust scan's. The
two tests are combined by Bonferroni's correction.
"""

from dataclasses import replace

import numpy as np
from scipy.special import fdtrc

from sklearn_tsot._lsot.estimation.lag_scan import compute_scan_evidence
from sklearn_tsot._lsot.estimation.linear import (
    compute_variance_inflation,
    solve_least_squares,
)
from sklearn_tsot._lsot.estimation.order_selection import OrderSearch
from sklearn_tsot._lsot.estimation.rational import (
    TRENDS,
    Candidate,
    Structure,
    find_default_lag,
    fit_structure,
)
from sklearn_tsot._lsot.estimation.seasons import add_seasons, is_periodic_signal
from sklearn_tsot._utils.typing import FloatArray

# The numbers of lags in Granger's test.
GRANGER_WIDTHS = (1, 2, 4, 8)


def _compute_granger_p_value(null: Candidate, lagged: FloatArray) -> float:
    """Return the p-value of "`lagged` does not help to predict the residual of `null`".

    `lagged` has the shape (n_lags, n_signals, n_observations). Each width has an F test
    (Granger, 1969), corrected for errors that are heteroscedastic or not white.
    """
    problem, residual = null.problem, null.residual
    # With one more term, the noise may also have the poles of the response.
    order = min(null.noise_whitener.order + 1, problem.observations.max_ar_order)
    past = [np.roll(residual, lag) for lag in range(1, order + 1)]
    rows = np.vstack([*past, null.build_design(), *lagged, residual])
    rows = problem.standardize(rows, problem.no_whitening, null.structure)
    rows = rows[:, problem.observations.n_consecutive >= order]
    n_null, y = len(rows) - 1 - lagged[..., 0].size, rows[-1]

    def regress(n_regressors: int) -> FloatArray:
        design = rows[:n_regressors]
        return y - solve_least_squares(np.vstack([design, y])) @ design

    null_errors, p_values = regress(n_null), [1.0]
    for width in GRANGER_WIDTHS:
        n_tested = lagged[:width, :, 0].size
        n_free = min(len(y), problem.effective_size) - n_null - n_tested
        if n_free > 0:
            errors = regress(n_null + n_tested)
            effect = null_errors - errors
            ratio = effect @ effect / (errors @ errors + 1e-14) * n_free / n_tested
            ratio /= compute_variance_inflation(effect, errors)
            p_values.append(float(fdtrc(n_tested, n_free, ratio)))
    return min(p_values) * len(GRANGER_WIDTHS)


def _compute_p_value(
    null: Candidate,
    fit: Candidate,
    signals: list[int],
    window: range,
    penalty: float = 0.0,
) -> float:
    """Return the p-value of `null`, which lacks `signals`, against `fit`.

    `penalty` is the BIC's for any parameters within the signals.
    """
    lags = np.array(range(find_default_lag(window), window.stop)[: GRANGER_WIDTHS[-1]])
    points, _, index = null.problem.sample_signals(lags[-1] + 1)
    lagged = points[signals][:, index - lags[:, None]].swapaxes(0, 1)
    prior = fit.prior_deviance - null.prior_deviance
    # The error of a frequency falls as n**-1.5, so it counts as three parameters in a
    # Bayes factor (Djuric, 1996), where the BIC has counted one.
    n_frequencies = null.n_frequencies - fit.n_frequencies
    reduction = null.bic - fit.bic + prior
    reduction += 2 * n_frequencies * null.problem.observations.bic_penalty
    effect = null.innovations - fit.innovations
    reduction /= compute_variance_inflation(effect, fit.innovations)
    # By Markov's inequality, the inverse of a Bayes factor is a p-value.
    evidence = max(reduction - prior, compute_scan_evidence(null, signals, window))
    log_p = min(-evidence / 2, np.log(_compute_granger_p_value(null, lagged) + 1e-300))
    return float(np.exp(min(np.log(2) + log_p + penalty / 2, 0)))


def _fit_null(search: OrderSearch) -> Candidate:
    """Return the best model without signals. An automatic trend may be curved."""
    baseline, problem = search.settings.baseline, search.problem
    components = search.best.structure.components - {"season", "initial_state"}
    structure = Structure((), 0, "box_jenkins", components)
    empty = replace(problem.baseline, seasons=np.zeros((0, 3)))
    problem = replace(problem, baseline=empty)
    # The degree must grow slowly with the record, or it could fit any smooth effect.
    max_degree = problem.effective_size ** (1 / 4) * (baseline is None)
    names = [name for name, degree in TRENDS.items() if degree <= max_degree]
    fits = (
        fit_structure(problem, structure.add_components(*names[:stop]))
        for stop in range(len(names) + 1)
    )
    null = min(fits, key=lambda fit: fit.bic)
    if baseline is not None and "season" not in baseline:
        return null
    seasonal = add_seasons(null, required=baseline is not None)
    if "season" in search.best.structure.components:
        other = fit_structure(search.problem, null.structure.add_components("season"))
        seasonal = min(seasonal, other, key=lambda fit: fit.bic)
    return null if is_periodic_signal(seasonal.problem) else seasonal


def compute_joint_p_value(search: OrderSearch, penalty: float) -> float:
    """Return the p-value of "no signal affects `y`", given the signals' BIC penalty."""
    best = search.best
    if not best.structure.signals:
        return 1.0
    null = _fit_null(search)
    # The signals must not win by standing in for the null model's trend.
    if trends := null.structure.components & TRENDS.keys() - best.structure.components:
        structure = best.structure.add_components(*trends)
        best = fit_structure(best.problem, structure, best.denominator.polynomial)
    window = search.settings.search_window
    return _compute_p_value(null, best, best.structure.signals, window, penalty)


def _test_signal(search: OrderSearch, signal: int) -> float:
    """Return the p-value of one signal, given the others."""
    fit = search.unsimplified
    others = (term for term in fit.structure.terms if term.signal != signal)
    null = search.fit(fit.structure.replace_terms(others), fit)
    return _compute_p_value(null, fit, [signal], search.settings.search_window)


def eliminate_signals(
    search: OrderSearch, joint_p_value: float, has_other_signals: bool
) -> dict[int, float]:
    """Return each signal's p-value given the others, and remove the insignificant.

    The elimination is backward, so that collinear signals do not all excuse each other.
    """
    signals, alpha = search.best.structure.signals, search.settings.alpha
    p_values = dict.fromkeys(signals, joint_p_value)
    n_remaining = len(signals) + has_other_signals
    if joint_p_value > alpha or n_remaining < 2:
        return p_values
    initial = {signal: _test_signal(search, signal) for signal in signals}
    for signal in sorted(signals, key=initial.__getitem__, reverse=True):
        p_value = initial[signal]
        if p_value > alpha:
            p_value = _test_signal(search, signal) if n_remaining > 1 else 0.0
        p_values[signal] = max(p_value, joint_p_value)
        if p_value > alpha:
            search.remove_signal(signal)
            n_remaining -= 1
    return p_values

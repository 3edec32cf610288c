"""The choice between one delay for all features, and a delay for each."""

import math
from dataclasses import replace
from functools import cache, partial

from sklearn_tsot._lsot.estimation.backfitting import Group, Solution
from sklearn_tsot._lsot.estimation.gauss_newton import select_best
from sklearn_tsot._lsot.estimation.group_search import GroupSearch
from sklearn_tsot._lsot.estimation.lag_scan import compute_scan_evidence
from sklearn_tsot._lsot.estimation.rational import Structure, fit_structure
from sklearn_tsot._lsot.estimation.settings import Settings
from sklearn_tsot._lsot.estimation.signals import build_linear_problem, fit_interaction
from sklearn_tsot._lsot.estimation.varying_search import search_varying_lags
from sklearn_tsot._lsot.model.problem import RegressionData
from sklearn_tsot._utils.typing import IndexArray


def search_groups(
    data: RegressionData, delayed: IndexArray, delays: str, settings: Settings
) -> GroupSearch:
    """Return the search with "shared" or "per_feature" delays, or the better one."""
    start_search = partial(GroupSearch, data, delayed, settings=settings)
    together = [tuple(delayed.tolist())]
    apart: list[Group] = [(column,) for column in together[0]]
    if len(settings.window) == 1:
        delays = "shared"
    if delays != "auto" or len(delayed) < 2:
        search = start_search(together if delays == "shared" and apart else apart)
        search_varying_lags(search)
        return search

    shared, get_separate = start_search(together), cache(lambda: start_search(apart))
    is_sufficient = shared.is_related and not _has_unexplained_correlation(shared)
    if is_sufficient or (shared.is_related and shared.bic <= get_separate().bic):
        search_varying_lags(shared)
    if is_varying := shared.solution.last.model.lag_hmm is not None:
        is_sufficient = not _has_unexplained_correlation(shared)
    elif not is_sufficient or shared.orders.best.noise_whitener.order:
        # Only in white noise does the scan reliably show what a shared delay omits.
        is_sufficient = shared.is_related and shared.bic <= get_separate().bic
    if is_sufficient:
        return shared
    search_varying_lags(separate := get_separate())
    if not is_varying:
        return separate
    if not data.response.additive:
        _fit_interactions(separate.solution)
    return min(shared, separate, key=lambda search: search.solution.bic)


def _has_unexplained_correlation(search: GroupSearch) -> bool:
    """Return whether the residual still depends on any one delayed feature."""
    solution, lags = search.solution, search.settings.search_window
    if not solution.data.response.additive:
        return True
    problem = build_linear_problem(solution, [(j,) for j in solution.delayed])
    problem = replace(problem, y=problem.y - solution.last.baseline)
    null = fit_structure(problem, Structure((), 0, "box_jenkins"))
    evidence = compute_scan_evidence(null, range(len(solution.delayed)), lags)
    return evidence > -2 * math.log(search.settings.alpha)


def _fit_interactions(solution: Solution) -> None:
    """Let the time-invariant features of a curve act through the others."""
    for group, fit in [*solution.fits.items()]:
        if not fit.model.is_time_varying:
            fits = solution.evaluate_group(group), fit_interaction(solution, group)
            solution.store_fit(select_best(*fits))
    solution.backfit(solution.settings)

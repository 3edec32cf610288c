"""Estimation of the exponent by which a measured speed scales time."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize, minimize_scalar

from sklearn_tsot._lsot.estimation.backfitting import Group, Solution
from sklearn_tsot._lsot.estimation.group_search import GroupSearch
from sklearn_tsot._lsot.estimation.linear import compute_bartlett_factor
from sklearn_tsot._lsot.estimation.order_selection import OrderSearch
from sklearn_tsot._lsot.estimation.partition_search import search_groups
from sklearn_tsot._lsot.estimation.rational import (
    Candidate,
    Structure,
    Term,
    fit_structure,
)
from sklearn_tsot._lsot.estimation.settings import Settings
from sklearn_tsot._lsot.estimation.signals import (
    build_linear_problem,
    initialize_params,
)
from sklearn_tsot._lsot.model.lattice import N_PHASES
from sklearn_tsot._lsot.model.problem import RegressionData
from sklearn_tsot._utils.typing import IndexArray

# The initial exponents lie this far apart: an open channel has 0.4, and a full pipe 1.
EXPONENT_SPACING = 1 / 3
EXPONENT_TOLERANCE = 5e-3
MIN_EXPONENT = 0.02


class TimeScaling(NamedTuple):
    """Scaled time advances by ``factor * (speed / typical speed)**exponent``."""

    exponent: float = 0.0
    factor: float = 1.0


DataFactory = Callable[[TimeScaling], RegressionData]


def _estimate_time_scaling(
    build_data: DataFactory, delayed: IndexArray, settings: Settings
) -> TimeScaling:
    """Return the scaling under which a time-invariant response has the least error."""
    data = build_data(TimeScaling())
    groups: list[Group] = [tuple(delayed)]
    if data.response.additive:
        groups = [(column,) for column in delayed]

    def search_dead_times(exponent: float) -> tuple[Candidate, Solution]:
        solution = Solution(build_data(TimeScaling(exponent)), delayed, settings)
        initialize_params(solution, groups)
        search = OrderSearch(build_linear_problem(solution, groups), settings)
        search.select_components()
        fits = []
        for start in search.first_order:
            # Taps on both sides of the dead time interpolate between lags.
            terms = (
                t._replace(
                    dead_time=max(t.dead_time - 1, settings.window.start), n_taps=4
                )
                for t in start.structure.terms
            )
            structure = search.best.structure._replace(
                terms=tuple(terms), n_poles=1, method="output_error"
            )
            fits.append(
                search.fit(
                    structure if search.is_feasible(structure) else start.structure,
                    start,
                )
            )
        fit = min(fits, key=lambda fit: fit.deviance)
        return fit, solution

    trials = {
        k * EXPONENT_SPACING: search_dead_times(k * EXPONENT_SPACING) for k in range(4)
    }
    unscaled = trials.pop(0)[0]
    initial = min(trials, key=lambda exponent: trials[exponent][0].output_error)
    start, solution = trials[initial]

    def refit(scaling: TimeScaling, structure: Structure) -> Candidate:
        solution.data = build_data(scaling)
        # Coarser times would make the deviance too rough for a line search.
        new = build_linear_problem(solution, groups, N_PHASES)
        problem = replace(
            start.problem, times=new.times, sample_signals=new.sample_signals
        )
        return fit_structure(problem, structure, start.denominator.polynomial)

    result = minimize_scalar(
        lambda exponent: refit(TimeScaling(exponent), start.structure).deviance,
        bounds=(
            max(initial - EXPONENT_SPACING, MIN_EXPONENT),
            initial + EXPONENT_SPACING,
        ),
        options={"xatol": EXPONENT_TOLERANCE},
    )
    best = refit(scaling := TimeScaling(float(result.x)), start.structure)
    reduction = np.log(unscaled.output_error / best.output_error)
    reduction /= compute_bartlett_factor(
        unscaled.residual - best.residual, best.residual
    )
    if best.problem.effective_size * reduction <= 2 * data.observations.bic_penalty:
        return TimeScaling()

    # At a low speed the input is too rough in scaled time to interpolate between lags.
    # So a pure delay is scaled to an integer.
    weights = best.compute_weights(0)
    lags = settings.window.start + np.arange(len(weights))
    peak = np.abs(lags - lags[np.abs(weights).argmax()]) <= 1
    mean = lags[peak] @ weights[peak] / (weights[peak].sum() + 1e-300)
    if not (lag := round(mean)) or lag not in settings.window:
        return scaling
    terms = Term(0, lag, has_poles=False), *best.structure.terms[1:]
    pure = best.structure.replace_terms(terms)
    params = np.array([scaling.exponent, lag / mean])
    if refit(TimeScaling(*params), pure).output_error > 2 * best.output_error:
        return scaling
    # The initial simplex shifts the delay by about a tenth of a step.
    step = 0.1 / abs(lag)
    simplex = params + step * np.array([[0, 0], [2, 0], [0, 1]])
    result = minimize(
        lambda params: refit(TimeScaling(*params), pure).deviance,
        params,
        method="Nelder-Mead",
        bounds=[(MIN_EXPONENT, None), (params[1] / 2, None)],
        options={"initial_simplex": simplex, "xatol": step / 8, "fatol": np.inf},
    )
    is_better = (
        result.fun < best.deviance + start.n_params * data.observations.bic_penalty
    )
    return TimeScaling(*result.x.tolist()) if is_better else scaling


def search_with_speed(
    build_data: DataFactory, delayed: IndexArray, delays: str, settings: Settings
) -> tuple[GroupSearch, TimeScaling] | None:
    """Return the search on scaled time, or None if the speed explains nothing."""
    if (
        len(settings.window) == 1
        or not (
            scaling := _estimate_time_scaling(build_data, delayed, settings)
        ).exponent
    ):
        return None
    search = search_groups(build_data(scaling), delayed, delays, settings)
    last = search.solution.last
    noise = last.model.noise
    if last.model.lag_hmm and not (noise.ols or noise.is_strongly_autocorrelated):
        # A speed may only happen to change with a delay that drifts.
        unscaled = search_groups(build_data(TimeScaling()), delayed, delays, settings)
        if unscaled.solution.last.bic < last.bic + last.observations.bic_penalty:
            return None
    return search, scaling

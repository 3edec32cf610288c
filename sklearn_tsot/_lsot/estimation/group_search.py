"""The time-invariant model of one partition of the delayed features into groups."""

from dataclasses import replace

import numpy as np

from sklearn_tsot._lsot.estimation.averaging import average_baselines
from sklearn_tsot._lsot.estimation.backfitting import Group, Solution
from sklearn_tsot._lsot.estimation.components import create_state
from sklearn_tsot._lsot.estimation.feedback import has_feedback
from sklearn_tsot._lsot.estimation.gauss_newton import Fit
from sklearn_tsot._lsot.estimation.order_selection import OrderSearch
from sklearn_tsot._lsot.estimation.rational import Candidate, LinearProblem
from sklearn_tsot._lsot.estimation.settings import Settings
from sklearn_tsot._lsot.estimation.signals import (
    build_group_model,
    build_linear_problem,
    initialize_params,
    list_static_columns,
    store_slopes,
)
from sklearn_tsot._lsot.estimation.significance import compute_joint_p_value
from sklearn_tsot._lsot.model.baseline import Baseline
from sklearn_tsot._lsot.model.noise import MIN_VARIANCE, NoiseModel
from sklearn_tsot._lsot.model.problem import RegressionData
from sklearn_tsot._utils.typing import FloatArray, IndexArray


class GroupSearch:
    """The search for the delays of `groups`.

    On construction, `solution` holds the best time-invariant fit. `groups` lists the
    groups that are still time-invariant, in the order of the signals of `orders`.
    """

    def __init__(
        self,
        data: RegressionData,
        delayed: IndexArray,
        groups: list[Group],
        settings: Settings,
    ) -> None:
        self.solution, self.settings = Solution(data, delayed, settings), settings
        initialize_params(self.solution, groups)
        self.search_orders(groups)
        # The parameters within the signals were fitted to the same data.
        n_params = len(
            delayed if data.response.additive else data.response.initial_params
        )
        penalty = max(n_params - len(groups), 0) * data.observations.bic_penalty
        self.bic = self.orders.best.bic + penalty
        self.p_value = compute_joint_p_value(self.orders, penalty)

    @property
    def is_related(self) -> bool:
        """Whether the features are jointly significant."""
        return self.p_value <= self.settings.alpha

    def search_orders(self, groups: list[Group]) -> None:
        """Search time-invariant models of `groups`, given the fits of other groups."""
        solution = self.solution
        for group in groups:
            solution.remove_group(group)
        self.groups, self.signal_params = groups, solution.shared.params
        self.static_columns = list_static_columns(solution, groups)
        self.orders = _start_order_search(
            build_linear_problem(solution, groups), self.settings
        )
        self.orders.select_model()
        best = self.orders.best
        self._store_noise(best)
        weights = {group: best.compute_weights(j) for j, group in enumerate(groups)}
        baseline = average_baselines(self.orders, {best: 1.0})
        self.store_model(weights, best.slopes[: len(best.problem.static)], baseline)

    def _store_noise(self, fit: Candidate) -> None:
        """Put the noise and any run intercepts of `fit` in `solution`."""
        variance, size = fit.innovations.var() + MIN_VARIANCE, len(fit.residual)
        noise = NoiseModel(variance, fit.noise_whitener.partial_autocorrelations)
        states = self.solution.shared.states.copy()
        if "run_intercept" in fit.structure.components:
            path = fit.problem.y - fit.coefficients @ fit.build_design() - fit.residual
            state = create_state("run_intercept", float(np.mean(path**2)), size)
            states.setdefault("run_intercept", replace(state, path=path))
        if "level" in (self.settings.baseline or ()):
            states.setdefault(
                "local_level", create_state("local_level", variance, size)
            )
        self.solution.shared = replace(self.solution.shared, noise=noise, states=states)

    def store_model(
        self, weights: dict[Group, FloatArray], slopes: FloatArray, baseline: Baseline
    ) -> None:
        """Put the groups' impulse responses and the other terms in `solution`."""
        solution = self.solution
        store_slopes(solution, self.static_columns, slopes)
        solution.shared = replace(solution.shared, baseline=baseline)
        for group, group_weights in weights.items():
            model = build_group_model(
                solution, group, group_weights, self.signal_params
            )
            solution.store_fit(Fit(solution.build_problem(group), model))
        if not weights:
            solution.store_fit(solution.evaluate_group(next(iter(solution.fits), ())))


def _start_order_search(problem: LinearProblem, settings: Settings) -> OrderSearch:
    """Return the search, without lag 0 for a delayed process under feedback control.

    A controller responds to `y` within one step, so that lag would fit its inverse.
    """
    search, lags = OrderSearch(problem, settings), settings.search_window
    fit = search.first_order[0]
    is_delayed = min((term.dead_time for term in fit.structure.terms), default=0) > 1
    if lags.start == 0 and is_delayed and has_feedback(fit):
        search = OrderSearch(problem, settings._replace(search_window=lags[1:]))
        search.has_feedback = True
    return search

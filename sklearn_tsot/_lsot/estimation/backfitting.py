"""The fits of all feature groups, each conditional on the others."""

from copy import copy
from dataclasses import replace
from typing import Self

import numpy as np

from sklearn_tsot._lsot.estimation.em import maximize_likelihood
from sklearn_tsot._lsot.estimation.gauss_newton import Fit
from sklearn_tsot._lsot.estimation.rational import find_default_lag
from sklearn_tsot._lsot.estimation.settings import Settings
from sklearn_tsot._lsot.model.baseline import Baseline
from sklearn_tsot._lsot.model.likelihood import Model
from sklearn_tsot._lsot.model.noise import NoiseModel
from sklearn_tsot._lsot.model.problem import Problem, RegressionData
from sklearn_tsot._lsot.model.transfer_function import ImpulseResponse
from sklearn_tsot._utils.typing import FloatArray, IndexArray

Group = tuple[int, ...]

MAX_SWEEPS = 8
# Sweeps stop when the fitted values change by this fraction of the noise variance.
SWEEP_TOLERANCE = 0.01


class Solution:
    """The fit of each feature group, and the components that they share.

    In `aligned`, a group's features have their expected values. What that omits of its
    effect, which is 0 for a linear response of constant gain, is an offset. A feature
    in no group is synchronous, or is at the default lag.
    """

    def __init__(
        self, data: RegressionData, delayed: IndexArray, settings: Settings
    ) -> None:
        self.data, self.delayed, self.settings = data, delayed, settings
        self.fits: dict[Group, Fit] = {}
        self.offsets: dict[Group, FloatArray] = {}
        self.offset_variances: dict[Group, FloatArray] = {}
        self.default_lag = find_default_lag(settings.window)
        values = data.inputs.values[data.observations.rows]
        self.aligned = np.where(
            np.isnan(values), data.response.x_scaling.center, values
        )
        self.remove_group(tuple(delayed.tolist()))
        baseline = Baseline.create_empty(data.observations.steps)
        params = data.response.initial_params
        self.shared = Model(params, ImpulseResponse(0), baseline, NoiseModel())

    def copy(self) -> Self:
        """Return a solution that later changes to this one do not affect."""
        duplicate = copy(self)
        for name in ("fits", "offsets", "offset_variances", "aligned"):
            setattr(duplicate, name, getattr(self, name).copy())
        return duplicate

    @property
    def bic(self) -> float:
        """The BIC, in which each fit counts only the parameters of its own group."""
        fits = self.fits.values()
        n_params = self.shared.n_params + len(self.delayed) + len(fits)
        for model in (fit.model for fit in fits):
            n_params += model.n_params - model.select_shared_components().n_params
        deviance = np.mean([fit.deviance for fit in fits])
        return float(deviance + self.data.observations.bic_penalty * n_params)

    @property
    def noise_variance(self) -> float:
        """The variance of the noise, plus that due to uncertain lags."""
        variances = (variance.mean() for variance in self.offset_variances.values())
        return self.shared.noise.marginal_variance + sum(variances)

    def build_problem(self, group: Group) -> Problem:
        """Return the regression of one group, given all the others."""
        offset = sum(v for other, v in self.offsets.items() if other != group)
        variances = [v for other, v in self.offset_variances.items() if other != group]
        variance = np.sum(variances, axis=0) if variances else None
        columns = np.array(group, dtype=np.intp)
        return Problem(self.data, columns, self.aligned.copy(), offset, variance)

    def build_model(self, group: Group) -> Model:
        """Return a group's own components, with the latest of the shared ones."""
        if not group:
            return self.shared
        own = self.fits[group].model.select_states("gain", "initial_condition")
        return replace(
            self.shared,
            impulse_response=own.impulse_response,
            lag_hmm=own.lag_hmm,
            operating_point=own.operating_point,
            states=self.shared.states | own.states,
        )

    def evaluate_group(self, group: Group) -> Fit:
        """Return the likelihood of a group's current model, given all the others."""
        return Fit(self.build_problem(group), self.build_model(group))

    def store_fit(self, fit: Fit) -> None:
        """Make `fit` that of its group, and update the group's effect on the others.

        A varying lag is inferred at each observation from all the others. Otherwise it
        would absorb what the other groups should explain.
        """
        self.shared, self.last = fit.model.select_shared_components(), fit
        if not (group := tuple(fit.problem.columns.tolist())):
            return
        self.fits[group], model = fit, fit.model
        if len(group) == self.aligned.shape[1]:
            return
        probabilities = fit.posterior and fit.posterior.compute_leave_one_out()
        for column, values in zip(group, fit.lattice_inputs.values, strict=True):
            convolved = fit.convolve(values, model.impulse_response.weights)
            self.aligned[:, column] = fit.average_over_lags(convolved, probabilities)
        signal = fit.average_over_lags(fit.signal, probabilities)
        effect = fit.split_response.evaluate(model.params)[1] + model.operating_point
        effect += fit.gain * (signal - model.operating_point)
        self.offsets[group] = effect - self.data.response.evaluate(
            model.params, self.aligned
        )
        squares = fit.average_over_lags(
            fit.signal**2 + fit.imputation_variance, probabilities
        )
        self.offset_variances[group] = fit.gain**2 * np.maximum(squares - signal**2, 0)

    def remove_group(self, group: Group) -> None:
        """Put the features of `group` at the default lag."""
        for mapping in (self.fits, self.offsets, self.offset_variances):
            mapping.pop(group, None)
        columns, times = (
            np.array(group, dtype=np.intp),
            self.data.times - self.default_lag,
        )
        self.aligned[:, columns] = self.data.inputs.sample_columns(times, columns)[0].T

    def backfit(self, settings: Settings, n_sweeps: int = MAX_SWEEPS) -> None:
        """Maximize the likelihood in each group in turn, until the fit converges."""
        for _ in range(n_sweeps if len(self.fits) > 1 else 1):
            previous = self.compute_fitted_values()
            for group in list(self.fits) or [()]:
                is_fixed = (
                    group in self.fits and self.fits[group].has_fixed_coefficients
                )
                own = settings.fix_coefficients() if is_fixed else settings
                problem, model = self.build_problem(group), self.build_model(group)
                self.store_fit(maximize_likelihood(problem, model, own))
            change = np.mean((self.compute_fitted_values() - previous) ** 2)
            if change < SWEEP_TOLERANCE * self.shared.noise.marginal_variance:
                break

    def compute_fitted_values(self) -> FloatArray:
        """Return the effect of all features, if no one group contains them all."""
        values = self.data.response.evaluate(self.shared.params, self.aligned)
        return values + sum(self.offsets.values())

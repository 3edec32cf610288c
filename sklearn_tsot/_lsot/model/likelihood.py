"""The joint likelihood of all model components, for one feature group."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from sklearn_tsot._kernels import lag as kernel
from sklearn_tsot._lsot.model.baseline import Baseline
from sklearn_tsot._lsot.model.lag_hmm import LagHMM, LagPosterior
from sklearn_tsot._lsot.model.noise import (
    Moments,
    NoiseModel,
    compute_deviance_and_moments,
    get_deviance_constant,
)
from sklearn_tsot._lsot.model.problem import Problem
from sklearn_tsot._lsot.model.state_space import (
    GaussMarkovState,
    KalmanFilter,
    StateKind,
)
from sklearn_tsot._lsot.model.transfer_function import (
    ImpulseResponse,
    find_central_lags,
    find_onset_lag,
)
from sklearn_tsot._lsot.preprocessing.kriging import MAX_KRIGING_DISTANCE
from sklearn_tsot._utils.typing import FloatArray, IndexArray

# The fraction of a parametric mean impulse response that is truncated at each end.
TRUNCATED_FRACTION = 2e-4
# EM converges with over-relaxation factors below 2.
EM_OVER_RELAXATION = 1.8


@dataclass(frozen=True)
class Model:
    """The components of a model, with their parameters.

    The *coefficients* are the parameters in which the fitted values are smooth: those
    of the response function, the impulse response and the baseline, and the operating
    point.
    """

    params: FloatArray  # of the response function
    impulse_response: ImpulseResponse
    baseline: Baseline
    noise: NoiseModel
    lag_hmm: LagHMM | None = None
    states: dict[StateKind, GaussMarkovState] = field(default_factory=dict)
    operating_point: float = 0.0  # the signal value that the gain state does not scale

    @property
    def n_params(self) -> float:
        """The parameter count in the BIC, without `params` and one lag."""
        count = len(self.impulse_response.params)
        count += len(self.baseline.params) + len(self.baseline.seasons)
        count += self.noise.n_params + ("gain" in self.states)
        count += sum(state.n_params for state in self.states.values())
        # The HMM's prior_std counts as 1. Its probabilities usually lie on a bound.
        return count + (1.5 + np.log2(self.lag_hmm.n_substeps) if self.lag_hmm else 0)

    @property
    def is_time_varying(self) -> bool:
        """Whether the lag or the gain varies."""
        return self.lag_hmm is not None or "gain" in self.states

    @property
    def window(self) -> range:
        """The lags at which the model reads the signal."""
        window = self.impulse_response.window
        if self.lag_hmm is None:
            return window
        shifts = self.lag_hmm.window
        return range(window[0] + shifts[0], window[-1] + shifts[-1] + 1)

    @property
    def coefficients(self) -> FloatArray:
        """The coefficients, concatenated."""
        point = [self.operating_point] * ("gain" in self.states)
        blocks = self.params, self.impulse_response.params, self.baseline.params, point
        return np.concatenate(blocks)

    def replace_coefficients(self, coefficients: FloatArray) -> Self:
        """Return a copy with other coefficients."""
        i = len(self.params)
        j = i + len(self.impulse_response.params)
        k = j + len(self.baseline.params)
        return replace(
            self,
            params=coefficients[:i],
            impulse_response=self.impulse_response.replace_params(coefficients[i:j]),
            baseline=self.baseline.replace_params(coefficients[j:k]),
            operating_point=float(coefficients[k:].sum()),
        )

    def select_states(self, *kinds: StateKind) -> Self:
        """Return a copy that has only the states of these `kinds`."""
        states = {kind: state for kind, state in self.states.items() if kind in kinds}
        point = self.operating_point * ("gain" in states)
        return replace(self, states=states, operating_point=point)

    def select_shared_components(self) -> Self:
        """Return what all feature groups share: `params`, baseline, noise, levels."""
        shared = self.select_states("run_intercept", "local_level")
        return replace(shared, impulse_response=ImpulseResponse(0), lag_hmm=None)

    def get_state_path(self, kind: StateKind) -> FloatArray | float:
        """Return a state's value at each observation, or 0 if the model lacks it."""
        return self.states[kind].path if kind in self.states else 0.0


class Likelihood:
    """A model's deviance on a problem, with the quantities that its updates need."""

    def __init__(self, problem: Problem, model: Model) -> None:
        self.problem, self.model = problem, model
        self.observations = observations = problem.observations
        hmm, noise = model.lag_hmm, model.noise
        self.lattice_inputs, self.split_response = problem.sample_inputs(
            model.window, hmm.n_substeps if hmm else 1
        )
        self.lattice = self.lattice_inputs.lattice
        self.whiten = problem.get_whitener(noise.partial_autocorrelations)
        self.points, remainder = self.split_response.evaluate(model.params)
        if "initial_condition" in model.states:
            # The extra entry is for the index -1.
            initial = np.zeros(len(problem.data.inputs.run_starts) + 1)
            initial[observations.run] = model.states["initial_condition"].path
            self.points = self.points + initial[self.lattice_inputs.following_run]
        self.gain = np.exp(model.get_state_path("gain") + np.zeros(len(remainder)))
        self.baseline, self._baseline_jacobian = model.baseline.evaluate(
            observations.steps
        )
        # The partial residual: the signal, the local level and the noise.
        self.y = observations.y - problem.offset - remainder - self.baseline
        self.y -= model.get_state_path("run_intercept")
        self.whitened_y = self.whiten(self.y) - self._compute_whitened_level()
        self.innovation_variance = noise.local_variance * self.whiten.variance_ratio
        variance = self.innovation_variance
        if problem.offset_variance is not None:
            variance = variance + self.whiten.filter_variance(problem.offset_variance)

        weights = model.impulse_response.weights
        self.signal = self.convolve(self.points, weights)
        variances, squares = self._compute_imputation_variance(), weights**2
        if model.impulse_response.fixed_weights is not None:
            # In a long tail, imputation errors overlap into autoregressive noise.
            squares[find_onset_lag(weights, 0) + MAX_KRIGING_DISTANCE :] = 0
        self.imputation_variance = self.convolve(variances, squares)
        self.posterior: LagPosterior | None = None
        evaluate = self._evaluate_time_varying if hmm else self._evaluate_time_invariant
        deviances, self.moments = evaluate(variance)
        self.weight = observations.weight * self.moments.weight + 1e-300
        self.state_designs = {k: self.compute_state_design(k) for k in model.states}
        self.kalman_filter = self.build_kalman_filter(model.states)
        # A Laplace approximation about their MAP paths integrates out the states.
        self.deviance = float(observations.weight @ deviances)
        self.deviance += self.kalman_filter.log_determinant
        for state in model.states.values():
            self.deviance += state.compute_prior_deviance(observations)

    @property
    def hmm_and_posterior(self) -> tuple[LagHMM, LagPosterior]:
        """The lag HMM and its posterior, for a model with a time-varying lag."""
        assert self.model.lag_hmm is not None
        assert self.posterior is not None
        return self.model.lag_hmm, self.posterior

    @property
    def bic(self) -> float:
        """The BIC; infinite if the parameters are outside a curve's domain."""
        bic = self.deviance + self.observations.bic_penalty * self.model.n_params
        return bic if np.isfinite(bic) else np.inf

    def _compute_imputation_variance(self) -> FloatArray:
        """Return the imputation variance of each point, as if errors were independent.

        In a long gap the errors are as autocorrelated as the signal. The variance is
        therefore scaled so that, after filtering, it is at most the filtered signal's.
        """
        imputed, model = self.lattice_inputs.imputed_fraction, self.model
        if self.problem.response.additive:
            squares = model.params[self.problem.columns] ** 2
            variance = squares.sum()
            fraction = squares.dot(imputed) / (variance or 1)
        else:
            fraction = imputed.max(axis=0, initial=0)
            variance = self.points.var(where=fraction <= fraction.min() + 0.01)
        whitened = self.whiten(self.signal[self.anchor] - self.signal.mean())
        precision = 1 / self.innovation_variance
        power_gain = (self.whiten.stationary_taps**2).sum()
        power_gain *= (model.impulse_response.weights**2).sum()
        # The mean absolute deviation estimates the scale of both noise distributions.
        limit = (precision @ np.abs(whitened) / precision.sum()) ** 2 / power_gain
        limit *= 1 if model.noise.student_t else np.pi / 2
        return np.minimum(fraction * max(variance, limit), limit)

    def _compute_whitened_level(self) -> FloatArray:
        model, whiten = self.model, self.whiten
        level = model.get_state_path("local_level") / whiten.stationary_dc_gain
        return whiten.dc_gain * (level + (1 - self.gain) * model.operating_point)

    def _evaluate_time_invariant(
        self, variance: FloatArray
    ) -> tuple[FloatArray, Moments]:
        errors = self.whitened_y - self.gain * self.whitened_signal
        imputation_variance = self.whiten.filter_variance(self.imputation_variance)
        variance = variance + self.gain**2 * imputation_variance
        student_t = self.model.noise.student_t
        return compute_deviance_and_moments(errors, variance, student_t)

    def _evaluate_time_varying(
        self, variance: FloatArray
    ) -> tuple[FloatArray, Moments]:
        hmm, student_t = self.model.lag_hmm, self.model.noise.student_t
        assert hmm is not None
        taps = self.whiten.taps
        if hmm.pairwise and taps.shape[1] == 1:
            taps = np.column_stack([taps, np.zeros_like(taps)])
        innovations = kernel.build.Innovations(
            *(self.signal, self.imputation_variance, self.anchor),
            *(taps, self.whiten.filter_index),
            *(self.whitened_y, self.gain, variance, student_t, len(hmm.lags)),
        )
        posterior = hmm.infer_posterior(
            innovations, len(self.signal), self.observations
        )
        self.posterior = posterior
        deviances = get_deviance_constant(student_t) - 2 * np.log(posterior.likelihood)
        return deviances, posterior.moments

    def convolve(self, points: FloatArray, weights: FloatArray) -> FloatArray:
        """Filter `points` at each observation or, with a lag HMM, at each point."""
        if self.model.lag_hmm is None:
            first_lag = self.model.window[0]
            return self.lattice.filter_at_observations(points, first_lag, weights)
        return self.lattice.filter_at_points(points, weights)

    @cached_property
    def anchor(self) -> IndexArray:
        """The index of each observation's shortest lag in a result of `convolve`."""
        if self.model.lag_hmm is None:
            return np.arange(len(self.y))
        return self.lattice.locate_lag(self.model.window[0])

    @cached_property
    def map_lag_index(self) -> IndexArray:
        """The index of each observation's most probable lag, relative to `anchor`."""
        if self.posterior is None:
            return np.zeros(len(self.y), dtype=np.intp)
        return self.posterior.probabilities.argmax(axis=1)

    def whiten_at_map_lags(self, convolved: FloatArray) -> FloatArray:
        """Whiten a result of `convolve` at each observation's most probable lag."""
        if self.model.lag_hmm is None:
            return self.whiten(convolved)
        if self.model.lag_hmm.pairwise:
            return self.whiten(convolved[..., self.anchor + self.map_lag_index])
        return self.whiten(convolved, self.anchor, self.map_lag_index)

    def average_over_lags(
        self, convolved: FloatArray, probabilities: FloatArray | None = None
    ) -> FloatArray:
        """Average a result of `convolve` under `probabilities`, or the posterior."""
        if self.posterior is None:
            return convolved
        if probabilities is None:
            probabilities = self.posterior.probabilities
        out = np.empty(len(probabilities))
        kernel.build.average_over_lags(convolved, self.anchor, probabilities, out)
        return out

    @cached_property
    def whitened_signal(self) -> FloatArray:
        """The whitened signal at the most probable lags."""
        return self.whiten_at_map_lags(self.signal)

    def compute_mean_weights(self, window: range) -> tuple[int, FloatArray]:
        """Return the first lag and the weights of the mean impulse response."""
        impulse_response, hmm = self.model.impulse_response, self.model.lag_hmm
        start, weights = impulse_response.window.start, impulse_response.weights
        if hmm is not None:
            start += hmm.window.start
            distribution = self.lag_probabilities @ hmm.build_interpolation_matrix()
            weights = np.convolve(weights, distribution)
        # A weight outside `window`, or in a truncated tail, moves to the nearest lag.
        central = range(start, start + len(weights))
        if impulse_response.fixed_weights is None:
            central = find_central_lags(weights, start, TRUNCATED_FRACTION)
        first, last = np.clip([central[0], central[-1]], window[0], window[-1])
        lags = np.clip(start + np.arange(len(weights)), first, last)
        return int(first), np.bincount(lags - first, weights).astype(float)

    @cached_property
    def lag_probabilities(self) -> FloatArray:
        """The marginal distribution of the HMM's lag over the observations."""
        hmm, posterior = self.model.lag_hmm, self.posterior
        if hmm is None or posterior is None:
            return np.ones(1)
        weight = self.observations.weight
        counts, density = weight @ posterior.probabilities, posterior.density
        if hmm.is_jitter:
            # The posterior of an uninformative observation is the normal prior. EM on
            # a nonparametric distribution removes that bias.
            if density is None:
                density = posterior.probabilities / hmm.prior
            for _ in range(10):
                ratio = weight / (density @ counts + 1e-300) @ density
                factor = ratio * counts.sum() / weight.sum()
                counts = counts * factor**EM_OVER_RELAXATION
        return counts / counts.sum()

    def compute_residual(self) -> FloatArray:
        """Return the posterior mean of the noise plus the local level."""
        point = self.model.operating_point
        signal = self.average_over_lags(self.signal)
        return self.y - point - self.gain * (signal - point)

    def compute_lagged_residuals(self, order: int) -> FloatArray:
        """Return the residuals at lags 0 to `order`, as the whitener reads them."""
        hmm, point = self.model.lag_hmm, self.model.operating_point
        residuals = np.zeros((order + 1, len(self.y)))
        for shift, row in enumerate(residuals):
            stop = max(len(row) - shift, 0)
            # Unless pairwise, the filter reads earlier observations at the current lag.
            source = slice(stop) if hmm is None or hmm.pairwise else slice(shift, None)
            signal = self.signal[self.anchor[:stop] + self.map_lag_index[source]]
            row[shift:] = self.y[:stop] - point - self.gain[shift:] * (signal - point)
        return residuals

    def compute_design(self) -> tuple[FloatArray, FloatArray]:
        """Return the whitened Jacobian in the coefficients, at the most probable lags.

        The second result is the contribution of all other lags to the gradient.
        """
        model, impulse_response = self.model, self.model.impulse_response
        of_signal, of_remainder = self.split_response.compute_jacobian(model.params)
        delayed = [self.convolve(row, impulse_response.weights) for row in of_signal]
        for row in impulse_response.compute_jacobian():
            delayed.append(self.convolve(self.points, row))
        n_filter_params, has_gain = len(impulse_response.params), "gain" in model.states
        filter_rows = len(of_remainder) + np.arange(n_filter_params)
        delayed_rows = np.concatenate([self.split_response.signal_params, filter_rows])
        of_filter = np.zeros((n_filter_params, len(self.y)))
        of_point = np.zeros((int(has_gain), len(self.y)))
        design = self.whiten(
            np.concatenate([of_remainder, of_filter, self._baseline_jacobian, of_point])
        )
        if has_gain:
            design[-1] = self.whiten.dc_gain * (1 - self.gain)
        correction = np.zeros(len(design))
        if delayed:
            jacobian = np.array(delayed)
            whitened = self.gain * self.whiten_at_map_lags(jacobian)
            design[delayed_rows] += whitened
            if self.posterior is not None:
                at_map = whitened @ (self.observations.weight * self.moments.error)
                correction[delayed_rows] = jacobian @ self.posterior.gradient - at_map
        return design, correction

    def build_kalman_filter(
        self, states: dict[StateKind, GaussMarkovState], **designs: FloatArray
    ) -> KalmanFilter:
        """Return the filter of `states`, given `designs` for those the model lacks."""
        designs = {**self.state_designs, **designs}
        design = np.reshape([designs[kind] for kind in states], (-1, len(self.y)))
        return KalmanFilter(self.observations, [*states.values()], design, self.weight)

    def compute_state_design(self, kind: StateKind) -> FloatArray:
        """Return the whitened derivative of the fitted values in a state."""
        model, dc_gain = self.model, self.whiten.dc_gain
        if kind == "initial_condition":
            before_run = (self.lattice_inputs.following_run >= 0).astype(float)
            convolved = self.convolve(before_run, model.impulse_response.weights)
            return self.gain * self.whiten_at_map_lags(convolved)
        if kind == "gain":
            return self.gain * (self.whitened_signal - model.operating_point * dc_gain)
        if kind == "local_level":
            return dc_gain / self.whiten.stationary_dc_gain
        return dc_gain

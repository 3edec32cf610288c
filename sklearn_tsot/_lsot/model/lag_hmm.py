"""The hidden Markov model (HMM) of a time-varying lag.

Between two observations the lag stays, steps to an adjacent lag, or is reset to a
random sample from the prior. Steps model drift; resets model jumps and jitter.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import expit, logit, logsumexp, softmax

from sklearn_tsot._kernels import lag as kernel
from sklearn_tsot._lsot.model.noise import Moments
from sklearn_tsot._lsot.model.observations import Observations
from sklearn_tsot._utils.memory import guard_memory
from sklearn_tsot._utils.typing import FloatArray

NARROW_WINDOW_HINT = "Narrow it with min_lag and max_lag, or resample to a longer step."
# No lag or transition has probability 0, so one outlier cannot zero the likelihood.
MIN_PRIOR = 1e-9
MIN_PROBABILITY = 1e-7
# At this value a step up, a step down and no step are equally probable.
MAX_STEP_PROBABILITY = 2 / 3
# A reset can explain any large residual, so resets of a drifting lag must be rare.
MAX_JUMP_PROBABILITY = 1e-5
MIN_PRIOR_STD = 0.1
MAX_LAGS = 1024


def clip_hmm_window(start: int, stop: int, limits: range) -> range:
    """Return ``range(start, stop)`` clipped to `limits`, with 1 to MAX_LAGS lags."""
    start = min(max(start, limits[0]), limits[-1])
    return range(start, max(min(stop, limits.stop), start + 1))[:MAX_LAGS]


class LagPosterior(NamedTuple):
    """The result of the forward-backward algorithm."""

    probabilities: FloatArray  # (n_observations, n_lags)
    density: FloatArray | None  # emission densities of the same shape; None if pairwise
    likelihood: FloatArray  # of each observation, given the earlier ones
    stay_probability: FloatArray  # that the lag did not change before each observation
    reset_probability: FloatArray  # that it was reset there
    moments: Moments
    gradient: FloatArray  # of the log-likelihood with respect to the signal

    def compute_leave_one_out(self) -> FloatArray:
        """Return each observation's lag distribution given all other observations."""
        if self.density is None:
            return self.probabilities
        unnormalized = self.probabilities / self.density
        return unnormalized / unnormalized.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class LagHMM:
    """An HMM whose states are the lags in `window`, spaced ``1 / n_substeps`` apart.

    The prior is a normal distribution truncated to the window. With `is_jitter`, most
    transitions are resets. With `pairwise` too, all are, and the AR(1) noise filter
    reads the previous observation at its own lag, which takes a sum over lag pairs.
    """

    window: range
    prior_mean: float
    prior_std: float
    step_probability: float
    reset_probability: float
    n_substeps: int = 1
    is_jitter: bool = False
    pairwise: bool = False
    per_run: bool = False  # whether the lag is constant within each run

    @cached_property
    def lags(self) -> FloatArray:
        """The lag of each hidden state."""
        n_lags = (len(self.window) - 1) * self.n_substeps + 1
        return self.window[0] + np.arange(n_lags) / self.n_substeps

    @cached_property
    def prior(self) -> FloatArray:
        """The distribution of the initial lag, and of the lag after a reset."""
        squares = ((self.lags - self.prior_mean) / self.prior_std) ** 2
        prior = np.exp((squares.min() - squares) / 2) + MIN_PRIOR
        # The window covers only half of the first and of the last lag's bin.
        prior[[0, -1]] /= 2
        return prior / prior.sum()

    @property
    def params(self) -> FloatArray:
        """The parameter vector, transformed to be unconstrained."""
        probabilities = [self.step_probability, self.reset_probability]
        logits = logit(np.clip(probabilities, MIN_PROBABILITY, 1 - MIN_PROBABILITY))
        std = self.prior_std
        return np.array([self.prior_mean / std, math.log(std), *logits])

    def replace_params(self, params: FloatArray) -> Self:
        """Return a copy with another parameter vector."""
        std = math.exp(min(params[1], math.log(4 * len(self.window))))
        std = max(std, MIN_PRIOR_STD)
        hmm = replace(self, prior_mean=float(params[0] * std), prior_std=std)
        return hmm._replace_probabilities(*expit(params[2:]))

    def _replace_probabilities(self, step: float, reset: float) -> Self:
        if self.pairwise or self.per_run:
            return self
        max_reset = 1 - MIN_PROBABILITY if self.is_jitter else MAX_JUMP_PROBABILITY
        upper = [MAX_STEP_PROBABILITY, max_reset]
        step, reset = np.clip([step, reset], MIN_PROBABILITY, upper).tolist()
        return replace(self, step_probability=step, reset_probability=reset)

    def build_interpolation_matrix(self) -> FloatArray:
        """Return the linear interpolation weights of `lags` on the integer lags."""
        return np.maximum(1 - np.abs(self.lags[:, None] - np.array(self.window)), 0)

    def compute_transition_probabilities(
        self, gaps: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the probabilities of a step and of a reset across each of `gaps`."""
        # Over a long gap the random walk mixes, which is equivalent to a reset.
        step = self.step_probability
        mixing_rate = step / (self.n_substeps * self.prior_std) ** 2 / 2
        unmixed = np.exp(-mixing_rate * (gaps - 1))
        no_reset = (1 - self.reset_probability) ** gaps * unmixed
        return np.minimum(step * gaps, MAX_STEP_PROBABILITY), 1 - no_reset

    def predict_distribution(self, distribution: FloatArray, gap: float) -> FloatArray:
        """Propagate a lag distribution across `gap`, without an observation."""
        predicted, likelihood = np.empty((1, len(distribution))), np.empty(1)
        density = np.ones_like(predicted)
        transitions = self.compute_transition_probabilities(np.array([gap]))
        kernel.build.run_forward(
            density, distribution, self.prior, *transitions, predicted, likelihood
        )
        return predicted[0]

    def infer_posterior(
        self, innovations: Any, n_points: int, observations: Observations
    ) -> LagPosterior:
        """Run the forward-backward algorithm on the kernel's `innovations`."""
        n_observations, n_lags = shape = len(observations), len(self.lags)
        weight, gradient = observations.weight, np.zeros(n_points)
        likelihood, stay, reset = np.ones((3, n_observations))
        moments = np.zeros((len(Moments._fields), n_observations))
        description = f"A window of {n_lags:,} lags on {n_observations:,} rows"
        with guard_memory(16 * math.prod(shape), description, NARROW_WINDOW_HINT):
            probabilities = np.empty(shape)
            density = None if self.pairwise else np.empty(shape)
        if density is None:
            innovations.run_paired_forward(self.prior, probabilities, likelihood)
            innovations.run_paired_backward(
                self.prior, likelihood, weight, probabilities, moments, gradient
            )
        else:
            innovations.compute_densities(density)
            likelihood, stay, reset = self.smooth(density, observations, probabilities)
            innovations.accumulate_moments(probabilities, weight, moments, gradient)
        return LagPosterior(
            probabilities, density, likelihood, stay, reset, Moments(*moments), gradient
        )

    def smooth(
        self, density: FloatArray, observations: Observations, out: FloatArray
    ) -> FloatArray:
        """Write the posterior probabilities for the emission `density` to `out`.

        Return each observation's likelihood, stay probability and reset probability.
        """
        likelihood, stay, reset = result = np.ones((3, len(observations)))
        if self.per_run:
            starts = np.flatnonzero(np.diff(observations.run, prepend=-1))
            lengths = np.diff(starts, append=len(observations))
            log_joint = np.add.reduceat(np.log(density), starts) + np.log(self.prior)
            out[:] = np.repeat(softmax(log_joint, axis=1), lengths, axis=0)
            geometric_mean = np.exp(logsumexp(log_joint, axis=1) / lengths)
            likelihood[:] = np.repeat(geometric_mean, lengths)
            return result
        per_gap = self.compute_transition_probabilities(observations.gaps)
        transitions = self.prior, *(p[observations.gap_index] for p in per_gap)
        kernel.build.run_forward(density, self.prior, *transitions, out, likelihood)
        kernel.build.run_backward(density, *transitions, likelihood, out, stay, reset)
        return result

    def update_params(
        self,
        posterior: LagPosterior,
        observations: Observations,
        max_std: float = math.inf,
    ) -> Self:
        """Return the HMM after the M-step of EM, with `prior_std` up to `max_std`."""
        counts = observations.weight @ posterior.probabilities
        hmm = self._match_moments(counts / observations.effective_size, max_std)
        weight = observations.weight * (observations.n_consecutive > 0)
        total = weight.sum() + 1e-300
        reset = weight @ posterior.reset_probability / total
        stay = weight @ posterior.stay_probability / (total * (1 - reset) + 1e-300)
        return hmm._replace_probabilities(1 - stay, reset)

    def _match_moments(self, distribution: FloatArray, max_std: float) -> Self:
        """Take Newton steps toward the prior with the moments of `distribution`.

        The steps are in the natural parameters of the truncated normal distribution.
        """
        hmm, mean = self, distribution @ self.lags
        statistics = np.array([self.lags - mean, -((self.lags - mean) ** 2) / 2])
        precision_limits = (
            1 / min(4 * len(self.window), max_std) ** 2,
            1 / MIN_PRIOR_STD**2,
        )
        for _ in range(2):
            prior, precision = hmm.prior, 1 / hmm.prior_std**2
            centered = statistics - (statistics @ prior)[:, None]
            (aa, ab), (_, bb) = (centered * prior) @ centered.T + 1e-4 * np.eye(2)
            a, b = statistics @ (distribution - prior)
            step = (aa * b - ab * a) / (aa * bb - ab * ab)
            bounded = np.clip(precision + step, precision / 4, precision * 4)
            new_precision = float(np.clip(bounded, *precision_limits))
            tilt = (a - ab * (new_precision - precision)) / aa
            tilt = np.clip(tilt, -2 / hmm.prior_std, 2 / hmm.prior_std)
            offset = ((hmm.prior_mean - mean) * precision + tilt) / new_precision
            hmm = replace(
                hmm, prior_mean=float(mean + offset), prior_std=new_precision**-0.5
            )
        return hmm

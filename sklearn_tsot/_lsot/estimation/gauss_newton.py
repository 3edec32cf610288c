"""The likelihood near a model, as a weighted linear regression."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from sklearn_tsot._lsot.estimation.linear import invert_gram
from sklearn_tsot._lsot.model.likelihood import Likelihood
from sklearn_tsot._utils.typing import FloatArray


class Regression:
    """The innovations regressed on their derivatives and on the states.

    It has the likelihood's gradient, so its solution is a Gauss-Newton step.
    """

    def __init__(self, likelihood: Likelihood) -> None:
        moments, kalman_filter = likelihood.moments, likelihood.kalman_filter
        self.y = moments.error / (moments.weight + 1e-300)
        self.design, correction = likelihood.compute_design()
        if correction.any():
            gram = (self.design * likelihood.weight) @ self.design.T
            self.y = self.y + invert_gram(gram) @ correction @ self.design
        for kind, state in likelihood.model.states.items():
            self.y = self.y + likelihood.state_designs[kind] * state.path
        white_design, white_y = kalman_filter(self.design), kalman_filter(self.y)
        self.gram, self.moments = white_design @ white_design.T, white_design @ white_y
        self.inverse = invert_gram(self.gram)
        self.step = self.inverse @ self.moments
        self.innovations = white_y - self.step @ white_design

    @property
    def residual(self) -> FloatArray:
        """What the coefficients leave to the states and the noise."""
        return self.y - self.step @ self.design

    @property
    def is_identifiable(self) -> NDArray[np.bool_]:
        """Whether each coefficient has an effect that the others cannot reproduce."""
        return (self.inverse @ self.gram).diagonal() > 0.999


class Fit(Likelihood):
    """A likelihood, with the outcome of its optimization."""

    n_iter, converged = 0, True
    # Whether the coefficients come from another estimator, and are held fixed.
    has_fixed_coefficients = False

    @cached_property
    def regression(self) -> Regression:
        """The linearization."""
        return Regression(self)

    @property
    def mean_gain(self) -> float:
        """The mean of the time-varying factor on the signal."""
        return float(np.average(self.gain, weights=self.observations.weight))

    @property
    def drift_std(self) -> float:
        """The standard deviation of the posterior mean lag over the observations."""
        hmm, posterior = self.hmm_and_posterior
        return float(np.std(posterior.probabilities @ hmm.lags))


def select_best(*fits: Fit) -> Fit:
    """Return the fit with the least BIC."""
    return min(fits, key=lambda fit: fit.bic)

"""The linear state-space model of time-varying coefficients, and its Kalman filter.

A model has at most one state of each kind:

"run_intercept"
    A random intercept for each run.
"initial_condition"
    A random constant in the signal before each run.
"local_level"
    A Gauss-Markov process that is added to the innovations.
"gain"
    A Gauss-Markov process that is the log of a factor on the signal.
"""

from dataclasses import dataclass

import numpy as np

from sklearn_tsot._kernels.lag import kalman
from sklearn_tsot._lsot.model.observations import Observations
from sklearn_tsot._utils.typing import FloatArray

StateKind = str


def compute_transition_coefficients(
    gaps: FloatArray | float, correlation_time: FloatArray | float
) -> FloatArray:
    """Return a state's correlation across `gaps`; 0 across an infinite gap."""
    finite = np.isfinite(gaps)
    return finite * np.exp(-np.where(finite, gaps, 0) / correlation_time)


def predict_state(
    mean: FloatArray,
    covariance: FloatArray,
    transition: FloatArray,
    stationary_variance: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """Return the mean and covariance after the Kalman filter's prediction step."""
    covariance = transition * covariance * transition[:, None]
    covariance += np.diag(stationary_variance * (1 - transition**2))
    return transition * mean, covariance


@dataclass(frozen=True)
class GaussMarkovState:
    """A stationary Gauss-Markov process that is independent between runs."""

    variance: float
    correlation_time: float  # in median gaps; infinite for a constant
    path: FloatArray  # the value at each observation

    @property
    def n_params(self) -> int:
        """The parameter count in the BIC."""
        return 1 + bool(np.isfinite(self.correlation_time))

    def compute_prior_deviance(self, observations: Observations) -> float:
        """Return the sum of the squared standardized disturbances of `path`."""
        gaps, gap_index = observations.gaps, observations.gap_index
        transition = compute_transition_coefficients(gaps, self.correlation_time)
        variance = self.variance * (1 - transition**2)
        precision = np.divide(1, variance, np.zeros_like(variance), where=variance > 0)
        disturbances = self.path.copy()
        disturbances[1:] -= transition[gap_index[1:]] * self.path[:-1]
        return float(precision[gap_index] @ disturbances**2)


class KalmanFilter:
    """The Kalman filter for ``y[s] = design[:, s] @ states[s] + noise[s]``.

    The noise is white, with precision `weight`. The gains do not depend on `y`, so they
    are computed once for any number of series.
    """

    def __init__(
        self,
        observations: Observations,
        states: list[GaussMarkovState],
        design: FloatArray,
        weight: FloatArray,
    ) -> None:
        self.weight = self.precision = weight
        self.design = np.ascontiguousarray(design.T)
        self.gap_index = observations.gap_index
        if states:
            self.variance = np.array([state.variance for state in states])
            self.transition = compute_transition_coefficients(
                observations.gaps[:, None],
                np.array([state.correlation_time for state in states]),
            )
            self.gain, self.filtered_variance = np.empty((2, *self.design.shape))
            self.precision = np.empty(len(weight))
            kalman.compute_gains(
                *(self.design, weight, self.transition, self.gap_index, self.variance),
                *(self.gain, self.precision, self.filtered_variance),
            )

    def __call__(self, y: FloatArray) -> FloatArray:
        """Return the standardized innovations of `y`, or of each of its rows."""
        return self._compute_innovations(y) * np.sqrt(self.precision)

    @property
    def log_determinant(self) -> float:
        """The log-determinant of the covariance of `y`, less that of the noise."""
        if not self.design.size:
            return 0.0
        return float(np.log(self.weight / self.precision).sum())

    def compute_deviance(self, y: FloatArray) -> float:
        """Return the deviance of `y`, without the noise's normalizing constants."""
        sum_of_squares = float(self.precision @ self._compute_innovations(y) ** 2)
        return sum_of_squares + self.log_determinant

    def smooth(self, y: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the smoothed path of each state, and each observation's leverage."""
        paths, leave_one_out_precision = np.empty(self.design.shape), self.weight.copy()
        if paths.size:
            kalman.smooth_states(
                *(self.design, self.transition, self.gap_index, self.variance),
                *(self.gain, self.precision, self._compute_innovations(y)),
                *(paths, leave_one_out_precision),
            )
        return paths.T, np.clip(1 - leave_one_out_precision / self.weight, 0, 1)

    def _compute_innovations(self, y: FloatArray) -> FloatArray:
        if not self.design.size:
            return y
        rows = np.ascontiguousarray(np.atleast_2d(y))
        out = np.empty_like(rows)
        kalman.compute_innovations(
            self.design, self.transition, self.gap_index, self.gain, rows, out
        )
        return out.reshape(y.shape)

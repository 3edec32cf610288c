"""The deterministic function of time in `y`: a trend, seasons and a transient."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.special import exprel

from sklearn_tsot._utils.typing import FloatArray


@dataclass(frozen=True)
class Baseline:
    """A Legendre polynomial without a constant, plus sinusoids of fitted frequency.

    Both are functions of ``(step - center) / half_span``, which runs from -1 to 1 over
    the training rows.
    """

    center: float
    half_span: float
    trend: FloatArray = field(default_factory=lambda: np.zeros(0))
    # One row per sinusoid: cosine amplitude, sine amplitude, angular frequency.
    seasons: FloatArray = field(default_factory=lambda: np.zeros((0, 3)))
    # Beyond the training rows, the trend's slope decays with this time constant.
    trend_time_constant: float = np.inf
    trend_damping: float = 1.0  # a factor on the trend there, in release 0.2.0
    # The response to the initial state, at each step from `transient_start`.
    transient: FloatArray = field(default_factory=lambda: np.zeros(0))
    transient_start: float = 0.0

    @classmethod
    def create_empty(cls, steps: FloatArray) -> Self:
        """Return a baseline without terms, whose time scale spans `steps`."""
        first, last = float(steps.min()), float(steps.max())
        return cls((first + last) / 2, (last - first) / 2 or 1.0)

    @property
    def params(self) -> FloatArray:
        """The parameter vector."""
        return np.concatenate([self.trend, self.seasons.ravel()])

    @property
    def periods(self) -> FloatArray:
        """The period of each sinusoid, in steps."""
        return 2 * np.pi * self.half_span / self.seasons[:, 2]

    def replace_params(self, params: FloatArray) -> Self:
        """Return a copy with another parameter vector."""
        trend, seasons = params[: len(self.trend)], params[len(self.trend) :]
        return replace(self, trend=trend, seasons=seasons.reshape(-1, 3))

    def replace_degree(self, degree: int) -> Self:
        """Return a copy whose trend is truncated or zero-padded to `degree`."""
        return replace(self, trend=np.r_[self.trend, np.zeros(degree)][:degree])

    def add_seasons(self, periods: FloatArray) -> Self:
        """Return a copy with a sinusoid of amplitude 0 for each of `periods`."""
        added = np.outer(2 * np.pi * self.half_span / periods, [0, 0, 1])
        return replace(self, seasons=np.concatenate([self.seasons, added]))

    def compute_step_bounds(self) -> FloatArray:
        """Return the trust region of `params` for one step, as (lower, upper)."""
        # Beyond a phase change of one radian, a sinusoid is nonlinear in its frequency.
        radius = np.tile([np.inf, np.inf, 1], len(self.seasons))
        radius = np.concatenate([np.full(len(self.trend), np.inf), radius])
        return self.params + np.outer([-1, 1], radius)

    def evaluate(self, steps: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the baseline at `steps`, and its Jacobian with a row per parameter."""
        time, degree = (steps - self.center) / self.half_span, len(self.trend)
        jacobian, values = np.empty((len(self.params), len(time))), np.zeros(len(time))
        if n_steps := len(self.transient):
            elapsed = steps - self.transient_start
            values += np.interp(elapsed, np.arange(n_steps), self.transient, right=0)
        if degree:
            # Only the linear term is extrapolated beyond the training rows.
            jacobian[:degree] = legvander(np.clip(time, -1, 1), degree).T[1:]
            excess = np.maximum(np.abs(time) - 1, 0)
            slope = exprel(-excess / self.trend_time_constant)
            jacobian[0] += np.sign(time) * excess * slope
            decay = np.exp(-8 * excess)
            damping = self.trend_damping + (1 - self.trend_damping) * decay
            values += self.trend @ jacobian[:degree] * damping
        for index, (a, b, frequency) in enumerate(self.seasons):
            cosine, sine = np.cos(frequency * time), np.sin(frequency * time)
            frequency_derivative = time * (b * cosine - a * sine)
            jacobian[degree + 3 * index :][:3] = cosine, sine, frequency_derivative
            values += a * cosine + b * sine
        return values, jacobian

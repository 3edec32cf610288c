"""Autoregressive (AR) noise: normal or Student's t, and possibly heteroscedastic.

Student's t distribution always has 4 degrees of freedom here, and its "variance" is
its squared scale.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from sklearn_tsot._kernels import lag as kernel
from sklearn_tsot._lsot.model.observations import Observations
from sklearn_tsot._utils.typing import FloatArray, IndexArray

# Close enough to 1 to model a random walk, while the noise stays stationary.
MAX_PARTIAL_AUTOCORRELATION = 0.9995
# Keeps the likelihood of noise-free data finite.
MIN_VARIANCE = 1e-14
# The time constant, in observations, of the moving average of a local variance.
VARIANCE_TIME_CONSTANT = 16


class Moments(NamedTuple):
    """Expectations over each observation's lag, for an innovation `e` of precision `p`.

    `w` is the weight of iteratively reweighted least squares: `p` for normal noise.
    """

    weight: FloatArray  # w
    error: FloatArray  # w e
    squared_error: FloatArray  # w e**2
    precision: FloatArray  # p
    squared_standardized_error: FloatArray  # w e**2 p
    cross_term: FloatArray  # w e times the previous observation's signal, if pairwise


@dataclass(frozen=True)
class NoiseModel:
    """The distribution of the noise."""

    variance: float = 1.0  # of an innovation
    partial_autocorrelations: tuple[float, ...] = ()
    student_t: bool = False
    variance_multipliers: FloatArray | None = (
        None  # per observation, if heteroscedastic
    )
    ols: bool = False  # whether it must stay white, normal and homoscedastic

    @property
    def n_params(self) -> int:
        """The parameter count in the BIC, without `variance`."""
        order = len(self.partial_autocorrelations)
        return order + self.student_t + 2 * (self.variance_multipliers is not None)

    @property
    def is_strongly_autocorrelated(self) -> bool:
        """Whether whitening removes more than half of the variance."""
        return self.marginal_variance > 2 * self.variance

    @property
    def is_normal(self) -> bool:
        """Whether the innovations are normal, with a constant variance."""
        return not self.student_t and self.variance_multipliers is None

    @property
    def is_suspect(self) -> bool:
        """Whether the noise is strongly autocorrelated, or heteroscedastic."""
        return self.is_strongly_autocorrelated or self.variance_multipliers is not None

    @property
    def suggests_misspecification(self) -> bool:
        """Whether the noise is both strongly autocorrelated and heteroscedastic."""
        return self.is_strongly_autocorrelated and self.variance_multipliers is not None

    @property
    def oscillates(self) -> bool:
        """Whether the slowest mode of the AR process is not a plain decay."""
        taps = compute_prediction_error_filters(self.partial_autocorrelations)[-1]
        return bool(np.angle(max(np.roots(taps), key=abs, default=0)))

    @property
    def marginal_variance(self) -> float:
        """The stationary variance of the AR process."""
        ratio = math.prod(1 - k * k for k in self.partial_autocorrelations)
        return self.variance / ratio

    @property
    def local_variance(self) -> FloatArray | float:
        """The innovation variance at each observation."""
        multipliers = self.variance_multipliers
        return self.variance if multipliers is None else self.variance * multipliers


def get_deviance_constant(student_t: bool) -> float:
    """Return -2 times the log of the density's normalizing constant."""
    return -2 * math.log(3 / 8) if student_t else math.log(2 * math.pi)


def compute_deviance_and_moments(
    errors: FloatArray, variance: FloatArray, student_t: bool
) -> tuple[FloatArray, Moments]:
    """Return the deviance and the moments of each innovation, at a known lag."""
    precision = 1 / variance
    squares = errors * errors * precision
    loss, weight = squares, precision
    if student_t:
        loss, weight = 5 * np.log1p(squares / 4), 5 * precision / (4 + squares)
    score = weight * errors
    moments = Moments(weight, score, score * errors, precision, weight * squares, score)
    return loss + np.log(variance) + get_deviance_constant(student_t), moments


def sum_neighbors(values: FloatArray) -> FloatArray:
    """Return two-sided, exponentially weighted, leave-one-out sums on the last axis."""
    decay = 1 - 1 / VARIANCE_TIME_CONSTANT
    both_directions = np.array([values, values[..., ::-1]])
    forward, backward = lfilter([0, 1], [1, -decay], both_directions)
    return forward + backward[..., ::-1]


def compute_prediction_error_filters(
    partial_autocorrelations: tuple[float, ...],
) -> FloatArray:
    """Return the whitening filter of each order from 0, by Levinson's recursion."""
    filters = np.zeros((len(partial_autocorrelations) + 1,) * 2)
    filters[:, 0] = 1
    for order, k in enumerate(partial_autocorrelations, 1):
        previous = filters[order - 1, : order + 1]
        filters[order, : order + 1] = previous - k * previous[::-1]
    return filters


def compute_partial_autocorrelations(ar_coefficients: FloatArray) -> tuple[float, ...]:
    """Invert Levinson's recursion, clipping the result to a stationary process."""
    limit = MAX_PARTIAL_AUTOCORRELATION
    result, coefficients = [], ar_coefficients.tolist()
    while coefficients:
        k = min(max(coefficients.pop(), -limit), limit)
        pairs = zip(coefficients, coefficients[::-1], strict=True)
        coefficients = [(a + k * b) / (1 - k * k) for a, b in pairs]
        result.append(k)
    return tuple(result[::-1])


def build_whitening_filters(
    partial_autocorrelations: tuple[float, ...], gaps: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the filter of each order, then of each gap, and their output variances.

    After a gap, the filter is that of the AR(1) approximation, which has a closed form.
    The variances are relative to the innovation variance.
    """
    order, rho = len(partial_autocorrelations), (*partial_autocorrelations, 0.0)[0]
    reductions = 1 - np.array(partial_autocorrelations) ** 2
    ratios = np.append(np.cumprod(1 / reductions[::-1])[::-1], 1)
    correlations = np.sign(rho) ** np.minimum(gaps, 2**20) * abs(rho) ** gaps
    gap_taps = np.zeros((len(correlations), order + 1))
    gap_taps[:, 0], gap_taps[:, 1:2] = 1, -correlations[:, None]
    order_taps = compute_prediction_error_filters(partial_autocorrelations)
    gap_ratios = ratios[0] * (1 - correlations**2)
    return np.concatenate([order_taps, gap_taps]), np.concatenate([ratios, gap_ratios])


class Whitener:
    """The time-varying FIR filter that maps the noise to its innovations."""

    def __init__(
        self, observations: Observations, partial_autocorrelations: tuple[float, ...]
    ) -> None:
        order, n_consecutive = len(partial_autocorrelations), observations.n_consecutive
        self.taps, ratios = build_whitening_filters(
            partial_autocorrelations, observations.gaps
        )
        # The row of `taps` that each observation uses.
        self.filter_index = np.where(
            n_consecutive,
            np.minimum(n_consecutive, order),
            order + 1 + observations.gap_index,
        )
        self.partial_autocorrelations = partial_autocorrelations
        self.variance_ratio = ratios[self.filter_index]
        self.dc_gain = self.taps.sum(axis=1)[self.filter_index]
        self.order, self.stationary_taps = order, self.taps[order]
        self.stationary_dc_gain = self.stationary_taps.sum()

    def __call__(
        self,
        values: FloatArray,
        anchor: IndexArray | None = None,
        lag_index: IndexArray | None = None,
    ) -> FloatArray:
        """Filter one value per observation, or the points at ``anchor + lag_index``."""
        return self._apply_taps(self.taps, values, anchor, lag_index)

    def filter_variance(self, variance: FloatArray) -> FloatArray:
        """Return the output variance for independent inputs of this `variance`."""
        return self._apply_taps(self.taps**2, variance, None, None)

    def apply_transpose(self, values: FloatArray) -> FloatArray:
        """Apply the transpose of the filter's matrix."""
        out = values.copy()
        for lag in range(1, self.taps.shape[1]):
            out[:-lag] += (self.taps[self.filter_index, lag] * values)[lag:]
        return out

    def _apply_taps(
        self,
        taps: FloatArray,
        values: FloatArray,
        anchor: IndexArray | None,
        lag_index: IndexArray | None,
    ) -> FloatArray:
        if anchor is None or lag_index is None:
            if taps.shape[1] == 1:
                return values
            anchor = np.arange(len(self.filter_index), dtype=np.intp)
            lag_index = np.zeros_like(anchor)
        rows = np.ascontiguousarray(np.atleast_2d(values))
        out = np.empty((len(rows), len(anchor)))
        kernel.build.whiten_signals(
            rows, anchor, lag_index, taps, self.filter_index, out
        )
        return out if values.ndim == 2 else out[0]

"""The time-invariant transfer function of a feature group, as an impulse response."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter
from scipy.special import ive

from sklearn_tsot._utils.typing import FloatArray

# A first-order response is truncated after this many time constants.
N_TIME_CONSTANTS = 10


@dataclass(frozen=True)
class ImpulseResponse:
    """A finite impulse response whose weights sum to 1.

    The primary path is a dead time, a first-order lag and a Gaussian kernel in series.
    The last two are fitted only if `parametric`, and default to a pure delay.
    Alternatively it has `fixed_weights` on the lags from the dead time. Each row of
    `basis` is a parallel path on the lags from `basis_start`. The paths are mixed by
    nonnegative `mixture_weights`, and the primary path has the remaining weight.
    """

    dead_time: int
    time_constant: float = 0.0
    gaussian_std: float = 0.0
    parametric: bool = False
    fixed_weights: FloatArray | None = None
    basis_start: int = 0
    basis: FloatArray = field(default_factory=lambda: np.zeros((0, 0)))
    mixture_weights: FloatArray = field(default_factory=lambda: np.zeros(0))

    @classmethod
    def from_weights(cls, start: int, weights: FloatArray) -> Self:
        """Return the impulse response with `weights` on the lags from `start`."""
        return cls(start, fixed_weights=weights if len(weights) > 1 else None)

    @property
    def is_pure_delay(self) -> bool:
        """Whether all the weight is on one lag."""
        return len(self.window) == 1

    @cached_property
    def window(self) -> range:
        """The lags of `weights` and of the Jacobian's columns."""
        if self.fixed_weights is not None:
            return range(self.dead_time, self.dead_time + len(self.fixed_weights))
        std = self.gaussian_std
        radius = 4.5 * std + 2 * bool(std or self.parametric)
        tail = N_TIME_CONSTANTS * self.time_constant
        start = math.floor(self.dead_time - radius)
        stop = math.ceil(self.dead_time + radius + tail) + 1
        if len(self.mixture_weights):
            start = min(start, self.basis_start)
            stop = max(stop, self.basis_start + self.basis.shape[1])
        return range(start, stop)

    @cached_property
    def _primary_path(self) -> FloatArray:
        if self.fixed_weights is not None:
            return self.fixed_weights
        return self._compute_primary_path(self.time_constant, self.gaussian_std**2)

    @cached_property
    def _basis_on_window(self) -> FloatArray:
        return reindex_weights(self.basis, self.basis_start, self.window)

    @cached_property
    def weights(self) -> FloatArray:
        """The weight of each lag of `window`."""
        primary = (1 - self.mixture_weights.sum()) * self._primary_path
        return primary + self.mixture_weights @ self._basis_on_window

    @property
    def lag_mean(self) -> float:
        """The mean lag."""
        return compute_lag_moments(self.weights, np.array(self.window))[0]

    @property
    def lag_std(self) -> float:
        """The standard deviation of the lag."""
        return compute_lag_moments(self.weights, np.array(self.window))[1]

    @property
    def params(self) -> FloatArray:
        """The parameter vector."""
        # The derivative in the variance, unlike that in gaussian_std, is nonzero at 0.
        primary = [self.time_constant, self.gaussian_std**2]
        return np.concatenate([primary * self.parametric, self.mixture_weights])

    def replace_params(self, params: FloatArray) -> Self:
        """Return a copy with another parameter vector."""
        if not self.parametric:
            return replace(self, mixture_weights=params) if len(params) else self
        time_constant, variance = params[:2].tolist()
        return replace(
            self,
            time_constant=max(time_constant, 0),
            gaussian_std=math.sqrt(max(variance, 0)),
            mixture_weights=params[2:],
        )

    def compute_jacobian(self) -> FloatArray:
        """Return the derivatives of `weights`, with a row per parameter."""
        primary = self._primary_path
        blocks = [self._basis_on_window - primary]
        if self.parametric:
            derivatives = [
                (self._compute_primary_path(*perturbed) - primary) / 1e-5
                for perturbed in self.params[:2] + 1e-5 * np.eye(2)
            ]
            blocks.insert(0, (1 - self.mixture_weights.sum()) * np.array(derivatives))
        return np.concatenate(blocks)

    def compute_step_bounds(self, n_lags: int) -> FloatArray:
        """Return the trust region of `params` in a record of `n_lags` steps."""
        bounds = np.tile([[-np.inf], [np.inf]], len(self.params))
        bounds[0, 2 * self.parametric :] = 0
        if self.parametric:
            # The linearization holds over about the width of the impulse response.
            width = 1 + self.time_constant + self.gaussian_std
            radius = [width, width * (self.gaussian_std + width / 4)]
            region = self.params[:2] + np.outer([-1, 1], radius)
            limits = n_lags / N_TIME_CONSTANTS, (n_lags / N_TIME_CONSTANTS) ** 2
            bounds[:, :2] = np.clip(region, 0, limits)
        return bounds

    def add_basis_functions(self, start: int, functions: FloatArray) -> Self:
        """Return a copy with `functions` on the lags from `start`, at weight 0."""
        stop = start + functions.shape[1]
        window = range(min(start, self.window.start), max(stop, self.window.stop))
        old = reindex_weights(self.basis, self.basis_start, window)
        new = reindex_weights(functions, start, window)
        return replace(
            self,
            basis_start=window.start,
            basis=np.concatenate([old, new]),
            mixture_weights=np.concatenate([self.mixture_weights, np.zeros(len(new))]),
        )

    def _compute_primary_path(
        self, time_constant: float, variance: float
    ) -> FloatArray:
        # The discrete Gaussian kernel.
        weights = ive(np.abs(np.array(self.window) - self.dead_time), variance)
        if time_constant:
            pole = time_constant / (1 + time_constant)
            weights = lfilter([1.0], [1.0, -pole], weights)
        return weights / weights.sum()


def reindex_weights(weights: FloatArray, start: int, window: range) -> FloatArray:
    """Crop or zero-pad the last axis, whose lags begin at `start`, to `window`."""
    out = np.zeros((*weights.shape[:-1], len(window)))
    first, stop = max(start, window.start), min(start + weights.shape[-1], window.stop)
    if first < stop:
        overlap = weights[..., first - start : stop - start]
        out[..., first - window.start : stop - window.start] = overlap
    return out


def compute_lag_moments(weights: FloatArray, lags: NDArray) -> tuple[float, float]:
    """Return the mean and the standard deviation of `lags` under `weights`.

    The standard deviation is that of the positive weights. So is the mean, if negative
    weights would shift it by a standard deviation or more.
    """
    probabilities = np.maximum(weights, 0) / np.maximum(weights, 0).sum()
    mean = float(probabilities @ lags)
    std = math.sqrt(probabilities @ (lags - mean) ** 2)
    signed_mean = float(weights @ lags)
    return signed_mean if abs(signed_mean - mean) < std else mean, std


def find_onset_lag(weights: FloatArray, start: int) -> int:
    """Return the first lag at which ``|weights|`` reaches half its maximum."""
    return start + int(np.argmax(np.abs(weights) >= np.abs(weights).max() / 2))


def find_central_lags(weights: FloatArray, start: int, tail_fraction: float) -> range:
    """Return the lags that omit under `tail_fraction` of ``|weights|`` at each end."""
    cumulative = np.cumsum(np.abs(weights))
    levels = [tail_fraction * cumulative[-1], (1 - tail_fraction) * cumulative[-1]]
    first, last = np.searchsorted(cumulative, levels)
    return range(start + int(first), start + int(last) + 1)

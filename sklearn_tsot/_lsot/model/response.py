"""The static response function from the inputs to `y`: linear, or a user's curve."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import optimize

from sklearn_tsot._utils.typing import FloatArray, IndexArray


class SplitResponse(NamedTuple):
    """The response as a signal at each point plus a remainder at each observation.

    Both functions map the parameters to such a pair. The remainder's Jacobian has a row
    per parameter, and the signal's has one for each index in `signal_params`.
    """

    evaluate: Callable[[FloatArray], tuple[FloatArray, FloatArray]]
    compute_jacobian: Callable[[FloatArray], tuple[FloatArray, FloatArray]]
    signal_params: IndexArray


class Scaling(NamedTuple):
    """The center and the scale of each column of a matrix, or of a vector."""

    center: Any
    scale: Any

    @classmethod
    def estimate(
        cls, values: FloatArray, weight: FloatArray, centered: bool = True
    ) -> Self:
        """Return the weighted mean and standard deviation, ignoring NaN.

        The values are divided by their largest magnitude first, to avoid overflow.
        """
        known = ~np.isnan(values)
        values = np.where(known, values, np.nanmax(values, axis=0))
        max_abs = np.abs(values).max(axis=0)
        max_abs = np.where(max_abs > 0, max_abs, 1)
        # Relative to one of its values, a constant column is exactly zero.
        origin = values[0] if centered else 0.0
        values = values / max_abs - origin / max_abs
        normalized_weights = (known.T * (weight / weight.max() + 1e-300)).T
        normalized_weights /= normalized_weights.sum(axis=0)
        mean = np.sum(normalized_weights * values, axis=0)
        std = np.sqrt(np.sum(normalized_weights * (values - mean) ** 2, axis=0))
        scale = np.where(std > 1e-15, std, 1) * max_abs
        return cls(origin + mean * max_abs * centered, scale)

    def standardize(self, values: FloatArray) -> FloatArray:
        """Return ``(values - center) / scale``."""
        return (values - self.center) / self.scale


@dataclass(frozen=True)
class LinearResponse:
    """A linear function. Its parameters are standardized, and the intercept is last."""

    x_scaling: Scaling
    y_scaling: Scaling
    intercept: bool

    additive = True
    bounds = (-np.inf, np.inf)

    @property
    def initial_params(self) -> FloatArray:
        """The parameters from which the optimization starts."""
        return np.zeros(len(self.x_scaling.scale) + 1)

    def split(
        self, points: FloatArray, columns: IndexArray, aligned: FloatArray
    ) -> SplitResponse:
        """Split off `columns`, whose values are `points` and not those in `aligned`."""
        center, scale = self.x_scaling
        delayed = (points - center[columns, None]) / scale[columns, None]
        remainder = self.compute_jacobian(self.initial_params, aligned).T
        remainder[columns] = 0
        return SplitResponse(
            lambda params: (params[columns].dot(delayed), params @ remainder),
            lambda params: (delayed, remainder),
            columns,
        )

    def evaluate(self, params: FloatArray, X: FloatArray) -> FloatArray:
        """Return the standardized response to each row of `X`."""
        return self.x_scaling.standardize(X) @ params[:-1] + params[-1]

    def compute_jacobian(self, params: FloatArray, X: FloatArray) -> FloatArray:
        """Return the derivatives of `evaluate`, of shape (n_rows, n_params)."""
        design = np.full((len(X), len(params)), float(self.intercept), order="F")
        design[:, :-1] = self.x_scaling.standardize(X)
        return design


@dataclass(frozen=True)
class CurveResponse:
    """The function ``func(X, *params)``, with `X` and `params` in the user's units."""

    func: Callable
    jac: Callable | None
    initial_params: FloatArray
    bounds: tuple[Any, Any]
    x_scaling: Scaling
    y_scaling: Scaling

    additive = intercept = False

    def split(
        self, points: FloatArray, columns: IndexArray, aligned: FloatArray
    ) -> SplitResponse:
        """Split off `columns`, whose values are `points` and not those in `aligned`.

        The remainder is the response with `columns` at their mean. If there are other
        columns, observations must not share points.
        """
        base = aligned[:1] if len(columns) == aligned.shape[1] else aligned
        base = base.copy()
        base[:, columns] = self.x_scaling.center[columns]
        repeats = points.shape[1] // len(base)
        X = np.repeat(base, repeats, axis=0)
        X[:, columns] = points.T

        def split_result(
            function: Callable, params: FloatArray
        ) -> tuple[FloatArray, FloatArray]:
            remainder = function(params, base)
            signal = function(params, X) - np.repeat(remainder, repeats, axis=0)
            return signal.T, np.repeat(remainder, len(aligned) // len(base), axis=0).T

        return SplitResponse(
            lambda params: split_result(self.evaluate, params),
            lambda params: split_result(self.compute_jacobian, params),
            np.arange(len(self.initial_params)),
        )

    def evaluate(self, params: FloatArray, X: FloatArray) -> FloatArray:
        """Return the standardized response to each row of `X`."""
        values = _call_user_function(self.func, "func", X, params, (len(X),))
        return self.y_scaling.standardize(values)

    def compute_jacobian(self, params: FloatArray, X: FloatArray) -> FloatArray:
        """Return the derivatives of `evaluate`, of shape (n_rows, n_params)."""
        shape = len(X), len(params)
        if self.jac is not None:
            jacobian = _call_user_function(self.jac, "jac", X, params, shape)
            return jacobian / self.y_scaling.scale
        # A nonzero initial value gives the parameter's order of magnitude.
        magnitudes = np.where(self.initial_params, np.abs(self.initial_params), 1)
        step = 1e-7 * np.maximum(np.abs(params), magnitudes)
        step[params + step > self.bounds[1]] *= -1
        with np.errstate(all="ignore"):
            jacobian = optimize.approx_fprime(params, self.evaluate, step, X)
        return np.nan_to_num(jacobian.reshape(shape), posinf=0, neginf=0)


def _call_user_function(
    function: Callable,
    name: str,
    X: FloatArray,
    params: FloatArray,
    shape: tuple[int, ...],
) -> FloatArray:
    """Call `function` on a copy of `X`, which it may modify, and check the shape."""
    # A trial step may leave the function's domain; the optimizer then backtracks.
    with np.errstate(all="ignore"):
        result = np.asarray(function(X.copy(), *params), dtype=np.float64)
    if result.shape not in (shape, (*shape, 1)) and (len(X), 1) != shape:
        raise ValueError(
            f"{name} returned shape {result.shape} for X of shape {X.shape}; "
            f"expected {shape}."
        )
    return result.reshape(shape)


Response = LinearResponse | CurveResponse

"""The empirical measures of the data and of the model, and their ground cost.

Each complete row is a point of both: (time, X, y) of the data, and (time, X, f(X)) of
the model. In standardized units, the cost between two points is

    (difference in y)**2 + |difference in X|**2 + (difference in time)**2 / lam.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.utils import gen_even_slices

from sklearn_tsot._input.regression_grid import iter_runs
from sklearn_tsot._utils.typing import FloatArray, IndexArray


class RowFunction(Protocol):
    """A parametric function of each row of `X`."""

    def evaluate(self, params: FloatArray, X: FloatArray) -> FloatArray:
        """Return an array of shape (n_rows,)."""

    def compute_jacobian(self, params: FloatArray, X: FloatArray) -> FloatArray:
        """Return an array of shape (n_rows, n_params)."""


def _compute_std(values: FloatArray, weights: FloatArray) -> FloatArray:
    """Return weighted standard deviations without overflow, or 1 for a constant."""
    values = values - values[0]
    max_abs = np.abs(values).max(axis=0)
    values = values / np.where(max_abs > 0, max_abs, 1)
    values = values - np.average(values, axis=0, weights=weights)
    std = max_abs * np.sqrt(np.average(values**2, axis=0, weights=weights))
    return np.where(std > 0, std, 1)


@dataclass(frozen=True)
class EmpiricalMeasures:
    """The complete rows, sorted by run and time, and the parameters of the cost."""

    steps: FloatArray
    runs: IndexArray
    X: FloatArray
    y: FloatArray
    weights: FloatArray  # positive
    response: RowFunction
    feature_groups: list[IndexArray]  # a feature in none of them is not transported
    lam: float
    max_shift: float  # the longest displacement in time

    @cached_property
    def y_std(self) -> float:
        """The standard deviation of `y`."""
        return float(_compute_std(self.y, self.weights))

    @cached_property
    def _whitened_inputs(self) -> dict[int, FloatArray]:
        """Each feature group's inputs with identity covariance, by its first column.

        With correlated inputs, the fit would diverge along their difference.
        """
        standardized = (self.X - self.X[0]) / _compute_std(self.X, self.weights)
        whitened = {}
        for columns in self.feature_groups:
            X = standardized[:, columns]
            covariance = np.cov(X.T, aweights=self.weights, bias=True)
            variances, axes = np.linalg.eigh(np.atleast_2d(covariance))
            nonzero = variances > 1e-10
            whitened[columns[0]] = X @ axes[:, nonzero] / np.sqrt(variances[nonzero])
        return whitened

    def evaluate(self, params: FloatArray, X: FloatArray) -> FloatArray:
        """Return the response to `X`, in units of `y_std`."""
        return self.response.evaluate(params, X) / self.y_std

    def compute_jacobian(self, params: FloatArray, X: FloatArray) -> FloatArray:
        """Return the derivatives of `evaluate` in `params`."""
        return self.response.compute_jacobian(params, X) / self.y_std

    def compute_residuals(self, params: FloatArray, X: FloatArray) -> FloatArray:
        """Return `y` less the response to `X`, in units of `y_std`."""
        return (self.y - self.response.evaluate(params, X)) / self.y_std

    def isolate_columns(self, X: FloatArray, columns: IndexArray) -> FloatArray:
        """Return `X` with all features but `columns` at their mean."""
        mean = np.average(self.X, axis=0, weights=self.weights)
        isolated = np.tile(mean, (len(X), 1))
        isolated[:, columns] = X[:, columns]
        return isolated

    def compute_partial_responses(
        self, params: FloatArray, X: FloatArray, columns: IndexArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the y of the data points and of the model points, for `columns`.

        The effect of the other features, at their values in `X`, is subtracted.
        """
        partial = self.evaluate(params, self.isolate_columns(X, columns))
        model = self.evaluate(params, self.isolate_columns(self.X, columns))
        return self.compute_residuals(params, X) + partial, model

    def iter_blocks(self, max_size: int) -> Iterator[slice]:
        """Split each run into the fewest equal blocks of at most `max_size` rows."""
        for _, run in iter_runs(self.runs):
            n_rows = run.stop - run.start
            for block in gen_even_slices(n_rows, -(-n_rows // max_size)):
                yield slice(run.start + block.start, run.start + block.stop)

    def compute_input_cost(self, block: slice, columns: IndexArray) -> FloatArray:
        """Return the time and feature terms of the cost; infinite past `max_shift`."""
        X, steps = self._whitened_inputs[columns[0]][block], self.steps[block]
        shifts = np.abs(steps[:, None] - steps)
        with np.errstate(over="ignore"):
            cost = cdist(X, X, "sqeuclidean") + shifts**2 / (self.lam or 1)
        cost[shifts > (self.max_shift if self.lam else 0)] = np.inf
        return cost


def add_response_cost(
    input_cost: FloatArray, target_y: FloatArray, source_y: FloatArray
) -> FloatArray:
    """Return the total cost, of shape (n_targets, n_sources)."""
    return input_cost + (target_y[:, None] - source_y) ** 2

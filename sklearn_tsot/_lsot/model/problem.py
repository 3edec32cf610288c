"""The regression problem of one feature group, with all other features held fixed."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial

import numpy as np

from sklearn_tsot._lsot.model.lattice import Lattice
from sklearn_tsot._lsot.model.noise import Whitener
from sklearn_tsot._lsot.model.observations import Observations
from sklearn_tsot._lsot.model.response import Response, SplitResponse
from sklearn_tsot._lsot.preprocessing.imputation import Inputs
from sklearn_tsot._utils.typing import FloatArray, IndexArray


@dataclass(frozen=True, eq=False)
class LatticeInputs:
    """The features of one feature group at the points of a lattice."""

    lattice: Lattice
    values: FloatArray  # (n_columns, n_points)
    imputed_fraction: FloatArray  # of the variance of each value
    following_run: IndexArray  # the run whose start each point precedes, or -1


class InputSampler:
    """Samples the inputs on lattices behind `times`, and reuses those lattices.

    A window changes by a few lags in each iteration, so a lattice is built with a
    margin and reused until the window leaves it.
    """

    def __init__(self, inputs: Inputs, times: FloatArray, additive: bool) -> None:
        self.inputs, self.times, self.additive = inputs, times, additive
        self._cache: dict[tuple[tuple[int, ...], int], LatticeInputs] = {}

    def sample(
        self, columns: IndexArray, window: range, n_substeps: int
    ) -> LatticeInputs:
        """Return the features `columns` on a lattice that covers `window`."""
        key = tuple(columns.tolist()), n_substeps
        if (cached := self._cache.get(key)) is not None:
            covered = cached.lattice.window
            covers = covered.start <= window.start and window.stop <= covered.stop
            if covers and len(covered) <= 4 * len(window) + 32:
                return cached
        # A curve that also depends on other columns differs between observations.
        shared = self.additive or len(columns) == self.inputs.values.shape[1]
        margin = len(window) // 4 + 8 if shared else 0
        window = range(window.start - margin, window.stop + margin)
        lattice = Lattice.build(self.times, window, n_substeps, shared)
        run = self.inputs.find_run(lattice.times)
        following_run = np.where(lattice.times < self.inputs.run_starts[run], run, -1)
        values, imputed = self.inputs.sample_columns(lattice.times, columns)
        self._cache[key] = LatticeInputs(lattice, values, imputed, following_run)
        return self._cache[key]


@dataclass(frozen=True)
class RegressionData:
    """The inputs, the observations of `y`, and the response function between them."""

    inputs: Inputs
    observations: Observations
    response: Response
    sampler: InputSampler = field(repr=False)

    @classmethod
    def create(
        cls,
        inputs: Inputs,
        observations: Observations,
        response: Response,
        known_lags: FloatArray | float = 0.0,
    ) -> "RegressionData":
        """Return the data, with each observation shifted back by its known lag."""
        times = inputs.times[observations.rows] - known_lags
        sampler = InputSampler(inputs, times, response.additive)
        return cls(inputs, observations, response, sampler)

    @property
    def times(self) -> FloatArray:
        """The times of the observations on the scaled time axis, less known lags."""
        return self.sampler.times

    def reweight(self, factor: FloatArray | float) -> "RegressionData":
        """Return a copy whose observation weights are multiplied by `factor`."""
        weight = self.observations.weight * factor
        return replace(self, observations=replace(self.observations, weight=weight))


@dataclass(frozen=True)
class Problem:
    """The regression for the delay that the features in `columns` share.

    The other features are fixed at `aligned`. `offset` is the part of their effect that
    this omits, and `offset_variance` the variance due to their uncertain lags.
    """

    data: RegressionData
    columns: IndexArray
    aligned: FloatArray  # (n_observations, n_features)
    offset: FloatArray | float = 0.0
    offset_variance: FloatArray | None = None

    @property
    def observations(self) -> Observations:
        """The observations."""
        return self.data.observations

    @property
    def response(self) -> Response:
        """The response function."""
        return self.data.response

    def sample_inputs(
        self, window: range, n_substeps: int = 1
    ) -> tuple[LatticeInputs, SplitResponse]:
        """Return `columns` at the lags of `window`, and the response to them."""
        inputs = self.data.sampler.sample(self.columns, window, n_substeps)
        return inputs, self._split_response(inputs)

    # Consecutive likelihoods mostly repeat the arguments of these two pure functions.
    # Neither refers to `self`, since a reference cycle would delay freeing the arrays.

    @cached_property
    def get_whitener(self) -> Callable[[tuple[float, ...]], Whitener]:
        """The function from partial autocorrelations to the whitening filter."""
        return lru_cache(maxsize=1)(partial(Whitener, self.observations))

    @cached_property
    def _split_response(self) -> Callable[[LatticeInputs], SplitResponse]:
        split, columns, aligned = self.response.split, self.columns, self.aligned
        return lru_cache(maxsize=1)(lambda x: split(x.values, columns, aligned))

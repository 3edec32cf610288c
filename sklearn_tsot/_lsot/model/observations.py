"""The rows whose `y` enters the likelihood, and the gaps between them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sklearn_tsot._utils.typing import FloatArray, IndexArray

# A row with at most this fraction of the largest weight is dropped: its `y` may be
# arbitrarily wrong.
MIN_RELATIVE_WEIGHT = 1e-6
MAX_AR_ORDER = 8
# The usual minimum number of observations for each parameter of a regression.
OBSERVATIONS_PER_PARAMETER = 10


@dataclass(frozen=True)
class Observations:
    """The observations, sorted by run and time."""

    rows: IndexArray  # their indices in the inputs
    steps: FloatArray  # their times within their runs, in sampling steps
    run: IndexArray
    y: FloatArray
    weight: FloatArray  # normalized to sum to the effective sample size
    spacing: float  # the median gap between observations, in sampling steps
    gaps: FloatArray  # the distinct gaps, in units of `spacing`; infinite before a run
    gap_index: IndexArray  # the index in `gaps` of the gap before each observation
    n_consecutive: (
        IndexArray  # the number of gaps of 1 directly before each observation
    )

    @classmethod
    def select(
        cls, steps: FloatArray, run: IndexArray, y: FloatArray, weight: FloatArray
    ) -> Self:
        """Return the rows with a non-missing `y` and a non-negligible `weight`."""
        weight = np.where(np.isnan(y), 0, weight)
        rows = np.flatnonzero(weight > MIN_RELATIVE_WEIGHT * weight.max())
        steps, run, weight = steps[rows], run[rows], weight[rows] / weight.max()
        weight *= weight.sum() / (weight @ weight)
        gaps = np.diff(steps, prepend=-np.inf)
        gaps[1:][run[1:] != run[:-1]] = np.inf
        finite_gaps = gaps[np.isfinite(gaps)]
        spacing = float(np.median(finite_gaps)) if len(finite_gaps) else 1.0
        gaps = np.maximum(np.round(gaps / spacing), 1)
        index = np.arange(len(rows))
        n_consecutive = index - np.maximum.accumulate(np.where(gaps > 1, index, 0))
        gaps, gap_index = np.unique(gaps, return_inverse=True)
        return cls(
            rows, steps, run, y[rows], weight, spacing, gaps, gap_index, n_consecutive
        )

    def apply_mask(self, mask: NDArray[np.bool_]) -> Self:
        """Return the observations where `mask` is True."""
        subset = self.select(self.steps, self.run, self.y, self.weight * mask)
        return replace(subset, rows=self.rows[subset.rows])

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def effective_size(self) -> float:
        """Kish's effective sample size."""
        return float(self.weight.sum())

    @cached_property
    def resolution(self) -> float:
        """The quantization step of `y`, or its typical change if it is mostly held."""
        changes = np.abs(np.diff(self.y))
        if self.mean_hold_length > 2 and changes.any():
            return float(np.median(changes[changes > 0]))
        differences = np.diff(np.sort(self.y))
        return float(differences[differences > 1e-9].min(initial=1.0))

    @cached_property
    def mean_hold_length(self) -> float:
        """The mean number of consecutive observations that have the same `y`."""
        return len(self) / (np.count_nonzero(np.diff(self.y)) + 1)

    @cached_property
    def max_ar_order(self) -> int:
        """The highest AR order for which half the observations have all their lags."""
        supported = min(int(np.median(self.n_consecutive)), MAX_AR_ORDER)
        return min(supported, len(self) // OBSERVATIONS_PER_PARAMETER)

    @cached_property
    def bic_penalty(self) -> float:
        """The BIC's penalty for one parameter."""
        return float(np.log(max(self.effective_size, 2)))

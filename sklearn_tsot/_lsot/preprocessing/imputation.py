"""The inputs at any time: interpolated between rows, and imputed in gaps."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sklearn_tsot._lsot.preprocessing.kriging import (
    MAX_KRIGING_DISTANCE,
    compute_variogram,
    fit_autocorrelation,
    krige,
)
from sklearn_tsot._utils.typing import FloatArray, IndexArray

# Times that differ by less than this, in steps, are equal.
TIME_TOLERANCE = 1e-6
# Rows at least this far apart have a missing row between them.
MIN_GAP = 2 - TIME_TOLERANCE
# The distances, in rows, at which `ImputationParams.persistence` is estimated.
PERSISTENCE_DISTANCES = 4 ** np.arange(7)
# The least distance between two runs on the time axis.
MIN_RUN_SEPARATION = 256
# Of two rows that are closer than this, kriging uses only the inner one.
MIN_KRIGING_SPACING = 0.25
CHUNK_SIZE = 8192


class ImputationParams(NamedTuple):
    """The statistics from which missing values of each feature are imputed."""

    mean: FloatArray  # (n_features,)
    autocorrelation: FloatArray  # (n_features, 2), from `fit_autocorrelation`
    persistence: FloatArray  # (n_features, n_distances): a median-based autocorrelation
    spacing: FloatArray | None = None  # (n_features,): the steps between adjacent rows

    @classmethod
    def estimate(
        cls, times: FloatArray, values: FloatArray, y_times: FloatArray | None = None
    ) -> Self:
        """Estimate the statistics of each column of `values`.

        Steps at which neither a feature nor `y` is ever read, as in a daily record of
        readings at different hours, are no gaps. Kriging would shrink the feature
        there, and a lag that points to them would inflate the gain.
        """
        columns = (_estimate_column_params(times, x) for x in values.T)
        params = cls(*map(np.array, zip(*columns, strict=True)))
        if y_times is None or (y_spacing := _estimate_spacing(y_times)) == 1:
            return params
        spacing = [_estimate_spacing(times[~np.isnan(x)]) for x in values.T]
        return params._replace(spacing=np.minimum(spacing, y_spacing))


@dataclass(frozen=True)
class Inputs:
    """The features on one time axis, on which no lag spans two runs."""

    times: FloatArray  # (n_rows,)
    values: FloatArray  # (n_rows, n_features), NaN where missing
    run_boundaries: FloatArray  # (n_runs - 1,): the times that separate the runs
    imputation: ImputationParams
    unscaled_times: FloatArray | None = (
        None  # in sampling steps, if a speed scales `times`
    )
    timing_error: FloatArray | None = None  # from `accumulate_timing_error`

    @cached_property
    def run_starts(self) -> FloatArray:
        """The first time of each run."""
        boundaries = np.r_[-np.inf, self.run_boundaries]
        return self.times[np.searchsorted(self.times, boundaries)]

    @cached_property
    def is_complete(self) -> bool:
        """Whether each run has every value, at consecutive integer times."""
        is_in_run = np.diff(self.find_run(self.times)) == 0
        is_regular = np.all(np.diff(self.times)[is_in_run] == 1)
        return bool(
            is_regular
            and not np.isnan(self.values).any()
            and not (self.times % 1).any()
        )

    def find_run(self, times: FloatArray) -> IndexArray:
        """Return the index of the run to which each of `times` belongs."""
        return np.searchsorted(self.run_boundaries, times)

    def sample_columns(
        self, times: FloatArray, columns: IndexArray, cutoff: FloatArray | None = None
    ) -> tuple[FloatArray, FloatArray]:
        """Return the results of `sample_column`, with a row for each of `columns`."""
        result = np.empty((2, len(columns), len(times)))
        for index, column in enumerate(columns):
            result[:, index] = self.sample_column(times, column, cutoff)
        return result[0], result[1]

    def sample_column(
        self, times: FloatArray, column: int, cutoff: FloatArray | None = None
    ) -> tuple[FloatArray, FloatArray]:
        """Return a feature at `times`, and the imputed fraction of its variance.

        Between adjacent rows the value is interpolated, with a fraction of 0. In a gap
        or beyond the ends it is kriged. Value ``i`` uses no row after ``cutoff[i]``.
        """
        knots, x, has_next = self._pad_known_rows(column)
        mean = self.imputation.mean[column]
        left = knots.searchsorted(times + TIME_TOLERANCE, side="right") - 1
        values, imputed = x[left], np.zeros(len(times))
        off_grid = np.flatnonzero(times - knots[left] > TIME_TOLERANCE)
        for start in range(0, len(off_grid), CHUNK_SIZE):
            chunk = off_grid[start : start + CHUNK_SIZE]
            rows = left[chunk, None] + np.arange(-1, 3)
            offsets, neighbors = knots[rows] - times[chunk, None], x[rows]
            adjacent, limits = has_next[left[chunk]], (x.min(), x.max())
            if cutoff is not None:
                future = knots[rows] > cutoff[chunk, None] + TIME_TOLERANCE
                offsets[future], neighbors[future] = np.inf, mean
                adjacent = adjacent & ~future[:, 2]
                run = self.find_run(times[chunk, None])
                in_run = np.where(self.find_run(knots[rows]) == run, neighbors, mean)
                limits = in_run.min(1, initial=mean), in_run.max(1, initial=mean)
            estimate, imputed[chunk] = self._estimate_values(
                column, times[chunk], offsets, neighbors - mean, adjacent
            )
            # A value outside the range of the data could be outside a curve's domain.
            values[chunk] = np.clip(estimate + mean, *limits)
        return values, imputed

    def _pad_known_rows(
        self, column: int
    ) -> tuple[FloatArray, FloatArray, NDArray[np.bool_]]:
        """Return a feature's known times and values, and where no gap follows a row.

        Two rows of the mean at each infinity give every time two neighbors per side.
        """
        known, mean = ~np.isnan(self.values[:, column]), self.imputation.mean[column]
        times = self.times[known]
        steps = times if self.unscaled_times is None else self.unscaled_times[known]
        has_next = np.zeros(len(times) + 4, dtype=bool)
        spacing = self.imputation.spacing
        min_gap = MIN_GAP * (1 if spacing is None else spacing[column])
        has_next[2:-3] = steps[1:] - steps[:-1] < min_gap
        return (
            np.concatenate([[-np.inf] * 2, times, [np.inf] * 2]),
            np.concatenate([[mean] * 2, self.values[known, column], [mean] * 2]),
            has_next,
        )

    def _estimate_values(
        self,
        column: int,
        times: FloatArray,
        offsets: FloatArray,
        neighbors: FloatArray,
        adjacent: NDArray[np.bool_],
    ) -> tuple[FloatArray, FloatArray]:
        """Return centered values and imputed fractions, from two neighbors per side."""
        values, imputed = np.zeros(len(times)), np.where(adjacent, 0.0, 1.0)
        values[adjacent] = _evaluate_spline(offsets[adjacent].T, neighbors[adjacent].T)
        if adjacent.all():
            return values, imputed
        distance = np.minimum(-offsets[:, 1], offsets[:, 2])
        kriged = ~adjacent & (distance <= MAX_KRIGING_DISTANCE)
        used = offsets[kriged]
        if self.unscaled_times is not None:
            # A low speed packs rows together, and their noise would look like a slope.
            used[used[:, 0] > used[:, 1] - MIN_KRIGING_SPACING, 0] = -np.inf
            used[used[:, 3] < used[:, 2] + MIN_KRIGING_SPACING, 3] = np.inf
        values[kriged], imputed[kriged] = krige(
            used, neighbors[kriged], self.imputation.autocorrelation[column]
        )
        # Before a run, a persistent input (as in a step test) is near its first value.
        run = self.find_run(times)
        before = (times < self.run_starts[run]) & (offsets[:, 2] < np.inf)
        before &= self.find_run(times + offsets[:, 2]) == run
        persistence = self.imputation.persistence[column]
        weight = np.interp(offsets[before, 2], PERSISTENCE_DISTANCES, persistence)
        values[before] += weight * (neighbors[before, 2] - values[before])
        imputed[before] *= 1 - weight**2
        return values, imputed

    def compute_timing_variance(
        self, times: FloatArray, lags: NDArray, column: int
    ) -> FloatArray | float:
        """Return the fraction of variance that `timing_error` adds at each lag."""
        if self.timing_error is None:
            return 0.0
        current, lagged = (
            np.interp(times[:, None] - lag, self.times, self.timing_error)
            for lag in (0, lags)
        )
        autocorrelation = self.imputation.autocorrelation[column]
        return compute_variogram(np.abs(current - lagged), autocorrelation)

    def has_history(self, times: FloatArray, window: range) -> NDArray[np.bool_]:
        """Return whether ``time - window`` lies in one segment, for each of `times`.

        A segment of the inputs ends at a gap that is longer than `window`.
        """
        known = self.times[~np.isnan(self.values).all(axis=1)]
        if not len(known):
            return np.zeros(len(times), dtype=bool)
        breaks = np.flatnonzero(np.diff(known) > len(window) + 1)
        starts, stops = known[np.r_[0, breaks + 1]], known[np.r_[breaks, -1]]
        earliest, latest = times - window[-1], times - window[0]
        segment = np.searchsorted(starts, earliest + TIME_TOLERANCE, side="right") - 1
        return (segment >= 0) & (latest <= stops[segment] + TIME_TOLERANCE)

    def find_nearest_row(self, times: FloatArray, columns: IndexArray) -> IndexArray:
        """Return the row within half a step of each time that has `columns`, or -1."""
        rows = np.flatnonzero(~np.isnan(self.values[:, columns]).any(axis=1))
        if not len(rows):
            return np.full(len(times), -1)
        known = self.times[rows]
        nearest = np.searchsorted((known[1:] + known[:-1]) / 2, times)
        offset = known[nearest] - times
        return np.where((offset >= -0.5) & (offset < 0.5), rows[nearest], -1)


def _estimate_spacing(times: FloatArray) -> float:
    """Return a lower bound, in whole steps, on nearly all gaps between `times`."""
    if len(times) < 2:
        return 1.0
    gap = np.quantile(np.diff(times), 0.05, method="lower")
    return float(max(np.floor(gap + TIME_TOLERANCE), 1))


def _estimate_column_params(
    times: FloatArray, x: FloatArray
) -> tuple[float, tuple[float, float], FloatArray]:
    times, x = times[~np.isnan(x)], x[~np.isnan(x)]
    persistence: FloatArray = np.zeros(len(PERSISTENCE_DISTANCES))
    if x.min() == x.max():
        return x[0], (1.0, 1.0), persistence
    max_abs = np.abs(x).max()
    x = x / max_abs
    segment = np.cumsum(np.diff(times, prepend=times[0]) >= MIN_RUN_SEPARATION)
    if (max_length := np.bincount(segment).max()) > 1:
        # The median increment, unlike the mean square, ignores a few step changes.
        increments = np.array(
            [
                np.median(np.abs(x[d:] - x[:-d])[segment[d:] == segment[:-d]])
                for d in np.minimum(PERSISTENCE_DISTANCES, max(max_length // 4, 1))
            ]
        )
        persistence = np.maximum(1 - (increments / 0.6745) ** 2 / (2 * x.var()), 0)
    return x.mean() * max_abs, fit_autocorrelation(times, x), persistence


def _evaluate_spline(times: FloatArray, x: FloatArray) -> FloatArray:
    """Evaluate a Catmull-Rom spline at time 0, which is between the middle two rows."""
    width, increment = times[2] - times[1], x[2] - x[1]
    fraction = -times[1] / width
    # The excess of the tangent over the secant, at each end of the interval.
    left, right = (
        np.where(
            span < MAX_KRIGING_DISTANCE,
            (x[i + 2] - x[i]) * (width / span) - increment,
            0,
        )
        for i, span in enumerate(times[2:] - times[:2])
    )
    curvature = (1 - fraction) * left - fraction * right
    return x[1] + fraction * (increment + (1 - fraction) * curvature)

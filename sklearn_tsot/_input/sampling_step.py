"""Infer the sampling step from the gaps between sorted times."""

import numpy as np
from numpy.typing import NDArray

from sklearn_tsot._input.arrays import compute_offsets
from sklearn_tsot._input.datetimes import ONE_SECOND
from sklearn_tsot._utils.typing import FloatArray, IndexArray

# A time within this fraction of a step of the grid is on it. That covers months,
# daylight saving and the jitter of a logger.
GRID_TOLERANCE = 0.25
MIN_ON_GRID_FRACTION = 0.9


def compute_gaps(times: NDArray, counts: IndexArray) -> FloatArray:
    """Return the time before each sorted row, and NaN at the start of a series.

    `counts` has the rows of each series. Dates and durations give seconds.
    """
    gaps = np.empty(len(times))
    np.divide(np.diff(times), ONE_SECOND if times.dtype.kind in "mM" else 1, gaps[1:])
    gaps[compute_offsets(counts)[:-1]] = np.nan
    return gaps


def is_off_grid(positions: FloatArray) -> NDArray[np.bool_]:
    """Return which positions, in steps, are not near an integer."""
    return np.abs(positions - positions.round()) > GRID_TOLERANCE


def is_whole(gaps: FloatArray) -> NDArray[np.bool_]:
    """Return which gaps, in steps, are near a positive integer."""
    return ~is_off_grid(gaps) & (gaps > 0.5)


def infer_steps(
    gaps: FloatArray, counts: IndexArray, min_density: float
) -> tuple[FloatArray, NDArray[np.bool_]]:
    """Return each series' step, and whether its times are on the grid of that step.

    On a grid, nearly all gaps are whole steps, and the fraction `min_density` of them
    are one step. Otherwise the step is the median gap.
    """
    starts = compute_offsets(counts)[:-1]

    def sum_by_series(values: NDArray) -> FloatArray:
        return np.add.reduceat(values, starts, dtype=np.float64)

    # The leading bits of a positive float sort as it does, and those of NaN last.
    keys = np.repeat(np.arange(len(counts), dtype=np.uint64) << 33, counts)
    keys |= gaps.view(np.uint64) >> 31
    keys.sort()
    n_gaps = sum_by_series(~np.isnan(gaps)).clip(1)
    ranks = np.outer([0.5, min_density], n_gaps - 1).astype(np.intp)
    quantiles = (keys[starts + ranks] << 31).view(np.float64)

    steps, has_grid = quantiles[0], np.zeros(len(counts), bool)
    # If most rows are absent, the step shows only in the shorter gaps.
    for quantile in quantiles:
        is_single = np.abs(gaps / np.repeat(quantile, counts) - 1) <= GRID_TOLERANCE
        n_single = sum_by_series(is_single)
        means = sum_by_series(np.where(is_single, gaps, 0)) / n_single.clip(1)
        n_whole = sum_by_series(is_whole(gaps / np.repeat(means, counts)))
        fits = n_whole >= MIN_ON_GRID_FRACTION * n_gaps
        fits &= (n_single >= min_density * n_gaps) & ~has_grid
        steps, has_grid = np.where(fits, means, steps), has_grid | fits
        if has_grid.all():
            break
    return steps, has_grid


def infer_common_step(gaps: FloatArray) -> float:
    """Return one step for all series: that of their grid, else the median gap."""
    gaps = gaps[~np.isnan(gaps)]
    if not len(gaps) or gaps.min() == gaps.max():
        return float(gaps[0]) if len(gaps) else 1.0
    (step,), (has_grid,) = infer_steps(gaps, np.array([len(gaps)]), min_density=0.1)
    return float(step if has_grid else np.quantile(gaps, 0.5, method="lower"))


def find_nearest(
    known: FloatArray, queries: FloatArray
) -> tuple[IndexArray, FloatArray]:
    """Return the index in sorted `known` nearest to each query, and the distance."""
    nearest = np.searchsorted((known[1:] + known[:-1]) / 2, queries)
    return nearest, np.abs(known[nearest] - queries)

"""Slow reference implementations of soft-DTW, independent of the kernel."""

from itertools import pairwise, product

import mpmath
import numpy as np
from scipy.special import logsumexp


def count_steps_from_fixed_end(n, m, open_begin):
    """Return each cell's row and column, counted from the end that is not open."""
    rows, columns = np.indices((n, m))
    return (n - 1 - rows, m - 1 - columns) if open_begin else (rows, columns)


def compute_cost_matrix(x, y, time_penalty=0, open_begin=False, open_end=False):
    """Return squared distances or, if y is None, x as precomputed costs."""
    n, m = len(x), len(x[0] if y is None else y)
    lags = np.subtract.outer(np.linspace(0, 1, n), np.linspace(0, 1, m))
    if open_begin or open_end:
        p, q = count_steps_from_fixed_end(n, m, open_begin)
        lags = (p - q) / max(m - 1, 1)
    if y is None:
        return x + time_penalty * lags**2
    x, y = (np.reshape(series, (len(series), -1)).astype(float) for series in (x, y))
    squares = (x[:, None] - y) ** 2
    n_observed = np.count_nonzero(~np.isnan(squares), axis=2).clip(1)
    return (
        np.nansum(squares, axis=2) * (x.shape[1] / n_observed) + time_penalty * lags**2
    )


def make_band_mask(n, m, band):
    """Return the cells within `band` steps of the shorter series from the diagonal."""
    if band is None or min(n, m) == 1:
        return np.ones((n, m), dtype=bool)
    if n > m:
        return make_band_mask(m, n, band).T
    radius = int(band * n) if 0 < band < 1 else band
    deviations = np.arange(n)[:, None] - np.linspace(0, n - 1, m) - 1e-9
    return np.abs(deviations) <= radius + 0.5


def make_cone_mask(p, q, max_slope):
    if max_slope is None:
        return np.ones(p.shape, dtype=bool)
    slope = max_slope * (1 + 1e-12)
    return (q <= slope * p) & (p <= slope * q)


def make_constraint_mask(
    n, m, band=None, max_slope=None, open_begin=False, open_end=False
):
    """Return the cells that both the band and the slope limit allow."""
    p, q = count_steps_from_fixed_end(n, m, open_begin)
    if open_begin or open_end:
        radius = np.inf if band is None else band
        if radius < 1:
            radius = int(band * min(n, m) + 1e-9)
        return (np.abs(p - q) <= radius) & make_cone_mask(p, q, max_slope)
    first_cone = make_cone_mask(p * (m - 1), q * (n - 1), max_slope)
    parallelogram = first_cone & first_cone[::-1, ::-1]
    return make_band_mask(n, m, band) & (parallelogram | make_band_mask(n, m, 0))


def enumerate_paths(n, m, first_column=0):
    """Yield the paths from (0, first_column) to (n - 1, m - 1)."""
    if n == 1 and m == first_column + 1:
        yield [(0, first_column)]
    for rows, columns in [(n - 1, m - 1), (n - 1, m), (n, m - 1)]:
        if rows and columns > first_column:
            for path in enumerate_paths(rows, columns, first_column):
                yield [*path, (n - 1, m - 1)]


def compute_by_enumeration(
    x,
    y,
    gamma,
    band=None,
    warp_penalty=0,
    time_penalty=0,
    *,
    max_slope=None,
    open_begin=False,
    open_end=False,
):
    """Return the value and the expected alignment, by enumerating all paths.

    Without any path, they are inf and zeros.
    """
    costs = compute_cost_matrix(x, y, time_penalty, open_begin, open_end)
    n, m = costs.shape
    allowed = make_constraint_mask(n, m, band, max_slope, open_begin, open_end)
    alignments, totals = [], []
    for last, first in product(
        range(m) if open_end else [m - 1], range(m) if open_begin else [0]
    ):
        for path in enumerate_paths(n, last + 1, first):
            cells = tuple(zip(*path, strict=True))
            if allowed[cells].all():
                alignments.append(np.zeros((n, m)))
                alignments[-1][cells] = 1
                n_warps = sum(a[0] == b[0] or a[1] == b[1] for a, b in pairwise(path))
                totals.append(costs[cells].sum() + warp_penalty * n_warps)
    totals = np.array(totals)
    if not np.isfinite(totals).any():
        return np.inf, np.zeros((n, m))
    if gamma == 0:
        return totals.min(), alignments[totals.argmin()]
    value = -gamma * logsumexp(-totals / gamma)
    return value, np.tensordot(np.exp((value - totals) / gamma), alignments, axes=1)


def compute_soft_min(values, gamma):
    return -gamma * np.logaddexp.reduce(-values / gamma) if gamma else min(values)


def compute_by_recursion(
    x,
    y,
    gamma,
    band=None,
    warp_penalty=0,
    time_penalty=0,
    *,
    max_slope=None,
    open_begin=False,
    open_end=False,
):
    """Return the value by the paper's recursion."""
    costs = compute_cost_matrix(x, y, time_penalty, open_begin, open_end)
    allowed = make_constraint_mask(*costs.shape, band, max_slope, open_begin, open_end)
    total = np.full(np.add(costs.shape, 1), np.inf)
    for i, j in np.argwhere(allowed):
        predecessors = np.array([total[i, j], total[i, j + 1], total[i + 1, j]])
        predecessors[1:] += warp_penalty
        if i == 0 and (j == 0 or open_begin):
            predecessors[0] = 0
        total[i + 1, j + 1] = costs[i, j] + compute_soft_min(predecessors, gamma)
    return compute_soft_min(total[-1], gamma) if open_end else total[-1, -1]


@mpmath.workdps(80)
def compute_with_mpmath(x, y, gamma, warp_penalty=0):
    """Return value and gradient for one channel, by forward and backward sums."""
    x, y = [mpmath.mpf(v) for v in x.tolist()], [mpmath.mpf(v) for v in y.tolist()]
    n, m, warp_weight = len(x), len(y), mpmath.exp(-mpmath.mpf(warp_penalty) / gamma)

    def compute_weight(a, b):
        return mpmath.exp(-((a - b) ** 2) / gamma)

    def sum_path_weights(x, y):
        total = {(-1, -1): 1}
        for i, j in np.ndindex(n, m):
            warped = warp_weight * (total.get((i - 1, j), 0) + total.get((i, j - 1), 0))
            total[i, j] = compute_weight(x[i], y[j]) * (
                total.get((i - 1, j - 1), 0) + warped
            )
        return total

    forward, backward = sum_path_weights(x, y), sum_path_weights(x[::-1], y[::-1])
    partition, gradient = forward[n - 1, m - 1], [0] * n
    for i, j in np.ndindex(n, m):
        cell_weight = (
            forward[i, j] * backward[n - 1 - i, m - 1 - j] / compute_weight(x[i], y[j])
        )
        gradient[i] += 2 * (x[i] - y[j]) * cell_weight / partition
    return float(-gamma * mpmath.log(partition)), np.array(gradient, dtype=float)


def approximate_gradient(function, point, step=1e-6):
    gradient = np.zeros(point.shape)
    for index in np.ndindex(point.shape):
        perturbation = np.zeros(point.shape)
        perturbation[index] = step
        gradient[index] = (
            (function(point + perturbation) - function(point - perturbation)) / 2 / step
        )
    return gradient

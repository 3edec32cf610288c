"""Search of z-normalized windows of the query's length, as in the UCR Suite."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import maximum_filter1d, minimum_filter1d

from sklearn_tsot._dtw import backend
from sklearn_tsot._dtw.batch import Pairs, RaggedBatch
from sklearn_tsot._dtw.costs import dispatch
from sklearn_tsot._dtw.neighbors.subsequence import Match
from sklearn_tsot._dtw.params import DTWParams
from sklearn_tsot._utils.typing import FloatArray, IndexArray

VALUES_PER_CALL = 2**18
WINDOWS_PER_CALL = 2**16


def znormalize(windows: FloatArray) -> FloatArray:
    """Scale each channel of each window to mean 0 and variance 1; constants to 0."""
    # Subtracting the first step makes a constant window exactly zero.
    windows = windows - windows[:, :1]
    windows -= windows.mean(axis=1, keepdims=True)
    std = np.sqrt(np.einsum("ijk,ijk->ik", windows, windows) / windows.shape[1])
    windows *= 1 / np.where(std, std, 1)[:, None]
    return windows


def _compute_lower_bounds(
    query: FloatArray,
    steps: FloatArray,
    segments: list[tuple[int, int]],
    dtw_params: DTWParams,
) -> FloatArray:
    """Return LB_Keogh of the window at each start; infinity outside the `segments`."""
    width = 2 * backend.compute_band_radius(dtw_params.band, len(query)) + 1
    lower = minimum_filter1d(query.T, width, mode="nearest")
    upper = maximum_filter1d(query.T, width, mode="nearest")
    bounds = np.full(len(steps), np.inf)
    for segment_start, stop in segments:
        for start in range(segment_start, stop - len(query) + 1, WINDOWS_PER_CALL):
            chunk = steps[start : min(start + WINDOWS_PER_CALL + len(query) - 1, stop)]
            lb_keogh: FloatArray | int = 0
            if dtw_params.metric == "sqeuclidean":
                lb_keogh = sum(
                    map(backend.compute_sliding_bounds, chunk.T, lower, upper)
                )
            # A margin for rounding: DTW normalizes the windows by other arithmetic.
            bounds[start : start + len(chunk) - len(query) + 1] = (
                lb_keogh * (1 - 1e-6) - 1e-9
            )
    return bounds


def _compute_cutoff(block_costs: FloatArray, n_matches: float) -> float:
    """Return an upper bound on the last match's cost, from each block's minimum.

    No window overlaps windows of two even blocks, or of two odd blocks.
    """
    halves = [
        half for half in (block_costs[::2], block_costs[1::2]) if len(half) >= n_matches
    ]
    return min(
        (np.partition(half, int(n_matches) - 1)[int(n_matches) - 1] for half in halves),
        default=np.inf,
    )


def iter_znormalized_matches(
    query: FloatArray,
    steps: FloatArray,
    segments: list[tuple[int, int]],
    dtw_params: DTWParams,
    max_cost: float,
    n_matches: float,
) -> Iterator[Match]:
    """Yield non-overlapping windows by ascending cost; exact up to `n_matches`."""
    length, block_size = len(query), 2 * len(query)
    bounds = _compute_lower_bounds(query, steps, segments, dtw_params)
    if not np.isfinite(bounds).any():
        return
    windows = np.moveaxis(sliding_window_view(steps, length, axis=0), -1, 1)
    costs = np.full(-(-len(steps) // block_size) * block_size, np.inf)
    block_costs = np.full(len(costs) // block_size, np.inf)
    cutoff = min(max_cost, np.finfo(float).max)

    def evaluate_windows(starts: IndexArray) -> None:
        """Compute DTW in order of the lower bounds, until they exceed `cutoff`."""
        nonlocal cutoff
        starts = starts[np.argsort(bounds[starts])]
        batch_size = max(VALUES_PER_CALL // query.size, 16)
        for offset in range(0, len(starts), batch_size):
            batch = starts[offset : offset + batch_size]
            if not len(batch := np.sort(batch[bounds[batch] <= cutoff])):
                return
            pairs = Pairs.from_one_to_all(
                query, RaggedBatch.from_array(znormalize(windows[batch]))
            )
            batch_costs = dispatch.compute_values(
                pairs, dtw_params, np.full(len(batch), cutoff)
            )
            costs[batch] = np.where(batch_costs <= cutoff, batch_costs, np.inf)
            bounds[batch] = np.inf
            np.minimum.at(block_costs, batch // block_size, costs[batch])
            cutoff = min(cutoff, _compute_cutoff(block_costs, n_matches))

    # The window with the lowest bound in each block gives an initial cutoff.
    padded = np.pad(bounds, (0, len(costs) - len(bounds)), constant_values=np.inf)
    best_in_block = padded.reshape(-1, block_size).argmin(axis=1)
    evaluate_windows(best_in_block + np.arange(0, len(costs), block_size))
    evaluate_windows(np.flatnonzero(bounds <= cutoff))

    starts = np.flatnonzero(costs <= cutoff)
    is_available = np.ones(len(costs), dtype=bool)
    for start in starts[np.argsort(costs[starts], kind="stable")].tolist():
        if is_available[start]:
            yield start, start + length, float(costs[start])
            is_available[max(start - length + 1, 0) : start + length] = False

"""Prune the candidates of a hard DTW search by LB_Keogh and early abandoning.

The filter works on float32 copies, which are twice as fast, and widens each cutoff by a
bound on the rounding error. It therefore never prunes one of the k nearest series.
"""

import numpy as np

from sklearn_tsot._dtw import backend
from sklearn_tsot._dtw.batch import Pairs, RaggedBatch
from sklearn_tsot._dtw.params import DTWParams
from sklearn_tsot._utils.typing import FloatArray, IndexArray

# The first round gives an initial cutoff; each later one extends the evaluated
# candidates by this factor.
FIRST_ROUND_SIZE, ROUND_GROWTH = 4, 4
DOWNSAMPLED_LENGTH = 32
SERIES_PER_TILE = 32
# LB_Keogh prunes little if the band's radius exceeds this fraction of the length.
MAX_RELATIVE_RADIUS = 0.25
FLOAT32_EPS = float(np.finfo(np.float32).eps)


def can_use_lb_keogh(
    series: RaggedBatch, queries: RaggedBatch, dtw_params: DTWParams
) -> bool:
    """Return True for equal lengths, a narrow band and the squared Euclidean cost."""
    length = series.max_length
    radius = backend.compute_band_radius(dtw_params.band, length)
    return (
        series.equal_lengths
        and queries.equal_lengths
        and queries.max_length == length
        and radius <= MAX_RELATIVE_RADIUS * length
        and dtw_params.metric == "sqeuclidean"
    )


def _pad_to_multiple_of_four(array: FloatArray) -> FloatArray:
    """Append zeros along the second axis, which the kernel reads four at a time."""
    size = array.shape[1]
    padded = np.zeros((len(array), size + -size % 4, *array.shape[2:]), array.dtype)
    padded[:, :size] = array
    return padded


def _compute_envelopes(array: FloatArray, radius: int) -> list[FloatArray]:
    """Return the lower and upper envelopes within `radius`, in tiles of series."""
    n_series, length, n_channels = array.shape
    # Pad the last tile with the last series, and each series with its edge values.
    indices = np.arange(n_series + -n_series % SERIES_PER_TILE).clip(max=n_series - 1)
    tiles = array[indices].reshape(-1, SERIES_PER_TILE, length, n_channels)
    time_indices = np.arange(-radius, length + radius)
    tiles = tiles.transpose(0, 2, 3, 1).take(time_indices, axis=1, mode="clip")
    envelopes = []
    for extremum in (np.minimum, np.maximum):
        envelope, width = tiles, 1
        # Each pass doubles the width of the sliding window.
        while shift := min(width, 2 * radius + 1 - width):
            envelope = extremum(envelope[:, :-shift], envelope[:, shift:])
            width += shift
        envelope = envelope.reshape(len(tiles), -1, SERIES_PER_TILE)
        envelopes.append(_pad_to_multiple_of_four(envelope))
    return envelopes


class _ScaledSeries:
    """Scaled float32 series, downsampled copies and, with a `radius`, envelopes."""

    def __init__(
        self, series: RaggedBatch, center: FloatArray, scale: float, radius: int | None
    ):
        steps = series.steps - center
        steps /= scale
        self.series = series.with_steps(steps.astype(np.float32))
        if series.equal_lengths:
            midpoints = 2 * np.arange(DOWNSAMPLED_LENGTH) + 1
            indices = midpoints * series.max_length // (2 * DOWNSAMPLED_LENGTH)
            downsampled = self.series.to_array()[:, indices]
        else:
            downsampled = self.series.resample(DOWNSAMPLED_LENGTH)
        self.downsampled = downsampled.reshape(len(series), -1)
        if radius is not None:
            rows = self.series.steps.reshape(len(series), -1)
            self.padded_rows = _pad_to_multiple_of_four(rows)
            self.envelopes = _compute_envelopes(self.series.to_array(), radius)

    def compute_lb_keogh(self, other: "_ScaledSeries") -> FloatArray:
        """Return LB_Keogh of each series against each envelope of `other`."""
        bounds = backend.compute_keogh_bounds(self.padded_rows, *other.envelopes)
        return bounds[:, : len(other.series)]


class LowerBoundFilter:
    """Training series, preprocessed to prune the search for any subset of `queries`."""

    def __init__(
        self, series: RaggedBatch, queries: RaggedBatch, dtw_params: DTWParams
    ):
        self.center, length = series.steps[0].astype(np.float64), series.max_length
        centered = (
            batch.with_steps(batch.steps - self.center) for batch in (series, queries)
        )
        self.scale = max(batch.max_abs for batch in centered) or 1.0
        self.power, self.dtw_params = 1, dtw_params.rescale(1 / self.scale)
        if dtw_params.metric == "sqeuclidean":
            self.power, self.dtw_params = 2, self.dtw_params.rescale(1 / self.scale)
        self.radius = (
            backend.compute_band_radius(dtw_params.band, length)
            if can_use_lb_keogh(series, queries, dtw_params)
            else None
        )
        self.train = _ScaledSeries(series, self.center, self.scale, self.radius)

        max_path_length = length + queries.max_length
        n_dimensions = series.n_channels + 2 * self.dtw_params.time_penalty
        # By Minkowski's inequality, rounding the inputs changes cost ** (1 / power) of
        # any path by at most this much.
        self.input_error = FLOAT32_EPS * (max_path_length * n_dimensions) ** (
            1 / self.power
        )
        # The relative error of summing a path's cost, here or in the exact pass.
        self.sum_error = FLOAT32_EPS * (max_path_length + 2) * (series.n_channels + 2)

    def _add_rounding_margin(self, costs: FloatArray) -> FloatArray:
        """Return the maximum float32 cost of a series that is truly at most as far."""
        roots = costs ** (1 / self.power) + 2 * self.input_error
        return roots**self.power * (1 + 2 * self.sum_error) ** 2

    def find_candidates(
        self, queries: RaggedBatch, k: int
    ) -> tuple[IndexArray, IndexArray]:
        """Return (query, series) index pairs that include each query's `k` nearest."""
        scaled = _ScaledSeries(queries, self.center, self.scale, self.radius)
        train = self.train
        # Rank by Euclidean distance, as those series are likely to give a low cutoff.
        squared_norms = np.square(train.downsampled).sum(axis=1)
        sort_keys = squared_norms - 2 * scaled.downsampled @ train.downsampled.T
        order = np.argsort(sort_keys, axis=1)
        bounds = np.zeros(order.shape, np.float32)
        if self.radius is not None:
            bounds = np.maximum(
                scaled.compute_lb_keogh(train), train.compute_lb_keogh(scaled).T
            )
            bounds = np.take_along_axis(bounds, order, axis=1)

        def compute_costs(
            mask: np.ndarray,
            first_rank: int,
            dtw_params: DTWParams,
            cutoffs: FloatArray | None,
        ) -> FloatArray:
            """Return DTW for the ranks from `first_rank` in `mask`, else infinity."""
            rows, ranks = np.divmod(np.flatnonzero(mask), mask.shape[1])
            costs = np.full(mask.shape, np.inf)
            if len(rows):
                columns = order[rows, first_rank + ranks]
                pairs = Pairs(scaled.series, train.series, rows, columns)
                costs[mask] = backend.compute_values(
                    pairs, dtw_params, None if cutoffs is None else cutoffs[rows]
                )
            return costs

        # The only path of band=0 lies within every band, so its cost is an upper bound.
        upper_bounds = compute_costs(
            np.ones((len(queries), k), bool), 0, self.dtw_params._replace(band=0), None
        )
        cutoffs = self._add_rounding_margin(upper_bounds.max(axis=1))
        costs = np.empty((len(queries), 0))
        while (start := costs.shape[1]) < order.shape[1]:
            stop = max(ROUND_GROWTH * start, FIRST_ROUND_SIZE, k)
            mask = bounds[:, start:stop] <= cutoffs[:, None]
            new_costs = compute_costs(mask, start, self.dtw_params, cutoffs)
            costs = np.hstack([costs, new_costs])
            kth_costs = (
                costs.min(axis=1)
                if k == 1
                else np.partition(costs, k - 1, axis=1)[:, k - 1]
            )
            cutoffs = np.minimum(cutoffs, self._add_rounding_margin(kth_costs))
        rows, ranks = np.nonzero(costs <= cutoffs[:, None])
        return np.ascontiguousarray(rows), order[rows, ranks]

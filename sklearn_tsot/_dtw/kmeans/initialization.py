"""Select the series that initialize the centers of k-means."""

from collections.abc import Callable

import numpy as np

from sklearn_tsot._dtw.barycenter.multiresolution import Resolution
from sklearn_tsot._dtw.batch import RaggedBatch
from sklearn_tsot._dtw.pairwise import compute_pairwise_values
from sklearn_tsot._dtw.weighted_batch import WeightedBatch, draw_indices
from sklearn_tsot._utils.typing import FloatArray, IndexArray

N_SWAP_CANDIDATES = 4


def _find_first_minimum(losses: FloatArray) -> int:
    """Return an argmin whose ties depend on the index, and not on rounding errors."""
    return int(np.argmax(losses <= losses.min() * (1 + 1e-9)))


def select_kmeans_plusplus_indices(
    resolution: Resolution,
    n_clusters: int,
    rng: np.random.RandomState,
    on_pass: Callable[[], object],
) -> IndexArray:
    """Select series by greedy k-means++, then improve them by local search.

    Both use hard DTW, which unlike soft-DTW is non-negative. The local search swaps out
    the outliers that k-means++ tends to select (Lattanzi and Sohler, ICML 2019).
    """
    weighted_batch, length, dtw_params, *_ = resolution
    series, weights = weighted_batch
    normalized_weights = weights / weights.sum() / series.lengths
    indices = np.empty(n_clusters, dtype=np.intp)
    distances = np.full((n_clusters, len(series)), np.inf)

    def draw_candidates(
        sampling_weights: FloatArray, size: int
    ) -> tuple[IndexArray, FloatArray]:
        on_pass()
        candidates = draw_indices(sampling_weights, size, rng)
        centers = RaggedBatch.from_array(weighted_batch.to_centers(candidates, length))
        return candidates, compute_pairwise_values(
            centers, series, dtw_params.hard, n_jobs=1
        )

    # The distance of each series to its nearest center.
    nearest = distances[0].copy()
    sampling_weights, n_candidates = weights, 1
    for cluster in range(n_clusters):
        candidates, trial_distances = draw_candidates(sampling_weights, n_candidates)
        trial_nearest = np.minimum(trial_distances, nearest)
        best = _find_first_minimum((trial_nearest * normalized_weights).sum(axis=1))
        indices[cluster], distances[cluster] = candidates[best], trial_distances[best]
        nearest = trial_nearest[best]
        sampling_weights = nearest * normalized_weights
        n_candidates = 2 + int(np.log(n_clusters))
    if n_clusters == 1:
        return indices

    labels = distances.argmin(axis=0)
    nearest, second_nearest = np.partition(distances, 1, axis=0)[:2]
    for _ in range(n_clusters):
        candidates, trial_distances = draw_candidates(
            nearest * normalized_weights, N_SWAP_CANDIDATES
        )
        # The current loss, then the loss after each candidate replaces each center.
        losses = [[(normalized_weights * nearest).sum()]]
        for row in trial_distances:
            after_insertion = np.minimum(row, nearest)
            increases = np.minimum(row, second_nearest) - after_insertion
            removal_costs = np.bincount(
                labels, normalized_weights * increases, n_clusters
            )
            losses.append((normalized_weights * after_insertion).sum() + removal_costs)
        if best := _find_first_minimum(np.concatenate(losses)):
            trial, cluster = divmod(best - 1, n_clusters)
            row = trial_distances[trial]
            stale = np.minimum(distances[cluster], row) <= second_nearest
            indices[cluster], distances[cluster] = candidates[trial], row
            labels[stale] = distances[:, stale].argmin(axis=0)
            two_nearest = np.partition(distances[:, stale], 1, axis=0)[:2]
            nearest[stale], second_nearest[stale] = two_nearest
    return indices


def select_random_indices(
    weighted_batch: WeightedBatch, n_clusters: int, rng: np.random.RandomState
) -> IndexArray:
    """Sample series by weight, without duplicates while distinct series remain."""
    sort_keys, weights = weighted_batch.compute_sort_keys(), weighted_batch.weights
    indices = np.empty(n_clusters, dtype=np.intp)
    for cluster in range(n_clusters):
        indices[cluster] = draw_indices(weights, 1, rng)[0]
        weights = weights * (sort_keys != sort_keys[indices[cluster]])
    return indices

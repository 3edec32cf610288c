"""Mini-batch k-means, which minimizes a running average of each center's majorizer."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from sklearn_tsot._dtw.barycenter.majorization import Clusters
from sklearn_tsot._dtw.barycenter.multiresolution import Resolution
from sklearn_tsot._dtw.barycenter.recentering import recenter
from sklearn_tsot._dtw.kmeans.lloyd import compute_center_distances
from sklearn_tsot._dtw.params import DTWParams
from sklearn_tsot._dtw.weighted_batch import WeightedBatch
from sklearn_tsot._utils.progress import make_progress_bar
from sklearn_tsot._utils.typing import FloatArray

# An exponent below 1 discounts the alignments with earlier, less accurate centers.
LEARNING_RATE_EXPONENT = 0.7
# Stop after this many consecutive mini-batches with a negligible decrease.
MAX_NO_IMPROVEMENT = 10


class MiniBatchState(NamedTuple):
    """The centers, and the running statistics that their next update needs."""

    centers: FloatArray
    cumulative_weights: FloatArray  # of all the series assigned to each center so far
    curvatures: FloatArray  # the running average of Majorizer.curvatures


def update_centers(
    state: MiniBatchState,
    batch: WeightedBatch,
    dtw_params: DTWParams,
    recentering: bool,
) -> MiniBatchState:
    """Move each center toward the barycenter of its members in `batch`."""
    centers, weights, curvatures = (array.astype(np.float64) for array in state)
    labels = compute_center_distances(batch.series, centers, dtw_params).argmin(axis=0)
    clusters = Clusters(batch, labels)
    indices = clusters.unique_labels
    weights[indices] += clusters.cluster_weights
    batch_fractions = clusters.cluster_weights / weights[indices]
    rates = batch_fractions[:, None, None] ** LEARNING_RATE_EXPONENT
    if recentering:
        # The mean timing of one batch is noisy, and tracking it would blur the centers.
        schedule = [Resolution(batch, centers.shape[1], dtw_params)] * 2
        means = recenter(schedule, labels, centers[indices], warp_time=False)
        centers[indices] += rates * (means - centers[indices])
    else:
        majorizer = clusters.majorize(centers[indices], dtw_params)
        curvatures[indices] += rates * (majorizer.curvatures - curvatures[indices])
        centers[indices] -= rates * majorizer.gradients / curvatures[indices]
    return MiniBatchState(centers, weights, curvatures)


def run_minibatches(
    state: MiniBatchState,
    batches: Iterator[WeightedBatch],
    n_batches_per_epoch: int,
    dtw_params: DTWParams,
    recentering: bool,
    min_decrease: float,
    max_epochs: int,
    verbose: bool,
) -> tuple[MiniBatchState, int, bool]:
    """Return the final state, the number of epochs begun, and whether it converged."""
    n_no_improvement, max_batches = 0, max_epochs * n_batches_per_epoch
    with make_progress_bar(verbose, "Mini-batches", unit=" batches") as bar:
        for batch_index, batch in enumerate(islice(batches, max_batches)):
            old_centers = state.centers
            state = update_centers(state, batch, dtw_params, recentering)
            # The decrease of the loss that the majorizer predicts for this update.
            squared_shifts = (state.centers - old_centers) ** 2
            decreases = (state.curvatures * squared_shifts).sum(axis=(1, 2)) / 2
            decrease = np.average(decreases, weights=state.cumulative_weights)
            n_no_improvement = n_no_improvement + 1 if decrease <= min_decrease else 0
            bar.update()
            if n_no_improvement == MAX_NO_IMPROVEMENT:
                return state, batch_index // n_batches_per_epoch + 1, True
    return state, max_epochs, False

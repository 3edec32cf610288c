"""Lloyd's algorithm, with a few warm-started MM iterations in each center update.

"Distances" here are the soft-DTW values that the assignment minimizes, which can be
negative. Their matrices have shape (n_centers, n_series).
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from sklearn_tsot._dtw.barycenter.majorization import (
    Clusters,
    anneal,
    compute_min_decrease,
    make_annealing_schedule,
    minimize_loss,
)
from sklearn_tsot._dtw.barycenter.multiresolution import (
    Resolution,
    resize_centers,
    select_descent_resolutions,
    select_scaled_resolutions,
    split_schedule,
)
from sklearn_tsot._dtw.barycenter.recentering import (
    make_recentering_schedule,
    recenter,
)
from sklearn_tsot._dtw.batch import Pairs, RaggedBatch
from sklearn_tsot._dtw.divergence import compute_pair_values
from sklearn_tsot._dtw.pairwise import compute_pairwise_values
from sklearn_tsot._dtw.params import DTWParams
from sklearn_tsot._dtw.weighted_batch import WeightedBatch
from sklearn_tsot._utils.progress import make_progress_bar
from sklearn_tsot._utils.typing import FloatArray, IndexArray

N_GAMMAS_PER_ASSIGNMENT = 4
# The MM iterations of a center update, after an assignment that changed labels or not.
MAX_MM_ITER = 3
MAX_MM_ITER_WITH_STABLE_LABELS = 20
# Thousands of times the relative rounding error of a distance in float32.
FLOAT32_TOLERANCE = 1e-3


class LloydResult(NamedTuple):
    """The result of one run at some resolution, in original units."""

    centers: FloatArray
    curvatures: FloatArray  # of the last majorizer, to initialize mini-batch updates
    distances: FloatArray
    loss: float
    min_decrease: float
    n_iter: int
    converged: bool
    precision_limited: bool  # as in DescentResult

    @property
    def labels(self) -> IndexArray:
        """The index of each series' nearest center."""
        return self.distances.argmin(axis=0)


def compute_center_distances(
    series: RaggedBatch, centers: FloatArray, dtw_params: DTWParams
) -> FloatArray:
    """Return the distance from each center to each series."""
    batch = RaggedBatch.from_array(centers.astype(series.dtype))
    return compute_pairwise_values(batch, series, dtw_params, n_jobs=1)


def _compute_distances_at(resolution: Resolution, centers: FloatArray) -> FloatArray:
    """Return the distances at `resolution`; they and `centers` have original units."""
    weighted_batch, _, dtw_params, *_ = resolution
    distances = compute_center_distances(
        weighted_batch.series, resolution.to_scaled(centers), dtw_params
    )
    return distances * resolution.cost_scale


def _compute_loss_at(resolution: Resolution, centers: FloatArray) -> float:
    distances = _compute_distances_at(resolution, centers)
    return resolution.weighted_batch.compute_loss(distances.min(axis=0))


def assign_series(pyramid: list[Resolution], result: LloydResult) -> LloydResult:
    """Update the distances and the loss at `pyramid[-1]`.

    Only distances near a series' minimum are guaranteed to have full precision.
    """
    target, finest = pyramid[-1], select_scaled_resolutions(pyramid)[-1]
    centers, series = result.centers, target.weighted_batch.series
    # With two centers, a first pass in float32 takes as much time as it saves.
    if len(centers) <= 2 or finest.weighted_batch.series.dtype == series.dtype:
        distances = _compute_distances_at(target, centers)
    else:
        distances = _compute_distances_at(finest, centers)
        minima = distances.min(axis=0)
        magnitudes = np.abs(minima) + finest.cost_scale * series.lengths
        is_candidate = distances <= minima + FLOAT32_TOLERANCE * magnitudes
        indices = np.divmod(np.flatnonzero(is_candidate), len(series))
        pairs = Pairs(RaggedBatch.from_array(centers), series, *indices)
        distances[indices] = compute_pair_values(pairs, target.dtw_params)
    loss = target.weighted_batch.compute_loss(distances.min(axis=0))
    return result._replace(distances=distances, loss=loss)


def _compute_assigned_hard_distances(
    series: RaggedBatch, centers: FloatArray, labels: IndexArray, dtw_params: DTWParams
) -> FloatArray:
    """Return the hard DTW of each series to its assigned center."""
    batch = RaggedBatch.from_array(centers.astype(series.dtype))
    pairs = Pairs(batch, series, labels, np.arange(len(series)))
    return compute_pair_values(pairs, dtw_params.hard)


def _relocate_empty_clusters(
    weighted_batch: WeightedBatch,
    centers: FloatArray,
    labels: IndexArray,
    dtw_params: DTWParams,
) -> IndexArray:
    """Return labels that give each empty cluster the series farthest from its center.

    That center is copied in place to the empty cluster, so the loss does not increase.
    """
    empty_clusters = np.flatnonzero(np.bincount(labels, minlength=len(centers)) == 0)
    if not len(empty_clusters):
        return labels
    series = weighted_batch.series
    distances = _compute_assigned_hard_distances(series, centers, labels, dtw_params)
    distances = distances / series.lengths
    labels, sort_keys = labels.copy(), weighted_batch.compute_sort_keys()
    for cluster in empty_clusters:
        # Duplicates move together, so only a cluster of distinct series can lose one.
        cluster_keys = np.empty(len(centers))
        cluster_keys[labels] = sort_keys
        movable = np.isin(labels, labels[sort_keys != cluster_keys[labels]])
        if not movable.any():
            break
        farthest = np.where(movable, distances, -1).argmax()
        centers[cluster] = centers[labels[farthest]]
        duplicates = (sort_keys == sort_keys[farthest]) & (labels == labels[farthest])
        labels[duplicates] = cluster
    return labels


def _anneal_with_reassignment(
    resolution: Resolution,
    centers: FloatArray,
    gammas: list[float],
    on_pass: Callable[[], object],
) -> FloatArray:
    """Anneal the centers, and periodically reassign the series by hard DTW."""
    weighted_batch, _, dtw_params, *_ = resolution
    series, centers = weighted_batch.series, resolution.to_scaled(centers)
    for start in range(0, len(gammas), N_GAMMAS_PER_ASSIGNMENT):
        distances = compute_center_distances(series, centers, dtw_params.hard)
        labels = _relocate_empty_clusters(
            weighted_batch, centers, distances.argmin(axis=0), dtw_params
        )
        clusters = Clusters(weighted_batch, labels, on_pass)
        indices, stop = clusters.unique_labels, start + N_GAMMAS_PER_ASSIGNMENT
        centers[indices] = anneal(
            clusters, centers[indices], gammas[start:stop], dtw_params
        )
    return resolution.to_original(centers)


def _find_changed_clusters(
    old_labels: IndexArray, new_labels: IndexArray
) -> IndexArray:
    """Return the clusters that lost or gained a series, with repetitions."""
    moved = old_labels != new_labels
    return np.concatenate([old_labels[moved], new_labels[moved]])


def run_lloyd(
    resolution: Resolution,
    centers: FloatArray,
    tol: float,
    max_iter: int,
    on_pass: Callable[[], object],
) -> LloydResult:
    """Alternate center updates and assignments; neither increases the loss."""
    weighted_batch, _, dtw_params, *_ = resolution
    series, centers = weighted_batch.series, resolution.to_scaled(centers)
    distances = compute_center_distances(series, centers, dtw_params)
    labels = distances.argmin(axis=0)
    loss = weighted_batch.compute_loss(distances.min(axis=0))
    hard_loss = weighted_batch.compute_loss(
        _compute_assigned_hard_distances(series, centers, labels, dtw_params)
    )
    min_decrease = compute_min_decrease(tol, hard_loss, dtw_params)
    curvatures = np.full((*centers.shape[:2], 1), 2 / centers.shape[1])
    # A center is active until it has converged and its members stop changing.
    active, max_mm_iter = np.ones(len(centers), dtype=bool), MAX_MM_ITER

    for n_iter in range(1, max_iter + 1):  # noqa: B007
        old_labels = _relocate_empty_clusters(
            weighted_batch, centers, labels, dtw_params
        )
        active[_find_changed_clusters(labels, old_labels)] = True
        active_labels = np.where(active[old_labels], old_labels, -1)
        clusters = Clusters(weighted_batch, active_labels, on_pass)
        indices = clusters.unique_labels
        descent = minimize_loss(
            clusters, centers[indices], dtw_params, min_decrease, max_mm_iter
        )
        centers[indices] = descent.centers
        curvatures[indices] = descent.majorizer.curvatures

        distances[indices] = compute_center_distances(
            series, descent.centers, dtw_params
        )
        labels = distances.argmin(axis=0)
        old_loss, loss = loss, weighted_batch.compute_loss(distances.min(axis=0))
        changed = _find_changed_clusters(old_labels, labels)
        active[:] = False
        active[indices[~descent.converged]] = active[changed] = True
        converged = not active.any() or old_loss - loss <= min_decrease
        if converged:
            break
        max_mm_iter = MAX_MM_ITER if len(changed) else MAX_MM_ITER_WITH_STABLE_LABELS
    return LloydResult(
        resolution.to_original(centers),
        curvatures,
        distances * resolution.cost_scale,
        loss * resolution.cost_scale,
        min_decrease * resolution.cost_scale,
        n_iter,
        converged,
        descent.precision_limited,
    )


def run_annealed_lloyd(
    initial_centers: FloatArray,
    temperature: float,
    pyramid: list[Resolution],
    tol: float,
    max_iter: int,
    verbose: bool,
) -> LloydResult:
    """Anneal, then run Lloyd's algorithm from coarse to fine.

    The loss at `pyramid[-1]` is at most that of `initial_centers`.
    """
    target, scaled = pyramid[-1], select_scaled_resolutions(pyramid)
    finest, descent_resolutions = scaled[-1], select_descent_resolutions(scaled)
    with make_progress_bar(verbose, "k-means", unit=" passes") as bar:
        run_at = partial(run_lloyd, tol=tol, max_iter=max_iter, on_pass=bar.update)
        centers = initial_centers
        hard_loss = _compute_loss_at(descent_resolutions[0].hard, centers)
        schedule = make_annealing_schedule(
            hard_loss, target.original_gamma, temperature
        )
        for resolution, gammas in split_schedule(scaled, schedule):
            centers = _anneal_with_reassignment(resolution, centers, gammas, bar.update)
        for resolution in descent_resolutions:
            result = run_at(resolution, centers)
            centers = result.centers
        if finest is not target:
            if result.converged and result.precision_limited:
                result = run_at(target, centers)
            else:
                result = assign_series(pyramid, result)
        initial_loss = _compute_loss_at(finest, initial_centers)
        if initial_loss < result.loss + result.min_decrease:
            unannealed = run_at(target, initial_centers)
            return unannealed if unannealed.loss < result.loss else result
        return result


def recenter_and_assign(
    pyramid: list[Resolution], result: LloydResult, on_pass: Callable[[], object]
) -> LloydResult:
    """Recenter the centers of `result`, then reassign the series at `pyramid[-1]`."""
    length, nonempty = pyramid[-1].length, np.unique(result.labels)
    old_centers = resize_centers(result.centers, length)
    centers, schedule = old_centers.copy(), make_recentering_schedule(pyramid)
    centers[nonempty] = recenter(
        schedule, result.labels, result.centers[nonempty], on_pass
    )
    curvatures = resize_centers(result.curvatures, length)
    curvatures = curvatures * result.centers.shape[1] / length
    result = assign_series(
        pyramid, result._replace(centers=centers, curvatures=curvatures)
    )
    # Two centers can become so similar that one loses every member.
    if len(emptied := np.setdiff1d(nonempty, result.labels)):
        centers[emptied] = old_centers[emptied]
        return assign_series(pyramid, result._replace(centers=centers))
    return result

"""Majorization-minimization (MM) of the soft-DTW loss, for several centers at once.

With the expected alignments fixed, the loss has a quadratic upper bound, the majorizer.
Its minimum sets each time step of a center to the weighted mean of the values aligned
with it. This MM step never increases the loss, and at gamma 0 it is an iteration of
DTW barycenter averaging (DBA). `anneal` and `minimize_loss` accelerate it with
over-relaxation and momentum.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sklearn_tsot._dtw.barycenter.multiresolution import resize_centers
from sklearn_tsot._dtw.batch import Pairs, RaggedBatch
from sklearn_tsot._dtw.divergence import (
    Corridor,
    compute_pair_derivatives,
    compute_pair_values,
)
from sklearn_tsot._dtw.params import DTWParams
from sklearn_tsot._dtw.weighted_batch import WeightedBatch
from sklearn_tsot._input.arrays import compute_offsets
from sklearn_tsot._utils.typing import FloatArray, IndexArray

# Any factor below 2 still decreases the majorizer, and escapes shallow minima sooner.
OVER_RELAXATION = 1.9
ANNEALING_MOMENTUM = 0.85
DESCENT_MOMENTUM = 0.7
# A temperature is gamma over the hard DTW loss. Annealing ends at the reciprocal.
INITIAL_TEMPERATURE = 60.0
COOLING_RATE = 0.7
# For shorter series, vectorizing across pairs saves as much time as a corridor.
MIN_CORRIDOR_LENGTH = 120


class Majorizer(NamedTuple):
    """The quadratic upper bound of each cluster's loss, tangent at its center."""

    losses: FloatArray  # (n_centers,), without the members' self terms
    gradients: FloatArray  # (n_centers, length, n_channels)
    curvatures: FloatArray  # (n_centers, length, 1), the diagonal of the Hessian

    @property
    def mm_steps(self) -> FloatArray:
        """The unaccelerated steps from the centers to the minima of the bound."""
        return -self.gradients / self.curvatures


class Clusters:
    """Series grouped by label, and the loss of each group as a function of its center.

    A cluster's loss is the weighted mean of ``sdtw(center, member) / len(member)``.

    Parameters
    ----------
    weighted_batch : WeightedBatch
        The series, with positive weights.
    labels : ndarray of shape (n_series,)
        The cluster of each series, or -1 to exclude it.
    on_pass : callable
        Called after each forward-backward pass over the members.

    Attributes
    ----------
    unique_labels : ndarray of shape (n_centers,)
        The labels that occur. Methods take and return one row for each.
    cluster_weights : ndarray of shape (n_centers,)
        The total weight of each cluster.
    cluster_starts : ndarray of shape (n_centers,)
        The index of each cluster's first member. Members are sorted by label.
    series_indices, center_indices : ndarray of shape (n_members,)
        The index of each member in `series`, and of its center in `unique_labels`.
    member_weights : ndarray of shape (n_members,)
        The sample weight of each member.
    normalized_weights : ndarray of shape (n_members, 1)
        `member_weights` divided by the cluster's weight and the member's length.
    """

    def __init__(
        self,
        weighted_batch: WeightedBatch,
        labels: IndexArray,
        on_pass: Callable[[], object] = lambda: None,
    ):
        self.series, self.on_pass = weighted_batch.series, on_pass
        self.corridor: Corridor | None = None
        counts = np.bincount(labels + 1)
        self.series_indices = np.argsort(labels, kind="stable")[counts[0] :]
        self.unique_labels = np.flatnonzero(counts[1:])
        sizes = counts[1:][self.unique_labels]
        self.center_indices = np.repeat(np.arange(len(sizes)), sizes)
        self.cluster_starts = compute_offsets(sizes)[:-1]
        self.member_weights = weighted_batch.weights[self.series_indices]
        self.cluster_weights = np.add.reduceat(self.member_weights, self.cluster_starts)
        fractions = self.member_weights / self.cluster_weights[self.center_indices]
        lengths = self.series.lengths[self.series_indices]
        self.normalized_weights = (fractions / lengths)[:, None]

    def make_pairs(self, centers: FloatArray) -> Pairs:
        """Return the pair (center, member) for each member."""
        batch = RaggedBatch.from_array(centers.astype(self.series.dtype, copy=False))
        return Pairs(batch, self.series, self.center_indices, self.series_indices)

    def set_corridor(self, positions: FloatArray, length: int) -> None:
        """Restrict later alignments of centers of `length` to a corridor.

        The corridor follows `positions`, as `compute_barycentric_projection` returns
        them for centers at this or a coarser resolution.
        """
        last_indices = self.series.lengths[self.series_indices, None] - 1
        paths = RaggedBatch(
            positions.reshape(-1, 1), positions.size // len(last_indices)
        ).interpolate_nan()
        columns = resize_centers(paths.to_array(), length)[..., 0] * last_indices
        # On a plateau, a soft alignment spreads like a random walk, by sqrt(length).
        # A multiple of 16 fills whole SIMD vectors.
        width = 16 * math.ceil(math.sqrt(length) / 16)
        self.corridor = Corridor(columns.round().astype(np.intp).ravel(), width)

    def _sum_by_cluster(self, per_member: FloatArray) -> FloatArray:
        rows = per_member.reshape(len(self.center_indices), -1)
        return np.add.reduceat(rows * self.normalized_weights, self.cluster_starts)

    def compute_losses(self, centers: FloatArray, dtw_params: DTWParams) -> FloatArray:
        """Return `Majorizer.losses` alone, without a backward pass or a corridor."""
        values = compute_pair_values(self.make_pairs(centers), dtw_params, exact=False)
        return self._sum_by_cluster(values)[:, 0]

    def majorize(self, centers: FloatArray, dtw_params: DTWParams) -> Majorizer:
        """Return the majorizer of each cluster's loss at its center."""
        pairs = self.make_pairs(centers)
        derivatives = compute_pair_derivatives(
            pairs, dtw_params, "masses", exact=False, corridor=self.corridor
        )
        assert derivatives.masses is not None
        self.on_pass()
        return Majorizer(
            self._sum_by_cluster(derivatives.values)[:, 0],
            self._sum_by_cluster(derivatives.gradients).reshape(centers.shape),
            # Avoid 0 / 0 in the MM step at a time step that every member is missing.
            2 * self._sum_by_cluster(derivatives.masses)[..., None].clip(1e-300),
        )


def make_annealing_schedule(
    hard_loss: float, final_gamma: float, temperature: float
) -> list[float]:
    """Return geometrically decreasing gammas, from `temperature * hard_loss`."""
    gammas, gamma = [], temperature * hard_loss
    while gamma > max(final_gamma, hard_loss / INITIAL_TEMPERATURE):
        gammas.append(gamma)
        gamma *= COOLING_RATE
    return gammas


def anneal(
    clusters: Clusters, centers: FloatArray, gammas: list[float], dtw_params: DTWParams
) -> FloatArray:
    """Track a minimum through decreasing `gammas`, by one accelerated step at each."""
    mm_iterate = centers
    for stage, gamma in enumerate(gammas):
        step = clusters.majorize(centers, dtw_params.with_gamma(gamma)).mm_steps
        previous_iterate, mm_iterate = mm_iterate, centers + step
        centers = mm_iterate + (OVER_RELAXATION - 1) * step
        if stage:
            centers += ANNEALING_MOMENTUM * (mm_iterate - previous_iterate)
    return mm_iterate


def compute_min_decrease(tol: float, hard_loss: float, dtw_params: DTWParams) -> float:
    """Convert the relative tolerance `tol` to an absolute decrease of the loss."""
    # Identical series have a hard loss of 0, which leaves gamma as the only scale.
    scale = hard_loss or dtw_params.gamma
    # The quadratic overestimates the divergence's curvature, so its steps are shorter.
    return tol * scale / (10 if dtw_params.has_self_terms else 1)


class DescentResult(NamedTuple):
    """The result of `minimize_loss`. Arrays have one row per center."""

    centers: FloatArray
    majorizer: Majorizer
    converged: np.ndarray
    n_iter: int
    precision_limited: bool  # whether rounding error may hide a further decrease


def minimize_loss(
    clusters: Clusters,
    centers: FloatArray,
    dtw_params: DTWParams,
    min_decrease: float,
    max_iter: int,
    *,
    accelerate: bool = True,
) -> DescentResult:
    """Decrease each cluster's loss monotonically by MM steps.

    A step that does not decrease the loss is rejected, and restarts the momentum.
    """
    majorizer = clusters.majorize(centers, dtw_params)
    centers = centers.astype(np.float64)
    relative_error = 4 * np.finfo(clusters.series.dtype).eps
    mm_iterate, step = centers, majorizer.mm_steps
    n_consecutive = np.zeros((len(centers), 1, 1))  # accepted steps since a restart
    # The quadratic does not bound the divergence, for which even an MM step can fail.
    damping = np.ones((len(centers), 1, 1))
    for n_iter in range(1, max_iter + 1):  # noqa: B007
        previous_iterate, mm_iterate = mm_iterate, centers + step
        momentum = np.minimum(n_consecutive / (n_consecutive + 2), DESCENT_MOMENTUM)
        trial = mm_iterate + momentum * (mm_iterate - previous_iterate)
        trial += (OVER_RELAXATION - 1) * (n_consecutive > 0) * step
        trial_majorizer = clusters.majorize(trial, dtw_params)
        decrease = majorizer.losses - trial_majorizer.losses
        accepted = decrease > 0
        if accepted.all():
            centers, majorizer = trial, trial_majorizer
        else:
            for current, proposed in zip(
                (centers, *majorizer), (trial, *trial_majorizer), strict=True
            ):
                current[accepted] = proposed[accepted]
            damping[~accepted & (n_consecutive.ravel() == 0)] /= 4
        n_consecutive = (n_consecutive + accelerate) * accepted[:, None, None]

        step = damping * majorizer.mm_steps
        predicted_decrease = -np.einsum("ijk,ijk->i", majorizer.gradients, step) / 2
        rounding_error = relative_error * np.abs(majorizer.losses)
        threshold = min_decrease + rounding_error
        converged = np.maximum(predicted_decrease, decrease / 4) <= threshold
        if converged.all():
            break
    precision_limited = np.minimum(predicted_decrease, min_decrease) <= rounding_error
    return DescentResult(centers, majorizer, converged, n_iter, precision_limited.any())

"""Recentering: average the aligned members of each center, in value and in time.

The DTW minimizer counts a member once for each of its time steps that is aligned with a
time step of the center. Members of large amplitude align many time steps with one,
which becomes a spike, and nothing constrains the time of an event. Recentering instead
aligns each member with a template, which is the center adjusted to the member's mean
and amplitude. Each member then counts once per time step, and each time step moves to
the mean time of the values aligned with it.
"""

import math
from collections.abc import Callable
from itertools import product

import numpy as np

from sklearn_tsot._dtw.alignment import compute_barycentric_projection
from sklearn_tsot._dtw.barycenter.majorization import MIN_CORRIDOR_LENGTH, Clusters
from sklearn_tsot._dtw.barycenter.multiresolution import Resolution
from sklearn_tsot._dtw.batch import Pairs, RaggedBatch
from sklearn_tsot._dtw.params import DTWParams
from sklearn_tsot._utils.typing import FloatArray, IndexArray

# Further iterations change the error to a known curve by less than 1%.
N_RECENTERING_ITERATIONS = 4
# Smoothing prevents the alignment of noise. Above this ratio it blurs the signal.
MAX_GAMMA_TO_NOISE_RATIO = 150.0


def _align_members(
    clusters: Clusters, templates: FloatArray, dtw_params: DTWParams
) -> tuple[FloatArray, FloatArray]:
    """Project each member onto its template's time axis.

    Return the aligned values, and their relative positions in the member, from 0 to 1.
    """
    batch = RaggedBatch.from_array(templates.astype(clusters.series.dtype, copy=False))
    pairs = Pairs(
        batch, clusters.series, np.arange(len(batch)), clusters.series_indices
    )
    steps, positions = compute_barycentric_projection(
        pairs, dtw_params, clusters.corridor
    )
    clusters.on_pass()
    return steps.reshape(templates.shape), positions.reshape(len(batch), -1, 1)


def _average_by_cluster(
    clusters: Clusters, per_member: FloatArray, observed: np.ndarray | None = None
) -> FloatArray:
    """Average each cluster's observed values, or all its values where there is none."""
    weights, starts = clusters.member_weights[:, None, None], clusters.cluster_starts
    if observed is not None and not observed.all():
        any_observed = np.logical_or.reduceat(observed, starts)[clusters.center_indices]
        weights = weights * (observed | ~any_observed)
    sums = np.add.reduceat(per_member * weights, starts)
    return sums / np.add.reduceat(weights, starts)


def _warp_to_mean_time(
    clusters: Clusters, centers: FloatArray, positions: FloatArray
) -> FloatArray:
    """Move each time step to its mean aligned position, then resample uniformly."""
    n_centers, length, n_channels = centers.shape
    grid = np.arange(length) / max(length - 1, 1)
    shifts = RaggedBatch.from_array(positions - grid[:, None]).interpolate_nan()
    mean_shifts = _average_by_cluster(clusters, shifts.to_array())[..., 0]
    times = np.maximum.accumulate(grid + mean_shifts, axis=1).clip(0, 1)
    times[:, 0], times[:, -1] = 0, 1
    warped = np.empty_like(centers)
    for k, channel in product(range(n_centers), range(n_channels)):
        warped[k, :, channel] = np.interp(grid, times[k], centers[k, :, channel])
    return warped


def _estimate_affine_parameters(
    clusters: Clusters, aligned: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return each member's mean, and its amplitude relative to its cluster's."""
    means = aligned.mean(axis=1, keepdims=True, dtype=np.float64)
    stds = np.sqrt(np.square(aligned - means).mean(axis=1, keepdims=True))
    mean_stds = _average_by_cluster(clusters, stds)[clusters.center_indices]
    return means, stds / np.where(mean_stds, mean_stds, 1)


def _make_templates(
    clusters: Clusters, centers: FloatArray, means: FloatArray, amplitudes: FloatArray
) -> FloatArray:
    """Return each member's center, adjusted to the member's mean and amplitude."""
    shapes = centers - centers.mean(axis=1, keepdims=True)
    return shapes[clusters.center_indices] * amplitudes + means


def recenter(
    schedule: list[Resolution],
    labels: IndexArray,
    centers: FloatArray,
    on_pass: Callable[[], object] = lambda: None,
    *,
    warp_time: bool = True,
) -> FloatArray:
    """Return the mean of each cluster's aligned members, with events at the mean time.

    `schedule` is the resolution of each iteration. The first iteration aligns the
    members with `centers`, and later ones with templates. `centers` and the result are
    in original units, with one row for each label that occurs.
    """
    templates, positions, max_gamma = None, None, math.inf
    for n_iter, resolution in enumerate(schedule, 1):
        clusters = Clusters(resolution.weighted_batch, labels, on_pass)
        templates = resolution.to_scaled(
            centers[clusters.center_indices] if templates is None else templates
        )
        gamma = min(resolution.dtw_params.gamma, max_gamma / resolution.cost_scale)
        dtw_params = resolution.dtw_params._replace(gamma=gamma)
        # Once the timing has converged, the alignments stay near the previous ones.
        if (
            positions is not None
            and n_iter >= N_RECENTERING_ITERATIONS
            and resolution.length >= MIN_CORRIDOR_LENGTH
        ):
            clusters.set_corridor(positions, resolution.length)
        aligned, positions = _align_members(clusters, templates, dtw_params)
        centers = _average_by_cluster(clusters, aligned, ~np.isnan(positions))
        # Resampling attenuates sharp peaks, so the last iteration only averages values.
        if n_iter == len(schedule):
            break
        means, amplitudes = _estimate_affine_parameters(clusters, aligned)
        residuals = aligned - _make_templates(clusters, centers, means, amplitudes)
        variances = np.square(residuals).sum(axis=(1, 2)) / resolution.length
        total_weight = clusters.cluster_weights.sum()
        noise_variance = (variances * clusters.member_weights).sum() / total_weight
        max_gamma = MAX_GAMMA_TO_NOISE_RATIO * noise_variance * resolution.cost_scale
        if warp_time:
            centers = _warp_to_mean_time(clusters, centers, positions)
        templates = resolution.to_original(
            _make_templates(clusters, centers, means, amplitudes)
        )
    if dtw_params.has_self_terms:
        # Debias as the divergence does: subtract the blur of a center's self-alignment.
        batch = RaggedBatch.from_array(centers)
        blurred = compute_barycentric_projection(
            Pairs.from_rowwise(batch, batch), dtw_params
        ).steps
        centers = 2 * centers - blurred.reshape(centers.shape)
    return resolution.to_original(centers)


def make_recentering_schedule(pyramid: list[Resolution]) -> list[Resolution]:
    """Repeat the first resolution, then list each finer one once."""
    return pyramid[:1] * (N_RECENTERING_ITERATIONS - 1) + (pyramid[1:] or pyramid)

"""The barycenter of one set of series: the best run of several initializations."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sklearn_tsot._dtw.alignment import compute_barycentric_projection
from sklearn_tsot._dtw.barycenter.initialization import (
    Initialization,
    make_default_initializations,
)
from sklearn_tsot._dtw.barycenter.majorization import (
    MIN_CORRIDOR_LENGTH,
    Clusters,
    anneal,
    compute_min_decrease,
    make_annealing_schedule,
    minimize_loss,
)
from sklearn_tsot._dtw.barycenter.multiresolution import (
    Resolution,
    build_pyramid,
    select_coarse_resolutions,
    select_descent_resolutions,
    select_final_resolutions,
    select_scaled_resolutions,
    split_schedule,
)
from sklearn_tsot._dtw.barycenter.recentering import (
    make_recentering_schedule,
    recenter,
)
from sklearn_tsot._dtw.params import DTWParams
from sklearn_tsot._dtw.weighted_batch import WeightedBatch
from sklearn_tsot._utils.jobs import run_jobs
from sklearn_tsot._utils.progress import make_progress_bar
from sklearn_tsot._utils.typing import FloatArray

# A corridor of 16 or more time steps covers the error of an alignment that was computed
# this many resolutions coarser.
N_CORRIDOR_HALVINGS = 2


class BarycenterResult(NamedTuple):
    """A barycenter and the diagnostics of its last descent, in original units."""

    series: FloatArray
    loss: float  # without the self terms of the averaged series
    n_iter: int
    converged: bool
    min_decrease: float
    precision_limited: bool  # as in DescentResult


class BarycenterOptimizer:
    """The phases of the search, for one cluster that contains every series.

    Methods work at a given resolution, but take and return barycenters and losses in
    original units.
    """

    def __init__(self, n_series: int, max_iter: int, on_pass: Callable[[], object]):
        self.labels = np.zeros(n_series, np.intp)
        self.max_iter, self.on_pass = max_iter, on_pass

    def _make_cluster(self, resolution: Resolution) -> Clusters:
        return Clusters(resolution.weighted_batch, self.labels, self.on_pass)

    def compute_loss(self, resolution: Resolution, barycenter: FloatArray) -> float:
        """Return the loss of `barycenter`."""
        losses = self._make_cluster(resolution).compute_losses(
            resolution.to_scaled(barycenter[None]), resolution.dtw_params
        )
        return losses[0] * resolution.cost_scale

    def anneal(
        self, resolution: Resolution, barycenter: FloatArray, gammas: list[float]
    ) -> FloatArray:
        """Anneal through `gammas`, which are in the units of `resolution`."""
        cluster = self._make_cluster(resolution)
        centers = resolution.to_scaled(barycenter[None])
        centers = anneal(cluster, centers, gammas, resolution.dtw_params)
        return resolution.to_original(centers)[0]

    def minimize(
        self,
        resolution: Resolution,
        barycenter: FloatArray,
        min_decrease: float,
        *,
        corridor_source: Resolution | None = None,
        accelerate: bool = True,
    ) -> BarycenterResult:
        """Minimize the loss, near the alignments at `corridor_source` if it is set."""
        cluster = self._make_cluster(resolution)
        if corridor_source is not None and resolution.length >= MIN_CORRIDOR_LENGTH:
            pairs = self._make_cluster(corridor_source).make_pairs(
                corridor_source.to_scaled(barycenter[None])
            )
            cluster.set_corridor(
                compute_barycentric_projection(
                    pairs, corridor_source.dtw_params
                ).positions,
                resolution.length,
            )
        descent = minimize_loss(
            cluster,
            resolution.to_scaled(barycenter[None]),
            resolution.dtw_params,
            min_decrease / resolution.cost_scale,
            self.max_iter,
            accelerate=accelerate,
        )
        return BarycenterResult(
            resolution.to_original(descent.centers)[0],
            descent.majorizer.losses[0] * resolution.cost_scale,
            descent.n_iter,
            descent.converged[0],
            min_decrease,
            descent.precision_limited,
        )

    def recenter(
        self, pyramid: list[Resolution], result: BarycenterResult
    ) -> BarycenterResult:
        """Recenter `result` from coarse to fine, and evaluate it at `pyramid[-1]`."""
        schedule = make_recentering_schedule(pyramid)
        series = recenter(schedule, self.labels, result.series[None], self.on_pass)[0]
        loss = self.compute_loss(pyramid[-1], series)
        return result._replace(series=series, loss=loss)


def _find_local_minimum(
    optimizer: BarycenterOptimizer,
    pyramid: list[Resolution],
    init: Initialization,
    tol: float,
) -> BarycenterResult:
    """Anneal, then descend; the loss at `pyramid[-1]` is at most that of `init`."""
    target, gamma = pyramid[-1], pyramid[-1].original_gamma
    scaled = select_scaled_resolutions(pyramid)
    finest, descent_resolutions = scaled[-1], select_descent_resolutions(scaled)
    hard_loss = optimizer.compute_loss(finest.hard, init.series)
    # A large gamma removes the plateaus of the loss, so descent can stop sooner.
    loss_scale = min(max(gamma / 2, hard_loss), 4 * hard_loss)
    min_decrease = compute_min_decrease(
        tol, loss_scale, target.dtw_params._replace(gamma=gamma)
    )
    if not init.temperature and not gamma:
        # DBA's steps are short, so a small decrease does not imply convergence.
        return optimizer.minimize(
            target, init.series, min_decrease / 10_000, accelerate=False
        )

    barycenter = init.series
    schedule = make_annealing_schedule(hard_loss, gamma, init.temperature)
    for resolution, gammas in split_schedule(scaled, schedule):
        barycenter = optimizer.anneal(resolution, barycenter, gammas)
    for index, resolution in enumerate(descent_resolutions):
        corridor_source = descent_resolutions[max(index - N_CORRIDOR_HALVINGS, 0)]
        result = optimizer.minimize(
            resolution, barycenter, min_decrease, corridor_source=corridor_source
        )
        barycenter = result.series
    # On a mixture of shapes, annealing can reach a much worse minimum than DBA.
    if gamma < hard_loss / 2:
        dba = optimizer.minimize(
            descent_resolutions[0].hard, init.series, min_decrease, accelerate=False
        )
        if optimizer.compute_loss(finest, dba.series) < result.loss:
            result = optimizer.minimize(
                finest, dba.series, min_decrease, corridor_source=corridor_source
            )
    if finest is not target:
        if result.precision_limited:
            result = optimizer.minimize(target, result.series, min_decrease)
        else:
            result = result._replace(loss=optimizer.compute_loss(target, result.series))
    if optimizer.compute_loss(finest, init.series) < result.loss + min_decrease:
        unannealed = optimizer.minimize(target, init.series, min_decrease)
        return unannealed if unannealed.loss < result.loss else result
    return result


def _run_initialization(
    pyramid: list[Resolution],
    init: Initialization,
    rank_by_recentered_loss: bool,
    tol: float,
    max_iter: int,
    verbose: bool,
) -> BarycenterResult:
    """Return the local minimum from `init`, with the loss by which runs are ranked."""
    n_series = len(pyramid[0].weighted_batch.series)
    with make_progress_bar(verbose, "Barycenter", unit=" passes") as bar:
        optimizer = BarycenterOptimizer(n_series, max_iter, bar.update)
        result = _find_local_minimum(optimizer, pyramid, init, tol)
        if rank_by_recentered_loss:
            return result._replace(loss=optimizer.recenter(pyramid[-1:], result).loss)
        return result


def solve_barycenter(
    pyramid: list[Resolution],
    initializations: list[Initialization],
    recentering: bool = False,
    tol: float = 3e-4,
    max_iter: int = 300,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> BarycenterResult:
    """Return the result with the lowest loss over `initializations`.

    With `recentering`, a minimum only initializes the recentering, so the runs use the
    coarse resolutions and only the best is refined.
    """
    search_pyramid = select_coarse_resolutions(pyramid) if recentering else pyramid
    n_init = len(initializations)
    options = recentering and n_init > 1, tol, max_iter, verbose
    jobs = [(search_pyramid, init, *options) for init in initializations]
    results = run_jobs(_run_initialization, jobs, n_jobs)
    results = make_progress_bar(verbose, "Runs", iterable=results, total=n_init)
    best = min(results, key=lambda result: result.loss)
    if not recentering:
        return best
    n_series = len(pyramid[0].weighted_batch.series)
    with make_progress_bar(verbose, "Recentering", unit=" passes") as bar:
        optimizer = BarycenterOptimizer(n_series, max_iter, bar.update)
        final = select_final_resolutions(pyramid)
        if final[0].length > search_pyramid[-1].length:
            best = optimizer.minimize(
                final[0], best.series, best.min_decrease, corridor_source=final[0]
            )
        return optimizer.recenter(final, best)


def solve_default_barycenter(
    weighted_batch: WeightedBatch,
    length: int,
    dtw_params: DTWParams,
    recentering: bool,
    tol: float,
    max_iter: int,
) -> BarycenterResult:
    """Build the pyramid, and solve from the default initializations."""
    pyramid = build_pyramid(weighted_batch, length, dtw_params)
    initializations = make_default_initializations(pyramid, recentering)
    return solve_barycenter(pyramid, initializations, recentering, tol, max_iter)

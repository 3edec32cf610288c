"""The k-means solver: the best of several runs, optionally refined on mini-batches."""

from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from sklearn_tsot._dtw.barycenter.majorization import INITIAL_TEMPERATURE
from sklearn_tsot._dtw.barycenter.multiresolution import (
    Resolution,
    build_pyramid,
    select_coarse_resolutions,
    select_final_resolutions,
)
from sklearn_tsot._dtw.kmeans.initialization import (
    select_kmeans_plusplus_indices,
    select_random_indices,
)
from sklearn_tsot._dtw.kmeans.lloyd import (
    LloydResult,
    recenter_and_assign,
    run_annealed_lloyd,
    run_lloyd,
)
from sklearn_tsot._dtw.kmeans.minibatch import MiniBatchState, run_minibatches
from sklearn_tsot._dtw.params import DTWParams
from sklearn_tsot._dtw.weighted_batch import WeightedBatch
from sklearn_tsot._utils.jobs import run_jobs
from sklearn_tsot._utils.progress import make_progress_bar
from sklearn_tsot._utils.typing import FloatArray

# The runs cycle through these. A high one suits most data, and a low one fine detail.
RUN_TEMPERATURES = (
    INITIAL_TEMPERATURE,
    INITIAL_TEMPERATURE / 4,
    INITIAL_TEMPERATURE,
    0,
)
# With mini-batches, the runs use a subsample of at least this many series per cluster.
MIN_SERIES_PER_CLUSTER = 50
# Recentering moves a center farther than the last iterations would, so runs stop early.
RECENTERING_TOL_FACTOR = 10


class KMeansResult(NamedTuple):
    """The result of `solve_kmeans`."""

    state: MiniBatchState
    distances: FloatArray | None  # (n_centers, n_series), or None after mini-batches
    n_iter: int  # of Lloyd's algorithm, or the number of epochs
    converged: bool


def _initialize_centers(
    init: str | FloatArray,
    n_clusters: int,
    original: Resolution,
    coarse: Resolution,
    rng: np.random.RandomState,
    verbose: bool,
) -> FloatArray:
    """Return initial centers at the `original` resolution; k-means++ uses `coarse`."""
    if not isinstance(init, str):
        return init
    if init == "random":
        indices = select_random_indices(original.weighted_batch, n_clusters, rng)
    else:
        with make_progress_bar(verbose, "Seeding", unit=" passes") as bar:
            indices = select_kmeans_plusplus_indices(
                coarse, n_clusters, rng, bar.update
            )
    return original.weighted_batch.to_centers(indices, original.length)


def _refine_and_recenter(
    result: LloydResult,
    pyramid: list[Resolution],
    tol: float,
    max_iter: int,
    verbose: bool,
) -> LloydResult:
    """Convert a coarse solution to recentered centers of the original data."""
    final = select_final_resolutions(pyramid)
    with make_progress_bar(verbose, "Recentering", unit=" passes") as bar:
        if final[0].length > result.centers.shape[1]:
            result = run_lloyd(final[0], result.centers, tol, max_iter, bar.update)
        return recenter_and_assign(final, result, bar.update)


def solve_kmeans(
    weighted_batch: WeightedBatch,
    n_clusters: int,
    length: int,
    dtw_params: DTWParams,
    init: str | FloatArray,
    rng: np.random.RandomState,
    *,
    recentering: bool,
    n_init: int,
    batch_size: int | None,
    tol: float,
    max_iter: int,
    n_jobs: int | None,
    verbose: bool,
) -> KMeansResult:
    """Return the best of `n_init` runs, which with `recentering` are coarse."""
    subsample = weighted_batch
    if batch_size is not None:
        subsample_size = max(batch_size, MIN_SERIES_PER_CLUSTER * n_clusters)
        if subsample_size < len(weighted_batch.series):
            subsample = next(weighted_batch.iter_minibatches(subsample_size, rng))

    pyramid = build_pyramid(subsample, length, dtw_params)
    coarse = select_coarse_resolutions(pyramid)
    search_pyramid = coarse if recentering else pyramid
    tol_factor = RECENTERING_TOL_FACTOR if recentering else 1
    tol = tol_factor * tol
    init_args = init, n_clusters, pyramid[-1], coarse[-1], rng, verbose
    run_args = search_pyramid, tol, max_iter, verbose
    jobs = (
        (_initialize_centers(*init_args), temperature, *run_args)
        for temperature in islice(cycle(RUN_TEMPERATURES), n_init)
    )
    results = run_jobs(run_annealed_lloyd, jobs, n_jobs)
    # Unlike the progress bar of a run, this one is displayed by the parent process.
    results = make_progress_bar(verbose, "Runs", iterable=results, total=n_init)
    best = min(results, key=lambda result: result.loss)
    if recentering:
        best = _refine_and_recenter(best, pyramid, tol, max_iter, verbose)
    weights = np.bincount(best.labels, subsample.weights, n_clusters)
    state = MiniBatchState(best.centers, weights.astype(float), best.curvatures)
    if batch_size is None or subsample is weighted_batch:
        return KMeansResult(state, best.distances, best.n_iter, best.converged)

    standardized = pyramid[-2]
    state, n_epochs, converged = run_minibatches(
        state._replace(centers=standardized.to_scaled(state.centers)),
        map(standardized.scale_batch, weighted_batch.iter_minibatches(batch_size, rng)),
        -(-len(weighted_batch.series) // batch_size),
        standardized.dtw_params,
        recentering,
        best.min_decrease / standardized.cost_scale / tol_factor,
        max_iter,
        verbose,
    )
    state = state._replace(centers=standardized.to_original(state.centers))
    return KMeansResult(state, None, n_epochs, converged)

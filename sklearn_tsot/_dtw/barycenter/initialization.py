"""Initializations of the barycenter solver."""

from collections.abc import Iterator
from itertools import cycle
from typing import NamedTuple

import numpy as np

from sklearn_tsot._dtw.barycenter.majorization import INITIAL_TEMPERATURE
from sklearn_tsot._dtw.barycenter.multiresolution import (
    Resolution,
    select_coarse_resolutions,
)
from sklearn_tsot._dtw.batch import RaggedBatch
from sklearn_tsot._dtw.pairwise import compute_pairwise_values
from sklearn_tsot._dtw.params import DTWParams
from sklearn_tsot._dtw.weighted_batch import WeightedBatch, draw_indices
from sklearn_tsot._utils.typing import FloatArray

MAX_MEDOID_CANDIDATES = 64


class Initialization(NamedTuple):
    """An initial barycenter, and the temperature at which its annealing starts.

    A temperature of 0 disables annealing, which at gamma 0 gives DBA.
    """

    series: FloatArray
    temperature: float = INITIAL_TEMPERATURE


def find_medoid(
    weighted_batch: WeightedBatch, length: int, dtw_params: DTWParams
) -> FloatArray:
    """Return the series with the lowest hard DTW loss, of evenly spaced candidates."""
    n_series = len(weighted_batch.series)
    indices = np.linspace(0, n_series - 1, min(n_series, MAX_MEDOID_CANDIDATES))
    candidates = weighted_batch.to_centers(indices.round().astype(np.intp), length)
    distances = compute_pairwise_values(
        RaggedBatch.from_array(candidates), weighted_batch.series, dtw_params.hard
    )
    losses = [weighted_batch.compute_loss(row) for row in distances]
    return candidates[np.argmin(losses)]


def make_default_initializations(
    pyramid: list[Resolution], recentering: bool
) -> list[Initialization]:
    """Return the Euclidean mean, the series nearest to it, or both.

    The mean of an event at two distant times contains it twice, and descent cannot
    merge the two. A single series contains it once, but keeps its own timing unless it
    is recentered.
    """
    weighted_batch, length, *_ = pyramid[-1]
    coarse = select_coarse_resolutions(pyramid)[-1]
    mean = weighted_batch.compute_mean_series(length)
    mean = mean.astype(weighted_batch.series.dtype)
    mean_distances = coarse.compute_hard_distances(coarse.to_scaled(mean[None])[0])
    nearest_index = np.argmin(
        mean_distances / coarse.weighted_batch.series.lengths, keepdims=True
    )
    nearest = weighted_batch.to_centers(nearest_index, length)[0]
    if recentering:
        return [Initialization(mean), Initialization(nearest, temperature=0)]
    distances = coarse.compute_hard_distances(coarse.to_scaled(nearest[None])[0])
    nearest_loss = coarse.weighted_batch.compute_loss(distances)
    mean_loss = coarse.weighted_batch.compute_loss(mean_distances)
    return [Initialization(nearest if 2 * nearest_loss < mean_loss else mean)]


def make_initial_barycenter(
    init: str,
    weighted_batch: WeightedBatch,
    length: int,
    dtw_params: DTWParams,
    rng: np.random.RandomState,
) -> FloatArray:
    """Return the series that `init` names, of shape (length, n_channels)."""
    if init in ("auto", "mean"):
        return weighted_batch.compute_mean_series(length)
    if init == "medoid":
        return find_medoid(weighted_batch, length, dtw_params)
    mean, variance = weighted_batch.compute_moments()
    return rng.normal(mean, np.sqrt(variance), size=(length, len(mean)))


def iter_restarts(
    initial_barycenter: FloatArray,
    weighted_batch: WeightedBatch,
    dtw_params: DTWParams,
    rng: np.random.RandomState,
) -> Iterator[Initialization]:
    """Yield further initializations indefinitely; the first four do not use `rng`."""
    length = len(initial_barycenter)
    # This restart guarantees that the loss at gamma 0 does not exceed DBA's.
    yield Initialization(initial_barycenter, temperature=0)
    medoid = find_medoid(weighted_batch, length, dtw_params)
    yield Initialization(medoid, INITIAL_TEMPERATURE / 4)
    yield Initialization(initial_barycenter, INITIAL_TEMPERATURE * 4)
    yield Initialization(medoid, INITIAL_TEMPERATURE)
    sorted_batch = weighted_batch.take(weighted_batch.compute_canonical_order())
    for temperature in cycle([INITIAL_TEMPERATURE / 4, INITIAL_TEMPERATURE]):
        indices = draw_indices(sorted_batch.weights, 1, rng)
        yield Initialization(sorted_batch.to_centers(indices, length)[0], temperature)

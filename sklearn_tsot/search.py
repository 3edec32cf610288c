"""Subsequence search: find a pattern in a long series."""

import math
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sklearn_tsot._dtw.comparison import UserParams
from sklearn_tsot._dtw.costs.function import require_non_negative_costs
from sklearn_tsot._dtw.neighbors.search_input import validate_search_input
from sklearn_tsot._dtw.neighbors.subsequence import iter_subsequence_matches
from sklearn_tsot._dtw.neighbors.znormalized import iter_znormalized_matches, znormalize
from sklearn_tsot._dtw.params import Metric
from sklearn_tsot._utils.typing import FloatArray, IndexArray
from sklearn_tsot._utils.validation import (
    check_bool,
    check_integer,
    check_non_negative,
    check_parameter,
    is_auto,
)

__all__ = ["Matches", "find_matches"]


class Matches(NamedTuple):
    """Matches by ascending cost: match i is ``series[starts[i]:stops[i]]``."""

    starts: IndexArray
    stops: IndexArray
    costs: FloatArray


def find_matches(
    query: ArrayLike,
    series: ArrayLike,
    *,
    n_matches: int | None = 1,
    max_cost: float | None = None,
    scale: bool = False,
    warp_penalty: float | str = "auto",
    band: float | None = None,
    max_slope: float | None = None,
    metric: Metric = "sqeuclidean",
) -> Matches:
    """Find the subsequences of a series that are nearest to a query under hard DTW.

    Each match is the best that overlaps no better one. Time and memory are linear in
    the length of the series. Read more in the :ref:`user guide <matching>`.

    Parameters
    ----------
    query, series : array-like of shape (n_timestamps,) or (n_timestamps, n_channels)
        The pattern, and the series to search. NaN is linearly interpolated, but no
        match crosses a gap longer than half the query's length.
    n_matches : int or None, default=1
        The maximum number of matches. None sets no limit, and requires `max_cost`.
    max_cost : float or None, default=None
        The maximum cost of a match.
    scale : bool, default=False
        Whether to z-normalize each channel of the query and of each subsequence, for
        invariance to offset and amplitude. A match then has the query's length, and
        otherwise any length up to three times that.
    warp_penalty : "auto", "scale" or float, default="auto"
        The cost of each non-diagonal step of an alignment, which favors matches at the
        query's speed. "scale" is the variance of the query, after any normalization.
        "auto" is 0 with `scale`. Otherwise it :ref:`limits the speed <match_speed>` of
        every part of a match to between a third and twice the query's.
    band : int, float or None, default=None
        With `scale`, the Sakoe-Chiba radius: a number of steps, or as a float up to
        1.0, a fraction of the query's length. A narrow band is much faster.
    max_slope : float or None, default=None
        With `scale`, the slope limit of Itakura's parallelogram, at least 1.
    metric : str or callable, default="sqeuclidean"
        The :ref:`cost of two steps <costs>`: "sqeuclidean", "cityblock", "cosine", or a
        function from two series to their non-negative cost matrix.

    Returns
    -------
    Matches
        The `starts`, `stops` and `costs`. If the series has times, they index its rows
        in time order.

    References
    ----------
    Rakthanmanon and others, "Searching and Mining Trillions of Time Series
    Subsequences under Dynamic Time Warping", KDD 2012.

    Examples
    --------
    >>> from sklearn_tsot.search import find_matches
    >>> find_matches([1, 5, 2], [0, 0, 1, 5, 2, 0, 1, 4, 2], n_matches=2)
    Matches(starts=array([2, 6]), stops=array([5, 9]), costs=array([0., 1.]))
    """
    if n_matches is not None:
        check_integer(n_matches, "n_matches")
    cutoff = math.inf if max_cost is None else check_non_negative(max_cost, "max_cost")
    check_parameter(
        n_matches is not None or max_cost is not None,
        "max_cost",
        "set when n_matches is None",
        max_cost,
    )
    check_bool(scale, "scale")
    for name, value in ("band", band), ("max_slope", max_slope):
        expected = "None unless scale=True, which fixes the match length"
        check_parameter(scale or value is None, name, expected, value)
    if limit_speed := is_auto(warp_penalty):
        warp_penalty = 0.0 if scale else "scale"

    query_batch, search_series = validate_search_input(query, series)
    if scale:
        query_batch = query_batch.with_steps(znormalize(query_batch.to_array())[0])
    dtw_params = UserParams(
        0,
        warp_penalty,
        0,
        band,
        metric=require_non_negative_costs(metric),
        max_slope=max_slope,
    ).resolve(query_batch)
    args = (
        query_batch.steps,
        search_series.steps,
        search_series.segments,
        dtw_params,
        cutoff,
    )
    matches = (
        iter_znormalized_matches(*args, n_matches or math.inf)
        if scale
        else iter_subsequence_matches(*args, limit_speed)
    )
    starts, stops, costs = np.reshape(list(islice(matches, n_matches)), (-1, 3)).T
    return Matches(
        search_series.to_row_indices(starts), search_series.to_row_indices(stops), costs
    )

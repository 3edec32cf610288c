from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from support.synthetic_series import evaluate_gait

from sklearn_tsot._dtw.neighbors import subsequence
from sklearn_tsot.metrics import paired_soft_dtw
from sklearn_tsot.preprocessing import SeriesScaler
from sklearn_tsot.search import find_matches


def search_brute_force(query, series, scale, **params):
    """Return the greedy choice among all subsequences, as rows (start, stop, cost)."""
    lengths = [len(query)] if scale else range(1, 3 * len(query) + 1)
    spans = [
        (stop - n, stop)
        for stop in range(len(series) + 1)
        for n in lengths
        if stop >= n
    ]
    pairs = [query] * len(spans), [series[start:stop] for start, stop in spans]
    if scale:
        pairs = map(SeriesScaler().transform, pairs)
    return select_greedily(spans, paired_soft_dtw(*pairs, gamma=0, **params))


def select_greedily(spans, costs):
    matches = []
    for index in costs.argsort(kind="stable"):
        start, stop = spans[index]
        if all(stop <= match[0] or match[1] <= start for match in matches):
            matches.append((start, stop, costs[index]))
    return np.array(matches)


@pytest.mark.usefixtures("every_variant")
@pytest.mark.parametrize("shape", [(), (3,)])
@pytest.mark.parametrize(
    ("scale", "params"),
    [
        (False, {"warp_penalty": 0}),
        (False, {"warp_penalty": 0.3}),
        (True, {}),
        (True, {"band": 2}),
        (True, {"band": 0}),
        (True, {"max_slope": 1.5}),
        (True, {"band": 0.3, "warp_penalty": 0.1}),
    ],
    ids=str,
)
def test_find_matches_equals_brute_force(rng, monkeypatch, shape, scale, params):
    monkeypatch.setattr(subsequence, "CHUNK_LENGTH", 2)
    monkeypatch.setattr(subsequence, "ENDS_PER_BLOCK", 50)
    query, series = (rng.normal(size=(n, *shape)).cumsum(axis=0) for n in (11, 400))
    series = 3 * np.sin(series / 3)
    expected = search_brute_force(query, series, scale, **params)
    for n_matches in (1, 4, 1000):
        matches = find_matches(
            query, series, n_matches=n_matches, scale=scale, **params
        )
        assert_allclose(np.transpose(matches), expected[:n_matches])
    max_cost = expected[5:7, 2].mean()
    matches = find_matches(
        query, series, n_matches=None, max_cost=max_cost, scale=scale, **params
    )
    assert_allclose(np.transpose(matches), expected[:6])


def test_match_length_is_at_most_three_query_lengths():
    series = np.r_[9, 0, np.ones(40), 2, 9, 0.1, 1, 2]
    matches = find_matches([0, 1, 2], series, n_matches=2, warp_penalty=0)
    assert (matches.starts[0], matches.stops[0]) == (44, 47)
    assert_allclose(matches.costs, [0.01, 1])


def compute_speed_limited_cost(costs, variance):
    """Return the cost of the best chain of the guide's moves, by recursion."""
    if not costs.size:
        return np.inf if any(costs.shape) else 0
    moves = [(1, 1, 1, 0), (1, 2, 2.5, 0.003), (1, 3, 2.5, 0.006), (2, 1, 2.5, 0.4)]
    return min(
        weight * costs[:n, :m].sum()
        + penalty * variance
        + compute_speed_limited_cost(costs[n:, m:], variance)
        for n, m, weight, penalty in moves
        if n <= costs.shape[0] and m <= costs.shape[1]
    )


@pytest.mark.parametrize("metric", ["sqeuclidean", "cityblock", "cosine", cdist])
def test_default_search_equals_brute_force(rng, monkeypatch, metric):
    monkeypatch.setattr(subsequence, "CHUNK_LENGTH", 2)
    query, series = rng.normal(size=(3, 2)), rng.normal(size=(25, 2)).repeat(2, axis=0)
    series += rng.normal(scale=0.1, size=series.shape)
    compute_costs = cdist if callable(metric) else partial(cdist, metric=metric)
    costs, variance = (
        compute_costs(query, series),
        compute_costs(query, query).mean() / 2,
    )
    spans = [(a, b) for a, b in combinations(range(len(series) + 1), 2) if b - a <= 9]
    totals = [compute_speed_limited_cost(costs[:, a:b], variance) for a, b in spans]
    expected = select_greedily(spans, np.array(totals))
    matches = find_matches(query, series, n_matches=100, metric=metric)
    assert_allclose(np.transpose(matches), expected[np.isfinite(expected[:, 2])])


@pytest.mark.parametrize("warp_penalty", ["auto", 0])
@pytest.mark.parametrize("length", [30, 60, 120])
def test_match_bounds_with_time_scaled_pattern(rng, length, warp_penalty):
    def make_pattern(n):
        return evaluate_gait(np.linspace(0.08, 0.85, n))

    series = rng.normal(-15, 1, 20_000)
    series[7000 : 7000 + length] = make_pattern(length) + rng.normal(0, 0.1, length)
    (start,), (stop,), _ = find_matches(
        make_pattern(60), series, warp_penalty=warp_penalty
    )
    assert abs(start - 7000) <= 1
    assert abs(stop - 7000 - length) <= 1


def test_znormalized_search_with_offset_amplitude_and_constant_segment(rng):
    query, series = (
        evaluate_gait(np.linspace(0, 1, 50)),
        1e9 + rng.normal(size=5000).cumsum(),
    )
    series[1000:2000] = series[1000]
    series[3000:3050] = series[3000] + query / 100
    matches = find_matches(query, series, scale=True, band=0.1)
    assert matches.starts.tolist() == [3000]
    assert matches.costs[0] < 1e-6
    constant_match = find_matches(np.full(50, 0.1), series, scale=True, band=0.1)
    assert (constant_match.starts.tolist(), constant_match.costs.tolist()) == (
        [1000],
        [0],
    )


@pytest.mark.parametrize("scale", [False, True])
def test_matches_cross_short_gaps_but_not_long_gaps(rng, scale):
    query, series = np.sin(np.linspace(0, 9, 40)) + 5, rng.normal(size=600)
    series[100:140], series[300:320], series[420:440] = query, query[:20], query[20:]
    series[110:113] = series[320:420] = np.nan
    matches = find_matches(query, series, n_matches=500, scale=scale)
    assert (matches.starts[0], matches.stops[0]) == (100, 140)
    assert ((matches.stops <= 320) | (matches.starts >= 420)).all()

    dated = pd.Series(series, pd.date_range("2024", periods=600, freq="min")).dropna()
    dated_matches = find_matches(query, dated[::-1], scale=scale)
    assert_array_equal(np.ravel(dated_matches), [100, 137, matches.costs[0]])


def make_two_peaks():
    time = np.arange(250)
    return np.exp(-(((time - 90) / 4) ** 2)) + 0.1 * np.exp(-(((time - 180) / 15) ** 2))


def test_default_keeps_length_of_query_with_flat_parts():
    query = make_two_peaks()
    series = np.tile(query, 20) + 0.1 * np.sin(np.arange(5000) / 300)
    starts, stops, _ = find_matches(query, series, n_matches=20)
    assert_allclose(np.sort(starts), np.arange(0, 5000, 250), atol=5)
    assert_allclose(stops - starts, 250, atol=5)


@pytest.mark.parametrize(("amplitude", "time_scale"), [(0.2, 300), (0.5, 800)])
def test_default_keeps_length_on_baseline_above_query_std(amplitude, time_scale):
    query = make_two_peaks()
    series = np.tile(query, 20) + amplitude * np.sin(np.arange(5000) / time_scale)
    starts, stops, _ = find_matches(query, series, n_matches=20)
    assert_allclose(np.sort(starts), np.arange(0, 5000, 250), atol=25)
    assert_allclose(stops - starts, 250, rtol=0.1)


def test_default_keeps_length_in_binary_signal():
    series = np.tile(np.repeat([0, 1], [7, 6]), 3)
    starts, stops, _ = find_matches([0, 0, 0, 1, 1], series, n_matches=3)
    assert (starts.tolist(), stops.tolist()) == ([4, 17, 30], [9, 22, 35])


def test_no_match_with_short_series_or_low_max_cost():
    assert not find_matches([1, 2, 3], [1, 2], scale=True).starts.size
    assert not find_matches([1, 2, 3], [7, 8], max_cost=1).starts.size


@pytest.mark.parametrize(
    "params",
    [
        {"n_matches": 0},
        {"n_matches": None},
        {"max_cost": -1},
        {"band": 2},
        {"max_slope": 2},
        {"scale": 1},
    ],
    ids=str,
)
def test_find_matches_error_names_invalid_parameter(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        find_matches([1, 2], [1, 2, 3], **params)

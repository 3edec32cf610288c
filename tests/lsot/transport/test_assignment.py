"""Exact plans, against SciPy's solvers."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array
from sklearn import config_context, get_config
from support.subprocesses import run_python

from sklearn_tsot import LSOTRegressor
from sklearn_tsot._lsot.transport import solvers
from sklearn_tsot.datasets import make_lagged_regression

UNMATCHED_COST = 1e6


def compute_min_cost(cost):
    """Solve a dense problem as an assignment, with a column per unit of capacity."""
    columns = np.repeat(cost, solvers.SOURCE_CAPACITY, axis=1)
    columns = np.hstack([columns, np.full((len(cost), len(cost)), UNMATCHED_COST)])
    return columns[linear_sum_assignment(columns)].sum()


def sample_banded_arcs(seed, n_targets, n_lags, missing):
    """Return arcs on which targets compete for a few low-cost sources."""
    rng = np.random.default_rng(seed)
    n_sources = n_targets + n_lags
    sources = np.arange(n_targets)[:, None] + np.arange(n_lags)
    cost = rng.uniform(size=sources.shape) + 3 * rng.uniform(size=n_sources)[sources]
    sources[(rng.uniform(size=n_sources) < missing)[sources]] = -1
    dense = np.full((n_targets, n_sources + 1), np.inf)
    np.put_along_axis(dense, sources, cost, axis=1)
    return (lambda block: (sources[block], cost[block])), dense[:, :-1]


def assert_feasible(assigned, dense):
    """Assert that a plan uses only arcs and exceeds no capacity; return its cost."""
    matched = np.flatnonzero(assigned >= 0)
    assert np.bincount(assigned[matched]).max(initial=0) <= solvers.SOURCE_CAPACITY
    total = dense[matched, assigned[matched]].sum()
    assert np.isfinite(total)
    return total + UNMATCHED_COST * (len(assigned) - len(matched))


@given(st.integers(0, 999), st.integers(1, 60), st.integers(1, 12), st.floats(0, 1))
def test_blockwise_matching_is_feasible_and_optimal(seed, n_targets, n_lags, missing):
    arcs, dense = sample_banded_arcs(seed, n_targets, n_lags, missing)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(solvers, "MATCHING_BLOCK_SIZE", 7)
        assigned = solvers.solve_sparse_matching(arcs, *dense.shape)
    assert assert_feasible(assigned, dense) == pytest.approx(
        compute_min_cost(dense), abs=1e-6
    )


def test_unmerged_blocks_stay_feasible(monkeypatch):
    monkeypatch.setattr(solvers, "MATCHING_BLOCK_SIZE", 16)
    monkeypatch.setattr(solvers, "MAX_MERGED_BLOCK_SIZE", 16)
    arcs, dense = sample_banded_arcs(0, 200, 9, missing=0)
    total = assert_feasible(solvers.solve_sparse_matching(arcs, *dense.shape), dense)
    assert compute_min_cost(dense) < total < 1.05 * compute_min_cost(dense)


@pytest.mark.filterwarnings("ignore:numItermax reached")
def test_pivot_limit_raises(monkeypatch):
    monkeypatch.setattr(solvers, "PIVOTS_PER_ARC", 0.001)
    model = LSOTRegressor().fit(*make_lagged_regression(random_state=0))
    with pytest.raises(RuntimeError, match="Optimal transport failed"):
        _ = model.plans_


def test_realign_matches_plan_and_recovers_sources():
    X, y = make_lagged_regression(1000, lag="drift", noise=0.1, random_state=0)
    model = LSOTRegressor(1000, max_lag=12).fit(X[:500], y[:500])
    planned = model.plans_[0] @ X[:500]
    assert_array_equal(model.realign(X[:500], y[:500])[12:], planned[12:])
    assert model.plans_[0].sum(axis=0).max() <= solvers.SOURCE_CAPACITY
    aligned = model.realign(X[500:], y[500:])
    assert np.corrcoef(aligned[12:, 0], y[512:])[0, 1] > 0.97
    assert model.score(X[500:], y[500:]) < 0.7


def test_pot_is_imported_only_by_plans():
    code = """
        import copy, sys
        from sklearn.utils import estimator_html_repr
        from sklearn_tsot import LSOTRegressor
        from sklearn_tsot.datasets import make_lagged_regression

        X, y = make_lagged_regression(random_state=0)
        model = LSOTRegressor().fit(X, y)
        model.predict(X), model.summary(), dir(model), estimator_html_repr(model)
        copy.copy(model), copy.deepcopy(model)
        print("ot" in sys.modules, "torch" in sys.modules, "plans_" in vars(model))
        print(model.plans_[0].nnz, "ot" in sys.modules, "plans_" in dir(model))
    """
    assert run_python(code).splitlines() == ["False False False", "500 True True"]


@pytest.mark.parametrize("copy_model", [copy.copy, copy.deepcopy])
def test_copy_solves_plans_after_original_is_refitted(copy_model):
    X, y = make_lagged_regression(random_state=0)
    model = LSOTRegressor().fit(X, y)
    duplicate = copy_model(model)
    assert np.shares_memory(duplicate.lags_, model.lags_) == (copy_model is copy.copy)
    expected = model.plans_[0].toarray()
    model.fit(X[:100], y[:100])
    assert_array_equal(duplicate.plans_[0].toarray(), expected)


@pytest.mark.skipif("sparse_interface" not in get_config(), reason="scikit-learn < 1.9")
@pytest.mark.parametrize("debias", [True, False])
def test_plans_are_sparse_arrays_under_sparray_interface(debias):
    X, y = make_lagged_regression(100, random_state=0)
    with config_context(sparse_interface="sparray"):
        (plan,) = LSOTRegressor(debias=debias).fit(X, y).plans_
    assert isinstance(plan, csr_array)


def test_lazy_plans_belong_to_latest_fit():
    X, y = make_lagged_regression(random_state=0)
    (expected,) = LSOTRegressor().fit(X, y).plans_
    X = np.column_stack([X, np.arange(len(X))])
    model = LSOTRegressor(time_column=1).fit(X[:100], y[:100])
    assert model.plans_[0].shape == (100, 100)
    model.fit(X, y).update(np.add(X[:50], [0, len(X)]), y[:50])
    X[:], y[:] = 0, 0
    loaded = pickle.loads(pickle.dumps(model))
    assert "_solve_plans" not in vars(loaded)
    for estimator in (model, loaded):
        assert_array_equal(estimator.plans_[0].toarray(), expected.toarray())

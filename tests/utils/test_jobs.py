"""Threads, forks, joblib workers and a Dask cluster all give the same results."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from support.subprocesses import run_python
from support.synthetic_series import make_bumps
from threadpoolctl import threadpool_info, threadpool_limits

from sklearn_tsot import (
    SoftDTWBarycenter,
    SoftDTWClassifier,
    SoftDTWFeatures,
    SoftDTWKMeans,
    SoftDTWKNeighborsClassifier,
    SoftDTWKNeighborsClassifierCV,
    SoftDTWKNeighborsRegressor,
    SoftDTWKNeighborsTransformer,
    SoftDTWNearestCentroid,
    SoftDTWRegressor,
)
from sklearn_tsot._kernels import machine
from sklearn_tsot._utils.threads import get_max_threads
from sklearn_tsot.metrics import pairwise_soft_dtw

y = np.tile([-1, 1, 3], 15)
X = make_bumps(np.random.default_rng(0), y, length=160, noise=0.2)
FITS = {
    SoftDTWBarycenter(0): X,
    SoftDTWKMeans(3, random_state=0): y,
    SoftDTWClassifier(500, random_state=0): y,
    SoftDTWNearestCentroid(): y,
    SoftDTWKNeighborsClassifierCV(param_grid={"band": [3, None]}): y,
    SoftDTWRegressor(tol=1, n_iter_no_change=2, random_state=0): X,
}


def run_parallel_workloads(n_jobs):
    search = GridSearchCV(SoftDTWBarycenter(), {"gamma": [0.1, 1]}, n_jobs=n_jobs)
    grid = {"band": [3, None], "gamma": [0, 1]}
    tuned = SoftDTWKNeighborsClassifierCV(param_grid=grid, n_jobs=n_jobs)
    return [
        tuned.fit(X[:20], y[:20]).cv_results_["score"],
        SoftDTWKNeighborsClassifier(3, n_jobs=n_jobs).fit(X, y).predict_proba(X),
        SoftDTWKNeighborsRegressor(3, band=9, n_jobs=n_jobs).fit(X, y).predict(X),
        SoftDTWKNeighborsTransformer(n_jobs=n_jobs).fit_transform(X).toarray(),
        SoftDTWBarycenter(n_jobs=n_jobs).fit(X).barycenter_,
        SoftDTWBarycenter(0, n_jobs=n_jobs).fit(X).barycenter_,
        SoftDTWKMeans(3, n_jobs=n_jobs, random_state=0).fit(X).cluster_centers_,
        SoftDTWNearestCentroid(n_jobs=n_jobs).fit(X, y).centroids_,
        SoftDTWFeatures(500, n_jobs=n_jobs, random_state=0).fit_transform(X),
        pairwise_soft_dtw(X, divergence=True, n_jobs=n_jobs),
        search.fit(X).cv_results_["mean_test_score"],
    ]


@cache
def run_serial_workloads():
    return run_parallel_workloads(None)


def assert_same_as_serial(results):
    for result, expected in zip(results, run_serial_workloads(), strict=True):
        assert_array_equal(result, expected)


@pytest.mark.parametrize(("estimator", "target"), FITS.items(), ids=map(repr, FITS))
def test_threads_bitwise_identical(estimator, target):
    with threadpool_limits(1):
        expected = clone(estimator).fit(X, target).predict(X)
    with threadpool_limits(2):
        model = clone(estimator).fit(X, target)
    before = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(model.predict, [X] * 12):
            assert_array_equal(result, expected)
    assert threadpool_info() == before


@pytest.mark.parametrize("backend", ["loky", "threading", "multiprocessing"])
def test_joblib_backends_bitwise_identical(backend):
    with joblib.parallel_config(backend):
        results = run_parallel_workloads(2)
    assert_same_as_serial(results)


def test_joblib_workers_limit_threads():
    tasks = (joblib.delayed(get_max_threads)() for _ in range(4))
    assert max(joblib.Parallel(n_jobs=2)(tasks)) <= max(1, joblib.cpu_count() // 2)


def test_dask_bitwise_identical():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    # Even without a dashboard, the scheduler would bind port 8787.
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        with joblib.parallel_config("dask"):
            results = run_parallel_workloads(-1)
        n_tasks = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(n_tasks.values()) >= len(results)
    assert_same_as_serial(results)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_fork_after_threads_no_deadlock():
    code = """
        import multiprocessing, numpy as np
        from sklearn_tsot.metrics import pairwise_soft_dtw
        X = np.random.default_rng(0).normal(size=(40, 80))
        expected = pairwise_soft_dtw(X)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print((pool.apply_async(pairwise_soft_dtw, [X]).get(60) == expected).all())
    """
    assert run_python(code, OMP_NUM_THREADS="2").strip() == "True"


def test_import_loads_only_selected_kernel_variant():
    code = """
        import sys, sklearn_tsot
        print(*(name for name in sys.modules if ".batch_" in name or name == "ot"))
    """
    loaded = run_python(code, SKLEARN_TSOT_KERNEL="baseline").split()
    assert loaded == [
        f"sklearn_tsot._kernels.dtw.batch_baseline_float{n}" for n in (32, 64)
    ]
    with pytest.raises(RuntimeError, match=", ".join(machine.get_instruction_sets())):
        run_python(code, SKLEARN_TSOT_KERNEL="unknown")


@pytest.mark.parametrize(("estimator", "target"), FITS.items(), ids=map(repr, FITS))
def test_verbose_progress_bar(estimator, target, capsys):
    clone(estimator).fit(X, target)
    pairwise_soft_dtw(X)
    assert capsys.readouterr() == ("", "")
    clone(estimator).set_params(verbose=True).fit(X, target)
    assert "/s]" in capsys.readouterr().err
    pairwise_soft_dtw(X, verbose=True)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("estimator", "method"),
    [
        (SoftDTWKMeans(3, n_init=1), "predict"),
        (SoftDTWKMeans(3, n_init=1), "transform"),
        (SoftDTWClassifier(500), "predict"),
        (SoftDTWFeatures(500), "transform"),
        (SoftDTWNearestCentroid(), "predict_proba"),
        (SoftDTWKNeighborsClassifier(), "predict"),
        (SoftDTWKNeighborsRegressor(), "predict"),
        (SoftDTWKNeighborsTransformer(), "transform"),
    ],
    ids=str,
)
def test_verbose_progress_bar_after_fit(estimator, method, capsys):
    getattr(estimator.fit(X, y).set_params(verbose=True), method)(X)
    assert "100%" in capsys.readouterr().err

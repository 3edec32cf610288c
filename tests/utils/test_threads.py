"""Limits on threads are obeyed, and restored afterwards."""

import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.subprocesses import run_python
from threadpoolctl import threadpool_info, threadpool_limits

from sklearn_tsot._dtw import backend
from sklearn_tsot._utils.threads import get_max_threads, limit_blas_threads
from sklearn_tsot.metrics import paired_soft_dtw_grad

# A new process, in which BLAS starts with two threads whatever the tests were given.
BLAS_PRELUDE = """
import threading
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import threadpool_info, threadpool_limits
from sklearn_tsot._utils.threads import limit_blas_threads

def print_blas_threads():
    blas = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    print(*{pool["num_threads"] for pool in blas})

def print_under_user_limit():
    with threadpool_limits(1):
        print_blas_threads()
"""
needs_two_blas_threads = pytest.mark.skipif(
    joblib.cpu_count() < 2
    or all(pool["user_api"] != "blas" for pool in threadpool_info()),
    reason="needs two cores, and a BLAS that threadpoolctl can limit",
)


def run_with_two_threads(code):
    threads = {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}
    return run_python(BLAS_PRELUDE, code, **threads).split()


@needs_two_blas_threads
def test_blas_limit_restored_after_last_overlapping_call():
    thread_counts = run_with_two_threads("""
        first, second = limit_blas_threads(), limit_blas_threads()
        with ThreadPoolExecutor(1) as a, ThreadPoolExecutor(1) as b:
            a.submit(first.__enter__).result()
            b.submit(second.__enter__).result()
            a.submit(first.__exit__, None, None, None).result()
            b.submit(print_blas_threads).result()
            b.submit(second.__exit__, None, None, None).result()
            a.submit(print_blas_threads).result()
            b.submit(print_blas_threads).result()
            # The user's own limits still work, from any thread.
            print_under_user_limit()
            b.submit(print_under_user_limit).result()
        print_blas_threads()
        """)
    assert thread_counts == ["1", "2", "2", "1", "1", "2"]


@needs_two_blas_threads
def test_blas_limit_nested_in_user_limit():
    thread_counts = run_with_two_threads("""
        def call():
            with limit_blas_threads():
                print_blas_threads()
            print_blas_threads()

        call()
        with ThreadPoolExecutor(1) as other:
            other.submit(print_under_user_limit).result()
            with threadpool_limits(2):
                call()
            with threadpool_limits(1):
                call()
            call()
        """)
    assert thread_counts == ["1", "2", "1", "1", "2", "1", "1", "1", "2"]


def test_blas_limit_leaks_no_thread():
    with ThreadPoolExecutor(1) as other:
        other.submit(int).result()
        before = threading.active_count()
        with pytest.raises(ZeroDivisionError), limit_blas_threads():
            _ = 1 / 0
        assert threading.active_count() == before


def test_max_threads_obeys_threadpoolctl_and_environment():
    for limit in (1, 2):
        with threadpool_limits(limit, "openmp"):
            assert get_max_threads() == min(limit, joblib.cpu_count())
    code = """
        from sklearn_tsot._utils.threads import get_max_threads
        print(get_max_threads())
    """
    assert run_python(code, OMP_NUM_THREADS="1").strip() == "1"


@pytest.mark.parametrize("n_threads", [2, 3, 13])
def test_gradients_bitwise_identical_for_any_n_threads(rng, monkeypatch, n_threads):
    X, Y = ([rng.normal(size=n) for n in rng.integers(300, 700, 50)] for _ in "XY")

    def compute_gradients(n_threads):
        monkeypatch.setattr(backend, "get_max_threads", lambda: n_threads)
        return np.concatenate(paired_soft_dtw_grad(X, Y)[1])

    assert_array_equal(compute_gradients(n_threads), compute_gradients(1))

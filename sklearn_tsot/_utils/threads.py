"""Thread limits of the kernels and of BLAS."""

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from pathlib import Path
from queue import SimpleQueue

import joblib
from threadpoolctl import LibController, ThreadpoolController

# Unlike OpenMP, joblib knows about a container's quota.
_n_cores = joblib.cpu_count()
_lock = threading.Lock()
_kernel_limit: ContextVar[int] = ContextVar("kernel_limit")


@functools.cache
def _get_controller(user_api: str) -> ThreadpoolController:
    return ThreadpoolController().select(user_api=user_api)


@functools.cache
def _find_openmp_runtimes() -> list[LibController]:
    """Return the OpenMP runtimes, without PyTorch's if scikit-learn has another."""
    runtimes = _get_controller("openmp").lib_controllers
    others = [
        runtime
        for runtime in runtimes
        if {"torch", "torch.libs"}.isdisjoint(Path(runtime.filepath).parts[-3:])
    ]
    return others or runtimes


def get_max_threads() -> int:
    """Return the number of threads that a kernel may use now.

    The kernels need no OpenMP, but obey the limit of scikit-learn's, which is the one
    that ``OMP_NUM_THREADS``, threadpoolctl and joblib's workers set.
    """
    limits = [runtime.num_threads for runtime in _find_openmp_runtimes()]
    return min(_n_cores, _kernel_limit.get(_n_cores), *limits)


@contextmanager
def limit_kernel_threads(n_threads: int) -> Iterator[None]:
    """Limit the kernels that the current thread calls to at most `n_threads`."""
    token = _kernel_limit.set(n_threads)
    try:
        yield
    finally:
        _kernel_limit.reset(token)


def _find_multithreaded_blas() -> list[str]:
    controllers = _get_controller("blas").lib_controllers
    return [library.filepath for library in controllers if library.num_threads > 1]


@contextmanager
def _limit_from_this_thread() -> Iterator[None]:
    """Limit the libraries that are not yet on one thread, and restore only those."""
    with ExitStack() as stack:
        with _lock:
            if paths := _find_multithreaded_blas():
                blas = _get_controller("blas").select(filepath=paths)
                stack.enter_context(blas.limit(limits=1))
        yield


class _SharedBLASLimit:
    """A limit that lasts until the last of several overlapping calls has returned.

    threadpoolctl requires the thread that set a limit to restore it, but the first
    caller may return first. A dedicated thread therefore holds the limit.
    """

    def __init__(self) -> None:
        self._lock, self._n_active = threading.Lock(), 0
        self._holder: threading.Thread | None = None

    @staticmethod
    def _hold_limit(acquired: SimpleQueue, released: SimpleQueue) -> None:
        try:
            with _limit_from_this_thread():
                acquired.put(None)
                released.get()
        finally:
            acquired.put(None)

    def _start(self) -> None:
        # These queues signal in C, several times as fast as events.
        acquired: SimpleQueue = SimpleQueue()
        self._released: SimpleQueue = SimpleQueue()
        holder = threading.Thread(
            target=self._hold_limit, args=(acquired, self._released), daemon=True
        )
        try:
            holder.start()
            acquired.get()
        except BaseException:
            self._released.put(None)
            raise
        self._holder = holder

    def __enter__(self) -> None:
        with self._lock:
            if self._holder is None and _find_multithreaded_blas():
                self._start()
            self._n_active += 1

    def __exit__(self, *exc_info: object) -> None:
        with self._lock:
            self._n_active -= 1
            if not self._n_active and (holder := self._holder) is not None:
                self._holder = None
                self._released.put(None)
                holder.join()


_shared_limit = _SharedBLASLimit()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread, for reproducible sums and no oversubscription.

    OpenBLAS has one limit for the process, and MKL one for each thread.
    """
    may_overlap = threading.active_count() > 1
    with _shared_limit if may_overlap else nullcontext(), _limit_from_this_thread():
        yield


def _reset_after_fork() -> None:
    """Use one thread in a forked child, and discard the parent's thread state."""
    global _n_cores, _lock, _shared_limit
    _n_cores, _lock, _shared_limit = 1, threading.Lock(), _SharedBLASLimit()


if os.name == "posix":
    os.register_at_fork(after_in_child=_reset_after_fork)

# Run one task on a group of native threads, on any platform and without the GIL.
#
# The threads live for one call, so there is no pool for a fork to break. Each starts
# two others, which keeps the startup time logarithmic in the number of threads.

# CPython's portable threads and locks, which need no GIL.
cdef extern from "pythread.h" nogil:
    ctypedef void* PyThread_type_lock
    const unsigned long PYTHREAD_INVALID_THREAD_ID
    unsigned long PyThread_start_new_thread(
        void (*function)(void*) noexcept nogil, void* argument
    )
    PyThread_type_lock PyThread_allocate_lock()
    bint PyThread_acquire_lock_timed(
        PyThread_type_lock lock, long long microseconds, bint interruptible
    )
    void PyThread_release_lock(PyThread_type_lock lock)
    void PyThread_free_lock(PyThread_type_lock lock)


cdef extern from * nogil:
    """
    #ifdef _MSC_VER
    #include <intrin.h>
    #define FETCH_ADD(counter, n) _InterlockedExchangeAdd64(counter, n)
    #else
    #define FETCH_ADD(counter, n) __atomic_fetch_add(counter, n, __ATOMIC_RELAXED)
    #endif
    """
    # Atomically add `increment` to the counter, and return its previous value.
    long long fetch_add "FETCH_ADD"(long long* counter, long long increment)


cdef enum:
    JOIN_TIMEOUT_MICROSECONDS = 20_000


cdef struct ThreadGroup:
    int n_threads
    void* context
    # Thread 0 is the calling thread. The task must take its work from a shared
    # counter, because a thread that fails to start is skipped.
    void (*task)(void* context, int thread_index) noexcept nogil
    # Thread 0 calls this periodically while it waits for the workers.
    void (*check_signals)(void* context) noexcept nogil


cdef struct Worker:
    const ThreadGroup* group
    int thread_index
    # Held until the worker ends; NULL if it was never started.
    PyThread_type_lock lock


cdef inline void run_thread_group(
    const ThreadGroup* group, int thread_index
) noexcept nogil:
    """Run the task on this thread and its descendants; callers pass thread_index=0."""
    cdef Worker left = Worker(group, 2 * thread_index + 1, NULL)
    cdef Worker right = Worker(group, 2 * thread_index + 2, NULL)
    start_worker(&left)
    start_worker(&right)
    group.task(group.context, thread_index)
    join_worker(&left, thread_index)
    join_worker(&right, thread_index)


cdef inline void run_worker(void* argument) noexcept nogil:
    cdef Worker* worker = <Worker*>argument
    run_thread_group(worker.group, worker.thread_index)
    PyThread_release_lock(worker.lock)


cdef inline void start_worker(Worker* worker) noexcept nogil:
    if worker.thread_index < worker.group.n_threads:
        worker.lock = PyThread_allocate_lock()
    if worker.lock != NULL:
        PyThread_acquire_lock_timed(worker.lock, 0, False)
        if PyThread_start_new_thread(run_worker, worker) == PYTHREAD_INVALID_THREAD_ID:
            PyThread_release_lock(worker.lock)


cdef inline void join_worker(Worker* worker, int parent_index) noexcept nogil:
    if worker.lock == NULL:
        return
    while not PyThread_acquire_lock_timed(
        worker.lock, JOIN_TIMEOUT_MICROSECONDS, False
    ):
        if parent_index == 0:
            worker.group.check_signals(worker.group.context)
    PyThread_release_lock(worker.lock)
    PyThread_free_lock(worker.lock)

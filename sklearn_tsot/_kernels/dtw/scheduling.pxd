# Partition a job's pairs into groups, and distribute the groups among threads.

from libc.math cimport INFINITY
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from sklearn_tsot._kernels.dtw.allocation cimport free_workspace, select_cost_source
from sklearn_tsot._kernels.dtw.backward cimport run_forward_backward
from sklearn_tsot._kernels.dtw.constraints cimport get_band_width, has_path
from sklearn_tsot._kernels.dtw.forward cimport initialize_forward, run_forward
from sklearn_tsot._kernels.dtw.gradients cimport clear_gradients, write_gradients
from sklearn_tsot._kernels.dtw.job cimport Job, check_signals, get_length
from sklearn_tsot._kernels.dtw.loading cimport load_group
from sklearn_tsot._kernels.dtw.open_ends cimport resolve_open_ends
from sklearn_tsot._kernels.dtw.pruning cimport run_forward_pruned
from sklearn_tsot._kernels.dtw.stripes cimport run_forward_in_stripes
from sklearn_tsot._kernels.dtw.workspace cimport (
    FROM_CHANNELS, Workspace, count_diagonals
)
from sklearn_tsot._kernels.real cimport VECTOR_WIDTH, real
from sklearn_tsot._kernels.threads cimport ThreadGroup, fetch_add, run_thread_group


cdef enum:
    CELLS_PER_CHUNK = 30_000
    CACHE_BYTES = 1_000_000


cdef struct Schedule:
    Job* job
    # Group g consists of pairs group_offsets[g] to group_offsets[g + 1] - 1.
    Py_ssize_t* group_offsets
    Py_ssize_t n_groups
    # A thread takes `chunk_size` groups at a time, from the atomic `next_group`.
    Py_ssize_t chunk_size
    long long next_group


cdef inline Py_ssize_t select_lane_count(
    const Job* job, Py_ssize_t n, Py_ssize_t m
) noexcept nogil:
    """Return the maximum number of pairs in a group; no result depends on it.

    More lanes fill the vectors of short diagonals, but multiply the working set.
    """
    cdef Py_ssize_t width = get_band_width(job.band, n, m)
    cdef Py_ssize_t bytes_per_lane = width * (6 + 2 * job.n_channels) * sizeof(real)
    if select_cost_source(job, n, m) != FROM_CHANNELS or job.corridor_columns != NULL:
        return 1
    if width <= 4 * VECTOR_WIDTH:
        return 2 * VECTOR_WIDTH
    if job.needs_backward:
        return VECTOR_WIDTH if width <= min(160 + 12 * job.n_channels, 360) else 1
    # Without pruning, a wide grid is computed in stripes, and only memory limits it.
    cdef Py_ssize_t max_bytes = CACHE_BYTES * (1 if job.cutoffs != NULL else 32)
    return VECTOR_WIDTH if VECTOR_WIDTH * bytes_per_lane <= max_bytes else 1


cdef inline Py_ssize_t find_group_stop(
    const Job* job, Py_ssize_t first, Py_ssize_t max_stop
) noexcept nogil:
    """Extend a group from pair `first` while each pair fills 70% of the common grid."""
    cdef Py_ssize_t n = get_length(&job.x, first), m = get_length(&job.y, first)
    cdef Py_ssize_t pair, n_rows, n_columns
    cdef double min_area = <double>n * m
    cdef bint is_constrained = job.band < INFINITY or job.max_slope < INFINITY
    max_stop = min(max_stop, first + select_lane_count(job, n, m))
    for pair in range(first + 1, max_stop):
        n_rows, n_columns = get_length(&job.x, pair), get_length(&job.y, pair)
        # The constraints depend on the pair's shape.
        if is_constrained and (n_rows != n or n_columns != m):
            return pair
        if select_cost_source(job, n_rows, n_columns) != FROM_CHANNELS:
            return pair
        n, m = max(n, n_rows), max(m, n_columns)
        min_area = min(min_area, <double>n_rows * n_columns)
        if min_area < 0.7 * n * m:
            return pair
    return max_stop


cdef inline double estimate_cells(const Job* job, Py_ssize_t pair) noexcept nogil:
    """Return the approximate number of a pair's cells, times the channels."""
    cdef Py_ssize_t n = get_length(&job.x, pair), m = get_length(&job.y, pair)
    return <double>get_band_width(job.band, n, m) * max(n, m) * job.n_channels


cdef inline void write_no_path(Workspace* workspace) noexcept nogil:
    """Write infinite values and zero gradients for a group that has no path."""
    cdef Py_ssize_t lane
    for lane in range(workspace.n_lanes):
        workspace.job.values[workspace.first_pair + lane] = INFINITY
    clear_gradients(workspace)
    write_gradients(workspace)


cdef inline void run_forward_only(Workspace* workspace) noexcept nogil:
    if workspace.n_stripe_rows:
        run_forward_in_stripes(workspace)
    else:
        initialize_forward(workspace)
        run_forward(workspace, 0, count_diagonals(workspace), False)
    if workspace.job.open_end:
        resolve_open_ends(workspace)


cdef inline void run_group(
    Workspace* workspace, Py_ssize_t first, Py_ssize_t stop
) noexcept nogil:
    cdef Job* job = workspace.job
    if not job.stopped:
        load_group(workspace, first, stop - first)
    if job.stopped:
        return
    if not has_path(job, workspace.n, workspace.m):
        write_no_path(workspace)
    elif job.needs_backward:
        run_forward_backward(workspace)
    elif job.cutoffs != NULL:
        run_forward_pruned(workspace)
    else:
        run_forward_only(workspace)


cdef inline void run_chunks(void* context, int thread_index) noexcept nogil:
    cdef Schedule* schedule = <Schedule*>context
    cdef const Py_ssize_t* offsets = schedule.group_offsets
    cdef Py_ssize_t group, size = schedule.chunk_size
    cdef Workspace workspace
    memset(&workspace, 0, sizeof(Workspace))
    workspace.job, workspace.is_calling_thread = schedule.job, thread_index == 0
    cdef Py_ssize_t first = fetch_add(&schedule.next_group, size)
    while first < schedule.n_groups:
        for group in range(first, min(first + size, schedule.n_groups)):
            run_group(&workspace, offsets[group], offsets[group + 1])
        first = fetch_add(&schedule.next_group, size)
    free_workspace(&workspace)


cdef inline void check_schedule_signals(void* context) noexcept nogil:
    check_signals((<Schedule*>context).job)


cdef inline void run_groups(Job* job, Py_ssize_t n_pairs, int n_threads) noexcept nogil:
    cdef Py_ssize_t* offsets = <Py_ssize_t*>malloc((n_pairs + 1) * sizeof(Py_ssize_t))
    if offsets == NULL:
        job.out_of_memory = True
        return

    cdef Py_ssize_t first, stop = 0, n_groups = 0
    cdef Py_ssize_t pairs_per_thread = (n_pairs - 1) // n_threads + 1
    cdef double max_cells = 0
    offsets[0] = 0
    while stop < n_pairs:
        first = stop
        stop = find_group_stop(job, first, min(first + pairs_per_thread, n_pairs))
        n_groups += 1
        offsets[n_groups] = stop
        max_cells = max(max_cells, estimate_cells(job, first) * (stop - first))

    cdef Py_ssize_t chunk_size = <Py_ssize_t>(CELLS_PER_CHUNK / max_cells) + 1
    cdef Schedule schedule = Schedule(job, offsets, n_groups, chunk_size, 0)
    cdef ThreadGroup threads = ThreadGroup(
        min(n_threads, n_groups), &schedule, run_chunks, check_schedule_signals
    )
    run_thread_group(&threads, 0)
    free(offsets)

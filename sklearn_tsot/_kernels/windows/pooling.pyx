"""Pool the window distances of a batch of series, on a group of threads."""

import numpy as np

from sklearn_tsot._kernels.real cimport real
from sklearn_tsot._kernels.threads cimport ThreadGroup, fetch_add, run_thread_group
from sklearn_tsot._kernels.windows.distances cimport (
    GROUP_SIZE, N_STATISTICS, References, pool_group
)
from sklearn_tsot._kernels.windows.windows cimport (
    WINDOW_LENGTH, Group, Windows, copy_window, load_windows, pad_to_tiles
)


cdef struct Job:
    # The cumulative sums of each series, which start with a row of zeros.
    const double* sums
    const Py_ssize_t* series_offsets
    Py_ssize_t n_series, n_channels
    const Group* groups
    Py_ssize_t n_groups
    # These two are concatenated over the groups.
    const int* channels
    References references
    # The indices of the statistics that begin each row of `out`.
    const Py_ssize_t* columns
    real* out
    Py_ssize_t n_columns, out_width
    # Each thread has the statistics of one series, then rows of `row_width` values.
    real* workspaces
    Py_ssize_t workspace_size, row_width
    long long next_series


cdef void pool_groups(
    real* statistics, Windows* windows, const Job* job, Py_ssize_t series_index
) noexcept nogil:
    cdef Py_ssize_t g, start = job.series_offsets[series_index]
    cdef Py_ssize_t n_steps = job.series_offsets[series_index + 1] - start - 1
    cdef const Group* group
    cdef References references = job.references
    for g in range(job.n_groups):
        group = job.groups + g
        load_windows(
            windows, group[0], job.channels + group.first_channel,
            job.sums + start * job.n_channels, n_steps, job.n_channels,
        )
        # A literal flag specializes the loops.
        if group.energy_weight:
            pool_group(statistics, windows, group, references, False)
        else:
            pool_group(statistics, windows, group, references, True)
        statistics += N_STATISTICS * GROUP_SIZE
        references.weights += group.n_channels * WINDOW_LENGTH * GROUP_SIZE
        references.offsets += GROUP_SIZE
        references.thresholds += GROUP_SIZE


cdef void pool_series(void* context, int thread_index) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef real* statistics = job.workspaces + thread_index * job.workspace_size
    cdef real* rows = statistics + job.n_groups * N_STATISTICS * GROUP_SIZE
    cdef Py_ssize_t k, width = job.row_width, index = fetch_add(&job.next_series, 1)
    cdef Windows windows = Windows(rows + 2 * width, 0, 0, rows, rows + width)
    while index < job.n_series:
        pool_groups(statistics, &windows, job, index)
        for k in range(job.n_columns):
            job.out[index * job.out_width + k] = statistics[job.columns[k]]
        index = fetch_add(&job.next_series, 1)


cdef void ignore_signals(void* context) noexcept nogil:
    """Do nothing: the caller passes small batches, and sees signals between them."""


def pool_distances(
    const double[:, ::1] sums,
    const Py_ssize_t[::1] series_offsets,
    const Group[::1] groups,
    const int[::1] channels,
    const float[:, ::1] weights,
    const float[:, ::1] offsets,
    const float[:, ::1] thresholds,
    const Py_ssize_t[::1] columns,
    float[:, ::1] out,
    int n_threads,
):
    """Write each series' statistics at `columns` to the start of its row of `out`."""
    cdef Py_ssize_t i, max_length = 0, max_lag = 0, max_channels = 0
    for i in range(out.shape[0]):
        max_length = max(max_length, series_offsets[i + 1] - series_offsets[i])
    for i in range(groups.shape[0]):
        max_lag = max(max_lag, groups[i].lag)
        max_channels = max(max_channels, groups[i].n_channels)
    cdef Py_ssize_t row_width = pad_to_tiles(max_length) + WINDOW_LENGTH * max_lag
    cdef Py_ssize_t n_statistics = groups.shape[0] * N_STATISTICS * GROUP_SIZE
    cdef float[:, ::1] workspaces = np.empty(
        (n_threads, n_statistics + (max_channels + 2) * row_width), np.float32
    )
    cdef References references = References(
        <const real*>&weights[0, 0], <const real*>&offsets[0, 0],
        <const real*>&thresholds[0, 0],
    )
    cdef Job job = Job(
        &sums[0, 0], &series_offsets[0], out.shape[0], sums.shape[1],
        &groups[0], groups.shape[0], &channels[0], references,
        &columns[0], <real*>&out[0, 0], columns.shape[0], out.shape[1],
        <real*>&workspaces[0, 0], workspaces.shape[1], row_width, 0,
    )
    cdef ThreadGroup threads = ThreadGroup(n_threads, &job, pool_series, ignore_signals)
    with nogil:
        run_thread_group(&threads, 0)


def copy_windows(
    const double[:, ::1] sums,
    const Py_ssize_t[::1] series_offsets,
    Group group,
    const int[::1] channels,
    const Py_ssize_t[::1] rows,
    const Py_ssize_t[::1] indices,
    double[:, ::1] out,
):
    """Write window indices[i] of series rows[i], before its gain, to out[i]."""
    cdef Py_ssize_t i, c, start
    for i in range(rows.shape[0]):
        start = series_offsets[rows[i]]
        for c in range(group.n_channels):
            copy_window(
                &out[i, c * WINDOW_LENGTH], &group,
                &sums[start, channels[group.first_channel + c]],
                series_offsets[rows[i] + 1] - start - 1, sums.shape[1], indices[i],
            )

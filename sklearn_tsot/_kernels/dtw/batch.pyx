"""The Python interface of the kernel: soft and hard DTW for a batch of pairs.

meson compiles this one source for each dtype and instruction set. batch.pyi describes
`inputs`. Each `compute_` function writes every pair's value to `values`. The part of
another output that belongs to pair p starts at that output's ``offsets[p]``. A pair
without any path has the value inf, and zero gradients.
"""

from libc.string cimport memset

from sklearn_tsot._kernels.dtw.job cimport (
    CITYBLOCK, PRECOMPUTED, SQEUCLIDEAN, Job, Operand, has_open_ends
)
from sklearn_tsot._kernels.dtw.lower_bounds cimport (
    MAX_WINDOWS, add_envelope_costs, add_window_bounds
)
from sklearn_tsot._kernels.dtw.scheduling cimport estimate_cells, run_groups
from sklearn_tsot._kernels.real cimport bits, real
from sklearn_tsot._kernels.vector_math cimport from_bits, to_bits


cdef enum:
    # Below this a thread saves little time, and on a busy machine joining it is slow.
    MIN_CELLS_PER_THREAD = 1_000_000


cdef dict METRICS = {
    "sqeuclidean": SQEUCLIDEAN, "cityblock": CITYBLOCK, "precomputed": PRECOMPUTED
}


cdef Operand make_operand(tuple arrays) except *:
    cdef const real[:, ::1] steps = arrays[0]
    cdef const Py_ssize_t[::1] offsets = arrays[1], indices = arrays[2]
    cdef const double[::1] positions = arrays[3]
    cdef const double* first_position = NULL
    if positions is not None:
        first_position = &positions[0]
    return Operand(
        &steps[0, 0], &offsets[0], steps.shape[1], &indices[0], first_position,
        NULL, NULL,
    )


cdef Job make_job(inputs) except *:
    """Return a job without outputs, which points into the arrays of `inputs`."""
    cdef Job job
    memset(&job, 0, sizeof(Job))
    dtw_params = inputs.dtw_params
    job.x, job.y = make_operand(inputs.x), make_operand(inputs.y)
    job.metric, job.has_nan = METRICS[dtw_params.metric], inputs.has_nan
    job.n_channels = 1 if job.metric == PRECOMPUTED else job.x.width
    job.gamma, job.band = inputs.gamma, dtw_params.band
    job.rounds_band = dtw_params.rounds_band
    job.warp_penalty = dtw_params.warp_penalty
    job.time_penalty = dtw_params.time_penalty
    job.open_begin, job.open_end = dtw_params.open_begin, dtw_params.open_end
    # The tolerance keeps the cells on the limit inside it, despite rounding.
    job.max_slope = <double>dtw_params.max_slope * (1 + 1e-12)
    return job


cdef void run_job(Job* job, inputs, double[::1] values) except *:
    cdef Py_ssize_t n_pairs = values.shape[0]
    cdef list errors = []
    job.values, job.errors = &values[0], <void*>errors
    # Callers sort the pairs by decreasing size.
    cdef double n_cells = estimate_cells(job, 0) * n_pairs
    cdef int n_threads = <int>min(n_pairs, n_cells / MIN_CELLS_PER_THREAD + 1, 1e6)
    if n_threads > 1:
        n_threads = min(n_threads, inputs.get_max_threads())
    with nogil:
        run_groups(job, n_pairs, n_threads)
    if errors:
        raise errors[0]
    if job.out_of_memory:
        raise MemoryError


def compute_values(inputs, double[::1] values, const double[::1] cutoffs):
    """Run the forward pass.

    With `cutoffs`, which require gamma=0 and non-negative costs, a value above its
    cutoff may be replaced by any other value above it. Open ends disable that.
    """
    cdef Job job = make_job(inputs)
    if cutoffs is not None and not has_open_ends(&job):
        job.cutoffs = &cutoffs[0]
    run_job(&job, inputs, values)


def compute_gradients(
    inputs,
    double[::1] values,
    Py_ssize_t max_table_bytes,
    const Py_ssize_t[::1] x_offsets,
    real[:, ::1] x_gradients,
    const Py_ssize_t[::1] y_offsets,
    real[:, ::1] y_gradients,
    real[::1] row_sums,
    real[::1] column_moments,
    const Py_ssize_t[::1] corridor_columns,
    Py_ssize_t corridor_width,
):
    """Write the gradients in x, and those of the later outputs that are not None.

    `y_gradients` requires inputs without NaN. `row_sums` receives the row sums of the
    expected alignment E[i, j], and `column_moments`, which requires it, those of
    j * E[i, j]. Under metric="precomputed", the gradient in x is E.

    With `corridor_columns`, which has one column per row, paths are restricted to
    `corridor_width` cells of each diagonal around those columns, unless an end is open.
    """
    cdef Job job = make_job(inputs)
    job.needs_backward, job.max_table_bytes = True, max_table_bytes
    job.x.output_offsets, job.x.gradients = &x_offsets[0], &x_gradients[0, 0]
    if y_gradients is not None:
        job.y.output_offsets, job.y.gradients = &y_offsets[0], &y_gradients[0, 0]
    if row_sums is not None:
        job.row_sums = &row_sums[0]
    if column_moments is not None:
        job.column_moments = &column_moments[0]
    if corridor_columns is not None and not has_open_ends(&job):
        job.corridor_columns, job.corridor_width = &corridor_columns[0], corridor_width
    run_job(&job, inputs, values)


def compute_alignment(
    inputs,
    double[::1] values,
    Py_ssize_t max_table_bytes,
    const Py_ssize_t[::1] row_offsets,
    real[::1] alignment,
):
    """Write the nonzero E[i, j] of a single pair to alignment[row_offsets[i] + j]."""
    cdef Job job = make_job(inputs)
    job.needs_backward, job.max_table_bytes = True, max_table_bytes
    job.row_offsets, job.alignment = &row_offsets[0], &alignment[0]
    run_job(&job, inputs, values)


def compute_paths(
    inputs,
    double[::1] values,
    Py_ssize_t max_table_bytes,
    const Py_ssize_t[::1] offsets,
    Py_ssize_t[::1] paths,
):
    """At gamma=0, write i at index i + j for each cell (i, j) of the optimal path."""
    cdef Job job = make_job(inputs)
    job.needs_backward, job.max_table_bytes = True, max_table_bytes
    job.x.output_offsets, job.paths = &offsets[0], &paths[0]
    run_job(&job, inputs, values)


def compute_subsequence_costs(
    inputs, double[::1] values, const Py_ssize_t[::1] offsets, real[::1] last_rows
):
    """At gamma=0, without constraints or open_end, write the last row of each grid."""
    cdef Job job = make_job(inputs)
    job.x.output_offsets, job.last_rows = &offsets[0], &last_rows[0]
    run_job(&job, inputs, values)


def find_max_abs(const real[:, ::1] steps):
    """Return the maximum absolute value, or NaN if `steps` contains NaN."""
    cdef const real* values = &steps[0, 0]
    cdef Py_ssize_t k
    cdef bits max_bits = 0
    # Without the sign bit, floats are ordered as their bits are, and NaN is last.
    with nogil:
        for k in range(steps.shape[0] * steps.shape[1]):
            max_bits = max(max_bits, <bits>(to_bits(values[k]) << 1))
    return from_bits(max_bits >> 1)


def add_keogh_bounds(
    const real[:, ::1] queries,
    const real[:, :, ::1] lower,
    const real[:, :, ::1] upper,
    real[:, ::1] bounds,
):
    """Add LB_Keogh for each query and each series to `bounds`.

    The envelopes `lower` and `upper` have the shape (n_tiles, n_values, n_series).
    n_values is the number of values in a query, and a multiple of four.
    """
    cdef Py_ssize_t tile, query, i, n_series = lower.shape[2]
    with nogil:
        for tile in range(lower.shape[0]):
            for query in range(queries.shape[0]):
                for i in range(0, queries.shape[1], 4):
                    add_envelope_costs(
                        &bounds[query, tile * n_series], &queries[query, i],
                        &lower[tile, i, 0], &upper[tile, i, 0], n_series, n_series,
                    )


def add_sliding_keogh_bounds(
    const real[::1] steps,
    const real[::1] lower,
    const real[::1] upper,
    real[::1] bounds,
):
    """Add LB_Keogh for each z-normalized window, against one envelope, to `bounds`."""
    cdef Py_ssize_t first = 0, n_windows = bounds.shape[0]
    with nogil:
        while first < n_windows:
            add_window_bounds(
                &bounds[first], &steps[first], &lower[0], &upper[0], lower.shape[0],
                min(MAX_WINDOWS, n_windows - first),
            )
            first += MAX_WINDOWS

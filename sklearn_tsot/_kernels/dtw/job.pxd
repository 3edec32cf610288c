# The inputs and outputs of one call, which its threads share.

from cpython.exc cimport PyErr_CheckSignals

from sklearn_tsot._kernels.real cimport real


cdef enum Metric:
    SQEUCLIDEAN
    CITYBLOCK
    # Each step of x is a row of the cost matrix. Of y, only the lengths and positions
    # are read.
    PRECOMPUTED


cdef struct Operand:
    # The first series (x) or the second series (y) of all pairs.
    # The concatenated steps of all series, and the offset of each series in them.
    const real* steps
    const Py_ssize_t* offsets
    # The number of values in a step.
    Py_ssize_t width
    # The index of each pair's series.
    const Py_ssize_t* indices
    # The time of each step in its series, from 0 to 1; NULL if evenly spaced.
    const double* positions
    # The offset of each pair in this operand's outputs; NULL without outputs.
    const Py_ssize_t* output_offsets
    real* gradients


cdef struct Job:
    Operand x
    Operand y
    Metric metric
    # The number of terms in a cost.
    Py_ssize_t n_channels
    # Whether a step may be NaN in some of its channels.
    bint has_nan
    double gamma, warp_penalty, time_penalty
    # An infinite band or slope is no constraint.
    double band, max_slope
    bint rounds_band
    # Whether a path may start in any column of row 0, or end in any of the last row.
    bint open_begin, open_end
    # The backward pass uses checkpoints if its transition table would be larger.
    Py_ssize_t max_table_bytes

    # If not NULL, a value above its pair's cutoff need not be exact.
    const double* cutoffs
    # If not NULL, the column at the center of the corridor, for each row.
    const Py_ssize_t* corridor_columns
    Py_ssize_t corridor_width

    # The outputs. All but `values` are NULL unless requested.
    double* values
    # The last row of each pair's accumulated cost matrix.
    real* last_rows
    bint needs_backward
    # The row sums of the expected alignment E[i, j], and of j * E[i, j].
    real* row_sums
    real* column_moments
    Py_ssize_t* paths
    # E[i, j] is written to alignment[row_offsets[i] + j].
    const Py_ssize_t* row_offsets
    real* alignment

    bint stopped
    bint out_of_memory
    # A Python list, which receives the exception of a signal handler.
    void* errors


cdef inline Py_ssize_t get_length(
    const Operand* operand, Py_ssize_t pair
) noexcept nogil:
    cdef Py_ssize_t index = operand.indices[pair]
    return operand.offsets[index + 1] - operand.offsets[index]


cdef inline const real* get_steps(
    const Operand* operand, Py_ssize_t pair
) noexcept nogil:
    return operand.steps + operand.offsets[operand.indices[pair]] * operand.width


cdef inline real* get_gradient(const Operand* operand, Py_ssize_t pair) noexcept nogil:
    return operand.gradients + operand.output_offsets[pair] * operand.width


cdef inline bint has_open_ends(const Job* job) noexcept nogil:
    return job.open_begin or job.open_end


cdef inline void check_signals(Job* job) noexcept with gil:
    """Run Python's signal handlers, and stop the job if one raises (Ctrl-C)."""
    try:
        PyErr_CheckSignals()
    except BaseException as error:
        (<list>job.errors).append(error)
        job.stopped = True

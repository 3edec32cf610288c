# Vectorizable operations on a row that has one element per lag.

from sklearn_tsot._kernels.real cimport input_t, output_t

cdef enum:
    # A compiler may not reorder a sum, so a dot product keeps one sum in each lane.
    N_LANES = 8


cdef inline double sum_lanes(const double* sums) noexcept nogil:
    return (
        ((sums[0] + sums[4]) + (sums[2] + sums[6]))
        + ((sums[1] + sums[5]) + (sums[3] + sums[7]))
    )


cdef inline double dot(input_t a, input_t b, Py_ssize_t count) noexcept nogil:
    cdef double[N_LANES] sums
    cdef double tail_sum = 0
    cdef Py_ssize_t block, k, n_vectorized = count & -N_LANES
    for k in range(n_vectorized, count):
        tail_sum += a[k] * b[k]
    if not n_vectorized:
        return tail_sum
    for k in range(N_LANES):
        sums[k] = 0
    for block in range(n_vectorized // N_LANES):
        for k in range(N_LANES):
            sums[k] += a[block * N_LANES + k] * b[block * N_LANES + k]
    return sum_lanes(sums) + tail_sum


cdef inline void multiply_rows(
    output_t out, double scale, input_t a, input_t b, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        out[k] = scale * a[k] * b[k]


cdef inline void fill_row(output_t out, double value, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        out[k] = value

# The random walk of the lag: it stays, or steps to either neighboring lag.

from sklearn_tsot._kernels.real cimport input_t, output_t


cdef inline void apply_random_walk(
    output_t out, input_t row, double step_probability, double scale, Py_ssize_t count
) noexcept nogil:
    """Write `scale` times the product of the symmetric transition matrix and `row`."""
    cdef Py_ssize_t k, last = count - 1
    cdef double step = scale * step_probability / 2
    cdef double stay = scale * (1 - step_probability)
    if not last:
        out[0] = scale * row[0]
        return
    # The boundaries reflect: a step beyond either end leaves the lag unchanged.
    out[0] = stay * row[0] + step * (row[0] + row[1])
    for k in range(1, last):
        out[k] = stay * row[k] + step * (row[k - 1] + row[k + 1])
    out[last] = stay * row[last] + step * (row[last - 1] + row[last])

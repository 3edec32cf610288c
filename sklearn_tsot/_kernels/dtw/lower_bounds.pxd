# LB_Keogh, a lower bound on banded DTW: each step costs at least its squared distance
# from the envelope of the other series. The inner loops run across series or windows,
# so they vectorize without a reduction.

from libc.math cimport sqrt

from sklearn_tsot._kernels.real cimport inlined_void, input_t, output_t, real


cdef enum:
    MAX_WINDOWS = 256


cdef inline real compute_envelope_cost(
    real value, real lower, real upper
) noexcept nogil:
    cdef real above = value - upper, below = lower - value
    cdef real distance = above if above > below else below
    return distance * distance if distance > 0 else 0


cdef inline void add_envelope_costs(
    output_t bounds, input_t values, input_t lower, input_t upper,
    Py_ssize_t stride, Py_ssize_t count,
) noexcept nogil:
    """Add the costs of four `values` against the envelopes of `count` series."""
    cdef Py_ssize_t k, i
    for k in range(count):
        for i in range(4):
            bounds[k] += compute_envelope_cost(
                values[i], lower[i * stride + k], upper[i * stride + k]
            )


cdef inline inlined_void add_window_moments(
    output_t sums, output_t squares, input_t steps, input_t origins,
    int n_steps, Py_ssize_t count,
) noexcept nogil:
    cdef Py_ssize_t k, i
    for k in range(count):
        for i in range(n_steps):
            sums[k] += steps[k + i] - origins[k]
            squares[k] += (steps[k + i] - origins[k]) * (steps[k + i] - origins[k])


cdef inline inlined_void add_znormalized_costs(
    output_t bounds, input_t steps, input_t origins, input_t shifts, input_t scales,
    input_t lower, input_t upper, int n_steps, Py_ssize_t count,
) noexcept nogil:
    cdef Py_ssize_t k, i
    for k in range(count):
        for i in range(n_steps):
            bounds[k] += compute_envelope_cost(
                (steps[k + i] - origins[k]) * scales[k] - shifts[k], lower[i], upper[i]
            )


cdef inline void add_window_bounds(
    real* bounds, const real* steps, const real* lower, const real* upper,
    Py_ssize_t length, Py_ssize_t count,
) noexcept nogil:
    """Add the bounds of `count` z-normalized windows, omitting length % 4 last steps.

    Each window is centered on its first step. Unlike running sums, that keeps its
    variance accurate under any trend, and exactly zero if the window is constant.
    """
    cdef real[MAX_WINDOWS] means, scales
    cdef real variance
    cdef Py_ssize_t k, i, n_unrolled = length - length % 4
    for k in range(count):
        means[k] = scales[k] = 0
    # `means` and `scales` first accumulate the sums and the sums of squares.
    for i in range(0, n_unrolled, 4):
        add_window_moments(means, scales, steps + i, steps, 4, count)
    for i in range(n_unrolled, length):
        add_window_moments(means, scales, steps + i, steps, 1, count)
    for k in range(count):
        variance = (scales[k] - means[k] * means[k] / length) / length
        scales[k] = <real>(1 / sqrt(variance)) if variance > 0 else 0
        means[k] *= scales[k] / length
    for i in range(0, n_unrolled, 4):
        add_znormalized_costs(
            bounds, steps + i, steps, means, scales, lower + i, upper + i, 4, count
        )

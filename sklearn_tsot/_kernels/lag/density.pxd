# The distribution of an innovation: normal, or Student's t with 4 degrees of freedom.

from libc.math cimport M_LN2, sqrt

from sklearn_tsot._kernels.real cimport input_t, output_t
from sklearn_tsot._kernels.vector_math cimport (
    exp2_minus_fraction, exp2_minus_integer, get_max_exponent, round_to_integer
)


cdef inline void compute_densities(
    output_t out, input_t error, input_t precision, input_t inverse_scale,
    bint student_t, Py_ssize_t count,
) noexcept nogil:
    """Write the densities without their normalizing constant; all are positive."""
    cdef Py_ssize_t k
    cdef double exponent, integer, base
    if student_t:
        for k in range(count):
            base = 1 + 0.25 * error[k] * error[k] * precision[k]
            out[k] = inverse_scale[k] / (base * base * sqrt(base)) + 1e-90
    else:
        for k in range(count):
            exponent = (0.5 / M_LN2) * error[k] * error[k] * precision[k]
            integer = round_to_integer(exponent)
            out[k] = (
                inverse_scale[k] * exp2_minus_integer(integer, get_max_exponent())
                * exp2_minus_fraction(exponent - integer)
            )


cdef inline void compute_irls_weights(
    output_t out, input_t posterior, input_t error, input_t precision, bint student_t,
    Py_ssize_t count,
) noexcept nogil:
    """Write the weights under which squared errors have the likelihood's gradient."""
    cdef Py_ssize_t k
    if student_t:
        for k in range(count):
            out[k] = 5 * posterior[k] * precision[k] / (
                4 + error[k] * error[k] * precision[k]
            )
    else:
        for k in range(count):
            out[k] = posterior[k] * precision[k]


cdef inline void invert_variances(
    output_t precision, output_t inverse_scale, input_t variance, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        precision[k] = 1 / variance[k]
        inverse_scale[k] = sqrt(precision[k])

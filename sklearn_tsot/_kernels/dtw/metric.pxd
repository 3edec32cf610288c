# One channel's term in the cost of two steps: their difference, squared or `absolute`.

from libc.math cimport fabs, fabsf

from sklearn_tsot._kernels.dtw.simd cimport simd_abs, simd_t
from sklearn_tsot._kernels.real cimport IS_DOUBLE, real


cdef inline real add_term(real total, real difference, bint absolute) noexcept nogil:
    if absolute:
        return total + (<real>fabs(difference) if IS_DOUBLE else fabsf(difference))
    return total + difference * difference


cdef inline simd_t add_terms(
    simd_t totals, simd_t differences, bint absolute
) noexcept nogil:
    if absolute:
        return totals + simd_abs(differences)
    return totals + differences * differences


cdef inline real differentiate(real difference, bint absolute) noexcept nogil:
    """Return the term's derivative, divided by `get_derivative_scale`."""
    if absolute:
        return <real>(1 if difference > 0 else 0) - <real>(1 if difference < 0 else 0)
    return difference


cdef inline real get_derivative_scale(bint absolute) noexcept nogil:
    return 1 if absolute else 2


cdef inline real nan_to_zero(real difference) noexcept nogil:
    return difference if difference == difference else 0


cdef inline real get_missing_channel_scale(
    real n_observed, real n_channels
) noexcept nogil:
    """Return the factor that scales a sum over `n_observed` channels to all of them."""
    return n_channels / (n_observed if n_observed > 0 else n_channels)

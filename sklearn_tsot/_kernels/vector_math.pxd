# Arithmetic without branches or library calls, so that loops over it vectorize.

from libc.math cimport M_LN2, rint, rintf
from libc.string cimport memcpy

from sklearn_tsot._kernels.real cimport (
    IS_DOUBLE, VECTOR_BYTES, bits, input_t, output_t, real
)


cdef inline real minimum(real a, real b) noexcept nogil:
    return a if a < b else b


cdef inline int get_fraction_bits() noexcept nogil:
    return 52 if IS_DOUBLE else 23


cdef inline int get_exponent_bias() noexcept nogil:
    return 1023 if IS_DOUBLE else 127


cdef inline real get_integer_threshold() noexcept nogil:
    """Return the power of two from which consecutive floats differ by 1."""
    return <real>(1LL << get_fraction_bits())


cdef inline real get_max_exponent() noexcept nogil:
    """Return a k for which 2**-k is far below the rounding error, yet not subnormal."""
    return 300 if IS_DOUBLE else 64


cdef inline bits to_bits(real value) noexcept nogil:
    cdef bits pattern
    memcpy(&pattern, &value, sizeof(real))
    return pattern


cdef inline real from_bits(bits pattern) noexcept nogil:
    cdef real value
    memcpy(&value, &pattern, sizeof(real))
    return value


cdef inline real exp2_minus_integer(real exponent, real max_exponent) noexcept nogil:
    """Return 2**-min(exponent, max_exponent) for an integer exponent >= 0."""
    # The factor 0.5 moves the subtraction from the adder to the less busy FMA unit.
    cdef real half = 0.5, bias = half * (get_integer_threshold() + get_exponent_bias())
    cdef bits biased_exponent = to_bits(bias - half * minimum(exponent, max_exponent))
    return from_bits(biased_exponent << get_fraction_bits())


cdef inline real exp2_minus_fraction(real f) noexcept nogil:
    """Return 2**-f for |f| <= 1/2, to 3e-14 (float64) or 2e-7, by Chebyshev fits."""
    cdef real p, even, odd, square = f * f
    if IS_DOUBLE and VECTOR_BYTES < 64:
        # A rational function needs four operations fewer, and the divider is idle.
        # With 64-byte vectors, some processors divide too slowly for that.
        even = (square + 375.02158105727983) * square + 7285.732079648878
        odd = 28.87555955535764 * square + 2525.042324661157
        return (even - f * odd) / (even + f * odd)
    # Second-order Horner evaluation halves the latency.
    if IS_DOUBLE:
        p = <real>-1.0203121063391729e-07 * f + <real>1.3255224878668817e-06
        p = p * square + (<real>-1.525268684626772e-05 * f + 1.5403455852453838e-04)
        p = p * square + (<real>-1.3333558179043112e-03 * f + 9.618129159402558e-03)
        p = p * square + (<real>-5.5504108664760424e-02 * f + 2.402265069581299e-01)
    else:
        p = <real>-1.33813025e-03 * f + <real>9.66636852e-03
        p = p * square + (<real>-5.55038101e-02 * f + <real>2.40223490e-01)
    return p * square + (<real>1 - <real>M_LN2 * f)


cdef inline real round_to_integer(real value) noexcept nogil:
    cdef real shift = get_integer_threshold()
    if VECTOR_BYTES > 16:
        return rint(value) if IS_DOUBLE else rintf(value)
    # SSE2 has no rounding instruction.
    shift = shift if -shift < value < shift else 0
    shift = -shift if value < 0 else shift
    return (value + shift) - shift


cdef inline void add_scaled(
    output_t totals, real scale, input_t values, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        totals[k] += scale * values[k]

# One cell of the recursion. Nothing here branches, so loops over it vectorize.
#
# Soft-DTW's accumulated cost R has the weight Z = exp(-R / gamma), which satisfies
#     Z[i, j] = exp(-cost / gamma) * (Z[i-1, j-1] + Z[i-1, j] + Z[i, j-1]).
# To avoid underflow, Z is stored as mantissa * 2**-exponent in two floats. Note the
# sign: every `exponent` in this package is negated, so that it increases with R. It is
# always an integer. Hard DTW stores R itself in place of the exponent.

from libc.float cimport DBL_MAX, FLT_MAX
from libc.math cimport M_LN2, copysign, copysignf, exp2, log, rint

from sklearn_tsot._kernels.real cimport IS_DOUBLE, bits, real
from sklearn_tsot._kernels.vector_math cimport (
    exp2_minus_fraction, exp2_minus_integer, from_bits, get_exponent_bias,
    get_fraction_bits, get_integer_threshold, minimum, round_to_integer, to_bits,
)


cdef struct Cell:
    real mantissa
    real exponent
    # The transition probabilities: that a path through this cell came from the cell
    # above, and from the cell to the left.
    real up_probability
    real left_probability


cdef struct ScaledCost:
    # cost / (gamma ln 2), split into the nearest integer and the remainder.
    real integer
    real fraction


cdef struct WarpPenalty:
    # The penalty, and its weight exp(-penalty / gamma) as mantissa * 2**-exponent.
    real cost
    real mantissa
    real exponent


cdef inline real get_unreachable() noexcept nogil:
    """Return the exponent of a cell outside the grid; finite, to avoid inf - inf."""
    return <real>((DBL_MAX if IS_DOUBLE else FLT_MAX) / 2)


cdef inline int get_normalization_period() noexcept nogil:
    """Return a number of diagonals in which mantissas stay far from 2**max_exponent."""
    return 64 if IS_DOUBLE else 16


cdef inline ScaledCost split_cost(real scaled_cost) noexcept nogil:
    cdef real integer = round_to_integer(scaled_cost)
    return ScaledCost(integer, scaled_cost - integer)


cdef inline WarpPenalty make_warp_penalty(double penalty, double gamma) noexcept nogil:
    cdef double scaled = penalty / (gamma * M_LN2) if gamma else 0
    cdef double integer = rint(scaled)
    return WarpPenalty(<real>penalty, <real>exp2(integer - scaled), <real>integer)


cdef inline Cell compute_soft_cell(
    ScaledCost cost,
    real diagonal_mantissa, real diagonal_exponent,
    real up_mantissa, real up_exponent,
    real left_mantissa, real left_exponent,
    real max_exponent,
) noexcept nogil:
    """Sum the weights of the three predecessors, and multiply by the cell's own."""
    cdef real base = minimum(diagonal_exponent, minimum(up_exponent, left_exponent))
    cdef real up = up_mantissa * exp2_minus_integer(up_exponent - base, max_exponent)
    cdef real left = (
        left_mantissa * exp2_minus_integer(left_exponent - base, max_exponent)
    )
    cdef real scale = exp2_minus_integer(diagonal_exponent - base, max_exponent)
    cdef real total = diagonal_mantissa * scale + (up + left)
    cdef real inverse = 1 / total
    cdef Cell cell
    cell.mantissa = total * exp2_minus_fraction(cost.fraction)
    cell.exponent = base + cost.integer
    cell.up_probability = up * inverse
    cell.left_probability = left * inverse
    return cell


cdef inline real compute_hard_cell(
    real cost, real diagonal, real up, real left
) noexcept nogil:
    return cost + minimum(diagonal, minimum(up, left))


cdef inline real encode_best_move(real diagonal, real up, real left) noexcept nogil:
    """Return 0 for diagonal, > 0 for up and < 0 for left, in that order on ties."""
    cdef real saving = diagonal - minimum(diagonal, minimum(up, left))
    return copysign(saving, left - up) if IS_DOUBLE else copysignf(saving, left - up)


# Reading a move as an integer avoids an unpredictable branch.
cdef inline bint is_diagonal_move(real move) noexcept nogil:
    return to_bits(move) << 1 == 0


cdef inline bint is_left_move(real move) noexcept nogil:
    return to_bits(move) > to_bits(-0.0)


cdef inline Cell normalize_weight(real mantissa, real exponent) noexcept nogil:
    """Return the same weight with its mantissa in [1, 2)."""
    cdef bits pattern = to_bits(mantissa)
    cdef bits fraction = pattern & ((<bits>1 << get_fraction_bits()) - 1)
    cdef real threshold = get_integer_threshold()
    cdef real biased = from_bits(pattern >> get_fraction_bits() | to_bits(threshold))
    cdef Cell cell
    cell.mantissa = from_bits(fraction | to_bits(1))
    cell.exponent = exponent - (biased - (threshold + get_exponent_bias()))
    return cell


cdef inline double weight_to_cost(
    double mantissa, double exponent, double gamma
) noexcept nogil:
    """Return R = -gamma log Z."""
    return gamma * (exponent * M_LN2 - log(mantissa))


cdef inline real flush_to_zero(real probability) noexcept nogil:
    """Return 0 for a negligible probability, before it becomes subnormal."""
    return probability if probability > <real>(1e-40 if IS_DOUBLE else 1e-12) else 0

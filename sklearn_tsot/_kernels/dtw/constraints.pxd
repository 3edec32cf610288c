# The global constraints on a path: a Sakoe-Chiba band and Itakura's slope limit.
#
# With closed ends, both are relative to the line between the corners of the grid. With
# one end open, they are relative to the line of slope 1 through the fixed corner. A
# "cone" is the region that the slope limit, and a band with an open end, leave around
# that line as seen from one fixed corner. Two cones intersect in a parallelogram.

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from sklearn_tsot._kernels.dtw.grid cimport Diagonal, RowRange, select_rows
from sklearn_tsot._kernels.dtw.job cimport Job, has_open_ends
from sklearn_tsot._kernels.real cimport pad_count


cdef inline Py_ssize_t get_band_radius(
    double band, Py_ssize_t n, Py_ssize_t m
) noexcept nogil:
    """Return the Sakoe-Chiba radius, in steps of the shorter series."""
    cdef Py_ssize_t min_length = min(n, m)
    if band < 1:
        # The tolerance keeps 0.29 * 100 from being truncated to 28.
        return <Py_ssize_t>(band * min_length + 1e-9)
    return <Py_ssize_t>min(band, <double>min_length)


cdef inline Py_ssize_t get_band_width(
    double band, Py_ssize_t n, Py_ssize_t m
) noexcept nogil:
    """Return an upper bound on the number of cells in a diagonal."""
    cdef double ratio = max(n, m) / (n + m - 1.0)
    return min(n, m, <Py_ssize_t>((2 * get_band_radius(band, n, m) + 1) * ratio) + 2)


cdef inline RowRange get_band_rows(
    Py_ssize_t d, int64_t radius, bint rounds_band, Py_ssize_t n, Py_ssize_t m
) noexcept nogil:
    """Return the rows of diagonal d that lie in a band between the corners.

    Cell (i, j) is in the band if -below <= i (m - 1) - j (n - 1) <= above. Rounding the
    line between the corners to the nearest step adds half a step on each side, so that
    the band is 2 * radius + 1 steps wide for any lengths, and radius 0 is one path.
    """
    cdef int64_t longer = max(n, m) - 1, span = n + m - 2, center = <int64_t>d * (n - 1)
    cdef int64_t below = radius * longer, above = below, half = (longer - (n <= m)) // 2
    cdef RowRange rows = RowRange(max(0, d - m + 1), min(d + 1, n))
    if rounds_band or radius == 0:
        below += half
        above += longer - 1 - half
    if radius < min(n, m) - 1:
        rows.first = max(rows.first, (center - below + span - 1) // span)
        rows.stop = min(rows.stop, (center + above) // span + 1)
    return rows


cdef inline bint exceeds_cone(
    const Job* job, Py_ssize_t p, Py_ssize_t q, Py_ssize_t n, Py_ssize_t m
) noexcept nogil:
    """Return whether q of m steps is too many for p of n steps, counted from a corner.

    An infinite `max_slope` times p = 0 is NaN, for which the comparison is false.
    """
    if not has_open_ends(job):
        return <double>q * (n - 1) > job.max_slope * (<double>p * (m - 1))
    cdef double radius = job.band if job.band >= 1 else get_band_radius(job.band, n, m)
    return q - p > radius or q > job.max_slope * p


cdef inline bint is_above_cones(
    const Job* job, Py_ssize_t i, Py_ssize_t j, Py_ssize_t n, Py_ssize_t m
) noexcept nogil:
    """Return whether cell (i, j) is above the cone of either fixed corner."""
    if not job.open_begin and exceeds_cone(job, i, j, n, m):
        return True
    return not job.open_end and exceeds_cone(job, m - 1 - j, n - 1 - i, m, n)


cdef inline bint is_below_cones(
    const Job* job, Py_ssize_t i, Py_ssize_t j, Py_ssize_t n, Py_ssize_t m
) noexcept nogil:
    return is_above_cones(job, j, i, m, n)


cdef inline bint has_cones(const Job* job) noexcept nogil:
    """Return whether there is a slope limit, or a band with an open end."""
    return job.max_slope < INFINITY or (job.band < INFINITY and has_open_ends(job))


cdef inline bint has_path(const Job* job, Py_ssize_t n, Py_ssize_t m) noexcept nogil:
    """Return False if one end is open, and x is too long for the constraints."""
    return not has_cones(job) or not (
        is_above_cones(job, 0, 0, n, m) or is_below_cones(job, n - 1, m - 1, n, m)
    )


cdef inline bint has_one_path(
    const Job* job, Py_ssize_t n, Py_ssize_t m
) noexcept nogil:
    """Return True if the shape or the band leaves at most one path."""
    if m == 1 or (n == 1 and not has_open_ends(job)):
        return True
    return get_band_radius(job.band, n, m) == 0


cdef inline void restrict_to_cones(
    Diagonal* diagonals, const Job* job, Py_ssize_t n, Py_ssize_t m, Py_ssize_t n_lanes
) noexcept nogil:
    cdef Py_ssize_t d, first = 0, stop = 0, table_offset = 0
    cdef RowRange rows
    for d in range(n + m - 1):
        # Both limits only move down, so each search resumes from the last diagonal.
        rows = get_band_rows(d, min(n, m), True, n, m)
        first, stop = max(first, rows.first), max(stop, rows.first)
        while first < rows.stop and is_above_cones(job, first, d - first, n, m):
            first += 1
        while stop < rows.stop and not is_below_cones(job, stop, d - stop, n, m):
            stop += 1
        if has_open_ends(job):
            rows = RowRange(first, stop)
        else:
            # A parallelogram alone may contain no path, so that of radius 0 is added.
            rows = get_band_rows(d, 0, True, n, m)
        diagonals[d] = select_rows(
            diagonals[d],
            RowRange(min(first, rows.first) * n_lanes, max(stop, rows.stop) * n_lanes),
        )
    for d in range(n + m + 2):
        diagonals[d].table_offset = table_offset
        table_offset += pad_count(diagonals[d].count)


cdef inline void compute_diagonals(
    Diagonal* diagonals, const Job* job, Py_ssize_t n, Py_ssize_t m, Py_ssize_t n_lanes
) noexcept nogil:
    """Fill diagonals[-2] to diagonals[n + m + 1], including those outside the grid."""
    cdef Py_ssize_t d, table_offset = 0, radius = get_band_radius(job.band, n, m)
    cdef RowRange rows
    if has_open_ends(job):
        # The band is then a part of the cone.
        radius = min(n, m)
    (diagonals - 2)[0] = Diagonal(-n_lanes, n_lanes, 0)
    (diagonals - 1)[0] = Diagonal(0, 0, 0)
    for d in range(n + m + 2):
        rows = get_band_rows(d, radius, job.rounds_band, n, m)
        diagonals[d] = Diagonal(
            rows.first * n_lanes, max(0, rows.stop - rows.first) * n_lanes, table_offset
        )
        table_offset += pad_count(diagonals[d].count)
    if has_cones(job):
        restrict_to_cones(diagonals, job, n, m, n_lanes)

# Ranges of cells on the anti-diagonals of an n by m grid.
#
# Row i is step i of x, column j is step j of y, and "diagonal d" is the anti-diagonal
# i + j = d. The pairs of a group are interleaved, one in each lane: row i of lane l has
# the slot i * n_lanes + l.


cdef struct Diagonal:
    # The slot of its first cell, and its number of slots. From one diagonal to the
    # next, either end moves down by at most one row.
    Py_ssize_t first
    Py_ssize_t count
    # The sum of the padded counts of all earlier diagonals.
    Py_ssize_t table_offset


cdef struct RowRange:
    # In slots, which for one lane are rows; `stop` is exclusive.
    Py_ssize_t first, stop


cdef inline Diagonal clip_to_rows(Diagonal diagonal, RowRange rows) noexcept nogil:
    """Return the intersection; an empty one is located at the nearer end of `rows`."""
    cdef Py_ssize_t first = min(max(diagonal.first, rows.first), rows.stop)
    cdef Py_ssize_t stop = min(diagonal.first + diagonal.count, rows.stop)
    return Diagonal(first, max(stop - first, 0), diagonal.table_offset)


cdef inline Diagonal select_rows(Diagonal diagonal, RowRange rows) noexcept nogil:
    """Return the intersection; an empty one is at the nearer end of `diagonal`."""
    return clip_to_rows(
        Diagonal(rows.first, rows.stop - rows.first, diagonal.table_offset),
        RowRange(diagonal.first, diagonal.first + diagonal.count),
    )


cdef inline bint has_slot(const Diagonal* diagonal, Py_ssize_t slot) noexcept nogil:
    return 0 <= slot - diagonal.first < diagonal.count

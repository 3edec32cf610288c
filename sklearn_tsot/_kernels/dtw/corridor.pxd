# Restrict a grid to the cells near an approximate alignment.

from sklearn_tsot._kernels.dtw.grid cimport Diagonal
from sklearn_tsot._kernels.real cimport pad_count


cdef inline void restrict_to_corridor(
    Diagonal* diagonals, Py_ssize_t n, Py_ssize_t m,
    const Py_ssize_t* columns, Py_ssize_t width,
) noexcept nogil:
    """Keep `width` cells of each diagonal of one lane, around (i, columns[i]).

    The center moves down by at most one row per diagonal, so a path always remains.
    """
    cdef Py_ssize_t d, first, stop, row = 0, table_offset = 0
    cdef Diagonal full
    for d in range(n + m + 2):
        full = diagonals[d]
        row += row < n - 1 and row + columns[row] < d
        stop = full.first + full.count
        first = max(min(row - width // 2, stop - width), full.first)
        diagonals[d] = Diagonal(first, min(stop - first, width), table_offset)
        table_offset += pad_count(diagonals[d].count)

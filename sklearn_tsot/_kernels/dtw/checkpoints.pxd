# If the transition table would exceed `max_table_bytes`, the backward pass runs one
# segment of diagonals at a time. Each segment is recomputed from a checkpoint, in only
# the cells from which the alignment computed so far is reachable.

from libc.string cimport memcpy, memmove

from sklearn_tsot._kernels.dtw.grid cimport Diagonal, RowRange, select_rows
from sklearn_tsot._kernels.dtw.workspace cimport (
    Workspace, count_cell_values, get_alignment, get_exponents, get_mantissa_offset
)
from sklearn_tsot._kernels.real cimport pad_count, real


cdef inline void copy_checkpoint(
    Workspace* workspace, Py_ssize_t d, bint save
) noexcept nogil:
    """Save or restore diagonals d - 1 and d - 2, to resume the forward pass at d."""
    cdef Py_ssize_t index, n_buffers = 2 * count_cell_values(workspace)
    cdef Py_ssize_t size = workspace.buffer_size
    cdef real* checkpoint = (
        workspace.checkpoints + d // workspace.segment_length * n_buffers * size
    )
    cdef real* buffer
    for index in range(n_buffers):
        buffer = get_exponents(workspace, d - 1 - index % 2) - workspace.margin
        buffer += index // 2 * get_mantissa_offset(workspace)
        if save:
            memcpy(checkpoint + index * size, buffer, size * sizeof(real))
        else:
            memcpy(buffer, checkpoint + index * size, size * sizeof(real))


cdef inline void narrow_segment(
    Workspace* workspace, Py_ssize_t start, Py_ssize_t stop, RowRange rows
) noexcept nogil:
    """Keep the cells from which `rows` of diagonals stop and stop + 1 are reachable."""
    cdef Diagonal* diagonals = workspace.diagonals
    cdef Py_ssize_t d, shift, table_offset = diagonals[start].table_offset
    cdef Diagonal selection
    cdef real* buffer
    # Each diagonal needs one more row at the top than its successor.
    rows.first -= (stop + 1 - start) * workspace.n_lanes
    for d in range(start, stop + 2):
        selection = select_rows(diagonals[d], rows)
        if d >= stop:
            # The alignment of these two is already stored, relative to their first row.
            buffer = get_alignment(workspace, d) - workspace.margin
            shift = selection.first - diagonals[d].first
            memmove(
                buffer, buffer + shift, (workspace.buffer_size - shift) * sizeof(real)
            )
        diagonals[d] = Diagonal(selection.first, selection.count, table_offset)
        table_offset += pad_count(selection.count)
        rows.first += workspace.n_lanes
    diagonals[stop + 2].table_offset = table_offset


cdef inline void restore_diagonals(Workspace* workspace) noexcept nogil:
    """Undo `narrow_segment`, for the next group."""
    cdef Py_ssize_t count = workspace.n + workspace.m + 2
    memcpy(workspace.diagonals, workspace.full_diagonals, count * sizeof(Diagonal))

# Pruned hard DTW, for searches that need only the values up to a cutoff.
#
# Costs are non-negative, so a cell above the cutoff lies on no such path. The forward
# pass periodically narrows the next diagonals to the rows that the other cells reach.

from libc.math cimport INFINITY

from sklearn_tsot._kernels.dtw.forward cimport initialize_forward, run_forward
from sklearn_tsot._kernels.dtw.grid cimport Diagonal, RowRange
from sklearn_tsot._kernels.dtw.workspace cimport (
    MAX_LANES, Workspace, count_diagonals, get_exponents
)
from sklearn_tsot._kernels.real cimport input_t, real


cdef enum:
    # In diagonals; a multiple of BLOCK_SIZE.
    PRUNING_PERIOD = 16


cdef inline bint is_active_row(
    input_t row, input_t cutoffs, Py_ssize_t n_lanes
) noexcept nogil:
    """Return whether any lane's accumulated cost is at most its cutoff."""
    cdef Py_ssize_t lane, n_active = 0
    for lane in range(n_lanes):
        n_active += row[lane] <= cutoffs[lane]
    return n_active != 0


cdef inline void include_active_rows(
    RowRange* rows, const Workspace* workspace, Py_ssize_t d, const real* cutoffs
) noexcept nogil:
    """Extend `rows` over the active rows of diagonal d."""
    cdef Py_ssize_t n_lanes = workspace.n_lanes, first = workspace.diagonals[d].first
    cdef Py_ssize_t stop = first + workspace.diagonals[d].count
    cdef const real* cells = get_exponents(workspace, d) - first
    while first < stop and not is_active_row(cells + first, cutoffs, n_lanes):
        first += n_lanes
    if first == stop:
        return
    while not is_active_row(cells + stop - n_lanes, cutoffs, n_lanes):
        stop -= n_lanes
    rows.first, rows.stop = min(rows.first, first), max(rows.stop, stop)


cdef inline void run_forward_pruned(Workspace* workspace) noexcept nogil:
    """Write each pair's value, or any value above the cutoff if it exceeds that."""
    cdef Py_ssize_t d, lane, first, start = 0, stop, n_lanes = workspace.n_lanes
    cdef Py_ssize_t n_diagonals = count_diagonals(workspace)
    cdef const Diagonal* full = workspace.full_diagonals
    cdef RowRange rows = RowRange(0, 0)
    cdef real[MAX_LANES] cutoffs
    for lane in range(n_lanes):
        cutoffs[lane] = <real>workspace.job.cutoffs[workspace.first_pair + lane]
        workspace.job.values[workspace.first_pair + lane] = INFINITY

    initialize_forward(workspace)
    while start < n_diagonals and not workspace.job.stopped:
        stop = min(start + PRUNING_PERIOD, n_diagonals)
        for d in range(start, stop):
            rows.stop += n_lanes
            first = max(full[d].first, rows.first)
            workspace.diagonals[d].first = first
            workspace.diagonals[d].count = max(
                min(full[d].first + full[d].count, rows.stop) - first, 0
            )
        run_forward(workspace, start, stop, False)
        rows = RowRange(workspace.n * n_lanes, 0)
        include_active_rows(&rows, workspace, stop - 1, cutoffs)
        include_active_rows(&rows, workspace, stop - 2, cutoffs)
        if rows.stop == 0:
            return
        start = stop

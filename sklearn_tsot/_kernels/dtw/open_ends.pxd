# The boundary conditions of paths that may start or end in any column.
#
# The recursion itself is unchanged. An open beginning makes row -1 reachable. An open
# end records the last row, and takes its soft minimum after the forward pass.

from libc.math cimport exp

from sklearn_tsot._kernels.dtw.arrays cimport fill_vectors
from sklearn_tsot._kernels.dtw.cell cimport (
    Cell, flush_to_zero, get_unreachable, normalize_weight, weight_to_cost
)
from sklearn_tsot._kernels.dtw.grid cimport Diagonal, has_slot
from sklearn_tsot._kernels.dtw.job cimport Job, get_length
from sklearn_tsot._kernels.dtw.workspace cimport (
    Workspace, count_diagonals, get_exponents, get_last_row, get_mantissa_offset
)
from sklearn_tsot._kernels.real cimport real
from sklearn_tsot._kernels.vector_math cimport exp2_minus_integer, minimum


cdef inline Cell make_start_cell(const Job* job, bint is_soft) noexcept nogil:
    """Return the state of the cells in row -1, under which starting costs nothing.

    A cell of row 0 has two predecessors there: the diagonal one, and the one above with
    the warp penalty. Their weights must sum to 1, so that each path counts once.
    """
    if not is_soft:
        return Cell(1, 0, 0, 0)
    return normalize_weight(<real>(1 / (1 + exp(-job.warp_penalty / job.gamma))), 0)


cdef inline void fill_start_cells(
    const Workspace* workspace, real* exponents
) noexcept nogil:
    cdef real* mantissas = exponents + get_mantissa_offset(workspace)
    fill_vectors(exponents, workspace.border, workspace.start_cell.exponent)
    if workspace.is_soft:
        fill_vectors(mantissas, workspace.border, workspace.start_cell.mantissa)


cdef inline void set_start_boundary(
    const Workspace* workspace, Py_ssize_t d, real* exponents
) noexcept nogil:
    """Set the row above diagonal d, in its margin; only row -1 is reachable."""
    if workspace.diagonals[d].first == 0:
        fill_start_cells(workspace, exponents - workspace.border)
    else:
        fill_vectors(exponents - workspace.border, workspace.border, get_unreachable())


cdef inline void initialize_last_rows(Workspace* workspace) noexcept nogil:
    """Point each lane's last row into the job's output, or into the workspace."""
    cdef Job* job = workspace.job
    cdef Py_ssize_t lane, j, m = workspace.m
    cdef real* row
    for lane in range(workspace.n_lanes):
        if job.last_rows != NULL:
            row = job.last_rows + job.x.output_offsets[workspace.first_pair + lane]
        else:
            row = workspace.last_row_buffer + 3 * m * lane
            for j in range(m):
                row[j], row[m + j] = get_unreachable(), 1
        workspace.last_rows[lane] = row
        workspace.min_end_diagonal = min(
            workspace.min_end_diagonal, get_last_row(workspace, lane)
        )


cdef inline void record_last_rows(Workspace* workspace, Py_ssize_t d) noexcept nogil:
    """Copy the cell in which diagonal d crosses each pair's last row."""
    cdef Py_ssize_t lane, row, n_lanes = workspace.n_lanes
    cdef const Diagonal* diagonal = workspace.diagonals + d
    cdef const real* exponents = get_exponents(workspace, d) - diagonal.first
    cdef const real* mantissas = exponents + get_mantissa_offset(workspace)
    cdef real* target
    for lane in range(n_lanes):
        row = get_last_row(workspace, lane)
        if d <= workspace.end_diagonals[lane] and has_slot(diagonal, row * n_lanes):
            target = workspace.last_rows[lane] + d - row
            target[0] = exponents[row * n_lanes + lane]
            if workspace.is_soft:
                target[workspace.m] = mantissas[row * n_lanes + lane]


cdef inline Py_ssize_t resolve_hard_end(
    Workspace* workspace, Py_ssize_t lane
) noexcept nogil:
    """Write a pair's value, and return its first best column, where its path ends."""
    cdef Py_ssize_t j, best = 0, pair = workspace.first_pair + lane
    cdef const real* costs = workspace.last_rows[lane]
    for j in range(get_length(&workspace.job.y, pair)):
        if costs[j] < costs[best]:
            best = j
    workspace.job.values[pair] = costs[best]
    workspace.end_diagonals[lane] = get_last_row(workspace, lane) + best
    return best


cdef inline Py_ssize_t resolve_soft_end(
    Workspace* workspace, Py_ssize_t lane
) noexcept nogil:
    """Write a pair's value and end probabilities; return its first possible end."""
    cdef Py_ssize_t j, first = 0, pair = workspace.first_pair + lane
    cdef Py_ssize_t n_columns = get_length(&workspace.job.y, pair)
    cdef real* exponents = workspace.last_rows[lane]
    cdef real* mantissas = exponents + workspace.m
    cdef real* probabilities = mantissas + workspace.m
    cdef real base = get_unreachable()
    cdef double total = 0
    cdef Cell cell
    for j in range(n_columns):
        cell = normalize_weight(mantissas[j], exponents[j])
        mantissas[j], exponents[j] = cell.mantissa, cell.exponent
        base = minimum(base, cell.exponent)
    for j in range(n_columns):
        mantissas[j] *= exp2_minus_integer(exponents[j] - base, workspace.max_exponent)
        total += mantissas[j]
    workspace.job.values[pair] = weight_to_cost(total, base, workspace.job.gamma)
    for j in range(n_columns - 1, -1, -1):
        probabilities[j] = flush_to_zero(<real>(mantissas[j] / total))
        if probabilities[j] != 0:
            first = j
    return first


cdef inline void resolve_open_ends(Workspace* workspace) noexcept nogil:
    """Write the values after the forward pass, and prepare the backward pass."""
    cdef Py_ssize_t lane, first_column
    workspace.min_end_diagonal = count_diagonals(workspace)
    for lane in range(workspace.n_lanes):
        if workspace.is_soft:
            first_column = resolve_soft_end(workspace, lane)
        else:
            first_column = resolve_hard_end(workspace, lane)
        workspace.min_end_diagonal = min(
            workspace.min_end_diagonal, get_last_row(workspace, lane) + first_column
        )


cdef inline void add_end_probabilities(
    const Workspace* workspace, Py_ssize_t d, const Diagonal* rows, real* alignment
) noexcept nogil:
    """Add the probabilities of ending in `rows` of diagonal d to their `alignment`."""
    cdef Py_ssize_t lane, row, slot
    cdef const real* probabilities
    for lane in range(workspace.n_lanes):
        row = get_last_row(workspace, lane)
        slot = row * workspace.n_lanes + lane
        if d <= workspace.end_diagonals[lane] and has_slot(rows, slot):
            probabilities = workspace.last_rows[lane] + 2 * workspace.m
            alignment[slot - rows.first] += probabilities[d - row]

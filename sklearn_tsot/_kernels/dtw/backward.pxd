# The backward pass. It propagates the expected alignment E from the last cell to the
# first or, under hard DTW, backtracks the optimal path.
#
# It only multiplies and adds transition probabilities, so it is accurate at any scale.
# E is zero in most cells, so it skips the rows in which E cannot be nonzero.

from sklearn_tsot._kernels.dtw.arrays cimport fill_vectors, fill_zeros
from sklearn_tsot._kernels.dtw.cell cimport (
    flush_to_zero, is_diagonal_move, is_left_move
)
from sklearn_tsot._kernels.dtw.checkpoints cimport (
    copy_checkpoint, narrow_segment, restore_diagonals
)
from sklearn_tsot._kernels.dtw.forward cimport initialize_forward, run_forward
from sklearn_tsot._kernels.dtw.gradients cimport (
    accumulate_gradients, accumulate_path_cell, clear_gradients, write_gradients
)
from sklearn_tsot._kernels.dtw.grid cimport Diagonal, RowRange, select_rows
from sklearn_tsot._kernels.dtw.job cimport SQEUCLIDEAN, Job, get_gradient
from sklearn_tsot._kernels.dtw.open_ends cimport (
    add_end_probabilities, resolve_open_ends
)
from sklearn_tsot._kernels.dtw.workspace cimport (
    BLOCK_SIZE, FROM_CHANNELS, FROM_MATRIX, MAX_LANES, Workspace, count_diagonals,
    get_alignment, get_last_row, get_transitions, should_stop,
)
from sklearn_tsot._kernels.real cimport (
    VECTOR_WIDTH, bits, inlined_void, input_t, output_t, pad_count, real
)
from sklearn_tsot._kernels.vector_math cimport to_bits


cdef enum:
    # In diagonals; a multiple of BLOCK_SIZE.
    TRIMMING_PERIOD = 8


cdef struct CellIndex:
    Py_ssize_t diagonal
    Py_ssize_t slot


cdef inline void sum_successors(
    output_t alignment,
    input_t right, input_t right_left_probability,
    input_t below, input_t below_up_probability,
    input_t across, input_t across_up_probability, input_t across_left_probability,
    Py_ssize_t count,
) noexcept nogil:
    """Compute E[i, j] from E[i, j+1], E[i+1, j] and E[i+1, j+1] (`across`)."""
    cdef Py_ssize_t k
    for k in range(count):
        alignment[k] = flush_to_zero(
            right[k] * right_left_probability[k]
            + below[k] * below_up_probability[k]
            + across[k]
            * (<real>1 - across_up_probability[k] - across_left_probability[k])
        )


cdef inline bint is_zero_vector(input_t values) noexcept nogil:
    cdef Py_ssize_t k
    cdef bits pattern = 0
    for k in range(VECTOR_WIDTH):
        pattern |= to_bits(values[k])
    return pattern == 0


cdef inline RowRange trim_zero_rows(
    const Workspace* workspace, Py_ssize_t d, RowRange rows
) noexcept nogil:
    """Remove the vectors in which diagonal d of E is zero from both ends of `rows`."""
    cdef const real* cells = get_alignment(workspace, d) - workspace.diagonals[d].first
    while rows.first + VECTOR_WIDTH < rows.stop and is_zero_vector(cells + rows.first):
        rows.first += VECTOR_WIDTH
    while (
        rows.first + VECTOR_WIDTH < rows.stop
        and is_zero_vector(cells + rows.stop - VECTOR_WIDTH)
    ):
        rows.stop -= VECTOR_WIDTH
    return rows


cdef inline bint needs_alignment(const Workspace* workspace) noexcept nogil:
    """Return whether E itself is an output. It is the gradient in a cost matrix."""
    if workspace.cost_source == FROM_MATRIX and workspace.job.x.gradients != NULL:
        return True
    return workspace.job.alignment != NULL


cdef inline void write_alignment_cell(
    Workspace* workspace, Py_ssize_t d, Py_ssize_t row, real probability
) noexcept nogil:
    cdef Job* job = workspace.job
    cdef Py_ssize_t column = d - row
    # Skipping zeros leaves most memory pages of the output untouched.
    if probability == 0:
        return
    if job.alignment != NULL:
        job.alignment[job.row_offsets[row] + column] = min(probability, 1)
    else:
        get_gradient(&job.x, workspace.first_pair)[row * job.x.width + column] = (
            probability
        )


cdef inline void write_alignment_diagonal(
    Workspace* workspace, Py_ssize_t d, RowRange rows
) noexcept nogil:
    cdef const real* cells = get_alignment(workspace, d) - workspace.diagonals[d].first
    cdef Py_ssize_t row
    for row in range(rows.first, rows.stop):
        write_alignment_cell(workspace, d, row, cells[row])


cdef inline CellIndex get_end_cell(
    const Workspace* workspace, Py_ssize_t lane
) noexcept nogil:
    cdef Py_ssize_t slot = get_last_row(workspace, lane) * workspace.n_lanes + lane
    return CellIndex(workspace.end_diagonals[lane], slot)


cdef inline RowRange compute_alignment_diagonal(
    Workspace* workspace, Py_ssize_t d, Py_ssize_t segment_start, RowRange rows
) noexcept nogil:
    """Compute E on the part of diagonal d that lies in `rows`, and return that part."""
    cdef const Diagonal* diagonal = workspace.diagonals + d
    cdef Diagonal selection = select_rows(diagonal[0], rows)
    cdef Py_ssize_t lane, n_lanes = workspace.n_lanes
    cdef Py_ssize_t first = selection.first, count = selection.count
    # The offsets of the first cell's successors within diagonals d + 1 and d + 2.
    cdef Py_ssize_t right = first - diagonal[1].first
    cdef Py_ssize_t across = first - diagonal[2].first + n_lanes
    cdef real* alignment = get_alignment(workspace, d) + first - diagonal.first
    cdef const real* right_alignment = get_alignment(workspace, d + 1) + right
    cdef const real* right_up = get_transitions(workspace, d + 1, segment_start) + right
    cdef const real* across_up = (
        get_transitions(workspace, d + 2, segment_start) + across
    )
    sum_successors(
        alignment,
        right_alignment, right_up + pad_count(diagonal[1].count),
        right_alignment + n_lanes, right_up + n_lanes,
        get_alignment(workspace, d + 2) + across,
        across_up, across_up + pad_count(diagonal[2].count),
        pad_count(count),
    )
    fill_vectors(alignment - workspace.margin, workspace.margin, 0)
    fill_vectors(alignment + count, workspace.margin, 0)
    if d >= workspace.min_end_diagonal:
        if workspace.job.open_end:
            add_end_probabilities(workspace, d, &selection, alignment)
        else:
            for lane in range(n_lanes):
                if workspace.end_diagonals[lane] == d:
                    alignment[get_end_cell(workspace, lane).slot - first] = 1
    return RowRange(first, first + count)


cdef inline void propagate_alignment(
    Workspace* workspace, RowRange* rows, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """Compute E from diagonal stop - 1 down to start; `rows` tracks its support."""
    cdef Py_ssize_t d, n = workspace.n, n_lanes = workspace.n_lanes
    cdef Py_ssize_t table_stop = min(stop + 2, n + workspace.m)
    cdef bint writes_cells = needs_alignment(workspace)
    cdef RowRange current, following
    cdef RowRange[BLOCK_SIZE] block_rows
    # The diagonals after the last one take its rows, which an open end may leave empty.
    cdef const Diagonal* last = workspace.full_diagonals + n + workspace.m - 2
    for d in range(BLOCK_SIZE):
        block_rows[d] = RowRange(last.first, n * n_lanes)

    # Border cells read the table's margins, and 0 * NaN from stale memory is not 0.
    fill_vectors(workspace.transitions, workspace.border, 0)
    fill_vectors(get_transitions(workspace, table_stop, start), 2 * workspace.border, 0)
    for d in range(stop - 1, start - 1, -1):
        rows.first -= n_lanes
        current = compute_alignment_diagonal(workspace, d, start, rows[0])
        block_rows[<size_t>d % BLOCK_SIZE] = current
        if writes_cells:
            write_alignment_diagonal(workspace, d, current)
        elif d % BLOCK_SIZE == 0 or workspace.job.has_nan:
            accumulate_gradients(workspace, d, block_rows)
        # The page faults of writing E take far longer than the arithmetic.
        if should_stop(
            workspace, (100 if writes_cells else 1) * (current.stop - current.first)
        ):
            return
        if d % TRIMMING_PERIOD == 0 and d <= workspace.min_end_diagonal:
            current = trim_zero_rows(workspace, d, block_rows[0])
            following = trim_zero_rows(workspace, d + 1, block_rows[1])
            rows.first = min(current.first, following.first)
            rows.stop = max(current.stop, following.stop)


cdef inline inlined_void record_path_cell(
    Workspace* workspace, Py_ssize_t lane, CellIndex cell, bint is_fast_path
) noexcept nogil:
    cdef Job* job = workspace.job
    cdef Py_ssize_t offset
    if is_fast_path:
        accumulate_path_cell(workspace, cell.diagonal, cell.slot, True)
    elif needs_alignment(workspace):
        write_alignment_cell(workspace, cell.diagonal, cell.slot, 1)
    elif job.paths != NULL:
        offset = job.x.output_offsets[workspace.first_pair + lane]
        job.paths[offset + cell.diagonal] = cell.slot // workspace.n_lanes
    else:
        accumulate_path_cell(workspace, cell.diagonal, cell.slot, False)


cdef inline inlined_void backtrack_paths(
    Workspace* workspace, CellIndex* cells, Py_ssize_t start, bint is_fast_path
) noexcept nogil:
    """Follow each lane's optimal path from cells[lane] down to diagonal `start`."""
    cdef Py_ssize_t lane, n_lanes = workspace.n_lanes
    cdef const Diagonal* diagonals = workspace.diagonals
    cdef const real* moves = (
        get_transitions(workspace, start, start) - diagonals[start].table_offset
    )
    cdef Py_ssize_t d, slot
    cdef real move
    cdef bint has_moved = True
    # The lanes advance in turn, so that their memory latencies overlap.
    while has_moved:
        has_moved = False
        for lane in range(n_lanes):
            d, slot = cells[lane].diagonal, cells[lane].slot
            # A path is complete when it reaches row -1.
            if d < start or slot < 0:
                continue
            has_moved = True
            move = moves[diagonals[d].table_offset + slot - diagonals[d].first]
            cells[lane].diagonal = d - 1 - is_diagonal_move(move)
            cells[lane].slot = slot - (1 - is_left_move(move)) * n_lanes
            record_path_cell(workspace, lane, CellIndex(d, slot), is_fast_path)


cdef inline RowRange find_path_rows(
    const Workspace* workspace, const CellIndex* cells, Py_ssize_t d
) noexcept nogil:
    """Return rows of diagonal d whose ancestors include the rest of every path."""
    cdef Py_ssize_t lane, row_slot, n_lanes = workspace.n_lanes
    cdef RowRange rows = RowRange(workspace.n * n_lanes, 0)
    for lane in range(n_lanes):
        row_slot = cells[lane].slot - lane
        rows.stop = max(rows.stop, row_slot + n_lanes)
        rows.first = min(rows.first, row_slot + (d - cells[lane].diagonal) * n_lanes)
    return rows


cdef inline void run_forward_backward(Workspace* workspace) noexcept nogil:
    """Run both passes, recomputing each segment but the last from its checkpoint."""
    cdef Job* job = workspace.job
    cdef Py_ssize_t lane, start = 0, length = workspace.segment_length
    cdef Py_ssize_t n_diagonals = count_diagonals(workspace)
    # Hard DTW's fast path: only the gradient in x and the row sums, for sqeuclidean.
    cdef bint is_fast_path = (
        workspace.cost_source == FROM_CHANNELS and job.metric == SQEUCLIDEAN
        and not job.has_nan and job.x.gradients != NULL and job.y.gradients == NULL
        and job.column_moments == NULL
    )
    cdef RowRange rows = RowRange(0, workspace.n * workspace.n_lanes)
    cdef CellIndex[MAX_LANES] cells
    fill_zeros(workspace.alignment_buffers, BLOCK_SIZE * workspace.buffer_size)
    clear_gradients(workspace)

    initialize_forward(workspace)
    while start + length < n_diagonals and not job.stopped:
        copy_checkpoint(workspace, start, True)
        run_forward(workspace, start, start + length, False)
        start += length
    while start >= 0 and not job.stopped:
        if start + length < n_diagonals:
            copy_checkpoint(workspace, start, False)
            if not workspace.is_soft:
                rows = find_path_rows(workspace, cells, start + length)
            narrow_segment(workspace, start, start + length, rows)
        # E on a diagonal needs the transitions of the next two.
        run_forward(workspace, start, min(start + length + 2, n_diagonals), True)
        if job.stopped:
            return
        if start + length >= n_diagonals:
            # The first forward pass is complete.
            if job.open_end:
                resolve_open_ends(workspace)
            for lane in range(workspace.n_lanes):
                cells[lane] = get_end_cell(workspace, lane)
        if workspace.is_soft:
            propagate_alignment(
                workspace, &rows, start, min(start + length, n_diagonals)
            )
        elif is_fast_path:
            backtrack_paths(workspace, cells, start, True)
        else:
            backtrack_paths(workspace, cells, start, False)
        start -= length
    write_gradients(workspace)
    if length < n_diagonals:
        restore_diagonals(workspace)

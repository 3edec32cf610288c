# The forward pass, one anti-diagonal at a time.

from libc.math cimport M_LN2

from sklearn_tsot._kernels.dtw.arrays cimport copy_vectors, fill_vectors
from sklearn_tsot._kernels.dtw.cell cimport (
    Cell, ScaledCost, WarpPenalty, compute_hard_cell, compute_soft_cell,
    encode_best_move, get_normalization_period, get_unreachable, make_warp_penalty,
    normalize_weight, split_cost, weight_to_cost,
)
from sklearn_tsot._kernels.dtw.costs cimport fetch_costs
from sklearn_tsot._kernels.dtw.grid cimport Diagonal, has_slot
from sklearn_tsot._kernels.dtw.job cimport SQEUCLIDEAN, Job
from sklearn_tsot._kernels.dtw.open_ends cimport (
    fill_start_cells, record_last_rows, set_start_boundary
)
from sklearn_tsot._kernels.dtw.workspace cimport (
    Workspace, get_exponents, get_last_row, get_mantissa_offset, get_transitions,
    get_x_steps, get_y_steps, should_stop,
)
from sklearn_tsot._kernels.real cimport (
    VECTOR_BYTES, inlined_void, input_t, output_t, pad_count, real
)


cdef inline void clear_diagonal_buffers(Workspace* workspace) noexcept nogil:
    cdef Py_ssize_t size = get_mantissa_offset(workspace)
    fill_vectors(workspace.diagonal_buffers, size, get_unreachable())
    if workspace.is_soft:
        fill_vectors(workspace.diagonal_buffers + size, size, 1)


cdef inline void initialize_forward(Workspace* workspace) noexcept nogil:
    """Set the boundary condition: R[-1, -1] = 0, or all of row -1 for open_begin."""
    cdef Py_ssize_t lane
    clear_diagonal_buffers(workspace)
    if workspace.job.open_begin:
        fill_start_cells(workspace, get_exponents(workspace, -2))
        set_start_boundary(workspace, -1, get_exponents(workspace, -1))
    else:
        for lane in range(workspace.n_lanes):
            get_exponents(workspace, -2)[lane] = 0


cdef inline void load_stripe_edge(
    const Workspace* workspace, Py_ssize_t d, real* exponents
) noexcept nogil:
    """Copy the last row of the previous stripe into the margin of diagonal d."""
    cdef Py_ssize_t border = workspace.border
    cdef const real* edge = workspace.stripe_edges + 2 * d * border
    copy_vectors(exponents - border, edge, border)
    if workspace.is_soft:
        exponents += get_mantissa_offset(workspace)
        copy_vectors(exponents - border, edge + border, border)


cdef inline inlined_void exchange_stripe_edges(
    const Workspace* workspace, Py_ssize_t d, real* exponents, bint is_soft
) noexcept nogil:
    """Load diagonal d's edge from the previous stripe, and store one for the next."""
    cdef Py_ssize_t border = workspace.border, count = workspace.diagonals[d].count
    cdef real* edge = workspace.stripe_edges + 2 * d * border
    cdef const real* mantissas = exponents + get_mantissa_offset(workspace)
    if workspace.stripe.first > 0:
        load_stripe_edge(workspace, d, exponents)
    if count == 0 or workspace.diagonals[d].first + count < workspace.stripe.stop:
        # Store the border after the diagonal's end, which is unreachable.
        count += border
    copy_vectors(edge, exponents + count - border, border)
    if is_soft:
        copy_vectors(edge + border, mantissas + count - border, border)


cdef inline real get_cost(
    const real* x, const real* y, const real* costs, Py_ssize_t k, bint has_costs
) noexcept nogil:
    return costs[k] if has_costs else (x[k] - y[k]) * (x[k] - y[k])


cdef inline inlined_void compute_diagonal(
    output_t exponents, output_t mantissas,
    output_t transitions, output_t left_transitions,
    input_t diagonal, input_t up, input_t left, Py_ssize_t mantissa_offset,
    input_t x, input_t y, input_t costs,
    real cost_scale, real max_exponent, WarpPenalty penalty, Py_ssize_t count,
    bint is_soft, bint store_transitions, bint has_penalty, bint has_costs,
) noexcept nogil:
    """Compute `count` cells from their predecessors `diagonal`, `up` and `left`.

    The costs are read from `costs` if `has_costs`, and are (x - y)**2 otherwise.
    """
    cdef Py_ssize_t k
    cdef real cost, from_up, from_left
    cdef real increment = penalty.exponent if is_soft else penalty.cost
    cdef real factor = penalty.mantissa if has_penalty else 1
    cdef Cell cell
    cdef ScaledCost scaled
    # With 16 registers, two loops with short dependency chains pipeline better.
    cdef bint split_loop = is_soft and not has_costs and VECTOR_BYTES < 64
    for k in range(count if split_loop else 0):
        scaled = split_cost(cost_scale * get_cost(x, y, costs, k, has_costs))
        exponents[k], mantissas[k] = scaled.integer, scaled.fraction
    for k in range(count):
        cost = get_cost(x, y, costs, k, has_costs)
        from_up = up[k] + increment if has_penalty else up[k]
        from_left = left[k] + increment if has_penalty else left[k]
        if is_soft:
            scaled = split_cost(cost_scale * cost)
            if split_loop:
                scaled = ScaledCost(exponents[k], mantissas[k])
            cell = compute_soft_cell(
                scaled,
                diagonal[mantissa_offset + k], diagonal[k],
                up[mantissa_offset + k] * factor, from_up,
                left[mantissa_offset + k] * factor, from_left,
                max_exponent,
            )
            mantissas[k], exponents[k] = cell.mantissa, cell.exponent
            if store_transitions:
                transitions[k] = cell.up_probability
                left_transitions[k] = cell.left_probability
        else:
            exponents[k] = compute_hard_cell(cost, diagonal[k], from_up, from_left)
            if store_transitions:
                transitions[k] = encode_best_move(diagonal[k], from_up, from_left)


cdef inline void normalize_weights(
    output_t exponents, output_t mantissas, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t k
    cdef Cell cell
    for k in range(pad_count(count)):
        cell = normalize_weight(mantissas[k], exponents[k])
        mantissas[k], exponents[k] = cell.mantissa, cell.exponent


cdef inline void normalize_diagonal(
    const Workspace* workspace, real* exponents, Py_ssize_t count
) noexcept nogil:
    # The margin may contain the edge of a stripe, or start cells.
    exponents -= workspace.border
    normalize_weights(
        exponents, exponents + get_mantissa_offset(workspace), count + workspace.border
    )


cdef inline void record_values(Workspace* workspace, Py_ssize_t d) noexcept nogil:
    """Write the value of each pair whose last cell is on diagonal d."""
    cdef Job* job = workspace.job
    cdef Py_ssize_t lane, slot
    cdef const real* cell
    if job.last_rows != NULL or job.open_end:
        record_last_rows(workspace, d)
    if job.open_end:
        return
    for lane in range(workspace.n_lanes):
        if workspace.end_diagonals[lane] != d:
            continue
        slot = get_last_row(workspace, lane) * workspace.n_lanes + lane
        if not has_slot(workspace.diagonals + d, slot):
            continue
        cell = get_exponents(workspace, d) + slot - workspace.diagonals[d].first
        job.values[workspace.first_pair + lane] = (
            weight_to_cost(cell[get_mantissa_offset(workspace)], cell[0], job.gamma)
            if workspace.is_soft else cell[0]
        )


cdef inline inlined_void run_forward_loop(
    Workspace* workspace, Py_ssize_t start, Py_ssize_t stop,
    bint is_soft, bint store_transitions, bint has_penalty,
) noexcept nogil:
    cdef Job* job = workspace.job
    cdef Py_ssize_t d, count, n_lanes = workspace.n_lanes
    cdef Py_ssize_t mantissa_offset = get_mantissa_offset(workspace)
    cdef real cost_scale = 1 / (job.gamma * M_LN2) if is_soft else 0
    cdef WarpPenalty penalty = make_warp_penalty(
        job.warp_penalty, job.gamma if is_soft else 0
    )
    cdef real* second_previous = get_exponents(workspace, start - 2)
    cdef real* previous = get_exponents(workspace, start - 1)
    cdef real* current = get_exponents(workspace, start)
    cdef real* transitions = NULL
    cdef const real* up_left
    cdef const real* left
    cdef const Diagonal* diagonal
    # One channel's squared difference is faster to compute inline than to buffer.
    cdef bint is_univariate = (
        job.metric == SQEUCLIDEAN
        and workspace.n_buffered_channels == workspace.n_planes == 1
    )

    for d in range(start, stop):
        diagonal = workspace.diagonals + d
        count = pad_count(diagonal.count)
        up_left = second_previous + diagonal.first - (diagonal - 2).first - n_lanes
        left = previous + diagonal.first - (diagonal - 1).first
        if store_transitions:
            transitions = get_transitions(workspace, d, start)
        if is_univariate:
            compute_diagonal(
                current, current + mantissa_offset, transitions, transitions + count,
                up_left, left - n_lanes, left, mantissa_offset,
                get_x_steps(workspace, d), get_y_steps(workspace, d), NULL,
                cost_scale, workspace.max_exponent, penalty, count,
                is_soft, store_transitions, has_penalty, False,
            )
        else:
            compute_diagonal(
                current, current + mantissa_offset, transitions, transitions + count,
                up_left, left - n_lanes, left, mantissa_offset,
                NULL, NULL, fetch_costs(workspace, d),
                cost_scale, workspace.max_exponent, penalty, count,
                is_soft, store_transitions, has_penalty, True,
            )
        # This also overwrites the results in the padding.
        fill_vectors(current + diagonal.count, workspace.border, get_unreachable())
        if is_soft:
            fill_vectors(
                current + mantissa_offset + diagonal.count, workspace.border, 1
            )
        if workspace.has_top_boundary:
            if workspace.job.open_begin:
                set_start_boundary(workspace, d, current)
            if workspace.n_stripe_rows:
                exchange_stripe_edges(workspace, d, current, is_soft)

        if d >= workspace.min_end_diagonal:
            record_values(workspace, d)
        if (d + 1) % get_normalization_period() == 0:
            if is_soft:
                normalize_diagonal(workspace, current, diagonal.count)
                normalize_diagonal(workspace, previous, (diagonal - 1).count)
            if should_stop(workspace, get_normalization_period() * count):
                return
        second_previous, previous, current = previous, current, second_previous


cdef inline inlined_void dispatch_on_penalty(
    Workspace* workspace, Py_ssize_t start, Py_ssize_t stop,
    bint is_soft, bint store_transitions,
) noexcept nogil:
    if workspace.job.warp_penalty:
        run_forward_loop(workspace, start, stop, is_soft, store_transitions, True)
    else:
        run_forward_loop(workspace, start, stop, is_soft, store_transitions, False)


cdef inline void run_forward(
    Workspace* workspace, Py_ssize_t start, Py_ssize_t stop, bint store_transitions
) noexcept nogil:
    """Compute diagonals start to stop - 1, in a loop specialized for the flags."""
    if workspace.is_soft and store_transitions:
        dispatch_on_penalty(workspace, start, stop, True, True)
    elif workspace.is_soft:
        dispatch_on_penalty(workspace, start, stop, True, False)
    elif store_transitions:
        dispatch_on_penalty(workspace, start, stop, False, True)
    else:
        dispatch_on_penalty(workspace, start, stop, False, False)

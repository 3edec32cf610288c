# From the expected alignment E to the gradients. Cell (i, j) contributes E[i, j] times
# the derivative of its cost to the gradients in x[i] and y[j].

from sklearn_tsot._kernels.dtw.arrays cimport fill_zeros
from sklearn_tsot._kernels.dtw.costs cimport compute_nan_costs, get_cost_scales
from sklearn_tsot._kernels.dtw.grid cimport RowRange
from sklearn_tsot._kernels.dtw.job cimport (
    CITYBLOCK, Job, Operand, get_gradient, get_length, get_steps
)
from sklearn_tsot._kernels.dtw.metric cimport (
    differentiate, get_derivative_scale, get_missing_channel_scale, nan_to_zero
)
from sklearn_tsot._kernels.dtw.workspace cimport (
    BLOCK_SIZE, FROM_TILES, ChannelBuffer, Workspace, get_alignment, get_x_steps,
    get_y_slot, get_y_steps,
)
from sklearn_tsot._kernels.real cimport inlined_void, input_t, output_t, pad_count, real
from sklearn_tsot._kernels.vector_math cimport add_scaled


cdef inline real* get_row_sums(const Workspace* workspace) noexcept nogil:
    """Return the accumulators of the row sums of E[i, j]."""
    return workspace.x.gradients + workspace.n_buffered_channels * workspace.x.stride


cdef inline real* get_diagonal_moments(const Workspace* workspace) noexcept nogil:
    """Return the accumulators of the row sums of (i + j) * E[i, j]."""
    return get_row_sums(workspace) + workspace.x.stride


cdef inline inlined_void add_plane_gradients(
    output_t gradients, input_t first, input_t second, input_t third, input_t fourth,
    input_t steps, input_t partners, Py_ssize_t stride, Py_ssize_t count, bint absolute,
) noexcept nogil:
    """Add the contributions of four diagonals of E to `count` steps of one channel."""
    cdef Py_ssize_t k
    for k in range(count):
        gradients[k] += first[k] * differentiate(steps[k] - partners[k], absolute)
        gradients[k] += second[k] * differentiate(
            steps[k] - partners[k + stride], absolute
        )
        gradients[k] += third[k] * differentiate(
            steps[k] - partners[k + 2 * stride], absolute
        )
        gradients[k] += fourth[k] * differentiate(
            steps[k] - partners[k + 3 * stride], absolute
        )


cdef inline inlined_void accumulate_planes(
    const Workspace* workspace, const ChannelBuffer* buffer,
    const ChannelBuffer* partner, real** block, Py_ssize_t slot,
    Py_ssize_t partner_slot, Py_ssize_t partner_stride, Py_ssize_t count, bint absolute,
) noexcept nogil:
    """Add the contributions of a `block` of E to the gradients of `buffer`."""
    cdef Py_ssize_t channel, offset
    for channel in range(workspace.n_buffered_channels):
        offset = channel * buffer.stride + slot
        add_plane_gradients(
            buffer.gradients + offset, block[0], block[1], block[2], block[3],
            buffer.steps + offset,
            partner.steps + channel * partner.stride + partner_slot,
            partner_stride, count, absolute,
        )


cdef inline inlined_void add_step_gradient(
    output_t gradient, input_t step, input_t first, input_t second, input_t third,
    input_t fourth, input_t weights, Py_ssize_t n_channels, bint absolute,
) noexcept nogil:
    """Add the contributions of four partner steps to all channels of one step."""
    cdef Py_ssize_t k
    for k in range(n_channels):
        gradient[k] += weights[0] * differentiate(step[k] - first[k], absolute)
        gradient[k] += weights[1] * differentiate(step[k] - second[k], absolute)
        gradient[k] += weights[2] * differentiate(step[k] - third[k], absolute)
        gradient[k] += weights[3] * differentiate(step[k] - fourth[k], absolute)


cdef inline void accumulate_step(
    const Workspace* workspace, const Operand* operand, const Operand* partner,
    Py_ssize_t step, Py_ssize_t first_partner_step, const real* alignment,
) noexcept nogil:
    """Add four consecutive cells of one row or column directly to the job's output."""
    if alignment[0] + alignment[1] + alignment[2] + alignment[3] == 0:
        return
    cdef Py_ssize_t k, index, pair = workspace.first_pair, width = operand.width
    cdef Py_ssize_t last = get_length(partner, pair) - 1
    cdef bint absolute = workspace.job.metric == CITYBLOCK
    cdef const real* partners[BLOCK_SIZE]
    cdef real[BLOCK_SIZE] weights
    for k in range(BLOCK_SIZE):
        # E is zero outside the grid, so any valid step can be read there.
        index = min(max(first_partner_step + k, 0), last)
        partners[k] = get_steps(partner, pair) + index * width
        weights[k] = get_derivative_scale(absolute) * alignment[k]
    cdef real* gradient = get_gradient(operand, pair) + step * width
    cdef const real* values = get_steps(operand, pair) + step * width
    if absolute:
        add_step_gradient(
            gradient, values, partners[0], partners[1], partners[2], partners[3],
            weights, width, True,
        )
    else:
        add_step_gradient(
            gradient, values, partners[0], partners[1], partners[2], partners[3],
            weights, width, False,
        )


cdef inline void accumulate_steps(
    const Workspace* workspace, const Operand* operand, const Operand* partner,
    real** block, Py_ssize_t d, Py_ssize_t first_step, Py_ssize_t direction,
    Py_ssize_t count,
) noexcept nogil:
    """The equivalent of `accumulate_planes` for FROM_TILES, which has no planes."""
    cdef Py_ssize_t k, index, step
    cdef real[BLOCK_SIZE] alignment
    for k in range(count):
        for index in range(BLOCK_SIZE):
            alignment[index] = block[index][k]
        step = first_step + direction * k
        accumulate_step(workspace, operand, partner, step, d - step, alignment)


cdef inline void add_row_sums(
    output_t totals, input_t first, input_t second, input_t third, input_t fourth,
    Py_ssize_t count,
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        totals[k] += (first[k] + second[k]) + (third[k] + fourth[k])


cdef inline real* get_alignment_at(
    const Workspace* workspace, Py_ssize_t d, Py_ssize_t slot
) noexcept nogil:
    return get_alignment(workspace, d) + slot - workspace.diagonals[d].first


cdef inline inlined_void accumulate_x(
    Workspace* workspace, Py_ssize_t d, RowRange rows, bint absolute
) noexcept nogil:
    """Add `rows` of the block that starts at diagonal d to the outputs for x."""
    cdef Job* job = workspace.job
    cdef Py_ssize_t k, first = rows.first, count = pad_count(rows.stop - first)
    cdef real* block[BLOCK_SIZE]
    for k in range(BLOCK_SIZE):
        block[k] = get_alignment_at(workspace, d + k, first)
    if workspace.cost_source == FROM_TILES:
        accumulate_steps(workspace, &job.x, &job.y, block, d, first, 1, count)
    accumulate_planes(
        workspace, &workspace.x, &workspace.y, block,
        first, get_y_slot(workspace, d, first), -workspace.n_lanes, count, absolute,
    )
    if job.row_sums != NULL:
        add_row_sums(
            get_row_sums(workspace) + first,
            block[0], block[1], block[2], block[3], count,
        )
    if job.column_moments != NULL:
        for k in range(BLOCK_SIZE):
            add_scaled(get_diagonal_moments(workspace) + first, d + k, block[k], count)


cdef inline inlined_void accumulate_y(
    Workspace* workspace, Py_ssize_t d, RowRange rows, bint absolute
) noexcept nogil:
    """Add the block's columns that cross diagonal d in `rows` to the gradient in y."""
    cdef Job* job = workspace.job
    cdef Py_ssize_t k, first = rows.first, count = pad_count(rows.stop - first)
    cdef real* block[BLOCK_SIZE]
    for k in range(BLOCK_SIZE):
        block[k] = get_alignment_at(workspace, d + k, first + k * workspace.n_lanes)
    if workspace.cost_source == FROM_TILES:
        accumulate_steps(workspace, &job.y, &job.x, block, d, d - first, -1, count)
    accumulate_planes(
        workspace, &workspace.y, &workspace.x, block,
        get_y_slot(workspace, d, first), first, workspace.n_lanes, count, absolute,
    )


cdef inline inlined_void add_observed_gradients(
    output_t gradients, input_t weights, input_t x, input_t y, Py_ssize_t count,
    bint absolute,
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        gradients[k] += weights[k] * differentiate(nan_to_zero(x[k] - y[k]), absolute)


cdef inline inlined_void accumulate_nan_diagonal(
    Workspace* workspace, Py_ssize_t d, RowRange rows, bint absolute
) noexcept nogil:
    """Add one diagonal to the outputs for x, where steps may have NaN channels."""
    cdef Py_ssize_t k, channel, first = rows.first, count = pad_count(rows.stop - first)
    cdef Py_ssize_t offset = first - workspace.diagonals[d].first
    cdef const real* alignment = get_alignment(workspace, d) + offset
    cdef real* weights = get_cost_scales(workspace) + offset
    compute_nan_costs(workspace, d, absolute)
    for k in range(count):
        weights[k] *= alignment[k]
    for channel in range(workspace.n_buffered_channels):
        add_observed_gradients(
            workspace.x.gradients + channel * workspace.x.stride + first, weights,
            get_x_steps(workspace, d) + channel * workspace.x.stride + offset,
            get_y_steps(workspace, d) + channel * workspace.y.stride + offset,
            count, absolute,
        )
    add_scaled(get_row_sums(workspace) + first, 1, weights, count)
    add_scaled(get_diagonal_moments(workspace) + first, d, weights, count)


cdef inline inlined_void accumulate_for_metric(
    Workspace* workspace, Py_ssize_t d, const RowRange* block_rows, bint absolute
) noexcept nogil:
    cdef RowRange rows = block_rows[<size_t>d % BLOCK_SIZE]
    cdef RowRange last = block_rows[BLOCK_SIZE - 1]
    if workspace.job.has_nan:
        accumulate_nan_diagonal(workspace, d, rows, absolute)
    else:
        accumulate_x(workspace, d, RowRange(rows.first, last.stop), absolute)
        if workspace.job.y.gradients != NULL:
            rows.first = last.first - (BLOCK_SIZE - 1) * workspace.n_lanes
            accumulate_y(workspace, d, rows, absolute)


cdef inline void accumulate_gradients(
    Workspace* workspace, Py_ssize_t d, const RowRange* block_rows
) noexcept nogil:
    """Add the block that starts at diagonal d or, if `has_nan`, that diagonal alone."""
    if workspace.job.metric == CITYBLOCK:
        accumulate_for_metric(workspace, d, block_rows, True)
    else:
        accumulate_for_metric(workspace, d, block_rows, False)


cdef inline inlined_void accumulate_path_cell(
    Workspace* workspace, Py_ssize_t d, Py_ssize_t slot, bint is_fast_path
) noexcept nogil:
    """Add a cell of hard DTW's path; `is_fast_path` is defined in backward.pxd."""
    cdef Job* job = workspace.job
    cdef Py_ssize_t channel, n_observed = 0, y_slot = get_y_slot(workspace, d, slot)
    cdef Py_ssize_t x_stride = workspace.x.stride, y_stride = workspace.y.stride
    cdef const real* x = workspace.x.steps + slot
    cdef const real* y = workspace.y.steps + y_slot
    cdef real term, scale = 1
    cdef real[BLOCK_SIZE] one_hot = [1, 0, 0, 0]
    if not is_fast_path and job.has_nan:
        for channel in range(workspace.n_buffered_channels):
            term = x[channel * x_stride] - y[channel * y_stride]
            n_observed += term == term
        scale = get_missing_channel_scale(n_observed, workspace.n_buffered_channels)
    for channel in range(workspace.n_buffered_channels):
        term = x[channel * x_stride] - y[channel * y_stride]
        if not is_fast_path:
            term = scale * differentiate(nan_to_zero(term), job.metric == CITYBLOCK)
            if job.y.gradients != NULL:
                workspace.y.gradients[channel * y_stride + y_slot] -= term
        workspace.x.gradients[channel * x_stride + slot] += term
    get_row_sums(workspace)[slot] += scale
    if is_fast_path:
        return
    get_diagonal_moments(workspace)[slot] += scale * d
    if workspace.cost_source == FROM_TILES:
        accumulate_step(workspace, &job.x, &job.y, slot, d - slot, one_hot)
        if job.y.gradients != NULL:
            accumulate_step(workspace, &job.y, &job.x, d - slot, slot, one_hot)


cdef inline void clear_gradient(
    const Workspace* workspace, const Operand* operand, ChannelBuffer* buffer,
    Py_ssize_t n_planes,
) noexcept nogil:
    cdef Py_ssize_t pair = workspace.first_pair, margin = workspace.margin
    if operand.gradients == NULL:
        return
    fill_zeros(buffer.gradients - margin, margin + n_planes * buffer.stride)
    if workspace.n_buffered_channels == 0:
        fill_zeros(
            get_gradient(operand, pair), get_length(operand, pair) * operand.width
        )


cdef inline void clear_gradients(Workspace* workspace) noexcept nogil:
    cdef Py_ssize_t n_channels = workspace.n_buffered_channels
    clear_gradient(workspace, &workspace.job.x, &workspace.x, n_channels + 2)
    clear_gradient(workspace, &workspace.job.y, &workspace.y, n_channels)


cdef inline void write_gradient(
    const Workspace* workspace, const Operand* operand, const ChannelBuffer* buffer,
    Py_ssize_t first_slot, Py_ssize_t slot_stride,
) noexcept nogil:
    cdef Py_ssize_t lane, channel, i, pair, width = operand.width
    cdef real scale = get_derivative_scale(workspace.job.metric == CITYBLOCK)
    cdef const real* source
    cdef real* target
    if operand.gradients == NULL:
        return
    for lane in range(workspace.n_lanes):
        pair = workspace.first_pair + lane
        for channel in range(workspace.n_buffered_channels):
            source = buffer.gradients + channel * buffer.stride + first_slot + lane
            target = get_gradient(operand, pair) + channel
            for i in range(get_length(operand, pair)):
                target[i * width] = scale * source[i * slot_stride]


cdef inline void write_gradients(Workspace* workspace) noexcept nogil:
    """Copy the interleaved accumulators to the job's outputs."""
    cdef Job* job = workspace.job
    cdef Py_ssize_t lane, i, offset, n_lanes = workspace.n_lanes
    write_gradient(workspace, &job.x, &workspace.x, 0, n_lanes)
    write_gradient(
        workspace, &job.y, &workspace.y, (workspace.m - 1) * n_lanes, -n_lanes
    )
    if job.row_sums == NULL:
        return
    for lane in range(n_lanes):
        offset = job.x.output_offsets[workspace.first_pair + lane]
        for i in range(get_length(&job.x, workspace.first_pair + lane)):
            job.row_sums[offset + i] = get_row_sums(workspace)[i * n_lanes + lane]
            if job.column_moments != NULL:
                job.column_moments[offset + i] = (
                    get_diagonal_moments(workspace)[i * n_lanes + lane]
                    - i * job.row_sums[offset + i]
                )

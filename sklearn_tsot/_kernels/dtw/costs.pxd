# The costs of one diagonal's cells. The recursion reads the series only through them.

from sklearn_tsot._kernels.dtw.arrays cimport copy_strided, fill_zeros
from sklearn_tsot._kernels.dtw.grid cimport Diagonal
from sklearn_tsot._kernels.dtw.job cimport CITYBLOCK, get_steps
from sklearn_tsot._kernels.dtw.metric cimport (
    add_term, add_terms, get_missing_channel_scale, nan_to_zero
)
from sklearn_tsot._kernels.dtw.simd cimport (
    SIMD_SIZE, SIMD_ZERO, simd_load, simd_store, simd_t
)
from sklearn_tsot._kernels.dtw.tiles cimport read_tiled_costs
from sklearn_tsot._kernels.dtw.workspace cimport (
    BLOCK_SIZE, FROM_MATRIX, FROM_TILES, Workspace, get_x_steps, get_y_steps
)
from sklearn_tsot._kernels.real cimport (
    VECTOR_WIDTH, inlined_void, input_t, output_t, pad_count, real
)


cdef inline Py_ssize_t count_block_slots(
    const Workspace* workspace, Py_ssize_t d
) noexcept nogil:
    """Return the padded size of the rows of the block that starts at diagonal d."""
    cdef Diagonal* last = workspace.diagonals + min(
        d + BLOCK_SIZE - 1, workspace.n + workspace.m - 2
    )
    return pad_count(last.first + last.count - workspace.diagonals[d].first)


cdef inline inlined_void add_plane(
    simd_t* sums, const real* x, const real* y, Py_ssize_t n_lanes, bint absolute
) noexcept nogil:
    """Add one channel's terms to two vectors of each diagonal of a block."""
    cdef Py_ssize_t half, k
    cdef simd_t differences
    for half in range(2):
        for k in range(BLOCK_SIZE):
            differences = (
                simd_load(x + half * SIMD_SIZE)
                - simd_load(y + half * SIMD_SIZE - k * n_lanes)
            )
            sums[2 * k + half] = add_terms(sums[2 * k + half], differences, absolute)


cdef inline inlined_void sum_planes(
    Workspace* workspace, Py_ssize_t d, Py_ssize_t n_lanes, bint absolute
) noexcept nogil:
    cdef Py_ssize_t plane, k, slot = 0, count = count_block_slots(workspace, d)
    cdef Py_ssize_t x_stride = workspace.x.stride, y_stride = workspace.y.stride
    cdef Py_ssize_t n_planes = workspace.n_planes, size = workspace.buffer_size
    # The term of the time penalty is squared under any metric.
    cdef Py_ssize_t n_absolute = workspace.n_buffered_channels if absolute else 0
    cdef const real* x = get_x_steps(workspace, d)
    cdef const real* y = get_y_steps(workspace, d)
    cdef real* costs = workspace.costs
    cdef simd_t[2 * BLOCK_SIZE] sums
    while slot < count:
        for k in range(2 * BLOCK_SIZE):
            sums[k] = SIMD_ZERO
        for plane in range(n_absolute):
            add_plane(sums, x + plane * x_stride, y + plane * y_stride, n_lanes, True)
        for plane in range(n_absolute, n_planes):
            add_plane(sums, x + plane * x_stride, y + plane * y_stride, n_lanes, False)
        for k in range(2 * BLOCK_SIZE):
            simd_store(costs + k // 2 * size + slot + k % 2 * SIMD_SIZE, sums[k])
        slot, x, y = slot + 2 * SIMD_SIZE, x + 2 * SIMD_SIZE, y + 2 * SIMD_SIZE


cdef inline void compute_block_costs(Workspace* workspace, Py_ssize_t d) noexcept nogil:
    """Write the costs of the block that starts at diagonal d."""
    if workspace.job.metric == CITYBLOCK:
        sum_planes(workspace, d, workspace.n_lanes, True)
    elif workspace.n_lanes == VECTOR_WIDTH:
        # The two vectors are then consecutive rows, which share most loads from y.
        sum_planes(workspace, d, VECTOR_WIDTH, False)
    else:
        sum_planes(workspace, d, workspace.n_lanes, False)


cdef inline inlined_void add_observed_terms(
    output_t costs, output_t n_observed, input_t x, input_t y, Py_ssize_t count,
    bint absolute,
) noexcept nogil:
    cdef Py_ssize_t k
    cdef real difference
    for k in range(count):
        difference = x[k] - y[k]
        costs[k] = add_term(costs[k], nan_to_zero(difference), absolute)
        n_observed[k] += 1 if difference == difference else 0


cdef inline void scale_to_all_channels(
    output_t costs, output_t n_observed, real n_channels, Py_ssize_t count
) noexcept nogil:
    """Scale `costs`, and overwrite `n_observed` with the factors."""
    cdef Py_ssize_t k
    for k in range(count):
        n_observed[k] = get_missing_channel_scale(n_observed[k], n_channels)
        costs[k] *= n_observed[k]


cdef inline real* get_cost_scales(const Workspace* workspace) noexcept nogil:
    """Return the factors that the last call to `compute_nan_costs` applied."""
    return workspace.costs + workspace.buffer_size


cdef inline inlined_void compute_nan_costs(
    Workspace* workspace, Py_ssize_t d, bint absolute
) noexcept nogil:
    """Sum over the channels that are NaN in neither step, and scale to all channels."""
    cdef Py_ssize_t channel, count = pad_count(workspace.diagonals[d].count)
    cdef real* scales = get_cost_scales(workspace)
    fill_zeros(workspace.costs, count)
    fill_zeros(scales, count)
    for channel in range(workspace.n_buffered_channels):
        add_observed_terms(
            workspace.costs, scales,
            get_x_steps(workspace, d) + channel * workspace.x.stride,
            get_y_steps(workspace, d) + channel * workspace.y.stride,
            count, absolute,
        )
    scale_to_all_channels(workspace.costs, scales, workspace.n_buffered_channels, count)


cdef inline void read_matrix_costs(Workspace* workspace, Py_ssize_t d) noexcept nogil:
    """Copy diagonal d of the precomputed cost matrix, whose rows are the steps of x."""
    cdef Py_ssize_t stride = workspace.job.x.width - 1
    cdef const Diagonal* diagonal = workspace.diagonals + d
    cdef const real* matrix = get_steps(&workspace.job.x, workspace.first_pair)
    copy_strided(
        workspace.costs, matrix + d + diagonal.first * stride, stride, diagonal.count
    )


cdef inline void add_squared_differences(
    output_t costs, input_t x, input_t y, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        costs[k] = add_term(costs[k], x[k] - y[k], False)


cdef inline void compute_diagonal_costs(
    Workspace* workspace, Py_ssize_t d
) noexcept nogil:
    cdef Py_ssize_t time_plane = workspace.n_buffered_channels
    if workspace.cost_source == FROM_TILES:
        read_tiled_costs(workspace, d)
    elif workspace.cost_source == FROM_MATRIX:
        read_matrix_costs(workspace, d)
    elif workspace.job.metric == CITYBLOCK:
        compute_nan_costs(workspace, d, True)
    else:
        compute_nan_costs(workspace, d, False)
    if workspace.job.time_penalty:
        add_squared_differences(
            workspace.costs,
            get_x_steps(workspace, d) + time_plane * workspace.x.stride,
            get_y_steps(workspace, d) + time_plane * workspace.y.stride,
            pad_count(workspace.diagonals[d].count),
        )


cdef inline const real* fetch_costs(Workspace* workspace, Py_ssize_t d) noexcept nogil:
    """Return the costs of diagonal d. Call it in order, from the start of a block."""
    cdef Py_ssize_t index = <size_t>d % BLOCK_SIZE
    if workspace.n_buffered_channels == 0 or workspace.job.has_nan:
        compute_diagonal_costs(workspace, d)
        return workspace.costs
    if index == 0:
        compute_block_costs(workspace, d)
    cdef const Diagonal* diagonals = workspace.diagonals
    cdef Py_ssize_t offset = diagonals[d].first - diagonals[d - index].first
    return workspace.costs + index * workspace.buffer_size + offset

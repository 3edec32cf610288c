# Size a workspace's buffers for the grid of a group.

from libc.math cimport sqrt
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from sklearn_tsot._kernels.dtw.arrays cimport fill_zeros
from sklearn_tsot._kernels.dtw.constraints cimport (
    compute_diagonals, get_band_width, has_one_path
)
from sklearn_tsot._kernels.dtw.corridor cimport restrict_to_corridor
from sklearn_tsot._kernels.dtw.grid cimport Diagonal
from sklearn_tsot._kernels.dtw.job cimport PRECOMPUTED, Job
from sklearn_tsot._kernels.dtw.open_ends cimport make_start_cell
from sklearn_tsot._kernels.dtw.workspace cimport (
    ALIGNMENT_BUFFERS, BLOCK_SIZE, CHECKPOINTS, COSTS, DIAGONAL_BUFFERS, DIAGONALS,
    FROM_CHANNELS, FROM_MATRIX, FROM_TILES, LAST_ROWS, N_ALLOCATIONS, PANELS,
    STRIPE_EDGES, TILE_SIZE, TILES, TRANSITIONS, X_GRADIENTS, X_STEPS, Y_GRADIENTS,
    Y_STEPS, Allocation, AllocationIndex, ChannelBuffer, CostSource, Workspace,
    count_cell_values, count_diagonals, get_panel_width,
)
from sklearn_tsot._kernels.real cimport VECTOR_BYTES, VECTOR_WIDTH, pad_count, real
from sklearn_tsot._kernels.vector_math cimport get_max_exponent


cdef enum:
    # Tiles amortize their setup from this many channels, and terms in a diagonal.
    MIN_TILED_CHANNELS = 32
    MIN_TILED_TERMS = 1024
    # The part of the L1 cache that a stripe may use.
    STRIPE_BYTES = 32_000


cdef inline CostSource select_cost_source(
    const Job* job, Py_ssize_t n, Py_ssize_t m
) noexcept nogil:
    if job.metric == PRECOMPUTED:
        return FROM_MATRIX
    if job.has_nan or job.n_channels < MIN_TILED_CHANNELS:
        return FROM_CHANNELS
    cdef Py_ssize_t n_terms = get_band_width(job.band, n, m) * job.n_channels
    return FROM_TILES if n_terms >= MIN_TILED_TERMS else FROM_CHANNELS


cdef inline void* reserve_bytes(
    Workspace* workspace, AllocationIndex index, size_t size
) noexcept nogil:
    """Return aligned memory from an allocation that only grows; NULL stops the job."""
    cdef Allocation* allocation = &workspace.allocations[<int>index]
    if size > allocation.size:
        free(allocation.memory)
        allocation.memory = <char*>malloc(size + VECTOR_BYTES)
        allocation.size = size
    if allocation.memory == NULL:
        workspace.job.out_of_memory = workspace.job.stopped = True
        return NULL
    return allocation.memory + (-<size_t>allocation.memory & (VECTOR_BYTES - 1))


cdef inline real* reserve_reals(
    Workspace* workspace, AllocationIndex index, Py_ssize_t count
) noexcept nogil:
    return <real*>reserve_bytes(workspace, index, count * sizeof(real))


cdef inline void free_workspace(Workspace* workspace) noexcept nogil:
    cdef int index
    for index in range(<int>N_ALLOCATIONS):
        free(workspace.allocations[index].memory)


cdef inline real* reserve_planes(
    Workspace* workspace, AllocationIndex index, Py_ssize_t stride, Py_ssize_t n_planes
) noexcept nogil:
    """Return zeros in the layout of a ChannelBuffer, preceded by a margin."""
    cdef Py_ssize_t size = workspace.margin + n_planes * stride
    cdef real* planes = reserve_reals(workspace, index, size)
    if planes == NULL:
        return NULL
    fill_zeros(planes, size)
    return planes + workspace.margin


cdef inline void reserve_backward(Workspace* workspace) noexcept nogil:
    cdef Py_ssize_t n_diagonals = count_diagonals(workspace)
    cdef Py_ssize_t n_values = count_cell_values(workspace)
    cdef Py_ssize_t n_channels = workspace.n_buffered_channels
    cdef Py_ssize_t diagonal_size = n_values * workspace.buffer_size
    cdef Py_ssize_t size = n_values * workspace.diagonals[n_diagonals].table_offset
    cdef Py_ssize_t max_size = workspace.job.max_table_bytes // sizeof(real)
    cdef Py_ssize_t length = n_diagonals

    if size > max_size:
        # The square root minimizes the total size of the table and the checkpoints.
        length = max(max_size // diagonal_size, <Py_ssize_t>sqrt(2 * n_diagonals))
        length += -length & (BLOCK_SIZE - 1)
        size = min(size, (length + 2) * diagonal_size)
    workspace.segment_length = length
    workspace.transitions = reserve_reals(
        workspace, TRANSITIONS, size + 3 * workspace.border
    )
    workspace.checkpoints = reserve_reals(
        workspace, CHECKPOINTS, 2 * diagonal_size * ((n_diagonals - 1) // length) + 1
    )
    workspace.alignment_buffers = reserve_reals(
        workspace, ALIGNMENT_BUFFERS, BLOCK_SIZE * workspace.buffer_size
    )
    if workspace.job.x.gradients != NULL:
        # Two more planes accumulate the row sums and the moments.
        workspace.x.gradients = reserve_planes(
            workspace, X_GRADIENTS, workspace.x.stride, n_channels + 2
        )
    if workspace.job.y.gradients != NULL:
        workspace.y.gradients = reserve_planes(
            workspace, Y_GRADIENTS, workspace.y.stride, n_channels
        )


cdef inline void reserve_channels(
    Workspace* workspace, AllocationIndex index, ChannelBuffer* buffer,
    Py_ssize_t length,
) noexcept nogil:
    cdef Py_ssize_t n_slots = pad_count(length * workspace.n_lanes)
    buffer.stride = n_slots + workspace.margin + VECTOR_WIDTH
    buffer.steps = reserve_planes(workspace, index, buffer.stride, workspace.n_planes)
    memset(buffer.series_indices, -1, sizeof(buffer.series_indices))


cdef inline void reserve_tiles(Workspace* workspace) noexcept nogil:
    cdef Job* job = workspace.job
    cdef Py_ssize_t width = get_band_width(job.band, workspace.n, workspace.m)
    cdef Py_ssize_t n_rows = TILE_SIZE
    # Two strips span this many rows, which must not overlap in the ring buffer.
    while n_rows < min(workspace.n, width + 3 * TILE_SIZE):
        n_rows *= 2
    workspace.panel_stride, workspace.n_tile_rows = get_panel_width(), n_rows
    workspace.tiles = reserve_reals(workspace, TILES, n_rows * 2 * TILE_SIZE)
    workspace.panels = reserve_reals(
        workspace, PANELS, (workspace.m + get_panel_width()) * job.n_channels
    )


cdef inline void reserve_stripes(Workspace* workspace) noexcept nogil:
    cdef Job* job = workspace.job
    cdef Py_ssize_t n = workspace.n, m = workspace.m
    cdef Py_ssize_t n_arrays = 3 * count_cell_values(workspace) + 2 * workspace.n_planes
    n_arrays += BLOCK_SIZE if workspace.n_planes > 1 else 0
    cdef Py_ssize_t row_bytes = n_arrays * workspace.n_lanes * sizeof(real)
    workspace.n_stripe_rows = 0
    if job.needs_backward or job.cutoffs != NULL:
        return
    if workspace.cost_source != FROM_CHANNELS:
        return
    # Narrower vectors are seldom memory-bound, so only taller stripes amortize edges.
    cdef Py_ssize_t max_rows = max(
        STRIPE_BYTES // row_bytes, 20 if VECTOR_BYTES == 64 else 200
    )
    if 2 * get_band_width(job.band, n, m) > 3 * max_rows:
        workspace.n_stripe_rows = (n - 1) // ((n - 1) // max_rows + 1) + 1
        workspace.stripe_edges = reserve_reals(
            workspace, STRIPE_EDGES, 2 * (n + m) * workspace.border
        )


cdef inline void resize_workspace(
    Workspace* workspace, Py_ssize_t n, Py_ssize_t m, Py_ssize_t n_lanes
) noexcept nogil:
    """Allocate all buffers for an n by m grid, and compute its diagonals."""
    cdef Job* job = workspace.job
    cdef CostSource source = (
        select_cost_source(job, n, m) if n_lanes == 1 else FROM_CHANNELS
    )
    cdef Py_ssize_t margin = pad_count((BLOCK_SIZE - 1) * n_lanes) + VECTOR_WIDTH
    cdef Py_ssize_t size = (
        pad_count(get_band_width(job.band, n, m) * n_lanes) + 2 * margin
    )
    workspace.n, workspace.m, workspace.n_lanes = n, m, n_lanes
    # The soft minimum of one path is its sum, which hard DTW computes more accurately.
    workspace.is_soft = job.gamma > 0 and not has_one_path(job, n, m)
    workspace.max_exponent = get_max_exponent()
    workspace.cost_source = source
    workspace.n_buffered_channels = job.n_channels if source == FROM_CHANNELS else 0
    workspace.n_planes = workspace.n_buffered_channels + (job.time_penalty > 0)
    workspace.border = pad_count(n_lanes)
    workspace.margin, workspace.buffer_size = margin, size

    cdef Diagonal* diagonals = <Diagonal*>reserve_bytes(
        workspace, DIAGONALS, 2 * (n + m + 4) * sizeof(Diagonal)
    )
    reserve_channels(workspace, X_STEPS, &workspace.x, n)
    reserve_channels(workspace, Y_STEPS, &workspace.y, m)
    workspace.diagonal_buffers = reserve_reals(workspace, DIAGONAL_BUFFERS, 6 * size)
    workspace.costs = reserve_reals(workspace, COSTS, BLOCK_SIZE * size)
    if source == FROM_TILES:
        reserve_tiles(workspace)
    reserve_stripes(workspace)
    workspace.has_top_boundary = workspace.n_stripe_rows or job.open_begin
    if job.open_begin:
        workspace.start_cell = make_start_cell(job, workspace.is_soft)
    if job.open_end:
        workspace.last_row_buffer = reserve_reals(workspace, LAST_ROWS, 3 * m * n_lanes)
    if job.stopped:
        return
    fill_zeros(workspace.costs, BLOCK_SIZE * size)
    diagonals += 2
    compute_diagonals(diagonals, job, n, m, n_lanes)
    if job.corridor_columns != NULL and not has_one_path(job, n, m):
        restrict_to_corridor(
            diagonals, n, m,
            job.corridor_columns + job.x.output_offsets[workspace.first_pair],
            job.corridor_width,
        )
    workspace.diagonals, workspace.full_diagonals = diagonals, diagonals + n + m + 2
    memcpy(workspace.full_diagonals, diagonals, (n + m + 2) * sizeof(Diagonal))
    if job.needs_backward:
        reserve_backward(workspace)

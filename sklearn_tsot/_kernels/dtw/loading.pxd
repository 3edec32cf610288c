# Copy a group of pairs into a workspace.

from libc.math cimport sqrt

from sklearn_tsot._kernels.dtw.allocation cimport resize_workspace
from sklearn_tsot._kernels.dtw.arrays cimport copy_strided, fill_zeros
from sklearn_tsot._kernels.dtw.job cimport (
    Job, Operand, get_length, get_steps, has_open_ends
)
from sklearn_tsot._kernels.dtw.open_ends cimport initialize_last_rows
from sklearn_tsot._kernels.dtw.workspace cimport (
    FROM_TILES, ChannelBuffer, Workspace, get_panel_width
)
from sklearn_tsot._kernels.real cimport real


cdef inline void load_positions(
    const Job* job, const Operand* operand, Py_ssize_t pair, real* target,
    Py_ssize_t stride,
) noexcept nogil:
    """Write a channel whose squared differences are the time penalty."""
    cdef Py_ssize_t i, shift = 0, length = get_length(operand, pair)
    cdef double scale = sqrt(job.time_penalty), duration = max(length - 1, 1)
    cdef const double* positions
    if operand.positions != NULL:
        positions = operand.positions + operand.offsets[operand.indices[pair]]
        for i in range(length):
            target[i * stride] = <real>(scale * positions[i])
        return
    if has_open_ends(job):
        # x has the sampling rate of y, and they coincide at the fixed end.
        duration = max(get_length(&job.y, pair) - 1, 1)
        shift = get_length(&job.y, pair) - length if job.open_begin else 0
    for i in range(length):
        target[i * stride] = <real>(scale * ((i + shift) / duration))


cdef inline void load_channels(
    Workspace* workspace, ChannelBuffer* buffer, const Operand* operand,
    Py_ssize_t first_slot, Py_ssize_t slot_stride,
) noexcept nogil:
    """Interleave the operand's series, except those that the buffer already has."""
    cdef Py_ssize_t n_channels = workspace.n_buffered_channels, lane, pair, channel, i
    cdef const Job* job = workspace.job
    cdef const real* source
    cdef real* target
    # With an open end, the positions of x depend on the length of y.
    cdef bint is_reusable = not (job.time_penalty and has_open_ends(job))
    for lane in range(workspace.n_lanes):
        pair = workspace.first_pair + lane
        if is_reusable and buffer.series_indices[lane] == operand.indices[pair]:
            continue
        buffer.series_indices[lane] = operand.indices[pair]
        for channel in range(n_channels):
            source = get_steps(operand, pair) + channel
            target = buffer.steps + channel * buffer.stride + first_slot + lane
            for i in range(get_length(operand, pair)):
                target[i * slot_stride] = source[i * n_channels]
        if job.time_penalty:
            target = buffer.steps + n_channels * buffer.stride + first_slot + lane
            load_positions(job, operand, pair, target, slot_stride)


cdef inline void load_panels(Workspace* workspace) noexcept nogil:
    cdef Py_ssize_t channel, count, j = 0, n_channels = workspace.job.n_channels
    cdef const real* source = get_steps(&workspace.job.y, workspace.first_pair)
    cdef real* target = workspace.panels
    while j < workspace.m:
        count = min(get_panel_width(), workspace.m - j)
        if count < get_panel_width():
            fill_zeros(target, get_panel_width() * n_channels)
        for channel in range(n_channels):
            copy_strided(target, source + j * n_channels + channel, n_channels, count)
            target += get_panel_width()
        j += get_panel_width()


cdef inline void load_group(
    Workspace* workspace, Py_ssize_t first_pair, Py_ssize_t n_lanes
) noexcept nogil:
    """Load `n_lanes` pairs. The cells outside a smaller pair's grid are unused."""
    cdef Job* job = workspace.job
    cdef Py_ssize_t lane, n_rows, n_columns, n = 0, m = 0
    workspace.first_pair = first_pair
    for lane in range(n_lanes):
        n_rows = get_length(&job.x, first_pair + lane)
        n_columns = get_length(&job.y, first_pair + lane)
        n, m = max(n, n_rows), max(m, n_columns)
        workspace.end_diagonals[lane] = n_rows + n_columns - 2
        if lane == 0 or workspace.end_diagonals[lane] < workspace.min_end_diagonal:
            workspace.min_end_diagonal = workspace.end_diagonals[lane]
    if (
        n != workspace.n or m != workspace.m or n_lanes != workspace.n_lanes
        or job.corridor_columns != NULL
    ):
        resize_workspace(workspace, n, m, n_lanes)
    if job.stopped:
        return
    if job.last_rows != NULL or job.open_end:
        initialize_last_rows(workspace)
    workspace.next_diagonal = 0
    if workspace.cost_source == FROM_TILES:
        if workspace.y.series_indices[0] != job.y.indices[first_pair]:
            load_panels(workspace)
    load_channels(workspace, &workspace.x, &job.x, 0, n_lanes)
    # y is reversed, so that both series are read in increasing order along a diagonal.
    load_channels(workspace, &workspace.y, &job.y, (m - 1) * n_lanes, -n_lanes)

# One thread's buffers, for a group of pairs that it computes together.
#
# The pairs are interleaved, one in each lane (see grid.pxd), so that a diagonal of the
# whole group is one contiguous loop.

from sklearn_tsot._kernels.dtw.cell cimport Cell
from sklearn_tsot._kernels.dtw.grid cimport Diagonal, RowRange
from sklearn_tsot._kernels.dtw.job cimport Job, check_signals, get_length
from sklearn_tsot._kernels.dtw.simd cimport SIMD_SIZE
from sklearn_tsot._kernels.real cimport real


cdef enum:
    MAX_LANES = 32
    # Channels are read once for a block of diagonals. Loops are unrolled for this size.
    BLOCK_SIZE = 4
    TILE_SIZE = 64
    # About 30 ms of arithmetic.
    CELLS_PER_SIGNAL_CHECK = 100_000_000


cdef enum CostSource:
    # Only FROM_CHANNELS supports more than one lane.
    FROM_CHANNELS
    FROM_TILES
    FROM_MATRIX


cdef enum AllocationIndex:
    DIAGONALS, X_STEPS, Y_STEPS, DIAGONAL_BUFFERS, COSTS, PANELS, TILES, STRIPE_EDGES
    TRANSITIONS, CHECKPOINTS, ALIGNMENT_BUFFERS, X_GRADIENTS, Y_GRADIENTS, LAST_ROWS
    N_ALLOCATIONS


cdef struct Allocation:
    char* memory
    size_t size


cdef struct ChannelBuffer:
    # One operand's interleaved series, in planes of `stride` slots: one per channel.
    real* steps
    # The gradient accumulators, in the same layout.
    real* gradients
    Py_ssize_t stride
    # The index of the series that each lane contains, or -1.
    Py_ssize_t series_indices[MAX_LANES]


cdef struct Workspace:
    Job* job
    bint is_calling_thread
    Py_ssize_t cells_since_signal_check

    # The group: its first pair, and the shape of the grid that contains all its pairs.
    Py_ssize_t first_pair, n_lanes, n, m
    # The diagonal of each pair's last cell, and the first on which any path may end.
    Py_ssize_t end_diagonals[MAX_LANES]
    Py_ssize_t min_end_diagonal
    bint is_soft
    # gcc takes a minimum with a variable in one instruction, and with a literal in two.
    real max_exponent
    # Stripes, pruning and checkpoints narrow `diagonals`, but not `full_diagonals`.
    Diagonal* diagonals
    Diagonal* full_diagonals
    CostSource cost_source
    ChannelBuffer x, y
    # The channels in x and y. A time penalty adds one plane, for the positions.
    Py_ssize_t n_buffered_channels, n_planes

    # A buffer has `buffer_size` slots: one diagonal between two margins. A cell's
    # neighbor lies up to `border` slots outside its diagonal, and a block `margin`.
    Py_ssize_t border, margin, buffer_size
    # Ring buffers: the exponents of three diagonals, then their mantissas; a block of
    # the expected alignment; and a block of costs.
    real* diagonal_buffers
    real* alignment_buffers
    real* costs

    # For FROM_TILES: y in panels of a few steps, each stored channel by channel; the
    # ring buffer of tiles; and the diagonal that it expects next.
    real* panels
    real* tiles
    Py_ssize_t panel_stride, n_tile_rows, next_diagonal

    # The number of rows in a stripe, or 0 without stripes; the current stripe; and for
    # each diagonal, the exponents and mantissas in the last row of the previous stripe.
    Py_ssize_t n_stripe_rows
    RowRange stripe
    real* stripe_edges

    # Whether the row above a diagonal can be reachable: in stripes, or for open_begin.
    bint has_top_boundary
    Cell start_cell
    # Where each lane records its last row. For open_end, that is a part of the buffer:
    # m exponents, m mantissas, and m probabilities that the path ends in that column.
    real* last_rows[MAX_LANES]
    real* last_row_buffer

    # The transition table of the backward pass covers `segment_length` diagonals.
    Py_ssize_t segment_length
    real* transitions
    real* checkpoints

    Allocation allocations[<int>N_ALLOCATIONS]


cdef inline bint should_stop(Workspace* workspace, Py_ssize_t n_cells) noexcept nogil:
    """Count `n_cells` towards the next signal check, and return the job's stop flag."""
    workspace.cells_since_signal_check += n_cells * workspace.job.n_channels
    if workspace.cells_since_signal_check > CELLS_PER_SIGNAL_CHECK:
        workspace.cells_since_signal_check = 0
        if workspace.is_calling_thread:
            check_signals(workspace.job)
    return workspace.job.stopped


cdef inline Py_ssize_t get_panel_width() noexcept nogil:
    return 2 * SIMD_SIZE


cdef inline Py_ssize_t count_diagonals(const Workspace* workspace) noexcept nogil:
    return workspace.n + workspace.m - 1


cdef inline Py_ssize_t count_cell_values(const Workspace* workspace) noexcept nogil:
    """Return the number of floats in a cell's state, and in its transitions.

    A soft cell has an exponent and a mantissa, and two transition probabilities. A hard
    cell has one accumulated cost, and one move.
    """
    return 2 if workspace.is_soft else 1


cdef inline Py_ssize_t get_last_row(
    const Workspace* workspace, Py_ssize_t lane
) noexcept nogil:
    return get_length(&workspace.job.x, workspace.first_pair + lane) - 1


cdef inline Py_ssize_t get_y_slot(
    const Workspace* workspace, Py_ssize_t d, Py_ssize_t slot
) noexcept nogil:
    """Return the index, in the reversed y, of the column of a cell of diagonal d."""
    return slot + (workspace.m - 1 - d) * workspace.n_lanes


cdef inline const real* get_x_steps(
    const Workspace* workspace, Py_ssize_t d
) noexcept nogil:
    """Return the first channel of x, from the first cell of diagonal d on."""
    return workspace.x.steps + workspace.diagonals[d].first


cdef inline const real* get_y_steps(
    const Workspace* workspace, Py_ssize_t d
) noexcept nogil:
    return workspace.y.steps + get_y_slot(workspace, d, workspace.diagonals[d].first)


cdef inline real* get_exponents(
    const Workspace* workspace, Py_ssize_t d
) noexcept nogil:
    """Return the exponents of diagonal d, or its accumulated costs under hard DTW."""
    cdef Py_ssize_t offset = <size_t>(d + 3) % 3 * workspace.buffer_size
    return workspace.diagonal_buffers + offset + workspace.margin


cdef inline Py_ssize_t get_mantissa_offset(const Workspace* workspace) noexcept nogil:
    """Return the distance from a cell's exponent to its mantissa."""
    return 3 * workspace.buffer_size


cdef inline real* get_alignment(
    const Workspace* workspace, Py_ssize_t d
) noexcept nogil:
    """Return the expected alignment on diagonal d."""
    cdef Py_ssize_t offset = <size_t>d % BLOCK_SIZE * workspace.buffer_size
    return workspace.alignment_buffers + offset + workspace.margin


cdef inline real* get_transitions(
    const Workspace* workspace, Py_ssize_t d, Py_ssize_t segment_start
) noexcept nogil:
    """Return diagonal d's moves, or its up probabilities followed by the left ones."""
    cdef const Diagonal* diagonals = workspace.diagonals
    cdef Py_ssize_t offset = count_cell_values(workspace) * (
        diagonals[d].table_offset - diagonals[segment_start].table_offset
    )
    return workspace.transitions + workspace.border + offset

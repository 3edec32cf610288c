# The forward pass over a wide grid, one horizontal stripe at a time.
#
# A full diagonal would exceed the L1 cache, and wide vectors would be memory-bound. The
# recursion is unchanged: each stripe passes its last row, its edge, to the next.

from sklearn_tsot._kernels.dtw.arrays cimport fill_vectors
from sklearn_tsot._kernels.dtw.cell cimport get_unreachable
from sklearn_tsot._kernels.dtw.forward cimport (
    clear_diagonal_buffers, initialize_forward, load_stripe_edge, run_forward
)
from sklearn_tsot._kernels.dtw.grid cimport Diagonal, RowRange, clip_to_rows
from sklearn_tsot._kernels.dtw.workspace cimport (
    BLOCK_SIZE, Workspace, count_diagonals, get_exponents, get_last_row
)


cdef inline void run_stripe(
    Workspace* workspace, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t d, n_diagonals = count_diagonals(workspace)
    start -= start % BLOCK_SIZE
    for d in range(max(start - 2, 0), min(stop + BLOCK_SIZE, n_diagonals)):
        workspace.diagonals[d] = clip_to_rows(
            workspace.full_diagonals[d], workspace.stripe
        )
    if workspace.stripe.first == 0:
        initialize_forward(workspace)
    else:
        clear_diagonal_buffers(workspace)
        for d in range(start - 2, start):
            load_stripe_edge(workspace, d, get_exponents(workspace, d))
    run_forward(workspace, start, stop, False)


cdef inline void run_forward_in_stripes(Workspace* workspace) noexcept nogil:
    cdef Py_ssize_t d, lane, start = 0, stop = 0
    cdef Py_ssize_t n_diagonals = count_diagonals(workspace)
    cdef Py_ssize_t n_lanes = workspace.n_lanes, border = workspace.border
    cdef Py_ssize_t min_end_diagonal = workspace.min_end_diagonal
    cdef Py_ssize_t min_last_row = workspace.n, size = workspace.n_stripe_rows * n_lanes
    cdef const Diagonal* full = workspace.full_diagonals
    cdef RowRange stripe = RowRange(0, size)
    for lane in range(n_lanes):
        min_last_row = min(min_last_row, get_last_row(workspace, lane))
    for d in range(n_diagonals):
        fill_vectors(workspace.stripe_edges + 2 * d * border, border, get_unreachable())
        fill_vectors(workspace.stripe_edges + (2 * d + 1) * border, border, 1)

    while stripe.first < workspace.n * n_lanes and not workspace.job.stopped:
        # The first stripe starts at diagonal 0, even if a band leaves that empty.
        while stripe.first and full[start].first + full[start].count <= stripe.first:
            start += 1
        while stop < n_diagonals and full[stop].first < stripe.stop:
            stop += 1
        # No pair ends in a stripe above its last row.
        workspace.min_end_diagonal = (
            min_end_diagonal if stripe.stop > min_last_row * n_lanes else n_diagonals
        )
        workspace.stripe = stripe
        run_stripe(workspace, start, stop)
        stripe = RowRange(stripe.stop, stripe.stop + size)

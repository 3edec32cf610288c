# The costs of steps with many channels, one square tile of the grid at a time.
#
# This is a matrix product, blocked for registers and cache, whose term is (x - y)**2.
# The usual x**2 + y**2 - 2xy would cancel catastrophically for nearly equal steps.
# A tile consists of patches, whose sums fit in registers.
#
# Strip s consists of the tiles whose first cells lie on diagonal s * TILE_SIZE. A
# diagonal crosses two strips, so the ring buffer is two tiles wide. It wraps around in
# both directions.

from sklearn_tsot._kernels.dtw.arrays cimport copy_strided
from sklearn_tsot._kernels.dtw.grid cimport Diagonal
from sklearn_tsot._kernels.dtw.job cimport CITYBLOCK, get_steps
from sklearn_tsot._kernels.dtw.metric cimport add_terms
from sklearn_tsot._kernels.dtw.simd cimport (
    SIMD_SIZE, SIMD_ZERO, simd_load, simd_store, simd_t
)
from sklearn_tsot._kernels.dtw.workspace cimport TILE_SIZE, Workspace, get_panel_width
from sklearn_tsot._kernels.real cimport VECTOR_BYTES, inlined_void, real


cdef enum:
    MAX_PATCH_HEIGHT = 8


cdef inline Py_ssize_t get_patch_height() noexcept nogil:
    """Return the number of rows whose sums fill half of the registers."""
    return MAX_PATCH_HEIGHT if VECTOR_BYTES == 64 else MAX_PATCH_HEIGHT // 2


cdef inline real* get_tile_cell(
    const Workspace* workspace, Py_ssize_t i, Py_ssize_t j
) noexcept nogil:
    cdef Py_ssize_t row = i & (workspace.n_tile_rows - 1)
    return workspace.tiles + row * 2 * TILE_SIZE + (j & (2 * TILE_SIZE - 1))


cdef inline inlined_void compute_patch(
    Workspace* workspace, Py_ssize_t i, Py_ssize_t j, bint absolute
) noexcept nogil:
    """Write the costs of the patch whose first cell is (i, j)."""
    cdef Py_ssize_t row, channel = 0, n_channels = workspace.job.n_channels
    cdef const real* x = get_steps(&workspace.job.x, workspace.first_pair)
    cdef const real* panel = workspace.panels + j * n_channels
    cdef const real* steps[MAX_PATCH_HEIGHT]
    cdef simd_t[MAX_PATCH_HEIGHT] left_sums, right_sums
    cdef simd_t left_y, right_y
    cdef real value
    for row in range(get_patch_height()):
        steps[row] = x + min(i + row, workspace.n - 1) * n_channels
        left_sums[row] = right_sums[row] = SIMD_ZERO
    # A variable stride keeps gcc from unrolling this loop, which would spill the sums.
    cdef const real* end = panel + n_channels * workspace.panel_stride
    while panel < end:
        left_y, right_y = simd_load(panel), simd_load(panel + SIMD_SIZE)
        for row in range(get_patch_height()):
            value = steps[row][channel]
            left_sums[row] = add_terms(left_sums[row], left_y - value, absolute)
            right_sums[row] = add_terms(right_sums[row], right_y - value, absolute)
        panel, channel = panel + workspace.panel_stride, channel + 1
    cdef real* target = get_tile_cell(workspace, i, j)
    for row in range(get_patch_height()):
        simd_store(target + row * 2 * TILE_SIZE, left_sums[row])
        simd_store(target + row * 2 * TILE_SIZE + SIMD_SIZE, right_sums[row])


cdef inline bint intersects_band(
    const Workspace* workspace, Py_ssize_t i, Py_ssize_t j
) noexcept nogil:
    """Return whether the patch at (i, j) is neither above the band nor below it."""
    cdef Py_ssize_t bottom = min(i + get_patch_height(), workspace.n) - 1
    cdef Py_ssize_t right = min(j + get_panel_width(), workspace.m) - 1
    cdef const Diagonal* upper = workspace.full_diagonals + i + right
    cdef const Diagonal* lower = workspace.full_diagonals + bottom + j
    return i < upper.first + upper.count and bottom >= lower.first


cdef inline void compute_strip(
    Workspace* workspace, Py_ssize_t strip, Py_ssize_t d
) noexcept nogil:
    """Compute the patches of a strip that diagonal d or a later one may cross."""
    cdef Py_ssize_t top, i, j, first_row = workspace.diagonals[d].first
    cdef Py_ssize_t first_column = max(d - first_row - workspace.diagonals[d].count, 0)
    j = first_column & -get_panel_width()
    while j < workspace.m:
        top = (strip - j // TILE_SIZE) * TILE_SIZE
        if top + TILE_SIZE <= first_row:
            return
        i = max(top, first_row & -get_patch_height())
        while i < min(top + TILE_SIZE, workspace.n):
            if not intersects_band(workspace, i, j):
                pass
            elif workspace.job.metric == CITYBLOCK:
                compute_patch(workspace, i, j, True)
            else:
                compute_patch(workspace, i, j, False)
            i += get_patch_height()
        j += get_panel_width()


cdef inline void read_tiled_costs(Workspace* workspace, Py_ssize_t d) noexcept nogil:
    """Copy the costs of diagonal d, after computing any missing strip."""
    cdef Py_ssize_t count, strip = d // TILE_SIZE, i = workspace.diagonals[d].first
    cdef Py_ssize_t stop = i + workspace.diagonals[d].count
    cdef real* costs = workspace.costs
    if d != workspace.next_diagonal:
        compute_strip(workspace, strip - 1, d)
    if d != workspace.next_diagonal or d % TILE_SIZE == 0:
        compute_strip(workspace, strip, d)
    workspace.next_diagonal = d + 1
    while i < stop:
        # The number of cells until the ring buffer wraps around.
        count = min(
            stop - i,
            workspace.n_tile_rows - (i & (workspace.n_tile_rows - 1)),
            ((d - i) & (2 * TILE_SIZE - 1)) + 1,
        )
        copy_strided(
            costs, get_tile_cell(workspace, i, d - i), 2 * TILE_SIZE - 1, count
        )
        costs, i = costs + count, i + count

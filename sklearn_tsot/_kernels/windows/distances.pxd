# The distances from every window of one series to one group of references, pooled over
# time. The vectors run across references, so no loop has a horizontal reduction.

from libc.math cimport sqrtf

from sklearn_tsot._kernels.dtw.simd cimport (
    SIMD_SIZE, SIMD_ZERO, simd_load, simd_store, simd_t
)
from sklearn_tsot._kernels.real cimport inlined_void, input_t, output_t, real
from sklearn_tsot._kernels.vector_math cimport minimum
from sklearn_tsot._kernels.windows.windows cimport (
    TILE, WINDOW_LENGTH, Group, Windows, pad_to_tiles
)


cdef enum:
    GROUP_SIZE = 64
    N_STATISTICS = 3
    # A window votes for the nearest reference of each remainder modulo N_SUBSETS.
    N_SUBSETS = 8


cdef struct References:
    # Of shape (n_channels, WINDOW_LENGTH, GROUP_SIZE).
    const real* weights
    const real* offsets
    const real* thresholds


cdef struct Statistics:
    real[GROUP_SIZE] minima, margins
    int[GROUP_SIZE] n_matches, n_votes


cdef inline void compute_tile(
    real* distances, const Windows* windows, Py_ssize_t start, const Group* group,
    const real* weights, const real* offsets,
) noexcept nogil:
    """Write the distances of TILE windows to two vectors of references.

    Their eight independent sums stay in registers, and hide the latency of each other.
    """
    cdef simd_t[TILE] first_sums, second_sums
    cdef simd_t first, second
    cdef const real* values
    cdef real gain, energy
    cdef Py_ssize_t c, _, i
    for i in range(TILE):
        first_sums[i] = second_sums[i] = SIMD_ZERO
    for c in range(group.n_channels):
        values = windows.signals + c * windows.width + start
        for _ in range(WINDOW_LENGTH):
            first, second = simd_load(weights), simd_load(weights + SIMD_SIZE)
            for i in range(TILE):
                first_sums[i] += first * values[i]
                second_sums[i] += second * values[i]
            weights += GROUP_SIZE
            values += group.lag
    first, second = simd_load(offsets), simd_load(offsets + SIMD_SIZE)
    for i in range(TILE):
        gain, energy = windows.gains[start + i], windows.energies[start + i]
        simd_store(distances, first + energy + first_sums[i] * gain)
        simd_store(distances + SIMD_SIZE, second + energy + second_sums[i] * gain)
        distances += GROUP_SIZE


cdef inline void find_subset_minima(output_t minima, input_t distances) noexcept nogil:
    cdef Py_ssize_t k, i
    cdef real lowest
    for k in range(N_SUBSETS):
        lowest = distances[k]
        for i in range(1, GROUP_SIZE // N_SUBSETS):
            lowest = minimum(lowest, distances[i * N_SUBSETS + k])
        minima[k] = lowest


cdef inline inlined_void pool_tile(
    Statistics* statistics, Py_ssize_t first, input_t distances, input_t subset_minima,
    input_t thresholds, bint is_contrast,
) noexcept nogil:
    """Update the statistics of N_SUBSETS references, from `first` on."""
    cdef Py_ssize_t k, i
    cdef real distance, lowest, margin, margins, zero = 0
    cdef int n_matches, n_votes
    for k in range(N_SUBSETS):
        lowest, margins = statistics.minima[first + k], statistics.margins[first + k]
        n_matches = statistics.n_matches[first + k]
        n_votes = statistics.n_votes[first + k]
        for i in range(TILE):
            distance = distances[i * GROUP_SIZE + first + k]
            margin = thresholds[first + k] - distance
            margins += margin if margin > 0 else zero
            n_matches += margin > 0
            n_votes += distance == subset_minima[i * N_SUBSETS + k]
            lowest = minimum(lowest, distance)
        statistics.margins[first + k], statistics.n_votes[first + k] = margins, n_votes
        if is_contrast:
            statistics.n_matches[first + k] = n_matches
        else:
            statistics.minima[first + k] = lowest


cdef inline inlined_void pool_group(
    real* out, const Windows* windows, const Group* group, References references,
    bint is_contrast,
) noexcept nogil:
    """Write the square roots of the group's (N_STATISTICS, GROUP_SIZE) statistics."""
    cdef real[TILE * GROUP_SIZE] distances
    cdef real[TILE * N_SUBSETS] subset_minima
    cdef real[GROUP_SIZE] thresholds
    cdef Statistics statistics
    cdef Py_ssize_t tile_index, start, i, k
    cdef real weight = <real>(1.0 / windows.count), zero = 0
    for k in range(GROUP_SIZE):
        # A local copy cannot overlap the statistics, so their loop vectorizes.
        thresholds[k] = references.thresholds[k]
        statistics.minima[k], statistics.margins[k] = 1e38, 0
        statistics.n_matches[k] = statistics.n_votes[k] = 0
    for tile_index in range(pad_to_tiles(windows.count) // TILE):
        start = tile_index * TILE
        for i in range(GROUP_SIZE // (2 * SIMD_SIZE)):
            k = 2 * SIMD_SIZE * i
            compute_tile(
                distances + k, windows, start, group, references.weights + k,
                references.offsets + k,
            )
        for i in range(TILE):
            # The windows that fill the last tile see the minima of the first, and so
            # have no vote.
            k = i if start + i < windows.count else 0
            find_subset_minima(
                subset_minima + i * N_SUBSETS, distances + k * GROUP_SIZE
            )
        for i in range(GROUP_SIZE // N_SUBSETS):
            pool_tile(
                &statistics, i * N_SUBSETS, distances, subset_minima, thresholds,
                is_contrast,
            )
    for k in range(GROUP_SIZE):
        if is_contrast:
            out[k] = weight * statistics.n_matches[k]
        else:
            out[k] = statistics.minima[k]
        out[GROUP_SIZE + k] = weight * statistics.margins[k]
        out[2 * GROUP_SIZE + k] = weight * statistics.n_votes[k]
    for k in range(N_STATISTICS * GROUP_SIZE):
        out[k] = sqrtf(out[k] if out[k] > 0 else zero)

"""Hard subsequence DTW whose path is a chain of blocks: 1 x 1, 1 x 2, 1 x 3 or 2 x 1.

A block aligns that many steps of the query and of the series. No cell depends on its
own row, so each row is one vectorized loop.
"""

from libc.math cimport INFINITY, fabs

import numpy as np

from sklearn_tsot._kernels.real cimport input_t, output_t
from sklearn_tsot._kernels.vector_math cimport minimum


cdef enum:
    # The columns before the series' first step, which the widest block reads.
    PADDING = 3


cdef struct Penalties:
    # What each added or saved step costs, and the factor on the costs of its block.
    double stretch, compression, weight


cdef void add_costs(
    output_t costs, double value, input_t steps, Py_ssize_t count, bint is_squared
) noexcept nogil:
    cdef Py_ssize_t j
    cdef double difference
    for j in range(count):
        difference = value - steps[j]
        costs[j] += difference * difference if is_squared else fabs(difference)


cdef void accumulate_row(
    output_t totals, input_t above, input_t two_above, input_t costs,
    input_t costs_above, Penalties penalties, Py_ssize_t count,
) noexcept nogil:
    cdef Py_ssize_t j
    cdef double stretched, compressed
    for j in range(PADDING, PADDING + count):
        stretched = penalties.stretch + penalties.weight * costs[j - 2]
        stretched = minimum(above[j - 2], above[j - 3] + stretched) + penalties.stretch
        stretched += penalties.weight * (costs[j - 1] + costs[j])
        compressed = two_above[j - 1] + penalties.compression
        compressed += penalties.weight * (costs_above[j] + costs[j])
        totals[j] = minimum(above[j - 1] + costs[j], minimum(stretched, compressed))


def compute_last_row(
    const double[:, ::1] query,
    const double[:, ::1] channels,
    str metric,
    Penalties penalties,
    bint open_begin,
):
    """Return the cost of the best path that ends at each column of `channels`.

    With metric="precomputed", `query` is the cost matrix.
    """
    cdef Py_ssize_t i, j, c, m = channels.shape[1]
    cdef bint is_matrix = metric == "precomputed", is_squared = metric == "sqeuclidean"
    # Row i is stored at (i + 1) % 3, and its costs at i % 2.
    rows = np.full((3, PADDING + m), np.inf)
    cdef double[:, ::1] totals = rows, costs = np.zeros((2, PADDING + m))
    totals[0, PADDING - 1 : PADDING + m * open_begin] = 0
    with nogil:
        for i in range(query.shape[0]):
            for j in range(m):
                costs[i % 2, PADDING + j] = query[i, j] if is_matrix else 0
            for c in range(0 if is_matrix else query.shape[1]):
                add_costs(
                    &costs[i % 2, PADDING], query[i, c], &channels[c, 0], m, is_squared
                )
            totals[(i + 1) % 3, PADDING - 1] = INFINITY
            accumulate_row(
                &totals[(i + 1) % 3, 0], &totals[i % 3, 0], &totals[(i + 2) % 3, 0],
                &costs[i % 2, 0], &costs[(i + 1) % 2, 0], penalties, m,
            )
    return rows[query.shape[0] % 3, PADDING:]

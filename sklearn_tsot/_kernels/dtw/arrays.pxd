# Fill and copy the workspace's arrays.

from libc.string cimport memset

from sklearn_tsot._kernels.dtw.simd cimport SIMD_SIZE, simd_load, simd_store
from sklearn_tsot._kernels.real cimport VECTOR_WIDTH, input_t, output_t, real


cdef inline void fill_zeros(real* array, Py_ssize_t count) noexcept nogil:
    memset(array, 0, count * sizeof(real))


cdef inline void fill_vectors(real* array, Py_ssize_t count, real value) noexcept nogil:
    """Set the first `pad_count(count)` elements to `value`."""
    cdef Py_ssize_t k, offset = 0
    while offset < count:
        for k in range(VECTOR_WIDTH):
            array[offset + k] = value
        offset += VECTOR_WIDTH


cdef inline void copy_vectors(
    output_t target, input_t source, Py_ssize_t count
) noexcept nogil:
    """Copy a few complete vectors, which is faster than a call to memcpy."""
    cdef Py_ssize_t offset = 0
    while offset < count:
        simd_store(target + offset, simd_load(source + offset))
        offset += SIMD_SIZE


cdef inline void copy_strided(
    output_t target, input_t source, Py_ssize_t stride, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        target[k] = source[k * stride]

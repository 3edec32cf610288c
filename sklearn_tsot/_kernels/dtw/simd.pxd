# An explicit SIMD type, for sums over channels that must stay in registers, which
# auto-vectorization does not achieve. Without vector extensions, it is a scalar.

from libc.string cimport memcpy

from sklearn_tsot._kernels.real cimport real


cdef extern from * nogil:
    """
    #if defined(__GNUC__) || defined(__clang__)
    typedef REAL simd_t __attribute__((vector_size(VECTOR_BYTES)));
    typedef REAL_BITS simd_bits_t __attribute__((vector_size(VECTOR_BYTES)));
    #define SIMD_ABS(v) ((simd_t) ((simd_bits_t) (v) & (~(REAL_BITS) 0 >> 1)))
    #else
    typedef REAL simd_t;
    #define SIMD_ABS(v) ((REAL) fabs(v))
    #endif
    #define SIMD_SIZE ((Py_ssize_t) (sizeof(simd_t) / sizeof(REAL)))
    #define SIMD_ZERO ((simd_t) {0})
    """
    ctypedef double simd_t
    # The number of elements in a simd_t: VECTOR_WIDTH or 1.
    const Py_ssize_t SIMD_SIZE
    const simd_t SIMD_ZERO
    simd_t simd_abs "SIMD_ABS"(simd_t values)


cdef inline simd_t simd_load(const real* source) noexcept nogil:
    cdef simd_t values
    memcpy(&values, source, sizeof(simd_t))
    return values


cdef inline void simd_store(real* target, simd_t values) noexcept nogil:
    memcpy(target, &values, sizeof(simd_t))

# The dtype and vector width of this build. meson defines REAL, REAL_BITS and
# VECTOR_BYTES.

cdef extern from *:
    """
    #include <stdint.h>
    #define IS_DOUBLE (sizeof(REAL) == 8)
    #define VECTOR_WIDTH ((Py_ssize_t) (VECTOR_BYTES / sizeof(REAL)))
    typedef REAL *__restrict output_t;
    typedef const REAL *__restrict input_t;
    #if defined(__GNUC__) || defined(__clang__)
    #define INLINED_VOID __attribute__((always_inline)) void
    #elif defined(_MSC_VER)
    #define INLINED_VOID __forceinline void
    #else
    #define INLINED_VOID void
    #endif
    """
    ctypedef double real "REAL"
    # The unsigned integer of the same size.
    ctypedef unsigned long long bits "REAL_BITS"

    # Restrict pointers: a loop vectorizes only if its arrays cannot overlap.
    ctypedef real* output_t
    ctypedef const real* input_t

    # The return type of a function that is always inlined, so that the compiler
    # specializes it for literal flags.
    ctypedef void inlined_void "INLINED_VOID"

    const bint IS_DOUBLE
    const Py_ssize_t VECTOR_BYTES
    # The number of elements in a vector.
    const Py_ssize_t VECTOR_WIDTH


cdef inline Py_ssize_t pad_count(Py_ssize_t count) noexcept nogil:
    """Round up to a multiple of VECTOR_WIDTH, so that no loop has a scalar tail."""
    return (count + VECTOR_WIDTH - 1) & -VECTOR_WIDTH

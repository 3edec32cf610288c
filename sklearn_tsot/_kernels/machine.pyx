"""Detect the instruction sets that the processor supports."""

cdef extern from *:
    """
    #if defined(_WIN32) && (defined(_M_X64) || defined(__x86_64__))
    #include <windows.h>
    /* By number, since only recent SDKs name these two features. */
    #define HAS_AVX2 IsProcessorFeaturePresent(40)
    #define HAS_AVX512 IsProcessorFeaturePresent(41)
    #elif defined(__x86_64__)
    #define HAS(feature) __builtin_cpu_supports(feature)
    #define HAS_AVX2 (HAS("avx2") && HAS("fma"))
    #define HAS_AVX512 (HAS_AVX2 && HAS("avx512f") && HAS("avx512dq"))
    #else
    #define HAS_AVX2 0
    #define HAS_AVX512 0
    #endif
    """
    const bint HAS_AVX2
    const bint HAS_AVX512


def get_instruction_sets():
    """Return the kernel variants that this processor supports, the fastest last."""
    return ["baseline"] + ["avx2"] * HAS_AVX2 + ["avx512"] * HAS_AVX512

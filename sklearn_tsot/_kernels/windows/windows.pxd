# The sliding windows of a series: dilated, filtered and normalized as a group requires.

from libc.math cimport sqrtf
from libc.string cimport memset

from sklearn_tsot._kernels.real cimport input_t, output_t, real


cdef enum:
    WINDOW_LENGTH = 11
    # The number of windows that share one load of the references and the statistics.
    TILE = 4


cdef struct Group:
    # `GROUP_DTYPE` in _dtw/features/groups.py describes the fields.
    int derivative, stride, lag, first_channel, n_channels
    float mean_weight, scale_weight, scale_offset, energy_weight


cdef struct Windows:
    # Window t consists of signals[channel * width + t + i * lag], i < WINDOW_LENGTH.
    real* signals
    Py_ssize_t width, count
    # For each window, the factor that normalizes it, and its term in a distance.
    real* gains
    real* energies


cdef inline Py_ssize_t pad_to_tiles(Py_ssize_t count) noexcept nogil:
    return (count + TILE - 1) // TILE * TILE


cdef inline Py_ssize_t get_signal_length(
    const Group* group, Py_ssize_t n_steps
) noexcept nogil:
    return n_steps // group.stride + 1 - (group.derivative + 1) * group.lag


cdef inline double evaluate_signal(
    const Group* group, const double* sums, Py_ssize_t step_width
) noexcept nogil:
    """Return a derivative of the moving average, from the cumulative sums at a step."""
    cdef Py_ssize_t dilation = group.lag * group.stride, k = dilation * step_width
    cdef double scale = 1.0 / dilation
    if group.derivative == 0:
        return scale * (sums[k] - sums[0])
    if group.derivative == 1:
        return scale * (sums[2 * k] + sums[0] - 2 * sums[k])
    return scale * (sums[3 * k] - sums[0] - 3 * (sums[2 * k] - sums[k]))


cdef inline void add_energies(
    output_t energies, input_t signal, Py_ssize_t lag, real mean_weight,
    Py_ssize_t count,
) noexcept nogil:
    cdef Py_ssize_t t, i
    cdef real mean, energy
    for t in range(count):
        mean = energy = 0
        for i in range(WINDOW_LENGTH):
            mean += signal[t + i * lag]
        mean *= mean_weight / WINDOW_LENGTH
        for i in range(WINDOW_LENGTH):
            energy += (signal[t + i * lag] - mean) * (signal[t + i * lag] - mean)
        energies[t] += energy


cdef inline void normalize_energies(
    output_t energies, output_t gains, Group group, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t t
    cdef real one = 1
    for t in range(count):
        gains[t] = one / sqrtf(group.scale_weight * energies[t] + group.scale_offset)
        energies[t] *= group.energy_weight * gains[t] * gains[t]


cdef inline void load_windows(
    Windows* windows, Group group, const int* channels, const double* sums,
    Py_ssize_t n_steps, Py_ssize_t step_width,
) noexcept nogil:
    """Center a window on each value of the zero-padded signal, or on its padding."""
    cdef Py_ssize_t c, t, padding = WINDOW_LENGTH // 2 * group.lag
    cdef Py_ssize_t length = get_signal_length(&group, n_steps)
    cdef real* signal
    windows.count = max(length, 1)
    cdef Py_ssize_t n_padded = pad_to_tiles(windows.count)
    windows.width = n_padded + 2 * padding
    memset(windows.signals, 0, group.n_channels * windows.width * sizeof(real))
    memset(windows.energies, 0, n_padded * sizeof(real))
    for c in range(group.n_channels):
        signal = windows.signals + c * windows.width
        for t in range(length):
            signal[padding + t] = <real>evaluate_signal(
                &group, sums + t * group.stride * step_width + channels[c], step_width
            )
        add_energies(windows.energies, signal, group.lag, group.mean_weight, n_padded)
    normalize_energies(windows.energies, windows.gains, group, n_padded)
    # The windows that fill the last tile are far from every reference.
    for t in range(windows.count, n_padded):
        windows.energies[t] = 2e38


cdef inline void copy_window(
    double* window, const Group* group, const double* sums, Py_ssize_t n_steps,
    Py_ssize_t step_width, Py_ssize_t index,
) noexcept nogil:
    """Write one channel of one window, less `mean_weight` times its mean."""
    cdef Py_ssize_t i, t, length = get_signal_length(group, n_steps)
    cdef double total = 0
    for i in range(WINDOW_LENGTH):
        t = index + (i - WINDOW_LENGTH // 2) * group.lag
        window[i] = 0
        if 0 <= t < length:
            window[i] = evaluate_signal(
                group, sums + t * group.stride * step_width, step_width
            )
        total += window[i]
    for i in range(WINDOW_LENGTH):
        window[i] -= group.mean_weight * total / WINDOW_LENGTH

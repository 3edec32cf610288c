"""FIR filters over lags, and the forward-backward algorithm of the lag's HMM.

A table has one row per observation and one column per lag. Observation ``s`` at lag
index ``k`` reads ``signal[offsets[s] + k]``. meson compiles this one source for each
instruction set.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport sqrt

from sklearn_tsot._kernels.lag.density cimport (
    compute_densities, compute_irls_weights, invert_variances
)
from sklearn_tsot._kernels.lag.rows cimport dot, fill_row, multiply_rows
from sklearn_tsot._kernels.lag.transition cimport apply_random_walk
from sklearn_tsot._kernels.vector_math cimport add_scaled

import numpy as np

# The rows of `sums`, in the order of the fields of `Moments` in Python.
cdef enum:
    WEIGHT, ERROR, SQUARED_ERROR, PRECISION, SQUARED_STANDARDIZED_ERROR, CROSS_TERM


cdef inline int check_signals(Py_ssize_t s) except -1 nogil:
    """Run Python's signal handlers once every 4096 observations."""
    if s % 4096 == 4095:
        with gil:
            PyErr_CheckSignals()
    return 0


def apply_filter(
    const double[::1] signal,
    const Py_ssize_t[::1] offsets,
    const double[::1] weights,
    double[::1] out,
):
    """Set ``out[s]`` to the sum of ``weights[k] * signal[offsets[s] + k]``."""
    cdef Py_ssize_t s
    with nogil:
        for s in range(out.shape[0]):
            out[s] = dot(&signal[offsets[s]], &weights[0], weights.shape[0])
            check_signals(s)


def average_over_lags(
    const double[::1] signal,
    const Py_ssize_t[::1] offsets,
    const double[:, ::1] table,
    double[::1] out,
):
    """Set ``out[s]`` to the sum of ``table[s, k] * signal[offsets[s] + k]``."""
    cdef Py_ssize_t s
    with nogil:
        for s in range(out.shape[0]):
            out[s] = dot(&signal[offsets[s]], &table[s, 0], table.shape[1])


def whiten_signals(
    const double[:, ::1] signals,
    const Py_ssize_t[::1] offsets,
    const Py_ssize_t[::1] path,
    const double[:, ::1] taps,
    const Py_ssize_t[::1] filter_index,
    double[:, ::1] out,
):
    """Apply ``taps[filter_index[s]]`` to each row, with all taps at lag ``path[s]``."""
    cdef Py_ssize_t row, s, i, index
    cdef double total
    with nogil:
        for row in range(out.shape[0]):
            for s in range(out.shape[1]):
                total = 0
                for i in range(min(taps.shape[1], s + 1)):
                    index = offsets[s - i] + path[s]
                    total += taps[filter_index[s], i] * signals[row, index]
                out[row, s] = total


def run_forward(
    const double[:, ::1] density,
    const double[::1] initial,
    const double[::1] prior,
    const double[::1] step_probability,
    const double[::1] reset_probability,
    double[:, ::1] table,
    double[::1] likelihood,
):
    """Write the filtered lag distributions to `table`, and the one-step likelihoods.

    `initial` is the lag's distribution before the first observation. In the transition
    to observation ``s``, the lag is drawn from `prior` with ``reset_probability[s]``,
    and otherwise changes by one with ``step_probability[s]``.
    """
    cdef Py_ssize_t s, n_lags = prior.shape[0]
    cdef double[::1] predicted = np.empty(n_lags)
    cdef const double* previous = &initial[0]
    cdef double reset
    with nogil:
        for s in range(table.shape[0]):
            reset = reset_probability[s]
            apply_random_walk(
                &predicted[0], previous, step_probability[s], 1 - reset, n_lags
            )
            add_scaled(&predicted[0], reset, &prior[0], n_lags)
            likelihood[s] = dot(&predicted[0], &density[s, 0], n_lags)
            multiply_rows(
                &table[s, 0], 1 / likelihood[s], &predicted[0], &density[s, 0], n_lags
            )
            previous = &table[s, 0]
            check_signals(s)


def run_backward(
    const double[:, ::1] density,
    const double[::1] prior,
    const double[::1] step_probability,
    const double[::1] reset_probability,
    const double[::1] likelihood,
    double[:, ::1] table,
    double[::1] stay_posterior,
    double[::1] reset_posterior,
):
    """Convert the filtered distributions in `table` to the posterior.

    For s >= 1, ``stay_posterior[s]`` and ``reset_posterior[s]`` receive the posterior
    probabilities of those transitions to observation ``s``.
    """
    cdef Py_ssize_t s, k, n_lags = prior.shape[0]
    cdef double[::1] beta = np.ones(n_lags), message = np.empty(n_lags)
    cdef double no_reset, step
    with nogil:
        for s in range(table.shape[0] - 1, 0, -1):
            multiply_rows(
                &message[0], 1 / likelihood[s], &beta[0], &density[s, 0], n_lags
            )
            no_reset, step = 1 - reset_probability[s], step_probability[s]
            reset_posterior[s] = reset_probability[s] * dot(
                &prior[0], &message[0], n_lags
            )
            stay_posterior[s] = no_reset * (1 - step) * dot(
                &table[s - 1, 0], &message[0], n_lags
            )
            apply_random_walk(&beta[0], &message[0], step, no_reset, n_lags)
            for k in range(n_lags):
                beta[k] += reset_posterior[s]
                table[s - 1, k] *= beta[k]
            check_signals(s)


cdef class Innovations:
    """The innovation of each observation at each lag, with its density and moments.

    With ``h = gain[s] * taps[filter_index[s]]``, the innovation at lag ``k`` is
    ``y[s] - sum(h[i] * signal[offsets[s - i] + k])``. Its variance is ``variance[s]``
    plus the `imputation_variance` of those samples, weighted by ``h**2``.
    """

    cdef const double[::1] signal, imputation_variance, y, gain, variance
    cdef const Py_ssize_t[::1] offsets, filter_index
    cdef const double[:, ::1] taps
    cdef bint student_t
    cdef Py_ssize_t n_lags
    # For the loaded observation, one element per lag.
    cdef double[::1] error, total_variance, precision, inverse_scale
    cdef double[::1] weight, weighted_error, scratch
    # The number of imputed samples before each index of `signal`.
    cdef const Py_ssize_t[::1] n_imputed

    def __init__(
        self, signal, imputation_variance, offsets, taps, filter_index, y, gain,
        variance, student_t, n_lags,
    ):
        self.signal, self.imputation_variance = signal, imputation_variance
        self.offsets, self.taps, self.filter_index = offsets, taps, filter_index
        self.y, self.gain, self.variance = y, gain, variance
        self.student_t, self.n_lags = student_t, n_lags
        self.error, self.total_variance, self.precision = np.empty((3, n_lags))
        self.inverse_scale, self.weight = np.empty((2, n_lags))
        self.weighted_error, self.scratch = np.empty((2, n_lags))
        counts = np.zeros(len(imputation_variance) + 1, dtype=np.intp)
        np.cumsum(imputation_variance > 0, out=counts[1:])
        self.n_imputed = counts

    cdef inline double get_tap(self, Py_ssize_t s, Py_ssize_t i) noexcept nogil:
        return self.taps[self.filter_index[s], i]

    cdef inline void load_errors(
        self, Py_ssize_t s, Py_ssize_t n_taps, double y, double variance
    ) noexcept nogil:
        """Set the errors and precisions of observation `s`, using `n_taps` taps."""
        cdef Py_ssize_t i, offset, n_lags = self.n_lags
        cdef double* total_variance = &self.total_variance[0]
        cdef double tap
        cdef bint has_imputed = False
        fill_row(&self.error[0], y, n_lags)
        for i in range(min(n_taps, s + 1)):
            tap, offset = self.gain[s] * self.get_tap(s, i), self.offsets[s - i]
            add_scaled(&self.error[0], -tap, &self.signal[offset], n_lags)
            if self.n_imputed[offset + n_lags] > self.n_imputed[offset]:
                if not has_imputed:
                    fill_row(total_variance, variance, n_lags)
                add_scaled(
                    total_variance, tap * tap, &self.imputation_variance[offset], n_lags
                )
                has_imputed = True
        if has_imputed:
            invert_variances(
                &self.precision[0], &self.inverse_scale[0], total_variance, n_lags
            )
        else:
            fill_row(&self.precision[0], 1 / variance, n_lags)
            fill_row(&self.inverse_scale[0], sqrt(1 / variance), n_lags)

    cdef inline void load_conditional_errors(
        self, Py_ssize_t s, Py_ssize_t previous_lag
    ) noexcept nogil:
        """Load observation `s`, given the lag index of observation ``s - 1``."""
        cdef Py_ssize_t index = self.offsets[max(s - 1, 0)] + previous_lag
        cdef double tap = self.gain[s] * self.get_tap(s, 1)
        self.load_errors(
            s,
            1,
            self.y[s] - tap * self.signal[index],
            self.variance[s] + tap * tap * self.imputation_variance[index],
        )

    cdef inline void write_densities(self, double* out) noexcept nogil:
        compute_densities(
            out, &self.error[0], &self.precision[0], &self.inverse_scale[0],
            self.student_t, self.n_lags,
        )

    cdef inline double add_moments(
        self, Py_ssize_t s, const double* posterior, double[:, ::1] sums
    ) noexcept nogil:
        """Add the loaded errors to `sums`; set `weighted_error`, and return its sum."""
        cdef Py_ssize_t n_lags = self.n_lags
        cdef double* error = &self.error[0]
        cdef double* precision = &self.precision[0]
        cdef double* weighted_error = &self.weighted_error[0]
        compute_irls_weights(
            &self.weight[0], posterior, error, precision, self.student_t, n_lags
        )
        multiply_rows(weighted_error, 1, &self.weight[0], error, n_lags)
        multiply_rows(&self.scratch[0], 1, precision, error, n_lags)
        cdef double total = dot(&self.weight[0], error, n_lags)
        sums[ERROR, s] += total
        sums[SQUARED_ERROR, s] += dot(weighted_error, error, n_lags)
        sums[PRECISION, s] += dot(posterior, precision, n_lags)
        sums[SQUARED_STANDARDIZED_ERROR, s] += dot(
            weighted_error, &self.scratch[0], n_lags
        )
        fill_row(&self.scratch[0], 1, n_lags)
        sums[WEIGHT, s] += dot(&self.weight[0], &self.scratch[0], n_lags)
        return total

    def compute_densities(self, double[:, ::1] table):
        """Write the density of each observation at each lag."""
        cdef Py_ssize_t s
        with nogil:
            for s in range(table.shape[0]):
                self.load_errors(s, self.taps.shape[1], self.y[s], self.variance[s])
                self.write_densities(&table[s, 0])
                check_signals(s)

    def accumulate_moments(
        self,
        const double[:, ::1] posterior,
        const double[::1] sample_weight,
        double[:, ::1] sums,
        double[::1] gradient,
    ):
        """Add each observation's moments to `sums`, and the gradient in `signal`."""
        cdef Py_ssize_t s, i
        with nogil:
            for s in range(posterior.shape[0]):
                self.load_errors(s, self.taps.shape[1], self.y[s], self.variance[s])
                self.add_moments(s, &posterior[s, 0], sums)
                for i in range(min(self.taps.shape[1], s + 1)):
                    add_scaled(
                        &gradient[self.offsets[s - i]],
                        sample_weight[s] * self.gain[s] * self.get_tap(s, i),
                        &self.weighted_error[0],
                        self.n_lags,
                    )
                check_signals(s)

    def run_paired_forward(
        self, const double[::1] prior, double[:, ::1] table, double[::1] likelihood
    ):
        """Run the forward pass for independent lags and a filter with two taps.

        The second tap reads the signal at the previous observation's lag, so a density
        depends on a pair of consecutive lags.
        """
        cdef Py_ssize_t s, j, n_lags = self.n_lags
        cdef double[::1] total = np.empty(n_lags)
        cdef const double* previous = &prior[0]
        with nogil:
            for s in range(table.shape[0]):
                fill_row(&total[0], 0, n_lags)
                for j in range(n_lags):
                    if previous[j] > 1e-9:
                        self.load_conditional_errors(s, j)
                        self.write_densities(&self.scratch[0])
                        add_scaled(&total[0], previous[j], &self.scratch[0], n_lags)
                likelihood[s] = dot(&total[0], &prior[0], n_lags)
                multiply_rows(
                    &table[s, 0], 1 / likelihood[s], &total[0], &prior[0], n_lags
                )
                previous = &table[s, 0]
                check_signals(s)

    def run_paired_backward(
        self,
        const double[::1] prior,
        const double[::1] likelihood,
        const double[::1] sample_weight,
        double[:, ::1] table,
        double[:, ::1] sums,
        double[::1] gradient,
    ):
        """Combine `run_backward` and `accumulate_moments`, for `run_paired_forward`."""
        cdef Py_ssize_t s, j, index, n_lags = self.n_lags
        cdef double[::1] beta = np.ones(n_lags), message, joint
        cdef double previous, total, scale
        message, joint = np.empty((2, n_lags))
        with nogil:
            for s in range(table.shape[0] - 1, -1, -1):
                multiply_rows(
                    &message[0], 1 / likelihood[s], &beta[0], &prior[0], n_lags
                )
                scale = sample_weight[s] * self.gain[s]
                for j in range(n_lags):
                    previous, beta[j] = table[s - 1, j] if s else prior[j], 0
                    if previous > 1e-9:
                        self.load_conditional_errors(s, j)
                        self.write_densities(&self.scratch[0])
                        beta[j] = dot(&self.scratch[0], &message[0], n_lags)
                    if previous * beta[j] > 1e-9:
                        multiply_rows(
                            &joint[0], previous, &self.scratch[0], &message[0], n_lags
                        )
                        total = self.add_moments(s, &joint[0], sums)
                        add_scaled(
                            &gradient[self.offsets[s]], scale,
                            &self.weighted_error[0], n_lags,
                        )
                        index = self.offsets[max(s - 1, 0)] + j
                        gradient[index] += scale * self.get_tap(s, 1) * total
                        sums[CROSS_TERM, s] += total * self.signal[index]
                    if s:
                        table[s - 1, j] *= beta[j]
                check_signals(s)

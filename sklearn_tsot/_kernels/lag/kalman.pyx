"""The Kalman filter and smoother for a regression with time-varying coefficients.

Observation ``s`` is ``design[s] @ states[s]`` plus noise of precision ``weight[s]``.
Each state is an independent Gauss-Markov process with a stationary `variance`. Its
transition coefficient from observation ``s - 1`` to ``s`` is in the row
``transitions[gap_index[s]]``. The recursions are those of Durbin and Koopman, "Time
Series Analysis by State Space Methods", chapter 4.
"""

import numpy as np


def compute_gains(
    const double[:, ::1] design,
    const double[::1] weight,
    const double[:, ::1] transitions,
    const Py_ssize_t[::1] gap_index,
    const double[::1] variance,
    double[:, ::1] gain,
    double[::1] precision,
    double[:, ::1] filtered_variance,
):
    """Write the Kalman gains, the innovation precisions and the filtered variances."""
    cdef Py_ssize_t s, i, j, n_states = variance.shape[0]
    cdef double[:, ::1] covariance = np.zeros((n_states, n_states))
    cdef double[::1] cross_covariance = np.empty(n_states)
    cdef const double* transition
    cdef double signal_variance
    with nogil:
        for s in range(design.shape[0]):
            transition, signal_variance = &transitions[gap_index[s], 0], 0
            for i in range(n_states):
                cross_covariance[i] = 0
                for j in range(n_states):
                    covariance[i, j] *= transition[i] * transition[j]
                covariance[i, i] += variance[i] * (1 - transition[i] * transition[i])
                for j in range(n_states):
                    cross_covariance[i] += covariance[i, j] * design[s, j]
                signal_variance += design[s, i] * cross_covariance[i]
            precision[s] = weight[s] / (1 + weight[s] * max(signal_variance, 0))
            for i in range(n_states):
                gain[s, i] = cross_covariance[i] * precision[s]
                for j in range(n_states):
                    covariance[i, j] -= gain[s, i] * cross_covariance[j]
                filtered_variance[s, i] = covariance[i, i]


def compute_innovations(
    const double[:, ::1] design,
    const double[:, ::1] transitions,
    const Py_ssize_t[::1] gap_index,
    const double[:, ::1] gain,
    const double[:, ::1] series,
    double[:, ::1] out,
):
    """Write the one-step prediction errors of each row of `series`."""
    cdef Py_ssize_t s, i, row, n_states = design.shape[1]
    cdef double[:, ::1] states = np.zeros((series.shape[0], n_states))
    cdef double error
    with nogil:
        for s in range(design.shape[0]):
            for row in range(series.shape[0]):
                error = series[row, s]
                for i in range(n_states):
                    states[row, i] *= transitions[gap_index[s], i]
                    error -= design[s, i] * states[row, i]
                for i in range(n_states):
                    states[row, i] += gain[s, i] * error
                out[row, s] = error


def smooth_states(
    const double[:, ::1] design,
    const double[:, ::1] transitions,
    const Py_ssize_t[::1] gap_index,
    const double[::1] variance,
    const double[:, ::1] gain,
    const double[::1] precision,
    const double[::1] innovation,
    double[:, ::1] states,
    double[::1] leave_one_out_precision,
):
    """Write the smoothed states, and each observation's precision given the others."""
    cdef Py_ssize_t s, i, j, n_states = variance.shape[0]
    cdef double[::1] score = np.zeros(n_states), projected = np.empty(n_states)
    cdef double[:, ::1] information = np.zeros((n_states, n_states))
    cdef const double* transition
    cdef double error, total
    with nogil:
        for s in range(design.shape[0] - 1, -1, -1):
            transition = &transitions[gap_index[s], 0]
            error, total = precision[s] * innovation[s], precision[s]
            for i in range(n_states):
                error -= gain[s, i] * score[i]
                projected[i] = 0
                for j in range(n_states):
                    projected[i] += information[i, j] * gain[s, j]
                total += gain[s, i] * projected[i]
            leave_one_out_precision[s] = total
            for i in range(n_states):
                score[i] += design[s, i] * error
                # The smoothed disturbances, which the last loop accumulates.
                states[s, i] = (
                    variance[i] * (1 - transition[i] * transition[i]) * score[i]
                )
                score[i] *= transition[i]
                for j in range(n_states):
                    information[i, j] += (
                        design[s, i] * (total * design[s, j] - projected[j])
                        - projected[i] * design[s, j]
                    )
                    information[i, j] *= transition[i] * transition[j]
        for s in range(1, design.shape[0]):
            for i in range(n_states):
                states[s, i] += transitions[gap_index[s], i] * states[s - 1, i]

"""Simulated experiments from process control and hydrology, with known answers.

Each function takes a `numpy.random.Generator` and returns an `Experiment`.
"""

from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

BURN_IN = 300


class Experiment(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    gain: float  # of the first feature
    dead_time: float | None = None
    mean_lag: float | None = None


def apply_process(x, dead_time, time_constant):
    """Return the response of a first-order process with dead time, from rest at 0."""
    pole = np.exp(-1 / time_constant)
    return lfilter(np.r_[np.zeros(dead_time), 1 - pole], [1, -pole], x)


def sample_ar1(rng, coefficient, n_rows):
    innovations = rng.normal(scale=np.sqrt(1 - coefficient**2), size=n_rows + BURN_IN)
    return lfilter([1], [1, -coefficient], innovations)[BURN_IN:]


def simulate_single_step(rng):
    x = np.repeat([0.0, 50.0], [10, 800])
    y = 21 + 0.7 * apply_process(x, 10, 150) + 0.2 * rng.normal(size=len(x))
    return Experiment(x[:, None], y, 0.7)


def simulate_held_analyzer(rng, n_rows=1000):
    """An analyzer that reports every fifth row, and holds its value in between."""
    x, steps = sample_ar1(rng, 0.95, n_rows + 10), np.arange(n_rows)
    y = 2 * x[5:-5] + 0.1 * rng.normal(size=n_rows)
    return Experiment(x[10:, None], y[steps - steps % 5], 2.0, mean_lag=7)


def simulate_resonance(rng, n_rows=1000):
    radius, angle = rng.uniform(0.93, 0.99), rng.uniform(0.2, 1.0)
    denominator = np.array([1, -2 * radius * np.cos(angle), radius**2])
    x = sample_ar1(rng, 0.5, n_rows + BURN_IN)
    y = lfilter([0, 0, 2 * denominator.sum()], denominator, x)[BURN_IN:]
    y += 0.05 * y.std() * rng.normal(size=n_rows)
    return Experiment(x[BURN_IN:, None], y, 2.0)


def simulate_aquifer(rng, n_rows=2500):
    """Seasonal evaporation and rain, which act on a water level equally slowly."""
    steps = np.arange(n_rows + 4 * BURN_IN)
    rain = rng.exponential(8, len(steps)) * (rng.random(len(steps)) < 0.3)
    evaporation = 2 + 1.6 * np.sin(2 * np.pi * (steps / 365.25 + rng.uniform()))
    evaporation *= 1 + 0.2 * sample_ar1(rng, 0.6, len(steps))
    y = apply_process(rain - evaporation, 1, 80) + 0.1 * sample_ar1(
        rng, 0.98, len(steps)
    )
    X = np.column_stack([evaporation, rain])
    return Experiment(X[-n_rows:], y[-n_rows:], -1.0, mean_lag=80.5)


def simulate_integrator(rng, n_rows=600):
    """A tank whose level rises by 0.05 per step and unit of net inflow."""
    x = np.repeat(rng.uniform(-1, 1, n_rows // 20), 20)
    y = 5 + lfilter([0, 0, 0, 0.05], [1, -1], x) + 0.05 * rng.normal(size=n_rows)
    return Experiment(x[:, None], y, np.inf)


def _simulate_control_loop(rng, setpoint, disturbance_std):
    """PI control of a process with gain 2, dead time 6 and time constant 5."""
    pole, n_rows = np.exp(-1 / 5), len(setpoint)
    disturbance = disturbance_std * sample_ar1(rng, 0.95, n_rows)
    disturbance += 0.02 * rng.normal(size=n_rows)
    x, y = np.zeros((2, n_rows))
    state = integral = 0.0
    for step in range(6, n_rows):
        state = pole * state + 2 * (1 - pole) * x[step - 6]
        y[step] = state + disturbance[step]
        error = setpoint[step] - y[step]
        integral += error / 5
        x[step] = 0.2 * (error + integral)
    return x[BURN_IN:, None], y[BURN_IN:]


def simulate_setpoint_steps(rng, n_rows=1000):
    setpoint = np.repeat(rng.normal(size=(n_rows + BURN_IN) // 100), 100)
    return Experiment(*_simulate_control_loop(rng, setpoint, 0.1), 2.0, dead_time=6)


def simulate_fixed_setpoint(rng, n_rows=1000):
    setpoint = np.zeros(n_rows + BURN_IN)
    return Experiment(*_simulate_control_loop(rng, setpoint, 0.3), 2.0)


def is_correct(model, experiment):
    """Return whether a fitted `model` gives the known answers of `experiment`."""
    low, high = model.conf_int()[0]
    if np.isinf(experiment.gain):
        return np.isinf(high) and model.account_[0] == "spread"
    if "feedback" in model.summary() and low < experiment.gain < high:
        is_gain_correct = True
    else:
        is_gain_correct = abs(model.coef_[0] / experiment.gain - 1) < 0.1
        is_gain_correct &= model.account_[0] != "none"
    if experiment.mean_lag is not None:
        return (
            is_gain_correct and abs(model.lag_mean_[0] / experiment.mean_lag - 1) < 0.25
        )
    if experiment.dead_time is not None:
        is_gain_correct &= abs(model.dead_time_[0] - experiment.dead_time) <= 1
    return is_gain_correct and model.account_[0] != "varying"


EXPERIMENTS = {
    "single step": simulate_single_step,
    "held analyzer": simulate_held_analyzer,
    "resonance": simulate_resonance,
    "seasonal input": simulate_aquifer,
    "integrator": simulate_integrator,
    "setpoint steps": simulate_setpoint_steps,
    "fixed setpoint": simulate_fixed_setpoint,
}

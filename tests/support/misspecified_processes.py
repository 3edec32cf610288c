"""Simulated processes for which the LS-OT model is misspecified, as for real data.

A process returns the input, the response, the steady-state gain, and the delay at each
row if it varies.
"""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter

BURN_IN = 150


def apply_first_order_lag(x, time_constant):
    pole = np.exp(-1 / time_constant)
    return x[0] + lfilter([1 - pole], [1, -pole], x - x[0])


def simulate_rainfall(rng, n):
    is_raining = gaussian_filter1d(rng.normal(size=n), 4) > 0.25
    return is_raining * rng.exponential(size=n) ** 1.5


def simulate_runoff(rain):
    """Return the outflow of a nonlinear reservoir."""
    storage, flow = 3.0, np.empty(len(rain))
    for step, amount in enumerate(rain):
        flow[step] = min(0.002 * storage**2.2, storage / 2)
        storage += amount - flow[step]
    return flow


def simulate_catchment(seed, n=1200):
    """Rain and its runoff two steps later: time-invariant, but nonlinear."""
    rng = np.random.default_rng(seed)
    rain = simulate_rainfall(rng, n + BURN_IN)
    flow = np.roll(simulate_runoff(rain), 2) * (1 + 0.003 * rng.normal(size=len(rain)))
    measured_rain = rain * np.exp(0.4 * rng.normal(size=len(rain)) - 0.08)
    return measured_rain[BURN_IN:], flow[BURN_IN:], 1.0, None


def simulate_river(seed, n=1200):
    """The flow at two gauges, with a travel time that falls as the flow rises."""
    rng, steps = np.random.default_rng(seed), np.arange(n + BURN_IN)
    rain = simulate_rainfall(rng, len(steps))
    flow = apply_first_order_lag(simulate_runoff(rain), 3)
    distance = np.cumsum((flow / np.median(flow)) ** 0.4)
    grid = np.arange(distance[0], distance[-1], 0.25)
    routed = apply_first_order_lag(np.interp(grid, distance, flow), 12)
    downstream = np.interp(distance - 17, grid, routed)
    downstream += 0.1 * apply_first_order_lag(
        rain * rng.exponential(size=len(steps)), 10
    )
    delay = steps - np.interp(distance - 20, distance, steps)
    x, y = np.array([flow, downstream]) * (1 + 0.005 * rng.normal(size=(2, len(steps))))
    return x[BURN_IN:], y[BURN_IN:], 1.1, delay[BURN_IN:]


def simulate_wind(seed, n=1200):
    """A heteroscedastic wind field at two probes, each with independent turbulence."""
    rng, steps = np.random.default_rng(seed), np.arange(n + BURN_IN)
    volatility = np.exp(8 * gaussian_filter1d(rng.normal(size=len(steps)), 40))

    def simulate_eddies(time_constant):
        innovations = volatility * rng.standard_t(3, len(steps))
        return lfilter([1], [1, -np.exp(-1 / time_constant)], innovations)

    field, delay = simulate_eddies(80), 35 + 12 * np.cos(steps / 250)
    x = field + 0.9 * simulate_eddies(6)
    y = np.interp(steps - delay, steps, field + 0.9 * simulate_eddies(6))
    return x[BURN_IN:], y[BURN_IN:], 1.0, delay[BURN_IN:]


def simulate_step_test(seed, n=150):
    """A step at the start, through a second-order lag, with quantized measurements."""
    rng, steps = np.random.default_rng(seed), np.arange(n)
    x = (
        20
        + 30 * apply_first_order_lag(1.0 * (steps > 1), 1.5)
        + apply_first_order_lag(rng.normal(size=n), 10)
    )
    y = np.interp(
        steps - 12, steps, apply_first_order_lag(apply_first_order_lag(x, 3), 1.5)
    )
    return x.round(1), (y + 0.02 * rng.normal(size=n)).round(1), 1.0, None


def simulate_ramp(seed, n=2000):
    """A slow input that is nearly collinear with a trend and a few sinusoids."""
    rng, steps = np.random.default_rng(seed), np.arange(n)
    x = 20 + steps / 70 + 60 * gaussian_filter1d(rng.normal(size=n), 90)
    y = np.interp(steps - 78, steps, apply_first_order_lag(x, 15))
    x, y = np.array([x, y]) + 0.01 * rng.normal(size=(2, n))
    return x.round(1), y.round(1), 1.0, None


def simulate_furnace(seed, n=400):
    """A nearly time-invariant process whose delay is shorter when its input is high."""
    rng, steps = np.random.default_rng(seed), np.arange(n + BURN_IN)
    x = (
        apply_first_order_lag(gaussian_filter1d(rng.normal(size=len(steps)), 1.5), 4)
        * 4
    )
    y = np.interp(
        steps - 4 + 0.4 * np.tanh(apply_first_order_lag(x, 20) * 3),
        steps,
        apply_first_order_lag(x, 3),
    )
    y += 0.1 * apply_first_order_lag(rng.normal(size=len(steps)), 10)
    return x[BURN_IN:], y[BURN_IN:], 1.0, None


def simulate_daily_rain(seed, n=1200):
    """A catchment whose rain is known only as the mean of each day."""
    x, y, *truth = simulate_catchment(seed, n)
    return x.reshape(-1, 24).mean(axis=1).repeat(24), y, *truth

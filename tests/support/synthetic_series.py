"""Simulated series with known structure."""

import numpy as np


def make_bump(length, position, height=1.0, width=0.06):
    return height * np.exp(-(((np.linspace(0, 1, length) - position) / width) ** 2))


def make_bumps(rng, heights, length=40, noise=0.03):
    """Return a noisy bump of each height, each at a random time."""
    clean = [make_bump(length, rng.uniform(0.25, 0.75), height) for height in heights]
    return clean + noise * rng.normal(size=(len(heights), length))


def evaluate_gait(time):
    """Return a knee's angle over one stride."""
    return 18 * np.exp(-(((time - 0.15) / 0.09) ** 2)) + 60 * np.exp(
        -(((time - 0.72) / 0.13) ** 2)
    )


def make_warped_copies(rng, curve, heights=0.0, noise=0.0, n_series=20, length=80):
    """Return copies of a curve on [0, 1] whose warps and heights average out."""
    time, coefficients = np.linspace(0, 1, length), rng.normal(size=(n_series // 2, 3))
    noise_values = noise * curve(time).std() * rng.normal(size=(n_series, length))
    copies = []
    for slow, fast, height in np.r_[coefficients, -coefficients].clip(-2, 2):
        warped_time = (
            time
            + 0.05 * slow * np.sin(np.pi * time)
            + 0.02 * fast * np.sin(2 * np.pi * time)
        )
        copies.append(
            (1 + heights * height) * curve(np.interp(time, warped_time, time))
        )
    return copies + noise_values


def make_spike_forecast_data(rng, n_samples, horizon=24):
    """Return inputs that determine the height of a future bump, but not its time."""
    heights = rng.uniform(1, 3, n_samples)
    inputs = np.column_stack([heights, rng.normal(size=(n_samples, 2))])
    return inputs, make_bumps(rng, heights, horizon)


def saturate(X, height, width):
    return height * np.tanh(X[:, 0] / width)


def make_daily_panel(rng, sizes, n_steps=300):
    """Return hourly series with a daily cycle from 1 to 3 times their size."""
    cycle = 2 + np.sin(np.pi * np.arange(n_steps) / 12)
    return [size * (cycle + 0.1 * rng.normal(size=n_steps)) for size in sizes]

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest


@pytest.fixture(autouse=True)
def use_agg_backend():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture
def dated_series(rng):
    """Return series as an array, as DataFrames, and with both axes reversed."""
    X, names = rng.normal(size=(4, 8, 2)), ["$ in, $ out_{", "other"]
    X[0, 3] = np.nan
    days = pd.date_range("2024-01-01", periods=8)
    frames = [pd.DataFrame(x, days, names).dropna() for x in X]
    reversed_frames = [frame.iloc[::-1, ::-1] for frame in frames]
    return X, frames, reversed_frames

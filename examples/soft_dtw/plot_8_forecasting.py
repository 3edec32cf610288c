"""
Forecasts under squared error and soft-DTW
==========================================

A simulated pulse occurs about every 20 steps, with random timing. Squared error
averages over the possible times, which flattens the forecast. Soft-DTW tolerates a
small shift, and forecasts pulses of full height.
"""

import matplotlib.pyplot as plt
import numpy as np
from aeon.datasets import load_gunpoint
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import TimeSeriesSplit

from sklearn_tsot import SoftDTWRegressor
from sklearn_tsot.metrics import mean_dtw_error, mean_timing_error
from sklearn_tsot.preprocessing import make_windows

rng = np.random.default_rng(0)
pulse_times = rng.normal(20, 2.5, size=100).cumsum()
pulse = np.exp(-(((np.arange(2000)[:, None] - pulse_times) / 2) ** 2)).sum(axis=1)
pulse += rng.normal(scale=0.02, size=len(pulse))

n_past, horizon = 30, 50
X, y = make_windows(pulse, n_past, horizon)

# %%
# Adjacent windows overlap. The gap keeps every training target out of the test
# targets. ``band=0`` allows no shift in time, which is squared error.

*_, (train, test) = TimeSeriesSplit(5, gap=horizon - 1).split(X)
models = {
    "squared error": SoftDTWRegressor(band=0, random_state=0),
    "soft-DTW": SoftDTWRegressor(random_state=0),
}


def compare_models(X, y, X_test, y_test):
    for name, model in models.items():
        forecasts = model.fit(X, y).predict(X_test)
        print(
            f"{name:>13}: DTW error {mean_dtw_error(y_test, forecasts):.2f}, "
            f"{mean_timing_error(y_test, forecasts):.1f} steps of timing error, "
            f"RMSE {root_mean_squared_error(y_test, forecasts):.2f}"
        )


def plot_forecasts(X_test, y_test):
    figure, axes = plt.subplots(
        1, 3, figsize=(11, 3), sharey=True, layout="constrained"
    )
    for past, future, ax in zip(X_test, y_test, axes, strict=True):
        ax.plot(
            range(-len(past), len(future)), [*past, *future], "0.65", label="target"
        )
        for (name, model), style in zip(models.items(), ["C1", "C0--"], strict=True):
            ax.plot(model.predict([past])[0], style, label=name)
        ax.set_xlabel("steps ahead")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=3)


compare_models(X[train], y[train], X[test], y[test])
plot_forecasts(X[test[::110]], y[test[::110]])

# %%
# Squared error prefers the flat forecast, since a shifted pulse is penalized twice.
# Next is the task of Cuturi and Blondel on real series, where the first 60% of a hand
# movement predicts the rest. Its timing is predictable, so the two losses nearly agree.

X, y = np.hsplit(load_gunpoint("train", return_type="numpy2d")[0], [90])
X_test, y_test = np.hsplit(load_gunpoint("test", return_type="numpy2d")[0], [90])
compare_models(X, y, X_test, y_test)
plot_forecasts(X_test[:3], y_test[:3])
plt.show()

"""
Tracking a delay with online updates
====================================

A delay continues to drift after the fit. ``update`` filters each new row without
refitting, so that the next prediction starts from the current delay. Without the new
``y``, the prediction soon reverts to the average over the training delays.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.metrics import r2_score

from sklearn_tsot import LSOTRegressor
from sklearn_tsot.datasets import make_lagged_regression

X, y = make_lagged_regression(1500, lag="drift", noise=0.2, random_state=0)
X = pd.DataFrame(X, pd.date_range("2024-05-01", periods=len(y), freq="min"), ["inlet"])
start = 1200

model = LSOTRegressor().fit(X[:start], y[:start])
batch = model.predict(X[start:], return_std=True)

# Each row is predicted before its y is known, and only then passed to update.
steps = []
for row in range(start, len(y)):
    steps.append(model.predict(X[row : row + 1], return_std=True))
    model.update(X[row : row + 1], y[row : row + 1])
online = np.hstack(steps)

# %%
# ``return_std`` gives the standard deviation of each prediction error, noise included.
# A band of 1.96 of them should cover about 95% of the rows, with or without updates.

truth, minutes = y[start:], np.arange(len(y) - start)
panels = {"Without update": batch, "With update": online}
_, axes = plt.subplots(
    2, figsize=(9, 5), sharex=True, sharey=True, layout="constrained"
)
for ax, (name, (mean, std)) in zip(axes, panels.items(), strict=True):
    ax.fill_between(minutes, mean - 1.96 * std, mean + 1.96 * std, alpha=0.25)
    ax.plot(minutes, mean, linewidth=1, label="predicted")
    ax.plot(minutes, truth, "k.", markersize=3, label="measured")
    coverage = np.mean(np.abs(truth - mean) < 1.96 * std)
    title = f"{name}: R² {r2_score(truth, mean):.2f}, {coverage:.0%} in the band"
    ax.set(title=title, ylabel="y")
axes[1].set(xlabel="Minutes after the training rows")
axes[1].legend(ncols=2)
plt.show()

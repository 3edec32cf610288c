"""
A nonlinear response
====================

A response saturates, and arrives between 0 and 8 steps late. The jitter biases the
parameters of :func:`scipy.optimize.curve_fit`. ``LSOTCurveRegressor`` takes the same
function and recovers them.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import curve_fit

from sklearn_tsot import LSOTCurveRegressor
from sklearn_tsot.datasets import make_lagged_regression


def saturate(X, height, slope):
    return height * np.tanh(slope * X[:, 0])


rng = np.random.default_rng(0)
X, _ = make_lagged_regression(1508, random_state=0)
sources = np.arange(8, 1508) - rng.binomial(8, 0.5, size=1500)
y = saturate(X[sources], 3.0, 1.5) + rng.normal(scale=0.25, size=1500)
X = X[8:]

model = LSOTCurveRegressor(saturate, p0=[1, 1]).fit(X, y)
print(model.summary())

panels = {
    "curve_fit": (curve_fit(saturate, X, y, p0=[1, 1])[0], X, "as recorded"),
    "LS-OT": (model.params_, model.realign(X, y), "realigned"),
}
grid = np.linspace(X.min(), X.max(), 200)[:, None]
_, axes = plt.subplots(1, 2, figsize=(9, 3.8), sharey=True, layout="constrained")
for ax, (name, (params, inputs, label)) in zip(axes, panels.items(), strict=True):
    ax.scatter(inputs, y, s=5, color="0.7")
    ax.plot(grid, saturate(grid, *params), linewidth=2.5)
    ax.plot(grid, saturate(grid, 3.0, 1.5), "k--", label="truth: 3 tanh(1.5 x)")
    title = f"{name}: {params[0]:.2f} tanh({params[1]:.2f} x)"
    ax.set(xlabel=f"x, {label}", ylabel="y", title=title)
axes[1].legend()
plt.show()

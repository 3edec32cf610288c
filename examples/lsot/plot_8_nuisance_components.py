"""
A drifting delay with nuisance components
=========================================

Real series usually combine several effects. Here the delay drifts, the response has a
first-order lag, the gain doubles, the baseline is a random walk, and 1% of ``y`` are
outliers. With its default settings, the estimator recovers the delay and the gain.
"""

# sphinx_gallery_thumbnail_number = 2
import matplotlib.pyplot as plt
import numpy as np

from sklearn_tsot import LSOTRegressor
from sklearn_tsot.datasets import make_lagged_regression
from sklearn_tsot.plotting import LagDisplay

X, y, lags, coef = make_lagged_regression(
    2000,
    lag="drift",
    fractional=True,
    smoothing=3,
    gain_change=2,
    baseline="wander",
    outliers=0.01,
    noise=0.2,
    return_truth=True,
    random_state=0,
)
model = LSOTRegressor().fit(X, y)
print(model.summary())

_, (top, bottom) = plt.subplots(
    2, figsize=(9, 4), sharex=True, height_ratios=(1, 2), layout="constrained"
)
top.plot(X, color="0.4", linewidth=0.7)
top.set(ylabel="x")
bottom.plot(y, ".", markersize=3)
bottom.plot(model.intercept_ + model.baseline_, "k", label="fitted baseline")
bottom.legend()
bottom.set(xlabel="Row", ylabel="y")
plt.show()

# %%
# The delay and the gain
# ----------------------
# The delay includes the mean lag of the first-order filter. The impulse response is
# averaged over all rows, so its width combines the drift and that filter.

ramp = np.linspace(1, 2, len(y))
display = LagDisplay.from_estimator(model, label="estimate")
display.axes_[0].plot(lags, "k--", linewidth=1, label="truth")
display.axes_[0].set_ylim(top=14.5)
display.axes_[0].legend(ncols=2, loc="upper center")
display.gain_ax_.plot(coef * ramp / ramp.mean(), "k--", linewidth=1)
plt.show()

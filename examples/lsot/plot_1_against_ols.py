"""
LS-OT against least squares
===========================

When each observation comes from an input a few random steps back, ordinary least
squares pairs it with the wrong input and underestimates the slope. LS-OT fits the slope
and the pairing together.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

from sklearn_tsot import LSOTRegressor
from sklearn_tsot.datasets import make_lagged_regression

X, y = make_lagged_regression(1000, lag="wide_jitter", coef=2.0, random_state=0)
ols, lsot = LinearRegression().fit(X, y), LSOTRegressor().fit(X, y)
print(lsot.summary())

_, axes = plt.subplots(1, 2, figsize=(9, 3.8), sharey=True, layout="constrained")
x_range = np.array([X.min(), X.max()])
panels = {
    "OLS": (ols, X, "as recorded"),
    "LS-OT": (lsot, lsot.realign(X, y), "realigned"),
}
for ax, (name, (model, inputs, label)) in zip(axes, panels.items(), strict=True):
    ax.scatter(inputs, y, s=6, color="0.6")
    ax.plot(x_range, 2 * x_range + 1, "k--", label="truth: slope 2")
    line = model.coef_ * x_range + model.intercept_
    ax.plot(x_range, line, linewidth=2, label=f"{name}: slope {model.coef_[0]:.2f}")
    ax.set(xlabel=f"x, {label}", ylabel="y")
    ax.legend()
plt.show()

# %%
# A search over ``lam``
# ---------------------
# The default needs no tuning, but ``lam`` can be set by hand: 0 allows one fixed lag,
# and larger values let the lag vary more. ``score`` does not use the held-out lags, so
# a grid search can select it.

lams = [0, 0.1, 1, 10, 100, 1000, 10_000]
model = LSOTRegressor(max_lag=12)
search = GridSearchCV(model, {"lam": lams}, cv=TimeSeriesSplit(3)).fit(X, y)
slopes = [model.set_params(lam=lam).fit(X, y).coef_[0] for lam in lams]
print(f"{search.best_params_}, slope {slopes[search.best_index_]:.2f}")

_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
left.plot(lams, search.cv_results_["mean_test_score"], "o-")
right.plot(lams, slopes, "o-", label="LS-OT")
right.axhline(2, color="k", linestyle="--", label="truth")
right.axhline(ols.coef_[0], color="0.5", linestyle=":", label="OLS")
for ax, label in ((left, "Held-out R²"), (right, "Slope")):
    ax.set_xscale("symlog", linthresh=0.1)
    ax.set(xlabel="lam", ylabel=label, xlim=(-0.03, 20_000))
right.legend()
plt.show()

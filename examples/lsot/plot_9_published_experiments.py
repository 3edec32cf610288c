"""
The paper's two experiments
===========================

The paper compares each of its two solvers with ordinary least squares, on simulated
series whose lag is positive and independent at each step. It gives neither its inputs
nor its noise, so these are ours. :ref:`lsot_paper` describes both solvers.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.linear_model import LinearRegression

from sklearn_tsot import LSOTRegressor
from sklearn_tsot.datasets import make_lagged_regression

SLOPE = 2.0


def compare_with_ols(plan, n_repeats, n_samples, lag, title):
    models = {
        "LS-OT": LSOTRegressor(debias=False, plan=plan),
        "OLS": LinearRegression(),
    }
    datasets = [
        make_lagged_regression(
            n_samples, lag=lag, coef=SLOPE, noise=0.1, random_state=seed
        )
        for seed in range(n_repeats)
    ]
    _, ax = plt.subplots(figsize=(7, 3.4), layout="constrained")
    errors = {}
    for name, model in models.items():
        slopes = np.array([model.fit(X, y).coef_[0] for X, y in datasets])
        errors[name] = np.abs(slopes - SLOPE)
        ax.plot(slopes, "o", markersize=4, label=f"{name}: mean {slopes.mean():.2f}")
    ax.axhline(SLOPE, color="k", linestyle="--", label="truth")
    ax.set(xlabel="Simulation", ylabel="Slope", title=title)
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    n_closer = np.sum(errors["LS-OT"] < errors["OLS"])
    print(f"LS-OT is closer in {n_closer} of {n_repeats}.")
    plt.show()


# %%
# The Sinkhorn divergence
# -----------------------
# Short series, and a lag that deviates by several steps. As in the paper's Figure 4,
# both estimators underestimate the slope, and LS-OT by less.

compare_with_ols("sinkhorn", 100, 100, "wide_jitter", "First experiment")

# %%
# Exact plans and the chain rule
# ------------------------------
# Longer series, and a lag that deviates by about one step, as in its Figure 5.

compare_with_ols("exact", 50, 500, "narrow_jitter", "Second experiment")

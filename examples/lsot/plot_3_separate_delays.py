"""
A delay for each feature
========================

One feature's delay drifts and the other's jumps. By default the estimator fits both a
shared delay and separate ones, and selects by BIC.
"""

import matplotlib.pyplot as plt
import pandas as pd

from sklearn_tsot import LSOTRegressor
from sklearn_tsot.datasets import make_lagged_regression

X, y, lags, _ = make_lagged_regression(
    2000,
    2,
    lag=["drift", "jumps"],
    coef=[2.0, -1.0],
    noise=0.2,
    return_truth=True,
    random_state=0,
)
X = pd.DataFrame(X, columns=["heating", "cooling"])
model = LSOTRegressor().fit(X, y)
print(model.summary())

_, axes = plt.subplots(2, figsize=(9, 4.4), sharex=True, layout="constrained")
for feature, ax in enumerate(axes):
    ax.plot(lags[:, feature], color="0.8", linewidth=5, label="truth")
    ax.plot(model.lags_[:, feature], label="estimate")
    ax.set(title=X.columns[feature], ylabel="Delay in steps", ylim=(0, 10))
axes[0].legend()
axes[1].set(xlabel="Row")
plt.show()

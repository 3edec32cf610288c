"""
Autoregression with a delayed input
===================================

A room keeps 60% of its last temperature, and warms with a heater whose delay jumps
occasionally. The last temperature is a feature that acts without delay, so it is
declared ``synchronous``.
"""

import matplotlib.pyplot as plt
import pandas as pd
from scipy.signal import lfilter
from sklearn.linear_model import LinearRegression

from sklearn_tsot import LSOTRegressor
from sklearn_tsot.datasets import make_lagged_regression

heater, heat = make_lagged_regression(
    1500, lag="jumps", coef=2.0, noise=0.2, random_state=0
)
temperature = pd.Series(lfilter([1], [1, -0.6], heat))
X = pd.DataFrame({"heater": heater[:, 0], "last": temperature.shift(1)})

model = LSOTRegressor(synchronous=["last"]).fit(X, temperature)
print(model.summary())

# %%
# OLS ignores the delay, and attributes the heater's effect to the autoregressive term:

ols = LinearRegression().fit(X[1:], temperature[1:])
gains = {"truth": [2.0, 0.6], "OLS": ols.coef_, "LS-OT": model.coef_}
_, ax = plt.subplots(figsize=(5, 3), layout="constrained")
pd.DataFrame(gains, index=X.columns).plot.bar(
    ax=ax, rot=0, ylabel="Coefficient", color=["0.3", "C1", "C0"]
)
plt.show()

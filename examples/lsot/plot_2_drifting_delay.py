"""
Estimating a drifting delay
===========================

Dye reaches the end of a pipe sooner when the flow is fast, and the flow is not
measured. This hourly series has such a delay, a sensor that was off for two days, and
scattered missing values. The times are read from the index. The band is the posterior
uncertainty of the delay. The middle panel is the mean impulse response, and the right
one a part of the transport plan, which matches rows of ``y`` to rows of ``X``.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from sklearn_tsot import LSOTRegressor
from sklearn_tsot.datasets import make_lagged_regression
from sklearn_tsot.plotting import LagDisplay

X, y, lags, _ = make_lagged_regression(
    1000,
    inputs="smooth",
    lag="drift",
    fractional=True,
    return_truth=True,
    random_state=0,
)
hours = pd.date_range("2024-05-01", periods=len(y), freq="h")
pipe = pd.DataFrame({"inlet": X[:, 0], "outlet": y}, index=hours)
pipe = pipe.mask(np.random.default_rng(0).uniform(size=pipe.shape) < 0.05)
pipe = pipe.drop(hours[700:748])

model = LSOTRegressor().fit(pipe[["inlet"]], pipe["outlet"])
print(model.summary())

display = LagDisplay.from_estimator(model, label="estimate")
display.axes_[0].plot(hours, lags, "k--", linewidth=1, label="truth")
display.axes_[0].set_ylim(top=12.5)
display.axes_[0].legend(ncols=2, loc="upper center")
plt.show()

# %%
# ``lag_singular_values_`` shows whether one fixed lag would suffice. A time-invariant
# delay has a single value near 1, and this one has many.

print(model.lag_singular_values_[0, :6].round(2))

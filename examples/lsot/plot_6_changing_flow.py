"""
A pipe with a changing flow
===========================

Water takes longer to pass through a pipe when the pump runs slowly. If the flow is
measured, ``speed_column`` ties the delay to it. The delay is then known for new rows
too, where a distributed lag can only average over the delays in its training data.
"""

# sphinx_gallery_thumbnail_number = 2
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d
from sklearn.linear_model import RidgeCV
from sklearn.metrics import root_mean_squared_error

from sklearn_tsot import LSOTRegressor
from sklearn_tsot.plotting import LagDisplay

rng = np.random.default_rng(0)
minutes = np.arange(1500)
flow = gaussian_filter1d(np.repeat(rng.uniform(10, 40, size=25), 60), 5)  # liters/min
inlet = 60 + 15 * gaussian_filter1d(rng.normal(size=len(minutes)), 3)

# The water that leaves now came in 300 liters ago, and has lost a tenth of its heat.
pumped = flow.cumsum()
entered = np.interp(pumped - 300, pumped, minutes)
outlet = 20 + 0.9 * (np.interp(entered, minutes, inlet) - 20)
outlet += rng.normal(scale=0.3, size=len(minutes))

pipe = pd.DataFrame(
    {"inlet": inlet, "flow": flow, "outlet": outlet, "delay": minutes - entered},
    index=pd.date_range("2024-05-01", periods=len(minutes), freq="min"),
)
train, test = pipe[60:1100], pipe[1100:]

model = LSOTRegressor(speed_column="flow")
model.fit(train[["inlet", "flow"]], train["outlet"])
print(model.summary())

display = LagDisplay.from_estimator(model, label="estimate")
display.axes_[0].plot(train["delay"], "k--", linewidth=1, label="truth")
display.axes_[0].set_ylim(top=36)
display.axes_[0].legend(ncols=2, loc="upper center")
plt.show()

# %%
# Held-out prediction
# -------------------
# Ridge regression gets the last 40 minutes of both the inlet and the flow. In that
# model the flow cannot set the lag of the inlet. Neither model uses the test outlet.

past = pd.concat([pipe[["inlet", "flow"]].shift(lag) for lag in range(41)], axis=1)
ridge = RidgeCV(np.logspace(-2, 5, 15))
ridge.fit(past.loc[train.index].to_numpy(), train["outlet"])
predictions = {
    "LS-OT": model.predict(test[["inlet", "flow"]]),
    "ridge": ridge.predict(past.loc[test.index].to_numpy()),
}

_, (top, bottom) = plt.subplots(
    2, figsize=(9, 4.6), sharex=True, height_ratios=(3, 1), layout="constrained"
)
top.plot(test["outlet"].to_numpy(), ".", color="0.6", label="measured")
for name, predicted in predictions.items():
    error = root_mean_squared_error(test["outlet"], predicted)
    top.plot(predicted, label=f"{name}: RMSE {error:.2f} °C")
top.set(ylabel="Outlet in °C")
top.legend(ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)
bottom.plot(test["flow"].to_numpy(), color="0.3")
bottom.set(xlabel="Minutes after the training rows", ylabel="Liters/min")
plt.show()

"""
One forecaster for many series
==============================

From a long table to dated forecasts with intervals, and a backtest. The series are
quarterly figures of the US economy, whose sizes differ by a factor of 1,000.
"""

import matplotlib.pyplot as plt
import pandas as pd
from statsmodels.datasets import macrodata

from sklearn_tsot import SoftDTWRegressor
from sklearn_tsot.model_selection import WindowSplit
from sklearn_tsot.preprocessing import make_windows

names = ["realgdp", "realcons", "realinv", "realgovt", "realdpi", "cpi", "m1", "unemp"]
wide = macrodata.load_pandas().data[names]
wide["date"] = pd.date_range("1959", periods=len(wide), freq="QS")
table = wide.melt("date", var_name="series")

panel = table.set_index(["series", "date"])["value"]
X, y, index = make_windows(panel, 16, 8, include_latest=True, return_index=True)


def forecast(train, test):
    model = SoftDTWRegressor(random_state=0).fit(X[train], y[train])
    lower, upper = model.predict_interval(X[test], coverage=0.9)
    columns = {"forecast": model.predict(X[test]), "lower": lower, "upper": upper}
    return index[test].to_frame(actual=y[test], **columns)


# %%
# The backtest trains only on targets that end by the first cutoff that it tests.

backtest = pd.concat(
    forecast(*split) for split in WindowSplit(index, 3, test_size=25).split()
)
backtest["error"] = (backtest["forecast"] / backtest["actual"] - 1).abs()
backtest["covered"] = backtest["actual"].between(backtest["lower"], backtest["upper"])
print(backtest.groupby("series")[["error", "covered"]].mean().round(2))

# %%
# The latest window of each series forecasts the next two years.

future = forecast(~index.is_latest, index.is_latest)
print(future.drop(columns="actual").head(3))
figure, axes = plt.subplots(2, 4, figsize=(12, 5), sharex=True, layout="constrained")
for ax, (name, rows) in zip(axes.flat, future.groupby("series"), strict=True):
    ax.plot(panel[name]["2003":], "0.4")
    ax.plot("date", "forecast", data=rows)
    ax.fill_between("date", "lower", "upper", data=rows, alpha=0.25)
    ax.set_title(name)
figure.autofmt_xdate()
plt.show()

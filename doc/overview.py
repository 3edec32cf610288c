"""Draw _static/overview.png, the figure on the front page and in the README."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from sklearn_tsot import LSOTRegressor, SoftDTWBarycenter
from sklearn_tsot.datasets import make_lagged_regression

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3), layout="constrained")

rng = np.random.default_rng(0)
scaled_time = (np.arange(100) - rng.uniform(30, 70, size=(12, 1))) / 6
pulses = -scaled_time * np.exp(-(scaled_time**2)) * 2.3
pulses += rng.normal(scale=0.02, size=pulses.shape)
left.plot(pulses.T, color="0.82", linewidth=0.9)
left.plot(pulses.mean(axis=0), "C1", linewidth=2, label="mean")
barycenter = SoftDTWBarycenter().fit(pulses).barycenter_
left.plot(barycenter, "C0", linewidth=2.5, label="SoftDTWBarycenter")
left.set(title="Average misaligned series", xlabel="step", yticks=[])
left.set_ylim(top=1.55)
left.legend(frameon=False, ncols=2, loc="upper center")

X, y, lags, _ = make_lagged_regression(lag="drift", return_truth=True, random_state=0)
right.plot(lags, color="0.8", linewidth=5, label="true delay")
right.plot(LSOTRegressor().fit(X, y).lags_, "C0", label="LSOTRegressor")
right.set(title="Regress with a drifting delay", xlabel="step", ylim=(0, 11.5))
right.legend(frameon=False, ncols=2, loc="upper center")

for ax in (left, right):
    ax.spines[["top", "right"]].set_visible(False)
figure.savefig(Path(__file__).parent / "_static" / "overview.png", dpi=110)

"""
Barycenters against the mean and DBA
====================================

One person picks up a remote control ten times. The mean of the accelerations blurs
their shape. Petitjean's DTW barycenter averaging (DBA) and soft-DTW with no penalties
have the lowest DTW loss, because of spikes that occur in no gesture. The default
penalizes warping, and preserves the shape.
"""

import matplotlib.pyplot as plt
from aeon.datasets import load_pickup_gesture_wiimoteZ

from sklearn_tsot import SoftDTWBarycenter
from sklearn_tsot.metrics import mean_dtw_error

X, y = load_pickup_gesture_wiimoteZ()
X = [x[0] for x, person in zip(X, y, strict=True) if person == y[1]]

no_penalties = {"warp_penalty": 0, "time_penalty": 0}
averages = {
    "Mean": SoftDTWBarycenter(band=0).fit(X).barycenter_,
    "DBA": SoftDTWBarycenter(solver="dba").fit(X).barycenter_,
    "No penalties": SoftDTWBarycenter(0.001, **no_penalties).fit(X).barycenter_,
    "Defaults": SoftDTWBarycenter().fit(X).barycenter_,
}

figure, axes = plt.subplots(
    2, 2, figsize=(10, 5.5), sharex=True, sharey=True, layout="constrained"
)
for (name, average), ax in zip(averages.items(), axes.flat, strict=True):
    for x in X:
        ax.plot(x, color="0.82", linewidth=0.8)
    ax.plot(average, linewidth=2)
    ax.set_title(f"{name}: DTW loss {mean_dtw_error(X, [average] * len(X)):.2f}")

# %%
# ``transform`` warps each series onto the barycenter's time axis, after which any
# estimator can compare them step by step.

aligned = SoftDTWBarycenter().fit_transform(X)
figure, ax = plt.subplots(figsize=(7, 2.8), layout="constrained")
ax.plot(aligned.T, linewidth=0.9)
ax.set_title("The ten gestures, aligned")
plt.show()

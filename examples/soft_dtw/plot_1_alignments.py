"""
Alignments as gamma grows
=========================

A hand is raised and lowered twice, at different speeds. Hard DTW selects the optimal
alignment path. Soft-DTW averages over all paths, and ``gamma`` sets the weight of the
suboptimal ones.
"""

import matplotlib.pyplot as plt
from aeon.datasets import load_gunpoint

from sklearn_tsot.metrics import soft_dtw
from sklearn_tsot.plotting import AlignmentDisplay

X, _ = load_gunpoint("train", return_type="numpy2d")
x, y = X[0], X[4]
gammas = [0, 0.01, 1]

figure, axes = plt.subplots(1, 3, figsize=(11, 3.9), layout="constrained")
for gamma, ax in zip(gammas, axes, strict=True):
    AlignmentDisplay.from_series(x, y, gamma=gamma, ax=ax)
    ax.set_title(f"gamma = {gamma}")

# %%
# The alignment spreads first where the series are flat, where all paths have low cost.
#
# The value falls without bound as ``gamma`` grows, so values at different ``gamma``
# cannot be compared. The divergence is never negative.

for gamma in gammas:
    value = soft_dtw(x, y, gamma=gamma)
    divergence = soft_dtw(x, y, gamma=gamma, divergence=True)
    print(f"gamma {gamma:4}: value {value:7.1f}, divergence {divergence:5.1f}")

"""
Finding a movement at any speed
===============================

Three real hand movements are resampled to half, full and double speed, and inserted
between segments of power demand. A fourth movement is the query.
"""

import matplotlib.pyplot as plt
import numpy as np
from aeon.datasets import load_gunpoint, load_italy_power_demand

from sklearn_tsot.plotting import MatchDisplay
from sklearn_tsot.search import find_matches

X, y = load_gunpoint("train", return_type="numpy2d")
query, *movements = X[y == y[0], 30:120][:4]
demand, _ = load_italy_power_demand("train", return_type="numpy2d")

segments = [demand[:6].ravel()]
for i, (movement, length) in enumerate(zip(movements, [180, 90, 45], strict=True), 1):
    segments.append(np.interp(np.linspace(0, 89, length), range(90), movement))
    segments.append(demand[6 * i : 6 * i + 6].ravel())
series = np.concatenate(segments)

# The default also finds all three, but keeps their flat ends near the query's length.
matches = find_matches(query, series, n_matches=3, warp_penalty=0)

figure, (left, right) = plt.subplots(
    1, 2, figsize=(11, 3), sharey=True, width_ratios=[1, 7], layout="constrained"
)
left.plot(query, color="C1")
left.set(title="Query", xlabel="step")
MatchDisplay(series, matches).plot(ax=right)
plt.show()

# %%
# The numbers rank the matches. Each covers the part of a movement that the query spans.

print(
    "Inserted at",
    np.cumsum([len(segment) for segment in segments])[:-1].reshape(3, 2).tolist(),
)
print("Matched at ", sorted(np.c_[matches.starts, matches.stops].tolist()))

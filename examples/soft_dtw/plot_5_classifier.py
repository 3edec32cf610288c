"""
Classifying series, and seeing why
==================================

An actor either draws a gun from a holster or points a finger, and the hand's position
is tracked. The classifier's explanation shows which part of a movement decides.
"""

import matplotlib.pyplot as plt
import numpy as np
from aeon.datasets import load_gunpoint

from sklearn_tsot import SoftDTWClassifier, SoftDTWKNeighborsClassifier

X, y = load_gunpoint("train", return_type="numpy2d")
X_test, y_test = load_gunpoint("test", return_type="numpy2d")
y, y_test = (np.where(labels == "1", "gun", "point") for labels in (y, y_test))

model = SoftDTWClassifier(random_state=0).fit(X, y)
neighbors = SoftDTWKNeighborsClassifier().fit(X, y)
print(f"Classifier: {model.score(X_test, y_test):.0%}")
print(f"Nearest neighbor: {neighbors.score(X_test, y_test):.0%}")

# %%
# Each row of an explanation is a part of a training series, and its best match.

query = X_test[y_test == "gun"][0]
table = model.explain([query], n_references=100)
columns = ["contribution", "match_start", "match_stop", "series", "start", "stop"]
print(table[[*columns, "reference_class"]].head().round(4))

# %%
# Spreading each contribution over its match gives the evidence at each step.

evidence = np.zeros(len(query))
for row in table.itertuples():
    width = row.match_stop - row.match_start
    evidence[row.match_start : row.match_stop] += row.contribution / width

figure, axes = plt.subplots(1, 2, figsize=(11, 3), sharey=True, layout="constrained")
points = axes[0].scatter(range(len(query)), query, c=evidence, s=14)
figure.colorbar(points, label="log odds per step")
axes[0].set(title=f"Predicted: {table['predicted'].iloc[0]}", xlabel="step")
best = table.iloc[0]
reference, steps = X[best["series"]], np.arange(best["start"], best["stop"])
axes[1].plot(reference, color="0.7")
axes[1].plot(steps, reference[steps], linewidth=3)
axes[1].set(title=f"First reference, class {best['reference_class']}", xlabel="step")
plt.show()

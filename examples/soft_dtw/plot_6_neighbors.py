"""
Nearest neighbors
==================

The outlines of arrowheads are classified into three types. Unconstrained DTW removes
some of the differences between the types, so the default has a warp penalty. Selecting
the penalty by leave-one-out is here about as accurate as the default.
"""

import matplotlib.pyplot as plt
from aeon.datasets import load_arrow_head

from sklearn_tsot import SoftDTWKNeighborsClassifier, SoftDTWKNeighborsClassifierCV

X, y = load_arrow_head("train", return_type="numpy2d")
X_test, y_test = load_arrow_head("test", return_type="numpy2d")

models = {
    "Unconstrained DTW": SoftDTWKNeighborsClassifier(warp_penalty=0),
    "Defaults": SoftDTWKNeighborsClassifier(),
    "Tuned": SoftDTWKNeighborsClassifierCV(),
}
for name, model in models.items():
    print(f"{name}: {model.fit(X, y).score(X_test, y_test):.0%}")
print(model.best_params_)

# %%
# The nearest training series explain each prediction.

figure, axes = plt.subplots(1, 3, figsize=(11, 3), sharey=True, layout="constrained")
for i, ax in zip([0, 80, 160], axes, strict=True):
    (indices,) = model.kneighbors(X_test[[i]], 3, return_distance=False)
    ax.plot(X[indices].T, color="0.7")
    ax.plot(X_test[i], linewidth=2)
    types = ", ".join(y[indices])
    ax.set(title=f"Type {y_test[i]}; its neighbors are {types}", xlabel="step")
figure.legend(ax.lines[-2:], ["neighbors", "test series"], loc="outside right center")
plt.show()

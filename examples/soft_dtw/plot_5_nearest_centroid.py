"""
Nearest centroid
================

Ten people pick up a remote control, and each one's gesture is summarized by a
barycenter. A prediction then takes one comparison for each class, where nearest
neighbors take one for each training series.
"""

import matplotlib.pyplot as plt
from aeon.datasets import load_pickup_gesture_wiimoteZ
from sklearn.model_selection import GridSearchCV

from sklearn_tsot import SoftDTWNearestCentroid
from sklearn_tsot.plotting import ClusterDisplay

X, y = load_pickup_gesture_wiimoteZ("train")
X_test, y_test = load_pickup_gesture_wiimoteZ("test")
X, X_test = [x[0] for x in X], [x[0] for x in X_test]
y, y_test = y.astype(int), y_test.astype(int)

search = GridSearchCV(SoftDTWNearestCentroid(), {"gamma": [0.01, 0.1, 1, 10]}, cv=3)
search.fit(X, y)
unwarped = SoftDTWNearestCentroid(band=0).fit(X, y)
print(f"Centroids without warping: {unwarped.score(X_test, y_test):.0%}")
print(f"Soft-DTW centroids, {search.best_params_}: {search.score(X_test, y_test):.0%}")

# %%
# The centroids, with the test series assigned to each:

figure, axes = plt.subplots(
    2, 5, figsize=(11, 4.4), sharex=True, sharey=True, layout="constrained"
)
ClusterDisplay.from_estimator(search.best_estimator_, X_test, ax=axes)
plt.show()

"""
Interpolating between two series
================================

A weighted mean of two bumps has two bumps. Their weighted barycenter has one, whose
height and position move from the first series to the second.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_tsot import SoftDTWBarycenter

time = np.linspace(0, 1, 100)
X = [[3], [4]] * np.exp(-(((time - [[0.35], [0.65]]) / 0.1) ** 2))

figure, (left, right) = plt.subplots(
    1, 2, figsize=(10, 3.4), sharey=True, layout="constrained"
)
for fraction in np.linspace(0, 1, 5):
    weights = [1 - fraction, fraction]
    model = SoftDTWBarycenter().fit(X, sample_weight=weights)
    color = plt.cm.viridis(0.85 * fraction)
    left.plot(time, weights @ X, color=color, label=f"{fraction:.0%} of the second")
    right.plot(time, model.barycenter_, color=color)
left.set_title("Weighted mean")
right.set_title("Weighted soft-DTW barycenter")
figure.legend(loc="outside right center")
plt.show()

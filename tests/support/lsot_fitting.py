"""Helpers that the LS-OT tests share."""

import numpy as np

from sklearn_tsot import LSOTRegressor


def fit_lsot(x, y, **options):
    return LSOTRegressor(**options).fit(x.reshape(len(y), -1), y)


def compute_rms(errors):
    return np.sqrt(np.mean(np.square(errors)))

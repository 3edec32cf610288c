"""Convert lists of series to the input of the soft-DTW backend."""

import numpy as np

from sklearn_tsot._dtw.batch import Pairs, RaggedBatch


def make_batch(series_list):
    return RaggedBatch(np.concatenate(series_list), np.array([*map(len, series_list)]))


def make_pairs(X, Y):
    return Pairs.from_rowwise(make_batch(X), make_batch(Y))

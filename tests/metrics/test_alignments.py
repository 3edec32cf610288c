import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support.oracles import (
    make_band_mask,
)
from support.strategies import bands, gammas, series

from sklearn_tsot.metrics import (
    soft_dtw_alignment,
    warp,
)


@given(series, series, gammas | st.just(0), bands)
def test_alignment_is_probability_within_band(x, y, gamma, band):
    alignment = soft_dtw_alignment(x, y, gamma=gamma, band=band)
    assert 0 <= alignment.min() <= alignment.max() <= 1
    assert_allclose(alignment[[0, -1], [0, -1]], 1)
    assert min(alignment.sum(axis=0).min(), alignment.sum(axis=1).min()) > 1 - 1e-9
    assert not alignment[~make_band_mask(len(x), len(y), band)].any()


def test_alignment_float32_bounded_by_one(rng):
    x, y = 100 * rng.normal(size=(2, 300)).astype(np.float32)
    alignment = soft_dtw_alignment(x, y, gamma=0.01)
    assert alignment.dtype == np.float32
    assert alignment[0, 0] == alignment[-1, -1] == alignment.max() == 1


@given(series, series, gammas | st.just(0), bands)
def test_sparse_alignment_matches_dense(x, y, gamma, band):
    params = {"gamma": gamma, "band": band, "warp_penalty": 0.1}
    result = soft_dtw_alignment(np.repeat(x, 4), y, sparse=True, **params).toarray()
    assert_array_equal(result, soft_dtw_alignment(np.repeat(x, 4), y, **params))
    result = soft_dtw_alignment(y, np.repeat(x, 4), sparse=True, **params).toarray()
    assert_array_equal(result, soft_dtw_alignment(y, np.repeat(x, 4), **params))


@pytest.mark.parametrize("gamma", [0, 0.5])
def test_warp_averages_over_alignment(rng, gamma):
    x, y = rng.normal(size=(9, 2)), rng.normal(size=(6, 2))
    alignment = soft_dtw_alignment(y, x, gamma=gamma, warp_penalty=0.2)
    expected = alignment @ x / alignment.sum(axis=1)[:, None]
    assert_allclose(warp(x, y, gamma=gamma, warp_penalty=0.2), expected)

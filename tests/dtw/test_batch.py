"""32-bit indices, which are NumPy 1's default on Windows."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.synthetic_series import make_bumps

from sklearn_tsot import SoftDTWBarycenter, SoftDTWKMeans, SoftDTWRegressor
from sklearn_tsot.metrics import paired_soft_dtw_grad, pairwise_soft_dtw, soft_dtw

X = make_bumps(np.random.default_rng(0), [1, -1] * 4, 12)
X_RAGGED = [series[i % 3 :] for i, series in enumerate(X)]


def call_with_int32_default(function, *args, **kwargs):
    result = function(*args, **kwargs)
    is_default_integer = result.dtype.kind == "i" and "dtype" not in kwargs
    return result.astype(np.int32) if is_default_integer else result


@pytest.mark.parametrize("series", [X, X_RAGGED], ids=["equal", "unequal"])
@pytest.mark.parametrize(
    "compute",
    [
        lambda S: soft_dtw(S[0], S[1]),
        lambda S: pairwise_soft_dtw(S, divergence=True),
        lambda S: np.concatenate(paired_soft_dtw_grad(S, S[::-1])[1]),
        lambda S: SoftDTWBarycenter().fit(S).barycenter_,
        lambda S: SoftDTWKMeans(2, random_state=0).fit(S).cluster_centers_,
        lambda S: SoftDTWRegressor(3, tol=1, random_state=0).fit(X, S).predict(X),
    ],
)
def test_results_unchanged_with_int32_indices(monkeypatch, compute, series):
    expected = compute(series)
    for name in ("arange", "indices"):
        monkeypatch.setattr(
            np, name, partial(call_with_int32_default, getattr(np, name))
        )
    assert_array_equal(compute(series), expected)

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

from sklearn_tsot._dtw.features import ridge


@pytest.mark.parametrize("is_exact", [True, False])
@pytest.mark.parametrize("n_features", [20, 400])
def test_solve_ridge_matches_scikit_learn(rng, monkeypatch, is_exact, n_features):
    if not is_exact:
        monkeypatch.setattr(ridge, "MAX_EXACT_ROWS", 50)
        monkeypatch.setattr(ridge, "NYSTROM_RANK", 40)
        monkeypatch.setattr(ridge, "TOLERANCE", 1e-5)
    X = rng.normal(size=(200, n_features)) / np.arange(1, n_features + 1)
    Y = np.eye(3)[X[:, :3].argmax(axis=1)]
    coef, intercept = ridge.solve_ridge(
        X.astype(np.float32), Y, 0.01, np.random.RandomState(0)
    )
    expected = Ridge(0.01, fit_intercept=False).fit(np.c_[X, np.ones(200)], Y).coef_
    assert_allclose(np.c_[coef, intercept], expected, atol=1e-3)

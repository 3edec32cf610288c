"""Select the classifier's ridge penalty and temperature by cross-validation.

The feature weights depend on the classes, so each fold fits its own. The closed form of
leave-one-out would reuse them, and be confident even of random classes.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import log_softmax

from sklearn_tsot._dtw.calibration import fit_temperature
from sklearn_tsot._dtw.features.ridge import compute_kernel, solve_dual
from sklearn_tsot._dtw.features.scaling import compute_feature_weights
from sklearn_tsot._utils.typing import FloatArray, IndexArray

# For features whose variances sum to 1.
ALPHAS = (0.001, 0.01, 0.1)
# In nats. The smallest alpha is best on most sets, so another must win clearly.
ALPHA_PENALTIES = (0.0, 2.0, 2.0)
N_FOLDS = 4
# Cross-validation uses this many rows at most, and ends after this many predictions.
MAX_ROWS, N_PREDICTIONS = 1000, 128
# A regular sample of at least this many features gives nearly the same scores.
MIN_COLUMNS = 3000


def _iter_folds(
    labels: IndexArray, rng: np.random.RandomState
) -> Iterator[tuple[IndexArray, IndexArray]]:
    """Yield stratified training and test rows; a class's only row is never tested."""
    rows = rng.permutation(len(labels))[:MAX_ROWS]
    rows = rows[np.argsort(labels[rows], kind="stable")]
    classes = labels[rows]
    folds = (np.arange(len(rows)) - classes.searchsorted(classes)) % N_FOLDS
    is_testable, n_predictions = np.bincount(classes)[classes] > 1, 0
    for fold in range(N_FOLDS):
        is_test = is_testable & (folds == fold)
        if is_test.any() and n_predictions < N_PREDICTIONS:
            yield rows[~is_test], rows[is_test]
        n_predictions += int(is_test.sum())


def _predict_fold(
    X: FloatArray,
    Y: FloatArray,
    priors: FloatArray,
    train: IndexArray,
    test: IndexArray,
) -> FloatArray:
    """Return the scores of the `test` rows under each of ALPHAS."""
    X_fold, split = X[np.r_[train, test]], len(train)
    X_fold *= compute_feature_weights(X_fold[:split], Y[train], priors)
    kernel, test_kernel = np.vsplit(compute_kernel(X_fold, X_fold)[:, :split], [split])
    return np.array([test_kernel @ solve_dual(kernel, Y[train], a) for a in ALPHAS])


def _calibrate_scores(scores: FloatArray, labels: IndexArray) -> tuple[float, float]:
    """Return the cross-entropy at the best temperature, and that temperature."""
    rows = np.arange(len(labels))
    temperature = fit_temperature(-scores, labels, np.ones(len(rows)), 1.0 * rows)
    return -log_softmax(scores / temperature, axis=1)[rows, labels].sum(), temperature


def select_alpha_and_temperature(
    X: FloatArray, Y: FloatArray, priors: FloatArray, rng: np.random.RandomState
) -> tuple[float, float]:
    """Return the values with the lowest cross-entropy for the one-hot classes `Y`."""
    labels = Y.argmax(axis=1)
    if not (folds := list(_iter_folds(labels, rng))):
        # Every class has one row, and the training scores are close to Y.
        return ALPHAS[0], _calibrate_scores(Y, labels)[1]
    step = max(len(priors) // MIN_COLUMNS, 1)
    X, priors = X[:, ::step], priors[::step]
    scores = np.concatenate([_predict_fold(X, Y, priors, *f) for f in folds], axis=1)
    test_labels = labels[np.concatenate([test for _, test in folds])]
    losses, temperatures = np.transpose(
        [_calibrate_scores(s, test_labels) for s in scores]
    )
    best = np.argmin(losses + ALPHA_PENALTIES)
    return ALPHAS[best], float(temperatures[best])

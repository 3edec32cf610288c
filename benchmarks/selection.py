"""Compare the models that GridSearchCV selects by `score` with the default ones."""

import warnings
from collections import defaultdict

from harness import load_dataset, main, print_row

# isort: split
import numpy as np
from scipy.stats import sem
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV

from sklearn_tsot import SoftDTWBarycenter, SoftDTWKMeans, SoftDTWNearestCentroid

warnings.filterwarnings("ignore", category=ConvergenceWarning)

# The center loss was tuned without these sets, but MoteStrain suggested k-means' root.
HELD_OUT_DATASETS = (
    *("ArrowHead", "Coffee", "ECGFiveDays", "MoteStrain", "Plane"),
    *("SonyAIBORobotSurface1", "SwedishLeaf", "UMD"),
)
# For data of variance 1.
GRIDS = {
    "gamma": [0.01, 0.1, 1, 10, 100],
    "band": [None, 0.2, 0.05, 0],
    "warp_penalty": [0, 0.2, 2, 20],
    "time_penalty": [0, 1, 10, 100],
}
MAX_LENGTH, MAX_TRAIN_SERIES, MAX_TEST_SERIES = 150, 60, 200


def load_subsample(arguments, name, split, n_series, seed):
    """Return random series of a split, downsampled by block means, at variance 1."""
    X, y = load_dataset(arguments, name, split)
    indices = np.random.default_rng(seed).permutation(len(X))[:n_series]
    block = -(-X.shape[1] // MAX_LENGTH)
    X = X[indices, : X.shape[1] // block * block].reshape(len(indices), -1, block)
    return X.mean(axis=2) / load_dataset(arguments, name)[0].std(), y[indices]


def iter_datasets(arguments, seed):
    for name in HELD_OUT_DATASETS:
        if name in arguments.sets:
            train = load_subsample(arguments, name, "TRAIN", MAX_TRAIN_SERIES, seed)
            test = load_subsample(arguments, name, "TEST", MAX_TEST_SERIES, seed)
            yield name, train, test


def fit_default_and_selected(model, X, y=None):
    searches = (GridSearchCV(model, {name: GRIDS[name]}, cv=3) for name in GRIDS)
    return [model.fit(X, y), *(search.fit(X, y).best_estimator_ for search in searches)]


def compute_max_curvature(series):
    return np.abs(np.diff(series, 2)).max(axis=-1)


def print_table(title, rows):
    print_row(title, "default", *GRIDS)
    for name, row in rows.items():
        print_row(name, *map(float, row))
    print_row("mean", *np.mean([*rows.values()], axis=0))


def compare_over_seeds(arguments, title, evaluate, n_seeds):
    """Print each set's mean, and the standard error of a search's mean gain."""
    results = defaultdict(list)
    for seed in range(arguments.seed, arguments.seed + n_seeds):
        for name, train, test in iter_datasets(arguments, seed):
            results[name].append(evaluate(train, test, seed))
    print_table(title, {name: np.mean(rows, axis=0) for name, rows in results.items()})
    seed_means = np.mean([*results.values()], axis=0)
    print_row("standard error of gain", *sem(seed_means - seed_means[:, :1]))


def measure_kmeans(arguments):
    """k-means with each parameter searched, evaluated on the test series."""

    def evaluate(train, test, seed):
        model = SoftDTWKMeans(len(set(train[1])), random_state=seed)
        models = fit_default_and_selected(model, train[0])
        return [adjusted_rand_score(test[1], fit.predict(test[0])) for fit in models]

    compare_over_seeds(arguments, "adjusted Rand index", evaluate, n_seeds=6)


def measure_barycenter(arguments):
    """The barycenter of the largest test class, relative to its median series."""
    amplitudes, curvatures = {}, {}
    for name, _, (X, y) in iter_datasets(arguments, arguments.seed):
        X = X[y == max(np.unique(y), key=y.tolist().count)][:21]
        models = fit_default_and_selected(SoftDTWBarycenter(), X)
        centers = np.array([model.barycenter_ for model in models])
        amplitudes[name] = np.ptp(centers, axis=1) / np.median(np.ptp(X, axis=1))
        median_curvature = np.median(compute_max_curvature(X))
        curvatures[name] = compute_max_curvature(centers) / median_curvature
    print_table("range: low if blurred", amplitudes)
    print_table("max curvature: high if spiky", curvatures)


def measure_nearest_centroid(arguments):
    """The nearest centroid with each parameter searched."""

    def evaluate(train, test, seed):
        models = fit_default_and_selected(SoftDTWNearestCentroid(), *train)
        return [100 * model.score(*test) for model in models]

    compare_over_seeds(arguments, "test accuracy in %", evaluate, n_seeds=3)


if __name__ == "__main__":
    main(__doc__, measure_kmeans, measure_barycenter, measure_nearest_centroid)

"""Compare SoftDTWClassifier with aeon's MiniRocket, in accuracy and in CPU time."""

import time
import tracemalloc

from harness import (
    compute_geometric_mean,
    load_dataset,
    main,
    print_row,
    read_published_results,
)

# isort: split
import numpy as np
from aeon.classification.convolution_based import MiniRocketClassifier

from sklearn_tsot import SoftDTWClassifier

# Every third of the 25 sets in alphabetical order. They did not choose the defaults.
HELD_OUT_DATASETS = {
    *("CBF", "ECG200", "GesturePebbleZ1", "Lightning2", "MoteStrain", "Plane"),
    *("SwedishLeaf", "TwoLeadECG"),
}
PUBLISHED_METHODS = "proximity_forest_2", "minirocket", "multirocket_hydra"
# The numbers of training series, steps, channels and classes.
SIZES = (
    *((100, 2000, 1, 50), (600, 500, 1, 60), (200, 200, 8, 6)),
    *((1000, 100, 1, 10), (4000, 50, 1, 24)),
)
N_SEEDS = 3


def fill_missing(X):
    """Interpolate gaps and repeat the last value, because MiniRocket takes no NaN."""
    steps, masks = np.arange(X.shape[1]), ~np.isnan(X)
    rows = zip(X, masks, strict=True)
    return np.array([np.interp(steps, steps[mask], x[mask]) for x, mask in rows])


def evaluate_model(model, X, y, X_test, y_test):
    """Return the accuracy in %, and the CPU seconds to fit and predict."""
    start = time.process_time()
    y_pred = model.fit(X, y).predict(X_test)
    return 100 * np.mean(y_pred == y_test), time.process_time() - start


def compare_models(data, peer_data, seeds):
    """Return both mean accuracies and both minimum times, ours first."""
    X = peer_data[0]
    # This compiles MiniRocket for the number of channels.
    MiniRocketClassifier(84).fit(X[:4], np.arange(4) % 2).predict(X[:4])
    runs = [
        [
            evaluate_model(SoftDTWClassifier(random_state=seed), *data),
            evaluate_model(MiniRocketClassifier(random_state=seed), *peer_data),
        ]
        for seed in seeds
    ]
    accuracies, seconds = np.transpose(runs)
    return *accuracies.mean(axis=1), *seconds.min(axis=1)


def measure_accuracy(arguments):
    """Test accuracy in % on the archive's split, and seconds to fit and predict."""
    published = [
        read_published_results(arguments, "classifier_accuracy*", method)
        for method in PUBLISHED_METHODS
    ]
    columns = "ours", "MiniRocket", "our s", "its s", "PF 2.0", "published", "MR-Hydra"
    print_row("", *columns)
    rows, seeds = {}, range(arguments.seed, arguments.seed + N_SEEDS)
    for name in arguments.sets:
        X, y = load_dataset(arguments, name)
        X_test, y_test = load_dataset(arguments, name, "TEST")
        peer_data = fill_missing(X), y, fill_missing(X_test), y_test
        rows[name] = [
            *compare_models((X, y, X_test, y_test), peer_data, seeds),
            *(100 * results[name] for results in published),
        ]
        print_row(name, *rows[name])

    for title, names in ("all", rows), ("held out", HELD_OUT_DATASETS & rows.keys()):
        table = np.array([rows[name] for name in names]).reshape(-1, len(columns))
        in_papers = table[~np.isnan(table[:, -1])]
        for suffix, subset in ("", table), (", published", in_papers):
            if len(subset):
                print_row(f"{title}{suffix}: {len(subset)} sets", *subset.mean(axis=0))
                ratios = subset[:, 2] / subset[:, 3]
                print_row(
                    "  time ratio: mean, max",
                    compute_geometric_mean(ratios),
                    ratios.max(),
                )


def simulate_classes(n_series, length, n_channels, n_classes, seed):
    """Return a training and a test set of noisy, warped copies of random walks."""
    rng, times = np.random.default_rng(seed), np.linspace(0, 1, length)
    walks = rng.normal(size=(n_classes + 1, n_channels, length)).cumsum(axis=2)
    walks = (walks[0] + 0.3 * walks[1:]) / np.sqrt(length)
    y = np.arange(2 * n_series) % n_classes
    warps = times ** np.exp(rng.normal(scale=0.2, size=(len(y), 1)))
    X = np.array(
        [
            [np.interp(warp, times, channel) for channel in walks[label]]
            for warp, label in zip(warps, y, strict=True)
        ]
    )
    X += rng.normal(scale=0.15, size=X.shape)
    return X[:n_series], y[:n_series], X[n_series:], y[n_series:]


def move_channels_last(data):
    return [array.swapaxes(1, 2) if array.ndim == 3 else array for array in data]


def measure_sizes(arguments):
    """Simulated sets, with as many test series as training series."""
    print_row(
        "series, steps, channels, classes", "ours", "MiniRocket", "our s", "its s"
    )
    for size in SIZES:
        data = simulate_classes(*size, arguments.seed)
        print_row(
            size, *compare_models(move_channels_last(data), data, [arguments.seed])
        )


def measure_growth(arguments):
    """Fit and predict with 16,384 features, for series of 100 steps in 10 classes."""
    print_row("training series", "ms a series", "peak MiB", "table MiB")
    for n_series in 500, 2000, 8000, 16_000:
        data = move_channels_last(
            simulate_classes(n_series, 100, 1, 10, arguments.seed)
        )
        model = SoftDTWClassifier(16_384, random_state=arguments.seed)
        tracemalloc.start()
        _, seconds = evaluate_model(model, *data)
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        table_bytes = 4 * n_series * model.n_features_
        print_row(
            n_series, 1e3 * seconds / n_series, peak_bytes >> 20, table_bytes >> 20
        )


if __name__ == "__main__":
    main(__doc__, measure_accuracy, measure_sizes, measure_growth)

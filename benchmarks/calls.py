"""Time each function and neighbors estimator at its defaults, small and large.

No peer runs here. A time per cell far above the kernel's indicates overhead.
"""

from functools import partial

from harness import main, measure_best_time, print_row, sample_series

# isort: split
import numpy as np

import sklearn_tsot as tsot
from sklearn_tsot import metrics
from sklearn_tsot.search import find_matches

# (n_series, length, n_channels)
SHAPES = [(8, 24, 1), (5000, 24, 1), (200, 275, 1), (60, 128, 64)]
LENGTHS = [24, 3000]


def measure_seconds(call):
    """Return the best time of a call, which is repeated if it is fast."""
    n_calls = int(0.005 / measure_best_time(call, repeats=2)[0]) + 1
    seconds, _ = measure_best_time(lambda: [call() for _ in range(n_calls)], repeats=3)
    return seconds / n_calls


def report_times(name, calls_and_cells):
    times = [(measure_seconds(call), n_cells) for call, n_cells in calls_and_cells]
    print_row(
        name, 1e6 * times[0][0], *(1e9 * time / n_cells for time, n_cells in times[1:])
    )


def measure_pairs(arguments):
    """One pair: microseconds for the shortest, then ns per cell."""
    print_row("steps", *LENGTHS)
    datasets = [
        sample_series(arguments, 2, length, 1, arguments.seed)[..., 0]
        for length in LENGTHS
    ]
    for name in ("soft_dtw", "soft_dtw_grad", "soft_dtw_alignment", "dtw_path", "warp"):
        function = getattr(metrics, name)
        report_times(
            name, [(partial(function, x, y), len(x) ** 2) for x, y in datasets]
        )
    rng = np.random.default_rng(arguments.seed)
    tasks = [rng.normal(size=n).cumsum() for n in (24, 200)], [datasets[1][0][:300]]
    tasks[1].append(rng.normal(size=100_000).cumsum())
    for scale in (False, True):
        search = partial(find_matches, scale=scale)
        calls = [(partial(search, x, y), len(x) * len(y)) for x, y in tasks]
        report_times(f"find_matches(scale={scale})", calls)


def measure_sets(arguments):
    """Sets of series: microseconds for the smallest, then ns per cell of all pairs."""
    print_row(
        "series, steps, channels", *("x".join(map(str, shape)) for shape in SHAPES)
    )
    datasets = [
        [sample_series(arguments, *shape, seed) for seed in (0, 1)] for shape in SHAPES
    ]
    for name in (
        *("paired_soft_dtw", "paired_soft_dtw_grad"),
        *("mean_dtw_error", "mean_timing_error", "d2_dtw_score"),
    ):
        function = getattr(metrics, name)
        calls = [
            (partial(function, X, Y), len(X) * X.shape[1] ** 2) for X, Y in datasets
        ]
        report_times(name, calls)

    def make_labels(X):
        return np.arange(len(X)) % 2

    def make_fit_predict(estimator):
        return lambda X, Y: estimator().fit(X, make_labels(X)).predict(Y)

    pairwise_calls = {
        "pairwise_soft_dtw": metrics.pairwise_soft_dtw,
        "soft_dtw_kernel": metrics.soft_dtw_kernel,
        "silhouette_score": lambda X, _: metrics.silhouette_score(X, make_labels(X)),
        "classifier": make_fit_predict(tsot.SoftDTWKNeighborsClassifier),
        "self-tuned classifier": make_fit_predict(tsot.SoftDTWKNeighborsClassifierCV),
        "regressor": make_fit_predict(tsot.SoftDTWKNeighborsRegressor),
        "transformer": lambda X, _: tsot.SoftDTWKNeighborsTransformer().fit_transform(
            X
        ),
    }
    # Fewer series keep each matrix to some hundred million cells.
    datasets = [
        [Z[: int(12_000 / Z.shape[1] / Z.shape[2] ** 0.3)] for Z in dataset]
        for dataset in datasets
    ]
    for name, function in pairwise_calls.items():
        calls = [
            (partial(function, X, Y), (len(X) * X.shape[1]) ** 2) for X, Y in datasets
        ]
        report_times(name, calls)


if __name__ == "__main__":
    main(__doc__, measure_pairs, measure_sets)

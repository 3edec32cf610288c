"""Nearest-neighbor and subsequence search, compared with wildboar and dtaidistance.

wildboar 1.3 needs Python 3.12 or later.
"""

from harness import (
    TUNING_DATASETS,
    compute_geometric_mean,
    load_dataset,
    main,
    measure_best_time,
    print_row,
    read_published_results,
    time_call,
)

# isort: split
import numpy as np
from dtaidistance.subsequence.dtw import subsequence_alignment
from sklearn.svm import SVC
from wildboar.distance import argmin_distance, pairwise_subsequence_distance

from sklearn_tsot import SoftDTWKNeighborsClassifier, SoftDTWKNeighborsClassifierCV
from sklearn_tsot.metrics import pairwise_soft_dtw, soft_dtw_kernel
from sklearn_tsot.search import find_matches

PUBLISHED_METHODS = ("dtw", "cdtw", "msm", "twe", "adtw", "sdtw", "sdtw_div")


def iter_long_datasets(arguments):
    """Yield the complete sets of 128 to 500 steps, and white noise (no pruning)."""
    for name in arguments.sets:
        X, X_test = (
            load_dataset(arguments, name)[0],
            load_dataset(arguments, name, "TEST")[0][:200],
        )
        if 128 <= X.shape[1] <= 500 and not np.isnan([*X, *X_test]).any():
            yield name, X, X_test
    yield (
        "white noise",
        *np.random.default_rng(arguments.seed).normal(size=(2, 200, 150)),
    )


def measure_neighbors(arguments):
    """Speed-up of exact 1-NN over wildboar and over our own brute force."""
    rows = []
    print_row("set", "rows", "10%: wildboar", "brute force", "no band", "brute force")
    for name, X, queries in iter_long_datasets(arguments):
        rows.append([])
        length, query_subset = X.shape[1], queries[::8].copy()
        for band in (length // 10, None):
            model = SoftDTWKNeighborsClassifier(warp_penalty=0, band=band)
            seconds, (_, indices) = measure_best_time(
                model.fit(X, np.zeros(len(X))).kneighbors, queries
            )
            brute_force_seconds, distances = measure_best_time(
                pairwise_soft_dtw, queries, X, gamma=0, band=band
            )
            radius = {"r": 1.0 if band is None else (band + 1.5) / length}
            wildboar_seconds, wildboar_indices = time_call(
                argmin_distance, query_subset, X, metric="dtw", metric_params=radius
            )
            assert (indices[:, 0] == distances.argmin(axis=1)).all()
            assert np.allclose(
                distances[::8].min(axis=1),
                distances[::8][np.arange(len(query_subset)), wildboar_indices[:, 0]],
            )
            rows[-1] += [
                wildboar_seconds / len(query_subset) * len(queries) / seconds,
                brute_force_seconds / seconds,
            ]
        print_row(name, len(X), *rows[-1])
    print_row("geometric mean", "", *map(compute_geometric_mean, np.transpose(rows)))
    print_row("worst", "", *np.min(rows, axis=0))


def measure_patterns(arguments, n_steps=10**6):
    """Seconds to search a million steps; dtaidistance's are from a tenth of them."""
    rng, size = np.random.default_rng(arguments.seed), n_steps + 512
    leaf_series = np.resize(load_dataset(arguments, "OSULeaf", "TEST")[0], size)
    all_series = {
        "random walk": rng.normal(size=size).cumsum(),
        "OSULeaf, noisy": leaf_series + rng.normal(0, 0.05, size),
    }
    print_row("series, query", "z-norm", "wildboar", "subsequence", "dtaidistance")
    for name, values in all_series.items():
        for length in (128, 512):
            series, query = values[:n_steps], values[n_steps:][:length]
            znormalized_seconds, matches = measure_best_time(
                find_matches, query, series, scale=True, band=0.1
            )
            options = {
                "metric": "scaled_dtw",
                "metric_params": {"r": 0.1},
                "return_index": True,
            }
            wildboar_seconds, (_, start) = measure_best_time(
                pairwise_subsequence_distance, query, series, **options
            )
            assert matches.starts[0] == start
            subsequence_seconds, _ = measure_best_time(
                find_matches, query, series, warp_penalty=0
            )
            dtaidistance_seconds, _ = measure_best_time(
                subsequence_alignment,
                query,
                series[: n_steps // 10],
                use_c=True,
                repeats=2,
            )
            print_row(
                f"{name}, {length}",
                znormalized_seconds,
                wildboar_seconds,
                subsequence_seconds,
                10 * dtaidistance_seconds,
            )


def measure_accuracy(arguments):
    """Test accuracy in %, on the sets that every published column has."""
    columns = [
        read_published_results(arguments, "elastic_1nn*", name)
        for name in PUBLISHED_METHODS
    ]
    rows = {}
    print_row("set", "default", "tuned", "SVC", *PUBLISHED_METHODS)
    for name in arguments.sets:
        published_scores = [100 * column[name] for column in columns]
        if arguments.published and np.isnan(published_scores).any():
            continue
        (X, y), (X_test, y_test) = (
            load_dataset(arguments, name),
            load_dataset(arguments, name, "TEST"),
        )
        models = SoftDTWKNeighborsClassifier(), SoftDTWKNeighborsClassifierCV()
        scores = [model.fit(X, y).score(X_test, y_test) for model in models]
        svc = SVC(C=100, kernel="precomputed").fit(soft_dtw_kernel(X), y)
        scores.append(svc.score(soft_dtw_kernel(X_test, X), y_test))
        rows[name] = [*np.multiply(100, scores), *published_scores]
        print_row(name, *rows[name])
    held_out = [row for name, row in rows.items() if name not in TUNING_DATASETS]
    print_row(f"mean of {len(rows)}", *np.mean(list(rows.values()), axis=0))
    print_row(f"mean of {len(held_out)} held out", *np.mean(held_out, axis=0))


if __name__ == "__main__":
    main(__doc__, measure_neighbors, measure_patterns, measure_accuracy)

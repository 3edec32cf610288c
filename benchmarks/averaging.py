"""Compare barycenters, k-means and nearest centroid with aeon, tslearn and papers."""

import resource
import warnings

from harness import (
    NO_PENALTIES,
    TUNING_DATASETS,
    compute_geometric_mean,
    find_complete_datasets,
    load_dataset,
    main,
    measure_best_time,
    print_row,
    read_published_results,
    time_call,
)

# isort: split
import numpy as np
from aeon.clustering import KASBA
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from threadpoolctl import threadpool_limits
from tslearn.barycenters import (
    dtw_barycenter_averaging,
    dtw_barycenter_averaging_subgradient,
    softdtw_barycenter,
)
from tslearn.clustering import TimeSeriesKMeans

from sklearn_tsot import SoftDTWBarycenter, SoftDTWKMeans, SoftDTWNearestCentroid
from sklearn_tsot._kernels import machine, variants
from sklearn_tsot.metrics import pairwise_soft_dtw
from sklearn_tsot.preprocessing import SeriesScaler

GAMMAS = (1.0, 0.1, 0.01, 0.001)
KERNELS = [name for name in machine.get_instruction_sets() if name != "baseline"] or [
    "baseline"
]
# The columns of Holder and Bagnall's table.
CLUSTERERS = (
    "KASBA",
    "k-Shape",
    "Shape-DBA",
    "Soft-DBA",
    "MSM",
    "k-SC",
    "DBA",
    "Euclid",
)

warnings.filterwarnings("ignore", module="tslearn|aeon")


def time_each_kernel(function, *args, repeats=2):
    """Return the time on each instruction set, and the last result."""
    original, times = variants.kernels, []
    for name in KERNELS:
        variants.kernels = variants.load_kernels(name)
        seconds, result = measure_best_time(function, *args, repeats=repeats)
        times.append(seconds)
    variants.kernels = original
    return np.array(times), result


def is_held_out(name):
    return name not in TUNING_DATASETS


def compute_loss(centers, X, gamma=0):
    return pairwise_soft_dtw(X, list(centers), gamma=gamma).min(axis=1).sum()


def sample_one_class(arguments, name, seed):
    """Sample up to ten series of a random class."""
    (X, y), rng = load_dataset(arguments, name), np.random.default_rng(seed)
    return rng.permutation(X[y == rng.choice(np.unique(y))])[:10, :, None]


def subsample_dataset(arguments, name):
    """Sample as many series as tslearn can cluster in seconds."""
    X, y = load_dataset(arguments, name)
    indices = np.random.default_rng(arguments.seed).permutation(len(X))
    indices = indices[: 60 if X.shape[1] < 160 else 20]
    return X[indices, :, None], y[indices]


def measure_barycenter_loss(arguments):
    """Hard DTW loss relative to tslearn's DBA, summed over three random samples."""

    def compute_our_loss(X, relative_gamma):
        model = SoftDTWBarycenter(relative_gamma * X.var(), **NO_PENALTIES).fit(X)
        return compute_loss([model.barycenter_], X)

    ratios = []
    print_row("set", "gamma=0", "0.001")
    for name in find_complete_datasets(arguments):
        samples = [
            sample_one_class(arguments, name, arguments.seed + k) for k in range(3)
        ]
        dba_loss = sum(compute_loss([dtw_barycenter_averaging(X)], X) for X in samples)
        our_losses = [
            sum(compute_our_loss(X, relative_gamma) for X in samples)
            for relative_gamma in (0, 0.001)
        ]
        ratios.append(np.divide(our_losses, dba_loss))
        print_row(name, *ratios[-1])
    print_row("geometric mean", *map(compute_geometric_mean, np.transpose(ratios)))
    print_row("worst", *np.max(ratios, axis=0))


def measure_barycenter_speed(arguments):
    """Speed-up over softdtw_barycenter, and objective gap relative to its hard loss."""
    softdtw_barycenter(np.ones((3, 10, 1)))
    names = [name for name in find_complete_datasets(arguments) if is_held_out(name)]
    samples = [
        sample_one_class(arguments, n, arguments.seed + k)
        for n in names
        for k in range(3)
    ]
    print_row("gamma", *KERNELS, "no higher", "mean gap")
    for gamma in GAMMAS:
        speed_ups, gaps = [], []
        for X in samples:
            our_time, model = time_each_kernel(
                SoftDTWBarycenter(gamma, **NO_PENALTIES).fit, X
            )
            baseline_time, baseline = time_call(softdtw_barycenter, X, gamma=gamma)
            speed_ups.append(baseline_time / our_time)
            gap = compute_loss([model.barycenter_], X, gamma) - compute_loss(
                [baseline], X, gamma
            )
            gaps.append(gap / compute_loss([baseline], X))
        wins = f"{np.less_equal(gaps, 0).sum()}/{len(gaps)}"
        print_row(
            gamma,
            *map(compute_geometric_mean, np.transpose(speed_ups)),
            wins,
            np.mean(gaps),
        )


def measure_kasba(arguments, n_seeds=3):
    """Default k-means: speed-up over KASBA, and adjusted Rand index on the test set."""
    KASBA(2).fit(np.random.default_rng(0).normal(size=(10, 20)))
    columns = [
        read_published_results(arguments, "holder2024*", name) for name in CLUSTERERS
    ]
    rows = {}
    print_row("set", *KERNELS, "ARI", *CLUSTERERS)
    for name in find_complete_datasets(arguments):
        X, y = load_dataset(arguments, name)
        X_test, y_test = load_dataset(arguments, name, "TEST")
        X, X_test = map(SeriesScaler().fit_transform, (X, X_test))
        our_time, baseline_time, scores = 0, 0, []
        for seed in range(arguments.seed, arguments.seed + n_seeds):
            options = {"n_clusters": len(set(y)), "random_state": seed}
            seconds, model = time_each_kernel(
                SoftDTWKMeans(**options).fit, X, repeats=1
            )
            our_time += seconds
            baseline_time += time_call(KASBA(**options).fit, X)[0]
            scores.append(adjusted_rand_score(y_test, model.predict(X_test)))
        rows[name] = [
            *baseline_time / our_time,
            np.mean(scores),
            *(column[name] for column in columns),
        ]
        print_row(name, *rows[name])
    held_out_rows = [row for name, row in rows.items() if is_held_out(name)]
    for label, subset in [("all", [*rows.values()]), ("unseen", held_out_rows)]:
        speed_ups, scores = np.split(np.transpose(subset), [len(KERNELS)])
        print_row(
            f"mean, {label}",
            *map(compute_geometric_mean, speed_ups),
            *scores.mean(axis=1),
        )


def measure_longer(arguments, n_series=24):
    """Fit time ratio for ten times the length, on upsampled real series with noise."""
    rng = np.random.default_rng(arguments.seed)
    names = [name for name in find_complete_datasets(arguments) if is_held_out(name)]

    def time_fits(name, length):
        X, y = load_dataset(arguments, name)
        X, y = SeriesScaler().fit_transform(X)[:n_series], y[:n_series]
        positions = np.linspace(0, X.shape[1] - 1, length)
        X = np.array([np.interp(positions, range(len(x)), x) for x in X])
        X += rng.normal(0, 0.1, X.shape)
        fits = [
            (SoftDTWKMeans(3, random_state=0).fit, X),
            (SoftDTWBarycenter().fit, X[y == y[0]]),
        ]
        repeats = 2 if length < 1000 else 1
        return [time_each_kernel(*fit, repeats=repeats)[0] for fit in fits]

    print_row(
        "steps, estimator", *KERNELS, "worst", *(f"{kernel}, s" for kernel in KERNELS)
    )
    for length in (100, 200, 400):
        short, long = (
            np.array([time_fits(name, steps) for name in names])
            for steps in (length, 10 * length)
        )
        for k, estimator in enumerate(["k-means", "barycenter"]):
            ratios = long[:, k] / short[:, k]
            print_row(
                f"{length} to {10 * length}, {estimator}",
                *map(compute_geometric_mean, ratios.T),
                ratios.max(),
                *map(compute_geometric_mean, long[:, k].T),
            )


def measure_mini_batches(arguments, n_series=100_000, length=128):
    """100,000 warped, noisy copies of ten random walks, on two threads."""
    rng, times = np.random.default_rng(0), np.linspace(0, 1, length)
    shapes = rng.normal(size=(10, length)).cumsum(axis=1) / 4
    X = rng.normal(scale=0.2, size=(n_series, length))
    for row, power in zip(X, rng.lognormal(0, 0.3, n_series), strict=True):
        row += np.interp(times**power, times, shapes[rng.integers(10)])
    with threadpool_limits(2, "openmp"):
        model = SoftDTWKMeans(10, batch_size=1024, random_state=0)
        seconds, _ = time_call(model.fit, X)
        peak_memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        full = SoftDTWKMeans(10, random_state=0).fit(X[:5000])
    print_row("", "seconds", "peak GiB", "loss ratio")
    print_row(
        "against a full fit of 5,000",
        seconds,
        peak_memory,
        model.score(X[:5000]) / -full.inertia_,
    )


def measure_nearest_centroid(arguments):
    """Test accuracy in %, with gamma chosen on five splits of the training set."""
    published = read_published_results(arguments, "blondel2021_table9*", "sdtw")
    # The paper's cost is half ours, and so are its gammas.
    grid = {"gamma": 2 * np.logspace(-4, 4, 9)}
    splits = ShuffleSplit(5, test_size=1 / 3, random_state=0)
    rows = []
    print_row("set", "searched", "defaults", "published")
    for name in arguments.sets:
        if arguments.published and np.isnan(published[name]):
            continue
        train = load_dataset(arguments, name)
        test = load_dataset(arguments, name, "TEST")
        default = SoftDTWNearestCentroid()
        models = GridSearchCV(default, grid, cv=splits), default
        rows.append(
            [100 * m.fit(*train).score(*test) for m in models] + [published[name]]
        )
        print_row(name, *rows[-1])
    print_row("mean", *np.mean(rows, axis=0))


def print_win_rates(wins):
    print_row("against, gamma", "random", "Euclidean")
    for baseline, rates in zip(
        ("DBA", "subgradient"), 100 * np.mean(wins, axis=0).T, strict=True
    ):
        for gamma, row in zip(GAMMAS, rates, strict=True):
            print_row(f"{baseline}, {gamma}", *row)


def measure_barycenter_wins(arguments):
    """The talk's Table 1: % of sets with a lower hard loss, from the same init."""
    wins = []
    for name in find_complete_datasets(arguments):
        X = sample_one_class(arguments, name, arguments.seed)
        rng = np.random.default_rng(arguments.seed)
        wins.append([])
        for init in (rng.normal(size=X.shape[1:]), X.mean(axis=0)):
            baseline_losses = [
                compute_loss([average(X, init)], X)
                for average in (run_dba, run_subgradient)
            ]
            fits = [
                SoftDTWBarycenter(gamma, init=init, **NO_PENALTIES).fit(X)
                for gamma in GAMMAS
            ]
            wins[-1].append(
                [
                    np.less(compute_loss([f.barycenter_], X), baseline_losses)
                    for f in fits
                ]
            )
    print_win_rates(wins)


def run_dba(X, init):
    return dtw_barycenter_averaging(X, init_barycenter=init.copy())


def run_subgradient(X, init):
    options = {"init_barycenter": init.copy(), "random_state": 0}
    return dtw_barycenter_averaging_subgradient(X, **options)


def run_hard_kmeans(average, X, centers):
    """Run k-means under hard DTW with one of tslearn's averaging methods."""
    centers, labels = centers.copy(), None
    for _ in range(30):
        old_labels, labels = (
            labels,
            pairwise_soft_dtw(X, centers, gamma=0).argmin(axis=1),
        )
        if np.array_equal(old_labels, labels):
            break
        for k in np.unique(labels):
            centers[k] = average(X[labels == k], centers[k])
    return centers


def measure_kmeans_wins(arguments):
    """The talk's Table 2: likewise for k-means, from random series or KMeans."""
    wins = []
    for name in find_complete_datasets(arguments):
        X, y = subsample_dataset(arguments, name)
        k = len(set(y))
        euclidean = TimeSeriesKMeans(k, random_state=0).fit(X).cluster_centers_
        wins.append([])
        for init in (X[:k], euclidean):
            baseline_losses = [
                compute_loss(run_hard_kmeans(average, X, init), X)
                for average in (run_dba, run_subgradient)
            ]
            fits = [
                SoftDTWKMeans(k, gamma=gamma, init=init, **NO_PENALTIES).fit(X)
                for gamma in GAMMAS
            ]
            wins[-1].append(
                [
                    np.less(compute_loss(f.cluster_centers_, X), baseline_losses)
                    for f in fits
                ]
            )
    print_win_rates(wins)


if __name__ == "__main__":
    main(
        __doc__,
        measure_mini_batches,
        measure_barycenter_loss,
        measure_barycenter_speed,
        measure_kasba,
        measure_longer,
        measure_nearest_centroid,
        measure_barycenter_wins,
        measure_kmeans_wins,
    )

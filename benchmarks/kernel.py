"""Time sklearn_tsot.metrics beside aeon, tslearn, pysdtw and dtaidistance."""

import itertools
import warnings
from functools import partial

from harness import (
    INSTRUCTION_SETS,
    compute_geometric_mean,
    load_dataset,
    main,
    measure_best_time,
    print_row,
    read_published_results,
    sample_series,
    time_call,
    time_each_variant,
)

# isort: split
import numpy as np
import pysdtw
import torch
from aeon.distances import soft_dtw_distance, soft_dtw_pairwise_distance
from dtaidistance import dtw, dtw_ndim
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_limits
from tslearn.metrics import SoftDTW, SquaredEuclidean, cdist_soft_dtw

from sklearn_tsot import metrics

LENGTHS = (24, 60, 128, 275, 500, 1000)
CHANNELS = (1, 3, 10)
GAMMAS = (0.001, 0.03, 1.0)

warnings.filterwarnings("ignore", module="aeon")


def compute_aeon_matrix(X, Y, gamma):
    X, Y = (np.ascontiguousarray(Z.transpose(0, 2, 1)) for Z in (X, Y))
    return soft_dtw_pairwise_distance(X, Y, gamma=gamma)


def compute_pysdtw_matrix(X, Y, gamma):
    rows = torch.tensor(X).repeat_interleave(len(Y), dim=0)
    columns = torch.tensor(Y).repeat(len(X), 1, 1)
    values = pysdtw.SoftDTW(gamma=gamma, use_cuda=False)(rows, columns)
    return values.reshape(len(X), len(Y)).numpy()


def compute_tslearn_gradients(X, Y, gamma):
    gradients = []
    for x, y in zip(X, Y, strict=True):
        distances = SquaredEuclidean(x, y)
        recursion = SoftDTW(distances, gamma=gamma)
        recursion.compute()
        gradients.append(distances.jacobian_product(recursion.grad()))
    return np.array(gradients)


def compute_pysdtw_gradients(X, Y, gamma):
    X = torch.tensor(X, requires_grad=True)
    pysdtw.SoftDTW(gamma=gamma, use_cuda=False)(X, torch.tensor(Y)).sum().backward()
    return X.grad.numpy()


def time_peers(peers, X, Y, gamma):
    """Return each peer's result, and the better of two warm times of the fastest."""
    runs = {}
    for peer in peers:
        peer(X[:2], Y[:2], gamma=gamma)
        runs[peer] = time_call(peer, X, Y, gamma=gamma)
    fastest = min(peers, key=lambda peer: runs[peer][0])
    seconds = min(runs[fastest][0], time_call(fastest, X, Y, gamma=gamma)[0])
    return seconds, {peer: result for peer, (_, result) in runs.items()}


def time_values(X, Y, gamma):
    """Return our times and the fastest peer's, once the results agree."""
    matrix = metrics.pairwise_soft_dtw(X, Y, gamma=gamma)
    our_times = time_each_variant(metrics.pairwise_soft_dtw, X, Y, gamma=gamma)
    tolerance = 1e-9 if X.dtype == np.float64 else 1e-4
    peer_time, peer_matrices = time_peers(
        (compute_aeon_matrix, cdist_soft_dtw, compute_pysdtw_matrix), X, Y, gamma
    )
    for peer, result in peer_matrices.items():
        # aeon drops the sign, and pysdtw rounds to float32.
        bound = (1e-4 if peer is compute_pysdtw_matrix else tolerance) * np.abs(
            matrix
        ).max()
        assert_allclose(np.abs(result), np.abs(matrix), rtol=0, atol=bound)
    return our_times, peer_time


def time_gradients(X, Y, gamma):
    _, gradients = metrics.paired_soft_dtw_grad(X, Y, gamma=gamma)
    our_times = time_each_variant(metrics.paired_soft_dtw_grad, X, Y, gamma=gamma)
    peer_time, result = time_peers(
        (compute_tslearn_gradients, compute_pysdtw_gradients), X, Y, gamma
    )
    bound = 1e-5 * np.abs(gradients).max()
    assert_allclose(result[compute_tslearn_gradients], gradients, rtol=0, atol=bound)
    return our_times, peer_time


def time_hard_dtw(X):
    matrix = metrics.pairwise_soft_dtw(X, gamma=0)
    our_times = time_each_variant(metrics.pairwise_soft_dtw, X, gamma=0)
    peer = partial(dtw_ndim.distance_matrix_fast, X)
    if X.shape[2] == 1:
        peer = partial(dtw.distance_matrix_fast, X[..., 0], use_pruning=False)
    peer_time, result = measure_best_time(peer, parallel=False)
    assert_allclose(result**2, matrix, rtol=1e-9, atol=1e-12)
    return our_times, peer_time


def measure_grid(arguments):
    """ns per cell, and speed-up over the fastest peer, on one core."""
    speed_ups = {}

    def record_times(measure, case, n_cells, our_times, peer_time):
        speed_ups.setdefault(measure, []).append(peer_time / our_times)
        per_cell = 1e9 / n_cells
        print_row(
            case,
            measure,
            *our_times * per_cell,
            peer_time * per_cell,
            *peer_time / our_times,
        )

    print_row(
        "steps, channels, gamma", "measure", *INSTRUCTION_SETS, "peer", "speed-ups"
    )
    for length, n_channels in itertools.product(LENGTHS, CHANNELS):
        n_series = max(2, 1800 // length)
        X, Y = (
            sample_series(arguments, n_series**2, length, n_channels, seed)
            for seed in (0, 1)
        )
        n_cells = (n_series * length) ** 2
        for gamma in GAMMAS:
            case = f"{length}, {n_channels}, {gamma}"
            for name in ("float64", "float32"):
                subsets = (Z[:n_series].astype(name) for Z in (X, Y))
                record_times(name, case, n_cells, *time_values(*subsets, gamma))
            record_times("gradient", case, n_cells, *time_gradients(X, Y, gamma))
        X = sample_series(arguments, 3 * n_series, length, n_channels, seed=2)
        n_cells = len(X) * (len(X) - 1) / 2 * length**2
        record_times("hard", f"{length}, {n_channels}, 0", n_cells, *time_hard_dtw(X))

    print_row("\nspeed-up", "on", "mean", "worst")
    for measure, rows in speed_ups.items():
        for name, ratios in zip(INSTRUCTION_SETS, np.transpose(rows), strict=True):
            print_row(measure, name, compute_geometric_mean(ratios), min(ratios))


def measure_trace(arguments):
    """20 by 20 series of Trace at gamma 1: seconds, and speed-up."""
    X = load_dataset(arguments, "Trace")[0][..., None]
    our_times, peer_time = time_values(X[:20], X[20:40], 1.0)
    for name, seconds in zip(INSTRUCTION_SETS, our_times, strict=True):
        print_row(
            f"{name}, fastest peer, speed-up", seconds, peer_time, peer_time / seconds
        )


def measure_one_call(arguments):
    """One pair of 24 steps, with validation: microseconds."""
    x, y = sample_series(arguments, 2, 24, 1, seed=0)[..., 0]

    def call_repeatedly(function):
        for _ in range(1000):
            function(x, y, gamma=1.0)

    for name, function in [("ours", metrics.soft_dtw), ("aeon", soft_dtw_distance)]:
        print_row(
            name, 1000 * measure_best_time(call_repeatedly, function, repeats=20)[0]
        )


def measure_threads(arguments):
    """Speed-up of two threads over one, on 200 series of 128 steps."""
    X = sample_series(arguments, 200, 128, 1, seed=0)
    times = []
    for n_threads in (1, 2):
        with threadpool_limits(n_threads, "openmp"):
            times.append(measure_best_time(metrics.pairwise_soft_dtw, X, repeats=10)[0])
    print_row("pairwise_soft_dtw", times[0] / times[1])


def measure_nearest_neighbor(arguments):
    """Accuracy in % of the nearest neighbor under hard DTW."""
    published_accuracy = read_published_results(arguments, "blondel2021_table6*", "dtw")
    print_row("set", "ours", "published")
    for name in arguments.sets:
        (X, y), (X_test, y_test) = (
            load_dataset(arguments, name),
            load_dataset(arguments, name, "TEST"),
        )
        nearest = metrics.pairwise_soft_dtw(X_test, X, gamma=0).argmin(axis=1)
        print_row(
            name,
            f"{np.mean(y[nearest] == y_test) * 100:.2f}",
            f"{published_accuracy[name]:.2f}",
        )


if __name__ == "__main__":
    main(
        __doc__,
        measure_trace,
        measure_grid,
        measure_one_call,
        measure_threads,
        measure_nearest_neighbor,
    )

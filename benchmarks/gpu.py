"""Time the PyTorch loss on a GPU, beside each CUDA peer that is installed."""

from harness import compute_geometric_mean, main, print_row

# isort: split
import functools
import importlib
import importlib.util
import math
import statistics
import time
import warnings

import torch
from torch_harness import CASES, make_batches, run_step

from sklearn_tsot.torch import SoftDTWLoss, pairwise_soft_dtw

# Series, steps and channels.
SHAPES = [
    *[(32, 128, 1), (32, 128, 80), (256, 128, 13), (256, 128, 768), (32, 256, 3)],
    *[(8, 256, 768), (64, 512, 80), (8, 1024, 256), (256, 1024, 1), (32, 1024, 768)],
    *[(8, 4096, 13), (1, 16384, 1), (1, 16384, 768)],
]
# By module: the loss for a gamma, and the most steps that it takes.
PEERS = {
    "flash_softdtw": (lambda peer, gamma: peer.SoftDTWLoss(gamma), math.inf),
    "ddtw": (
        lambda peer, gamma: peer.SDTW(
            gamma=gamma, normalization="none", backend="cuda_cpp"
        ),
        1024,
    ),
    "softdtw_cuda": (
        lambda peer, gamma: peer.SoftDTW(gamma=gamma, fused=False),
        math.inf,
    ),
    "pysdtw": (lambda peer, gamma: peer.SoftDTW(gamma=gamma, use_cuda=True), math.inf),
}
NAMES = ["ours", *filter(importlib.util.find_spec, PEERS)]
TIMING_SECONDS = 0.2


def make_losses(gamma, n_steps):
    """Return the loss of each of NAMES, or None if the series are too long for it."""
    losses = [SoftDTWLoss(gamma, backend="triton")]
    for name in NAMES[1:]:
        make_loss, max_steps = PEERS[name]
        peer = importlib.import_module(name)
        losses.append(make_loss(peer, gamma) if n_steps <= max_steps else None)
    return losses


def measure_call(function, *inputs):
    """Return the median milliseconds until the GPU is idle again, and the peak MiB."""
    function(*inputs)
    torch.cuda.synchronize()
    torch.cuda.reset_peak_memory_stats()
    times, allocated = [], torch.cuda.memory_allocated()
    while sum(times) < TIMING_SECONDS:
        start = time.perf_counter()
        function(*inputs)
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    peak = torch.cuda.max_memory_allocated() - allocated
    return 1000 * statistics.median(times), peak / 2**20


def measure_speed(arguments):
    """Forward and backward in float32: milliseconds, then MiB beyond the inputs."""
    print_row("shape, gamma", *NAMES, "speed-up", "our MiB", "least peer's")
    speed_ups = {case: [] for case in CASES}
    for shape in SHAPES:
        x, y = make_batches(arguments, shape, "cuda")
        for gamma, in_both in CASES:
            results = [
                measure_call(run_step, loss, x, y, in_both) if loss else (math.inf,) * 2
                for loss in make_losses(gamma, shape[1])
            ]
            times, sizes = zip(*results, strict=True)
            speed_up = min(times[1:], default=math.nan) / times[0]
            speed_ups[gamma, in_both].append(speed_up)
            least_size = min(sizes[1:], default=math.nan)
            print_row(f"{shape}, {gamma}", *times, speed_up, sizes[0], least_size)
    for (gamma, _), ratios in speed_ups.items():
        print_row(
            f"gamma={gamma}: mean, least", compute_geometric_mean(ratios), min(ratios)
        )


def measure_accuracy(arguments):
    """Relative errors against the CPU kernel in float64; the peers are in float32."""
    print_row("shape, gamma", "float64", *NAMES)
    for shape in [
        (32, 128, 1),
        (32, 256, 13),
        (8, 256, 768),
        (8, 1024, 80),
        (2, 4096, 1),
    ]:
        x, y = make_batches(arguments, shape, "cuda")
        for gamma, _ in CASES:
            doubles = x.double(), y.double()
            exact = run_step(SoftDTWLoss(gamma, backend="cpu"), *doubles)
            results = [run_step(SoftDTWLoss(gamma, backend="triton"), *doubles)] + [
                run_step(loss, x, y) if loss else (math.nan,) * 2
                for loss in make_losses(gamma, shape[1])
            ]
            for index, name in enumerate(["value", "gradient"]):
                norm = exact[index].norm()
                errors = [
                    (result[index] - exact[index]).norm() / norm for result in results
                ]
                print_row(f"{shape}, {gamma}, {name}", *map(float, errors))


def measure_pairwise(arguments):
    """The matrix of two sets in float32."""
    compute_matrix = functools.partial(pairwise_soft_dtw, backend="triton")
    print_row("shape of each set", "ms", "cells per ns", "MiB")
    for shape in [(2000, 24, 1), (1000, 128, 1), (300, 512, 3), (300, 128, 80)]:
        milliseconds, size = measure_call(
            compute_matrix, *make_batches(arguments, shape, "cuda")
        )
        print_row(
            shape, milliseconds, (shape[0] * shape[1]) ** 2 / milliseconds / 1e6, size
        )


if __name__ == "__main__":
    # numba warns that the peers' grids are small.
    warnings.filterwarnings("ignore", "Grid size")
    print(torch.cuda.get_device_name(), "with PyTorch", torch.__version__)
    main(__doc__, measure_speed, measure_accuracy, measure_pairwise)

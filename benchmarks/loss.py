"""Time the PyTorch loss, forward and backward in float32, beside pysdtw."""

from harness import (
    INSTRUCTION_SETS,
    main,
    measure_best_time,
    print_row,
    time_each_variant,
)

# isort: split
import pysdtw
from threadpoolctl import threadpool_limits
from torch.testing import assert_close
from torch_harness import CASES, make_batches, run_step

from sklearn_tsot.torch import SoftDTWLoss

# Series, steps and channels.
SHAPES = [(32, 128, 1), (32, 256, 13), (32, 256, 80), (8, 1000, 256), (8, 256, 768)]


def measure_channels(arguments):
    """Milliseconds for pysdtw on one core, and our speed-up over it."""
    print_row(
        "series, steps, channels", "gamma", "gradients", "pysdtw", *INSTRUCTION_SETS
    )
    for shape in SHAPES:
        x, y = make_batches(arguments, shape, "cpu")
        for gamma, in_both in CASES:
            task = x, y, in_both
            peer = pysdtw.SoftDTW(gamma=gamma, use_cuda=False)
            peer_time, (expected, _) = measure_best_time(run_step, peer, *task)
            loss = SoftDTWLoss(gamma)
            assert_close(run_step(loss, *task)[0], expected, rtol=1e-3, atol=0)
            our_times = time_each_variant(run_step, loss, *task, repeats=7)
            gradients = "x and y" if in_both else "x"
            print_row(
                str(shape), gamma, gradients, 1000 * peer_time, *peer_time / our_times
            )


def measure_threads(arguments):
    """Speed-up of two threads over one."""
    for shape in [(256, 128, 1), *SHAPES]:
        task, times = (SoftDTWLoss(0.1), *make_batches(arguments, shape, "cpu")), []
        for n_threads in (1, 2):
            with threadpool_limits(n_threads, "openmp"):
                times.append(measure_best_time(run_step, *task, repeats=10)[0])
        print_row(str(shape), times[0] / times[1])


if __name__ == "__main__":
    main(__doc__, measure_channels, measure_threads)

"""Shared benchmark code: arguments, UCR data sets, timing and result tables.

Import this first: it limits every thread pool that starts later to one thread.
"""

import argparse
import csv
import functools
import os
import time
from pathlib import Path

for pool in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
    os.environ[f"{pool}_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402

from sklearn_tsot._kernels import machine, variants  # noqa: E402

# The two fastest that this processor supports.
INSTRUCTION_SETS = machine.get_instruction_sets()[:-3:-1]

# These parameters give the method of Cuturi and Blondel.
NO_PENALTIES = {"warp_penalty": 0, "time_penalty": 0}
# The data sets on which the estimators' defaults were tuned.
TUNING_DATASETS = {
    *("CBF", "ECG200", "FaceFour", "GunPoint", "ItalyPowerDemand", "Lightning7"),
    *("MedicalImages", "OSULeaf", "PowerCons", "SyntheticControl", "Trace"),
    "TwoLeadECG",
}


def parse_arguments(description, parts):
    """Parse the directory of UCR data sets, and which of `parts` to run."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("ucr", type=Path, help="with NAME/NAME_TRAIN.tsv and _TEST")
    parser.add_argument("--part", choices=parts, action="append", help="default: all")
    parser.add_argument("--sets", nargs="+", help="default: all in the directory")
    parser.add_argument("--published", type=Path, help="directory of published tables")
    parser.add_argument("--seed", type=int, default=7, help="for sampling series")
    arguments = parser.parse_args()
    if not arguments.sets:
        paths = arguments.ucr.glob("*/*_TRAIN.tsv")
        arguments.sets = sorted(path.parent.name for path in paths)
    return arguments


def main(description, *parts):
    """Run the chosen parts, each a function of the arguments.

    A part's name on the command line is its function's, without any "measure_".
    """
    by_name = {part.__name__.removeprefix("measure_"): part for part in parts}
    arguments = parse_arguments(description, by_name)
    for name in arguments.part or by_name:
        print(f"\n{by_name[name].__doc__}\n", flush=True)
        by_name[name](arguments)


read_table = functools.cache(np.loadtxt)


def load_dataset(arguments, name, split="TRAIN"):
    table = read_table(arguments.ucr / name / f"{name}_{split}.tsv")
    return table[:, 1:].copy(), table[:, 0].copy()


def find_complete_datasets(arguments):
    """Return the names of the sets without NaN."""
    return [
        name
        for name in arguments.sets
        if not any(
            np.isnan(load_dataset(arguments, name, s)[0]).any()
            for s in ("TRAIN", "TEST")
        )
    ]


def sample_series(arguments, n_series, length, n_channels, seed):
    """Sample channels from the set nearest in length, resampled and standardized."""
    sets = (load_dataset(arguments, name)[0] for name in arguments.sets)
    complete = [X for X in sets if not np.isnan(X).any()]
    X = min(complete, key=lambda X: abs(X.shape[1] - length))
    rng = np.random.default_rng(seed)
    rows = X[rng.integers(len(X), size=n_series * n_channels)]
    # aeon returns 0 for equal series, so no two may be.
    rows += rng.normal(scale=1e-3 * X.std(), size=rows.shape)
    times = np.linspace(0, X.shape[1] - 1, length)
    rows = np.array([np.interp(times, np.arange(X.shape[1]), row) for row in rows])
    rows = ((rows - X.mean()) / X.std()).reshape(n_series, n_channels, length)
    return np.ascontiguousarray(rows.transpose(0, 2, 1))


def read_published_results(arguments, pattern, column):
    """Return a column of a paper's table by set, or NaN without `--published`."""
    results = dict.fromkeys(arguments.sets, np.nan)
    if arguments.published:
        with next(arguments.published.glob(pattern)).open() as file:
            rows = csv.DictReader(file)
            name = rows.fieldnames[0]
            results |= {row[name]: float(row[column] or "nan") for row in rows}
    return results


def time_call(function, *args, **kwargs):
    start = time.perf_counter()
    result = function(*args, **kwargs)
    return time.perf_counter() - start, result


def measure_best_time(function, *args, repeats=3, **kwargs):
    """Return the minimum time of `repeats` calls, and the last result."""
    runs = [time_call(function, *args, **kwargs) for _ in range(repeats)]
    return min(seconds for seconds, _ in runs), runs[-1][1]


def time_each_variant(function, *args, **kwargs):
    """Return the best time on each instruction set, so that peers run only once."""
    original, times = variants.kernels, []
    for name in INSTRUCTION_SETS:
        variants.kernels = variants.load_kernels(name)
        times.append(measure_best_time(function, *args, **kwargs)[0])
    variants.kernels = original
    return np.array(times)


def compute_geometric_mean(values):
    return float(np.exp(np.nanmean(np.log(values))))


def print_row(*cells):
    """Print a row of a table."""
    texts = [f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells]
    print(f"{texts[0]:<34}", *(f"{text:>11}" for text in texts[1:]), flush=True)

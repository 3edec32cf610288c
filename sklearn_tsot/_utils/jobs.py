"""Distribute independent tasks among joblib's workers."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice, starmap
from typing import TypeVar

from joblib import effective_n_jobs
from sklearn.utils.parallel import Parallel, delayed

from sklearn_tsot._utils.validation import check_parameter, is_integer

Result = TypeVar("Result")


def resolve_n_jobs(n_jobs: int | None) -> int:
    """Return the number of workers that `n_jobs` means on joblib's current backend."""
    valid = n_jobs is None or (is_integer(n_jobs) and n_jobs != 0)
    check_parameter(valid, "n_jobs", "None or a non-zero integer", n_jobs)
    return effective_n_jobs(n_jobs)


def run_jobs(
    function: Callable[..., Result], arguments: Iterable[tuple], n_jobs: int | None
) -> Iterator[Result]:
    """Yield `function(*args)` for each tuple in `arguments`, in order."""
    n_workers, remaining = resolve_n_jobs(n_jobs), iter(arguments)
    if n_workers == 1:
        # Setting up joblib would take longer than a small job.
        yield from starmap(function, remaining)
        return
    # Chunks bound the results in memory on every backend, even one that cannot stream.
    with Parallel(n_jobs=n_jobs) as parallel:
        while chunk := list(islice(remaining, 8 * n_workers)):
            yield from parallel(delayed(function)(*args) for args in chunk)

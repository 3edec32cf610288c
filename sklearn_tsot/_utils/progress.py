"""Progress bars."""

from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np

from sklearn_tsot._utils.validation import check_parameter


class NullProgressBar:
    """A no-op progress bar. Even a disabled tqdm costs as much as a small job."""

    def __init__(self, iterable: Iterable = (), **options: Any):
        self.iterable = iterable

    def __iter__(self) -> Iterator:
        return iter(self.iterable)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        pass

    def update(self, n: int = 1) -> None:
        """Do nothing."""


def make_progress_bar(verbose: bool | int, description: str, **options: Any) -> Any:
    """Return a bar for a terminal or a notebook, hidden unless `verbose`."""
    check_parameter(
        isinstance(verbose, (int, np.integer, np.bool_)),
        "verbose",
        "a boolean or an integer",
        verbose,
    )
    if not verbose:
        return NullProgressBar(**options)
    # Imported lazily, because it warns in a notebook that has no widgets.
    from tqdm import auto

    return auto.tqdm(desc=description, **options)

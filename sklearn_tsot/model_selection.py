"""Cross-validation of forecasters."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator

from sklearn_tsot._utils.typing import IndexArray
from sklearn_tsot._utils.validation import (
    check_integer,
    check_parameter,
    check_same_count,
)
from sklearn_tsot.preprocessing import ForecastIndex

__all__ = ["WindowSplit"]


class WindowSplit(BaseCrossValidator):
    """Split the windows of one or several series in time, without leakage.

    Each test set has the windows of all series in a range of cutoffs. Its training set
    has the windows whose targets end by the first of those cutoffs. The windows of
    `include_latest` are in neither. Read more in the :ref:`user guide <forecasting>`.

    Parameters
    ----------
    index : ForecastIndex
        The result of :func:`~sklearn_tsot.preprocessing.make_windows` with
        ``return_index=True``, for the rows to split.
    n_splits : int, default=5
        The number of splits.
    test_size : int or None, default=None
        The number of distinct cutoffs in each test set. None is the number of all
        cutoffs, divided by ``n_splits + 1``.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_tsot.model_selection import WindowSplit
    >>> from sklearn_tsot.preprocessing import make_windows
    >>> series = [np.arange(30), np.arange(25)]
    >>> X, y, index = make_windows(series, 4, 3, return_index=True)
    >>> for train, test in WindowSplit(index, n_splits=2).split(X):
    ...     print(y[train].max(), y[test].min())
    11.0 12.0
    19.0 20.0
    """

    def __init__(
        self, index: ForecastIndex, n_splits: int = 5, *, test_size: int | None = None
    ):
        self.index = index
        self.n_splits = n_splits
        self.test_size = test_size

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of splits.

        Parameters
        ----------
        X, y, groups : None
            Ignored.

        Returns
        -------
        int
            `n_splits`.
        """
        return check_integer(self.n_splits, "n_splits")

    def split(
        self, X: Any = None, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[IndexArray, IndexArray]]:
        """Generate the rows of each training set and test set.

        Parameters
        ----------
        X : array-like of shape (n_windows, ...), default=None
            The inputs, of which only the number is checked.
        y, groups : None
            Ignored.

        Yields
        ------
        train, test : ndarray
            The indices of the rows.
        """
        index, n_splits = self.index, self.get_n_splits()
        expected = "the result of make_windows(..., return_index=True)"
        check_parameter(
            isinstance(index, ForecastIndex), "index", expected, type(index)
        )
        if X is not None:
            check_same_count("X", len(X), "index", len(index))
        has_target = ~index.is_latest
        cutoffs = np.unique(index.cutoffs[has_target])
        if self.test_size is None:
            test_size = max(len(cutoffs) // (n_splits + 1), 1)
        else:
            test_size = check_integer(self.test_size, "test_size")
        for start in len(cutoffs) - test_size * np.arange(n_splits, 0, -1):
            first, last = cutoffs.take([start, start + test_size - 1], mode="clip")
            train = np.flatnonzero(has_target & (index.times[:, -1] <= first))
            if not len(train):
                raise ValueError(
                    f"With n_splits={n_splits} and {test_size} of {len(cutoffs)} "
                    "cutoffs in each test set, the first training set is empty. "
                    "Decrease n_splits or test_size."
                )
            is_test = has_target & (first <= index.cutoffs) & (index.cutoffs <= last)
            yield train, np.flatnonzero(is_test)

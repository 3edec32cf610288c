"""The flattened inputs of `make_windows`, which record where their past ends."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from sklearn_tsot._utils.typing import IndexArray


class WindowInputs(np.ndarray):
    """An array of flattened windows that records which columns contain the past.

    :class:`~sklearn_tsot.SoftDTWRegressor` takes its `past_columns` from it. A copy or
    a selection of rows keeps them; any other derived array has none.

    Parameters
    ----------
    values : array-like of shape (n_windows, n_inputs)
        The windows. An array is not copied.
    past_columns : ndarray of shape (n_past, n_channels), or None
        The columns that contain the past of the targets, oldest first.

    Attributes
    ----------
    past_columns : ndarray of shape (n_past, n_channels), or None
        The columns that contain the past of the targets.

    Examples
    --------
    >>> from sklearn_tsot.preprocessing import make_windows
    >>> X, y = make_windows(range(9), n_past=2, horizon=1, known_ahead=[0, 1, 1] * 3)
    >>> X.shape, X[:4].past_columns.tolist()
    ((7, 5), [[0], [2]])
    """

    # Pickles store this path.
    __module__ = "sklearn_tsot.preprocessing"
    past_columns: IndexArray | None = None

    def __new__(cls, values: ArrayLike, past_columns: IndexArray | None) -> Self:
        """Wrap `values`."""
        inputs = np.asarray(values).view(cls)
        inputs.past_columns = past_columns
        return inputs

    def __getitem__(self, key: Any) -> Any:
        result = self.view(np.ndarray)[key]
        others = key[1:] if isinstance(key, tuple) else ()
        has_all_columns = all(
            part is ... or (isinstance(part, slice) and part == slice(None))
            for part in others
        )
        if has_all_columns and np.ndim(result) == self.ndim == 2:
            return type(self)(result, self.past_columns)
        return result

    def copy(self, order: Any = "C") -> Self:
        """Return a copy that has the same `past_columns`."""
        return type(self)(np.array(self, order=order), self.past_columns)

    def __array_wrap__(self, array: Any, *_: Any) -> Any:
        return array.view(np.ndarray)[()]

    def __deepcopy__(self, memo: Any) -> Self:
        return self.copy()

    def __reduce__(self) -> tuple:
        return type(self), (self.view(np.ndarray), self.past_columns)

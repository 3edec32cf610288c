"""The series and the times to which the rows of `make_windows` belong."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True, eq=False)
class ForecastIndex:
    """The series and the times of each window, as returned by :func:`make_windows`.

    Select windows from it as from `X`, with a slice, a mask or an array of indices.

    Parameters
    ----------
    ids : pandas.Index of shape (n_windows,)
        The id of each window's series, or its position in a list.
    cutoffs : ndarray of shape (n_windows,)
        The time of the last step of each input. Without times, it is the step's number.
    times : ndarray of shape (n_windows, horizon)
        The time of each step of the targets.
    is_latest : ndarray of bool of shape (n_windows,)
        Which windows `include_latest` added.
    time_name : hashable, default="time"
        The label of the times in :meth:`to_frame`.
    time_zone : str, tzinfo or None, default=None
        The time zone of the series. With one, `cutoffs` and `times` are in UTC.
    channels : tuple or None, default=None
        The names of the channels of the targets.

    Examples
    --------
    >>> from sklearn_tsot.preprocessing import make_windows
    >>> X, y, index = make_windows([[1, 2, 3], [5, 6, 7, 8]], 2, 2, return_index=True)
    >>> index.to_frame(target=y)
       id  cutoff  time  target
    0   1       1     2     7.0
    1   1       1     3     8.0
    """

    # Pickles store this path.
    __module__ = "sklearn_tsot.preprocessing"

    ids: pd.Index
    cutoffs: NDArray
    times: NDArray = field(repr=False)
    is_latest: NDArray[np.bool_] = field(repr=False)
    time_name: Any = "time"
    time_zone: Any = None
    channels: tuple[Any, ...] | None = None

    def __len__(self) -> int:
        return len(self.cutoffs)

    def __getitem__(self, key: Any) -> Self:
        rows = np.atleast_1d(np.arange(len(self))[key])
        return replace(
            self,
            ids=self.ids[rows],
            cutoffs=self.cutoffs[rows],
            times=self.times[rows],
            is_latest=self.is_latest[rows],
        )

    def _localize(self, times: NDArray) -> pd.Index:
        if self.time_zone is None:
            return pd.Index(times)
        return pd.DatetimeIndex(times, tz="UTC").tz_convert(self.time_zone)

    def to_frame(self, **columns: ArrayLike) -> pd.DataFrame:
        """Return a long table, with a row for each step of each window's target.

        Parameters
        ----------
        **columns : array-like of shape (n_windows, horizon[, n_channels])
            Forecasts, bounds or targets. Each channel becomes a column, whose label is
            the keyword, an underscore and the channel's name.

        Returns
        -------
        pandas.DataFrame
            The ids, "cutoff", the times, and then `columns`.
        """
        horizon = self.times.shape[1]
        frame = self.ids.repeat(horizon).to_frame(index=False)
        items: list[tuple[Any, Any]] = [
            ("cutoff", self._localize(self.cutoffs.repeat(horizon))),
            (self.time_name, self._localize(self.times.ravel())),
        ]
        for name, column in columns.items():
            values = np.asarray(column)
            if values.shape[:2] != self.times.shape or values.ndim > 3:
                raise ValueError(
                    f"{name} has shape {values.shape}, but the index has {len(self)} "
                    f"windows of {horizon} steps. Select the same rows from both."
                )
            if values.ndim == 2:
                items.append((name, values.ravel()))
                continue
            channels = self.channels or range(values.shape[2])
            for channel, steps in zip(channels, values.T, strict=True):
                items.append((f"{name}_{channel}", steps.T.ravel()))
        for label, cells in items:
            frame.insert(frame.shape[1], label, cells)
        return frame

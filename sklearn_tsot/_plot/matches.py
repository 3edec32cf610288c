"""Plot the matches of a query in a recording."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sklearn_tsot._input.parsed_input import ParsedInput
from sklearn_tsot._input.series_lists import parse_series
from sklearn_tsot._utils.typing import FloatArray
from sklearn_tsot.search import Matches, find_matches

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class MatchDisplay:
    """A recording, with each match shaded and numbered by rank.

    Create it with :meth:`from_series`.

    Parameters
    ----------
    series : ndarray of shape (n_timestamps,) or (n_timestamps, n_channels)
        The recording.
    matches : Matches
        The result of :func:`~sklearn_tsot.search.find_matches`.
    times : array-like of shape (n_timestamps,), default=None
        The increasing time of each step: numbers, dates or durations. None is its
        index.

    Attributes
    ----------
    spans_ : list of matplotlib.patches.Patch
        The shading of each match.
    ax_ : matplotlib.axes.Axes
        The axes.
    figure_ : matplotlib.figure.Figure
        Their figure.

    Examples
    --------
    >>> from sklearn_tsot.plotting import MatchDisplay
    >>> len(MatchDisplay.from_series([1, 5], [0, 1, 5, 0, 1, 4], n_matches=2).spans_)
    2
    """

    def __init__(
        self, series: FloatArray, matches: Matches, times: ArrayLike | None = None
    ):
        self.series, self.matches, self.times = series, matches, times

    @classmethod
    def from_series(
        cls,
        query: ArrayLike,
        series: ArrayLike,
        *,
        ax: "Axes | None" = None,
        **options: Any,
    ) -> Self:
        """Search a recording, and plot the result against its times, if it has any.

        Parameters
        ----------
        query, series : array-like of shape (n_timestamps[, n_channels])
            The pattern, and the recording to search.
        ax : matplotlib.axes.Axes, default=None
            Where to draw; a new figure by default.
        **options
            Passed to :func:`~sklearn_tsot.search.find_matches`.

        Returns
        -------
        MatchDisplay
            The display.
        """
        parsed_query = parse_series(query, "query")
        parsed_series = parse_series(series, "series").reorder_channels(
            parsed_query.channels, "series", "query"
        )
        matches = find_matches(parsed_query.steps, parsed_series.steps, **options)
        steps = parsed_series.match_ndim(parsed_series.steps)
        return cls(steps, matches, _compute_step_times(parsed_series)).plot(ax=ax)

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw; a new figure by default.

        Returns
        -------
        MatchDisplay
            The display.
        """
        import matplotlib.pyplot as plt

        self.ax_ = ax or plt.subplots(figsize=(10, 2.8), layout="constrained")[1]
        self.figure_, self.spans_ = self.ax_.figure, []
        positions = _set_time_axis(self.ax_, self.times, len(self.series))
        self.ax_.plot(positions, self.series, linewidth=0.8)
        # Each step extends halfway to its neighbors.
        padded = np.pad(positions, 1, mode="reflect", reflect_type="odd")
        edges = (padded[:-1] + padded[1:]) / 2
        label_style: dict[str, Any] = {
            "transform": self.ax_.get_xaxis_transform(),
            "ha": "center",
        }
        for rank, (start, stop, _) in enumerate(zip(*self.matches, strict=True), 1):
            span = self.ax_.axvspan(edges[start], edges[stop], color="C1", alpha=0.25)
            self.spans_.append(span)
            self.ax_.text(edges[[start, stop]].mean(), 1.02, str(rank), **label_style)
        return self


def _compute_step_times(parsed: ParsedInput) -> pd.Index | None:
    """Return the time of each step, interpolated where the input had no row."""
    if (times := parsed.times) is None:
        return None
    has_named_zone = times.zone is not None and times.utc_offsets is None
    values = times.values if has_named_zone else times.to_local_time()
    index = pd.Series(values, parsed.step_indices).reindex(range(len(parsed.steps)))
    index = pd.Index(index.interpolate())
    return index.tz_localize("UTC").tz_convert(times.zone) if has_named_zone else index


def _set_time_axis(ax: "Axes", times: ArrayLike | None, n_steps: int) -> FloatArray:
    """Format the x axis for `times`, and return each step's coordinate on it."""
    from matplotlib import dates

    if times is None:
        ax.set_xlabel("step")
        return np.arange(n_steps, dtype=np.float64)
    index = pd.Index(times)
    if isinstance(index, pd.TimedeltaIndex):
        ax.set_xlabel("time (s)")
        return index.total_seconds().to_numpy()
    ax.set_xlabel("time")
    if not isinstance(index, pd.DatetimeIndex):
        return index.to_numpy(np.float64)
    ax.xaxis_date(index.tz)
    locator = ax.xaxis.get_major_locator()
    ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, index.tz))
    return dates.date2num(index.values)

"""Plot groups of series with their centers."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.pipeline import Pipeline

from sklearn_tsot._dtw.base import wrap_centers
from sklearn_tsot._dtw.series import SeriesSet
from sklearn_tsot._dtw.validation import validate_series
from sklearn_tsot._utils.typing import FloatArray
from sklearn_tsot._utils.validation import check_integer, check_parameter

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PANELS_PER_ROW = 4


class ClusterDisplay:
    """One panel for each cluster or class: its series, and its center in bold.

    Series are stretched to the centers' length. Create it with :meth:`from_estimator`.

    Parameters
    ----------
    members : list of list of ndarray of shape (n_timestamps, n_channels)
        The series of each group.
    centres : ndarray of shape (n_groups, length, n_channels)
        The center of each group.
    names : list of str
        The title of each group.
    channel_names : sequence of str, default=None
        The name of each channel.

    Attributes
    ----------
    axes_ : ndarray of matplotlib.axes.Axes, of shape (n_groups,)
        The panels.
    figure_ : matplotlib.figure.Figure
        Their figure.

    Examples
    --------
    >>> from sklearn_tsot import SoftDTWKMeans
    >>> from sklearn_tsot.plotting import ClusterDisplay
    >>> X = [[0, 3, 0, 0], [0, 0, 3, 0], [0, -3, 0], [0, 0, -3, 0]]
    >>> len(ClusterDisplay.from_estimator(SoftDTWKMeans(2).fit(X), X).axes_)
    2
    """

    def __init__(
        self,
        members: list[list[FloatArray]],
        centres: FloatArray,
        names: list[str],
        channel_names: Sequence[str] | None = None,
    ):
        self.members, self.centres, self.names = members, centres, names
        self.channel_names = channel_names

    @classmethod
    def from_estimator(cls, estimator: Any, X: SeriesSet, **options: Any) -> Self:
        """Plot series under the centers to which a fitted estimator assigns them.

        Parameters
        ----------
        estimator : SoftDTWKMeans or SoftDTWNearestCentroid
            The fitted estimator, or a pipeline that ends in one.
        X : array-like of shape (n_series, n_timestamps[, n_channels]) or list
            The series.
        **options
            `ax`, `channel` and `max_series`, as in :meth:`plot`.

        Returns
        -------
        ClusterDisplay
            The display.
        """
        steps = estimator if isinstance(estimator, Pipeline) else [estimator]
        named_steps = [step for step in steps if hasattr(step, "channel_names_in_")]
        if isinstance(estimator, Pipeline):
            X = estimator[:-1].transform(X) if len(estimator) > 1 else X
            estimator = estimator[-1]
        labels = estimator.predict(X)
        series, _ = validate_series(estimator, X, reset=False)
        if hasattr(estimator, "centroids_"):
            kind, centers, groups = "Class", estimator.centroids_, estimator.classes_
        else:
            kind, centers = "Cluster", estimator.cluster_centers_
            groups = range(len(centers))
        members = [[series[i] for i in np.flatnonzero(labels == k)] for k in groups]
        names = [f"{kind} {group}" for group in groups]
        channel_names = list(named_steps[-1].channel_names_in_) if named_steps else None
        display = cls(members, wrap_centers(centers).to_array(), names, channel_names)
        return display.plot(**options)

    def plot(
        self,
        ax: "Axes | Sequence[Axes] | None" = None,
        *,
        channel: int | str = 0,
        max_series: int = 50,
    ) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib.axes.Axes or array-like of them, default=None
            One axes for each group, or one to divide among them. A new figure by
            default.
        channel : int or str, default=0
            The channel to show, by its position or its name.
        max_series : int, default=50
            The maximum number of series to draw in a panel. A larger group is sampled
            at random, with a fixed seed.

        Returns
        -------
        ClusterDisplay
            The display.
        """
        _, length, n_channels = self.centres.shape
        names = list(self.channel_names or ())
        valid = channel in names or channel in range(n_channels)
        check_parameter(
            valid, "channel", f"below {n_channels}, or one of {names}", channel
        )
        channel = names.index(channel) if isinstance(channel, str) else channel
        check_integer(max_series, "max_series", 0)
        self.axes_ = _make_panels(ax, len(self.centres))
        self.figure_ = self.axes_[0].figure
        for k, panel in enumerate(self.axes_):
            members = self.members[k]
            # The first series are unrepresentative if the input is sorted, as by date.
            indices = np.random.default_rng(0).permutation(len(members))[:max_series]
            for series in (members[index] for index in np.sort(indices)):
                times = np.linspace(0, length - 1, len(series))
                panel.plot(
                    times, series[:, channel], color="0.45", alpha=0.3, linewidth=0.7
                )
            panel.plot(self.centres[k, :, channel], color=f"C{k}", linewidth=2.5)
            panel.set_title(
                f"{self.names[k]}: {len(members)} series",
                fontsize="medium",
                parse_math=False,
            )
        if names:
            self.axes_[0].set_ylabel(names[channel], parse_math=False)
        return self


def _make_panels(ax: Any, n_panels: int) -> np.ndarray:
    import matplotlib.pyplot as plt

    if np.iterable(ax):
        panels = np.array(ax).ravel()
        check_parameter(
            len(panels) == n_panels, "ax", f"one axes or {n_panels}", len(panels)
        )
        return panels
    n_rows = math.ceil(n_panels / PANELS_PER_ROW)
    n_columns = math.ceil(n_panels / n_rows)
    if ax is None:
        size = (3 * n_columns, 2.6 * n_rows)
        grid = plt.figure(figsize=size, layout="constrained").add_gridspec(
            n_rows, n_columns
        )
    else:
        grid = ax.get_subplotspec().subgridspec(n_rows, n_columns)
        ax.remove()
    panels = grid.subplots(sharey=True, squeeze=False).ravel()
    for unused_panel in panels[n_panels:]:
        unused_panel.remove()
    return panels[:n_panels]

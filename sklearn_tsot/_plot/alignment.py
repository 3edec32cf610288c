"""Plot the alignment of two series."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from sklearn_tsot._dtw.params import Metric, check_metric
from sklearn_tsot._dtw.validation import match_channels
from sklearn_tsot._input.series_lists import parse_series
from sklearn_tsot._utils.typing import FloatArray
from sklearn_tsot.barycenter import SoftDTWBarycenter
from sklearn_tsot.metrics import soft_dtw_alignment

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The fraction of the axes that each series occupies.
MARGIN_FRACTION = 0.18


class AlignmentDisplay:
    """An expected alignment, with its two series along the edges.

    Create it with :meth:`from_series` or :meth:`from_estimator`.

    Parameters
    ----------
    x, y : ndarray of shape (n_timestamps,) or (n_timestamps, n_channels)
        The series of the rows, drawn at the left, and of the columns, drawn on top.
    alignment : ndarray of shape (len(x), len(y))
        The probability that a path passes through each cell.

    Attributes
    ----------
    image_ : matplotlib.image.AxesImage
        The alignment.
    ax_ : matplotlib.axes.Axes
        The axes that contain the whole display.
    figure_ : matplotlib.figure.Figure
        Their figure.

    Examples
    --------
    >>> from sklearn_tsot.plotting import AlignmentDisplay
    >>> AlignmentDisplay.from_series([0, 1, 0], [0, 0, 1, 0]).alignment.shape
    (3, 4)
    """

    def __init__(self, x: FloatArray, y: FloatArray, alignment: FloatArray):
        self.x, self.y, self.alignment = x, y, alignment

    @classmethod
    def from_series(
        cls,
        x: ArrayLike,
        y: ArrayLike,
        *,
        gamma: float | str = 1.0,
        warp_penalty: float | str = 0.0,
        time_penalty: float | str = 0.0,
        band: float | None = None,
        max_slope: float | None = None,
        metric: Metric = "sqeuclidean",
        ax: "Axes | None" = None,
        **image_options: Any,
    ) -> Self:
        """Align two series, and plot the result.

        Parameters
        ----------
        x, y : array-like of shape (n_timestamps,) or (n_timestamps, n_channels)
            The series.
        gamma : float or "scale", default=1.0
            Smoothing; 0 shows the best path.
        warp_penalty, time_penalty : float or "scale", default=0.0
            The warping and timing penalties.
        band : int, float or None, default=None
            Sakoe-Chiba radius.
        max_slope : float or None, default=None
            The slope limit of Itakura's parallelogram.
        metric : str or callable, default="sqeuclidean"
            The :ref:`cost of two steps <costs>`.
        ax : matplotlib.axes.Axes, default=None
            Where to draw; a new figure by default.
        **image_options
            Passed to :meth:`~matplotlib.axes.Axes.imshow`.

        Returns
        -------
        AlignmentDisplay
            The display.
        """
        x_parsed = parse_series(x, "x")
        y_parsed = parse_series(y, "y").reorder_channels(x_parsed.channels, "y", "x")
        x, y = x_parsed.match_ndim(x_parsed.steps), y_parsed.match_ndim(y_parsed.steps)
        alignment = soft_dtw_alignment(
            x,
            y,
            gamma=gamma,
            warp_penalty=warp_penalty,
            time_penalty=time_penalty,
            band=band,
            max_slope=max_slope,
            metric=check_metric(metric),
        )
        display = cls(x, y, alignment)
        return display.plot(ax=ax, **image_options)

    @classmethod
    def from_estimator(
        cls,
        estimator: SoftDTWBarycenter,
        x: ArrayLike,
        *,
        ax: "Axes | None" = None,
        **image_options: Any,
    ) -> Self:
        """Plot the alignment of a series to a fitted barycenter, which goes on top.

        Parameters
        ----------
        estimator : SoftDTWBarycenter
            The fitted estimator, whose smoothing, penalties and constraints are used.
        x : array-like of shape (n_timestamps,) or (n_timestamps, n_channels)
            The series.
        ax : matplotlib.axes.Axes, default=None
            Where to draw; a new figure by default.
        **image_options
            Passed to :meth:`~matplotlib.axes.Axes.imshow`.

        Returns
        -------
        AlignmentDisplay
            The display.
        """
        check_is_fitted(estimator, "barycenter_")
        options = {
            "gamma": estimator.gamma_,
            "warp_penalty": estimator.warp_penalty_,
            "time_penalty": estimator.time_penalty_,
            "band": estimator.band,
            "max_slope": estimator.max_slope,
            **image_options,
        }
        parsed = parse_series(x, "x")
        parsed = match_channels(
            estimator, parsed, "x", "channel_names_in_", reset=False
        )
        return cls.from_series(parsed.steps, estimator.barycenter_, ax=ax, **options)

    def plot(self, ax: "Axes | None" = None, **image_options: Any) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw; a new figure by default.
        **image_options
            Passed to :meth:`~matplotlib.axes.Axes.imshow`.

        Returns
        -------
        AlignmentDisplay
            The display.
        """
        import matplotlib.pyplot as plt
        from matplotlib.colors import PowerNorm

        self.ax_ = ax or plt.subplots(figsize=(5, 5), layout="constrained")[1]
        self.figure_ = self.ax_.figure
        image_size = 1 - MARGIN_FRACTION
        image_ax = self.ax_.inset_axes((MARGIN_FRACTION, 0, image_size, image_size))
        left_ax = self.ax_.inset_axes(
            (0, 0, MARGIN_FRACTION - 0.02, image_size), sharey=image_ax
        )
        top_ax = self.ax_.inset_axes(
            (MARGIN_FRACTION, image_size + 0.02, image_size, MARGIN_FRACTION - 0.02),
            sharex=image_ax,
        )
        left_ax.plot(self.x, np.arange(len(self.x)))
        left_ax.invert_xaxis()
        top_ax.plot(self.y)
        for hidden_ax in (self.ax_, left_ax, top_ax):
            hidden_ax.set_axis_off()

        # On a square-root scale, a diffuse alignment with low probabilities is visible.
        defaults: dict[str, Any] = {"cmap": "Blues", "aspect": "auto"}
        if not {"vmin", "vmax"} & image_options.keys():
            defaults["norm"] = PowerNorm(0.5, 0, 1)
        self.image_ = image_ax.imshow(self.alignment, **defaults | image_options)
        image_ax.yaxis.tick_right()
        return self

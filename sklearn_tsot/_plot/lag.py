"""The plot of a fitted LS-OT model's delay."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from sklearn_tsot._input.regression_grid import TimeGrid
from sklearn_tsot._plot.units import build_time_axis, choose_lag_unit, format_date_axis
from sklearn_tsot._utils.typing import FloatArray, IndexArray
from sklearn_tsot._utils.validation import check_integer, check_parameter, is_integer

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

PANEL_WIDTH_RATIOS = (5, 2, 2)
# The standard deviations on each side of a 95% band.
BAND_Z_SCORE = 1.96
# The fraction of the impulse response that may lie outside the axes at each end.
HIDDEN_TAIL_FRACTION = 0.005
# A line breaks at a gap of this many median steps and this fraction of the time span.
MIN_BREAK_STEPS, MIN_BREAK_FRACTION = 5, 0.02
# The default colors repeat after this many runs, so a legend would be ambiguous.
MAX_LEGEND_RUNS = 10


class LagDisplay:
    """Plot of a fit, and of one feature's delay, gain, response and transport plan.

    The upper row shows `y` with the fitted values and the baseline, the step response
    and the residuals. It is drawn only in a new figure. The delay's band is 1.96
    standard deviations on each side. With times, delays are in the units of
    ``summary``, and dates in their own time zone. Each run has its own line. Create a
    display with :meth:`from_estimator`.

    Parameters
    ----------
    times : ndarray of shape (n_samples,)
        The time of each row, in order within each run.
    lags : ndarray of shape (n_samples,)
        The expected lag at each row, in steps.
    grid, distribution : ndarray of shape (n_lags,)
        The integer lags, and the normalized impulse response at each.
    plan : scipy.sparse.csr_array of shape (n_samples, n_samples)
        The transport plan, with a row for each `y` and a column for each row of `X`.
    name : str
        The title.
    lags_std : ndarray of shape (n_samples,), default=None
        The standard deviation of `lags`.
    gains : ndarray of shape (n_samples,), default=None
        The gain at each row.
    fitted_values, residuals, baseline : ndarray of shape (n_samples,), default=None
        The prediction at each row, its error, and its part that the inputs' changes
        do not explain.
    step_response : tuple of three ndarray of shape (n_steps,), default=None
        The response to a unit step, and the limits of its band.
    runs : list of (str, slice), default=None
        The name and the rows of each run, if there are several.
    step : float, default=1.0
        The length of a step in `unit`. Multiply lags by it to draw them on the display.
    unit : str, default="steps"
        The unit in which delays are shown.
    zone : str, default=None
        The time zone in which to show `times`, which are then in UTC.
    time_label, gain_label, response_label : str
        The labels of the time and the gain, and the title of the impulse response.

    Attributes
    ----------
    lines_ : list of matplotlib.lines.Line2D
        The delay over time, for each run.
    axes_ : ndarray of matplotlib.axes.Axes, of shape (3,)
        The panels of the delay, the impulse response and the plan.
    gain_ax_ : matplotlib.axes.Axes or None
        The axes of the gain, below the delay, if there are `gains`.
    fit_axes_ : ndarray of matplotlib.axes.Axes, of shape (3,), or None
        The panels of the fit, the step response and the residuals.
    figure_ : matplotlib.figure.Figure
        Their figure.

    Examples
    --------
    >>> from sklearn_tsot import LSOTRegressor
    >>> from sklearn_tsot.datasets import make_lagged_regression
    >>> from sklearn_tsot.plotting import LagDisplay
    >>> X, y = make_lagged_regression(lag="drift", random_state=0)
    >>> LagDisplay.from_estimator(LSOTRegressor().fit(X, y)).name
    'x0: varying'
    """

    def __init__(
        self,
        times: NDArray,
        lags: FloatArray,
        grid: NDArray,
        distribution: FloatArray,
        plan: csr_array,
        name: str,
        *,
        lags_std: FloatArray | None = None,
        gains: FloatArray | None = None,
        fitted_values: FloatArray | None = None,
        residuals: FloatArray | None = None,
        baseline: FloatArray | None = None,
        step_response: tuple[FloatArray, ...] | None = None,
        runs: list[tuple[str, slice]] | None = None,
        step: float = 1.0,
        unit: str = "steps",
        zone: str | None = None,
        time_label: str = "Time",
        gain_label: str = "Gain",
        response_label: str = "Response",
    ):
        self.times, self.lags, self.plan, self.name = times, lags, plan, name
        self.grid, self.distribution = grid, distribution
        self.lags_std, self.gains = lags_std, gains
        self.fitted_values, self.residuals = fitted_values, residuals
        self.baseline, self.step_response = baseline, step_response
        self.runs = runs or [("", slice(0, len(lags)))]
        self.step, self.unit, self.zone = step, unit, zone
        self.time_label, self.gain_label = time_label, gain_label
        self.response_label = response_label

    @classmethod
    def from_estimator(
        cls, estimator: Any, feature: int | str = 0, **options: Any
    ) -> Self:
        """Plot the delay that an estimator inferred for its training data.

        Parameters
        ----------
        estimator : LSOTRegressor or LSOTCurveRegressor
            The fitted estimator, or a pipeline that ends in one.
        feature : int or str, default=0
            The feature's name, or its position without the columns of time, run and
            speed.
        **options
            `ax`, `plan_rows` and options of the line, as in :meth:`plot`.

        Returns
        -------
        LagDisplay
            The display.
        """
        model = estimator[-1] if isinstance(estimator, Pipeline) else estimator
        check_is_fitted(model, "lags_")
        names = model._get_feature_names()
        valid = feature in (range(len(names)) if is_integer(feature) else names)
        check_parameter(valid, "feature", f"one of {names} or its position", feature)
        j = names.index(feature) if isinstance(feature, str) else feature

        grid, time_name = TimeGrid(**model._time_grid), model._schema["time_name"]
        order, runs = _sort_rows_by_run(model)
        if model.times_ is None:
            counts = [np.arange(rows.stop - rows.start) for _, rows in runs]
            times = np.concatenate(counts)
            time_label = "Row" if len(runs) == 1 else "Row of the run"
        else:
            times, time_label = build_time_axis(grid, time_name, model.times_[order])
        # One unit for all the features, so that they can share a panel.
        median_lag = np.nanmedian(np.abs(model.lags_[order]), axis=0).max()
        unit, step = choose_lag_unit(grid, time_name, median_lag)
        driven = model.account_[j] == "driven"
        fitted_values, baseline = model.fitted_values_[order], model.baseline_[order]
        if np.isnan(fitted_values).all():
            fitted_values = None
        else:
            # It includes the mean effect of the inputs, so that it overlays y.
            baseline += np.nanmean(fitted_values - baseline)
        return cls(
            times,
            model.lags_[order, j],
            model.lag_grid_,
            model.lag_distribution_[j],
            model.plans_[j][order][:, order],
            f"{names[j]}: {model.account_[j]}",
            lags_std=model.lags_std_[order, j],
            gains=model.gains_[order, j],
            fitted_values=fitted_values,
            residuals=model.residuals_[order],
            baseline=baseline,
            step_response=tuple(rows[j] for rows in model.step_response()),
            runs=runs,
            step=step,
            unit=unit,
            zone=grid.zone,
            time_label=time_label,
            gain_label="Gain" if hasattr(model, "coef_") else "Factor",
            response_label="Response at typical speed" if driven else "Response",
        ).plot(**options)

    def plot(
        self,
        ax: "Axes | Sequence[Axes] | None" = None,
        *,
        plan_rows: int = 60,
        **line_options: Any,
    ) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib.axes.Axes or array-like of them, default=None
            Three axes, or one to divide in three. A new figure by default. The first
            gives its lower third to the gain.
        plan_rows : int, default=60
            The number of rows of the plan to show, from the middle of the longest run.
        **line_options
            Passed to :meth:`~matplotlib.axes.Axes.plot` for the delay over time.

        Returns
        -------
        LagDisplay
            The display.
        """
        check_integer(plan_rows, "plan_rows")
        self.fit_axes_ = None
        if ax is None and self.fitted_values is not None:
            self.fit_axes_, ax = _create_two_rows()
        self.axes_ = path, response, plan = _create_panels(ax)
        self.figure_ = path.figure
        self.gain_ax_ = None if self.gains is None else _get_gain_axes(path)
        self.lines_ = self._draw_delay(path, line_options)
        if self.gain_ax_ is not None and self.gains is not None:
            self._draw_gain(self.gain_ax_, self.gains)
        bottom = self.gain_ax_ or path
        bottom.set_xlabel(self.time_label, parse_math=False)
        if self.times.dtype.kind == "M":
            format_date_axis(bottom, self.zone)

        # The impulse response and the plan are common to all runs.
        colors = {str(line.get_color()) for line in self.lines_}
        color = self.lines_[0].get_color() if len(colors) == 1 else "0.35"
        self._draw_response(response, color)
        self._draw_plan(plan, plan_rows, color)
        if self.fit_axes_ is not None:
            self._draw_fit(self.fit_axes_[0], self.fit_axes_[2], color)
            self._draw_step_response(self.fit_axes_[1], color)
        return self

    def _break_at_gaps(
        self, rows: slice, values: FloatArray
    ) -> tuple[NDArray, FloatArray]:
        """Return a run's times and values, with a NaN in each long gap."""
        times = self.times[rows]
        gaps = np.diff(times).astype(np.float64)
        if not len(gaps):
            return times, values[rows]
        is_long = gaps > max(
            MIN_BREAK_STEPS * np.median(gaps), MIN_BREAK_FRACTION * gaps.sum()
        )
        after = np.flatnonzero(is_long) + 1
        return (
            np.insert(times, after, times[after]),
            np.insert(values[rows].astype(np.float64), after, np.nan),
        )

    def _draw_delay(self, ax: "Axes", options: dict[str, Any]) -> list["Line2D"]:
        lines = []
        for _, rows in self.runs:
            times, lags = self._break_at_gaps(rows, self.lags)
            (line,) = ax.plot(times, lags * self.step, **options)
            lines.append(line)
            # A label is for the display as a whole.
            options = {key: value for key, value in options.items() if key != "label"}
            if self.lags_std is not None:
                half_width = BAND_Z_SCORE * self._break_at_gaps(rows, self.lags_std)[1]
                # A band at a jump is wide, but no delay is negative unless allowed.
                low = np.maximum(lags - half_width, min(self.grid[0], 0)) * self.step
                high = (lags + half_width) * self.step
                color = line.get_color()
                ax.fill_between(times, low, high, color=color, alpha=0.25, linewidth=0)
        # Autoscaling would magnify the rounding error of a time-invariant delay.
        median_lag = float(np.nanmedian(self.lags))
        _extend_y_limits(ax, (median_lag - 1) * self.step, (median_lag + 1) * self.step)
        ax.set_title(self.name, parse_math=False)
        ax.set_ylabel(f"Delay in {self.unit}", parse_math=False)
        n_colors = len({str(line.get_color()) for line in lines})
        if 1 < len(lines) == n_colors <= MAX_LEGEND_RUNS:
            _add_run_legend(ax, lines, [name for name, _ in self.runs])
        return lines

    def _draw_fit(self, ax: "Axes", residual_ax: "Axes", color: Any) -> None:
        fitted, residuals = self.fitted_values, self.residuals
        assert fitted is not None
        y = None if residuals is None else fitted + residuals
        curves = [
            (ax, y, {"color": "0.6", "label": "y", "marker": ".", "markersize": 2}),
            (ax, fitted, {"color": color, "label": "fit"}),
            (ax, self.baseline, {"color": "k", "label": "baseline", "linestyle": "--"}),
            (residual_ax, residuals, {"color": color, "marker": ".", "markersize": 2}),
        ]
        for panel, values, style in curves:
            for _, rows in self.runs if values is not None else []:
                panel.plot(
                    *self._break_at_gaps(rows, np.asarray(values)),
                    linewidth=0.8,
                    **style,
                )
                style.pop("label", None)
        ax.legend(frameon=False, ncols=3, loc="upper left", fontsize="small")
        residual_ax.axhline(0, color="0.5", linewidth=0.8)
        residual_ax.locator_params(axis="y", nbins=5)
        for panel, title in ((ax, "Fit"), (residual_ax, "Residuals")):
            panel.set_title(title)
            panel.set_xlabel(self.time_label, parse_math=False)
            if self.times.dtype.kind == "M":
                format_date_axis(panel, self.zone)

    def _draw_step_response(self, ax: "Axes", color: Any) -> None:
        if self.step_response is not None:
            # The last values are repeated up to the end of the impulse response's axis.
            n_steps = max(int(self.axes_[1].get_xlim()[1] / self.step) + 1, 2)
            response, lower, upper = (
                v.take(range(n_steps), mode="clip") for v in self.step_response
            )
            lags = np.arange(n_steps) * self.step
            ax.plot(lags, response, color=color)
            if np.isfinite(lower).all():
                ax.fill_between(
                    lags, lower, upper, color=color, alpha=0.25, linewidth=0
                )
        ax.axhline(0, color="0.5", linewidth=0.8)
        ax.set_xlabel(f"Lag in {self.unit}", parse_math=False)
        ax.set_title("Step response")

    def _draw_gain(self, ax: "Axes", gains: FloatArray) -> None:
        for (_, rows), line in zip(self.runs, self.lines_, strict=True):
            ax.plot(*self._break_at_gaps(rows, gains), color=line.get_color())
        # An axis that includes 0 shows changes of the gain in proportion.
        _extend_y_limits(ax, 0, 1.2 * float(np.nanmedian(gains)))
        ax.set_ylabel(self.gain_label, parse_math=False)

    def _draw_response(self, ax: "Axes", color: Any) -> None:
        edges = np.append(self.grid - 0.5, self.grid[-1] + 0.5) * self.step
        ax.stairs(self.distribution, edges, fill=True, color=color)
        ax.axhline(0, color="0.5", linewidth=0.8)
        cumulative = np.abs(self.distribution).cumsum()
        first, last = self.grid[
            cumulative.searchsorted(
                cumulative[-1] * np.r_[HIDDEN_TAIL_FRACTION, 1 - HIDDEN_TAIL_FRACTION]
            )
        ]
        margin = 2.5 + 0.05 * (last - first)
        ax.set_xlim((first - margin) * self.step, (last + margin) * self.step)
        ax.set_xlabel(f"Lag in {self.unit}", parse_math=False)
        ax.set_ylabel("Weight per step")
        ax.set_title(self.response_label, parse_math=False)

    def _draw_plan(self, ax: "Axes", n_rows: int, color: Any) -> None:
        run = max((rows for _, rows in self.runs), key=lambda r: r.stop - r.start)
        targets, sources = self.plan[run][:, run].nonzero()
        # Counting only matched rows avoids a segment without y.
        matched = np.unique(targets)
        first = max((len(matched) - n_rows) // 2, 0)
        is_shown = np.isin(targets, matched[first : first + n_rows])
        if is_shown.any():
            ends = [targets[is_shown].min(), targets[is_shown].max()]
            ax.plot(ends, ends, ":", color="0.5", label="no lag")
            ax.legend(frameon=False, loc="upper left")
        ax.scatter(targets[is_shown], sources[is_shown], s=8, marker="s", color=color)
        ax.set(xlabel="Row of y", ylabel="Row of X", title="Exact plan")


def _sort_rows_by_run(model: Any) -> tuple[IndexArray, list[tuple[str, slice]]]:
    """Return the non-blank rows sorted by run and time, and each run's slice."""
    n_rows = len(model.lags_)
    times = np.arange(n_rows) if model.times_ is None else model.times_
    codes = np.zeros(n_rows) if model._run_codes is None else model._run_codes
    order = np.lexsort((times, codes))
    order = order[~(np.isnan(times) | np.isnan(codes))[order]]
    labels = {code: label for label, code in model._schema["run_codes"].items()}
    run_codes, starts = np.unique(codes[order], return_index=True)
    stops = [*starts[1:], len(order)]
    return order, [
        (_format_run_label(labels[int(code)]), slice(int(start), int(stop)))
        for code, start, stop in zip(run_codes, starts, stops, strict=True)
    ]


def _format_run_label(label: Any) -> str:
    if isinstance(label, tuple):
        return ", ".join(map(_format_run_label, label))
    # In an array of floats, run 3 has become 3.0.
    return str(label).removesuffix(".0") if isinstance(label, float) else str(label)


def _add_run_legend(ax: "Axes", lines: list["Line2D"], names: list[str]) -> None:
    # Passed as labels, names would be parsed as mathtext, or hidden by a leading "_".
    legend = ax.legend(
        lines, ["run"] * len(lines), fontsize="small", ncols=2, loc="best"
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, parse_math=False)


def _extend_y_limits(ax: "Axes", low: float, high: float) -> None:
    """Include `low` and `high` in the y-axis, and leave autoscaling on."""
    ax.update_datalim([(0, low), (0, high)], updatex=False)
    ax.autoscale_view()


def _create_two_rows() -> np.ndarray:
    import matplotlib.pyplot as plt

    figure = plt.figure(figsize=(11, 6.8), layout="constrained")
    return figure.subplots(2, 3, width_ratios=PANEL_WIDTH_RATIOS)


def _create_panels(ax: Any) -> np.ndarray:
    import matplotlib.pyplot as plt

    if np.iterable(ax):
        panels = np.array(ax).ravel()
        check_parameter(len(panels) == 3, "ax", "one axes or 3", len(panels))
        return panels
    if ax is None:
        ax = plt.subplots(figsize=(11, 3.8), layout="constrained")[1]
    grid = ax.get_subplotspec().subgridspec(1, 3, width_ratios=PANEL_WIDTH_RATIOS)
    ax.remove()
    return grid.subplots()


def _get_gain_axes(ax: "Axes") -> "Axes":
    """Return axes in the lower third of `ax`; one per `ax`, across displays."""
    figure, label = ax.figure, f"gain under {id(ax)}"
    for other in figure.axes:
        if other.get_label() == label:
            return other
    ax.tick_params(labelbottom=False)
    ax.xaxis.get_offset_text().set_visible(False)
    if (cell := ax.get_subplotspec()) is not None:
        grid = cell.subgridspec(2, 1, height_ratios=(2, 1))
        ax.set_subplotspec(grid[0])
        return figure.add_subplot(grid[1], sharex=ax, label=label)
    left, bottom, width, height = ax.get_position().bounds
    ax.set_position((left, bottom + 0.36 * height, width, 0.64 * height))
    return figure.add_axes((left, bottom, width, 0.3 * height), sharex=ax, label=label)

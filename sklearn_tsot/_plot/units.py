"""Axis units and labels that follow the user's times."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from sklearn_tsot._input.regression_grid import TimeGrid
from sklearn_tsot._lsot.summary import format_duration

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TIMEDELTA_CODES = {
    "nanosecond": "ns",
    "microsecond": "us",
    "millisecond": "ms",
    "second": "s",
}
_TIMEDELTA_CODES |= {"minute": "m", "hour": "h", "day": "D", "week": "W"}
_TIMEDELTA_CODES |= {"month": "M", "year": "Y"}


def choose_lag_unit(
    grid: TimeGrid, time_name: str | None, steps: float
) -> tuple[str, float]:
    """Return the unit in which the summary gives `steps`, and one step in that unit."""
    unit = format_duration(grid, steps).split(" ", 1)[1].removesuffix("s")
    if grid.step is None:
        return "steps", 1.0
    if not isinstance(grid.step, np.timedelta64):
        return f"units of {time_name}" if time_name else "time units", grid.step_length
    code = _TIMEDELTA_CODES[unit.removeprefix("business ")]
    step = grid.step_length / float(_get_unit_length(code) / np.timedelta64(1, "s"))
    # Months and years differ in length, but a step is an integer number of them.
    return f"{unit}s", float(round(step)) if code in ("M", "Y") else step


def _get_unit_length(code: str) -> NDArray:
    return np.ones((), f"m8[{code}]").astype("m8[ns]")


def build_time_axis(
    grid: TimeGrid, time_name: str | None, times: NDArray
) -> tuple[NDArray, str]:
    """Return `times` in a dtype that matplotlib can plot, and the axis label."""
    name = time_name or "Time"
    if times.dtype.kind == "m":
        steps = times / grid.step
        unit, step = choose_lag_unit(grid, time_name, float(np.abs(steps).max()))
        return steps * step, f"{name} in {unit}"
    return times, f"{name} ({grid.zone})" if grid.zone else name


def format_date_axis(ax: "Axes", zone: str | None) -> None:
    """Label an axis of UTC datetimes in the local time of `zone`."""
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    locator = AutoDateLocator(tz=zone, minticks=3, maxticks=8)
    ax.xaxis.set_major_locator(locator)
    ax.xaxis.set_major_formatter(ConciseDateFormatter(locator, tz=zone))

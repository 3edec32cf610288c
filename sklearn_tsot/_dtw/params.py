"""The parameters of soft-DTW, and their validation."""

import math
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from sklearn_tsot._utils.validation import (
    check_bool,
    check_parameter,
    is_finite_number,
    is_integer,
)

# Maps two series to their cost matrix.
CostFunction = Callable[[Any, Any], Any]
Metric = str | CostFunction
METRICS = ("sqeuclidean", "cityblock", "cosine")
# The band that stands for the fraction 1.0, which excludes no cell.
FULL_BAND = float(sys.maxsize)


class DTWParams(NamedTuple):
    """The validated parameters of soft-DTW; an infinite band or slope is no limit."""

    gamma: float
    band: float = math.inf
    divergence: bool = False
    warp_penalty: float = 0.0
    time_penalty: float = 0.0
    metric: Metric = "sqeuclidean"
    max_slope: float = math.inf
    open_begin: bool = False
    open_end: bool = False
    # Whether the band's center is rounded to a step. False only in migrated pickles.
    rounds_band: bool = True

    @property
    def has_self_terms(self) -> bool:
        """Whether self terms are subtracted; for hard DTW of a distance, they are 0."""
        return self.divergence and (self.gamma > 0 or not self.is_distance)

    @property
    def is_distance(self) -> bool:
        """Whether costs are known to be symmetric, >= 0, and 0 for equal steps."""
        return self.metric in METRICS

    @property
    def has_open_ends(self) -> bool:
        """Whether a path may start or end at any step of the second series."""
        return self.open_begin or self.open_end

    @property
    def has_penalties(self) -> bool:
        """Whether `warp_penalty` or `time_penalty` is nonzero."""
        return bool(self.warp_penalty or self.time_penalty)

    @property
    def hard(self) -> "DTWParams":
        """Hard DTW with the same constraints and penalties."""
        return self.with_gamma(0.0)

    def with_gamma(self, gamma: float) -> "DTWParams":
        """Return the parameters with another `gamma`, and with divergence=False."""
        # _replace would take 5% of a call on short series.
        return DTWParams(gamma, self.band, False, *self[3:])

    def rescale(self, variance: float) -> "DTWParams":
        """Return the equivalent parameters after multiplying costs by `variance`."""
        return self._replace(
            gamma=self.gamma * variance,
            warp_penalty=self.warp_penalty * variance,
            time_penalty=self.time_penalty * variance,
        )

    def compute_max_penalty(self, x_length: int) -> float:
        """Return an upper bound on the penalties of one cell."""
        # With an open end, time is measured in lengths of y, which may be one step.
        max_time_difference = x_length if self.has_open_ends else 1
        return self.warp_penalty + self.time_penalty * max_time_difference**2


# The values of "scale" in the functions, for data of variance 1.
UNIT_SCALE = DTWParams(1.0, warp_penalty=1.0, time_penalty=1.0)


def check_band(band: Any) -> float:
    """Return a Sakoe-Chiba radius as the kernel takes it; None becomes inf."""
    if band is None:
        return math.inf
    valid = is_finite_number(band) and (0 <= band < 1 or (band >= 1 and band % 1 == 0))
    expected = "None, an integer number of steps >= 0, or a fraction in [0, 1]"
    check_parameter(valid, "band", expected, band)
    return FULL_BAND if band == 1 and not is_integer(band) else float(band)


def check_max_slope(value: Any) -> float:
    """Return the slope limit of Itakura's parallelogram; None becomes inf."""
    if value is None:
        return math.inf
    valid = is_finite_number(value) and value >= 1
    check_parameter(valid, "max_slope", "None or a finite number >= 1", value)
    return float(value)


def check_open_ends(dtw_params: DTWParams) -> None:
    """Raise a ValueError if the open ends conflict with another parameter."""
    if dtw_params.has_open_ends and dtw_params.divergence:
        name = "open_begin" if dtw_params.open_begin else "open_end"
        raise ValueError(
            f"{name}=True requires divergence=False, because the divergence compares "
            "complete series."
        )
    if not (dtw_params.open_begin and dtw_params.open_end):
        return
    for name, is_set, default in [
        ("band", dtw_params.band < FULL_BAND, None),
        ("time_penalty", dtw_params.time_penalty > 0, 0),
        ("max_slope", dtw_params.max_slope < math.inf, None),
    ]:
        if is_set:
            raise ValueError(
                f"open_begin=True with open_end=True requires {name}={default}, "
                f"because {name} is measured from a fixed end."
            )


def check_metric(metric: Any, *, matrices: bool = False) -> Metric:
    """Return a name or a function; "precomputed" is valid only with `matrices`."""
    names = (*METRICS, "precomputed") if matrices else METRICS
    if callable(metric) or (isinstance(metric, str) and metric in names):
        return metric
    reason = ""
    if isinstance(metric, str) and metric == "precomputed":
        reason = " The result needs the series themselves, and not only their costs."
    raise ValueError(
        f"metric must be {', '.join(map(repr, names))} or a function; got {metric!r}."
        f"{reason}"
    )


def check_dtw_params(
    gamma: Any,
    band: Any,
    divergence: Any,
    warp_penalty: Any,
    time_penalty: Any,
    variance: Callable[[], float],
    scale: DTWParams = UNIT_SCALE,
    metric: Metric = "sqeuclidean",
    max_slope: Any = None,
    open_begin: Any = False,
    open_end: Any = False,
) -> DTWParams:
    """Return validated parameters; "scale" means `scale` times `variance()`."""

    def resolve_cost(value: Any, name: str) -> float:
        if type(value) in (float, int) and 0 <= value < 1e308:
            return float(value)
        if isinstance(value, str) and value == "scale":
            return getattr(scale, name) * (variance() or 1.0)
        valid = is_finite_number(value) and value >= 0
        check_parameter(valid, name, "'scale' or a finite number >= 0", value)
        return float(value)

    dtw_params = DTWParams(
        resolve_cost(gamma, "gamma"),
        check_band(band),
        check_bool(divergence, "divergence"),
        resolve_cost(warp_penalty, "warp_penalty"),
        resolve_cost(time_penalty, "time_penalty"),
        metric,
        check_max_slope(max_slope),
        check_bool(open_begin, "open_begin"),
        check_bool(open_end, "open_end"),
    )
    check_open_ends(dtw_params)
    return dtw_params

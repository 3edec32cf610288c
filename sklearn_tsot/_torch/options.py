"""The validated parameters of the PyTorch functions."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from sklearn_tsot._dtw.params import (
    DTWParams,
    check_band,
    check_max_slope,
    check_metric,
    check_open_ends,
)
from sklearn_tsot._utils.validation import check_bool, check_non_negative, check_option

Metric = str | Callable[[Tensor, Tensor], Tensor]
# The user's parameters that an operator receives in one tensor, so that a schedule can
# change them without a new compilation.
NUMERIC_PARAMS = (
    "gamma", "band", "warp_penalty", "time_penalty", "max_slope",
    "open_begin", "open_end",
)  # fmt: skip
# The fields of DTWParams in that tensor.
PACKED_FIELDS = (*NUMERIC_PARAMS, "rounds_band")


class Options(NamedTuple):
    """What to compute, and where."""

    numeric_params: Tensor
    metric: Metric
    divergence: bool
    normalize: bool
    backend: str


def check_options(
    *,
    metric: Any,
    backend: Any,
    divergence: Any = False,
    normalize: Any = False,
    allow_precomputed: bool = True,
    rounds_band: bool = True,
    **parameters: Any,
) -> Options:
    """Return the options for a user's parameters; NUMERIC_PARAMS names the others."""
    divergence = check_bool(divergence, "divergence")
    dtw_params = DTWParams(
        gamma=check_non_negative(parameters["gamma"], "gamma"),
        band=check_band(parameters["band"]),
        divergence=divergence,
        warp_penalty=check_non_negative(parameters["warp_penalty"], "warp_penalty"),
        time_penalty=check_non_negative(parameters["time_penalty"], "time_penalty"),
        max_slope=check_max_slope(parameters["max_slope"]),
        open_begin=check_bool(parameters["open_begin"], "open_begin"),
        open_end=check_bool(parameters["open_end"], "open_end"),
        rounds_band=rounds_band,
    )
    check_open_ends(dtw_params)
    values = [getattr(dtw_params, name) for name in PACKED_FIELDS]
    return Options(
        torch.tensor(values, dtype=torch.float64, device="cpu"),
        check_metric(metric, matrices=allow_precomputed and not divergence),
        divergence,
        check_bool(normalize, "normalize"),
        check_option(backend, "backend", ("auto", "cpu", "triton")),
    )


def unpack_dtw_params(
    numeric_params: Tensor, divergence: bool, metric: str
) -> DTWParams:
    """Return the parameters that an operator's arguments stand for."""
    gamma, band, warp_penalty, time_penalty, max_slope, *flags = numeric_params.tolist()
    return DTWParams(
        gamma, band, divergence, warp_penalty, time_penalty, metric, max_slope,
        *map(bool, flags),
    )  # fmt: skip

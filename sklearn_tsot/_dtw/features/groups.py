"""Groups of references that read a series in the same way.

A group has one dilation, derivative, set of channels and comparison. It reads a signal:
the derivative of a moving average as wide as the dilation, taken every `stride` steps.
One window is centered on each value of the signal, which is padded with zeros.
"""

import math
from typing import Any

import numpy as np

from sklearn_tsot._input.arrays import compute_offsets
from sklearn_tsot._utils.typing import IndexArray

# The kernel fixes these.
WINDOW_LENGTH, GROUP_SIZE, N_SUBSETS = 11, 64, 8

# A window w, less `mean_weight` times its mean, is multiplied by the gain
# (scale_weight * |w|**2 + scale_offset) ** -0.5. Its distance to a reference is then
# energy_weight * |w|**2 + weights . w + offset.
GROUP_DTYPE = np.dtype(
    [
        # The dilation is stride * lag.
        *((name, np.intc) for name in ("derivative", "stride", "lag")),
        # The group's range in the array of channel indices.
        *((name, np.intc) for name in ("first_channel", "n_channels")),
        *((name, np.float32) for name in ("mean_weight", "scale_weight")),
        *((name, np.float32) for name in ("scale_offset", "energy_weight")),
    ]
)
# The mean_weight, scale_weight and energy_weight of each comparison.
COMPARISONS = {
    "standardized": (1, 1, 1),
    "centered": (1, 0, 1),
    "raw": (0, 0, 1),
    "contrast": (1, 0, 0),
}
# Groups take these comparisons and derivatives in turn. The proportions, like the
# constants below, were chosen on the benchmark's tuning sets.
MAIN_TYPES = (
    *(("standardized", 0), ("centered", 1), ("contrast", 0)),
    *(("standardized", 1), ("centered", 0), ("contrast", 1)),
)
GROUP_TYPES = (*MAIN_TYPES, ("raw", 0), ("contrast", 2), *MAIN_TYPES, ("centered", 2))
# The signal is smooth, so this many windows for each dilation's width suffice.
MIN_LAG = 2
MAX_CHANNELS = 6


def plan_groups(
    n_groups: int, length: float, n_channels: int, rng: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the groups without `scale_offset`, their comparisons and channels."""
    types = [GROUP_TYPES[index % len(GROUP_TYPES)] for index in range(n_groups)]
    comparisons, derivatives = map(np.array, zip(*types, strict=True))
    groups = np.zeros(n_groups, GROUP_DTYPE)
    groups["derivative"] = derivatives
    groups["mean_weight"], groups["scale_weight"], groups["energy_weight"] = (
        np.transpose([COMPARISONS[name] for name in comparisons])
    )

    # The dilations of each type are evenly spaced on a logarithmic scale.
    exponents = np.empty(n_groups)
    for group_type in dict.fromkeys(types):
        members = [index for index, other in enumerate(types) if other == group_type]
        exponents[members] = (np.arange(len(members)) + rng.uniform()) / len(members)
    dilations = np.floor(max(1, (length - 1) / (WINDOW_LENGTH - 1)) ** exponents)
    groups["stride"] = np.maximum(dilations // MIN_LAG, 1)
    groups["lag"] = dilations // groups["stride"]

    # The groups read consecutive entries of permutations, so every channel is used.
    sizes = (min(n_channels, MAX_CHANNELS) + 1) ** rng.uniform(size=n_groups)
    groups["n_channels"] = np.maximum(sizes, math.ceil(n_channels / n_groups))
    *groups["first_channel"], total = compute_offsets(groups["n_channels"])
    keys = rng.uniform(size=(math.ceil(total / n_channels), n_channels))
    return groups, comparisons, keys.argsort(axis=1).ravel()[:total].astype(np.intc)


def count_windows(lengths: Any, groups: Any) -> IndexArray:
    """Return the number of windows of series of these `lengths`."""
    filter_widths = (groups["derivative"] + 1) * groups["lag"]
    return np.maximum(lengths // groups["stride"] + 1 - filter_widths, 1)


def locate_windows(indices: Any, lengths: Any, groups: Any) -> tuple[Any, Any]:
    """Return the range of steps that each window spans."""
    half, lags, strides = WINDOW_LENGTH // 2, groups["lag"], groups["stride"]
    starts = (indices - half * lags) * strides
    stops = (indices + (half + groups["derivative"] + 1) * lags) * strides
    return np.maximum(starts, 0), np.minimum(stops, lengths)

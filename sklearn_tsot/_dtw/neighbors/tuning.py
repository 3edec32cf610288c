"""Select the DTW parameters of a k-NN classifier by leave-one-out."""

from typing import Any

import numpy as np
from sklearn.model_selection import ParameterGrid

from sklearn_tsot._utils.typing import IndexArray
from sklearn_tsot._utils.validation import check_parameter, is_auto

# Accuracy is too coarse for model selection, so further neighbors are scored too, with
# geometrically decreasing weights.
N_SCORED_NEIGHBORS, RANK_DECAY = 8, 0.5
UNCONSTRAINED_DTW: dict[str, Any] = {
    "gamma": 0.0,
    "warp_penalty": 0.0,
    "time_penalty": 0.0,
    "band": None,
    "max_slope": None,
}


def _make_default_candidates(variance: float) -> list[dict[str, Any]]:
    """Return candidates that each set one parameter, in order of preference."""
    unit = variance or 1.0
    return [
        *(
            {"warp_penalty": unit * factor}
            for factor in (0.1, 0.3, 0.03, 1, 0.01, 3, 10, 0)
        ),
        *({"band": band} for band in (0.1, 0.03, 0)),
        *({"gamma": unit * gamma} for gamma in (1, 0.1, 10, 100)),
    ]


def make_candidates(param_grid: Any, variance: float) -> list[dict[str, Any]]:
    """Return the complete DTW parameters of each candidate in `param_grid`."""
    if is_auto(param_grid):
        return [
            UNCONSTRAINED_DTW | params for params in _make_default_candidates(variance)
        ]
    grids = param_grid if isinstance(param_grid, list) else [param_grid]
    is_valid = all(
        isinstance(grid, dict) and grid.keys() <= UNCONSTRAINED_DTW.keys()
        for grid in grids
    )
    check_parameter(
        is_valid and bool(grids),
        "param_grid",
        f"'auto' or a grid of {list(UNCONSTRAINED_DTW)}",
        param_grid,
    )
    return [UNCONSTRAINED_DTW | params for params in ParameterGrid(grids)]


def compute_label_agreement(
    labels: IndexArray, neighbor_indices: IndexArray, n_voting: int
) -> float:
    """Return the rank-weighted fraction of neighbors that have their query's label."""
    ranks = np.arange(neighbor_indices.shape[1])
    weights = RANK_DECAY ** np.maximum(ranks - n_voting + 1, 0)
    agreement_by_rank = (labels[neighbor_indices] == labels[:, None]).mean(axis=0)
    return float(np.average(agreement_by_rank, weights=weights))

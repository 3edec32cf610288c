"""Costs that are given as a matrix for each pair.

The kernel takes a matrix as a first series whose steps are its rows, so the gradient in
that series is the alignment. Of the second series, it reads only the length.
"""

import numpy as np

from sklearn_tsot._dtw.batch import Pairs, RaggedBatch
from sklearn_tsot._dtw.params import DTWParams
from sklearn_tsot._utils.typing import FloatArray, IndexArray

# A path that costs this many gammas more has a weight that underflows to 0 in float64.
UNDERFLOW_EXPONENT = 800


def make_matrix_pairs(matrices: RaggedBatch, widths: IndexArray) -> Pairs:
    """Return the pairs for stacked cost matrices, padded to the maximum of `widths`."""
    columns = RaggedBatch(np.zeros((widths.sum(), 1), matrices.dtype), widths)
    return Pairs.from_rowwise(matrices, columns)


def check_cost_matrix(costs: FloatArray, name: str) -> FloatArray:
    """Raise a ValueError if `costs` contains NaN or -inf; +inf forbids a match."""
    if not costs.min() > -np.inf:
        i, j = np.argwhere(~(costs > -np.inf))[0]
        raise ValueError(
            f"{name} contains {costs[i, j]} as the cost of steps {i} and {j}."
        )
    return costs


def replace_infinite_costs(
    pairs: Pairs, dtw_params: DTWParams
) -> tuple[RaggedBatch, float]:
    """Return the matrices with a large finite cost in place of inf, and a threshold.

    A value exceeds the threshold if and only if every path includes an infinite cost.
    """
    X = pairs.X
    is_finite = np.isfinite(X.steps)
    max_abs = float(np.abs(X.steps).max(initial=0, where=is_finite))
    gamma, n_steps = dtw_params.gamma, X.max_length + pairs.Y.max_length
    max_cell_cost = max_abs + dtw_params.compute_max_penalty(X.max_length)
    # The number of paths grows by a factor of less than e**2 per step.
    max_step_cost = max_cell_cost + 2 * gamma
    max_path_cost = max_step_cost * n_steps + UNDERFLOW_EXPONENT * gamma or 1.0
    finite_costs = X.steps.astype(np.float64 if max_path_cost > 1e30 else X.dtype)
    finite_costs[~is_finite] = 4 * max_path_cost
    return X.with_steps(finite_costs), 2 * max_path_cost

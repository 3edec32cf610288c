"""The OT estimator's step under exact plans: the paper's chain rule (section 2)."""

import numpy as np

from sklearn_tsot._lsot.transport import solvers
from sklearn_tsot._lsot.transport.measures import EmpiricalMeasures, add_response_cost
from sklearn_tsot._utils.typing import FloatArray, IndexArray

# An exact plan takes cubic time, so a longer run is split into blocks.
EMD_BLOCK_SIZE = 512


def solve_exact_plans(
    measures: EmpiricalMeasures, params: FloatArray, sources: IndexArray | None = None
) -> IndexArray:
    """Return the source of each point, of shape (n_feature_groups, n_points).

    The feature groups are matched in turn, with the others at their current `sources`.
    """
    identity = np.tile(np.arange(len(measures.y)), (len(measures.feature_groups), 1))
    sources = identity if sources is None else sources.copy()
    for row, columns in zip(sources, measures.feature_groups, strict=True):
        X = gather_sources(measures, sources)
        data, model = measures.compute_partial_responses(params, X, columns)
        for block in measures.iter_blocks(EMD_BLOCK_SIZE):
            input_cost = measures.compute_input_cost(block, columns)
            cost = add_response_cost(input_cost, data[block], model[block])
            cost *= measures.weights[block, None]
            row[block] = block.start + solvers.solve_assignment(cost)
    return sources


def gather_sources(measures: EmpiricalMeasures, sources: IndexArray) -> FloatArray:
    """Return the inputs of the model point that each data point is matched to."""
    X = measures.X.copy()
    for row, columns in zip(sources, measures.feature_groups, strict=True):
        X[:, columns] = measures.X[np.ix_(row, columns)]
    return X


def apply_chain_rule(
    measures: EmpiricalMeasures, params: FloatArray, sources: IndexArray
) -> tuple[FloatArray, FloatArray]:
    """Return the Jacobian, and the right-hand side of the step's normal equations.

    The plan moves (x, f(x)) to (X, Y). To follow it along the y-axis, f must change by
    Y - f(x). To follow it along the x-axis, f(X) must become f(x).
    """
    x, root = gather_sources(measures, sources), np.sqrt(measures.weights)
    y = measures.evaluate(params, x)
    along_y = measures.compute_residuals(params, x)
    # As in section 2.1.1.1, the displacements along x are regressed on y. Otherwise
    # they would narrow a curve at every step, while those along y lower it.
    design = np.column_stack([y - y.mean(), np.ones(len(y))])
    displacements = y - measures.evaluate(params, measures.X)
    line = np.linalg.lstsq(root[:, None] * design, root * displacements, rcond=1e-10)[0]
    jacobian = measures.compute_jacobian(params, x)
    return jacobian, (measures.weights * (along_y + design @ line)) @ jacobian

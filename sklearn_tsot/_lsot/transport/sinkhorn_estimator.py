"""The OT estimator's step under entropic plans: descent on the Sinkhorn divergence.

That is OT(data, model) - OT(data, data) / 2 - OT(model, model) / 2, with entropic OT.
Its gradient has a closed form in the three plans.
"""

import numpy as np

from sklearn_tsot._lsot.transport import solvers
from sklearn_tsot._lsot.transport.measures import EmpiricalMeasures, add_response_cost
from sklearn_tsot._utils.typing import FloatArray, IndexArray

# The paper gives no value. This is 1/20 of the mean cost between standardized measures.
EPSILON = 0.2
# Sinkhorn's iteration converges more slowly on a longer run, so it is split in blocks.
SINKHORN_BLOCK_SIZE = 128


def compute_descent_direction(
    measures: EmpiricalMeasures, params: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the Jacobian, and -1/2 times the gradient of the divergence.

    The gradient is averaged over the feature groups.
    """
    jacobian, directions = measures.compute_jacobian(params, measures.X), []
    for columns in measures.feature_groups:
        isolated = measures.isolate_columns(measures.X, columns)
        partial = measures.compute_jacobian(params, isolated)
        model_term, data_term = _compute_gradient_terms(measures, params, columns)
        directions.append(model_term @ partial + data_term @ (jacobian - partial))
    return jacobian, np.mean(directions, axis=0)


def _compute_gradient_terms(
    measures: EmpiricalMeasures, params: FloatArray, columns: IndexArray
) -> tuple[FloatArray, FloatArray]:
    """Return -1/2 times the derivative in each model y, and 1/2 in each data y."""
    data, model = measures.compute_partial_responses(params, measures.X, columns)
    model_term, data_term = np.zeros((2, len(data)))
    for block in measures.iter_blocks(SINKHORN_BLOCK_SIZE):
        transport = measures.compute_input_cost(block, columns), measures.weights[block]
        cross = _compute_displacements(*transport, data[block], model[block])
        model_term[block] = cross.sum(axis=0) - _compute_bias(*transport, model[block])
        # The data's y depends on the parameters only through the other features.
        if len(columns) < measures.X.shape[1]:
            bias = _compute_bias(*transport, data[block])
            data_term[block] = cross.sum(axis=1) + bias
    return model_term, data_term


def _compute_displacements(
    input_cost: FloatArray, mass: FloatArray, target_y: FloatArray, source_y: FloatArray
) -> FloatArray:
    """Return the entropic plan times the difference in y of each pair."""
    cost = add_response_cost(input_cost, target_y, source_y)
    plan = solvers.solve_entropic_plan(mass, cost, EPSILON)
    return plan * (target_y[:, None] - source_y)


def _compute_bias(
    input_cost: FloatArray, mass: FloatArray, y: FloatArray
) -> FloatArray:
    """Return the gradient term of a measure's transport onto itself."""
    displacements = _compute_displacements(input_cost, mass, y, y)
    return (displacements.sum(axis=0) - displacements.sum(axis=1)) / 2

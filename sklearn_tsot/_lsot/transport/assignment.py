"""The exact transport plan around the posterior lags of a maximum-likelihood fit."""

import numpy as np
from scipy.sparse import csr_array

from sklearn_tsot._input.regression_table import Rows
from sklearn_tsot._lsot.model.likelihood import Likelihood
from sklearn_tsot._lsot.transport import solvers
from sklearn_tsot._utils.typing import FloatArray, IndexArray

# Candidate sources lie within this many standard deviations of a target's mean lag,
# and within MAX_RADIUS steps of it.
RADIUS_IN_STDS = 3
MAX_RADIUS = 12


def assign_sources(fit: Likelihood, window: range) -> IndexArray:
    """Return each target's source row, or -1, in the plan of least total cost.

    A match costs its squared residual over the noise variance, plus its squared
    distance from the target's mean lag over the variance of that lag.
    """
    model, problem, inputs = fit.model, fit.problem, fit.problem.data.inputs
    mean = np.full(len(fit.y), model.impulse_response.lag_mean)
    variance = np.full(len(fit.y), model.impulse_response.lag_std**2)
    if model.lag_hmm and fit.posterior:
        probabilities, hmm_lags = fit.posterior.probabilities, model.lag_hmm.lags
        hmm_mean = probabilities @ hmm_lags
        mean += hmm_mean
        variance += np.maximum(probabilities @ hmm_lags**2 - hmm_mean**2, 0)
    # With one candidate each, a fast-rising lag would exceed a source's capacity.
    radius = min(int(np.ceil(RADIUS_IN_STDS * np.sqrt(variance.mean()))), MAX_RADIUS)
    offsets = np.arange(-radius, radius + 1)
    nearest = np.clip(mean.round(), window[0], window[-1]).astype(np.intp)
    candidates = range(int(nearest.min()) - radius, int(nearest.max()) + radius + 1)
    lattice_inputs, split_response = problem.sample_inputs(candidates)
    rows = inputs.find_nearest_row(lattice_inputs.lattice.times, problem.columns)
    anchor = lattice_inputs.lattice.locate_lag(0) + nearest
    if not radius and np.bincount(rows[anchor] + 1)[1:].max(initial=0) <= 1:
        return rows[anchor]
    signal = split_response.evaluate(model.params)[0] - model.operating_point
    level = model.get_state_path("local_level") / fit.whiten.stationary_dc_gain
    y, weight = fit.y - model.operating_point - level, fit.observations.weight
    # Beyond these limits one term of the cost is below the other's rounding error.
    lam = np.clip(variance / model.noise.marginal_variance, 1e-6, 1e12)

    def build_arcs(block: slice) -> tuple[IndexArray, FloatArray]:
        lags, points = nearest[block, None] + offsets, anchor[block, None] + offsets
        cost = (y[block, None] - fit.gain[block, None] * signal[points]) ** 2
        cost += (lags - mean[block, None]) ** 2 / lam[block, None]
        allowed = (lags >= window[0]) & (lags <= window[-1])
        return np.where(allowed, rows[points], -1), weight[block, None] * cost

    return solvers.solve_sparse_matching(build_arcs, len(y), len(inputs.times))


def build_plan_matrices(rows: Rows, sources: IndexArray) -> list[csr_array]:
    """Convert each feature's source indices to a matrix in the caller's row order."""
    plans = []
    for feature_sources in sources:
        targets = np.flatnonzero(feature_sources >= 0)
        entries = rows.order[targets], rows.order[feature_sources[targets]]
        plans.append(
            csr_array((np.ones(len(targets)), entries), (rows.n_input_rows,) * 2)
        )
    return plans

"""The filter states at the end of the training rows."""

import numpy as np

from sklearn_tsot._lsot.estimation.backfitting import Solution
from sklearn_tsot._lsot.model.fitted_model import FittedModel
from sklearn_tsot._lsot.model.prediction import Query
from sklearn_tsot._lsot.online.filtering import (
    FilterState,
    iter_lagged_inputs,
    marginalize_jitter,
)


def extract_filter_states(
    fitted: FittedModel, solution: Solution
) -> dict[int, FilterState]:
    """Return the state of each run."""
    noise_fit, data = solution.last, solution.data
    observations = noise_fit.observations
    fits = list(solution.fits.values())
    state_sources = [(noise_fit, "run_intercept"), (noise_fit, "local_level")]
    state_sources += [(fit, "gain") for fit in fits]
    run_ends = np.flatnonzero(np.diff(observations.run, append=-1))
    means, variances = np.zeros((2, len(run_ends), len(state_sources)))
    for index, (fit, kind) in enumerate(state_sources):
        if kind in fit.model.states:
            column = list(fit.model.states).index(kind)
            means[:, index] = fit.model.states[kind].path[run_ends]
            variances[:, index] = fit.kalman_filter.filtered_variance[run_ends, column]

    local_variance = noise_fit.model.noise.local_variance
    local_variance = np.broadcast_to(local_variance, len(observations))
    order = max(len(fitted.noise.partial_autocorrelations), 1)
    query = Query(data.inputs, observations.rows, observations.run, observations.steps)
    hmms, states = [fit.model.lag_hmm for fit in fits], {}
    for end, mean, variance in zip(run_ends, means, variances, strict=True):
        last = slice(end + 1 - min(observations.n_consecutive[end] + 1, order), end + 1)
        ((_, lagged),) = iter_lagged_inputs(fitted, data.response, query.take(last))
        posteriors = [
            fit.posterior and fit.posterior.probabilities[last].copy() for fit in fits
        ]
        states[int(observations.run[end])] = FilterState(
            steps=observations.steps[last].copy(),
            y=observations.y[last] - lagged.remainder,
            signals=[*map(marginalize_jitter, hmms, lagged.signals, posteriors)],
            imputation_variance=lagged.imputation_variance,
            lag_distributions=[None if p is None else p[-1] for p in posteriors],
            mean=mean,
            covariance=np.diag(variance),
            noise_variance=float(local_variance[end]),
        )
    return states

"""The treatment of outliers in `y`, and of observations with imputed inputs."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import median_filter

from sklearn_tsot._lsot.estimation.rational import Candidate, LinearProblem
from sklearn_tsot._lsot.model.noise import MIN_VARIANCE
from sklearn_tsot._utils.typing import FloatArray

# Hampel's filter: its width, and its threshold in standard deviations of its output.
# For white noise, the threshold is about 5 standard deviations of the noise.
HAMPEL_WIDTH, HAMPEL_THRESHOLD = 5, 10


def compute_outlier_errors(residual: FloatArray) -> FloatArray:
    """Return the excess of isolated outliers over the running median, and else 0."""
    median = median_filter(residual, HAMPEL_WIDTH, mode="mirror")
    excess = residual - median
    # Outliers are rare. For white noise, this quantile is three times the deviation.
    threshold = HAMPEL_THRESHOLD * max(
        median.std(), np.quantile(np.abs(excess), 0.9) / 3
    )
    return excess * (np.abs(excess) > threshold)


def replace_outliers(problem: LinearProblem, fit: Candidate) -> LinearProblem:
    """Return `problem` with the outliers about `fit` replaced by running medians."""
    residual = fit.residual + problem.y - fit.problem.y
    return replace(problem, y=problem.y - compute_outlier_errors(residual))


def reweight_problem(problem: LinearProblem, fit: Candidate) -> LinearProblem:
    """Downweight the observations for which `fit` reads imputed inputs."""
    _, variances, index = problem.sample_signals(fit.denominator.stop)
    variance: FloatArray = np.zeros(len(index))
    # Beyond the onset, imputation errors overlap, and become autoregressive noise.
    for term in fit.structure.terms:
        weights = fit.compute_weights(term.signal)
        variance += weights @ weights * variances[term.signal, index - term.lags[-1]]
    variance = fit.noise_whitener.filter_variance(variance)
    weight = fit.problem.weight / problem.weight
    noise_variance = weight @ fit.innovations**2 / (weight @ weight) + MIN_VARIANCE
    return replace(problem, weight=problem.weight / (1 + variance / noise_variance))

"""Causal prediction of `y` from the inputs, with the hidden states unknown."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sklearn_tsot._lsot.model.fitted_model import FittedModel, MeanEffect, Predictor
from sklearn_tsot._lsot.model.lattice import FFT_THRESHOLD, Lattice
from sklearn_tsot._lsot.model.response import Response
from sklearn_tsot._lsot.model.transfer_function import find_onset_lag
from sklearn_tsot._lsot.preprocessing.imputation import Inputs
from sklearn_tsot._lsot.preprocessing.kriging import MAX_KRIGING_DISTANCE
from sklearn_tsot._utils.typing import FloatArray, IndexArray

# The size of a chunk's (n_rows, n_lags) matrix, which should fit in the CPU cache.
CHUNK_ENTRIES = 2**17
# The quantiles of an impulse response at whose lags imputation variance is evaluated.
LAG_QUANTILES = (np.arange(8) + 0.5) / 8


class Query(NamedTuple):
    """The rows of `inputs` to predict."""

    inputs: Inputs
    rows: IndexArray
    runs: IndexArray
    steps: (
        FloatArray | None
    )  # None if the times relative to the training rows are unknown

    @property
    def times(self) -> FloatArray:
        """The times of the rows on the scaled time axis."""
        return self.inputs.times[self.rows]

    def take(self, indices: slice | IndexArray) -> "Query":
        """Return a subset of the rows."""
        steps = None if self.steps is None else self.steps[indices]
        return Query(self.inputs, self.rows[indices], self.runs[indices], steps)


def _sample_lagged(
    inputs: Inputs, times: FloatArray, columns: IndexArray, lags: NDArray
) -> tuple[FloatArray, FloatArray]:
    """Return values and imputed fractions of shape (n_columns, n_times, n_lags)."""
    lagged_times = times[:, None] - lags
    cutoff = np.repeat(times - min(lags.min(), 0), len(lags))
    values, imputed = inputs.sample_columns(lagged_times.ravel(), columns, cutoff)
    shape = -1, *lagged_times.shape
    return values.reshape(shape), imputed.reshape(shape)


def _can_convolve(effect: MeanEffect, inputs: Inputs) -> bool:
    """Return whether a long response may share its samples of `inputs` between rows.

    It may not with gaps, since each row imputes those from its own past alone.
    """
    return (
        len(effect.weights) > FFT_THRESHOLD and effect.start >= 0 and inputs.is_complete
    )


class SignalEvaluator:
    """Evaluates the signals of a predictor's feature groups, for a chunk of rows.

    A curve is evaluated in one feature group at a time, with the others at their mean
    over lags. That is exact for a single feature group, and for an additive curve.
    `remainder` is the prediction without any signal.
    """

    def __init__(
        self,
        fitted: FittedModel,
        predictor: Predictor,
        response: Response,
        query: Query,
    ) -> None:
        self.response, self.params = response, predictor.params
        self.inputs, self.times = query.inputs, query.times
        self.center = response.x_scaling.center
        ungrouped = np.ones(len(self.center), dtype=bool)
        self.aligned = np.tile(self.center, (len(self.times), 1))
        for effect in predictor.effects:
            ungrouped[effect.columns] = False
            if not response.additive:
                self.aligned[:, effect.columns] = self.average_inputs(effect)
        for column in np.flatnonzero(ungrouped):
            lags = fitted.default_lags[column : column + 1]
            self.aligned[:, column] = self._sample(np.array([column]), lags)[0, :, 0]
        remainder = at_mean = response.evaluate(self.params, self.aligned)
        if not response.additive:
            for effect in predictor.effects:
                remainder = remainder - at_mean + self._evaluate_without(effect.columns)
        if n_runs := len(predictor.run_intercepts):
            intercepts = np.append(predictor.run_intercepts, 0)
            remainder = remainder + intercepts[np.minimum(query.runs, n_runs)]
        if query.steps is not None:
            remainder = remainder + predictor.baseline.evaluate(query.steps)[0]
        self.remainder = remainder

    def _sample(self, columns: IndexArray, lags: NDArray) -> FloatArray:
        return _sample_lagged(self.inputs, self.times, columns, lags)[0]

    def _evaluate_without(self, columns: IndexArray) -> FloatArray:
        aligned = self.aligned.copy()
        aligned[:, columns] = self.center[columns]
        return self.response.evaluate(self.params, aligned)

    def average_inputs(self, effect: MeanEffect) -> FloatArray:
        """Return the features of `effect`, averaged over its lags."""
        # Centering avoids cancellation in a series with a large offset.
        center, nonzero = self.center[effect.columns], np.flatnonzero(effect.weights)
        values = self._sample(effect.columns, effect.start + nonzero)
        return center + ((values - center[:, None, None]) @ effect.weights[nonzero]).T

    def evaluate_at_lags(self, columns: IndexArray, lags: NDArray) -> FloatArray:
        """Return the signal of the features `columns`, of shape (n_rows, n_lags)."""
        points = self._sample(columns, lags).reshape(len(columns), -1)
        split_response = self.response.split(points, columns, self.aligned)
        return split_response.evaluate(self.params)[0].reshape(len(self.times), -1)

    def average_signal(self, effect: MeanEffect) -> FloatArray:
        """Return the signal of `effect`, averaged over its lags."""
        nonzero = np.flatnonzero(effect.weights)
        if self.response.additive and _can_convolve(effect, self.inputs):
            lattice = Lattice.build(self.times, effect.window)
            cutoff = np.full(len(lattice.times), np.inf)
            points = self.inputs.sample_columns(lattice.times, effect.columns, cutoff)[
                0
            ]
            split_response = self.response.split(points, effect.columns, self.aligned)
            signal = split_response.evaluate(self.params)[0]
            return lattice.filter_at_observations(signal, effect.start, effect.weights)
        signal = self.evaluate_at_lags(effect.columns, effect.start + nonzero)
        return signal @ effect.weights[nonzero]


def iter_chunks(predictor: Predictor, query: Query) -> Iterator[Query]:
    """Split the rows of `query` into chunks of about CHUNK_ENTRIES rows times lags."""
    lag_counts = [
        FFT_THRESHOLD
        if _can_convolve(effect, query.inputs)
        else np.count_nonzero(effect.weights)
        for effect in predictor.effects
    ]
    size = max(CHUNK_ENTRIES // max(lag_counts, default=1), 16)
    return (query.take(slice(i, i + size)) for i in range(0, len(query.rows), size))


def predict_mean(
    fitted: FittedModel, predictor: Predictor, response: Response, query: Query
) -> FloatArray:
    """Return the expectation of `y` over each feature group's lags and gains."""
    predictions = []
    for chunk in iter_chunks(predictor, query):
        evaluator = SignalEvaluator(fitted, predictor, response, chunk)
        effects = (
            effect.operating_point
            + effect.gain * (evaluator.average_signal(effect) - effect.operating_point)
            for effect in predictor.effects
        )
        predictions.append(evaluator.remainder + predictor.constant + sum(effects))
    return np.concatenate(predictions)


def compute_imputation_variance(
    fitted: FittedModel, response: Response, query: Query, is_filtered: bool = False
) -> FloatArray:
    """Return the variance that imputed inputs add to each prediction.

    If `is_filtered`, the inputs before a run count only until the response's onset.
    From then on their error is part of the noise, which the filter tracks.
    """
    inputs, times, (center, scale) = query.inputs, query.times, response.x_scaling
    fractions = np.zeros((len(scale), len(times)))
    ungrouped = np.isnan(inputs.values).any(axis=0) | (fitted.default_lags != 0)
    for effect in fitted.mean_predictor.effects:
        cumulative = np.abs(effect.weights).cumsum()
        lags = effect.start + cumulative.searchsorted(LAG_QUANTILES * cumulative[-1])
        imputed = _sample_lagged(inputs, times, effect.columns, lags)[1]
        if is_filtered:
            elapsed = (times - inputs.run_starts[inputs.find_run(times)])[:, None]
            onset = find_onset_lag(effect.weights, effect.start)
            imputed *= (elapsed >= lags) | (elapsed < onset + MAX_KRIGING_DISTANCE)
        for fraction, column in zip(imputed, effect.columns, strict=True):
            timing_variance = inputs.compute_timing_variance(times, lags, column)
            np.maximum(fraction, timing_variance, out=fraction)
        fractions[effect.columns] = np.sqrt(imputed).mean(axis=2) ** 2
        ungrouped[effect.columns] = False
    for column in np.flatnonzero(ungrouped)[:, None]:
        lags = fitted.default_lags[column]
        fractions[column] = _sample_lagged(inputs, times, column, lags)[1][..., 0]
    if not fractions.any():
        return fractions[0]
    # The squared effect of one standard deviation of each feature. fmin caps it at the
    # variance of y, and replaces NaN where a curve is undefined on one side.
    perturbed = center + np.concatenate([np.diag(scale), -np.diag(scale), [0 * scale]])
    values = response.evaluate(fitted.mean_predictor.params, perturbed)
    squares = np.fmin((values[:-1] - values[-1]) ** 2, 1).reshape(2, -1)
    variance = squares.mean(axis=0) @ fractions
    return np.minimum(variance, fractions.max(axis=0, initial=1))


def average_lagged_inputs(
    fitted: FittedModel, response: Response, query: Query
) -> FloatArray:
    """Return each feature averaged over its lags, of shape (n_rows, n_features)."""
    predictor, averages = fitted.mean_predictor, []
    for chunk in iter_chunks(predictor, query):
        evaluator = SignalEvaluator(fitted, predictor, response, chunk)
        for effect in predictor.effects:
            evaluator.aligned[:, effect.columns] = evaluator.average_inputs(effect)
        averages.append(evaluator.aligned)
    return np.concatenate(averages)

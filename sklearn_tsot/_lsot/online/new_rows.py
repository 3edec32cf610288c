"""Prediction, updating and realignment of rows, given a fitted model's history."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from sklearn_tsot._input.regression_grid import iter_runs
from sklearn_tsot._input.regression_table import Rows
from sklearn_tsot._lsot.model.baseline import Baseline
from sklearn_tsot._lsot.model.fitted_model import FittedModel
from sklearn_tsot._lsot.model.observations import Observations
from sklearn_tsot._lsot.model.prediction import (
    Query,
    average_lagged_inputs,
    compute_imputation_variance,
    predict_mean,
)
from sklearn_tsot._lsot.model.problem import RegressionData
from sklearn_tsot._lsot.model.response import Response
from sklearn_tsot._lsot.model.transfer_function import find_onset_lag
from sklearn_tsot._lsot.online.filtering import (
    FilterState,
    create_prior_state,
    filter_observations,
    get_state_params,
)
from sklearn_tsot._lsot.online.forecasting import forecast_rows
from sklearn_tsot._lsot.online.history import InputHistory, Lookback
from sklearn_tsot._lsot.online.replay import replay_model
from sklearn_tsot._lsot.online.row_recognition import locate_rows
from sklearn_tsot._lsot.preprocessing.imputation import MIN_GAP, TIME_TOLERANCE
from sklearn_tsot._lsot.preprocessing.kriging import MAX_KRIGING_DISTANCE
from sklearn_tsot._lsot.preprocessing.outliers import mask_outliers
from sklearn_tsot._lsot.preprocessing.time_scaling import (
    accumulate_timing_error,
    build_inputs,
    build_record,
)
from sklearn_tsot._lsot.transport.assignment import assign_sources, build_plan_matrices
from sklearn_tsot._utils.typing import FloatArray, IndexArray

# A logger may write the largest float as an error code, whose square would overflow.
MAX_STANDARDIZED_Y = 1e12
N_QUADRATURE_POINTS = 256

# The `InputHistory`, and each run's `FilterState`, as tuples that a pickle can hold.
OnlineState = dict[str, Any]


def pack_online_state(history: InputHistory, states: dict[int, Any]) -> OnlineState:
    """Return the history and each run's filter state as built-in types and arrays."""
    states = {run: tuple(state) for run, state in states.items()}
    return {"history": tuple(history), "filter_states": states}


class NewRows:
    """Rows passed to a fitted model, merged with its stored inputs.

    Rows without times stand alone: they read no stored input and no filter state. Only
    `is_training` tells where they lie on the baseline.
    """

    def __init__(
        self,
        fitted: FittedModel,
        response: Response,
        online_state: OnlineState,
        rows: Rows,
        *,
        append: bool = False,
        is_training: bool = False,
    ) -> None:
        self.fitted, self.response, self.rows = fitted, response, rows
        self.history = InputHistory(*online_state["history"])
        self.filter_states = online_state["filter_states"]
        self.lookback = Lookback(fitted.max_lookback, fitted.speed_exponent)
        record = build_record(rows, fitted.typical_speed, fitted.speed_cutoff)
        inliers = mask_outliers(record.values, fitted.inlier_limits)
        record = record._replace(values=inliers)
        has_steps = rows.times is not None or is_training
        # The baseline at unknown steps, which adds variance and must be re-estimated.
        self.has_unknown_baseline = not has_steps
        self.online_state, runs = online_state, None
        if (prefix := online_state.get("training_prefix")) is not None:
            # Only a model that 0.2.0 pickled without times has this key.
            is_training = np.array_equal(inliers[: len(prefix)], prefix, equal_nan=True)
            record, runs = locate_rows(record, self.history, is_training, append)
            has_steps = is_training or bool(runs) or len(rows.schema.run_codes) > 1
            self.has_unknown_baseline = False
        self.continued_runs = runs
        self.record, indices = self.history.merge_into(
            record, self.lookback, append, runs
        )
        self.inputs = replace(
            build_inputs(self.record, fitted.imputation, *self.lookback),
            timing_error=accumulate_timing_error(self.record, fitted.rate_params),
        )
        steps = record.steps if has_steps else None
        self.query = Query(self.inputs, indices, record.runs, steps)

    def _get_filter_state(self, run: int) -> FilterState | None:
        is_continued = self.continued_runs is None or run in self.continued_runs
        state = self.filter_states.get(run) if is_continued else None
        return None if state is None else FilterState(*state)

    def _check_history(self) -> None:
        """Raise ValueError if no row has a known input at the onset of the response."""
        effects = self.fitted.mean_predictor.effects
        onsets = (find_onset_lag(effect.weights, effect.start) for effect in effects)
        if (lag := min(onsets, default=0)) < 1:
            return
        times, source = np.append(self.inputs.times, -np.inf), self.query.times - lag
        after = self.inputs.times.searchsorted(source)
        distance = np.minimum(times[after] - source, source - times[after - 1])
        if (distance < 1 - TIME_TOLERANCE).any():
            return
        # A short gap is imputed, unless it lies between the stored and the new rows.
        steps, runs = self.record.steps, self.query.runs
        gaps = steps[after] - steps[after - 1]
        is_in_run = (after > 0) & (self.record.runs[after - 1] == runs)
        first_new_row = self.query.rows[runs.searchsorted(runs)]
        last_stored_step = [self.history.get_last_step(run) for run in runs]
        is_between = (after == first_new_row) & (steps[after - 1] >= last_stored_step)
        max_gap = np.where(is_between, MIN_GAP, max(lag, MAX_KRIGING_DISTANCE))
        if (is_in_run & (gaps < max_gap)).any():
            return
        remedy = "Include them in X, or fit a model with times."
        if self.rows.times is not None:
            remedy = "Pass them to update first, or include them in X."
        raise ValueError(
            f"No row of X has its history: y lags the inputs by about {lag} steps, and "
            f"those earlier rows are neither in X nor stored in the model. {remedy}"
        )

    def _count_filtered_rows(self, state: FilterState | None, rows: slice) -> int:
        """Return how many of one run's `rows` are not later than `state`."""
        if state is None or not len(state.steps):
            return 0
        steps = self.record.steps[self.query.rows[rows]]
        return int(steps.searchsorted(state.steps[-1] + TIME_TOLERANCE))

    def predict(self) -> tuple[FloatArray, FloatArray]:
        """Return the mean and the variance of each row's standardized `y`."""
        self._check_history()
        fitted, response = self.fitted, self.response
        mean, variance = np.full((2, len(self.query.rows)), np.nan)
        for run, rows in iter_runs(self.query.runs):
            state = self._get_filter_state(run)
            start = rows.start + self._count_filtered_rows(state, rows)
            if state and start < rows.stop:
                later = slice(start, rows.stop)
                mean[later], variance[later] = forecast_rows(
                    fitted, response, state, self.query.take(later)
                )
        if len(stateless := np.flatnonzero(np.isnan(mean))):
            query, predictor = self.query.take(stateless), fitted.best_predictor
            mean[stateless] = predict_mean(fitted, predictor, response, query)
            imputation_variance = compute_imputation_variance(fitted, response, query)
            variance[stateless] = fitted.prediction_variance + imputation_variance
            if len(intercepts := predictor.run_intercepts):
                is_new_run = ~np.isin(query.runs, np.flatnonzero(intercepts))
                variance[stateless] += is_new_run * get_state_params(fitted)[0, 0]
            if self.has_unknown_baseline:
                n_steps = self.record.steps.max() + 1
                variance += _compute_baseline_variance(predictor.baseline, n_steps)
        return mean, variance

    def advance_online_state(self) -> OnlineState:
        """Return the history and the filter states after these rows."""
        fitted, history, states = self.fitted, self.history, self.filter_states.copy()
        y = fitted.y_scaling.standardize(self.rows.y)
        y, has_new_rows = y.clip(-MAX_STANDARDIZED_Y, MAX_STANDARDIZED_Y), False
        for run, rows in iter_runs(self.query.runs):
            state = self._get_filter_state(run) or create_prior_state(fitted)
            start = rows.start + self._count_filtered_rows(state, rows)
            steps = self.record.steps[self.query.rows[rows]]
            has_new_rows |= start < rows.stop or steps[-1] > history.get_last_step(run)
            observed = start + np.flatnonzero(~np.isnan(y[start : rows.stop]))
            if len(observed):
                states[run] = filter_observations(
                    fitted, self.response, state, self.query.take(observed), y[observed]
                )
            merged_rows = slice(*self.record.runs.searchsorted([run, run + 1]))
            record = self.record.take(merged_rows)
            history = history.append_rows(run, record, steps[0], self.lookback)
        if not has_new_rows:
            raise ValueError(
                "update requires rows after the latest y, but X has none. To use "
                "earlier rows, call fit again."
            )
        return self.online_state | pack_online_state(history, states)

    def has_history(self) -> NDArray[np.bool_]:
        """Return whether each row has inputs at the onset of each response."""
        window, effects = self.fitted.window, self.fitted.mean_predictor.effects
        onsets = [find_onset_lag(effect.weights, effect.start) for effect in effects]
        lags = range(window.start, max([window.start, *onsets]) + 1)
        return self.inputs.has_history(self.query.times, lags)

    def find_sources(self, weights: FloatArray) -> IndexArray:
        """Return the matched row of `inputs`, or -1, for each feature and row."""
        fitted, record, rows = self.fitted, self.record, self.query.rows
        n_rows = len(record.runs)
        y, weight = np.full(n_rows, np.nan), np.zeros(n_rows)
        y[rows] = fitted.y_scaling.standardize(
            np.where(weights > 0, self.rows.y, np.nan)
        )
        weight[rows] = weights
        if self.has_unknown_baseline and len(fitted.mean_predictor.baseline.params):
            y[rows] -= self._estimate_baseline(y[rows])
        observations = Observations.select(record.steps, record.runs, y, weight)
        data = RegressionData.create(self.inputs, observations, self.response)
        sources = np.full((len(fitted.default_lags), n_rows), -1)
        for column, lag in enumerate(fitted.default_lags):
            sources[column, observations.rows] = self.inputs.find_nearest_row(
                data.times - lag, np.array([column])
            )
        for fit in replay_model(fitted, data, self.query.steps is not None):
            entries = np.ix_(fit.problem.columns, observations.rows)
            sources[entries] = assign_sources(fit, fitted.window)
        return sources[:, rows]

    def _estimate_baseline(self, y: FloatArray) -> FloatArray:
        """Return the least-squares trend and seasons of `y`, at the fitted periods."""
        predictor, steps = self.fitted.mean_predictor, self.rows.steps
        baseline = Baseline.create_empty(steps).add_seasons(predictor.baseline.periods)
        baseline = baseline.replace_degree(len(predictor.baseline.trend))
        design = np.column_stack([*baseline.evaluate(steps)[1], np.ones(len(y))])
        residual = y - predict_mean(self.fitted, predictor, self.response, self.query)
        is_known = ~np.isnan(residual)
        params = np.linalg.lstsq(design[is_known], residual[is_known], rcond=None)[0]
        return design @ params

    def realign(self, weights: FloatArray) -> FloatArray:
        """Return the inputs at each row's source, or else their average over lags."""
        averages = average_lagged_inputs(self.fitted, self.response, self.query)
        sources = self.find_sources(weights).T
        values = np.take_along_axis(self.inputs.values, sources, axis=0)
        return np.where(sources >= 0, values, averages)


def _compute_baseline_variance(baseline: Baseline, n_steps: float) -> float:
    """Return the mean square of `baseline` at a step that is unknown.

    The step is uniform over the training rows and a period after them, which is as long
    as they are, or `n_steps` if that is longer. The trend may go on undamped.
    """
    start, span = baseline.center - baseline.half_span, 2 * baseline.half_span
    steps = start + np.linspace(0, span + max(span, n_steps), N_QUADRATURE_POINTS)
    trend = replace(baseline, seasons=baseline.seasons[:0], trend_damping=1.0)
    season_variance = np.sum(baseline.seasons[:, :2] ** 2) / 2
    return float(np.mean(trend.evaluate(steps)[0] ** 2) + season_variance)


def solve_training_plans(
    fitted: FittedModel,
    response: Response,
    online_state: OnlineState,
    rows: Rows,
    weights: FloatArray,
) -> list[csr_array]:
    """Return each feature's exact transport plan on the training `rows`."""
    training = NewRows(fitted, response, online_state, rows, is_training=True)
    return build_plan_matrices(rows, training.find_sources(weights))

"""``debias=True``: preprocessing of the training rows, then the likelihood fit."""

import numpy as np

from sklearn_tsot._lsot.estimation.group_search import GroupSearch
from sklearn_tsot._lsot.estimation.model_selection import finalize_search
from sklearn_tsot._lsot.estimation.partition_search import search_groups
from sklearn_tsot._lsot.estimation.results import build_fitted_model
from sklearn_tsot._lsot.estimation.speed_exponent import TimeScaling, search_with_speed
from sklearn_tsot._lsot.model.fitted_model import FittedModel
from sklearn_tsot._lsot.model.observations import Observations
from sklearn_tsot._lsot.model.prediction import Query, predict_mean
from sklearn_tsot._lsot.model.problem import RegressionData
from sklearn_tsot._lsot.online.history import InputHistory
from sklearn_tsot._lsot.online.new_rows import OnlineState, pack_online_state
from sklearn_tsot._lsot.online.warm_start import extract_filter_states
from sklearn_tsot._lsot.preprocessing.imputation import ImputationParams
from sklearn_tsot._lsot.preprocessing.kriging import MAX_KRIGING_DISTANCE
from sklearn_tsot._lsot.preprocessing.outliers import (
    create_infinite_limits,
    find_inlier_limits,
    mask_outliers,
)
from sklearn_tsot._lsot.preprocessing.time_scaling import (
    InputRecord,
    build_inputs,
    build_record,
    compute_scaled_times,
    estimate_rate_params,
    estimate_speed_scale,
    impute_speed,
)
from sklearn_tsot._lsot.task import TrainingTask
from sklearn_tsot._lsot.window import MIN_DEGREES_OF_FREEDOM
from sklearn_tsot._utils.typing import FloatArray

# Suspected outliers are genuine if `y` shows this fraction of their predicted effect.
MIN_CONFIRMED_FRACTION = 0.1
# A speed counts as unknown from this imputed fraction of its variance.
MAX_IMPUTED_FRACTION = 0.05


class Training:
    """A fit in which the inputs outside `inlier_limits` count as missing."""

    def __init__(self, task: TrainingTask, inlier_limits: FloatArray) -> None:
        rows, weights, window = task.rows, task.weights, task.settings.window
        self.task = task
        typical_speed, cutoff = estimate_speed_scale(rows.speed)
        inliers = mask_outliers(rows.values, inlier_limits)
        self.record = build_record(rows, typical_speed, cutoff)._replace(values=inliers)
        self.max_lookback = max(abs(window[0]), abs(window[-1]))
        times = compute_scaled_times(self.record, self.max_lookback)
        self.imputation = ImputationParams.estimate(times, inliers, times[weights > 0])
        self.response = task.build_response(inliers)
        y = self.response.y_scaling.standardize(np.where(weights > 0, rows.y, np.nan))
        self.observations = Observations.select(rows.steps, rows.runs, y, weights)
        search, scaling = self._search_models()
        self.selection = finalize_search(search)
        self.solution = self.selection.solution
        self.record, speed_unit = self._rescale_speed(scaling)
        fitted = build_fitted_model(self.solution, scaling.exponent, inlier_limits)
        fitted = fitted._replace(
            rate_params=estimate_rate_params(self.record, fitted.speed_exponent),
            typical_speed=typical_speed * speed_unit,
            speed_cutoff=cutoff,
        )
        self.fitted = self._trim_window(fitted)

    @property
    def related_features(self) -> set[int]:
        """The features that belong to a fitted feature group."""
        return {column for columns in self.solution.fits for column in columns}

    def _search_models(self) -> tuple[GroupSearch, TimeScaling]:
        """Run the search. A speed-scaled model omits the rows of unknown speed."""
        task, observations = self.task, self.observations
        options = task.delayed, task.delays, task.settings
        if task.rows.speed is not None:
            self._imputed_speed, imputed = impute_speed(self.record, self.max_lookback)
            known = imputed[observations.rows] < MAX_IMPUTED_FRACTION
            if known.sum() >= MIN_DEGREES_OF_FREEDOM and not known.all():
                self.observations = observations.apply_mask(known)
            if result := search_with_speed(self._build_data, *options):
                return result
        self.observations, unscaled = observations, TimeScaling()
        return search_groups(self._build_data(unscaled), *options), unscaled

    def _rescale_speed(self, scaling: TimeScaling) -> tuple[InputRecord, float]:
        """Return the record in the speed unit that absorbs the factor, and the unit."""
        unit = scaling.factor ** (-1 / scaling.exponent) if scaling.exponent else 1.0
        return self.record._replace(speed=self.record.speed / unit), unit

    def _build_data(self, scaling: TimeScaling) -> RegressionData:
        record, unit = self._rescale_speed(scaling)
        if exponent := scaling.exponent:
            record = record._replace(speed=self._imputed_speed / unit)
        inputs = build_inputs(record, self.imputation, self.max_lookback, exponent)
        return RegressionData.create(inputs, self.observations, self.response)

    def _trim_window(self, fitted: FittedModel) -> FittedModel:
        """Narrow an automatic window to the lags in use, and set `max_lookback`."""
        window, lags = fitted.window, [int(fitted.default_lags.max())]
        for effect in fitted.mean_predictor.effects:
            lags += [effect.window[0], effect.window[-1]]
        for delay in fitted.delay_models:
            if delay.lag_hmm:
                start, weights = delay.impulse_response
                lags.append(delay.lag_hmm.window[-1] + start + len(weights) - 1)
        if self.task.auto_max_lag:
            window = range(window.start, min(max(*lags, window.start), window[-1]) + 1)
        max_lag = max(abs(lag) for lag in [*lags, window[0], window[-1]])
        max_lookback = max_lag + 2 * MAX_KRIGING_DISTANCE
        return fitted._replace(window=window, max_lookback=max_lookback)

    def predict_observations(self, X: FloatArray) -> FloatArray:
        """Return the mean prediction of each observation, with `X` as the inputs."""
        fitted, observations = self.fitted, self.observations
        record, exponent = self.record._replace(values=X), fitted.speed_exponent
        inputs = build_inputs(record, self.imputation, self.max_lookback, exponent)
        query = Query(inputs, observations.rows, observations.run, observations.steps)
        return predict_mean(fitted, fitted.mean_predictor, self.response, query)

    def build_online_state(self) -> OnlineState:
        """Return the history and the filter states after the training rows."""
        fitted, has_times = self.fitted, self.task.rows.times is not None
        history = InputHistory.from_training(self.record, has_times)
        if not has_times:
            return pack_online_state(history, {})
        states = extract_filter_states(fitted, self.solution)
        return pack_online_state(history, states)


def train_model(task: TrainingTask) -> Training:
    """Fit the model, with outliers in the inputs masked unless `y` confirms them."""
    X, settings = task.rows.values, task.settings
    no_limits = create_infinite_limits(X.shape[1])
    limits = no_limits.copy()
    if settings.lam != 0 and len(settings.window) > 1:
        limits[:, task.delayed] = find_inlier_limits(X[:, task.delayed])
    training = Training(task, limits)
    if not np.isfinite(limits).any():
        return training

    related, weight = training.related_features, training.observations.weight
    prediction = training.predict_observations(training.record.values)
    residual = training.observations.y - prediction
    relaxed_limits, untested = limits.copy(), set()
    for side, column in np.argwhere(np.isfinite(limits)):
        if column in related:
            trial_limits = limits.copy()
            trial_limits[side, column] = no_limits[side, column]
            restored = training.predict_observations(mask_outliers(X, trial_limits))
            if not _is_confirmed(restored - prediction, residual, weight):
                continue
        else:
            untested.add(column)
        relaxed_limits[side, column] = no_limits[side, column]
    if np.array_equal(relaxed_limits, limits):
        return training
    # Extreme values of an unrelated feature are kept only if they make it related.
    relaxed = Training(task, relaxed_limits)
    any_confirmed = (relaxed_limits != limits)[:, list(related)].any()
    return relaxed if any_confirmed or relaxed.related_features & untested else training


def _is_confirmed(effect: FloatArray, residual: FloatArray, weight: FloatArray) -> bool:
    """Return whether the regression of `residual` on `effect` has a large slope."""
    max_abs, effect = np.abs(effect).max(), np.nan_to_num(effect)
    effect /= np.abs(effect).max() or 1
    threshold = MIN_CONFIRMED_FRACTION * max_abs * (weight @ effect**2)
    return bool(weight @ (effect * residual) > threshold)

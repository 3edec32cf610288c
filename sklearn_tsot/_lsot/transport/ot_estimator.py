"""``debias=False``: the OT estimator, stored as a `FittedModel` with one fixed lag."""

from typing import NamedTuple

import numpy as np

from sklearn_tsot._input.regression_table import Rows
from sklearn_tsot._lsot.model.baseline import Baseline
from sklearn_tsot._lsot.model.fitted_model import (
    DelayModel,
    FittedModel,
    MeanEffect,
    Predictor,
)
from sklearn_tsot._lsot.model.noise import NoiseModel
from sklearn_tsot._lsot.model.prediction import Query, average_lagged_inputs
from sklearn_tsot._lsot.model.response import Response, Scaling
from sklearn_tsot._lsot.preprocessing.imputation import ImputationParams
from sklearn_tsot._lsot.preprocessing.kriging import MAX_KRIGING_DISTANCE
from sklearn_tsot._lsot.preprocessing.outliers import create_infinite_limits
from sklearn_tsot._lsot.preprocessing.time_scaling import (
    build_record,
    compute_scaled_times,
)
from sklearn_tsot._lsot.task import TrainingTask
from sklearn_tsot._lsot.transport.optimizer import (
    DEFAULT_LAM,
    TransportData,
    TransportParams,
    TransportResult,
    match_rows,
    minimize_transport_cost,
)
from sklearn_tsot._utils.typing import FloatArray


class OTFit(NamedTuple):
    """A fit of the OT estimator."""

    fitted: FittedModel
    transport: TransportParams
    result: TransportResult


def fit_ot_estimator(task: TrainingTask, plan: str) -> OTFit:
    """Fit the response function under "exact" or "sinkhorn" plans."""
    rows, weights, settings = task.rows, task.weights, task.settings
    if rows.speed is not None:
        raise ValueError("speed_column requires debias=True; got debias=False.")
    response, transport = task.build_response(rows.values), _choose_params(task)
    result = minimize_transport_cost(
        _build_data(rows, response.y_scaling, weights),
        transport,
        response,
        response.initial_params,
        response.bounds,
        plan=plan,
        max_iter=settings.max_iter,
        tol=settings.tol,
        callback=settings.callback,
    )

    lag, matching, n_features = transport.lag, result.matching, rows.values.shape[1]
    feature_groups = transport.feature_groups if len(task.delayed) else []
    effects = [MeanEffect(columns, lag, np.ones(1)) for columns in feature_groups]
    times = compute_scaled_times(build_record(rows, 1.0), abs(lag))
    fitted = FittedModel(
        x_scaling=response.x_scaling,
        y_scaling=response.y_scaling,
        imputation=ImputationParams.estimate(times, rows.values),
        inlier_limits=create_infinite_limits(n_features),
        window=range(lag, lag + 1),
        default_lags=np.zeros(n_features, np.intp),
        mean_predictor=Predictor(result.params, effects, Baseline(0.0, 1.0)),
        delay_models=[DelayModel("fixed", (lag, np.ones(1))) for _ in effects],
        noise=NoiseModel(matching.identity_variance),
        prediction_variance=matching.identity_variance,
        noise_variance=matching.variance,
        max_lookback=abs(lag) + 2 * MAX_KRIGING_DISTANCE,
    )
    return OTFit(fitted, transport, result)


def realign_by_transport(
    fitted: FittedModel,
    transport: TransportParams,
    response: Response,
    rows: Rows,
    weights: FloatArray,
    query: Query,
) -> FloatArray:
    """Return the inputs at each row's source, or else at ``transport.lag``."""
    data = _build_data(rows, fitted.y_scaling, weights)
    matching = match_rows(data, transport, response, fitted.mean_predictor.params)
    aligned = average_lagged_inputs(fitted, response, query)
    pairs = zip(transport.feature_groups, matching.sources, strict=True)
    for columns, sources in pairs:
        targets = np.flatnonzero(sources >= 0)
        aligned[np.ix_(targets, columns)] = data.X[np.ix_(sources[targets], columns)]
    return aligned


def _build_data(rows: Rows, y_scaling: Scaling, weights: FloatArray) -> TransportData:
    y = y_scaling.standardize(np.where(weights > 0, rows.y, np.nan))
    return TransportData(rows.steps, rows.runs, rows.values, y, weights)


def _choose_params(task: TrainingTask) -> TransportParams:
    """Translate the estimator's parameters to constraints on the plans."""
    delayed, window, lam = task.delayed, task.settings.window, task.settings.lam
    if not len(delayed):
        return TransportParams([np.arange(task.rows.values.shape[1])], lam=0.0)
    lag = int(np.clip(0, window[0], window[-1]))
    return TransportParams(
        list(delayed[:, None]) if task.delays == "per_feature" else [delayed],
        DEFAULT_LAM if lam is None else lam,
        lag,
        np.inf if task.auto_max_lag else max(window[-1] - lag, lag - window[0]),
    )

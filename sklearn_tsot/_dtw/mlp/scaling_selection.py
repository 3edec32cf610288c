"""Select the seasonal period, and the window scaling that forecasts later rows best."""

import numpy as np

from sklearn_tsot._dtw.forecasts import average_steps, find_mixed_magnitudes
from sklearn_tsot._dtw.mlp.holdout import Holdout
from sklearn_tsot._dtw.mlp.imputation import fit_ppca_loadings, impute_inputs
from sklearn_tsot._dtw.mlp.pca import sample_indices
from sklearn_tsot._dtw.mlp.ridge import fit_ridge
from sklearn_tsot._dtw.mlp.training import Dataset
from sklearn_tsot._dtw.mlp.window_scaling import (
    WindowScaler,
    compute_default_scale,
    compute_difference_scale,
    compute_past_statistics,
    fill_from_other_seasons,
)
from sklearn_tsot._utils.typing import FloatArray, IndexArray

MAX_PERIOD_ROWS, MAX_RIDGE_ROWS = 300, 2000
# The differences at the period must cover this fraction of the past.
MIN_DIFFERENCE_FRACTION = 0.25
# Of periods or phases whose errors are within this fraction, the smallest is selected.
PERIOD_RTOL = 0.05
# The fraction of a column's variation that may remain after division by the size.
MAX_PROPORTIONAL_DEVIATION = 0.5
N_SIZE_GROUPS, N_TIME_BLOCKS, MIN_GROUP_SIZE = 10, 3, 10
# In the logarithm of the error: what the alternative to the default must gain.
MIN_IMPROVEMENT = 0.05


def _find_first_minimum(log_errors: FloatArray) -> int:
    return int(np.argmax(log_errors <= log_errors.min() + PERIOD_RTOL))


def _find_period(past: FloatArray, deviation: FloatArray) -> int:
    """Return the lag of the deepest local minimum of the variogram, or 1.

    The variogram is the logarithm of the mean absolute difference by lag. That of the
    increments is added, since a trend can hide the minimum from that of the values.
    """
    n_past = past.shape[1]
    # One more lag shows whether the longest period is a minimum.
    max_lag = min(int(n_past * (1 - MIN_DIFFERENCE_FRACTION)) + 1, n_past - 2)
    if max_lag < 3:
        return 1
    values = ((past - average_steps(past)) / deviation).astype(np.float32)
    differences = [
        [
            compute_difference_scale(steps, lag, np.ones(1)).mean()
            for lag in range(1, max_lag + 1)
        ]
        for steps in (values, np.diff(values, axis=1))
    ]
    variogram = np.log(differences).mean(axis=0)
    is_dip = variogram < np.maximum.accumulate(variogram) - PERIOD_RTOL
    is_dip &= variogram <= np.r_[variogram[1:], -np.inf]
    if not is_dip.any():
        return 1
    return 1 + _find_first_minimum(np.where(is_dip, variogram, np.inf))


def _fit_season(dataset: Dataset, scaler: WindowScaler) -> WindowScaler:
    """Return `scaler` with the period and the phase of the seasonal naive forecast.

    The phase is nonzero if there is a gap between the past and the horizon.
    """
    assert scaler.default_scale is not None
    dataset = dataset.take(sample_indices(len(dataset.inputs), MAX_PERIOD_ROWS))
    past, series = scaler.get_past(dataset.inputs), dataset.targets.series
    level, _, deviation = compute_past_statistics(past, scaler.default_scale)
    if (period := _find_period(past, deviation)) == 1:
        return scaler._replace(period=1)
    last_season = fill_from_other_seasons(past, period, level)[:, -period:]
    targets = series.pad_to(series.max_length).to_array()[:, :period]
    steps = np.arange(targets.shape[1])
    errors = np.array(
        [
            average_steps(np.abs(targets - last_season[:, (steps + phase) % period]))
            for phase in range(period)
        ]
    )
    log_errors = np.log(errors / deviation + 1e-3).mean(axis=(1, 2, 3))
    phase = int(log_errors.argmin()) if _find_first_minimum(log_errors) else 0
    return scaler._replace(period=period, phase=phase)


def _fit_proportional_columns(inputs: FloatArray, scaler: WindowScaler) -> WindowScaler:
    """Return `scaler` with the other inputs that are proportional to the series' size.

    Dividing such a column, like a shop's visitors beside its sales, by the magnitude of
    the past removes most of the variation of its logarithm.
    """
    assert scaler.default_scale is not None
    inputs = inputs[sample_indices(len(inputs), MAX_RIDGE_ROWS)].astype(np.float64)
    statistics = compute_past_statistics(scaler.get_past(inputs), scaler.default_scale)
    level, magnitude = statistics.level[..., 0], statistics.magnitude[..., 0]
    with np.errstate(divide="ignore"):
        logs = np.where(inputs, np.log(np.abs(inputs)), np.nan)

    def compute_deviations(values: FloatArray) -> FloatArray:
        return average_steps(np.abs(values - average_steps(values[None])[0])[None])[
            0, 0
        ]

    is_proportional = compute_deviations(logs - np.log(magnitude)) < (
        MAX_PROPORTIONAL_DEVIATION * compute_deviations(logs)
    )
    # The least-squares multiple of the level, which is subtracted from the column.
    products = average_steps((inputs * level / magnitude**2)[None])[0, 0]
    factors = products / (np.square(level / magnitude).mean() or 1)
    is_proportional[scaler.past_columns] = False
    return scaler._replace(level_factors=np.where(is_proportional, factors, np.nan))


def _forecast_by_ridge(
    train_set: Dataset, test_inputs: FloatArray, scaler: WindowScaler, horizon: int
) -> FloatArray:
    """Return the forecasts of a ridge regression on the normalized rows."""
    inputs, targets = scaler.normalize(train_set)
    targets = targets._replace(series=targets.series.pad_to(horizon))
    windows = scaler.transform(test_inputs)
    mean = average_steps(inputs[None].astype(np.float64))[0]
    scale = np.sqrt(average_steps(np.square(inputs - mean)[None]))[0]
    scale[scale <= 4 * np.finfo(inputs.dtype).eps * np.abs(mean)] = np.inf
    inputs, test_inputs = (inputs - mean) / scale, (windows.inputs - mean) / scale
    if np.isnan(inputs).any() or np.isnan(test_inputs).any():
        loadings = fit_ppca_loadings(inputs)
        inputs = impute_inputs(inputs, loadings)
        test_inputs = impute_inputs(test_inputs, loadings)
    coef, intercept = fit_ridge(
        inputs, targets, horizon, robust=scaler.method is not None
    )
    outputs = test_inputs @ coef + intercept
    return windows.restore(outputs.reshape(len(outputs), horizon, -1))


def _select_window_scaler(
    dataset: Dataset, holdout: Holdout, candidates: list[WindowScaler]
) -> WindowScaler:
    """Return the candidate under which a ridge regression has the least error.

    The first candidate is no scaling, which is the default for series of one size; the
    criterion is then the squared error in blocks of time. For series of different sizes
    the default is the best scaling, by the absolute error in groups of similar scale.
    The alternative is selected only if it is clearly better in every block or group.
    """
    train_set, test_set = (
        dataset.take(rows[sample_indices(len(rows), MAX_RIDGE_ROWS)])
        for rows in holdout
    )
    horizon = dataset.targets.series.max_length
    series, weights = test_set.targets
    targets = series.pad_to(horizon).to_array()
    scales = candidates[-1].transform(test_set.inputs).scale[:, 0]
    is_mixed = find_mixed_magnitudes(
        dataset.inputs[:, candidates[0].past_columns],
        dataset.targets.series.pad_to(horizon).to_array(),
    ).any()
    order, max_groups, power = np.arange(len(targets)), N_TIME_BLOCKS, 2
    if is_mixed:
        order, max_groups, power = (
            np.log(scales).mean(axis=1).argsort(),
            N_SIZE_GROUPS,
            1,
        )
    n_groups = min(max(len(targets) // MIN_GROUP_SIZE, 1), max_groups)
    groups = np.array_split(order, n_groups)

    def compute_log_errors(scaler: WindowScaler) -> FloatArray:
        forecasts = _forecast_by_ridge(train_set, test_set.inputs, scaler, horizon)
        errors = average_steps(np.abs(forecasts - targets) ** power)[:, 0]
        # Errors that are negligible beside the scale are equal.
        errors += (1e-3 * scales) ** power
        return np.array(
            [np.log(weights[rows] @ errors[rows]).mean() / power for rows in groups]
        )

    log_errors = np.array([compute_log_errors(scaler) for scaler in candidates[1:]])
    best = int(log_errors.mean(axis=1).argmin())
    improvements = compute_log_errors(candidates[0]) - log_errors[best]
    if is_mixed:
        use_scaling = improvements.max() > -MIN_IMPROVEMENT
    else:
        use_scaling = improvements.min() > MIN_IMPROVEMENT
    return candidates[1 + best if use_scaling else 0]


def fit_window_scaler(
    dataset: Dataset,
    holdout: Holdout | None,
    past_columns: IndexArray | None,
    method: str | None,
    *,
    allow_seasonal: bool,
) -> WindowScaler:
    """Return the scaler for `method`; "auto" requires a `holdout`, or else is None."""
    scaler = WindowScaler(past_columns=past_columns)
    if past_columns is None:
        return scaler
    default_scale = compute_default_scale(scaler.get_past(dataset.inputs))
    train_set = dataset.take(holdout.train_rows) if holdout else dataset
    scaler = _fit_season(train_set, scaler._replace(default_scale=default_scale))
    scaler = _fit_proportional_columns(dataset.inputs, scaler)
    if method != "auto":
        return scaler._replace(method=method)
    if holdout is None:
        return scaler
    methods = [None, "level", "seasonal"] if allow_seasonal else [None, "level"]
    candidates = [scaler._replace(method=name) for name in methods]
    return _select_window_scaler(dataset, holdout, candidates)

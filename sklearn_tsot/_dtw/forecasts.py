"""Evaluate forecasts against their target series."""

import math
from typing import Any, NamedTuple

import numpy as np

from sklearn_tsot._dtw.alignment import find_best_paths
from sklearn_tsot._dtw.barycenter.initialization import Initialization
from sklearn_tsot._dtw.barycenter.multiresolution import Resolution
from sklearn_tsot._dtw.barycenter.solver import solve_barycenter
from sklearn_tsot._dtw.batch import Pairs, RaggedBatch
from sklearn_tsot._dtw.comparison import UserParams
from sklearn_tsot._dtw.divergence import compute_pair_values
from sklearn_tsot._dtw.params import DTWParams
from sklearn_tsot._dtw.series import check_same_channels
from sklearn_tsot._dtw.targets import convert_targets, read_targets
from sklearn_tsot._dtw.weighted_batch import WeightedBatch
from sklearn_tsot._utils.typing import FloatArray, IndexArray
from sklearn_tsot._utils.validation import check_same_count, check_sample_weight

# Series differ in size only if the rows' magnitudes span more than this ratio.
MAX_MAGNITUDE_RATIO = 4
# Between the logarithms of the magnitudes of the past and of the target. Single series
# of river flow reach 0.91.
MIN_CORRELATION = 0.95


class ForecastComparison(NamedTuple):
    """Weighted targets, their forecasts, and the hard DTW that compares them."""

    targets: WeightedBatch
    forecasts: RaggedBatch
    dtw_params: DTWParams
    row_mask: np.ndarray  # selects the rows with a target from the input


def prepare_targets(
    targets: RaggedBatch, horizons: IndexArray | int, dtw_params: DTWParams
) -> RaggedBatch:
    """Pad the targets to `horizons` if there is a time penalty.

    Targets then share the time axis of the forecasts, so the end of a short one is
    unknown. Otherwise the whole forecast is aligned to it.
    """
    return targets.pad_to(horizons) if dtw_params.time_penalty else targets


def compare_forecasts(
    y_true: Any,
    y_pred: Any,
    sample_weight: Any,
    user_params: UserParams,
    channel_names: Any = None,
) -> ForecastComparison:
    """Validate targets and forecasts, and drop the rows whose target is all NaN.

    `channel_names` names the channels of a `y_pred` that is an unlabeled array.
    """
    parsed_pred = read_targets(y_pred, "y_pred")
    forecasts, pred_mask, _ = convert_targets(parsed_pred, "y_pred")
    parsed_true = read_targets(y_true, "y_true", len(pred_mask))
    parsed_true = parsed_true.reorder_channels(
        parsed_pred.channels if channel_names is None else channel_names,
        "y_true",
        "the forecast",
    )
    targets, true_mask, _ = convert_targets(parsed_true, "y_true")
    check_same_channels("y_pred", forecasts.n_channels, "y_true", targets.n_channels)
    check_same_count("y_true", len(true_mask), "y_pred", len(pred_mask))
    if not pred_mask.all():
        raise ValueError(
            f"Series {pred_mask.argmin()} of y_pred is empty: every step is NaN."
        )
    if not true_mask.all():
        forecasts = forecasts.take(np.flatnonzero(true_mask))
    weights = check_sample_weight(sample_weight, len(true_mask))[true_mask]
    dtw_params = user_params.resolve(targets)
    targets = prepare_targets(targets, forecasts.lengths, dtw_params)
    return ForecastComparison(
        WeightedBatch(targets, check_sample_weight(weights, len(targets))),
        forecasts,
        dtw_params,
        true_mask,
    )


def compute_channel_scales(variances: FloatArray) -> FloatArray:
    """Return divisors that give the channels equal variances, which sum to 1."""
    return np.sqrt(np.where(variances, variances * np.count_nonzero(variances), 1))


def standardize_channels(comparison: ForecastComparison) -> ForecastComparison:
    """Center and scale each channel by the mean and variance of the targets."""
    (targets, weights), forecasts, *_ = comparison
    mean, variances = comparison.targets.compute_moments()
    targets, forecasts = (
        series.with_steps((series.steps - mean) / compute_channel_scales(variances))
        for series in (targets, forecasts)
    )
    return comparison._replace(
        targets=WeightedBatch(targets, weights), forecasts=forecasts
    )


def average_steps(values: FloatArray) -> FloatArray:
    """Return the mean over the second axis without NaN, or 0; the axis is kept."""
    if not (missing := np.isnan(values)).any():
        return values.mean(axis=1, keepdims=True)
    counts = np.maximum((~missing).sum(axis=1, keepdims=True), 1)
    return np.nansum(values, axis=1, keepdims=True) / counts


def find_mixed_magnitudes(past: FloatArray, targets: FloatArray) -> np.ndarray:
    """Return the mask of the channels whose rows are of series of different sizes.

    There the rows' mean absolute values differ widely, and persist from the past to the
    target. They persist less within one volatile series, and also less than from one
    row to the next, whereas the windows of a panel alternate between its series.
    """
    magnitudes = np.hstack([average_steps(np.abs(part)) for part in (past, targets)])
    mask = np.zeros(past.shape[2], bool)
    for channel, pairs in enumerate(magnitudes.T):
        logs = np.log(pairs[:, (pairs > 0).all(axis=0)])
        if logs.size and np.ptp(logs, axis=1).min() > math.log(MAX_MAGNITUDE_RATIO):
            alternates = np.diff(logs[0]).var() > 2 * (logs[1] - logs[0]).var()
            mask[channel] = alternates or np.corrcoef(logs)[0, 1] > MIN_CORRELATION
    return mask


def equalize_magnitudes(
    comparison: ForecastComparison, past: FloatArray
) -> ForecastComparison:
    """Divide each row by its magnitude, in the channels of mixed magnitudes.

    The magnitude is the mean absolute value of the row's `past`. A floor in proportion
    to the target's keeps a row whose past is nearly 0 from dominating.
    """
    (targets, weights), forecasts, _, row_mask = comparison
    past, padded = past[row_mask], targets.pad_to(targets.max_length).to_array()
    is_mixed = find_mixed_magnitudes(past[weights > 0], padded[weights > 0])
    if not is_mixed.any():
        return comparison
    magnitudes = np.maximum(
        average_steps(np.abs(past)), average_steps(np.abs(padded)) / MAX_MAGNITUDE_RATIO
    )[:, 0]
    floor = np.where(magnitudes, magnitudes, np.inf).min(axis=0)
    magnitudes = np.where(is_mixed, np.maximum(magnitudes, floor), 1)
    targets, forecasts = (
        series.with_steps(series.steps / series.repeat_per_step(magnitudes))
        for series in (targets, forecasts)
    )
    return comparison._replace(
        targets=WeightedBatch(targets, weights), forecasts=forecasts
    )


def compute_timing_error(comparison: ForecastComparison) -> float:
    """Return the mean time shift in steps, weighted by the target's squared change."""
    (targets, weights), forecasts, dtw_params, _ = comparison
    paths = find_best_paths(Pairs.from_rowwise(targets, forecasts), dtw_params)
    length_ratios = (targets.lengths - 1) / np.maximum(forecasts.lengths - 1, 1)
    shifts = np.abs(paths.columns * length_ratios[paths.pair_indices] - paths.rows)
    # Where the target is constant, the alignment is arbitrary and gets no weight.
    step_indices = targets.offsets[paths.pair_indices] + paths.rows
    aligned_steps = targets.steps[step_indices].astype(np.float64)
    squared_changes = np.nansum(np.square(np.diff(aligned_steps, axis=0)), axis=1)
    is_same_path = np.diff(paths.pair_indices) == 0
    cell_weights = squared_changes * is_same_path * weights[paths.pair_indices[1:]]
    if not cell_weights.any():
        return 0.0
    return float(np.average(shifts[1:], weights=cell_weights))


def compute_mean_dtw(comparison: ForecastComparison) -> float:
    """Return the weighted mean of hard DTW."""
    targets, forecasts, dtw_params, _ = comparison
    pairs = Pairs.from_rowwise(forecasts, targets.series)
    return float(targets.average(compute_pair_values(pairs, dtw_params)))


def compute_d2_score(comparison: ForecastComparison) -> float:
    """Return 1 minus the ratio of the error to that of the best constant forecast."""
    error, dtw_params = compute_mean_dtw(comparison), comparison.dtw_params
    targets = comparison.targets.drop_zero_weights()
    init = Initialization(
        targets.compute_mean_series(targets.compute_mean_length()),
        temperature=0,
    )
    resolution = Resolution(targets, len(init.series), dtw_params)
    constant = solve_barycenter([resolution], [init]).series
    pairs = Pairs.from_one_to_all(constant.astype(targets.series.dtype), targets.series)
    baseline = float(targets.average(compute_pair_values(pairs, dtw_params)))
    return 1 - error / baseline if baseline else float(error == 0)

"""Find the columns of the inputs that contain the past of the targets.

Their positions come from the parameter, from `make_windows` or from the inputs' shape.
Values only decide whether those columns are in the targets' units.
"""

import math
from typing import Any

import numpy as np

from sklearn_tsot._dtw.mlp.pca import sample_indices
from sklearn_tsot._dtw.mlp.training import Dataset
from sklearn_tsot._utils.typing import FloatArray, IndexArray
from sklearn_tsot._utils.validation import check_parameter, is_auto

MAX_ROWS = 500
MIN_PAST_STEPS = 2


def _check_past_columns(
    past_columns: Any, n_inputs: int, n_channels: int
) -> IndexArray:
    """Return the user's column indices, with the shape (n_past, n_channels)."""
    indices = np.asarray(past_columns)
    is_valid = (
        indices.dtype.kind in "iu"
        and indices.ndim in (1, 2)
        and math.prod(indices.shape[1:]) == n_channels
        and len(indices) >= MIN_PAST_STEPS
        and len(np.unique(indices)) == indices.size
        and 0 <= indices.min() <= indices.max() < n_inputs
    )
    expected = (
        f"'auto' or distinct integers from 0 to {n_inputs - 1}, of shape (n_past, "
        f"{n_channels}) with n_past >= {MIN_PAST_STEPS}"
    )
    check_parameter(is_valid, "past_columns", expected, past_columns)
    return indices.astype(np.intp).reshape(-1, n_channels)


def _make_leading_columns(input_shape: tuple[int, ...], n_channels: int) -> IndexArray:
    """Return the columns of the past, if every step of the inputs belongs to it."""
    columns = np.arange(math.prod(input_shape)).reshape(input_shape[0], -1)
    if len(input_shape) == 1 and not columns.size % n_channels:
        return columns.reshape(-1, n_channels)
    return columns[:, :n_channels]


def _compute_ranks(values: FloatArray, sorted_values: FloatArray) -> FloatArray:
    """Return the mid-rank of each value among `sorted_values`, or NaN."""
    ranks = sorted_values.searchsorted(values) + sorted_values.searchsorted(
        values, side="right"
    )
    return np.where(np.isnan(values), np.nan, ranks / 2)


def _average_observed(values: FloatArray) -> FloatArray:
    """Return the mean over rows, without NaN; inf for a column of only NaN."""
    counts = np.count_nonzero(~np.isnan(values), axis=0)
    return np.where(counts, np.nansum(values, axis=0) / np.maximum(counts, 1), np.inf)


def _count_distinct(values: FloatArray) -> IndexArray:
    """Return the number of distinct values other than NaN in each column."""
    values = np.sort(values, axis=0)
    return (np.diff(values, axis=0) > 0).sum(axis=0) + ~np.isnan(values[0])


def _count_votes(dataset: Dataset, columns: IndexArray) -> IndexArray:
    """Return 1 for each column that resembles the target, else -1, or 0 if unknown.

    A column resembles the target if it repeats the target's values, as overlapping
    windows do, or if it ranks the rows as the target does, as in a panel.
    """
    series = dataset.targets.series
    rows = sample_indices(len(series), MAX_ROWS)
    inputs = dataset.inputs[rows][:, columns]
    targets = series.take(rows).interpolate_nan().resample(series.max_length)[..., 0]

    all_values = np.unique(series.steps[:, 0])
    nearest = all_values.take(all_values.searchsorted(inputs), mode="clip")
    n_shared = _count_distinct(np.where(nearest == inputs, inputs, np.nan))
    repeats_target = n_shared > max(np.median(_count_distinct(targets)) / 2, 2)

    sorted_values = np.sort(targets, axis=None)
    ranks = _compute_ranks(inputs, sorted_values)
    target_ranks = _compute_ranks(targets, sorted_values)
    row_ranks = target_ranks.mean(axis=1, keepdims=True)
    constant_error = np.abs(row_ranks - np.median(row_ranks)).mean()
    predicts_target = _average_observed(np.abs(ranks - row_ranks)) < constant_error
    predicts_target &= (varies := _count_distinct(inputs) > 1)

    # A constant value of the target, such as solar power at night, has no vote.
    has_vote = varies | (n_shared == 0)
    return np.where(repeats_target | predicts_target, 1, -1) * has_vote


def find_past_columns(
    past_columns: Any,
    recorded_columns: IndexArray | None,
    dataset: Dataset,
    input_shape: tuple[int, ...],
    window_scaling: str | None,
) -> IndexArray | None:
    """Resolve the parameter `past_columns`; an explicit scaling requires a past.

    `recorded_columns` are those of a `WindowInputs`.
    """
    n_channels = dataset.targets.series.n_channels
    if not is_auto(past_columns):
        return _check_past_columns(past_columns, dataset.inputs.shape[1], n_channels)
    columns = recorded_columns
    if columns is None:
        columns = _make_leading_columns(input_shape, n_channels)
    has_past = len(columns) >= MIN_PAST_STEPS and columns.shape[1] == n_channels
    if window_scaling in ("auto", None):
        if not has_past:
            return None
        votes = _count_votes(dataset, columns[:, 0])
        # A plain table that ends in other features does not show where the past ends.
        is_plain = recorded_columns is None and len(input_shape) == 1
        return None if votes.sum() <= 0 or (is_plain and votes[-1] < 0) else columns
    if not has_past:
        raise ValueError(
            f"window_scaling={window_scaling!r} requires at least {MIN_PAST_STEPS} "
            "past steps of each channel of y in X. Set past_columns, or "
            "window_scaling=None."
        )
    return columns

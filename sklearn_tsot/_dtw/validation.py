"""Read an estimator's data, and record or check its columns and channels."""

import math
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from sklearn_tsot._dtw.batch import RaggedBatch
from sklearn_tsot._dtw.series import (
    InputLayout,
    check_same_channels,
    convert_to_batch,
)
from sklearn_tsot._input.dataframes import get_index
from sklearn_tsot._input.parsed_input import ParsedInput
from sklearn_tsot._input.series_sets import parse_series_set
from sklearn_tsot._utils.typing import FloatArray


def match_channels(
    estimator: BaseEstimator,
    parsed: ParsedInput,
    name: str,
    attribute: str,
    *,
    reset: bool,
) -> ParsedInput:
    """Record the channel names if `reset`, else reorder the channels to match."""
    if not reset:
        return parsed.reorder_channels(
            getattr(estimator, attribute, None), name, "the training data"
        )
    vars(estimator).pop(attribute, None)
    if parsed.channels is not None and all(
        isinstance(channel, str) for channel in parsed.channels
    ):
        setattr(estimator, attribute, np.array(parsed.channels, dtype=object))
    return parsed


def _reset_column_attributes(estimator: BaseEstimator) -> None:
    for attribute in ("n_features_in_", "feature_names_in_", "_fitted_on_padding"):
        vars(estimator).pop(attribute, None)


def _check_columns(
    estimator: BaseEstimator, X: Any, parsed: ParsedInput, reset: bool
) -> None:
    """Record or check the columns of 2-D input, except dated or NaN-padded ones."""
    is_padded = bool(np.isnan(parsed.steps.reshape(-1, parsed.lengths)[:, -1]).any())
    if reset and is_padded:
        estimator._fitted_on_padding = True
    if not reset:
        if not hasattr(estimator, "n_features_in_"):
            return
        if parsed.lengths == estimator.n_features_in_:
            if parsed.form == "dated":
                return
        elif (
            is_padded
            or parsed.form == "dated"
            or hasattr(estimator, "_fitted_on_padding")
        ):
            return
    validate_data(estimator, X, reset=reset, skip_check_array=True)


def validate_series(
    estimator: BaseEstimator,
    X: Any,
    *,
    reset: bool,
    drop_gaps: bool = False,
    allow_any_length: bool = False,
) -> tuple[RaggedBatch, InputLayout]:
    """Read an estimator's set of series."""
    parsed = parse_series_set(X, "X")
    if reset:
        _reset_column_attributes(estimator)
        estimator.n_channels_in_ = parsed.steps.shape[1]
    parsed = match_channels(estimator, parsed, "X", "channel_names_in_", reset=reset)
    check_same_channels(
        "X", parsed.steps.shape[1], "the training data", estimator.n_channels_in_
    )
    if parsed.is_table and not (
        allow_any_length and parsed.lengths != getattr(estimator, "n_features_in_", 0)
    ):
        _check_columns(estimator, X, parsed, reset)
    # scikit-learn expects n_features_in_ for a list of lists too.
    is_2d = isinstance(parsed.lengths, int) and not parsed.has_channel_axis
    if reset and is_2d and isinstance(X, list) and isinstance(X[0], list):
        estimator.n_features_in_ = parsed.lengths
    return convert_to_batch(parsed, "X", drop_gaps=drop_gaps)


def _has_independent_rows(
    estimator: BaseEstimator, X: Any, y: Any, reset: bool
) -> bool:
    """Return True unless `X` is a panel, which has several rows per target."""
    if (index := get_index(X)) is None:
        return True
    if not reset:
        return estimator.input_shape_ == X.shape[1:]
    return len(y) == len(X) and (get_index(y) is None or index.equals(y.index))


def validate_features(
    estimator: BaseEstimator, X: Any, y: Any = None, *, reset: bool
) -> tuple[FloatArray, ParsedInput]:
    """Read positional inputs of equal shape, each flattened to one row."""
    panels = not _has_independent_rows(estimator, X, y, reset)
    parsed = parse_series_set(X, "X", "inputs", allow_panel=panels)
    parsed = match_channels(estimator, parsed, "X", "channel_names_in_", reset=reset)
    if not isinstance(parsed.lengths, int):
        raise ValueError(
            f"The rows of X have from {parsed.lengths.min()} to "
            f"{parsed.lengths.max()} steps. Inputs are positional, so they must all "
            "have one shape."
        )
    array = np.asarray(parsed.split(parsed.steps))
    validate_data(
        estimator, X if parsed.is_table else array, reset=reset, skip_check_array=True
    )
    if reset:
        estimator.input_shape_ = array.shape[1:]
    rows = array.reshape(len(array), -1)
    if rows.shape[1] != math.prod(estimator.input_shape_):
        raise ValueError(
            f"The rows of X have shape {array.shape[1:]}, but those of the training "
            f"data had {estimator.input_shape_}."
        )
    if (infinite := np.isinf(array)).any():
        row, step = np.unravel_index(infinite.argmax(), array.shape)[:2]
        raise ValueError(f"X contains infinity in row {row} at step {step}.")
    return rows, parsed

"""Split long-format tables into series, scale them, and extract windows."""

from typing import Any, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sklearn_tsot._dtw.batch import RaggedBatch
from sklearn_tsot._dtw.categories import read_static_features
from sklearn_tsot._dtw.derivative import SeriesDerivative
from sklearn_tsot._dtw.forecast_index import ForecastIndex
from sklearn_tsot._dtw.scaler import BaseScaler
from sklearn_tsot._dtw.series import (
    SeriesSet,
    check_same_channels,
    convert_to_batch,
    read_series_set,
)
from sklearn_tsot._dtw.validation import match_channels, validate_series
from sklearn_tsot._dtw.weighted_batch import WeightedBatch
from sklearn_tsot._dtw.window_inputs import WindowInputs
from sklearn_tsot._dtw.windows import (
    WindowSpec,
    extract_windows,
    find_origin_rows,
    join_covariates,
    make_forecast_index,
    read_ordered_series,
    select_windows,
)
from sklearn_tsot._input.dataframes import get_index
from sklearn_tsot._input.panels import parse_long_table
from sklearn_tsot._input.parsed_input import MultichannelSeries
from sklearn_tsot._input.series_sets import parse_series_set
from sklearn_tsot._utils.typing import FloatArray
from sklearn_tsot._utils.validation import (
    check_bool,
    check_integer,
    check_option,
    check_parameter,
    is_finite_number,
    is_integer,
    rollback_on_error,
)

__all__ = [
    "ChannelScaler",
    "ForecastIndex",
    "MultichannelSeries",
    "SeriesDerivative",
    "SeriesScaler",
    "WindowInputs",
    "make_windows",
    "split_series",
]

SCALING_METHODS = ("standard", "minmax")


def split_series(
    table: Any, *, id_column: Any, time_column: Any, value_columns: Any = None
) -> tuple[list[FloatArray], np.ndarray]:
    """Split a long-format table, with one row for each time step, into series.

    The rows may be in any order. In a regularly sampled series, a row that is absent
    becomes a step of NaN. Read more in the :ref:`user guide <input>`.

    Parameters
    ----------
    table : pandas, polars or Arrow data frame
        The table.
    id_column : column label or list of them
        The columns, or pandas index levels, that identify the series of a row.
    time_column : column label
        The column or index level of the times: numbers, dates, durations or their text.
    value_columns : column label, list of them or None, default=None
        The channels. None is every other column, and raises for one that looks like a
        row number or an id.

    Returns
    -------
    series : list of ndarray of shape (n_timestamps,) or (n_timestamps, n_channels)
        The series in the order of their sorted ids, each in time order. A single
        channel has no axis. With several, each is a :class:`MultichannelSeries`.
    ids : ndarray of shape (n_series,)
        The id of each series; tuples if `id_column` has several columns.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn_tsot.preprocessing import split_series
    >>> table = pd.DataFrame(
    ...     {"meter": [*"bbbaa"], "hour": [0, 1, 3, 1, 0], "load": [5, 6, 8, 2, 1]}
    ... )
    >>> series, ids = split_series(table, id_column="meter", time_column="hour")
    >>> series, ids.tolist()
    ([array([1., 2.]), array([ 5.,  6., nan,  8.])], ['a', 'b'])
    """
    parsed, ids = parse_long_table(table, id_column, time_column, value_columns)
    return parsed.to_list(), ids


class SeriesScaler(BaseScaler):
    """Scale each channel of each series by its own statistics.

    It stores no statistics of the training data. A constant series becomes zeros.

    Parameters
    ----------
    method : {"standard", "minmax"}, default="standard"
        Scale to mean 0 and variance 1, or to the range from 0 to 1.

    Attributes
    ----------
    n_channels_in_ : int
        The number of channels.
    channel_names_in_ : ndarray of str
        The names of the channels, if they had any, in the order of all results.
    n_features_in_ : int
        The number of columns, if `X` was a 2-D table.
    feature_names_in_ : ndarray of str
        The names of the columns, if they were all strings.

    Examples
    --------
    >>> from sklearn_tsot.preprocessing import SeriesScaler
    >>> SeriesScaler("minmax").fit_transform([[10, 30, 20], [1, 2]])
    [array([0. , 1. , 0.5]), array([0., 1.])]
    """

    def __init__(self, method: str = "standard"):
        self.method = method

    @rollback_on_error
    def fit(self, X: SeriesSet, y: Any = None) -> Self:
        """Record the channels and columns.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]) or list
            The series.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted transformer.
        """
        check_option(self.method, "method", SCALING_METHODS)
        validate_series(self, X, reset=True)
        return self

    def transform(self, X: SeriesSet) -> FloatArray | list[FloatArray]:
        """Scale the series.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]) or list
            The series.

        Returns
        -------
        ndarray of the shape of `X`, a list if its lengths differ, or a frame
            The scaled series, with NaN preserved. A panel or a nested frame keeps its
            format.
        """
        fitted = hasattr(self, "n_channels_in_")
        series, layout = (
            validate_series(self, X, reset=False) if fitted else read_series_set(X, "X")
        )

        def divide_by_scale(steps: FloatArray, scales: FloatArray) -> None:
            steps /= series.repeat_per_step(np.where(scales, scales, 1))

        # Halving, and then dividing by the range, prevent overflow and underflow.
        steps = np.multiply(series.steps, 0.5, dtype=np.float64)
        starts = series.offsets[:-1]
        steps -= series.repeat_per_step(np.fmin.reduceat(steps, starts))
        divide_by_scale(steps, np.fmax.reduceat(steps, starts))
        if check_option(self.method, "method", SCALING_METHODS) == "standard":
            steps -= series.repeat_per_step(series.average_per_series(steps))
            divide_by_scale(steps, np.sqrt(series.average_per_series(steps * steps)))
        return self._format_output(steps.astype(series.dtype, copy=False), layout, X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


class ChannelScaler(BaseScaler):
    """Scale each channel by its statistics over the whole set of series.

    Channels in different units then have equal weight, while the series keep their
    differences in offset and amplitude.

    Parameters
    ----------
    method : {"standard", "minmax"}, default="standard"
        Scale to mean 0 and variance 1, or to the range from 0 to 1. In the mean and
        the variance, all non-NaN values have equal weight.

    Attributes
    ----------
    offset_, scale_ : ndarray of shape (n_channels,)
        Each channel is transformed to ``(x - offset_) / scale_``. A constant channel
        has a scale of 1.
    n_channels_in_ : int
        The number of channels.
    channel_names_in_ : ndarray of str
        The names of the channels, if they had any, in the order of all results.
    n_features_in_ : int
        The number of columns, if `X` was a 2-D table.
    feature_names_in_ : ndarray of str
        The names of the columns, if they were all strings.

    Examples
    --------
    >>> from sklearn_tsot.preprocessing import ChannelScaler
    >>> X = [[[0, 100], [1, 300]], [[2, 500]]]
    >>> ChannelScaler("minmax").fit_transform(X)[0].tolist()
    [[0.0, 0.0], [0.5, 0.5]]
    """

    def __init__(self, method: str = "standard"):
        self.method = method

    @rollback_on_error
    def fit(self, X: SeriesSet, y: Any = None) -> Self:
        """Compute the offset and the scale of each channel.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]) or list
            The series.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted transformer.
        """
        is_standard = check_option(self.method, "method", SCALING_METHODS) == "standard"
        steps = validate_series(self, X, reset=True)[0].steps
        mean, variance = WeightedBatch(
            RaggedBatch(steps, len(steps)), np.ones(1)
        ).compute_moments()
        if is_standard:
            self.offset_, scale = mean, np.sqrt(variance)
        else:
            self.offset_ = np.nanmin(steps, axis=0).astype(np.float64)
            scale = np.nanmax(steps, axis=0) - self.offset_
        # A scale within the rounding error indicates a constant channel.
        is_constant = scale <= 4 * np.finfo(steps.dtype).eps * np.abs(mean)
        self.scale_ = np.where(is_constant, 1.0, scale)
        return self

    def transform(self, X: SeriesSet) -> FloatArray | list[FloatArray]:
        """Scale the series.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]) or list
            The series.

        Returns
        -------
        ndarray of the shape of `X`, a list if its lengths differ, or a frame
            The scaled series, with NaN preserved. A panel or a nested frame keeps its
            format.
        """
        check_is_fitted(self)
        series, layout = validate_series(self, X, reset=False)
        steps = (series.steps - self.offset_) / self.scale_
        return self._format_output(steps.astype(series.dtype, copy=False), layout, X)

    def inverse_transform(self, X: SeriesSet) -> FloatArray | list[FloatArray]:
        """Convert scaled series, such as cluster centers, to the original units.

        Parameters
        ----------
        X : array-like of shape (n_series, n_timestamps[, n_channels]) or list
            The scaled series, of any lengths.

        Returns
        -------
        ndarray of the shape of `X`, a list if its lengths differ, or a frame
            The series in the units of the training data.
        """
        check_is_fitted(self)
        parsed = match_channels(
            self, parse_series_set(X, "X"), "X", "channel_names_in_", reset=False
        )
        series, layout = convert_to_batch(parsed, "X")
        check_same_channels(
            "X", series.n_channels, "the training data", self.n_channels_in_
        )
        steps = series.steps * self.scale_ + self.offset_
        return self._format_output(steps.astype(series.dtype, copy=False), layout, None)


def make_windows(
    series: SeriesSet,
    n_past: int,
    horizon: int,
    *,
    covariates: SeriesSet | None = None,
    known_ahead: SeriesSet | None = None,
    static: Any = None,
    gap: int = 0,
    stride: int = 1,
    max_missing: float = 0.0,
    include_latest: bool = False,
    return_origins: bool = False,
    return_index: bool = False,
) -> tuple[Any, ...]:
    """Extract sliding windows of past inputs and future targets from series.

    Windows are in time order. So that no training target overlaps a test target, split
    them with :class:`~sklearn_tsot.model_selection.WindowSplit`. For one series,
    ``TimeSeriesSplit(gap=(gap + horizon - 1) // stride)`` also serves, and for n series
    a gap of ``n * (1 + (gap + horizon - 1) // stride)``. Read more in the
    :ref:`user guide <forecasting>`.

    Parameters
    ----------
    series : array-like of shape (n_timestamps[, n_channels]), or several
        The series to forecast, evenly spaced, with NaN where it is missing. If it has
        times, an absent row is missing too. Several series are a list of arrays or
        frames, a 3-D array or a panel; no window spans two series.
    n_past : int
        The number of steps in each input.
    horizon : int
        The number of steps in each target.
    covariates : array-like of shape (n_timestamps[, n_covariates]), default=None
        Other series, whose past values are further input channels. They are aligned by
        time if both sides have times, and otherwise by position. Several series may
        share them, or each have their own, which are paired by id if both have ids.
        A column with a categorical dtype becomes one indicator for each category.
    known_ahead : array-like of shape (n_timestamps[, n_known]), default=None
        Likewise for covariates that are known in advance, such as holidays or planned
        prices, whose steps over the horizon are inputs too. For the latest window,
        they must extend ``gap + horizon`` steps past the series.
    static : array-like or data frame of shape (n_series, n_static), default=None
        The constant features of each series. Rows are paired with the ids of a panel by
        their index, or by columns named like the ids; otherwise by position. Text and
        categories become indicators.
    gap : int, default=0
        The number of steps that are skipped between the input and the target.
    stride : int, default=1
        The number of steps from one window to the next. With `include_latest`, they
        count back from the latest window, so that all start at its hour or weekday.
    max_missing : float, default=0.0
        The maximum fraction of NaN in a window's inputs, and in its target. Other
        windows are dropped, as is one whose inputs or target are all NaN.
    include_latest : bool, default=False
        Whether to append a row for each series that contains its last steps. Its target
        is all NaN, so ``fit`` skips it, and ``predict`` forecasts beyond the series.
    return_origins : bool, default=False
        Whether to return the forecast origins.
    return_index : bool, default=False
        Whether to return the ids and the times of the windows.

    Returns
    -------
    X : ndarray of shape (n_windows, n_past[, n_channels + n_covariates])
        The inputs. With `known_ahead`, `static` or ``n_past=1`` they have the shape
        (n_windows, n_inputs): the past step by step, then the steps that are known
        ahead, and then the static features. Such an `X` is a :class:`WindowInputs`.
    y : ndarray of shape (n_windows, horizon[, n_channels])
        The targets.
    origins : ndarray of shape (n_windows,) or (n_windows, 2)
        With `return_origins`, the row of the series at which each target starts. For
        several series, the first column is the index of the series.
    index : ForecastIndex
        With `return_index`, the ids and the times of the windows. Its ``to_frame``
        turns forecasts into a long table.

    Examples
    --------
    >>> from sklearn_tsot.preprocessing import make_windows
    >>> X, y = make_windows([0, 1, 2, 3, 4], n_past=3, horizon=2, include_latest=True)
    >>> X.tolist(), y.tolist()
    ([[0.0, 1.0, 2.0], [2.0, 3.0, 4.0]], [[3.0, 4.0], [nan, nan]])
    """
    n_past, horizon = check_integer(n_past, "n_past"), check_integer(horizon, "horizon")
    is_valid = is_finite_number(max_missing) and 0 <= max_missing <= 1
    check_parameter(is_valid, "max_missing", "a fraction in [0, 1]", max_missing)
    is_valid = is_integer(gap) and gap >= 0
    check_parameter(is_valid, "gap", "an integer >= 0", gap)
    stride = check_integer(stride, "stride")
    spec = WindowSpec(n_past, horizon, stride, max_missing, int(gap))
    series_list, parsed, is_set = read_ordered_series(series, "series")
    sources = join_covariates(
        series_list, parsed.ids, covariates, known_ahead, spec.n_ahead
    )
    series_indices, origins = select_windows(
        series_list, sources, spec, check_bool(include_latest, "include_latest")
    )
    X, future_covariates, y = extract_windows(sources, series_indices, origins, spec)
    if known_ahead is not None or static is not None or n_past == 1:
        parts = [X.reshape(len(X), -1), future_covariates.reshape(len(X), -1)]
        if static is not None:
            features = read_static_features(static, parsed, len(series_list))
            parts.append(features.astype(X.dtype)[series_indices])
        columns = np.arange(X[0].size).reshape(n_past, -1)
        X = WindowInputs(np.hstack(parts), columns[:, : y.shape[2]])
    elif covariates is None:
        X = parsed.match_ndim(X)

    results: list[Any] = [X, parsed.match_ndim(y)]
    if return_origins:
        rows = find_origin_rows(series_list, series_indices, origins, spec.gap)
        results.append(np.c_[series_indices, rows] if is_set else rows)
    if return_index:
        time_name, index = None, get_index(series)
        if index is not None and parsed.time_level is not None:
            time_name = index.names[parsed.time_level]
        results.append(
            make_forecast_index(
                series_list, parsed, series_indices, origins, spec, time_name
            )
        )
    return tuple(results)

"""Align series with their covariates, and extract sliding windows."""

import datetime
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sklearn_tsot._dtw.batch import RaggedBatch
from sklearn_tsot._dtw.categories import encode_categorical_columns
from sklearn_tsot._dtw.forecast_index import ForecastIndex
from sklearn_tsot._dtw.series import check_no_infinity
from sklearn_tsot._input.arrays import NotNumericError
from sklearn_tsot._input.datetimes import Times, check_comparable, compute_elapsed
from sklearn_tsot._input.pairing import check_same_periods, locate_ids
from sklearn_tsot._input.panels import find_panel_time_level
from sklearn_tsot._input.parsed_input import ParsedInput
from sklearn_tsot._input.sampling_step import GRID_TOLERANCE, find_nearest
from sklearn_tsot._input.series_lists import get_series_list, parse_series
from sklearn_tsot._input.series_sets import parse_series_set
from sklearn_tsot._input.time_grid import extrapolate_times
from sklearn_tsot._utils.memory import guard_memory
from sklearn_tsot._utils.typing import FloatArray, IndexArray
from sklearn_tsot._utils.validation import check_same_count


class OrderedSeries(NamedTuple):
    """One series in time order, in which an absent row is a step of NaN."""

    steps: FloatArray
    row_indices: IndexArray  # the input row of each step, or of the next that has one
    times: Times | None  # of the steps that have an input row
    present_indices: IndexArray  # of those steps

    def compute_elapsed_times(self, reference_time: Any) -> FloatArray:
        """Return each step's time since `reference_time`, interpolated across gaps."""
        assert self.times is not None
        return np.interp(
            np.arange(len(self.steps)),
            self.present_indices,
            compute_elapsed(self.times.values, reference_time),
        )

    def compute_step_times(self, n_ahead: int) -> NDArray:
        """Return the time of each step, absent ones included, and of the next ones."""
        if self.times is None:
            return np.arange(len(self.steps) + n_ahead)
        values, present = self.times.values, self.present_indices
        times = np.empty(len(self.steps), values.dtype)
        times[present] = values
        n_steps, gaps = np.diff(present), np.diff(values)
        min_gap = gaps.min() if len(gaps) else None
        for row in np.flatnonzero(n_steps > 1):
            n_absent = n_steps[row] - 1
            absent = values[row] + gaps[row] * np.arange(1, n_absent + 1) / n_steps[row]
            # Months and business days are unevenly spaced.
            if row > 1 and gaps[row] != n_steps[row] * min_gap:
                on_grid = extrapolate_times(self.times.take(slice(row + 1)), n_absent)
                absent = on_grid if on_grid[-1] < values[row + 1] else absent
            times[present[row] + 1 : present[row + 1]] = absent
        if not n_ahead:
            return times
        return np.r_[times, extrapolate_times(self.times, n_ahead)]


class WindowParts(NamedTuple):
    """The three sources of a window, either for a whole series or for each window.

    For a whole series, `known_ahead` and `targets` extend `n_ahead` steps past its end.
    """

    past: FloatArray
    known_ahead: FloatArray
    targets: FloatArray


class WindowSpec(NamedTuple):
    """The size and stride of windows, and the fraction of each that may be NaN."""

    n_past: int
    horizon: int
    stride: int
    max_missing: float
    gap: int

    @property
    def n_ahead(self) -> int:
        """The number of steps from the end of the past to the end of the target."""
        return self.gap + self.horizon


def _is_series_set(data: Any, name: str) -> bool:
    """Return True for a set of series; False for one series, even as nested lists."""
    if (items := get_series_list(data)) is not None:
        is_nested = all(isinstance(item, (list, tuple)) for item in items)
        return not is_nested or len(set(map(len, items))) > 1
    is_panel = find_panel_time_level(data, name) is not None
    return getattr(data, "ndim", 0) == 3 or is_panel


def read_ordered_series(
    data: Any, name: str
) -> tuple[list[OrderedSeries], ParsedInput, bool]:
    """Return the series in `data`, the parsed input, and whether it is a set."""
    is_set = _is_series_set(data, name)
    if is_set:
        parsed = parse_series_set(data, name, "inputs")
    else:
        parsed = parse_series(data, name, is_features=True)
    batch = RaggedBatch(parsed.steps, parsed.lengths)
    check_no_infinity(batch, parsed, name)
    series_list = []
    if parsed.times is None:
        for k in range(len(batch)):
            indices = np.arange(len(batch[k]))
            series_list.append(OrderedSeries(batch[k], indices, None, indices))
        return series_list, parsed, is_set

    assert parsed.step_indices is not None
    input_rows = np.full(len(batch.steps), -1)
    input_rows[parsed.step_indices] = np.arange(len(parsed.step_indices))
    for k in range(len(batch)):
        rows = input_rows[batch.offsets[k] : batch.offsets[k + 1]]
        present = np.flatnonzero(rows >= 0)
        times = parsed.times.take(rows[present])
        ranks = rows[present].argsort().argsort()
        row_indices = ranks[present.searchsorted(np.arange(len(rows)))]
        series_list.append(OrderedSeries(batch[k], row_indices, times, present))
    return series_list, parsed, is_set


def _align_by_position(
    covariate: OrderedSeries, series: OrderedSeries, n_ahead: int, name: str
) -> FloatArray:
    """Return `covariate` at the input rows of `series`, and `n_ahead` further rows."""
    present = covariate.present_indices
    values = np.empty_like(covariate.steps[present])
    values[covariate.row_indices[present]] = covariate.steps[present]
    n_steps, n_rows = len(series.steps), len(series.present_indices)
    if not (n_ahead and len(values) > n_rows):
        check_same_count("series", n_rows, name, len(values))
    aligned = np.full((n_steps + n_ahead, values.shape[1]), np.nan, values.dtype)
    aligned[series.present_indices] = values[series.row_indices[series.present_indices]]
    future_rows = values[n_rows : n_rows + n_ahead]
    aligned[n_steps : n_steps + len(future_rows)] = future_rows
    return aligned


def _align_covariate(
    covariate: OrderedSeries, series: OrderedSeries, n_ahead: int, name: str
) -> FloatArray:
    """Return `covariate` at the steps of `series`, and at its `n_ahead` next steps."""
    if series.times is None or covariate.times is None:
        return _align_by_position(covariate, series, n_ahead, name)
    check_comparable(covariate.times, name, series.times, "series")
    origin, n_steps = series.times.values[0], len(series.steps)
    times = series.compute_elapsed_times(origin)
    covariate_times = covariate.compute_elapsed_times(origin)
    step = float(np.median(np.diff(times))) if n_steps > 1 else 0

    def find_steps(times: FloatArray) -> IndexArray:
        """Return the covariate's step at each time, or -1 if it has none."""
        nearest, distances = find_nearest(covariate_times, times)
        return np.where(distances <= GRID_TOLERANCE * step, nearest, -1)

    indices = find_steps(times)
    if indices.max() < 0:
        raise ValueError(f"{name} has no time in common with series.")
    next_indices = indices[-1] + 1 + np.arange(n_ahead)
    is_same_grid = (np.diff(indices[indices >= 0]) == 1).all()
    if is_same_grid:
        _, rows, own_rows = np.intersect1d(
            indices[series.present_indices],
            covariate.present_indices,
            return_indices=True,
        )
        own, others = covariate.times.take(own_rows), series.times.take(rows)
        check_same_periods(own, name, others, "series", step)
    # A covariate on the same grid shows the coming holidays; another one does not.
    if n_ahead and not (is_same_grid and indices[-1] >= 0):
        next_times = extrapolate_times(series.times, n_ahead)
        next_indices = find_steps(compute_elapsed(next_times, origin))
    nan_step = np.full_like(covariate.steps[:1], np.nan)
    indices = np.r_[indices, next_indices].clip(max=len(covariate.steps))
    return np.concatenate([covariate.steps, nan_step])[indices]


def _read_covariates(
    data: Any,
    series_list: list[OrderedSeries],
    ids: pd.Index | None,
    n_ahead: int,
    name: str,
) -> list[FloatArray]:
    """Return the aligned covariates of each series; a single one is shared by all."""
    if data is None:
        return [
            np.empty((len(series.steps) + n_ahead, 0), series.steps.dtype)
            for series in series_list
        ]
    try:
        covariates, parsed, is_set = read_ordered_series(
            encode_categorical_columns(data), name
        )
    except NotNumericError as error:
        raise NotNumericError(
            f"{error} To encode a column as indicators, give it a categorical dtype, "
            "as with astype('category')."
        ) from None
    if ids is not None and parsed.ids is not None and not parsed.ids.equals(ids):
        covariates = [
            covariates[i] for i in locate_ids(ids, parsed.ids, name, "series")
        ]
    covariates = covariates if is_set else covariates * len(series_list)
    check_same_count("series", len(series_list), name, len(covariates))
    return [
        _align_covariate(covariate, series, n_ahead, name)
        for covariate, series in zip(covariates, series_list, strict=True)
    ]


def join_covariates(
    series_list: list[OrderedSeries],
    ids: pd.Index | None,
    covariates: Any,
    known_ahead: Any,
    n_ahead: int,
) -> list[WindowParts]:
    """Return the source of each series' windows."""
    past_covariates = _read_covariates(covariates, series_list, ids, 0, "covariates")
    future_covariates = _read_covariates(
        known_ahead, series_list, ids, n_ahead, "known_ahead"
    )
    steps = series_list[0].steps
    padding = np.full((n_ahead, steps.shape[1]), np.nan, steps.dtype)
    return [
        WindowParts(
            np.concatenate([series.steps, past, future[:-n_ahead]], axis=1),
            future,
            np.concatenate([series.steps, padding]),
        )
        for series, past, future in zip(
            series_list, past_covariates, future_covariates, strict=True
        )
    ]


def _count_missing(steps: FloatArray, starts: IndexArray, length: int) -> IndexArray:
    cumulative_counts = np.r_[0, np.isnan(steps).sum(axis=1).cumsum()]
    return cumulative_counts[starts + length] - cumulative_counts[starts]


def _find_origins(source: WindowParts, spec: WindowSpec, from_end: bool) -> IndexArray:
    """Return the step after the past of each window that satisfies `max_missing`.

    With `from_end`, strides count back from the latest window, so all share its phase.
    """
    past, known_ahead, targets = source
    n_past, horizon, stride, max_missing, gap = spec
    first = n_past + (len(past) - n_past) % stride * from_end
    origins = np.arange(first, len(past) - spec.n_ahead + 1, stride)
    if not (np.isnan(past).any() or np.isnan(known_ahead[: len(past)]).any()):
        return origins

    n_missing_inputs = _count_missing(past, origins - n_past, n_past)
    n_missing_inputs += _count_missing(known_ahead, origins + gap, horizon)
    missing_fractions = np.maximum(
        n_missing_inputs / (n_past * past.shape[1] + horizon * known_ahead.shape[1]),
        _count_missing(targets, origins + gap, horizon) / (horizon * targets.shape[1]),
    )
    return origins[(missing_fractions <= max_missing) & (missing_fractions < 1)]


def _find_latest_origin(source: WindowParts, spec: WindowSpec) -> int:
    if (length := len(source.past)) < spec.n_past:
        raise ValueError(
            f"A series has {length} steps, fewer than n_past={spec.n_past}."
        )
    if source.known_ahead.size and np.isnan(source.known_ahead[-1]).all():
        gap = f"gap={spec.gap} + " if spec.gap else ""
        raise ValueError(
            f"With include_latest=True, known_ahead must extend {gap}horizon="
            f"{spec.horizon} steps past the end of series."
        )
    return length


def select_windows(
    series_list: list[OrderedSeries],
    sources: list[WindowParts],
    spec: WindowSpec,
    include_latest: bool,
) -> tuple[IndexArray, IndexArray]:
    """Return each window's series index and forecast origin, in time order.

    With `include_latest`, the latest window of each series follows all the others.
    """
    origins_by_series = [
        _find_origins(source, spec, include_latest) for source in sources
    ]
    series_indices = np.repeat(
        np.arange(len(sources)), list(map(len, origins_by_series))
    )
    origins = times = np.concatenate(origins_by_series)
    if (first_times := series_list[0].times) is not None:
        times = np.concatenate(
            [
                series.compute_elapsed_times(first_times.values[0])[indices]
                for series, indices in zip(series_list, origins_by_series, strict=True)
            ]
        )
    if len(series_list) > 1:
        order = np.argsort(times, kind="stable")
        series_indices, origins = series_indices[order], origins[order]
    if include_latest:
        latest = [_find_latest_origin(source, spec) for source in sources]
        return np.r_[series_indices, np.arange(len(latest))], np.r_[origins, latest]
    if not len(origins):
        terms = "n_past + gap + horizon" if spec.gap else "n_past + horizon"
        raise ValueError(
            f"series has no window of {terms} = {spec.n_past + spec.n_ahead} "
            f"steps whose fraction of NaN is at most max_missing={spec.max_missing}. "
            "Decrease n_past or horizon, or increase max_missing."
        )
    return series_indices, origins


def extract_windows(
    sources: list[WindowParts],
    series_indices: IndexArray,
    origins: IndexArray,
    spec: WindowSpec,
) -> WindowParts:
    """Return the windows' parts, each of shape (n_windows, n_steps, n_channels)."""

    def extract_part(
        arrays: tuple[FloatArray, ...], starts: IndexArray, length: int
    ) -> FloatArray:
        if not arrays[0].size:
            return np.empty((len(starts), length, 0), arrays[0].dtype)
        if len(arrays) > 1:
            starts = starts + np.cumsum([0, *map(len, arrays)])[series_indices]
        steps = np.ascontiguousarray(np.concatenate(arrays))
        # Equivalent to sliding_window_view, whose checks dominate for a short series.
        shape = len(steps) - length + 1, length, steps.shape[1]
        strides = steps[0].nbytes, steps[0].nbytes, steps.itemsize
        return np.ndarray(shape, steps.dtype, steps, strides=strides)[starts]

    past, known_ahead, targets = zip(*sources, strict=True)
    past_bytes = spec.n_past * past[0][0].nbytes
    future_bytes = spec.horizon * (known_ahead[0][0].nbytes + targets[0][0].nbytes)
    with guard_memory(
        len(origins) * (past_bytes + future_bytes),
        f"Extracting {len(origins):,} windows",
        "Increase stride, or decrease n_past or horizon.",
    ):
        return WindowParts(
            extract_part(past, origins - spec.n_past, spec.n_past),
            extract_part(known_ahead, origins + spec.gap, spec.horizon),
            extract_part(targets, origins + spec.gap, spec.horizon),
        )


def _gather(
    arrays: list[NDArray], series_indices: IndexArray, steps: IndexArray
) -> NDArray:
    """Return ``arrays[series_indices[i]][steps[i]]`` for each i."""
    offsets = np.cumsum([0, *map(len, arrays)])[series_indices]
    return np.concatenate(arrays)[(offsets + steps.T).T]


def find_origin_rows(
    series_list: list[OrderedSeries],
    series_indices: IndexArray,
    origins: IndexArray,
    gap: int,
) -> IndexArray:
    """Return the input row at which each target starts, counting on past the end."""
    rows = [
        np.r_[series.row_indices, len(series.present_indices) + np.arange(gap + 1)]
        for series in series_list
    ]
    return _gather(rows, series_indices, origins + gap)


def make_forecast_index(
    series_list: list[OrderedSeries],
    parsed: ParsedInput,
    series_indices: IndexArray,
    origins: IndexArray,
    spec: WindowSpec,
    time_name: Any,
) -> ForecastIndex:
    """Return the ids and the times of the windows."""
    lengths = np.array([len(series.steps) for series in series_list])
    is_latest = origins == lengths[series_indices]
    n_ahead = spec.n_ahead if is_latest.any() else 0
    times = [series.compute_step_times(n_ahead) for series in series_list]
    target_steps = origins[:, None] + np.arange(spec.gap, spec.n_ahead)
    ids = pd.RangeIndex(len(series_list)) if parsed.ids is None else parsed.ids
    default_names = (
        ["id"] if ids.nlevels == 1 else map("id_{}".format, range(ids.nlevels))
    )
    names = zip(ids.names, default_names, strict=True)
    ids = ids.set_names([default if name is None else name for name, default in names])
    zone: Any = None
    if parsed.times is not None:
        zone, offsets = parsed.times.zone, parsed.times.utc_offsets
        if offsets is not None:
            zone = datetime.timezone(
                pd.Timedelta(offsets[parsed.times.values.argmax()])
            )
    return ForecastIndex(
        ids[series_indices],
        _gather(times, series_indices, origins - 1),
        _gather(times, series_indices, target_steps),
        is_latest,
        "time" if time_name is None else time_name,
        zone,
        parsed.channels,
    )

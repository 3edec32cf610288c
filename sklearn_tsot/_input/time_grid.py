"""Sort rows by series and time, and place them on each series' sampling grid."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sklearn_tsot._input.arrays import compute_offsets, scatter
from sklearn_tsot._input.business_calendar import DAY, infer_business_calendar
from sklearn_tsot._input.datetimes import ONE_SECOND, Times, compute_elapsed
from sklearn_tsot._input.sampling_step import compute_gaps, infer_steps
from sklearn_tsot._utils.typing import FloatArray, IndexArray

# On a sparser grid, two series would have too few times in common to be compared.
MIN_DENSITY = 0.3
# Between random events, a gap this many times the typical one is an outage.
MIN_OUTAGE = 25
# Gaps are shortened to this many steps for each row, so memory follows the input.
MAX_ABSENT_PER_ROW = 10
ROWS_PER_BLOCK = 2**15


def sort_rows(
    series_indices: IndexArray,
    times: Times,
    describe_series: Callable[[int], str],
    repeat_error: str,
) -> tuple[IndexArray | None, Times]:
    """Return the order of rows by series and time, or None, and the sorted times.

    `describe_series` gives the subject of an error. If a series has a time twice,
    `repeat_error` follows it, with that time for its "{}".
    """
    if _is_increasing(series_indices, times.values).all():
        return None, times
    counts = np.bincount(series_indices)
    sorted_indices = np.repeat(np.arange(len(counts)), counts)
    for order in _iter_orders(series_indices, times):
        result = times.take(order)
        if (is_increasing := _is_increasing(sorted_indices, result.values)).all():
            return order, result
    row = is_increasing.argmin()
    subject, time = describe_series(sorted_indices[row]), result.values[row]
    if time == result.values[row + 1]:
        raise ValueError(f"{subject} {repeat_error.format(time)}")
    raise ValueError(
        f"{subject} has times of day that do not increase, so it may cross midnight. "
        "Add the date to the times or, within one day, sort the rows."
    )


def _is_increasing(series_indices: IndexArray, times: NDArray) -> NDArray[np.bool_]:
    """Return which rows are followed by a later series, or a later time in theirs."""
    before, after = series_indices[:-1], series_indices[1:]
    return (after > before) | ((after == before) & (times[1:] > times[:-1]))


def _iter_orders(series_indices: IndexArray, times: Times) -> Iterator[IndexArray]:
    """Yield an order by series and time that is fast to find, then an exact one."""
    if times.is_time_of_day:
        # Without a date, only the rows' own order is known.
        yield _argsort_integers(series_indices.astype(np.int64))
        return
    values = times.values
    numbers = values.view(np.int64) if values.dtype.kind in "mM" else values
    # Most times are distinct within the bits that the series and the row leave free.
    n_used_bits = len(values).bit_length() + int(series_indices.max()).bit_length()
    n_ticks = 2 ** min(62 - n_used_bits, 50)
    start, span = float(numbers.min()), float(numbers.max()) - float(numbers.min())
    keys = ((numbers - start) * ((n_ticks - 1) / (span or 1))).astype(np.int64)
    keys += series_indices * np.int64(n_ticks)
    yield _argsort_integers(keys)
    order = np.argsort(numbers)
    yield order[_argsort_integers(series_indices[order].astype(np.int64))]


def _argsort_integers(keys: NDArray[np.int64]) -> IndexArray:
    """Overwrite `keys` with their stable order; sorting is faster than argsort."""
    n_row_bits = len(keys).bit_length()
    keys <<= n_row_bits
    keys |= np.arange(len(keys))
    keys.sort()
    keys &= (1 << n_row_bits) - 1
    return keys


def place_rows(
    series_indices: IndexArray, times: Times, describe_series: Callable[[int], str]
) -> tuple[IndexArray, IndexArray]:
    """Return each row's index among the concatenated steps, and each series' length.

    A row that is absent from a series' grid leaves an index unused.
    """
    if not times.is_known.all():
        row = times.is_known.argmin()
        raise ValueError(
            f"{describe_series(series_indices[row])} has a row without a time. Drop "
            "such rows."
        )
    repeat_error = (
        "has two rows at the time {}. Average or drop such rows or, if they are "
        "channels, pivot them to columns."
    )
    order, times = sort_rows(series_indices, times, describe_series, repeat_error)
    counts = np.bincount(series_indices)
    starts, gaps = compute_offsets(counts)[:-1], compute_gaps(times.values, counts)
    step_indices = np.arange(len(gaps))
    if _is_uneven(gaps) and times.values.dtype.kind == "M":
        _skip_closures(gaps, times, counts)
    if _is_uneven(gaps):
        # Whole series at a time, but few enough to stay in the cache.
        block_starts = np.arange(0, starts[-1] + 1, ROWS_PER_BLOCK)
        cuts = np.unique(starts.searchsorted(block_starts))[1:]
        blocks = np.split(gaps, starts[cuts]), np.split(counts, cuts)
        n_absent = np.concatenate(list(map(_count_absent_steps, *blocks)))
        step_indices += n_absent.cumsum()
        counts = counts + np.add.reduceat(n_absent, starts)
    if order is not None:
        step_indices = scatter(step_indices, order, len(order))
    return step_indices, counts


def _is_uneven(gaps: FloatArray) -> bool:
    return bool(np.fmax.reduce(gaps) > 1.5 * np.fmin.reduce(gaps))


def _skip_closures(gaps: FloatArray, times: Times, counts: IndexArray) -> None:
    """Shorten, in place, the `gaps` before sorted rows to their business time."""
    local = times.to_local_time()
    if np.fmin.reduce(gaps) > 0.9 * DAY:
        # Daily series may be stamped at different hours.
        firsts = local[compute_offsets(counts)[:-1]]
        local = local - np.repeat(firsts - firsts.astype("datetime64[D]"), counts)
    times = times._replace(values=local, zone=None, utc_offsets=None)
    if calendar := infer_business_calendar(times, local[0], gaps):
        rows = np.flatnonzero(gaps > 1.5 * calendar.step)
        ends = calendar.compute_positions(
            compute_elapsed(local[[rows - 1, rows]], local[0])
        )
        gaps[rows] = np.maximum(calendar.count_steps(*ends), 1) * calendar.step


def _count_absent_steps(gaps: FloatArray, counts: IndexArray) -> IndexArray:
    """Return the absent steps before each row."""
    steps, has_grid = infer_steps(gaps, counts, MIN_DENSITY)
    n_steps = gaps / np.repeat(steps, counts)
    rows = np.flatnonzero(n_steps > 1.5)
    sizes, series = n_steps[rows], counts.cumsum().searchsorted(rows, side="right")
    sizes = np.where(has_grid[series] | (sizes > MIN_OUTAGE), sizes.round() - 1, 0)
    budget = (
        MAX_ABSENT_PER_ROW * counts / np.bincount(series, sizes, len(counts)).clip(1)
    )
    n_absent = np.zeros(len(gaps), np.intp)
    n_absent[rows] = np.ceil(sizes * np.minimum(budget, 1)[series])
    return n_absent


def extrapolate_times(times: Times, n_steps: int) -> NDArray:
    """Return the `n_steps` times that follow one series' sorted times on its grid."""
    values, gaps = times.values, np.diff(times.values)
    if not len(gaps):
        return np.repeat(values, n_steps)
    step = np.sort(gaps)[len(gaps) // 4]
    if values.dtype.kind == "M":
        local, seconds = times.to_local_time(), step / ONE_SECOND
        freq = times.freq if times.freq is not None and times.freq.n > 0 else None
        counts = np.array([len(values)])
        calendar = infer_business_calendar(
            times, local[-1], compute_gaps(values, counts)
        )
        if freq is None and calendar:
            offsets = pd.to_timedelta(calendar.list_open_times(0, n_steps), "s")
            return _convert_to_utc(local[-1] + offsets, times)
        # Days and months have no fixed length, so pandas counts them in local time.
        is_daily_or_longer = seconds > 0.9 * DAY
        if (
            freq is None
            and is_daily_or_longer
            and len(gaps) > 1
            and gaps[-1] < 1.5 * step
        ):
            freq = pd.infer_freq(pd.DatetimeIndex(local[-3:]))
        if freq is not None and (calendar or is_daily_or_longer):
            dates = pd.date_range(local[-1], periods=n_steps + 1, freq=freq)
            return _convert_to_utc(dates[1:], times)
    return values[-1] + step * np.arange(1, n_steps + 1)


def _convert_to_utc(local: pd.DatetimeIndex, times: Times) -> NDArray:
    """Convert local times that follow `times` to the representation of its values."""
    if times.utc_offsets is not None:
        return local.to_numpy() - times.utc_offsets[-1]
    if times.zone is None:
        return local.to_numpy()
    is_dst = np.zeros(len(local), bool)
    zoned = local.tz_localize(times.zone, ambiguous=is_dst, nonexistent="shift_forward")
    return zoned.tz_convert(None).to_numpy()

"""Raise for frames whose labels or values show that they would be misread.

These checks are the only code that draws conclusions from names and values, and none
returns anything that changes a result.
"""

import calendar
import contextlib
import re
from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sklearn_tsot._input.arrays import compute_offsets
from sklearn_tsot._input.datetime_formats import CONVERT
from sklearn_tsot._input.datetimes import infer_time_kind, parse_times
from sklearn_tsot._input.parsed_input import ParsedInput
from sklearn_tsot._input.time_axis import is_time_name, make_ambiguous_index_error
from sklearn_tsot._utils.typing import FloatArray, IndexArray

SPLIT = "preprocessing.split_series(table, id_column=..., time_column=...)"
# With fewer rows, a pattern in the values may be chance.
MIN_ROWS = 8
# Samples of this size keep the checks' time independent of the input's size.
MAX_ROWS, MAX_SERIES, MAX_LABELS = 2000, 50, 100
# Beside integer levels, more numbered columns are more likely steps than channels.
MAX_NUMBERED_CHANNELS = 12

_NUMBER = re.compile(r"[-+]?\d+(?:\.\d+)?")
_YEAR_FIRST = re.compile(r"\d{4}\D\d\d?\D\d")
# What Arrow and read_csv call a saved pandas index.
_SAVED_INDEX = re.compile(r"__index_level_\d+__|Unnamed: 0")


def is_smooth_along_columns(values: FloatArray) -> bool:
    """Return True if adjacent columns are far more alike than any two, as in time."""
    if values.shape[1] < 4:
        return False
    sample = values[:: -(-len(values) // MAX_ROWS)].astype(np.float64)
    sample = np.ma.masked_invalid(sample)
    with np.errstate(over="ignore", invalid="ignore"):
        adjacent, any_two = np.ma.diff(sample).var(), 2 * sample.var(1, ddof=1).mean()
    return bool(adjacent < 0.6 * any_two)


def _is_transposed(values: FloatArray) -> bool:
    return is_smooth_along_columns(values.T) and not is_smooth_along_columns(values)


def _is_integral(values: FloatArray) -> bool:
    with np.errstate(invalid="ignore"):
        return not (values % 1 > 0).any()


def _get_templates(labels: pd.Index) -> list[str]:
    """Return the labels with each number replaced by a NUL."""
    if labels.dtype.kind in "iuf":
        return ["\0"] * len(labels)
    return [_NUMBER.sub("\0", str(label)) for label in labels.tolist()]


def _is_numbered(labels: pd.Index) -> bool:
    """Return True if the labels differ only in numbers, and a suffix such as "am"."""
    templates = set(_get_templates(labels))
    return len(templates) <= 2 and all("\0" in template for template in templates)


def _get_calendar_ranks(labels: pd.Index) -> NDArray | None:
    """Return the number of each month or weekday, if all labels name one."""
    for names in (calendar.month_abbr, calendar.day_abbr):
        ranks = {name.lower(): rank for rank, name in enumerate(names) if name}
        if all(str(label)[:3].lower() in ranks for label in labels):
            return np.array([ranks[str(label)[:3].lower()] for label in labels])
    return None


def _are_times(labels: pd.Index) -> bool:
    """Return True if column labels look like dates, times of day or month names."""
    is_time = labels.dtype.kind not in "iuf" and infer_time_kind(labels) is not None
    return is_time or _get_calendar_ranks(labels) is not None


def check_column_labels(labels: pd.Index, name: str) -> None:
    """Raise if the labels of steps are out of order, or one breaks their pattern."""
    keys = _get_calendar_ranks(labels)
    if infer_time_kind(labels) is not None:
        # Dates that are ambiguous or mixed with names are checked as names.
        with contextlib.suppress(ValueError):
            times = parse_times(labels)
            keys = times.values if times.is_known.all() else None
    # A scale without a name, such as wavenumbers, may decrease.
    is_scale = labels.name is None and (keys is None or labels.dtype.kind in "iuf")
    if keys is None:
        templates = _get_templates(labels)
        pattern, n_regular = Counter(templates).most_common(1)[0]
        if "\0" not in pattern or n_regular < 3:
            return
        if 0 < len(labels) - n_regular <= max(1, n_regular / 4):
            label = labels[[template != pattern for template in templates]].tolist()[0]
            raise _make_not_a_step_error(
                label, "breaks the pattern of the others", name
            )
        numbers = _NUMBER.findall(" ".join(map(str, labels.tolist())))
        # A dot may separate month and year, or mark read_csv's duplicate labels.
        if not n_regular == len(labels) == len(numbers) or "." in "".join(numbers):
            return
        keys = np.array(numbers, float)
        # Under other prefixes, numbers may count back, as in "12_days_ago" or "t-12".
        is_scale = is_scale and not is_time_name(pattern.strip("\0 _"))
    if _is_out_of_order(keys, is_scale):
        raise ValueError(
            f"The column labels of {name} are dates or numbers that are out of order, "
            "but columns are read in the order given. Sort them, as with "
            f"{name}.sort_index(axis=1, key=...), or pass {name}.to_numpy()."
        )


def _is_out_of_order(keys: NDArray, may_decrease: bool) -> bool:
    n_falls = np.count_nonzero(keys[1:] < keys[:-1])
    if not n_falls or len(np.unique(keys)) < len(keys):
        return False
    if n_falls == len(keys) - 1:
        return not may_decrease
    # A cycle, such as the hours from 6 to 5, wraps once.
    return not (n_falls == 1 and keys[-1] < keys[0] and keys.dtype.kind != "M")


def is_text_out_of_order(labels: pd.Index) -> bool:
    """Return True if labels differ only in numbers, and those often decrease.

    Half of shuffled labels decrease. Ordered ones do only where a field restarts.
    """
    labels = labels[:MAX_LABELS]
    if len(labels) < MIN_ROWS or not _is_numbered(labels):
        return False
    keys = [list(map(int, re.findall(r"\d+", str(label)))) for label in labels]
    return 3 * sum(after < before for before, after in pairwise(keys)) > len(keys)


def check_unparsed_dates(index: pd.Index, name: str) -> None:
    """Raise if a series' labels are dates in an unknown format, and out of order."""
    if len(index) and _YEAR_FIRST.match(str(index[0])) and is_text_out_of_order(index):
        raise ValueError(
            f"The index of {name} has dates such as {index[0]!r} that are out of "
            f"order, and in an unknown format. {CONVERT}"
        )


def _make_not_a_step_error(label: object, reason: str, name: str) -> ValueError:
    return ValueError(
        f"The column {label!r} of {name} {reason}, so it may be a row number, an id or "
        f"a class, and not a step. Drop it or, for a long table, use {SPLIT}. If it is "
        f"a step, pass {name}.to_numpy()."
    )


def _is_long_table(values: FloatArray) -> bool:
    """Return True if the two leading columns enumerate series and their steps."""
    if len(values) < MIN_ROWS or values.shape[1] < 3:
        return False
    for ids, times in (values[:MAX_ROWS, :2].T, values[:MAX_ROWS, 1::-1].T):
        # Among few rows, sorting would find a pattern in random counts.
        order = np.lexsort((times, ids) if len(ids) > 2 * MIN_ROWS else (ids,))
        same_series = np.diff(ids[order]) == 0
        gaps = np.diff(times[order])[same_series]
        if (
            0.6 < same_series.mean() < 1
            and np.all(gaps * gaps[0] > 0)
            and np.isclose(gaps, np.median(gaps)).mean() > 0.8
        ):
            return True
    return False


def _is_first_column_a_label(values: FloatArray) -> bool:
    """Return True if the first column is integers that do not continue in the next."""
    if len(values) < MIN_ROWS or values.shape[1] < 3:
        return False
    first, others = values[:MAX_ROWS, 0], values[:MAX_ROWS, 1:6]
    if np.isnan(first).any() or not _is_integral(first) or not np.ptp(first):
        return False
    is_row_number = len(np.unique(first)) == len(first) == np.ptp(first) + 1
    if _is_integral(others) and not is_row_number:
        return False
    jumps = np.ma.masked_invalid(np.abs(np.diff(np.c_[first, others]))).mean(axis=0)
    return bool(jumps[0] > 3 * jumps[1:].max())


def check_wide_frame(
    values: FloatArray, labels: pd.Index, index: pd.Index | None, name: str
) -> None:
    """Raise unless each row of a frame is a series, and each column a step."""
    escape = f"If each row is a series, pass {name}.to_numpy()."
    texts = [label for label in labels.tolist() if isinstance(label, str)]
    # In a run of letters, "t" is only a letter.
    has_time_column = any(map(is_time_name, texts)) and max(map(len, texts)) > 1
    if has_time_column or _is_long_table(values):
        raise ValueError(
            f"{name} looks like a long table, with a row for each step, but a row must "
            f"be a whole series. Use {SPLIT}. {escape}"
        )
    check_column_labels(labels, name)
    for direction in (1, -1):
        if _is_first_column_a_label(values[:, ::direction]):
            label = labels[::direction].tolist()[0]
            raise _make_not_a_step_error(label, "has integers unlike the next", name)
    if index is None or _are_times(labels) or is_time_name(labels.name):
        return
    levels = index.levels if isinstance(index, pd.MultiIndex) else [index]
    kinds = {infer_time_kind(level) for level in levels}
    if kinds <= {None} or (len(levels) == 1 and kinds != {"temporal"}):
        return
    if not _is_numbered(labels) or _is_transposed(values):
        if len(levels) > 1:
            raise make_ambiguous_index_error(index, name, escape)
        raise ValueError(
            f"{name} has dates down its rows, but a row must be a whole series. If "
            f"each column is a series, pass {name}.T. {escape}"
        )


def check_panel_columns(
    values: FloatArray, labels: pd.Index, time_level: pd.Index, name: str
) -> None:
    """Raise if the columns of a frame with a MultiIndex look like steps."""
    is_unstacked = labels.name is not None and labels.dtype.kind in "iuf"
    is_many = len(labels) > MAX_NUMBERED_CHANNELS and time_level.dtype.kind in "iuf"
    if _are_times(labels) or (
        _is_numbered(labels)
        and (is_unstacked or is_many or is_smooth_along_columns(values))
    ):
        raise ValueError(
            f"{name} has a MultiIndex and columns like steps, so a row may be a step "
            "or a whole series. For a step, name the index level of the times 'time', "
            f"with {name}.rename_axis. For a series, pass "
            f"{name}.reset_index(drop=True)."
        )


def check_panel_axes(values: FloatArray, index: pd.MultiIndex, name: str) -> None:
    """Raise if values vary smoothly along the first of two levels, and not the last."""
    if index.nlevels != 2 or any(
        level.dtype.kind not in "iuf" for level in index.levels
    ):
        return
    n_first, n_last = index.levshape
    if None in index.names or not n_last < n_first <= 2 * len(index) / n_last:
        return
    grid = np.full((n_first, n_last), np.nan)
    first, last = (
        level.argsort().argsort()[codes]
        for level, codes in zip(index.levels, index.codes, strict=True)
    )
    grid[first, last] = values[:, 0]
    if _is_transposed(grid[:MAX_ROWS]):
        raise make_ambiguous_index_error(index, name, "")


def check_channels(parsed: ParsedInput, name: str, remedy: str) -> None:
    """Raise if a frame's channel looks like a time, a row number or an id."""
    labels, steps = parsed.channels or (), parsed.steps
    if len(labels) < 2:
        return
    for label in labels:
        if isinstance(label, str) and _SAVED_INDEX.fullmatch(label):
            raise ValueError(
                f"The column {label!r} of {name} is a saved index. {remedy}"
            )
    is_counter, is_id = find_counters_and_ids(steps, parsed.lengths)
    # Series of only ramps, or only constants, have no other channel to prefer.
    if (is_counter | is_id).all():
        is_id &= is_counter.any()
        is_counter &= is_id.any()
    if is_counter.any():
        raise ValueError(
            f"The column {labels[is_counter.argmax()]!r} of {name} changes by a "
            "constant step in every series, so it may be a time or a row number, and "
            f"not a channel. {remedy}"
        )
    if is_id.any():
        raise ValueError(
            f"The column {labels[is_id.argmax()]!r} of {name} has one integer for each "
            f"series, so it may be an id or a class, and not a channel. {remedy}"
        )


def _sample_series(steps: FloatArray, lengths: IndexArray | int) -> list[FloatArray]:
    """Return the first rows of some of the concatenated series."""
    if isinstance(lengths, int):
        offsets = np.arange(0, len(steps) + 1, lengths)
    else:
        offsets = compute_offsets(lengths)
    n_series = len(offsets) - 1
    indices = np.linspace(0, n_series - 1, min(n_series, MAX_SERIES)).astype(np.intp)
    return [steps[offsets[i] : offsets[i + 1]][:MAX_ROWS] for i in indices]


def find_counters_and_ids(
    steps: FloatArray, lengths: IndexArray | int
) -> tuple[NDArray, NDArray]:
    """Return which channels are evenly spaced, and which constant, in each series."""
    sample = _sample_series(steps, lengths)
    is_testable = sum(map(len, sample)) >= MIN_ROWS and max(map(len, sample)) >= 3
    is_counter, is_id = np.full((2, steps.shape[1]), is_testable)
    levels, n_even, n_gaps = [], np.zeros(len(is_id)), 0
    for series in sample:
        series = np.sort(series[~np.isnan(series).all(axis=1)], axis=0)
        if len(series) < 2:
            continue
        with np.errstate(invalid="ignore", over="ignore"):
            gaps = np.diff(series, axis=0)
            # The tolerance covers rounding; the fraction below, absent rows.
            n_even += (gaps <= 1.05 * gaps.min(axis=0)).sum(axis=0)
            is_id &= (gaps == 0).all(axis=0) & (series[0] % 1 == 0)
        is_counter &= (gaps > 0).all(axis=0)
        n_gaps += len(gaps)
        levels.append(series[0])
        if not (is_counter | is_id).any():
            break
    if not levels:
        return is_counter & False, is_id & False
    is_id &= (np.array(levels) != levels[0]).any(axis=0)
    return is_counter & (n_even > 0.8 * n_gaps), is_id

"""Convert a column or an index of times, in any form, to one NumPy array."""

import datetime
import decimal
import re
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sklearn_tsot._input.arrays import convert_to_floats, scatter
from sklearn_tsot._input.dataframes import factorize, get_cells, is_missing, is_text
from sklearn_tsot._input.datetime_formats import (
    NUMBERS,
    is_date_text,
    make_mixed_zones_error,
    parse_digits,
    parse_text,
)
from sklearn_tsot._utils.typing import FloatArray, IndexArray

_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_MONTH_DOT_YEAR = r"(?:0[1-9]|1[0-2])\.(?:18|19|20)\d\d"
_DURATION = r"(?:-?\d+ days?,? \+?)?\d+:\d\d(?::\d\d(?:\.\d+)?)?"
ONE_SECOND = np.timedelta64(1, "s")


class Times(NamedTuple):
    """The times of a table's rows."""

    values: NDArray  # numbers, timedelta64 or datetime64, of the rows that have one
    is_known: NDArray[np.bool_]  # which rows have one
    zone: str | None = None  # if set, `values` are in UTC
    datetime_format: str | None = None  # pass it on to parse later rows alike
    utc_offsets: NDArray | None = None  # of `values`, if no named zone gives them
    freq: pd.DateOffset | None = None  # of a pandas index
    is_time_of_day: bool = False  # then the order across midnight is unknown

    def take(self, indices: IndexArray | slice) -> Self:
        """Return the times at `indices` of `values`."""
        values = self.values[indices]
        return self._replace(
            values=values,
            is_known=np.ones(len(values), bool),
            utc_offsets=None if self.utc_offsets is None else self.utc_offsets[indices],
        )

    def expand(self, codes: IndexArray) -> Self:
        """Return the times of rows that refer to these by `codes`, or -1 for none."""
        is_known = np.append(self.is_known, False)[codes]
        if not (is_known.all() and self.is_known.all()):
            codes = (np.cumsum(self.is_known) - 1)[codes[is_known]]
        return self.take(codes)._replace(is_known=is_known)

    def fill_unknown(self) -> NDArray:
        """Return a new array with an entry for every row: NaN or NaT if unknown."""
        if self.is_known.all():
            return self.values.copy()
        return scatter(self.values, np.flatnonzero(self.is_known), len(self.is_known))

    def to_local_time(self) -> NDArray:
        """Return `values` as naive times in their own zone or offsets."""
        if self.utc_offsets is not None:
            return self.values + self.utc_offsets
        if self.zone in (None, "UTC"):
            return self.values
        zoned = pd.DatetimeIndex(self.values).tz_localize("UTC").tz_convert(self.zone)
        return zoned.tz_localize(None).to_numpy()


def parse_time_column(
    column: Any, name: str, datetime_format: str | None = None
) -> Times:
    """Parse a column of times, which is called `name` in errors."""
    try:
        if is_text(column):
            # Each library factorizes its own text faster than as Python objects.
            codes, distinct = factorize(column)
            return parse_times(distinct, datetime_format).expand(codes)
        return parse_times(column, datetime_format)
    except ValueError as error:
        raise ValueError(f"Cannot read {name}. {error}") from None


def parse_times(column: Any, datetime_format: str | None = None) -> Times:
    """Parse a NumPy array, a pandas index, or a series of any library."""
    values, zone = _get_cells_and_zone(column)
    if values.dtype.kind in "OUT":
        codes, distinct = pd.factorize(values.astype(object, copy=False))
        is_known = ~is_missing(distinct)
        times = _parse_objects(distinct[is_known], datetime_format)
        return times._replace(is_known=is_known).expand(codes)
    is_known = ~is_missing(values)
    times = _parse_array(
        values if is_known.all() else values[is_known], datetime_format
    )
    if zone is not None and is_known.any():
        times = times._replace(zone=_get_zone_name(zone))
        if times.zone is None:
            local = pd.DatetimeIndex(column).tz_localize(None).to_numpy()[is_known]
            times = _apply_utc_offsets(local, local - times.values, None)
    freq = column.freq if isinstance(column, pd.DatetimeIndex) else None
    return times._replace(is_known=is_known, freq=freq)


def _get_cells_and_zone(column: Any) -> tuple[NDArray, Any]:
    """Return a column's cells, in UTC if its dtype has a time zone, and that zone."""
    if isinstance(column, np.ma.MaskedArray) and np.ma.is_masked(column):
        return convert_to_floats(column, "The times"), None
    if isinstance(column, np.ndarray):
        return np.asarray(column), None
    if isinstance(column, (pd.Series, pd.Index)):
        if isinstance(column.dtype, pd.PeriodDtype):
            # `to_timestamp` would overflow before 1677 in pandas 2.
            ordinals = pd.PeriodIndex(column).asfreq("us", "start").asi8
            return ordinals.view("datetime64[us]"), None
        if zone := getattr(column.dtype, "tz", None):
            return pd.DatetimeIndex(column).tz_convert(None).to_numpy(), zone
        return column.to_numpy(), None
    series = nw.from_native(column, series_only=True, pass_through=True)
    return get_cells(column), getattr(getattr(series, "dtype", 0), "time_zone", None)


def _get_zone_name(zone: Any) -> str | None:
    """Return the IANA name of a tzinfo, or None if it has none."""
    if isinstance(zone, str) or zone == datetime.UTC:
        return str(zone)
    return getattr(zone, "key", None) or getattr(zone, "zone", None)


def _parse_array(values: NDArray, datetime_format: str | None) -> Times:
    """Parse a typed array that has no missing value."""
    is_known, kind = np.ones(len(values), bool), values.dtype.kind
    if not len(values):
        return Times(np.empty(0), is_known, None, datetime_format)
    if kind in "mM":
        # Months and years have no fixed length.
        dtype = np.promote_types(values.dtype, f"{kind}8[s]")
        return Times(values.astype(dtype, copy=False), is_known, None, datetime_format)
    if kind not in "iuf":
        raise ValueError("The times must be all numbers, all dates or all durations.")
    if kind == "f" and np.isinf(values).any():
        raise ValueError("The times must be finite, but one is infinite.")
    if datetime_format != NUMBERS and (parsed := parse_digits(values, datetime_format)):
        return _parse_array(*parsed)
    values = values.astype(np.float64 if kind == "f" else np.int64, copy=False)
    return Times(values, is_known, None, NUMBERS)


def _parse_objects(cells: NDArray, datetime_format: str | None) -> Times:
    """Parse distinct Python objects, none of which is missing."""
    if not len(cells):
        return _parse_array(cells, datetime_format)
    if pd.api.types.infer_dtype(cells) == "string":
        return _parse_strings(pd.Index(cells).str.strip(), datetime_format)
    offsets = [_get_utc_offset(cell) for cell in cells]
    if 0 < offsets.count(None) < len(offsets):
        raise make_mixed_zones_error()
    scalars = np.array([_convert_scalar(cell) for cell in cells])
    times = _parse_array(scalars, datetime_format)
    if offsets[0] is None:
        return times._replace(is_time_of_day=isinstance(cells[0], datetime.time))
    times = _apply_utc_offsets(times.values, np.array(offsets, "m8[s]"), None)
    return times._replace(zone=_get_zone_name(cells[0].tzinfo) or times.zone)


def _parse_strings(texts: pd.Index, datetime_format: str | None) -> Times:
    def all_match(pattern: str) -> bool:
        return bool(re.fullmatch(pattern, texts[0])) and all(
            texts.str.fullmatch(pattern)
        )

    if all_match(_NUMBER) and not all_match(_MONTH_DOT_YEAR):
        dtype = np.int64 if all_match(r"[+-]?\d{1,19}") else np.float64
        return _parse_array(texts.to_numpy().astype(dtype), datetime_format)
    if all_match(_DURATION):
        with_seconds = texts.where(texts.str.count(":") > 1, texts + ":00")
        durations = pd.to_timedelta(with_seconds)
        is_time_of_day = "day" not in texts[0] and durations.max().days < 1
        times = _parse_array(durations.to_numpy(), None)
        return times._replace(is_time_of_day=is_time_of_day)
    local, utc_offsets, datetime_format = parse_text(texts, datetime_format)
    if utc_offsets is None:
        return _parse_array(local, datetime_format)
    return _apply_utc_offsets(local, utc_offsets, datetime_format)


def _apply_utc_offsets(
    local: NDArray, utc_offsets: NDArray, datetime_format: str | None
) -> Times:
    """Return local times in UTC, with the earliest one's offset as their zone."""
    times = _parse_array(local - utc_offsets, datetime_format)
    first_offset = utc_offsets[times.values.argmin()].astype("timedelta64[s]").item()
    zone = str(datetime.timezone(first_offset))
    return times._replace(zone=zone, utc_offsets=utc_offsets)


def _get_utc_offset(cell: Any) -> datetime.timedelta | None:
    return cell.utcoffset() if isinstance(cell, datetime.datetime) else None


def _convert_scalar(cell: Any) -> Any:
    """Return a date, in local time, a duration or a decimal as a NumPy scalar."""
    if isinstance(cell, decimal.Decimal):
        return float(cell)
    if isinstance(cell, pd.Period):
        return np.datetime64(cell.asfreq("us", "start").ordinal, "us")
    if isinstance(cell, datetime.time):
        midnight = datetime.datetime.min
        cell = datetime.datetime.combine(midnight, cell, None) - midnight
    if isinstance(cell, datetime.datetime):
        cell = cell.replace(tzinfo=None)
    if isinstance(cell, datetime.date):
        return np.datetime64(cell)
    return np.timedelta64(cell) if isinstance(cell, datetime.timedelta) else cell


def concatenate_times(parts: Sequence[Times]) -> Times:
    """Concatenate the times of several series.

    If they differ in kind, each series' times become numbers from its first one.
    """
    is_known = np.concatenate([part.is_known for part in parts])
    parts = [part for part in parts if len(part.values)] or parts
    if len({part.zone is None for part in parts if part.values.dtype.kind == "M"}) > 1:
        raise make_mixed_zones_error()
    if not all(is_same_kind(part.values, parts[0].values) for part in parts):
        numbers = [compute_elapsed(part.values, part.values[0]) for part in parts]
        return Times(np.concatenate(numbers), is_known)
    utc_offsets = None
    if any(p.zone != parts[0].zone or p.utc_offsets is not None for p in parts):
        utc_offsets = np.concatenate([p.to_local_time() - p.values for p in parts])
    return parts[0]._replace(
        values=np.concatenate([part.values for part in parts]),
        is_known=is_known,
        utc_offsets=utc_offsets,
        freq=parts[0].freq if len({part.freq for part in parts}) == 1 else None,
    )


def infer_time_kind(column: Any) -> Literal["temporal", "ordinal"] | None:
    """Return whether a column or an index level can contain times.

    Dates and durations are "temporal". Numbers and times of day are "ordinal": they
    have an order, but may be something else. Other labels give None.
    """
    dtype = getattr(column, "dtype", None)
    if isinstance(dtype, pd.PeriodDtype):
        return "temporal"
    if (kind := getattr(dtype, "kind", "O")) in "OUT":
        cells = get_cells(column)
        kind = cells.dtype.kind
    if kind not in "OUT":
        return "temporal" if kind in "mM" else "ordinal" if kind in "iuf" else None
    # The first, middle and last cells, since a header or a total may be among dates.
    cells = cells[~pd.isna(cells)]
    sample = cells[[0, len(cells) // 2, -1]].tolist() if len(cells) else []
    if all(map(_is_number_text, sample)):
        is_dated = bool(sample) and all(map(is_date_text, sample))
        return "temporal" if is_dated else None
    for cell in sample:
        if isinstance(cell, (datetime.date, datetime.timedelta, pd.Period)):
            return "temporal"
        if isinstance(cell, str) and not _is_number_text(cell) and is_date_text(cell):
            return "temporal"
    is_ordinal = all(
        re.fullmatch(_DURATION, cell.strip())
        if isinstance(cell, str)
        else isinstance(cell, (int, float, datetime.time))
        for cell in sample
    )
    return "ordinal" if is_ordinal else None


def _is_number_text(cell: Any) -> bool:
    return isinstance(cell, str) and re.fullmatch(_NUMBER, cell) is not None


def is_same_kind(times: NDArray, others: NDArray) -> bool:
    """Return True if both are numbers, both dates or both durations."""
    return times.dtype.kind.replace("i", "f") == others.dtype.kind.replace("i", "f")


def check_comparable(times: Times, name: str, other: Times, other_name: str) -> None:
    """Raise unless both times are of one kind, and both naive or both zoned."""
    if not is_same_kind(times.values, other.values):
        raise ValueError(
            f"The times of {name} are {times.values.dtype}, but those of {other_name} "
            f"are {other.values.dtype}. Convert both to one kind."
        )
    if (times.zone is None) != (other.zone is None):
        raise ValueError(
            f"{name} has the time zone {times.zone}, but {other_name} has "
            f"{other.zone}. Give both one, as with pandas' tz_localize."
        )


def compute_elapsed(times: NDArray, origin: Any) -> FloatArray:
    """Return the time since `origin`: in seconds, unless the times are numbers."""
    if times.dtype.kind not in "mM":
        return (times - origin).astype(np.float64)
    if np.datetime_data(np.result_type(times, origin))[0] in ("s", "ms", "us"):
        return (times - origin) / ONE_SECOND
    # In nanoseconds, a difference of three centuries would overflow.
    unit = f"{times.dtype.kind}8[s]"
    seconds, start = times.astype(unit), origin.astype(unit)
    remainder = (times - seconds) - (origin - start)
    return (seconds - start) / ONE_SECOND + remainder / ONE_SECOND

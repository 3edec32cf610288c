"""Find the one format in which pandas parses a column of text or digits as dates.

A `datetime_format` records what a single date leaves open and a whole column decides:
DAY_FIRST, MONTH_FIRST, NUMBERS or a format of digits. Fitted models store it, so that
later rows are parsed in the same way.
"""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

DAY_FIRST, MONTH_FIRST, NUMBERS = "day first", "month first", "numbers"
CONVERT = "Convert them with pandas.to_datetime(times, format=...)."

_TIME_OF_DAY = re.compile(r"(?<![\d:])\d\d?:\d\d(:\d\d)?([.,]\d+)?( ?[AaPp][Mm])?")
_UTC_OFFSET = (
    r"^(.*(?:\d:\d\d(?:[.,]\d+)?|\dT\d+)(?: ?[AP]M)?)"
    r" ?(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)$"
)
_ISO_DATE = re.compile(r"(\d{4}-\d\d-\d\d|\d{8}(?=[T ]))([T ][\d:.]+)?")
_ISO_WEEK = r"^(\d{4})[ -]?[Ww](\d\d?)-?(\d)?$"
_QUARTER = r"^(?:(\d{4})[ -]?[Qq]([1-4])|[Qq]([1-4])[ /-]?(\d{4}))$"
_WORD_DIRECTIVES = {
    date.strftime(directive).lower(): directive
    for directive in ("%B", "%b", "%A", "%a")
    for date in pd.date_range("2000-01-15", periods=12, freq="30D")
}

_YEAR_FIRST_DIGITS = {
    6: "%Y%m",
    8: "%Y%m%d",
    10: "%Y%m%d%H",
    12: "%Y%m%d%H%M",
    14: "%Y%m%d%H%M%S",
}
_OTHER_DIGITS = {6: ["%y%m%d", "%d%m%y", "%m%d%y"], 8: ["%d%m%Y", "%m%d%Y"]}
# Digits that spell other years are more likely a counter, or seconds since 1970.
MIN_YEAR, MAX_YEAR = 1800, 2099
# A wrong century moves a date by 100 years, so a shorter span has none.
MAX_TWO_DIGIT_SPAN = 50
# If this fraction of the numbers are dates, the others are errors among dates.
MIN_DATE_FRACTION, SAMPLE_SIZE = 0.8, 64


def is_date_text(text: str) -> bool:
    """Return True if `text` is a date in some format, and no name such as "T2024"."""
    if text.isdecimal():
        return _find_digit_format(np.array([float(text)])) is not None
    if not re.search(r"\d.*\d.*\d", text):
        return False
    text = re.sub(r" ?(UTC|GMT) ?[+-].*", "", text.strip())
    texts, formats = _find_formats(_split_utc_offsets(pd.Index([text]))[0])
    years = [_parse_format(texts, form).year[0] for form in formats.values()]
    return any(1500 < year < 2500 for year in years)


def parse_text(
    texts: pd.Index, datetime_format: str | None
) -> tuple[NDArray, NDArray | None, str | None]:
    """Return the local times, their UTC offsets if any, and the `datetime_format`."""
    local_texts, utc_offsets = _split_utc_offsets(texts)
    local_texts, formats = _find_formats(local_texts)
    if datetime_format in formats:
        formats = {datetime_format: formats[datetime_format]}
    readings = {key: _parse_format(local_texts, form) for key, form in formats.items()}
    year_first = readings.pop("year first", None)
    valid = [(order, dates) for order, dates in readings.items() if not dates.hasnans]
    if not valid:
        row = max((dates.isna().argmax() for dates in readings.values()), default=0)
        raise ValueError(
            f"The times must be dates with a year, all in one format; got "
            f"{texts[row]!r}{f' after {texts[0]!r}' if row else ''}. {CONVERT}"
        )
    order, dates = valid[0]
    if (differs := dates != valid[-1][1]).any():
        raise ValueError(
            f"In times such as {texts[differs.argmax()]!r}, the day and the month are "
            "ambiguous. Convert them with pandas.to_datetime(times, dayfirst=...)."
        )
    if "%y" in formats[order]:
        _check_two_digit_years(texts[0], dates, year_first)
    if len(valid) == 1 and order:
        datetime_format = order
    return dates.to_numpy(), utc_offsets, datetime_format


def _check_two_digit_years(
    example: str, dates: pd.DatetimeIndex, year_first: pd.DatetimeIndex | None
) -> None:
    span = dates.max() - dates.min()
    fits_year_first = year_first is not None and not year_first.hasnans
    if fits_year_first and np.ptp(np.asarray(year_first)) < span:
        problem = "the day and the year are"
    elif span.days > 365 * MAX_TWO_DIGIT_SPAN and not dates.is_monotonic_increasing:
        problem = "the century is"
    else:
        return
    raise ValueError(f"In times such as {example!r}, {problem} ambiguous. {CONVERT}")


def _split_utc_offsets(texts: pd.Index) -> tuple[pd.Index, NDArray | None]:
    """Return the texts without their UTC offsets, and the offsets if they have any."""
    suspects = texts[texts.str.contains(r"[:T].*[ZCT+-]")]
    if suspects.empty:
        return texts, None
    if len(posix := suspects[suspects.str.contains(r"(?:UTC|GMT) ?[+-]")]):
        raise ValueError(
            f"In times such as {posix[0]!r}, the sign of the offset is ambiguous: "
            "POSIX and ISO 8601 disagree. For ISO's, convert them with "
            'pandas.to_datetime(times, format="... UTC%z", utc=True).'
        )
    parts = texts.str.extract(_UTC_OFFSET)
    codes, suffixes = parts[1].factorize()
    if suffixes.empty:
        return texts, None
    if codes.min() < 0:
        raise make_mixed_zones_error()
    offsets = [pd.Timestamp(f"2000-01-01 00:00 {end}").utcoffset() for end in suffixes]
    return pd.Index(parts[0]), np.array(offsets, "timedelta64[s]")[codes]


def make_mixed_zones_error() -> ValueError:
    """Return the error for naive times among zoned ones."""
    return ValueError(
        "Some of the times have a time zone or offset, and others have none. Give all "
        "of them one, as with pandas' tz_localize."
    )


def _find_formats(texts: pd.Index) -> tuple[pd.Index, dict[str, str]]:
    """Return the texts as pandas can parse them, and a format for each field order."""
    example = texts[0]
    if re.match(_ISO_WEEK, example):
        year, week, day = (part for _, part in texts.str.extract(_ISO_WEEK).items())
        return pd.Index(year + " " + week + " " + day.fillna("1")), {"": "%G %V %u"}
    if re.match(_QUARTER, example):
        fields = texts.str.extract(_QUARTER).astype(float).to_numpy()
        year, quarter = np.fmax(fields[:, :2], fields[:, :1:-1]).T
        months = pd.Index(100 * year + 3 * quarter - 2).astype("Int64")
        return months.astype(str), {"": "%Y%m"}
    if _ISO_DATE.fullmatch(example):
        return texts, {"": "ISO8601"}
    # "May" is both a full and an abbreviated name.
    unambiguous = (text for text in texts if "may" not in text.lower())
    return texts, _list_formats(next(unambiguous, example))


def _list_formats(example: str) -> dict[str, str]:
    """Return the strptime format of `example` under each possible order of fields.

    pandas' `guess_datetime_format` finds none for a year of two digits.
    """

    def replace_time(match: re.Match[str]) -> str:
        seconds, fraction, suffix = match.groups("")
        time = "%M" + ":%S" * bool(seconds) + fraction[:1] + "%f" * bool(fraction)
        return f"%I:{time}{suffix[:-2]}%p" if suffix else f"%H:{time}"

    def replace_word(match: re.Match[str]) -> str:
        return _WORD_DIRECTIVES.get(match[0].lower(), match[0])

    if not re.fullmatch(r"[\w ,./:-]+", example):
        return {}
    template = re.sub(r"[A-Za-z]{3,}", replace_word, example)
    template = _TIME_OF_DAY.sub(replace_time, template)
    template = re.sub(r"(?<!\d)\d{4}(?!\d)", "%Y", template)
    template, n_fields = re.subn(r"(?<!\d)\d\d?(?!\d)", "%{}", template)
    directives = re.findall(r"%\w", template)
    literals = re.sub(r"%(\w|{})", " ", template)
    if len({*directives}) < len(directives) or re.search(r"[^\WTM]|^[TM]", literals):
        return {}
    if "%b" in template.lower():
        orders = {"": "d"[:n_fields] if "%Y" in template else "dy"}
    elif "%Y" not in template:
        orders = {DAY_FIRST: "dmy", MONTH_FIRST: "mdy", "year first": "ymd"}
    elif n_fields == 2 and template.index("%{}") < template.index("%Y"):
        orders = {DAY_FIRST: "dm", MONTH_FIRST: "md"}
    else:
        orders = {"": "md" if n_fields == 2 else "m"}
    return {
        order: template.format(*fields)
        for order, fields in orders.items()
        if len(fields) == n_fields
    }


def _parse_format(texts: pd.Index, form: str) -> pd.DatetimeIndex:
    """Return the dates, with NaT where a text does not have the format."""
    return pd.to_datetime(texts, format=form, errors="coerce", cache=False)


def parse_digits(
    numbers: NDArray, datetime_format: str | None
) -> tuple[NDArray, str] | None:
    """Return the dates and their format if the numbers are year-first dates."""
    is_fitted = datetime_format is not None and datetime_format.startswith("%")
    if form := datetime_format if is_fitted else _find_digit_format(numbers):
        dates = _parse_digit_format(numbers, form)
        if (is_date := ~np.isnat(dates)).all():
            return dates, form
        if is_date.mean() >= MIN_DATE_FRACTION:
            raise ValueError(
                f"Most times are date codes in the format {form!r}, but "
                f"{numbers[is_date.argmin()]:.15g} is not. {CONVERT} If they are "
                "numbers, subtract the smallest."
            )
    _check_not_time_codes(numbers)
    return None


def _take_sample(numbers: NDArray) -> NDArray:
    """Return a few numbers, which rule out most formats at little cost."""
    return numbers[:: -(-len(numbers) // SAMPLE_SIZE)]


def _find_digit_format(numbers: NDArray) -> str | None:
    """Return the year-first format that most numbers have, if any."""
    sample = np.sort(_take_sample(numbers))
    if form := _YEAR_FIRST_DIGITS.get(len(f"{sample[len(sample) // 2]:.0f}")):
        is_date = ~np.isnat(_parse_digit_format(sample, form))
        return form if is_date.mean() >= MIN_DATE_FRACTION else None
    return None


def _parse_digit_format(numbers: NDArray, form: str) -> NDArray:
    """Return the dates, with NaT where a number does not have the format."""
    codes, distinct = pd.factorize(numbers)
    width = len(pd.Timestamp(0).strftime(form))
    texts = pd.Index(distinct).astype(str).str.removesuffix(".0").str.zfill(width)
    dates = _parse_format(texts, form)
    is_valid = (dates.year >= MIN_YEAR) & (dates.year <= MAX_YEAR)
    return dates.where(is_valid & (texts.str.len() == width)).to_numpy()[codes]


def _check_not_time_codes(numbers: NDArray) -> None:
    """Raise for codes whose order or spacing as numbers is not that in time."""
    if _are_date_codes(numbers) or _are_decimal_codes(numbers) or _are_hhmm(numbers):
        raise ValueError(
            f"Times such as {numbers.min():.15g} look like date codes or times of day, "
            f"but only year, month, day is read. {CONVERT} If they are numbers, "
            "subtract the smallest."
        )


def _are_date_codes(numbers: NDArray) -> bool:
    """Return True for digits such as 13032021, 210313 or the week 202153."""
    n_digits = len(f"{numbers.max():.0f}")
    if not 5 <= n_digits <= 8 or numbers.min() <= 100 or (numbers % 1).any():
        return False
    distinct = np.sort(pd.unique(numbers))
    if n_digits <= 6 and len(np.unique(np.diff(distinct))) <= 1:
        return False
    if n_digits < 8:
        # A year, then a quarter, a week or a day of the year.
        years, counts = np.divmod(distinct, 10 ** (n_digits - 4))
        max_count = (4, 53, 366)[n_digits - 5]
        if MIN_YEAR <= years[0] < years[-1] <= MAX_YEAR and counts.max() <= max_count:
            return True
    # A leading field loses its zero.
    samples = _take_sample(distinct), distinct
    return any(
        all(not np.isnat(_parse_digit_format(part, form)).any() for part in samples)
        for form in _OTHER_DIGITS[n_digits + n_digits % 2]
    )


def _are_decimal_codes(numbers: NDArray) -> bool:
    """Return True for a year, a dot and a quarter, month or week, such as 2021.03."""
    if not MIN_YEAR < numbers.min() < numbers.max() < MAX_YEAR + 1:
        return False
    # The tolerance covers float32.
    codes = 100 * pd.unique(numbers).astype(np.float64)
    is_code = np.allclose(codes, codes.round(), 0, 0.02) and (codes.round() % 100).all()
    return bool(is_code) and _are_date_codes(codes.round())


def _are_hhmm(numbers: NDArray) -> bool:
    """Return True if digits such as 955, 1000 are evenly spaced only as HHMM."""
    if numbers.min() < 0 or numbers.max() > 2400 or (numbers[:1000] % 100 >= 60).any():
        return False
    distinct = np.sort(pd.unique(numbers))
    gaps = np.diff(distinct // 100 * 60 + distinct % 100)
    # One jump may be a gap in a counter.
    n_jumps = np.count_nonzero(np.diff(distinct) != gaps)
    return bool(1 < n_jumps < len(gaps) and np.ptp(gaps) == 0)

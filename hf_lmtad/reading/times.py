"""Times in any usual form -> (seconds since 1970, the UTC offset that the value states).

With an offset the seconds are UTC. Without one the offset is NaN and the seconds are the clock's reading.
A value's meaning depends on nothing but itself and the `Notation`.
"""

import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from math import nan
from typing import Any

import dateutil.parser
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_lmtad.reading.values import UNREADABLE, Column, is_text, mapped, numbers, to_number, to_text, try_cast, typed
from hf_lmtad.reading.zones import offsets_at

type Times = tuple[np.ndarray, np.ndarray]

DAY_S = 86_400
DATE_ORDERS = ("day-first", "month-first", "year-first")
FIRST_EPOCH_S = 1e8  # 1973; smaller numbers count seconds from some start of their own
_EPOCH, _EPOCH_UTC = datetime(1970, 1, 1), datetime(1970, 1, 1, tzinfo=UTC)
SERIAL_1970, SERIAL_2100 = 25_569, 73_051
_UNIT_FROM, _MICROS_PER_UNIT = np.array([1e11, 1e14, 1e17]), np.array([1e6, 1e3, 1, 1e-3])
_ARROW_PAYS_FROM = 64
_PATTERNS = {"day-first": "%d %m {}", "month-first": "%m %d {}", "year-first": "{} %m %d"}
DATE = re.compile(r"(\d{4}|\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d?)(?!\d)\.?[ T,_]*")
_CLOCK = re.compile(
    r"(\d\d?)[:.](\d\d)(?:[:.](\d\d)(?:[.,](\d+))?)?\s*(?:([ap])\.?m\.?)?\s*(z|utc|gmt)?\s*"
    r"(?:([-+])(\d\d?):?(\d\d)?(?: [a-z]{3,5}| [-+]\d+)?(?: m=\S+)?)?",  # Go writes the zone's name after the offset
    re.IGNORECASE,
)


@dataclass(frozen=True, kw_only=True)
class Notation:
    """What single values cannot say about how the data is written."""

    date_order: str | None = None  # of dates that do not begin with a whole year; without it they are unreadable
    serial_dates: bool | None = None  # whether small numbers are spreadsheet days or seconds; None if never seen
    decimal_comma: bool | None = None  # whether 1,200 is 1.2; None if no number has had a comma


def parse_times(values: Column, form: Notation) -> Times:
    if (column := typed(values)) is not None:
        return _of_column(column, form)
    kinds = {values.dtype.type} if isinstance(values, np.ndarray) else set(map(type, values))
    if kinds <= {float, int, np.float64, np.int64}:
        return _of_numbers(numbers(values), form.serial_dates)
    if kinds == {str} and len(values) >= _ARROW_PAYS_FROM:
        return _of_column(pa.array(values, pa.large_string()), form)
    return _of_values(values, form)


def seconds_of(moments: pa.Array) -> np.ndarray:
    micros = moments.cast(pa.timestamp("us", getattr(moments.type, "tz", None)), safe=False)
    return numbers(micros.view(pa.int64())) / 1e6


def clock_of(value: Any) -> tuple[float, float] | None:
    """A time of day such as 09:30 or 093000, as seconds from midnight and an offset. None for any other value."""
    if isinstance(value, timedelta):
        return value.total_seconds(), nan
    text = value.isoformat() if isinstance(value, time) else to_text(value) or ""
    if match := re.fullmatch(r"(\d{1,6})(\.\d+)?", text):
        if match[1] == "0" and len(match[2] or "") > 3:  # a spreadsheet's share of the day
            return round(float(text) * DAY_S), nan
        digits = match[1].zfill(6)
        text = f"{digits[:2]}:{digits[2:4]}:{digits[4:]}{match[2] or ''}"
    # A spreadsheet gives a time of day a date just before 1900.
    text = re.sub(r"^1899[-/]12[-/]3[01][ T]", "", text)
    if ":" not in text or not _CLOCK.fullmatch(text):
        return None
    micros, offset_s = _clock(text)
    return micros / 1e6, offset_s


def with_dashes(value: Any) -> Any:
    """In a column of dates, 240314 is 24-03-14. A frame drops its first zero, which leaves no plausible serial date."""
    text = to_text(value) or ""
    if text.isdigit() and (len(text) == 6 or (len(text) == 5 and not SERIAL_1970 < int(text) < SERIAL_2100)):
        return "-".join(re.findall("..", text.zfill(6)))
    return value


def _of_column(column: pa.Array, form: Notation) -> Times:
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        time_s, zone = seconds_of(column), getattr(column.type, "tz", None)
        return time_s, offsets_at(zone, time_s) if zone else np.full(len(column), nan)
    if pa.types.is_duration(column.type):
        return numbers(column.cast(pa.duration("us"), safe=False).view(pa.int64())) / 1e6, np.full(len(column), nan)
    if not is_text(column) or try_cast(column, pa.float64()) is not None:
        return _of_numbers(numbers(column), form.serial_dates)
    if (naive := try_cast(column, pa.timestamp("us"))) is not None:
        return seconds_of(naive), np.full(len(column), nan)
    if (aware := try_cast(column, pa.timestamp("us", "UTC"))) is not None:
        if pc.all(pc.ends_with(column, "Z")).as_py():
            return seconds_of(aware), np.zeros(len(column))
        return seconds_of(aware), mapped(pc.utf8_slice_codeunits(column, -6), offset_at_end)
    encoded = pc.dictionary_encode(column, null_encoding="encode")
    time_s, offset_s = _of_values(encoded.dictionary.to_pylist(), form)
    return time_s[encoded.indices.to_numpy()], offset_s[encoded.indices.to_numpy()]


def offset_at_end(text: str | None) -> float:
    match = re.search(r"[-+]\d[\d:]*$", text or "")
    return _clock(f"0:00{match[0]}")[1] if match else 0.0


def _of_values(values: Iterable[Any], form: Notation) -> Times:
    """Python values of any mix of types."""
    parsed, numeric = [], []
    for i, value in enumerate(values):
        if (moment := _of_value(value, form.date_order)) is None:
            numeric.append(i)
        parsed.append(moment or (to_number(value), nan))
    time_s, offset_s = np.array(parsed, float).reshape(-1, 2).T
    if numeric:
        time_s[numeric], offset_s[numeric] = _of_numbers(time_s[numeric], form.serial_dates)
    return time_s, offset_s


def _of_value(value: Any, date_order: str | None) -> tuple[float, float] | None:
    """None for a number, and for a word for "missing"."""
    if isinstance(value, str):
        text = value.strip()
        if text[4:5] == "-" or (text[8:9] in ("T", " ") and text[:8].isdigit()):
            try:
                return _of_datetime(datetime.fromisoformat(text))
            except ValueError:
                pass
        if match := DATE.match(text):
            clock_us, offset_s = _clock(text[match.end() :] or "0:00")
            return (_day_s(match[1], match[3], match[4], date_order) * 1e6 + clock_us) / 1e6, offset_s
        return _with_month_name(text) if to_number(text) == UNREADABLE else None
    if isinstance(value, datetime):
        return _of_datetime(value) if value == value else (nan, nan)
    if isinstance(value, date | np.datetime64):
        return float((np.datetime64(value, "us") - np.datetime64(0, "us")) / np.timedelta64(1, "s")), nan
    return (value.total_seconds(), nan) if isinstance(value, timedelta) else None


def _of_datetime(moment: datetime) -> tuple[float, float]:
    # Through the base class, which is ten times as fast as a pandas Timestamp's own arithmetic.
    offset = datetime.utcoffset(moment)
    if offset is None:
        return datetime.__sub__(moment, _EPOCH).total_seconds(), nan
    return datetime.__sub__(moment, _EPOCH_UTC).total_seconds(), offset.total_seconds()


# A column has far fewer dates and times of day than values, so the two are read apart and remembered.
@lru_cache(maxsize=65_536)
def _day_s(first: str, second: str, third: str, date_order: str | None) -> float:
    if order := "year-first" if len(first) == 4 else date_order:
        pattern = _PATTERNS[order].format("%Y" if 4 in (len(first), len(third)) else "%y")
        with suppress(ValueError):
            return _of_datetime(datetime.strptime(f"{first} {second} {third}", pattern))[0]
    return UNREADABLE


@lru_cache(maxsize=131_072)
def _clock(text: str) -> tuple[float, float]:
    """Microseconds from the date's midnight (in UTC if an offset is stated), and that offset."""
    if not (match := _CLOCK.fullmatch(text)):
        return UNREADABLE, nan
    hours, minutes, seconds, fraction, half, utc, sign, offset_hours, offset_minutes = match.groups("")
    hour = int(hours) % 12 + 12 * (half in "pP") if half else int(hours)
    if int(hours) > 24 or int(minutes) > 59 or int(seconds or 0) > 60:
        return UNREADABLE, nan
    offset_s = int(f"{sign}1") * (int(offset_hours or 0) * 3600 + int(offset_minutes or 0) * 60)
    whole_s = hour * 3600 + int(minutes) * 60 + int(seconds or 0) - offset_s
    return whole_s * 1e6 + int(fraction[:6].ljust(6, "0")), offset_s if utc or sign else nan


def _with_month_name(text: str) -> tuple[float, float]:
    # dateutil reads GMT+1 as POSIX does, an hour west. JavaScript also adds the zone's name in brackets.
    text = re.sub(r"(?:GMT|UTC) ?([-+][\d:]+)(?: \(.*\))?$", r"\1", text[:200], flags=re.IGNORECASE)
    if len(text) < 60 and re.search("jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", text, re.IGNORECASE):
        # dateutil fills in a missing year and drops an unknown zone; neither may pass.
        with warnings.catch_warnings(action="error"), suppress(ValueError, OverflowError, Warning):
            moment = dateutil.parser.parse(text, default=datetime(1, 1, 1), dayfirst=not text[:4].isdigit())
            if moment.year > 1:
                return _of_datetime(moment)
    return UNREADABLE, nan


def _of_digits(value: float) -> tuple[float, float]:
    """Such as 20240313, 202403130800, 20240313080000 or 240313080000."""
    digits = f"{value + 2e13 * (2.1e11 <= value < 4e11):.0f}".ljust(14, "0")
    return _of_value(f"{digits[:8]}T{digits[8:]}", None) or (UNREADABLE, nan)


def _of_numbers(values: np.ndarray, serial: bool | None) -> Times:
    """Epoch seconds, milliseconds, microseconds and nanoseconds are told apart by size."""
    if np.count_nonzero((values >= FIRST_EPOCH_S) & (values < 1e11)) == len(values):  # the commonest case, kept quick
        return np.rint(values * 1e6) / 1e6, np.zeros(len(values))
    offset_s = np.where(values >= FIRST_EPOCH_S, 0.0, nan)
    seconds = np.rint(values * _MICROS_PER_UNIT[_UNIT_FROM.searchsorted(values, "right")]) / 1e6
    if serial:
        days = np.flatnonzero((values >= SERIAL_1970) & (values <= SERIAL_2100))
        exact_s = (values[days] - SERIAL_1970) * DAY_S
        # A serial date printed to seven decimals or fewer is good to the second only.
        coarse = np.isclose(values[days] * 1e7, np.rint(values[days] * 1e7), rtol=0, atol=1e-3)
        seconds[days] = np.where(coarse, np.rint(exact_s), np.round(exact_s, 3))
    # As milliseconds, 202006301200 would be in 1976, 240313080000 in 1977 and 20200630120000 in 2610.
    digits = ((values > 1.97e11) & (values < 4e11)) | ((values > 1.97e13) & (values < 2.1e13))
    if serial is not False:
        digits |= (values > 19_700_000) & (values < 21_000_000)
    for i in digits.nonzero()[0]:
        seconds[i], offset_s[i] = _of_digits(values[i])
    return seconds, offset_s

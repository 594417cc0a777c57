"""Times in any usual form -> (seconds since 1970, the UTC offset that the value states).

With an offset the seconds are UTC. Without one the offset is NaN and the seconds are the clock's reading.
"""

import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import lru_cache
from math import nan
from typing import Any

import dateutil.parser
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_lmtad.errors import InputError
from hf_lmtad.reading.values import UNREADABLE, is_text, map_distinct, numbers, to_number, try_cast
from hf_lmtad.reading.zones import offsets_at

DAY_S = 86_400
DATE_ORDERS = ("day-first", "month-first", "year-first")
_EPOCH, _EPOCH_UTC = datetime(1970, 1, 1), datetime(1970, 1, 1, tzinfo=UTC)
_SERIAL_1970, _SERIAL_2100 = 25_569, 73_051
FIRST_EPOCH_S = 1e8  # 1973; smaller numbers count seconds from some start of their own
_UNIT_FROM, _MICROS_PER_UNIT = np.array([1e11, 1e14, 1e17]), np.array([1e6, 1e3, 1, 1e-3])
_DATE = re.compile(r"(\d{4}|\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d?)(?!\d)\.?[ T,_]*")
_CLOCK = re.compile(
    r"(\d\d?)[:.](\d\d)(?:[:.](\d\d)(?:[.,](\d+))?)?\s*(?:([ap])\.?m\.?)?\s*(z|utc|gmt)?\s*(?:([-+])(\d\d?):?(\d\d)?)?",
    re.IGNORECASE,
)


def is_clock_only(text: Any) -> bool:
    return isinstance(text, str) and ":" in text and _CLOCK.fullmatch(text.strip()) is not None


def unsettled_date(text: Any) -> re.Match[str] | None:
    """The date at the start of `text`, if reading it needs a date order."""
    match = _DATE.match(text.strip()) if isinstance(text, str) else None
    return match if match and len(match[1]) < 4 else None


def settle_date_order(texts: Iterable[Any], fallback: str | None) -> str | None:
    """The order that some value proves, else `fallback`. None if no value needs one."""
    example = None
    orders: tuple[str, ...] = DATE_ORDERS[:2]
    for text in texts:
        if match := unsettled_date(text):
            first, second = int(match[1]), int(match[3])
            may_be_year_first = match[2] == "-" and int(match[4]) <= 31  # as in 24-03-13
            if (first > 12) != (second > 12) and not may_be_year_first:
                return DATE_ORDERS[second > 12]
            example = example or match[0].rstrip(" T,_")
            orders = DATE_ORDERS if may_be_year_first else orders
    if example and not fallback:
        raise InputError(
            f"dates such as {example!r} can be read in several ways; pass --date-order {' or '.join(orders)}"
        )
    return fallback


def of_datetime(moment: datetime) -> tuple[float, float]:
    # Through the base class, which is ten times as fast as a pandas Timestamp's own arithmetic.
    offset = datetime.utcoffset(moment)
    if offset is None:
        return datetime.__sub__(moment, _EPOCH).total_seconds(), nan
    return datetime.__sub__(moment, _EPOCH_UTC).total_seconds(), offset.total_seconds()


def of_text(text: str | None, date_order: str | None) -> tuple[float, float] | None:
    """None for text that is a number or a word for "missing"."""
    text = (text or "").strip()
    if text[4:5] == "-" or (text[8:9] in ("T", " ") and text[:8].isdigit()):
        try:
            return of_datetime(datetime.fromisoformat(text))
        except ValueError:
            pass
    if match := _DATE.match(text):
        day_s = _day_s(match[1], match[3], match[4], date_order)
        clock_us, offset_s = _clock(text[match.end() :])
        return (day_s * 1e6 + clock_us) / 1e6, offset_s
    return _with_month_name(text) if to_number(text) == UNREADABLE else None


@lru_cache(maxsize=65_536)
def _day_s(first: str, second: str, third: str, date_order: str | None) -> float:
    year, month, day = int(first), int(second), int(third)
    if len(first) < 4:
        if date_order is None:
            return UNREADABLE
        if date_order != "year-first":
            year, day = day, year
        if date_order == "month-first":
            day, month = month, day
        year += 2000 if year < 69 else 1900 if year < 100 else 0
    try:
        return (datetime(year, month, day) - _EPOCH).total_seconds()
    except ValueError:
        return UNREADABLE


@lru_cache(maxsize=131_072)
def _clock(text: str) -> tuple[float, float]:
    """Microseconds from the date's midnight (in UTC if an offset is stated), and that offset."""
    if not (match := _CLOCK.fullmatch(text or "0:00")):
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
                return of_datetime(moment)
    return UNREADABLE, nan


def are_serial_dates(values: np.ndarray, expected: bool | None) -> bool:
    """Whether numbers count days as spreadsheets do. Numbers with few decimals are seconds of the day instead."""
    if expected is False or not len(values) or values[0] > _SERIAL_2100:
        return False
    known = values[np.isfinite(values)]
    if not len(known) or known.min() < _SERIAL_1970 or known.max() > _SERIAL_2100:
        return False
    halves, eighths, thousandths = (np.allclose(known * n, np.rint(known * n), rtol=0, atol=1e-6) for n in (2, 8, 1000))
    return bool(expected or not thousandths or (eighths and not halves))  # eighths of a day are three hours


def are_compact_dates(values: np.ndarray) -> bool:
    """Whether all are dates written as 20240313."""
    known = np.unique(values[np.isfinite(values)])
    if not len(known) or known[0] < 19_700_101 or known[-1] > 21_000_101 or (known % 1).any():
        return False
    return all(_of_digits(value)[0] != UNREADABLE for value in known)


def _of_digits(value: float) -> tuple[float, float]:
    """Such as 20240313, 202403130800, 20240313080000 or 240313080000."""
    digits = f"{value + 2e13 * (2.1e11 <= value < 4e11):.0f}".ljust(14, "0")
    return of_text(f"{digits[:8]}T{digits[8:]}", None) or (UNREADABLE, nan)


def of_numbers(values: np.ndarray, serial: bool | None) -> tuple[np.ndarray, np.ndarray]:
    """Epoch seconds, milliseconds, microseconds and nanoseconds are told apart by size."""
    if np.count_nonzero((values >= FIRST_EPOCH_S) & (values < 1e11)) == len(values):  # the commonest case, kept quick
        return np.rint(values * 1e6) / 1e6, np.zeros(len(values))
    if are_serial_dates(values, serial):
        seconds = (values - _SERIAL_1970) * DAY_S
        # A serial date printed to seven decimals or fewer is good to the second only.
        coarse = np.isclose(values * 1e7, np.rint(values * 1e7), rtol=0, atol=1e-3)
        return np.where(coarse, np.rint(seconds), np.round(seconds, 3)), np.full(len(values), nan)
    offset_s = np.where(values >= FIRST_EPOCH_S, 0.0, nan)
    seconds = np.rint(values * _MICROS_PER_UNIT[_UNIT_FROM.searchsorted(values, "right")]) / 1e6
    # As milliseconds, 202006301200 would be in 1976, 240313080000 in 1977 and 20200630120000 in 2610.
    digits = ((values > 1.97e11) & (values < 4e11)) | ((values > 1.97e13) & (values < 2.1e13))
    if serial is not False and np.count_nonzero(values < FIRST_EPOCH_S) and are_compact_dates(values):
        digits = np.isfinite(values)
    for i in digits.nonzero()[0]:
        seconds[i], offset_s[i] = _of_digits(values[i])
    return seconds, offset_s


def of_values(values: Iterable[Any], date_order: str | None, serial: bool | None) -> tuple[np.ndarray, np.ndarray]:
    """Python values of any mix of types."""
    seconds: list[float] = []
    offsets, numeric = [], []
    for value in values:
        parsed: tuple[float, float] | None
        if isinstance(value, str):
            parsed = of_text(value, date_order)
        elif isinstance(value, datetime):
            parsed = of_datetime(value) if value == value else (nan, nan)
        elif isinstance(value, date):
            parsed = (value - _EPOCH.date()).total_seconds(), nan
        elif isinstance(value, np.datetime64):
            parsed = float((value.astype("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")), nan
        else:
            parsed = None
        if parsed is None:
            numeric.append(len(seconds))
            parsed = to_number(value), nan
        seconds.append(parsed[0])
        offsets.append(parsed[1])
    time_s, offset_s = np.array(seconds, float), np.array(offsets, float)
    if numeric:
        time_s[numeric], offset_s[numeric] = of_numbers(time_s[numeric], serial)
    return time_s, offset_s


def of_column(column: pa.Array, date_order: str | None, serial: bool | None) -> tuple[np.ndarray, np.ndarray]:
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        time_s = seconds_of(column)
        zone = getattr(column.type, "tz", None)
        return time_s, offsets_at(zone, time_s) if zone else np.full(len(column), nan)
    if pa.types.is_duration(column.type):
        return numbers(column.cast(pa.duration("us"), safe=False).cast(pa.int64())) / 1e6, np.full(len(column), nan)
    if not is_text(column) or try_cast(column, pa.float64()) is not None:
        return of_numbers(numbers(column), serial)
    if (naive := try_cast(column, pa.timestamp("us"))) is not None:
        return seconds_of(naive), np.full(len(column), nan)
    if (aware := try_cast(column, pa.timestamp("us", "UTC"))) is not None:
        if pc.all(pc.ends_with(column, "Z")).as_py():
            return seconds_of(aware), np.zeros(len(column))
        return seconds_of(aware), map_distinct(pc.utf8_slice_codeunits(column, -6), _stated_offset_s, float)
    encoded = pc.dictionary_encode(column, null_encoding="encode")
    time_s, offset_s = of_values(encoded.dictionary.to_pylist(), date_order, serial)
    return time_s[encoded.indices.to_numpy()], offset_s[encoded.indices.to_numpy()]


def restate_offsets(stated_s: np.ndarray, column_s: np.ndarray) -> np.ndarray:
    """A corpus keeps its times in UTC and their offsets in a column beside them."""
    return np.where(np.isfinite(stated_s + column_s), column_s, stated_s)


def seconds_of(moments: pa.Array) -> np.ndarray:
    micros = moments.cast(pa.timestamp("us", getattr(moments.type, "tz", None)), safe=False)
    return numbers(micros.cast(pa.int64())) / 1e6


def _stated_offset_s(ending: str | None) -> float:
    match = re.search(r"[-+][\d:]+$", ending or "")
    return _clock(f"0:00{match[0]}")[1] if match else 0.0

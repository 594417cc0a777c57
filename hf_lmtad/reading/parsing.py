"""Columns -> points: the one function behind files, tables, dicts and live points.

Nothing is dropped or sorted here, and a point depends on others only for the mark between thousands.
"""

import calendar
import re
from collections.abc import Mapping
from math import nan
from typing import Any, NamedTuple

import numpy as np

from hf_lmtad.reading.columns import CLOCK_PARTS, DATE_PARTS, has_time
from hf_lmtad.reading.coordinates import coordinates_of, pairs, to_degrees
from hf_lmtad.reading.schema import LABEL, NUMBER, Layout
from hf_lmtad.reading.thousands import quantities
from hf_lmtad.reading.times import DAY_S, Notation, Times, clock_of, parse_times, with_dashes
from hf_lmtad.reading.values import (
    UNREADABLE,
    Coded,
    Column,
    coded,
    is_placeholder,
    mapped,
    numbers,
    objects,
    to_category,
    to_number,
    to_text,
)

type Fields = Mapping[str, Column]
type Batch = dict[str, np.ndarray]

# A point's `fault` is a position in this list: why its own row says that it must not be used.
FAULTS = (
    "",
    "points marked invisible or outlier",
    "points marked as having no valid fix (--column valid= and --column fix= keep them)",
    "reports of base stations and aids to navigation",
    "points at local times that do not exist, as the clocks skipped them",
)
HIDDEN, NO_FIX, STATION, SKIPPED_TIME = range(1, len(FAULTS))
ID_FIELDS = ("trajectory_id", "user_id", "device_id", "trip_date")

_NO_FIX = re.compile(r"no[\W_]*(gps[\W_]*)?fix.*|invalid.*|void|fail.*|not enough.*|no sat.*|false|none")
_FALSE = ("false", "f", "0", "no", "n", "v")  # V is NMEA's "void"
_TRUE = ("true", "t", "1")
# What databases write for nothing. "NA" and "None" are not here, as they may be somebody's name.
_NO_ID = frozenset({"N/A", "n/a", "#N/A", "NULL", "null", "NaN", "nan", "\\N", "<NA>"})
_MONTHS = {name.lower(): number for number, name in enumerate(calendar.month_abbr) if name}
_NO_ALTITUDE = -777  # in GeoLife


class Parsed(NamedTuple):
    """Only what the data has is present."""

    values: Batch  # x, y, time_s and offset_s as stated, duration_s, fault, and NUMBER + name
    texts: dict[str, Coded]  # trajectory_id, user_id, and LABEL + name

    def decoded(self) -> Batch:
        return self.values | {name: text.decoded() for name, text in self.texts.items()}


def parse_columns(fields: Fields, layout: Layout, form: Notation) -> Parsed:
    """`fields` has a column, all of one length, for each of the layout's fields."""
    amounts = quantities(fields, form.decimal_comma)
    values, texts = _positions({**fields, **amounts}, layout), parse_ids(fields)
    if has_time(fields):
        values["time_s"], values["offset_s"] = _with_implied_offset(_moments(fields, form), layout)
        if "elapsed_s" in fields:
            values["time_s"] = values["time_s"] + numbers(fields["elapsed_s"])
        if "utc_offset_s" in fields:  # a corpus keeps its times in UTC, and their offsets beside them
            beside_s = numbers(fields["utc_offset_s"])
            values["offset_s"] = np.where(np.isfinite(values["offset_s"] + beside_s), beside_s, values["offset_s"])
    if "duration_s" in fields:
        values["duration_s"] = amounts["duration_s"]
    elif "end_time" in fields and "time_s" in values:
        end_s, _ = _with_implied_offset(_moments({**fields, "time": fields["end_time"]}, form), layout)
        with np.errstate(invalid="ignore"):
            values["duration_s"] = end_s - values["time_s"]
    for name, column in fields.items():
        if name.startswith(LABEL):
            texts[name] = coded(column, to_category)
        elif name.startswith(NUMBER):
            measured = amounts[name]
            if name == NUMBER + "altitude":
                measured = np.where(measured == _NO_ALTITUDE, nan, measured * layout.altitude_scale)
            values[name] = np.where(np.isinf(measured), nan, measured)
    return Parsed(values | _faults(fields), texts)


def _positions(fields: Fields, layout: Layout) -> Batch:
    if "lat" in fields:
        x, y = numbers(fields["lon"], to_degrees), numbers(fields["lat"], to_degrees)
        if layout.degree_unit != 1:  # divided, so that the result is the number that its decimals would give
            x, y = (values / round(1 / layout.degree_unit) for values in (x, y))
    elif "x" in fields:
        x, y = numbers(fields["x"]), numbers(fields["y"])
    elif "geometry" in fields:
        x, y = map(numbers, coordinates_of(fields["geometry"]))
    elif "lat_lon" in fields:
        y, x = pairs(fields["lat_lon"])
    elif "lon_lat" in fields:
        x, y = pairs(fields["lon_lat"])
    else:
        return {}
    # Some loggers give unsigned degrees, with the hemisphere beside them.
    if "north_south" in fields:
        y = np.where(_is_one_of(fields["north_south"], ("s", "south")), -np.abs(y), y)
    if "east_west" in fields:
        x = np.where(_is_one_of(fields["east_west"], ("w", "west")), -np.abs(x), x)
    return {"x": x, "y": y}


def _word(value: Any) -> str:
    return (to_text(value) or "").lower()


def _is_one_of(column: Column, words: tuple[str, ...]) -> np.ndarray:
    return mapped(column, lambda value: _word(value) in words, bool)


def _faults(fields: Fields) -> Batch:
    marks = [(HIDDEN, _is_one_of(fields["visible"], _FALSE))] if "visible" in fields else []
    # Movebank computes `visible` from the other marks, among which "manually marked valid" has the last word.
    for role in ("outlier", "computed_outlier", "imported_outlier"):
        if role in fields:
            overruled = [_is_one_of(fields[other], _TRUE) for other in ("visible", "not_outlier") if other in fields]
            marks.append((HIDDEN, _is_one_of(fields[role], _TRUE) & ~np.any(overruled, axis=0)))
    if "valid" in fields:
        marks.append((NO_FIX, _is_one_of(fields["valid"], _FALSE)))
    for role in ("valid", "fix"):
        if role in fields:
            marks.append((NO_FIX, mapped(fields[role], lambda value: bool(_NO_FIX.fullmatch(_word(value))), bool)))
    if "station" in fields:
        marks.append((STATION, _is_one_of(fields["station"], ("base station", "aton"))))
    if not marks:
        return {}
    return {"fault": np.select([mark for _, mark in marks], [fault for fault, _ in marks]).astype(np.uint8)}


def to_id(value: Any) -> str | None:
    text = to_text(value)
    return None if text in _NO_ID else text


def parse_ids(fields: Fields) -> dict[str, Coded]:
    ids = {role: coded(fields[role], to_id) for role in ("trajectory_id", "user_id") if role in fields}
    if "device_id" in fields:  # collars that nobody has named an animal for are still different animals
        user, device = (
            ids["user_id"],
            coded(fields["device_id"], lambda value: to_id(value) and f"device-{to_id(value)}"),
        )
        stands_in = mapped(user.values, is_placeholder, bool)[user.codes] & device.values.astype(bool)[device.codes]
        codes = np.where(stands_in, device.codes + len(user.values), user.codes)
        ids["user_id"] = Coded(codes, np.append(user.values, device.values))
    if "trip_date" in fields:
        trip, day = ids["trajectory_id"], coded(fields["trip_date"], to_id)
        seen, codes = np.unique(trip.codes.astype(np.int64) * len(day.values) + day.codes, return_inverse=True)
        both = zip(trip.values[seen // len(day.values)], day.values[seen % len(day.values)], strict=True)
        ids["trajectory_id"] = Coded(codes, objects(f"{name}/{date}" if name and date else name for name, date in both))
    return ids


def _with_implied_offset(times: Times, layout: Layout) -> Times:
    if np.isnan(implied_s := layout.implied_offset_s):
        return times
    time_s, offset_s = times
    naive = np.isnan(offset_s)
    return time_s - naive * implied_s, np.where(naive, implied_s, offset_s)


def _moments(fields: Fields, form: Notation) -> Times:
    """A `time` that holds a date needs no other field. One that is a time of day gets its date from them."""
    if "date" in fields:
        codes, dates = coded(fields["date"], with_dashes)
        day_s, day_offset_s = (values[codes] for values in parse_times(dates.tolist(), form))
    elif "year" in fields:
        day_s, day_offset_s = _calendar_days(*(fields[part] for part in DATE_PARTS))
    else:
        return parse_times(fields["time"], form)
    if "time" not in fields:
        parts = zip(CLOCK_PARTS, (3600, 60, 1), strict=True)
        clock_s = sum(numbers(fields[part]) * unit_s for part, unit_s in parts if part in fields)
        with np.errstate(invalid="ignore"):  # a date that has its own time of day keeps it
            return np.where(np.isnan(day_offset_s) & (day_s % DAY_S == 0), day_s + clock_s, day_s), day_offset_s
    codes, clocks = coded(fields["time"], clock_of)
    clock_s, offset_s = np.array([clock or (nan, nan) for clock in clocks]).reshape(-1, 2)[codes].T
    time_s = np.floor((day_s + np.nan_to_num(day_offset_s)) / DAY_S) * DAY_S + clock_s
    if (whole := np.isnan(clock_s)).any():
        own_s, own_offset_s = parse_times(fields["time"], form)
        return np.where(whole, own_s, time_s), np.where(whole, own_offset_s, offset_s)
    return time_s, offset_s


def _calendar_days(years: Column, months: Column, days: Column) -> Times:
    year, month = numbers(years), numbers(months, lambda value: _MONTHS.get(_word(value)[:3]) or to_number(value))
    digits = (
        np.where(year < 69, year + 2000, np.where(year < 100, year + 1900, year)) * 1e4 + month * 100 + numbers(days)
    )
    distinct, codes = np.unique(digits, return_inverse=True)
    day_s, _ = parse_times(
        [f"{n // 1e4:.0f}-{n // 100 % 100:.0f}-{n % 100:.0f}" for n in distinct.tolist()], Notation()
    )
    return np.where(np.isnan(digits), nan, np.where(np.isinf(digits), UNREADABLE, day_s[codes])), np.full(
        len(year), nan
    )

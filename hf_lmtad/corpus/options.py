"""The options of `load_corpus`, checked."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import timedelta
from typing import Any

from hf_lmtad.corpus.positions import DEGREE_UNITS, METRES, projection
from hf_lmtad.errors import InputError
from hf_lmtad.reading.columns import LABELS, MOVER_LABELS
from hf_lmtad.reading.mover_kinds import MOVERS
from hf_lmtad.reading.times import DATE_ORDERS, DAY_S
from hf_lmtad.reading.values import to_number
from hf_lmtad.reading.zones import changes_of

# A corpus has columns of these names, so a feature cannot.
_RESERVED = {"trajectory_id", "user_id", "start_time", "n_points", "lat", "lon", "x", "y", "time", "row"}
_RESERVED |= {"duration_s", "utc_offset_s", "next_time_s", "next_x", "next_y", "seen_from_s", "seen_until_s"}
_UNITS_S = {"": 1, "s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60, "h": 3600, "hour": 3600}
_UNITS_S |= {"d": DAY_S, "day": DAY_S}


@dataclass(frozen=True)
class Options:
    """None leaves the choice to the data, or to the model that the data is read for. Durations are in seconds."""

    columns: Mapping[str, str | None]
    names: Sequence[str]
    features: Sequence[str]
    numbers: Sequence[str]
    kind: str | None = None
    mover: str | None = None
    encoding: str | None = None
    timezone: str | None = None
    crs: str | None = None
    date_order: str | None = None
    day_start_hour: float | None = None
    split_by: str | None = None
    max_gap: float | None = None
    stop_duration: float | None = None
    stop_radius_m: float | None = None
    period: float | None = None


def parse_options(given: Mapping[str, Any]) -> Options:
    known = [field.name for field in fields(Options)]
    if unknown := [name for name in given if name not in known]:
        raise InputError(f"unknown option {unknown[0]!r}; the options are {', '.join(known)}")
    values = {name: value for name, value in given.items() if value is not None}
    values["columns"] = dict(values.get("columns", {}))
    names = values.get("names", ())
    values["names"] = tuple(name.strip() for name in (names.split(",") if isinstance(names, str) else names))
    for option in ("features", "numbers"):
        listed = values.get(option, ())
        values[option] = tuple(dict.fromkeys([listed] if isinstance(listed, str) else listed))
    labels = [*values["features"], values.get("split_by")]
    if taken := [name for name in labels if name in _RESERVED]:
        raise InputError(f"{taken[0]} cannot be a feature or split trips; name a further categorical column")
    if taken := [name for name in values["numbers"] if name in (*_RESERVED, *LABELS, *MOVER_LABELS, *labels)]:
        raise InputError(f"{taken[0]} is already in use; name a further numeric column")
    for name, choices in (("kind", ("route", "routine")), ("date_order", DATE_ORDERS), ("mover", MOVERS)):
        if values.get(name, choices[0]) not in choices:
            raise InputError(f"{name} must be {' or '.join(choices)}, not {values[name]!r}")
    for name in values.keys() & {"max_gap", "stop_duration", "period"}:
        values[name] = seconds_of_option(name, values[name])
    for name in values.keys() & {"stop_radius_m", "day_start_hour"}:
        values[name] = to_number(values[name])
    if not 0 < values.get("stop_radius_m", 1) < math.inf:
        raise InputError("stop_radius_m must be a positive number of metres")
    if not 0 <= values.get("day_start_hour", 0) < 24:
        raise InputError("day_start_hour must be at least 0 and below 24")
    try:
        "".encode(values.get("encoding", "utf-8"))
    except LookupError:
        raise InputError(f"unknown encoding {values['encoding']!r}; give one such as cp1251 or shift_jis") from None
    if "timezone" in values:
        values["timezone"] = str(values["timezone"])
        changes_of(values["timezone"])
    if "crs" in values:
        values["crs"] = _checked_crs(str(values["crs"]))
    return Options(**values)


def _checked_crs(crs: str) -> str:
    if (word := crs.lower().replace("meters", METRES)) in (METRES, *DEGREE_UNITS):
        return word
    crs = f"EPSG:{crs}" if crs.isdigit() else crs
    projection(crs)
    return crs


def seconds_of_option(name: str, value: Any) -> float:
    """From seconds, a timedelta, or text such as "90s", "30min" and "2h". "never" is infinite."""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    text = str(value).strip().lower()
    if text in ("never", "inf"):
        return math.inf
    match = re.fullmatch(r"(\d+\.?\d*) *([a-z]*?)s?", text)
    if not match or match[2] not in _UNITS_S or not float(match[1]):
        raise InputError(f"{name} must be a positive duration such as 90s, 30min or 2h, or never; not {value!r}")
    return float(match[1]) * _UNITS_S[match[2]]

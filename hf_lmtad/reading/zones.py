"""Time zones: their offsets for many instants at once, and the zone at a place."""

import re
from datetime import datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np
import tzfpy

from hf_lmtad.errors import InputError

_WEEK_S = 7 * 86_400
_YEAR_2100_S = 4_102_444_800


def _zone(name: str) -> tzinfo:
    if match := re.fullmatch(r"(?:UTC)?([-+])([01]\d):?([0-5]\d)", name):
        return timezone(int(f"{match[1]}1") * timedelta(hours=int(match[2]), minutes=int(match[3])))
    try:
        return ZoneInfo(name)
    except KeyError, ValueError, OSError:
        raise InputError(f"unknown time zone {name!r}; give a name such as Europe/Lisbon, or UTC") from None


@lru_cache(maxsize=64)
def changes_of(name: str) -> tuple[np.ndarray, np.ndarray]:
    """The instants (n,) at which a zone's clocks change from 1970 to 2100, and the offsets (n + 1,) around them."""
    zone = _zone(name)

    def offset_s(time_s: int) -> float:
        return (datetime.fromtimestamp(time_s, zone).utcoffset() or timedelta()).total_seconds()

    instants, offsets = [], [offset_s(0)]
    for high in range(_WEEK_S, _YEAR_2100_S, _WEEK_S):
        if offset_s(high) != offsets[-1]:
            low = high - _WEEK_S
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if offset_s(middle) == offsets[-1] else (low, middle)
            instants.append(high)
            offsets.append(offset_s(high))
    return np.array(instants, float), np.array(offsets)


def offsets_at(name: str, time_s: np.ndarray) -> np.ndarray:
    instants, offsets = changes_of(name)
    return offsets[instants.searchsorted(time_s, "right")]


def offsets_of_clock(name: str, clock_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The offset at the first and at the last time that the clocks read `clock_s`. They differ in a repeated hour."""
    instants, offsets = changes_of(name)
    first = offsets[(instants + np.maximum(offsets[:-1], offsets[1:])).searchsorted(clock_s, "right")]
    last = offsets[(instants + offsets[1:]).searchsorted(clock_s, "right")]
    return first, last


@lru_cache(maxsize=1024)
def zone_at(lon: float, lat: float) -> str:
    return tzfpy.get_tz(lon, lat)

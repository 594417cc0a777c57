"""Quantities as people say them."""

import re
from datetime import UTC, datetime

NAUTICAL_MILE_M = 1852
_WHEN_AND_WHERE = re.compile(r" \((\d\d:\d\d on [^()]*, )?near [^()]*\)$")
_LAST_DATE_S = 2e11  # well before the year 10,000
_BEARINGS = ("north", "north-east", "east", "south-east", "south", "south-west", "west", "north-west")


def metres(value: float) -> str:
    return f"{value / 1000:,.1f} km" if value >= 1000 else f"{value:.{0 if value >= 10 or not value else 1}f} m"


def span_of_time(seconds: float) -> str:
    for unit, size_s in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size_s:
            return f"{seconds / size_s:.0f} {unit}"
    return f"{seconds:.3g} s"


def clock(seconds: float) -> str:
    return "{:02d}:{:02d}".format(*divmod(round(seconds / 60), 60))


def speed(metres_per_s: float) -> str:
    km_per_h = 3.6 * metres_per_s
    return f"{km_per_h:,.0f} km/h" if km_per_h >= 10 else f"{km_per_h:.2g} km/h"


def compass(turns: float) -> str:
    return _BEARINGS[round(turns * 8) % 8]


def duration(seconds: float) -> str:
    """In two units where one would be too coarse, as in "2 h 10 min"."""
    for (unit, size_s), (lesser, lesser_s) in ((("d", 86_400), ("h", 3600)), (("h", 3600), ("min", 60))):
        whole, rest = divmod(round(seconds / lesser_s), size_s // lesser_s)
        if whole >= (2 if unit == "d" else 1):
            return f"{whole} {'days' if unit == 'd' else unit}" + (f" {rest} {lesser}" if rest else "")
    return f"{seconds / 60:.0f} min" if seconds >= 120 else f"{seconds:.{0 if seconds >= 10 else 1}f} s"


def one_in(share: float) -> str:
    """To two figures, as in "1 in 50"; a large share as a percentage."""
    return f"{share:.0%}" if share > 0.2 else f"1 in {float(f'{1 / share:.2g}'):,.0f}"


def place(x: float, y: float, geographic: bool) -> str:
    return f"near {y:.4f}, {x:.4f}" if geographic else f"near x {x:.0f}, y {y:.0f}"


def with_when_and_where(text: str, local_s: float, where: str) -> str:
    """`where` comes from `place`. A time that is unknown, or no date, is left out."""
    if not 0 < local_s < _LAST_DATE_S:
        return f"{text} ({where})"
    start = datetime.fromtimestamp(local_s, UTC)
    return f"{text} ({start:%H:%M} on {start.day} {start:%b %Y}, {where})"


def without_when_and_where(text: str) -> str:
    """For a table that has columns for them."""
    return _WHEN_AND_WHERE.sub("", text)


class Dialect:
    """The words and units of one field of work. `mover` is "ship", "aircraft", "animal" or None."""

    def __init__(self, mover: str | None) -> None:
        self.others = {"ship": "ships", "aircraft": "aircraft", "animal": "animals"}.get(mover or "", "others")
        self.movers = "movers" if self.others == "others" else self.others
        self.ways = "tracks" if mover else "roads"
        self._is_nautical = mover in ("ship", "aircraft")

    def distance(self, value_m: float) -> str:
        miles = value_m / NAUTICAL_MILE_M
        return f"{miles:,.1f} NM" if self._is_nautical and miles >= 0.5 else metres(value_m)

    def speed(self, metres_per_s: float) -> str:
        knots = metres_per_s * 3600 / NAUTICAL_MILE_M
        return f"{knots:,.{0 if knots >= 10 else 1}f} knots" if self._is_nautical else speed(metres_per_s)

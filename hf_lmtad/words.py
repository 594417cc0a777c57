"""Quantities as people say them."""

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

"""The sequential scans behind trips and staypoints."""

from typing import Any

import numpy as np
from numba import njit

# A trip must get this many stop radii away, or a ship swinging at anchor would make one trip after another.
DEPARTURE_RADII = 3

# What the scan remembers of a track. Points are counted from the track's first, and 0 stands for "none".
SCAN = np.dtype(
    [
        ("seen", "f8"),  # how many points there have been
        ("begun", "f8"),  # the first point of the present trip
        ("last", "f8", 3),  # the latest point: where, when, and in which period
        ("last_s", "f8"),
        ("last_period", "f8"),
        ("base", "f8", 3),  # what the trip must get away from: its start, or the last stop that it has not yet left
        ("departure", "f8"),  # the last point of that stop
        ("stay", "f8", 3),  # where and when the present stay began, however short
        ("stay_s", "f8"),
        ("woke", "f8"),  # the end of a long silence within this stay
        ("woke_s", "f8"),
        ("bridged", "f8"),  # the end of a gap that was let pass, as the track had not yet moved
        ("moved", "f8"),
    ]
)


@njit(cache=True, inline="always")
def _apart_m(a: np.ndarray, b: np.ndarray) -> float:
    return np.sqrt((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 + (a[2] - b[2]) ** 2)


@njit(cache=True, inline="always")
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    target[0], target[1], target[2] = source[0], source[1], source[2]


@njit(cache=True, inline="always")
def _step(scan: Any, here: np.ndarray, now_s: float, changed: bool, limits: tuple[float, float, float, float]) -> float:
    """Take one point. Returns the point at which a trip turns out to begin, or 0."""
    max_gap_s, max_still_gap_s, stop_duration_s, radius_m = limits
    point, gap_s, far_m = scan.seen, now_s - scan.last_s, DEPARTURE_RADII * radius_m
    begins = changed or point == 0
    if not begins and gap_s > max_gap_s:
        begins = scan.moved != 0 or gap_s > max_still_gap_s or _apart_m(here, scan.last) > far_m
        scan.bridged = point
    if begins:
        _copy(here, scan.base)
        _copy(here, scan.stay)
        scan.stay_s, scan.departure, scan.woke, scan.bridged, scan.moved = now_s, 0, 0, 0, 0
        return point
    if _apart_m(here, scan.stay) > radius_m:
        if scan.last_s - scan.stay_s >= stop_duration_s:
            just_woke = scan.woke != 0 and scan.last_s - scan.woke_s < stop_duration_s
            scan.departure = scan.woke if just_woke else point - 1
            _copy(scan.stay, scan.base)
        _copy(here, scan.stay)
        scan.stay_s, scan.woke = now_s, 0
    elif gap_s >= stop_duration_s:
        scan.woke, scan.woke_s = point, now_s
    if not _apart_m(here, scan.base) > far_m:
        return 0
    start = scan.bridged if scan.bridged else scan.departure * scan.moved
    scan.departure, scan.bridged, scan.moved = 0, 0, 1
    return start


@njit(cache=True)
def scan_trips(
    scans: np.ndarray,
    offsets: np.ndarray,
    space: np.ndarray,
    time_s: np.ndarray,
    changed: np.ndarray,
    period: np.ndarray,
    limits: tuple[float, float, float, float],
) -> np.ndarray:
    """(n, 2): a track, and a point of it at which a further trip begins. A stop stays with the trip that ends in it."""
    starts, found = np.empty((len(time_s) + len(scans), 2), np.int64), 0
    for track in range(len(scans)):
        scan = scans[track]
        for i in range(offsets[track], offsets[track + 1]):
            by_rule = _step(scan, space[i], time_s[i], changed[i], limits)
            by_period = scan.seen if period[i] > scan.last_period else 0.0
            for start in (by_rule, by_period):
                if start > scan.begun:
                    starts[found, 0], starts[found, 1], scan.begun = track, start, start
                    found += 1
            _copy(space[i], scan.last)
            scan.seen, scan.last_s, scan.last_period = scan.seen + 1, time_s[i], period[i]
    return starts[:found].copy()


@njit(cache=True)
def find_stays(
    offsets: np.ndarray, space: np.ndarray, time_s: np.ndarray, max_gap_s: float, duration_s: float, radius_m: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sliding scan of Li et al. (2008): each stay's first point, number of points and length in seconds."""
    firsts, counts, lengths_s = np.empty(len(time_s), np.int64), np.empty(len(time_s), np.int64), np.empty(len(time_s))
    found = 0
    for track in range(len(offsets) - 1):
        anchor, end = offsets[track], offsets[track + 1]
        for i in range(anchor + 1, end + 1):
            if i < end and _apart_m(space[i], space[anchor]) < radius_m:
                continue
            seen_leaving = i < end and time_s[i] - time_s[i - 1] <= max_gap_s
            length_s = time_s[i if seen_leaving else i - 1] - time_s[anchor]
            # With fixes further apart than a stay is long, each lone fix would otherwise count as one.
            if length_s >= duration_s and i - anchor > 1:
                firsts[found], counts[found], lengths_s[found] = anchor, i - anchor, length_s
                found += 1
            anchor = i
    return firsts[:found], counts[:found], lengths_s[:found]

"""Where a track stands still: the sequential scans behind trips and staypoints."""

import numpy as np
from numba import njit

# A trip must get this many stop radii away, or a ship swinging at anchor would make one trip after another.
DEPARTURE_RADII = 3


@njit(cache=True)
def _apart_m(space: np.ndarray, i: int, j: int) -> float:
    return np.sqrt(
        (space[i, 0] - space[j, 0]) ** 2 + (space[i, 1] - space[j, 1]) ** 2 + (space[i, 2] - space[j, 2]) ** 2
    )


@njit(cache=True)
def mark_trips(
    starts: np.ndarray,
    space: np.ndarray,
    time_s: np.ndarray,
    max_gap_s: float,
    max_still_gap_s: float,
    stop_duration_s: float,
    radius_m: float,
) -> None:
    """Add to `starts` the points that follow a gap or leave a stop. A stop stays with the trip that ends in it."""
    home = anchor = 0  # where this trip began; the first point of the present stay
    stop = departure = woke = bridged = -1  # the last stop not yet left, its last point; the ends of silences
    moved = False
    for i in range(len(starts)):
        gap_s = time_s[i] - time_s[i - 1]
        if not starts[i] and gap_s > max_gap_s:
            if moved or gap_s > max_still_gap_s or _apart_m(space, i, i - 1) > DEPARTURE_RADII * radius_m:
                starts[i] = True
            else:
                bridged = i
        if starts[i]:
            home = anchor = i
            stop = woke = bridged = -1
            moved = False
            continue
        if _apart_m(space, i, anchor) > radius_m:
            if time_s[i - 1] - time_s[anchor] >= stop_duration_s:
                just_woke = woke > anchor and time_s[i - 1] - time_s[woke] < stop_duration_s
                stop, departure = anchor, woke if just_woke else i - 1
            anchor = i
        elif gap_s >= stop_duration_s:
            woke = i
        if _apart_m(space, i, stop if stop >= 0 else home) > DEPARTURE_RADII * radius_m:
            if bridged >= 0:
                starts[bridged] = True
            elif moved and stop >= 0:
                starts[departure] = True
            stop = bridged = -1
            moved = True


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
            if i < end and _apart_m(space, i, anchor) < radius_m:
                continue
            seen_leaving = i < end and time_s[i] - time_s[i - 1] <= max_gap_s
            length_s = time_s[i if seen_leaving else i - 1] - time_s[anchor]
            # With fixes further apart than a stay is long, each lone fix would otherwise count as one.
            if length_s >= duration_s and i - anchor > 1:
                firsts[found], counts[found], lengths_s[found] = anchor, i - anchor, length_s
                found += 1
            anchor = i
    return firsts[:found], counts[:found], lengths_s[:found]

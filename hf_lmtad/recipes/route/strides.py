"""A route as strides: from a fix to the first one outside a circle around it.

The sampling rate and the jitter of standing still drop out, and a stop becomes one stride that took long.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable

from hf_lmtad.model.passes import Whole
from hf_lmtad.recipes.route.believing import FINEST_STRIDE, Fixes, where_and_when
from hf_lmtad.tokenization.geometry import offset_m
from hf_lmtad.tokenization.scheme import StrideScales

# A stop shows best in short strides, and a turn in long ones. They are shares of a usual trip's extent.
SHORT, MIDDLE, LONG = range(3)
LENGTHS = (FINEST_STRIDE, FINEST_STRIDE * 8**0.5, FINEST_STRIDE * 8)

STRIDE = np.dtype(
    [
        ("start", np.int64),  # its first point; CARRIED if an earlier pass read that one
        ("end", np.int64),  # its last point so far
        *((name, float) for name in ("x", "y", "time_s", "end_x", "end_y", "end_time_s", "origin_x", "origin_y")),
        ("rest_x", float),  # where it spent its time, on average
        ("rest_y", float),
        ("east_m", float),  # from its first point to its last
        ("north_m", float),
        ("took_s", float),  # to reach the circle; for an open stride, the time so far
        ("silence_s", float),  # the longest gap between fixes across which the mover moved
        ("least_gap_s", float),  # which stands in for that, where no one move was long enough to count
        ("own_gap_s", float),  # what is usual for this logger so far
        ("last_bearing", float),  # of the stride before, in radians from north; NaN if there is none
        ("winding", float),  # the turns of the strides before, in radians to the right, since they last changed sides
        ("is_open", bool),  # it has not reached the circle
        ("is_unseen", bool),  # it left the circle by way of impossible fixes
    ],
    align=True,
)
CARRIED = -1
FIRST, LAST, FARTHEST = range(3)  # of a column's values in a stride; the farthest is from the column's centre


@dataclass(frozen=True)
class Strides:
    """Of one length. Trajectory `i` owns rows `offsets[i]:offsets[i + 1]`, of which the last is open."""

    rows: np.ndarray
    numbers: np.ndarray  # (rows, columns, 3)
    offsets: np.ndarray

    @cached_property
    def owner(self) -> np.ndarray:
        return np.arange(len(self.offsets) - 1).repeat(np.diff(self.offsets))


def walk(run: Whole, fixes: Fixes, scales: StrideScales, length: int, stretch: np.ndarray | float = 1) -> Strides:
    """`stretch` scales each trajectory's radius. One that an earlier pass left in mid-stride begins with that."""
    points, centres = run.points, np.array([number.centre for number in scales.numbers], float)
    radius_m = np.full(len(points), scales.extent_m * LENGTHS[length]) * stretch
    carried = run.memory(f"open stride {length}", (), STRIDE)
    carried_numbers = run.memory(f"open numbers {length}", (len(centres), 3))
    where = where_and_when(points)
    unread = run.first_unread, points.offsets[1:]
    least_move_m = scales.extent_m * FINEST_STRIDE
    strides = Strides(*_walk(*where, fixes, *unread, radius_m, least_move_m, centres, carried, carried_numbers))
    if run.finished and np.isfinite(points.next_time_s).any():
        following = points.next_x, points.next_y, points.next_time_s, points.geographic
        _await_next_fix(strides.rows, strides.offsets, *following, least_move_m)
    return strides


@njit(cache=True, nogil=True)
def _walk(
    x: np.ndarray,
    y: np.ndarray,
    time_s: np.ndarray,
    geographic: bool,
    fixes: Fixes,
    firsts: np.ndarray,
    ends: np.ndarray,
    radius_m: np.ndarray,
    least_move_m: float,
    centres: np.ndarray,
    carried: np.ndarray,
    carried_numbers: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    most = (ends - firsts).sum() + len(ends)
    rows, numbers = np.empty(most, STRIDE), np.empty((most, len(centres), 3))
    offsets, row = np.zeros(len(ends) + 1, np.int64), -1
    for track in range(len(ends)):
        if carried[track].is_open:
            row += 1
            rows[row], numbers[row] = carried[track], carried_numbers[track]
            rows[row].start = rows[row].end = CARRIED
        for i in range(firsts[track], ends[track]):
            if not fixes.is_believed[i]:
                continue
            is_first = row < offsets[track]
            if not is_first:
                _note_numbers(numbers, row, fixes.numbers, i, centres)
                _advance(rows[row], i, x[i], y[i], time_s[i], geographic, fixes.gap_s[i], radius_m[track], least_move_m)
                rows[row].own_gap_s = fixes.own_gap_s[i]
                if rows[row].is_open:
                    continue
                rows[row].is_unseen = fixes.follows_doubt[i]
            row += 1
            _begin(rows[row], i, x[i], y[i], time_s[i])
            if not is_first:
                _follow(rows[row], rows[row - 1])
            for column in range(len(centres)):
                numbers[row, column, FIRST] = numbers[row, column, LAST] = fixes.numbers[i, column]
                numbers[row, column, FARTHEST] = np.nan
        offsets[track + 1] = row + 1
        if row >= offsets[track]:
            carried[track], carried_numbers[track] = rows[row], numbers[row]
    return rows[: row + 1], numbers[: row + 1], offsets


@njit(inline="always")
def _begin(stride: np.record, i: int, x: float, y: float, time_s: float) -> None:
    stride.start = stride.end = i
    stride.x = stride.end_x = stride.origin_x = stride.rest_x = x
    stride.y = stride.end_y = stride.origin_y = stride.rest_y = y
    stride.time_s = stride.end_time_s = time_s
    stride.east_m = stride.north_m = stride.winding = 0
    stride.took_s = stride.silence_s = stride.least_gap_s = stride.own_gap_s = stride.last_bearing = np.nan
    stride.is_open, stride.is_unseen = True, False


@njit(inline="always")
def _follow(stride: np.record, before: np.record) -> None:
    stride.origin_x, stride.origin_y, stride.own_gap_s = before.origin_x, before.origin_y, before.own_gap_s
    if not before.is_unseen:
        stride.last_bearing = np.arctan2(before.east_m, before.north_m)
        stride.winding = wound(before.winding, turned(before.last_bearing, stride.last_bearing))


@register_jitable
def turned(from_bearing: Any, to_bearing: Any) -> Any:
    """In radians to the right."""
    return (to_bearing - from_bearing + np.pi) % (2 * np.pi) - np.pi


@register_jitable
def wound(winding: Any, turn: Any) -> Any:
    """After one more turn. NaN where that turn is unknown, and the next then starts afresh."""
    return turn + np.nan_to_num(winding) * (winding * turn > 0)


@njit(inline="always")
def _advance(
    stride: np.record,
    i: int,
    x: float,
    y: float,
    time_s: float,
    geographic: bool,
    gap_s: float,
    radius_m: float,
    least_move_m: float,
) -> None:
    east, north = offset_m(stride.x, stride.y, x, y, geographic)
    move_east, move_north = east - stride.east_m, north - stride.north_m
    move_squared = move_east**2 + move_north**2
    stride.is_open = east**2 + north**2 < radius_m**2
    share = 1.0  # of this move, that lies within the circle
    if not stride.is_open:
        along = stride.east_m * move_east + stride.north_m * move_north
        room = radius_m**2 - stride.east_m**2 - stride.north_m**2
        share = (np.sqrt(along**2 + move_squared * room) - along) / move_squared
    stride.took_s = stride.end_time_s + share * (time_s - stride.end_time_s) - stride.time_s
    # A gap after which the mover is where it was is a stop.
    if move_squared >= least_move_m**2 and not gap_s <= stride.silence_s:
        stride.silence_s = gap_s
    if not gap_s >= stride.least_gap_s:
        stride.least_gap_s = gap_s
    if not stride.is_open and np.isnan(stride.silence_s):
        stride.silence_s = stride.least_gap_s
    _rest_until(stride, time_s)
    stride.end, stride.end_x, stride.end_y, stride.end_time_s = i, x, y, time_s
    stride.east_m, stride.north_m = east, north


@njit(inline="always")
def _rest_until(stride: np.record, time_s: float) -> None:
    """The mover is taken to have stayed at its last fix."""
    if time_s > stride.end_time_s:
        share = (time_s - stride.end_time_s) / (time_s - stride.time_s)
        stride.rest_x += share * (stride.end_x - stride.rest_x)
        stride.rest_y += share * (stride.end_y - stride.rest_y)


@njit(inline="always")
def _note_numbers(numbers: np.ndarray, row: int, values: np.ndarray, i: int, centres: np.ndarray) -> None:
    for column in range(len(centres)):
        value, centre = values[i, column], centres[column]
        if value == value:
            numbers[row, column, LAST] = value
            if not abs(value - centre) <= abs(numbers[row, column, FARTHEST] - centre):
                numbers[row, column, FARTHEST] = value


@njit(cache=True, nogil=True)
def _await_next_fix(
    rows: np.ndarray,
    offsets: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    time_s: np.ndarray,
    geographic: bool,
    least_move_m: float,
) -> None:
    """Where a log was cut into trips, the wait for its next fix is the last stride's: as a silence, or as a stop."""
    for track in range(len(x)):
        if time_s[track] == time_s[track] and offsets[track + 1] > offsets[track]:
            stride = rows[offsets[track + 1] - 1]
            gap_s = time_s[track] - stride.end_time_s
            east, north = offset_m(stride.end_x, stride.end_y, x[track], y[track], geographic)
            if np.hypot(east, north) < least_move_m:
                stride.took_s = time_s[track] - stride.time_s
                _rest_until(stride, time_s[track])
            elif not gap_s <= stride.silence_s:
                stride.silence_s = gap_s

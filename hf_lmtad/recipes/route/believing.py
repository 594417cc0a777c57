"""Which fixes can be believed. Each is decided as it arrives, so a live trajectory never has to be read again."""

from typing import NamedTuple

import numpy as np
from numba import njit

from hf_lmtad.corpus import Trajectories
from hf_lmtad.model.passes import Whole
from hf_lmtad.tokenization.geometry import offset_m
from hf_lmtad.tokenization.scheme import StrideScales

FINEST_STRIDE = 1 / 64  # of a usual trip's extent. Nothing smaller matters, so it is also the slack for jitter.
_MOST_DOUBTED = 8  # after this many fixes in a row that were set aside, the track goes on from the next

_STATE = np.dtype(
    [
        *((name, float) for name in ("x", "y", "clock")),  # of the last believed fix
        ("heard_s", float),  # the time of the last fix, believed or not
        ("log_gaps", float),  # summed
        ("fixes", np.int64),
        ("believed", np.int64),
        ("doubted", np.int64),  # in a row, since the last believed one
        ("since_leap", np.int64),  # believed fixes
        ("displaced", np.int64),  # how many more fixes beyond a leap are taken to lie in the wrong place
    ]
)


class Fixes(NamedTuple):
    """One row for each point."""

    is_believed: np.ndarray
    follows_doubt: np.ndarray  # the way to it is unknown, as fixes before it were set aside or it lies beyond a leap
    excess: np.ndarray  # log of how many times too far it lies; NaN if it is within reach
    gap_s: np.ndarray  # since the fix before, believed or not
    own_gap_s: np.ndarray  # the geometric mean of the trajectory's gaps before that one
    numbers: np.ndarray  # (points, columns), each the median of the last three, which removes a lone glitch


def where_and_when(points: Trajectories) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
    """Contiguous, as numba would spend seconds compiling a kernel again for arrays with gaps."""
    x, y, time_s = map(np.ascontiguousarray, (points.x, points.y, points.time_s))
    return x, y, time_s, points.geographic


def believe(run: Whole, scales: StrideScales) -> Fixes:
    points, names = run.points, [number.name for number in scales.numbers]
    numbers = np.full((len(points.x), len(names)), np.nan)
    for k, name in enumerate(names):
        numbers[:, k] = points.numbers.get(name, np.nan)
    _smooth(numbers, run.first_unread, points.offsets[1:], run.memory("last numbers", (len(names), 3)))
    reach = scales.fastest_m_s, scales.extent_m * FINEST_STRIDE
    where, state = where_and_when(points), run.memory("fixes", (), _STATE)
    is_believed, follows_doubt, excess, gap_s, own_gap_s = _judge(
        *where, run.first_unread, points.offsets[1:], *reach, state
    )
    return Fixes(is_believed, follows_doubt, excess, gap_s, own_gap_s, numbers)


def sustained_speeds(points: Trajectories, length_m: np.ndarray) -> np.ndarray:
    """The most that each trajectory keeps up for three moves, which a spike or a teleport does not."""
    gap_s = np.nan_to_num(np.diff(points.time_s, prepend=np.nan), nan=1)
    speed = length_m / np.maximum(gap_s, 1e-3)  # NaN at a trajectory's first point
    kept_up = np.minimum(np.minimum(speed[2:], speed[1:-1]), speed[:-2])
    top = np.full(len(points), np.nan)
    np.fmax.at(top, points.owner[2:], kept_up)
    return top[top > 0] if (top > 0).any() else speed[speed > 0]


@njit(cache=True, nogil=True)
def _judge(
    x: np.ndarray,
    y: np.ndarray,
    time_s: np.ndarray,
    geographic: bool,
    firsts: np.ndarray,
    ends: np.ndarray,
    fastest_m_s: float,
    slack_m: float,
    state: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """A fix is believed if the mover could have reached it from the last believed one."""
    is_believed, follows_doubt = np.zeros(len(x), np.bool_), np.zeros(len(x), np.bool_)
    excess, gap_s, own_gap_s = np.full(len(x), np.nan), np.full(len(x), np.nan), np.full(len(x), np.nan)
    for track in range(len(state)):
        last = state[track]
        for i in range(firsts[track], ends[track]):
            clock = time_s[i] if time_s[i] == time_s[i] else last.fixes
            if last.fixes:
                gap_s[i] = time_s[i] - last.heard_s
                if last.fixes > 1:
                    own_gap_s[i] = np.exp(last.log_gaps / (last.fixes - 1))
                last.log_gaps += np.log(max(gap_s[i], 1e-3))
                east, north = offset_m(last.x, last.y, x[i], y[i], geographic)
                ratio = np.hypot(east, north) / (fastest_m_s * abs(clock - last.clock) + slack_m)
                if ratio > 1:
                    excess[i] = np.log(ratio)
            last.heard_s, last.fixes = time_s[i], last.fixes + 1
            if excess[i] > 0 and last.doubted < min(last.believed, _MOST_DOUBTED):
                last.doubted += 1
                continue
            if excess[i] > 0 and last.believed > _MOST_DOUBTED:
                _leap(last)
            is_believed[i], follows_doubt[i] = True, last.doubted > 0 or last.displaced > 0
            _accept(last, x[i], y[i], clock)
    return is_believed, follows_doubt, excess, gap_s, own_gap_s


@njit(inline="always")
def _leap(last: np.record) -> None:
    """Either side may be the faulty one. The new side is doubted until it leaps back, or has outlasted the old."""
    last.displaced = 0 if last.displaced else last.since_leap
    last.since_leap = 0


@njit(inline="always")
def _accept(last: np.record, x: float, y: float, clock: float) -> None:
    last.x, last.y, last.clock, last.doubted = x, y, clock, 0
    last.believed += 1
    last.since_leap += 1
    last.displaced = max(last.displaced - 1, 0)


@njit(cache=True, nogil=True)
def _smooth(numbers: np.ndarray, firsts: np.ndarray, ends: np.ndarray, state: np.ndarray) -> None:
    """`state` holds how many values a column has had, and the last two. The first two have no median, and are lost."""
    for track in range(len(state)):
        for column in range(numbers.shape[1]):
            count, older, old = state[track, column]
            for i in range(firsts[track], ends[track]):
                value = numbers[i, column]
                if np.isfinite(value):
                    median = max(min(older, old), min(max(older, old), value))
                    numbers[i, column] = median if count >= 2 else np.nan
                    count, older, old = count + 1, old, value
                else:
                    numbers[i, column] = np.nan
            state[track, column] = count, older, old

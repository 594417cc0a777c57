"""Where a point belongs in its track, and whose clock is wrong when it belongs nowhere."""

import math
from bisect import bisect_left, bisect_right

from hf_lmtad.monitor.clock import FeedClock
from hf_lmtad.monitor.patience import Patience
from hf_lmtad.monitor.tracks import Arrival, Point, Track, time_of
from hf_lmtad.reading.times import DAY_S

ANEW = "anew"  # no refusal of the point, but of its track, whose clock was wrong
_FAR_LATE_POINTS = 3  # this many in a row outvote a track that no other mover vouches for
_MOST_EARLY_POINTS = 8  # a clock that stays ahead for longer is taken at its word
_UNHEARD_OF_S = 7 * DAY_S  # a leap beyond this is doubted even with no other mover to go by


class Order:
    def __init__(self, patience: Patience, clock: FeedClock, has_visits: bool) -> None:
        self._patience, self._clock, self._has_visits = patience, clock, has_visits

    def refusal(self, track: Track, arrival: Arrival) -> str | None:
        """The status of a point that is not taken now, or ANEW. Otherwise the track's `held` points go before it."""
        point, last = arrival.point, track.points[-1]
        step_s = point.time_s - last.time_s
        if 0 < step_s <= self._patience.leap_s and point.is_instant == last.is_instant and not track.held:
            return None
        if math.isnan(point.time_s) != math.isnan(last.time_s) or point.is_instant != last.is_instant:
            return "invalid"  # a trajectory has times, and zones, throughout or not at all
        if self._is_repeat(track, point):
            return "repeated"
        return self._if_earlier(track, arrival) if step_s < 0 else self._if_later(track, arrival)

    def place(self, track: Track, point: Point) -> None:
        points = track.points
        if points and point.time_s < points[-1].time_s:
            at = bisect_right(points, point.time_s, key=time_of)
            points.insert(at, point)
            _revise(track, at)
        else:
            points.append(point)
        track.heard_s = max(points[-1].time_s, self._clock.now_s)

    def _is_repeat(self, track: Track, point: Point) -> bool:
        """A mover is in one place at a time, but may log several visits at once."""
        points = track.points
        near = points[bisect_left(points, point.time_s, key=time_of) : bisect_right(points, point.time_s, key=time_of)]
        same = [other for other in (*near, *(other for _, other in track.held)) if other.time_s == point.time_s]
        return repr(point) in map(repr, same) if self._has_visits else bool(same)

    def _if_later(self, track: Track, arrival: Arrival) -> str | None:
        (_, name, _, point), last_s, leap_s = arrival, track.points[-1].time_s, self._patience.leap_s
        # This point bears out those held ahead of the track if it does not fall back before them.
        track.held = [held for held in track.held if last_s < held[1].time_s <= point.time_s + leap_s]
        if not point.time_s - last_s > leap_s or len(track.held) == _MOST_EARLY_POINTS:
            return None
        if others := self._clock.others_time(arrival):
            now_s, lead_s = others
            is_early = last_s <= now_s + lead_s < point.time_s
        else:
            is_early = not track.held and point.time_s - last_s > max(_UNHEARD_OF_S, 16 * leap_s)
        if is_early:
            track.held = [*track.held, (name, point)]
        return "early" if is_early else None

    def _if_earlier(self, track: Track, arrival: Arrival) -> str | None:
        (_, name, _, point), points, patience = arrival, track.points, self._patience
        at = bisect_right(points, point.time_s, key=time_of)
        is_leap_behind = points[at].time_s - point.time_s > patience.leap_s
        is_open = point.time_s > track.after_s
        others = self._clock.others_time(arrival) if is_leap_behind else None
        # With no other mover to ask, a point or two after a leap lose to one that fits before it.
        are_ahead = points[at].time_s > sum(others) if others else at > 0 and len(points) - at < _FAR_LATE_POINTS
        fits = is_open and points[-1].time_s - point.time_s <= patience.late_s
        if is_leap_behind and is_open and are_ahead and (others or not fits):
            track.held = ()
            if not at:
                return ANEW
            del points[at:]
            _revise(track, at)
            return None
        if fits:
            track.held = ()
            return None
        if is_leap_behind and is_open and not others:
            behind = [held for held in track.held if held[1].time_s < point.time_s]
            track.held = [*behind, (name, point)]
            if len(track.held) == _FAR_LATE_POINTS:
                track.held = behind
                return ANEW
        return "late"


def _revise(track: Track, at: int) -> None:
    track.revised = at if track.revised is None else min(track.revised, at)
    track.saved = min(track.saved, at)


def settled(track: Track, patience: Patience) -> int:
    """How many of its first points no late one can come before."""
    return bisect_left(track.points, track.points[-1].time_s - patience.late_s, key=time_of)

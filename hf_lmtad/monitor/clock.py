"""What time it is by a feed's own points, whose devices' clocks may be wrong."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from itertools import takewhile
from operator import attrgetter
from statistics import median_low

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hf_lmtad.monitor.patience import Patience
from hf_lmtad.monitor.tracks import Arrival, Track

_POINTS, _AGREEING = 16, 12


class FeedClock:
    def __init__(self, patience: Patience) -> None:
        self._patience = patience
        self.now_s = -math.inf  # at the last sweep
        self.unbroken_s = -math.inf  # since when the feed has had no outage
        self._before: list[Arrival] = []  # the last few of earlier updates
        self._arrivals: Sequence[Arrival] = ()

    def see(self, arrivals: Sequence[Arrival]) -> None:
        """A new update."""
        self._before, self._arrivals = self._recent(), arrivals
        self._note_outages()

    def _recent(self) -> list[Arrival]:
        return [*self._before, *self._arrivals[-_POINTS:]][-_POINTS:]

    def heard_lately(self) -> set[str]:
        return {arrival.trajectory_id for arrival in self._recent()}

    def others_time(self, arrival: Arrival) -> tuple[float, float] | None:
        """If other movers around this arrival agree on the time: that time, and how far ahead of it a clock may be."""
        at = bisect_left(self._arrivals, arrival.place, key=attrgetter("place"))
        around = [*self._before[at:], *self._arrivals[max(at - _POINTS, 0) : at + _POINTS]]
        others = [other for other in around if _mover(other) != _mover(arrival)]
        by_mover = {_mover(other): other.point.time_s for other in others if other.point.time_s > -math.inf}
        latest = sorted(by_mover.values())
        if len(others) < _AGREEING or len(latest) < 2:
            return None
        now_s = latest[-2]  # the very latest may be wrong too
        spread_s = now_s - latest[(len(latest) - 1) // 4]
        return (now_s, self._patience.leap_s + spread_s) if spread_s <= self._patience.spread_s else None

    def allows(self, track: Track) -> bool:
        """The points that a track holds lie after its last, and no other mover has shown since that they are early."""
        name, point = track.held[0]
        recent = self._recent()
        since = takewhile(lambda arrival: arrival.trajectory_id != name, reversed(recent))
        earlier = [arrival for arrival in since if arrival.point.time_s < point.time_s - self._patience.leap_s]
        return point.time_s > track.points[-1].time_s and len(earlier) < _POINTS // 2

    def has_moved(self) -> bool:
        """Whether several movers agree that it is time for another sweep. If so, `now_s` is set."""
        recent = [(point.time_s, name) for _, name, _, point in self._recent() if point.time_s > -math.inf]
        if len(recent) < _POINTS:
            return False
        middle_s = median_low(time_s for time_s, _ in recent)
        agreeing = [(time_s, name) for time_s, name in recent if abs(time_s - middle_s) <= self._patience.spread_s]
        now_s = min(agreeing)[0]
        if len(agreeing) < _AGREEING or len({name for _, name in agreeing}) < 2:
            return False
        # Stragglers move the earliest time back and forth, but only a feed that starts over moves the middle back.
        if now_s < self.now_s + self._patience.sweep_s and middle_s > self.now_s - self._patience.spread_s:
            return False
        self.now_s = now_s
        return True

    def _note_outages(self) -> None:
        """Look for a leap in the middle time of each run of points, which no single wrong clock can move."""
        times = np.array([arrival.point.time_s for arrival in (*self._before, *self._arrivals)])
        if len(times) >= _POINTS:
            middles = np.sort(sliding_window_view(times, _POINTS), axis=1)[:, _POINTS // 2]
            if self.unbroken_s == -math.inf:  # nothing is known of the time before a start or a restart
                self.unbroken_s = float(np.fmax(middles[0], -math.inf))
            if len(leaps := np.flatnonzero(np.diff(middles) > self._patience.leap_s)):
                self.unbroken_s = float(middles[leaps[-1] + 1])


def _mover(arrival: Arrival) -> str:
    return arrival.user_id or arrival.trajectory_id

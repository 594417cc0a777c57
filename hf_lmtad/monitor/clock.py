"""What time it is by a feed's own points, whose devices' clocks may be wrong."""

import math
from collections import deque
from collections.abc import Iterable
from statistics import median_low

POINTS = 16
_AGREEING = 12
_SWEEPS = 16  # for idle trajectories, in each idle time


class FeedClock:
    def __init__(self, idle_s: float) -> None:
        self._idle_s, self._swept_s = idle_s, -math.inf
        self._recent: deque[tuple[float, str]] = deque(maxlen=POINTS)

    def see(self, points: Iterable[tuple[float, str]]) -> None:
        """Times, each with its trajectory's id."""
        self._recent.extend(point for point in points if not math.isnan(point[0]))

    def heard_lately(self) -> set[str]:
        return {name for _, name in self._recent}

    def sweep_time(self) -> float | None:
        """The time, if it has moved on enough to look for idle trajectories, and several of them agree on it."""
        if len(self._recent) < POINTS:
            return None
        now_s = median_low(time_s for time_s, _ in self._recent)
        if abs(now_s - self._swept_s) < self._idle_s / _SWEEPS:
            return None
        agreeing = [(time_s, name) for time_s, name in self._recent if abs(time_s - now_s) <= self._idle_s / 2]
        if len(agreeing) < _AGREEING or len({name for _, name in agreeing}) < 2:
            return None
        self._swept_s = now_s
        return min(agreeing)[0]

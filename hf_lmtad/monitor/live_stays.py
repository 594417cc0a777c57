"""Stays that are not over: for models that find visits in raw fixes, or that use how long a visit lasts."""

import math
from collections import OrderedDict

import numpy as np

from hf_lmtad.corpus.days import to_visits
from hf_lmtad.corpus.positions import in_space
from hf_lmtad.monitor.ordering import ANEW, Order
from hf_lmtad.monitor.tracks import Arrival, Point, PointFormat, Track


class LiveStays:
    """Each mover's points since it came to where it is. A stay's `trajectory_id` is that of the visit it may become."""

    def __init__(self, point_format: PointFormat, order: Order, max_live: int, max_points: int) -> None:
        self._format, self._order, self._max_live, self._max_points = point_format, order, max_live, max_points
        self.stays: OrderedDict[str, Track] = OrderedDict()  # the stalest first

    def key(self, name: str, user: str | None, point: Point) -> str:
        """A user's stay may run from one day into the next."""
        return f"user {user or ''}" if self._format.is_day(name, user, point) else f"trajectory {name}"

    def take(self, arrival: Arrival, visits: list[Arrival]) -> str:
        """Add the visits that this point ends. Returns the point's status, for when it ends none."""
        i, name, user, point = arrival
        key = self.key(name, user, point)
        if stay := self.stays.get(key):
            refusal = self._order.refusal(stay, arrival)
            if refusal and refusal != ANEW:
                return refusal
            held, stay.held = stay.held, ()
            if refusal:
                visits += self.end(key, i)
            for own_name, own in held:
                self._add(key, Arrival(i, own_name, user, own), visits)
        elif len(self.stays) >= self._max_live:
            visits += self.end(next(iter(self.stays)), i)
        self._add(key, arrival, visits)
        return "staying"

    def end(self, key: str, i: int = 0, leaving: Point | None = None) -> list[Arrival]:
        """The visit that a stay makes, if it makes one, by the same code as in a file."""
        stay = self.stays.pop(key)
        if self._format.cut.staypoints and len(stay.points) < 2 and math.isnan(stay.points[0].duration_s):
            return []
        points = self._format.trajectories([stay], [[*stay.points, leaving] if leaving else stay.points])
        visits = to_visits(points, self._format.cut)
        if not len(visits.x) or visits.row[0]:
            return []
        x, y, duration_s = float(visits.x[0]), float(visits.y[0]), float(visits.duration_s[0])
        return [Arrival(i, stay.trajectory_id, stay.user_id, stay.points[0]._replace(x=x, y=y, duration_s=duration_s))]

    def _add(self, key: str, arrival: Arrival, visits: list[Arrival]) -> None:
        i, name, user, point = arrival
        stay = self.stays.get(key)
        if stay and point.time_s < stay.points[-1].time_s:
            self._add_late(key, stay, arrival, visits)
            return
        if stay and (len(stay.points) >= self._max_points or self._has_left(stay.points[0], point)):
            visits += self.end(key, i, point)
            self.stays[key] = Track(name, user, after_s=point.time_s)
        stay = self.stays.setdefault(key, Track(name, user))
        self._order.place(stay, point)
        self.stays.move_to_end(key)
        if point.duration_s >= 0:  # it says itself how long it lasts
            visits += self.end(key, i)

    def _add_late(self, key: str, stay: Track, arrival: Arrival, visits: list[Arrival]) -> None:
        """Take the later points back, since it may be this one that begins or ends the stay."""
        i, _, user, point = arrival
        later = [own for own in stay.points if own.time_s > point.time_s]
        del stay.points[-len(later) :]
        stay.saved, is_day = min(stay.saved, len(stay.points)), self._format.is_day(*arrival[1:])
        if not stay.points:
            del self.stays[key]
        for own in (point, *later):
            name = self._format.day_id(user, own) if is_day else arrival.trajectory_id
            self._add(key, Arrival(i, name, user, own), visits)

    def _has_left(self, first: Point, point: Point) -> bool:
        cut = self._format.cut
        if not cut.staypoints:
            return True
        ends = in_space(np.array([first.x, point.x]), np.array([first.y, point.y]), cut.geographic)
        return math.dist(*ends.tolist()) >= (cut.stop_radius_m or math.inf)

"""The open trajectories: which one a point joins, and when one opens, is cut and closes."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import batched
from typing import Any

from hf_lmtad.monitor.judges import Judges
from hf_lmtad.monitor.live_trips import LiveTrips
from hf_lmtad.monitor.ordering import ANEW, Order
from hf_lmtad.monitor.tracks import Arrival, PointFormat, Track

_MOST_AT_ONCE = 4096  # tracks, which bounds the memory that one step needs
_RESTORED_AT_ONCE = 256


@dataclass
class Outcome:
    """Of one update."""

    results: list[dict[str, Any]]
    closed: list[tuple[int, Track]] = field(default_factory=list)  # each with the arrival that caused it
    alerting: dict[Track, dict[str, Any]] = field(default_factory=dict)  # each with its latest result that alerts


class Roster:
    def __init__(
        self,
        point_format: PointFormat,
        order: Order,
        trips: LiveTrips,
        judges: Judges,
        max_live: int,
        max_points: int,
    ) -> None:
        self._format, self._order, self._trips, self._judges = point_format, order, trips, judges
        self._max_live, self._max_points, self._is_routine = max_live, max_points, point_format.cut.kind == "routine"
        self.tracks: OrderedDict[str, Track] = OrderedDict()  # the stalest first
        self.days: dict[str | None, Track] = {}  # each user's open day

    def own_name(self, name: str, user: str, owners: dict[str, str]) -> str:
        """Each vehicle may number its own trips. A number that another one is using becomes `user/number`."""
        track, longer = self.tracks.get(name), f"{user}/{name}"
        if longer in self.tracks or owners.setdefault(name, (track and track.user_id) or user) != user:
            return longer
        return name

    def take(self, arrivals: Sequence[Arrival], outcome: Outcome, is_trusted: bool = False) -> None:
        """Fill in the arrivals' results. Those that are trusted have had their clocks checked."""
        for turn in _turns(arrivals, self._is_routine, min(self._max_live, _MOST_AT_ONCE)):
            places: list[int] = []
            moved: list[Track] = []
            for arrival in turn:
                if track := self._admit(arrival, outcome, is_trusted):
                    places.append(arrival.place)
                    moved.append(track)
            if not moved:
                continue
            results = [outcome.results[i] for i in places]
            for result, track in zip(results, moved, strict=True):
                result["trajectory_id"], result["revised"] = track.trajectory_id, track.revised is not None
            for k, starts in self._trips.new_trips(moved):
                for start, before in zip(starts, [0, *starts], strict=False):
                    outcome.closed.append((places[k], moved[k]))
                    moved[k] = self._split(moved[k], start - before)
            self._judges.fill(results, moved)
            outcome.alerting |= {track: own for track, own in zip(moved, results, strict=True) if own["alert"]}

    def take_held(self, track: Track, i: int, outcome: Outcome) -> None:
        held, track.held = track.held, ()
        self.take([Arrival(i, name, track.user_id, point) for name, point in held], outcome, is_trusted=True)

    def restore(self, tracks: Iterable[Track]) -> None:
        for some in batched(tracks, _RESTORED_AT_ONCE, strict=False):
            for track in some:
                self._open(track, self._format.is_day(track.trajectory_id, track.user_id, track.points[0]))
            list(self._trips.new_trips(some))  # every cut among these points has been made
            self._judges.catch_up(some)

    def close(self, track: Track) -> Track:
        del self.tracks[track.trajectory_id]
        if self.days.get(track.user_id) is track:
            del self.days[track.user_id]
        self._judges.forget(track)
        return track

    def _admit(self, arrival: Arrival, outcome: Outcome, is_trusted: bool) -> Track | None:
        """The track that the point has joined."""
        i, name, user, point = arrival
        is_day = self._is_routine and self._format.is_day(name, user, point)
        track = self.tracks.get(name) or (self.days.get(user) if is_day else None)
        if track and not is_trusted:
            refusal = self._order.refusal(track, arrival)
            if not refusal and track.trajectory_id != name and point.time_s < track.points[-1].time_s:
                refusal = "late"  # for a day whose result is out
            if refusal == ANEW:
                outcome.closed.append((i, self.close(track)))
            elif refusal:
                outcome.results[i]["status"] = refusal
                return None
            if refusal or track.held:
                self.take_held(track, i, outcome)
                return self._admit(arrival, outcome, is_trusted=True)
        if not track or track.trajectory_id != name or len(track.points) >= self._max_points:
            fresh = Track(name, user)
            if track:
                fresh.after_s = min(track.points[-1].time_s, point.time_s)
                outcome.closed.append((i, self.close(track)))
            elif len(self.tracks) >= self._max_live:
                outcome.closed.append((i, self.close(next(iter(self.tracks.values())))))
            track = self._open(fresh, is_day)
        self.tracks.move_to_end(name)
        self._order.place(track, point)
        return track

    def _open(self, track: Track, is_day: bool = False) -> Track:
        self.tracks[track.trajectory_id] = track
        if is_day:
            self.days[track.user_id] = track
        return track

    def _split(self, track: Track, start: int) -> Track:
        """Close a trip, and open the next with the points from `start` on."""
        trip = Track(track.trajectory_id, track.user_id, track.points[start:], track.points[start - 1].time_s)
        trip.heard_s, trip.cutting = track.heard_s, self._trips.handed_on(track, start)
        trip.told = [stretch for stretch in track.told if stretch[2] > trip.points[0].time_s]
        track.points, track.next_fix = track.points[:start], trip.points[0]
        self.close(track)
        return self._open(trip)


def _turns(arrivals: Sequence[Arrival], by_user: bool, most: int) -> Iterator[list[Arrival]]:
    """Groups that can be stepped together: no trajectory, nor with `by_user` any user, comes twice in one."""
    turns: list[list[Arrival]] = []
    taken: dict[str, int] = {}
    taken_by_user: dict[str | None, int] = {}
    for arrival in arrivals:
        name, user = arrival.trajectory_id, arrival.user_id
        turn = taken.get(name, 0)
        if by_user:
            turn = max(turn, taken_by_user.get(user, 0))
            taken_by_user[user] = turn + 1
        taken[name] = turn + 1
        if turn == len(turns):
            turns.append([])
        turns[turn].append(arrival)
    return (turn[start : start + most] for turn in turns for start in range(0, len(turn), most))

"""Which live trajectories are cut into trips, by the same cutter and rules as files."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from hf_lmtad.corpus import Cut
from hf_lmtad.corpus.stops import SCAN
from hf_lmtad.corpus.trip_rules import rules_for_log
from hf_lmtad.corpus.trips import NO_ID, CutterState, has_rules, trip_starts
from hf_lmtad.monitor.ordering import settled
from hf_lmtad.monitor.patience import Patience
from hf_lmtad.monitor.tracks import Cutting, PointFormat, Track


class LiveTrips:
    def __init__(self, point_format: PointFormat, patience: Patience) -> None:
        self._format, self._patience, cut = point_format, patience, point_format.cut
        # A named trip stands in for one that was cut from a log, so only a model of named trips splits it.
        self._rules = {"named": cut} if cut.own_ids else {}
        if cut.own_ids and cut.interval_s is None:  # nothing is known of a usual gap or stop
            by_silence = replace(cut, max_gap_s=cut.max_gap_s or patience.idle_s)
            self._rules |= dict.fromkeys(("user's log", "log"), by_silence)
        else:
            self._rules |= {"user's log": rules_for_log(cut, True), "log": rules_for_log(cut, False)}
        self._rules = {kind: rules for kind, rules in self._rules.items() if cut.kind == "route" and has_rules(rules)}

    def new_trips(self, tracks: Sequence[Track]) -> Iterator[tuple[int, list[int]]]:
        """Read the tracks' new points. Yields a track's position, and the points of it at which new trips begin."""
        kinds: dict[str, list[int]] = {}
        for k, track in enumerate(tracks):
            kinds.setdefault(_kind(track), []).append(k)
        for kind, rules in self._rules.items():
            if some := [tracks[k] for k in kinds.get(kind, ())]:
                yield from ((kinds[kind][k], starts) for k, starts in self._starts(some, rules).items())

    def handed_on(self, track: Track, start: int) -> Cutting:
        """For the trip that begins at this point of the track."""
        cutting = track.cutting
        assert cutting
        self._settle(track, cutting, start)
        return replace(cutting, first=cutting.first + start, firm=len(track.points) - start)

    def _starts(self, tracks: Sequence[Track], rules: Cut) -> dict[int, list[int]]:
        progress, unread, least = [], [], []
        for track in tracks:
            cutting = track.cutting = track.cutting or Cutting()
            if track.revised is not None:
                if track.revised < cutting.settled.seen - cutting.first:  # points were taken back
                    cutting.settled, cutting.first = CutterState(), 0
                self._settle(track, cutting, min(settled(track, self._patience), track.revised))
                cutting.latest = None
            least.append((cutting.first, 1 if cutting.latest else cutting.firm))
            cutting.latest = cutting.latest or replace(cutting.settled)
            progress.append(cutting.latest)
            unread.append(track.points[cutting.latest.seen - cutting.first :])
        starts: dict[int, list[int]] = {}
        for k, start in trip_starts(self._format.trajectories(tracks, unread), rules, progress).tolist():
            first, firm = least[k]
            if start - first >= firm:
                starts.setdefault(k, []).append(start - first)
        return starts

    def _settle(self, track: Track, cutting: Cutting, end: int) -> None:
        if (read := cutting.settled.seen - cutting.first) < end:
            points = self._format.trajectories([track], [track.points[read:end]])
            trip_starts(points, self._rules[_kind(track)], [cutting.settled])


def is_log(track: Track) -> bool:
    return _kind(track) != "named"


def has_not_moved(track: Track) -> bool:
    """The track is a log whose trip has not got away from where it began."""
    progress = track.cutting and track.cutting.latest
    return bool(progress and progress.scan and not np.array(progress.scan).view(SCAN)["moved"][0])


def _kind(track: Track) -> str:
    return "user's log" if track.trajectory_id == track.user_id else "log" if track.trajectory_id == NO_ID else "named"

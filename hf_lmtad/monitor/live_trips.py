"""Which live trajectories are cut into trips, by the same cutter and rules as files."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from hf_lmtad.corpus import Cut
from hf_lmtad.corpus.trip_rules import rules_for_log
from hf_lmtad.corpus.trips import NO_ID, Progress, has_rules, trip_starts
from hf_lmtad.monitor.tracks import Track, as_trajectories


class LiveTrips:
    def __init__(self, cut: Cut, labels: Sequence[str], idle_s: float) -> None:
        self._labels = labels
        self._progress: dict[str, Progress] = {}
        # A named trip stands in for one that was cut from a log, so only a model of named trips splits it.
        self._rules = {"named": cut} if cut.own_ids else {}
        if cut.own_ids and cut.interval_s is None:  # nothing is known of a usual gap or stop
            self._rules |= dict.fromkeys(("user's log", "log"), replace(cut, max_gap_s=cut.max_gap_s or idle_s))
        else:
            self._rules |= {"user's log": rules_for_log(cut, True), "log": rules_for_log(cut, False)}
        self._rules = {kind: rules for kind, rules in self._rules.items() if cut.kind == "route" and has_rules(rules)}

    def new_trips(self, tracks: Sequence[Track]) -> Iterator[tuple[int, int]]:
        """Each track has one new point. Yields a track's position, and how many of its last points are a new trip."""
        kinds: dict[str, list[int]] = {}
        for k, track in enumerate(tracks):
            kind = {track.user_id: "user's log", NO_ID: "log"}.get(track.trajectory_id, "named")
            kinds.setdefault(kind, []).append(k)
        for kind in kinds.keys() & self._rules.keys():
            some, rules = [tracks[k] for k in kinds[kind]], self._rules[kind]
            progress = [self._progress.setdefault(track.trajectory_id, Progress()) for track in some]
            newest = as_trajectories(some, [track.points[-1:] for track in some], self._labels, rules)
            for k, start in trip_starts(newest, rules, progress).tolist():
                yield kinds[kind][k], progress[k].seen - start

    def forget(self, trajectory_id: str) -> None:
        self._progress.pop(trajectory_id, None)

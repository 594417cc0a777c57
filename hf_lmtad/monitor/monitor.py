"""`detect.monitor()`: the calls that users make, and the results that they get."""

import gc
import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hf_lmtad.corpus import parse_points
from hf_lmtad.corpus.cleaning import clean
from hf_lmtad.corpus.live_points import is_one_point, is_table
from hf_lmtad.corpus.trips import NO_ID
from hf_lmtad.errors import InputError
from hf_lmtad.monitor.alerts import Alerts, may_have_news
from hf_lmtad.monitor.clock import FeedClock
from hf_lmtad.monitor.judges import Judges
from hf_lmtad.monitor.live_stays import LiveStays
from hf_lmtad.monitor.live_trips import LiveTrips, has_not_moved, is_log
from hf_lmtad.monitor.ordering import Order
from hf_lmtad.monitor.patience import patience_for
from hf_lmtad.monitor.roster import Outcome, Roster
from hf_lmtad.monitor.state import Journal, read_state, write_state
from hf_lmtad.monitor.tracks import Arrival, PointFormat, Track
from hf_lmtad.reading.times import parse_times
from hf_lmtad.reading.values import to_text
from hf_lmtad.scoring.calibration import checked_rate
from hf_lmtad.scoring.corpora import score_parts
from hf_lmtad.scoring.detector import Detector

_RESULT: dict[str, Any] = dict.fromkeys(
    (
        *("trajectory_id", "user_id", "n_points", "surprisal", "perplexity", "score", "p_value", "alert", "status"),
        *("behaviour_score", "position_score", "category", "revised", "closed", "overdue"),
    )
) | {"status": "invalid", "revised": False}


class Monitor:
    """Scores the points of many moving trajectories as they arrive. docs/monitoring.md describes the outcomes.

    `alert_rate` is the share of normal trajectories that ever alert. A point may come `max_late` after a later one.
    A trajectory is closed, with its final result under `closed`, when it has been `idle` that long by the feed's own
    times, reaches `max_points`, or is the stalest of more than `max_live`. `alerts` collects its findings.
    """

    def __init__(
        self,
        detector: Detector,
        *,
        alert_rate: float | None = None,
        max_live: int = 100_000,
        max_points: int = 100_000,
        idle: Any = None,
        max_late: Any = None,
        alerts: Alerts | None = None,
    ) -> None:
        if max_live < 1 or max_points < 2:
            raise InputError("max_live must be at least 1, and max_points at least 2")
        self._detector, self._alerts, self._max_live, self._max_points = detector, alerts, max_live, max_points
        self._alert_rate = alert_rate if alert_rate is None else checked_rate(alert_rate)
        point_format = self._format = PointFormat(detector.recipe)
        patience = self._patience = patience_for(detector.recipe, idle, max_late)
        scheme, cut, self._clock = detector.recipe.scheme, point_format.cut, FeedClock(patience)
        order = Order(patience, self._clock, has_visits=cut.kind == "routine" and not cut.staypoints)
        self._judges = Judges(detector, point_format, patience, self._alert_rate)
        self._roster = Roster(
            point_format, order, LiveTrips(point_format, patience), self._judges, max_live, max_points
        )
        self._stays = LiveStays(point_format, order, max_live, max_points)
        self._awaits_leaving = cut.staypoints or "duration" in (*scheme.predict, *scheme.context)
        self._open = {"tracks": self._roster.tracks, "stays": self._stays.stays}
        self._undelivered: list[dict[str, Any]] = []  # of what `finish` had to close besides

    def __len__(self) -> int:
        return len(self._roster.tracks.keys() | {stay.trajectory_id for stay in self._stays.stays.values()})

    def update(self, points: Any) -> Any:
        """One point gives one dict. A list of points, or a dict of lists, gives a list; a table gives a DataFrame."""
        is_one = is_one_point(points, self._format.cut)
        # An update's many short-lived objects would set off full collections, which took a third of its time.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            if is_table(points):
                return pd.DataFrame(self._update(points), columns=list(_RESULT))
            return self._update([points])[0] if is_one else self._update(points)
        finally:
            if was_collecting:
                gc.enable()

    def finish(self, trajectory_id: Any) -> dict[str, Any]:
        """The pipeline's result for this trajectory, whose memory is freed. For a routine, a user's id will do."""
        name = to_text(trajectory_id)
        results = self._finish(lambda track: name == track.trajectory_id or self._is_day_of(track, name), name)
        if not results:
            raise InputError(f"no live trajectory is named {trajectory_id!r}; it may have been closed already")
        self._undelivered += results[:-1]
        return results[-1]

    def finish_all(self) -> list[dict[str, Any]]:
        return self.take_undelivered() + self._finish(lambda _: True)

    def advance(self, time: Any) -> list[dict[str, Any]]:
        """Say what time it is, for a feed that has gone quiet. Returns the results of what that closes."""
        now_s = self._seconds(time)
        return self._finish(lambda track: self._is_idle(track, now_s - track.points[-1].time_s))

    def overdue(self, time: Any) -> list[dict[str, Any]]:
        """Say what time it is, for a feed that has gone quiet. Returns an alert for each newly overdue mover."""
        return self._overdue_alerts(self._seconds(time), -math.inf)

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the live trajectories' points, from which `restore` rebuilds everything else."""
        write_state(path, self._open, self._format, overwrite)

    def journal(self, path: str | os.PathLike[str]) -> Journal:
        """Save, and return an object whose `save()` adds only what has changed to that file."""
        return Journal(Path(path), self._open, self._format)

    def restore(self, path: str | os.PathLike[str]) -> None:
        state = read_state(path, self._format)
        sizes = [len(track.points) for tracks in state.values() for track in tracks.values()]
        if len(self) or max(map(len, state.values())) > self._max_live or max(sizes, default=0) > self._max_points:
            raise InputError(
                f"{path} needs an empty monitor, with max_live and max_points as high as when it was saved"
            )
        self._roster.restore(state["tracks"].values())
        self._stays.stays.update(state["stays"])

    def take_undelivered(self) -> list[dict[str, Any]]:
        """The results of what `finish` had to close besides. They otherwise come with the next update."""
        results, self._undelivered = self._undelivered, []
        return results

    def _seconds(self, time: Any) -> float:
        if not np.isfinite(time_s := parse_times([time], self._format.cut)[0][0]):
            raise InputError(f"cannot read the time {time!r}; use ISO 8601 or epoch seconds")
        return float(time_s)

    def _update(self, points: Any) -> list[dict[str, Any]]:
        arrivals, outcome = self._arrivals(points)
        self._clock.see(arrivals)
        if self._awaits_leaving:
            self._take_stays(arrivals, outcome)
        else:
            self._roster.take(arrivals, outcome)
        if self._alerts:
            is_open = {track: own for track, own in outcome.alerting.items() if track.cursor}
            self._results([track for track, own in is_open.items() if may_have_news(track, own)], finished=False)
        if results := outcome.results:
            results[0]["closed"] += self.take_undelivered()
        for (i, _), result in zip(outcome.closed, self._results([track for _, track in outcome.closed]), strict=True):
            results[i]["closed"].append(result)
        if arrivals and self._clock.has_moved():
            now_s, spared = self._clock.now_s, self._clock.heard_lately()
            results[-1]["overdue"] = self._overdue_alerts(now_s, self._clock.unbroken_s)
            results[-1]["closed"] += self._finish(
                lambda track: self._is_idle(track, now_s - track.heard_s) and track.trajectory_id not in spared
            )
        return results

    def _arrivals(self, points: Any) -> tuple[list[Arrival], Outcome]:
        parsed, is_routine = parse_points(points, self._format.cut), self._format.cut.kind == "routine"
        owners: dict[str, str] = {}
        results: list[dict[str, Any]] = []
        arrivals: list[Arrival] = []
        ids = parsed.trajectory_id.tolist(), parsed.user_id.tolist()
        rows = zip(*ids, self._format.points(parsed), parsed.valid.tolist(), strict=True)
        for i, (name, user, point, valid) in enumerate(rows):
            if valid and (name is None or self._format.cut.staypoints):
                name = self._format.day_id(user, point) if is_routine else user or NO_ID
            elif valid and user:
                name = self._roster.own_name(name, user, owners)
            results.append(dict(_RESULT, trajectory_id=name, user_id=user, closed=[], overdue=[]))
            if valid:
                arrivals.append(Arrival(i, name, user, point))
        return arrivals, Outcome(results)

    def _take_stays(self, arrivals: Sequence[Arrival], outcome: Outcome) -> None:
        visits: list[Arrival] = []
        for arrival in arrivals:
            outcome.results[arrival.place]["status"] = self._stays.take(arrival, visits)
        self._roster.take(visits, outcome)
        for i, name, user, point in reversed(arrivals):  # a day is over once its user's stay began on a later one
            day = self._roster.days.get(user)
            stay = day and self._stays.stays.get(self._stays.key(name, user, point))
            if day and stay and stay.trajectory_id > day.trajectory_id and self._is_day_of(stay, user):
                outcome.closed.append((i, self._roster.close(day)))

    def _is_day_of(self, track: Track, user: str | None) -> bool:
        return track.user_id == user and self._format.is_day(track.trajectory_id, user, track.points[0])

    def _is_idle(self, track: Track, silent_s: float) -> bool:
        patience = self._patience
        if not silent_s > (patience.log_idle_s if is_log(track) else patience.idle_s):
            return False
        return silent_s > patience.still_idle_s or not has_not_moved(track)

    def _overdue_alerts(self, now_s: float, since_s: float) -> list[dict[str, Any]]:
        found = self._judges.overdue(self._roster.tracks.values(), now_s, since_s)
        for track, alert in found:
            self._note(track, [alert])
        return [alert for _, alert in found]

    def _finish(self, is_over: Callable[[Track], bool], name: str | None = None) -> list[dict[str, Any]]:
        """The results of the tracks that are over. A `name` spares the search through all of them."""
        roster, stays, outcome = self._roster, self._stays, Outcome([{}])
        ended = [key for key, stay in stays.stays.items() if is_over(stay)]
        roster.take([visit for key in ended for visit in stays.end(key)], outcome)
        staying = {stay.trajectory_id for stay in stays.stays.values()}

        def over() -> list[Track]:
            tracks = roster.tracks.values() if name is None else [roster.tracks.get(name) or roster.days.get(name)]
            return [track for track in tracks if track and is_over(track) and track.trajectory_id not in staying]

        tracks = over()
        if doubted := [track for track in tracks if track.held and self._clock.allows(track)]:
            for track in doubted:
                roster.take_held(track, 0, outcome)
            tracks = over()
        return self._results([*(track for _, track in outcome.closed), *map(roster.close, tracks)])

    def _results(self, tracks: Sequence[Track], finished: bool = True) -> list[dict[str, Any]]:
        """As the pipeline gives them."""
        results = []
        for _, group in groupby(tracks, key=lambda track: track.points[0].is_instant):
            some = list(group)
            points = self._format.trajectories(some, [track.points for track in some])
            points = clean(points, None, self._format.cut)  # for the order of visits that share a time
            fixes = [track.next_fix for track in some]
            time_s, x, y = np.array([(fix.time_s, fix.x, fix.y) if fix else (np.nan,) * 3 for fix in fixes]).T
            points = replace(points, next_time_s=time_s, next_x=x, next_y=y)
            for part in score_parts(self._detector, points, self._alert_rate, finished):
                results += part.to_dicts()
        for track, result in zip(tracks, results, strict=True):
            if result["is_anomaly"]:
                self._note(track, result["spans"])
        return results

    def _note(self, track: Track, spans: Sequence[Mapping[str, Any]]) -> None:
        if self._alerts:
            self._alerts.note(track, spans, self._format)

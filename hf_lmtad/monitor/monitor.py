"""`detect.monitor()`: which points count, and when a trajectory opens and closes."""

import gc
import json
import math
import os
from collections import OrderedDict
from collections.abc import Container, Iterable, Mapping
from dataclasses import replace
from itertools import groupby, repeat
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hf_lmtad.corpus import day_id, day_number, parse_points
from hf_lmtad.corpus.cleaning import clean
from hf_lmtad.corpus.live_points import is_table
from hf_lmtad.corpus.options import seconds_of_option
from hf_lmtad.corpus.trips import NO_ID
from hf_lmtad.errors import InputError
from hf_lmtad.monitor import clock
from hf_lmtad.monitor.live_trips import LiveTrips
from hf_lmtad.monitor.stepper import Stepper
from hf_lmtad.monitor.tracks import TAIL, Point, Track, as_trajectories
from hf_lmtad.output.destinations import is_monitor_state, staged_file
from hf_lmtad.reading.columns import LABELS
from hf_lmtad.reading.times import parse_times
from hf_lmtad.reading.values import SEQUENCES, to_text
from hf_lmtad.scoring.calibration import checked_rate
from hf_lmtad.scoring.corpora import score_parts
from hf_lmtad.scoring.detector import Detector

STATE_VERSION = 2
_FAR_LATE_POINTS = 3  # this many in a row show that it was the last point's clock that was wrong
_RESULT: dict[str, Any] = dict.fromkeys(
    (
        *("trajectory_id", "user_id", "n_points", "surprisal", "perplexity", "score", "p_value", "alert", "status"),
        *("behaviour_score", "position_score", "category", "closed"),
    )
)

Arrival = tuple[int, str, str | None, Point]  # its place in the update, trajectory_id, user_id, the point


class Monitor:
    """Scores the points of many moving trajectories as they arrive. docs/monitoring.md describes the outcomes.

    `alert_rate` is the share of normal trajectories that ever alert. A trajectory is closed, with its final result
    under `closed`, when it has been `idle` that long by the feed's own times, reaches `max_points`, or is the stalest
    of more than `max_live`.
    """

    def __init__(
        self,
        detector: Detector,
        *,
        alert_rate: float | None = None,
        max_live: int = 100_000,
        max_points: int = 100_000,
        idle: Any = None,
    ) -> None:
        scheme, self._cut = detector.tokenizer.scheme, detector.tokenizer.cut
        if "duration" in (*scheme.predict, *scheme.context):
            raise InputError(
                "this model uses the length of each stay, which is unknown on arrival; train one without it"
            )
        if self._cut.staypoints:
            raise InputError("this model finds visits in raw fixes, which needs the whole day; use score for it")
        if max_live < 1 or max_points < 2:
            raise InputError("max_live must be at least 1, and max_points at least 2")
        self._detector, self._stepper = detector, Stepper(detector)
        self._alert_rate = alert_rate if alert_rate is None else checked_rate(alert_rate)
        self._max_live, self._max_points, self._is_routine = max_live, max_points, scheme.kind == "routine"
        usual_s = 86_400 if self._is_routine else max(3600, 2 * max(scheme.gap_range_s, default=0))
        self._usual_idle_s = max(usual_s, self._cut.max_gap_s or 0)
        self._idle_s = self._usual_idle_s if idle is None else seconds_of_option("idle", idle)
        self._labels = (
            [*LABELS, *(n for n in self._cut.features if n not in LABELS)]
            if self._is_routine
            else [name for name in (*scheme.predict, *scheme.context) if name in (*LABELS, *self._cut.features)]
        )
        self._labels += [name for name in detector.recipe.labels if name not in self._labels]
        if self._cut.split_by:
            self._labels.append(self._cut.split_by)
        self._tracks: OrderedDict[str, Track] = OrderedDict()  # the stalest first
        self._days: dict[str | None, Track] = {}  # each user's open day
        self._trips = LiveTrips(self._cut, self._labels, self._idle_s)
        self._next_fix: dict[Track, Point] = {}  # of trips that were cut, until their results are out
        self._clock = clock.FeedClock(self._idle_s)

    def __len__(self) -> int:
        return len(self._tracks)

    def update(self, points: Any) -> Any:
        """One point gives one dict. A list of points, or a dict of lists, gives a list; a table gives a DataFrame."""
        # An update's many short-lived objects would set off full collections, which took a third of its time.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return self._update(points)
        finally:
            if was_collecting:
                gc.enable()

    def _update(self, points: Any) -> Any:
        is_one = isinstance(points, Mapping) and not any(isinstance(value, SEQUENCES) for value in points.values())
        parsed = parse_points([points] if is_one else points, self._cut)
        labels = [parsed.labels[name].tolist() if name in parsed.labels else repeat(None) for name in self._labels]
        numbers = (parsed.time_s, parsed.utc_offset_s, parsed.x, parsed.y, parsed.is_instant)
        measured = [parsed.numbers[name].tolist() for name in self._cut.numbers]
        extras = [zip(*columns, strict=False) if columns else repeat(()) for columns in (labels, measured)]
        values = map(Point, *(v.tolist() for v in numbers), *extras, strict=False)
        owners: dict[str, str] = {}
        results: list[dict[str, Any]] = []
        arrivals: list[Arrival] = []
        rows = zip(parsed.trajectory_id.tolist(), parsed.user_id.tolist(), values, parsed.valid.tolist(), strict=True)
        for i, (name, user, point, valid) in enumerate(rows):
            if name is None and valid:
                name = day_id(user, self._day_of(point)) if self._is_routine else user or NO_ID
            elif user and name and valid:
                name = self._own_name(name, user, owners)
            results.append(dict(_RESULT, trajectory_id=name, user_id=user, status="invalid", closed=[]))
            if valid:
                arrivals.append((i, name, user, point))
        closed = self._take(arrivals, results)
        closed += [(len(results) - 1, track) for track in self._idle_by_feed(arrivals)]
        for (i, _), result in zip(closed, self._final_results([track for _, track in closed]), strict=True):
            results[i]["closed"].append(result)
        if is_table(points):
            return pd.DataFrame({field: [result[field] for result in results] for field in _RESULT})
        return results[0] if is_one else results

    def finish(self, trajectory_id: Any) -> dict[str, Any]:
        """The pipeline's result for this trajectory, whose memory is freed. For a routine, a user's id will do."""
        name = to_text(trajectory_id)
        if not (track := self._tracks.get(name or "") or self._days.get(name)):
            raise InputError(f"no live trajectory is named {trajectory_id!r}; it may have been closed already")
        return self._final_results([self._close(track)])[0]

    def finish_all(self) -> list[dict[str, Any]]:
        return self._final_results([self._close(track) for track in list(self._tracks.values())])

    def advance(self, time: Any) -> list[dict[str, Any]]:
        """Say what time it is, for a feed that has gone quiet. Returns the results of what that closes."""
        now_s = parse_times([time], self._cut)[0][0]
        if not np.isfinite(now_s):
            raise InputError(f"cannot read the time {time!r}; use ISO 8601 or epoch seconds")
        return self._final_results(self._close_idle(now_s))

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the live trajectories' points, from which `restore` rebuilds everything else."""
        tracks = [[t.trajectory_id, t.user_id, t.points] for t in self._tracks.values()]
        with staged_file(path, is_monitor_state, overwrite) as draft:
            draft.write_text(json.dumps({"lmtad_monitor": STATE_VERSION, "labels": self._labels, "tracks": tracks}))

    def restore(self, path: str | os.PathLike[str]) -> None:
        try:
            state = json.loads(Path(path).read_bytes())
            version, labels, tracks = state["lmtad_monitor"], state["labels"], state["tracks"]
        except ValueError, KeyError, TypeError:
            raise InputError(f"{path} is not a monitor's saved state") from None
        if version > STATE_VERSION or labels != self._labels:
            raise InputError(f"{path} was saved by a newer hf_lmtad, or with a model that uses other fields")
        if self._tracks or len(tracks) > self._max_live or any(len(points) > self._max_points for *_, points in tracks):
            raise InputError(
                f"{path} needs an empty monitor, with max_live and max_points as high as when it was saved"
            )
        arrivals = [
            (0, name, user, Point.from_stored(point, len(self._cut.numbers)))
            for name, user, points in tracks
            for point in points
        ]
        self._take(arrivals, [{}], may_cut=False)
        for name, *_ in tracks:
            self._tracks.move_to_end(name)

    def _day_of(self, point: Point) -> int:
        return int(day_number(np.asarray(point.time_s + point.utc_offset_s), self._cut))

    def _own_name(self, name: str, user: str, owners: dict[str, str]) -> str:
        """Each vehicle may number its own trips. A number that another one is using becomes `user/number`."""
        track, longer = self._tracks.get(name), f"{user}/{name}"
        if longer in self._tracks or owners.setdefault(name, (track and track.user_id) or user) != user:
            return longer
        return name

    def _take(
        self, arrivals: list[Arrival], results: list[dict[str, Any]], may_cut: bool = True
    ) -> list[tuple[int, Track]]:
        """Fill in the results. Returns the tracks that had to close, each with the arrival that caused it."""
        closed: list[tuple[int, Track]] = []
        for turn in _turns(arrivals, self._is_routine, self._max_live):
            places: list[int] = []
            moved: list[Track] = []
            for i, name, user, point in turn:
                latest = self._tracks.get(name) or (self._days.get(user) if self._is_day(name, user, point) else None)
                if latest and (refusal := self._refusal(latest, point)):
                    results[i]["status"] = refusal
                    continue
                if ended := self._ended_by(name, latest, point):
                    closed.append((i, self._close(ended)))
                if not (track := self._tracks.get(name)):
                    track = self._open(name, user, point)
                self._tracks.move_to_end(name)
                track.points.append(point)
                places.append(i)
                moved.append(track)
            for k, size in self._trips.new_trips(moved):
                if may_cut:
                    closed.append((places[k], moved[k]))
                    moved[k] = self._split(moved[k], size)
            if moved:
                self._score([(results[i], track) for i, track in zip(places, moved, strict=True)])
        return closed

    def _is_day(self, name: str, user: str | None, point: Point) -> bool:
        return self._is_routine and not math.isnan(point.time_s) and name == day_id(user, self._day_of(point))

    def _refusal(self, track: Track, point: Point) -> str | None:
        """`track` is the point's own, or its user's open day."""
        last = track.points[-1]
        if math.isnan(point.time_s) != math.isnan(last.time_s) or point.is_instant != last.is_instant:
            return "invalid"  # a trajectory has times, and zones, throughout or not at all
        if point.time_s == last.time_s and (not self._is_routine or repr(point) == repr(last)):
            return "repeated"
        is_far_late = last.time_s - point.time_s > self._usual_idle_s and not (
            len(track.points) > 1 and point.time_s <= track.points[-2].time_s
        )
        track.far_late = track.far_late + 1 if is_far_late else 0
        return "late" if point.time_s < last.time_s and track.far_late < _FAR_LATE_POINTS else None

    def _ended_by(self, name: str, track: Track | None, point: Point) -> Track | None:
        """The track that must close before this point is taken."""
        if not track:
            return next(iter(self._tracks.values())) if len(self._tracks) >= self._max_live else None
        if track.trajectory_id != name or track.far_late or len(track.points) >= self._max_points:
            return track
        return None

    def _split(self, track: Track, size: int) -> Track:
        """Close a trip. Its last `size` points begin the next, and all but the newest of those are stepped through."""
        track.points, later = track.points[:-size], track.points[-size:]
        self._next_fix[track] = later[0]
        self._close(track, goes_on=True)
        trip = self._open(track.trajectory_id, track.user_id, later[0])
        for point in later[:-1]:
            trip.points.append(point)
            self._score([({}, trip)])
        trip.points.append(later[-1])
        return trip

    def _open(self, name: str, user: str | None, point: Point) -> Track:
        track = self._tracks[name] = Track(name, user, self._stepper.open())
        if self._is_day(name, user, point):
            self._days[user] = track
        return track

    def _close(self, track: Track, goes_on: bool = False) -> Track:
        if not goes_on:
            self._trips.forget(track.trajectory_id)
        del self._tracks[track.trajectory_id]
        if self._days.get(track.user_id) is track:
            del self._days[track.user_id]
        self._stepper.close(track.row)
        return track

    def _score(self, moved: list[tuple[dict[str, Any], Track]]) -> None:
        """Each track has one new point. It is tokenized after the few before it, and only its own steps are taken."""
        detector, tracks = self._detector, [track for _, track in moved]
        recent = [[*track.tail, track.points[-1]] for track in tracks]
        points = as_trajectories(tracks, recent, self._labels, self._cut)
        n_points, newest = [len(track.points) for track in tracks], points.offsets[1:] - 1
        measured = self._stepper.advance(np.array([track.row for track in tracks]), points, np.array(n_points))
        verdicts = detector.judge(measured, self._alert_rate, finished=False).verdicts
        surprisal = np.where(np.isnan(verdicts.score), np.nan, detector.point_surprisal(measured)[newest]).tolist()
        kept = ((points.lengths == 1) | (measured.seen.steps.lengths > 0)).tolist()
        for k, ((result, track), verdict) in enumerate(zip(moved, verdicts.to_dicts("alert"), strict=True)):
            result.update(
                verdict, n_points=n_points[k], surprisal=surprisal[k] if surprisal[k] == surprisal[k] else None
            )
            if kept[k]:
                track.tail = recent[k][-TAIL:]

    def _idle_by_feed(self, arrivals: list[Arrival]) -> list[Track]:
        self._clock.see((point.time_s, name) for _, name, _, point in arrivals[-clock.POINTS :])
        now_s = self._clock.sweep_time()
        return [] if now_s is None else self._close_idle(now_s, self._clock.heard_lately())

    def _close_idle(self, now_s: float, spared: Container[str] = ()) -> list[Track]:
        idle = [track for track in self._tracks.values() if now_s - track.points[-1].time_s > self._idle_s]
        return [self._close(track) for track in idle if track.trajectory_id not in spared]

    def _final_results(self, tracks: list[Track]) -> list[dict[str, Any]]:
        results = []
        for _, group in groupby(tracks, key=lambda track: track.points[0].is_instant):
            some = list(group)
            points = as_trajectories(some, [track.points for track in some], self._labels, self._cut)
            points = clean(points, None, self._cut)  # for the order of visits that share a time
            fixes = [self._next_fix.pop(track, None) for track in some]
            time_s, x, y = np.array([(fix.time_s, fix.x, fix.y) if fix else (np.nan,) * 3 for fix in fixes]).T
            points = replace(points, next_time_s=time_s, next_x=x, next_y=y)
            results += [
                r for part in score_parts(self._detector, points, self._alert_rate, True) for r in part.to_dicts()
            ]
        return results


def _turns(arrivals: list[Arrival], by_user: bool, most: int) -> Iterable[list[Arrival]]:
    """Groups that can be stepped together: no trajectory, nor with `by_user` any user, comes twice in one."""
    turns: list[list[Arrival]] = []
    taken: dict[str, int] = {}
    taken_by_user: dict[str | None, int] = {}
    for arrival in arrivals:
        name, user = arrival[1], arrival[2]
        turn = taken.get(name, 0)
        if by_user:
            turn = max(turn, taken_by_user.get(user, 0))
            taken_by_user[user] = turn + 1
        taken[name] = turn + 1
        if turn == len(turns):
            turns.append([])
        turns[turn].append(arrival)
    return (turn[start : start + most] for turn in turns for start in range(0, len(turn), most))

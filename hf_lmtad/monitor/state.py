"""A monitor's state file: one line of JSON with all that is open, and then a line for each change since.

A line is appended in one write, and one that a crash cut short is passed over, so the file always opens.
"""

import json
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hf_lmtad.corpus.trips import CutterState
from hf_lmtad.errors import InputError
from hf_lmtad.files import explaining_full_disk
from hf_lmtad.monitor.tracks import Cutting, Point, PointFormat, Track
from hf_lmtad.output.destinations import is_monitor_state, staged_file

VERSION = 2
_PLAIN = ("trajectory_id", "user_id", "after_s", "heard_s", "told", "told_score", "overdue_s")
_LEAST_CHANGES_BYTES = 1 << 20  # the file is written anew once its changes outgrow both this and its first line

type Open = Mapping[str, Mapping[str, Track]]  # "tracks" and "stays", each by its key, the stalest first


def write_state(path: str | os.PathLike[str], opened: Open, point_format: PointFormat, overwrite: bool = False) -> None:
    state = {"lmtad_monitor": VERSION, "labels": point_format.labels, "numbers": point_format.cut.numbers}
    state |= {group: {key: _stored(track, 0) for key, track in own.items()} for group, own in opened.items()}
    with staged_file(path, is_monitor_state, overwrite) as draft:
        draft.write_text(json.dumps(state) + "\n")


class Journal:
    """Keeps a state file up to date, in time that goes with what has changed."""

    def __init__(self, path: Path, opened: Open, point_format: PointFormat) -> None:
        self._path, self._opened, self._format = path, opened, point_format
        self.rewrite()

    def rewrite(self) -> None:
        write_state(self._path, self._opened, self._format)
        self._room_bytes = max(self._path.stat().st_size, _LEAST_CHANGES_BYTES)
        self._marks: dict[str, dict[str, tuple[Any, ...]]] = {group: {} for group in self._opened}
        for group, tracks in self._opened.items():
            for key, track in tracks.items():
                self._mark_saved(group, key, track)

    def save(self) -> None:
        if self._room_bytes <= 0 or not self._path.exists():
            self.rewrite()
            return
        changes: dict[str, dict[str, Any]] = {}
        for group, tracks in self._opened.items():
            marks = self._marks[group]
            changes[group] = dict.fromkeys(marks.keys() - tracks.keys())
            for key in changes[group]:
                del marks[key]
            for key, track in tracks.items():
                if track.saved < len(track.points) or marks.get(key) != _mark(track):
                    changes[group][key] = _stored(track, track.saved)
                    self._mark_saved(group, key, track)
        if any(changes.values()):
            with explaining_full_disk(self._path), self._path.open("ab") as file:
                self._room_bytes -= file.write(json.dumps(changes).encode() + b"\n")
                file.flush()
                os.fsync(file)

    def _mark_saved(self, group: str, key: str, track: Track) -> None:
        track.saved, self._marks[group][key] = len(track.points), _mark(track)


def _mark(track: Track) -> tuple[Any, ...]:
    """What can change without a new point."""
    return track.held, track.told, track.overdue_s


def _stored(track: Track, kept: int) -> dict[str, Any]:
    """`kept` points stay as the file has them."""
    stored = {name: getattr(track, name) for name in _PLAIN}
    if own := track.cutting:
        stored["cutting"] = own.settled.scan, own.settled.label, own.first, own.firm
    return stored | {"held": track.held, "kept": kept, "points": track.points[kept:]}


def read_state(path: str | os.PathLike[str], point_format: PointFormat) -> dict[str, dict[str, Track]]:
    try:
        first, *lines = Path(path).read_bytes().split(b"\n")
        state = json.loads(first)
        if state["lmtad_monitor"] > VERSION:
            raise InputError(f"{path} was saved by a newer hf_lmtad; upgrade hf_lmtad")
        state = _migrated(state) if state["lmtad_monitor"] == 1 else state
        for line in lines[:-1]:  # what follows the last line's end is nothing, or was cut short
            _apply(json.loads(line), state)
        return {
            group: {key: _track(stored, state, point_format) for key, stored in state[group].items()}
            for group in ("tracks", "stays")
        }
    except InputError:
        raise
    except ValueError, LookupError, TypeError, AttributeError:
        raise InputError(f"{path} is not a monitor's saved state") from None


def _migrated(state: dict[str, Any]) -> dict[str, Any]:
    """Version 1 held only ids and points, and those had no numbers or durations."""
    tracks = {}
    for name, user, points in state["tracks"]:
        stored = _stored(Track(name, user, heard_s=points[-1][0]), 0)
        # Its logs were not cut at stops. What it holds stays one trip.
        tracks[name] = stored | {"points": [[*point, (), math.nan] for point in points]}
        tracks[name]["cutting"] = None, None, 0, len(points)
    return {"labels": state["labels"], "numbers": [], "tracks": tracks, "stays": {}}


def _apply(changes: Mapping[str, Mapping[str, Any]], state: dict[str, Any]) -> None:
    for group, tracks in changes.items():
        for key, stored in tracks.items():
            points = state[group].pop(key, {"points": []})["points"]
            if stored:
                points[stored["kept"] :] = stored["points"]
                state[group][key] = stored | {"points": points}


def _track(stored: Mapping[str, Any], state: Mapping[str, Any], point_format: PointFormat) -> Track:
    def point(values: list[Any]) -> Point:
        """Labels and numbers go by name. The model may use some that the file lacks."""
        own = Point(*values)
        labels, numbers = (dict(zip(state[name], getattr(own, name), strict=True)) for name in ("labels", "numbers"))
        return own._replace(
            labels=tuple(map(labels.get, point_format.labels)),
            numbers=tuple(numbers.get(name, math.nan) for name in point_format.cut.numbers),
        )

    track = Track(**{name: stored[name] for name in _PLAIN}, points=list(map(point, stored["points"])))
    track.told = [tuple(own) for own in stored["told"]]
    track.held = [(name, point(values)) for name, values in stored["held"]]
    if "cutting" in stored:
        scan, label, first, firm = stored["cutting"]
        track.cutting = Cutting(CutterState(scan, label), first, firm)
    return track

"""Tracks -> trips: the one cutter, for whole tracks and for points as they arrive."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hf_lmtad.corpus.cut import Cut, TripRules
from hf_lmtad.corpus.positions import in_space
from hf_lmtad.corpus.trajectories import Trajectories
from hf_lmtad.reading.times import DAY_S
from hf_lmtad.reading.values import objects
lazy import hf_lmtad.corpus.stops as stops  # numba is slow to import

NO_ID = "trajectory"
# What cutting adds to a track's name: a trip's number, which differs from file to file, or a nameless user's date.
_ADDED_BY_CUTTING = re.compile(r"#\d+$|^\d{4}-\d\d-\d\d$")


def mover_name(user_id: Any, trajectory_id: Any) -> str:
    """In data that names no movers, a track stands for its own."""
    return user_id if isinstance(user_id, str) else _ADDED_BY_CUTTING.sub("", str(trajectory_id))


def track_name(user_id: Any, trajectory_id: Any) -> str:
    """The same for all trips that were cut from one track, in any file and in a live feed."""
    user = user_id if isinstance(user_id, str) else ""
    track = _ADDED_BY_CUTTING.sub("", str(trajectory_id)).removeprefix(f"{user}/")
    return f"{user}\t{'' if track in (user, NO_ID) else track}"


def mover_names(points: Trajectories) -> np.ndarray:
    return objects(map(mover_name, points.user_id.tolist(), points.trajectory_id.tolist(), strict=True))


def first_values(trajectories: Trajectories, values: np.ndarray) -> np.ndarray:
    """Of each trajectory's first point; NaN if it has none."""
    if np.count_nonzero(trajectories.lengths) == len(trajectories):
        return values[trajectories.offsets[:-1]]
    return np.append(values, np.nan)[np.where(trajectories.lengths > 0, trajectories.offsets[:-1], -1)]


def last_values(trajectories: Trajectories, values: np.ndarray) -> np.ndarray:
    """Of each trajectory's last point; NaN if it has none."""
    return np.append(values, np.nan)[np.where(trajectories.lengths > 0, trajectories.offsets[1:] - 1, -1)]


def as_datetimes(seconds: np.ndarray) -> np.ndarray:
    return np.rint(seconds * 1e6).astype("datetime64[us]")


def with_trip_starts(trips: Trajectories) -> Trajectories:
    return replace(trips, start_time=as_datetimes(first_values(trips, trips.time_s)))


@dataclass(slots=True)
class CutterState:
    """What the cutter has seen of one track, as plain values that can be saved."""

    scan: list[float] | None = None
    label: str | None = None  # the latest value of the column that splits trips

    @property
    def seen(self) -> int:
        """How many points."""
        return int(self.scan[0]) if self.scan else 0


def has_rules(rules: TripRules) -> bool:
    return bool(rules.split_by or rules.max_gap_s or rules.stop_duration_s or rules.period_s)


def trip_starts(tracks: Trajectories, cut: Cut, progress: Sequence[CutterState] | None = None) -> np.ndarray:
    """(n, 2), in order: a track, and the point of it, counted from 0, at which a trip other than its first begins.

    With `progress`, one for each track and updated here, the points are the tracks' next few, and the trips are those
    of one call with all the points. Points are then counted from the first that was ever given, and a trip may turn
    out to have begun in an earlier call, since leaving a stop takes some points to see.
    """
    fresh = [0.0] * (stops.SCAN.itemsize // 8)
    state = np.zeros((len(tracks), len(fresh))) if progress is None else np.array([p.scan or fresh for p in progress])
    changed = np.zeros(len(tracks.x), bool)
    if (values := tracks.labels.get(cut.split_by or "")) is not None:
        changed[1:] = values[1:] != values[:-1]
        for track, first, end in zip(progress or (), tracks.offsets, tracks.offsets[1:], strict=False):
            if end > first:
                changed[first], track.label = values[first] != track.label, values[end - 1]
    period = np.zeros(len(tracks.x))
    if cut.period_s:  # weeks begin on Monday, four days into 1970
        period = (tracks.time_s + tracks.utc_offset_s - cut.day_start_hour * 3600 - 4 * DAY_S) // cut.period_s
    limits = (cut.max_gap_s or np.inf, 0.0, np.inf, np.inf)
    space = np.zeros((len(tracks.x), 3))
    if cut.stop_duration_s and cut.stop_radius_m:
        limits = (limits[0], cut.max_still_gap_s or 0, cut.stop_duration_s, cut.stop_radius_m)
        space = in_space(tracks.x, tracks.y, tracks.geographic)
    scans, time_s = state.reshape(-1).view(stops.SCAN), np.require(tracks.time_s, float, ["C", "W"])
    starts = stops.scan_trips(scans, tracks.offsets, space, time_s, changed, period, tuple(map(float, limits)))
    for track, scan in zip(progress or (), state.tolist() if progress else (), strict=True):
        track.scan = scan
    return starts


def cut_trips(tracks: Trajectories, cut: Cut) -> Trajectories:
    """Split tracks by the cut's rules. The pieces of track `a` are `a#1`, `a#2`, ..."""
    if not has_rules(cut):
        return with_trip_starts(tracks)
    further, point = trip_starts(tracks, cut).T
    # A trip that the data names keeps its row even with no points.
    kept = np.flatnonzero((tracks.lengths > 0) | cut.own_ids)
    track = np.append(kept, further)
    order = np.argsort(track, kind="stable")
    track, firsts = track[order], np.append(tracks.offsets[kept], tracks.offsets[further] + point)[order]
    numbers = np.arange(len(track)) - track.searchsorted(track) + 1
    ids = objects(f"{name}#{n}" for name, n in zip(tracks.trajectory_id[track], numbers.tolist(), strict=True))
    trips = replace(tracks, trajectory_id=ids, user_id=tracks.user_id[track], offsets=np.append(firsts, len(tracks.x)))
    return with_trip_starts(_with_next_fixes(trips, track))


def _with_next_fixes(trips: Trajectories, track: np.ndarray) -> Trajectories:
    """`track` is the track that each trip was cut from."""
    goes_on = np.diff(track, append=-1) == 0
    time_s, x, y = (
        np.where(goes_on, np.roll(first_values(trips, v), -1), np.nan) for v in (trips.time_s, trips.x, trips.y)
    )
    return replace(trips, next_time_s=time_s, next_x=x, next_y=y)

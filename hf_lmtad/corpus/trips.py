"""Tracks -> trips."""

from dataclasses import replace

import numpy as np

from hf_lmtad.corpus.cut import Cut
from hf_lmtad.corpus.positions import in_space
from hf_lmtad.corpus.trajectories import Trajectories
from hf_lmtad.reading.values import objects
lazy from hf_lmtad.corpus.stops import mark_trips  # numba is slow to import

NO_ID = "trajectory"


def first_values(trajectories: Trajectories, values: np.ndarray) -> np.ndarray:
    """Of each trajectory's first point; NaN if it has none."""
    if np.count_nonzero(trajectories.lengths) == len(trajectories):
        return values[trajectories.offsets[:-1]]
    return np.append(values, np.nan)[np.where(trajectories.lengths > 0, trajectories.offsets[:-1], -1)]


def as_datetimes(seconds: np.ndarray) -> np.ndarray:
    return np.rint(seconds * 1e6).astype("datetime64[us]")


def with_trip_starts(trips: Trajectories) -> Trajectories:
    return replace(trips, start_time=as_datetimes(first_values(trips, trips.time_s)))


def cut_trips(tracks: Trajectories, cut: Cut) -> Trajectories:
    """Split tracks by the cut's rules. The pieces of track `a` are `a#1`, `a#2`, ..."""
    if not (cut.split_by or cut.max_gap_s or cut.stop_duration_s or cut.period_s):
        return with_trip_starts(tracks)
    starts = np.diff(tracks.owner, prepend=-1) != 0
    if cut.split_by in tracks.labels:
        values = tracks.labels[cut.split_by]
        starts[1:] |= values[1:] != values[:-1]
    if cut.stop_duration_s and cut.stop_radius_m:
        limits = (cut.max_gap_s or np.inf, cut.max_still_gap_s or 0, cut.stop_duration_s, cut.stop_radius_m)
        mark_trips(starts, in_space(tracks.x, tracks.y, tracks.geographic), tracks.time_s, *map(float, limits))
    elif cut.max_gap_s:
        starts[1:] |= np.diff(tracks.time_s) > cut.max_gap_s
    if cut.period_s:
        starts[1:] |= np.diff(cut.period_of(tracks.time_s + tracks.utc_offset_s)) > 0
    firsts = np.flatnonzero(starts)
    # A trip that the data names keeps its row even with no points.
    empty = np.flatnonzero((tracks.lengths == 0) & cut.own_ids)
    track = np.append(tracks.owner[firsts], empty)
    order = np.argsort(track, kind="stable")
    track, firsts = track[order], np.append(firsts, tracks.offsets[empty])[order]
    numbers = np.arange(len(track)) - track.searchsorted(track) + 1
    ids = objects(f"{name}#{n}" for name, n in zip(tracks.trajectory_id[track], numbers.tolist(), strict=True))
    trips = replace(tracks, trajectory_id=ids, user_id=tracks.user_id[track], offsets=np.append(firsts, len(starts)))
    return with_trip_starts(_with_next_fixes(trips, track))


def _with_next_fixes(trips: Trajectories, track: np.ndarray) -> Trajectories:
    """`track` is the track that each trip was cut from."""
    goes_on = np.diff(track, append=-1) == 0
    time_s, x, y = (
        np.where(goes_on, np.roll(first_values(trips, v), -1), np.nan) for v in (trips.time_s, trips.x, trips.y)
    )
    return replace(trips, next_time_s=time_s, next_x=x, next_y=y)

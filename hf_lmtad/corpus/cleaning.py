"""Which points count and in what order: the rules that files, dicts and live points share."""

from dataclasses import replace

import numpy as np

from hf_lmtad.corpus.cut import Cut
from hf_lmtad.corpus.positions import faults, in_space, locate
from hf_lmtad.corpus.trajectories import Trajectories
from hf_lmtad.reading.notes import Notes
from hf_lmtad.reading.parsing import FAULTS
from hf_lmtad.reading.times import DAY_S

SAME_TIME = "Dropped points at the same time as another of their track"
NO_SECONDS = "Times have no seconds, so one fix a minute is kept; if a spreadsheet cut them off, use the original file"
MANY_TIED = 0.25  # of the points, which is more than a logger's hiccups explain
_LAST_TIME_S = 2.5e11  # the year 9892
_FASTEST_STEP_S = 0.005


def usable(located: np.ndarray, time_s: np.ndarray, labels: dict[str, np.ndarray], cut: Cut) -> np.ndarray:
    """A route's point needs a position; a visit needs a position or a label. A time, if there is one, must be one."""
    if cut.kind == "routine" and not cut.staypoints and np.count_nonzero(located) < len(located):
        for values in labels.values():
            located = located | values.astype(bool)
    return located & ~(np.abs(time_s) > _LAST_TIME_S)


def clean(tracks: Trajectories, fault: np.ndarray | None, cut: Cut, notes: Notes | None = None) -> Trajectories:
    """Tracks with their points in input order -> the same tracks with their usable points in time order."""
    x, y, located = locate(tracks.x, tracks.y, cut)
    keep = usable(located, tracks.time_s, tracks.labels, cut)
    if notes:
        _note_unusable(tracks, located, keep, fault, notes)
    if fault is not None:
        keep = keep & (fault == 0)
    if x is not tracks.x:
        tracks = replace(tracks, x=x, y=y)
    tracks = tracks.where(keep)
    untimed = np.isnan(tracks.time_s)
    if missing := np.count_nonzero(untimed):
        if missing == len(untimed):
            return tracks
        # A route that mostly lacks times is better kept whole, in row order.
        least = tracks.lengths / 2 if cut.kind == "route" else 0
        timed_track = (np.bincount(tracks.owner[~untimed], minlength=len(tracks)) > least)[tracks.owner]
        tracks = _without_times(tracks, ~untimed & ~timed_track, "most of their track has none", notes)
        tracks = _without(tracks, untimed & timed_track, "Dropped points with no time", notes)
    if not np.count_nonzero(_steps_s(tracks) < _FASTEST_STEP_S):
        return tracks
    if cut.kind == "route":
        tracks = _without_stuck_clocks(tracks, notes)
    if (_steps_s(tracks) < 0).any():
        tracks = tracks.with_points(np.lexsort((tracks.time_s, tracks.owner)), tracks.lengths)
    if not (_steps_s(tracks) == 0).any():
        return tracks
    dated = _dated_only(tracks) & (not cut.staypoints)
    if cut.kind == "route" and dated.any():
        tracks = _without_times(tracks, dated, "their track has dates but no time of day", notes)
    return _settle_ties(tracks, dated, cut, notes)


def _steps_s(tracks: Trajectories) -> np.ndarray:
    """The time from each point but the last to the next; NaN from one track to another."""
    steps = tracks.time_s[1:] - tracks.time_s[:-1]
    if len(tracks) > 1:
        steps[tracks.owner[1:] != tracks.owner[:-1]] = np.nan
    return steps


def _without(tracks: Trajectories, dropped: np.ndarray, cause: str, notes: Notes | None) -> Trajectories:
    if notes:
        notes.count(cause, tracks.row[dropped])
    return tracks.where(~dropped)


def _note_unusable(
    tracks: Trajectories, located: np.ndarray, keep: np.ndarray, fault: np.ndarray | None, notes: Notes
) -> None:
    shown = np.ones(len(keep), bool) if fault is None else fault == 0
    for number, cause in enumerate(FAULTS[1:] if not shown.all() else (), 1):
        notes.count(f"Dropped {cause}", tracks.row[fault == number])
    notes.count("Dropped points with an unreadable time", tracks.row[shown & located & ~keep])
    lost = np.flatnonzero(shown & ~located)
    for cause, found in faults(tracks.x[lost], tracks.y[lost]).items() if len(lost) else ():
        points = lost[found]
        notes.count(f"Dropped points with {cause}", tracks.row[points[~keep[points]]])
        if located.any():
            notes.count(f"Kept visits that have {cause}, by their labels", tracks.row[points[keep[points]]])


def _without_stuck_clocks(tracks: Trajectories, notes: Notes | None) -> Trajectories:
    """A track that visits several places in no time has a broken clock, and only its row order is left."""
    filled = np.flatnonzero(tracks.lengths)
    starts, lengths = tracks.offsets[filled], tracks.lengths[filled]
    span_s = np.maximum.reduceat(tracks.time_s, starts) - np.minimum.reduceat(tracks.time_s, starts)
    stuck = np.zeros(len(tracks.x), bool)
    for i in filled[(lengths > 2) & (span_s < np.minimum(1, _FASTEST_STEP_S * lengths))]:
        points = slice(tracks.offsets[i], tracks.offsets[i + 1])
        stuck[points] = len(np.unique(tracks.x[points] + 1j * tracks.y[points])) > 2
    return _without_times(tracks, stuck, "their track's clock stands still", notes)


def _without_times(tracks: Trajectories, points: np.ndarray, why: str, notes: Notes | None) -> Trajectories:
    if notes:
        notes.count(f"Points kept in row order without their times, as {why}", tracks.row[points])
    time_s, offset_s = np.where(points, np.nan, tracks.time_s), np.where(points, 0, tracks.utc_offset_s)
    return replace(tracks, time_s=time_s, utc_offset_s=offset_s)


def _dated_only(tracks: Trajectories) -> np.ndarray:
    """The points of tracks that have several a day, all at midnight. Within a day, row order is all they have."""
    clocked = np.bincount(tracks.owner, (tracks.time_s + tracks.utc_offset_s) % DAY_S != 0, len(tracks))
    if clocked.all():
        return np.zeros(len(tracks.x), bool)
    # One point that was written twice is a repeat, not a day's worth of points.
    differs = np.abs(np.diff(tracks.x)) + np.abs(np.diff(tracks.y)) > 0
    for values in tracks.labels.values():
        differs |= values[1:] != values[:-1]
    crowded = np.bincount(tracks.owner[1:], differs & (_steps_s(tracks) == 0), len(tracks))
    return ((clocked == 0) & (crowded > 0))[tracks.owner]


def _tied(tracks: Trajectories, exempt: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The points that share their time with another of their track, and a number for each such group."""
    follows = np.append(False, _steps_s(tracks) == 0)
    if exempt is not None:
        follows &= ~exempt
    points = np.flatnonzero(follows | np.append(follows[1:], False))
    return points, np.cumsum(~follows[points]) - 1


def _settle_ties(tracks: Trajectories, exempt: np.ndarray, cut: Cut, notes: Notes | None) -> Trajectories:
    """Order points of one instant by their content, so that row order cannot matter, and drop repeats."""
    points, group = _tied(tracks, exempt)
    content = [np.nan_to_num(values[points], nan=np.inf) for values in (tracks.x, tracks.y)]
    content += [
        np.unique(tracks.labels[name][points].astype(str), return_inverse=True)[1] for name in sorted(tracks.labels)
    ]
    measured = [tracks.numbers[name][points] for name in sorted(tracks.numbers)]
    order = np.lexsort([*measured, tracks.utc_offset_s[points], tracks.duration_s[points], *content[::-1], group])
    everything = np.arange(len(tracks.x))
    everything[points] = points[order]
    repeat = np.zeros(len(everything), bool)
    repeat[points[1:]] = np.all([key[order][1:] == key[order][:-1] for key in (group, *content)], axis=0)
    tracks = _without(tracks.with_points(everything, tracks.lengths), repeat, "Dropped exact repeats", notes)
    if cut.kind == "routine" and not cut.staypoints:
        return tracks
    rivals = _rivals(tracks)
    if notes and rivals.mean() > MANY_TIED and not np.nansum(tracks.time_s % 60):
        notes.say(NO_SECONDS)
    return _without(tracks, rivals, SAME_TIME, notes)


def _rivals(tracks: Trajectories) -> np.ndarray:
    """Of several fixes at one instant, all but the one nearest to the fixes before and after."""
    points, group = _tied(tracks)
    rival = np.zeros(len(tracks.x), bool)
    if len(points):
        firsts = np.flatnonzero(np.diff(group, prepend=-1))
        lasts = np.append(firsts[1:], len(points)) - 1
        here = in_space(tracks.x[points], tracks.y[points], tracks.geographic)
        owner, detour_m = tracks.owner[points], np.zeros(len(points))
        for neighbour in (points[firsts][group] - 1, points[lasts][group] + 1):
            exists = (neighbour >= tracks.offsets[owner]) & (neighbour < tracks.offsets[owner + 1])
            near = np.where(exists, neighbour, points)
            detour_m += np.linalg.norm(here - in_space(tracks.x[near], tracks.y[near], tracks.geographic), axis=1)
        rival[points] = True
        rival[points[np.lexsort((detour_m, group))[firsts]]] = False
    return rival


def intervals_s(tracks: Trajectories) -> np.ndarray:
    steps = _steps_s(tracks)
    return steps[steps > 0]


def with_durations(tracks: Trajectories) -> Trajectories:
    """A stay with no stated length lasts until the track's next visit."""
    until_next_s = np.append(_steps_s(tracks), np.nan)[: len(tracks.x)]
    stated = (tracks.duration_s >= 0) & (tracks.duration_s < _LAST_TIME_S)
    return replace(tracks, duration_s=np.where(stated, tracks.duration_s, until_next_s))

"""Tracks -> each user's visits, day by day."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from hf_lmtad.corpus.cleaning import with_durations
from hf_lmtad.corpus.cut import Cut
from hf_lmtad.corpus.positions import in_space
from hf_lmtad.corpus.trajectories import Trajectories, offsets_of, ranges
from hf_lmtad.corpus.trips import as_datetimes, first_values
from hf_lmtad.reading.notes import Notes
from hf_lmtad.reading.times import DAY_S
from hf_lmtad.reading.values import objects
lazy from hf_lmtad.corpus.stops import find_stays  # numba is slow to import

# A longer silence means that the user was not observed, not that they stayed in.
MAX_EMPTY_DAYS = 90


def day_number(local_s: np.ndarray, cut: Cut) -> np.ndarray:
    """Local clock readings -> the days that they belong to, counted from 1970."""
    return np.floor((np.asarray(local_s) - cut.day_start_hour * 3600) / DAY_S).astype(np.int64)


@lru_cache(maxsize=8192)
def _date(day: int) -> str:
    return str(np.datetime64(day, "D"))


def day_id(user_id: str | None, day: int) -> str:
    return _date(int(day)) if user_id is None else f"{user_id}/{_date(int(day))}"


def to_visits(tracks: Trajectories, cut: Cut) -> Trajectories:
    """Give every visit a duration; in raw fixes, find the visits first."""
    if not cut.staypoints:
        return with_durations(tracks)
    limits = [float(limit or np.inf) for limit in (cut.max_gap_s, cut.stop_duration_s, cut.stop_radius_m)]
    space = in_space(tracks.x, tracks.y, tracks.geographic)
    firsts, counts, lengths_s = find_stays(tracks.offsets, space, tracks.time_s, *limits)
    # A track with durations, such as a row of a corpus, is made of visits already.
    done = np.bincount(tracks.owner, ~np.isnan(tracks.duration_s), len(tracks)).astype(bool)[tracks.owner]
    raw, ready = ~done[firsts], np.flatnonzero(done)
    firsts = np.append(firsts[raw], ready)
    order = np.argsort(firsts)
    firsts, counts = firsts[order], np.append(counts[raw], np.ones_like(ready))[order]
    visits = tracks.with_points(firsts, np.bincount(tracks.owner[firsts], minlength=len(tracks)))
    fixes, stay = ranges(firsts, counts), np.arange(len(firsts)).repeat(counts)
    east, north = tracks.x[fixes] - visits.x[stay], tracks.y[fixes] - visits.y[stay]
    if tracks.geographic:
        east -= 360 * np.rint(east / 360)
    x, y = (start + np.bincount(stay, d, len(firsts)) / counts for start, d in ((visits.x, east), (visits.y, north)))
    if tracks.geographic:
        x -= 360 * np.floor((x + 180) / 360)
    return replace(visits, x=x, y=y, duration_s=np.append(lengths_s[raw], tracks.duration_s[ready])[order])


def with_day_starts(days: Trajectories, cut: Cut, day: np.ndarray | None = None) -> Trajectories:
    """A day starts at its first visit's local time, or at the day's own start if that visit is not on its date."""
    first_s = first_values(days, days.time_s + days.utc_offset_s)
    start_s = cut.day_start_hour * 3600
    midnight_s = (np.floor((first_s - start_s) / DAY_S) if day is None else day) * DAY_S
    on_date = (first_s >= midnight_s) & (first_s < midnight_s + DAY_S)
    return replace(days, start_time=as_datetimes(np.where(on_date, first_s, midnight_s + start_s)), start_is_utc=False)


def cut_days(tracks: Trajectories, until_s: np.ndarray, cut: Cut, notes: Notes) -> Trajectories:
    """One trajectory for each user and local day, from their first day to their last, or to that of `until_s`."""
    untimed = np.isnan(tracks.time_s)
    notes.count("Dropped points with no time", tracks.row[untimed])
    tracks = tracks.where(~untimed)
    visits = to_visits(tracks, cut)
    if cut.staypoints:
        notes.count("Fixes searched for staypoints", tracks.row)
        notes.count("Staypoints found", visits.row)
    keys = _day_keys(tracks, cut)
    seen = np.flatnonzero(np.diff(keys, prepend=-1))
    ahead = np.diff(keys[seen], append=keys[-1:] + 1)
    absent = ahead > MAX_EMPTY_DAYS + 1
    same_user = np.diff(tracks.owner[seen], append=-1) == 0
    notes.count(
        f"Silences of over {MAX_EMPTY_DAYS} days, left without empty days", tracks.row[seen[absent & same_user]]
    )
    last = seen[~same_user]
    empty_days = day_number(np.nan_to_num(until_s[tracks.owner[last]], nan=-1e12), cut) - _day_of(keys[last])
    lengths = np.where(absent, 1, ahead)
    lengths[~same_user] = 1 + empty_days.clip(0, MAX_EMPTY_DAYS)
    notes.count("Users whose visits stop while most others' go on", tracks.row[last[empty_days > 0]])
    every_key = ranges(keys[seen], lengths)
    visit_keys = _day_keys(visits, cut) if cut.staypoints else keys
    day_of_visit = np.minimum(every_key.searchsorted(visit_keys), len(every_key) - 1)
    user_id, day = tracks.user_id[every_key >> 32], _day_of(every_key)
    days = replace(
        visits,
        trajectory_id=objects(map(day_id, user_id, day.tolist(), strict=False)),
        user_id=user_id,
        offsets=offsets_of(np.bincount(day_of_visit, minlength=len(every_key))),
    )
    return with_day_starts(days, cut, day)


def _day_of(keys: np.ndarray) -> np.ndarray:
    return (keys & 0xFFFFFFFF) - 2**31


def _day_keys(tracks: Trajectories, cut: Cut) -> np.ndarray:
    """The track and the day of each point in one rising number. A day never restarts when the clock goes back."""
    day = day_number(tracks.time_s + tracks.utc_offset_s, cut)
    return np.maximum.accumulate((tracks.owner << 32) + day + 2**31)

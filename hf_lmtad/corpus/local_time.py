"""Times as they were stated -> instants, and the local clock's offset at each."""

from typing import NamedTuple

import numpy as np

from hf_lmtad.corpus.cut import Cut
from hf_lmtad.reading.notes import Notes
from hf_lmtad.reading.zones import offsets_at, offsets_of_clock, zone_at


class LocalTimes(NamedTuple):
    time_s: np.ndarray
    utc_offset_s: np.ndarray
    is_instant: np.ndarray  # whether the time is known in UTC, and not only on the local clock
    skipped: np.ndarray  # a reading that the zone's clocks never showed


def zone_of(cut: Cut) -> str | None:
    """Data without a zone can be followed by data in UTC. That gets the zone where the first data lay."""
    return cut.timezone or (zone_at(*cut.centre) if cut.geographic and cut.centre else None) or None


def lacks_zone(cut: Cut) -> bool:
    """Whether a time in UTC cannot be put on a local day."""
    return cut.kind == "routine" and cut.local_time != "offsets" and zone_of(cut) is None


def local_times(
    time_s: np.ndarray, stated_s: np.ndarray, cut: Cut, track: np.ndarray | None = None, instants: bool = False
) -> LocalTimes:
    """A point's local time depends on the cut and on its own `track`, which is in input order, and on nothing else.

    A time that states no offset stays as written, unless the user gave its zone or others of its track state one.
    `instants` moves even such tracks to UTC, each by one offset, which keeps their clocks and their intervals.
    """
    is_timed, is_stated = np.isfinite(time_s), ~np.isnan(stated_s)
    is_instant = is_timed & (is_stated | (cut.local_time == "given"))
    times = LocalTimes(time_s, np.where(is_timed & is_stated, stated_s, 0), is_instant, np.zeros(len(time_s), bool))
    if not (instants or np.count_nonzero(is_instant)) or (zone := zone_of(cut)) is None:
        return times
    if np.count_nonzero(is_naive := is_timed & ~is_stated):
        times = _with_naive_placed(times, is_naive, zone, track)
    keeps_own = (times.utc_offset_s != 0) & (cut.local_time == "offsets" or cut.timezone is None)
    offset_s = np.where(times.is_instant & ~keeps_own, offsets_at(zone, times.time_s), times.utc_offset_s)
    times = times._replace(utc_offset_s=offset_s)
    if instants and track is not None and np.count_nonzero(is_written := is_timed & ~times.is_instant):
        return _with_tracks_shifted(times, is_written, zone, track)
    return times


def _with_naive_placed(times: LocalTimes, is_naive: np.ndarray, zone: str, track: np.ndarray | None) -> LocalTimes:
    """Times that state no offset become instants, if the user gave the zone or their track has other instants."""
    clock_s, is_instant = times.time_s, times.is_instant
    offset_s, later_offset_s = offsets_of_clock(zone, clock_s)  # they differ in an hour that the clocks repeat
    if track is not None:
        is_instant = np.isfinite(clock_s) & np.isin(track, track[is_instant])
        second = _second_pass(np.flatnonzero(is_naive & (offset_s > later_offset_s)), clock_s, track)
        offset_s[second] = later_offset_s[second]
    is_placed = is_naive & is_instant
    time_s = np.where(is_placed, clock_s - offset_s, clock_s)
    return LocalTimes(time_s, times.utc_offset_s, is_instant, is_placed & (offsets_at(zone, time_s) != offset_s))


def _with_tracks_shifted(times: LocalTimes, is_written: np.ndarray, zone: str, track: np.ndarray) -> LocalTimes:
    """Each track of times as written goes to UTC by the offset at its start."""
    earliest_s = np.full(track[-1] + 1, np.inf)
    np.minimum.at(earliest_s, track[is_written], times.time_s[is_written])
    offset_s = np.where(is_written, offsets_of_clock(zone, earliest_s)[0][track], times.utc_offset_s)
    return times._replace(time_s=np.where(is_written, times.time_s - offset_s, times.time_s), utc_offset_s=offset_s)


def _second_pass(repeated: np.ndarray, clock_s: np.ndarray, track: np.ndarray) -> list[int]:
    """Of the points in a repeated hour, those that come after the clocks went back."""
    later: list[int] = []
    if len(repeated):
        apart = (np.diff(track[repeated]) != 0) | (np.abs(np.diff(clock_s[repeated])) > 7200)
        for night in np.split(repeated, np.flatnonzero(apart) + 1):
            around = clock_s[track.searchsorted(track[night[0]]) : track.searchsorted(track[night[0]], "right")]
            in_order = night[::-1] if around[0] > around[-1] else night  # newest first
            back = np.flatnonzero(np.diff(clock_s[in_order]) < 0)
            if len(back) == 1:
                later.extend(in_order[back[0] + 1 :])
    return later


def note_repeated_hour(clock_s: np.ndarray, stated_s: np.ndarray, row: np.ndarray, cut: Cut, notes: Notes) -> None:
    naive = np.isnan(stated_s) & ~np.isnan(clock_s)
    if cut.timezone and naive.any():
        first, last = offsets_of_clock(cut.timezone, clock_s[naive])
        remedy = "placed by row order" if cut.local_time == "given" else "taken as written; if local, pass --timezone"
        notes.count(f"Times in an hour that {cut.timezone} repeats, {remedy}", row[naive][first > last])

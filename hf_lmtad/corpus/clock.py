"""Times as they were stated -> instants, and the local clock's offset at each."""

import numpy as np

from hf_lmtad.corpus.cut import Cut
from hf_lmtad.reading.notes import Notes
from hf_lmtad.reading.zones import offsets_at, offsets_of_clock


def gives_instants(any_offset_stated: bool, cut: Cut) -> bool:
    return any_offset_stated or cut.naive_is_utc or cut.local_time == "given"


def local_times(
    time_s: np.ndarray, stated_s: np.ndarray, instants: bool, cut: Cut, track: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """`time_s` and `utc_offset_s`. With `track`, each track's input order settles the hour that clocks repeat."""
    if not instants:
        return time_s, np.zeros(len(time_s))
    naive = np.isnan(stated_s)
    any_naive = np.count_nonzero(naive)
    if any_naive:
        stated_s = np.where(naive, 0.0, stated_s)
    if cut.timezone is None:
        return time_s, stated_s
    if any_naive and not cut.naive_is_utc:
        first, last = offsets_of_clock(cut.timezone, time_s)
        if track is not None:
            second = _second_pass(np.flatnonzero(naive & (first > last)), time_s, track)
            first[second] = last[second]
        time_s = np.where(naive, time_s - first, time_s)
    offset_s = offsets_at(cut.timezone, time_s)
    if cut.local_time == "offsets":
        offset_s = np.where(stated_s != 0, stated_s, offset_s)
    offset_s[np.isnan(time_s)] = 0
    return time_s, offset_s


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
    if cut.timezone and not cut.naive_is_utc and naive.any():
        first, last = offsets_of_clock(cut.timezone, clock_s[naive])
        remedy = "placed by row order" if cut.local_time == "given" else "taken as written; if local, pass --timezone"
        notes.count(f"Times in an hour that {cut.timezone} repeats, {remedy}", row[naive][first > last])

"""When data of days begins and ends. A user's own visits cannot tell that: it takes everyone's."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from hf_lmtad.corpus.census import Census, Tracks
from hf_lmtad.corpus.cut import Cut
from hf_lmtad.corpus.days import day_number
from hf_lmtad.corpus.local_time import local_times
from hf_lmtad.corpus.trajectories import Trajectories
from hf_lmtad.reading.times import DAY_S


class Coverage(NamedTuple):
    """For each track, on its user's local clock. NaN for a user who joins late, or who leaves as others do."""

    from_s: np.ndarray
    until_s: np.ndarray

    def of(self, tracks: slice) -> Coverage:
        return Coverage(self.from_s[tracks], self.until_s[tracks])


def coverage_of(census: Census, tracks: Tracks, cut: Cut, instants: bool) -> Coverage:
    """The data is taken to span the days that most users span, so that one wrong clock does not move its ends."""
    codes = np.flatnonzero((tracks.rank >= 0) & np.isfinite(census.first_s))
    from_s, until_s = np.full((2, len(tracks.sizes)), np.nan)
    if not len(codes):
        return Coverage(from_s, until_s)
    user = pd.factorize(tracks.user_id, use_na_sentinel=False)[0]
    own = user[tracks.rank[codes]]
    first = _ends(census.first_s[codes], census.first_offset_s[codes], own, cut, instants, "first")
    last = _ends(census.last_s[codes], census.last_offset_s[codes], own, cut, instants, "last")
    if len(first) == 1 and first["day"].equals(last["day"]):  # one day by itself is taken as given, like a dict
        return Coverage(from_s, until_s)
    first_day, last_day = first["day"].quantile(0.5, "lower"), last["day"].quantile(0.5, "higher")
    begins_s = first.groupby("day")["time_s"].transform("min").where(first["day"] <= first_day)
    ends_s = last.groupby("day")["time_s"].transform("max")
    # Whoever stops while most others go on is followed as long as they are.
    has_vanished = (last["day"] >= first_day) & (last["day"] < last_day) & (not cut.own_ids)
    ends_s = ends_s.where(last["day"] >= last_day).mask(has_vanished, ends_s[last["day"] == last_day].max())
    return Coverage(
        (begins_s + first["offset_s"]).reindex(user).to_numpy(), (ends_s + last["offset_s"]).reindex(user).to_numpy()
    )


def _ends(
    time_s: np.ndarray, stated_s: np.ndarray, user: np.ndarray, cut: Cut, instants: bool, keep: str
) -> pd.DataFrame:
    """For each user, the "first" or "last" of these times."""
    times = local_times(time_s, stated_s, cut, np.arange(len(user)), instants)
    day = day_number(times.time_s + times.utc_offset_s, cut)
    table = pd.DataFrame({"time_s": times.time_s, "offset_s": times.utc_offset_s, "day": day}, user)
    return table.sort_values("time_s").groupby(level=0).agg(keep)


def with_cut_offs(days: Trajectories, tracks: Trajectories, coverage: Coverage, cut: Cut) -> Trajectories:
    """Mark the days, cut from these tracks, within which the data begins or ends."""
    track = np.unique(pd.factorize(tracks.user_id, use_na_sentinel=False)[0], return_index=True)[1]
    users = pd.factorize(np.append(tracks.user_id, days.user_id), use_na_sentinel=False)[0][len(tracks) :]
    start_s = (days.start_time - np.datetime64(0, "us")) / np.timedelta64(1, "s")
    day_start_s = start_s - (start_s - cut.day_start_hour * 3600) % DAY_S
    from_s, until_s = (
        np.where((into_day_s >= 0) & (into_day_s < DAY_S), into_day_s, np.nan)
        for into_day_s in (end_s[track[users]] - day_start_s for end_s in coverage)
    )
    return replace(days, seen_from_s=from_s, seen_until_s=until_s)

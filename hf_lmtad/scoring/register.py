"""Which fold of a scan never saw each trajectory of its file, and so judges it whenever it comes again."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hf_lmtad.corpus import Trajectories
from hf_lmtad.corpus.trips import first_values, last_values, track_name

NEW = -1  # stands for the fold of a trajectory that the scan's file did not hold
ENTRY = np.dtype([("track", "<u8"), ("from_s", "<f8"), ("until_s", "<f8"), ("fold", "u1")])


@dataclass(frozen=True)
class Register:
    """A trajectory is known by its track and time, because another export may number and cut its trips otherwise."""

    entries: np.ndarray  # of ENTRY, sorted

    @classmethod
    def of(cls, parts: Iterable[Trajectories], fold: np.ndarray) -> Register:
        entries = np.concatenate([_entries(points) for points in parts])
        entries["fold"] = fold
        return cls(np.sort(entries))

    @cached_property
    def _starts(self) -> np.ndarray:
        return _tracks_and_starts(self.entries)

    def fold_of(self, points: Trajectories) -> np.ndarray:
        """That of the scanned trajectory which each one starts in or, failing that, runs into. Otherwise NEW."""
        asked, fold = _entries(points), np.full(len(points), NEW)
        later = self._starts.searchsorted(_tracks_and_starts(asked), "right")
        for place in (later, later - 1):  # the second overrules the first
            known = self.entries[place.clip(0, len(self.entries) - 1)]
            overlaps = (known["from_s"] <= asked["until_s"]) & (asked["from_s"] <= known["until_s"])
            fold = np.where(overlaps & (known["track"] == asked["track"]), known["fold"].astype(int), fold)
        return fold


def _tracks_and_starts(entries: np.ndarray) -> np.ndarray:
    return entries[["track", "from_s"]].astype([("track", "u8"), ("from_s", "f8")])


def _entries(points: Trajectories) -> np.ndarray:
    entries, is_timed = np.zeros(len(points), ENTRY), ~np.isnat(points.start_time)
    entries["from_s"][is_timed] = points.start_time[is_timed].astype("datetime64[us]").astype(float) / 1e6
    lasts_s = last_values(points, points.time_s) - first_values(points, points.time_s)
    entries["until_s"] = entries["from_s"] + np.nan_to_num(lasts_s)
    names = list(map(track_name, points.user_id.tolist(), points.trajectory_id.tolist(), strict=True))
    # Ids such as 1, 2, 3 come again in every file, so without times the first position must agree too.
    x, y = first_values(points, points.x), first_values(points, points.y)
    for i in np.flatnonzero(~is_timed).tolist():
        names[i] += f"\t{x[i]:.3f}\t{y[i]:.3f}"
    digests = b"".join(hashlib.blake2b(name.encode(errors="replace"), digest_size=8).digest() for name in names)
    entries["track"] = np.frombuffer(digests, "<u8")
    return entries

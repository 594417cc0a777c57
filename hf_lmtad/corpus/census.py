"""A track is all the points with one pair of ids. This names and orders the tracks of a reading."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_lmtad.corpus.trips import NO_ID
from hf_lmtad.reading.limits import require_track_size
from hf_lmtad.reading.parsing import Batch
from hf_lmtad.reading.values import objects


class Census:
    """How many points each track code has, when it starts and ends, and whether any time states its offset."""

    def __init__(self) -> None:
        self.sizes = np.zeros(0, np.int64)
        self.first_s, self.last_s = np.zeros(0), np.zeros(0)
        self.first_offset_s, self.last_offset_s = np.zeros(0), np.zeros(0)  # as those two times state them
        self.offsets_stated = False

    def add(self, batch: Batch) -> None:
        counts = np.bincount(batch["track"], minlength=len(self.sizes))
        new = len(counts) - len(self.sizes)
        self.sizes = counts + np.pad(self.sizes, (0, new))
        require_track_size(int(self.sizes.max()))
        self.first_s = np.pad(self.first_s, (0, new), constant_values=np.inf)
        self.last_s = np.pad(self.last_s, (0, new), constant_values=-np.inf)
        self.first_offset_s = np.pad(self.first_offset_s, (0, new))
        self.last_offset_s = np.pad(self.last_offset_s, (0, new))
        if "time_s" in batch:
            track, time_s, timed = batch["track"], batch["time_s"], np.isfinite(batch["time_s"])
            np.minimum.at(self.first_s, track, np.where(timed, time_s, np.inf))
            np.maximum.at(self.last_s, track, np.where(timed, time_s, -np.inf))
            for end_s, offset_s in ((self.first_s, self.first_offset_s), (self.last_s, self.last_offset_s)):
                is_end = time_s == end_s[track]
                offset_s[track[is_end]] = batch["offset_s"][is_end]
            self.offsets_stated |= bool((timed & ~np.isnan(batch["offset_s"])).any())


@dataclass(frozen=True)
class Tracks:
    rank: np.ndarray  # track code -> position below, or -1 for points that lack the id
    trajectory_id: np.ndarray
    user_id: np.ndarray
    sizes: np.ndarray


def natural_ranks(ids: np.ndarray) -> np.ndarray:
    """Shorter ids first, so that 2 comes before 10. Equal ids share a rank."""
    texts = pa.array(ids, pa.large_string()).fill_null("")
    return pc.binary_length(texts).to_numpy() << 32 | pc.rank(texts, tiebreaker="dense").to_numpy().astype(np.int64)


def order_tracks(trip: np.ndarray, user: np.ndarray, census: Census, own_ids: bool, routine: bool) -> Tracks:
    """Routes go by id; routines by user, then time. Without `own_ids` a track is all of a user's points."""
    named = (trip if own_ids else user).astype(bool)
    codes = np.flatnonzero(named | ~named.any())
    rank = np.full(len(trip), -1, np.int32)
    trip, user = trip[codes], user[codes]
    trips = natural_ranks(trip) if own_ids else np.zeros(len(codes), np.int64)
    if own_ids:
        user = _with_blanks_filled(user, trips)
    users = natural_ranks(user)
    order = np.lexsort((users, trips))
    begins = (np.diff(trips[order], prepend=-1) != 0) | (np.diff(users[order], prepend=-1) != 0)
    firsts, track = order[begins], begins.cumsum() - 1
    if own_ids and routine:
        first_s = np.minimum.reduceat(census.first_s[codes[order]], np.flatnonzero(begins))
        by_time = np.lexsort((first_s, users[firsts]))
        firsts, track = firsts[by_time], np.argsort(by_time)[track]
    rank[codes[order]] = track
    ids = _unique_ids(trip[firsts], user[firsts]) if own_ids else objects(name or NO_ID for name in user[firsts])
    return Tracks(rank, ids, user[firsts], np.bincount(rank[codes], census.sizes[codes]).astype(np.int64))


def _with_blanks_filled(user: np.ndarray, trips: np.ndarray) -> np.ndarray:
    """Rows that name a trip but no user belong to the trip's user, if it has just one."""
    known = user.astype(bool)
    if known.all() or not known.any():
        return user
    trips = np.unique(trips, return_inverse=True)[1]
    sole = np.empty(len(trips), object)
    sole[trips[known]] = user[known]
    sole[np.bincount(trips[known], minlength=len(trips)) > 1] = None
    return np.where(known, user, sole[trips])


def _unique_ids(trip: np.ndarray, user: np.ndarray) -> np.ndarray:
    """A trip id that several users have becomes user/trip."""
    taken = Counter(trip.tolist())
    if len(taken) < len(trip):
        for i in [i for i, name in enumerate(trip) if taken[name] > 1]:
            name = f"{user[i] or ''}/{trip[i]}"
            while name in taken:
                name += "'"
            trip[i], taken[name] = name, 1
    return trip

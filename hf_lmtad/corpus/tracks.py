"""A track is all the points with one pair of ids. This names and orders the tracks of a reading."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_lmtad.corpus.trips import NO_ID
from hf_lmtad.errors import InputError
from hf_lmtad.reading.reader import Batch
from hf_lmtad.reading.values import objects

MAX_TRACK_POINTS = 10_000_000


class Census:
    """How many points each track code has and when it starts, and whether any time states its offset."""

    def __init__(self) -> None:
        self.sizes = np.zeros(0, np.int64)
        self.first_s = np.zeros(0)
        self.offsets_stated = False

    def add(self, batch: Batch) -> None:
        counts = np.bincount(batch["track"], minlength=len(self.sizes))
        new = len(counts) - len(self.sizes)
        self.sizes = counts + np.pad(self.sizes, (0, new))
        if self.sizes.max() > MAX_TRACK_POINTS:
            raise InputError(
                f"one id has over {MAX_TRACK_POINTS:,} points, which is the limit;"
                " name a finer id with --column trajectory_id=NAME, or read shorter periods"
            )
        self.first_s = np.pad(self.first_s, (0, new), constant_values=np.inf)
        if "time_s" in batch:
            timed = np.isfinite(batch["time_s"])
            np.minimum.at(self.first_s, batch["track"], np.where(timed, batch["time_s"], np.inf))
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
    users = natural_ranks(user[codes])
    if own_ids:
        trips = natural_ranks(trip[codes])
        codes = codes[np.lexsort((trips, census.first_s[codes], users) if routine else (users, trips))]
        rank[codes] = np.arange(len(codes))
        return Tracks(rank, _unique_ids(trip[codes], user[codes]), user[codes], census.sizes[codes])
    _, firsts, rank[codes] = np.unique(users, return_index=True, return_inverse=True)
    user = user[codes[firsts]]
    sizes = np.bincount(rank[codes], census.sizes[codes]).astype(np.int64)
    return Tracks(rank, objects(name or NO_ID for name in user), user, sizes)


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

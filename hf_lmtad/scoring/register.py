"""Which fold of a scan never saw each trajectory of its file, and so judges it whenever it comes again."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from datasets import Dataset

from hf_lmtad.corpus import Trajectories, iter_trajectories
from hf_lmtad.corpus.trips import first_values, last_values, track_name
from hf_lmtad.tokenization.geometry import MISSING, cell_codes

NEW = -1  # stands for the fold of a trajectory that the scan's file did not hold
ENTRY = np.dtype([("key", "<u8"), ("from_s", "<f8"), ("until_s", "<f8"), ("fold", "u1")])
_NO_KEY = 0
# What another export may have rounded away: a spreadsheet drops the seconds, and some decimals of a degree.
_SLACK_S, _CELL_M = 60, 200


@dataclass(frozen=True)
class Register:
    """A trajectory is entered in each of the `_WAYS`, as another export may clip it, round it or rename it."""

    entries: np.ndarray  # of ENTRY, sorted

    @classmethod
    def of(cls, corpus: Dataset, fold: np.ndarray) -> Register:
        entries = np.hstack([[way(points) for way in _WAYS] for points in iter_trajectories(corpus)])
        entries["fold"] = fold
        return cls(np.sort(entries[entries["key"] != _NO_KEY]))

    def fold_of(self, points: Trajectories) -> np.ndarray:
        """NEW for those that were not scanned."""
        fold = np.full(len(points), NEW)
        may_be_known = _starts_s(points) < self._until_s + _SLACK_S  # which spares later data the search
        for way in _WAYS:
            if len(sought := np.flatnonzero(may_be_known & (fold == NEW))):
                fold[sought] = self._found(way(points)[sought])
        return fold

    def count_in(self, corpus: Dataset) -> int:
        return sum(int((self.fold_of(points) != NEW).sum()) for points in iter_trajectories(corpus))

    @cached_property
    def _until_s(self) -> float:
        return float(self.entries["until_s"].max())

    @cached_property
    def _starts(self) -> np.ndarray:
        return _keys_and_starts(self.entries)

    def _found(self, asked: np.ndarray) -> np.ndarray:
        """The fold of the entry that each one starts with; else of one that it starts in; else of one it runs into."""
        place = self._starts.searchsorted(_keys_and_starts(asked), "right")
        before, after = (self.entries[at.clip(0, len(self.entries) - 1)] for at in (place - 1, place))
        is_in_before, is_in_after = _overlap(before, asked), _overlap(after, asked)
        starts_with_after = after["from_s"] - asked["from_s"] < np.minimum(asked["from_s"] - before["from_s"], _SLACK_S)
        cases = [is_in_after & starts_with_after, is_in_before, is_in_after]
        return np.select(cases, [own["fold"].astype(int) for own in (after, before, after)], NEW)


def _overlap(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    apart_s = np.maximum(one["from_s"], other["from_s"]) - np.minimum(one["until_s"], other["until_s"])
    return (one["key"] == other["key"]) & (apart_s < _SLACK_S)


def _keys_and_starts(entries: np.ndarray) -> np.ndarray:
    return entries[["key", "from_s"]].astype([("key", "u8"), ("from_s", "f8")])


def _as_it_is(points: Trajectories) -> np.ndarray:
    """This tells apart whatever the other ways take for one, so a scan never confuses its own trajectories."""
    sums = np.bincount(points.owner, np.nan_to_num(points.x + points.y), len(points))
    facts = (points.user_id, points.trajectory_id, points.lengths, sums)
    return _entries(points, zip(*(values.tolist() for values in facts), strict=True))


def _by_ids(points: Trajectories) -> np.ndarray:
    """Ids such as 1, 2, 3 come again in every file, so without times the first position must agree too."""
    names = map(track_name, points.user_id.tolist(), points.trajectory_id.tolist(), strict=True)
    cells = np.where(np.isnat(points.start_time), _first_cells(points), MISSING)
    entries = _entries(points, zip(names, cells.tolist(), strict=True))
    entries["until_s"] += np.nan_to_num(last_values(points, points.time_s) - first_values(points, points.time_s))
    return entries


def _by_place(points: Trajectories) -> np.ndarray:
    """Where and when it starts. Without times many share that, so its length and its centre must agree too."""
    first, is_timed = _first_cells(points), ~np.isnat(points.start_time)
    sizes = np.maximum(points.lengths, 1)
    x, y = (np.bincount(points.owner, values, len(points)) / sizes for values in (points.x, points.y))
    shape = np.where(is_timed, MISSING, [points.lengths, cell_codes(x, y, points.geographic, _CELL_M)])
    entries = _entries(points, zip(first.tolist(), *shape.tolist(), strict=True))
    entries["key"][first == MISSING] = _NO_KEY
    return entries


_WAYS = (_as_it_is, _by_ids, _by_place)  # the surest first


def _starts_s(points: Trajectories) -> np.ndarray:
    """0 without times."""
    return np.where(np.isnat(points.start_time), 0, points.start_time.astype("datetime64[us]").astype(float) / 1e6)


def _first_cells(points: Trajectories) -> np.ndarray:
    return cell_codes(first_values(points, points.x), first_values(points, points.y), points.geographic, _CELL_M)


def _entries(points: Trajectories, keys: Iterable[tuple[object, ...]]) -> np.ndarray:
    """At the moment when each starts."""
    entries = np.zeros(len(points), ENTRY)
    entries["from_s"] = entries["until_s"] = _starts_s(points)
    texts = ("\t".join(map(str, key)).encode(errors="replace") for key in keys)
    entries["key"] = np.frombuffer(b"".join(hashlib.blake2b(text, digest_size=8).digest() for text in texts), "<u8")
    return entries

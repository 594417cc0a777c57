"""Batches of points, held in memory while they are few and in a temporary file beyond that."""

import pickle
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from hf_lmtad.reading.parsing import Batch

MEMORY_POINTS = 3_000_000
CHUNK_POINTS = 1_000_000


class Spool:
    """Batches filed under a number. The file has no name, so it goes when the process does."""

    def __init__(self) -> None:
        self._file: Any = None
        self._filed: dict[int, list[Batch | int]] = defaultdict(list)
        self._points = 0

    def add(self, batch: Batch, number: int = 0) -> None:
        self._points += len(batch["row"])
        if self._points <= MEMORY_POINTS:
            self._filed[number].append(batch)
        else:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115 (closed by `close`)
            self._filed[number].append(self._file.seek(0, 2))
            pickle.dump(batch, self._file, protocol=5)

    def batches(self, number: int = 0) -> Iterator[Batch]:
        for item in self._filed[number]:
            if isinstance(item, int):
                self._file.seek(item)
                yield pickle.load(self._file)
            else:
                yield item

    def close(self) -> None:
        self._filed.clear()
        if self._file:
            self._file.close()


def select(batch: Batch, points: np.ndarray) -> Batch:
    return {key: values[points] for key, values in batch.items()}


def by_track(batches: list[Batch]) -> Batch:
    """The batches as one, ordered by track and within a track as they came. Files may differ in their columns."""
    joined = batches[0] if len(batches) == 1 else _concatenated(batches)
    track = joined["track"]
    return select(joined, np.argsort(track, kind="stable")) if (track[1:] < track[:-1]).any() else joined


def in_chunks(spool: Spool, rank: np.ndarray, sizes: np.ndarray) -> Iterator[tuple[slice, Batch]]:
    """Whole tracks, about CHUNK_POINTS at a time, in the order of `rank`. Uses up the spool.

    `rank` renumbers the tracks (-1 leaves one out) and `sizes` counts the points of each new number.
    """
    chunk_of = np.unique((sizes.cumsum() - sizes) // CHUNK_POINTS, return_inverse=True)[1].astype(np.uint16)
    bounds = np.append(np.flatnonzero(np.diff(chunk_of.astype(int), prepend=-1)), len(sizes))
    chunks = Spool()
    try:
        for batch in spool.batches():
            batch = batch | {"track": rank[batch["track"]]}
            if batch["track"].min() < 0:
                batch = select(batch, batch["track"] >= 0)
            chunk = chunk_of[batch["track"]]
            counts = np.bincount(chunk)
            parts = np.split(np.argsort(chunk, kind="stable"), counts.cumsum())
            for number in np.flatnonzero(counts).tolist():
                chunks.add(batch if counts[number] == len(chunk) else select(batch, parts[number]), number)
        spool.close()
        for number in range(len(bounds) - 1):
            yield slice(bounds[number], bounds[number + 1]), by_track(list(chunks.batches(number)))
    finally:
        chunks.close()


def _concatenated(batches: list[Batch]) -> Batch:
    dtypes = {key: values.dtype for batch in batches for key, values in batch.items()}
    joined = {}
    for key, dtype in dtypes.items():
        blank = {"f": np.nan, "O": None}.get(dtype.kind, 0)
        parts = [batch[key] if key in batch else np.full(len(batch["track"]), blank, dtype) for batch in batches]
        joined[key] = np.concatenate(parts)
    return joined

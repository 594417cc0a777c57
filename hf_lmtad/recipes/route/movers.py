"""Tokens for who moves: a mover with a history of its own, and a class such as a vessel type."""

import zlib

import numpy as np
import pandas as pd

from hf_lmtad.corpus import Trajectories
from hf_lmtad.corpus.trips import mover_names
from hf_lmtad.tokenization.vocabulary import OURS, Vocabulary

MOVER, CLASS = "mover", f"{OURS}class"
HISTORY_TRIPS = 30  # fewer say little about where a mover goes
_FEWEST_OF_A_CLASS = 3  # movers; so that a class is never one mover under another name


def _classes(points: Trajectories) -> np.ndarray:
    """Of each trajectory's first point, as a code, so that the vocabulary holds no text from the data."""
    first, filled = np.empty(len(points), object), points.lengths > 0
    if "mover_class" in points.labels:
        first[filled] = points.labels["mover_class"][points.offsets[:-1][filled]]
    index, names = pd.factorize(first)
    return np.array([*(str(zlib.crc32(name.casefold().encode())) for name in names), None], object)[index]


def mover_tokens(points: Trajectories) -> list[str]:
    history = pd.Series(points.user_id).value_counts()
    members = pd.Series(mover_names(points)).groupby(_classes(points)).nunique()
    return [
        f"{MOVER}?",
        *(f"{MOVER}:{mover}" for mover in sorted(history.index[history >= HISTORY_TRIPS])),
        f"{CLASS}?",
        *(f"{CLASS}:{code}" for code in members.index[members >= _FEWEST_OF_A_CLASS]),
    ]


class Movers:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._ids = {name: vocabulary.ids_by_value(name) for name in (MOVER, CLASS)}
        self.newcomer, self.no_class = (vocabulary.ids[f"{name}?"] for name in (MOVER, CLASS))
        self.has_classes = bool(self._ids[CLASS])

    def own(self, points: Trajectories) -> np.ndarray:
        """Each trajectory's mover token."""
        return np.array([self._ids[MOVER].get(user, self.newcomer) for user in points.user_id.tolist()], np.int32)

    def classes(self, points: Trajectories) -> np.ndarray:
        if not self.has_classes:
            return np.full(len(points), self.no_class, np.int32)
        return np.array([self._ids[CLASS].get(code, self.no_class) for code in _classes(points).tolist()], np.int32)

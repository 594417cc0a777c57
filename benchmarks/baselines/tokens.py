"""Trajectories as the token sequences that the baselines read."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hf_lmtad.corpus.trajectories import Trajectories, offsets_of, ranges

METRES_PER_DEGREE = 111_195
UNKNOWN, END = 0, 1
SPECIALS = 2
WEEKDAYS = 7


@dataclass(frozen=True)
class Sequences:
    """One token a point, then END if the trajectory is finished."""

    tokens: np.ndarray
    lengths: np.ndarray
    user: np.ndarray  # one a sequence; 0 for a route or an unknown user
    weekday: np.ndarray  # likewise 0 for a route

    @property
    def starts(self) -> np.ndarray:
        return offsets_of(self.lengths)[:-1]

    @property
    def owner(self) -> np.ndarray:
        return np.arange(len(self.lengths)).repeat(self.lengths)

    def take(self, chosen: np.ndarray) -> Sequences:
        lengths = self.lengths[chosen]
        return Sequences(
            self.tokens[ranges(self.starts[chosen], lengths)], lengths, self.user[chosen], self.weekday[chosen]
        )

    def total(self, values: np.ndarray) -> np.ndarray:
        """One value a token -> the sum for each sequence."""
        return np.bincount(self.owner, values, len(self.lengths))

    def mean(self, values: np.ndarray) -> np.ndarray:
        return self.total(values) / self.lengths.clip(1)


class Vocabulary:
    """The square cells, or with no `cell_m` the places, seen in training."""

    def __init__(self, training: Trajectories, cell_m: float | None, is_routine: bool) -> None:
        self.cell_m, self.is_routine = cell_m, is_routine
        self.metres_per_unit = np.ones(2)
        if cell_m and training.geographic:
            self.metres_per_unit = METRES_PER_DEGREE * np.array([np.cos(np.radians(np.nanmedian(training.y))), 1])
        self.known = pd.Index(pd.unique(self.keys(training)))
        self.users = pd.Index(pd.unique(training.user_id) if is_routine else [])

    def __len__(self) -> int:
        return SPECIALS + len(self.known)

    def encode(self, trajectories: Trajectories, finished: bool = True) -> Sequences:
        found = self.known.get_indexer(self.keys(trajectories))
        tokens = np.where(found < 0, UNKNOWN, SPECIALS + found)
        if finished:
            tokens = np.insert(tokens, trajectories.offsets[1:], END)
        weekday = trajectories.start_time.astype("datetime64[D]").astype(np.int64) % WEEKDAYS * self.is_routine
        return Sequences(
            tokens, trajectories.lengths + finished, 1 + self.users.get_indexer(trajectories.user_id), weekday
        )

    def keys(self, trajectories: Trajectories) -> np.ndarray:
        if self.cell_m is None:
            return trajectories.labels["place"]
        position_m = np.nan_to_num(np.stack([trajectories.x, trajectories.y], 1)) * self.metres_per_unit
        return (position_m // self.cell_m).astype(np.int64) @ (1 << 32, 1)

"""Baselines that only count. Each gives a score for every sequence and a surprisal for every token."""

import numpy as np

from benchmarks.baselines.tokens import END, WEEKDAYS, Sequences
from hf_lmtad.corpus.trajectories import ranges

RAREST = 3
# The weight of the coarser estimate, in observations. Each is the best of 0.1, 1, 10 and 100 on the benchmark sets.
MARKOV_PRIOR, USER_PRIOR = 0.1, 100


class Tally:
    """How often each integer key occurred."""

    def __init__(self, keys: np.ndarray) -> None:
        self.keys, self.counts = np.unique(keys, return_counts=True)

    def __getitem__(self, keys: np.ndarray) -> np.ndarray:
        at = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return self.counts[at] * (self.keys[at] == keys)


class Conditional:
    """P(token | context), smoothed towards a coarser estimate."""

    def __init__(self, context: np.ndarray, tokens: np.ndarray, size: int, prior: float) -> None:
        self.pairs, self.contexts, self.size, self.prior = Tally(context * size + tokens), Tally(context), size, prior

    def __call__(self, context: np.ndarray, tokens: np.ndarray, coarser: np.ndarray) -> np.ndarray:
        return (self.pairs[context * self.size + tokens] + self.prior * coarser) / (self.contexts[context] + self.prior)


def shares(tokens: np.ndarray, size: int) -> np.ndarray:
    """Each token's share of the data, add-one smoothed."""
    return (np.bincount(tokens, minlength=size) + 1) / (len(tokens) + size)


class CellCounts:
    """The mean rarity of a trip's three rarest cells."""

    def __init__(self, training: Sequences, size: int) -> None:
        self.rarity = -np.log(shares(training.tokens, size))

    def score(self, sequences: Sequences) -> tuple[np.ndarray, np.ndarray]:
        rarity = self.rarity[sequences.tokens]
        rarest_first = rarity[np.lexsort((-rarity, sequences.owner))]
        counted = ranges(np.zeros_like(sequences.lengths), sequences.lengths) < RAREST
        return sequences.total(rarest_first * counted) / sequences.lengths.clip(1, RAREST), rarity


class UserCounts:
    """How much rarer a day's cells are for its user than for everyone: the sum of the log ratios."""

    def __init__(self, training: Sequences, size: int) -> None:
        self.everyone = shares(training.tokens, size)
        self.own = Conditional(training.user[training.owner], training.tokens, size, USER_PRIOR)

    def score(self, sequences: Sequences) -> tuple[np.ndarray, np.ndarray]:
        everyone = self.everyone[sequences.tokens]
        own = self.own(sequences.user[sequences.owner], sequences.tokens, everyone)
        return sequences.total(np.log(everyone / own) * (sequences.tokens != END)), -np.log(own)


class MarkovChain:
    """Mean surprisal of each token given the one before and, in a routine, the user and the weekday."""

    def __init__(self, training: Sequences, size: int) -> None:
        self.size, self.shares = size, shares(training.tokens, size)
        self.levels = [
            Conditional(context, training.tokens, size, MARKOV_PRIOR) for context in self._contexts(training)
        ]
        if not training.user.any():
            del self.levels[1:]

    def score(self, sequences: Sequences) -> tuple[np.ndarray, np.ndarray]:
        probability = self.shares[sequences.tokens]
        for level, context in zip(self.levels, self._contexts(sequences), strict=False):
            probability = level(context, sequences.tokens, probability)
        return sequences.mean(-np.log(probability)), -np.log(probability)

    def _contexts(self, sequences: Sequences) -> list[np.ndarray]:
        previous = np.roll(sequences.tokens, 1)
        previous[sequences.starts[sequences.lengths > 0]] = END
        own = sequences.user[sequences.owner] * self.size + previous
        return [previous, own, own * WEEKDAYS + sequences.weekday[sequences.owner]]

"""When each user's days begin and end, and when they keep their habits. That tells what a cut-off day may lack."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from hf_lmtad.corpus import Cut, Trajectories
from hf_lmtad.recipes.base import Counts
from hf_lmtad.tokenization.lookup import Lookup
from hf_lmtad.tokenization.traffic import counted, looked_up
from hf_lmtad.tokenization.vocabulary import MAX_TOKENS, PAD, Vocabulary

_BIN_S, _BINS = 1800, 48
_STARTS_S = _BIN_S * np.arange(_BINS)
_FIRST, _LAST = "first arrivals", "last arrivals"  # of a day: at any place, and at the place of each habit
_ANYWHERE = PAD
# Everyone's counts begin with one day, whose first visit falls in the morning and whose last falls after noon.
_ASSUMED_HOURS = {_FIRST: range(8, 12), _LAST: range(12, 21)}


class Unseen(NamedTuple):
    """Shares of a user's days: what lies before the data begins, and after it ends."""

    before: np.ndarray
    after: np.ndarray


class Hours:
    def __init__(self, vocabulary: Vocabulary, cut: Cut, counts: Counts) -> None:
        self._users, self._day_start_s, self._counts = vocabulary.columns["user"], 3600 * cut.day_start_hour, counts
        self._places = vocabulary.columns[vocabulary.scheme.predict[0]]
        nothing = Lookup(np.empty(0), np.empty(0), 0)
        self._days = {
            name: looked_up(name, counts) if f"{name}.codes" in counts else nothing for name in (_FIRST, _LAST)
        }

    def count(self, days: Trajectories, habit_users: np.ndarray, habit_places: np.ndarray) -> dict[str, np.ndarray]:
        """The counts so far, with these days added. The unknown user's are everyone's."""
        user, clock_s = self._user_of(days)[days.owner], days.time_s + days.utc_offset_s - self._day_start_s
        at_place = _key(user, self._places.encode(days))
        keys = [
            np.where(np.isin(at_place, _key(habit_users, habit_places)), at_place, -1),
            np.where(user != self._users.unknown, _key(user, _ANYWHERE), -1),
            _key(np.full_like(user, self._users.unknown), _ANYWHERE),
        ]
        arrays: dict[str, np.ndarray] = {}
        for name, end in ((_FIRST, "first"), (_LAST, "last")):
            parts = []
            for key in keys:
                is_counted = (key >= 0) & np.isfinite(clock_s)
                is_counted &= ~pd.DataFrame({"day": days.owner, "key": key}).duplicated(keep=end).to_numpy()
                parts.append(key[is_counted] * _BINS + (clock_s[is_counted] // _BIN_S % _BINS).astype(np.int64))
            codes = np.concatenate(parts)
            arrays |= counted(name, codes, np.arange(len(codes)), self._counts)
        return arrays

    def unseen_visits(self, days: Trajectories) -> Unseen:
        """For each day, how often its user has any visit outside the data."""
        before, after = np.zeros((2, len(days)))
        if len(cut := np.flatnonzero(~np.isnan(days.seen_from_s) | ~np.isnan(days.seen_until_s))):
            some = days.take(cut)
            earlier, later = _outside(some)
            before[cut] = (self._shares(_FIRST, some) * earlier).sum(1)
            after[cut] = (self._shares(_LAST, some) * later).sum(1)
        return Unseen(before, after)

    def unseen_habits(self, days: Trajectories, day: np.ndarray, place: np.ndarray) -> np.ndarray:
        """For pairs of a day and a habit's place, how often its user goes there only outside the data."""
        any_visit = np.maximum(*self.unseen_visits(days))[day]
        shares = np.zeros(len(day))
        if len(cut := np.flatnonzero(any_visit)):
            some = days.take(day[cut])
            first, last = (self._by_bin(name, _key(self._user_of(some), place[cut])) for name in (_FIRST, _LAST))
            earlier, later = _outside(some)
            outside = (last * earlier).sum(1) + (first * later).sum(1)
            shares[cut] = (outside + any_visit[cut]) / (first.sum(1) + 1)
        return shares

    def _user_of(self, days: Trajectories) -> np.ndarray:
        return self._users.or_unknown(self._users.encode(days))

    def _by_bin(self, name: str, keys: np.ndarray) -> np.ndarray:
        """(keys, bins) days"""
        return self._days[name]((keys[:, None] * _BINS + np.arange(_BINS)).ravel()).reshape(-1, _BINS)

    def _shares(self, name: str, days: Trajectories) -> np.ndarray:
        """(days, bins): of the user's days. Everyone's together count as one more of theirs."""
        counts = self._by_bin(name, _key(np.append(self._user_of(days), self._users.unknown), _ANYWHERE))
        assumed = np.isin(_STARTS_S // 3600, _ASSUMED_HOURS[name])
        everyone = counts[-1] + assumed / assumed.sum()
        own = counts[:-1] + everyone / everyone.sum()
        return own / own.sum(1, keepdims=True)


def _key(user: np.ndarray, place: np.ndarray | int) -> np.ndarray:
    return user.astype(np.int64) * MAX_TOKENS + place


def _outside(days: Trajectories) -> tuple[np.ndarray, np.ndarray]:
    """(days, bins): how much of each bin lies before the data begins, and how much after it ends."""
    before_s, after_s = days.seen_from_s[:, None] - _STARTS_S, _STARTS_S + _BIN_S - days.seen_until_s[:, None]
    return np.nan_to_num(before_s / _BIN_S).clip(0, 1), np.nan_to_num(after_s / _BIN_S).clip(0, 1)

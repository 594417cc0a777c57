"""When each user's days begin and end, which tells how much of a cut-off day is missing."""

from typing import NamedTuple

import numpy as np

from hf_lmtad.corpus import Cut, Trajectories
from hf_lmtad.recipes.base import Counts
from hf_lmtad.tokenization.lookup import Lookup
from hf_lmtad.tokenization.traffic import counted, looked_up
from hf_lmtad.tokenization.vocabulary import Vocabulary

_BIN_S, _BINS = 1800, 48
_STARTS_S = _BIN_S * np.arange(_BINS)
_FIRST, _LAST = "first arrivals", "last arrivals"
# Everyone's counts begin with one day, whose first visit falls in the morning and whose last falls after noon.
_ASSUMED_HOURS = {_FIRST: (8, 12), _LAST: (12, 21)}


class Missing(NamedTuple):
    """For each day, the share of its user's days that have a visit before the data begins, and after it ends."""

    before: np.ndarray
    after: np.ndarray


class Hours:
    def __init__(self, vocabulary: Vocabulary, cut: Cut, counts: Counts) -> None:
        self._users, self._day_start_s, self._counts = vocabulary.columns["user"], 3600 * cut.day_start_hour, counts
        nothing = Lookup(np.empty(0), np.empty(0), 0)
        self._days = {
            name: looked_up(name, counts) if f"{name}.codes" in counts else nothing for name in _ASSUMED_HOURS
        }

    def count(self, days: Trajectories) -> dict[str, np.ndarray]:
        """The counts so far, with these days added. The unknown user's are everyone's."""
        filled, user, arrays = days.lengths > 0, self._users.encode(days), {}
        for name, point in ((_FIRST, days.offsets[:-1][filled]), (_LAST, days.offsets[1:][filled] - 1)):
            clock_s = days.time_s[point] + days.utc_offset_s[point] - self._day_start_s
            timed = np.isfinite(clock_s)
            bins, own = (clock_s[timed] // _BIN_S % _BINS).astype(np.int64), self._users.or_unknown(user[filled][timed])
            known = own != self._users.unknown
            codes = np.append(own[known] * _BINS + bins[known], self._users.unknown * _BINS + bins)
            arrays |= counted(name, codes, np.arange(len(codes)), self._counts)
        return arrays

    def missing(self, days: Trajectories) -> Missing:
        before, after = np.zeros((2, len(days)))
        if len(cut := np.flatnonzero(~np.isnan(days.seen_from_s))):
            is_earlier = days.seen_from_s[cut, None] > _STARTS_S
            before[cut] = (self._shares(_FIRST, days.take(cut)) * is_earlier).sum(1)
        if len(cut := np.flatnonzero(~np.isnan(days.seen_until_s))):
            is_later = days.seen_until_s[cut, None] < _STARTS_S + _BIN_S
            after[cut] = (self._shares(_LAST, days.take(cut)) * is_later).sum(1)
        return Missing(before, after)

    def _shares(self, name: str, days: Trajectories) -> np.ndarray:
        """(days, bins): of the user's days. Everyone's together count as one more of theirs."""
        users = np.append(self._users.or_unknown(self._users.encode(days)), self._users.unknown).astype(np.int64)
        counts = self._days[name]((users[:, None] * _BINS + np.arange(_BINS)).ravel()).reshape(-1, _BINS)
        earliest_h, latest_h = _ASSUMED_HOURS[name]
        assumed = np.isin(_STARTS_S // 3600, range(earliest_h, latest_h))
        everyone = counts[-1] + assumed / assumed.sum()
        own = counts[:-1] + everyone / everyone.sum()
        return own / own.sum(1, keepdims=True)

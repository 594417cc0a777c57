"""Episodes in routines, by a two-state hidden Markov model over each user's days."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numba import njit

from hf_lmtad.corpus import Trajectories
from hf_lmtad.corpus.trajectories import offsets_of
from hf_lmtad.recipes.explanations import in_a_sentence
from hf_lmtad.scoring.results import Results, nullable
from hf_lmtad.tokenizer import TrajectoryTokenizer

_STAY = 0.85  # the chance that an episode goes on for another day
LONGEST_BREAK_DAYS = 3  # within one episode
_LOWEST_P = 1e-4  # so that no one day can make an episode
_MOST_DAY_NATS, _BORROWED_DAYS = 3, 60  # in a user's usual level: the most that a day adds; ordinary days assumed
_NEAR_DAYS = 14  # on either side of a day may belong to the same change, so they are left out of that level


class _Change(NamedTuple):
    start: float  # the daily chance that such an episode starts
    share: float  # of its days are odd
    power: float  # their p-values follow a beta distribution with this parameter; the lower, the lower they are

    def nats(self, p_value: np.ndarray | float) -> np.ndarray:
        """What a day this odd adds to the log-odds of such an episode."""
        return np.log(1 - self.share + self.share * self.power * np.maximum(p_value, _LOWEST_P) ** (self.power - 1))


ANY_CHANGE = _Change(start=1e-5, share=0.8, power=0.18)
_OTHER_VENUES = _Change(start=1e-3, share=0.2, power=0.2)  # which seldom stand out on any one day


def episode_columns(results: Results, tokenizer: TrajectoryTokenizer) -> dict[str, pa.Array]:
    """`episode_score` is the log-odds that a day lies in an episode."""
    points, p_value = results.points, results.verdicts.p_value
    user = pd.factorize(points.user_id, use_na_sentinel=False)[0]
    day = points.start_time.astype("datetime64[D]").astype(np.int64)
    order = np.lexsort((day, user))
    order = order[~np.isnat(points.start_time[order])]
    offsets = offsets_of(np.bincount(user[order]))
    sources = [(p_value, ANY_CHANGE)]
    if "unusual_venue" in results.rarities:
        sources.append((results.rarities["unusual_venue"], _OTHER_VENUES))
    score = np.full(len(points), np.nan)
    by_source = []
    for p, model in sources:
        nats = np.nan_to_num(model.nats(_for_user(p[order], user[order])))
        by_source.append(_log_odds(nats, day[order], offsets, model.start))
    score[order] = np.logaddexp.reduce(by_source)
    score[np.isnan(p_value)] = np.nan
    change = np.empty(len(points), object)
    for days in runs_of_days(order[score[order] > 0], user, day):
        own = order[offsets[user[days[0]]] : offsets[user[days[0]] + 1]]
        change[days] = _change(points, days, own[~(score[own] > 0)], tokenizer)
    return as_columns(score, change)


def as_columns(score: np.ndarray, change: np.ndarray) -> dict[str, pa.Array]:
    return {
        "episode_score": nullable(score),
        "in_episode": pa.array(score > 0, mask=np.isnan(score)),
        "episode_change": pa.array(change, pa.string()),
    }


def _for_user(p: np.ndarray, user: np.ndarray) -> np.ndarray:
    """Someone who is always hard to predict has not changed, so their p-values are tempered by their usual level.

    The days come in order of user and date.
    """
    nats = np.minimum(-np.log(np.maximum(p, _LOWEST_P)), _MOST_DAY_NATS)
    first, end, row = user.searchsorted(user), user.searchsorted(user, "right"), np.arange(len(user))
    near_first, near_end = np.maximum(row - _NEAR_DAYS, first), np.minimum(row + _NEAR_DAYS + 1, end)
    sums = (np.append(0, values.cumsum()) for values in (np.nan_to_num(nats), ~np.isnan(nats)))
    total, days = (so_far[end] - so_far[near_end] + so_far[near_first] - so_far[first] for so_far in sums)
    level = (total + _BORROWED_DAYS) / (days + _BORROWED_DAYS)  # an ordinary user's is about 1
    return p ** (1 / np.maximum(level, 1))


@njit(cache=True, nogil=True)
def _log_odds(evidence: np.ndarray, day: np.ndarray, offsets: np.ndarray, start: float) -> np.ndarray:
    """The forward and backward passes, in log-odds. Days that the data lacks weaken the link across them."""
    out, prior = np.empty(len(evidence)), start / (1 - _STAY)
    for user in range(len(offsets) - 1):
        first, last = offsets[user], offsets[user + 1] - 1
        ahead = np.log(prior)
        for i in range(first, last + 1):
            if i > first:
                ahead = _carried_on(ahead, _stay_chance(day[i] - day[i - 1]), prior)
            out[i] = ahead = ahead + evidence[i]
        behind = 0.0
        for i in range(last - 1, first - 1, -1):
            behind = _carried_back(behind + evidence[i + 1], _stay_chance(day[i + 1] - day[i]), prior)
            out[i] += behind
    return out


@njit(inline="always")
def _stay_chance(days: int) -> float:
    return _STAY ** min(max(days, 1), 200)  # beyond which it would round to 0


@njit(inline="always")
def _carried_on(log_odds: float, stay: float, prior: float) -> float:
    """The next day is in an episode if one starts or goes on, and outside if there was none or it ends."""
    inside = np.logaddexp(np.log(prior * (1 - stay)), log_odds + np.log(stay))
    return inside - np.logaddexp(0, log_odds + np.log(1 - stay))


@njit(inline="always")
def _carried_back(later_nats: float, stay: float, prior: float) -> float:
    """How much likelier the later days are if this one is in an episode."""
    from_inside = np.logaddexp(np.log(1 - stay), later_nats + np.log(stay))
    return from_inside - np.logaddexp(0, later_nats + np.log(prior * (1 - stay)))


def runs_of_days(rows: np.ndarray, user: np.ndarray, day: np.ndarray) -> list[np.ndarray]:
    """Split rows, given in order of user and day, into episodes."""
    breaks = (np.diff(user[rows]) != 0) | (np.diff(day[rows]) > LONGEST_BREAK_DAYS)
    return np.split(rows, np.flatnonzero(breaks) + 1) if len(rows) else []


def _change(points: Trajectories, days: np.ndarray, other_days: np.ndarray, tokenizer: TrajectoryTokenizer) -> str:
    """The places whose visits a day differ most from the user's other days."""
    vocabulary = tokenizer.vocabulary
    for name in [name for name in tokenizer.scheme.predict if len(other_days) and name != "visit"]:
        rates = [
            pd.Series(vocabulary.columns[name].encode(points.take(d))).value_counts() / len(d)
            for d in (days, other_days)
        ]
        now, usual = (rate.drop(0, errors="ignore") for rate in rates[0].align(rates[1], fill_value=0))
        shift = (np.sqrt(now) - np.sqrt(usual)).abs().sort_values(ascending=False)
        if tokens := list(shift.index[shift > 0.2][:2]):
            return "; ".join(
                f"{in_a_sentence(*vocabulary.describe(t))}: {now[t]:.1f} visits a day, usually {usual[t]:.1f}"
                for t in tokens
            )
    return "odd days in a row, at the usual places" if len(other_days) else "all days given are odd"

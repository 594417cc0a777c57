"""Places that a user nearly always visits on a given weekday. A sequence model hardly notices what did not happen."""

from collections.abc import Mapping

import numpy as np

from hf_lmtad.corpus.trajectories import Trajectories, ranges
from hf_lmtad.tokenization.fields import weekday_numbers
from hf_lmtad.tokenization.steps import Steps
from hf_lmtad.tokenization.vocabulary import EOT, MAX_TOKENS, Vocabulary

_USUAL_SHARE, _FEWEST_DAYS = 0.8, 5
_WEEKDAYS = 8  # one stands for a day without a date


def _user_days(points: Trajectories, vocabulary: Vocabulary) -> np.ndarray:
    """One code for each user and weekday."""
    users = vocabulary.columns["user"]
    return users.or_unknown(users.encode(points)).astype(np.int64) * _WEEKDAYS + weekday_numbers(points)


def count_habits(
    points: Trajectories, steps: Steps, vocabulary: Vocabulary, earlier: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Rows of user-and-weekday, place, days with a visit and all days. New data replaces a user's earlier rows."""
    codes, place = _user_days(points, vocabulary), steps.targets[:, 0]
    real = (place > EOT) & (place != vocabulary.columns[vocabulary.scheme.predict[0]].unknown)
    day, place = np.divmod(np.unique(steps.owner[real] * MAX_TOKENS + place[real]), MAX_TOKENS)
    pairs, visited = np.unique(codes[day] * MAX_TOKENS + place, return_counts=True)
    (code, place), all_days = np.divmod(pairs, MAX_TOKENS), np.bincount(codes)
    rows = np.array([code, place, visited, all_days[code]])
    rows = rows[:, (rows[3] >= _FEWEST_DAYS) & (visited >= _USUAL_SHARE * rows[3])]
    if earlier:
        old = earlier["habits"]
        rows = np.hstack([rows, old[:, ~np.isin(old[0], np.flatnonzero(all_days >= _FEWEST_DAYS))]])
    return {"habits": np.ascontiguousarray(rows[:, np.argsort(rows[0], kind="stable")], np.int32)}


class Habits:
    def __init__(self, rows: np.ndarray, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._codes, self.place, self.visited, self.days = rows.astype(np.int64)
        self.user = self._codes // _WEEKDAYS
        # Everyone skips lunch now and then, and hardly anyone skips work. One user's days are too few to show that.
        broken, days = np.bincount(self.place, self.days - self.visited), np.bincount(self.place, self.days)
        self.nats = -np.log((broken + 1) / (days + 10))[self.place]

    def broken(self, points: Trajectories, steps: Steps) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of a day and a habit that it does not keep."""
        codes = _user_days(points, self._vocabulary)
        first = self._codes.searchsorted(codes)
        counts = self._codes.searchsorted(codes, "right") - first
        day, habit = np.arange(len(codes)).repeat(counts), ranges(first, counts)
        visits = np.sort(np.append(steps.owner * MAX_TOKENS + steps.targets[:, 0], np.iinfo(np.int64).max))
        wanted = day * MAX_TOKENS + self.place[habit]
        absent = visits[visits.searchsorted(wanted)] != wanted
        # Visits to an unstated place may have kept any habit.
        absent &= np.bincount(steps.owner, steps.targets[:, 0] < EOT, len(codes))[day] == 0
        return day[absent], habit[absent]

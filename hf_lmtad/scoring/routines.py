"""The ways in which a day can be odd. docs/routines.md gives the reasoning."""

import numpy as np

from hf_lmtad.scoring.explanations import contrast
from hf_lmtad.scoring.rules import Channel, Finding, Observed
from hf_lmtad.scoring.statistics import BURST, PEAKS, SUM
from hf_lmtad.tokenization.fields import WEEKDAYS, weekday_numbers
from hf_lmtad.tokenization.habits import Habits
from hf_lmtad.tokenization.tokenizer import TrajectoryTokenizer

WHERE = ("venue_id", "cell", "h3")
_USUAL_CHOICE_NATS = 1.0  # picking among a few favourites
_MOST_FIELDS = 4  # more than this only say the same thing again


class RoutineRules:
    channels: tuple[Channel, ...] = (
        Channel("unexpected", PEAKS, k=2),
        Channel("unusual_venue", BURST, head_start=-2, reach=2),
        Channel("unlike_user", SUM, head_start=-1, is_scaled=False),
        Channel("missed_habit", None, weight=2, head_start=-7, is_scaled=False),
    )

    def __init__(self, tokenizer: TrajectoryTokenizer) -> None:
        self._vocabulary, predict = tokenizer.vocabulary, tokenizer.scheme.predict
        self._habits = Habits(tokenizer.counts["habits"], self._vocabulary)
        self._where = next((predict.index(name) for name in WHERE if name in predict[1:]), None)
        self._visit = predict.index("visit") if "visit" in predict and predict[0] == "place" else None
        # A visit token repeats the place, and the venue largely implies the rest.
        self._what = [head for head, name in enumerate(predict) if head and name not in WHERE and head != self._visit]
        self._users, self._user_at = self._vocabulary.columns["user"], list(self._vocabulary.columns).index("user")
        self._compares = len(self._users.ids) > 1

    def evidence(self, seen: Observed) -> list[np.ndarray]:
        surprisal = seen.predictions.surprisal
        nats = np.where(surprisal == surprisal, surprisal, 0)
        place = nats[:, 0]
        visit = place if self._visit is None else np.where(nats[:, self._visit] > 0, nats[:, self._visit], place)
        unexpected = np.max([visit, *(nats[:, head] for head in self._what)], axis=0)
        venue = np.zeros(len(nats)) if self._where is None else nats[:, self._where] - place
        ratio = np.nansum(surprisal - seen.as_anyone, 1) * min(1, _MOST_FIELDS / nats.shape[1])
        ratio = ratio if self._compares else np.full(len(nats), -10.0)
        # A stranger has no known favourites, so every venue of theirs would surprise.
        is_stranger = self._compares & (seen.steps.inputs[:, self._user_at] == self._users.unknown)
        return [unexpected, np.where((seen.steps.point >= 0) & ~is_stranger, venue - _USUAL_CHOICE_NATS, 0), ratio]

    def of_whole(self, seen: Observed) -> list[np.ndarray]:
        day, habit = self._habits.broken(seen.points, seen.steps)
        nats = np.zeros(len(seen.points))
        np.maximum.at(nats, day, self._habits.nats[habit])
        return [nats]

    def findings(self, seen: Observed, steps: slice, channel: str, evidence: np.ndarray) -> list[Finding]:
        surprisal = np.nan_to_num(seen.predictions.surprisal[steps])
        if channel == "missed_habit":
            return self._missed(seen, steps, int(surprisal[:, 0].argmax()))
        step = int(evidence.argmax())
        head, lead = int(surprisal[step].argmax()), ""
        if channel == "unusual_venue":
            head = self._where if self._where and surprisal[step, self._where] else 0
        elif channel == "unlike_user":
            lead = "more like someone else's day: "
            head = int(np.nan_to_num(surprisal[step] - seen.as_anyone[steps.start + step], nan=-np.inf).argmax())
        else:  # the plainest field that explains most of it
            head = next(
                h for h in (0, self._visit or 0, *self._what, head) if surprisal[step, h] >= 0.6 * evidence[step]
            )
        return [Finding(step, step + 1, channel, lead + contrast(seen, steps.start + step, head, self._vocabulary))]

    def _missed(self, seen: Observed, steps: slice, oddest: int) -> list[Finding]:
        i, habits = seen.steps.owner[steps.start], self._habits
        day, broken = habits.broken(seen.points.take(np.array([i])), seen.steps.of(i))
        if not len(day):
            return []
        habit = broken[habits.nats[broken].argmax()]
        _, place = self._vocabulary.describe(habits.place[habit])
        weekday = WEEKDAYS[weekday_numbers(seen.points)[i]] or "day"
        text = f"no visit to {place}, unlike {habits.visited[habit]} of their {habits.days[habit]} known {weekday}s"
        expecting = np.flatnonzero(seen.predictions.expected[steps, 0] == habits.place[habit])
        step = int(expecting[0]) if len(expecting) else oddest
        text += f" ({contrast(seen, steps.start + step, 0, self._vocabulary)})"
        return [Finding(step, step + 1, "missed_habit", text)]

"""The ways in which a day can be odd. docs/routines.md gives the reasoning."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hf_lmtad.corpus import Cut, Trajectories
from hf_lmtad.model.network import Size
from hf_lmtad.model.passes import POINTS, Pass
from hf_lmtad.recipes import folds
from hf_lmtad.recipes.base import Counts, Finding, Lesson, Measured, Observed, Recipe, Statistic, folded
from hf_lmtad.recipes.explanations import at_step, contrast
from hf_lmtad.recipes.hiding import with_fields_hidden
from hf_lmtad.recipes.ranges import RANGES, Ranges
from hf_lmtad.recipes.routine.habits import Habits, count_habits
from hf_lmtad.recipes.routine.hours import Hours, Unseen
from hf_lmtad.recipes.scales import Scale, Tail, Weighted
from hf_lmtad.recipes.statuses import Tally
from hf_lmtad.tokenization.fields import WEEKDAYS, weekday_numbers
from hf_lmtad.tokenization.scheme import Scheme, fit_days, offered_fields, with_fields
from hf_lmtad.tokenization.steps import NO_POINT, Steps, side_by_side
from hf_lmtad.tokenization.vocabulary import EOT, Vocabulary
from hf_lmtad.words import metres

WHERE = ("venue_id", "cell", "h3")
_USUAL_CHOICE_NATS = 1.0  # picking among a few favourites
_MOST_FIELDS = 4  # more than this only say the same thing again
_NOT_COMPARED_NATS = -10.0  # at each step, so that `unlike_user` never counts in a model of one user
# Hours, areas and modes differ from person to person, and a newcomer may combine them as no known user does. Held-out
# days cannot show that, as they are of known users. So a newcomer's count only when they are some 150 times rarer.
_PERSONAL_NATS = 5.0
_ORDINARY_NATS = 2.0  # most days have a step this surprising
_SURELY_CUT_OFF = 0.9  # of a user's days reach beyond the data
_RANGE_CELL_M, _RANGE_AREA_M = 500, 20_000  # an area is about a city


@dataclass(frozen=True)
class _Distance(Tail):
    def fit(self, held_out: np.ndarray) -> Scale:
        """Level with the other statistics of a day, whose oddness is about 0 at their `high`."""
        return replace(super().fit(held_out), offset=0)


_STATISTICS = (
    Statistic("unexpected", Weighted()),
    Statistic("unusual_venue", Weighted(offset=-2, reach=2)),
    Statistic("unlike_user", Scale(offset=-1)),
    Statistic("missed_habit", Scale(unit=0.5, offset=-7)),
)
# In kilometres. Anywhere in one's own city is no journey.
_OUT_OF_RANGE = Statistic("out_of_range", _Distance(_RANGE_AREA_M / 1000, least_unit=0.1, most_unit=0.2, knee=1))


def _most_nats(unseen_share: np.ndarray) -> np.ndarray:
    """What the data's start or end may explain is no odder than that explanation."""
    return np.maximum(-np.log(np.maximum(unseen_share, 1e-30)), _ORDINARY_NATS)


class Routines(Recipe):
    episodes_of = "days"
    # What there is to learn lies mostly in the tokens of users and places, so those learn faster.
    size = Size(layers=1, heads=2, width=64, learning_rate=3e-3, token_boost=4)

    def __init__(self, vocabulary: Vocabulary, cut: Cut, counts: Counts) -> None:
        super().__init__(vocabulary, cut, counts)
        predict = self.scheme.predict
        self.statistics = [*_STATISTICS, *([_OUT_OF_RANGE] if RANGES in counts else [])]
        self._ranges = Ranges(counts, self.scheme.geographic, _RANGE_CELL_M, _RANGE_AREA_M)
        self._hours = Hours(vocabulary, cut, counts)
        self._where = next((predict.index(name) for name in WHERE if name in predict[1:]), None)
        self._visit = predict.index("visit") if "visit" in predict and predict[0] == "place" else None
        # A visit token repeats the place, and the venue largely implies the rest.
        self._what = [head for head, name in enumerate(predict) if head and name not in WHERE and head != self._visit]
        self._users, self._user_at = vocabulary.columns["user"], list(vocabulary.columns).index("user")
        self._compares = len(self._users.ids) > 1  # each user with everyone

    @classmethod
    def fit_scheme(cls, points: Trajectories, scheme: Scheme, scales: Mapping[str, float]) -> Scheme:
        return with_fields(fit_days(points, scheme, scales), offered_fields(points), ["user", "weekday"])

    def count(self, points: Trajectories) -> dict[str, np.ndarray]:
        counts = super().count(points) | count_habits(points, self.steps(points), self.vocabulary, self.counts)
        user = self._users.or_unknown(self._users.encode(points))[points.owner]
        known = np.isfinite(points.x) & ((user != self._users.unknown) | (not self._compares))
        visits = (values[known] for values in (user, points.x, points.y, points.time_s))
        habits = Habits(counts["habits"], self.vocabulary)
        return counts | self._hours.count(points, habits.user, habits.place) | self._ranges.count(*visits)

    @cached_property
    def _habits(self) -> Habits:
        return Habits(self.counts["habits"], self.vocabulary)

    def steps(self, points: Trajectories, finished: bool = True) -> Steps:
        return side_by_side(points, self.vocabulary, has_start=True, has_end=finished)

    def heads(self) -> dict[str, list[np.ndarray]]:
        first, *others = self.vocabulary.predicted_ids()
        return {POINTS: [np.append(first, EOT), *others]}

    def lessons(self, points: Trajectories, rng: np.random.Generator | None) -> list[Lesson]:
        return [with_fields_hidden(self.steps(points), self.vocabulary, rng)] if rng else super().lessons(points, rng)

    def as_strangers(self, points: Trajectories) -> Trajectories | None:
        """The days without the user, and without the venues and positions that would tell the model who it is."""
        if not self._compares:
            return None
        points = replace(points, user_id=np.empty(len(points), object))
        if set(self.scheme.predict) <= set(WHERE):
            return points
        labels = {name: values for name, values in points.labels.items() if name not in WHERE}
        return replace(points, x=np.full_like(points.x, np.nan), y=np.full_like(points.y, np.nan), labels=labels)

    def measure(self, run: Pass, explain: bool = False) -> Measured:
        seen, as_anyone = self._observe(run, explain)
        unseen, steps = self._hours.unseen_visits(run.points), seen.steps
        most = self._most_at_cuts(seen, unseen)
        is_excused = np.bincount(steps.owner, np.isfinite(most[:, 0]), len(run.points)) > 0
        evidence = self._evidence(seen, np.minimum(seen.predictions.surprisal, most), np.minimum(as_anyone, most))
        how = {"unexpected": folds.TWO_PEAKS, "unusual_venue": folds.BURST, "unlike_user": folds.SUM}
        how["out_of_range"] = folds.HIGHEST
        statistics = {name: folded(run, name, how[name], evidence[name], seen.steps.offsets) for name in how}
        if run.finished:
            day, habit, nats = self._broken_habits(seen.points, steps)
            is_excused[day[nats < self._habits.nats[habit]]] = True
            missed = np.zeros(len(seen.points))
            np.maximum.at(missed, day, nats)
            statistics["missed_habit"] = folds.Folded(missed, np.full(len(missed), np.nan))
        tally = Tally(run, seen, self)
        evidence["as_anyone"] = as_anyone
        limits = tally.of_days(is_cut_off=is_excused | (np.maximum(*unseen) > _SURELY_CUT_OFF))
        return Measured(seen, statistics, tally.perplexity, *limits, tally.has_new_user(), None, evidence)

    def _observe(self, run: Pass, explain: bool) -> tuple[Observed, np.ndarray]:
        """Also the surprisals with the user hidden. A stranger's weekday is hidden too: their days off are unknown."""
        steps = run.unread(self.steps(run.points, run.finished))
        inputs, targets, offsets, count = steps.inputs, steps.targets, steps.offsets, len(steps.point)
        if self._compares:
            inputs, targets = np.concatenate([inputs, inputs]), np.concatenate([targets, targets])
            if "weekday" in self.scheme.context:
                at, weekdays = list(self.vocabulary.columns).index("weekday"), self.vocabulary.columns["weekday"]
                inputs[count:][self._is_stranger(steps), at] = weekdays.unknown
            inputs[count:, self._user_at] = self._users.unknown
            offsets = np.append(offsets, offsets[1:] + count)
        both = run.repeated_surprisals(inputs, targets, offsets, explain)
        return Observed(run.points, steps, both.take(slice(count))), both.surprisal[len(inputs) - count :]

    def _most_at_cuts(self, seen: Observed, unseen: Unseen) -> np.ndarray:
        """(steps, 1): a limit to the nats of each step that surprises more than it may in a cut-off day, else inf.

        Those are the day's end, its first visit, and less so its second: both are judged by what came before.
        """
        steps = seen.steps
        is_first, is_second = steps.before == NO_POINT, steps.before == seen.points.offsets[steps.owner]
        most = np.minimum(
            _most_nats(unseen.before)[steps.owner] + np.select([is_first, is_second], [0, _ORDINARY_NATS], np.inf),
            np.where(steps.point == NO_POINT, _most_nats(unseen.after)[steps.owner], np.inf),
        )[:, None]
        surprisal = seen.predictions.surprisal[:, [0, self._visit or 0, *self._what]]
        return np.where((surprisal > most).any(1, keepdims=True), most, np.inf)

    def _is_stranger(self, steps: Steps) -> np.ndarray:
        return self._compares & (steps.inputs[:, self._user_at] == self._users.unknown)

    def _evidence(self, seen: Observed, surprisal: np.ndarray, as_anyone: np.ndarray) -> dict[str, np.ndarray]:
        x, y = (np.append(values, np.nan)[seen.steps.point] for values in (seen.points.x, seen.points.y))
        is_stranger = self._is_stranger(seen.steps)
        surprisal = np.where(is_stranger[:, None], as_anyone, surprisal)
        nats = np.where(surprisal == surprisal, surprisal, 0)
        place = nats[:, 0]
        visit = place if self._visit is None else np.where(nats[:, self._visit] > 0, nats[:, self._visit], place)
        venue = np.zeros(len(nats)) if self._where is None else nats[:, self._where] - place
        ratio = np.nansum(surprisal - as_anyone, 1) * min(1, _MOST_FIELDS / nats.shape[1])
        unexpected = np.max([visit, *(nats[:, head] for head in self._what)], axis=0)
        # A stranger has no known favourites, so every venue of theirs would surprise.
        if self.scheme.predict[0] not in WHERE:
            as_stranger = np.maximum(place, unexpected - _PERSONAL_NATS)
        else:
            as_stranger = np.max([nats[:, head] for head in self._what or [0]], axis=0)
        return {
            "unexpected": np.where(is_stranger, as_stranger, unexpected),
            "unusual_venue": np.where((seen.steps.point >= 0) & ~is_stranger, venue - _USUAL_CHOICE_NATS, 0),
            "unlike_user": ratio if self._compares else np.full(len(nats), _NOT_COMPARED_NATS),
            "out_of_range": self._ranges.distance_m(seen.steps.inputs[:, self._user_at], x, y) / 1000,
        }

    def _broken_habits(self, points: Trajectories, steps: Steps) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Pairs of a day and a habit that it does not keep, and how surprising each is."""
        day, habit = self._habits.broken(points, steps)
        most = _most_nats(self._hours.unseen_habits(points, day, self._habits.place[habit]))
        return day, habit, np.minimum(self._habits.nats[habit], most)

    def findings(self, measured: Measured, i: int, statistic: str) -> list[Finding]:
        seen = measured.seen
        own = slice(*seen.steps.offsets[i : i + 2].tolist())
        if statistic == "missed_habit":
            return self._missed(seen, i, own)
        step = own.start + folds.highest_step(measured.evidence[statistic][own])
        if statistic == "out_of_range":
            text = f"{metres(1000 * measured.evidence[statistic][step])} from the nearest of their usual places"
            return [at_step(seen, step, statistic, text)]
        surprisal, lead = np.nan_to_num(seen.predictions.surprisal[step]), ""
        if statistic == "unusual_venue":
            head = self._where if self._where and surprisal[self._where] else 0
        elif statistic == "unlike_user":
            lead = "more like someone else's day: "
            head = folds.highest_step(surprisal - measured.evidence["as_anyone"][step])
        else:  # the plainest field that explains most of it
            plainest_first = (0, self._visit or 0, *self._what, int(surprisal.argmax()))
            if self.scheme.predict[0] in WHERE and self._is_stranger(seen.steps.of(i)).any():
                plainest_first = (*self._what, *plainest_first)
            enough = 0.6 * min(measured.evidence[statistic][step], surprisal.max())
            head = next(head for head in plainest_first if surprisal[head] >= enough)
        return [at_step(seen, step, statistic, lead + contrast(seen, step, head, self.vocabulary))]

    def _missed(self, seen: Observed, i: int, own: slice) -> list[Finding]:
        habits = self._habits
        day, broken, nats = self._broken_habits(seen.points.take(np.array([i])), seen.steps.of(i))
        if not len(day):
            return []
        habit = broken[nats.argmax()]
        _, place = self.vocabulary.describe(habits.place[habit])
        weekday = WEEKDAYS[weekday_numbers(seen.points)[i]] or "day"
        text = f"no visit to {place}, unlike {habits.visited[habit]} of their {habits.days[habit]} known {weekday}s"
        expecting = np.flatnonzero(seen.predictions.expected[own, 0] == habits.place[habit])
        step = own.start + int(
            expecting[0] if len(expecting) else folds.highest_step(seen.predictions.surprisal[own, 0])
        )
        return [at_step(seen, step, "missed_habit", f"{text} ({contrast(seen, step, 0, self.vocabulary)})")]

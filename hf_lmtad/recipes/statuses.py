"""What limits a result. Marks at each step are added up as they come, so a live trajectory has a status too."""

from collections.abc import Mapping

import numpy as np

from hf_lmtad.model.passes import Pass
from hf_lmtad.recipes.base import Observed, Recipe
from hf_lmtad.tokenization.steps import NO_POINT

_RATE_MARGIN = 1.5
_FEWEST_GAPS, _MOST_ODD_GAPS = 3, 0.8


class Tally:
    """Sums over each trajectory's steps so far, by name."""

    def __init__(self, run: Pass, seen: Observed, recipe: Recipe) -> None:
        self._run, self._seen, self._recipe = run, seen, recipe
        self.is_real = seen.steps.point != NO_POINT
        surprisal = seen.predictions.surprisal
        nats, tokens = self.sum("nats", np.nansum(surprisal, 1)), self.sum("tokens", (surprisal == surprisal).sum(1))
        self.has_steps = tokens > 0
        self.perplexity = np.exp(nats / np.maximum(tokens, 1))

    def sum(self, name: str, marks: np.ndarray) -> np.ndarray:
        total = self._run.memory(f"sum of {name}")
        total += np.bincount(self._seen.steps.owner, marks, len(total))
        return total

    def lacks_fields(self) -> np.ndarray:
        return self.sum("lacking", self._seen.steps.lacking) > 0

    def is_outside(self) -> np.ndarray:
        """It has positions, and none lies where the training data does."""
        points, steps, traffic = self._seen.points, self._seen.steps, self._recipe.traffic
        if not len(traffic.arrays["region.codes"]):
            return np.zeros(len(points), bool)
        x, y = (np.append(values, np.nan)[steps.point] for values in (points.x, points.y))
        familiar = traffic.visitors("region", x, y) > 0
        return (self.sum("located", x == x) > 0) & (self.sum("familiar", familiar) == 0)

    def has_new_user(self) -> np.ndarray:
        users = self._recipe.vocabulary.columns.get("user")
        if not users or len(users.ids) < 2:
            return np.zeros(len(self._seen.points), bool)
        return users.or_unknown(users.encode(self._seen.points)) == users.unknown

    def has_other_rate(self) -> np.ndarray:
        """Nearly all its gaps lie outside those of the training data."""
        points, steps, gap_range_s = self._seen.points, self._seen.steps, self._recipe.scheme.gap_range_s
        if not gap_range_s:
            return np.zeros(len(points), bool)
        time_s, (low_s, high_s) = np.append(points.time_s, np.nan), gap_range_s
        gap_s = time_s[steps.point] - time_s[steps.before]
        timed = self.sum("timed", gap_s > 0)
        odd = self.sum("odd gaps", (gap_s > 0) & ((gap_s < low_s / _RATE_MARGIN) | (gap_s > high_s * _RATE_MARGIN)))
        return (timed >= _FEWEST_GAPS) & (odd > _MOST_ODD_GAPS * timed)

    def of_routes(self, any_rate: bool, judged_anywhere: np.ndarray | bool) -> tuple[np.ndarray, np.ndarray]:
        """Each one's status, and whether it can be scored."""
        too_short, outside = ~self.has_steps | (self._run.n_points < 2), self.is_outside()
        other_rate = np.zeros_like(outside) if any_rate else self.has_other_rate()
        limits = {"too_short": too_short, "outside_area": outside, "other_sampling_rate": other_rate}
        limits |= {"missing_field": self.lacks_fields(), "unknown_user": self.has_new_user()}
        return _first(limits), ~too_short & ~other_rate & (~outside | judged_anywhere)

    def of_days(self, is_cut_off: np.ndarray | bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Each one's status, and whether it can be scored."""
        steps, vocabulary, n_points = self._seen.steps, self._recipe.vocabulary, self._run.n_points
        outside, new_user = self.is_outside(), self.has_new_user()
        unknown = vocabulary.columns[vocabulary.scheme.predict[0]].unknown
        new_place = self.sum("new places", (steps.targets[:, 0] == unknown) & (steps.lacking == 0)) > 0
        limits = {"too_short": ~self.has_steps & (n_points > 0), "outside_area": outside}
        limits |= {"missing_field": self.lacks_fields(), "unknown_user": new_user}
        limits |= {
            "cut_off": np.broadcast_to(is_cut_off, len(n_points)),
            "unknown_place": new_place,
            "empty_day": n_points == 0,
        }
        visits = self.sum("visits", self.is_real)
        blank_visits = self.sum("blank visits", self.is_real & (steps.lacking >= steps.targets.shape[1]))
        # A known person's day far away is worth a score.
        unscorable = (outside & new_user) | ((visits > 0) & (blank_visits == visits))
        return _first(limits), self.has_steps & ~unscorable


def _first(limits: Mapping[str, np.ndarray]) -> np.ndarray:
    """The name of the first limit that holds, or "ok"."""
    holds = np.array(list(limits.values()))
    return np.array([*limits, "ok"], object)[np.where(holds.any(0), holds.argmax(0), -1)]

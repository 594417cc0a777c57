"""Statistics -> scores, p-values and flags, by comparison with trajectories that the model never saw."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, NamedTuple

import numpy as np

from hf_lmtad.errors import InputError
from hf_lmtad.recipes.base import BEHAVIOUR, POSITION, Sizes, Statistic
from hf_lmtad.recipes.scales import HIGH_NATS, HIGH_SHARE, Scale
from hf_lmtad.scoring.allowance import NO_ALLOWANCE, Allowance, fit_allowance
from hf_lmtad.scoring.fence import without_anomalies
from hf_lmtad.scoring.held_out import HeldOut

_TIE = 1e-4  # rounding differs a little from batch to batch, and must not decide a tie
_STORED_ROUNDING = 0.02  # held-out statistics are kept in half precision
_LISTED_BEHAVIOUR = 20  # trips, about a morning's review
_ALLOWANCES = ("allowance", "live_allowance", "position_allowance")

type Kinds = str | Sequence[str] | None  # of findings; several in one text are apart by commas


class Scores(NamedTuple):
    """A row for each trajectory. NaN stands for null."""

    oddness: np.ndarray  # (rows, statistics), less its category's level; -inf for none
    behaviour: np.ndarray
    position: np.ndarray
    allowance: np.ndarray
    score: np.ndarray
    is_decided: np.ndarray  # flagged whatever its score


@dataclass
class Calibration:
    """Everything but `statistics` and `listed_from` is stored in a checkpoint."""

    statistics: Sequence[Statistic]
    scales: dict[str, Scale]  # a statistic without one does not count
    alert_rate: float
    scores: np.ndarray = field(default_factory=lambda: np.empty(0))  # of the held-out trajectories, ascending
    live_scores: np.ndarray = field(default_factory=lambda: np.empty(0))  # the highest that each reached on its way
    levels: Mapping[str, float] = field(default_factory=dict)  # taken off each category, so that it has one vote
    allowance: Allowance = NO_ALLOWANCE
    live_allowance: Allowance = NO_ALLOWANCE
    position_allowance: Allowance = NO_ALLOWANCE  # for slow loggers, whose moves are harder to predict
    held_out: str | None = None  # a packed HeldOut
    # The paper's rule, on perplexity. Where it is set, it gives the flags unless a call asks for an alert rate.
    threshold: float | None = None
    user_thresholds: Mapping[str, float] = field(default_factory=dict)
    is_demo: bool = False
    strangers: Calibration | None = None  # for unknown users, whose days the model finds harder to predict
    listed_from: float = np.inf  # a behaviour score this high gets its reason, even if it is not flagged

    @property
    def deciding_rate(self) -> float | None:
        """The alert rate, unless the paper's rule gives the flags."""
        return self.alert_rate if self.threshold is None else None

    def score(self, values: np.ndarray, sizes: np.ndarray, finished: bool) -> Scores:
        """From (rows, statistics) values and (rows, sizes) sizes."""
        oddness, is_decided = np.full(values.shape, -np.inf), np.zeros(len(values), bool)
        for k, statistic in enumerate(self.statistics):
            if scale := self.scales.get(statistic.name):
                oddness[:, k] = scale.oddness(values[:, k]) - self.levels.get(statistic.category, 0)
                if statistic.is_decisive:
                    is_decided |= ~np.isnan(values[:, k])
        is_position = np.array([statistic.category == POSITION for statistic in self.statistics])
        oddness[:, is_position] -= np.reshape(self.position_allowance.of(_named(sizes)), (-1, 1))
        behaviour, position = _pooled(oddness[:, ~is_position]), _pooled(oddness[:, is_position])
        allowance = np.zeros(len(values)) + (self.allowance if finished else self.live_allowance).of(_named(sizes))
        return Scores(oddness, behaviour, position, allowance, _pooled(oddness) - allowance, is_decided)

    def rarities(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """For each statistic, the share of held-out trajectories as high, if its tail is exponential."""
        names = [statistic.name for statistic in self.statistics]
        return {name: scale.rarity(values[:, names.index(name)]) for name, scale in self.scales.items()}

    def p_values(self, score: np.ndarray, finished: bool) -> np.ndarray:
        held_out = self.scores if finished else self.live_scores
        p_value = (1 + len(held_out) - held_out.searchsorted(score - _TIE)) / (len(held_out) + 1)
        return np.where(np.isnan(score), np.nan, p_value)

    def judge(
        self, scores: Scores, user_id: np.ndarray, alert_rate: float | None, finished: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """p-values, and flags as 0 or 1. Both are NaN where there is no answer."""
        p_value = self.p_values(np.where(scores.is_decided, np.inf, scores.score), finished)
        rate = self.alert_rate if alert_rate is None else checked_rate(alert_rate)
        if self.threshold is not None and alert_rate is None and finished:
            flag = np.exp(scores.score) > [self.user_thresholds.get(user, self.threshold) for user in user_id.tolist()]
        elif 1 / (len(self.scores if finished else self.live_scores) + 1) <= rate:
            flag = p_value <= rate
        else:
            flag = np.where(scores.is_decided, 1, np.nan)
        return p_value, np.where(np.isnan(p_value), np.nan, flag)

    def score_threshold(self, alert_rate: float | None = None) -> float | None:
        """Finished trajectories above it are flagged. None if too few were held out for this rate."""
        if self.threshold is not None and alert_rate is None:
            return float(np.log(self.threshold))
        allowed = int((alert_rate or self.alert_rate) * (len(self.scores) + 1) + 1e-9)
        return float(self.scores[-allowed] + _TIE) if allowed else None

    def user_score_thresholds(self, alert_rate: float | None = None) -> dict[str, float]:
        thresholds = self.user_thresholds if alert_rate is None else {}
        return {user: float(np.log(perplexity)) for user, perplexity in thresholds.items()}

    def only(self, kinds: Kinds) -> Calibration:
        """The score and the alert rate cover these kinds of finding alone."""
        scales = {own.name: self.scales[own.name] for own in statistics_for(self.statistics, kinds)}
        if scales == self.scales:
            return self
        if self.held_out is None:
            raise InputError("this model keeps too little to choose among kinds; run lmtad calibrate on it first")
        narrowed = replace(self, scales=scales, strangers=self.strangers and self.strangers.only(kinds))
        # Asked for stops or slow running, nobody wants a trip excused by the time that those very things took.
        return narrowed.ranked_among(HeldOut.from_text(self.held_out), ("distance", "gap"))

    def for_the_scanned(self) -> Calibration:
        """For the trajectories of a scan's own file, which are the held-out ones.

        A p-value counts the held-out scores that are as high, and must not count the trajectory's own. Taking away the
        highest score lowers that count by one for all of them at once.
        """
        return replace(self, scores=self.scores[:-1], listed_from=self._strongest_from())

    def _strongest_from(self) -> float:
        """A scan's reader wants the strongest behaviour, even where a trip's length has excused it."""
        if not (self.held_out and self.allowance.knots):
            return np.inf
        held_out = HeldOut.from_text(self.held_out)
        behaviour = self.score(held_out.values, held_out.sizes, finished=True).behaviour[held_out.is_original]
        strongest = np.sort(behaviour[behaviour > HIGH_NATS])[-_LISTED_BEHAVIOUR:]
        return strongest.min(initial=np.inf) - _STORED_ROUNDING

    def ranked_among(self, held_out: HeldOut, sizes: Sequence[str]) -> Calibration:
        """With the levels, allowances and held-out scores that go with its scales."""
        result = replace(self, levels={}, position_allowance=NO_ALLOWANCE)
        scores, original = result.score(held_out.values, held_out.sizes, finished=True), held_out.is_original
        if np.isfinite(scores.position).all():  # apart, or it would drown a slow logger's behaviour
            result.position_allowance = fit_allowance(scores.position, {"gap": _named(held_out.sizes)["gap"]}, original)
        categories = {BEHAVIOUR: scores.behaviour[original], POSITION: scores.position[original]}
        if all(np.isfinite(own).any() for own in categories.values()):
            # Only ever downwards: a category in which nothing is material must not be raised to the other's level.
            highs = {name: np.nanquantile(own, 1 - HIGH_SHARE) for name, own in categories.items()}
            result.levels = {name: round(max(float(high) - HIGH_NATS, 0), 4) for name, high in highs.items()}
        held_out = held_out.take(_fenced(self.statistics, held_out).is_kept)
        result.allowance, result.scores = result._fair(held_out.values, held_out, sizes)
        # A live trajectory does not know how long it will be.
        result.live_allowance, result.live_scores = result._fair(held_out.peaks, held_out, ("gap",))
        return result

    def _fair(self, values: np.ndarray, held_out: HeldOut, names: Sequence[str]) -> tuple[Allowance, np.ndarray]:
        """An allowance for these sizes, and the original trajectories' scores after it."""
        score = _pooled(self.score(values, held_out.sizes, finished=True).oddness)
        known, sizes = np.isfinite(score), _named(held_out.sizes)
        allowance = fit_allowance(
            score[known], {name: sizes[name][known] for name in names}, held_out.is_original[known]
        )
        after = np.where(known, score - allowance.of(sizes), np.nanmin(score, initial=0) - 100)
        return allowance, np.sort(after[held_out.is_original]).round(5)

    def to_dict(self) -> dict[str, Any]:
        stored = {
            own.name: getattr(self, own.name) for own in fields(self) if own.name not in ("statistics", "listed_from")
        }
        stored |= {name: stored[name].tolist() for name in ("scores", "live_scores")}
        stored |= {name: asdict(stored[name]) for name in _ALLOWANCES}
        stored["scales"] = {name: asdict(scale) for name, scale in self.scales.items()}
        return stored | {"strangers": self.strangers and self.strangers.to_dict()}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any], statistics: Sequence[Statistic]) -> Calibration:
        values: dict[str, Any] = dict(stored)
        values |= {name: np.array(stored[name], float) for name in ("scores", "live_scores")}
        values |= {name: Allowance(**stored[name]) for name in _ALLOWANCES}
        values["scales"] = {name: Scale(**scale) for name, scale in stored["scales"].items()}
        values["strangers"] = stored["strangers"] and cls.from_dict(stored["strangers"], statistics)
        return cls(statistics, **values)


def checked_rate(alert_rate: float) -> float:
    if not 0 < alert_rate < 1:
        raise InputError("alert_rate must lie between 0 and 1, such as 0.01")
    return alert_rate


def statistics_for(statistics: Sequence[Statistic], kinds: Kinds) -> list[Statistic]:
    """Those that find these kinds. A category stands for all of its kinds."""
    if kinds is None:
        return list(statistics)
    asked = {kind.strip() for text in ([kinds] if isinstance(kinds, str) else kinds) for kind in str(text).split(",")}
    known = {kind for own in statistics for kind in (*own.finding_kinds, own.category)}
    if not asked or asked - known:
        wrong = repr(min(asked - known)) if asked else "nothing"
        raise InputError(f"kinds names {wrong}, and this model finds {', '.join(sorted(known))}")
    return [own for own in statistics if asked & {*own.finding_kinds, own.category}]


def calibrate(statistics: Sequence[Statistic], held_out: HeldOut, alert_rate: float) -> Calibration:
    """Trajectories that are flagged outright, or taken for anomalies, set neither the scales nor the threshold."""
    decisive = [k for k, statistic in enumerate(statistics) if statistic.is_decisive]
    is_sound = np.isnan(held_out.values[:, decisive]).all(1)
    if (is_sound & held_out.is_original).any():
        held_out = held_out.take(is_sound)
    typical = held_out.values[_fenced(statistics, held_out).is_typical]
    scales = {own.name: own.scaling.fit(typical[:, k]) for k, own in enumerate(statistics)}
    return Calibration(statistics, scales, alert_rate, held_out=held_out.to_text()).ranked_among(
        held_out, (*Sizes._fields, "fixes")
    )


class _Fenced(NamedTuple):
    is_typical: np.ndarray  # may set the scales
    is_kept: np.ndarray  # may set the threshold


def _fenced(statistics: Sequence[Statistic], held_out: HeldOut) -> _Fenced:
    original = held_out.is_original
    fenced = _Fenced(original.copy(), np.ones(len(original), bool))
    for k in (k for k, statistic in enumerate(statistics) if statistic.is_fenced):
        fenced.is_typical[original], fenced.is_kept[original] = without_anomalies(held_out.values[original, k])
    return fenced


def _pooled(oddness: np.ndarray) -> np.ndarray:
    """The rarest decides, and several that are nearly as rare add a little."""
    pooled = np.logaddexp.reduce(oddness, axis=1, initial=-np.inf)
    return np.where(pooled > -np.inf, pooled, np.nan)


def _named(sizes: np.ndarray) -> dict[str, np.ndarray]:
    named = dict(zip(Sizes._fields, sizes.T, strict=True))
    return named | {"fixes": named["duration"] - named["gap"]}

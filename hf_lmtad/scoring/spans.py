"""Which of a trajectory's statistics are worth naming, and the odd stretches that they point to."""

from typing import Any, NamedTuple

import numpy as np

from hf_lmtad.corpus import Trajectories
from hf_lmtad.recipes.base import POSITION, Finding, Measured, Recipe
from hf_lmtad.scoring.results import whereabouts

_MOST_KINDS, _KIND_MARGIN_NATS = 3, 2.0  # a reason names the statistics this close to the strongest


class Case(NamedTuple):
    """How one trajectory was judged."""

    oddness: np.ndarray  # of each statistic; -inf for none
    p_value_alone: np.ndarray  # as if each were the whole score
    category: str
    p_value: float


def spans_of(recipe: Recipe, measured: Measured, trajectory: int, case: Case, rate: float) -> list[dict[str, Any]]:
    """Those of its category come first. The other category is named only if it would be flagged by itself."""
    spans: list[dict[str, Any]] = []
    named = 0
    for k in _strongest_first(recipe, case):
        statistic = recipe.statistics[k]
        if not spans or statistic.is_decisive:
            p_value = case.p_value
        elif statistic.category == case.category:
            if named >= _MOST_KINDS or case.oddness[k] < spans[0]["score"] - _KIND_MARGIN_NATS:
                continue
            p_value = case.p_value_alone[k]
        elif (p_value := case.p_value_alone[k]) > rate:
            continue
        rank = {"category": statistic.category, "score": float(case.oddness[k]), "p_value": float(p_value)}
        for finding in recipe.findings(measured, trajectory, statistic.name):
            span = _span(finding, measured.seen.points, trajectory, rank)
            if not any(_repeats(span, earlier) for earlier in spans):
                spans.append(span)
        named += bool(spans)
    return spans


def _strongest_first(recipe: Recipe, case: Case) -> list[int]:
    """Within each category, a decisive statistic leads."""
    statistics = recipe.statistics
    ranked = [k for k in np.argsort(-case.oddness).tolist() if case.oddness[k] > -np.inf]
    return sorted(ranked, key=lambda k: (statistics[k].category != case.category, not statistics[k].is_decisive))


def _span(finding: Finding, points: Trajectories, trajectory: int, rank: dict[str, Any]) -> dict[str, Any]:
    first_point, length = int(points.offsets[trajectory]), int(points.lengths[trajectory])
    start, last = (max(point - first_point, 0) for point in (finding.first, finding.last))
    span = {"start": start, "end": min(last + 1, length), "kind": finding.kind, "text": finding.text}
    return span | rank | whereabouts(points, finding.first, finding.last, finding.beyond_s)


def _repeats(span: dict[str, Any], earlier: dict[str, Any]) -> bool:
    """It has the same words, or is the same faulty fix."""
    same_place = span["start"] == earlier["start"] and span["category"] == earlier["category"]
    return same_place and (span["text"] == earlier["text"] or span["category"] == POSITION)

"""The first reading of a route, fix by fix, which judges its positions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from hf_lmtad.corpus import Trajectories
from hf_lmtad.model.network import Size
from hf_lmtad.model.passes import POINTS, Pass
from hf_lmtad.recipes import folds
from hf_lmtad.recipes.base import Finding, Measured, Observed, Recipe, Statistic, folded
from hf_lmtad.recipes.route.jumps import JUMP, Jumps, area_nats, count_pace
from hf_lmtad.recipes.route.stride_scales import fit_stride_scales
from hf_lmtad.recipes.statuses import Tally
from hf_lmtad.tokenization.fields import USUAL_GAP_CODE
from hf_lmtad.tokenization.scheme import CELL_LEVELS, Scheme, fit_routes, with_fields
from hf_lmtad.tokenization.steps import Steps, side_by_side
from hf_lmtad.words import Dialect, place, with_when_and_where


class RouteFixes(Recipe):
    """By itself, the recipe of a model whose scheme has no strides. Further training gives it some."""

    maps = ("lane", "road", "district", "region")
    names_expectations = False
    # A second layer predicts no better. At the tokens' rate the block drowns them, and a berth is never learnt.
    size = Size(layers=1, heads=2, width=64, learning_rate=2e-3, token_boost=3)

    statistics: Sequence[Statistic] = (JUMP,)

    @classmethod
    def fit_scheme(cls, points: Trajectories, scheme: Scheme, scales: Mapping[str, float]) -> Scheme:
        scheme = fit_routes(points, replace(scheme, predict=("move", *scheme.predict)), scales)
        if scheme.gap_range_s and "thin_s" not in scales:  # a faster logger is read at the quickest known rate
            scheme = replace(scheme, thin_s=scheme.thin_s or float(f"{0.9 * scheme.gap_range_s[0]:.2g}"))
        return cls.grow_scheme(points, with_fields(scheme, [], [*CELL_LEVELS, *(["gap"] if scheme.gap_s else [])]))

    @classmethod
    def grow_scheme(cls, points: Trajectories, scheme: Scheme) -> Scheme:
        return scheme if scheme.strides else replace(scheme, strides=fit_stride_scales(points))

    def count(self, points: Trajectories) -> dict[str, np.ndarray]:
        return super().count(points) | count_pace(points, self.steps(points), self.scheme)

    def steps(self, points: Trajectories, finished: bool = True) -> Steps:
        """None for its start or end: where a trip begins and stops says little about how it was driven."""
        return side_by_side(points, self.vocabulary, has_start=False, has_end=False)

    def heads(self) -> dict[str, list[np.ndarray]]:
        return {POINTS: self.vocabulary.predicted_ids()}

    def trimming_nats(self) -> np.ndarray:
        """A slow logger's every move is a long one, and must be learnt all the same."""
        nats = area_nats(self.vocabulary)
        for code, token in self.vocabulary.ids_by_value("gap").items():
            if int(code) >= USUAL_GAP_CODE + self.scheme.time_bins:  # twice the usual gap
                nats[token] = np.nan
        return nats

    @cached_property
    def _jumps(self) -> Jumps:
        return Jumps(self.vocabulary, self.traffic, Dialect(self.cut.mover))

    def measure(self, run: Pass, explain: bool = False) -> Measured:
        steps = run.unread(self.steps(run.points))
        seen = Observed(run.points, steps, run.surprisals(steps.inputs, steps.targets, steps.offsets, explain))
        jumps, tally = self._jumps.evidence(seen), Tally(run, seen, self)
        statistics = {JUMP.name: folded(run, JUMP.name, folds.TWO_PEAKS, jumps, steps.offsets)}
        limits = self._limits(tally, run.points)
        return Measured(seen, statistics, tally.perplexity, *limits, evidence={JUMP.name: jumps})

    def _limits(self, tally: Tally, points: Trajectories) -> tuple[np.ndarray, np.ndarray]:
        return tally.of_routes(any_rate=False, judged_anywhere=False)

    def findings(self, measured: Measured, i: int, statistic: str) -> list[Finding]:
        return [_placed(finding, measured.seen.points) for finding in self._bare_findings(measured, i, statistic)]

    def _bare_findings(self, measured: Measured, i: int, statistic: str) -> list[Finding]:
        return self._jumps.findings(measured.seen, measured.evidence[statistic], i)


def _placed(finding: Finding, points: Trajectories) -> Finding:
    """With its start, by the local clock, and its middle in its text."""
    first, middle = finding.first, (finding.first + finding.last) // 2
    local_s = points.time_s[first] + points.utc_offset_s[first]
    where = place(points.x[middle], points.y[middle], points.geographic)
    return finding._replace(text=with_when_and_where(finding.text, local_s, where))

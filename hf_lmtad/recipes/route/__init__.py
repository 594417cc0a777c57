"""Routes, read twice by one model: fix by fix for positions, and in strides for behaviour. See docs/routes.md."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property

import numpy as np

from hf_lmtad.corpus import Cut, Trajectories
from hf_lmtad.corpus.trajectories import ordinals
from hf_lmtad.model.network import Size
from hf_lmtad.model.passes import POINTS, STRIDES, Pass
from hf_lmtad.recipes import folds
from hf_lmtad.recipes.base import Counts, Finding, Lesson, Measured, Observed, Recipe, Sizes, folded
from hf_lmtad.recipes.hiding import with_fields_hidden
from hf_lmtad.recipes.route.behaviour import Walk
from hf_lmtad.recipes.route.believing import Fixes, believe
from hf_lmtad.recipes.route.endings import Endings
from hf_lmtad.recipes.route.jumps import IMPOSSIBLE, JUMP, Jumps, area_nats, count_pace
from hf_lmtad.recipes.route.movers import mover_tokens
from hf_lmtad.recipes.route.stride_reading import StrideReading
from hf_lmtad.recipes.route.stride_scales import fit_stride_scales
from hf_lmtad.recipes.route.stride_tokens import stride_tokens
from hf_lmtad.recipes.route.strides import LENGTHS, MIDDLE
from hf_lmtad.recipes.statuses import Tally
from hf_lmtad.tokenization.fields import USUAL_GAP_CODE
from hf_lmtad.tokenization.scheme import CELL_LEVELS, SLOWEST_THINNING, Scheme, fit_routes, with_fields
from hf_lmtad.tokenization.steps import Steps, side_by_side
from hf_lmtad.tokenization.vocabulary import Vocabulary
from hf_lmtad.words import Dialect, place

_THINNED_SHARE = 0.1  # of an epoch's trips are shown as a slower logger would have them
_STRIDE_SHARES = (0.6, 1, 1)  # of an epoch's trips are read at each length: more where strides are fewer
_THINNED_COPIES = 1500  # of held-out trips, at each slower rate


class Routes(Recipe):
    """A model without `scheme.strides` was trained on fixes alone, and judges only their positions."""

    maps = ("lane", "road", "district", "region")
    names_expectations = False
    # A second layer predicts no better. At the tokens' rate the block drowns them, and a berth is never learnt.
    size = Size(layers=1, heads=2, width=64, learning_rate=2e-3, token_boost=3)

    def __init__(self, vocabulary: Vocabulary, cut: Cut, counts: Counts) -> None:
        super().__init__(vocabulary, cut, counts)
        self.statistics, self._reading = [JUMP], None
        if scales := self.scheme.strides:
            self._reading = StrideReading(vocabulary, scales, cut, counts)
            self.statistics += [IMPOSSIBLE, *(own.statistic for own in self._reading.behaviours.values())]
            self.labels = ["mover_class"] if self._reading.tokens.movers.has_classes else []

    @classmethod
    def fit_scheme(cls, points: Trajectories, scheme: Scheme, scales: Mapping[str, float]) -> Scheme:
        scheme = fit_routes(points, replace(scheme, predict=("move", *scheme.predict)), scales)
        if scheme.gap_range_s and "thin_s" not in scales:  # a faster logger is read at the quickest known rate
            scheme = replace(scheme, thin_s=scheme.thin_s or float(f"{0.9 * scheme.gap_range_s[0]:.2g}"))
        return cls.grow_scheme(points, with_fields(scheme, [], [*CELL_LEVELS, *(["gap"] if scheme.gap_s else [])]))

    @classmethod
    def grow_scheme(cls, points: Trajectories, scheme: Scheme) -> Scheme:
        return scheme if scheme.strides else replace(scheme, strides=fit_stride_scales(points))

    @classmethod
    def more_tokens(cls, points: Trajectories, scheme: Scheme) -> list[str]:
        return stride_tokens(points, scheme) + mover_tokens(points)

    def count(self, points: Trajectories) -> dict[str, np.ndarray]:
        counts = super().count(points) | count_pace(points, self.steps(points), self.scheme)
        if self._reading and self._reading.scales.took_s:
            counts |= Endings(self.scheme, self.counts).count(points)
        return counts | (self._reading.count(points) if self._reading else {})

    def steps(self, points: Trajectories, finished: bool = True) -> Steps:
        """None for its start or end: where a trip begins and stops says little about how it was driven."""
        return side_by_side(points, self.vocabulary, has_start=False, has_end=False)

    def heads(self) -> dict[str, list[np.ndarray]]:
        heads = {POINTS: self.vocabulary.predicted_ids()}
        if reading := self._reading:
            heads[STRIDES] = [reading.tokens.ids(name) for name in reading.tokens.heads]
        return heads

    def ordered_heads(self) -> list[np.ndarray]:
        return self.heads()[STRIDES][1:]

    def trimming_nats(self) -> np.ndarray:
        """A slow logger's every move is a long one, and must be learnt all the same."""
        nats = area_nats(self.vocabulary)
        for code, token in self.vocabulary.ids_by_value("gap").items():
            if int(code) >= USUAL_GAP_CODE + self.scheme.time_bins:  # twice the usual gap
                nats[token] = np.nan
        return nats

    def lessons(self, points: Trajectories, rng: np.random.Generator | None) -> list[Lesson]:
        assert self._reading
        if not rng:
            return super().lessons(points, rng) + [self._reading.lesson(points, k, rng) for k in range(len(LENGTHS))]
        if self.scheme.gap_s:
            slower = np.rint(SLOWEST_THINNING ** rng.uniform(0.3, 1, len(points))).astype(int)
            points = self._slowed(points, np.where(rng.random(len(points)) < _THINNED_SHARE, slower, 1))
        lessons = [with_fields_hidden(self.steps(points), self.vocabulary, rng)]
        for length, share in enumerate(_STRIDE_SHARES):
            chosen = np.sort(rng.permutation(len(points))[: int(np.ceil(share * len(points)))])
            lessons.append(self._reading.lesson(points.take(chosen), length, rng))
        return lessons

    def variants(self, points: Trajectories) -> list[Trajectories]:
        if not (self._reading and self.scheme.gap_s):
            return []
        some = points.take(np.arange(0, len(points), len(points) // _THINNED_COPIES + 1))
        return [self._slowed(some, np.full(len(some), every)) for every in (2, 4, SLOWEST_THINNING)]

    def _slowed(self, points: Trajectories, every: np.ndarray) -> Trajectories:
        """Each trajectory with only one in this many of its fixes."""
        return points.where(ordinals(points.lengths) % every[points.owner] == 0)

    @cached_property
    def _jumps(self) -> Jumps:
        return Jumps(self.vocabulary, self.traffic, Dialect(self.cut.mover))

    def measure(self, run: Pass, explain: bool = False) -> Measured:
        steps, reading = run.unread(self.steps(run.points)), self._reading
        seen = Observed(run.points, steps, run.surprisals(steps.inputs, steps.targets, steps.offsets, explain))
        jumps, tally = self._jumps.evidence(seen), Tally(run, seen, self)
        statistics = {JUMP.name: folded(run, JUMP.name, folds.TWO_PEAKS, jumps, steps.offsets)}
        # A mover with a range of its own is worth a score however far from it.
        judged_anywhere = reading.has_own_range(run.points) if reading else False
        status, is_scored = tally.of_routes(any_rate=bool(reading), judged_anywhere=judged_anywhere)
        measured = Measured(seen, statistics, tally.perplexity, status, is_scored, evidence={JUMP.name: jumps})
        if reading:
            self._add_strides(measured, run, reading)
        return measured

    def _add_strides(self, measured: Measured, run: Pass, reading: StrideReading) -> None:
        fixes = believe(run, reading.scales)
        excess = np.where(np.isnan(fixes.gap_s), np.nan, fixes.excess)  # without times, nothing is impossible
        measured.statistics[IMPOSSIBLE.name] = folded(run, IMPOSSIBLE.name, folds.HIGHEST, excess, run.points.offsets)
        walks = reading.walks(run, fixes)
        statistics, evidence = reading.measure(run, walks)
        measured.statistics |= statistics
        measured.evidence |= evidence | {IMPOSSIBLE.name: excess, "walks": walks}
        measured.sizes = self._sizes(run, fixes, walks[MIDDLE])

    def _sizes(self, run: Pass, fixes: Fixes, walk: Walk) -> Sizes:
        log_gaps = np.log(np.where(fixes.gap_s > 0, fixes.gap_s, np.nan))
        gap = folded(run, "gap", folds.MEAN, log_gaps, run.points.offsets).value
        length_m = np.where(walk.rows["is_unseen"], 0, walk.length_m)
        distance_m = folded(run, "distance", folds.SUM, length_m, walk.strides.offsets, last_is_open=True).value
        duration = np.log(np.maximum(run.n_points - 1, 1)) + np.nan_to_num(gap)  # which a silence does not lengthen
        return Sizes(duration, np.log(distance_m + walk.radius_m), gap)

    def findings(self, measured: Measured, i: int, statistic: str) -> list[Finding]:
        seen, evidence = measured.seen, measured.evidence[statistic]
        if statistic == JUMP.name:
            found = self._jumps.findings(seen, evidence, i)
        elif statistic == IMPOSSIBLE.name:
            found = self._jumps.impossible(seen.points, evidence, i)
        else:
            assert self._reading
            found = self._reading.findings(measured.evidence["walks"], evidence, i, statistic)
        return [finding._replace(text=f"{finding.text} ({_when_and_where(seen.points, finding)})") for finding in found]


def _when_and_where(points: Trajectories, finding: Finding) -> str:
    """By the local clock."""
    middle, local_s = (
        (finding.first + finding.last) // 2,
        points.time_s[finding.first] + points.utc_offset_s[finding.first],
    )
    where = place(points.x[middle], points.y[middle], points.geographic)
    if not 0 < local_s < 2e11:
        return where
    start = datetime.fromtimestamp(local_s, UTC)
    return f"{start:%H:%M} on {start.day} {start:%b %Y}, {where}"

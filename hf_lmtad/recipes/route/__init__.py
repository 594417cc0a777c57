"""Routes, read twice by one model: fix by fix for positions, and in strides for behaviour. See docs/routes.md."""

import numpy as np

from hf_lmtad.corpus import Cut, Trajectories
from hf_lmtad.corpus.trajectories import ordinals
from hf_lmtad.model.passes import STRIDES, Pass
from hf_lmtad.recipes import folds
from hf_lmtad.recipes.base import Counts, Finding, Lesson, Measured, Sizes, folded
from hf_lmtad.recipes.hiding import with_fields_hidden
from hf_lmtad.recipes.route.behaviour import Walk
from hf_lmtad.recipes.route.believing import Fixes, believe
from hf_lmtad.recipes.route.endings import Endings
from hf_lmtad.recipes.route.fix_reading import RouteFixes
from hf_lmtad.recipes.route.jumps import IMPOSSIBLE, JUMP
from hf_lmtad.recipes.route.movers import mover_tokens
from hf_lmtad.recipes.route.stride_reading import StrideReading
from hf_lmtad.recipes.route.stride_tokens import stride_tokens
from hf_lmtad.recipes.route.strides import LENGTHS, MIDDLE
from hf_lmtad.recipes.statuses import Tally
from hf_lmtad.tokenization.scheme import SLOWEST_THINNING, Scheme
from hf_lmtad.tokenization.vocabulary import Vocabulary

MEAN_GAP = "gap"  # the name under which a monitor remembers it
_THINNED_SHARE = 0.1  # of an epoch's trips are shown as a slower logger would have them
_STRIDE_SHARES = (0.6, 1, 1)  # of an epoch's trips are read at each length: more where strides are fewer
_THINNED_COPIES = 1500  # of held-out trips, at each slower rate


class Routes(RouteFixes):
    episodes_of = "trips"

    def __init__(self, vocabulary: Vocabulary, cut: Cut, counts: Counts) -> None:
        super().__init__(vocabulary, cut, counts)
        self._reading = StrideReading(vocabulary, self.scheme.stride_scales, cut, counts)
        self.statistics = [JUMP, IMPOSSIBLE, *(own.statistic for own in self._reading.behaviours.values())]
        self.labels = ["mover_class"] if self._reading.tokens.movers.has_classes else []

    @classmethod
    def more_tokens(cls, points: Trajectories, scheme: Scheme) -> list[str]:
        return stride_tokens(points, scheme) + mover_tokens(points)

    def count(self, points: Trajectories) -> dict[str, np.ndarray]:
        endings = Endings(self.scheme, self.counts).count(points) if self._reading.scales.took_s else {}
        return super().count(points) | endings | self._reading.count(points)

    def heads(self) -> dict[str, list[np.ndarray]]:
        tokens = self._reading.tokens
        return super().heads() | {STRIDES: [tokens.ids(name) for name in tokens.heads]}

    def ordered_heads(self) -> list[np.ndarray]:
        return self.heads()[STRIDES][1:]

    def lessons(self, points: Trajectories, rng: np.random.Generator | None) -> list[Lesson]:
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
        if not self.scheme.gap_s:
            return []
        some = points.take(np.arange(0, len(points), len(points) // _THINNED_COPIES + 1))
        return [self._slowed(some, np.full(len(some), every)) for every in (2, 4, SLOWEST_THINNING)]

    def _slowed(self, points: Trajectories, every: np.ndarray) -> Trajectories:
        """Each trajectory with only one in this many of its fixes."""
        return points.where(ordinals(points.lengths) % every[points.owner] == 0)

    def _limits(self, tally: Tally, points: Trajectories) -> tuple[np.ndarray, np.ndarray]:
        """A mover with a range of its own is worth a score however far from it."""
        return tally.of_routes(any_rate=True, judged_anywhere=self._reading.has_own_range(points))

    def measure(self, run: Pass, explain: bool = False) -> Measured:
        measured, reading = super().measure(run, explain), self._reading
        fixes = believe(run, reading.scales)
        excess = np.where(np.isnan(fixes.gap_s), np.nan, fixes.excess)  # without times, nothing is impossible
        measured.statistics[IMPOSSIBLE.name] = folded(run, IMPOSSIBLE.name, folds.HIGHEST, excess, run.points.offsets)
        walks = reading.walks(run, fixes)
        statistics, evidence = reading.measure(run, walks)
        measured.statistics |= statistics
        measured.evidence |= evidence | {IMPOSSIBLE.name: excess, "walks": walks}
        measured.sizes = self._sizes(run, fixes, walks[MIDDLE])
        return measured

    def _sizes(self, run: Pass, fixes: Fixes, walk: Walk) -> Sizes:
        log_gaps = np.log(np.where(fixes.gap_s > 0, fixes.gap_s, np.nan))
        gap = folded(run, MEAN_GAP, folds.MEAN, log_gaps, run.points.offsets).value
        length_m = np.where(walk.rows["is_unseen"], 0, walk.length_m)
        distance_m = folded(run, "distance", folds.SUM, length_m, walk.strides.offsets, last_is_open=True).value
        duration = np.log(np.maximum(run.n_points - 1, 1)) + np.nan_to_num(gap)  # which a silence does not lengthen
        return Sizes(duration, np.log(distance_m + walk.radius_m), gap)

    def _bare_findings(self, measured: Measured, i: int, statistic: str) -> list[Finding]:
        if statistic == JUMP.name:
            return super()._bare_findings(measured, i, statistic)
        if statistic == IMPOSSIBLE.name:
            return self._jumps.impossible(measured.seen.points, measured.evidence[statistic], i)
        return self._reading.findings(measured.evidence["walks"], measured.evidence[statistic], i, statistic)

"""The second reading of a route, in strides: its lessons for training, its counts, and its statistics."""

import numpy as np

from hf_lmtad.corpus import Cut, Trajectories
from hf_lmtad.corpus.trajectories import offsets_of
from hf_lmtad.model.passes import STRIDES, Pass, Whole
from hf_lmtad.recipes import folds
from hf_lmtad.recipes.base import BEHAVIOUR, EPISODE, POSITION, Counts, Finding, Lesson, folded
from hf_lmtad.recipes.route import course, odd_numbers, pace
from hf_lmtad.recipes.route.behaviour import Behaviour, Walk
from hf_lmtad.recipes.route.believing import Fixes, believe
from hf_lmtad.recipes.route.ground import Ground
from hf_lmtad.recipes.route.jumps import JUMP
from hf_lmtad.recipes.route.stride_tokens import HEADINGS, StrideTokens, forecasts_of, quantities
from hf_lmtad.recipes.route.strides import CARRIED, LENGTHS, SHORT, Strides, walk
from hf_lmtad.tokenization.scheme import StrideScales
from hf_lmtad.tokenization.vocabulary import Vocabulary
from hf_lmtad.words import Dialect

_RADIUS_DOUBLINGS = 0.3  # training varies a stride's radius by up to this, so that each epoch's strides are new


def open_chances(length: int) -> str:
    """The name under which a monitor remembers what the model said of the strides that are still going on."""
    return f"open chances {length}"


def behaviours_of(scales: StrideScales, cut: Cut) -> list[Behaviour]:
    """Every kind of behaviour that this data can show."""
    found: list[Behaviour] = [course.RareRoute(), course.TurnBack(), course.Circling(), course.WrongWay()]
    found += [course.LongWay(), course.OutOfRange()]
    if scales.took_s:
        found += [pace.LongStop(), pace.Slow(), pace.Fast(), pace.Silence()]
    taken = {BEHAVIOUR, POSITION, EPISODE, *JUMP.kinds, *(own.statistic.name for own in found)}
    for k, number in enumerate(scales.numbers):
        unit = cut.altitude_unit if number.name == "altitude" else None
        found += [odd_numbers.OddValue(number.name, k, unit, taken), odd_numbers.OddChange(number.name, k, unit, taken)]
    return found


class StrideReading:
    def __init__(self, vocabulary: Vocabulary, scales: StrideScales, cut: Cut, counts: Counts) -> None:
        self._scheme, self.scales, self._say = vocabulary.scheme, scales, Dialect(cut.mover)
        self.tokens, self.ground = StrideTokens(vocabulary), Ground(vocabulary.scheme, counts)
        self.behaviours = {own.statistic.name: own for own in behaviours_of(scales, cut)}

    def count(self, points: Trajectories) -> dict[str, np.ndarray]:
        run, movers = Whole(points), self.tokens.movers
        own, classes = movers.own(points), movers.classes(points)
        keys = [np.where(own == movers.newcomer, -1, own), np.where(classes == movers.no_class, -1, classes)]
        return self.ground.count(points, walk(run, believe(run, self.scales), self.scales, SHORT), keys)

    def lesson(self, points: Trajectories, length: int, rng: np.random.Generator | None) -> Lesson:
        run = Whole(points)
        stretch = 2 ** rng.uniform(-_RADIUS_DOUBLINGS, _RADIUS_DOUBLINGS, len(points)) if rng else np.ones(len(points))
        strides = walk(run, believe(run, self.scales), self.scales, length, stretch)
        values = quantities(strides, self.scales)
        if "took" in values:
            values["took"] /= stretch[strides.owner]
        codes = self.tokens.codes(strides, length, values)
        inputs = self.tokens.inputs(points, strides, length, codes)
        if rng:
            self.tokens.hide(inputs, strides.owner, rng)
        return Lesson(STRIDES, inputs, self.tokens.targets(strides, codes), strides.offsets)

    def has_own_range(self, points: Trajectories) -> np.ndarray:
        return self.ground.ranges.has(self.tokens.movers.own(points))

    def walks(self, run: Pass, fixes: Fixes) -> list[Walk]:
        """One for each length of stride."""
        points, lengths = run.points, range(len(LENGTHS))
        strides = [walk(run, fixes, self.scales, length) for length in lengths]
        values = [quantities(own, self.scales) for own in strides]
        codes = [self.tokens.codes(strides[k], k, values[k]) for k in lengths]
        chances = self._chances(run, strides, [self.tokens.inputs(points, strides[k], k, codes[k]) for k in lengths])
        has_own_range = self.has_own_range(points)
        key = np.where(has_own_range, self.tokens.movers.own(points), self.tokens.movers.classes(points))
        walks = []
        for k in lengths:
            walks.append(
                Walk(
                    points=points,
                    strides=strides[k],
                    radius_m=self.scales.extent_m * LENGTHS[k],
                    heading=codes[k]["heading"],
                    heading_chances=chances[k][:, :HEADINGS],
                    values=values[k],
                    forecasts=forecasts_of(chances[k], self._scheme, k),
                    range_key=key,
                    has_own_range=has_own_range,
                    scales=self.scales,
                    ground=self.ground,
                    say=self._say,
                )
            )
        return walks

    def _chances(self, run: Pass, strides: list[Strides], inputs: list[np.ndarray]) -> list[np.ndarray]:
        """The model predicts a stride once, as it begins. What it said of an open one is kept for the next pass."""
        is_new = [own.rows["start"] != CARRIED for own in strides]
        counts = [
            np.bincount(own.owner[new], minlength=len(run.points)) for own, new in zip(strides, is_new, strict=True)
        ]
        predicted = run.probabilities(STRIDES, np.concatenate(inputs), offsets_of(np.concatenate(counts)))
        found = []
        for k, fresh in enumerate(np.split(predicted, np.cumsum([len(own) for own in inputs[:-1]]))):
            kept, chances = run.memory(open_chances(k), predicted.shape[1:], np.float32), fresh
            if not is_new[k].all():
                chances = kept[strides[k].owner]
                chances[is_new[k]] = fresh
            is_open = strides[k].rows["is_open"]
            kept[strides[k].owner[is_open]] = chances[is_open]
            found.append(chances)
        return found

    def measure(self, run: Pass, walks: list[Walk]) -> tuple[dict[str, folds.Folded], dict[str, list[np.ndarray]]]:
        """Each behaviour's statistic, and its evidence at each of its lengths."""
        statistics, evidence = {}, {}
        for name, behaviour in self.behaviours.items():
            if behaviour.needs_the_end and not run.finished:
                continue
            evidence[name] = [behaviour.evidence(walks[k]) for k in behaviour.lengths]
            by_length = [
                folded(run, f"{name} {k}", behaviour.fold, own, walks[k].strides.offsets, last_is_open=True)
                for k, own in zip(behaviour.lengths, evidence[name], strict=True)
            ]
            value, peak = np.fmax.reduce(by_length)
            statistics[name] = folds.Folded(value, np.full_like(peak, np.nan) if behaviour.needs_the_end else peak)
        return statistics, evidence

    def findings(self, walks: list[Walk], evidence: list[np.ndarray], i: int, name: str) -> list[Finding]:
        behaviour, candidates = self.behaviours[name], []
        for k, own in zip(behaviour.lengths, evidence, strict=True):
            first, end = walks[k].strides.offsets[i : i + 2].tolist()
            candidates.append((folds.value_of(behaviour.fold, own[first:end]), -k, first, own[first:end]))
        _, k, first, own = max(candidates, key=lambda candidate: candidate[:2])
        if behaviour.fold != folds.HIGHEST and not (own > 0).any():
            return []
        start, stop = behaviour.stretch(own)
        strides, chosen = slice(first + start, first + stop), walks[-k]
        kind, text = behaviour.statistic.finding_kinds[0], behaviour.words(chosen, strides)
        return [Finding(*behaviour.points(chosen, strides), kind, text, behaviour.beyond_s(chosen, strides))]

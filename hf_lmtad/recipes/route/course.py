"""Behaviour in space: rare routes, turning back, circling, the long way, the wrong way and leaving one's range."""

from dataclasses import replace

import numpy as np

from hf_lmtad.recipes import folds
from hf_lmtad.recipes.base import Statistic
from hf_lmtad.recipes.route.behaviour import MANY_STRIDES, Behaviour, Walk
from hf_lmtad.recipes.route.stride_tokens import HEADINGS
from hf_lmtad.recipes.route.strides import LENGTHS, LONG, MIDDLE, SHORT, wound
from hf_lmtad.recipes.scales import Tail
from hf_lmtad.tokenization.geometry import offset_m
from hf_lmtad.words import compass, duration

_USUAL_NATS = 1  # what a stride must exceed to add to a stretch
_CIRCLING_FROM = 4 * np.pi / 3  # radians turned to one side: clearly more than turning back
_A_STREAM = 3  # movers; a way that so many take may be rare, but is not wrong
_MOST_STREAM_NATS = 2  # for one long stride against the stream, which is the least that matters


def _covered(walk: Walk, strides: slice) -> str:
    return walk.say.distance(walk.length_m[strides].sum())


class RareRoute(Behaviour):
    """Headings that the model does not expect, and ground that few trips cover. Either leads to the other."""

    statistic = Statistic("rare_route", MANY_STRIDES)
    lengths = (MIDDLE, LONG)

    def evidence(self, walk: Walk) -> np.ndarray:
        """Both parts are 0 at a usual stride. A running sum finds a shift soonest if half of it is taken off."""
        return walk.excess_heading_nats + walk.ground.strangeness(walk.rows) - _USUAL_NATS / 2

    def words(self, walk: Walk, strides: slice) -> str:
        others = int(np.median(walk.ground.visitors(walk.rows[strides])[0]))
        against = np.nansum(walk.length_m[strides] * (walk.heading_nats[strides] > np.log(20)))
        text = f"a rare route: {_covered(walk, strides)} where {others:,} of {walk.ground.trips:,} known trips go"
        return text + (f", {walk.say.distance(against)} of it on headings that under 1 in 20 take" if against else "")


class TurnBack(Behaviour):
    statistic = Statistic("turn_back", Tail(material=3, least_unit=0.4, most_unit=1))
    lengths = (LONG,)
    fold = folds.TWO_HIGHEST  # who turns back mostly turns again

    def evidence(self, walk: Walk) -> np.ndarray:
        return walk.heading_nats * (np.abs(walk.turn) > 2 * np.pi / 3)

    def words(self, walk: Walk, strides: slice) -> str:
        stride, usual = walk.rows[strides.start], walk.heading_chances[strides.start].argmax()
        taken = np.arctan2(stride["east_m"], stride["north_m"])
        odds = min(np.exp(np.nan_to_num(walk.heading_nats[strides.start])), 1000)
        return (
            f"turned back from {compass(stride['last_bearing'] / (2 * np.pi))} to {compass(taken / (2 * np.pi))},"
            f" which at most 1 in {int(odds):,} do there; most go {compass(usual / HEADINGS)}"
        )


class Circling(Behaviour):
    statistic = Statistic("circling", MANY_STRIDES)
    lengths = (MIDDLE,)

    def evidence(self, walk: Walk) -> np.ndarray:
        has_wound = np.abs(wound(walk.rows["winding"], walk.turn)) > _CIRCLING_FROM
        return walk.heading_nats * (has_wound & (np.abs(walk.turn) > 2 * np.pi / HEADINGS)) - _USUAL_NATS

    def _from_first_turn(self, walk: Walk, strides: slice) -> slice:
        """Evidence comes only once the mover has wound, which began some strides earlier."""
        start = strides.start
        while walk.turn[start] * walk.turn[strides.start] > 0:  # a trip's first stride has no turn
            start -= 1
        return slice(start, strides.stop)

    def points(self, walk: Walk, strides: slice) -> tuple[int, int]:
        return super().points(walk, self._from_first_turn(walk, strides))

    def words(self, walk: Walk, strides: slice) -> str:
        strides = self._from_first_turn(walk, strides)
        rows, degrees = walk.rows[strides], np.degrees(np.nansum(np.abs(walk.turn[strides][1:])))
        gained_m = np.hypot(rows["east_m"].sum(), rows["north_m"].sum())
        took_s = rows["end_time_s"][-1] - rows["time_s"][0]
        return (
            f"circling: {_covered(walk, strides)}{f' in {duration(took_s)}' if took_s > 0 else ''} to gain"
            f" {walk.say.distance(gained_m)}, turning through {degrees:,.0f}° where {walk.say.others} seldom do"
        )


class WrongWay(Behaviour):
    statistic = Statistic("wrong_way", replace(MANY_STRIDES, material=_MOST_STREAM_NATS, knee=_MOST_STREAM_NATS))
    lengths = (SHORT,)

    def evidence(self, walk: Walk) -> np.ndarray:
        has_heading = ~walk.rows["is_open"] & ~walk.rows["is_unseen"]
        nats = walk.ground.against_the_stream(walk.rows).clip(-_MOST_STREAM_NATS, _MOST_STREAM_NATS)
        share = np.minimum(walk.length_m / (walk.scales.extent_m * LENGTHS[LONG]), 1)
        return np.where(has_heading, nats * share, np.nan)

    def words(self, walk: Walk, strides: slice) -> str:
        along, against = (counts.mean() for counts in walk.ground.streams(walk.rows[strides]))
        what = "against the main stream" if along >= _A_STREAM else "the wrong way"
        return (
            f"{what}: {_covered(walk, strides)} where about {against:,.0f} known movers go the other way"
            f" and {along:,.0f} this way"
        )


class LongWay(Behaviour):
    """The distance gone away from where the trip ends, in usual extents. A round trip is no long way."""

    statistic = Statistic("long_way", Tail(material=0.25, least_unit=0.1, most_unit=0.35, knee=0.25))
    lengths = (MIDDLE,)
    fold = folds.SUM
    needs_the_end = True

    def evidence(self, walk: Walk) -> np.ndarray:
        rows, owner = walk.rows, walk.strides.owner
        last = walk.strides.offsets[1:][owner] - 1
        goal = rows["end_x"][last], rows["end_y"][last], walk.points.geographic
        before_m, after_m = (np.hypot(*offset_m(rows[x], rows[y], *goal)) for x, y in (("x", "y"), ("end_x", "end_y")))
        away_m = np.where(rows["is_unseen"], 0, np.maximum(after_m - before_m, 0))
        direct_m, total_m = before_m[walk.strides.offsets[owner]], np.bincount(owner, away_m)[owner]
        return away_m * np.minimum(1, direct_m / 2 / np.maximum(total_m, 1e-9)) / walk.scales.extent_m

    def stretch(self, evidence: np.ndarray) -> tuple[int, int]:
        return 0, len(evidence)

    def words(self, walk: Walk, strides: slice) -> str:
        first, last = walk.rows[strides.start], walk.rows[strides.stop - 1]
        direct_m = np.hypot(*offset_m(first["x"], first["y"], last["end_x"], last["end_y"], walk.points.geographic))
        return f"a long way round: {_covered(walk, strides)} to end {walk.say.distance(direct_m)} from the start"


class OutOfRange(Behaviour):
    """The log of the distance from a mover's own range, or its class's. It matters from one usual extent on."""

    statistic = Statistic("out_of_range", Tail(material=float(np.log(2)), least_unit=0.15, most_unit=0.5))
    lengths = (LONG,)
    fold = folds.MEAN

    def evidence(self, walk: Walk) -> np.ndarray:
        distance_m = walk.ground.from_range_m(walk.rows, walk.range_key[walk.strides.owner])
        return np.where(walk.rows["is_unseen"], np.nan, np.log1p(distance_m / walk.scales.extent_m))

    def stretch(self, evidence: np.ndarray) -> tuple[int, int]:
        return folds.strongest_stretch(evidence - np.nanmax(evidence) / 2)

    def words(self, walk: Walk, strides: slice) -> str:
        rows = walk.rows[strides]
        trip = walk.points.owner[rows["start"][0]]
        distance_m = walk.ground.from_range_m(rows, np.full(len(rows), walk.range_key[trip])).max()
        whose = "its usual range" if walk.has_own_range[trip] else "the usual range of its class"
        return f"up to {walk.say.distance(distance_m)} outside {whose}"

"""Can these fixes be believed? The model's surprisal at each move, weighed by how far off the known roads it leads."""

import numpy as np

from hf_lmtad.corpus import Trajectories
from hf_lmtad.recipes.base import POSITION, Finding, Observed, Statistic
from hf_lmtad.recipes.scales import HIGH_NATS, Scale, Tail
from hf_lmtad.tokenization.geometry import MOVES, displacements_m, move_areas
from hf_lmtad.tokenization.scheme import Scheme
from hf_lmtad.tokenization.steps import Steps
from hf_lmtad.tokenization.traffic import SIDES, Traffic
from hf_lmtad.tokenization.vocabulary import Vocabulary
from hf_lmtad.words import Dialect, compass, duration

JUMP = Statistic("jump", Tail(0, least_unit=0.3, most_unit=1), ("jump", "off_road"), POSITION, is_fenced=True)
# It is flagged whatever its score, and `JUMP` ranks it. Its own oddness only keeps that from being low.
IMPOSSIBLE = Statistic("impossible", Scale(unit=3, offset=HIGH_NATS), ("jump",), POSITION, is_decisive=True)

_OFF_ROAD_NATS = 2.0  # from here on, a reason says so
# A logger that loses a few fixes makes a long move along known roads. That is common, though the model is sure that it
# is not, so a move's surprisal is capped: at this many nats on a road, and at more for each nat off it.
_MOST_NATS_ON_ROAD, _MORE_PER_OFF_ROAD = 14, 4
_WILD_PACE, _WILD_WEIGHT = 5, 10  # times the pace that few moves pass; nats for each e-fold beyond
_CRAWL = 2  # move units, which is half a usual move
_MOST_AREA_NATS = 2.5  # or a lost fix, with its one long move, would outrank everything
_MOST_NAMED, _NAMED_SHARE = 3, 0.75  # moves in one trajectory's findings; of the oddest one's evidence


def area_nats(vocabulary: Vocabulary) -> np.ndarray:
    """For each token, what turns a move's surprisal into that of a density: far moves have large bins."""
    nats = np.zeros(len(vocabulary.tokens), np.float32)
    nats[vocabulary.columns["move"].ids[:MOVES]] = np.log(move_areas()).clip(0, _MOST_AREA_NATS)
    return nats


def _paces_m(points: Trajectories, steps: Steps, scheme: Scheme) -> np.ndarray:
    """Each move's length for one usual gap."""
    gaps = (points.time_s[steps.point] - points.time_s[steps.before]) / (scheme.gap_s or np.nan)
    return np.hypot(*displacements_m(points, steps.before, steps.point)) / np.fmax(gaps, 1)


def count_pace(points: Trajectories, steps: Steps, scheme: Scheme) -> dict[str, np.ndarray]:
    return {"high_pace_m": np.maximum(np.quantile(_paces_m(points, steps, scheme), [0.998]), 4 * scheme.move_m)}


class Jumps:
    def __init__(self, vocabulary: Vocabulary, traffic: Traffic, say: Dialect) -> None:
        self._scheme, self._traffic, self._say = vocabulary.scheme, traffic, say
        self._area_nats, self._high_pace_m = area_nats(vocabulary), float(traffic.arrays["high_pace_m"][0])

    def evidence(self, seen: Observed) -> np.ndarray:
        """For each step."""
        start, end = seen.steps.before, seen.steps.point
        off_road, busy = self._surroundings(seen.points.x, seen.points.y)
        nats = np.nansum(seen.predictions.surprisal, 1) + self._area_nats[seen.steps.targets[:, 0]]
        most = _MOST_NATS_ON_ROAD + _MORE_PER_OFF_ROAD * np.maximum(off_road[start], off_road[end])
        pace_m = _paces_m(seen.points, seen.steps, self._scheme)
        wild = np.log(np.maximum(pace_m / (_WILD_PACE * self._high_pace_m), 1))
        evidence = -np.logaddexp(-nats, -most) + 0.6 * off_road[end] + busy[end] + _WILD_WEIGHT * wild
        # Halting or crawling may be a surprise, but it is behaviour and no reason to doubt a fix.
        return np.where(pace_m > _CRAWL * self._scheme.move_m, evidence, 0)

    def _surroundings(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How much emptier a spot is than its district; and a bonus where the model has seen enough to be sure."""
        district = self._traffic.visitors("district", x, y).astype(np.float32)
        off_road = np.zeros(len(x), np.float32)
        for name, prior in (("road", 0.3), ("lane", 0.1)):
            usual = district * (SIDES[name] / SIDES["district"]) ** 2
            visitors = self._traffic.visitors(name, x, y).astype(np.float32)
            off_road += np.maximum(np.log((usual + prior) / (visitors + prior)), 0)
        return 0.6 * off_road, 0.4 * np.log1p(district)

    def findings(self, seen: Observed, evidence: np.ndarray, i: int) -> list[Finding]:
        """The few oddest moves, each named for what stands out about it."""
        own = np.arange(*seen.steps.offsets[i : i + 2])
        oddest = own[np.argsort(-evidence[own])[:_MOST_NAMED]]
        oddest = oddest[evidence[oddest] >= min(_NAMED_SHARE * evidence[oddest[0]], evidence[oddest[0]])]
        points, before, point = seen.points, seen.steps.before[oddest], seen.steps.point[oddest]
        off_road = self._surroundings(points.x[point], points.y[point])[0] >= _OFF_ROAD_NATS
        return [self._named(points, *move) for move in zip(before.tolist(), point.tolist(), off_road, strict=True)]

    def _named(self, points: Trajectories, before: int, point: int, is_off_road: bool) -> Finding:
        move, length_m, gap_s = self._move(points, before, point)
        if is_off_road:
            kind, text = "off_road", f"off the known {self._say.ways}: {move}, to where others do not go"
        elif gap_s > 0 and length_m / gap_s > self._high_pace_m / (self._scheme.gap_s or np.nan):
            kind, text = "too_fast", f"too fast: {move}, at {self._say.speed(length_m / gap_s)}"
        else:
            kind, text = "jump", f"a jump: {move}, which is unusual from there"
        return Finding(point, point, kind, text)

    def impossible(self, points: Trajectories, excess: np.ndarray, i: int) -> list[Finding]:
        """The first fix that lies beyond reach, and how many do."""
        first, end = points.offsets[i : i + 2].tolist()
        beyond = first + np.flatnonzero(excess[first:end] > 0)
        move, length_m, gap_s = self._move(points, beyond[0] - 1, beyond[0])
        text = f"an impossible fix: {move}, at {self._say.speed(length_m / gap_s)}"
        more = f", and {len(beyond) - 1} more" if len(beyond) > 1 else ""
        return [Finding(int(beyond[0]), int(beyond[0]), "jump", text + more)]

    def _move(self, points: Trajectories, before: int, point: int) -> tuple[str, float, float]:
        """Its words, its length in metres and its time in seconds."""
        (east,), (north,) = displacements_m(points, np.array([before]), np.array([point]))
        length_m, gap_s = float(np.hypot(east, north)), float(points.time_s[point] - points.time_s[before])
        text = f"{self._say.distance(length_m)} {compass(np.arctan2(east, north) / (2 * np.pi))}"
        return text + (f" in {duration(gap_s)}" if gap_s > 0 else ""), length_m, gap_s

"""The ways in which a route can be odd. docs/routes.md gives the reasoning."""

import numpy as np

from hf_lmtad.scoring.rules import Channel, Finding, Observed
from hf_lmtad.scoring.statistics import BURST, PEAKS, SUM, TOP, strongest_stretch
from hf_lmtad.tokenization.geometry import MISSING, displacements_m
from hf_lmtad.tokenization.tokenizer import TrajectoryTokenizer
from hf_lmtad.tokenization.traffic import HEADINGS, SIDES, heading_codes, roundaboutness, usual_gaps
from hf_lmtad.words import compass, metres, span_of_time, speed

_OFF_ROAD_NATS = 2.0  # from here on, a reason says so
_RARE_POINTS = 10
_TWO_WAY_RATIO = 2  # or a long voyage with the thinner of two streams would add up to a finding
_MOST_NATS_ON_ROAD, _MORE_PER_OFF_ROAD = 14, 4  # lost fixes make any move along known roads about this likely
_IMPOSSIBLE_PACE, _IMPOSSIBLE_WEIGHT = 5, 10  # times the pace that few moves pass; nats for each e-fold beyond


class RouteRules:
    channels: tuple[Channel, ...] = (
        Channel("jump", PEAKS, k=2, weight=3, head_start=3, fenced=True),
        Channel("wrong_way", SUM, least_spread=4, weight=4, head_start=-0.5),
        Channel("rare_route", TOP, k=_RARE_POINTS, least_spread=1.4, weight=8, head_start=11, reach=0.75),
        Channel("long_stop", BURST, least_spread=4, weight=2, head_start=-2, reach=2),
        Channel("silence", TOP, least_spread=0.8, weight=2, head_start=-1, reach=4),
        Channel("long_way", None, least_spread=0.3, weight=3, head_start=4.5, reach=0.4),
    )

    def __init__(self, tokenizer: TrajectoryTokenizer) -> None:
        self._scheme, self._traffic = tokenizer.scheme, tokenizer.traffic
        self._area_nats = tokenizer.vocabulary.area_nats()
        self._trips = int(self._traffic.arrays["trajectories"][0])
        self._high_pace_m = float(self._traffic.arrays["high_pace_m"][0])
        visitors = self._traffic.arrays["street.counts"]
        # Where trips keep to a few routes, leaving them says more than where they go everywhere.
        self._usual_rarity = max(float(np.average(self._rarity(visitors), weights=visitors)), 1)

    def evidence(self, seen: Observed) -> list[np.ndarray]:
        points, steps, scheme = seen.points, seen.steps, self._scheme
        east, north = displacements_m(points, steps.before, steps.point)
        length_m, gaps = np.sqrt(east * east + north * north), usual_gaps(points, steps, scheme)
        jump = self._jump(seen, length_m / np.maximum(gaps, 1))
        visitors = self._traffic.visitors("street", points.x[steps.point], points.y[steps.point])
        is_still = length_m <= scheme.move_m
        stop = np.where(is_still, np.where(gaps > 0, gaps, 1), -1e12)  # in usual gaps; any move ends a stop
        silence = np.where(is_still, 0, np.log(np.maximum(gaps, 1)))
        codes = heading_codes(points, steps.before, east, north, scheme)
        return [jump, self._wrong_way(codes), self._rarity(visitors) / self._usual_rarity, stop, silence]

    def _jump(self, seen: Observed, pace_m: np.ndarray) -> np.ndarray:
        """The model's surprisal as a density, trusted the further the less the move keeps to known roads."""
        start, end = seen.steps.before, seen.steps.point
        off_road, busy = self._surroundings(seen.points.x, seen.points.y)
        nats = np.nansum(seen.predictions.surprisal, 1) + self._area_nats[seen.steps.targets[:, 0]]
        most = _MOST_NATS_ON_ROAD + _MORE_PER_OFF_ROAD * np.maximum(off_road[start], off_road[end])
        impossible = np.log(np.maximum(pace_m / (_IMPOSSIBLE_PACE * self._high_pace_m), 1))
        return -np.logaddexp(-nats, -most) + 0.6 * off_road[end] + busy[end] + _IMPOSSIBLE_WEIGHT * impossible

    def _rarity(self, visitors: np.ndarray) -> np.ndarray:
        return np.log((self._trips + 1) / (visitors + 1))

    def _surroundings(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How much emptier a spot is than its district; and a bonus where the model has seen enough to be sure."""
        district = self._traffic.visitors("district", x, y).astype(np.float32)
        off_road = np.zeros(len(x), np.float32)
        for name, prior in (("road", 0.3), ("lane", 0.1)):
            usual = district * (SIDES[name] / SIDES["district"]) ** 2
            off_road += np.maximum(
                np.log((usual + prior) / (self._traffic.visitors(name, x, y).astype(np.float32) + prior)), 0
            )
        return 0.6 * off_road, 0.4 * np.log1p(district)

    def _wrong_way(self, codes: np.ndarray) -> np.ndarray:
        """Log of the traffic against each move over that with it. Neighbouring headings count half."""
        turns = np.array([0, 1, 7, 4, 3, 5])[:, None]
        counts = self._traffic.count["heading"]((codes & -HEADINGS | (codes + turns) & (HEADINGS - 1)).ravel())
        ahead, left, right, back, back_left, back_right = counts.reshape(len(turns), -1)
        ratio = (2 * back + back_left + back_right + 2) / (2 * ahead + left + right + 2)
        return np.where(codes == MISSING, 0, np.log(np.where(ratio > 1, np.maximum(ratio / _TWO_WAY_RATIO, 1), ratio)))

    def of_whole(self, seen: Observed) -> list[np.ndarray]:
        direct_m, excess = roundaboutness(seen.points, seen.steps, self._scheme)
        distances_m, usual, high = self._traffic.arrays["roundabout"]
        middle = np.interp(direct_m, distances_m, usual)
        return [(excess - middle) / (np.interp(direct_m, distances_m, high) - middle + 0.02)]

    def findings(self, seen: Observed, steps: slice, channel: str, evidence: np.ndarray) -> list[Finding]:
        before, point = seen.steps.before[steps], seen.steps.point[steps]
        east, north = displacements_m(seen.points, before, point)
        length_m, gap_s = np.hypot(east, north), seen.points.time_s[point] - seen.points.time_s[before]
        x, y, top = seen.points.x[point], seen.points.y[point], int(evidence.argmax())
        if channel == "jump":
            return self._jumps(evidence, length_m, np.arctan2(east, north), gap_s, self._surroundings(x, y)[0])
        if channel == "silence":
            text = f"a silence: no point for {span_of_time(gap_s[top])}, then {metres(length_m[top])} further on"
            return [Finding(top, top + 1, channel, text)]
        if channel == "long_way":
            direct_m = np.hypot(*displacements_m(seen.points, before[:1], point[-1:]))[0]
            text = f"a long way round: {metres(length_m.sum())} to end {metres(direct_m)} from the start"
            return [Finding(0, len(point), channel, text)]
        if channel == "rare_route":
            evidence = evidence - np.sort(evidence)[-_RARE_POINTS:].mean() + 1 / self._usual_rarity
        first, end = strongest_stretch(np.maximum(evidence, -1e6))
        first, end = (first, end) if end > first else (top, top + 1)
        distance = metres(length_m[first:end].sum())
        if channel == "rare_route":
            others = int(np.median(self._traffic.visitors("street", x[first:end], y[first:end])))
            text = f"a rare route: {distance} where {others:,} of {self._trips:,} known trips go"
        elif channel == "wrong_way":
            text = f"the wrong way: {distance} against the usual direction"
        else:
            duration_s = gap_s[first:end].sum()
            text = (
                f"a long stop: {span_of_time(duration_s) if duration_s > 0 else f'{end - first} points'} in one place"
            )
        return [Finding(first, end, channel, text)]

    def _jumps(
        self, evidence: np.ndarray, length_m: np.ndarray, bearing: np.ndarray, gap_s: np.ndarray, off_road: np.ndarray
    ) -> list[Finding]:
        """The few oddest moves, each named for what stands out about it."""
        fastest = self._high_pace_m / self._scheme.gap_s if self._scheme.gap_s else np.inf
        findings: list[Finding] = []
        for step in np.argsort(-evidence)[:3].tolist():
            if findings and evidence[step] < 0.75 * evidence.max():
                break
            move = f"{metres(length_m[step])} {compass(bearing[step] / (2 * np.pi))}"
            move += f" in {span_of_time(gap_s[step])}" if gap_s[step] > 0 else ""
            if gap_s[step] > 0 and length_m[step] > fastest * gap_s[step] and off_road[step] < _OFF_ROAD_NATS:
                kind, text = "too_fast", f"too fast: {move} ({speed(length_m[step] / gap_s[step])})"
            elif off_road[step] >= _OFF_ROAD_NATS:
                kind, text = "off_road", f"off the known roads: {move}, to where others do not go"
            elif length_m[step] <= self._scheme.move_m:
                kind, text = "jump", "a halt where the model expected a move"
            else:
                kind, text = "jump", f"a jump: {move}, which is unusual from there"
            findings.append(Finding(step, step + 1, kind, text))
        return findings

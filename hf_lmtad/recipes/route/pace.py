"""Behaviour in time: stops, slow and fast running, and silences, each judged by its place."""

import numpy as np

from hf_lmtad.recipes import folds
from hf_lmtad.recipes.base import Statistic
from hf_lmtad.recipes.route.behaviour import MANY_STRIDES, ONE_STRIDE, Behaviour, Walk
from hf_lmtad.recipes.route.bins import Forecast
from hf_lmtad.recipes.route.strides import LONG, MIDDLE, SHORT
from hf_lmtad.tokenization.geometry import displacements_m, offset_m
from hf_lmtad.words import duration

# So that only a difference which matters counts, a value is first brought this many times nearer to the usual.
WAIT_MARGIN, PACE_MARGIN = 3, 1.5
_LONG_SHARE = 0.1  # of the waits at a place count as long ones
_MOST_PACE_NATS = 3  # from one stride, or a stop would pass for slow running
_EVEN_NATS = np.log(2)  # a stride adds to a stretch if even its softened pace is on the far side of the median


def _wait_nats(walk: Walk, head: str) -> np.ndarray:
    return wait_nats(walk.values[head], walk.forecasts[head], walk.scales.duration_s)


def wait_nats(wait_s: np.ndarray, forecast: Forecast, trip_s: float | None) -> np.ndarray:
    """Rare and large: how unlikely even a third of this wait is here, and the logs of two sizes.

    Those are the time lost as a share of a usual trip, and the wait as a multiple of a long one here. They keep long
    waits in order far out in the tail, where a model that has seen none can only guess.
    """
    wait_s = np.maximum(wait_s, 1e-3)
    lost = np.maximum(wait_s - forecast.quantile(0.5), 1e-3) / (trip_s or np.nan)
    return forecast.nats_at_least(wait_s / WAIT_MARGIN) + np.log(lost * wait_s / forecast.quantile(1 - _LONG_SHARE))


def _usual_s(walk: Walk, head: str, strides: slice) -> np.ndarray:
    return walk.forecasts[head].of(strides).quantile(0.5)


class LongStop(Behaviour):
    statistic = Statistic("long_stop", ONE_STRIDE)
    lengths = (SHORT, MIDDLE)  # a ship that swings at anchor leaves the smaller circle
    fold = folds.HIGHEST

    def evidence(self, walk: Walk) -> np.ndarray:
        """Where such waits are known, their counted share stands in for the model's chance and for its long wait."""
        wait_s = walk.values["took"]
        share = walk.ground.waits.share(walk.rows, wait_s / WAIT_MARGIN)
        lost = np.maximum(wait_s, 1e-3) / (walk.scales.duration_s or np.nan)
        return np.fmin(_wait_nats(walk, "took"), np.log(lost) + 2 * np.log(_LONG_SHARE / share))

    def beyond_s(self, walk: Walk, strides: slice) -> float:
        stride = walk.rows[strides.start]
        return max(float(stride["time_s"] + stride["took_s"] - stride["end_time_s"]), 0)

    def words(self, walk: Walk, strides: slice) -> str:
        stride, usual_s = walk.rows[strides.start], _usual_s(walk, "took", strides)[0]
        at = np.arange(stride["start"], stride["end"])
        gap_s = walk.points.time_s[at + 1] - walk.points.time_s[at]
        speed_m_s = np.hypot(*displacements_m(walk.points, at, at + 1)) / gap_s
        moving_s = gap_s[speed_m_s > walk.radius_m / usual_s / 10].sum()
        wait = ("at least " if stride["is_open"] else "") + duration(stride["took_s"])
        what = (
            f"stopped {wait}"
            if moving_s < stride["took_s"] / 2
            else f"spent {wait} within {walk.say.distance(walk.radius_m)}"
        )
        (share,) = walk.ground.waits.share(walk.rows[strides], walk.rows["took_s"][strides] / WAIT_MARGIN)
        usual = "often wait" if share > _LONG_SHARE else f"usually pass in {duration(usual_s)}"
        # Between two fixes it may have been away and come back, which the reader must be able to tell.
        unheard_s = gap_s.max(initial=self.beyond_s(walk, strides))
        is_mostly_unheard = unheard_s > max(stride["took_s"] / 2, WAIT_MARGIN * stride["own_gap_s"])
        unheard = f", with no fix for {duration(min(unheard_s, stride['took_s']))} of it" if is_mostly_unheard else ""
        return f"{what} where {walk.say.others} {usual}{unheard}"


class _Running(Behaviour):
    def _speeds(self, walk: Walk, strides: slice) -> str:
        rows, usual_s = walk.rows[strides], _usual_s(walk, "took", strides)
        length_m, took_s = walk.length_m[strides], rows["end_time_s"][-1] - rows["time_s"][0]
        usual_m_s = length_m.sum() / (usual_s * length_m / walk.radius_m).sum()
        return (
            f"{walk.say.distance(length_m.sum())} in {duration(took_s)}, at {walk.say.speed(length_m.sum() / took_s)}"
            f" where {walk.say.others} usually do {walk.say.speed(usual_m_s)}"
        )

    def _took_s(self, walk: Walk) -> np.ndarray:
        return np.where(walk.rows["is_open"], np.nan, walk.values["took"])


class Slow(_Running):
    statistic = Statistic("slow", MANY_STRIDES)
    lengths = (MIDDLE,)

    def evidence(self, walk: Walk) -> np.ndarray:
        nats = walk.forecasts["took"].nats_at_least(self._took_s(walk) / PACE_MARGIN)
        return np.minimum(nats, _MOST_PACE_NATS) - _EVEN_NATS

    def words(self, walk: Walk, strides: slice) -> str:
        return f"slow: {self._speeds(walk, strides)}"


class Fast(_Running):
    statistic = Statistic("too_fast", MANY_STRIDES)
    lengths = (LONG,)  # over which the error of a fix or of a clock hardly shows

    def evidence(self, walk: Walk) -> np.ndarray:
        """A stride that loses time takes back what quick ones gained, or dashes between stops would add up."""
        took_s, forecast = self._took_s(walk), walk.forecasts["took"]
        nats = np.minimum(forecast.nats_at_most(took_s * PACE_MARGIN), _MOST_PACE_NATS)
        lost = np.maximum(took_s * PACE_MARGIN / forecast.quantile(0.5) - 1, 0)  # in usual strides
        return nats - _EVEN_NATS - _MOST_PACE_NATS * lost

    def words(self, walk: Walk, strides: slice) -> str:
        return f"fast: {self._speeds(walk, strides)}"


class Silence(Behaviour):
    statistic = Statistic("silence", ONE_STRIDE)
    lengths = (SHORT,)
    fold = folds.HIGHEST

    def evidence(self, walk: Walk) -> np.ndarray:
        """A logger that is always slow has not fallen silent."""
        is_silence = walk.rows["silence_s"] > WAIT_MARGIN * walk.rows["own_gap_s"]
        return np.where(is_silence, _wait_nats(walk, "silence"), np.nan)

    def points(self, walk: Walk, strides: slice) -> tuple[int, int]:
        """The fixes on either side; the trip's last one, if it was cut there."""
        first, last = super().points(walk, strides)
        gaps = np.flatnonzero(np.diff(walk.points.time_s[first : last + 1]) == walk.rows["silence_s"][strides.start])
        return (first + int(gaps[-1]), first + int(gaps[-1]) + 1) if len(gaps) else (last, last)

    def beyond_s(self, walk: Walk, strides: slice) -> float:
        first, last = self.points(walk, strides)
        return float(walk.rows["silence_s"][strides.start]) if first == last else 0

    def words(self, walk: Walk, strides: slice) -> str:
        (first, last), points = self.points(walk, strides), walk.points
        trip = points.owner[first]
        then = (points.x[last], points.y[last]) if last > first else (points.next_x[trip], points.next_y[trip])
        away_m = np.hypot(*offset_m(points.x[first], points.y[first], *then, points.geographic))
        return (
            f"silent for {duration(walk.rows['silence_s'][strides.start])} and next heard {walk.say.distance(away_m)}"
            f" away, where fixes usually come every {duration(_usual_s(walk, 'silence', strides)[0])}"
        )

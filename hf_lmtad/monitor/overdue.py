"""Alerts on what does not arrive: movers that have been silent for too long, where trips do not end."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from hf_lmtad.monitor.stepper import Stepper
from hf_lmtad.monitor.tracks import PointFormat, Track
from hf_lmtad.recipes.route.waiting import SILENCE, Waiting, can_wait
from hf_lmtad.scoring.detector import Detector
from hf_lmtad.scoring.results import whereabouts


class Overdue:
    def __init__(
        self, detector: Detector, stepper: Stepper, point_format: PointFormat, alert_rate: float | None
    ) -> None:
        self._calibration, self._format = detector.calibration, point_format
        self._rate = alert_rate or detector.calibration.alert_rate
        is_asked = can_wait(detector.recipe) and SILENCE.name in detector.calibration.scales
        self._waiting = Waiting(detector.recipe, stepper.memories) if is_asked else None
        self._least_wait_s = 3 * (detector.recipe.scheme.gap_s or 0)  # which spares a look at most tracks

    def alerts(self, tracks: Iterable[Track], now_s: float, since_s: float) -> list[tuple[Track, dict[str, Any]]]:
        """Of the tracks that have become overdue. A wait counts from `since_s` at the earliest."""
        if not self._waiting or now_s - since_s <= self._least_wait_s:
            return []
        before_s = now_s - self._least_wait_s
        silent = [t for t in tracks if t.heard_s < before_s and t.overdue_s != t.points[-1].time_s and t.points[1:2]]
        if not silent:
            return []
        rows = np.array([track.cursor.row for track in silent if track.cursor])
        wait_s = now_s - np.maximum([track.heard_s for track in silent], since_s)
        score, p_value = self._judge(self._waiting, rows, wait_s)
        if not len(long := np.flatnonzero(p_value <= self._rate)):
            return []
        some = [silent[k] for k in long]
        for track in some:  # where it is will not change, so it is asked about once
            track.overdue_s = track.points[-1].time_s
        rarity = self._waiting.endings.rarity(self._format.trajectories(some, [track.points[-2:] for track in some]))
        return [
            (track, self._alert(self._waiting, track, rows[[k]], wait_s[[k]], score[k], max(p_value[k], own)))
            for track, k, own in zip(some, long, rarity, strict=True)
            if own <= self._rate
        ]

    def _judge(self, waiting: Waiting, rows: np.ndarray, wait_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The live score and p-value that the silence alone would give."""
        calibration = self._calibration
        values = np.full((len(rows), len(calibration.statistics)), np.nan)
        values[:, list(calibration.statistics).index(SILENCE)] = waiting.evidence(rows, wait_s)
        score = calibration.score(values, waiting.sizes(rows), finished=False).score
        return score, calibration.p_values(score, finished=False)

    def _alert(
        self, waiting: Waiting, track: Track, row: np.ndarray, wait_s: np.ndarray, score: float, p_value: float
    ) -> dict[str, Any]:
        """A span at the track's last fix, with whose it is."""
        last, count = self._format.trajectories([track], [track.points[-1:]]), len(track.points)
        return {
            "trajectory_id": track.trajectory_id,
            "user_id": track.user_id,
            "silent_s": float(wait_s[0]),
            "start": count - 1,
            "end": count,
            "kind": SILENCE.name,
            "text": waiting.words(row, wait_s)[0],
            "category": SILENCE.category,
            "score": float(score),
            "p_value": float(p_value),
        } | whereabouts(last, 0, 0)

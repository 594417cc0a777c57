"""Which model reads each live track. A scan's checkpoint has one for new tracks, and its folds for a replay."""

from collections.abc import Iterable, Sequence
from typing import Any

from hf_lmtad.monitor.overdue import Overdue
from hf_lmtad.monitor.patience import Patience
from hf_lmtad.monitor.running import RunningScores
from hf_lmtad.monitor.tracks import PointFormat, Track
from hf_lmtad.scoring.detector import Detector
from hf_lmtad.scoring.register import NEW


class Judges:
    def __init__(
        self, detector: Detector, point_format: PointFormat, patience: Patience, alert_rate: float | None
    ) -> None:
        self._scan, self._format = detector.scan, point_format
        self.scores: dict[int, RunningScores] = {}  # by fold
        self._overdue: dict[int, Overdue] = {}
        for fold, judge in detector.by_fold.items():
            self.scores[fold] = RunningScores(judge, point_format, patience, alert_rate)
            self._overdue[fold] = Overdue(judge, self.scores[fold].stepper, point_format, alert_rate)

    def fill(self, results: Sequence[dict[str, Any]], tracks: Sequence[Track]) -> None:
        """Read each track to its end, and put its verdict in its result."""
        result_of = dict(zip(tracks, results, strict=True))
        for fold, own in self._grouped(tracks).items():
            self.scores[fold].fill([result_of[track] for track in own], own)

    def catch_up(self, tracks: Sequence[Track]) -> None:
        for fold, own in self._grouped(tracks).items():
            self.scores[fold].catch_up(own)

    def forget(self, track: Track) -> None:
        if track.fold is not None:
            self.scores[track.fold].forget(track)

    def overdue(self, tracks: Iterable[Track], now_s: float, since_s: float) -> list[tuple[Track, dict[str, Any]]]:
        shares = self._grouped(list(tracks)).items()
        return [found for fold, own in shares for found in self._overdue[fold].alerts(own, now_s, since_s)]

    def _grouped(self, tracks: Sequence[Track]) -> dict[int, list[Track]]:
        """A track's first point settles its fold, as a model cannot go on from what another has read."""
        if fresh := [track for track in tracks if track.fold is None]:
            for track, fold in zip(fresh, self._folds_of(fresh), strict=True):
                track.fold = fold
        shares: dict[Any, list[Track]] = {}
        for track in tracks:
            shares.setdefault(track.fold, []).append(track)
        return shares

    def _folds_of(self, tracks: Sequence[Track]) -> list[int]:
        if not self._scan:
            return [NEW] * len(tracks)
        firsts = self._format.trajectories(tracks, [track.points[:1] for track in tracks])
        return self._scan.register.fold_of(firsts).tolist()

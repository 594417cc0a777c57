"""Keeps the model's reading of each track up to date, also when a late point changes what it has read."""

from collections.abc import Sequence
from itertools import compress, pairwise
from typing import Any

import numpy as np

from hf_lmtad.monitor.ordering import settled
from hf_lmtad.monitor.patience import Patience
from hf_lmtad.monitor.stepper import Stepper
from hf_lmtad.monitor.tracks import Cursor, PointFormat, Track
from hf_lmtad.recipes.base import Measured
from hf_lmtad.scoring.detector import Detector
from hf_lmtad.tokenization.scheme import thinned

_TAIL = 2  # a step's tokens depend on its point and at most this many before
_SHORT_POINTS = 64  # a track with no more settled points than this is read again from its start, and needs no bookmark


class RunningScores:
    def __init__(
        self, detector: Detector, point_format: PointFormat, patience: Patience, alert_rate: float | None
    ) -> None:
        self._detector, self._format, self._patience, self._alert_rate = (
            detector,
            point_format,
            patience,
            alert_rate,
        )
        self.stepper = Stepper(detector)

    def fill(self, results: Sequence[dict[str, Any]], tracks: Sequence[Track]) -> None:
        """Read each track to its end, and put its verdict in its result."""
        arrived = [len(track.points) - 1 if track.revised is None else track.revised for track in tracks]
        measured = self.catch_up(tracks)
        verdicts = self._detector.judge(measured, self._alert_rate, finished=False).verdicts
        n_points = [len(track.points) for track in tracks]
        at = measured.seen.points.offsets[1:] - n_points + arrived
        nats = np.where(np.isnan(verdicts.score), np.nan, self._detector.point_surprisal(measured)[at]).tolist()
        for result, verdict, count, surprisal in zip(results, verdicts.to_dicts("alert"), n_points, nats, strict=True):
            result.update(verdict, n_points=count, surprisal=surprisal if surprisal == surprisal else None)

    def catch_up(self, tracks: Sequence[Track]) -> Measured:
        self._rewind([track for track in tracks if track.revised is not None])
        cursors = []
        for track in tracks:
            track.cursor = track.cursor or Cursor(self.stepper.open())
            cursors.append(track.cursor)
        return self._read(tracks, cursors, [len(track.points) for track in tracks])

    def forget(self, track: Track) -> None:
        track.cursor, track.bookmark = self._closed(track.cursor), self._closed(track.bookmark)

    def _closed(self, cursor: Cursor | None) -> Any:
        if cursor:
            self.stepper.close(cursor.row)

    def _rewind(self, tracks: Sequence[Track]) -> None:
        """A bookmark only moves forward, so a late point costs no more in a long track than in a short one."""
        behind: list[tuple[Track, Cursor, int]] = []
        for track in tracks:
            revised, track.revised = track.revised or 0, None
            track.cursor = self._closed(track.cursor)
            if track.bookmark and track.bookmark.read > revised:
                track.bookmark = self._closed(track.bookmark)
            if (end := min(settled(track, self._patience), revised)) > _SHORT_POINTS:
                track.bookmark = track.bookmark or Cursor(self.stepper.open())
                if end > track.bookmark.read:
                    behind.append((track, track.bookmark, end))
        if behind:
            self._read(*zip(*behind, strict=True))
        for track in tracks:
            if mark := track.bookmark:
                track.cursor = Cursor(self.stepper.copy(mark.row), mark.read, mark.tail)

    def _read(self, tracks: Sequence[Track], cursors: Sequence[Cursor], ends: Sequence[int]) -> Measured:
        """Move each cursor on to this many points of its track."""
        recent = [[*c.tail, *track.points[c.read : end]] for track, c, end in zip(tracks, cursors, ends, strict=True)]
        points = self._format.trajectories(tracks, recent)
        rows, known = np.array([c.row for c in cursors]), np.array([len(c.tail) for c in cursors])
        measured = self.stepper.advance(rows, points, known, np.array(ends))
        kept = thinned(points, self._detector.recipe.scheme.thin_s)[1]
        if len(kept) < len(points.x):
            is_kept, bounds = np.bincount(kept, minlength=len(points.x)).tolist(), pairwise(points.offsets.tolist())
            recent = [list(compress(own, is_kept[a:b])) for own, (a, b) in zip(recent, bounds, strict=True)]
        for cursor, own, end in zip(cursors, recent, ends, strict=True):
            cursor.read, cursor.tail = end, own[-_TAIL:]
        return measured

"""Live results -> rows of the findings table, each stretch once."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from hf_lmtad.monitor.tracks import PointFormat, Track
from hf_lmtad.review import SET_ASIDE, findings_table
from hf_lmtad.review.surroundings import surroundings
from hf_lmtad.review.table import as_cells

# An alert stays on, and finding its stretches means reading the whole track again. So that waits for a higher score.
_RISE_NATS = 0.5


def may_have_news(track: Track, result: Mapping[str, Any]) -> bool:
    if not result["alert"] or (track.told_score is not None and result["score"] < track.told_score + _RISE_NATS):
        return False
    track.told_score = result["score"]
    return True


class Alerts:
    """Collects findings until they are taken. `reviewed` is from `read_reviewed`; what it sets aside is left out."""

    def __init__(self, reviewed: pd.DataFrame | None = None) -> None:
        self._reviewed, self._waiting = reviewed, list[dict[str, Any]]()

    def note(self, track: Track, spans: Sequence[Mapping[str, Any]], point_format: PointFormat) -> None:
        """Keep those of the track's spans that overlap none of their category that it had before."""
        stretches = [(span["category"], *_ends(track, span)) for span in spans]
        fresh = [span for span, own in zip(spans, stretches, strict=True) if not _is_among(own, track.told)]
        track.told = list(dict.fromkeys([*track.told, *stretches]))
        if not fresh:
            return
        points = point_format.trajectories([track], [track.points])
        is_route = point_format.cut.kind == "route"
        knows_offsets = bool(point_format.cut.timezone or points.utc_offset_s.any())
        fresh = [{**span, **surroundings(span, points, 0, is_route, knows_offsets)} for span in fresh]
        result = {"trajectory_id": track.trajectory_id, "user_id": track.user_id, "spans": fresh}
        findings = findings_table([result], reviewed=self._reviewed)
        cells = as_cells(findings[~findings["verdict"].isin(SET_ASIDE)])
        self._waiting += cells.astype(object).where(cells.notna(), None).to_dict("records")

    def take(self) -> list[dict[str, Any]]:
        found, self._waiting = self._waiting, []
        return found


def _ends(track: Track, span: Mapping[str, Any]) -> tuple[float, float]:
    """In time, which a late point does not shift; without times, in points."""
    first, last = span["start"], max(span["end"] - 1, span["start"])
    if math.isnan(track.points[0].time_s):
        return first, last
    return track.points[first].time_s, track.points[last].time_s


def _is_among(stretch: tuple[str, float, float], told: Sequence[tuple[str, float, float]]) -> bool:
    category, start, end = stretch
    return any(category == own and start <= own_end and own_start <= end for own, own_start, own_end in told)

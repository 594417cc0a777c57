"""One scored trajectory, reduced to as many points as a figure can use."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hf_lmtad.corpus import Trajectories
from hf_lmtad.corpus.trips import as_datetimes
from hf_lmtad.report.notebook.style import plain
from hf_lmtad.report.thinning import shape_of, simplified

_MOST_POINTS = 5000


@dataclass(frozen=True)
class PlottedTrack:
    points: Trajectories  # of this one trajectory
    surprisal: np.ndarray
    spans: list[dict[str, Any]]
    is_route: bool

    @cached_property
    def shown(self) -> np.ndarray:
        """Positions of the points to draw: those that give the shape, the most surprising, and spans' ends."""
        count = len(self.surprisal)
        if count <= _MOST_POINTS:
            return np.arange(count)
        peaks = np.argsort(-self.surprisal)[: _MOST_POINTS // 2]
        ends = [point for span in self.spans for point in self.ends_of(span)]
        return np.unique([*simplified(shape_of(self.points), _MOST_POINTS // 2), *peaks, *ends])

    def ends_of(self, span: dict[str, Any]) -> tuple[int, int]:
        """A span's first and last point. A route's move starts at the point before the one that it leads to."""
        return max(span["start"] - self.is_route, 0), max(span["end"] - 1, 0)

    @cached_property
    def clock(self) -> list[str]:
        """Local time at each shown point, as "2024-01-31 08:15:00"; empty where unknown."""
        local = as_datetimes(self.points.time_s[self.shown] + self.points.utc_offset_s[self.shown])
        return [text.replace("NaT", "").replace("T", " ") for text in np.datetime_as_string(local, "s").tolist()]

    @cached_property
    def hover(self) -> np.ndarray:
        places = self.points.labels.get("place", np.empty(len(self.surprisal), object))[self.shown]
        return np.array(
            [
                "<br>".join(filter(None, [plain(place or ""), clock, f"row {row}"]))
                for place, clock, row in zip(places, self.clock, self.points.row[self.shown], strict=True)
            ],
            object,
        )

"""What a finding's points add to it: the mover's name, the local clock, and how far its place reaches."""

from itertools import batched

import numpy as np
from datasets import Dataset

from hf_lmtad.corpus import Trajectories, cut_of, to_trajectories
from hf_lmtad.corpus.dataset import knows_offsets
from hf_lmtad.corpus.positions import in_space
from hf_lmtad.reading.columns import axis_names
from hf_lmtad.review.stretches import FindingRow, Span

# A stop at one quay or junction lands a few hundred metres apart from day to day, and further on a long voyage.
# The upper limit keeps one dismissal from muting a whole harbour.
_ROUTE_RADIUS_M, _SHARE_OF_TRIP = (250, 2000), 1 / 20
_VISIT_RADIUS_M = 100  # a building, and the error of a phone's position
_BATCH = 1000


def add_surroundings(findings: list[FindingRow], corpus: Dataset) -> None:
    is_route, has_offsets = cut_of(corpus).kind == "route", knows_offsets(corpus)
    for batch in batched(findings, _BATCH, strict=False):
        points = to_trajectories(corpus, np.array([finding["row"] for finding in batch]))
        for i, finding in enumerate(batch):
            finding |= surroundings(finding, points, i, is_route, has_offsets)


def surroundings(span: Span, points: Trajectories, i: int, is_route: bool, has_offsets: bool) -> FindingRow:
    """Of a stretch of trajectory `i`."""
    own = np.arange(*points.offsets[i : i + 2])
    if not len(own):
        return {}
    stretch = own[min(span["start"], len(own) - 1) : max(span["end"], span["start"] + 1)]
    middle = stretch[(len(stretch) - 1) // 2]
    space = in_space(points.x[own], points.y[own], points.geographic)
    found: FindingRow = {
        "name": _first_label(points, "mover_name", own),
        "place": _first_label(points, "place", [middle]),
        "radius_m": _radius_m(space[stretch - own[0]], space) if is_route else _VISIT_RADIUS_M,
    }
    if has_offsets:
        found["utc_offset_s"] = points.utc_offset_s[stretch[0]]
    east, north = axis_names(points.geographic)
    if span[east] is None:  # an episode with no odd stretch of its own
        found[east], found[north] = points.x[middle], points.y[middle]
    return found


def _first_label(points: Trajectories, name: str, at: np.ndarray | list[int]) -> str | None:
    return next(filter(None, points.labels[name][at]), None) if name in points.labels else None


def _radius_m(stretch: np.ndarray, trip: np.ndarray) -> float:
    return float(np.clip(max(_extent_m(stretch) / 2, _extent_m(trip) * _SHARE_OF_TRIP), *_ROUTE_RADIUS_M).round(-1))


def _extent_m(space: np.ndarray) -> float:
    located = space[~np.isnan(space[:, 0])]
    return float(np.linalg.norm(np.ptp(located, axis=0))) if len(located) else 0.0

"""What a finding's points add to it: the mover's name, the local clock, and how far its place reaches."""

from itertools import batched

import numpy as np
from datasets import Dataset

from hf_lmtad.corpus import Trajectories, cut_of, to_trajectories
from hf_lmtad.corpus.positions import in_space
from hf_lmtad.review.stretches import Finding

# A stop at one quay or junction lands a few hundred metres apart from day to day, and further on a long voyage.
# The upper limit keeps one dismissal from muting a whole harbour.
_ROUTE_RADIUS_M, _SHARE_OF_TRIP = (250, 2000), 1 / 20
_VISIT_RADIUS_M = 100  # a building, and the error of a phone's position
_BATCH = 1000


def add_surroundings(findings: list[Finding], corpus: Dataset) -> None:
    is_route, knows_offsets = cut_of(corpus).kind == "route", "utc_offset_s" in corpus.column_names
    for batch in batched(findings, _BATCH, strict=False):
        points = to_trajectories(corpus, np.array([finding["row"] for finding in batch]))
        space = in_space(points.x, points.y, points.geographic)
        for i, finding in enumerate(batch):
            own = np.arange(*points.offsets[i : i + 2])
            if not len(own):
                continue
            stretch = own[min(finding["start"], len(own) - 1) : max(finding["end"], finding["start"] + 1)]
            middle = stretch[(len(stretch) - 1) // 2]
            finding["name"] = _first_label(points, "mover_name", own)
            finding["place"] = _first_label(points, "place", [middle])
            finding["radius_m"] = _radius_m(space[stretch], space[own]) if is_route else _VISIT_RADIUS_M
            if knows_offsets:
                finding["utc_offset_s"] = points.utc_offset_s[stretch[0]]
            east, north = ("lon", "lat") if points.geographic else ("x", "y")
            if finding[east] is None:  # an episode with no odd stretch of its own
                finding[east], finding[north] = points.x[middle], points.y[middle]


def _first_label(points: Trajectories, name: str, at: np.ndarray | list[int]) -> str | None:
    return next(filter(None, points.labels[name][at]), None) if name in points.labels else None


def _radius_m(stretch: np.ndarray, trip: np.ndarray) -> float:
    return float(np.clip(max(_extent_m(stretch) / 2, _extent_m(trip) * _SHARE_OF_TRIP), *_ROUTE_RADIUS_M).round(-1))


def _extent_m(space: np.ndarray) -> float:
    located = space[~np.isnan(space[:, 0])]
    return float(np.linalg.norm(np.ptp(located, axis=0))) if len(located) else 0.0

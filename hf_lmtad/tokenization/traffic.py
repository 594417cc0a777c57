"""Where the training routes went and which way: plain counts, which see rare things that a small model smooths over."""

from collections.abc import Mapping

import numpy as np

from hf_lmtad.corpus.trajectories import Trajectories
from hf_lmtad.tokenization.geometry import DEGREE_M, MISSING, cell_codes, displacements_m, shorter_way
from hf_lmtad.tokenization.lookup import Lookup
from hf_lmtad.tokenization.scheme import Scheme, count_visitors
from hf_lmtad.tokenization.steps import Steps

# The side of each map's cells, in the scheme's cells.
SIDES = {"lane": 0.5, "road": 1, "street": 2, "district": 8, "region": 128, "heading": 2}
HEADINGS = 8
_MOST_DISTANCE_BINS, _TRIPS_PER_BIN = 20, 100


class Traffic:
    """`arrays` holds NAME.codes and NAME.counts for each map. A count is of trajectories, not points."""

    def __init__(self, scheme: Scheme, arrays: Mapping[str, np.ndarray]) -> None:
        self.scheme, self.arrays = scheme, arrays
        self.count = {name: Lookup(arrays[f"{name}.codes"], arrays[f"{name}.counts"], 0) for name in SIDES}

    def visitors(self, name: str, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.count[name](cell_codes(x, y, self.scheme.geographic, self.scheme.cell_m * SIDES[name]))


def heading_codes(
    points: Trajectories, start: np.ndarray, east: np.ndarray, north: np.ndarray, scheme: Scheme
) -> np.ndarray:
    """The cell at the middle of each move, with its heading in the lowest bits. MISSING for hardly a move."""
    x, y = points.x[start], points.y[start]
    if points.geographic:
        y = y + north / (2 * DEGREE_M)
        x = shorter_way(x + east / (2 * DEGREE_M * np.cos(np.radians(y))))
    else:
        x, y = x + east / 2, y + north / 2
    cells = cell_codes(x, y, points.geographic, scheme.cell_m * SIDES["heading"])
    heading = np.rint(np.arctan2(east, north) * (HEADINGS / (2 * np.pi))).astype(np.int64) % HEADINGS
    return np.where(east * east + north * north > scheme.move_m**2, cells * HEADINGS + heading, MISSING)


def usual_gaps(points: Trajectories, steps: Steps, scheme: Scheme) -> np.ndarray:
    """The time that each move took, in usual gaps; 0 if unknown. A move's pace is its length for each such gap."""
    return np.fmax((points.time_s[steps.point] - points.time_s[steps.before]) / (scheme.gap_s or np.nan), 0)


def roundaboutness(points: Trajectories, steps: Steps, scheme: Scheme) -> tuple[np.ndarray, np.ndarray]:
    """Each route's straight distance, and by how much its length and its furthest excursion exceed that, as logs."""
    direct_m, excess = np.zeros(len(points)), np.full(len(points), np.nan)
    if len(moving := np.flatnonzero(steps.lengths)):
        starts, counts = steps.offsets[moving], steps.lengths[moving]
        first, last = steps.before[starts], steps.point[starts + counts - 1]

        def distance_m(start: np.ndarray, end: np.ndarray) -> np.ndarray:
            east, north = displacements_m(points, start, end)
            return np.sqrt(east * east + north * north)

        via_m = distance_m(first.repeat(counts), steps.point) + distance_m(steps.point, last.repeat(counts))
        length_m = np.add.reduceat(distance_m(steps.before, steps.point), starts)
        direct_m[moving], slack_m = distance_m(first, last), 4 * scheme.move_m
        excess[moving] = np.log((length_m + slack_m) * (np.maximum.reduceat(via_m, starts) + slack_m))
    return direct_m, excess - 2 * np.log(direct_m + 4 * scheme.move_m)


def count_traffic(
    points: Trajectories, steps: Steps, scheme: Scheme, earlier: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Only default routes use all the maps. Others keep the region, to notice data from elsewhere."""
    has_roads = scheme.is_default_route
    at = np.union1d(steps.point, steps.before) if has_roads else np.arange(len(points.x))
    arrays = {"trajectories": np.array([len(points)]) + earlier.get("trajectories", 0)}
    for name, side in SIDES.items():
        if name != "region" and not has_roads:
            codes = owner = np.empty(0, np.int64)
        elif name == "heading":
            moves = displacements_m(points, steps.before, steps.point)
            codes, owner = heading_codes(points, steps.before, *moves, scheme), steps.owner
        else:
            codes = cell_codes(points.x[at], points.y[at], points.geographic, scheme.cell_m * side)
            owner = points.owner[at]
        codes, counts = count_visitors(codes, owner)
        if earlier:
            codes = np.append(codes, earlier[f"{name}.codes"])
            counts = np.append(counts, earlier[f"{name}.counts"])
        codes, index = np.unique(codes, return_inverse=True)
        arrays |= {f"{name}.codes": codes, f"{name}.counts": np.bincount(index, counts).astype(np.int32)}
    return arrays | (_norms(points, steps, scheme) if has_roads else {})


def _norms(points: Trajectories, steps: Steps, scheme: Scheme) -> dict[str, np.ndarray]:
    """The pace that few moves pass; and by straight distance, the median and 90th percentile of roundaboutness."""
    length_m = np.hypot(*displacements_m(points, steps.before, steps.point))
    pace_m = length_m / np.maximum(usual_gaps(points, steps, scheme), 1)
    direct_m, excess = (values[steps.lengths > 0] for values in roundaboutness(points, steps, scheme))
    bins = np.array_split(np.argsort(direct_m), np.clip(len(excess) // _TRIPS_PER_BIN, 1, _MOST_DISTANCE_BINS))
    table = [[np.median(direct_m[part]), *np.quantile(excess[part], [0.5, 0.9])] for part in bins]
    return {
        "high_pace_m": np.maximum(np.quantile(pace_m, [0.998]), 4 * scheme.move_m),
        "roundabout": np.array(table).T.copy(),
    }

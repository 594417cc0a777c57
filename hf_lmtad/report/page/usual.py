"""What the other trips do: their speed and altitude at a place, and their way between two places."""

from dataclasses import replace

import numpy as np

from hf_lmtad.corpus import Trajectories
from hf_lmtad.corpus.positions import in_space
from hf_lmtad.corpus.trajectories import ranges

SPEED = "speed"
FEWEST_TRIPS = 3
_QUANTILES = np.array([0.1, 0.5, 0.9])
_CELLS_ACROSS_TRIP = 40
_WIDER = (1, 3, 9)  # where too few trips pass, a larger cell is tried
_MOST_WAYS = 10
_HASH = np.array([73_856_093_000_003, 19_349_663_011, 1])


class Usual:
    def __init__(self, trips: Trajectories) -> None:
        """`trips` are normal ones."""
        self._trips = trips = trips.where(~np.isnan(trips.x))
        self._space = in_space(trips.x, trips.y, trips.geographic)
        starts = trips.offsets[:-1][trips.lengths > 0]
        low, high = (extreme.reduceat(self._space, starts) for extreme in (np.minimum, np.maximum))
        extents_m = np.linalg.norm(high - low, axis=1)
        # The upper quartile, as many of a harbour's trips never leave the quay.
        self.extent_m = max(float(np.quantile(extents_m, 0.75)), 1.0) if len(starts) else 1.0
        self._axis = int(np.ptp(self._space, axis=0).argmax()) if len(starts) else 0
        self._order = np.argsort(self._space[:, self._axis])
        self._sorted = self._space[self._order, self._axis]
        move_m = np.linalg.norm(np.diff(self._space, axis=0, prepend=np.nan), axis=1)
        move_m[starts] = np.nan
        measures = {SPEED: speeds(move_m, trips.time_s), **trips.numbers}
        self._votes = {name: [self._voted(values, size) for size in _WIDER] for name, values in measures.items()}

    def _cells(self, space: np.ndarray, size: int) -> np.ndarray:
        return np.floor(space / (size * self.extent_m / _CELLS_ACROSS_TRIP)).astype(np.int64) @ _HASH

    def _voted(self, values: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Cells and values, sorted. A trip has one vote in a cell, its mean, however long it stayed."""
        known = np.isfinite(values)
        cells, cell = np.unique(self._cells(self._space[known], size), return_inverse=True)
        pairs, pair = np.unique(cell * len(self._trips) + self._trips.owner[known], return_inverse=True)
        means, cells = np.bincount(pair, values[known]) / np.bincount(pair), cells[pairs // max(len(self._trips), 1)]
        order = np.lexsort((means, cells))
        return cells[order], means[order]

    def levels(self, name: str, space: np.ndarray) -> np.ndarray:
        """(3, places): the low, middle and high value of the trips that pass each place. NaN where too few do."""
        levels = np.full((len(_QUANTILES), len(space)), np.nan)
        for size, (cells, values) in zip(_WIDER, self._votes[name], strict=True):
            first, end = (cells.searchsorted(self._cells(space, size), side) for side in ("left", "right"))
            found = np.isnan(levels[0]) & (end - first >= FEWEST_TRIPS)
            levels[:, found] = values[np.rint(first + _QUANTILES[:, None] * (end - first - 1)).astype(int)[:, found]]
        return levels

    def ways(self, origin: np.ndarray, destination: np.ndarray) -> Trajectories:
        """The parts of some trips that lead from near one place to near the other."""
        reach_m = np.linalg.norm(destination - origin) / 6
        (left, start, start_m), (arrived, end, end_m) = (
            self._nearest(origin, reach_m),
            self._nearest(destination, reach_m),
        )
        trips, here, there = np.intersect1d(left, arrived, assume_unique=True, return_indices=True)
        forward = np.flatnonzero(start[here] < end[there])
        best = forward[np.argsort((start_m[here] + end_m[there])[forward])[:_MOST_WAYS]]
        first, lengths = start[here[best]], end[there[best]] - start[here[best]] + 1
        ways = self._trips.with_points(ranges(first, lengths), lengths)
        return replace(ways, trajectory_id=ways.trajectory_id[trips[best]])

    def _nearest(self, place: np.ndarray, reach_m: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The trips that come within reach of a place, the nearest point of each, and its distance."""
        points = self._order[slice(*self._sorted.searchsorted(place[self._axis] + np.array([-reach_m, reach_m])))]
        distance_m = np.linalg.norm(self._space[points] - place, axis=1)
        near = np.flatnonzero(distance_m < reach_m)
        near = near[np.argsort(distance_m[near])]
        trips, first = np.unique(self._trips.owner[points[near]], return_index=True)
        return trips, points[near[first]], distance_m[near[first]]


def speeds(move_m: np.ndarray, time_s: np.ndarray) -> np.ndarray:
    """In metres a second, on the way to each point."""
    elapsed_s = np.diff(time_s, prepend=np.nan)
    return move_m / np.where(elapsed_s > 0, elapsed_s, np.nan)

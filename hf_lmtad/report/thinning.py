"""Thins a line by its shape, so that corners and stops stay: Douglas and Peucker's method, largest error first."""

import heapq

import numpy as np
from numba import njit

from hf_lmtad.corpus import Trajectories
from hf_lmtad.corpus.positions import in_space


def shape_of(track: Trajectories, timed: bool = True) -> np.ndarray:
    """(points, axes) in metres. Time and numbers such as altitude are further axes, so a stop or a dive is a corner."""
    space = pad_missing(in_space(track.x, track.y, track.geographic))
    if not timed or not len(space):
        return space
    others = pad_missing(np.column_stack([track.time_s, *track.numbers.values()]))
    others -= others.min(0)
    extent_m = max(np.ptp(space, axis=0).max(), 1)
    return np.column_stack([space, others * extent_m / np.maximum(others.max(0), 1e-9)])


def pad_missing(values: np.ndarray) -> np.ndarray:
    """In each column, NaN takes the last value before it, and so makes no corner."""
    rows = np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(len(values))[:, None]))
    first_known = np.isfinite(values).argmax(0) if len(values) else 0
    return np.nan_to_num(np.take_along_axis(values, np.maximum(rows, first_known), 0))


def simplified(shape: np.ndarray, most_points: int) -> np.ndarray:
    """The positions, in order, of the points that matter most to this line."""
    if len(shape) <= most_points:
        return np.arange(len(shape))
    return np.flatnonzero(importance(np.ascontiguousarray(shape), most_points) > 0)


@njit(cache=True, nogil=True)
def importance(shape: np.ndarray, most_points: int) -> np.ndarray:
    """For the `most_points` that matter most, how far the line would stray without them. 0 for the others."""
    error, last = np.zeros(len(shape)), len(shape) - 1
    error[0] = error[last] = np.inf
    distance, point = _furthest(shape, 0, last)
    pieces = [(-distance, point, 0, last)]
    for _ in range(most_points - 2):
        negated, point, first, last = heapq.heappop(pieces)
        if not negated:
            break
        error[point] = -negated
        for start, end in ((first, point), (point, last)):
            distance, further = _furthest(shape, start, end)
            heapq.heappush(pieces, (-min(distance, error[point]), further, start, end))
    return error


@njit(cache=True, nogil=True)
def _furthest(shape: np.ndarray, first: int, last: int) -> tuple[float, int]:
    """Among the points between two, the one that is furthest from the segment that joins them, and how far."""
    chord = shape[last] - shape[first]
    chord_squared = max((chord**2).sum(), 1e-300)
    worst_squared, worst = 0.0, first
    for point in range(first + 1, last):
        along = squared = 0.0
        for axis in range(len(chord)):
            along += (shape[point, axis] - shape[first, axis]) * chord[axis]
        share = min(max(along / chord_squared, 0.0), 1.0)
        for axis in range(len(chord)):
            squared += (shape[point, axis] - shape[first, axis] - share * chord[axis]) ** 2
        if squared > worst_squared:
            worst_squared, worst = squared, point
    return np.sqrt(worst_squared), worst

"""Square cells and moves in metres. Neither has an origin, so they work alike anywhere on Earth."""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from hf_lmtad.corpus.positions import EARTH_RADIUS_M
from hf_lmtad.corpus.trajectories import Trajectories, offsets_of

MISSING = -1  # the code of a value that the data lacks
DEGREE_M = EARTH_RADIUS_M * np.pi / 180
_HALF = 1 << 29  # a cell's row and column take 30 bits each


def cell_codes(x: np.ndarray, y: np.ndarray, geographic: bool, size_m: float) -> np.ndarray:
    """On the globe each row of cells has its own width in degrees, which keeps the cells square."""
    if geographic:
        row = np.floor(y * (DEGREE_M / size_m))
        column = np.floor(x * (DEGREE_M / size_m) * _narrowing(row, size_m))
    else:
        row, column = np.floor(y / size_m), np.floor(x / size_m)
    unknown = np.isnan(column)
    row[unknown] = column[unknown] = 0
    codes = ((row.astype(np.int64) + _HALF) << 30) + column.astype(np.int64) + _HALF
    codes[unknown] = MISSING
    return codes


def _narrowing(row: np.ndarray, size_m: float) -> np.ndarray:
    return np.cos((row + 0.5) * (size_m / EARTH_RADIUS_M))


def cell_centre(code: Any, geographic: bool, size_m: float) -> tuple[Any, Any]:
    """Of one code, or of an array of them."""
    row, column = (part - _HALF for part in divmod(code, 2 * _HALF))
    x, y = (column + 0.5) * size_m, (row + 0.5) * size_m
    return (x / DEGREE_M / _narrowing(row, size_m), y / DEGREE_M) if geographic else (x, y)


def displacements_m(points: Trajectories, start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """East and north, from each of the points `start` to its `end`."""
    return offset_m(points.x[start], points.y[start], points.x[end], points.y[end], points.geographic)


@register_jitable
def offset_m(from_x: Any, from_y: Any, to_x: Any, to_y: Any, geographic: bool) -> tuple[Any, Any]:
    """East and north, for arrays or, within numba, for numbers."""
    east, north = to_x - from_x, to_y - from_y
    if not geographic:
        return east, north
    return shorter_way(east) * DEGREE_M * np.cos((from_y + to_y) * (np.pi / 360)), north * DEGREE_M


@register_jitable
def shorter_way(degrees_east: Any) -> Any:
    return degrees_east - 360 * np.rint(degrees_east / 360)


def _from_before(points: Trajectories, values: np.ndarray) -> np.ndarray:
    """Blank what was measured across two trajectories."""
    values[points.offsets[:-1][points.lengths > 0]] = np.nan
    return values


def moves_m(points: Trajectories) -> tuple[np.ndarray, np.ndarray]:
    """East and north from the point before; NaN at a trajectory's first."""
    at = np.arange(len(points.x))
    east, north = displacements_m(points, at - 1, at)
    return _from_before(points, east), north


def gaps_s(points: Trajectories) -> np.ndarray:
    return _from_before(points, points.time_s - points.time_s[np.arange(len(points.x)) - 1])


# Moves are binned by ring, in units, and by sector. Rings are one unit wide, then grow; far ones have few sectors.
RING_EDGES = np.concatenate([np.arange(0.5, 4), 4.5 * 1.25 ** np.arange(12), 52.4 * 2.0 ** np.arange(1, 6)])
SECTORS = np.array([1, 8, 12, 20, 24] + [32] * 11 + [8] * 6)
RING_STARTS = offsets_of(SECTORS)
MOVES = int(RING_STARTS[-1])


def move_codes(east: np.ndarray, north: np.ndarray) -> np.ndarray:
    """From moves in units. Codes rise with the ring."""
    length = np.sqrt(east * east + north * north)
    unknown = np.isnan(length)
    ring = RING_EDGES.searchsorted(length)
    turns = np.arctan2(east, north) / (2 * np.pi)
    turns[unknown] = 0
    sectors = SECTORS[ring]
    codes = RING_STARTS[ring] + np.rint(turns * sectors).astype(np.int64) % sectors
    codes[unknown] = MISSING
    return codes


def move_centre(code: int) -> tuple[float, float]:
    """A move's length in units, and its bearing in turns from north."""
    ring = int(RING_STARTS.searchsorted(code, "right")) - 1
    length = RING_EDGES[ring - 1 : ring + 1].mean() if ring else 0
    return float(length), float((code - RING_STARTS[ring]) / SECTORS[ring])


def move_areas() -> np.ndarray:
    """Of each move's bin, in square units. The last ring is taken to end at twice its start."""
    return (np.pi * np.diff(np.concatenate([[0], RING_EDGES, 2 * RING_EDGES[-1:]]) ** 2) / SECTORS).repeat(SECTORS)

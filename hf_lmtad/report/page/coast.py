"""Land, lakes and borders from Natural Earth: in full near the data, and ever coarser away from it."""

from importlib.resources import files

import numpy as np

from hf_lmtad.report.page.encoding import Json, steps_of

LAYERS = ("land", "lakes", "borders")
UNIT_DEGREES = 0.0005  # 55 m, far finer than the maps that the outlines come from
_MOST_POINTS = 60_000
_FULL_DETAIL_DEGREES = 2.0
_ERROR_BY_DISTANCE = 1 / 200  # a view that reaches so far then shows an error of a few pixels at its edge


def coast_near(lon: np.ndarray, lat: np.ndarray) -> Json:
    """Each layer's lines. coast.npz is made by scripts/build_coast.py."""
    with files(__package__).joinpath("coast.npz").open("rb") as file, np.load(file) as stored:
        points = stored["steps"].cumsum(1).T
        error_degrees = UNIT_DEGREES * 2.0 ** stored["log2_error"].astype(float)
        lengths, layers = stored["lengths"], stored["layers"]
    column, row = _cell(*(points.T * UNIT_DEGREES))
    beyond = np.maximum(_distances_degrees(lon, lat)[column, row] - _FULL_DETAIL_DEGREES, 0)
    error_degrees[error_degrees < beyond * _ERROR_BY_DISTANCE] = 0
    kept = np.flatnonzero(error_degrees > np.partition(error_degrees, -_MOST_POINTS)[-_MOST_POINTS])
    line_of = np.arange(len(lengths)).repeat(lengths)[kept]
    coast: Json = {name: [] for name in LAYERS}
    for piece in np.split(np.arange(len(kept)), np.flatnonzero(np.diff(line_of)) + 1):
        name = LAYERS[layers[line_of[piece[0]]]]
        if len(piece) > (1 if name == "borders" else 3):
            coast[name].append(steps_of(points[kept[piece]]))
    return coast | {"unit": UNIT_DEGREES}


def _cell(lon: np.ndarray, lat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of one degree."""
    return np.floor(lon + 180).astype(int) % 360, np.clip(np.floor(lat + 90), 0, 179).astype(int)


def _distances_degrees(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """(360, 180): the steps from each cell to the nearest one that holds a position."""
    is_reached = np.zeros((360, 180), bool)
    is_reached[_cell(lon, lat)] = True
    distances = np.zeros(is_reached.shape)
    for _ in range(180):
        distances += ~is_reached
        is_reached |= np.roll(is_reached, 1, 0) | np.roll(is_reached, -1, 0)
        is_reached[:, 1:] |= is_reached[:, :-1].copy()
        is_reached[:, :-1] |= is_reached[:, 1:].copy()
    return distances

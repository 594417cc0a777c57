"""Normal trips as lines, for the background of a map."""

import numpy as np

from hf_lmtad.corpus import Trajectories
from hf_lmtad.corpus.positions import in_space
from hf_lmtad.report.thinning import simplified

_LINE_POINTS = 120
_BREAK_MOVES = 12  # a move this many times the usual is a gap in the data, not a road


def middle_lon(points: Trajectories) -> float:
    """Longitudes are drawn within 180 degrees of this one, so that no line is torn."""
    lon = points.x[~np.isnan(points.x)]
    middle = float(np.angle(np.exp(1j * np.radians(lon)).sum(), deg=True))
    if (lon > middle + 180).any():  # an axis then reads 179, 180, 181 rather than -181, -180, -179
        middle += 360 * (middle < -90)
    return middle


def near_lon(lon: np.ndarray, middle: float) -> np.ndarray:
    """A line's longitudes, starting near `middle` and with no jump of 360 degrees."""
    return np.unwrap(lon - 360 * np.rint((lon - middle) / 360), period=360)


def traffic_pieces(routes: Trajectories, most_points: int) -> list[np.ndarray]:
    """The points of each line to draw: as many of `routes`, from the first on, as fit."""
    located = np.flatnonzero(~np.isnan(routes.x))
    space = in_space(routes.x[located], routes.y[located], routes.geographic)
    move_m, starts = np.linalg.norm(np.diff(space, axis=0), axis=1), np.diff(routes.owner[located]) != 0
    moving = move_m[~starts & (move_m > 0)]
    # Without the many tiny moves of ships at anchor, beside which every real move would be a gap.
    usual_m = np.quantile(np.append(moving[moving >= moving.mean() / 10] if len(moving) else [], 0), 0.75)
    pieces, total = [], 0
    for piece in np.split(np.arange(len(located)), np.flatnonzero(starts | (move_m > _BREAK_MOVES * usual_m)) + 1):
        if total >= most_points:
            break
        if len(piece) > 1:
            pieces.append(located[piece[simplified(space[piece], _LINE_POINTS)]])
            total += len(pieces[-1])
    return pieces

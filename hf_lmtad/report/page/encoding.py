"""Values as the page holds them."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from hf_lmtad.corpus import Trajectories
from hf_lmtad.report.background import near_lon
from hf_lmtad.report.thinning import shape_of, simplified

Json = dict[str, Any]


def as_script_json(value: Any) -> str:
    """ASCII JSON with no `<`, so that nothing in it can end the script element that holds it."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def short_numbers(values: np.ndarray) -> list[float | None]:
    """To five digits, with None for NaN."""
    return [float(f"{value:.5g}") if np.isfinite(value) else None for value in values.tolist()]


def steps_of(whole_numbers: np.ndarray) -> list[int]:
    """Each number as its difference from the one before, which is shorter. The columns of a row stay together."""
    return np.diff(np.rint(whole_numbers).astype(np.int64), axis=0, prepend=0).ravel().tolist()


@dataclass(frozen=True)
class Grid:
    """Positions are whole numbers of `unit`: about a metre in degrees, or a centimetre in plain metres."""

    geographic: bool
    middle_lon: float

    @property
    def unit(self) -> float:
        return 1e-5 if self.geographic else 0.01

    def line(self, x: np.ndarray, y: np.ndarray) -> list[int]:
        east = near_lon(x, self.middle_lon) if self.geographic else x
        return steps_of(np.column_stack([east, y]) / self.unit)

    def outlines(self, tracks: Trajectories, most_points: int) -> list[list[int]]:
        """A thinned line for each track that has a position."""
        tracks = tracks.where(~np.isnan(tracks.x))
        shape = shape_of(tracks, timed=False)
        pieces = [piece for piece in np.split(np.arange(len(shape)), tracks.offsets[1:-1]) if len(piece)]
        kept = (piece[simplified(shape[piece], most_points)] for piece in pieces)
        return [self.line(tracks.x[points], tracks.y[points]) for points in kept]

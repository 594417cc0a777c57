"""An event as it is found, before it has an id, coordinates or a clock."""

from dataclasses import dataclass

import numpy as np

ENCOUNTER, DISRUPTION = "encounter", "disruption"
_WITHIN_RADIUS = 0.9  # of the positions; the rest may be strays


@dataclass(frozen=True)
class Happening:
    kind: str
    start_s: float
    end_s: float
    centre: np.ndarray  # as `in_space` gives it
    radius_m: float
    rows: np.ndarray  # of its trajectories, in the corpus
    score: float
    text: str
    way: str | None = None  # in which a disruption's members were odd


def circle_around(space: np.ndarray, least_radius_m: float) -> tuple[np.ndarray, float]:
    """The centre and radius of (n, 3) positions."""
    centre = np.median(space, axis=0)
    return centre, max(float(np.quantile(np.linalg.norm(space - centre, axis=1), _WITHIN_RADIUS)), least_radius_m)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count > 1)}" if count else f"no {noun}"

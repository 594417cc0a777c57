"""The settings that turn trajectories into tokens, and how they are fitted to the data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from hf_lmtad.corpus.trajectories import Trajectories
from hf_lmtad.errors import InputError
from hf_lmtad.tokenization.geometry import MISSING, cell_codes, gaps_s, moves_m

SCALES = ("cell_m", "move_m", "h3_resolution", "time_bins", "arrival_minutes", "thin_s")  # what a user can set
CELL_LEVELS = ("cell", "cell2", "cell4", "cell8", "cell16", "cell32")
PAPER_CELL_M = 100.0
_LONE_SHARE = 0.04  # of the points may lie in cells that no other trajectory visits
_FEW_PLACES = 100
_SAMPLE_POINTS = 1_000_000


@dataclass(frozen=True)
class Scheme:
    kind: str
    recipe: str
    geographic: bool
    predict: tuple[str, ...] = ()
    context: tuple[str, ...] = ()
    cell_m: float = PAPER_CELL_M
    move_m: float = 25.0
    h3_resolution: int = 9
    gap_s: float | None = None  # the usual time between points
    gap_range_s: tuple[float, ...] = ()  # where 98% of the gaps lie
    time_bins: float = 4  # to each doubling of a gap
    arrival_minutes: float = 120
    thin_s: float = 0  # a route keeps its first point in each such interval

    @property
    def is_default_route(self) -> bool:
        return self.kind == "route" and self.recipe == "default"

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Scheme:
        values: dict[str, Any] = {name: tuple(v) if isinstance(v, list) else v for name, v in stored.items()}
        return cls(**values)


def thinned(points: Trajectories, thin_s: float) -> tuple[Trajectories, np.ndarray]:
    """Also the positions of the points kept. Intervals are fixed on the clock, so a prefix keeps the same points."""
    if not thin_s or not len(points.x):
        return points, np.arange(len(points.x))
    interval = np.floor(points.time_s / thin_s)
    kept = np.flatnonzero(np.append(True, (interval[1:] != interval[:-1]) | (points.owner[1:] != points.owner[:-1])))
    return points.with_points(kept, np.bincount(points.owner[kept], minlength=len(points))), kept


def fit_scheme(
    points: Trajectories,
    kind: str,
    recipe: str,
    predict: Sequence[str],
    context: Sequence[str],
    scales: Mapping[str, float],
) -> Scheme:
    """`predict` replaces the recipe's own choice of fields, `context` adds to it, `scales` are kept as given."""
    _check(scales)
    stride = len(points.x) // _SAMPLE_POINTS + 1
    points = points.take(np.arange(0, len(points), stride))
    fitted: dict[str, Any] = {}
    if kind == "route":
        fitted["thin_s"] = scales.get("thin_s", _fit_thinning_s(points))
        points, _ = thinned(points, fitted["thin_s"])
        fitted |= _fit_gaps(points) | {"move_m": _fit_move_m(points)}
    if np.isfinite(points.x).any():
        cell_m = _fit_cell_m(points, least_m=fitted["move_m"] / 2 if kind == "route" else PAPER_CELL_M)
        fitted["cell_m"] = max(cell_m, PAPER_CELL_M) if recipe == "paper" else cell_m
        # Hexagons of resolution 9 are about 325 m across, and each resolution has 7 times as many.
        fitted["h3_resolution"] = int(np.clip(9 - round(np.log(fitted["cell_m"] / 200) / np.log(7**0.5)), 0, 15))
    fitted.update(scales)
    scheme = Scheme(kind, recipe, points.geographic, **fitted)
    usual_predict, usual_context = _usual_fields(points, scheme)
    moves = ["move"] if scheme.is_default_route else []
    chosen = tuple(dict.fromkeys([*moves, *(predict or usual_predict)]))
    given = tuple(name for name in dict.fromkeys([*usual_context, *context]) if name not in chosen)
    return replace(scheme, predict=chosen, context=given)


def _check(scales: Mapping[str, float]) -> None:
    for name, value in scales.items():
        if name == "h3_resolution" and value not in range(16):
            raise InputError("h3_resolution must be a whole number from 0 to 15")
        if not 0 <= value < np.inf or (value == 0 and name not in ("thin_s", "h3_resolution")):
            raise InputError(f"{name} must be a positive number")


def _usual_fields(points: Trajectories, scheme: Scheme) -> tuple[list[str], list[str]]:
    if scheme.kind == "route":
        return (["cell"], []) if scheme.recipe == "paper" else ([], [*CELL_LEVELS, *(["gap"] if scheme.gap_s else [])])
    labels = ("place", "activity", "area", "mode", "venue_id")
    offered = [name for name in labels if name in points.labels and pd.notna(points.labels[name]).any()]
    offered += ["cell"] if np.isfinite(points.x).any() else []
    if np.isfinite(points.time_s).any():
        few_places = "place" in offered and len(pd.unique(points.labels["place"])) <= _FEW_PLACES
        offered.append("visit" if few_places else "arrival")
    return offered[:1] if scheme.recipe == "paper" else offered, ["user", "weekday"]


def _fit_thinning_s(points: Trajectories) -> float:
    """Ten seconds tell as much as one, unless the trajectories are themselves short."""
    gaps = gaps_s(points)
    if not (gaps > 0).any():
        return 0
    durations_s = np.bincount(points.owner, np.nan_to_num(gaps))
    thin_s = float(min(10, np.median(durations_s[durations_s > 0]) / 64))
    return thin_s if thin_s >= 2 * np.median(gaps[gaps > 0]) else 0


def _fit_gaps(points: Trajectories) -> dict[str, Any]:
    gaps = gaps_s(points)
    if not (gaps > 0).any():
        return {}
    low, usual, high = np.quantile(gaps[gaps > 0], [0.01, 0.5, 0.99]).tolist()
    return {"gap_s": usual, "gap_range_s": (low, high)}


def _fit_move_m(points: Trajectories) -> float:
    """A quarter of a usual move, leaving out the jitter of standing still."""
    lengths = np.hypot(*moves_m(points))
    lengths = lengths[lengths > 0]
    if not len(lengths):
        raise InputError("nothing moves in this data; if its rows are visits, pass --kind routine")
    usual = np.median(lengths[lengths >= np.quantile(lengths, 0.9) / 30])
    return float(f"{max(usual / 4, np.quantile(lengths, 0.02) / 2):.2g}")


def _fit_cell_m(points: Trajectories, least_m: float) -> float:
    """The finest size at which new trajectories still fall in known cells, and halving still tells places apart."""
    size_m, cells = PAPER_CELL_M * 2**14, 0
    best_m = size_m
    while size_m >= max(least_m, 0.1):
        codes = cell_codes(points.x, points.y, points.geographic, size_m)
        _, visitors = count_visitors(codes, points.owner)
        if (visitors == 1).sum() > _LONE_SHARE * visitors.sum() and len(visitors) > 64:
            break
        if len(visitors) > 1.2 * cells:
            best_m, cells = size_m, len(visitors)
        size_m /= 2
    return best_m


def is_stated(values: np.ndarray) -> np.ndarray:
    return pd.notna(values) if values.dtype == object else values != MISSING


def count_visitors(values: np.ndarray, owner: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct codes or labels, and the number of trajectories that have each."""
    known = is_stated(values)
    index, distinct = pd.factorize(values[known])
    pairs = pd.unique(owner[known] * len(distinct) + index)
    return distinct, np.bincount(pairs % max(len(distinct), 1), minlength=len(distinct))

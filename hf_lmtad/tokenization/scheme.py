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
SLOWEST_THINNING = 8  # training also shows trips with only one in this many of their fixes
_LONE_SHARE = 0.04  # of the points may lie in cells that no other trajectory visits
_FEW_PLACES = 100
_SAMPLE_POINTS = 1_000_000


@dataclass(frozen=True)
class NumberScale:
    """Of a numeric column, in its own unit."""

    name: str
    centre: float
    spread: float
    change: float  # a fair-sized one over a stride of the middle length


@dataclass(frozen=True)
class StrideScales:
    extent_m: float  # of a usual trip, corner to corner
    fastest_m_s: float  # no mover is faster; without times, in metres for each fix
    duration_s: float | None = None  # of a usual trip
    took_s: tuple[float, ...] = ()  # by a usual stride of each length
    numbers: tuple[NumberScale, ...] = ()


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
    strides: StrideScales | None = None  # if the model also reads routes in strides

    @property
    def stride_scales(self) -> StrideScales:
        """For code that only a model with strides reaches."""
        assert self.strides
        return self.strides

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Scheme:
        values = _with_tuples(stored)
        if strides := values.get("strides"):
            strides = _with_tuples(strides)
            strides["numbers"] = tuple(NumberScale(**number) for number in strides["numbers"])
            values["strides"] = StrideScales(**strides)
        return cls(**values)


def _with_tuples(stored: Mapping[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in stored.items()}


def thinned(points: Trajectories, thin_s: float) -> tuple[Trajectories, np.ndarray]:
    """Also the positions of the points kept. Intervals are fixed on the clock, so a prefix keeps the same points."""
    if not thin_s or not len(points.x):
        return points, np.arange(len(points.x))
    interval = np.floor(points.time_s / thin_s)
    kept = np.flatnonzero(np.append(True, (interval[1:] != interval[:-1]) | (points.owner[1:] != points.owner[:-1])))
    return points.with_points(kept, np.bincount(points.owner[kept], minlength=len(points))), kept


def sample_of(points: Trajectories) -> Trajectories:
    """Enough to fit scales on."""
    return points.take(np.arange(0, len(points), len(points.x) // _SAMPLE_POINTS + 1))


def fit_routes(points: Trajectories, scheme: Scheme, scales: Mapping[str, float], least_cell_m: float = 0) -> Scheme:
    """`scales` are kept as given."""
    thin_s = scales.get("thin_s", _fit_thinning_s(points))
    points, _ = thinned(points, thin_s)
    move_m = _fit_move_m(points)
    fitted = _fit_gaps(points) | _fit_cells(points, least_m=move_m / 2)
    fitted.update(thin_s=thin_s, move_m=move_m)
    fitted["cell_m"] = max(fitted["cell_m"], least_cell_m)
    fitted.update(scales)
    return replace(scheme, **fitted)


def fit_days(points: Trajectories, scheme: Scheme, scales: Mapping[str, float]) -> Scheme:
    fitted: dict[str, Any] = _fit_cells(points, least_m=PAPER_CELL_M) if np.isfinite(points.x).any() else {}
    fitted.update(scales)
    return replace(scheme, **fitted)


def with_fields(scheme: Scheme, predict: Sequence[str], context: Sequence[str]) -> Scheme:
    """A recipe's usual fields. Those that the user predicts replace them, and the user's context adds to them."""
    chosen = tuple(dict.fromkeys(scheme.predict or predict))
    given = tuple(name for name in dict.fromkeys([*context, *scheme.context]) if name not in chosen)
    return replace(scheme, predict=chosen, context=given)


def check_scales(scales: Mapping[str, float]) -> None:
    for name, value in scales.items():
        if name == "h3_resolution" and value not in range(16):
            raise InputError("h3_resolution must be a whole number from 0 to 15")
        if not 0 <= value < np.inf or (value == 0 and name not in ("thin_s", "h3_resolution")):
            raise InputError(f"{name} must be a positive number")


def offered_fields(points: Trajectories) -> list[str]:
    """What can be predicted of these visits, the plainest first."""
    labels = ("place", "activity", "area", "mode", "venue_id")
    offered = [name for name in labels if name in points.labels and pd.notna(points.labels[name]).any()]
    offered += ["cell"] if np.isfinite(points.x).any() else []
    if np.isfinite(points.time_s).any():
        few_places = "place" in offered and len(pd.unique(points.labels["place"])) <= _FEW_PLACES
        offered.append("visit" if few_places else "arrival")
    return offered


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


def _fit_cells(points: Trajectories, least_m: float) -> dict[str, Any]:
    cell_m = _fit_cell_m(points, least_m)
    # Hexagons of resolution 9 are about 325 m across, and each resolution has 7 times as many.
    return {"cell_m": cell_m, "h3_resolution": int(np.clip(9 - round(np.log(cell_m / 200) / np.log(7**0.5)), 0, 15))}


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

"""The sizes by which strides are measured, fitted so that a harbour, a city and an airspace need no options."""

from dataclasses import replace

import numpy as np

from hf_lmtad.corpus import Trajectories
from hf_lmtad.model.passes import Whole
from hf_lmtad.recipes.route.believing import believe, sustained_speeds
from hf_lmtad.recipes.route.strides import FIRST, LAST, LENGTHS, MIDDLE, Strides, walk
from hf_lmtad.tokenization.geometry import displacements_m, moves_m
from hf_lmtad.tokenization.scheme import NumberScale, StrideScales

_SPEED_MARGIN = 2  # times what all but the fastest 1% of trips keep up
_JOGGING_M_S = 3.0  # whatever is tracked can be carried this fast, however slow the data's movers are
_SMALL_CHANGE = 0.1  # of a column's spread; for one that mostly stays level, as an airliner's altitude does


def fit_stride_scales(points: Trajectories) -> StrideScales:
    points = points.take(np.flatnonzero(points.lengths > 1))
    durations_s = points.time_s[points.offsets[1:] - 1] - points.time_s[points.offsets[:-1]]
    is_timed = (durations_s > 0).any()
    fastest_m_s = _SPEED_MARGIN * np.quantile(sustained_speeds(points, np.hypot(*moves_m(points))), 0.99)
    extents_m = _extents_m(points)
    moved = extents_m > np.quantile(extents_m[extents_m > 0], 0.9) / 30  # the others only stood and jittered
    scales = StrideScales(
        extent_m=_rounded(np.median(extents_m[moved])),
        fastest_m_s=_rounded(max(fastest_m_s, _JOGGING_M_S if is_timed else 0)),
        numbers=tuple(_of_column(name, values) for name, values in points.numbers.items() if _varies(values)),
    )
    run = Whole(points)
    fixes, lengths = believe(run, scales), range(len(LENGTHS))
    walks = [walk(run, fixes, scales, length) for length in lengths]
    numbers = tuple(_with_change(number, walks[MIDDLE], k) for k, number in enumerate(scales.numbers))
    if not is_timed:
        return replace(scales, numbers=numbers)
    lasted = durations_s > 0
    duration_s = _rounded(np.median(durations_s[lasted & moved if (lasted & moved).any() else lasted]))
    took_s = tuple(_usual_took_s(walks[length], duration_s * LENGTHS[length]) for length in lengths)
    return replace(scales, numbers=numbers, duration_s=duration_s, took_s=took_s)


def _extents_m(points: Trajectories) -> np.ndarray:
    east, north = displacements_m(points, points.offsets[points.owner], np.arange(len(points.x)))
    starts = points.offsets[:-1]
    return np.hypot(*(np.maximum.reduceat(v, starts) - np.minimum.reduceat(v, starts) for v in (east, north)))


def _usual_took_s(strides: Strides, otherwise_s: float) -> float:
    took_s = strides.rows["took_s"][~strides.rows["is_open"]]
    return _rounded(np.median(took_s[took_s > 0])) if (took_s > 0).any() else otherwise_s


def _varies(values: np.ndarray) -> bool:
    stated = values[np.isfinite(values)]
    return len(stated) > 0 and stated.min() < stated.max()


def _of_column(name: str, values: np.ndarray) -> NumberScale:
    stated = values[np.isfinite(values)]
    low, centre, high = np.quantile(stated, [0.1, 0.5, 0.9])
    spread = _rounded((high - low) / 2 or stated.std())
    # Rounded to a tenth of the spread, so that a checkpoint never holds one of the data's own values.
    return NumberScale(name, float(np.rint(centre / spread * 10) * spread / 10), spread, spread * _SMALL_CHANGE)


def _with_change(number: NumberScale, strides: Strides, column: int) -> NumberScale:
    changes = np.abs(strides.numbers[:, column, LAST] - strides.numbers[:, column, FIRST])
    fair = np.quantile(np.append(changes[np.isfinite(changes)], 0), 0.75)
    return replace(number, change=_rounded(max(fair, number.change)))


def _rounded(value: float | np.floating) -> float:
    return float(f"{value:.2g}")

"""Anomalies made from real routes: the paper's shifts and detours, and four that stay on the roads."""

from dataclasses import replace

import numpy as np
from pyproj import Geod

from hf_lmtad.corpus.trajectories import Trajectories, ordinals, ranges
from hf_lmtad.evaluation.injected import PER_KIND, Injected, holds_for_all, refilled, sample

PAPER_SETTINGS = ((3, 0.1), (5, 0.1), (3, 0.3))  # units moved, share of the points
FEWEST_POINTS = 6
UNITS_PER_ROUTE = 60
MOVING_UNITS = 5  # a route that spans less has no direction or speed to change
DIRECT_STRETCH, LONG_WAY_STRETCH = 1.7, 2.2  # distance travelled over the straight distance
SPEEDING_SHARE, SPEEDING_FACTOR = 0.45, 3
STOP_POINTS = (10, 40)
EARTH = Geod(ellps="WGS84")


def route_anomalies(routes: Trajectories, rng: np.random.Generator) -> dict[str, Injected]:
    """Copies of each kind. A kind is empty if no route lends itself to it."""
    unit = unit_m(routes)
    moving = routes.take(np.flatnonzero((routes.lengths >= FEWEST_POINTS) & (_reach_m(routes) >= MOVING_UNITS * unit)))
    is_timed = holds_for_all(moving, np.isfinite(moving.time_s))
    return paper_anomalies(routes, unit, rng) | {
        "long-way": _long_way(moving, unit, rng),
        "reverse": _reverse(sample(moving, moving.lengths > 0, rng)),
        "speeding": _speeding(sample(moving, is_timed, rng), rng),
        "long-stop": _long_stop(sample(moving, is_timed, rng), rng),
    }


def paper_anomalies(routes: Trajectories, unit: float, rng: np.random.Generator) -> dict[str, Injected]:
    """`shift-C-S` and `detour-C-S`: a share S of the points moved by C units of `unit` metres."""
    return {
        f"{name}-{units}-{share}": make(sample(routes, routes.lengths >= FEWEST_POINTS, rng), units * unit, share, rng)
        for name, make in (("shift", _shift), ("detour", _detour))
        for units, share in PAPER_SETTINGS
    }


def unit_m(routes: Trajectories) -> float:
    """The power of ten nearest to a sixtieth of a typical route's reach: 100 m for a city's taxis."""
    reach_m = np.sort(_reach_m(routes))
    if not reach_m.any():
        return 1.0
    # Weighted by reach, so that a harbour's moored vessels do not set the scale.
    typical_m = reach_m[np.searchsorted(reach_m.cumsum(), reach_m.sum() / 2)]
    return float(10.0 ** np.round(np.log10(typical_m / UNITS_PER_ROUTE)))


def _shift(routes: Trajectories, distance_m: float, share: float, rng: np.random.Generator) -> Injected:
    """Scattered points move, each in its own direction. The two ends stay."""
    position = ordinals(routes.lengths)
    is_end = (position == 0) | (position == routes.lengths[routes.owner] - 1)
    shuffled = np.lexsort((rng.random(len(position)) + is_end, routes.owner))
    changed = np.zeros(len(position), bool)
    changed[shuffled] = position < _count(routes, share)[routes.owner]
    return Injected(_moved(routes, changed * distance_m, rng.uniform(0, 360, len(position))), changed)


def _detour(routes: Trajectories, distance_m: float, share: float, rng: np.random.Generator) -> Injected:
    """A run of points moves sideways, as one."""
    count = _count(routes, share)
    first, changed = _inner_run(routes, count, rng)
    heading = _heading_and_distance(routes, first - 1, first + count)[0] + rng.choice([-90, 90], len(routes))
    return Injected(_moved(routes, changed * distance_m, heading[routes.owner]), changed)


def _long_way(routes: Trajectories, unit: float, rng: np.random.Generator) -> Injected:
    """The start of one direct route joined to the end of another, where they cross."""
    first, last = routes.offsets[:-1][routes.owner], routes.offsets[1:][routes.owner] - 1
    point = np.arange(len(first))
    travelled_m = _heading_and_distance(routes, np.maximum(point - 1, first), point)[1].cumsum()
    before_m, after_m = travelled_m - travelled_m[first], travelled_m[last] - travelled_m
    is_direct = before_m + after_m <= DIRECT_STRETCH * _heading_and_distance(routes, first, last)[1]
    inner = rng.permutation(point[is_direct & (point - first >= 2) & (last - point >= 2)])

    # Sorted by cell, the points that follow each other are random pairs from the same place.
    bearing, distance_m = _heading_and_distance(routes, inner[:1].repeat(len(inner)), inner)
    east, north = (distance_m * wave(np.radians(bearing)) // unit for wave in (np.sin, np.cos))
    order = np.lexsort((east, north))
    together = (np.diff(east[order]) == 0) & (np.diff(north[order]) == 0)
    leave, join = inner[order][:-1][together], inner[order][1:][together]
    straight_m = _heading_and_distance(routes, first[leave], last[join])[1]
    is_long = (before_m[leave] + after_m[join] > LONG_WAY_STRETCH * straight_m) & (straight_m >= MOVING_UNITS * unit)
    pairs = rng.permutation(np.flatnonzero(is_long))
    pairs = pairs[np.sort(np.unique(routes.owner[leave[pairs]], return_index=True)[1])][:PER_KIND]
    pairs = pairs[np.argsort(leave[pairs])]
    leave, join = leave[pairs], join[pairs]

    starts = np.stack([first[leave], join + 1], 1)
    counts = np.stack([leave + 1, last[join] + 1], 1) - starts
    points = ranges(starts.ravel(), counts.ravel())
    joined = refilled(routes, routes.owner[leave], points, counts.sum(1))
    return Injected(_retimed(joined, _gaps_s(routes)[points]), np.zeros(len(points), bool))


def _reverse(routes: Trajectories) -> Injected:
    points = routes.offsets[1:][routes.owner] - 1 - ordinals(routes.lengths)
    backwards = routes.with_points(points, routes.lengths)
    time_s = routes.time_s[routes.offsets[:-1]] + routes.time_s[routes.offsets[1:] - 1]
    return Injected(replace(backwards, time_s=time_s[routes.owner] - backwards.time_s), np.zeros(len(points), bool))


def _speeding(routes: Trajectories, rng: np.random.Generator) -> Injected:
    """A stretch is covered three times as fast. Fixes come as often as before, so fewer fall in it."""
    count = (_count(routes, SPEEDING_SHARE) // SPEEDING_FACTOR).clip(1) * SPEEDING_FACTOR
    first, in_stretch = _inner_run(routes, count, rng)
    kept = ~in_stretch | ((np.arange(len(in_stretch)) + 1 - first[routes.owner]) % SPEEDING_FACTOR == 0)
    faster = routes.with_points(np.flatnonzero(kept), routes.lengths - count + count // SPEEDING_FACTOR)
    changed = in_stretch[kept]
    return Injected(_retimed(faster, _gaps_s(faster) / np.where(changed, SPEEDING_FACTOR, 1)), changed)


def _long_stop(routes: Trajectories, rng: np.random.Generator) -> Injected:
    """One point repeats, at the route's mean interval, for half as many fixes as the route has (10 to 40)."""
    extra = (routes.lengths // 2).clip(*STOP_POINTS)
    copies = np.ones(len(routes.x), int)
    copies[_inner_run(routes, np.ones_like(extra), rng)[0]] += extra
    points = np.arange(len(copies)).repeat(copies)
    stopped, changed = routes.with_points(points, routes.lengths + extra), np.diff(points, prepend=-1) == 0
    gaps_s = _gaps_s(routes)
    interval_s = np.bincount(routes.owner, gaps_s, len(routes)) / (routes.lengths - 1)
    return Injected(_retimed(stopped, np.where(changed, interval_s[stopped.owner], gaps_s[points])), changed)


def _count(routes: Trajectories, share: float) -> np.ndarray:
    return (routes.lengths * share).round().astype(int).clip(1)


def _inner_run(routes: Trajectories, count: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A random run of `count` points in each route, clear of its ends: where it starts, and which points it holds."""
    first = routes.offsets[:-1] + rng.integers(1, routes.lengths - count)
    inside = np.zeros(len(routes.x), bool)
    inside[ranges(first, count)] = True
    return first, inside


def _reach_m(routes: Trajectories) -> np.ndarray:
    """How far each route gets from its start."""
    reach_m = np.zeros(len(routes))
    from_start_m = _heading_and_distance(routes, routes.offsets[:-1][routes.owner], np.arange(len(routes.x)))[1]
    np.maximum.at(reach_m, routes.owner, from_start_m)
    return reach_m


def _heading_and_distance(routes: Trajectories, start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Degrees clockwise from north, and metres, from each point to another."""
    x, y = routes.x, routes.y
    if routes.geographic:
        heading, _, distance_m = EARTH.inv(x[start], y[start], x[end], y[end])
        return np.asarray(heading), np.asarray(distance_m)
    east_m, north_m = x[end] - x[start], y[end] - y[start]
    return np.degrees(np.arctan2(east_m, north_m)), np.hypot(east_m, north_m)


def _moved(routes: Trajectories, distance_m: np.ndarray, heading: np.ndarray) -> Trajectories:
    if routes.geographic:
        x, y, _ = EARTH.fwd(routes.x, routes.y, heading, distance_m)
    else:
        x, y = routes.x + distance_m * np.sin(np.radians(heading)), routes.y + distance_m * np.cos(np.radians(heading))
    return replace(routes, x=np.where(distance_m > 0, x, routes.x), y=np.where(distance_m > 0, y, routes.y))


def _gaps_s(routes: Trajectories) -> np.ndarray:
    """Seconds since the point before; 0 for a first point."""
    return np.where(ordinals(routes.lengths) > 0, np.diff(routes.time_s, prepend=0), 0)


def _retimed(routes: Trajectories, gaps_s: np.ndarray) -> Trajectories:
    """The routes with the same starts and new gaps. One with any gap unknown loses its times."""
    first = routes.offsets[:-1][routes.owner]
    elapsed_s = np.nan_to_num(gaps_s).cumsum()
    is_known = holds_for_all(routes, np.isfinite(gaps_s))[routes.owner]
    time_s = np.where(is_known, routes.time_s[first] + elapsed_s - elapsed_s[first], np.nan)
    return replace(routes, time_s=time_s, utc_offset_s=routes.utc_offset_s[first])

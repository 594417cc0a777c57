"""Anomalies made from real routes: the paper's shifts and detours, and odd behaviour."""

from dataclasses import replace
from typing import Any

import numpy as np
from pyproj import Geod

from hf_lmtad.corpus.trajectories import NEXT_FIX, Trajectories, ordinals, ranges
from hf_lmtad.evaluation.injected import PER_KIND, Injected, holds_for_all, refilled, sample

PAPER_SETTINGS = ((3, 0.1), (5, 0.1), (3, 0.3))  # units moved, share of the points
FEWEST_POINTS = 6
UNITS_PER_ROUTE = 60
MOVING_UNITS = 5  # a route that spans less has no direction or speed to change
DIRECT_STRETCH, LONG_WAY_STRETCH = 1.7, 2.2  # distance travelled over the straight distance
SPEEDING_SHARE, SPEEDING_FACTOR = 0.45, 3
SLOW_SHARE, SLOW_FACTOR = 0.4, 3
SILENT_SHARE, TURN_BACK_SHARE = 0.5, 0.25
FEWEST_ADDED, CIRCLES = 12, 2  # a stop, or circling, adds half as many fixes as the route has
BEHAVIOUR_KINDS = ("long-way", "reverse", "speeding", "long-stop", "slow", "silence", "circling", "turn-back")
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
        "slow": _slow(sample(moving, is_timed, rng), rng),
        "silence": _silence(sample(moving, is_timed, rng), rng),
        "circling": _circling(sample(moving, moving.lengths > 0, rng), rng),
        "turn-back": _turn_back(sample(moving, moving.lengths > 0, rng), rng),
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
    travelled_m = _steps_m(routes).cumsum()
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
    backwards = _without_next_fix(replace(backwards, time_s=time_s[routes.owner] - backwards.time_s))
    return Injected(backwards, np.zeros(len(points), bool))


def _speeding(routes: Trajectories, rng: np.random.Generator) -> Injected:
    """A stretch is covered three times as fast. Fixes come as often as before, so fewer fall in it."""
    count = (_count(routes, SPEEDING_SHARE) // SPEEDING_FACTOR).clip(1) * SPEEDING_FACTOR
    first, in_stretch = _inner_run(routes, count, rng)
    kept = ~in_stretch | ((np.arange(len(in_stretch)) + 1 - first[routes.owner]) % SPEEDING_FACTOR == 0)
    faster = routes.with_points(np.flatnonzero(kept), routes.lengths - count + count // SPEEDING_FACTOR)
    changed = in_stretch[kept]
    return Injected(_retimed(faster, _gaps_s(faster) / np.where(changed, SPEEDING_FACTOR, 1)), changed)


def _long_stop(routes: Trajectories, rng: np.random.Generator) -> Injected:
    return _held(routes, _under_way(routes, rng))


def _held(routes: Trajectories, at: np.ndarray) -> Injected:
    """One point of each route repeats, at the route's mean interval."""
    extra = (routes.lengths // 2).clip(FEWEST_ADDED)
    copies = np.ones(len(routes.x), int)
    copies[at] += extra
    points = np.arange(len(copies)).repeat(copies)
    held, changed = routes.with_points(points, routes.lengths + extra), np.diff(points, prepend=-1) == 0
    gaps_s = _gaps_s(routes)
    interval_s = np.bincount(routes.owner, gaps_s, len(routes)) / (routes.lengths - 1)
    return Injected(_retimed(held, np.where(changed, interval_s[held.owner], gaps_s[points])), changed)


def _circling(routes: Trajectories, rng: np.random.Generator) -> Injected:
    """Two rounds to one side of the way, at the route's mean speed, and then on as before."""
    at = _under_way(routes, rng)
    held, changed = _held(routes, at)
    extra = held.lengths - routes.lengths
    length_m = np.bincount(routes.owner, _steps_m(routes), len(routes)) * extra / (routes.lengths - 1)
    radius_m, side = length_m / (2 * np.pi * CIRCLES), rng.choice([-1, 1], len(routes))
    half_turn = np.zeros(len(changed))
    half_turn[changed] = np.pi * (CIRCLES * (ordinals(extra) + 1) / extra.repeat(extra) % 1)
    # The chord from where a circle touches the way leaves it at half the angle turned.
    heading = _heading_and_distance(routes, at - 1, at)[0][held.owner] + side[held.owner] * np.degrees(half_turn)
    return Injected(_moved(held, 2 * radius_m[held.owner] * np.sin(half_turn), heading), changed)


def _slow(routes: Trajectories, rng: np.random.Generator) -> Injected:
    """A stretch takes three times as long. Fixes come as often as before, so more fall in it."""
    in_stretch = _run_around(routes, _under_way(routes, rng), _count(routes, SLOW_SHARE))
    copies = np.where(in_stretch, SLOW_FACTOR, 1)
    points = np.arange(len(copies)).repeat(copies)
    slower = routes.with_points(points, np.bincount(routes.owner[points], minlength=len(routes)))
    heading, distance_m = _heading_and_distance(routes, points, np.maximum(points - 1, 0))
    back_m = distance_m * (copies[points] - 1 - ordinals(copies)) / SLOW_FACTOR
    return Injected(_retimed(_moved(slower, back_m, heading), _gaps_s(routes)[points]), in_stretch[points])


def _silence(routes: Trajectories, rng: np.random.Generator) -> Injected:
    """A run of fixes is left out. Those on either side of it count as changed."""
    lost = _run_around(routes, _under_way(routes, rng), _count(routes, SILENT_SHARE))
    return Injected(routes.where(~lost), (np.roll(lost, 1) | np.roll(lost, -1))[~lost])


def _turn_back(routes: Trajectories, rng: np.random.Generator) -> Injected:
    """It goes back the way it came, turns again, and goes on as before."""
    turn, first = _under_way(routes, rng), routes.offsets[:-1]
    count = np.minimum(_count(routes, TURN_BACK_SHARE), turn - first)
    lengths = routes.lengths + 2 * count
    owner, position = np.arange(len(routes)).repeat(lengths), ordinals(lengths)
    since_turn = position - (turn - first)[owner]
    points = first[owner] + position - 2 * since_turn.clip(0, count[owner])
    is_backwards = (since_turn > 0) & (since_turn <= count[owner])
    turned = _retimed(routes.with_points(points, lengths), _gaps_s(routes)[points + is_backwards])
    return Injected(turned, (since_turn > 0) & (since_turn <= 2 * count[owner]))


def _under_way(routes: Trajectories, rng: np.random.Generator) -> np.ndarray:
    """A point of each route, clear of its ends. It is drawn by the distance travelled, so not where the route rests."""
    travelled_m, first, last = _steps_m(routes).cumsum(), routes.offsets[:-1], routes.offsets[1:] - 1
    wanted_m = travelled_m[first] + rng.uniform(0.35, 0.65, len(routes)) * (travelled_m[last] - travelled_m[first])
    return travelled_m.searchsorted(wanted_m).clip(first + 1, last - 1)


def _run_around(routes: Trajectories, middle: np.ndarray, count: np.ndarray) -> np.ndarray:
    """Which points lie in a run of `count` around each route's `middle`, clear of its ends."""
    inside = np.zeros(len(routes.x), bool)
    inside[ranges((middle - count // 2).clip(routes.offsets[:-1] + 1, routes.offsets[1:] - 1 - count), count)] = True
    return inside


def _steps_m(routes: Trajectories) -> np.ndarray:
    """From the point before; 0 for a first point."""
    point = np.arange(len(routes.x))
    return _heading_and_distance(routes, np.maximum(point - 1, routes.offsets[:-1][routes.owner]), point)[1]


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
    return _without_next_fix(replace(routes, time_s=time_s, utc_offset_s=routes.utc_offset_s[first]))


def _without_next_fix(routes: Trajectories) -> Trajectories:
    """The track's next fix does not follow from a new end."""
    unknown: dict[str, Any] = dict.fromkeys(NEXT_FIX, np.full(len(routes), np.nan))
    return replace(routes, **unknown)

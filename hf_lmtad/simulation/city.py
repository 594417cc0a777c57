"""Taxi trips through an invented city."""

import numpy as np
import pandas as pd

from hf_lmtad.corpus.trajectories import ranges
from hf_lmtad.errors import InputError
from hf_lmtad.reading.times import DAY_S
from hf_lmtad.simulation.shared import FIRST_DAY, coordinates, numbered, popularity, text
from hf_lmtad.simulation.streets import HABITS, PLACES, Streets, lay_out_streets

LABELS = ["normal", "detour", "jump", "long-way", "reverse", "speeding", "long-stop"]
LABELS += ["slow", "silence", "circling", "turn-back"]
NORMAL, DETOUR, JUMP, LONG_WAY, REVERSE, SPEEDING, LONG_STOP, SLOW, SILENCE, CIRCLING, TURN_BACK = range(len(LABELS))
# Moments, as multiples of the time that the trip would have taken, and how far along its way it is at each.
SCHEDULES = {
    REVERSE: ((0, 1), (1, 0)),
    SLOW: ((0, 0.25, 2.25, 2.5), (0, 0.25, 0.75, 1)),
    CIRCLING: ((0, 0.5, 1.3, 1.8), (0, 0.5, 0.5, 1)),
    TURN_BACK: ((0, 0.7, 1.1, 1.8), (0, 0.7, 0.3, 1)),
}
SILENT_BETWEEN = (0.2, 0.8)  # shares of the trip
CIRCLES, CIRCLE_M = 3, 170  # the radius of a round of one block
FIX_EVERY_S = 15
FEWEST_POINTS, MOST_POINTS = 20, 60
GPS_NOISE_M = 5
TRIPS_PER_TAXI = 50
DAYS = 14


def simulate_city(trips: int = 1500, seed: int = 0, anomaly_share: float = 0.03) -> pd.DataFrame:
    """GPS fixes, 15 s apart: trajectory_id, user_id, time (UTC), lat, lon and label.

    A normal trip has 20 to 60 points. `label` is "normal" or the kind of anomaly planted in the trip. The streets
    depend on the seed alone, so data for training and for testing should come from one seed.
    """
    if trips < 1 or not 0 <= anomaly_share <= 1 or seed < 0:
        raise InputError("a city needs at least 1 trip, an anomaly share from 0 to 1 and a seed of 0 or more")
    rng = np.random.default_rng(seed)
    streets = lay_out_streets(rng)
    kind = np.full(trips, NORMAL)
    planted = rng.choice(trips, round(trips * anomaly_share), replace=False)
    kind[planted] = 1 + np.arange(len(planted)) % (len(LABELS) - 1)
    taxis = -(-trips // TRIPS_PER_TAXI)
    taxi = rng.integers(taxis, size=trips)

    crossings, drive_s = streets.drive(*_itineraries(streets, kind, rng), taxi % HABITS)
    clock_s = _timetable(drive_s, streets.has_lights[crossings], kind, rng)
    stretch = np.array([SCHEDULES[own][0][-1] if own in SCHEDULES else 1 for own in range(len(LABELS))])[kind]
    lengths = (stretch * clock_s[:, -1] / FIX_EVERY_S).round().astype(int) + 1
    trip, fix = np.arange(trips).repeat(lengths), ranges(np.zeros(trips, int), lengths)
    moment = stretch[trip] * fix / (lengths[trip] - 1)
    along = np.select(
        [kind[trip] == own for own in SCHEDULES], [np.interp(moment, *s) for s in SCHEDULES.values()], moment
    )
    # Each trip has its own stretch of one axis, so that a single interpolation places every fix.
    knots = (2 * np.arange(trips)[:, None] + clock_s / clock_s[:, -1:]).ravel()
    corners_m = streets.position_m[crossings.repeat(2, 1).ravel()]
    position_m = np.stack([np.interp(2 * trip + along, knots, axis) for axis in corners_m.T], 1)
    position_m += _off_road_m(kind, trip, fix, lengths, rng) + rng.normal(0, GPS_NOISE_M, position_m.shape)
    position_m[kind[trip] == CIRCLING] += _circles_m(moment[kind[trip] == CIRCLING])

    hour = (rng.choice([8, 13, 18], trips) + rng.normal(0, 2, trips)) % 24
    start_s = np.sort(DAY_S * rng.integers(DAYS, size=trips) + (3600 * hour).astype(int))
    time = FIRST_DAY + (start_s[trip] + FIX_EVERY_S * fix).astype("timedelta64[s]")
    points = pd.DataFrame(
        {
            "trajectory_id": text(numbered("trip", trips), trip),
            "user_id": text(numbered("taxi", taxis), taxi[trip]),
            "time": pd.DatetimeIndex(time.astype("datetime64[us]"), tz="UTC"),
            **coordinates(position_m),
            "label": text(LABELS, kind[trip]),
        }
    )
    is_silent = (kind[trip] == SILENCE) & (moment > SILENT_BETWEEN[0]) & (moment < SILENT_BETWEEN[1])
    return points[~is_silent].reset_index(drop=True)


def _circles_m(moment: np.ndarray) -> np.ndarray:
    """How far a trip that circles is from the place where it left its way."""
    angle = np.interp(moment, SCHEDULES[CIRCLING][0][1:3], (0, 2 * np.pi * CIRCLES))
    return CIRCLE_M * np.stack([np.sin(angle), 1 - np.cos(angle)], 1)


def _itineraries(streets: Streets, kind: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each trip's origin, and its two stops: a place on the way (the origin again, if direct) and the destination."""
    between_s = streets.between_s
    demand = np.outer(popularity(PLACES), popularity(PLACES)) * ((between_s > 280) & (between_s < 650))
    origin, destination = np.divmod(rng.choice(PLACES**2, len(kind), p=demand.ravel() / demand.sum()), PLACES)
    stretch = (between_s[origin] + between_s.T[destination]) / between_s[origin, destination][:, None]
    via = np.where(kind == LONG_WAY, np.abs(stretch - 2.2).argmin(1), origin)
    return origin, np.stack([via, destination], 1)


def _timetable(drive_s: np.ndarray, has_lights: np.ndarray, kind: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The seconds at which each trip reaches and then leaves each of its crossings: (trips, 2 * steps)."""
    moved = drive_s > 0
    progress = moved.cumsum(1) / moved.sum(1, keepdims=True)
    drive_s = drive_s * rng.lognormal(0, 0.1, (len(kind), 1)) * rng.lognormal(0, 0.1, drive_s.shape)
    red_light = moved & has_lights & (progress < 1) & (rng.random(moved.shape) < 0.4)
    spent_s = np.stack([drive_s, red_light * rng.uniform(5, 40, moved.shape)], 2)

    total_s = spent_s.sum((1, 2))
    usual_s = total_s.clip((FEWEST_POINTS - 1) * FIX_EVERY_S, (MOST_POINTS - 1) * FIX_EVERY_S)
    spent_s *= np.where(kind == LONG_WAY, 1, usual_s / total_s)[:, None, None]
    spent_s[(kind == SPEEDING)[:, None] & (progress > 0.25) & (progress <= 0.75)] /= 3
    stopped = np.flatnonzero(kind == LONG_STOP)
    spent_s[stopped, (progress[stopped] >= 0.5).argmax(1), 1] += rng.uniform(300, 480, len(stopped))
    return spent_s.reshape(len(kind), -1).cumsum(1)


def _off_road_m(
    kind: np.ndarray, trip: np.ndarray, fix: np.ndarray, lengths: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """How far each fix is moved: a run of them for a detour, a single one for a jump."""
    first = (lengths * rng.uniform(0.2, 0.6, len(kind))).astype(int)
    count = np.select([kind == DETOUR, kind == JUMP], [lengths // 5, np.ones_like(lengths)], 0)
    angle = rng.uniform(0, 2 * np.pi, len(kind))
    offset_m = np.where(kind == JUMP, 900, 450)[:, None] * np.stack([np.cos(angle), np.sin(angle)], 1)
    return offset_m[trip] * ((fix >= first[trip]) & (fix < (first + count)[trip]))[:, None]

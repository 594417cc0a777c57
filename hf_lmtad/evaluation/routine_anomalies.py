"""Anomalies made from real days."""

from dataclasses import replace

import numpy as np
import pandas as pd

from hf_lmtad.corpus.trajectories import Trajectories, ranges
from hf_lmtad.evaluation.injected import Injected, choose, holds_for_all, refilled, sample
from hf_lmtad.reading.columns import VISIT_LABELS
from hf_lmtad.reading.times import DAY_S

SHIFT_S = 4 * 3600


def routine_anomalies(days: Trajectories, day_start_hour: float, rng: np.random.Generator) -> dict[str, Injected]:
    """Copies of each kind. A kind is empty if no day lends itself to it."""
    days = days.take(np.flatnonzero(days.lengths > 0))
    return {
        "other-person": _other_person(days, day_start_hour, rng),
        "strange-place": _strange_place(days, rng),
        "skipped-visit": _skipped_visit(sample(days, days.lengths > 1, rng), rng),
        "shifted-time": _shifted_time(days, day_start_hour, rng),
    }


def _other_person(days: Trajectories, day_start_hour: float, rng: np.random.Generator) -> Injected:
    """A user's visits give way to someone else's from the same weekday, at the same local times."""
    user = pd.factorize(days.user_id)[0]
    date = _clock_s(days, day_start_hour)[days.offsets[:-1]] // DAY_S
    weekday = np.nan_to_num(date % 7, nan=-1)
    order = np.lexsort((rng.random(len(days)), weekday))
    donor = np.empty(len(days), int)
    donor[order] = np.roll(order, 1)
    chosen = choose((user[donor] != user) & (weekday[donor] == weekday), rng)
    donor = donor[chosen]

    swapped = refilled(days, chosen, ranges(days.offsets[donor], days.lengths[donor]), days.lengths[donor])
    later_s = DAY_S * (date[chosen] - date[donor])
    return Injected(replace(swapped, time_s=swapped.time_s + later_s[swapped.owner]), np.zeros(len(swapped.x), bool))


def _strange_place(days: Trajectories, rng: np.random.Generator) -> Injected:
    """One visit goes, at its usual time, to a place that the data has for other users only."""
    named: dict[str, np.ndarray] = {name: days.labels[name] for name in VISIT_LABELS if name in days.labels}
    visits = pd.DataFrame(named or {"x": days.x, "y": days.y})
    place = visits.groupby(list(visits), dropna=False).ngroup().to_numpy()
    user = pd.factorize(days.user_id)[0] * len(place)
    donor = rng.integers(np.full(len(days), len(place)))
    chosen = choose(~np.isin(user + place[donor], user[days.owner] + place), rng)

    original = days.take(chosen)
    points = ranges(days.offsets[chosen], original.lengths)
    changed = _one_visit_each(original, rng)
    points[changed] = donor[chosen]
    moved = refilled(days, chosen, points, original.lengths)
    return Injected(replace(original, x=moved.x, y=moved.y, labels=moved.labels), changed)


def _skipped_visit(days: Trajectories, rng: np.random.Generator) -> Injected:
    """One visit is left out, and the stay before it lasts longer."""
    skipped = np.flatnonzero(_one_visit_each(days, rng))
    duration_s = days.duration_s.copy()
    follows_one = skipped[skipped > days.offsets[:-1]]
    duration_s[follows_one - 1] += duration_s[follows_one]
    changed = np.zeros(len(days.x), bool)
    changed[np.where(skipped + 1 < days.offsets[1:], skipped + 1, skipped - 1)] = True
    kept = np.delete(np.arange(len(days.x)), skipped)
    return Injected(replace(days, duration_s=duration_s).with_points(kept, days.lengths - 1), changed[kept])


def _shifted_time(days: Trajectories, day_start_hour: float, rng: np.random.Generator) -> Injected:
    """The whole day happens four hours earlier or later, whichever keeps it further inside its date."""
    clock_s = _clock_s(days, day_start_hour)
    first_s, last_s = clock_s[days.offsets[:-1]], clock_s[days.offsets[1:] - 1]
    room_before_s = first_s % DAY_S
    room_after_s = DAY_S - 1 - room_before_s - (last_s - first_s)
    has_room = (np.maximum(room_before_s, room_after_s) >= SHIFT_S) & holds_for_all(days, np.isfinite(clock_s))
    chosen = choose(has_room, rng)
    later_s = np.where(room_after_s > room_before_s, SHIFT_S, -SHIFT_S)[chosen]
    days = days.take(chosen)
    return Injected(replace(days, time_s=days.time_s + later_s[days.owner]), np.zeros(len(days.x), bool))


def _clock_s(days: Trajectories, day_start_hour: float) -> np.ndarray:
    """Local time, on a clock that shows midnight when a day starts."""
    return days.time_s + days.utc_offset_s - 3600 * day_start_hour


def _one_visit_each(days: Trajectories, rng: np.random.Generator) -> np.ndarray:
    picked = np.zeros(len(days.x), bool)
    picked[days.offsets[:-1] + rng.integers(days.lengths)] = True
    return picked

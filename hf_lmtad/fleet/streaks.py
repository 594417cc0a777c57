"""In one grid of cells, the streaks of odd visits, and how unlikely each is at its own place and hour."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numba import njit
lazy from scipy.stats import betabinom

from hf_lmtad.corpus.trajectories import offsets_of
from hf_lmtad.reading.times import DAY_S

FEWEST_MOVERS = 3
_COMPARED_DAYS = 28  # on either side
_HOUR_MARGIN_S = 1800
_BORROWED_VISITS = 10  # from a place's other hours, to steady the rate of one hour
_MATERIAL_RATIO = 4  # times the usual share: one day differs a little from the next, which enough movers would prove
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)  # three indices to one


class Visits(NamedTuple):
    """A visit is one trajectory's consecutive passages in one cell. They are in order of cell, and then of time."""

    first: np.ndarray  # its first passage
    length: np.ndarray  # in passages
    cell: np.ndarray
    mover: np.ndarray
    time_s: np.ndarray
    clock_s: np.ndarray  # ascending: each cell has its own stretch of one axis
    order: np.ndarray  # from the order of the passages

    def reduced(self, how: np.ufunc, values: np.ndarray) -> np.ndarray:
        """For each visit, of its passages' values."""
        firsts = np.empty_like(self.first)
        firsts[self.order] = self.first
        return how.reduceat(values, firsts)[self.order]


def cell_keys(in_cells: np.ndarray) -> np.ndarray:
    """Of (n, 3) positions in units of a cell's side."""
    return np.floor(in_cells).astype(np.int64).view(np.uint64) @ _MIXERS


def visits_of(key: np.ndarray, time_s: np.ndarray, mover: np.ndarray, begins: np.ndarray) -> Visits:
    """`key` is that of each passage's cell. A passage that `begins` starts a visit."""
    first = np.flatnonzero(begins | (key != np.roll(key, 1)))
    cell, since_s = pd.factorize(key[first])[0], time_s[first] - time_s.min()
    clock_s = cell * (since_s.max() + 4 * _COMPARED_DAYS * DAY_S) + since_s
    order = np.argsort(clock_s)
    count, first = np.diff(first, append=len(key))[order], first[order]
    return Visits(first, count, cell[order], mover[first], time_s[first], clock_s[order], order)


def streaks_of(visits: Visits, is_odd: np.ndarray, lull_s: float) -> pd.DataFrame:
    """Each streak's `start` and `stop` among the visits, its `odd` and `present` movers, its `usual` share and `nats`.

    `nats` is -log of the number of such streaks that chance would give in this grid.
    """
    bounds, odd_before = offsets_of(np.bincount(visits.cell)), offsets_of(is_odd)
    share = (np.diff(odd_before[bounds]) + 0.5) / (np.diff(bounds) + 1)
    start, stop, odd, present = _streaks(bounds, share, is_odd, visits.mover, visits.time_s, lull_s).T
    usual, place_all = _usual_share(visits, odd_before, start, stop)
    usual = 1 - (1 - usual) ** ((stop - start) / present)  # for a mover, who may visit more than once
    streaks = pd.DataFrame({"start": start, "stop": stop, "odd": odd, "present": present, "usual": usual})
    kept = odd >= _MATERIAL_RATIO * usual * present
    nats = _tail_nats(odd[kept], present[kept], usual[kept], place_all[kept] + 1)
    return streaks[kept].assign(nats=nats - np.log(len(is_odd)))


def _usual_share(
    visits: Visits, odd_before: np.ndarray, start: np.ndarray, stop: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Of the visits to each streak's place, outside the streak, that are odd; and how many visits that rests on."""
    first_s, last_s = visits.clock_s[start, None], visits.clock_s[stop - 1, None]

    def counted(from_s: np.ndarray, to_s: np.ndarray) -> np.ndarray:
        """The odd visits and all visits in some spans of time, less the streak's own."""
        low, high = visits.clock_s.searchsorted(from_s), visits.clock_s.searchsorted(to_s, "right")
        own_low, own_high = (own.clip(start[:, None], stop[:, None]) for own in (low, high))
        odd_visits = odd_before[high] - odd_before[low] - odd_before[own_high] + odd_before[own_low]
        return np.array([odd_visits.sum(1), (high - low - own_high + own_low).sum(1)])

    place_odd, place_all = counted(first_s - _COMPARED_DAYS * DAY_S, last_s + _COMPARED_DAYS * DAY_S)
    days_s = np.delete(np.arange(-_COMPARED_DAYS, _COMPARED_DAYS + 1), _COMPARED_DAYS) * DAY_S
    margin_s = np.minimum((last_s - first_s) / 2, _HOUR_MARGIN_S)
    hours_s = np.minimum(last_s - first_s + margin_s, DAY_S - margin_s)
    hour_odd, hour_all = counted(first_s - margin_s + days_s, first_s + hours_s + days_s)
    # The worse of the place at any time, and the place at these hours on other days: a rush hour is no event.
    usual = (place_odd + 0.5) / (place_all + 1)
    at_these_hours = (hour_odd + _BORROWED_VISITS * usual) / (hour_all + _BORROWED_VISITS)
    return np.maximum(usual, at_these_hours), place_all


def _tail_nats(odd: np.ndarray, present: np.ndarray, usual: np.ndarray, known_from: np.ndarray) -> np.ndarray:
    """Of so many odd, or more, where the usual share is itself known only from some number of visits."""
    alpha, beta = usual * known_from, (1 - usual) * known_from
    # The tail's terms fall off at least as fast as its first two, so a geometric series bounds it.
    ratio = (present - odd) * (odd + alpha) / ((odd + 1) * np.maximum(present - odd - 1 + beta, 1e-9))
    nats = -betabinom.logpmf(odd, present, alpha, beta) + np.log1p(-np.minimum(ratio, 1 - 1e-9))
    return np.maximum(nats, 0)


@njit(cache=True, nogil=True)
def _streaks(
    bounds: np.ndarray,
    share: np.ndarray,
    is_odd: np.ndarray,
    mover: np.ndarray,
    time_s: np.ndarray,
    lull_s: float,
) -> np.ndarray:
    """The stretches of each cell's visits that are likelier if half of the otherwise normal ones are made odd."""
    found, count = np.empty((len(is_odd) // FEWEST_MOVERS + 1, 4), np.int64), 0
    seen_in, odd_in = np.full(mover.max() + 1, -1), np.full(mover.max() + 1, -1)
    for cell in range(len(share)):
        gain, loss = np.log((1 + share[cell]) / 2 / share[cell]), np.log(0.5)
        start, end = bounds[cell], bounds[cell + 1]
        while start < end:
            if not is_odd[start]:
                start += 1
                continue
            total, best, stop, last_odd_s, i = gain, gain, start + 1, time_s[start], start + 1
            while i < end and total > 0 and time_s[i] <= last_odd_s + lull_s:
                total += gain if is_odd[i] else loss
                if is_odd[i]:
                    last_odd_s = time_s[i]
                if total > best:
                    best, stop = total, i + 1
                i += 1
            odd = present = 0
            for k in range(start, stop):
                present += seen_in[mover[k]] != start
                seen_in[mover[k]] = start
                if is_odd[k]:
                    odd += odd_in[mover[k]] != start
                    odd_in[mover[k]] = start
            if odd >= FEWEST_MOVERS:
                found[count, 0], found[count, 1], found[count, 2], found[count, 3] = start, stop, odd, present
                count += 1
            start = stop
    return found[:count]

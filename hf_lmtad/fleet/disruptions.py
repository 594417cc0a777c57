"""Several movers odd in the same way, at the same place and time."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd

from hf_lmtad.corpus.trajectories import ranges
from hf_lmtad.fleet.happenings import DISRUPTION, Happening, circle_around, counted
from hf_lmtad.fleet.streaks import cell_keys, streaks_of, visits_of
from hf_lmtad.fleet.traces import SPACE, WAYS, Traces
from hf_lmtad.reading.times import DAY_S
from hf_lmtad.words import Dialect, duration, one_in

_CELL_SIDES = (1 / 8, 1 / 4, 1 / 2, 1, 2)  # in usual trips' extents
_WIDEST_OBSTACLE, _BY_RADIO = 1 / 2, ("silent", "misplaced")  # only what disturbs signals covers whole trips
_SHIFTS = (0, 1 / 3, 2 / 3)  # of a side, so that a border seldom splits an event in every grid
_LEVELS_NATS = (1.5, 3, 6)  # from what suits many movers a little odd, to what suits a few that are very odd
_CRAWLS = (2, 3)  # times as long as is usual at the place
_SAME_HOUR_S, _REPEATS_WITHIN_S = 1800, 7.5 * DAY_S
_SEARCH_NATS = float(np.log(len(_CELL_SIDES) * len(_SHIFTS) * len(_LEVELS_NATS) * len(WAYS)))
_WHAT = {
    "held_up": "were held up",
    "diverted": "took unusual headings",
    "silent": "fell silent",
    "misplaced": "gave positions that are hard to believe",
}


@dataclass
class _Candidate:
    way: str
    side: float
    passages: np.ndarray  # the odd ones
    odd: int  # movers
    present: int
    usual: float  # share of visits that are so odd there
    score: float


def find_disruptions(traces: Traces, mover: np.ndarray, say: Dialect) -> list[Happening]:
    """`mover` is a code for each trajectory of the corpus."""
    if traces.passages.empty:
        return []
    traces = replace(traces, passages=_with_delays(traces.passages, traces.reach.scales.extent_m))
    candidates = sorted(_candidates(traces, mover), key=lambda candidate: -candidate.score)
    distinct = _distinct(candidates, traces)
    distinct.sort(key=lambda own: -traces.passages[own.way].to_numpy()[own.passages].mean())
    found = [_described(own, traces, mover, say) for own in distinct]
    return _with_repeats_shared(_with_knock_ons(found, traces.reach.scales.extent_m, say))


def _with_delays(passages: pd.DataFrame, extent_m: float) -> pd.DataFrame:
    """Adds `crawl`, the log of each one's time over the median at its place, and `lost_s`.

    The model expects a slow stride after a slow one, so a long crawl surprises it only as it begins.
    """
    took_s, cell = passages["took_s"], cell_keys(passages[SPACE].to_numpy() / (extent_m * _CELL_SIDES[0]))
    local_s = took_s.where(passages["is_under_way"]).groupby(cell).transform("median")
    return passages.assign(
        crawl=np.log(took_s / local_s).where(passages["is_under_way"]).fillna(0),
        lost_s=(passages["end_s"] - passages["start_s"]) * (1 - np.fmin(passages["expected_s"], local_s) / took_s),
    )


def _candidates(traces: Traces, mover: np.ndarray) -> Iterator[_Candidate]:
    passages, reach = traces.passages, traces.reach
    row, start_s = passages["row"].to_numpy(), passages["start_s"].to_numpy()
    nats, crawl = {way: passages[way].to_numpy() for way in WAYS}, passages["crawl"].to_numpy()
    in_extents = np.ascontiguousarray(passages[SPACE]) / reach.scales.extent_m
    # A long stay in one cell is several visits, or its odd part would be dated by its arrival.
    begins = (np.diff(row, prepend=-1) != 0) | (np.diff(start_s // (reach.lull_s / 4), prepend=0) != 0)
    for side, shift in product(_CELL_SIDES, _SHIFTS):
        visits = visits_of(cell_keys(in_extents / side + shift), start_s, mover[row], begins)
        for way in WAYS if side <= _WIDEST_OBSTACLE else _BY_RADIO:
            highest = visits.reduced(np.maximum, nats[way])
            tests = [(highest, nats[way], level) for level in _LEVELS_NATS]
            if way == "held_up":
                mean = visits.reduced(np.add, crawl) / visits.length
                tests += [(mean, crawl, np.log(times)) for times in _CRAWLS]
            for of_visits, of_passages, level in tests:
                streaks = streaks_of(visits, of_visits >= level, reach.lull_s)
                for streak in streaks[streaks["nats"] > _SEARCH_NATS].itertuples():
                    own = slice(streak.start, streak.stop)
                    within = ranges(visits.first[own], visits.length[own])
                    odd = within[of_passages[within] >= level]
                    yield _Candidate(way, side, odd, streak.odd, streak.present, streak.usual, streak.nats)


def _distinct(candidates: list[_Candidate], traces: Traces) -> list[_Candidate]:
    """The strongest of each set about the same trips at the same time. It takes in those that are part of it."""
    row, start_s, end_s = (traces.passages[name].to_numpy() for name in ("row", "start_s", "end_s"))
    kept: list[_Candidate] = []
    parts: list[list[np.ndarray]] = []
    kept_with = defaultdict[int, list[int]](list)  # by trip
    for candidate in candidates:
        trips = np.unique(row[candidate.passages]).tolist()
        for k, shared in Counter(k for trip in trips for k in kept_with[trip]).most_common():
            ours, theirs = candidate.passages, kept[k].passages
            overlaps = start_s[ours].min() <= end_s[theirs].max() and start_s[theirs].min() <= end_s[ours].max()
            if overlaps and shared >= min(candidate.odd, kept[k].odd) / 3:
                if candidate.way == kept[k].way and candidate.side <= kept[k].side:
                    parts[k].append(ours)
                break
        else:
            for trip in trips:
                kept_with[trip].append(len(kept))
            kept.append(candidate)
            parts.append([candidate.passages])
    for candidate, own in zip(kept, parts, strict=True):
        candidate.passages = np.unique(np.concatenate(own))
    return kept


def _with_knock_ons(found: list[Happening], extent_m: float, say: Dialect) -> list[Happening]:
    """A blockage also holds up those further back. So what is within a trip of a disruption, in the same way and for
    most of the same time, joins it. Those with the oddest members come first in `found`, and give the place.
    """
    start_s, end_s, centre, way = (
        np.array([getattr(own, name) for own in found]) for name in ("start_s", "end_s", "centre", "way")
    )
    is_free, whole = np.ones(len(found), bool), []
    for k, core in enumerate(found):
        if not is_free[k]:
            continue
        is_free[k] = False
        shared_s = np.minimum(end_s, core.end_s) - np.maximum(start_s, core.start_s)
        is_simultaneous = shared_s > np.maximum(end_s - start_s, core.end_s - core.start_s) / 2
        away_m = np.linalg.norm(centre - core.centre, axis=1)
        joining = np.flatnonzero(is_free & is_simultaneous & (way == core.way) & (away_m < extent_m))
        is_free[joining] = False
        whole.append(_joined(core, [found[j] for j in joining], away_m[joining], say) if len(joining) else core)
    return whole


def _joined(core: Happening, others: list[Happening], away_m: np.ndarray, say: Dialect) -> Happening:
    rows = np.unique(np.concatenate([own.rows for own in (core, *others)]))
    radius_m = max(core.radius_m, (away_m + [own.radius_m for own in others]).max())
    more = len(rows) - len(core.rows)
    return replace(
        core,
        end_s=max(own.end_s for own in (core, *others)),
        radius_m=radius_m,
        rows=rows,
        score=sum(own.score for own in (core, *others)),
        text=f"{core.text}. The same befell {more:,} more within {say.distance(radius_m)}" if more else core.text,
    )


def _with_repeats_shared(found: list[Happening]) -> list[Happening]:
    """What comes back at the same place and hour, such as a server's nightly fault, shares its score among the days."""
    found = sorted(found, key=lambda own: own.start_s)
    start_s, centre, radius_m, way = (
        np.array([getattr(own, name) for own in found]) for name in ("start_s", "centre", "radius_m", "way")
    )
    shared = []
    for own in found:
        near = slice(*start_s.searchsorted([own.start_s - _REPEATS_WITHIN_S, own.start_s + _REPEATS_WITHIN_S]))
        day = np.rint((start_s[near] - own.start_s) / DAY_S)
        is_repeat = (way[near] == own.way) & (np.abs(start_s[near] - own.start_s - day * DAY_S) <= _SAME_HOUR_S)
        is_repeat &= np.linalg.norm(centre[near] - own.centre, axis=1) <= np.minimum(radius_m[near], own.radius_m)
        days = len(np.unique(day[is_repeat]))
        text = f"{own.text}. The same happened at this hour on {counted(days - 1, 'other day')}"
        shared.append(replace(own, score=own.score / days, text=text) if days > 1 else own)
    return shared


def _described(candidate: _Candidate, traces: Traces, mover: np.ndarray, say: Dialect) -> Happening:
    odd = traces.passages.iloc[candidate.passages]
    centre, radius_m = circle_around(odd[SPACE].to_numpy(), traces.reach.stride_m)
    trips = odd.groupby("row").agg({"start_s": "max", "end_s": "max", "lost_s": "sum"})
    # One that stays silent or stopped long after the others does not prolong the event.
    start_s, end_s = odd["start_s"].min(), max(trips["start_s"].max(), trips["end_s"].quantile(0.75))
    what = _WHAT[candidate.way]
    if candidate.way == "held_up":
        what += f", by about {duration(trips['lost_s'].median())} each"
    what += f", within {say.distance(radius_m)} and {duration(end_s - start_s)}"
    rows, share = trips.index.to_numpy(), f"{candidate.odd:,} of {candidate.present:,}"
    # The share is that of the strongest streak, which may have taken in others.
    members = len(np.unique(mover[rows]))
    text = f"{share} {say.movers} {what}"
    if members > candidate.odd:
        text = f"{members:,} {say.movers} {what}: {share} where it was plainest"
    text += f"; usually {one_in(candidate.usual)} there"
    return Happening(DISRUPTION, start_s, end_s, centre, radius_m, rows, candidate.score, text, candidate.way)

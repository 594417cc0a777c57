"""Several movers odd in the same way, at the same place and time."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from hf_lmtad.corpus.trajectories import ranges
from hf_lmtad.fleet.happenings import DISRUPTION, Happening, circle_around
from hf_lmtad.fleet.streaks import streaks_of, visits_of
from hf_lmtad.fleet.traces import SPACE, WAYS, Traces
from hf_lmtad.words import Dialect, duration, one_in

_CELL_SIDES = (1 / 8, 1 / 4, 1 / 2, 1, 2)  # in usual trips' extents
_WIDEST_OBSTACLE, _BY_RADIO = 1 / 2, ("silent", "misplaced")  # only what disturbs signals covers whole trips
_SHIFTS = (0, 1 / 3, 2 / 3)  # of a side, so that a border seldom splits an event in every grid
_LEVELS_NATS = (1.5, 3, 6)  # from what suits many movers a little odd, to what suits a few that are very odd
_CRAWL_NATS = 1  # on average, even after the margin that a delay must exceed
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
    candidates = sorted(_candidates(traces, mover), key=lambda candidate: -candidate.score)
    distinct = _distinct(candidates, traces)
    distinct.sort(key=lambda own: -traces.passages[own.way].to_numpy()[own.passages].mean())
    return _with_knock_ons([_described(own, traces, say) for own in distinct], traces.reach.scales.extent_m, say)


def _candidates(traces: Traces, mover: np.ndarray) -> Iterator[_Candidate]:
    passages, reach = traces.passages, traces.reach
    row, start_s = passages["row"].to_numpy(), passages["start_s"].to_numpy()
    nats = {way: passages[way].to_numpy() for way in WAYS}
    in_extents = np.ascontiguousarray(passages[SPACE]) / reach.scales.extent_m
    # A long stay in one cell is several visits, or its odd part would be dated by its arrival.
    begins = (np.diff(row, prepend=-1) != 0) | (np.diff(start_s // (reach.lull_s / 4), prepend=0) != 0)
    for side, shift in product(_CELL_SIDES, _SHIFTS):
        visits = visits_of(in_extents / side + shift, start_s, mover[row], begins)
        for way in WAYS if side <= _WIDEST_OBSTACLE else _BY_RADIO:
            highest = visits.reduced(np.maximum, nats[way])
            tests = [(highest, level) for level in _LEVELS_NATS]
            if way == "held_up":  # a crawl through a town has no one passage that stands out
                tests.append((visits.reduced(np.add, nats[way]) / visits.length, _CRAWL_NATS))
            for visit_nats, level in tests:
                streaks = streaks_of(visits, visit_nats >= level, reach.lull_s)
                for streak in streaks[streaks["nats"] > _SEARCH_NATS].itertuples():
                    own = slice(streak.start, streak.stop)
                    within = ranges(visits.first[own], visits.length[own])
                    odd = within[nats[way][within] >= level]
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
    return replace(
        core,
        end_s=max(own.end_s for own in (core, *others)),
        radius_m=radius_m,
        rows=rows,
        score=sum(own.score for own in (core, *others)),
        text=f"{core.text}. The same befell {len(rows) - len(core.rows):,} more trips within {say.distance(radius_m)}",
    )


def _described(candidate: _Candidate, traces: Traces, say: Dialect) -> Happening:
    odd = traces.passages.iloc[candidate.passages]
    centre, radius_m = circle_around(odd[SPACE].to_numpy(), traces.reach.stride_m)
    trips = odd.groupby("row").agg({"start_s": "max", "end_s": "max", "lost_s": "sum"})
    # One that stays silent or stopped long after the others does not prolong the event.
    start_s, end_s = odd["start_s"].min(), max(trips["start_s"].max(), trips["end_s"].quantile(0.75))
    what = _WHAT[candidate.way]
    if candidate.way == "held_up":
        what += f", by about {duration(trips['lost_s'].median())} each"
    text = (
        f"{candidate.odd:,} of {candidate.present:,} {say.movers} {what}, within {say.distance(radius_m)} and"
        f" {duration(end_s - start_s)}; usually {one_in(candidate.usual)} there"
    )
    rows = trips.index.to_numpy()
    return Happening(DISRUPTION, start_s, end_s, centre, radius_m, rows, candidate.score, text, candidate.way)

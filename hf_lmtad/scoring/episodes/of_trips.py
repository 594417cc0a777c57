"""Episodes in routes: a mover that has stopped for days, or has left its range."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from hf_lmtad.corpus import Trajectories
from hf_lmtad.corpus.positions import in_space
from hf_lmtad.corpus.stops import find_stays
from hf_lmtad.corpus.trips import as_datetimes, first_values, mover_names
from hf_lmtad.reading.times import DAY_S
from hf_lmtad.recipes.route.movers import Movers
from hf_lmtad.recipes.route.strides import LENGTHS, MIDDLE
from hf_lmtad.recipes.scales import HIGH_SHARE
from hf_lmtad.scoring.episodes.of_days import ANY_CHANGE, LONGEST_BREAK_DAYS, as_columns
from hf_lmtad.scoring.results import Results
from hf_lmtad.tokenizer import TrajectoryTokenizer

_STOP, _AWAY = "long_stop", "out_of_range"
_EDGE_FIXES = 1  # at either end of a trip may stray from a stay that is said to reach that end


class Summaries(NamedTuple):
    """The few numbers of each trip that episodes need, so that a mover's trips need not be scored together."""

    mover: np.ndarray
    is_known: np.ndarray
    is_scored: np.ndarray
    start_s: np.ndarray
    end_s: np.ndarray
    utc_offset_s: np.ndarray
    stop_nats: np.ndarray  # what each day of such a stop adds to the log-odds of an episode
    away_nats: np.ndarray
    away_start_s: np.ndarray
    away_end_s: np.ndarray
    stay_start_s: np.ndarray  # of the longest stay; NaN if there is none
    stay_end_s: np.ndarray
    stay_place: np.ndarray  # (trips, 3) metres
    opens: np.ndarray  # whether the trip begins with that stay
    closes: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence[Summaries]) -> Summaries:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: np.ndarray | int) -> Summaries:
        return Summaries(*(values[rows] for values in self))


class _Runs(NamedTuple):
    """For each trip, of the run of like trips that it belongs to."""

    score: np.ndarray
    start_s: np.ndarray
    end_s: np.ndarray


class TripEpisodes:
    def __init__(self, tokenizer: TrajectoryTokenizer) -> None:
        self._radius_m = tokenizer.scheme.stride_scales.extent_m * LENGTHS[MIDDLE]
        self._movers = Movers(tokenizer.vocabulary)

    def summaries(self, results: Results) -> Summaries:
        points, nothing = results.points, np.ones(len(results.points))
        rarities = {kind: np.nan_to_num(results.rarities.get(kind, nothing), nan=1) for kind in (_STOP, _AWAY)}
        return Summaries(
            mover=mover_names(points),
            is_known=self._movers.own(points) != self._movers.newcomer,
            is_scored=~np.isnan(results.verdicts.score),
            start_s=first_values(points, points.time_s),
            end_s=np.append(np.nan, points.time_s)[points.offsets[1:]],
            utc_offset_s=first_values(points, points.utc_offset_s),
            stop_nats=ANY_CHANGE.nats(rarities[_STOP]),
            away_nats=ANY_CHANGE.nats(rarities[_AWAY]),
            **_times_away(results),
            **self._longest_stays(points),
        )

    def _longest_stays(self, points: Trajectories) -> dict[str, np.ndarray]:
        """NaN, or False, for a trip that never stays anywhere."""
        space, point = in_space(points.x, points.y, points.geographic), np.arange(len(points.x))
        first, last = points.offsets[:-1][points.owner], points.offsets[1:][points.owner] - 1
        # One stray fix must not end a stay of days.
        space = np.median([space[np.maximum(point - 1, first)], space, space[np.minimum(point + 1, last)]], axis=0)
        starts, counts, lengths_s = find_stays(points.offsets, space, points.time_s, 0.0, 0.0, self._radius_m)
        by_length = np.lexsort((-lengths_s, points.owner[starts]))
        longest = by_length[np.unique(points.owner[starts][by_length], return_index=True)[1]]
        start, end = starts[longest], starts[longest] + counts[longest] - 1
        stays = {
            "stay_start_s": points.time_s[start],
            "stay_end_s": points.time_s[end],
            "stay_place": space[(start + end) // 2],
            "opens": start - first[start] <= _EDGE_FIXES,
            "closes": last[end] - end <= _EDGE_FIXES,
        }
        columns = {}
        for name, values in stays.items():
            columns[name] = np.full((len(points), *values.shape[1:]), False if values.dtype == bool else np.nan)
            columns[name][points.owner[start]] = values
        return columns

    def columns(self, summaries: Summaries, time: pa.DataType) -> dict[str, pa.Array]:
        """For all of the trips, in their order."""
        mover = pd.factorize(summaries.mover)[0]
        order = np.lexsort((summaries.start_s, mover))
        order = order[(summaries.is_scored & ~np.isnan(summaries.start_s))[order]]
        trips, is_same_mover = summaries.take(order), np.diff(mover[order], prepend=-1) == 0
        runs = self._runs_by_kind(trips, is_same_mover)
        (score, start_s, end_s), change = np.full((3, len(mover)), np.nan), np.empty(len(mover), object)
        score[order] = np.fmax(runs[_STOP].score, runs[_AWAY].score)
        is_last = np.append(~is_same_mover[1:], True)
        for members in _episodes(runs, is_same_mover):
            rows = order[members]
            start_s[rows], end_s[rows], change[rows] = _described(runs, members, trips, is_last[members[-1]])
        times = {"episode_start": start_s, "episode_end": end_s}
        return as_columns(score, change) | {name: pa.array(as_datetimes(s), time) for name, s in times.items()}

    def _runs_by_kind(self, trips: Summaries, is_same_mover: np.ndarray) -> dict[str, _Runs]:
        """The trips are in order of mover and time."""
        before = trips.take(np.arange(len(is_same_mover)) - 1)
        follows = is_same_mover & (trips.start_s - before.end_s <= LONGEST_BREAK_DAYS * DAY_S)
        is_same_place = np.linalg.norm(trips.stay_place - before.stay_place, axis=1) <= self._radius_m
        stays_on = follows & is_same_place & trips.opens & before.closes
        least_nats = ANY_CHANGE.nats(HIGH_SHARE)
        is_away, was_away = trips.away_nats > least_nats, before.away_nats > least_nats
        return {
            _STOP: _runs(stays_on, trips.stop_nats, trips.stay_start_s, trips.stay_end_s),
            _AWAY: _runs(follows & is_away & was_away, trips.away_nats * is_away, trips.away_start_s, trips.away_end_s),
        }


def _times_away(results: Results) -> dict[str, np.ndarray]:
    """The stretch of each trip that is out of range, as a trip of several days may leave it late; else all of it."""
    points = results.points
    first, last = points.offsets[:-1].copy(), points.offsets[1:] - 1
    for i, spans in results.spans.items():
        for span in (span for span in spans if span["kind"] == _AWAY):
            first[i], last[i] = points.offsets[i] + span["start"], points.offsets[i] + span["end"] - 1
    time_s = np.append(points.time_s, np.nan)
    return {"away_start_s": time_s[first], "away_end_s": time_s[last]}


def _runs(goes_on: np.ndarray, daily_nats: np.ndarray, start_s: np.ndarray, end_s: np.ndarray) -> _Runs:
    """`goes_on` marks the trips that continue the run of the one before."""
    firsts, run = np.flatnonzero(~goes_on), (~goes_on).cumsum() - 1
    lasting_s = np.nan_to_num(end_s - start_s)
    mean_nats = np.bincount(run, daily_nats * lasting_s) / np.maximum(np.bincount(run, lasting_s), 1e-9)
    start_s, end_s = np.fmin.reduceat(start_s, firsts), np.fmax.reduceat(end_s, firsts)
    score = np.log(ANY_CHANGE.start) + np.nan_to_num(mean_nats * (end_s - start_s) / DAY_S)
    return _Runs(score[run], start_s[run], end_s[run])


def _episodes(runs: dict[str, _Runs], is_same_mover: np.ndarray) -> list[np.ndarray]:
    """The trips of each. Runs that share a trip, such as a standstill outside the range, are one episode."""
    inside, goes_on = np.zeros((2, len(is_same_mover)), bool)
    for run in runs.values():
        inside |= run.score > 0
        goes_on |= (run.score > 0) & is_same_mover & (np.diff(run.start_s, prepend=np.nan) == 0)
    trips = np.flatnonzero(inside)
    return np.split(trips, np.flatnonzero(~goes_on[trips]))[1:]


def _described(
    runs: dict[str, _Runs], members: np.ndarray, trips: Summaries, is_latest: bool
) -> tuple[float, float, str]:
    """An episode's start, end and words. `is_latest` says that the mover has no later trip."""
    parts = sorted(
        {(run.start_s[i], run.end_s[i], kind) for kind, run in runs.items() for i in members if run.score[i] > 0}
    )
    last = trips.take(members[-1])
    last_stay_end_s = float(last.stay_end_s) if is_latest and last.closes else np.inf
    words = [_words(kind, start, end, last, end >= last_stay_end_s) for start, end, kind in parts]
    return parts[0][0], max(end for _, end, _ in parts), "; ".join(words)


def _words(kind: str, start_s: float, end_s: float, trip: Summaries, is_still_at_rest: bool) -> str:
    start, days = datetime.fromtimestamp(start_s + float(trip.utc_offset_s), UTC), round((end_s - start_s) / DAY_S)
    date = f"{start.day} {start:%B %Y}"
    if kind == _AWAY:
        whose = "its usual range" if trip.is_known else "the usual range of its class"
        return f"outside {whose} for {days} days from {date}"
    if is_still_at_rest:
        return f"has not moved since {date}, for {days} days"
    return f"did not move for {days} days from {date}"

"""Episodes in routes: a mover that has stopped for days, or has left its range."""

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
from hf_lmtad.scoring.episodes.of_days import ANY_CHANGE, LONGEST_BREAK_DAYS, columns_of
from hf_lmtad.scoring.results import Results
from hf_lmtad.tokenizer import TrajectoryTokenizer

_STOP, _AWAY = "long_stop", "out_of_range"
_SPACE = ["stay_x", "stay_y", "stay_z"]
_EDGE_FIXES = 1  # at either end of a trip may stray from a stay that is said to reach that end


class _Runs(NamedTuple):
    """For each trip, of the run of like trips that it belongs to."""

    score: np.ndarray
    start_s: np.ndarray
    end_s: np.ndarray


class TripEpisodes:
    """`summary` keeps a few numbers of each trip, so that a mover's trips need not be scored together."""

    def __init__(self, tokenizer: TrajectoryTokenizer) -> None:
        self._radius_m = tokenizer.scheme.stride_scales.extent_m * LENGTHS[MIDDLE]
        self._movers = Movers(tokenizer.vocabulary)

    def summary(self, results: Results) -> pd.DataFrame:
        points, nothing = results.points, np.ones(len(results.points))
        rarities = {kind: np.nan_to_num(results.rarities.get(kind, nothing), nan=1) for kind in (_STOP, _AWAY)}
        return pd.DataFrame(
            {
                "mover": mover_names(points),
                "is_known": self._movers.own(points) != self._movers.newcomer,
                "is_scored": ~np.isnan(results.verdicts.score),
                "start_s": first_values(points, points.time_s),
                "end_s": np.append(np.nan, points.time_s)[points.offsets[1:]],
                "utc_offset_s": first_values(points, points.utc_offset_s),
                # What each day of such behaviour adds to the log-odds of an episode.
                **{kind: ANY_CHANGE.nats(rarity) for kind, rarity in rarities.items()},
                **self._longest_stays(points),
                **_times_away(results),
            }
        )

    def _longest_stays(self, points: Trajectories) -> dict[str, np.ndarray]:
        """NaN, or False, for a trip that never stays anywhere."""
        space, point = in_space(points.x, points.y, points.geographic), np.arange(len(points.x))
        first, last = points.offsets[:-1][points.owner], points.offsets[1:][points.owner] - 1
        # One stray fix must not end a stay of days.
        space = np.median([space[np.maximum(point - 1, first)], space, space[np.minimum(point + 1, last)]], axis=0)
        starts, counts, lengths_s = find_stays(points.offsets, space, points.time_s, 0.0, 0.0, self._radius_m)
        longest = pd.Series(lengths_s).groupby(points.owner[starts]).idxmax().to_numpy(int)
        start, end = starts[longest], starts[longest] + counts[longest] - 1
        stays = {"stay_start_s": points.time_s[start], "stay_end_s": points.time_s[end]}
        stays |= {"opens": start - first[start] <= _EDGE_FIXES, "closes": last[end] - end <= _EDGE_FIXES}
        columns = {}
        for name, values in (stays | dict(zip(_SPACE, space[(start + end) // 2].T, strict=True))).items():
            columns[name] = np.full(len(points), False if values.dtype == bool else np.nan)
            columns[name][points.owner[start]] = values
        return columns

    def columns(self, summaries: pd.DataFrame, time: pa.DataType) -> dict[str, pa.Array]:
        """For all of the trips, in their order."""
        trips = summaries[summaries["is_scored"] & summaries["start_s"].notna()]
        trips = trips.assign(mover=pd.factorize(trips["mover"])[0]).sort_values(["mover", "start_s"])
        before = trips.shift(1)
        is_same_mover = (trips["mover"] == before["mover"]).to_numpy()
        follows = is_same_mover & (trips["start_s"] - before["end_s"] <= LONGEST_BREAK_DAYS * DAY_S).to_numpy()
        is_same_place = np.linalg.norm(trips[_SPACE] - before[_SPACE], axis=1) <= self._radius_m
        stays_on = follows & is_same_place & trips["opens"] & trips["closes"].shift(1, fill_value=False)
        is_away = trips[_AWAY] > ANY_CHANGE.nats(HIGH_SHARE)
        stays_away = follows & is_away & is_away.shift(1, fill_value=False)
        runs = {
            _STOP: _runs(stays_on, trips[_STOP], trips["stay_start_s"], trips["stay_end_s"]),
            _AWAY: _runs(stays_away, trips[_AWAY].where(is_away, 0), trips["away_start_s"], trips["away_end_s"]),
        }
        score = np.full(len(summaries), np.nan)
        score[trips.index] = np.fmax(runs[_STOP].score, runs[_AWAY].score)
        (start_s, end_s), change = np.full((2, len(summaries)), np.nan), np.empty(len(summaries), object)
        is_last = np.append(~is_same_mover[1:], True)
        for members in _episodes(runs, is_same_mover):
            rows, own = trips.index[members], trips.iloc[members]
            found = sorted(
                {
                    (run.start_s[i], run.end_s[i], kind)
                    for kind, run in runs.items()
                    for i in members
                    if run.score[i] > 0
                }
            )
            start_s[rows], end_s[rows] = found[0][0], max(end for _, end, _ in found)
            goes_on = is_last[members[-1]] and own["closes"].iloc[-1]
            change[rows] = "; ".join(
                _words(kind, start, end, own.iloc[-1], goes_on and end >= own["stay_end_s"].iloc[-1])
                for start, end, kind in found
            )
        times = {"episode_start": start_s, "episode_end": end_s}
        return columns_of(score, change) | {name: pa.array(as_datetimes(s), time) for name, s in times.items()}


def _times_away(results: Results) -> dict[str, np.ndarray]:
    """The stretch of each trip that is out of range, as a trip of several days may leave it late; else all of it."""
    points = results.points
    first, last = points.offsets[:-1].copy(), points.offsets[1:] - 1
    for i, spans in results.spans.items():
        for span in (span for span in spans if span["kind"] == _AWAY):
            first[i], last[i] = points.offsets[i] + span["start"], points.offsets[i] + span["end"] - 1
    time_s = np.append(points.time_s, np.nan)
    return {"away_start_s": time_s[first], "away_end_s": time_s[last]}


def _runs(goes_on: pd.Series, daily_nats: pd.Series, start_s: pd.Series, end_s: pd.Series) -> _Runs:
    """`goes_on` marks the trips that continue the run of the one before."""
    run, lasting_s = (~goes_on).cumsum(), (end_s - start_s).fillna(0)
    nats = (daily_nats * lasting_s).groupby(run).transform("sum") / lasting_s.groupby(run).transform("sum")
    start_s, end_s = start_s.groupby(run).transform("min"), end_s.groupby(run).transform("max")
    score = np.log(ANY_CHANGE.start) + (nats * (end_s - start_s) / DAY_S).fillna(0)
    return _Runs(score.to_numpy(), start_s.to_numpy(), end_s.to_numpy())


def _episodes(runs: dict[str, _Runs], is_same_mover: np.ndarray) -> list[np.ndarray]:
    """The trips of each. Runs that share a trip, such as a standstill outside the range, are one episode."""
    inside, goes_on = np.zeros((2, len(is_same_mover)), bool)
    for run in runs.values():
        inside |= run.score > 0
        goes_on |= (run.score > 0) & is_same_mover & (np.diff(run.start_s, prepend=np.nan) == 0)
    trips = np.flatnonzero(inside)
    return np.split(trips, np.flatnonzero(~goes_on[trips]))[1:]


def _words(kind: str, start_s: float, end_s: float, trip: pd.Series, goes_on: bool) -> str:
    """`goes_on` says that the mover's data ends in the standstill."""
    start, days = datetime.fromtimestamp(start_s + trip["utc_offset_s"], UTC), round((end_s - start_s) / DAY_S)
    date = f"{start.day} {start:%B %Y}"
    if kind == _AWAY:
        whose = "its usual range" if trip["is_known"] else "the usual range of its class"
        return f"outside {whose} for {days} days from {date}"
    return f"has not moved since {date}, for {days} days" if goes_on else f"did not move for {days} days from {date}"

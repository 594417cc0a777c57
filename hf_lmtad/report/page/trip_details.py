"""What the page shows of one finding in a trip: the track, the usual way, and its speed against the usual."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from hf_lmtad.corpus import Cut, Trajectories
from hf_lmtad.corpus.positions import in_space
from hf_lmtad.report.page.encoding import Grid, Json, short_numbers, steps_of
from hf_lmtad.report.page.usual import FEWEST_TRIPS, SPEED, Usual, speeds
from hf_lmtad.report.scored import Scored
from hf_lmtad.report.thinning import shape_of, simplified

TRACK_POINTS, _STRETCH_POINTS, _OTHER_POINTS = 250, 100, 40
_MOST_OTHERS, _MOST_NUMBERS = 12, 4
_KNOT_M_PER_S, _FOOT_M = 1852 / 3600, 0.3048


def trip_details(scored: Scored, findings: pd.DataFrame, grid: Grid) -> Iterator[Json]:
    usual = Usual(scored.sample)
    for finding in findings.itertuples():
        whole = scored.points(np.array([finding.row]))
        located = np.flatnonzero(~np.isnan(whole.x))
        if not len(located):
            yield {}
            continue
        track = whole.where(~np.isnan(whole.x))
        first, last = np.clip(located.searchsorted([finding.start, finding.end]) - [0, 1], 0, len(located) - 1).tolist()
        next_fix = []
        ended_in_silence = finding.kind == "silence" and finding.start == len(whole.x) - 1
        if ended_in_silence and not np.isnan(whole.next_time_s[0]):
            next_fix = grid.line(whole.next_x, whole.next_y) if np.isfinite(whole.next_x[0]) else []
        else:
            first = max(min(first, last - 1), 0)  # a single fix is odd for the move that led to it
        shape, space = shape_of(track), in_space(track.x, track.y, track.geographic)
        kept = np.union1d(simplified(shape, TRACK_POINTS), first + simplified(shape[first : last + 1], _STRETCH_POINTS))
        nats = np.array(scored.scores["surprisal"].iloc[finding.row], float)[located]
        is_timed = not np.isnan(track.time_s).any() and track.time_s[-1] > track.time_s[0]
        offset_s = 0 if np.isnan(finding.utc_offset_s) else finding.utc_offset_s
        yield {
            "line": grid.line(track.x[kept], track.y[kept]),
            "next_fix": next_fix,
            "odd": kept.searchsorted([first, last]).tolist(),
            "timed": bool(is_timed),
            "along": steps_of((track.time_s[kept] + offset_s) * 1000 if is_timed else located[kept]),
            "series": [*_measures(scored.cut, usual, track, space, kept), *_surprisal(nats, kept)],
            **_other_tracks(scored, usual, finding, space, (first, last), grid),
        }


def _measures(cut: Cut, usual: Usual, track: Trajectories, space: np.ndarray, kept: np.ndarray) -> Iterator[Json]:
    travelled_m = np.append(0, np.linalg.norm(np.diff(space, axis=0), axis=1).cumsum())
    measures = {SPEED: speeds(np.diff(travelled_m[kept], prepend=np.nan), track.time_s[kept])}
    measures |= {name: values[kept] for name, values in list(track.numbers.items())[:_MOST_NUMBERS]}
    for name, values in measures.items():
        if np.isfinite(values).any():
            unit, factor = _unit(name, cut)
            low, middle, high = (short_numbers(level * factor) for level in usual.levels(name, space[kept]))
            series = {"name": name, "unit": unit, "values": short_numbers(values * factor), "of_moves": name == SPEED}
            yield series | {"low": low, "middle": middle, "high": high}


def _unit(name: str, cut: Cut) -> tuple[str, float]:
    """The unit that this trade uses, and the factor that leads to it."""
    if name == SPEED:
        return ("knots", 1 / _KNOT_M_PER_S) if cut.mover in ("ship", "aircraft") else ("km/h", 3.6)
    if name != "altitude" or not cut.altitude_unit:
        return "", 1
    return ("ft", 1 / _FOOT_M) if (cut.mover, cut.altitude_unit) == ("aircraft", "m") else (cut.altitude_unit, 1)


def _surprisal(nats: np.ndarray, kept: np.ndarray) -> Iterator[Json]:
    """Each kept point shows the highest since the one before, so that thinning hides no peak."""
    peaks = np.fmax.reduceat(nats[: kept[-1] + 1], np.append(0, kept[:-1] + 1))
    if np.isfinite(peaks).any():
        yield {"name": "surprisal", "unit": "nats", "values": short_numbers(peaks.round(2)), "of_moves": False}


def _other_tracks(
    scored: Scored, usual: Usual, finding: Any, space: np.ndarray, odd: tuple[int, int], grid: Grid
) -> Json:
    """How others go between the ends of this trip, or else past its odd stretch; or else the mover's own trips."""
    if isinstance(finding.episode_rows, np.ndarray):
        rows = finding.episode_rows[:: -(-len(finding.episode_rows) // _MOST_OTHERS)]
        episode = grid.outlines(scored.points_between(rows, finding.start_time, finding.end_time), _OTHER_POINTS)
        return {"episode": episode, "own_trips": _own_trips(scored, finding.row, grid)}
    if finding.kind == "out_of_range":
        return {"own_trips": _own_trips(scored, finding.row, grid)}
    margin = max(len(space) // 10, 2)
    for first, last in ((0, len(space) - 1), (max(odd[0] - margin, 0), min(odd[1] + margin, len(space) - 1))):
        is_journey = np.linalg.norm(space[last] - space[first]) > usual.extent_m / 20
        if is_journey and len(ways := usual.ways(space[first], space[last])) >= FEWEST_TRIPS:
            return {"ways": grid.outlines(ways, _OTHER_POINTS)}
    return {"own_trips": _own_trips(scored, finding.row, grid)}


def _own_trips(scored: Scored, row: int, grid: Grid) -> list[list[int]]:
    if not scored.users.iloc[row]:
        return []
    return grid.outlines(scored.points(scored.normal_around(row)[:_MOST_OTHERS]), _OTHER_POINTS)

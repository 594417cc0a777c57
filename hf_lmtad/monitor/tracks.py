"""What is remembered of each live trajectory."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from hf_lmtad.corpus import Cut, Trajectories
from hf_lmtad.corpus.days import with_day_starts
from hf_lmtad.corpus.trajectories import offsets_of, ordinals
from hf_lmtad.corpus.trips import with_trip_starts
from hf_lmtad.reading.values import objects

TAIL = 2  # a step's tokens depend on its point and at most this many before


class Point(NamedTuple):
    time_s: float
    utc_offset_s: float
    x: float
    y: float
    is_instant: bool
    labels: Sequence[str | None]
    numbers: Sequence[float]  # in the order of the cut's

    @classmethod
    def from_stored(cls, stored: list[Any], numbers: int) -> Point:
        """State of version 1 held no numbers."""
        time_s, utc_offset_s, x, y, is_instant, labels, *rest = stored
        values = rest[0] if rest and len(rest[0]) == numbers else [np.nan] * numbers
        return cls(time_s, utc_offset_s, x, y, is_instant, tuple(labels), tuple(values))


@dataclass(slots=True, eq=False)
class Track:
    trajectory_id: str
    user_id: str | None
    row: int  # in the stepper's arrays
    points: list[Point] = field(default_factory=list)
    tail: list[Point] = field(default_factory=list)  # the last points that thinning kept
    far_late: int = 0  # points in a row that came long before the last one


def as_trajectories(
    tracks: Sequence[Track], points: Sequence[Sequence[Point]], labels: Sequence[str], cut: Cut
) -> Trajectories:
    """The tracks, made of these points."""
    # Not zip(*flat), whose iterator for each point would keep the garbage collector busy.
    flat = list(chain.from_iterable(points))
    time_s, offset_s, x, y = (np.fromiter(map(itemgetter(k), flat), float, len(flat)) for k in range(4))
    offsets = offsets_of(np.fromiter(map(len, points), np.int64, len(points)))
    trajectories = Trajectories(
        trajectory_id=objects([track.trajectory_id for track in tracks]),
        user_id=objects([track.user_id for track in tracks]),
        start_time=np.empty(0),
        offsets=offsets,
        x=x,
        y=y,
        time_s=time_s,
        utc_offset_s=offset_s,
        duration_s=np.full(len(x), np.nan),
        row=ordinals(offsets[1:] - offsets[:-1]),
        labels={name: objects(point.labels[k] for point in flat) for k, name in enumerate(labels)},
        numbers={name: np.array([point.numbers[k] for point in flat]) for k, name in enumerate(cut.numbers)},
        geographic=cut.geographic,
        start_is_utc=flat[0].is_instant,
    )
    firsts = [np.array([track.points[0][k] for track in tracks]) for k in range(2)]
    starts = replace(trajectories, offsets=np.arange(len(tracks) + 1), time_s=firsts[0], utc_offset_s=firsts[1])
    starts = with_trip_starts(starts) if cut.kind == "route" else with_day_starts(starts, cut)
    return replace(trajectories, start_time=starts.start_time, start_is_utc=starts.start_is_utc)

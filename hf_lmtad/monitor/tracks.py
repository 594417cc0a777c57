"""What is remembered of each live trajectory."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, repeat
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from hf_lmtad.corpus import Trajectories, day_id, day_number
from hf_lmtad.corpus.days import with_day_starts
from hf_lmtad.corpus.live_points import Points
from hf_lmtad.corpus.trajectories import offsets_of, ordinals
from hf_lmtad.corpus.trips import CutterState, with_trip_starts
from hf_lmtad.reading.columns import LABELS
from hf_lmtad.reading.values import objects
from hf_lmtad.recipes.base import Recipe


class Point(NamedTuple):
    time_s: float
    utc_offset_s: float
    x: float
    y: float
    is_instant: bool
    labels: Sequence[str | None]
    numbers: Sequence[float]  # in the order of the cut's
    duration_s: float


time_of = attrgetter("time_s")


class Arrival(NamedTuple):
    place: int  # in the update
    trajectory_id: str
    user_id: str | None
    point: Point


@dataclass(slots=True)
class Cursor:
    """How far the model has read a track."""

    row: int  # in the stepper's arrays
    read: int = 0  # points
    tail: Sequence[Point] = ()  # the last of them that thinning kept


@dataclass(slots=True)
class Cutting:
    """How far the cutter has read a log. It counts from the log's first point, and a track holds one trip."""

    settled: CutterState = field(default_factory=CutterState)  # up to a point that no late one can come before
    first: int = 0  # the trip's first point
    firm: int = 1  # how many points the trip had when its start was found; no late point moves that start
    latest: CutterState | None = None  # after all points, unless they must be read again


@dataclass(slots=True, eq=False)
class Track:
    trajectory_id: str
    user_id: str | None
    points: list[Point] = field(default_factory=list)
    after_s: float = -math.inf  # the end of its mover's trip, day or stay before, whose result is out
    heard_s: float = -math.inf  # when its last point came, by the feed's clock
    held: Sequence[tuple[str, Point]] = ()  # points, with their trajectory_id, whose clock is in doubt
    cutting: Cutting | None = None
    told: Sequence[tuple[str, float, float]] = ()  # of each finding given: its category, and where it begins and ends
    told_score: float | None = None  # when it was last searched for findings
    overdue_s: float | None = None  # the time of the last fix after which it was said to be overdue
    fold: int | None = None  # whose model reads it, once one has
    cursor: Cursor | None = None
    bookmark: Cursor | None = None  # from which a long track is read again after a late point
    revised: int | None = None  # the first point that has changed since the model read it
    saved: int = 0  # how many of its first points are in the state file
    next_fix: Point | None = None  # of a trip that was cut


class PointFormat:
    """Which labels a model needs of each point, and the way between points and arrays."""

    def __init__(self, recipe: Recipe) -> None:
        scheme, self.cut = recipe.scheme, recipe.cut
        offered = dict.fromkeys((*LABELS, *self.cut.features))
        used = [name for name in (*scheme.predict, *scheme.context) if name in offered]
        # Each of a visit's labels helps to tell it from another at the same time.
        labels = [*(offered if self.cut.kind == "routine" else used), *recipe.labels, self.cut.split_by]
        self.needed = [name for name in dict.fromkeys(labels) if name]
        self.labels = list(dict.fromkeys([*self.needed, "mover_name"]))

    def points(self, parsed: Points) -> Iterator[Point]:
        labels = [parsed.labels[name].tolist() if name in parsed.labels else None for name in self.labels]
        numbers = [parsed.numbers[name].tolist() for name in self.cut.numbers]
        # What most points share is stored once.
        shared: dict[tuple[str | None, ...], tuple[str | None, ...]] = {}
        own_labels = zip(*(values or repeat(None, len(parsed)) for values in labels), strict=True)
        return map(
            Point,
            parsed.time_s.tolist(),
            _sharing(parsed.utc_offset_s),
            parsed.x.tolist(),
            parsed.y.tolist(),
            parsed.is_instant.tolist(),
            [shared.setdefault(own, own) for own in own_labels],
            zip(*numbers, strict=True) if numbers else repeat((), len(parsed)),
            _sharing(parsed.duration_s),
            strict=True,
        )

    def day_id(self, user: str | None, point: Point) -> str:
        return day_id(user, int(day_number(np.asarray(point.time_s + point.utc_offset_s), self.cut)))

    def is_day(self, name: str, user: str | None, point: Point) -> bool:
        """The trajectory is a user's day, and not one that the data names."""
        return self.cut.kind == "routine" and not math.isnan(point.time_s) and name == self.day_id(user, point)

    def trajectories(self, tracks: Sequence[Track], points: Sequence[Sequence[Point]]) -> Trajectories:
        """The tracks, made of these points."""
        # Not zip(*flat), whose iterator for each point would keep the garbage collector busy.
        flat, cut = list(chain.from_iterable(points)), self.cut
        x, y, time_s, offset_s = (_column(flat, name) for name in ("x", "y", "time_s", "utc_offset_s"))
        lengths = np.fromiter(map(len, points), np.int64, len(points))
        trajectories = Trajectories(
            trajectory_id=objects([track.trajectory_id for track in tracks]),
            user_id=objects([track.user_id for track in tracks]),
            start_time=np.empty(0),
            offsets=offsets_of(lengths),
            x=x,
            y=y,
            time_s=time_s,
            utc_offset_s=offset_s,
            duration_s=_column(flat, "duration_s"),
            row=ordinals(lengths),
            labels={name: objects([point.labels[k] for point in flat]) for k, name in enumerate(self.labels)},
            numbers={name: np.array([point.numbers[k] for point in flat]) for k, name in enumerate(cut.numbers)},
            geographic=cut.geographic,
            start_is_utc=tracks[0].points[0].is_instant,
        )
        firsts = [track.points[0] for track in tracks]
        time_s, offset_s = _column(firsts, "time_s"), _column(firsts, "utc_offset_s")
        starts = replace(trajectories, offsets=np.arange(len(tracks) + 1), time_s=time_s, utc_offset_s=offset_s)
        starts = with_trip_starts(starts) if cut.kind == "route" else with_day_starts(starts, cut)
        return replace(trajectories, start_time=starts.start_time, start_is_utc=starts.start_is_utc)


def _column(points: Sequence[Point], name: str) -> np.ndarray:
    return np.fromiter(map(attrgetter(name), points), float, len(points))


def _sharing(values: np.ndarray) -> list[float]:
    """As a list in which equal values are one object."""
    distinct, which = np.unique(values, return_inverse=True)
    return distinct.astype(object)[which].tolist()

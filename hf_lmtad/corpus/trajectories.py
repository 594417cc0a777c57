"""Many trajectories as flat arrays: the form in which every later stage takes them."""

import hashlib
from dataclasses import dataclass, field, fields, replace
from functools import cached_property

import numpy as np

NEXT_FIX = ("next_time_s", "next_x", "next_y")
CUT_OFFS = ("seen_from_s", "seen_until_s")


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    """Lengths (n,) -> boundaries (n + 1,)."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Every `arange(start, start + length)`, end to end."""
    ends = lengths.cumsum()
    return (starts - ends + lengths).repeat(lengths) + np.arange(ends[-1] if len(ends) else 0)


def ordinals(lengths: np.ndarray) -> np.ndarray:
    """Every `arange(length)`, end to end."""
    return ranges(np.zeros_like(lengths), lengths)


@dataclass(frozen=True)
class Trajectories:
    """Trajectory `i` owns points `offsets[i]:offsets[i + 1]`, in time order. It may own none."""

    # One per trajectory.
    trajectory_id: np.ndarray  # str objects
    user_id: np.ndarray  # str objects or None
    start_time: np.ndarray  # datetime64[us] or NaT; UTC if `start_is_utc`, else the local clock
    offsets: np.ndarray
    # One per point. NaN stands for what the data lacks.
    x: np.ndarray  # longitude in [-180, 180) if `geographic`, else metres east
    y: np.ndarray  # latitude, or metres north
    time_s: np.ndarray  # seconds since 1970 UTC; times with no known zone count as UTC
    utc_offset_s: np.ndarray  # local clock minus `time_s`; 0 with no known zone
    duration_s: np.ndarray  # of the stay at a visit
    row: np.ndarray  # position among the input's data rows, from 0
    labels: dict[str, np.ndarray] = field(default_factory=dict)  # place, venue_id, ...: str objects or None
    geographic: bool = True
    start_is_utc: bool = False
    numbers: dict[str, np.ndarray] = field(default_factory=dict)  # altitude, ...: float64, one per point
    # One per trajectory: where the cutter ended a trip and its track goes on, the track's next fix. Otherwise NaN.
    next_time_s: np.ndarray = field(default_factory=lambda: np.empty(0))
    next_x: np.ndarray = field(default_factory=lambda: np.empty(0))
    next_y: np.ndarray = field(default_factory=lambda: np.empty(0))
    # One per day: if the data begins or ends within it, how long after the day's start. Otherwise NaN.
    seen_from_s: np.ndarray = field(default_factory=lambda: np.empty(0))
    seen_until_s: np.ndarray = field(default_factory=lambda: np.empty(0))

    def __post_init__(self) -> None:
        # Left out, or left over from other trajectories whose points were regrouped into these.
        for name in (*NEXT_FIX, *CUT_OFFS):
            if len(getattr(self, name)) != len(self):
                object.__setattr__(self, name, np.full(len(self), np.nan))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def lengths(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    @cached_property
    def owner(self) -> np.ndarray:
        """The trajectory of each point."""
        return np.arange(len(self)).repeat(self.lengths)

    def digest(self) -> str:
        """A hash of all that they hold."""
        arrays = {own.name: getattr(self, own.name) for own in fields(self)}
        for kind in ("labels", "numbers"):
            arrays |= {f"{kind} {name}": values for name, values in arrays.pop(kind).items()}
        digest = hashlib.sha256()
        for name, value in sorted(arrays.items()):
            array = np.asarray(value)
            digest.update(name.encode())
            digest.update(repr(array.tolist()).encode() if array.dtype == object else array.tobytes())
        return digest.hexdigest()

    def take(self, chosen: np.ndarray) -> Trajectories:
        """The trajectories at these positions."""
        lengths = self.lengths[chosen]
        return replace(
            self.with_points(ranges(self.offsets[chosen], lengths), lengths),
            trajectory_id=self.trajectory_id[chosen],
            user_id=self.user_id[chosen],
            start_time=self.start_time[chosen],
            **{name: getattr(self, name)[chosen] for name in (*NEXT_FIX, *CUT_OFFS)},
        )

    def where(self, keep: np.ndarray) -> Trajectories:
        """The same trajectories, with only the points that `keep` marks."""
        if np.count_nonzero(keep) == len(keep):
            return self
        return self.with_points(np.flatnonzero(keep), np.bincount(self.owner[keep], minlength=len(self)))

    def with_points(self, points: np.ndarray, lengths: np.ndarray) -> Trajectories:
        """The same trajectories, made of the points at these positions."""
        return replace(
            self,
            offsets=offsets_of(lengths),
            x=self.x[points],
            y=self.y[points],
            time_s=self.time_s[points],
            utc_offset_s=self.utc_offset_s[points],
            duration_s=self.duration_s[points],
            row=self.row[points],
            labels={name: values[points] for name, values in self.labels.items()},
            numbers={name: values[points] for name, values in self.numbers.items()},
        )

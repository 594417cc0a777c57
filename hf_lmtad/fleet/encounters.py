"""Two movers close together and slow, for long, where that is unusual."""

import numpy as np
import pandas as pd
lazy from scipy.spatial import KDTree

from hf_lmtad.fleet.happenings import ENCOUNTER, Happening, circle_around, counted
from hf_lmtad.fleet.traces import SPACE, Traces
from hf_lmtad.reading.times import DAY_S
from hf_lmtad.words import Dialect, duration, one_in

_CROWD = 4  # so many neighbours at once are a rank, a marina or a queue
_MOST_MISSED_TICKS = 4  # within one meeting
_AROUND_S = 7 * DAY_S  # other halts count within this time, so that a longer file does not make every place a berth
_MOST_OTHER_HALTS = 30  # about a crowd each day: a berth or a daily queue, whatever the model makes of it
_AWAY = 2  # times as far as counts as near: where the two are checked for having come, or gone, together
_LEAST_NATS = 3


def find_encounters(traces: Traces, mover: np.ndarray, say: Dialect) -> list[Happening]:
    """`mover` is a code for each trajectory of the corpus."""
    halts, reach = traces.halts.assign(mover=mover[traces.halts["row"]]), traces.reach
    contacts = _contacts(halts.drop_duplicates(["mover", "tick"]), reach.close_m)
    meetings = _meetings(contacts, traces)
    if meetings.empty:
        return []
    meetings["other_halts"] = _other_halts(meetings, traces)
    # Lying at one busy berth does not make two movers acquainted.
    meetings["weight"] = np.minimum(_CROWD / (1 + meetings["other_halts"]), 1)
    of_pair = meetings.groupby(["mover", "other_mover"])["weight"].transform("sum")
    meetings["other_meetings"] = of_pair - meetings["weight"]
    meetings["score"] = (
        (meetings["nats"] + meetings["other_nats"]) / 2
        + np.log(meetings["lasted_s"] / reach.halt_s)
        - np.log1p(meetings["other_halts"])
        - np.log1p(meetings["other_meetings"] + _meetings_of_its_kind(meetings, traces, mover))
    )
    is_unusual = (meetings["score"] >= _LEAST_NATS) & (meetings["other_halts"] <= _MOST_OTHER_HALTS)
    tracks, ticks_of = _Tracks(traces, mover), contacts.groupby("meeting").indices
    return [
        _described(meeting, contacts.iloc[ticks_of[number]], traces, say)
        for number, meeting in meetings[is_unusual].iterrows()
        if not tracks.only_neighbours(meeting)
    ]


def _contacts(halts: pd.DataFrame, close_m: float) -> pd.DataFrame:
    """A row for each pair at each tick at which they were close, with the number of their `meeting`."""
    places = np.column_stack([halts[SPACE], halts["tick"] * 2 * close_m])  # other ticks are out of reach
    apart_m, nearest = KDTree(places).query(places, _CROWD + 1, distance_upper_bound=close_m)
    is_crowded = np.isfinite(apart_m[:, -1])
    one, rank = np.nonzero(np.isfinite(apart_m))
    other, mover = nearest[one, rank], halts["mover"].to_numpy()
    kept = (mover[one] < mover[other]) & ~is_crowded[one] & ~is_crowded[other]
    others = {f"other_{name}": halts[name].to_numpy()[other[kept]] for name in ("mover", "row", "nats")}
    contacts = halts.iloc[one[kept]].assign(apart_m=apart_m[one, rank][kept], **others)
    contacts = contacts.sort_values(["mover", "other_mover", "tick"], ignore_index=True)
    goes_on = contacts.groupby(["mover", "other_mover"])["tick"].diff() <= _MOST_MISSED_TICKS + 1
    return contacts.assign(meeting=(~goes_on).cumsum())


def _meetings(contacts: pd.DataFrame, traces: Traces) -> pd.DataFrame:
    groups, tick_s = contacts.groupby("meeting"), traces.reach.tick_s
    meetings = groups.agg(
        dict.fromkeys(["mover", "other_mover", "row", "other_row"], "first")
        | dict.fromkeys(["nats", "other_nats"], "max")
        | dict.fromkeys([*SPACE, "apart_m"], "median")
    )
    meetings["start_s"], meetings["end_s"] = groups["tick"].min() * tick_s, groups["tick"].max() * tick_s
    meetings["lasted_s"] = meetings["end_s"] - meetings["start_s"]
    return meetings[meetings["lasted_s"] >= traces.reach.halt_s].copy()


def _other_halts(meetings: pd.DataFrame, traces: Traces) -> np.ndarray:
    """How many there were at each meeting's place, besides its own two. They show a berth that the model lacks."""
    radius_m = traces.reach.close_m
    halts = traces.halts.groupby(["row", "halt"])[[*SPACE, "tick"]].median()
    tree = KDTree(np.column_stack([halts[SPACE], halts["tick"] * traces.reach.tick_s / _AROUND_S * radius_m]))
    places = np.column_stack([meetings[SPACE], meetings["start_s"] / _AROUND_S * radius_m])
    return np.maximum(tree.query_ball_point(places, radius_m, return_length=True) - 2, 0)


def _meetings_of_its_kind(meetings: pd.DataFrame, traces: Traces, mover: np.ndarray) -> np.ndarray:
    """Other pairs' meetings between the same two classes, for each mover of the smaller: many, for a pilot boat."""
    classes = traces.classes.groupby(mover[traces.classes.index.to_numpy(int)]).first()
    code = np.full(mover.max() + 1, -1)
    code[classes.index] = pd.factorize(classes)[0]
    low, high = np.sort([code[meetings["mover"]], code[meetings["other_mover"]]], axis=0)
    members = np.bincount(code + 1)
    others = meetings.groupby([low, high])["weight"].transform("sum") - meetings["other_meetings"] - meetings["weight"]
    return np.where(low >= 0, others / np.minimum(members[low + 1], members[high + 1]), 0)


class _Tracks:
    """Where each mover was, to within a stride."""

    def __init__(self, traces: Traces, mover: np.ndarray) -> None:
        passages = traces.passages.sort_values("start_s")
        self._space, self._time_s = passages[SPACE].to_numpy(), passages["start_s"].to_numpy()
        self._of = passages.groupby(mover[passages["row"]]).indices
        self._near_m = max(2 * traces.reach.close_m, traces.reach.stride_m)  # a long tow, or a stride's error

    def only_neighbours(self, meeting: pd.Series) -> bool:
        """Neither was seen to come, as at their home berth; or they came together and did not part, as a tow does."""
        pair, place = (int(meeting["mover"]), int(meeting["other_mover"])), meeting[SPACE].to_numpy(float)
        came, left = [], []
        for mover, other in (pair, pair[::-1]):
            own = self._of[mover]
            away = own[np.linalg.norm(self._space[own] - place, axis=1) > _AWAY * self._near_m]
            came += [self._is_with(other, at) for at in away[self._time_s[away] < meeting["start_s"]][-1:]]
            left += [self._is_with(other, at) for at in away[self._time_s[away] > meeting["end_s"]][:1]]
        return all(came) and (all(left) or not came)

    def _is_with(self, mover: int, passage: int) -> bool:
        """Whether this mover was near another's passage at its time."""
        own = self._of[mover]
        there = [np.interp(self._time_s[passage], self._time_s[own], axis) for axis in self._space[own].T]
        return bool(np.linalg.norm(self._space[passage] - there) < self._near_m)


def _described(meeting: pd.Series, contacts: pd.DataFrame, traces: Traces, say: Dialect) -> Happening:
    centre, radius_m = circle_around(contacts[SPACE].to_numpy(), traces.reach.close_m)
    chance = np.exp(-meeting[["nats", "other_nats"]].mean())
    halts, times = meeting["other_halts"], meeting["other_meetings"]
    text = (
        f"two {say.movers} stayed {say.distance(meeting['apart_m'])} apart for {duration(meeting['lasted_s'])},"
        f" where {one_in(chance)} would linger so long; {counted(round(halts), 'other stop')} there within a week,"
        f" and {counted(round(times), 'other meeting')} of these two"
    )
    rows = np.unique(contacts[["row", "other_row"]])
    return Happening(ENCOUNTER, meeting["start_s"], meeting["end_s"], centre, radius_m, rows, meeting["score"], text)

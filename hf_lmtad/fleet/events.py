"""The events table, and the links to it from trajectories and findings."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from datasets import Dataset

from hf_lmtad.corpus import cut_of, to_trajectories
from hf_lmtad.corpus.dataset import knows_offsets
from hf_lmtad.corpus.trajectories import ranges
from hf_lmtad.corpus.trips import mover_name
from hf_lmtad.fleet.disruptions import find_disruptions
from hf_lmtad.fleet.encounters import find_encounters
from hf_lmtad.fleet.happenings import DISRUPTION, Happening
from hf_lmtad.fleet.traces import Traces
from hf_lmtad.review.ids import hashed
from hf_lmtad.words import Dialect

_NUMBERS = ("lat", "lon", "x", "y", "radius_m", "score", "utc_offset_s")
COLUMNS = (
    *("event_id", "kind", "way", "text", "start_time", "end_time", "lat", "lon", "x", "y", "radius_m", "score"),
    *("user_ids", "trajectory_ids", "utc_offset_s"),
)


def events_table(traces: Traces | None, corpus: Dataset, scores: pa.Table) -> pd.DataFrame:
    """A row for each event, the strongest first. With no traces there are none."""
    cut, events = cut_of(corpus), []
    if traces:
        trips = scores.select(["user_id", "trajectory_id"]).to_pandas()
        trips["mover"] = list(map(mover_name, trips["user_id"], trips["trajectory_id"], strict=True))
        mover, say = pd.factorize(trips["mover"])[0], Dialect(cut.mover)
        disruptions = find_disruptions(traces, mover, say)
        found = disruptions + find_encounters(_without_queues(traces, disruptions), mover, say)
        events = [_event(own, corpus, trips) for own in sorted(found, key=lambda own: -own.score)]
    table = pd.DataFrame(events, columns=COLUMNS)
    table = table.astype(dict.fromkeys(_NUMBERS, float) | dict.fromkeys(("event_id", "kind", "way", "text"), "str"))
    for name in ("start_time", "end_time"):
        table[name] = table[name].astype("datetime64[us]").dt.tz_localize(scores["start_time"].type.tz)
    return table.drop(columns=["x", "y"] if cut.geographic else [])


def _without_queues(traces: Traces, disruptions: list[Happening]) -> Traces:
    """Two that wait in one queue have not met, and their stops do not make that place a berth."""
    row, time_s = traces.halts["row"].to_numpy(), traces.halts["tick"].to_numpy() * traces.reach.tick_s
    is_queueing = np.zeros(len(row), bool)
    for queue in disruptions:
        if queue.way == "held_up":
            first, end = row.searchsorted(queue.rows), row.searchsorted(queue.rows, "right")
            own = ranges(first, end - first)
            is_queueing[own] |= (queue.start_s <= time_s[own]) & (time_s[own] <= queue.end_s)
    return replace(traces, halts=traces.halts[~is_queueing])


def _event(happening: Happening, corpus: Dataset, trips: pd.DataFrame) -> dict[str, Any]:
    points, members = to_trajectories(corpus, happening.rows[:1]), trips.iloc[happening.rows]
    offset_s = points.utc_offset_s[np.nanargmin(np.abs(points.time_s - happening.start_s))]
    to_clock_s = 0 if points.start_is_utc else offset_s
    start, end = (np.datetime64(round(own + to_clock_s), "s") for own in (happening.start_s, happening.end_s))
    x, y, z = happening.centre
    degrees = {"lon": np.degrees(np.arctan2(y, x)), "lat": np.degrees(np.arctan2(z, np.hypot(x, y)))}
    user_ids = sorted(set(members["mover"]))
    return (degrees if points.geographic else {"x": x, "y": y}) | {
        "event_id": f"e-{hashed(happening.kind, happening.way, start, *user_ids, digits=12)}",
        "kind": happening.kind,
        "way": happening.way,
        "text": happening.text[0].upper() + happening.text[1:],
        "start_time": start,
        "end_time": end,
        "radius_m": round(happening.radius_m),
        "score": happening.score,
        "user_ids": user_ids,
        "trajectory_ids": members["trajectory_id"].tolist(),
        "utc_offset_s": offset_s if knows_offsets(corpus) else np.nan,
    }


def _event_ids(table: pd.DataFrame, events: pd.DataFrame) -> pd.api.extensions.ExtensionArray:
    """For each row, the strongest event that has its trajectory as a member and overlaps it in time."""
    members = events[["event_id", "start_time", "end_time", "trajectory_ids"]].explode("trajectory_ids")
    members = members.rename(columns={"trajectory_ids": "trajectory_id"}).astype({"trajectory_id": "str"})
    rows = table[["trajectory_id", "start_time", "end_time"]].astype({"trajectory_id": "str"})
    pairs = members.merge(rows.assign(row=np.arange(len(table))), on="trajectory_id", suffixes=("", "_own"))
    if len(pairs):
        pairs = pairs[(pairs["start_time"] <= pairs["end_time_own"]) & (pairs["start_time_own"] <= pairs["end_time"])]
    return pairs.groupby("row")["event_id"].first().reindex(range(len(table))).astype("str").array


def with_event_ids(findings: pd.DataFrame, events: pd.DataFrame) -> pd.DataFrame:
    return findings.assign(event_id=_event_ids(findings, events))


def with_disruption_ids(scores: pd.DataFrame, events: pd.DataFrame) -> pd.DataFrame:
    return scores.assign(disruption_id=_event_ids(scores, events[events["kind"] == DISRUPTION]))

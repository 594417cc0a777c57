"""Spans -> findings. Spans that describe one stretch become one finding, and so do the trajectories of an episode."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from hf_lmtad.recipes.base import BEHAVIOUR, EPISODE, POSITION
from hf_lmtad.words import without_when_and_where

FindingRow = dict[str, Any]
Span = Mapping[str, Any]

_GOOD_FIXES_IN_RUN = 2
_PLACE = ("lat", "lon", "x", "y")


def stretches_of(result: Mapping[str, Any], row: int) -> list[FindingRow]:
    """The findings of one result.

    A bad fix inside an odd stop stays a finding of its own, so that dismissing it does not dismiss the stop.
    """
    behaviour, faults = (
        [span for span in result["spans"] if (span["category"] == POSITION) == own] for own in (False, True)
    )
    findings = [_finding(result, row, spans) for spans in _overlapping(behaviour)]
    return findings + [_finding(result, row, run, _extent(run)) for run in _runs(faults)]


def _overlapping(spans: list[Span]) -> list[list[Span]]:
    """A span joins a stronger one with which it shares half of the shorter."""

    def overlap(one: Span, other: Span) -> bool:
        shared = min(one["end"], other["end"]) - max(one["start"], other["start"])
        return shared >= min(one["end"] - one["start"], other["end"] - other["start"]) / 2

    groups: list[list[Span]] = []
    for span in spans:
        if group := next((group for group in groups if overlap(group[0], span)), None):
            group.append(span)
        else:
            groups.append([span])
    return groups


def _runs(faults: list[Span]) -> list[list[Span]]:
    """Bad fixes that follow each other closely are one fault. Within a run, the strongest stays first."""
    runs: list[list[int]] = []
    reach = -1
    for i in sorted(range(len(faults)), key=lambda i: faults[i]["start"]):
        if faults[i]["start"] > reach:
            runs.append([])
        runs[-1].append(i)
        reach = max(reach, faults[i]["end"] + _GOOD_FIXES_IN_RUN)
    return [[faults[i] for i in sorted(run)] for run in runs]


def _extent(run: list[Span]) -> FindingRow:
    first, last = min(run, key=lambda span: span["start"]), max(run, key=lambda span: span["end"])
    return {
        "start": first["start"],
        "start_time": first["start_time"],
        "end": last["end"],
        "end_time": last["end_time"],
    }


def _finding(result: Mapping[str, Any], row: int, spans: list[Span], extent: FindingRow | None = None) -> FindingRow:
    """The first span gives the kind and the place, and the time unless there is an `extent`."""
    finding = {"row": row, "trajectory_id": result["trajectory_id"], "user_id": result["user_id"]}
    finding |= {**spans[0], **(extent or {})}
    for name in ("start_time", "end_time"):  # a day without visits has no point to take them from
        if pd.isna(finding[name]):
            finding[name] = result.get("start_time")
    texts: dict[str, str] = {}
    for span in spans:
        texts.setdefault(span["kind"], without_when_and_where(span["text"]))
    return finding | {"text": _sentences(texts.values()), "other_kinds": ",".join(list(texts)[1:])}


def _sentences(texts: Iterable[str]) -> str:
    return ". ".join(text[:1].upper() + text[1:] for text in dict.fromkeys(texts))


def episode_finding(members: pd.DataFrame, rows: np.ndarray, folded: list[FindingRow]) -> FindingRow:
    """`folded` are the findings within the episode. The strongest gives its trajectory and place."""
    oddest = int(members["score"].to_numpy(float, na_value=-np.inf).argmax())
    whole: FindingRow = {
        "row": int(rows[oddest]),
        "start": 0,
        "end": int(members["n_points"].iloc[oddest]),
        "score": -np.inf,
    }
    whole |= {name: members[name].iloc[oddest] for name in ("trajectory_id", "user_id")} | dict.fromkeys(_PLACE)
    strongest = max(folded, key=lambda finding: finding["score"], default=whole)
    first, last = members["start_time"].iloc[0], members["start_time"].iloc[-1]
    days = (last.normalize() - first.normalize()).days + 1
    end, change = pd.Series([last, members["end_time"].max()]).max(), members["episode_change"].iloc[0]
    texts = [f"a change that lasted {days} day{'s' * (days > 1)}", change]
    if "episode_start" in members:  # it may begin within a trip, and its words say how long it lasted
        first, end, texts = members["episode_start"].iloc[0], members["episode_end"].iloc[0], [change]
    return strongest | {
        "category": BEHAVIOUR,
        "kind": EPISODE,
        "other_kinds": ",".join(dict.fromkeys(finding["kind"] for finding in folded)),
        "start_time": first,
        "end_time": end,
        "score": max(members["episode_score"].max(), strongest["score"]),
        "p_value": members["p_value"].min(),
        "text": _sentences(texts),
        "episode_rows": rows,
    }

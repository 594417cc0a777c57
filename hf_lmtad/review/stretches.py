"""Spans -> findings. Spans that describe one stretch become one finding, and so do the trajectories of an episode."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from hf_lmtad.scoring.episodes import summarise_episodes

Finding = dict[str, Any]

EPISODE = "episode"
_PLACE = ("lat", "lon", "x", "y")


def stretches_of(result: Mapping[str, Any], row: int) -> list[Finding]:
    """The findings of one result, the strongest first. The strongest span of each gives its kind, time and place."""
    groups: list[list[Mapping[str, Any]]] = []
    for span in result["spans"]:
        if group := next((group for group in groups if _same_stretch(group[0], span)), None):
            group.append(span)
        else:
            groups.append([span])
    return [_finding(result, row, spans) for spans in groups]


def _same_stretch(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """A bad fix inside an odd stop stays a finding of its own, so that dismissing it does not dismiss the stop."""
    shared = min(one["end"], other["end"]) - max(one["start"], other["start"])
    shorter = min(one["end"] - one["start"], other["end"] - other["start"])
    return one["category"] == other["category"] and shared >= shorter / 2


def _finding(result: Mapping[str, Any], row: int, spans: list[Mapping[str, Any]]) -> Finding:
    finding = {"row": row, "trajectory_id": result["trajectory_id"], "user_id": result["user_id"], **spans[0]}
    for name in ("start_time", "end_time"):  # a day without visits has no point to take them from
        if pd.isna(finding[name]):
            finding[name] = result.get("start_time")
    texts: dict[str, str] = {}
    for span in spans:
        texts.setdefault(span["kind"], span["text"])
    return finding | {"text": _sentences(texts.values()), "other_kinds": " ".join(list(texts)[1:])}


def _sentences(texts: Iterable[str]) -> str:
    return ". ".join(text[:1].upper() + text[1:] for text in dict.fromkeys(texts))


def episode_rows(scores: pd.DataFrame) -> list[np.ndarray]:
    """For each episode, the positions in `scores` of its trajectories, in time order."""
    if "in_episode" not in scores:
        return []
    scores = scores.reset_index(drop=True)
    inside = scores[scores["in_episode"].to_numpy(bool, na_value=False)].sort_values("start_time", kind="stable")
    starts = dict(iter(inside["start_time"].groupby(inside["user_id"].fillna(""))))
    rows = []
    for episode in summarise_episodes(scores).fillna({"user_id": ""}).itertuples():
        dates = starts[episode.user_id].dt.normalize()
        rows.append(dates.index[dates.between(episode.start.normalize(), episode.end)].to_numpy())
    return rows


def episode_finding(members: pd.DataFrame, rows: np.ndarray, folded: list[Finding]) -> Finding:
    """`folded` are the findings within the episode. The strongest gives its trajectory and place."""
    oddest = int(members["score"].to_numpy(float, na_value=-np.inf).argmax())
    whole: Finding = {
        "row": int(rows[oddest]),
        "start": 0,
        "end": int(members["n_points"].iloc[oddest]),
        "score": -np.inf,
    }
    whole |= {name: members[name].iloc[oddest] for name in ("trajectory_id", "user_id")} | dict.fromkeys(_PLACE)
    strongest = max(folded, key=lambda finding: finding["score"], default=whole)
    first, last = members["start_time"].iloc[0], members["start_time"].iloc[-1]
    days = (last.normalize() - first.normalize()).days + 1
    return strongest | {
        "category": "behaviour",
        "kind": EPISODE,
        "other_kinds": " ".join(dict.fromkeys(finding["kind"] for finding in folded)),
        "start_time": first,
        "end_time": pd.Series([last, members["end_time"].max()]).max(),
        "score": max(members["episode_score"].max(), strongest["score"]),
        "p_value": members["p_value"].min(),
        "text": _sentences([f"a change that lasted {days} day{'s' * (days > 1)}", members["episode_change"].iloc[0]]),
        "episode_rows": rows,
    }

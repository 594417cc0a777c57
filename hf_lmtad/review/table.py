"""The findings table, and its CSV file."""

import os
from collections.abc import Iterable, Mapping
from datetime import timedelta, timezone
from typing import Any

import numpy as np
import pandas as pd
from datasets import Dataset

from hf_lmtad.corpus import cut_of
from hf_lmtad.output.spreadsheet import write_sheet
from hf_lmtad.review.ids import finding_ids
from hf_lmtad.review.stretches import FindingRow, episode_finding, stretches_of
from hf_lmtad.review.surroundings import add_surroundings
from hf_lmtad.review.verdicts import SET_ASIDE, with_verdicts
from hf_lmtad.scoring.episodes.listing import episode_rows

COLUMNS = (
    *("finding_id", "verdict", "note", "category", "kind", "user_id", "name", "text", "start_time", "end_time"),
    *("lat", "lon", "x", "y", "score", "p_value", "trajectory_id", "other_kinds", "place", "radius_m"),
    *("utc_offset_s", "repeat_of"),
)
# Where a finding lies in the scores: its trajectory, its points, and the trajectories of an episode.
POSITIONS = ("row", "start", "end", "episode_rows")
_NUMBERS = ("lat", "lon", "x", "y", "score", "p_value", "radius_m", "utc_offset_s")
_TIMES = ("start_time", "end_time")
_DECIMALS = {"lat": 6, "lon": 6, "x": 3, "y": 3, "score": 3}


def findings_table(
    results: pd.DataFrame | Iterable[Mapping[str, Any]],
    corpus: Dataset | None = None,
    reviewed: pd.DataFrame | None = None,
    positions: bool = False,
) -> pd.DataFrame:
    """A row for each odd stretch: behaviour before position faults, the strongest first, and those set aside last.

    results: the table that `score` returns, or dicts with `trajectory_id`, `user_id` and `spans`.
    corpus: what the table's rows were scored from. It gives `name`, `place`, `radius_m` and `utc_offset_s`.
    reviewed: from `read_reviewed`.
    positions: whether to add the columns in `POSITIONS`.
    """
    if isinstance(results, pd.DataFrame):
        findings = _of_scores(results)
    else:
        findings = [finding for row, result in enumerate(results) for finding in stretches_of(result, row)]
    if corpus is not None:
        add_surroundings(findings, corpus)
    table = pd.DataFrame(findings, columns=[*COLUMNS, *POSITIONS]).assign(finding_id=finding_ids(findings))
    table = table.astype({name: float if name in _NUMBERS else "str" for name in COLUMNS if name not in _TIMES})
    for name in _TIMES:
        if isinstance(results, pd.DataFrame):  # by way of objects, as times that are all missing have no zone
            table[name] = table[name].astype(object).astype(results["start_time"].dtype)
        elif findings:
            table[name] = pd.to_datetime(table[name])
    if table["x"].isna().all() and (corpus is None or cut_of(corpus).geographic):
        table = table.drop(columns=["x", "y"])
    table = with_verdicts(table, reviewed)
    order = np.lexsort((-table["score"], table["category"] == "position", table["verdict"].isin(SET_ASIDE)))
    return table.iloc[order].reset_index(drop=True).drop(columns=[] if positions else list(POSITIONS))


def _of_scores(scores: pd.DataFrame) -> list[FindingRow]:
    odd = np.flatnonzero(scores["spans"].map(len))
    results = scores[["trajectory_id", "user_id", "start_time", "spans"]].iloc[odd].to_dict("records")
    by_row = {row: stretches_of(result, row) for row, result in zip(odd.tolist(), results, strict=True)}
    episodes = []
    for rows in episode_rows(scores):
        inside = [finding for row in rows.tolist() for finding in by_row.pop(row, [])]
        behaviour = [finding for finding in inside if finding["category"] != "position"]
        episodes.append(episode_finding(scores.iloc[rows], rows, behaviour))
        episodes += [finding for finding in inside if finding["category"] == "position"]
    return episodes + [finding for findings in by_row.values() for finding in findings]


def as_cells(findings: pd.DataFrame) -> pd.DataFrame:
    """The table as a file holds it. Times are local, and carry their offset where it is known."""
    offsets = findings["utc_offset_s"]
    times = {name: pd.array(list(map(iso_time, findings[name], offsets, strict=True)), "str") for name in _TIMES}
    return findings.assign(**times).round(_DECIMALS).drop(columns=["utc_offset_s", *POSITIONS], errors="ignore")


def iso_time(time: pd.Timestamp, offset_s: float) -> str | None:
    if pd.isna(time):
        return None
    if not np.isnan(offset_s):
        zone = timezone(timedelta(seconds=offset_s))
        time = time.tz_convert(zone) if time.tzinfo else time.tz_localize(zone)
    return time.isoformat()


def write_findings(findings: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    write_sheet(as_cells(findings), path)

"""Carries verdicts over to newly scored findings, and mutes the repeats of dismissed ones."""

from typing import Any

import numpy as np
import pandas as pd

from hf_lmtad.corpus.positions import in_space
from hf_lmtad.review.ids import mover_key, mover_key_in

SET_ASIDE = ("dismissed", "muted")
DEFAULT_RADIUS_M = 500  # for a row that states none, such as a live finding's
_OFFSET = r"(Z|[+-]\d\d:\d\d)$"


def with_verdicts(findings: pd.DataFrame, reviewed: pd.DataFrame | None) -> pd.DataFrame:
    """`findings` with `verdict`, `note` and `repeat_of` filled in from the table that `read_reviewed` gives."""
    words = [("", "", "")] * len(findings)
    if reviewed is not None and len(reviewed) and len(findings):
        movers = findings["finding_id"].map(mover_key_in)
        own_movers = [_mover_of(row) for row in reviewed[["finding_id", "user_id", "trajectory_id"]].itertuples()]
        theirs = reviewed.assign(mover=own_movers, stands_in=~reviewed["repeat_of"].isin(reviewed["finding_id"]))
        theirs = _with_times(theirs[theirs["mover"].isin(movers)], is_utc=findings["start_time"].dt.tz is not None)
        by_mover: dict[str, list[Any]] = {}
        for row in theirs.itertuples():
            by_mover.setdefault(row.mover, []).append(row)
        current = set(findings["finding_id"])
        pairs = zip(findings.itertuples(), movers, strict=True)
        words = [_judged(finding, by_mover.get(mover, []), current) for finding, mover in pairs]
    columns = pd.DataFrame(words, findings.index, ["verdict", "note", "repeat_of"], "str")
    return findings.assign(**columns)


def _mover_of(row: Any) -> str:
    return mover_key_in(row.finding_id) or mover_key(row.user_id or None, row.trajectory_id)


def _with_times(reviewed: pd.DataFrame, is_utc: bool) -> pd.DataFrame:
    """On the findings' clock. A time that a spreadsheet has rewritten in its own way counts as unknown."""
    times = {}
    for name in ("start_time", "end_time"):
        text = reviewed[name] if is_utc else reviewed[name].str.replace(_OFFSET, "", regex=True)
        times[name] = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=is_utc)
    return reviewed.assign(**times)


def _judged(finding: Any, earlier: list[Any], current: set[str]) -> tuple[str, str, str]:
    """The verdict, the note, and the id of what it repeats. `earlier` are its mover's reviewed rows."""
    same = next((row for row in earlier if row.finding_id == finding.finding_id), None)
    if same is None:
        # Another model, or a file that ends within the trip, finds the same stretch with slightly different ends.
        lost = [row for row in earlier if row.finding_id not in current and mover_key_in(row.finding_id)]
        same = next((row for row in reversed(lost) if _is_same_stretch(finding, row)), None)
    note = same.note if same else ""
    if same and same.verdict in ("confirmed", "dismissed"):
        return same.verdict, note, ""
    for row in earlier:
        # A muted row speaks for a dismissal that the file no longer holds, so each day's table is enough for the next.
        mutes = row.verdict == "dismissed" or (row.verdict == "muted" and row.stands_in)
        if mutes and _is_same_kind(finding, row) and _is_same_place(finding, row):
            return "muted", note, row.finding_id if row.verdict == "dismissed" else row.repeat_of
    return "", note, ""


def _is_same_kind(finding: Any, row: Any) -> bool:
    """An episode's other kinds are those of single days, which its verdict does not judge."""
    kinds = [row.kind] if row.kind == "episode" else [row.kind, *row.other_kinds.split()]
    return finding.kind in kinds and row.category in ("", finding.category)


def _is_same_stretch(finding: Any, row: Any) -> bool:
    """They share at least half of the longer one's time, so a stop that has grown much since is not yet judged."""
    if any(map(pd.isna, (finding.start_time, finding.end_time, row.start_time, row.end_time))):
        return False
    shared = min(finding.end_time, row.end_time) - max(finding.start_time, row.start_time)
    longer = max(finding.end_time - finding.start_time, row.end_time - row.start_time)
    return _is_same_kind(finding, row) and finding.start_time.year != 1970 and shared >= longer / 2


def _is_same_place(finding: Any, row: Any) -> bool:
    geographic = not hasattr(finding, "x")
    x, y = np.array([(one.lon, one.lat) if geographic else (one.x, one.y) for one in (finding, row)], float).T
    if np.isnan(x + y).any():
        return finding.place == row.place if row.place else finding.text == row.text
    here, there = in_space(x, y, geographic)
    return bool(np.linalg.norm(here - there) <= (DEFAULT_RADIUS_M if np.isnan(row.radius_m) else row.radius_m))

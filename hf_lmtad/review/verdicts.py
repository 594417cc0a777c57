"""Carries verdicts over to newly scored findings, and mutes the repeats of dismissed ones."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from hf_lmtad.corpus.positions import in_space
from hf_lmtad.reading.columns import axis_names
from hf_lmtad.recipes.base import EPISODE
from hf_lmtad.review.ids import mover_key, mover_key_in

SET_ASIDE = ("dismissed", "muted")
DEFAULT_RADIUS_M = 500  # for a row that states none, such as a live finding's
_OFFSET = r"(Z|[+-]\d\d:\d\d)$"


def with_verdicts(findings: pd.DataFrame, reviewed: pd.DataFrame | None) -> pd.DataFrame:
    """`findings` with `verdict`, `note` and `repeat_of` filled in from the table that `read_reviewed` gives."""
    words = [("", "", "")] * len(findings)
    if reviewed is not None and len(reviewed) and len(findings):
        earlier = _Earlier(reviewed, findings)
        spots = zip(_in_space(findings, "x" not in findings), *_seconds(findings), strict=True)
        words = [earlier.judge(finding, *spot) for finding, spot in zip(findings.itertuples(), spots, strict=True)]
    return findings.assign(**pd.DataFrame(words, findings.index, ["verdict", "note", "repeat_of"], "str"))


class _Earlier:
    """The reviewed rows, as arrays."""

    def __init__(self, reviewed: pd.DataFrame, findings: pd.DataFrame) -> None:
        self._rows = rows = list(reviewed.itertuples())
        self._by_id = {row.finding_id: i for i, row in enumerate(rows)}
        self._by_mover_and_kind: dict[tuple[str, str], list[int]] = {}
        for i, row in enumerate(rows):
            mover = mover_key_in(row.finding_id) or mover_key(row.user_id or None, row.trajectory_id)
            for kind in _kinds_judged(row):
                self._by_mover_and_kind.setdefault((mover, kind), []).append(i)
        self._like = cache(self._rows_like)
        self._space = _in_space(reviewed, "x" not in findings)
        self._radius_m = reviewed["radius_m"].fillna(DEFAULT_RADIUS_M).to_numpy()
        self._place, self._text = (reviewed[name].to_numpy(object) for name in ("place", "text"))
        self._start_s, self._end_s = _seconds(_with_times(reviewed, is_utc=findings["start_time"].dt.tz is not None))
        ids, verdicts = reviewed["finding_id"], reviewed["verdict"]
        self._is_lost = (~ids.isin(findings["finding_id"]) & ids.map(mover_key_in).notna()).to_numpy()
        # A muted row speaks for a dismissal that the file no longer holds, so each day's table is enough for the next.
        self._mutes = (
            (verdicts == "dismissed") | ((verdicts == "muted") & ~reviewed["repeat_of"].isin(ids))
        ).to_numpy()

    def judge(self, finding: Any, spot: np.ndarray, start_s: float, end_s: float) -> tuple[str, str, str]:
        """The verdict, the note, and the id of what it repeats."""
        like = self._like(mover_key_in(finding.finding_id), finding.kind, finding.category)
        same = self._by_id.get(finding.finding_id)
        if same is None and len(moved := self._same_stretch(like, start_s, end_s)):
            same = moved[-1]
        verdict, note = ("", "") if same is None else (self._rows[same].verdict, self._rows[same].note)
        if verdict in ("confirmed", "dismissed"):
            return verdict, note, ""
        if len(repeated := self._same_place(like[self._mutes[like]], finding, spot)):
            row = self._rows[repeated[0]]
            return "muted", note, row.finding_id if row.verdict == "dismissed" else row.repeat_of
        return "", note, ""

    def _rows_like(self, mover: str, kind: str, category: str) -> np.ndarray:
        rows = self._by_mover_and_kind.get((mover, kind), [])
        return np.array([i for i in rows if self._rows[i].category in ("", category)], int)

    def _same_stretch(self, rows: np.ndarray, start_s: float, end_s: float) -> np.ndarray:
        """Another model, or a file that ends within the trip, finds a stretch with other ends and so another id.

        The two must share half of the longer one's time, so a stop that has grown much since is not yet judged.
        """
        shared_s = np.minimum(self._end_s[rows], end_s) - np.maximum(self._start_s[rows], start_s)
        longer_s = np.maximum(self._end_s[rows] - self._start_s[rows], end_s - start_s)
        return rows[self._is_lost[rows] & (shared_s >= longer_s / 2)]

    def _same_place(self, rows: np.ndarray, finding: Any, spot: np.ndarray) -> np.ndarray:
        """Without positions, the place's name decides, and without that the words."""
        distance_m = np.linalg.norm(self._space[rows] - spot, axis=1)
        by_name = np.where(
            self._place[rows] != "", self._place[rows] == finding.place, self._text[rows] == finding.text
        )
        return rows[np.where(np.isnan(distance_m), by_name, distance_m <= self._radius_m[rows])]


def _kinds_judged(row: Any) -> list[str]:
    """Nobody has judged the other kinds of a muted row, nor the single days of an episode."""
    return (
        [row.kind]
        if row.kind == EPISODE or row.verdict == "muted"
        else [row.kind, *filter(None, row.other_kinds.split(","))]
    )


def _in_space(table: pd.DataFrame, geographic: bool) -> np.ndarray:
    east, north = axis_names(geographic)
    return in_space(table[east].to_numpy(float), table[north].to_numpy(float), geographic)


def _with_times(reviewed: pd.DataFrame, is_utc: bool) -> pd.DataFrame:
    """On the findings' clock. A time that a spreadsheet has rewritten in its own way counts as unknown."""
    times = {}
    for name in ("start_time", "end_time"):
        text = reviewed[name] if is_utc else reviewed[name].str.replace(_OFFSET, "", regex=True)
        times[name] = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
    return pd.DataFrame(times)


def _seconds(table: pd.DataFrame) -> list[np.ndarray]:
    """The starts and the ends. Times that count from zero in each trajectory say nothing, and are NaN."""
    clocks = (table[name].dt.tz_localize(None) for name in ("start_time", "end_time"))
    return [(times.mask(times.dt.year == 1970) - pd.Timestamp(0)).dt.total_seconds().to_numpy() for times in clocks]

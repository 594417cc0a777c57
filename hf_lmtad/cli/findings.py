"""The top findings, for a terminal."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from hf_lmtad.fleet.happenings import ENCOUNTER
from hf_lmtad.fleet.sheets import EVENTS, MOVERS
from hf_lmtad.output.spreadsheet import without_apostrophes
from hf_lmtad.review import SET_ASIDE
from hf_lmtad.scoring.results import is_only_ranked
from hf_lmtad.words import place

_MOST_OF_A_KIND = 3  # or one common kind would fill the list
_FEWEST_SHOWN = 3
_FLEET_P = 0.05


def print_findings(scores: pd.DataFrame, folder: Path, count: int = 10, alert_rate: float | None = None) -> None:
    """`folder` is the output of the scan that gave `scores`."""
    findings = _read(folder / "findings.csv")
    if is_only_ranked(scores):
        print("There is too little data to flag behaviour at this alert rate. The most unusual is listed.")
    else:
        print(f"Flagged {scores['is_anomaly'].sum():,} of {len(scores):,} trajectories.")
    to_review = findings[~findings["verdict"].isin(SET_ASIDE)]
    behaviour, faults = (to_review[(to_review["category"] == "position") == is_fault] for is_fault in (False, True))
    if len(behaviour):
        print(f"\nUnusual behaviour: {len(behaviour):,}. The strongest, kind by kind, flagged or not:")
        _print_rows(_varied(behaviour, count))
    if len(faults):
        kinds = ", ".join(f"{kind.replace('_', ' ')} {n:,}" for kind, n in faults["kind"].value_counts().items())
        print(f"\nPositions that are hard to believe: {len(faults):,} ({kinds}). The strongest:")
        _print_rows(_varied(faults, _FEWEST_SHOWN))
    if findings.empty and scores["score"].notna().any():
        print("The highest scores:")
        for row in scores.dropna(subset="score").nlargest(_FEWEST_SHOWN, "score").itertuples():
            _print(f"{row.score:6.1f}  {row.trajectory_id}  (not flagged)")
    _print_fleet(_read(folder / MOVERS), _read(folder / EVENTS))
    if len(to_review) < len(findings):
        dismissed, muted = ((findings["verdict"] == verdict).sum() for verdict in SET_ASIDE)
        print(f"\nSet aside: {dismissed:,} dismissed, and {muted:,} muted as repeats of what was dismissed.")
    higher_rate = float(f"{max(0.05, min(0.5, 3 / len(scores))):.1g}")
    if len(findings) < count and higher_rate > (alert_rate or 0):
        print(f"A higher --alert-rate, such as {higher_rate:g}, flags and explains more.")


def _read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype="str", keep_default_na=False).apply(without_apostrophes).astype({"score": float})


def _print_fleet(movers: pd.DataFrame, events: pd.DataFrame) -> None:
    """Only the movers that chance would seldom give in a fleet of this size."""
    movers = movers.astype(dict.fromkeys(["p_value", "position_score", "position_p_value"], float))
    is_faulty, rare = movers["category"] == "position", _FLEET_P / max(len(movers), 1)
    faulty = movers.assign(score=movers["position_score"], p_value=movers["position_p_value"])[is_faulty]
    for title, own in (("Unusual movers", movers[~is_faulty]), ("Movers with faulty positions", faulty)):
        if len(own := own[own["p_value"] < rare]):
            print(f"\n{title}: {len(own):,}. The strongest:")
            for row in own.nlargest(_FEWEST_SHOWN, "score").itertuples():
                _print(f"{row.score:6.1f}  {row.user_id}  {row.text}")
    for kind, own in events.groupby("kind"):
        print(f"\n{kind.capitalize()}s: {len(own):,}. The strongest:")
        for row in own.head(_FEWEST_SHOWN).itertuples():
            _print_row(row, " and ".join(json.loads(row.user_ids)) if kind == ENCOUNTER else "")


def _varied(findings: pd.DataFrame, count: int) -> pd.DataFrame:
    """The first findings, passing over the fourth of a kind while others remain."""
    is_crowding = findings.groupby("kind").cumcount() >= _MOST_OF_A_KIND
    return findings.loc[is_crowding.sort_values(kind="stable").index[:count].sort_values()]


def _print_rows(findings: pd.DataFrame) -> None:
    who = [_who(row) for row in findings.itertuples()]
    for name, row in zip(who, findings.itertuples(), strict=True):
        _print_row(row, f"{name:{max(map(len, who))}}")


def _who(finding: Any) -> str:
    trajectory = "" if finding.kind == "episode" else finding.trajectory_id
    is_named_after_mover = trajectory.startswith((f"{finding.user_id}#", f"{finding.user_id}/"))
    mover = "" if is_named_after_mover or trajectory == finding.user_id else finding.user_id
    return " ".join(filter(None, [finding.name, mover, trajectory]))


def _print_row(row: Any, who: str) -> None:
    """A finding or an event."""
    when = row.start_time[:16].replace("T", " ")
    where = row.lat and f"({place(float(row.lon), float(row.lat), True)})"
    _print("  ".join(filter(None, [f"{row.score:6.1f}", who, when, row.text, where])))


def _print(line: str) -> None:
    """Ids and labels must not reach the terminal as its control codes."""
    print("".join(char if char.isprintable() else repr(char)[1:-1] for char in line))

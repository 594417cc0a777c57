"""The page's totals, and its notes on what was read, scored and left out."""

import numpy as np

from hf_lmtad.corpus import notes_of
from hf_lmtad.report.page.contents import Tables
from hf_lmtad.report.page.day_details import MOST_VISITS
from hf_lmtad.report.page.encoding import Json
from hf_lmtad.report.page.trip_details import TRACK_POINTS
from hf_lmtad.report.scored import Scored
from hf_lmtad.scoring.results import is_only_ranked

_MOVERS = {"ship": "ships", "aircraft": "aircraft", "animal": "animals"}


def totals(scored: Scored) -> str:
    """Such as "1,500 trips · 58,000 fixes · 30 movers · 15 flagged · 1 Jan 2024 to 14 Jan 2024"."""
    scores = scored.scores
    counts = {"trips" if scored.is_route else "days": len(scores)}
    counts["fixes" if scored.is_route else "visits"] = scores["n_points"].sum()
    if (users := scores["user_id"].nunique()) > 1:
        counts[_MOVERS.get(scored.cut.mover or "", "movers" if scored.is_route else "users")] = users
    if unscored := np.isnan(scored.score).sum():
        counts["not scored"] = unscored
    if scores["is_anomaly"].notna().any():
        counts["flagged"] = scored.flagged.sum()
    words = [f"{count:,} {name}" for name, count in counts.items()]
    if is_only_ranked(scores):
        words.append("too few to flag, so only ranked")
    if scored.period:
        dates = dict.fromkeys(f"{time.day} {time:%b %Y}" for time in scored.period)
        words.append(" to ".join(dates) + " (UTC)" * bool(scored.period[0].tzinfo))
    return " · ".join(words)


def remarks(scored: Scored, tables: Tables, contents: Json) -> dict[str, list[str]]:
    return {
        "What was read": notes_of(scored.corpus),
        "How it was scored": [*scored.notes, *_scoring_notes(scored)],
        "What this page leaves out": _omissions(scored, tables, contents),
    }


def _scoring_notes(scored: Scored) -> list[str]:
    scores, unscored = scored.scores, np.isnan(scored.score)
    notes = ["A higher score is more unusual. Surprisal says how unlikely the model found a point, in nats"]
    if scores["is_anomaly"].notna().any():
        notes.append(f"Flagged: {scored.flagged.sum() / (~unscored).sum():.1%} of those scored")
        notes += [] if scored.threshold is None else [f"Threshold: a score of {scored.threshold:.2f}"]
        notes += ["Each known user has a threshold of their own"] * bool(scored.user_thresholds)
    if (~scored.flagged & (scores["spans"].map(len) > 0).to_numpy()).any():
        notes.append("A finding has the score of its own stretch, so one may be listed whose whole trip is not flagged")
    if is_only_ranked(scores):
        notes.append("The model was calibrated on too few trajectories to flag behaviour, so it is only ranked")
    for lead, chosen in (("Not scored", unscored), ("Scored with a limit", ~unscored)):
        counts = scores["status"][chosen].value_counts().drop(["ok", "uncalibrated"], errors="ignore")
        notes += [f"{lead}, {str(status).replace('_', ' ')}: {count:,}" for status, count in counts.items()]
    return notes


def _omissions(scored: Scored, tables: Tables, contents: Json) -> list[str]:
    notes, listed, detailed = [], len(contents["findings"]["rows"]), len(contents["details"])
    if left_out := len(tables.findings) - listed:
        notes.append(f"{left_out:,} of the {len(tables.findings):,} findings are only in findings.csv, and not counted")
    if detailed < listed:
        notes.append(f"{detailed:,} findings have plots: the strongest, and the strongest few of each kind")
    for name, table in (("movers", tables.movers), ("events", tables.events)):
        if table is not None and len(table) > len(contents[name]):
            notes.append(f"{len(table) - len(contents[name]):,} of the {len(table):,} {name} are not listed")
    longest = scored.scores["n_points"].max()
    if scored.is_route and longest > TRACK_POINTS:
        notes.append(f"A trip of over {TRACK_POINTS} fixes is thinned, keeping its corners and stops")
    if not scored.is_route and longest > MOST_VISITS:
        notes.append(f"A long day shows {MOST_VISITS} of its visits")
    notes.append(f"What is usual comes from {len(scored.sample_rows):,} trajectories that have no finding of behaviour")
    if "coast" in contents:
        notes.append("Coasts, lakes and borders are from Natural Earth, and may be a kilometre or more out")
    return notes

"""One HTML file that holds its script, its style and its data."""

import base64
import hashlib
import os
from collections.abc import Mapping
from importlib.resources import files

import jinja2
import numpy as np
import pandas as pd
from datasets import Dataset
from plotly.offline import get_plotlyjs

from hf_lmtad.corpus import notes_of
from hf_lmtad.files import staged
from hf_lmtad.report.figures import Explain, Figures
from hf_lmtad.report.findings import Findings, as_script_json
from hf_lmtad.report.steps import MOST_STEPS
from hf_lmtad.report.style import in_words

_TILE_HOSTS = "https://*.cartocdn.com"


def write_page(
    path: str | os.PathLike[str],
    corpus: Dataset,
    scores: pd.DataFrame,
    threshold: float | None,
    explain: Explain,
    notes: list[str],
    basemap: bool,
    user_thresholds: Mapping[str, float] | None = None,
) -> None:
    """`scores` are in the corpus's order, and `explain` gives the `step_table` of positions in it."""
    figures = Figures(corpus, scores, threshold, explain, basemap, user_thresholds or {})
    findings = Findings(figures)
    if figures.user_thresholds:
        notes = [*notes, "Each known user has a threshold of their own; that among all scores is a new user's"]
    scripts = [get_plotlyjs(), _asset("page.js")]
    template = jinja2.Template(_asset("page.html.jinja"), autoescape=True, undefined=jinja2.StrictUndefined)
    page = template.render(
        is_route=figures.is_route,
        totals=_totals(figures),
        notes={
            "What was read": notes_of(corpus),
            "How it was scored": [*notes, *_scoring_notes(figures)],
            "What this page leaves out": _omissions(figures, findings),
        },
        policy=_policy(scripts, figures.canvas.basemap),
        style=_asset("page.css"),
        scripts=scripts,
        parts=f"[{','.join(findings.parts)}]",
        lists=as_script_json({"trajectories": findings.trajectories, "episodes": findings.episodes}),
    )
    with staged(path) as draft:
        draft.write_text(page, encoding="utf-8")


def _asset(name: str) -> str:
    return files("hf_lmtad.report").joinpath(name).read_text(encoding="utf-8")


def _policy(scripts: list[str], basemap: bool) -> str:
    """The browser then runs only these scripts, and refuses any request that would tell where the data is."""
    hashes = " ".join(f"'sha256-{base64.b64encode(hashlib.sha256(s.encode()).digest()).decode()}'" for s in scripts)
    policy = f"default-src 'none'; base-uri 'none'; form-action 'none'; script-src {hashes}; style-src 'unsafe-inline'"
    if basemap:
        return f"{policy}; img-src data: blob: {_TILE_HOSTS}; connect-src blob: {_TILE_HOSTS}; worker-src blob: data:"
    return f"{policy}; img-src data: blob:"


def _totals(figures: Figures) -> dict[str, str]:
    scores = figures.scores
    totals = {"trips" if figures.is_route else "days": len(scores)}
    totals["points" if figures.is_route else "visits"] = scores["n_points"].sum()
    if (users := scores["user_id"].nunique()) > 1:
        totals["users"] = users
    if unscored := np.isnan(figures.score).sum():
        totals["not scored"] = unscored
    if scores["is_anomaly"].notna().any():
        totals["flagged"] = figures.flagged.sum()
    if not figures.is_route:
        totals["episodes"] = len(figures.episodes)
    return {name: f"{count:,}" for name, count in totals.items()}


def _scoring_notes(figures: Figures) -> list[str]:
    scores, unscored = figures.scores, np.isnan(figures.score)
    notes = ["Surprisal says how unlikely the model found a point, in nats. A higher score is more unusual"]
    if scores["is_anomaly"].notna().any():
        notes.append(f"Flagged: {figures.flagged.sum() / (~unscored).sum():.1%} of those scored")
        notes += [] if figures.threshold is None else [f"Threshold: a score of {figures.threshold:.2f}"]
    elif not unscored.all():
        notes.append("The model was calibrated on too few trajectories to flag any, so they are only ranked")
    for lead, chosen in (("Not scored", unscored), ("Scored with a limit", ~unscored)):
        counts = scores["status"][chosen].value_counts().drop(["ok", "uncalibrated"], errors="ignore")
        notes += [f"{lead}, {in_words(str(status))}: {count:,}" for status, count in counts.items()]
    return notes


def _omissions(figures: Figures, findings: Findings) -> list[str]:
    listed, flagged = findings.trajectories, int(figures.flagged.sum())
    notes = [f"It lists {len(listed):,} of {len(figures.score):,} trajectories; lmtad score writes them all"]
    if left_out := flagged - sum(entry["flagged"] for entry in listed):
        notes.append(
            f"{left_out:,} of the {flagged:,} flagged are left out."
            " Listed are the highest scores, and the highest few for each kind of reason"
        )
    if not figures.is_route and (left_out := len(figures.episodes) - len(findings.episodes)):
        notes.append(f"The {left_out:,} weakest episodes are left out")
    longest = figures.scores["n_points"].max()
    if longest > findings.most_points:
        notes.append(f"A trajectory of over {findings.most_points:,} points is thinned, keeping its most surprising")
    if not figures.is_route and longest >= MOST_STEPS:
        notes.append(f"A long day shows its {MOST_STEPS} most surprising steps")
    if any("map" in entry["figures"] for entry in listed):
        notes.append("The grey on the map comes from a sample of the trajectories that are not flagged")
        if figures.canvas.basemap:
            notes.append("Streets load from cartocdn.com, which learns the area that you view")
        elif figures.canvas.geographic:
            notes.append("There are no streets, since fetching them would reveal the area; --basemap adds them")
        else:
            notes.append("There are no streets, since positions are in plain metres")
    elif listed:
        notes.append("There is no map, since these trajectories have no positions")
    return notes

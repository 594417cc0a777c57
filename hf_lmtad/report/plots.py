"""A model and data -> the report, or plots one by one."""

import logging
import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from datasets import Dataset

from hf_lmtad.corpus import load_corpus
from hf_lmtad.errors import InputError
from hf_lmtad.fleet import with_event_ids
from hf_lmtad.output.destinations import is_report, staged_file
from hf_lmtad.report.notebook.day_steps import steps_figure
from hf_lmtad.report.notebook.figures import Figures
from hf_lmtad.report.notebook.style import Spec, plain
from hf_lmtad.report.page import Tables, write_page
from hf_lmtad.report.scored import Scored
from hf_lmtad.review import findings_table, read_reviewed
from hf_lmtad.scoring.calibration import Kinds
lazy from hf_lmtad.pipeline import TrajectoryAnomalyPipeline

logger = logging.getLogger(__name__)

_TITLE_PIXELS = 44


def write_report(
    detect: TrajectoryAnomalyPipeline,
    data: Any,
    out: str | os.PathLike[str],
    *,
    basemap: bool = False,
    alert_rate: float | None = None,
    kinds: Kinds = None,
    overwrite: bool = False,
    reviewed: Any = None,
    progress: bool = True,
    **load_options: Any,
) -> Path:
    """Score `data` and write one HTML file, which makes no request unless `basemap` asks for streets.

    `reviewed` is a findings table with verdicts, or its file or files.

    write_report(detect, "today.csv", "today.html")
    """
    if Path(out).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"a report is a web page; end {out} in .html")
    earlier = read_reviewed(reviewed)
    with staged_file(out, is_report, overwrite) as draft:
        corpus = load_corpus(data, like=detect.cut, **load_options)
        scores, events = detect.scores_and_events(corpus, alert_rate=alert_rate, kinds=kinds, progress=progress)
        scored = _scored(detect, corpus, scores, alert_rate, kinds)
        findings = with_event_ids(findings_table(scores, corpus, earlier, positions=True), events)
        write_page(draft, scored, Tables(findings, earlier, detect.movers(scores), events), basemap)
    return Path(out)


class Plots:
    """Scores `data` once, into `scores`, and draws plotly figures of it.

    plots = Plots(detect, "today.csv")
    plots.map("trip-17").show()
    """

    def __init__(
        self,
        detect: TrajectoryAnomalyPipeline,
        data: Any,
        *,
        basemap: bool = False,
        alert_rate: float | None = None,
        kinds: Kinds = None,
        **load_options: Any,
    ) -> None:
        corpus = load_corpus(data, like=detect.cut, **load_options)
        scores = detect.score(corpus, alert_rate=alert_rate, kinds=kinds)
        self._scored = _scored(detect, corpus, scores, alert_rate, kinds)
        self._figures = Figures(self._scored, basemap)
        self.scores = self._scored.scores.copy()

    def map(self, trajectory_id: str) -> go.Figure:
        """The trajectory coloured by surprisal, over the normal traffic, with its spans marked."""
        if not (spec := self._figures.map(self._row("trajectory_id", trajectory_id))):
            raise InputError(f"{trajectory_id} has no positions to map")
        return _titled(spec, trajectory_id)

    def surprisal(self, trajectory_id: str) -> go.Figure:
        """The surprisal of each point, along the way."""
        return _titled(self._figures.surprisal(self._row("trajectory_id", trajectory_id)), trajectory_id)

    def steps(self, trajectory_id: str) -> go.Figure:
        """What the model expected at each step, against what it saw (the paper's Figure 6)."""
        row = self._row("trajectory_id", trajectory_id)
        return _titled(steps_figure(self._figures.track(row), self._scored.tokens(np.array([row]))[row]), trajectory_id)

    def distribution(self, trajectory_id: str | None = None) -> go.Figure:
        """All scores and the threshold, with one trajectory marked if it is named."""
        row = None if trajectory_id is None else self._row("trajectory_id", trajectory_id)
        return _titled(self._figures.distribution(row), "All scores")

    def timeline(self, user_id: str | None = None) -> go.Figure:
        """A user's score day by day, with their episodes (the paper's Figure 5). Data of one user needs no id."""
        if self._scored.is_route:
            raise InputError("a timeline needs a model of routines")
        if user_id is None and self._scored.scores["user_id"].nunique() > 1:
            raise InputError("this data has several users; name one")
        row = 0 if user_id is None else self._row("user_id", user_id)
        if not (spec := self._figures.timeline(row)):
            raise InputError("a timeline needs days with dates")
        return _titled(spec, "Day by day" if user_id is None else user_id)

    def _row(self, column: str, name: str) -> int:
        rows = np.flatnonzero(self._scored.scores[column] == str(name))
        if not len(rows):
            raise InputError(f"the data has no {column} {name!r}")
        return int(rows[0])


def _titled(spec: Spec, title: str) -> go.Figure:
    figure = go.Figure(spec).update_layout(template="none", title={"text": plain(str(title)), "x": 0.01})
    figure.layout.margin.t += _TITLE_PIXELS
    if figure.layout.height:
        figure.layout.height += _TITLE_PIXELS
    return figure


def _scored(
    detect: TrajectoryAnomalyPipeline, corpus: Dataset, scores: pd.DataFrame, alert_rate: float | None, kinds: Kinds
) -> Scored:
    if scores["score"].isna().all():
        logger.warning("No trajectory could be scored; most have the status %s", scores["status"].mode()[0])
    return Scored.by(detect.detector_for(kinds), corpus, scores, alert_rate or detect.chosen_rate)

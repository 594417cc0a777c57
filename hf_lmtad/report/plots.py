"""A model and data -> the report, or its plots one by one."""

import logging
import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from hf_lmtad.checkpoint.cut_short import cut_short_notes
from hf_lmtad.checkpoint.storage import summary_of
from hf_lmtad.corpus import load_corpus, to_trajectories
from hf_lmtad.errors import InputError
from hf_lmtad.output.destinations import is_report, staged_file
from hf_lmtad.report.figures import Figures
from hf_lmtad.report.page import write_page
from hf_lmtad.report.steps import steps_figure
from hf_lmtad.report.style import Spec, plain
from hf_lmtad.report.track import Track
lazy from hf_lmtad.pipeline import TrajectoryAnomalyPipeline

logger = logging.getLogger(__name__)

_MOST_POINTS, _TITLE_PIXELS = 5000, 44


def write_report(
    detect: TrajectoryAnomalyPipeline,
    data: Any,
    out: str | os.PathLike[str],
    *,
    basemap: bool = False,
    alert_rate: float | None = None,
    overwrite: bool = False,
    **load_options: Any,
) -> Path:
    """Score `data` and write one HTML file, which makes no request unless `basemap` asks for streets.

    write_report(detect, "today.csv", "today.html")
    """
    if Path(out).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"a report is a web page; end {out} in .html")
    with staged_file(out, is_report, overwrite) as draft:
        f = _scored(detect, data, basemap, alert_rate, load_options)
        notes = cut_short_notes(summary_of(detect.detector))
        write_page(draft, f.corpus, f.scores, f.threshold, f.explain, notes, basemap, f.user_thresholds)
    return Path(out)


class Plots:
    """Scores `data` once, into `scores`, and gives the report's plots as plotly figures.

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
        **load_options: Any,
    ) -> None:
        self._figures = _scored(detect, data, basemap, alert_rate, load_options)
        self.scores = self._figures.scores.copy()

    def map(self, trajectory_id: str) -> go.Figure:
        """The trajectory coloured by surprisal, over the normal traffic, with its spans marked."""
        row, track = self._track(trajectory_id)
        if not (spec := self._figures.map(row, track)):
            raise InputError(f"{trajectory_id} has no positions to map")
        return _titled(spec, trajectory_id)

    def surprisal(self, trajectory_id: str) -> go.Figure:
        """The surprisal of each point, along the way."""
        return _titled(self._figures.surprisal(self._track(trajectory_id)[1]), trajectory_id)

    def steps(self, trajectory_id: str) -> go.Figure:
        """What the model expected at each step, against what it saw (the paper's Figure 6)."""
        row, track = self._track(trajectory_id)
        return _titled(steps_figure(track, self._figures.tokens(np.array([row]))[row]), trajectory_id)

    def distribution(self, trajectory_id: str | None = None) -> go.Figure:
        """All scores and the threshold, with one trajectory marked if it is named."""
        row = None if trajectory_id is None else self._row("trajectory_id", trajectory_id)
        return _titled(self._figures.distribution(row), "All scores")

    def timeline(self, user_id: str | None = None) -> go.Figure:
        """A user's score day by day, with their episodes (the paper's Figure 5). Data of one user needs no id."""
        if self._figures.is_route:
            raise InputError("a timeline needs a model of routines")
        if user_id is None and self._figures.scores["user_id"].nunique() > 1:
            raise InputError("this data has several users; name one")
        row = 0 if user_id is None else self._row("user_id", user_id)
        if not (spec := self._figures.timeline(row, mark=False)):
            raise InputError("a timeline needs days with dates")
        return _titled(spec, "Day by day" if user_id is None else user_id)

    def _row(self, column: str, name: str) -> int:
        rows = np.flatnonzero(self._figures.scores[column] == str(name))
        if not len(rows):
            raise InputError(f"the data has no {column} {name!r}")
        return int(rows[0])

    def _track(self, trajectory_id: str) -> tuple[int, Track]:
        row = self._row("trajectory_id", trajectory_id)
        return row, self._figures.tracks(np.array([row]), _MOST_POINTS)[0]


def _titled(spec: Spec, title: str) -> go.Figure:
    figure = go.Figure(spec).update_layout(template="none", title={"text": plain(str(title)), "x": 0.01})
    figure.layout.margin.t += _TITLE_PIXELS
    if figure.layout.height:
        figure.layout.height += _TITLE_PIXELS
    return figure


def _scored(
    detect: TrajectoryAnomalyPipeline,
    data: Any,
    basemap: bool,
    alert_rate: float | None,
    load_options: dict[str, Any],
) -> Figures:
    corpus, detector = load_corpus(data, like=detect.cut, **load_options), detect.detector
    scores = detect.score(corpus, alert_rate=alert_rate)
    if scores["score"].isna().all():
        logger.warning("No trajectory could be scored; most have the status %s", scores["status"].mode()[0])

    def explain(rows: np.ndarray) -> pd.DataFrame:
        return detector.explain(to_trajectories(corpus, rows))

    calibration, rate = detector.calibration, alert_rate or detect.chosen_rate
    by_user = calibration.user_score_thresholds(rate)
    return Figures(corpus, scores, calibration.score_threshold(rate), explain, basemap, by_user)

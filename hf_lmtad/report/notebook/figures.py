"""The figures of a scored corpus, by position in it."""

from functools import cached_property

import numpy as np
import pandas as pd

from hf_lmtad.report.background import middle_lon
from hf_lmtad.report.notebook import charts, maps
from hf_lmtad.report.notebook.style import Spec
from hf_lmtad.report.notebook.track import PlottedTrack
from hf_lmtad.report.scored import Scored
from hf_lmtad.scoring.episodes.listing import summarise_episodes


class Figures:
    def __init__(self, scored: Scored, basemap: bool) -> None:
        self._scored, self._basemap = scored, basemap

    def track(self, row: int) -> PlottedTrack:
        scored, result = self._scored, self._scored.scores.iloc[row]
        surprisal = np.array(result["surprisal"], float)
        return PlottedTrack(scored.points(np.array([row])), surprisal, list(result["spans"]), scored.is_route)

    def map(self, row: int) -> Spec | None:
        scored, background = self._scored, [self._traffic]
        if not scored.is_route:
            days = scored.rows_of[scored.users.iloc[row]]
            background.append(maps.place_dots(self._canvas, scored.points(days[scored.is_normal[days]]), own=True))
        return maps.map_figure(self._canvas, self.track(row), background, self._nats_range)

    def surprisal(self, row: int) -> Spec:
        return charts.surprisal_figure(self.track(row), self._nats_range)

    def distribution(self, row: int | None) -> Spec:
        scored = self._scored
        selected = None if row is None or np.isnan(scored.score[row]) else float(scored.score[row])
        return charts.distribution_figure(charts.score_bars(scored.score, scored.flagged), scored.threshold, selected)

    def timeline(self, row: int) -> Spec | None:
        """Of the user whose day `row` is. None if the days have no dates."""
        scored, user = self._scored, self._scored.users.iloc[row]
        days = scored.rows_of[user][pd.notna(scored.starts[scored.rows_of[user]])]
        if not len(days):
            return None
        dates = np.datetime_as_string(scored.starts[days], "D")
        traces = charts.day_traces(dates, scored.score[days], scored.flagged[days])
        return charts.timeline_figure(traces, summarise_episodes(scored.scores.iloc[days]), scored.threshold_of(user))

    @cached_property
    def _canvas(self) -> maps.Canvas:
        sample = self._scored.sample
        return maps.Canvas(sample.geographic, middle_lon(sample), self._basemap and sample.geographic)

    @cached_property
    def _traffic(self) -> Spec:
        if self._scored.is_route:
            return maps.traffic_lines(self._canvas, self._scored.sample)
        return maps.place_dots(self._canvas, self._scored.sample, own=False)

    @cached_property
    def _nats_range(self) -> tuple[float, float]:
        """From a normal point's usual surprisal to its rarest, so that a colour means the same in every figure."""
        nats = np.concatenate([[0.0], *self._scored.scores["surprisal"].iloc[self._scored.sample_rows]])
        low, high = np.nanquantile(nats, [0.5, 0.999]).round(1).tolist()
        return low, max(high, low + 5)

"""The figures of a scored corpus, by position in it. The page and the notebook calls both draw these."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from datasets import Dataset

from hf_lmtad.corpus import Trajectories, cut_of, to_trajectories
from hf_lmtad.report import charts, maps
from hf_lmtad.report.style import Spec
from hf_lmtad.report.track import Track
from hf_lmtad.scoring.episodes import summarise_episodes

Explain = Callable[[np.ndarray], pd.DataFrame]

_SAMPLE_TRAJECTORIES, _SAMPLE_POINTS = 1500, 1_000_000


@dataclass
class Figures:
    corpus: Dataset
    scores: pd.DataFrame  # in the corpus's order
    threshold: float | None
    explain: Explain
    basemap: bool
    user_thresholds: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.is_route = cut_of(self.corpus).kind == "route"
        self.score = self.scores["score"].to_numpy(float, na_value=np.nan)
        self.flagged = self.scores["is_anomaly"].to_numpy(bool, na_value=False)
        self._user = pd.factorize(self.scores["user_id"], use_na_sentinel=False)[0]
        # Kept, so that figures which share a trace hold the same object, and the page stores it once.
        self._own_places: dict[int, Spec] = {}
        self._own_days: dict[int, list[Spec]] = {}

    def tracks(self, rows: np.ndarray, most_points: int) -> list[Track]:
        points, chosen = to_trajectories(self.corpus, rows), self.scores.iloc[rows]
        return [
            Track(points.take(np.array([i])), np.array(nats, float), list(spans), self.is_route, most_points)
            for i, (nats, spans) in enumerate(zip(chosen["surprisal"], chosen["spans"], strict=True))
        ]

    def tokens(self, rows: np.ndarray) -> dict[int, pd.DataFrame]:
        """Each row's predicted tokens. They come back by id, so rows that share an id are asked for in turn."""
        ids = self.scores["trajectory_id"].iloc[rows].set_axis(rows)
        tokens: dict[int, pd.DataFrame] = {}
        for _, turn in ids.groupby(ids.groupby(ids).cumcount()):
            table = self.explain(turn.index.to_numpy())
            positions = table.groupby("trajectory_id").indices
            tokens |= {row: table.iloc[positions.get(name, [])] for row, name in turn.items()}
        return tokens

    def map(self, row: int, track: Track) -> Spec | None:
        background = [self._traffic] if self.is_route else [self._traffic, self._places_of(row)]
        return maps.map_figure(self.canvas, track, background, self._nats_range)

    def surprisal(self, track: Track) -> Spec:
        return charts.surprisal_figure(track, self._nats_range)

    def distribution(self, row: int | None = None) -> Spec:
        selected = None if row is None or np.isnan(self.score[row]) else float(self.score[row])
        return charts.distribution_figure(self._bars, self.threshold, selected)

    def timeline(self, row: int, mark: bool) -> Spec | None:
        """Of the user whose day `row` is. None if the days have no dates."""
        days = self.days_of(row)
        days = days[np.argsort(self.dates[days], kind="stable")]
        days = days[~np.isnat(self.dates[days])]
        if not len(days):
            return None
        if (user := self._user[row]) not in self._own_days:
            dates = np.datetime_as_string(self.dates[days])
            self._own_days[user] = charts.day_traces(dates, self.score[days], self.flagged[days])
        threshold = self.user_thresholds.get(self.scores["user_id"].iloc[row], self.threshold)
        selected = (str(self.dates[row]), round(float(self.score[row]), 2)) if mark and row in days else None
        episodes = self.episodes[self._user[self.episodes["row"]] == user]
        return charts.timeline_figure(self._own_days[user], episodes, threshold, selected)

    def days_of(self, row: int) -> np.ndarray:
        return np.flatnonzero(self._user == self._user[row])

    @cached_property
    def dates(self) -> np.ndarray:
        return self.scores["start_time"].dt.tz_localize(None).to_numpy().astype("datetime64[D]")

    @cached_property
    def episodes(self) -> pd.DataFrame:
        """The strongest first, each with the `row` of its oddest day."""
        episodes = summarise_episodes(self.scores)
        inside = np.flatnonzero(self.scores["in_episode"].to_numpy(bool, na_value=False))
        by_user = pd.Series(inside).groupby(self.scores["user_id"].iloc[inside].fillna("").to_numpy()).indices
        oddest = []
        for user, start, end in zip(episodes["user_id"].fillna(""), episodes["start"], episodes["end"], strict=True):
            days = inside[by_user[user]]
            days = days[(self.dates[days] >= start.to_datetime64()) & (self.dates[days] <= end.to_datetime64())]
            oddest.append(days[self.score[days].argmax()])
        return episodes.assign(row=np.array(oddest, int))

    @cached_property
    def canvas(self) -> maps.Canvas:
        return maps.Canvas.around(self._normal_points, self.basemap)

    @cached_property
    def _normal(self) -> np.ndarray:
        """A fixed random sample of the trajectories that are not flagged."""
        rows = np.random.default_rng(0).permutation(np.flatnonzero(~self.flagged))[:_SAMPLE_TRAJECTORIES]
        return rows[: self.scores["n_points"].to_numpy()[rows].cumsum().searchsorted(_SAMPLE_POINTS) + 1]

    @cached_property
    def _normal_points(self) -> Trajectories:
        return to_trajectories(self.corpus, self._normal)

    @cached_property
    def _traffic(self) -> Spec:
        if self.is_route:
            return maps.traffic_lines(self.canvas, self._normal_points)
        return maps.place_dots(self.canvas, self._normal_points, own=False)

    def _places_of(self, row: int) -> Spec:
        if (user := self._user[row]) not in self._own_places:
            days = self.days_of(row)
            normal = ~self.flagged[days] & ~self.scores["in_episode"].iloc[days].to_numpy(bool, na_value=False)
            self._own_places[user] = maps.place_dots(self.canvas, to_trajectories(self.corpus, days[normal]), own=True)
        return self._own_places[user]

    @cached_property
    def _nats_range(self) -> tuple[float, float]:
        """From a normal point's usual surprisal to its rarest, so that a colour means the same in every figure."""
        nats = np.concatenate([[0.0], *self.scores["surprisal"].iloc[self._normal]])
        low, high = np.nanquantile(nats, [0.5, 0.999]).round(1).tolist()
        return low, max(high, low + 5)

    @cached_property
    def _bars(self) -> list[Spec]:
        return charts.score_bars(self.score, self.flagged)

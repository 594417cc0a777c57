"""A corpus with its scores, by position in it. The page and the notebook's plots are both drawn from this."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from datasets import Dataset

from hf_lmtad.checkpoint.cut_short import cut_short_notes
from hf_lmtad.checkpoint.storage import summary_of
from hf_lmtad.corpus import Trajectories, cut_of, to_trajectories
from hf_lmtad.corpus.dataset import knows_offsets
from hf_lmtad.scoring.detector import Detector

Explain = Callable[[np.ndarray], pd.DataFrame]

_SAMPLE_TRAJECTORIES, _SAMPLE_POINTS = 8000, 500_000


@dataclass
class Scored:
    corpus: Dataset
    scores: pd.DataFrame  # in the corpus's order
    threshold: float | None
    explain: Explain  # gives the predicted tokens of the trajectories at some positions
    user_thresholds: Mapping[str, float] = field(default_factory=dict)
    notes: Sequence[str] = ()  # on the model

    @classmethod
    def by(cls, detector: Detector, corpus: Dataset, scores: pd.DataFrame, alert_rate: float | None = None) -> Scored:
        def explain(rows: np.ndarray) -> pd.DataFrame:
            return detector.explain(to_trajectories(corpus, rows))

        calibration, notes = detector.calibration, cut_short_notes(summary_of(detector))
        if detector.scan and (scanned := detector.scan.register.count_in(corpus)):
            which = "Each trajectory" if scanned == len(corpus) else f"Each of {scanned:,} scanned trajectories"
            notes.append(f"{which} was scored by one of {len(detector.scan.others) + 1} models, which never saw it")
            if scanned > len(corpus) / 2:  # their threshold is one held-out score lower
                calibration = detector.by_fold[0].calibration
        by_user = calibration.user_score_thresholds(alert_rate)
        return cls(corpus, scores, calibration.score_threshold(alert_rate), explain, by_user, notes)

    def __post_init__(self) -> None:
        self.cut = cut_of(self.corpus)
        self.is_route = self.cut.kind == "route"
        self.knows_offsets = knows_offsets(self.corpus)
        self.score = self.scores["score"].to_numpy(float, na_value=np.nan)
        self.flagged = self.scores["is_anomaly"].to_numpy(bool, na_value=False)
        self.users = self.scores["user_id"].astype("str").fillna("")
        self.starts = self.scores["start_time"].dt.tz_localize(None).to_numpy()

    def points(self, rows: np.ndarray) -> Trajectories:
        return to_trajectories(self.corpus, rows)

    def points_between(self, rows: np.ndarray, start: pd.Timestamp, end: pd.Timestamp) -> Trajectories:
        """The times are on the scores' clock, which is the local one if it states no zone."""
        points = self.points(rows)
        clock_s = points.time_s + (0 if start.tzinfo else points.utc_offset_s)
        return points.where((clock_s >= start.timestamp()) & (clock_s <= end.timestamp()))

    def tokens(self, rows: np.ndarray) -> dict[int, pd.DataFrame]:
        """Each row's predicted tokens. They come back by id, so rows that share an id are asked for in turn."""
        ids = self.scores["trajectory_id"].iloc[rows].set_axis(rows)
        tokens: dict[int, pd.DataFrame] = {}
        for _, turn in ids.groupby(ids.groupby(ids).cumcount()):
            table = self.explain(turn.index.to_numpy())
            positions = table.groupby("trajectory_id").indices
            tokens |= {row: table.iloc[positions.get(name, [])] for row, name in turn.items()}
        return tokens

    @cached_property
    def rows_of(self) -> dict[str, np.ndarray]:
        """Each user's trajectories, in time order. Those of no user are under ""."""
        groups = self.users.groupby(self.users).indices
        return {user: rows[np.argsort(self.starts[rows], kind="stable")] for user, rows in groups.items()}

    @cached_property
    def period(self) -> list[pd.Timestamp]:
        """The first and the last time in the data, if it has times."""
        times = pd.concat([self.scores["start_time"], self.scores["end_time"]]).dropna()
        return [times.min(), times.max()] if len(times) else []

    def normal_around(self, row: int) -> np.ndarray:
        """The same user's other, normal trajectories, the nearest in time first."""
        rows = self.rows_of[self.users.iloc[row]]
        rows = rows[self.is_normal[rows] & (rows != row)]
        return rows[np.argsort(np.abs(self.starts[rows] - self.starts[row]), kind="stable")]

    def threshold_of(self, user: str) -> float | None:
        return self.user_thresholds.get(user, self.threshold)

    @cached_property
    def is_normal(self) -> np.ndarray:
        is_odd = self.flagged | (self.scores["spans"].map(len) > 0).to_numpy()
        if "in_episode" in self.scores:
            is_odd |= self.scores["in_episode"].to_numpy(bool, na_value=False)
        if is_odd.mean() > 0.5:  # most of a dirty file's trips have a bad fix, and are ordinary otherwise
            is_odd &= (self.scores["category"] != "position").to_numpy()
        return ~is_odd

    @cached_property
    def sample_rows(self) -> np.ndarray:
        """A fixed random sample of the normal trajectories."""
        rows = np.random.default_rng(0).permutation(np.flatnonzero(self.is_normal))[:_SAMPLE_TRAJECTORIES]
        return rows[: self.scores["n_points"].to_numpy()[rows].cumsum().searchsorted(_SAMPLE_POINTS) + 1]

    @cached_property
    def sample(self) -> Trajectories:
        return self.points(self.sample_rows)

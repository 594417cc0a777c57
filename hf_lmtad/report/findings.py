"""Which trajectories and episodes the page lists, and what it holds for each."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from hf_lmtad.report.figures import Figures
from hf_lmtad.report.steps import steps_figure
from hf_lmtad.report.style import Spec, in_words, shortened
from hf_lmtad.report.track import Track

_MOST_FINDINGS, _FEWEST_FINDINGS, _MOST_EPISODES = 500, 25, 100
_OF_EACH_KIND = 10  # or the commonest kind of reason would crowd out the others
_BUDGET_BYTES = 9_000_000  # plotly itself takes 5 MB
_BUDGET_POINTS, _TRACK_POINTS = 45_000, (200, 2000)
_BATCH = 100
_ID_CHARS, _REASON_CHARS = 200, 1000


class Findings:
    """Figures are stored as positions in `parts`, which holds each trace and layout once, as JSON."""

    def __init__(self, figures: Figures) -> None:
        self._figures = figures
        self.parts: list[str] = []
        self._stored: dict[int, tuple[int, Spec]] = {}  # by id(); holding the object keeps its id from being reused
        self._size_bytes = 0
        order = np.lexsort((-figures.score, ~figures.flagged))
        order = order[~np.isnan(figures.score[order])]
        self._rank = np.zeros(len(figures.score), int)
        self._rank[order] = np.arange(1, len(order) + 1)
        rows = _chosen(figures, order)
        self.most_points = _points_for_each(figures.scores["n_points"].to_numpy()[rows])
        self.episodes = [] if figures.is_route else self._episodes()
        self.trajectories = sorted(self._entries(rows, _BUDGET_BYTES), key=lambda entry: entry["rank"])

    def _episodes(self) -> list[dict[str, Any]]:
        episodes = self._figures.episodes.head(_MOST_EPISODES)
        days = self._entries(episodes["row"].to_numpy(), _BUDGET_BYTES // 3)
        return [
            day
            | {
                "rank": rank,
                "name": shortened(episode.user_id if isinstance(episode.user_id, str) else "Episode", _ID_CHARS),
                "about": f"{episode.start:%Y-%m-%d} to {episode.end:%Y-%m-%d} · {episode.days} days",
                "score": f"{episode.peak_score:.1f}",
                "flagged": True,
                "kinds": [],
                "reason": shortened(episode.change, _REASON_CHARS),
                "facts": f"The steps and the map show its oddest day, {day['name']}",
            }
            for rank, (episode, day) in enumerate(zip(episodes.itertuples(), days, strict=False), 1)
        ]

    def _entries(self, rows: np.ndarray, budget_bytes: int) -> Iterator[dict[str, Any]]:
        figures = self._figures
        for start in range(0, len(rows), _BATCH):
            batch = rows[start : start + _BATCH]
            tokens = {} if figures.is_route else figures.tokens(batch)
            results = figures.scores.iloc[batch].itertuples()
            for row, result, track in zip(batch, results, figures.tracks(batch, self.most_points), strict=True):
                drawn = {"map": figures.map(row, track), "distribution": figures.distribution(row)}
                if figures.is_route:
                    drawn["surprisal"] = figures.surprisal(track)
                else:
                    drawn |= {"timeline": figures.timeline(row, mark=True), "steps": steps_figure(track, tokens[row])}
                entry = _described(result, track) | {
                    "rank": int(self._rank[row]),
                    "flagged": bool(figures.flagged[row]),
                }
                entry["figures"] = {name: self._store_figure(spec) for name, spec in drawn.items() if spec}
                self._size_bytes += len(as_script_json(entry))
                if self._size_bytes > budget_bytes:
                    return
                yield entry

    def _store_figure(self, spec: Spec) -> dict[str, Any]:
        return {"data": [self._store(trace) for trace in spec["data"]], "layout": self._store(spec["layout"])}

    def _store(self, part: Spec) -> int:
        if id(part) not in self._stored:
            self._stored[id(part)] = len(self.parts), part
            self.parts.append(as_script_json(part))
            self._size_bytes += len(self.parts[-1])
        return self._stored[id(part)][0]


def as_script_json(value: Any) -> str:
    """ASCII JSON with no `<`, so that nothing in it can end the script element that holds it."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def _chosen(figures: Figures, order: np.ndarray) -> np.ndarray:
    """The rows to list, those first that matter most if the page fills up."""
    explained = order[figures.scores["reason"].notna().to_numpy()[order]]
    kinds = pd.Series([spans[0]["kind"] for spans in figures.scores["spans"].iloc[explained]], explained, "str")
    leaders = kinds.groupby(kinds).head(_OF_EACH_KIND).index.to_numpy()
    wanted = order[: max(figures.flagged.sum(), len(explained), _FEWEST_FINDINGS)]
    return pd.unique(np.concatenate([order[:_FEWEST_FINDINGS], leaders, wanted]))[:_MOST_FINDINGS]


def _points_for_each(n_points: np.ndarray) -> int:
    fewest, most = _TRACK_POINTS
    fitting = (cap for cap in range(most, fewest, -100) if np.minimum(n_points, cap).sum() <= _BUDGET_POINTS)
    return next(fitting, fewest)


def _described(result: Any, track: Track) -> dict[str, Any]:
    user = shortened(result.user_id, _ID_CHARS) if isinstance(result.user_id, str) else ""
    if track.is_route:
        when, noun = "".join(track.clock[:1])[:16], "point"
    else:
        when, noun = "" if pd.isna(result.start_time) else f"{result.start_time:%A}", "visit"
    count = f"{result.n_points:,} {noun}{'' if result.n_points == 1 else 's'}"
    facts = [f"p-value {result.p_value:.2g}", f"perplexity {result.perplexity:,.1f}"]
    facts += [in_words(result.status)] * (result.status != "ok")
    facts += [f"{len(track.shown):,} points drawn"] * (len(track.shown) < result.n_points)
    return {
        "name": shortened(result.trajectory_id, _ID_CHARS),
        "about": " · ".join(filter(None, ["" if result.trajectory_id.startswith(user) else user, when, count])),
        "score": f"{result.score:.1f}",
        "kinds": list(dict.fromkeys(in_words(span["kind"]) for span in track.spans)),
        "reason": shortened(result.reason, _REASON_CHARS) if isinstance(result.reason, str) else "",
        "facts": " · ".join(facts),
    }

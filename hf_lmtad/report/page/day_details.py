"""What the page shows of one finding in a day: its visits, what the model expected, and the user's usual days."""

from collections import Counter
from collections.abc import Iterator
from itertools import batched
from typing import Any

import numpy as np
import pandas as pd

from hf_lmtad.corpus import Trajectories
from hf_lmtad.report.page.encoding import Grid, Json
from hf_lmtad.report.scored import Scored

MOST_VISITS = 40
_COMPARED_DAYS, _EPISODE_DAYS, _DAYS_OF_PLACES, _MOST_PLACES = 4, 6, 28, 15
_SURPRISING_NATS = 2.0  # less likely than about one in seven
_LABEL_CHARS = 80
_BATCH = 100


def day_details(scored: Scored, findings: pd.DataFrame, grid: Grid) -> Iterator[Json]:
    for batch in batched(findings.itertuples(), _BATCH, strict=False):
        tokens = scored.tokens(np.unique([finding.row for finding in batch]))
        yield from (_details(scored, finding, tokens[finding.row], grid) for finding in batch)


def _details(scored: Scored, finding: Any, tokens: pd.DataFrame, grid: Grid) -> Json:
    day, around = scored.points(np.array([finding.row])), scored.normal_around(finding.row)
    days_apart = scored.starts[around].astype("datetime64[D]") - scored.starts[finding.row].astype("datetime64[D]")
    like = np.sort(around[days_apart.astype(int) % 7 == 0][:_COMPARED_DAYS])
    episode = finding.episode_rows if isinstance(finding.episode_rows, np.ndarray) else np.array([finding.row])
    odd_days = np.union1d(episode[: _EPISODE_DAYS - 1], [finding.row])
    shown = np.arange(len(day.x))[max(min(finding.start - 5, len(day.x) - MOST_VISITS), 0) :][:MOST_VISITS]
    located = shown[~np.isnan(day.x[shown])]
    surprises = _surprises(tokens)
    return {
        "line": grid.line(day.x[located], day.y[located]),
        "visits": [
            _visit(day, point)
            | {"odd": bool(finding.start <= point < finding.end), "located": bool(point in located)}
            | {"surprises": surprises.get(point, [])}
            for point in shown.tolist()
        ],
        "visit_count": len(day.x),
        "end_surprises": surprises.get(-1, []),
        "date": str(scored.starts[finding.row].astype("datetime64[D]")),
        "days": _days(scored.points(odd_days)),
        "usual_days": _days(scored.points(like if len(like) else np.sort(around[:_COMPARED_DAYS]))),
        "places": _places(scored.points(around[:_DAYS_OF_PLACES]), grid),
    }


def _label(days: Trajectories, point: int) -> str:
    names = (days.labels[name][point] for name in ("place", "venue_id") if name in days.labels)
    return next(filter(None, names), "")[:_LABEL_CHARS]


def _visit(days: Trajectories, point: int) -> Json:
    local_s, duration_s = days.time_s[point] + days.utc_offset_s[point], days.duration_s[point]
    return {
        "place": _label(days, point),
        "local_s": None if np.isnan(local_s) else int(local_s),
        "duration_s": None if np.isnan(duration_s) else int(duration_s),
    }


def _days(days: Trajectories) -> list[Json]:
    return [
        {
            "date": str(days.start_time[i].astype("datetime64[D]")),
            "visits": [_visit(days, point) for point in range(*days.offsets[i : i + 2])[:MOST_VISITS]],
        }
        for i in range(len(days))
    ]


def _surprises(tokens: pd.DataFrame) -> dict[int, list[Json]]:
    """For each point, where the model expected something else. -1 stands for the day's end."""
    surprises: dict[int, list[Json]] = {}
    for token in tokens[
        (tokens["surprisal"] >= _SURPRISING_NATS) & (tokens["seen"] != tokens["expected"])
    ].itertuples():
        words = {name: str(getattr(token, name))[:_LABEL_CHARS] for name in ("field", "seen", "expected")}
        surprises.setdefault(int(token.point), []).append(words | {"chance": round(token.expected_probability, 2)})
    return surprises


def _places(days: Trajectories, grid: Grid) -> list[Json]:
    """The most visited first. Visits found in raw fixes never share a position, so those within 100 m are one place."""
    located = np.flatnonzero(~np.isnan(days.x)).tolist()
    digits = 3 if days.geographic else -2
    keys = [(round(days.x[point], digits), round(days.y[point], digits), _label(days, point)) for point in located]
    example = dict(zip(keys, located, strict=True))
    return [
        {"at": grid.line(days.x[[example[key]]], days.y[[example[key]]]), "place": key[2], "visits": count}
        for key, count in Counter(keys).most_common(_MOST_PLACES)
    ]

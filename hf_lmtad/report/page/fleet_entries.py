"""What the page shows of movers and of events."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from hf_lmtad.corpus.trips import first_values
from hf_lmtad.reading.columns import axis_names
from hf_lmtad.reading.times import DAY_S
from hf_lmtad.report.page.encoding import Grid, Json, steps_of
from hf_lmtad.report.scored import Scored
from hf_lmtad.review.table import iso_time

MOST_MOVERS, MOST_EVENTS = 2000, 1000
_HISTORY_POINTS, _ALL_HISTORY_POINTS = 600, 400_000
_EVENTS_WITH_TRACKS, _EVENT_MOVERS, _TRACK_POINTS = 100, 20, 60
_MOVERS_WITH_ODDEST, _ODDEST_TRAJECTORIES = 100, 8
_LEAST_MARGIN = pd.Timedelta(minutes=30)


def mover_entries(
    scored: Scored, movers: pd.DataFrame | None, named: Iterable[str], grid: Grid, offset_s: float
) -> list[Json]:
    """The most unusual first. `named` are those with findings or events, who are listed before any others."""
    table = pd.DataFrame(columns=["user_id", "score", "text"]) if movers is None else movers
    table = table.assign(user_id=table["user_id"].fillna("")).drop_duplicates("user_id").set_index("user_id")
    known = table.to_dict("index")
    wanted = [
        user
        for user in dict.fromkeys([*table.index[:_MOVERS_WITH_ODDEST], *named, *table.index])
        if user in scored.rows_of
    ]
    users, names = wanted[:MOST_MOVERS], _names(scored, wanted[:MOST_MOVERS])
    most_points = min(_HISTORY_POINTS, _ALL_HISTORY_POINTS // max(len(users), 1))
    rank = {user: i for i, user in enumerate(known)}
    is_disrupted = scored.scores.reindex(columns=["disruption_id"])["disruption_id"].notna().to_numpy()
    return [
        {
            "id": user,
            "name": names.get(user),
            "trajectories": len(scored.rows_of[user]),
            "flagged": int(scored.flagged[scored.rows_of[user]].sum()),
            "disrupted": int(is_disrupted[scored.rows_of[user]].sum()),
            "unscored": int(np.isnan(scored.score[scored.rows_of[user]]).sum()),
            **{name: value for name in ("score", "text") if pd.notna(value := known.get(user, {}).get(name))},
            "threshold": threshold if np.isfinite(threshold := scored.threshold_of(user) or np.nan) else None,
            **_history(scored, scored.rows_of[user], most_points, offset_s),
            "oddest": _oddest(scored, scored.rows_of[user], grid) if i < _MOVERS_WITH_ODDEST else [],
        }
        for i, user in enumerate(sorted(users, key=lambda user: rank.get(user, len(rank))))
    ]


def _oddest(scored: Scored, rows: np.ndarray, grid: Grid) -> list[Json]:
    """A mover may be often a little odd and have no finding. These trajectories then show what its words mean."""
    own = scored.scores.iloc[rows].set_axis(rows).dropna(subset="behaviour_score")
    oddest = own.nlargest(_ODDEST_TRAJECTORIES, "behaviour_score")
    points = scored.points(oddest.index.to_numpy())
    offsets_s = first_values(points, points.utc_offset_s) if scored.knows_offsets else np.full(len(points), np.nan)
    return [
        {
            "trajectory_id": one.trajectory_id,
            "start_time": iso_time(one.start_time, offsets_s[i]),
            "kinds": one.odd_kinds if pd.notna(one.odd_kinds) else "",
            "lines": grid.outlines(points.take(np.array([i])), _TRACK_POINTS) if scored.is_route else [],
        }
        for i, one in enumerate(oddest.itertuples())
    ]


def _names(scored: Scored, users: list[str]) -> dict[str, str]:
    if "mover_name" not in scored.corpus.column_names:
        return {}
    points = scored.points(np.array([scored.rows_of[user][-1] for user in users], int))
    stated = np.flatnonzero(pd.notna(points.labels["mover_name"]))
    return dict(zip(np.array(users, object)[points.owner[stated]], points.labels["mover_name"][stated], strict=True))


def _history(scored: Scored, rows: np.ndarray, most_points: int, offset_s: float) -> Json:
    """A mover's scores over time, in tenths. Of too many, the highest of each run is kept."""
    rows = rows[~np.isnat(scored.starts[rows]) & np.isfinite(scored.score[rows])]
    if len(rows) > most_points:
        rows = np.array([run[scored.score[run].argmax()] for run in np.array_split(rows, most_points)])
    seconds = scored.starts[rows].astype("datetime64[s]").astype(np.int64)
    unit_s = 60 if scored.is_route else DAY_S
    return {
        "unit_s": unit_s,
        "times": steps_of((seconds + (np.nan_to_num(offset_s) if scored.is_route else 0)) // unit_s),
        "tenths": np.rint(scored.score[rows] * 10).astype(int).tolist(),
    }


def event_entries(scored: Scored, events: pd.DataFrame | None, grid: Grid) -> Iterator[Json]:
    if events is None:
        return
    east, north = axis_names(grid.geographic)
    for rank, event in enumerate(events.head(MOST_EVENTS).to_dict("records")):
        users = [str(user) for user in event["user_ids"]]
        yield {
            **{name: event[name] for name in ("event_id", "kind", "way", "text") if pd.notna(event.get(name))},
            **{name: iso_time(event[name], event["utc_offset_s"]) for name in ("start_time", "end_time")},
            **{name: float(event[name]) for name in (east, north, "radius_m", "score")},
            "user_ids": users,
            "tracks": list(_tracks(scored, event, users[:_EVENT_MOVERS], grid)) if rank < _EVENTS_WITH_TRACKS else [],
        }


def _tracks(scored: Scored, event: Json, users: list[str], grid: Grid) -> Iterator[Json]:
    """Where each of its movers was, from a little before the event to a little after."""
    margin = max((event["end_time"] - event["start_time"]) / 4, _LEAST_MARGIN)
    start, end = event["start_time"] - margin, event["end_time"] + margin
    for user in users:
        own = scored.scores[["start_time", "end_time"]].iloc[rows := scored.rows_of.get(user, np.empty(0, int))]
        rows = rows[((own["start_time"] <= end) & (own["end_time"] >= start)).to_numpy()]
        trips = scored.points_between(rows, start, end)
        yield {"user_id": user, "lines": grid.outlines(trips, _TRACK_POINTS)}

"""Everything that the page's script draws, within the page's size limit."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from hf_lmtad.report.background import middle_lon, traffic_pieces
from hf_lmtad.report.page.coast import coast_near
from hf_lmtad.report.page.day_details import day_details
from hf_lmtad.report.page.encoding import Grid, Json, as_script_json, short_numbers
from hf_lmtad.report.page.fleet_entries import event_entries, mover_entries
from hf_lmtad.report.page.trip_details import trip_details
from hf_lmtad.report.scored import Scored
from hf_lmtad.review import SET_ASIDE
from hf_lmtad.review.table import as_cells, iso_time
from hf_lmtad.review.verdicts import DEFAULT_RADIUS_M

_PAGE_BYTES, _LIST_BYTES = 14_000_000, 5_000_000
_MOST_LISTED, _MOST_DETAILED, _FIRST_OF_ALL = 10_000, 500, 100
_OF_EACH_KIND = 20  # or the commonest kind would crowd out the others
_TRAFFIC_POINTS, _MOST_PLACES = 60_000, 3000
_HIGHEST_SCORES = 25


class Tables(NamedTuple):
    findings: pd.DataFrame  # with their positions
    reviewed: pd.DataFrame | None = None
    movers: pd.DataFrame | None = None
    events: pd.DataFrame | None = None


def page_contents(scored: Scored, tables: Tables, basemap: bool) -> Json:
    wanted = _by_priority(tables.findings).head(_MOST_LISTED)
    cells = _cells(as_cells(wanted))
    fitting = int(np.cumsum([len(as_script_json(row)) for row in cells["rows"]]).searchsorted(_LIST_BYTES))
    wanted = wanted.head(fitting)
    cells["rows"] = [cells["rows"][i] for i in np.argsort(wanted.index)]
    # If nothing is normal, any trajectories can say where and when the data is.
    sample = scored.sample if len(scored.sample.x) else scored.points(np.arange(min(len(scored.scores), 100)))
    grid = Grid(scored.cut.geographic, middle_lon(sample))
    knows_offset = scored.knows_offsets and len(sample.x)
    offset_s = float(np.quantile(sample.utc_offset_s, 0.5, method="lower")) if knows_offset else np.nan
    events = list(event_entries(scored, tables.events, grid))
    named = [*wanted["user_id"].fillna(""), *(user for event in events for user in event["user_ids"])]
    contents = {
        "is_route": scored.is_route,
        "mover": scored.cut.mover,
        "day_start_hour": scored.cut.day_start_hour,
        "geographic": grid.geographic,
        "middle_lon": grid.middle_lon,
        "unit": grid.unit,
        "streets": basemap,
        "default_radius_m": DEFAULT_RADIUS_M,
        "period": [iso_time(time, offset_s) for time in scored.period],
        "findings": cells,
        "trajectory_scores": short_numbers(scored.score[wanted["row"].sort_index().to_numpy(int)]),
        "earlier": _earlier(tables.reviewed, wanted),
        "movers": mover_entries(scored, tables.movers, named, grid, offset_s),
        "events": events,
        "highest": _highest(scored) if wanted.empty else [],
        **_background(scored, grid),
    }
    lon, lat = (np.append(values, wanted[name]) for values, name in ((sample.x, "lon"), (sample.y, "lat")))
    if grid.geographic and (located := ~np.isnan(lon)).any():
        contents["coast"] = coast_near(lon[located], lat[located])
    room_bytes = _PAGE_BYTES - len(as_script_json(contents))
    return contents | {"details": _details(scored, wanted.head(_MOST_DETAILED), grid, room_bytes)}


def _by_priority(findings: pd.DataFrame) -> pd.DataFrame:
    """Those first that matter most if the page fills up. The index keeps the table's order."""
    findings = findings.reset_index(drop=True)
    leads_its_kind = findings.groupby(["category", "kind"]).cumcount() < _OF_EACH_KIND
    comes_first = (findings.index < _FIRST_OF_ALL) | (leads_its_kind & ~findings["verdict"].isin(SET_ASIDE))
    return findings.iloc[np.argsort(~comes_first.to_numpy(), kind="stable")]


def _cells(table: pd.DataFrame) -> Json:
    return {"columns": list(table), "rows": table.astype(object).where(table.notna(), None).to_numpy().tolist()}


def _earlier(reviewed: pd.DataFrame | None, listed: pd.DataFrame) -> Json:
    """Verdicts on findings that are not on the page. They go into its download, so that one file holds them all."""
    if reviewed is None:
        return _cells(pd.DataFrame())
    is_spare = (reviewed["verdict"] == "muted") & reviewed["repeat_of"].isin(reviewed["finding_id"])
    return _cells(reviewed[~reviewed["finding_id"].isin(listed["finding_id"]) & ~(is_spare & (reviewed["note"] == ""))])


def _highest(scored: Scored) -> list[Json]:
    best = scored.scores[["trajectory_id", "score"]].dropna().nlargest(_HIGHEST_SCORES, "score")
    return best.to_dict("records")


def _background(scored: Scored, grid: Grid) -> Json:
    """Normal traffic for routes, and everyone's places for routines."""
    sample = scored.sample
    if scored.is_route:
        pieces = traffic_pieces(sample, _TRAFFIC_POINTS)
        return {"traffic": [grid.line(sample.x[piece], sample.y[piece]) for piece in pieces], "places": []}
    places = pd.DataFrame({"x": sample.x, "y": sample.y}).value_counts().head(_MOST_PLACES).reset_index()
    return {"traffic": [], "places": grid.line(places["x"].to_numpy(), places["y"].to_numpy())}


def _details(scored: Scored, findings: pd.DataFrame, grid: Grid, room_bytes: int) -> Json:
    details = {}
    made = (trip_details if scored.is_route else day_details)(scored, findings, grid)
    for finding_id, detail in zip(findings["finding_id"], made, strict=False):
        room_bytes -= len(as_script_json(detail))
        if room_bytes < 0:
            break
        if detail:
            details[finding_id] = detail
    return details

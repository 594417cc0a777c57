"""The user's options, a model's cut and a sample of the data -> the cut to use."""

import math
import re
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from hf_lmtad.corpus.cleaning import intervals_s
from hf_lmtad.corpus.cut import SPLIT_RULES, Cut, mixed_units
from hf_lmtad.corpus.options import Options
from hf_lmtad.corpus.positions import METRES, in_space, locate, projection, require_degrees, unproject
from hf_lmtad.corpus.trajectories import Trajectories
from hf_lmtad.corpus.trips import cut_trips
from hf_lmtad.errors import InputError
from hf_lmtad.reading.columns import VISIT_LABELS, has_position, spelling
from hf_lmtad.reading.notes import Notes
from hf_lmtad.reading.reader import Batch, Reader
from hf_lmtad.reading.times import DAY_S
from hf_lmtad.reading.zones import changes_of, offsets_at, zone_at

MINUTE_S, HOUR_S = 60.0, 3600.0
# Fitted limits are rounded to these, so that two files from one source are cut alike.
_ROUND_S = np.array([600, 900, 1800, 3600, 7200, 6 * HOUR_S, 12 * HOUR_S, DAY_S, 3 * DAY_S, 7 * DAY_S, 30 * DAY_S])
_SPARSE_S = 10 * MINUTE_S
_PERIODS_S, _FIXES_A_PERIOD, _ENDLESS_PERIODS = (DAY_S, 7 * DAY_S, 28 * DAY_S), 6, 14
_ANTARCTIC_LAT = -60
_VESSEL = re.compile("mmsi|^imo$|vessel|^ship")


def names_xy(reader: Reader) -> bool:
    return "x" in reader.chosen or "geometry" in reader.chosen


def fit_positions(cut: Cut, sample: Batch, reader: Reader, options: Options, like: Cut | None) -> Cut:
    """Decide whether positions are degrees, projected or plain metres, and refuse those that cannot be right."""
    if not has_position(reader.chosen):
        return cut
    stated = np.isfinite(sample["x"]) & np.isfinite(sample["y"])
    x, y = sample["x"][stated], sample["y"][stated]
    if not len(x):
        return cut
    crs = options.crs or reader.geometry_crs
    could_be_degrees = np.mean((np.abs(x) <= 360) & (np.abs(y) <= 91)) > 0.5
    if crs is None and like and like.centre:
        if not like.geographic and (names_xy(reader) or not could_be_degrees):
            crs = METRES
        elif not could_be_degrees and names_xy(reader) and not like.crs:
            raise InputError(mixed_units(like))
        elif not could_be_degrees:
            crs = like.crs
    elif crs is None and names_xy(reader):
        # As metres, these would all lie in one room.
        degrees = could_be_degrees and np.hypot(*(np.subtract(*np.quantile(v, [0.9, 0.1])) for v in (x, y))) < 10
        crs = None if degrees else METRES
        taken, other = ("longitude and latitude", METRES) if degrees else ("plain metres", "EPSG:CODE")
        reader.notes.say(f"Took x and y as {taken}; otherwise pass --crs {other}")
    cut = replace(cut, geographic=crs != METRES, crs=crs if crs and crs != METRES and projection(crs) else None)
    if cut.geographic:
        x, y = unproject(x, y, names_xy(reader), cut)
        if cut.crs and not np.isfinite(x).any():
            raise InputError("no position fits that coordinate system; check --crs")
        require_degrees(x, y)
        if cut.crs is None and (wrapped := stated & (sample["x"] > 181) & (sample["x"] <= 360)).any():
            reader.notes.say(
                f"Moved longitudes above 180 into -180 to 180, as at data row {sample['row'][wrapped].min() + 1}"
            )
    elif not (like and like.centre):
        away_m = np.hypot(x, y)[(x != 0) | (y != 0)]
        cut = replace(cut, origin_is_real=not len(away_m) or bool(away_m.min() < 10_000))
    x, y, real = locate(x, y, cut)
    if not real.any():
        return cut
    centre = (float(np.quantile(x[real], 0.5, method="lower")), float(np.quantile(y[real], 0.5, method="lower")))
    if like and like.centre and like.geographic and cut.geographic:
        _require_unswapped(centre, like.centre)
    if cut.geographic and centre[1] < _ANTARCTIC_LAT:
        reader.notes.say("These positions lie in the Antarctic; if that is wrong, latitude and longitude are swapped")
    return replace(cut, centre=centre)


def _require_unswapped(centre: tuple[float, float], usual: tuple[float, float]) -> None:
    lon, lat = np.array([usual, centre, centre[::-1]]).T
    there, here, swapped = in_space(lon, lat, geographic=True)
    if np.linalg.norm(swapped - there) < min(200_000, np.linalg.norm(here - there) / 10):
        raise InputError(
            f"latitude and longitude look swapped: the data lies at lat {centre[1]:.2f}, lon {centre[0]:.2f}, the"
            f" model's at lat {usual[1]:.2f}, lon {usual[0]:.2f}; set them with --column lat=... --column lon=..."
        )


def fit_kind(tracks: Trajectories, reader: Reader, options: Options, like: Cut | None) -> tuple[str, bool]:
    """The kind, and whether its visits must be found in raw fixes."""
    located = has_position(reader.chosen)
    labelled = any(tracks.labels[name].astype(bool).any() for name in VISIT_LABELS if name in tracks.labels)
    steps_s = intervals_s(tracks)
    low_s, usual_s, high_s = np.quantile(steps_s, [0.25, 0.5, 0.75]) if len(steps_s) else [math.inf] * 3
    timed = not np.isnan(tracks.time_s).all()
    sparse = not located or (high_s >= _SPARSE_S if timed else "venue_id" in tracks.labels)
    kind = options.kind or (like.kind if like else "routine" if labelled and sparse else "route")
    if kind == "route" and not located:
        raise InputError("routes need positions; name them with --column lat=NAME --column lon=NAME")
    if kind == "route" or not (located and timed) or not np.isnan(tracks.duration_s).all():
        return kind, False
    if options.stop_duration or options.stop_radius_m:
        return kind, True
    if like:
        return kind, like.staypoints
    if labelled:  # in raw fixes, a place lasts for many rows
        named = [tracks.labels[name] for name in ("place", "venue_id") if name in tracks.labels]
        return kind, not sparse and not any(np.mean(values[1:] != values[:-1]) > 0.5 for values in named)
    on_a_timer = usual_s < min(1.2 * low_s, 6 * HOUR_S)
    return kind, bool(not sparse or on_a_timer)


def fit_zone(cut: Cut, tracks: Trajectories, stated_s: np.ndarray, reader: Reader, options: Options) -> Cut:
    """`stated_s` are the sample's own UTC offsets."""
    if options.timezone:
        return replace(cut, timezone=options.timezone, local_time="given")
    if cut.timezone or np.isnan(tracks.time_s).all():
        return cut
    if reader.column_zone:
        return replace(cut, timezone=reader.column_zone, local_time="zone")
    in_utc = not (np.abs(stated_s) > 0).any() and (cut.naive_is_utc or bool((stated_s == 0).any()))
    located = np.flatnonzero(~np.isnan(tracks.x + tracks.time_s)) if cut.geographic else np.arange(0)
    points = located[:: max(1, len(located) // 100)]
    zones = Counter(filter(None, (zone_at(tracks.x[i], tracks.y[i]) for i in points)))
    zone = min(zones, key=lambda name: (-zones[name], name), default=None)
    needed = in_utc and cut.kind == "routine"
    if zone is None:
        if needed and cut.local_time != "offsets":
            raise InputError(
                "times are in UTC and local days need a zone; pass --timezone, such as Europe/Lisbon or UTC"
            )
        return replace(cut, local_time="offsets") if (np.abs(stated_s) > 0).any() else cut
    if needed:
        usual_s = offsets_at(zone, tracks.time_s[points])
        others = [name for name in zones if (offsets_at(name, tracks.time_s[points]) != usual_s).any()]
        if sum(zones[name] for name in others) > 0.1 * len(points):
            raise InputError(
                f"times are in UTC and the places lie in several zones ({zone}, {others[0]}); write the times with"
                " their local offsets, or choose one zone with --timezone"
            )
    elif np.setdiff1d(stated_s[np.abs(stated_s) > 0], changes_of(zone)[1]).size:
        reader.notes.say(
            f"Took local time from the stated offsets, which are not those of {zone}; else pass --timezone"
        )
    if in_utc:
        reader.notes.say(f"Times are in UTC; took local time from the zone at the positions, {zone}")
    return replace(cut, timezone=zone, local_time="zone" if in_utc else "offsets")


def _rounded_s(seconds: float) -> float:
    return float(_ROUND_S[np.abs(np.log(_ROUND_S / seconds)).argmin()])


def _usual_rules(cut: Cut, tracks: Trajectories, reader: Reader) -> Cut:
    steps_s = intervals_s(tracks)
    step_s = float(np.median(steps_s)) if len(steps_s) else MINUTE_S
    # Ships fall silent for hours in mid-voyage, manoeuvre slowly and swing at anchor.
    vessels = _VESSEL.search(spelling(reader.chosen.get("user_id", ""))) is not None
    gap_s = _rounded_s(max(6 * HOUR_S if vessels else 15 * MINUTE_S, min(30 * step_s, DAY_S), 5 * step_s))
    stop_s = 5 * MINUTE_S if cut.staypoints else _rounded_s(max(30 * MINUTE_S if vessels else 0, 5 * step_s))
    radius_m = 200.0 if vessels else 100.0
    return replace(
        cut, max_gap_s=gap_s, max_still_gap_s=max(gap_s, DAY_S), stop_duration_s=stop_s, stop_radius_m=radius_m
    )


def fit_rules(cut: Cut, tracks: Trajectories, reader: Reader, options: Options, like: Cut | None) -> Cut:
    """Settle how tracks are split into trips, or how their staypoints are found."""
    no_rules: dict[str, Any] = dict.fromkeys(SPLIT_RULES)
    unsplit = replace(cut, **no_rules)
    if cut.kind == "routine" and (options.split_by or options.period or (options.max_gap and not cut.staypoints)):
        raise InputError(
            "visits are cut into days, not by --split-by, --period or --max-gap; for trips pass --kind route"
        )
    if cut.kind == "routine" and not cut.staypoints:
        return unsplit
    usual = _usual_rules(unsplit, tracks, reader)
    if cut.staypoints:
        cut = cut if like and like.staypoints else usual
    elif cut.own_ids:
        cut = cut if like and like.own_ids else unsplit
    elif like is None or like.own_ids:
        # A file with no ids at all, read for a model of named trips, is most likely one such trip.
        whole = options.split_by or (like and not tracks.user_id.astype(bool).any())
        cut = replace(usual, stop_duration_s=None, stop_radius_m=None) if whole else usual
        if like:
            cut = replace(cut, **{rule: getattr(like, rule) for rule in SPLIT_RULES if getattr(like, rule)})
    if options.max_gap and options.max_gap != cut.max_gap_s:
        gap_s = options.max_gap if options.max_gap < math.inf else None
        cut = replace(cut, max_gap_s=gap_s, max_still_gap_s=gap_s)
    if options.stop_duration == math.inf:
        cut = replace(cut, stop_duration_s=None, stop_radius_m=None)
    elif options.stop_duration or options.stop_radius_m:
        cut = replace(
            cut,
            stop_duration_s=options.stop_duration or cut.stop_duration_s or usual.stop_duration_s,
            stop_radius_m=options.stop_radius_m or cut.stop_radius_m or usual.stop_radius_m,
        )
    cut = replace(cut, split_by=options.split_by or cut.split_by)
    if cut.split_by and cut.split_by not in tracks.labels:
        raise InputError(f"the model's trips were split by the column {cut.split_by!r}; add it, or a trajectory_id")
    if options.period:
        return replace(cut, period_s=options.period if options.period < math.inf else None)
    if cut.kind == "route" and not cut.own_ids and not (like or options.max_gap or options.split_by):
        return replace(cut, period_s=_period_s(cut, tracks))
    return cut


def _period_s(cut: Cut, tracks: Trajectories) -> float | None:
    """A collar's log has no gaps or stops to end a trip. Then a day, or a week of sparser fixes, stands for one."""
    steps_s, trips = intervals_s(tracks), cut_trips(tracks.where(~np.isnan(tracks.x + tracks.time_s)), cut)
    if not len(steps_s) or not len(trips):
        return None
    period_s = next((p for p in _PERIODS_S if p >= _FIXES_A_PERIOD * np.median(steps_s)), None)
    lasting_s = trips.time_s[trips.offsets[1:] - 1] - trips.time_s[trips.offsets[:-1]]
    return period_s if period_s and np.median(lasting_s[trips.owner]) > _ENDLESS_PERIODS * period_s else None


def note_reused_ids(trips: Trajectories, notes: Notes) -> None:
    """Trip numbers that start afresh each day would glue trips together."""
    if len(steps_s := intervals_s(trips)):
        is_long = np.diff(trips.time_s) > max(12 * HOUR_S, 100 * np.median(steps_s))
        cause = "Silences of over 12 h within one trip id; if ids are reused, pass --max-gap"
        notes.count(cause, trips.row[1:][is_long & (np.diff(trips.owner) == 0)])


def describe(cut: Cut) -> str:
    """How trajectories come about, as a line for the notes."""
    stop = f"{(cut.stop_duration_s or 0) / 60:g} min within {cut.stop_radius_m or 0:g} m"
    if cut.kind == "routine":
        visits = f"staypoints ({stop})" if cut.staypoints else "visits"
        unit = "trajectory id" if cut.own_ids else f"user and local day, from hour {cut.day_start_hour:g}"
        return f"Routines of {visits}: one for each {unit}"
    rules = [f"where {cut.split_by} changes"] if cut.split_by else []
    rules += [f"at gaps over {cut.max_gap_s / 60:g} min"] if cut.max_gap_s else []
    rules += [f"after stops of {stop}"] if cut.stop_duration_s else []
    rules += [f"every {cut.period_s / HOUR_S:g} h of the local clock"] if cut.period_s else []
    return f"Routes: split {' and '.join(rules)}" if rules else "Routes: one for each id"

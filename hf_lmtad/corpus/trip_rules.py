"""The user's options, a model's cut and a sample of the data -> the rules that end trips and find staypoints."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from hf_lmtad.corpus.cleaning import intervals_s
from hf_lmtad.corpus.cut import SPLIT_RULES, Cut
from hf_lmtad.corpus.options import Options
from hf_lmtad.corpus.trajectories import Trajectories
from hf_lmtad.corpus.trips import cut_trips
from hf_lmtad.errors import InputError
from hf_lmtad.reading.notes import Notes
from hf_lmtad.reading.times import DAY_S

MINUTE_S, HOUR_S = 60.0, 3600.0
# Fitted limits are rounded to these, so that two files from one source are cut alike.
_ROUND_S = np.array([600, 900, 1800, 3600, 7200, 6 * HOUR_S, 12 * HOUR_S, DAY_S, 3 * DAY_S, 7 * DAY_S, 30 * DAY_S])
_PERIODS_S, _FIXES_A_PERIOD, _ENDLESS_PERIODS = (DAY_S, 7 * DAY_S, 28 * DAY_S), 6, 14


def _rounded_s(seconds: float) -> float:
    return float(_ROUND_S[np.abs(np.log(_ROUND_S / seconds)).argmin()])


def _usual_rules(cut: Cut) -> Cut:
    step_s = cut.interval_s or MINUTE_S
    # Ships fall silent for hours in mid-voyage, manoeuvre slowly and swing at anchor.
    vessels = cut.mover == "ship"
    gap_s = _rounded_s(max(6 * HOUR_S if vessels else 15 * MINUTE_S, min(30 * step_s, DAY_S), 5 * step_s))
    stop_s = 5 * MINUTE_S if cut.staypoints else _rounded_s(max(30 * MINUTE_S if vessels else 0, 5 * step_s))
    radius_m = 200.0 if vessels else 100.0
    return replace(
        cut, max_gap_s=gap_s, max_still_gap_s=max(gap_s, DAY_S), stop_duration_s=stop_s, stop_radius_m=radius_m
    )


def rules_for_log(model: Cut, has_users: bool) -> Cut:
    """The model's cut, with the rules for points that name no trip."""
    if not model.own_ids:
        return model
    usual = _usual_rules(model)
    if not has_users:  # points with no ids at all, for a model of named trips, are most likely one such trip
        usual = replace(usual, stop_duration_s=None, stop_radius_m=None)
    return replace(usual, **{rule: getattr(model, rule) for rule in SPLIT_RULES if getattr(model, rule)})


def fit_rules(cut: Cut, tracks: Trajectories, options: Options, like: Cut | None) -> Cut:
    """Settle how tracks are split into trips, or how their staypoints are found."""
    if cut.interval_s is None and len(steps_s := intervals_s(tracks)):
        cut = replace(cut, interval_s=float(np.median(steps_s)))
    if cut.kind == "routine" and (options.split_by or options.period or (options.max_gap and not cut.staypoints)):
        raise InputError(
            "visits are cut into days, not by --split-by, --period or --max-gap; for trips pass --kind route"
        )
    if cut.kind == "routine" and not cut.staypoints:
        return _without_rules(cut)
    cut = _with_chosen_limits(_rules_unasked(cut, tracks, options, like), options)
    cut = replace(cut, split_by=options.split_by or cut.split_by)
    if cut.split_by and cut.split_by not in tracks.labels:
        raise InputError(f"the model's trips were split by the column {cut.split_by!r}; add it, or a trajectory_id")
    if options.period:
        return replace(cut, period_s=options.period if options.period < math.inf else None)
    if cut.kind == "route" and not cut.own_ids and not (like or options.max_gap or options.split_by):
        return replace(cut, period_s=_period_s(cut, tracks))
    return cut


def _without_rules(cut: Cut) -> Cut:
    no_rules: dict[str, Any] = dict.fromkeys(SPLIT_RULES)
    return replace(cut, **no_rules)


def _rules_unasked(cut: Cut, tracks: Trajectories, options: Options, like: Cut | None) -> Cut:
    """The model's, which `cut` holds, if it was trained on data of this sort; else the usual ones."""
    usual = _usual_rules(_without_rules(cut))
    if cut.staypoints:
        return cut if like and like.staypoints else usual
    if cut.own_ids:
        return cut if like and like.own_ids else _without_rules(cut)
    if like is None:
        return replace(usual, stop_duration_s=None, stop_radius_m=None) if options.split_by else usual
    if like.own_ids:
        splits_at_stops = tracks.user_id.astype(bool).any() and not options.split_by
        return replace(rules_for_log(replace(cut, own_ids=True), bool(splits_at_stops)), own_ids=False)
    return cut


def _with_chosen_limits(cut: Cut, options: Options) -> Cut:
    """Of gaps and stops. An infinite one turns its rule off."""
    if options.max_gap and options.max_gap != cut.max_gap_s:
        gap_s = options.max_gap if options.max_gap < math.inf else None
        cut = replace(cut, max_gap_s=gap_s, max_still_gap_s=gap_s)
    if options.stop_duration == math.inf:
        return replace(cut, stop_duration_s=None, stop_radius_m=None)
    if not (options.stop_duration or options.stop_radius_m):
        return cut
    usual = _usual_rules(cut)
    return replace(
        cut,
        stop_duration_s=options.stop_duration or cut.stop_duration_s or usual.stop_duration_s,
        stop_radius_m=options.stop_radius_m or cut.stop_radius_m or usual.stop_radius_m,
    )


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

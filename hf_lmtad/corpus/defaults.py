"""The user's options, a model's cut and a sample of the data -> the kind and the zone."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np

from hf_lmtad.corpus.cleaning import intervals_s
from hf_lmtad.corpus.cut import Cut
from hf_lmtad.corpus.frame import quick_quantile
from hf_lmtad.corpus.local_time import zone_of
from hf_lmtad.corpus.options import Options
from hf_lmtad.corpus.trajectories import Trajectories
from hf_lmtad.errors import InputError
from hf_lmtad.reading.columns import VISIT_LABELS, has_position
from hf_lmtad.reading.mixed_movers import LEAP
from hf_lmtad.reading.reader import Reader
from hf_lmtad.reading.zones import changes_of, offsets_at, zone_at

_SPARSE_S = 600
_FEWEST_MIXED = 10  # fewer leaps may be chance


def fit_kind(tracks: Trajectories, reader: Reader, options: Options, like: Cut | None) -> tuple[str, bool]:
    """The kind, and whether its visits must be found in raw fixes."""
    located = has_position(reader.roles)
    # What a collar says of its animal's activity does not make visits of its fixes.
    visit_labels = ("place", "venue_id") if reader.schema.mover == "animal" and located else VISIT_LABELS
    labelled = any(tracks.labels[name].astype(bool).any() for name in visit_labels if name in tracks.labels)
    steps_s = intervals_s(tracks)
    low_s, usual_s, high_s = (
        quick_quantile(steps_s, share) if len(steps_s) else math.inf for share in (0.25, 0.5, 0.75)
    )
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
    on_a_timer = usual_s < min(1.2 * low_s, 6 * 3600)
    return kind, bool(not sparse or on_a_timer)


def require_one_mover(tracks: Trajectories) -> None:
    """Several movers' rows, one mover after another, make far more sense in the order of the rows than by time."""
    tracks = tracks.where(~np.isnan(tracks.x))
    if (np.diff(tracks.row)[within := np.diff(tracks.owner) == 0] >= 0).all():
        return

    def steps(*keys: np.ndarray) -> np.ndarray:
        order = np.lexsort((*keys, tracks.owner))
        return np.hypot(np.diff(tracks.x[order]), np.diff(tracks.y[order])) * within

    usual = np.bincount(tracks.owner[1:], steps(tracks.row), len(tracks)) / np.maximum(tracks.lengths - 1, 1)
    leaps = steps(tracks.row, tracks.time_s) > LEAP * usual[tracks.owner[1:]]
    if np.count_nonzero(leaps) > max(_FEWEST_MIXED, len(leaps) / 4):
        raise InputError(
            "the rows seem to be those of more movers than their ids tell apart; name who moves with"
            " --column user_id=NAME, which is then taken at its word"
        )


def fit_zone(
    cut: Cut, tracks: Trajectories, stated_s: np.ndarray, reader: Reader, options: Options, like: Cut | None
) -> Cut:
    """`stated_s` are the sample's own UTC offsets."""
    if options.timezone:
        return replace(cut, timezone=options.timezone, local_time="given")
    if cut.timezone or np.isnan(tracks.time_s).all():
        return cut
    if like and (zone := zone_of(like)):
        return replace(cut, timezone=zone, local_time="offsets")
    if reader.column_zone:
        return replace(cut, timezone=reader.column_zone, local_time="zone")
    in_utc = not (np.abs(stated_s) > 0).any() and bool((stated_s == 0).any())
    located = np.flatnonzero(~np.isnan(tracks.x + tracks.time_s)) if cut.geographic and not like else np.arange(0)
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

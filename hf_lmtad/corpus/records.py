"""Dicts of lists -> trajectories."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from hf_lmtad.corpus.assembling import assemble
from hf_lmtad.corpus.cut import Cut, mixed_units
from hf_lmtad.corpus.days import day_id, day_number, to_visits, with_day_starts
from hf_lmtad.corpus.keys import by_keys, flat, layout_for, parse
from hf_lmtad.corpus.local_time import lacks_zone
from hf_lmtad.corpus.positions import require_degrees
from hf_lmtad.corpus.spool import by_track
from hf_lmtad.corpus.trajectories import CUT_OFFS, NEXT_FIX, Trajectories, ordinals
from hf_lmtad.corpus.trips import NO_ID, first_values, with_trip_starts
from hf_lmtad.errors import InputError
from hf_lmtad.reading.columns import CLOCK_PARTS, IDS, has_time
from hf_lmtad.reading.inspection import looks_like_times, require_no_times
from hf_lmtad.reading.limits import require_track_size
from hf_lmtad.reading.lists import spread
from hf_lmtad.reading.parsing import ID_FIELDS, Batch, parse_ids
from hf_lmtad.reading.schema import Layout
from hf_lmtad.reading.settling import dates_in, is_unsettled, proven_order, settled_format
from hf_lmtad.reading.times import DAY_S, Notation, parse_times
from hf_lmtad.reading.values import SEQUENCES, coded, numbers, to_text

type GivenFields = dict[str, Any]


def from_records(records: Sequence[Mapping[str, Any]], cut: Cut) -> Trajectories:
    """Each dict is exactly one trajectory. `row` counts its points as given."""
    return _trajectories(*_read(records, cut), records, cut)


def in_runs(records: Sequence[Mapping[str, Any]], cut: Cut) -> list[Trajectories]:
    """As `from_records`, but in parts if only some times state a zone, so that the others stay as they were written."""
    batch, ids = _read(records, cut)
    if cut.local_time == "given" or "time_s" not in batch:
        return [_trajectories(batch, ids, records, cut)]
    timed = np.isfinite(batch["time_s"])
    is_zoned = np.bincount(batch["track"], timed & np.isfinite(batch["offset_s"]), len(records)) > 0
    if not is_zoned.any() or is_zoned[batch["track"][timed]].all():
        return [_trajectories(batch, ids, records, cut)]
    bounds = [0, *(np.flatnonzero(np.diff(is_zoned)) + 1).tolist(), len(records)]
    return [from_records(records[start:end], cut) for start, end in pairwise(bounds)]


def _read(records: Sequence[Mapping[str, Any]], cut: Cut) -> tuple[Batch, Batch]:
    """The points, and each record's ids."""
    for record in records:
        if not isinstance(record, dict | Mapping):
            raise InputError(f"a trajectory is a dict of lists, not a {type(record).__name__}")
    records = list(map(flat, records))
    ids = {role: np.empty(len(records), object) for role in IDS}
    batches = [{"row": np.arange(0), "track": np.arange(0)}] if not records else []
    for keys, chosen in by_keys(records).items():
        layout, some = layout_for(keys, cut), [records[i] for i in chosen]
        named = {
            field: [_one_id(field, r[key]) for r in some] for field, key in layout.fields.items() if field in ID_FIELDS
        }
        for role, text in parse_ids(named).items():
            ids[role][chosen] = text.decoded()
        batches += _parsed([_fields(record, layout, cut) for record in some], np.array(chosen), layout, cut)
    return by_track(batches), ids


def _trajectories(batch: Batch, ids: Batch, records: Sequence[Mapping[str, Any]], cut: Cut) -> Trajectories:
    stated_s = batch["offset_s"][np.isfinite(batch["time_s"])] if "time_s" in batch else np.empty(0)
    if lacks_zone(cut) and (stated_s == 0).any():
        raise InputError("times are in UTC and local days need a zone; give local times, or train with --timezone")
    instants = bool(np.count_nonzero(np.isfinite(stated_s) | (cut.local_time == "given")))
    tracks = assemble(batch, np.where(ids["trajectory_id"], ids["trajectory_id"], NO_ID), ids["user_id"], cut, instants)
    if "x" in batch and (cut.kind == "route" or cut.centre):
        _require_positions(batch, tracks, cut)
    names = CUT_OFFS if cut.kind == "routine" else NEXT_FIX
    if any(names[-1] in record for record in records):  # as a corpus's rows do
        stated: GivenFields = {name: numbers([record.get(name) for record in records]) for name in names}
        tracks = replace(tracks, **stated)
    if cut.kind == "routine":
        return _as_days(tracks, records, ids["trajectory_id"], cut)
    return with_trip_starts(tracks)


def _one_id(field: str, value: Any) -> Any:
    if not isinstance(value, SEQUENCES):
        return value
    ids = set(coded(value, to_text).values) - {None}
    if len(ids) > 1 and field in IDS:
        raise InputError(f"a dict is one trajectory, but this one has {len(ids)} values of {field}; use detect.score")
    return min(ids, default=None)


def _fields(record: Mapping[str, Any], layout: Layout, cut: Cut) -> GivenFields:
    """A sequence for each field but the ids, all of one length."""
    fields = {field: record[key] for field, key in layout.fields.items() if field not in ID_FIELDS}
    if "polyline" in fields or not isinstance(fields.get("geometry", ()), SEQUENCES):
        fields = _with_line_opened(fields)
    sizes = {field: len(values) for field, values in fields.items() if isinstance(values, SEQUENCES)}
    length = next(iter(sizes.values()), 1)
    require_track_size(length)
    if len(set(sizes.values())) > 1:
        raise InputError(f"a trajectory's lists must be equally long; these have the lengths {list(sizes.values())}")
    for field in fields.keys() - sizes.keys():
        if sizes and field in ("lat", "lon", "x", "y"):
            raise InputError("a trajectory's positions must be lists, with a value for each point")
        # One time for a whole list is that of its start, which says nothing of its points.
        is_start = field in ("time", "end_time") or (
            field == "date" and sizes.keys().isdisjoint(("time", *CLOCK_PARTS))
        )
        fields[field] = [None if sizes and is_start and "elapsed_s" not in fields else fields[field]] * length
    if not has_time(fields) and ("time", "") not in cut.columns:
        unused = {
            key: values
            for key, values in record.items()
            if isinstance(values, SEQUENCES) and key not in layout.fields.values()
        }
        require_no_times([str(key) for key, values in unused.items() if looks_like_times(str(key), list(values[:20]))])
    return fields


def _with_line_opened(fields: GivenFields) -> GivenFields:
    role = "polyline" if "polyline" in fields else "geometry"
    line = fields.pop(role)
    line = [list(pair) for pair in line] if isinstance(line, SEQUENCES) else getattr(line, "wkb", line)
    points, lengths = spread({role: pa.array([line])}, 0)
    return fields | {field: values[: 1 if lengths is None else lengths[0]] for field, values in points.items()}


def _parsed(each: list[GivenFields], tracks: np.ndarray, layout: Layout, cut: Cut) -> list[Batch]:
    """Dicts with the same keys are parsed in one call, unless one of them must settle the format of its own times."""
    lengths = np.array([len(next(iter(fields.values()))) for fields in each])
    fields = each[0] if len(each) == 1 else {field: _joined([f[field] for f in each]) for field in each[0]}
    batch = parse(fields, layout, cut, cut)
    if "time_s" in batch and is_unsettled(batch["time_s"], cut):
        if len(each) > 1:
            return [part for i, one in enumerate(each) for part in _parsed([one], tracks[i : i + 1], layout, cut)]
        unsettled = Notation(serial_dates=cut.serial_dates, decimal_comma=cut.decimal_comma)
        form = settled_format(fields, layout, unsettled, lambda: proven_order(dates_in(fields), cut.date_order))
        batch = parse(fields, layout, cut, form)
        if np.isinf(batch["time_s"]).all():
            example = " ".join(str(next(iter(fields[role]))) for role in ("date", "time") if role in fields)
            raise InputError(f"cannot read times such as {example[:60]!r}; use ISO 8601 or epoch seconds")
    if not cut.geographic and "y" in batch and not layout.names_xy and (np.abs(batch["y"]) <= 90).any():
        raise InputError(mixed_units(cut))
    return [batch | {"track": tracks.repeat(lengths), "row": ordinals(lengths)}]


def _joined(parts: list[Any]) -> Any:
    if all(isinstance(part, np.ndarray) and part.dtype == parts[0].dtype for part in parts):
        return np.concatenate(parts)
    return list(chain.from_iterable(p.to_pylist() if isinstance(p, pa.Array | pa.ChunkedArray) else p for p in parts))


def _require_positions(batch: Batch, tracks: Trajectories, cut: Cut) -> None:
    """Losing many positions points to a mistake, not to stray fixes."""
    if np.count_nonzero(tracks.x == tracks.x) == len(batch["x"]):
        return
    located = np.bincount(tracks.owner, ~np.isnan(tracks.x), len(tracks))
    for i in np.flatnonzero(located < 0.8 * np.bincount(batch["track"], minlength=len(tracks))):
        points = slice(*batch["track"].searchsorted([i, i + 1]))
        x, y = batch["x"][points], batch["y"][points]
        if (np.isinf(x) | np.isinf(y)).all():
            raise InputError("a trajectory's positions must be numbers, such as 41.15 and -8.61")
        if cut.geographic:
            require_degrees(x, y, None)


def _as_days(tracks: Trajectories, records: Sequence[Mapping[str, Any]], names: np.ndarray, cut: Cut) -> Trajectories:
    local_s = first_values(tracks, tracks.time_s + tracks.utc_offset_s)
    for i in np.flatnonzero(np.isnan(local_s)).tolist():  # an empty day has only its date
        start_s, stated_s = parse_times([records[i].get("start_time")], cut)
        local_s[i] = start_s[0] + np.nan_to_num(stated_s[0])
        local_s[i] += cut.day_start_hour * 3600 - local_s[i] % DAY_S
    dated = np.isfinite(local_s)
    day = np.where(dated, day_number(np.where(dated, local_s, 0), cut), np.nan)
    for i in np.flatnonzero(~names.astype(bool)).tolist():
        names[i] = day_id(tracks.user_id[i], day[i]) if dated[i] else NO_ID
    return with_day_starts(replace(to_visits(tracks, cut), trajectory_id=names), cut, day)

"""Dicts of lists -> trajectories, by the rules for files but without their machinery."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from hf_lmtad.corpus.cleaning import clean
from hf_lmtad.corpus.clock import gives_instants, local_times
from hf_lmtad.corpus.cut import Cut, mixed_units
from hf_lmtad.corpus.days import day_id, day_number, to_visits, with_day_starts
from hf_lmtad.corpus.fields import keys_for, lacks_zone
from hf_lmtad.corpus.positions import require_degrees, unproject
from hf_lmtad.corpus.trajectories import NEXT_FIX, Trajectories, offsets_of, ordinals
from hf_lmtad.corpus.trips import NO_ID, as_datetimes, first_values, with_trip_starts
from hf_lmtad.errors import InputError
from hf_lmtad.reading.columns import IDS, MARKS
from hf_lmtad.reading.limits import require_track_size
from hf_lmtad.reading.lists import POLYLINE_STEP_S, holds_lists, spread
from hf_lmtad.reading.planning import LABEL, NUMBER
from hf_lmtad.reading.sequences import SEQUENCES, hidden_of, numbers_of, texts_of, times_of
from hf_lmtad.reading.times import restate_offsets, settle_date_order
from hf_lmtad.reading.values import objects, to_category, to_text

Fields = dict[str, Any]
_NO_TIME = np.datetime64("NaT", "us")


def from_records(records: Sequence[Mapping[str, Any]], cut: Cut) -> Trajectories:
    """Each dict is exactly one trajectory. `row` counts its points as given."""
    parsed = [_fields(record, cut) for record in records]
    lengths = np.array([fields["length"] for fields in parsed], np.int64)
    present = parsed[0].keys() if len(parsed) == 1 else set().union(*parsed)
    blank = np.full(sum(fields["length"] for fields in parsed), np.nan)

    def joined(name: str, convert: Callable[..., np.ndarray], *arguments: Any) -> np.ndarray:
        return _joined(_parts(parsed, name), convert, *arguments) if name in present else blank

    x, y = joined("x", numbers_of), joined("y", numbers_of)
    if cut.crs:
        x, y = unproject(x, y, np.array(["xy" in fields for fields in parsed], bool).repeat(lengths), cut)
    time_s, stated_s = _times(_parts(parsed, "time"), cut) if "time" in present else (blank, blank)
    duration_s = joined("duration_s", numbers_of)
    if "end_time" in present and "duration_s" not in present:
        duration_s = _times(_parts(parsed, "end_time"), cut)[0] - time_s
    if "utc_offset_s" in present:
        stated_s = restate_offsets(stated_s, joined("utc_offset_s", numbers_of))
    timed = np.isfinite(time_s)
    instants = bool(np.count_nonzero(timed)) and gives_instants(
        bool(np.count_nonzero(np.isfinite(stated_s[timed]))), cut
    )
    if instants and lacks_zone(cut) and not np.nan_to_num(stated_s).any():
        raise InputError("times are in UTC and local days need a zone; give local times, or train with --timezone")
    single = len(parsed) == 1
    owner = np.zeros(len(x), np.int64) if single else np.arange(len(parsed)).repeat(lengths)
    time_s, offset_s = local_times(time_s, stated_s, instants, cut, owner)
    kept = dict.fromkeys([*cut.numbers, *(name.removeprefix(NUMBER) for name in present if name.startswith(NUMBER))])
    numbers = {name: joined(NUMBER + name, numbers_of) for name in kept}
    raw = Trajectories(
        trajectory_id=objects([fields.get("trajectory_id") or NO_ID for fields in parsed]),
        user_id=objects([fields.get("user_id") for fields in parsed]),
        start_time=np.full(len(parsed), _NO_TIME),
        offsets=offsets_of(lengths),
        x=x,
        y=y,
        time_s=time_s,
        utc_offset_s=offset_s,
        duration_s=duration_s,
        row=np.arange(len(x)) if single else ordinals(lengths),
        labels={
            n.removeprefix(LABEL): joined(n, texts_of, to_category) for n in sorted(present) if n.startswith(LABEL)
        },
        numbers={name: np.where(np.isinf(values), np.nan, values) for name, values in numbers.items()},
        geographic=cut.geographic,
        start_is_utc=instants,
    )
    hidden = hidden_of({name: list(chain(*_parts(parsed, name))) for name in MARKS if name in present})
    tracks = clean(raw, hidden, cut)
    if tracks is not raw:
        _require_sense(raw, tracks, cut)
    if cut.kind == "routine":
        return _as_days(tracks, records, parsed, cut)
    # A corpus's rows carry these.
    time_s, x, y = (numbers_of([record.get(name) for record in records]) for name in NEXT_FIX)
    return with_trip_starts(replace(tracks, next_time_s=time_s, next_x=x, next_y=y))


def _fields(record: Mapping[str, Any], cut: Cut) -> Fields:
    """The record's ids as text, a sequence for each other field, and their length."""
    if not isinstance(record, dict | Mapping):
        raise InputError(f"a trajectory is a dict of lists, not a {type(record).__name__}")
    fields = {name: record[key] for name, key in keys_for(tuple(record), cut).items()}
    if "polyline" in fields:
        _open_polyline(fields)
    ids = {name: _one_id(name, fields.pop(name)) for name in IDS if name in fields}
    sizes = {name: len(values) for name, values in fields.items() if isinstance(values, SEQUENCES)}
    length = next(iter(sizes.values()), 1)
    require_track_size(length)
    if len(set(sizes.values())) > 1:
        raise InputError(f"a trajectory's lists must be equally long; these have the lengths {list(sizes.values())}")
    if len(sizes) < len(fields):
        for name in fields.keys() - sizes.keys():
            if sizes and name in ("x", "y"):
                raise InputError("a trajectory's positions must be lists, with a value for each point")
            fields[name] = [None if sizes and name in ("time", "end_time") else fields[name]] * length
    if not cut.geographic and "x" in fields and "xy" not in fields and (abs(numbers_of(fields["y"])) <= 90).any():
        raise InputError(mixed_units(cut))
    return fields | ids | {"length": length}


def _one_id(name: str, value: Any) -> str | None:
    if not isinstance(value, SEQUENCES):
        return to_text(value)
    if len(ids := set(texts_of(value, to_text))) > 1:
        raise InputError(f"a dict is one trajectory, but this one has {len(ids)} values of {name}; use detect.score")
    return next(iter(ids), None)


def _open_polyline(fields: Fields) -> None:
    line = fields.pop("polyline")
    column = pa.array([line if isinstance(line, str) else [list(pair) for pair in line]])
    points, lengths = spread({"polyline": column}, 0)
    count = 0 if lengths is None or not holds_lists(column) else lengths[0]
    fields["x"], fields["y"] = points["lon"][:count], points["lat"][:count]
    if "time" in fields and not isinstance(fields["time"], SEQUENCES):
        start_s, stated_s = times_of([fields["time"]], None, None)
        moments = start_s + POLYLINE_STEP_S * np.arange(count)
        fields["time"] = as_datetimes(moments) if np.isnan(stated_s[0]) else moments


def _parts(parsed: list[Fields], name: str) -> list[Any]:
    return [fields[name] if name in fields else [None] * fields["length"] for fields in parsed]


def _joined(parts: list[Any], convert: Callable[..., Any], *arguments: Any) -> Any:
    """`convert` of all the parts end to end, in one call where their types allow."""
    if len(parts) == 1:
        return convert(parts[0], *arguments)
    if all(isinstance(part, list | tuple) for part in parts):
        return convert(list(chain.from_iterable(parts)), *arguments)
    if all(isinstance(part, np.ndarray) and part.dtype == parts[0].dtype for part in parts):
        return convert(np.concatenate(parts), *arguments)
    return np.concatenate([convert(part, *arguments) for part in parts], axis=-1)


def _times(parts: list[Any], cut: Cut) -> tuple[np.ndarray, np.ndarray]:
    time_s, stated_s = _joined(parts, times_of, cut.date_order, cut.serial_dates)
    if np.count_nonzero(np.isinf(time_s)):  # perhaps dates in another order, which each dict must settle itself
        each = [times_of(part, settle_date_order(part, cut.date_order), cut.serial_dates) for part in parts]
        for part, (seconds, _) in zip(parts, each, strict=True):
            if len(seconds) and np.isinf(seconds).all():
                raise InputError(
                    f"cannot read times such as {str(next(iter(part)))[:60]!r}; use ISO 8601 or epoch seconds"
                )
        time_s, stated_s = np.concatenate(each, axis=-1)
    return time_s, stated_s


def _require_sense(raw: Trajectories, tracks: Trajectories, cut: Cut) -> None:
    """Losing many positions points to a mistake, not to stray fixes."""
    if cut.kind == "route" or cut.centre:
        located = np.bincount(tracks.owner, ~np.isnan(tracks.x), len(tracks))
        for i in np.flatnonzero(located < 0.8 * raw.lengths):
            x, y = (values[raw.offsets[i] : raw.offsets[i + 1]] for values in (raw.x, raw.y))
            if (np.isinf(x) | np.isinf(y)).all():
                raise InputError("a trajectory's positions must be numbers, such as 41.15 and -8.61")
            if cut.geographic:
                require_degrees(x, y)


def _as_days(
    tracks: Trajectories, records: Sequence[Mapping[str, Any]], parsed: list[Fields], cut: Cut
) -> Trajectories:
    local_s = first_values(tracks, tracks.time_s + tracks.utc_offset_s)
    for i in np.flatnonzero(np.isnan(local_s)).tolist():  # an empty day has only its date
        start_s, stated_s = times_of([records[i].get("start_time")], cut.date_order, cut.serial_dates)
        local_s[i] = start_s[0] + np.nan_to_num(stated_s[0])
        local_s[i] += cut.day_start_hour * 3600 - local_s[i] % 86_400
    dated = np.isfinite(local_s)
    day = np.where(dated, day_number(np.where(dated, local_s, 0), cut), np.nan)
    ids = [
        fields.get("trajectory_id") or (day_id(fields.get("user_id"), number) if number == number else NO_ID)
        for fields, number in zip(parsed, day.tolist(), strict=True)
    ]
    return with_day_starts(replace(to_visits(tracks, cut), trajectory_id=objects(ids)), cut, day)

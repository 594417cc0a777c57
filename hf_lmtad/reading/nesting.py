"""Nested records -> flat ones, in which keys have dotted names."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import chain, islice
from typing import Any

from hf_lmtad.errors import InputError
from hf_lmtad.reading.columns import POSITIONS, VISIT_LABELS
from hf_lmtad.reading.coordinates import HOLDS_AREAS
from hf_lmtad.reading.limits import MAX_DEPTH
from hf_lmtad.reading.spellings import ranks_of, spelling
from hf_lmtad.reading.tables import distinct

type Record = dict[str, Any]

TOO_DEEP = f"cannot read JSON that is nested over {MAX_DEPTH} levels deep"
NESTED = frozenset({dict, list})
_POINT_ROLES = frozenset({*chain(*POSITIONS), *VISIT_LABELS})
# Both are repeated for each value or point below them, so they must not be able to fill the memory.
_LONGEST_PREFIX, _MOST_INHERITED = 200, 30


def flatten(value: Mapping[str, Any], prefix: str = "", depth: int = 1) -> Record:
    """A GeoJSON feature gives its properties under their own names, and its geometry as geometry.lon and so on."""
    record: Record = {}
    for key, item in value.items():
        name = f"{prefix}{key}"
        if type(item) in NESTED:
            _require_depth(item, depth + 1)
        if type(item) is not dict or not item:
            record[name] = item
        elif "type" in item and type(item.get("coordinates")) in (list, tuple):
            record |= _geometry(item, name)
        else:
            record |= flatten(item, prefix if key == "properties" else f"{name[-_LONGEST_PREFIX:]}.", depth + 1)
    if type(record.get("geometry.lat")) is list:  # a line's own `lat` and `lon` are those of its start or its middle
        return {key: item for key, item in record.items() if not ranks_of(spelling(key)).keys() & {"lat", "lon"}}
    return record


def _require_depth(item: Any, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise InputError(TOO_DEEP)
    for inner in item if type(item) is list else ():
        if type(inner) is list:
            _require_depth(inner, depth + 1)


def _geometry(shape: Record, name: str) -> Record:
    kind, places = shape["type"], shape["coordinates"]
    if name == "geometry" and "Polygon" in str(kind):
        raise InputError(HOLDS_AREAS)
    if "Polygon" not in str(kind):
        with suppress(TypeError):
            places = list(chain(*places)) if kind == "MultiLineString" else places
            axes = places if kind == "Point" else [list(axis) for axis in zip(*places, strict=False)] or [[], []]
            return {f"{name}.{part}": axis for part, axis in zip(("lon", "lat", "ele"), axes, strict=False)}
    return {}


def _may_be_point(record: Record) -> bool:
    words = (spelling(key.rpartition(".")[2]) for key in record)
    return any(_POINT_ROLES & (ranks_of(word) | ranks_of(word, last_resort=True)).keys() for word in words)


def _is_list_of_records(value: Any) -> bool:
    return type(value) is list and bool(value) and type(value[0]) is dict


def records_in(value: Any, depth: int = 1) -> list[Record]:
    """The value itself, or the points that it lists. Those get its other values, under "parent."."""
    if type(value) is not dict:
        if type(value) is list:
            _require_depth(value, depth)
        raise InputError('cannot read JSON whose points are not objects; give each as {"lat": ..., "lon": ...}')
    if NESTED.isdisjoint(map(type, value.values())):
        return [value]
    summary = value.get("visit") or value.get("activity")
    if value.keys() & {"semanticSegments", "timelinePath"} or (type(summary) is dict and "topCandidate" in summary):
        return _google_timeline(value)
    if all(type(column) is dict and "0" in column for column in value.values()):  # as pandas writes by default
        names, rows = distinct(list(value)), min(value.values(), key=len)
        if all(len(column) == len(rows) for column in value.values()):
            return [{name: value[name].get(row) for name in names} for row in rows]
    record = flatten(value, depth=depth)
    if record.get("features") == [] or record.get("locations") == []:
        return []
    listed = {key: record.pop(key) for key in list(record) if _is_list_of_records(record[key])}
    if not listed or any("lat" in ranks_of(spelling(key)) for key in record):
        return [record]
    lists = {key: [row for item in items for row in records_in(item, depth + 2)] for key, items in listed.items()}
    if not (lists := {key: rows for key, rows in lists.items() if any(map(_may_be_point, rows))}):
        return [record]
    parent = {f"parent.{key}": item for key, item in islice(record.items(), _MOST_INHERITED) if type(item) is not list}
    return [
        parent | ({"parent.track_id": key} if len(lists) > 1 else {}) | row
        for key, rows in lists.items()
        for row in rows
    ]


def _google_timeline(value: Record) -> list[Record]:
    """A phone's export lists segments. Those without a path sum up the same movement, and give a row with no point."""
    try:
        if "semanticSegments" in value:
            return [record for segment in value["semanticSegments"] for record in _google_timeline(segment)]
        records = []
        for step in value.get("timelinePath") or [{}]:
            time = step.get("time")
            if minutes := step.get("durationMinutesOffsetFromStartTime"):  # iOS
                time = (datetime.fromisoformat(value["startTime"]) + timedelta(minutes=float(minutes))).isoformat()
            records.append({"position": step.get("point"), "time": time})
        return records
    except AttributeError, KeyError, TypeError, ValueError, OverflowError:
        raise InputError("cannot read a segment of this Google Timeline; export it again") from None

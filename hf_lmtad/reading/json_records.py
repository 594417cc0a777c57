"""JSON, JSON lines and GeoJSON -> flat records, in which nested keys have dotted names."""

import io
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import batched, chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.json

from hf_lmtad.errors import InputError
from hf_lmtad.reading.columns import POSITIONS, VISIT_LABELS
from hf_lmtad.reading.coordinates import HOLDS_AREAS
from hf_lmtad.reading.limits import MAX_DEPTH, MAX_LINE_BYTES
from hf_lmtad.reading.spellings import ranks_of, spelling
from hf_lmtad.reading.streams import BLOCK_CHARS, count_lines, next_lines, open_text
from hf_lmtad.reading.tables import HEAD_ROWS, NoRows, Table, distinct, from_arrow, from_blocks
from hf_lmtad.reading.values import plain, to_text

type Record = dict[str, Any]

# Numbers stay text, as in CSV, so that long ids stay exact.
_decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str).raw_decode
_BETWEEN = re.compile(r"[\s,]*")
_WRAPPED_LIST = re.compile(r'"(features|locations|semanticSegments|data|records|items|rows|results|points)"\s*:\s*\[')
_CRS = re.compile(r'"crs"\s*:\s*\{.{0,100}?"name"\s*:\s*"([^"]+)"', re.DOTALL)
_CHUNK_CHARS = 1_000_000
_TOO_DEEP = f"cannot read JSON that is nested over {MAX_DEPTH} levels deep"
_NESTED = frozenset({dict, list})
_POINT_ROLES = frozenset({*chain(*POSITIONS), *VISIT_LABELS})


def from_json(path: Path, encoding: str | None) -> Table:
    def records() -> Iterator[Record]:
        with open_text(path, encoding) as stream:
            for value in _Values(stream, path):
                yield from records_in(value)

    first = list(islice(records(), HEAD_ROWS))
    if not (names := distinct(list(dict.fromkeys(chain.from_iterable(first))))):
        raise NoRows(f"{path} has no data rows")
    with open_text(path, encoding) as stream:
        start = stream.read(50_000)
    crs = (match := _CRS.search(start, 0, 5000)) and match[1]
    if len(first) < HEAD_ROWS:
        return from_arrow(str(path), _as_table(first, names), crs=crs)

    def blocks(wanted: list[str]) -> Iterator[pa.Table]:
        if (schema := _schema_of_lines(start, wanted)) is not None:
            return _blocks_of_lines(path, encoding, schema)
        return (_as_table(block, wanted) for block in batched(records(), HEAD_ROWS, strict=False))

    return from_blocks(str(path), _as_table(first, names), blocks, crs=crs)


def _schema_of_lines(start: str, wanted: list[str]) -> pa.Schema | None:
    """The wanted columns' types, if the file begins with a flat object on each line."""
    with suppress(ValueError, TypeError, RecursionError, OverflowError, pa.ArrowException):
        records = [json.loads(line) for line in start.split("\n")[:-1]]
        if records and all(_NESTED.isdisjoint(map(type, dict.values(record))) for record in records):
            columns = {name: plain(pa.array([record.get(name) for record in records])) for name in wanted}
            return pa.table(columns).schema
    return None


def _blocks_of_lines(path: Path, encoding: str | None, schema: pa.Schema) -> Iterator[pa.Table]:
    """Arrow is much the faster, but gives up on a block in which a value changes its type."""
    options, line = pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"), 1
    with open_text(path, encoding) as stream:
        while text := next_lines(stream, BLOCK_CHARS, path):
            data, table = text.encode(), None
            if "[" not in text and text.count("{") == count_lines(data):  # nothing is nested
                with suppress(pa.ArrowException):
                    whole = pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1)
                    table = pyarrow.json.read_json(pa.BufferReader(data), whole, options)
            if table is None:
                values = _Values(io.StringIO(text), path, line)
                table = _as_table([record for value in values for record in records_in(value)], schema.names)
            line += count_lines(data)
            yield table


def _as_table(records: Any, names: list[str]) -> pa.Table:
    return pa.table([_as_column([record.get(name) for record in records]) for name in names], names)


def _as_column(values: list[Any]) -> pa.Array:
    with suppress(pa.ArrowException):
        return pa.array(values, pa.string())
    if not any(type(value) is list for value in values):
        return pa.array(map(to_text, values), pa.string())
    lists = [value if value is None or type(value) is list else [value] for value in values]
    if all(type(inner) is list for value in lists for inner in value or ()):
        with suppress(pa.ArrowException):
            return pa.array(lists, pa.list_(pa.list_(pa.string())) if any(lists) else pa.list_(pa.string()))
    return pa.array([value and list(map(to_text, value)) for value in lists], pa.list_(pa.string()))


class _Values:
    """The values of a file: one after another, in a list, or in the one long list of an object that is too large."""

    def __init__(self, stream: Any, path: Path, line: int = 1) -> None:
        self._stream, self._path = stream, path
        self._text, self._at, self._line = "", 0, line

    def __iter__(self) -> Iterator[Any]:
        while char := self._peek():
            if char == "[":
                yield from self._items(self._at)
            elif (value := self._value(may_be_large=True)) is not ...:
                yield value
            elif match := _WRAPPED_LIST.search(self._text, self._at, self._at + 5000):
                start = self._text[self._at : match.end()]
                yield from self._items(match.end() - 1)
                self._text, self._at = f"{start}]{self._text[self._at :]}", 0
                self._value()  # what is left of the object
            else:
                self._value()

    def _items(self, opening: int) -> Iterator[Any]:
        self._at = opening + 1
        while self._peek() != "]":
            yield self._value()
        self._at += 1

    def _read(self, size: int) -> bool:
        self._line += self._text.count("\n", 0, self._at)
        more = self._stream.read(size)
        self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _peek(self) -> str:
        """The first character of the next value; "" at the end."""
        while (at := _BETWEEN.match(self._text, self._at).end()) == len(self._text):  # type: ignore[union-attr]
            self._at = at
            if not self._read(_CHUNK_CHARS):
                return ""
        self._at = at
        return self._text[at]

    def _value(self, may_be_large: bool = False) -> Any:
        while True:
            try:
                value, self._at = _decode(self._text, self._at)
            except RecursionError:
                raise InputError(f"{self._path}: {_TOO_DEEP}") from None
            except json.JSONDecodeError as error:
                line, held = self._line + error.lineno - 1, len(self._text) - self._at
                ran_out = error.pos > len(self._text) - 10 or error.msg.startswith("Unterminated")
                if ran_out and held >= MAX_LINE_BYTES:
                    if may_be_large:
                        return ...
                    raise InputError(
                        f"{self._path} has an object of over {MAX_LINE_BYTES:,} bytes; give each point its own"
                    ) from None
                if not ran_out or not self._read(min(3 * held + _CHUNK_CHARS, MAX_LINE_BYTES - held)):
                    problem = "it is cut short" if ran_out else error.msg
                    raise InputError(f"cannot read {self._path} as JSON at line {line}: {problem}") from None
            else:
                return value


def flatten(value: Mapping[str, Any], prefix: str = "", depth: int = 1) -> Record:
    """A GeoJSON feature gives its properties under their own names, and its geometry as lon and lat."""
    record: Record = {}
    for key, item in value.items():
        if type(item) in _NESTED:
            _require_depth(item, depth + 1)
        if type(item) is not dict or not item:
            record[f"{prefix}{key}"] = item
        elif not _is_geometry(item):
            record |= flatten(item, prefix if key == "properties" else f"{prefix}{key}.", depth + 1)
    for item in value.values():
        if type(item) is dict and _is_geometry(item):
            record |= _geometry(item, prefix)
    return record


def _require_depth(item: Any, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise InputError(_TOO_DEEP)
    for inner in item if type(item) is list else ():
        if type(inner) is list:
            _require_depth(inner, depth + 1)


def _is_geometry(item: Record) -> bool:
    return "type" in item and type(item.get("coordinates")) in (list, tuple)


def _geometry(shape: Record, prefix: str) -> Record:
    kind, places = shape["type"], shape["coordinates"]
    if "Polygon" in str(kind):
        raise InputError(HOLDS_AREAS)
    try:
        places = list(chain(*places)) if kind == "MultiLineString" else places
        axes = places if kind == "Point" else [list(axis) for axis in zip(*places, strict=False)] or [[], []]
        return {prefix + name: axis for name, axis in zip(("lon", "lat", "ele"), axes, strict=False)}
    except TypeError:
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
    if _NESTED.isdisjoint(map(type, value.values())):
        return [value]
    if (
        "semanticSegments" in value
        or "timelinePath" in value
        or ("startTime" in value and value.keys() & {"visit", "activity"})
    ):
        return _google_timeline(value)
    if all(type(column) is dict and "0" in column for column in value.values()):  # as pandas writes by default
        return [{name: column.get(row) for name, column in value.items()} for row in next(iter(value.values()))]
    record = flatten(value, depth=depth)
    if record.get("features") == [] or record.get("locations") == []:
        return []
    listed = {key: record.pop(key) for key in list(record) if _is_list_of_records(record[key])}
    if not listed or any("lat" in ranks_of(spelling(key)) for key in record):
        return [record]
    lists = {key: [row for item in items for row in records_in(item, depth + 2)] for key, items in listed.items()}
    if not (lists := {key: rows for key, rows in lists.items() if any(map(_may_be_point, rows))}):
        return [record]
    parent = {f"parent.{key}": item for key, item in record.items() if type(item) is not list}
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

"""JSON, JSON lines and GeoJSON -> tables of text."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.json

from hf_lmtad.errors import InputError
from hf_lmtad.reading.limits import MAX_LINE_BYTES
from hf_lmtad.reading.nesting import NESTED, TOO_DEEP, Record, records_in
from hf_lmtad.reading.streams import BLOCK_CHARS, count_lines, next_lines, open_text
from hf_lmtad.reading.tables import HEAD_ROWS, NoRows, Table, distinct, from_blocks
from hf_lmtad.reading.values import plain, to_text

# Numbers stay text, as in CSV, so that long ids stay exact.
_decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str).raw_decode
_BETWEEN = re.compile(r"[\s,]*")
_WRAPPED_LIST = re.compile(r'"(features|locations|semanticSegments|data|records|items|rows|results|points)"\s*:\s*\[')
_CRS = re.compile(r'"crs"\s*:\s*\{.{0,100}?"name"\s*:\s*"([^"]+)"', re.DOTALL)
_CHUNK_CHARS = 1_000_000


def from_json(path: Path, encoding: str | None) -> Table:
    first, is_whole = next(_blocks(path, encoding))
    if not (names := distinct(list(dict.fromkeys(chain.from_iterable(first))))):
        raise NoRows(f"{path} has no data rows")
    with open_text(path, encoding) as stream:
        start = stream.read(50_000)

    def blocks(wanted: list[str]) -> Iterator[pa.Table]:
        if is_whole:
            return iter([_as_table(first, wanted)])
        if (schema := _schema_of_lines(start, wanted)) is not None:
            return _blocks_of_lines(path, encoding, schema)
        return (_as_table(block, wanted) for block, _ in _blocks(path, encoding))

    def head(name: str) -> pa.Array:
        return _as_column([record.get(name) for record in first[:HEAD_ROWS]])

    return from_blocks(str(path), names, head, blocks, crs=(match := _CRS.search(start, 0, 5000)) and match[1])


def _blocks(path: Path, encoding: str | None) -> Iterator[tuple[list[Record], bool]]:
    """Each with whether it is the last. They are bounded in text too, as a row may hold a whole trajectory."""
    with open_text(path, encoding) as stream:
        values, start = _Values(stream, path), 0
        block: list[Record] = []
        for value in values:
            if len(block) >= HEAD_ROWS or (block and values.chars_read - start > BLOCK_CHARS):
                yield block, False
                block, start = [], values.chars_read
            block += records_in(value)
        yield block, True


def _schema_of_lines(start: str, wanted: list[str]) -> pa.Schema | None:
    """The wanted columns' types, if the file begins with a flat object on each line."""
    with suppress(ValueError, TypeError, RecursionError, OverflowError, pa.ArrowException):
        records = [json.loads(line) for line in start.split("\n")[:-1]]
        if records and all(NESTED.isdisjoint(map(type, dict.values(record))) for record in records):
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


class _TooLarge(InputError):
    pass


class _Values:
    """The values of a file: one after another, in a list, or in the one long list of an object that is too large."""

    def __init__(self, stream: Any, path: Path, line: int = 1) -> None:
        self._stream, self._path = stream, path
        self._text, self._at, self._line = "", 0, line
        self.chars_read = 0

    def __iter__(self) -> Iterator[Any]:
        while char := self._peek():
            if char == "[":
                yield from self._items(self._at)
                continue
            try:
                yield self._value()
            except _TooLarge:
                if not (match := _WRAPPED_LIST.search(self._text, self._at, self._at + 5000)):
                    raise
                start = self._text[self._at : match.end()]
                yield from self._items(match.end() - 1)
                self._text, self._at = f"{start}]{self._text[self._at :]}", 0
                self._value()  # what is left of the object

    def _items(self, opening: int) -> Iterator[Any]:
        self._at = opening + 1
        while self._peek() != "]":
            yield self._value()
        self._at += 1

    def _read(self, size: int) -> bool:
        self._line += self._text.count("\n", 0, self._at)
        more = self._stream.read(size)
        self._text, self._at = self._text[self._at :] + more, 0
        self.chars_read += len(more)
        return bool(more)

    def _peek(self) -> str:
        """The first character of the next value; "" at the end."""
        while (at := _BETWEEN.match(self._text, self._at).end()) == len(self._text):  # type: ignore[union-attr]
            self._at = at
            if not self._read(_CHUNK_CHARS):
                return ""
        self._at = at
        return self._text[at]

    def _value(self) -> Any:
        while True:
            try:
                value, self._at = _decode(self._text, self._at)
            except RecursionError:
                raise InputError(f"{self._path}: {TOO_DEEP}") from None
            except json.JSONDecodeError as error:
                line, held = self._line + error.lineno - 1, len(self._text) - self._at
                is_open = error.msg.startswith("Unterminated")
                ran_out = error.pos > len(self._text) - 10 or is_open
                if ran_out and held >= MAX_LINE_BYTES:
                    raise _TooLarge(
                        f"{self._path} has an object of over {MAX_LINE_BYTES:,} bytes; give each point its own"
                    ) from None
                if not ran_out or not self._read(min(3 * held + _CHUNK_CHARS, MAX_LINE_BYTES - held)):
                    problem = "it is cut short" if not error.doc[error.pos :].strip() or is_open else error.msg
                    raise InputError(f"cannot read {self._path} as JSON at line {line}: {problem}") from None
            else:
                return value

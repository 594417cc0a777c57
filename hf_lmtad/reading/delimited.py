"""CSV and its kin. Arrow splits each block of lines; a block that is not perfectly regular goes line by line."""

import csv
import io
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv

from hf_lmtad.errors import InputError
from hf_lmtad.reading.columns import find, is_known
from hf_lmtad.reading.limits import MAX_LINE_BYTES
from hf_lmtad.reading.spellings import spelling
from hf_lmtad.reading.streams import BLOCK_CHARS, count_lines, next_lines, open_text
from hf_lmtad.reading.tables import NoRows, Table, distinct, from_arrow, from_blocks
from hf_lmtad.reading.values import plain

HEADER_SEARCH_ROWS = 50
_SEPARATORS = ",;\t| "
_HEAD_CHARS = 1_000_000
CONVERSIONS = {
    ".tcx": "TCX is not read; convert it with: gpsbabel -i gtrnctr -f FILE -o gpx -F track.gpx",
    ".fit": "FIT is not read; convert it with: gpsbabel -i garmin_fit -f FILE -o gpx -F track.gpx",
    ".nmea": "NMEA is not read; convert it with: gpsbabel -i nmea -f FILE -o gpx -F track.gpx (or pyais, for AIS)",
}

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))


@dataclass(frozen=True)
class CsvDialect:
    names: list[str]
    separator: str
    skip: int  # lines before the data


@dataclass(frozen=True)
class TextOptions:
    named: Sequence[str] = ()  # columns that the user or a model has named, which help to find the header
    names: Sequence[str] = ()  # the user's, for files with no header
    usual_names: Sequence[str] = ()  # a model's, for files that turn out to have none
    encoding: str | None = None


def header_score(cells: Sequence[str], named: Sequence[str]) -> int:
    return len({spelling(cell) for cell in cells if len(cell) < 100 and (is_known(cell) or find(cell, named))})


def from_csv(path: Path, options: TextOptions, dialect: CsvDialect | None = None, **details: Any) -> Table:
    with open_text(path, options.encoding) as stream:
        text = next_lines(stream, _HEAD_CHARS, path)
        if text.count("\0", 0, 100) > 5:
            raise InputError(f"{path} is not text in a known format; if it is UTF-16, pass --encoding utf-16-le")
        if text.lstrip().startswith(("$GP", "$GN", "!AIVD", "\\s:", "\\c:")):
            raise InputError(f"{path}: {CONVERSIONS['.nmea']}")
        found = dialect or _find_dialect(text.split("\n", HEADER_SEARCH_ROWS)[:HEADER_SEARCH_ROWS], options, path)
        first = _Splitter(path, found, stream).table(text, found.names)
    if len(text) < _HEAD_CHARS:
        return from_arrow(str(path), first, **details)

    def blocks(wanted: list[str]) -> Iterator[pa.Table]:
        with open_text(path, options.encoding) as stream:
            splitter = _Splitter(path, found, stream)
            while text := next_lines(stream, BLOCK_CHARS, path):
                yield splitter.table(text, wanted)

    return from_blocks(str(path), found.names, lambda name: plain(first[name]), blocks, **details)


def _cells(line: str, separator: str, strict: bool = False) -> list[str]:
    line = line.strip() if separator == " " else line
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True, strict=strict))


def _find_dialect(lines: list[str], options: TextOptions, path: Path) -> CsvDialect:
    """The header is the early line, split at the separator, that gives most known column names."""
    filled = [(skip, line) for skip, line in enumerate(lines) if line.strip()]
    if not filled:
        raise NoRows(f"{path} is empty")
    best, best_rank = CsvDialect([], ",", 0), (-1, 0, 0)
    for i, (skip, line) in enumerate([] if options.names else filled):
        for separator in _SEPARATORS:
            cells = [cell.strip().strip('"') for cell in _cells(line, separator)]
            if separator == " " and any(mark in row for _, row in filled[i : i + 2] for mark in _SEPARATORS[:-1]):
                continue
            if (rank := (header_score(cells, options.named), -skip, len(cells))) > best_rank:
                best, best_rank = CsvDialect(distinct(cells), separator, skip + 1), rank
        if best_rank[0] >= max(3, len(best.names) / 2):  # no need to look further
            break
    if not (names := options.names or (options.usual_names if best_rank[0] < 2 else ())):
        return best
    for skip, line in filled:
        for separator in () if line.startswith("#") else _SEPARATORS:
            if len(_cells(line, separator)) == len(names):
                return CsvDialect(distinct(names), separator, skip)
    raise InputError(f"--names gives {len(names)} columns, which no early line of {path} has; name every column")


class _Splitter:
    """Turns a file's blocks of lines into tables, in order."""

    def __init__(self, path: Path, dialect: CsvDialect, stream: io.TextIOWrapper) -> None:
        self._path, self._dialect, self._stream = path, dialect, stream
        self._line = 0  # how many have been taken

    def table(self, text: str, wanted: list[str]) -> pa.Table:
        if not self._line:
            text, self._line = "".join(text.split("\n", self._dialect.skip)[self._dialect.skip :]), self._dialect.skip
        if (table := self._regular(text, wanted)) is not None:
            return table
        rows = list(self._rows(deque(io.StringIO(text))))
        places = [self._dialect.names.index(name) for name in wanted]
        return pa.table([pa.array([row[i] or None for row in rows], pa.string()) for i in places], wanted)

    def _regular(self, text: str, wanted: list[str]) -> pa.Table | None:
        """None unless each line is one whole row. Arrow would let a stray quote swallow the lines after it."""
        separator, data = self._dialect.separator, text.encode()
        is_quoted = '"' in text
        if separator == " " or (
            is_quoted and (f'{separator} "' in text or text[text.rfind("\n", 0, -1) + 1 :].count('"') % 2)
        ):
            return None
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=self._dialect.names),
                pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=is_quoted),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(wanted, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    include_columns=wanted,
                ),
            )
        except pa.ArrowInvalid:
            return None
        lines = count_lines(data)
        if is_quoted and len(table) != lines:
            return None
        self._line += lines
        return table

    def _rows(self, lines: deque[str]) -> Iterator[list[str]]:
        """Rows of the full width. A line with one value is a footer, and keeps none."""
        separator, width = self._dialect.separator, len(self._dialect.names)
        while lines:
            line = lines.popleft()
            self._line += 1
            if not line.strip():
                continue
            try:
                cells = _cells(line, separator, strict=True)
            except csv.Error:
                cells = self._with_open_quote(line, lines) if line.count('"') % 2 else _cells(line, separator)
            if any(cell.strip() for cell in cells[width:]):
                raise InputError(
                    f"line {self._line} of {self._path} has more values than there are column names;"
                    " name every column, and quote values that hold the separator"
                )
            if len(cells) < width and (len(cells) == 1 or not line.endswith("\n")):
                cells.pop()  # the file may have been cut off within this value
            yield cells + [""] * (width - len(cells))

    def _with_open_quote(self, line: str, lines: deque[str]) -> list[str]:
        """Either a value goes on over further lines, none of which is a row, or the quote is a stray letter."""
        separator, width = self._dialect.separator, len(self._dialect.names)
        literal = [cell.strip().strip('"') for cell in line.split(separator)]
        further: list[str] = []
        size = len(line)
        while size < MAX_LINE_BYTES and (more := lines.popleft() if lines else self._stream.readline(MAX_LINE_BYTES)):
            further.append(more)
            size, closes = size + len(more), more.count('"') % 2 == 1
            # A value's last line has the rest of its row, so it may look like a row if the first line does not.
            if more.count(separator) >= max(1, width - 1) and (len(literal) == width or not closes):
                break
            if closes:
                with suppress(csv.Error):
                    cells = _cells("".join([line, *further]), separator, strict=True)
                    self._line += len(further)
                    return cells
                break
        if len(literal) != width or not line.endswith("\n"):
            raise InputError(f"line {self._line} of {self._path} has a stray quote or is cut off; mend or delete it")
        lines.extendleft(reversed(further))
        return literal

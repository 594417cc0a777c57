"""Tables from files and frames, as Arrow batches in input order. Text stays text."""

import csv
import io
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from hf_lmtad.errors import InputError
from hf_lmtad.reading.columns import find, is_known, spelling
from hf_lmtad.reading.limits import MAX_COLUMNS, MAX_LINE_BYTES
from hf_lmtad.reading.values import to_text

HEADER_SEARCH_ROWS = 50
_HEAD_BYTES = 500_000
_CSV: dict[str, Any] = {
    "header": False,
    "auto_detect": False,
    "quotechar": '"',
    "escapechar": '"',
    "null_padding": True,
    "parallel": False,  # only the serial reader both pads short rows and allows line breaks inside quotes
    "hive_partitioning": False,
    "max_line_size": MAX_LINE_BYTES,
    "buffer_size": MAX_LINE_BYTES,
}
_JSON: dict[str, Any] = {"records": "true", "hive_partitioning": False, "maximum_object_size": MAX_LINE_BYTES}


@dataclass(frozen=True)
class Table:
    name: str
    columns: list[str]
    batches: Callable[[list[str], int], Iterator[pa.RecordBatch]]  # of these columns, at most so many rows each
    crs: str | None = None  # of a geometry column
    ids: dict[str, str] = field(default_factory=dict)  # ids that the file's name implies


def from_arrow(name: str, table: pa.Table, **details: Any) -> Table:
    while any(pa.types.is_struct(column.type) for column in table.schema):
        table = table.flatten()
    table = table.rename_columns(distinct(table.column_names))
    return Table(name, table.column_names, lambda names, rows: iter(table.select(names).to_batches(rows)), **details)


def with_constants(table: Table, constants: dict[str, str]) -> Table:
    added = {name: value for name, value in constants.items() if name not in table.columns}

    def batches(wanted: list[str], rows: int) -> Iterator[pa.RecordBatch]:
        for batch in table.batches([name for name in wanted if name not in added] or table.columns[:1], rows):
            yield pa.record_batch({n: pa.repeat(added[n], len(batch)) if n in added else batch[n] for n in wanted})

    return replace(table, columns=[*table.columns, *added], batches=batches) if added else table


def with_joined_time(table: Table) -> Table:
    """The table with a column `time`, if it has columns for the year, month and day, and perhaps the clock's parts."""
    parts = [find(name, table.columns) for name in ("year", "month", "day", "hour", "minute", "second")]
    if not all(parts[:3]):
        return table

    def batches(wanted: list[str], rows: int) -> Iterator[pa.RecordBatch]:
        needed = [name for name in dict.fromkeys([*wanted, *parts]) if name and name != "time"]
        for batch in table.batches(needed, rows):
            values = [batch[name].cast(pa.string()) if name else pa.repeat("0", len(batch)) for name in parts]
            texts = [pc.utf8_lpad(value, 2, "0") for value in values]
            date, clock = pc.binary_join_element_wise(*texts[:3], "-"), pc.binary_join_element_wise(*texts[3:], ":")
            yield batch.append_column("time", pc.binary_join_element_wise(date, clock, " ")).select(wanted)

    return replace(table, columns=[*table.columns, "time"], batches=batches)


def from_pandas(frame: pd.DataFrame) -> Table:
    if isinstance(frame.index, pd.DatetimeIndex) and frame.index.name is None:
        frame = frame.rename_axis("t")
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(named) if named else frame
    names = distinct([str(name) for name in frame.columns])
    crs = next((kind.array.crs for _, kind in frame.items() if kind.dtype.name == "geometry"), None)

    def batches(wanted: list[str], rows: int) -> Iterator[pa.RecordBatch]:
        columns = [arrow_column(frame.iloc[:, names.index(name)]) for name in wanted]
        return iter(pa.table(columns, names=wanted).to_batches(rows))

    return Table("the data frame", names, batches, crs=crs and crs.to_string())


def arrow_column(values: pd.Series) -> pa.Array:
    if values.dtype.name == "geometry":
        return pa.array(values.to_wkb(), pa.large_binary())
    try:
        column = pa.array(values, from_pandas=True)
        # Arrow would put datetime objects with differing offsets into the zone of the first.
        if values.dtype != object or not pa.types.is_timestamp(column.type):
            return column
    except pa.ArrowException, OverflowError:
        pass
    return pa.array([to_text(value) for value in values], pa.large_string())


def distinct(names: Sequence[str]) -> list[str]:
    """Repeated names get trailing spaces, so that each can be chosen and a doubt between them is still raised."""
    if len(names) > MAX_COLUMNS:
        raise InputError(f"the data has over {MAX_COLUMNS:,} columns, which is the limit; give one point to a row")
    return [name + " " * names[:i].count(name) for i, name in enumerate(names)]


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn a library's complaint about a file into one line."""
    try:
        yield
    except (duckdb.Error, pa.ArrowException, OSError, csv.Error, UnicodeError) as error:
        text = str(error)
        if isinstance(error, UnicodeError) or "Invalid unicode" in text:
            raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
        if "state machine" in text or "unterminated quote" in text:
            raise InputError(f"{path} has a stray quote or mixes two kinds of line end; save it again as CSV") from None
        if "Maximum line size" in text or "maximum_object_size" in text:
            raise InputError(
                f"{path} has a line or object of over {MAX_LINE_BYTES:,} bytes; give a point a line"
            ) from None
        if match := re.search(r"Line: (\d+).*Expected Number of Columns", text, re.DOTALL):
            raise InputError(  # DuckDB reports a line that spans several of its buffers in the same way
                f"line {match[1]} of {path} has more values than the header has names (or over {MAX_LINE_BYTES:,}"
                " bytes); name every column, and quote values that hold the separator"
            ) from None
        first, *rest = text.split("Possible")[0].strip().splitlines() or [type(error).__name__]
        raise InputError(f"cannot read {path}: {first[:300]} {''.join(rest[-1:])[:160]}".rstrip()) from None


@lru_cache(maxsize=1)
def _database(process: int) -> duckdb.DuckDBPyConnection:
    """One for each process: starting one takes longer than reading a small file, and a forked one has no threads."""
    settings: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    return duckdb.connect(config=settings | {"memory_limit": "1GB", "temp_directory": "", "threads": 2})


def connect() -> duckdb.DuckDBPyConnection:
    connection = _database(os.getpid()).cursor()
    connection.execute("SET enable_progress_bar = false")
    return connection


def _literal(path: Path) -> str:
    """DuckDB expands patterns in every file name."""
    return "".join(f"[{char}]" if char in "*?[" else char for char in str(path.absolute()))


def _query(path: Path, read: Callable[[Any, str], Any], names: list[str], rows: int) -> Iterator[pa.RecordBatch]:
    with explained(path), connect() as connection:
        for batch in read(connection, _literal(path)).to_arrow_reader(rows):
            yield batch.rename_columns(names)


def head_of(path: Path) -> str:
    with explained(path), pa.input_stream(path) as stream:
        text = io.TextIOWrapper(io.BytesIO(stream.read(_HEAD_BYTES + 100_000)), encoding="utf-8-sig")
        return text.read(_HEAD_BYTES // 4)


def header_score(cells: Sequence[str], named: Sequence[str]) -> int:
    return len({spelling(cell) for cell in cells if len(cell) < 100 and (is_known(cell) or find(cell, named))})


def from_csv(path: Path, named: Sequence[str]) -> Table:
    """The header is the early line, split at the separator, that gives most known or `named` column names."""
    lines = list(islice(io.StringIO(head_of(path)), HEADER_SEARCH_ROWS))
    splits = [
        (skip, separator, next(csv.reader([line], delimiter=separator)))
        for separator in ",;\t|"
        for skip, line in enumerate(lines)
        if line.strip()
    ]
    if not splits:
        raise InputError(f"{path} is empty")
    skip, separator, header = max(splits, key=lambda split: (header_score(split[2], named), -split[0], len(split[2])))
    return delimited(path, [cell.strip().strip('"') for cell in header], separator, skip + 1)


def delimited(path: Path, header: list[str], separator: str, skip: int, **details: Any) -> Table:
    names = distinct(header)

    def batches(wanted: list[str], rows: int) -> Iterator[pa.RecordBatch]:
        def read(connection: Any, file: str) -> Any:
            layout = {"columns": {f"c{i}": "VARCHAR" for i in range(len(names))}, "sep": separator, "skiprows": skip}
            return connection.read_csv(file, **layout, **_CSV).select(*(f"c{names.index(name)}" for name in wanted))

        return _query(path, read, wanted, rows)

    return Table(str(path), names, batches, **details)


def from_json(path: Path) -> Table:
    """An array of objects, one object, or an object on each line."""
    with explained(path), connect() as connection:
        names = connection.read_json(_literal(path), maximum_depth=1, **_JSON).columns

    def batches(wanted: list[str], rows: int) -> Iterator[pa.RecordBatch]:
        text = dict.fromkeys(wanted, "VARCHAR")
        return _query(path, lambda connection, file: connection.read_json(file, columns=text, **_JSON), wanted, rows)

    return Table(str(path), names, batches)


def from_parquet(path: Path) -> Table:
    # Arrow's reader keeps a timestamp's zone, which DuckDB's drops.
    with explained(path):
        schema = pq.read_schema(path)

    def batches(wanted: list[str], rows: int) -> Iterator[pa.RecordBatch]:
        with explained(path), pq.ParquetFile(path, pre_buffer=False) as file:
            yield from file.iter_batches(rows, columns=wanted)

    return Table(str(path), schema.names, batches, crs=_geoparquet_crs(schema))


def _geoparquet_crs(schema: pa.Schema) -> str | None:
    if b"geo" not in (schema.metadata or {}):
        return None
    geo = json.loads(schema.metadata[b"geo"])
    crs = geo["columns"][geo["primary_column"]].get("crs", "OGC:CRS84")
    return json.dumps(crs) if isinstance(crs, dict) else crs

"""A table from a file or a frame, as Arrow batches in input order. Text stays text."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from hf_lmtad.errors import InputError
from hf_lmtad.reading.coordinates import HOLDS_AREAS
from hf_lmtad.reading.limits import MAX_COLUMNS
from hf_lmtad.reading.streams import explained
from hf_lmtad.reading.values import plain, to_arrow

HEAD_ROWS, _HEAD_LISTS = 20_000, 1_000


class NoRows(InputError):
    """A file with nothing in it, which must not spoil the others beside it."""


@dataclass(frozen=True)
class Table:
    name: str
    columns: list[str]
    head: Callable[[str], pa.Array]  # a column's first rows, to judge it by
    batches: Callable[[list[str], int], Iterator[pa.RecordBatch]]  # of these columns, at most so many rows each
    geometry: str | None = None  # the column that the format calls its geometry
    crs: str | None = None  # of that column, or of the positions if there is none
    ids: dict[str, str] = field(default_factory=dict)  # ids that the file's name implies
    remarks: list[str] = field(default_factory=list)  # for the notes


def distinct(names: Sequence[str]) -> list[str]:
    """Repeated names get trailing spaces, so that each can be chosen and a doubt between them is still raised."""
    if len(names) > MAX_COLUMNS:
        raise InputError(f"the data has over {MAX_COLUMNS:,} columns, which is the limit; give one point to a row")
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        unique.append(name + " " * seen[name])
        seen[name] += 1
    return unique


def _flattened(table: pa.Table, geometry: str | None) -> pa.Table:
    """Each field of a struct becomes a column with a dotted name."""
    names, columns = [], []
    for name, column in zip(table.column_names, table.columns, strict=True):
        part = pa.table([column], [name])
        while name != geometry and any(pa.types.is_struct(kind) for kind in part.schema.types):
            part = part.flatten()
        names += part.column_names
        columns += part.columns
    return pa.table(columns, distinct(names))


def from_arrow(name: str, table: pa.Table, **details: Any) -> Table:
    table = _flattened(table, details.get("geometry"))
    head = cache(lambda column: plain(table[column][:HEAD_ROWS]))
    return Table(
        name, table.column_names, head, lambda names, rows: iter(table.select(names).to_batches(rows)), **details
    )


def from_blocks(
    name: str,
    columns: list[str],
    head: Callable[[str], pa.Array],
    blocks: Callable[[list[str]], Iterator[pa.Table]],
    **details: Any,
) -> Table:
    """A file that is read a block at a time. `blocks` gives all of them, with the columns that are wanted."""

    def batches(wanted: list[str], rows: int) -> Iterator[pa.RecordBatch]:
        return chain.from_iterable(block.to_batches(rows) for block in blocks(wanted))

    return Table(name, columns, cache(head), batches, **details)


def with_constants(table: Table, constants: dict[str, str]) -> Table:
    added = {name: value for name, value in constants.items() if name not in table.columns}

    def head(name: str) -> pa.Array:
        return pa.repeat(added[name], len(table.head(table.columns[0]))) if name in added else table.head(name)

    def batches(wanted: list[str], rows: int) -> Iterator[pa.RecordBatch]:
        for batch in table.batches([name for name in wanted if name not in added] or table.columns[:1], rows):
            yield pa.record_batch({n: pa.repeat(added[n], len(batch)) if n in added else batch[n] for n in wanted})

    return replace(table, columns=[*table.columns, *added], head=head, batches=batches) if added else table


def from_pandas(frame: pd.DataFrame) -> Table:
    if isinstance(frame.index, pd.DatetimeIndex) and frame.index.name is None:
        frame = frame.rename_axis("t")
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(named) if named else frame
    names = distinct([str(name) for name in frame.columns])
    geometry = getattr(frame, "active_geometry_name", None)
    geometry = geometry or next((name for name, kind in frame.dtypes.items() if kind.name == "geometry"), None)
    crs = geometry and frame[geometry].array.crs

    def batches(wanted: list[str], rows: int) -> Iterator[pa.RecordBatch]:
        columns = [to_arrow(frame.iloc[:, names.index(name)]) for name in wanted]
        return iter(pa.table(columns, names=wanted).to_batches(rows))

    head = cache(lambda name: to_arrow(frame.iloc[:HEAD_ROWS, names.index(name)]))
    return Table("the data frame", names, head, batches, geometry, crs and crs.to_string())


def from_parquet(path: Path) -> Table:
    with explained(path):
        schema = pq.read_schema(path)
    geometry, crs = _geoparquet(schema)
    sources = {
        name: column.name
        for column in schema
        for name in _flattened(pa.schema([column]).empty_table(), geometry).column_names
    }

    def batches(wanted: list[str], rows: int) -> Iterator[pa.RecordBatch]:
        with explained(path), pq.ParquetFile(path, pre_buffer=False) as file:
            for batch in file.iter_batches(rows, columns=list(dict.fromkeys(sources[name] for name in wanted))):
                yield from _flattened(pa.table(batch), geometry).select(wanted).to_batches()

    @cache
    def head(name: str) -> pa.Array:
        is_lists = hasattr(schema.field(sources[name]).type, "value_field")
        batch = next(batches([name], _HEAD_LISTS if is_lists else HEAD_ROWS), None)
        return plain(batch[name] if batch else pa.nulls(0))

    return Table(str(path), list(sources), head, batches, geometry, crs)


def _geoparquet(schema: pa.Schema) -> tuple[str | None, str | None]:
    """The primary geometry column and its coordinate system."""
    if b"geo" not in (schema.metadata or {}):
        return None, None
    geo = json.loads(schema.metadata[b"geo"])
    column = geo["columns"][geo["primary_column"]]
    if "polygon" in column.get("encoding", ""):
        raise InputError(HOLDS_AREAS)
    crs = column.get("crs", "OGC:CRS84")
    return geo["primary_column"], json.dumps(crs) if isinstance(crs, dict) else crs

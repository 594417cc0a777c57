"""Tables -> batches of points as numbers, with what was learnt about the columns on the way."""

import logging
import re
import unicodedata
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from hf_lmtad.errors import InputError
from hf_lmtad.reading import columns, inspection
from hf_lmtad.reading.columns import IDS, has_time, listing
from hf_lmtad.reading.delimited import TextOptions
from hf_lmtad.reading.lists import POLYLINE_STEP_S, spread
from hf_lmtad.reading.mixed_movers import possible_ids, require_separate_movers
from hf_lmtad.reading.mover_kinds import altitude_unit_of, mover_of
from hf_lmtad.reading.notes import Notes
from hf_lmtad.reading.parsing import Batch, Parsed, parse_columns
from hf_lmtad.reading.schema import LABEL, NUMBER, Layout, Schema, is_danish_ais, layout_of
from hf_lmtad.reading.screening import NOT_A_POINT, UnreadableCounts, header_rows, holds_no_point
from hf_lmtad.reading.settling import dates_in, is_unsettled, proven_order, settled_format
from hf_lmtad.reading.sources import source_of
from hf_lmtad.reading.tables import Table
from hf_lmtad.reading.thousands import COMMA, POSITION_FIELDS, has_commas, is_quantity, proven_mark
from hf_lmtad.reading.values import Coded, coded, objects, plain

logger = logging.getLogger(__name__)

_BATCH_ROWS, _LIST_BATCH_ROWS, _BATCH_BYTES = 250_000, 1_000, 32_000_000
_PROGRESS_ROWS = 5_000_000
_ROUNDED_ID = re.compile(r"\d[.,]\d+[eE]\+\d\d")


@dataclass(frozen=True)
class Wishes:
    """What the user asked for. It must fit the data, whereas a model's schema applies only where it does."""

    columns: Mapping[str, str | None]  # an empty name leaves the role out
    labels: Sequence[str]  # further categorical columns
    numbers: Sequence[str]
    names: Sequence[str]
    encoding: str | None
    date_order: str | None
    is_projected: bool
    wants_visits: bool


class Codes:
    """Numbers for the distinct values of a column, the same across batches. None is 0."""

    def __init__(self) -> None:
        self._codes: dict[Hashable, int] = {None: 0}

    def encode(self, text: Coded) -> np.ndarray:
        codes = self._codes
        return np.array([codes.setdefault(value, len(codes)) for value in text.values], np.int32)[text.codes]

    def values(self) -> np.ndarray:
        return objects(self._codes)


class Reader:
    """Its batches are as parsed, with `row`, with codes for labels, and with `track`: a code for the pair of ids."""

    def __init__(self, data: Any, wishes: Wishes, usual: Schema, usual_labels: Sequence[str]) -> None:
        self.notes, self.rows = Notes(), 0
        self.schema = replace(
            usual, date_order=wishes.date_order, decimal_comma=None, numbers=(*usual.numbers, *wishes.numbers)
        )
        self.roles: dict[str, str] = {}  # of all tables, the first one's winning
        self.labels: dict[str, Codes] = {}
        self.names_xy = False
        self.crs: str | None = None  # that the files state
        self.column_zone: str | None = None  # that a time column's type states
        self._wishes, self._usual = wishes, usual
        self._given = {role: name for role, name in usual.columns if not name} | dict(wishes.columns)
        self._further_labels = [*usual_labels, *wishes.labels]
        self._ids, self._tracks = {role: Codes() for role in IDS}, Codes()
        self._numbers = dict.fromkeys(usual.numbers)
        self._offsets_implied: set[bool] = set()
        self._unreadable = UnreadableCounts()
        named = [*filter(None, wishes.columns.values()), *(name for _, name in usual.columns if name)]
        self._tables = source_of(data, TextOptions(named, wishes.names, usual.names, wishes.encoding), self.notes.say)

    def batches(self) -> Iterator[Batch]:
        names = []
        for table in self._tables():
            names.append(table.name)
            if not table.columns or not len(table.head(table.columns[0])):
                continue
            layout, listed = self._plan(table)
            implied = self._adopt(table, layout)
            if not listed and "user_id" not in self._given:
                self._check_movers(table, layout)
            for fields in _fields_of(table, layout.fields, listed):
                size = len(next(iter(fields.values())))
                fields |= {role: pa.repeat(value, size) for role, value in implied.items()}
                if len((batch := self._convert(fields, table, layout))["row"]):
                    yield batch
                self.rows += size
                if self.rows % _PROGRESS_ROWS < size < self.rows:
                    logger.info("Read %s rows so far", f"{self.rows:,}")
        if not self.rows:
            raise InputError(f"{names[0] if len(names) == 1 else 'the data'} has no data rows")
        self._finish()
        if len(self._tracks.values()) == 1:
            raise InputError(f"the data has no usable points ({self.notes.lines()[-1]})")

    def track_ids(self) -> tuple[np.ndarray, np.ndarray]:
        """The trajectory id and the user id of each track code."""
        pairs = self._tracks.values()[1:].astype(np.int64)
        return self._ids["trajectory_id"].values()[pairs >> 32], self._ids["user_id"].values()[pairs & 0xFFFFFFFF]

    def _plan(self, table: Table) -> tuple[Layout, bool]:
        wishes, stored = self._wishes, dict(self._usual.columns)
        roles, listed = inspection.choose_roles(table, self._given, stored, wishes.is_projected, wishes.wants_visits)
        for name in (*wishes.labels, *wishes.numbers):
            if name not in roles:
                columns.require(name, table.columns)
        return layout_of(roles, table.columns, self.schema, self._further_labels), listed

    def _adopt(self, table: Table, layout: Layout) -> dict[str, str]:
        """Learn from a table's layout. Returns the ids that its rows take from its name."""
        roles, say = layout.roles, self.notes.say
        crs = table.crs if "geometry" in roles or not table.geometry else None
        if self.roles and (layout.names_xy, crs) != (self.names_xy, self.crs):
            raise InputError(f"{table.name} gives positions in another form than the files before it; read it apart")
        if not self.roles and (left_out := inspection.numeric_columns(table, layout.fields.values())):
            say(f"Left out the numeric columns {listing(left_out)}; to use one, pass --numbers NAME")
        self.roles, self.names_xy, self.crs = roles | self.roles, layout.names_xy, crs
        self._numbers |= {key.removeprefix(NUMBER): None for key in layout.fields if key.startswith(NUMBER)}
        self.schema = replace(
            self.schema,
            altitude_unit=self.schema.altitude_unit or altitude_unit_of(roles.get("altitude", "")),
            mover=self.schema.mover or mover_of(table.columns),
        )
        for line in ["Columns: " + ", ".join(f"{role}={name!r}" for role, name in roles.items()), *table.remarks]:
            say(line)
        if not has_time(roles):
            say("No time column, so points are taken in the order of the rows")
        elif not np.isnan(layout.implied_offset_s):
            say(f"Took times that state no offset to be UTC{layout.implied_offset_s / 3600:+g}".removesuffix("+0"))
        self._offsets_implied.add(layout.implied_offset_s == 0)
        if inspection.has_id(table, roles):
            return {}
        implied = {role: value for role, value in table.ids.items() if role not in self._given}
        if implied:
            say(f"Took {' and '.join(implied)} from the names of the files")
            if "user_id" in roles and "user_id" in implied:  # only where that column stays blank
                implied["device_id"] = implied.pop("user_id")
        elif unused := [name for name in table.columns if name not in layout.fields.values()]:
            say(f"No id column; if one of {listing(unused)} is, pass --column user_id=NAME")
        return implied

    def _check_movers(self, table: Table, layout: Layout) -> None:
        if has_time(layout.roles) and (suspects := possible_ids(table, layout)):
            head = {field: table.head(name) for field, name in layout.fields.items()}
            require_separate_movers(table, layout, suspects, self._parse(head, table, layout))

    def _parse(self, fields: dict[str, Any], table: Table, layout: Layout) -> Parsed:
        """Times that cannot be read at first may only need their format settled."""
        if self.schema.decimal_comma is None and has_commas(fields):
            self._settle_commas()
        parsed = parse_columns(fields, layout, self.schema)
        if "time_s" not in parsed.values or not is_unsettled(parsed.values["time_s"], self.schema):
            return parsed
        usual = self._usual.date_order or ("day-first" if is_danish_ais(table.columns) else None)
        form = settled_format(fields, layout, self.schema, lambda: proven_order(self._dates(), usual))
        if (form.date_order, form.serial_dates) == (self.schema.date_order, self.schema.serial_dates):
            return parsed
        if form.date_order != self.schema.date_order:
            self.notes.say(f"Read dates as {form.date_order}")
        if form.serial_dates != self.schema.serial_dates:
            self.notes.say(f"Read times as {'spreadsheet serial dates' if form.serial_dates else 'elapsed seconds'}")
        self.schema = replace(self.schema, date_order=form.date_order, serial_dates=form.serial_dates)
        return parse_columns(fields, layout, form)

    def _settle_commas(self) -> None:
        """By the first numbers that tell, else as in the model's data."""
        telling = self._anywhere(lambda field: is_quantity(field) or field in POSITION_FIELDS)
        mark = next((mark for mark in map(proven_mark, telling) if mark is not None), None)
        is_decimal = bool(self._usual.decimal_comma) if mark is None else mark != COMMA
        self.notes.say(f"Read numbers such as 1,200 as {1.2 if is_decimal else 1200}")
        self.schema = replace(self.schema, decimal_comma=is_decimal)

    def _dates(self) -> Iterator[str]:
        return chain.from_iterable(map(dates_in, self._anywhere(lambda field: field in ("date", "time"))))

    def _anywhere(self, is_wanted: Callable[[str], bool]) -> Iterator[dict[str, Any]]:
        """Some fields of all the data, as the value that settles how they are written may be anywhere."""
        for table in self._tables():
            if table.columns and len(table.head(table.columns[0])):
                layout, listed = self._plan(table)
                wanted = {field: name for field, name in layout.fields.items() if is_wanted(field)}
                for fields in _fields_of(table, wanted, listed) if wanted else ():
                    yield spread(fields, 0)[0]

    def _convert(self, fields: dict[str, Any], table: Table, layout: Layout) -> Batch:
        row = self.rows + np.arange(len(next(iter(fields.values()))))
        if (headers := header_rows(fields, table, layout)).any():
            self.notes.count(NOT_A_POINT, row[headers])
            fields, row = {field: column.filter(~headers) for field, column in fields.items()}, row[~headers]
        was_timed, extra = has_time(fields), {}
        fields, lengths = spread(fields, self.rows)
        if lengths is not None:
            slots = np.maximum(lengths, 1)
            row, extra = row.repeat(slots), {"placeholder": (lengths == 0).repeat(slots)}
            fields.setdefault("trajectory_id", pa.array(row))
            if was_timed and "elapsed_s" in fields:
                self.notes.say(f"Took POLYLINE points to be {POLYLINE_STEP_S} s apart")
            elif was_timed and not has_time(fields):
                self.notes.say("Ignored the time column, which has one value for each list of points")
        for field, column in fields.items():
            if isinstance(column, pa.Array) and pa.types.is_nested(column.type):
                raise InputError(
                    f"{layout.fields.get(field, field)} holds nested values; give a plain one for each point"
                )
        zone = getattr(fields["time"].type, "tz", None) if "time" in fields else None
        if zone and "/" in zone and not zone.startswith("Etc/"):
            self.column_zone = zone
        values, texts = self._parse(fields, table, layout)
        self._unreadable.add(values, fields, layout, row)
        values |= extra | {"row": row}
        if lengths is None and (junk := holds_no_point(values, texts)).any():
            self.notes.count(NOT_A_POINT, row[junk])
            values = {key: column[~junk] for key, column in values.items()}
            texts = {key: Coded(text.codes[~junk], text.values) for key, text in texts.items()}
        for key, text in texts.items():
            if key.startswith(LABEL):
                values[key] = self.labels.setdefault(key.removeprefix(LABEL), Codes()).encode(text)
        return values | {"track": self._track_codes(texts, len(values["row"]))}

    def _track_codes(self, texts: Mapping[str, Coded], size: int) -> np.ndarray:
        pairs = np.zeros(size, np.int64)
        for role, shift in zip(IDS, (32, 0), strict=True):
            if role in texts:
                pairs |= self._ids[role].encode(texts[role]).astype(np.int64) << shift
        return self._tracks.encode(coded(pa.array(pairs), int)) - 1

    def _finish(self) -> None:
        self._unreadable.require_readable()
        for text in (text for codes in self._ids.values() for text in codes.values()[1:]):
            if "+" in text and _ROUNDED_ID.fullmatch(text):
                raise InputError(
                    f"ids such as {text} were rounded by a spreadsheet or a float column; export them as text"
                )
        for name in sorted(self.labels.keys() - {"venue_id", "mover_name"}):  # these may well differ in case alone
            seen: dict[str, str] = {}
            for value in self.labels[name].values()[1:]:
                first = seen.setdefault(unicodedata.normalize("NFKC", value).casefold().rstrip("."), value)
                if first != value:
                    self.notes.say(f"Kept values of {name} apart that look alike, such as {first!r} and {value!r}")
                    break
        self.schema = replace(
            self.schema,
            columns=tuple(sorted((dict.fromkeys(self._given, "") | self.roles).items())),
            names=tuple(self._wishes.names or self._usual.names),
            numbers=tuple(self._numbers),
            naive_is_utc=self._offsets_implied == {True},
            date_order=self.schema.date_order or self._usual.date_order,
            decimal_comma=self._usual.decimal_comma if (own := self.schema.decimal_comma) is None else own,
        )


def _fields_of(table: Table, wanted: Mapping[str, str], listed: bool) -> Iterator[dict[str, Any]]:
    """Field -> values, for a bounded amount of data at a time however long its lists are."""
    batches = table.batches(list(dict.fromkeys(wanted.values())), _LIST_BATCH_ROWS if listed else _BATCH_ROWS)
    for batch in _one_ahead(batches):
        step = max(1, len(batch) * _BATCH_BYTES // (batch.nbytes + 1))
        for start in range(0, len(batch), step):
            yield {field: plain(batch[name][start : start + step]) for field, name in wanted.items()}


def _one_ahead(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Splitting a file takes as long as converting its values, so after the first batch the two run side by side."""
    yield from islice(batches, 1)
    if (batch := next(batches, None)) is not None:
        with ThreadPoolExecutor(1) as pool:
            while batch is not None:
                coming = pool.submit(next, batches, None)
                yield batch
                batch = coming.result()

"""Tables -> batches of points as numbers, with what was learnt about the columns on the way."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_lmtad.errors import InputError
from hf_lmtad.reading import columns as names
from hf_lmtad.reading import times
from hf_lmtad.reading.lists import POLYLINE_STEP_S, first_value, holds_lists, spread
from hf_lmtad.reading.notes import Notes
from hf_lmtad.reading.tables import BATCH_ROWS, Table
from hf_lmtad.reading.values import Codes, is_text, map_distinct, numbers, plain, to_category, to_text

Batch = dict[str, np.ndarray]
LABEL = "label:"  # prefix of a batch's label codes
_LIST_BATCH_ROWS = 5_000
_PEEK_ROWS = 2_048
_ROUNDED_ID = re.compile(r"\d[.,]\d+[eE]\+\d\d")


def _to_id(value: object) -> str | None:
    text = to_text(value)
    if text and "+" in text and _ROUNDED_ID.fullmatch(text):
        raise InputError(f"ids such as {text} were rounded by a spreadsheet or a float column; export them as text")
    return text


@dataclass
class Reader:
    """Yields row, track (a code for the pair of ids) and whichever of x, y, time_s, ... the data has."""

    notes: Notes
    given: Mapping[str, str | None]  # the user's choice of columns
    stored: Mapping[str, str]  # a model's choice, used where it fits
    required: Sequence[str]  # further categorical columns
    optional: Sequence[str]
    prefer_xy: bool
    date_order: str | None  # as given, or once settled
    usual_date_order: str | None  # for dates that do not settle it
    serial_dates: bool | None
    naive_is_utc: bool

    chosen: dict[str, str] = field(default_factory=dict)
    labels: dict[str, Codes] = field(default_factory=dict)
    geometry_crs: str | None = None
    column_zone: str | None = None
    rows: int = 0

    def __post_init__(self) -> None:
        self._ids = {role: Codes(_to_id) for role in names.IDS}
        self._tracks = Codes(int)
        self._tallies: dict[str, tuple[int, int, str]] = {}

    def batches(self, tables: Sequence[Table]) -> Iterator[Batch]:
        plans = [self._plan(table) for table in tables]
        self._settle_times(tables, [chosen for chosen, _, _ in plans])
        for table, (chosen, wanted, batch_rows) in zip(tables, plans, strict=True):
            implied = {} if any(role in chosen for role in names.IDS) else table.ids
            if implied:
                self.notes.say(f"Took {' and '.join(implied)} from the names of the files")
            for batch in table.batches(list(dict.fromkeys(wanted.values())), batch_rows):
                columns = {role: plain(batch[name]) for role, name in wanted.items()}
                columns |= {role: pa.repeat(value, len(batch)) for role, value in implied.items()}
                if len(batch):
                    yield self._convert(columns, chosen)
                self.rows += len(batch)
        if not self.rows:
            raise InputError(f"{tables[0].name} has no data rows")
        for name, (known, bad, example) in self._tallies.items():
            if bad and (bad == known or bad > max(2, known / 10)):
                raise InputError(f"{bad:,} of {known:,} values in column {name!r} cannot be read, such as {example}")

    def track_ids(self) -> tuple[np.ndarray, np.ndarray]:
        """The trajectory id and the user id of each track code, from code 1 on."""
        pairs = self._tracks.values()[1:].astype(np.int64)
        return self._ids["trajectory_id"].values()[pairs >> 32], self._ids["user_id"].values()[pairs & 0xFFFFFFFF]

    def _plan(self, table: Table) -> tuple[dict[str, str], dict[str, str], int]:
        """The roles' columns, all columns to read by their key in a batch, and how many rows to read at a time."""
        if not table.columns:
            raise InputError(f"{table.name} has no data rows")
        chosen = names.choose_columns(table.columns, self.given, self.stored, self.prefer_xy)
        if not names.has_position(chosen) and not any(role in chosen for role in names.VISIT_LABELS):
            raise InputError(
                f"{table.name} has no position or place column among {names.listing(table.columns)};"
                " name them with --column lat=NAME --column lon=NAME, or --column place=NAME"
            )
        spare = [name for name in table.columns if name not in chosen.values() and names.spelling(name).endswith("id")]
        if any(role in chosen or role in self.given for role in names.IDS):
            spare = []
        peeked = [chosen[role] for role in ("lat", "x", "polyline", "time", "date") if role in chosen] + spare
        head = next(table.batches(list(dict.fromkeys(peeked)), _PEEK_ROWS), None) if peeked else None
        listed = False
        if head:
            listed = any(holds_lists(plain(head[name])) for name in peeked)
            if "date" in chosen and not times.is_clock_only(first_value(plain(head[chosen["time"]]).cast(pa.string()))):
                del chosen["date"]
            if listed or "geometry" in chosen:
                chosen |= {"trajectory_id": name for name in spare if listed and names.spelling(name) == "id"}
            # A column that never repeats only numbers the rows.
            repeating = [name for name in spare if 0 < len(pc.unique(plain(head[name]).drop_null())) < 0.9 * len(head)]
            if repeating and not listed:
                chosen["user_id"] = names.only("user_id", repeating)
        wanted = {LABEL + role if role in names.LABELS else role: name for role, name in chosen.items()}
        for name in self.required:
            wanted[LABEL + name] = chosen.get(name) or names.require(name, table.columns)
        for name in self.optional:
            if match := chosen.get(name) or names.find(name, table.columns):
                wanted[LABEL + name] = match
        self._agree(table, chosen)
        return chosen, wanted, _LIST_BATCH_ROWS if listed else BATCH_ROWS

    def _agree(self, table: Table, chosen: dict[str, str]) -> None:
        crs = table.crs if "geometry" in chosen else None
        in_degrees = [not {"lat", "polyline"}.isdisjoint(roles) for roles in (chosen, self.chosen)]
        if self.chosen and (in_degrees[0] != in_degrees[1] or crs != self.geometry_crs):
            raise InputError(f"{table.name} gives positions in another form than the files before it; read it apart")
        self.geometry_crs, self.chosen = crs, chosen | self.chosen
        self.notes.say("Columns: " + ", ".join(f"{role}={name!r}" for role, name in chosen.items()))

    def _settle_times(self, tables: Sequence[Table], choices: list[dict[str, str]]) -> None:
        if name := self.chosen.get("time"):
            movebank = names.spelling(self.chosen.get("lat", "")) == "locationlat"
            self.naive_is_utc = names.holds_utc(name, movebank) or (self.naive_is_utc and "local" not in name.lower())
        if self.date_order is None:
            texts = (text for pair in zip(tables, choices, strict=True) for text in _unsettled_dates(*pair))
            self.date_order = times.settle_date_order(texts, self.usual_date_order)

    def _convert(self, columns: dict[str, pa.Array], chosen: dict[str, str]) -> Batch:
        row = self.rows + np.arange(len(next(iter(columns.values()))))
        one_time_a_row = "time" in columns and not holds_lists(columns["time"])
        columns, lengths = spread(columns, self.rows)
        if lengths is not None:
            slots = np.maximum(lengths, 1)
            row = row.repeat(slots)
            if "trajectory_id" not in columns:
                columns["trajectory_id"] = pa.array(row)
        batch = {"row": row, "track": self._track_codes(columns, len(row))}
        for key, column in columns.items():
            if key.startswith(LABEL):
                codes = self.labels.setdefault(key.removeprefix(LABEL), Codes(to_category))
                batch[key] = codes.encode(column)
            elif key in names.MARKS:
                hidden = map_distinct(column, to_category, object) == names.MARKS[key]
                batch["hidden"] = batch.get("hidden", False) | hidden
            elif key in ("lon", "lat", "x", "y", "duration_s"):
                values = batch[{"lon": "x", "lat": "y"}.get(key, key)] = numbers(column)
                self._tally(chosen.get(key, key), column, values, row)
        if "time" in columns:
            batch |= self._times(columns, row)
        if lengths is not None and one_time_a_row and "polyline" in chosen:
            batch["time_s"] = batch["time_s"] + POLYLINE_STEP_S * (
                np.arange(len(row)) - (slots.cumsum() - slots).repeat(slots)
            )
            self.notes.say(f"Took POLYLINE points to be {POLYLINE_STEP_S} s apart")
        elif lengths is not None and one_time_a_row:
            del batch["time_s"], batch["offset_s"]
            self.notes.say("Ignored the time column, which has one value for each list of points")
        return batch

    def _track_codes(self, columns: dict[str, pa.Array], size: int) -> np.ndarray:
        pairs = np.zeros(size, np.int64)
        for role, shift in zip(names.IDS, (32, 0), strict=True):
            if role in columns:
                pairs |= self._ids[role].encode(columns[role]).astype(np.int64) << shift
        return self._tracks.encode(pa.array(pairs)) - 1

    def _times(self, columns: dict[str, pa.Array], row: np.ndarray) -> Batch:
        column = columns["time"]
        if "date" in columns:
            day = pc.replace_substring_regex(columns["date"].cast(pa.string()), r"[ T]00:00:00.*", "")
            column = pc.binary_join_element_wise(day, column.cast(pa.string()), " ")
        if self.serial_dates is None and not pa.types.is_temporal(column.type):
            values = numbers(column[:_PEEK_ROWS])
            if np.isfinite(values).any() and np.nanmin(values) < 1e6:
                self.serial_dates = times.are_serial_dates(numbers(column), None)
                self.notes.say(f"Read times as {'spreadsheet serial dates' if self.serial_dates else 'seconds'}")
        if (zone := getattr(column.type, "tz", None)) and zone not in ("UTC", "Etc/UTC", "+00:00"):
            self.column_zone = zone
        time_s, offset_s = times.of_column(column, self.date_order, self.serial_dates)
        self._tally(self.chosen["time"], column, time_s, row)
        if "utc_offset_s" in columns:
            offset_s = times.restate_offsets(offset_s, numbers(columns["utc_offset_s"]))
        batch = {"time_s": time_s, "offset_s": offset_s.astype(np.float32)}
        if "end_time" in columns and "duration_s" not in columns:
            with np.errstate(invalid="ignore"):
                batch["duration_s"] = (
                    times.of_column(columns["end_time"], self.date_order, self.serial_dates)[0] - time_s
                )
        return batch

    def _tally(self, name: str, column: pa.Array, values: np.ndarray, row: np.ndarray) -> None:
        known, bad, example = self._tallies.get(name, (0, 0, ""))
        unreadable = np.flatnonzero(np.isinf(values))
        if len(unreadable) and not example:
            example = f"{str(column[unreadable[0]])[:60]!r} at data row {row[unreadable[0]] + 1}"
        self._tallies[name] = (known + np.count_nonzero(values == values), bad + len(unreadable), example)


def _unsettled_dates(table: Table, chosen: Mapping[str, str]) -> Iterator[str]:
    """The distinct dates of a column that is written with the year last."""
    if not (name := chosen.get("date") or chosen.get("time")):
        return
    for batch in table.batches([name], _PEEK_ROWS * 16):
        column = plain(batch[name])
        if holds_lists(column):
            column = spread({"time": column}, 0)[0]["time"]
        if column.null_count == len(column):
            continue
        if not is_text(column):
            return
        starts = pc.unique(pc.utf8_slice_codeunits(pc.utf8_ltrim_whitespace(column), 0, 10)).to_pylist()
        if not (dates := [start for start in starts if times.unsettled_date(start)]):
            return
        yield from dates

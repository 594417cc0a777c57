"""Tables -> batches of points as numbers, with what was learnt about the columns on the way."""

import logging
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_lmtad.errors import InputError
from hf_lmtad.reading import columns as names
from hf_lmtad.reading import times
from hf_lmtad.reading.lists import POLYLINE_STEP_S, holds_lists, spread
from hf_lmtad.reading.notes import Notes
from hf_lmtad.reading.planning import (
    LABEL,
    NUMBER,
    PEEK_ROWS,
    Plan,
    Wishes,
    batches_of,
    numbers_left_out,
    plan_for,
    unsettled_dates,
)
from hf_lmtad.reading.sequences import hidden_of
from hf_lmtad.reading.tables import Table
from hf_lmtad.reading.values import Codes, map_distinct, numbers, to_category, to_text

logger = logging.getLogger(__name__)

Batch = dict[str, np.ndarray]
_PROGRESS_ROWS = 5_000_000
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
    wishes: Wishes
    date_order: str | None  # as given, or once settled
    usual_date_order: str | None  # for dates that do not settle it
    serial_dates: bool | None
    naive_is_utc: bool

    chosen: dict[str, str] = field(default_factory=dict)
    labels: dict[str, Codes] = field(default_factory=dict)
    numbers: list[str] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    geometry_crs: str | None = None
    column_zone: str | None = None
    rows: int = 0

    def __post_init__(self) -> None:
        self._ids = {role: Codes(_to_id) for role in names.IDS}
        self._tracks = Codes(int)
        self._tallies: dict[str, tuple[int, int, str]] = {}

    def batches(self, tables: Sequence[Table]) -> Iterator[Batch]:
        plans = [plan_for(table, self.wishes) for table in tables]
        for plan in plans:
            self._adopt(plan)
        self.columns = plans[0].table.columns
        kept = [key.removeprefix(NUMBER) for plan in plans for key in plan.wanted if key.startswith(NUMBER)]
        self.numbers = list(dict.fromkeys([*self.wishes.optional_numbers, *kept]))
        if left_out := numbers_left_out(plans[0]):
            self.notes.say(f"Left out the numeric columns {names.listing(left_out)}; to use one, pass --numbers NAME")
        self._settle_times(plans)
        for plan in plans:
            for columns in batches_of(plan):
                rows = len(next(iter(columns.values())))
                yield self._convert(columns, self.rows + np.arange(rows), plan.chosen)
                self.rows += rows
                if self.rows % _PROGRESS_ROWS < rows < self.rows:
                    logger.info("Read %s rows so far", f"{self.rows:,}")
        if not self.rows:
            raise InputError(f"{tables[0].name} has no data rows")
        for name, (known, bad, example) in self._tallies.items():
            if bad and (bad == known or bad > max(2, known / 10)):
                raise InputError(f"{bad:,} of {known:,} values in column {name!r} cannot be read, such as {example}")
        self._note_lookalikes()

    def track_ids(self) -> tuple[np.ndarray, np.ndarray]:
        """The trajectory id and the user id of each track code, from code 1 on."""
        pairs = self._tracks.values()[1:].astype(np.int64)
        return self._ids["trajectory_id"].values()[pairs >> 32], self._ids["user_id"].values()[pairs & 0xFFFFFFFF]

    def _note_lookalikes(self) -> None:
        for name in sorted(self.labels.keys() - {"venue_id"}):  # ids may well differ in case alone
            seen: dict[str, str] = {}
            for value in self.labels[name].values()[1:]:
                first = seen.setdefault(unicodedata.normalize("NFKC", value).casefold().rstrip("."), value)
                if first != value:
                    self.notes.say(f"Kept values of {name} apart that look alike, such as {first!r} and {value!r}")
                    break

    def _adopt(self, plan: Plan) -> None:
        crs = plan.table.crs if "geometry" in plan.chosen else None
        in_degrees = {not {"lat", "polyline"}.isdisjoint(roles) for roles in (plan.chosen, self.chosen)}
        if self.chosen and (len(in_degrees) > 1 or crs != self.geometry_crs):
            raise InputError(
                f"{plan.table.name} gives positions in another form than the files before it; read it apart"
            )
        self.geometry_crs, self.chosen = crs, plan.chosen | self.chosen
        self.notes.say("Columns: " + ", ".join(f"{role}={name!r}" for role, name in plan.chosen.items()))
        if plan.implied_ids:
            self.notes.say(f"Took {' and '.join(plan.implied_ids)} from the names of the files")
        elif plan.chosen.keys().isdisjoint(names.IDS):
            unused = [name for name in plan.table.columns if name not in plan.wanted.values()]
            if unused:
                self.notes.say(f"No id column; if one of {names.listing(unused)} is, pass --column user_id=NAME")
        if "time" not in plan.chosen:
            self.notes.say("No time column, so points are taken in the order of the rows")

    def _settle_times(self, plans: Sequence[Plan]) -> None:
        name = self.chosen.get("time", "")
        movebank = names.spelling(self.chosen.get("lat", "")) == "locationlat"
        self.naive_is_utc = names.holds_utc(name, movebank) or (self.naive_is_utc and "local" not in name.lower())
        if self.naive_is_utc and name:
            self.notes.say(f"Took times in {name!r} that state no offset to be UTC")
        if self.date_order is None:
            usual = "day-first" if name == names.DANISH_TIME else self.usual_date_order
            self.date_order = times.settle_date_order((text for plan in plans for text in unsettled_dates(plan)), usual)
            if self.date_order:
                self.notes.say(f"Read dates as {self.date_order}")

    def _convert(self, columns: dict[str, pa.Array], row: np.ndarray, chosen: dict[str, str]) -> Batch:
        one_time_a_row = "time" in columns and not holds_lists(columns["time"])
        columns, lengths = spread(columns, self.rows)
        if lengths is not None:
            slots = np.maximum(lengths, 1)
            row = row.repeat(slots)
            if "trajectory_id" not in columns:
                columns["trajectory_id"] = pa.array(row)
        if nested := [key for key, column in columns.items() if pa.types.is_nested(column.type)]:
            raise InputError(
                f"{nested[0].removeprefix(LABEL)} holds nested values; give one plain value for each point"
            )
        batch = {"row": row, "track": self._track_codes(columns, len(row))}
        if lengths is not None:
            batch["placeholder"] = (lengths == 0).repeat(slots)
        for key, column in columns.items():
            if key.startswith(LABEL):
                codes = self.labels.setdefault(key.removeprefix(LABEL), Codes(to_category))
                batch[key] = codes.encode(column)
            elif key.startswith(NUMBER):
                batch[key] = np.nan_to_num(numbers(column), nan=np.nan, posinf=np.nan, neginf=np.nan)
            elif key in ("lon", "lat", "x", "y", "duration_s"):
                values = batch[names.AXES.get(key, key)] = numbers(column)
                self._tally(chosen.get(key, key), column, values, row)
        for role, (axis, negative) in names.HEMISPHERES.items():
            if role in columns and axis in batch:
                is_negative = map_distinct(columns[role], lambda side: str(side).strip().upper()[:1], "U1") == negative
                batch[axis] = np.where(is_negative, -np.abs(batch[axis]), batch[axis])
        if (hidden := hidden_of(columns)) is not None:
            batch["hidden"] = hidden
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
            values = numbers(column[:PEEK_ROWS])
            small = np.isfinite(values).any() and np.nanmedian(values) < times.FIRST_EPOCH_S
            if small and not times.are_compact_dates(numbers(column)):
                dated = "date" in self.chosen["time"].lower()
                self.serial_dates = times.are_serial_dates(numbers(column), dated or None)
                self.notes.say(
                    f"Read times as {'spreadsheet serial dates' if self.serial_dates else 'elapsed seconds'}"
                )
        if "/" in (zone := getattr(column.type, "tz", None) or "") and not zone.startswith("Etc/"):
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
            example += "; save JSON with one object for each point" if example.startswith("'{") else ""
        self._tallies[name] = (known + int(np.count_nonzero(values == values)), bad + len(unreadable), example)

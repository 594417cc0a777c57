"""What to read from a table, decided from its column names and first rows."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_lmtad.errors import InputError
from hf_lmtad.reading import columns as names
from hf_lmtad.reading import times
from hf_lmtad.reading.gis import coordinates_of
from hf_lmtad.reading.lists import first_value, holds_lists, spread
from hf_lmtad.reading.tables import Table, with_joined_time
from hf_lmtad.reading.values import is_text, numbers, plain

LABEL = "label:"  # prefix that tells categorical fields from roles
NUMBER = "number:"
PEEK_ROWS = 2_048
_ID_PEEK_ROWS = 50_000
_MOST_PEEKED, _FEWEST_TIES = 50, 5
_BATCH_ROWS, _LIST_BATCH_ROWS = 250_000, 1_000
_BATCH_BYTES = 32_000_000


@dataclass(frozen=True)
class Wishes:
    given: Mapping[str, str | None]  # the user's choice of columns; an empty one leaves a role out
    stored: Mapping[str, str]  # a model's choice, used where it fits
    required: Sequence[str]  # further categorical columns
    optional: Sequence[str]
    prefer_xy: bool
    numbers: Sequence[str] = ()  # further numeric columns
    optional_numbers: Sequence[str] = ()


@dataclass(frozen=True)
class Plan:
    table: Table
    chosen: dict[str, str]  # role -> column
    wanted: dict[str, str]  # field -> column
    implied_ids: dict[str, str]
    batch_rows: int


def field_of(role: str) -> str:
    if role == "altitude":
        return NUMBER + role
    return LABEL + role if role in (*names.LABELS, *names.MOVER_LABELS) else role


def numbers_left_out(plan: Plan) -> list[str]:
    others = [name for name in plan.table.columns if name not in plan.wanted.values()][:_MOST_PEEKED]
    if not others or not (head := next(plan.table.batches(others, 100), None)):
        return []
    flat = {name: numbers(plain(head[name])) for name in others if not pa.types.is_nested(head[name].type)}
    return [name for name, values in flat.items() if np.isfinite(values).any() and not np.isinf(values).any()]


def plan_for(table: Table, wishes: Wishes) -> Plan:
    if not table.columns:
        raise InputError(f"{table.name} has no data rows")
    chosen = names.choose_columns(table.columns, wishes.given, wishes.stored, wishes.prefer_xy)
    if "time" not in chosen and "time" not in wishes.given:
        table = with_joined_time(table)
        chosen = names.choose_columns(table.columns, wishes.given, wishes.stored, wishes.prefer_xy)
    if not names.has_position(chosen) and chosen.keys().isdisjoint(names.VISIT_LABELS):
        raise InputError(
            f"{table.name} has no position or place column among {names.listing(table.columns)};"
            " name them with --column lat=NAME --column lon=NAME, or --column place=NAME"
        )
    spare = []
    if chosen.keys().isdisjoint(names.IDS) and wishes.given.keys().isdisjoint(names.IDS):
        spare = [name for name in table.columns if name not in chosen.values() and names.looks_like_id(name)]
    peeked = [chosen[role] for role in ("lat", "x", "polyline", "geometry", "time") if role in chosen] + spare
    listed = False
    if peeked and (head := next(table.batches(list(dict.fromkeys(peeked)), PEEK_ROWS), None)):
        samples = {name: plain(head[name]) for name in peeked}
        if "geometry" in chosen:
            samples[chosen["geometry"]] = coordinates_of(samples[chosen["geometry"]])[0]
        listed = any(map(holds_lists, samples.values()))
        if "date" in chosen and not times.is_clock_only(str(first_value(samples[chosen["time"]]))):
            del chosen["date"]
        if listed:
            if own := names.find("id", spare):
                chosen["trajectory_id"] = own
        elif spare and (repeating := _repeating(next(table.batches(list(samples), _ID_PEEK_ROWS)), spare)):
            chosen["user_id"] = names.only("user_id", repeating)
    if "altitude" in (*wishes.required, *wishes.optional):
        chosen.pop("altitude", None)
    wanted = {field_of(role): name for role, name in chosen.items()}
    for name in (*wishes.numbers, *wishes.optional_numbers):
        match = chosen.get(name) or (names.require if name in wishes.numbers else names.find)(name, table.columns)
        if match and match != chosen.get("altitude"):
            wanted[NUMBER + name] = match
    for name in wishes.required:
        wanted[LABEL + name] = chosen.get(name) or names.require(name, table.columns)
    for name in wishes.optional:
        if match := chosen.get(name) or names.find(name, table.columns):
            wanted[LABEL + name] = match
    unnamed = chosen.keys().isdisjoint(names.IDS)
    if unnamed and not listed and "time" in chosen and wishes.given.keys().isdisjoint(names.IDS):
        _require_one_mover(table, wanted)
    implied = {role: value for role, value in table.ids.items() if unnamed and role not in wishes.given}
    return Plan(table, chosen, wanted, implied, _LIST_BATCH_ROWS if listed else _BATCH_ROWS)


def batches_of(plan: Plan) -> Iterator[dict[str, pa.Array]]:
    """Field -> values, for a bounded amount of data at a time however long its lists are."""
    for batch in _one_ahead(plan.table.batches(list(dict.fromkeys(plan.wanted.values())), plan.batch_rows)):
        step = max(1, len(batch) * _BATCH_BYTES // (batch.nbytes + 1))
        for part in (batch.slice(start, step) for start in range(0, len(batch), step)):
            implied = {role: pa.repeat(value, len(part)) for role, value in plan.implied_ids.items()}
            yield {key: plain(part[name]) for key, name in plan.wanted.items()} | implied


def _one_ahead(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Parsing a file takes as long as converting its values, so the two run side by side."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield batch


def _repeating(head: pa.RecordBatch, candidates: list[str]) -> list[str]:
    """The columns in which different points share a value. The others only number the rows."""
    if any(pa.types.is_nested(column.type) for column in head.schema):
        return []
    rows = pa.table({name: plain(head[name]) for name in head.column_names})
    rows = rows.group_by(rows.column_names, use_threads=False).aggregate([])
    return [name for name in candidates if pc.count_distinct(rows[name]).as_py() < 0.9 * pc.count(rows[name]).as_py()]


def _require_one_mover(table: Table, wanted: dict[str, str]) -> None:
    """With no id, rows that share a time and differ in a column of a few recurring names may be several movers."""
    clock = [wanted[role] for role in ("date", "time") if role in wanted]
    others = [name for name in table.columns if name not in wanted.values()][:_MOST_PEEKED]
    if not others or not (head := next(table.batches([*clock, *others], _ID_PEEK_ROWS), None)):
        return
    rows = pa.table({name: plain(head[name]) for name in head.column_names})

    def distinct(keys: list[str]) -> int:
        return len(rows.group_by(keys, use_threads=False).aggregate([]))

    moments = distinct(clock)
    for name in others if len(rows) - moments >= _FEWEST_TIES else ():
        column = rows[name].combine_chunks()
        is_names = is_text(column) and np.isinf(numbers(column)).mean() > 0.9 and distinct([name]) < len(rows) / 4
        if is_names and distinct([*clock, name]) - moments > 0.9 * (len(rows) - moments):
            raise InputError(
                f"rows that share a time differ in {name!r}. If it says who moves, pass --column user_id={name};"
                " if all rows are one mover's, pass --column user_id="
            )


def unsettled_dates(plan: Plan) -> Iterator[str]:
    """The distinct dates of a column that is written with the year last."""
    if not (name := plan.chosen.get("date") or plan.chosen.get("time")):
        return
    for batch in plan.table.batches([name], min(plan.batch_rows, PEEK_ROWS * 16)):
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

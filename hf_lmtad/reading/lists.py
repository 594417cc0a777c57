"""Rows that each hold a whole trajectory, as lists, a POLYLINE or a line geometry -> one value for each point."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_lmtad.errors import InputError
from hf_lmtad.reading.columns import CLOCK_PARTS, DATE_PARTS
from hf_lmtad.reading.coordinates import coordinates_of
from hf_lmtad.reading.limits import require_track_size
from hf_lmtad.reading.values import is_text, plain, to_text

POLYLINE_STEP_S = 15
_TIME_ROLES = ("time", "date", *DATE_PARTS, *CLOCK_PARTS)
_NESTED = "{} holds lists of lists; give one value for each point"


def first_value(column: pa.Array) -> object:
    known = column.drop_null() if column.null_count else column
    return known[0].as_py() if len(known) else None


def _is_list(column: pa.Array) -> bool:
    return isinstance(column, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray)


def holds_lists(column: pa.Array) -> bool:
    """Text counts if it is written as a list, as in JSON or in a CSV file saved from lists."""
    value = first_value(column) if is_text(column) else None
    return _is_list(column) or (isinstance(value, str) and value.lstrip().startswith("["))


def _flattened(column: pa.Array, name: str, first_row: int) -> tuple[pa.Array, np.ndarray]:
    """Every value, and how many each row has."""
    if not _is_list(column):
        column = pc.utf8_trim_whitespace(column.cast(pa.large_string()))
        cut_off = pc.and_(pc.starts_with(column, "["), pc.invert(pc.ends_with(column, "]")))
        if (row := pc.index(cut_off, True).as_py()) >= 0:
            raise InputError(f"the list in {name}, data row {first_row + row + 1}, is cut off; export the data again")
        if name != "polyline" and pc.any(pc.match_substring_regex(column, r"^\[\s*\[")).as_py():
            raise InputError(_NESTED.format(name))
        if pc.any(pc.starts_with(column, '["')).as_py():  # quoted text may hold commas
            return _flattened(_from_json(column, name), name, first_row)
        inner = pc.ascii_trim(column, "[] ")
        column = pc.split_pattern(pc.if_else(pc.is_in(inner, pa.array(["", "NA"])), None, inner), ",")
        values = pc.ascii_trim(column.flatten(), "[] \"'\r\n\t")
        values = pc.if_else(pc.equal(values, "null"), None, values)
        return values, pc.list_value_length(column).fill_null(0).to_numpy()
    values, lengths = plain(column.flatten()), pc.list_value_length(column).fill_null(0).to_numpy()
    if name == "polyline" and _is_list(values):
        values, lengths = values.flatten(), lengths * 2
    if pa.types.is_nested(values.type):
        raise InputError(_NESTED.format(name))
    return values, lengths


def _from_json(column: pa.Array, name: str) -> pa.Array:
    try:
        lists = [[to_text(value) for value in json.loads(text or "[]")] for text in column.to_pylist()]
    except ValueError, TypeError, RecursionError:
        raise InputError(f"{name} holds lists that are not valid JSON; give one point to a row") from None
    return pa.array(lists, pa.large_list(pa.large_string()))


def spread(columns: dict[str, pa.Array], first_row: int) -> tuple[dict[str, pa.Array], np.ndarray | None]:
    """Columns with a value for each point, and each row's number of points if rows hold lists.

    A row of no points gets one of nulls, so that its trajectory is still seen.
    """
    columns = dict(columns)
    if "geometry" in columns:
        columns["x"], columns["y"] = coordinates_of(columns.pop("geometry"))
    is_polyline = "polyline" in columns
    if not (is_polyline or any(map(_is_list, columns.values())) or _lists_as_text(columns)):
        return columns, None
    flat = _of_polyline(columns.pop("polyline"), first_row) if is_polyline else {}
    flat |= {role: _flattened(column, role, first_row) for role, column in columns.items() if holds_lists(column)}
    leader, (_, lengths) = next(iter(flat.items()))
    for role, (_, other) in flat.items():
        if (unequal := np.flatnonzero(other != lengths)).size:
            raise InputError(f"the lists {leader} and {role} differ in length at data row {first_row + unequal[0] + 1}")
    require_track_size(lengths.max(initial=0))
    slots = np.maximum(lengths, 1)
    real = (lengths > 0).repeat(slots)
    points = pa.array(real.cumsum() - 1, mask=~real)
    repeated = _repeated({role: column for role, column in columns.items() if role not in flat}, slots)
    if flat.keys().isdisjoint(("time", "date", "year")):  # a row's one time is that of its start
        if is_polyline:
            repeated["elapsed_s"] = POLYLINE_STEP_S * (np.arange(len(real)) - (slots.cumsum() - slots).repeat(slots))
        else:
            repeated = {role: column for role, column in repeated.items() if role not in _TIME_ROLES}
    return repeated | {role: values.take(points) for role, (values, _) in flat.items()}, lengths


def _lists_as_text(columns: dict[str, pa.Array]) -> bool:
    """A place's name may begin with a bracket too, so only positions and times are asked."""
    return any(holds_lists(columns[role]) for role in ("lat", "x", "time") if role in columns)


def _of_polyline(column: pa.Array, first_row: int) -> dict[str, tuple[pa.Array, np.ndarray]]:
    values, lengths = _flattened(column, "polyline", first_row)
    if (odd := np.flatnonzero(lengths % 2)).size or len(values) != lengths.sum():
        raise InputError(f"POLYLINE must list [lon, lat] pairs; see data row {first_row + odd[:1].sum() + 1}")
    return {"lon": (values[0::2], lengths // 2), "lat": (values[1::2], lengths // 2)}


def _repeated(columns: dict[str, pa.Array], times: np.ndarray) -> dict[str, pa.Array]:
    rows = np.arange(len(times)).repeat(times)
    return {role: column.take(rows) for role, column in columns.items()}

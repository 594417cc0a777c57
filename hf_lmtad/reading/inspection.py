"""What a table's first rows say about its columns. Where they show that a guess may be wrong, the user is asked."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_lmtad.errors import InputError
from hf_lmtad.reading import columns
from hf_lmtad.reading.columns import IDS, VISIT_LABELS, has_position, has_time, listing, option
from hf_lmtad.reading.coordinates import coordinates_of, pairs
from hf_lmtad.reading.lists import holds_lists
from hf_lmtad.reading.spellings import spelling
from hf_lmtad.reading.tables import Table
from hf_lmtad.reading.times import DATE_ORDERS, DAY_S, FIRST_EPOCH_S, Notation, clock_of, parse_times
from hf_lmtad.reading.values import is_placeholder, is_text, numbers, to_number

_MOST_COLUMNS, _FEW_ROWS = 60, 50
_YEAR_1990_S, _YEAR_2060_S = 6.3e8, 2.8e9


def choose_roles(
    table: Table, given: Mapping[str, str | None], stored: Mapping[str, str], projected: bool, wants_visits: bool
) -> tuple[dict[str, str], bool]:
    """Role -> column, and whether each row holds a whole trajectory."""
    preferred = {"x"} if projected else set()
    if table.geometry:
        stored = {**stored, "geometry": table.geometry}
        # A line's `lat` and `lon` are those of its start or its middle.
        is_lines = holds_lists(coordinates_of(table.head(table.geometry)[:_FEW_ROWS])[0])
        preferred |= {"geometry"} if is_lines else set()
    roles = columns.choose_columns(table.columns, given, stored, preferred, lambda role, name: _fits(role, name, table))
    if not has_position(roles) and roles.keys().isdisjoint(VISIT_LABELS):
        raise InputError(_no_position(table))
    if has_position(roles) and not wants_visits:
        for role in ("activity", "place"):  # a collar's activity is a sensor's reading, and nowhere that was visited
            guessed = role in roles and role not in given and role not in stored and spelling(roles[role]) != "place"
            if guessed and "venue_id" not in roles and is_numeric(table.head(roles[role])):
                del roles[role]
    heads = {role: table.head(roles[role]) for role in ("lat", "x", "polyline", "time", "place") if role in roles}
    if "geometry" in roles:
        heads["x"] = coordinates_of(table.head(roles["geometry"])[:2000])[0]
    listed = any(holds_lists(head) and (role != "place" or not is_text(head)) for role, head in heads.items())
    if "user_id" not in roles and not has_id(table, roles) and given.keys().isdisjoint(IDS):
        roles |= _spare_id(table, roles, listed)
    # A column that is blank at first is better than none, as it may be filled further on.
    for role in ("user_id",) if has_time(roles) else ("user_id", "time"):
        if (
            role not in roles
            and role not in given
            and (name := columns.best_named(role, table.columns, roles.values()))
        ):
            roles[role] = name
    return (roles if listed else _with_checked_time(table, roles, given)), listed


def _few(column: pa.Array) -> list[object]:
    return column.drop_null()[:_FEW_ROWS].to_pylist()


def is_numeric(column: pa.Array) -> bool:
    values = np.array([to_number(value) for value in _few(column)])
    return bool(np.isfinite(values).any() and np.isinf(values).mean() < 0.1)


def _fits(role: str, name: str, table: Table) -> bool:
    if role in ("lat_lon", "lon_lat"):
        return bool(np.isfinite(pairs(_few(table.head(name)))[0]).any())
    if role not in (*IDS, "time") or pa.types.is_nested((head := table.head(name)).type):
        return True
    if role == "time" and "fix" in spelling(name) and is_numeric(head):  # how long the receiver took to get it
        return bool(np.nanmax(numbers(_few(head))) >= FIRST_EPOCH_S)
    # Trip ids that are simply absent may yet come, and do no harm if they do not.
    return not is_blank(head) or (role == "trajectory_id" and head.null_count == len(head))


def is_blank(head: pa.Array) -> bool:
    if pa.types.is_nested(head.type) or not all(map(is_placeholder, head[:1].to_pylist())):
        return False
    return all(map(is_placeholder, pc.unique(head).to_pylist()))


def has_id(table: Table, roles: Mapping[str, str]) -> bool:
    return any(role in roles and not is_blank(table.head(roles[role])) for role in IDS)


def _no_position(table: Table) -> str:
    if sum(np.isfinite(to_number(name)) for name in table.columns) >= 2 or len(table.columns[0].split()) > 3:
        return (
            f"{table.name} seems to have no header, as it begins {listing(table.columns)};"
            " name its columns in their order, as in --names user_id,time,lat,lon"
        )
    return (
        f"{table.name} has no position or place column among {listing(table.columns)};"
        " name them with --column lat=NAME --column lon=NAME, or --column place=NAME"
    )


def unused_columns(table: Table, used: Collection[str], among: Sequence[str] | None = None) -> list[str]:
    names = [name for name in (table.columns if among is None else among) if name not in used][:_MOST_COLUMNS]
    return [name for name in names if not pa.types.is_nested(table.head(name).type)]


def numeric_columns(table: Table, used: Collection[str]) -> list[str]:
    return [name for name in unused_columns(table, used) if name.strip() and is_numeric(table.head(name)[:_FEW_ROWS])]


def _spare_id(table: Table, roles: Mapping[str, str], listed: bool) -> dict[str, str]:
    """A column with an id's name is one if different points share its values. The others only number the rows."""
    spare = [name for name in table.columns if name not in roles.values() and columns.looks_like_id(name)]
    if listed:
        own = columns.find("id", spare) or columns.find("objectid", spare)
        return {"trajectory_id": own} if own else {}
    spare = [name for name in spare if not pa.types.is_nested(table.head(name).type) and not is_blank(table.head(name))]
    if not spare:
        return {}
    heads = {name: table.head(name) for name in (*roles.values(), *spare)}
    rows = pa.table({name: head for name, head in heads.items() if not pa.types.is_nested(head.type)})
    rows = rows.group_by(rows.column_names, use_threads=False).aggregate([])
    shared = [name for name in spare if pc.count_distinct(rows[name]).as_py() < 0.9 * pc.count(rows[name]).as_py()]
    return {"user_id": columns.only("user_id", shared)} if shared else {}


def _with_checked_time(table: Table, roles: dict[str, str], given: Mapping[str, str | None]) -> dict[str, str]:
    values = _few(table.head(roles["time"])) if "time" in roles else []
    if sum(clock_of(value) is not None for value in values) > len(values) / 2:
        _require_dated_clocks(table, roles, values)
    elif values:  # a whole time needs no date
        roles = {role: name for role, name in roles.items() if role not in ("date", *columns.DATE_PARTS)}
    if "time" not in given and not _has_sure_time_of_day(table, roles):  # a better column must not go unnoticed
        others, has_days = unused_columns(table, roles.values()), has_time(roles.keys() - {"time"})
        require_no_times([name for name in others if _holds_times(name, table, clocks_only=has_days)])
    return roles


def _require_dated_clocks(table: Table, roles: Mapping[str, str], clocks: list[object]) -> None:
    """Of a time column that seems to hold times of day."""
    is_dated = "date" in roles or "year" in roles
    if is_dated and is_numeric(head := table.head(roles["time"])):
        digits = numbers(head)[np.isfinite(numbers(head))]
        is_no_clock = digits.max() < 2400 or (digits % 100 >= 61).any() or (digits % 10_000 >= 6000).any()
        if digits.max() >= 1 and is_no_clock:  # below 1, they are a spreadsheet's shares of a day
            raise InputError(
                f"times such as {clocks[-1]} beside a date are not written as HHMMSS; write them as HH:MM:SS,"
                " or pass --column date= if they count seconds"
            )
    elif not is_dated and ":" in str(clocks[0]):
        dates = [name for name in unused_columns(table, roles.values()) if _holds_times(name, table)]
        remedy = " or ".join(option("date", name) for name in dates) or "--column date=NAME, or --column time="
        raise InputError(f"{roles['time']!r} holds times of day, which need their dates; pass {remedy}")


def _has_sure_time_of_day(table: Table, roles: Mapping[str, str]) -> bool:
    """And not one that only a loose name vouches for."""
    if "date" in roles and ":" in str(_few(table.head(roles["date"]))):
        return True
    return _fits("time", roles["time"], table) if "time" in roles else "hour" in roles


def _holds_times(name: str, table: Table, clocks_only: bool = False) -> bool:
    return looks_like_times(name, _few(table.head(name)), clocks_only)


def looks_like_times(name: str, values: Sequence[object], clocks_only: bool = False) -> bool:
    """Dates, or epoch times that differ. With `clocks_only`, times of day count, and dates without one do not."""
    values = [value for value in values if not is_placeholder(value)]
    if not values or columns.looks_like_id(name):
        return False
    if clocks_only and all(":" in str(value) and clock_of(value) for value in values):
        return True
    for order in DATE_ORDERS[:2]:
        time_s, _ = parse_times(values, Notation(date_order=order, serial_dates=False))
        if np.mean((time_s > _YEAR_1990_S) & (time_s < _YEAR_2060_S)) > 0.9:
            is_number = np.isfinite(to_number(values[0]))
            varies = len(np.unique(time_s)) > len(values) / 2 and np.ptp(time_s) < 1e8 and len(values) > 1
            return bool((varies or not is_number) and not (clocks_only and not (time_s % DAY_S).any()))
    return False


def require_no_times(candidates: Sequence[str]) -> None:
    if candidates:
        choices = " or ".join(option("time", name) for name in candidates[:5])
        raise InputError(f"{listing(candidates)} may hold the times; pass {choices}, or --column time= to do without")

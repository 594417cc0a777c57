"""Positions as people and programs write them -> x and y."""

import importlib
import math
import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hf_lmtad.errors import InputError
from hf_lmtad.reading.values import UNREADABLE, Column, coded, is_text, to_arrow, to_number, typed

HOLDS_AREAS = "the geometry holds areas; give points or lines"
_POINT, _LINE, _MULTIPOINT, _MULTILINE = 0, 1, 4, 5
_PART = r"(\d+(?:[.,]\d+)?)"
_MARK = "[°º'\"\N{PRIME}\N{DOUBLE PRIME}:\\s]"
_DEGREES = re.compile(rf"([-NSEW]?)\s*{_PART}(?:{_MARK}+{_PART})?(?:{_MARK}+{_PART})?{_MARK}*([NSEW]?)", re.IGNORECASE)
_WKT_POINT = re.compile(r"POINT ?Z? ?\((\S+) ([^\s)]+)[^)]*\)", re.IGNORECASE)


def to_degrees(value: Any) -> float:
    """A number, or text such as 52.5N, W 8.61 and 52°30'15"N."""
    if (number := to_number(value)) != UNREADABLE or not (match := _DEGREES.fullmatch(str(value).strip())):
        return number
    before, whole, minutes, seconds, after = match.groups("0")
    if to_number(minutes) >= 60 or to_number(seconds) > 60:
        return UNREADABLE
    degrees = to_number(whole) + to_number(minutes) / 60 + to_number(seconds) / 3600
    return -degrees if (after or before).upper() in ("-", "S", "W") else degrees


def _to_pair(value: Any) -> tuple[float, float]:
    if not isinstance(value, str) or math.isnan(to_number(value)):
        return (math.nan, math.nan) if math.isnan(to_number(value)) else (UNREADABLE, UNREADABLE)
    if match := _WKT_POINT.fullmatch(value.strip()):
        return to_number(match[2]), to_number(match[1])
    text = value.strip("() ").removeprefix("geo:")
    parts = next((parts for mark in (";", ", ", ",", None) if len(parts := text.split(mark)) == 2), None)
    return (to_degrees(parts[0]), to_degrees(parts[1])) if parts else (UNREADABLE, UNREADABLE)


def pairs(values: Column) -> tuple[np.ndarray, np.ndarray]:
    """The first and second number of text such as "47.2,2.1"."""
    codes, distinct = coded(values, _to_pair)
    first, second = np.array(distinct.tolist(), float).reshape(-1, 2).T
    return first[codes], second[codes]


def gis_extra(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(f"this format needs {module}, from the gis extra: pip install pyogrio shapely") from None


def coordinates_of(values: Column) -> tuple[pa.Array, pa.Array]:
    """x and y of WKB, WKT or GeoArrow geometries: numbers if all are points, else a list for each."""
    if (column := typed(values)) is None:
        column = to_arrow(pd.Series(list(values), dtype=object))
    if pa.types.is_nested(column.type):
        return _of_geoarrow(column)
    shapely = gis_extra("shapely")
    if is_text(column):
        shapes = shapely.from_wkt(column.to_numpy(zero_copy_only=False), on_invalid="ignore")
    else:
        shapes = np.empty(len(column), object)
    if is_text(column) or column.type in (pa.binary(), pa.large_binary(), pa.binary_view()):
        unread = shapely.is_missing(shapes)  # PostGIS exports WKB as hexadecimal text
        shapes[unread] = shapely.from_wkb(column.filter(unread).to_numpy(zero_copy_only=False), on_invalid="ignore")
    kinds = shapely.get_type_id(shapes)
    if not np.isin(kinds, (-1, _POINT, _LINE, _MULTIPOINT, _MULTILINE)).all():
        raise InputError(HOLDS_AREAS)
    if (kinds <= _POINT).all():
        shapes[shapely.is_empty(shapes)] = None
        return pa.array(shapely.get_x(shapes)), pa.array(shapely.get_y(shapes))
    offsets = np.append(0, shapely.get_num_coordinates(shapes).cumsum())
    x, y = shapely.get_coordinates(shapes).T
    return pa.LargeListArray.from_arrays(offsets, x), pa.LargeListArray.from_arrays(offsets, y)


def _of_geoarrow(column: pa.Array) -> tuple[pa.Array, pa.Array]:
    """A point is a struct of x and y, or a list of fixed size. Each further level is a list of the one below."""
    if pa.types.is_struct(column.type) and {"x", "y"} <= set(column.type.names):
        return pc.struct_field(column, "x"), pc.struct_field(column, "y")
    if pa.types.is_fixed_size_list(column.type):
        return pc.list_element(column, 0), pc.list_element(column, 1)
    if not isinstance(column, pa.ListArray | pa.LargeListArray) or not pa.types.is_nested(column.type.value_type):
        raise InputError("cannot read the geometry; give it as WKB, WKT or GeoArrow")
    x, y = _of_geoarrow(column.flatten())
    offsets = np.append(0, pc.list_value_length(column).fill_null(0).to_numpy().cumsum())
    if isinstance(x, pa.LargeListArray):
        offsets, x, y = x.offsets.to_numpy()[offsets], x.values, y.values
    return pa.LargeListArray.from_arrays(offsets, x), pa.LargeListArray.from_arrays(offsets, y)

"""A column of Arrow or pandas, or a list, as numbers or text. NaN is a missing number, UNREADABLE a bad one."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

type Column = Any
_PANDAS = (pd.Series, pd.Index, pd.api.extensions.ExtensionArray)
SEQUENCES: Any = (list, tuple, range, np.ndarray, *_PANDAS, pa.Array, pa.ChunkedArray)
UNREADABLE = math.inf
MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n", "-", "<na>"})
_GROUPING_SPACE = re.compile(r"(?<=\d) (?=\d{3}(?!\d))")


class Coded(NamedTuple):
    """A column of text, with each distinct value converted and held once."""

    codes: np.ndarray
    values: np.ndarray

    def decoded(self) -> np.ndarray:
        return self.values[self.codes]


def is_missing(value: Any) -> bool:
    return value is None or value is pd.NA or value is pd.NaT or (isinstance(value, float) and value != value)


def to_number(value: Any) -> float:
    if isinstance(value, str):
        if value.strip().lower() in MISSING:
            return math.nan
        value = unicodedata.normalize("NFKC", value)
        if "," in value:  # the later of a comma and a point is the decimal mark
            grouping = "." if value.rfind(",") > value.rfind(".") else ","
            value = value.replace(grouping, "").replace(",", ".")
        value = _GROUPING_SPACE.sub("", value.replace("\N{MINUS SIGN}", "-")).rstrip("° ")
    elif is_missing(value):
        return math.nan
    try:
        return float(value)
    except TypeError, ValueError, OverflowError:
        return UNREADABLE


def to_text(value: Any) -> str | None:
    """An id or a name. Whole numbers lose the ".0" that a frame with gaps gives them."""
    if isinstance(value, str):
        value = value.strip()
        return value[:-2] if value.endswith(".0") and value[:-2].isdigit() else value or None
    if is_missing(value):
        return None
    if isinstance(value, float | np.floating) and value.is_integer() and abs(float(value)) < 2**53:
        return str(int(value))
    return str(value)


def to_category(value: Any) -> str | None:
    """Like `to_text`, and the same whichever program wrote the booleans and accents."""
    text = to_text(value)
    if text is None:
        return None
    if text in ("True", "TRUE", "False", "FALSE"):
        return text.lower()
    return unicodedata.normalize("NFC", text)


def is_placeholder(value: Any) -> bool:
    return (to_text(value) or "").lower() in MISSING or value in ("unknown", "Unknown", "UNKNOWN")


def is_text(column: pa.Array) -> bool:
    return column.type in (pa.string(), pa.large_string())


def plain(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """In one piece, and without the encodings that only some of Arrow's functions take."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if isinstance(column, pa.ExtensionArray):
        column = column.storage
    if pa.types.is_dictionary(column.type):
        return plain(column.dictionary).take(column.indices)
    return column.cast(pa.large_string()) if column.type in (pa.string_view(), pa.null()) else column


def to_arrow(values: pd.Series) -> pa.Array:
    if values.dtype.name == "geometry":
        return pa.array(values.to_wkb(), pa.large_binary())
    with suppress(pa.ArrowException, OverflowError):
        column = pa.array(values, from_pandas=True)
        # Arrow would put datetime objects with differing offsets into the zone of the first.
        if values.dtype != object or not pa.types.is_timestamp(column.type):
            return plain(column)
    return pa.array([to_text(value) for value in values], pa.large_string())


def typed(values: Column) -> pa.Array | None:
    """The column in Arrow's form; None for Python objects and plain numbers, which are quicker as they are."""
    if isinstance(values, list | tuple | range) or (isinstance(values, np.ndarray) and values.dtype.kind not in "Mm"):
        return None
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return plain(values)
    return None if values.dtype == object else to_arrow(pd.Series(values))


def try_cast(column: pa.Array, kind: pa.DataType) -> pa.Array | None:
    try:
        if len(column) > 1000:
            column[:64].cast(kind)  # a failing cast is slow, so fail on a few
        return column.cast(kind)
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        return None


def objects(values: Iterable[Any]) -> np.ndarray:
    return np.fromiter(values, object)


def coded(values: Column, convert: Callable[[Any], Any]) -> Coded:
    column = typed(values)
    if type(values) is list and len(values) > 1 and type(values[0]) is str:
        with suppress(TypeError, ValueError):  # pandas' NA and arrays cannot be compared
            if values.count(values[0]) == len(values):  # such as a trajectory's id
                return Coded(np.zeros(len(values), int), objects([convert(values[0])]))
    if column is None or pa.types.is_nested(column.type):
        return Coded(np.arange(len(values)), objects(map(convert, values if column is None else column.to_pylist())))
    encoded = pc.dictionary_encode(column, null_encoding="encode")
    return Coded(encoded.indices.to_numpy(), objects(map(convert, encoded.dictionary.to_pylist())))


def mapped(values: Column, convert: Callable[[Any], Any], dtype: Any = float) -> np.ndarray:
    codes, converted = coded(values, convert)
    return converted.astype(dtype)[codes]


def numbers(values: Column, convert: Callable[[Any], float] = to_number) -> np.ndarray:
    """`convert` is for the values that the libraries cannot read."""
    if (column := typed(values)) is None:
        with suppress(TypeError, ValueError, OverflowError):
            if (result := np.array(values, float)).ndim == 1:
                return result
    elif pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    elif is_text(column) and (cast := try_cast(column, pa.float64())) is not None:
        return cast.to_numpy(zero_copy_only=False)
    return mapped(values, convert)

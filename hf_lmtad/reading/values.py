"""Single values and whole columns as numbers or text. NaN stands for a missing number, UNREADABLE for a bad one."""

import math
import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

UNREADABLE = math.inf
MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n", "-", "<na>"})
_GROUPING_SPACE = re.compile(r"(?<=\d) (?=\d{3}(?!\d))")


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


def is_text(column: pa.Array) -> bool:
    return column.type in (pa.string(), pa.large_string())


def plain(column: pa.Array) -> pa.Array:
    """Without the encodings that only some of Arrow's functions take."""
    if isinstance(column, pa.ExtensionArray):
        column = column.storage
    if pa.types.is_dictionary(column.type):
        column = column.cast(pa.dictionary(pa.int32(), _unviewed(column.type.value_type))).dictionary_decode()
    return column.cast(_unviewed(column.type))


def _unviewed(kind: pa.DataType) -> pa.DataType:
    return pa.large_string() if kind in (pa.string_view(), pa.null()) else kind


def try_cast(column: pa.Array, kind: pa.DataType) -> pa.Array | None:
    try:
        column[:64].cast(kind)  # a failing cast is slow, so fail on a few
        return column.cast(kind)
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        return None


def map_distinct(column: pa.Array, convert: Callable[[Any], Any], dtype: Any) -> np.ndarray:
    """`convert` of every value, called once for each distinct one."""
    encoded = pc.dictionary_encode(column, null_encoding="encode")
    return np.array([convert(value) for value in encoded.dictionary.to_pylist()], dtype)[encoded.indices.to_numpy()]


def numbers(column: pa.Array) -> np.ndarray:
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    cast = try_cast(column, pa.float64()) if is_text(column) else None
    return map_distinct(column, to_number, float) if cast is None else cast.to_numpy(zero_copy_only=False)


def objects(values: Iterable[Any]) -> np.ndarray:
    return np.fromiter(values, object)


class Codes:
    """Numbers for the distinct values of a column, the same across batches. None is 0."""

    def __init__(self, convert: Callable[[Any], Hashable]) -> None:
        self._convert = convert
        self._codes: dict[Hashable, int] = {None: 0}

    def encode(self, column: pa.Array) -> np.ndarray:
        codes, convert = self._codes, self._convert
        return map_distinct(column, lambda value: codes.setdefault(convert(value), len(codes)), np.int32)

    def values(self) -> np.ndarray:
        return objects(self._codes)

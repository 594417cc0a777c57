"""Alone, "1,200" may be 1.2 or 1200. The data's other numbers tell which."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow.compute as pc

from hf_lmtad.reading.schema import NUMBER
from hf_lmtad.reading.values import Column, is_text, mapped, numbers, to_number, typed

COMMA, POINT, NO_MARK = ",", ".", ""  # between thousands; with the last two, a comma is a decimal one
POSITION_FIELDS = ("lat", "lon", "x", "y")

_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+") for mark in (COMMA, POINT)}
_NUMBER_WITH_COMMA = r"^\s*[-+]?[\d. ]*,[\d., ]*\d\s*$"  # a remark in a numeric column has no say
_TELLING_POSITIONS = 200


def is_quantity(field: str) -> bool:
    """Whether its numbers can run into thousands."""
    return field in ("x", "y", "duration_s") or field.startswith(NUMBER)


def proven_mark(fields: Mapping[str, Column]) -> str | None:
    """None if these values do not tell. A comma in a position is a decimal one."""
    positions = [text for name in POSITION_FIELDS if name in fields for text in _first_texts(fields[name])]
    in_positions = [text for text in positions if "," in text]
    with_commas = in_positions + _quantities_with_commas(fields)
    if any(text.count(",") > 1 or "." in text.partition(",")[2] for text in with_commas):
        return COMMA
    if not in_positions and all(map(_GROUPED[COMMA].fullmatch, with_commas)):
        return None
    # A stray decimal comma must not turn every 1.200 into 1200.
    return POINT if 2 * len(in_positions) > len(positions) else NO_MARK


def has_commas(fields: Mapping[str, Column]) -> bool:
    return bool(_quantities_with_commas(fields))


def quantities(fields: Mapping[str, Column], decimal_comma: bool | None) -> dict[str, np.ndarray]:
    """`decimal_comma` is what the rest of the data says. With no sign at all, a comma groups thousands."""
    if not (names := list(filter(is_quantity, fields))):
        return {}
    if (mark := proven_mark(fields)) is None:
        mark = NO_MARK if decimal_comma else COMMA
    convert = partial(_to_quantity, mark=mark) if mark else to_number
    read = mapped if mark == POINT else numbers  # the libraries would read "1.200" as 1.2
    return {name: read(fields[name], convert) for name in names}


def _to_quantity(value: Any, mark: str) -> float:
    if isinstance(value, str) and _GROUPED[mark].fullmatch(value.strip()):
        value = value.replace(mark, "")
    return to_number(value)


def _first_texts(column: Column) -> list[str]:
    head = column[:_TELLING_POSITIONS]
    values = head.to_pylist() if hasattr(head, "to_pylist") else head
    return [value.strip() for value in values if isinstance(value, str)]


def _quantities_with_commas(fields: Mapping[str, Column]) -> list[str]:
    """From all of each column, as a parked mover's first values are plain zeros, which tell nothing."""
    texts: list[str] = []
    for values in (values for name, values in fields.items() if is_quantity(name)):
        if (column := typed(values)) is None:
            texts += [value for value in values if isinstance(value, str) and "," in value]
        elif is_text(column):
            texts += pc.unique(column.filter(pc.match_substring(column, ","))).to_pylist()
    return [text.strip() for text in texts if re.match(_NUMBER_WITH_COMMA, text)]

"""Python sequences as numbers, times or text: the same results as for a file's columns, at a lower fixed cost."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from hf_lmtad.reading import times
from hf_lmtad.reading.columns import MARKS
from hf_lmtad.reading.tables import arrow_column
from hf_lmtad.reading.values import map_distinct, numbers, objects, plain, to_category, to_number

SEQUENCES = (
    list,
    tuple,
    np.ndarray,
    pd.Series,
    pd.Index,
    pd.api.extensions.ExtensionArray,
    pa.Array,
    pa.ChunkedArray,
    range,
)
_ARROW_PAYS_FROM = 64


def _as_arrow(values: Any) -> pa.Array | None:
    """None for values that are Python objects or plain numbers."""
    if isinstance(values, list | tuple | range) or (isinstance(values, np.ndarray) and values.dtype.kind != "M"):
        return None
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        if values.dtype == object:
            return None
        values = arrow_column(values if isinstance(values, pd.Series) else pd.Series(values))
    return plain(values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values)


def numbers_of(values: Any) -> np.ndarray:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return numbers(_as_arrow(values))
    try:
        if (result := np.array(values, float)).ndim == 1:
            return result
    except TypeError, ValueError, OverflowError:
        pass
    return np.array([to_number(value) for value in values], float)


def texts_of(values: Any, convert: Callable[[Any], str | None]) -> np.ndarray:
    column = _as_arrow(values)
    return objects(map(convert, values)) if column is None else map_distinct(column, convert, object)


def hidden_of(fields: Mapping[str, Any]) -> np.ndarray | None:
    """The points that Movebank's marks hide. None if there are no such fields."""
    marked = [texts_of(fields[role], to_category) == value for role, value in MARKS.items() if role in fields]
    return np.any(marked, axis=0) if marked else None


def times_of(values: Any, date_order: str | None, serial: bool | None) -> tuple[np.ndarray, np.ndarray]:
    if (column := _as_arrow(values)) is not None:
        return times.of_column(column, date_order, serial)
    kinds = {values.dtype.type} if isinstance(values, np.ndarray) else set(map(type, values))
    if kinds <= {float, int, np.float64, np.int64}:
        return times.of_numbers(numbers_of(values), serial)
    if kinds == {str} and len(values) >= _ARROW_PAYS_FROM:
        return times.of_column(pa.array(values, pa.large_string()), date_order, serial)
    return times.of_values(values, date_order, serial)

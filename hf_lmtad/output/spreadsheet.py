"""CSV in which no cell is a formula."""

import os
from collections.abc import Iterable, Iterator

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hf_lmtad.files import staged
from hf_lmtad.output.json_text import as_json, concatenated, iso_times

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NEGATIVE_NUMBER = r"^-\d+(\.\d+)?$"


def csv_text(tables: Iterable[pa.Table]) -> Iterator[str]:
    for number, table in enumerate(tables):
        names = _as_text(pa.array(table.column_names)).to_pylist()
        cells = pa.table([_cells(column.combine_chunks()) for column in table.columns], names=names)
        sink = pa.BufferOutputStream()
        pyarrow.csv.write_csv(cells, sink, pyarrow.csv.WriteOptions(include_header=number == 0))
        yield sink.getvalue().to_pybytes().decode()


def write_sheet(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """A table that people open by double click. Excel reads text beyond ASCII rightly only after a byte-order mark."""
    text = "".join(csv_text([pa.Table.from_pandas(frame, preserve_index=False)]))
    with staged(path) as draft:
        draft.write_text(text, encoding="ascii" if text.isascii() else "utf-8-sig", newline="")


def without_apostrophes(cells: pd.Series) -> pd.Series:
    """Text as it was before `_as_text`."""
    guarded = cells.str.startswith("'") & cells.str[1:].str.match(_FORMULA)
    return cells.mask(guarded, cells.str[1:])


def _cells(values: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(values.type):
        return _cells(values.dictionary_decode())
    if pa.types.is_nested(values.type):
        return as_json(values)
    if pa.types.is_timestamp(values.type):
        return iso_times(values)
    if pa.types.is_string(values.type) or pa.types.is_large_string(values.type):
        return _as_text(values.cast(pa.string()))
    return values


def _as_text(text: pa.Array) -> pa.Array:
    """A spreadsheet runs a cell that starts like a formula, even a quoted one, unless an apostrophe comes first."""
    runs = pc.and_not(pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _NEGATIVE_NUMBER))
    return pc.if_else(runs, concatenated("'", text), text)

"""Rows that hold no point, and columns that hold too little."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_lmtad.errors import InputError
from hf_lmtad.reading.columns import IDS, VISIT_LABELS
from hf_lmtad.reading.parsing import Batch, Fields
from hf_lmtad.reading.schema import LABEL, Layout
from hf_lmtad.reading.tables import Table
from hf_lmtad.reading.values import Coded, is_text, mapped

NOT_A_POINT = "Dropped rows that hold no point, such as repeated headers and footers"
_SUMMARIES = ("total", "totals", "grand total", "sum", "average")
_SOURCES = {"y": ("lat", "y", "lat_lon", "lon_lat"), "x": ("lon", "x"), "time_s": ("date", "time", "year")}


def header_rows(fields: Mapping[str, pa.Array], table: Table, layout: Layout) -> np.ndarray:
    """Where files were joined end to end."""
    texts = {name: fields[field] for field, name in layout.fields.items() if is_text(fields[field])}
    found = np.zeros(len(next(iter(fields.values()))), bool)
    probes = [name for role in ("lat", "y", "time", "place") if (name := layout.roles.get(role)) in texts]
    if probes and len(texts) > 1:
        rows = np.flatnonzero(pc.is_in(texts[probes[0]], pa.array(table.columns)))
        for i in rows.tolist():
            cells = {name: (column[i].as_py() or "").strip("\ufeff ") for name, column in texts.items()}
            found[i] = sum(cell in table.columns for cell in cells.values()) > 1
            if found[i] and any(cell != name.strip() for name, cell in cells.items()):
                raise InputError(
                    f"{table.name} has a second header with its columns in another order; keep the files apart"
                )
    return found


def _names_a_summary(texts: Mapping[str, Coded]) -> np.ndarray:
    """A spreadsheet's last row may add up the positions too."""
    ids = [texts[role] for role in IDS if role in texts]
    marks = [mapped(own.values, lambda name: str(name).lower() in _SUMMARIES, bool)[own.codes] for own in ids]
    return np.any(marks, axis=0)


def holds_no_point(values: Batch, texts: Mapping[str, Coded]) -> np.ndarray:
    """Rows with neither a position nor a time. Their ids, such as "Total", must not become trajectories."""
    if "time_s" in values:
        junk = ~np.isfinite(values["time_s"])
    else:  # a named trip keeps its row even if it has no position
        junk = np.isinf(values["x"]) if "x" in values else np.zeros(len(values["row"]), bool)
    if "x" in values and junk.any():
        junk &= (~np.isfinite(values["x"]) & ~np.isfinite(values["y"])) | _names_a_summary(texts)
    for name in VISIT_LABELS:
        if junk.any() and (text := texts.get(LABEL + name)):
            junk &= ~text.values.astype(bool)[text.codes]
    return junk


class UnreadableCounts:
    """A few unreadable values are dropped. Many show that a column is not what it was taken for."""

    def __init__(self) -> None:
        self._columns: dict[str, tuple[int, int, str]] = {}  # stated values, unreadable ones, and the first of those

    def add(self, values: Batch, fields: Fields, layout: Layout, row: np.ndarray) -> None:
        for key, possible in _SOURCES.items():
            if key in values and (roles := [role for role in possible if role in fields]):
                name = " and ".join(repr(layout.roles.get(role, role)) for role in roles)
                stated, bad, example = self._columns.get(name, (0, 0, ""))
                unreadable = np.flatnonzero(np.isinf(values[key]))
                if len(unreadable) and not example:
                    text = " ".join(str(fields[role][unreadable[0]]) for role in roles)
                    example = f"{text[:60]!r} at data row {row[unreadable[0]] + 1}"
                stated += len(row) - int(np.isnan(values[key]).sum())
                self._columns[name] = (stated, bad + len(unreadable), example)

    def require_readable(self) -> None:
        for name, (stated, bad, example) in self._columns.items():
            if bad and (bad == stated or bad > max(2, stated / 10)):
                raise InputError(f"{bad:,} of {stated:,} values in column {name} cannot be read, such as {example}")

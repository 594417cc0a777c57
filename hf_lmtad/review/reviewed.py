"""Reads back a findings table with verdicts, as a spreadsheet or a GIS may have saved it."""

import os
import re
from pathlib import Path
from typing import Any

import pandas as pd

from hf_lmtad.errors import InputError
from hf_lmtad.output.spreadsheet import without_apostrophes
from hf_lmtad.reading.sources import open_tables
from hf_lmtad.reading.tables import Table

_NEEDED = ("finding_id", "verdict")
_NUMBERS = ("lat", "lon", "x", "y", "radius_m")
_COLUMNS = (
    *(*_NEEDED, "note", "category", "kind", "user_id", "name", "text", "start_time", "end_time", *_NUMBERS),
    *("trajectory_id", "other_kinds", "place", "repeat_of"),
)
_VERDICTS = {"confirmed": "confirmed", "confirm": "confirmed", "dismissed": "dismissed", "dismiss": "dismissed"}
_VERDICTS |= {"muted": "muted", "": ""}
_LARGEST = {"lat": 90, "lon": 180}
_BATCH_ROWS = 100_000


def read_reviewed(source: Any) -> pd.DataFrame | None:
    """The rows with a verdict or a note, from a table, a file or a list of files. The last word on a finding counts.

    Text that is missing is "", and times stay text.
    """
    if source is None:
        return None
    if isinstance(source, str | os.PathLike):
        source = [source]
    if isinstance(source, list | tuple):
        for path in source:
            if not Path(path).expanduser().exists():  # or a mistyped path would be looked for on the Hub
                raise InputError(f"{path}: no such file of reviewed findings")
    return latest([_judged_rows(table) for table in open_tables(source, _NEEDED)])


def latest(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """A row for each finding. `muted` is nobody's word, so it replaces no verdict."""
    rows = pd.concat(tables, ignore_index=True)
    judged = rows.loc[rows["verdict"].isin(["confirmed", "dismissed"]), "finding_id"]
    rows = rows[(rows["verdict"] != "muted") | ~rows["finding_id"].isin(judged)]
    return rows[~rows["finding_id"].duplicated(keep="last") | (rows["finding_id"] == "")].reset_index(drop=True)


def _judged_rows(table: Table) -> pd.DataFrame:
    names = {name: plain for name in table.columns if (plain := _plain(name)) in _COLUMNS}
    for name in _NEEDED:
        if name not in names.values():
            raise InputError(f"{table.name} has no {name} column; give findings.csv with its verdicts filled in")
    parts = [batch.to_pandas() for batch in table.batches(list(names), _BATCH_ROWS)]
    rows = pd.concat(parts or [pd.DataFrame()], ignore_index=True).rename(columns=names)
    rows = rows.loc[:, ~rows.columns.duplicated()].reindex(columns=_COLUMNS).astype("str").fillna("")
    rows = rows.apply(without_apostrophes)
    typed = rows["verdict"].str.strip().str.lower()
    if len(unknown := rows["verdict"][~typed.isin(_VERDICTS)]):
        raise InputError(
            f"{table.name} has the verdict {unknown.iloc[0][:40]!r}; write confirmed or dismissed, or leave it empty"
        )
    rows = rows.assign(verdict=typed.map(_VERDICTS).astype("str"), finding_id=rows["finding_id"].str.strip())
    rows = rows[(rows["verdict"] != "") | (rows["note"] != "")]
    return rows.assign(**{name: _numbers(rows[name], name, table.name) for name in _NUMBERS})


def _plain(name: str) -> str:
    """A program that reads the file in another encoding leaves the byte-order mark and the quotes in the first name."""
    return re.sub(r"[^a-z_]", "", name.strip().lower().replace(" ", "_"))


def _numbers(cells: pd.Series, name: str, file: str) -> pd.Series:
    values = pd.to_numeric(cells.str.replace(",", "."), errors="coerce").astype(float)
    # A spreadsheet that writes decimal commas reads 40.712 as forty thousand.
    wrong = (values.isna() & (cells.str.strip() != "")) | (values.abs() > _LARGEST.get(name, float("inf")))
    if wrong.any():
        raise InputError(
            f"{file} has {name} {cells[wrong].iloc[0][:40]!r}; open findings.csv with a point as the decimal mark"
        )
    return values

"""movers.csv and events.csv."""

from pathlib import Path

import pandas as pd

from hf_lmtad.output.spreadsheet import write_sheet
from hf_lmtad.review.table import as_cells

MOVERS, EVENTS = "movers.csv", "events.csv"
FILES = frozenset({MOVERS, EVENTS})


def write_fleet_files(movers: pd.DataFrame, events: pd.DataFrame, folder: Path) -> None:
    write_sheet(movers.round({"score": 3, "position_score": 3}), folder / MOVERS)
    write_sheet(as_cells(events), folder / EVENTS)

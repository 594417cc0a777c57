"""Findings files that a later run replaces, without losing what a reviewer typed into them."""

import logging
from pathlib import Path

import pandas as pd

from hf_lmtad.errors import InputError
from hf_lmtad.output.spreadsheet import write_sheet
from hf_lmtad.reading.sources import open_tables
from hf_lmtad.review.reviewed import read_reviewed
from hf_lmtad.review.table import COLUMNS, write_findings

logger = logging.getLogger(__name__)

_FINDINGS, _EARLIER = "findings.csv", "earlier-verdicts.csv"
FILES = frozenset({_FINDINGS, _EARLIER})


def verdicts_in(folder: Path) -> pd.DataFrame | None:
    """What a reviewer has typed into an earlier scan's files."""
    return read_reviewed([folder / name for name in (_EARLIER, _FINDINGS) if (folder / name).exists()] or None)


def write_review_files(findings: pd.DataFrame, draft: Path, replaced: Path) -> None:
    """`draft` is about to take the place of the folder `replaced`, whose verdicts must not be lost with it."""
    write_findings(findings, draft / _FINDINGS)
    if (earlier := verdicts_in(replaced)) is not None and len(earlier):
        write_sheet(earlier, draft / _EARLIER)
        logger.info("The verdicts that were in %s are kept in %s", replaced / _FINDINGS, replaced / _EARLIER)


def is_spare(path: Path, reviewed: pd.DataFrame | None) -> bool:
    """Whether this is a findings file with no column, verdict or note of its own: all came from `reviewed`."""
    try:
        typed = read_reviewed(path)
    except InputError:
        return False
    assert typed is not None
    if any(set(table.columns) - {*COLUMNS, "event_id"} for table in open_tables(path, COLUMNS)):
        return False
    typed = typed[(typed["verdict"] != "muted") | (typed["note"] != "")]
    words = ["finding_id", "verdict", "note"]
    return typed.empty or (reviewed is not None and len(typed.merge(reviewed, on=words)) == len(typed))

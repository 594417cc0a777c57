"""Results -> findings: a row for each odd stretch, with a stable id and the verdict that a reviewer gave it."""

from hf_lmtad.review.reviewed import read_reviewed
from hf_lmtad.review.table import findings_table, write_findings
from hf_lmtad.review.verdicts import SET_ASIDE, with_verdicts

__all__ = ["SET_ASIDE", "findings_table", "read_reviewed", "with_verdicts", "write_findings"]

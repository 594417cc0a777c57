"""Scores -> a page for reviewing findings, or plots for a notebook."""

from hf_lmtad.report.page import Tables, write_page
from hf_lmtad.report.plots import Plots, write_report
from hf_lmtad.report.scored import Scored

__all__ = ["Plots", "Scored", "Tables", "write_page", "write_report"]

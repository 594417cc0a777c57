"""Scores -> plots, for a notebook or in one HTML page."""

from hf_lmtad.report.page import write_page
from hf_lmtad.report.plots import Plots, write_report

__all__ = ["Plots", "write_page", "write_report"]

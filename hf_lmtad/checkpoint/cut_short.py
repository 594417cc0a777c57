"""A model that ran out of time says so wherever it goes: when trained, when loaded, on its card and in a report."""

import logging
from collections.abc import Mapping
from typing import Any

logger = logging.getLogger(__name__)

_FINISHED_SHARE = 0.5  # of the updates; the last half of a run, at a falling rate, only refines


def cut_short_figures(updates: int, wanted_updates: int) -> dict[str, Any]:
    """For the checkpoint's summary."""
    is_short = updates < _FINISHED_SHARE * wanted_updates
    return {"cut_short": {"updates": updates, "wanted_updates": wanted_updates}} if is_short else {}


def cut_short_notes(summary: Mapping[str, Any]) -> list[str]:
    if not (short := summary.get("cut_short")):
        return []
    return [
        f"This model is unfinished: --minutes stopped its training at {short['updates']:,} of"
        f" {short['wanted_updates']:,} updates, so it may miss much. Train again with more time"
    ]


def warn_if_cut_short(summary: Mapping[str, Any]) -> None:
    for note in cut_short_notes(summary):
        logger.warning(note)

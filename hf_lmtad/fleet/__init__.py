"""Across the fleet: which movers are unusual, who met whom, and what happened to many at once."""

from hf_lmtad.fleet.events import with_disruption_ids, with_event_ids
from hf_lmtad.fleet.ranking import movers_table
from hf_lmtad.fleet.surveying import survey

__all__ = ["movers_table", "survey", "with_disruption_ids", "with_event_ids"]

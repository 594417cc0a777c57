"""Invented, seeded movement data with labelled anomalies, for the demo and for tests."""

from hf_lmtad.simulation.city import simulate_city
from hf_lmtad.simulation.town import simulate_town

__all__ = ["simulate_city", "simulate_town"]

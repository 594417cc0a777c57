"""Surprisal -> evidence at each step -> statistics of a trajectory -> one calibrated score, with its reasons."""

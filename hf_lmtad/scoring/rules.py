"""What the scoring rules of routes, routines and the paper have in common."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from hf_lmtad.corpus import Trajectories
from hf_lmtad.model.engine import Predictions
from hf_lmtad.tokenization.steps import Steps


@dataclass(frozen=True)
class Channel:
    """One way of being odd. Its statistic is put on a common scale by how rare it is among held-out trajectories."""

    name: str
    statistic: int | None  # of the evidence at each step; None for one that needs the finished trajectory
    k: int = 1
    least_spread: float = 0.5  # in the statistic's own units, for data in which it hardly varies
    weight: float = 1
    head_start: float = 0  # nats added on the common scale
    reach: float = 100  # this many nats beyond the usual, growth turns logarithmic, which tames a heavy tail
    is_scaled: bool = True  # False for a statistic that is in nats already
    fenced: bool = False  # held-out trajectories far out in this channel are taken for anomalies


class Observed(NamedTuple):
    points: Trajectories
    steps: Steps
    predictions: Predictions
    as_anyone: np.ndarray  # the surprisals with the user hidden; the same ones if the model knows no users


class Finding(NamedTuple):
    first_step: int  # counted within its trajectory
    end_step: int
    kind: str
    text: str


class Rules(Protocol):
    channels: tuple[Channel, ...]  # those that need the finished trajectory come last

    def evidence(self, seen: Observed) -> list[np.ndarray]:
        """For each running channel, a value at each step. It may use that step's point and the one before."""

    def of_whole(self, seen: Observed) -> list[np.ndarray]:
        """For each other channel, a value for each trajectory."""

    def findings(self, seen: Observed, steps: slice, channel: str, evidence: np.ndarray) -> list[Finding]:
        """Where and how one trajectory is odd in this channel, given the channel's evidence at its steps."""

"""One scale for every statistic: oddness, about -log of the share of held-out trajectories that are as high."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

HIGH_SHARE = 0.03  # of held-out trajectories lie above a scale's `high`
HIGH_NATS = float(-np.log(HIGH_SHARE))
_TAIL_START, _TAIL_END = 0.1, 0.02  # the shares between which a tail's slope is measured
_MOST_RAISED_NATS, _MANY_HELD_OUT = 2, 1000


@dataclass(frozen=True)
class Scale:
    """All that turns a statistic into oddness. A checkpoint stores it."""

    high: float = 0
    unit: float = 1  # of the statistic, for each nat
    offset: float = 0  # the oddness at `high`
    knee: float | None = None  # a statistic that has one is taken as log(1 + value / knee)
    reach: float | None = None  # this many nats above `high`, growth turns logarithmic

    def nats_above_high(self, values: np.ndarray) -> np.ndarray:
        return (_bent(values, self.knee) - self.high) / self.unit

    def oddness(self, values: np.ndarray) -> np.ndarray:
        """-inf for NaN."""
        nats = self.nats_above_high(values)
        if self.reach:
            nats = self.reach * np.log1p(np.maximum(nats, 0) / self.reach) + np.minimum(nats, 0)
        return np.fmax(nats + self.offset, -np.inf)

    def rarity(self, values: np.ndarray) -> np.ndarray:
        """The share of held-out trajectories as high, if their tail is exponential."""
        return HIGH_SHARE * np.exp(np.minimum(-self.nats_above_high(values), HIGH_NATS))

    def fit(self, held_out: np.ndarray) -> Scale:
        """A statistic that is in nats already keeps its scale."""
        return self


class Scaling(Protocol):
    def fit(self, held_out: np.ndarray) -> Scale: ...


@dataclass(frozen=True)
class Tail:
    """Scales a statistic by how quickly its held-out values thin out."""

    material: float  # a value below this is too small to matter, however rare
    least_unit: float  # or data in which the statistic hardly varies would make much of little
    most_unit: float  # or a few real anomalies among the held-out would hide the rest
    knee: float | None = None

    def fit(self, held_out: np.ndarray) -> Scale:
        material = float(_bent(np.array(self.material), self.knee))
        values = np.fmax(_bent(held_out, self.knee), material - HIGH_NATS * self.most_unit)  # NaN counts as low
        start, measured, end = np.quantile(values, [1 - _TAIL_START, 1 - HIGH_SHARE, 1 - _TAIL_END]).tolist()
        unit = float(np.clip((end - start) / np.log(_TAIL_START / _TAIL_END), self.least_unit, self.most_unit))
        high = max(start + unit * float(np.log(_TAIL_START / HIGH_SHARE)), material)
        # A tail that is heavier than `most_unit` allows is partly this data's nature, and must not drown the others.
        # Among few trajectories, though, the highest are a handful, which may be the very anomalies.
        raised_nats = _MOST_RAISED_NATS * min(len(values) / _MANY_HELD_OUT, 1)
        high = float(np.clip(measured, high, high + raised_nats * unit))
        return Scale(high, unit, HIGH_NATS, self.knee)


@dataclass(frozen=True)
class Weighted:
    """Scales a statistic by its 80th and 97th percentiles, and then gives it a set weight against the others."""

    least_spread: float = 0.5  # between the two, in the statistic's own units
    offset: float = 0
    reach: float = 100

    def fit(self, held_out: np.ndarray) -> Scale:
        usual_share = 0.2
        usual, high = np.quantile(held_out, [1 - usual_share, 1 - HIGH_SHARE]).tolist()
        spread = max(high - usual, self.least_spread)
        return Scale(usual + spread, spread / float(np.log(usual_share / HIGH_SHARE)), self.offset, None, self.reach)


def _bent(values: np.ndarray, knee: float | None) -> np.ndarray:
    return np.log1p(np.maximum(values, 0) / knee) if knee else values

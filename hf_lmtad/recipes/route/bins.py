"""Ordered tokens. A quantity is judged by the chance of one at least as far out, not by that of its own bin."""

from dataclasses import dataclass

import numpy as np
from numba import njit

NO_BIN = -1
_LEAST_CHANCE = 1e-12


@dataclass(frozen=True)
class Bins:
    """Even near `centre`, and ever wider away from it, so that a few dozen reach any value."""

    centre: float
    unit: float  # within about this of the centre, bins are even
    per_unit: float
    below: int  # bins under the centre's own
    size: int
    is_log: bool = False  # `unit` is then a number of doublings

    def positions(self, values: np.ndarray) -> np.ndarray:
        """Bin k holds the positions from k to k + 1."""
        away = np.log2(np.maximum(values / self.centre, 1e-9)) if self.is_log else values - self.centre
        return np.arcsinh(away / self.unit) * self.per_unit + self.below + 0.5

    def values(self, positions: np.ndarray) -> np.ndarray:
        away = np.sinh((positions - self.below - 0.5) / self.per_unit) * self.unit
        return self.centre * 2**away if self.is_log else self.centre + away

    def codes(self, values: np.ndarray) -> np.ndarray:
        return np.nan_to_num(self.positions(values).clip(0, self.size - 1), nan=NO_BIN).astype(np.int32)


@dataclass(frozen=True)
class Forecast:
    """What the model expects of one quantity at each stride."""

    bins: Bins
    chances: np.ndarray  # (strides, bins)

    def nats_at_least(self, values: np.ndarray) -> np.ndarray:
        return _tail_nats(self.chances, self.bins.positions(values))

    def nats_at_most(self, values: np.ndarray) -> np.ndarray:
        return _tail_nats(self.chances[:, ::-1], self.bins.size - self.bins.positions(values))

    def quantile(self, share: float) -> np.ndarray:
        return self.bins.values(_quantile(self.chances, share))

    def of(self, strides: slice) -> Forecast:
        return Forecast(self.bins, self.chances[strides])


@njit(cache=True, nogil=True)
def _tail_nats(chances: np.ndarray, positions: np.ndarray) -> np.ndarray:
    nats, size = np.full(len(positions), np.nan), chances.shape[1]
    for row, position in enumerate(positions):
        if position == position:
            position = min(max(position, 0.0), size - 0.5)
            own = int(position)
            chance = chances[row, own] * (own + 1 - position)
            for higher in range(own + 1, size):
                chance += chances[row, higher]
            nats[row] = -np.log(chance + _LEAST_CHANCE)
    return nats


@njit(cache=True, nogil=True)
def _quantile(chances: np.ndarray, share: float) -> np.ndarray:
    positions = np.full(len(chances), float(chances.shape[1]))
    for row in range(len(chances)):
        left = share
        for own in range(chances.shape[1]):
            if chances[row, own] > left:
                positions[row] = own + left / chances[row, own]
                break
            left -= chances[row, own]
    return positions

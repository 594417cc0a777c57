"""What attention needs of live trajectories: a slot for each step held, linked to the step before it.

A slot holds each layer's normed input. The key and the value both follow from it, and would take twice the room.
"""

import numpy as np
from numba import njit

from hf_lmtad.model.attention import NO_SLOT

_MOST_EXACT_BYTES = 64 << 20  # beyond this, 16 bits stand for each value, which moves a surprisal by about 0.001


class Cache:
    def __init__(self, layers: int, width: int) -> None:
        self.stores: list[np.ndarray] = [np.empty((0, width), np.float32) for _ in range(layers)]
        self.unit = np.float32(1)  # what 1 in a store stands for
        self._width = width
        self.inputs = np.empty((0, 0), np.int32)  # to feed again when the window slides
        self.previous = np.empty(0, np.int64)
        self._free = np.empty(0, np.int64)
        self._spare = 0

    def __len__(self) -> int:
        return len(self.previous) - self._spare

    def add(self, inputs: np.ndarray) -> np.ndarray:
        """Slots for these steps."""
        count = len(inputs)
        if not len(self.previous):
            self.inputs = np.empty((0, inputs.shape[1]), np.int32)
        if count > self._spare:
            self._grow(max(count, len(self.previous) // 32, 1024))
        self._spare -= count
        slots = self._free[self._spare : self._spare + count].copy()
        self.inputs[slots] = inputs
        return slots

    def keep(self, layer: int, slots: np.ndarray, normed: np.ndarray) -> None:
        self.stores[layer][slots] = normed if self.unit == 1 else np.rint(normed / self.unit)

    def release(self, last_slots: np.ndarray) -> np.ndarray:
        """Free the chains that end in these slots, and return them, each newest first. They last until an `add`."""
        start = self._spare
        self._spare = _walk(last_slots, self.previous, self._free, start)
        return self._free[start : self._spare]

    def chains(self, last_slots: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """The slots of the chains that end in these, each oldest first."""
        slots = np.empty(lengths.sum(), np.int64)
        _walk(last_slots[::-1].copy(), self.previous, slots, 0)
        return slots[::-1]

    def _grow(self, more: int) -> None:
        size = len(self.previous)
        if self.unit == 1 and 4 * (size + more) * self._width * len(self.stores) > _MOST_EXACT_BYTES:
            self.unit = np.float32(self._width**0.5 / np.iinfo(np.int16).max)  # no normed value exceeds that root
            self.stores = [np.rint(store / self.unit).astype(np.int16) for store in self.stores]
        arrays: list[np.ndarray] = [*self.stores, self.inputs, self.previous, self._free]
        for array in arrays:
            array.resize((size + more, *array.shape[1:]), refcheck=False)  # in place: a copy would double the peak
        self._free[self._spare : self._spare + more] = np.arange(size, size + more)[::-1]
        self._spare += more


@njit(cache=True)
def _walk(last_slots: np.ndarray, previous: np.ndarray, out: np.ndarray, at: int) -> int:
    for slot in last_slots:
        while slot != NO_SLOT:
            out[at], slot = slot, previous[slot]
            at += 1
    return at

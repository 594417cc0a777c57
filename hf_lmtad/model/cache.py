"""Keys and values of live trajectories: a slot for each step held, linked to the step before it."""

import numpy as np
from numba import njit

from hf_lmtad.model.attention import NO_SLOT


class Cache:
    def __init__(self, layers: int, width: int) -> None:
        self.stores = [np.empty((0, 2 * width), np.float32) for _ in range(layers)]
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
            self._grow(max(count, len(self.previous) // 4, 1024))
        self._spare -= count
        slots = self._free[self._spare : self._spare + count].copy()
        self.inputs[slots] = inputs
        return slots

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

"""What attention needs of live trajectories: a slot for each step held, linked to the step before it.

A slot holds each layer's normed input. The key and the value both follow from it, and would take twice the room.
Attention spends its time waiting for memory, so a chain takes its slots a page at a time, and a large cache is packed.
"""

import numpy as np
from numba import njit

from hf_lmtad.model.attention import NO_SLOT

_PAGE = 8  # slots
_MOST_EXACT_BYTES = 4 << 20  # beyond this, 16 bits stand for each value, which moves a surprisal by about 0.001


class Cache:
    def __init__(self, layers: int, width: int) -> None:
        self.stores: list[np.ndarray] = [np.empty((0, width), np.float32) for _ in range(layers)]
        self.unit = np.float32(1)  # what 1 in a store stands for
        self._width = width
        self.inputs = np.empty((0, 0), np.int32)  # to feed again when the window slides
        self.previous = np.empty(0, np.int64)
        self._free_pages: list[int] = []  # by their first slots

    def __len__(self) -> int:
        """The slots of the pages in use."""
        return len(self.previous) - _PAGE * len(self._free_pages)

    def add(self, inputs: np.ndarray, last_slots: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Slots for these steps, `lengths` of them after each of `last_slots`. NO_SLOT begins a chain."""
        if not len(self.previous):
            self.inputs = np.empty((0, inputs.shape[1]), np.int32)
        wanted = int(((last_slots + lengths) // _PAGE - last_slots // _PAGE).sum())
        if wanted > len(self._free_pages):
            self._grow(max(wanted * _PAGE, len(self.previous) // (32 * _PAGE) * _PAGE, 1024))
        pages = np.array([self._free_pages.pop() for _ in range(wanted)], np.int64)
        slots = _link(last_slots, lengths, self.previous, pages)
        self.inputs[slots] = inputs
        return slots

    def keep(self, layer: int, slots: np.ndarray, normed: np.ndarray) -> None:
        self.stores[layer][slots] = normed if self.unit == 1 else np.rint(normed / self.unit)

    def release(self, last_slots: np.ndarray, lengths: np.ndarray) -> None:
        """Free the chains that end in these slots."""
        slots = self.chains(last_slots, lengths)
        self._free_pages += slots[slots % _PAGE == 0].tolist()

    def chains(self, last_slots: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """The slots of the chains that end in these, each oldest first."""
        return _walk(last_slots.copy(), lengths.sum(), self.previous)

    def _grow(self, more: int) -> None:
        size = len(self.previous)
        if self.unit == 1 and 4 * (size + more) * self._width * len(self.stores) > _MOST_EXACT_BYTES:
            self.unit = np.float32(self._width**0.5 / np.iinfo(np.int16).max)  # no normed value exceeds that root
            self.stores = [np.rint(store / self.unit).astype(np.int16) for store in self.stores]
        arrays: list[np.ndarray] = [*self.stores, self.inputs, self.previous]
        for array in arrays:
            array.resize((size + more, *array.shape[1:]), refcheck=False)  # in place: a copy would double the peak
        self._free_pages += reversed(range(size, size + more, _PAGE))


@njit(cache=True)
def _link(last_slots: np.ndarray, lengths: np.ndarray, previous: np.ndarray, pages: np.ndarray) -> np.ndarray:
    slots, at, taken = np.empty(lengths.sum(), np.int64), 0, 0
    for chain, last in enumerate(last_slots):
        for _ in range(lengths[chain]):
            slot = last + 1
            if slot % _PAGE == 0:  # after a full page, or after NO_SLOT
                slot, taken = pages[taken], taken + 1
            slots[at], previous[slot] = slot, last
            last, at = slot, at + 1
    return slots


@njit(cache=True)
def _walk(last_slots: np.ndarray, total: int, previous: np.ndarray) -> np.ndarray:
    slots, at = np.empty(total, np.int64), total
    for slot in last_slots[::-1]:
        while slot != NO_SLOT:
            at -= 1
            slots[at], slot = slot, previous[slot]
    return slots

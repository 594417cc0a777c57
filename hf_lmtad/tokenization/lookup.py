"""A hash table from codes to numbers that, unlike a pandas index, is quick for one code and runs without the GIL."""

import numpy as np
from numba import njit

_EMPTY = np.iinfo(np.int64).min


class Lookup:
    def __init__(self, codes: np.ndarray, values: np.ndarray, default: int) -> None:
        size = 4 << max(len(codes), 1).bit_length()
        self._codes = np.full(size, _EMPTY)
        self._values = np.full(size, default, np.int32)
        _fill(self._codes, self._values, codes.astype(np.int64), values.astype(np.int32))

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        return _find(self._codes, self._values, codes)


@njit(cache=True, nogil=True)
def _slot(table: np.ndarray, code: int) -> int:
    mask = len(table) - 1
    slot = ((code ^ (code >> 29)) * 0x2545F4914F6CDD1D >> 32) & mask
    while table[slot] != code and table[slot] != _EMPTY:
        slot = (slot + 1) & mask
    return slot


@njit(cache=True, nogil=True)
def _fill(table: np.ndarray, held: np.ndarray, codes: np.ndarray, values: np.ndarray) -> None:
    for i in range(len(codes)):
        slot = _slot(table, codes[i])
        table[slot], held[slot] = codes[i], values[i]


@njit(cache=True, nogil=True)
def _find(table: np.ndarray, held: np.ndarray, codes: np.ndarray) -> np.ndarray:
    found = np.empty(len(codes), np.int32)
    for i in range(len(codes)):
        found[i] = held[_slot(table, codes[i])]
    return found

"""Attention over many short sequences of different lengths, for which PyTorch has no quick CPU form."""

import numpy as np
from numba import njit

NO_SLOT = -1


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def attend(queries: np.ndarray, store: np.ndarray, slots: np.ndarray, previous: np.ndarray, heads: int) -> np.ndarray:
    """Causal attention without padding.

    Row i of `queries` (queries, keys and values side by side) is the step in `slots[i]`. It attends to that slot of
    `store`, whose rows end in keys and values, and to all that `previous` leads back to. Further rows are padding.
    """
    width = queries.shape[1] // 3
    size = width // heads
    keys_at, values_at = store.shape[1] - 2 * width, store.shape[1] - width
    scale = np.float32(size**-0.5)
    out = np.zeros((len(queries), width), np.float32)
    chain, weights = np.empty(1024, np.int64), np.empty(1024, np.float32)
    for i in range(len(slots)):
        length, slot = 0, slots[i]
        while slot != NO_SLOT:
            chain[length], slot = slot, previous[slot]
            length += 1
        for head in range(heads):
            first = head * size
            query, mixed = queries[i, first : first + size], out[i, first : first + size]
            highest = np.float32(-1e30)
            for j in range(length):
                key = store[chain[j], keys_at + first : keys_at + first + size]
                product = np.float32(0)
                for k in range(size):
                    product += query[k] * key[k]
                weights[j] = product * scale
                highest = max(highest, weights[j])
            total = np.float32(0)
            for j in range(length):
                weights[j] = np.exp(weights[j] - highest)
                total += weights[j]
            for j in range(length):
                value, weight = store[chain[j], values_at + first : values_at + first + size], weights[j] / total
                for k in range(size):
                    mixed[k] += weight * value[k]
    return out

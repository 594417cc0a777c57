"""Attention over many short sequences of different lengths, for which PyTorch has no quick CPU form."""

import numpy as np
from numba import float32, njit, uint64

NO_SLOT = -1
LONGEST_WINDOW = 1024


@njit(inline="always", fastmath=True)
def _exp(x: float) -> float:
    """For x <= 0, to float32's precision. Unlike the C library's, it compiles to vector instructions."""
    t = max(x, float32(-30)) * float32(1 / 128)
    y = t + t * t * (float32(1 / 2) + t * (float32(1 / 6) + t * (float32(1 / 24) + t * float32(1 / 120))))
    for _ in range(5):
        y *= y + float32(2)  # exp(2t) - 1 from exp(t) - 1
    y += float32(1)
    return (y * y) * (y * y)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def attend(
    queries: np.ndarray, store: np.ndarray, slots: np.ndarray, previous: np.ndarray, heads: int, width: int
) -> np.ndarray:
    """Row i of `queries` begins with the query of the step in `slots[i]`; further rows are padding.

    It attends to that row of `store`, and to all that `previous` leads back to. A row ends in a key and a value,
    or is `width` long and serves as both.
    Keys are taken four at a time, as the loops are short; positions are unsigned, which spares a check for each.
    """
    to_value = width if store.shape[1] > width else 0
    size, scale = uint64(width // heads), float32((width // heads) ** -0.5)
    out = np.zeros((len(queries), width), np.float32)
    query, held, mixed = queries.ravel(), store.ravel(), out.ravel()
    keys, weights = np.empty(LONGEST_WINDOW + 4, np.uint64), np.zeros(LONGEST_WINDOW + 8, np.float32)
    for i in range(len(slots)):
        length, slot = 0, slots[i]
        while slot != NO_SLOT:
            keys[length], slot = (slot + 1) * store.shape[1] - width - to_value, previous[slot]
            length += 1
        keys[length] = keys[length + 1] = keys[length + 2] = keys[0]
        for head in range(heads):
            at, highest, total = uint64(head) * size, float32(-1e30), float32(0)
            own = uint64(i * queries.shape[1]) + at
            for j in range(0, length, 4):
                a, b, c, d = keys[j] + at, keys[j + 1] + at, keys[j + 2] + at, keys[j + 3] + at
                wa = wb = wc = wd = float32(0)
                for k in range(size):
                    wa += query[own + k] * held[a + k]
                    wb += query[own + k] * held[b + k]
                    wc += query[own + k] * held[c + k]
                    wd += query[own + k] * held[d + k]
                weights[j], weights[j + 1], weights[j + 2], weights[j + 3] = wa, wb, wc, wd
                highest = max(highest, wa, wb, wc, wd)
            for j in range((length + 7) // 8 * 8):
                weights[j] = _exp(min(weights[j] - highest, float32(0)) * scale) if j < length else float32(0)
                total += weights[j]
            own, at, share = uint64(i * width) + at, at + uint64(to_value), float32(1) / total
            for j in range(0, length, 4):
                a, b, c, d = keys[j] + at, keys[j + 1] + at, keys[j + 2] + at, keys[j + 3] + at
                wa, wb, wc, wd = weights[j], weights[j + 1], weights[j + 2], weights[j + 3]
                for k in range(size):
                    mixed[own + k] += share * (
                        wa * held[a + k] + wb * held[b + k] + wc * held[c + k] + wd * held[d + k]
                    )
    return out

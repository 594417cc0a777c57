"""Running statistics of evidence. A batch runs them from the start; a monitor keeps their state between points."""

import numpy as np
from numba import njit

SUM, MEAN = 0, 1
TOP = 2  # the mean of the k highest
PEAKS = 3  # the same, after each value has taken on part of the one before, so that two in a row count for more
BURST = 4  # the highest sum over any stretch
_ECHO = 0.3
MOST_K = 10


def new_state(trajectories: int, channels: int, rows: int) -> np.ndarray:
    """The first `channels` of the evidence's rows may have any statistic; the others are plain sums."""
    return np.zeros((trajectories, channels * MOST_K + rows - channels))


@njit(cache=True, nogil=True, error_model="numpy")
def run(
    evidence: np.ndarray, offsets: np.ndarray, kinds: np.ndarray, ks: np.ndarray, state: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(rows, steps) evidence -> the channels' statistics after each step, and all of them after each trajectory.

    NaN is no evidence. `state` is brought up to date.
    """
    channels = len(ks)
    running, totals = np.empty((channels, evidence.shape[1])), np.empty((len(offsets) - 1, len(kinds)))
    for i in range(len(offsets) - 1):
        for row in range(channels):
            kind, k, held = kinds[row], ks[row], state[i, row * MOST_K : (row + 1) * MOST_K]
            current = _value(kind, k, held)
            for step in range(offsets[i], offsets[i + 1]):
                value = evidence[row, step]
                if kind == PEAKS:
                    value, held[-1] = value + _ECHO * held[-1], value
                if value == value and (kind not in (TOP, PEAKS) or value > held[0]):
                    _add(kind, k, held, value)
                    current = _value(kind, k, held)
                running[row, step] = current
            totals[i, row] = current
        for row in range(channels, len(kinds)):
            at = channels * MOST_K + row - channels
            for step in range(offsets[i], offsets[i + 1]):
                state[i, at] += evidence[row, step]
            totals[i, row] = state[i, at]
    return running, totals


@njit(inline="always")
def _add(kind: int, k: int, held: np.ndarray, value: float) -> None:
    if kind in (TOP, PEAKS):  # held[:k] ascends, from zeros
        for j in range(k):
            if value > held[j]:
                held[j] = min(value, held[j + 1]) if j + 1 < k else value
    elif kind == BURST:
        held[1] = max(held[1] + value, 0.0)
        held[0] = max(held[0], held[1])
    else:
        held[0] += value
        held[1] += 1


@njit(inline="always")
def _value(kind: int, k: int, held: np.ndarray) -> float:
    if kind not in (TOP, PEAKS):
        return held[0] / max(held[1], 1.0) if kind == MEAN else held[0]
    total = 0.0
    for j in range(k):
        total += held[j]
    return total / k


def strongest_stretch(evidence: np.ndarray) -> tuple[int, int]:
    """The steps whose sum BURST gives, as a half-open range."""
    totals = np.append(0, np.nan_to_num(evidence).cumsum())
    end = int((totals - np.minimum.accumulate(totals)).argmax())
    return end - int(totals[end::-1].argmin()), end

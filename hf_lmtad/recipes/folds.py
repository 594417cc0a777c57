"""Evidence at each step -> one value for a trajectory. A monitor keeps a fold's state between points."""

from typing import NamedTuple

import numpy as np
from numba import njit

SUM, MEAN = 0, 1
HIGHEST = 2
TWO_HIGHEST = 3  # their mean; evidence below zero counts as none
TWO_PEAKS = 4  # the same, after each value has taken on part of the one before, so that two in a row count for more
BURST = 5  # the highest sum over any stretch
_ECHO = 0.3

STATE = np.dtype(
    [("count", float), ("total", float), ("best", float), ("second", float), ("last", float), ("peak", float)]
)


class Folded(NamedTuple):
    """One value for each trajectory; NaN for a mean or a highest of nothing."""

    value: np.ndarray
    peak: np.ndarray  # the highest that it reached on its way


@njit(cache=True, nogil=True, error_model="numpy")
def fold(how: int, evidence: np.ndarray, offsets: np.ndarray, state: np.ndarray, last_is_open: bool) -> Folded:
    """NaN is no evidence. `state` is brought up to date, but for a last step that is open: that one will come again."""
    values, peaks, scratch = np.empty(len(state)), np.empty(len(state)), np.zeros(1, STATE)
    for i in range(len(state)):
        held, settled = state[i], max(offsets[i + 1] - last_is_open, offsets[i])
        for step in range(offsets[i], settled):
            _add(how, held, evidence[step])
        scratch[0] = held
        for step in range(settled, offsets[i + 1]):
            _add(how, scratch[0], evidence[step])
        values[i] = _value(how, scratch[0])
        peaks[i] = scratch[0].peak if scratch[0].count else values[i]
    return Folded(values, peaks)


@njit(inline="always")
def _add(how: int, held: np.record, value: float) -> None:
    if value != value:
        return
    if how == TWO_PEAKS:
        value, held.last = value + _ECHO * held.last, value
    if how == HIGHEST:
        held.best = max(held.best, value) if held.count else value
    elif how in (TWO_HIGHEST, TWO_PEAKS):
        held.second = max(held.second, min(held.best, value))
        held.best = max(held.best, value)
    elif how == BURST:
        held.total = max(held.total + value, 0.0)
        held.best = max(held.best, held.total)
    else:
        held.total += value
    held.count += 1
    held.peak = max(held.peak, _value(how, held)) if held.count > 1 else _value(how, held)


@njit(inline="always")
def _value(how: int, held: np.record) -> float:
    if how in (MEAN, HIGHEST) and not held.count:
        return np.nan
    if how in (SUM, MEAN):
        return held.total / held.count if how == MEAN else held.total
    return held.best if how in (HIGHEST, BURST) else (held.best + held.second) / 2


def value_of(how: int, evidence: np.ndarray) -> float:
    """Of one whole trajectory; -inf for none."""
    value = fold(how, evidence.astype(float), np.array([0, len(evidence)]), np.zeros(1, STATE), False).value[0]
    return float(np.fmax(value, -np.inf))


def strongest_stretch(evidence: np.ndarray) -> tuple[int, int]:
    """The steps whose sum BURST gives, as a half-open range; with no such stretch, the highest step."""
    totals = np.append(0, np.nan_to_num(evidence).cumsum())
    if end := int((totals - np.minimum.accumulate(totals)).argmax()):
        return end - int(totals[end::-1].argmin()), end
    return (top := highest_step(evidence)), top + 1


def highest_step(evidence: np.ndarray) -> int:
    return int(np.where(np.isnan(evidence), -np.inf, evidence).argmax())

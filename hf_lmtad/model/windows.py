"""Long sequences in overlapping windows, fixed from the start so that a prefix's predictions never change."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hf_lmtad.corpus.trajectories import offsets_of, ordinals


class Window(NamedTuple):
    length: int
    shift: int  # from one window's first step to the next one's


class Windows(NamedTuple):
    starts: np.ndarray  # the first step of each
    lengths: np.ndarray
    repeated: np.ndarray  # how many of its first steps an earlier window has scored


def windows_of(offsets: np.ndarray, length: int, shift: int) -> Windows:
    lengths = offsets[1:] - offsets[:-1]
    counts = (lengths > 0) + np.maximum(lengths - length + shift - 1, 0) // shift
    number = ordinals(counts)
    starts = offsets[:-1].repeat(counts) + shift * number
    return Windows(starts, np.minimum(offsets[1:].repeat(counts) - starts, length), (number > 0) * (length - shift))


def runs_of(lengths: np.ndarray, most_rows: int) -> Iterator[slice]:
    """Runs of windows with at most this many rows, or of one window."""
    ends, start = offsets_of(lengths), 0
    while start < len(lengths):
        stop = max(start + 1, int(ends.searchsorted(ends[start] + most_rows, "right")) - 1)
        yield slice(start, stop)
        start = stop


def window_holding(steps: float, most: int) -> int:
    """A power of two."""
    return int(np.clip(2 ** np.ceil(np.log2(max(steps, 1))), 16, most))

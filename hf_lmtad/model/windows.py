"""Long trajectories in overlapping windows, fixed from the start so that a prefix's surprisals never change."""

from typing import NamedTuple

import numpy as np

from hf_lmtad.corpus.trajectories import ordinals


class Windows(NamedTuple):
    starts: np.ndarray  # the first step of each
    lengths: np.ndarray
    repeated: np.ndarray  # how many of its first steps an earlier window has scored


def stride_of(window: int) -> int:
    return window // 2


def windows_of(offsets: np.ndarray, window: int, stride: int) -> Windows:
    lengths = offsets[1:] - offsets[:-1]
    counts = (lengths > 0) + np.maximum(lengths - window + stride - 1, 0) // stride
    number = ordinals(counts)
    starts = offsets[:-1].repeat(counts) + stride * number
    return Windows(starts, np.minimum(offsets[1:].repeat(counts) - starts, window), (number > 0) * (window - stride))

"""Trajectories that were made anomalous on purpose."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hf_lmtad.corpus.trajectories import Trajectories

PER_KIND = 400


class Injected(NamedTuple):
    """Altered copies, under the ids of their originals."""

    trajectories: Trajectories
    changed: np.ndarray  # one a point; all False for an anomaly that has no one place


def choose(eligible: np.ndarray, rng: np.random.Generator, most: int = PER_KIND) -> np.ndarray:
    """Some of the eligible positions, in order."""
    return np.sort(rng.permutation(np.flatnonzero(eligible))[:most])


def sample(trajectories: Trajectories, eligible: np.ndarray, rng: np.random.Generator) -> Trajectories:
    return trajectories.take(choose(eligible, rng))


def refilled(trajectories: Trajectories, chosen: np.ndarray, points: np.ndarray, lengths: np.ndarray) -> Trajectories:
    """The chosen trajectories, made of points that may come from any other."""
    return replace(
        trajectories.with_points(points, lengths),
        trajectory_id=trajectories.trajectory_id[chosen],
        user_id=trajectories.user_id[chosen],
        start_time=trajectories.start_time[chosen],
    )


def holds_for_all(trajectories: Trajectories, is_true: np.ndarray) -> np.ndarray:
    """One flag a point -> one a trajectory."""
    return np.bincount(trajectories.owner, ~is_true, len(trajectories)) == 0

"""One pass of the model over some trajectories. Recipes score through it, and so cannot tell a batch from a feed."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
from numpy.typing import DTypeLike

from hf_lmtad.corpus.trajectories import Trajectories, offsets_of, ranges
from hf_lmtad.model.engine import Engine
from hf_lmtad.model.readouts import Heads, Predictions, Probabilities, Readout, Surprisals
from hf_lmtad.model.windows import Window
from hf_lmtad.tokenization.steps import Steps

POINTS, STRIDES = "points", "strides"  # the readings: ways to lay a trajectory out as a sequence
STRIDE_WINDOW = Window(32, 24)  # a stride depends on little more than its place and the few before it


def window_for(reading: str, positions: int) -> Window:
    """For a model that has this many positions."""
    if reading == STRIDES and positions >= STRIDE_WINDOW.length:
        return STRIDE_WINDOW
    return Window(positions, positions // 2)


class Whole:
    """Trajectories that are read from their first point. The monitor's go on from where it left off."""

    def __init__(self, points: Trajectories, finished: bool = True) -> None:
        self.points, self.finished = points, finished
        self.n_points = points.lengths  # in all, with those that earlier passes read
        self.first_unread = points.offsets[:-1]

    def unread(self, steps: Steps) -> Steps:
        return steps

    def memory(self, name: str, shape: tuple[int, ...] = (), dtype: DTypeLike = float) -> np.ndarray:
        """(trajectories, *shape) as the pass before left it: zeros, for trajectories that are new."""
        return np.zeros((len(self.points), *shape), dtype)


class Pass(Whole):
    """A reading may hold several sequences for each trajectory: all the first ones, then the second ones, and so on."""

    def __init__(self, engine: Engine, heads: Mapping[str, Heads], points: Trajectories, finished: bool) -> None:
        super().__init__(points, finished)
        self.engine, self.heads = engine, heads

    def surprisals(self, inputs: np.ndarray, targets: np.ndarray, offsets: np.ndarray, explain: bool) -> Predictions:
        readout = Surprisals(self.heads[POINTS], targets, explain)
        self._run(POINTS, inputs, offsets, readout)
        return readout.found

    def repeated_surprisals(
        self, inputs: np.ndarray, targets: np.ndarray, offsets: np.ndarray, explain: bool
    ) -> Predictions:
        """`surprisals`, for sequences of which many are alike, as people's days are. Each is run once."""
        steps, seen = np.hstack([inputs, targets]), dict[bytes, int]()
        number = [seen.setdefault(steps[a:b].tobytes(), len(seen)) for a, b in pairwise(offsets.tolist())]
        if len(seen) == len(number):
            return self.surprisals(inputs, targets, offsets, explain)
        firsts, lengths = np.unique(number, return_index=True)[1], np.diff(offsets)
        rows, bounds = ranges(offsets[firsts], lengths[firsts]), offsets_of(lengths[firsts])
        return self.surprisals(inputs[rows], targets[rows], bounds, explain).take(ranges(bounds[number], lengths))

    def probabilities(self, reading: str, inputs: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        readout = Probabilities(self.heads[reading], len(inputs))
        self._run(reading, inputs, offsets, readout)
        return readout.found

    def _run(self, reading: str, inputs: np.ndarray, offsets: np.ndarray, readout: Readout) -> None:
        self.engine.run(inputs, offsets, window_for(reading, self.engine.model.config.n_positions), readout)

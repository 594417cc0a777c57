"""Advances many live trajectories by a point at once, each from its own place in the cache."""

import numpy as np
import torch
from numpy.typing import DTypeLike

from hf_lmtad.corpus import Trajectories
from hf_lmtad.corpus.trajectories import ordinals
from hf_lmtad.model.attention import NO_SLOT
from hf_lmtad.model.engine import Engine
from hf_lmtad.model.passes import Pass, window_for
from hf_lmtad.model.readouts import Readout
from hf_lmtad.recipes.base import Measured
from hf_lmtad.scoring.detector import Detector
from hf_lmtad.tokenization.steps import Steps

_CHAIN = np.dtype([("last_slot", np.int64), ("held", np.int64)])  # a sequence's steps in the cache; none if 0 are held


class Stepper:
    """A live trajectory has a row in each of the recipe's memories, and a chain in a cache for each sequence."""

    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self.memories: dict[str, np.ndarray] = {}
        self.readings = {name: _Reading(detector.engine, name) for name in detector.heads}
        self.size = 0
        self._free_rows: list[int] = []

    def open(self) -> int:
        if not self._free_rows:
            more = max(self.size // 2, 64)
            for name, memory in self.memories.items():
                self.memories[name] = np.concatenate([memory, np.zeros((more, *memory.shape[1:]), memory.dtype)])
            self._free_rows = list(range(self.size + more - 1, self.size - 1, -1))
            self.size += more
        return self._free_rows.pop()

    def close(self, row: int) -> None:
        for name, reading in self.readings.items():
            if name in self.memories:
                reading.release(self.memories[name][row])
        for memory in self.memories.values():
            memory[row] = 0
        self._free_rows.append(row)

    def advance(self, rows: np.ndarray, points: Trajectories, n_points: np.ndarray) -> Measured:
        """Take each trajectory's last point. Those before it are only there to be tokenized with it."""
        turn = _LivePass(self._detector, self, rows, points, n_points)
        measured = self._detector.recipe.measure(turn)
        for name, memory in turn.lent.items():
            self.memories[name][rows] = memory
        return measured


class _LivePass(Pass):
    def __init__(
        self, detector: Detector, stepper: Stepper, rows: np.ndarray, points: Trajectories, n_points: np.ndarray
    ) -> None:
        super().__init__(detector.engine, detector.heads, points, finished=False)
        self.n_points, self.first_unread = n_points, points.offsets[1:] - 1
        self._stepper, self._rows = stepper, rows
        self.lent: dict[str, np.ndarray] = {}

    def unread(self, steps: Steps) -> Steps:
        is_new = (self.n_points == 1)[steps.owner] | (steps.point == self.first_unread[steps.owner])
        return steps.last(np.bincount(steps.owner[is_new], minlength=len(self.points)))

    def memory(self, name: str, shape: tuple[int, ...] = (), dtype: DTypeLike = float) -> np.ndarray:
        if name not in self._stepper.memories:
            self._stepper.memories[name] = np.zeros((self._stepper.size, *shape), dtype)
        self.lent[name] = self._stepper.memories[name][self._rows]
        return self.lent[name]

    repeated_surprisals = Pass.surprisals  # like steps that follow unlike pasts are not alike

    @torch.inference_mode()
    def _run(self, reading: str, inputs: np.ndarray, offsets: np.ndarray, readout: Readout) -> None:
        lengths, count = np.diff(offsets), len(self.points)
        chains = self.memory(reading, (len(lengths) // count,), _CHAIN)
        view, trajectory = np.divmod(np.arange(len(lengths)).repeat(lengths), count)
        turns = ordinals(lengths)
        for turn in range(lengths.max()):
            steps = np.flatnonzero(turns == turn)
            own = trajectory[steps], view[steps]
            hidden, chains[own] = self._stepper.readings[reading].step(chains[own], inputs[steps])
            readout.read(hidden, np.arange(len(steps)), steps)


class _Reading:
    """The cached steps of one reading's sequences."""

    def __init__(self, engine: Engine, name: str) -> None:
        self._engine, self.cache = engine, engine.new_cache()
        self._window = window_for(name, engine.model.config.n_positions)

    def release(self, chains: np.ndarray) -> np.ndarray:
        return self.cache.release(chains["last_slot"][chains["held"] > 0])

    def step(self, chains: np.ndarray, inputs: np.ndarray) -> tuple[torch.Tensor, np.ndarray]:
        """One more step for each chain: its hidden state, and the longer chain."""
        if (full := chains["held"] == self._window.length).any():
            chains[full] = self._slid(chains[full])
        position = chains["held"].copy()
        slots = self.cache.add(inputs)
        self.cache.previous[slots] = np.where(position > 0, chains["last_slot"], NO_SLOT)
        chains["last_slot"], chains["held"] = slots, position + 1
        return self._engine.extend(inputs, position, slots, self.cache), chains

    def _slid(self, chains: np.ndarray) -> np.ndarray:
        """Start the next window, as batch scoring does: its first steps are the last of the full one."""
        kept = self._window.length - self._window.shift
        newest_first = self.release(chains).reshape(len(chains), -1)
        inputs = self.cache.inputs[newest_first[:, kept - 1 :: -1].ravel()]
        slots, position = self.cache.add(inputs), np.tile(np.arange(kept), len(chains))
        self.cache.previous[slots] = np.where(position > 0, np.roll(slots, 1), NO_SLOT)
        chains["last_slot"], chains["held"] = slots[kept - 1 :: kept], kept
        self._engine.extend(inputs, position, slots, self.cache)
        return chains

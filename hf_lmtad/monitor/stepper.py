"""Advances many live trajectories at once, each from its own place in the cache."""

import numpy as np
import torch
from numpy.typing import DTypeLike

from hf_lmtad.corpus import Trajectories
from hf_lmtad.corpus.trajectories import ranges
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

    def copy(self, row: int) -> int:
        """A new row that goes on from where this one is."""
        twin = self.open()
        for name, memory in self.memories.items():
            memory[twin] = self.readings[name].copy(memory[row]) if name in self.readings else memory[row]
        return twin

    def advance(self, rows: np.ndarray, points: Trajectories, known: np.ndarray, n_points: np.ndarray) -> Measured:
        """The first `known` points of each trajectory were read before, and are only there to tokenize the rest."""
        turn = _LivePass(self._detector, self, rows, points, known, n_points)
        measured = self._detector.recipe.measure(turn)
        for name, memory in turn.lent.items():
            self.memories[name][rows] = memory
        return measured


class _LivePass(Pass):
    def __init__(
        self,
        detector: Detector,
        stepper: Stepper,
        rows: np.ndarray,
        points: Trajectories,
        known: np.ndarray,
        n_points: np.ndarray,
    ) -> None:
        super().__init__(detector.engine, detector.heads, points, finished=False)
        self.n_points, self.first_unread = n_points, points.offsets[:-1] + known
        self._stepper, self._rows, self._is_fresh = stepper, rows, known == 0
        self.lent: dict[str, np.ndarray] = {}

    def unread(self, steps: Steps) -> Steps:
        is_new = self._is_fresh[steps.owner] | (steps.point >= self.first_unread[steps.owner])
        return steps.last(np.bincount(steps.owner[is_new], minlength=len(self.points)))

    def memory(self, name: str, shape: tuple[int, ...] = (), dtype: DTypeLike = float) -> np.ndarray:
        if name not in self._stepper.memories:
            self._stepper.memories[name] = np.zeros((self._stepper.size, *shape), dtype)
        self.lent[name] = self._stepper.memories[name][self._rows]
        return self.lent[name]

    repeated_surprisals = Pass.surprisals  # like steps that follow unlike pasts are not alike

    @torch.inference_mode()
    def _run(self, reading: str, inputs: np.ndarray, offsets: np.ndarray, readout: Readout) -> None:
        count, own = len(self.points), self._stepper.readings[reading]
        chains = self.memory(reading, ((len(offsets) - 1) // count,), _CHAIN)
        next_step, left = offsets[:-1].copy(), np.diff(offsets)
        while len(going := np.flatnonzero(left)):
            at = going % count, going // count
            roomy, room = own.with_room(chains[at])
            lengths = np.minimum(left[going], room)
            steps = ranges(next_step[going], lengths)
            hidden, chains[at] = own.extend(roomy, inputs[steps], lengths)
            readout.read(hidden, np.arange(len(steps)), steps)
            next_step[going] += lengths
            left[going] -= lengths


class _Reading:
    """The cached steps of one reading's sequences."""

    def __init__(self, engine: Engine, name: str) -> None:
        self._engine, self.cache = engine, engine.new_cache()
        self._window = window_for(name, engine.model.config.n_positions)

    def release(self, chains: np.ndarray) -> None:
        held = chains[chains["held"] > 0]
        self.cache.release(held["last_slot"], held["held"])

    def copy(self, chains: np.ndarray) -> np.ndarray:
        """Chains of the same steps, in slots of their own."""
        twins, is_held = np.zeros_like(chains), chains["held"] > 0
        if len(held := chains[is_held]):
            inputs = self.cache.inputs[self.cache.chains(held["last_slot"], held["held"])]
            twins[is_held] = self.extend(twins[is_held], inputs, held["held"])[1]
        return twins

    def with_room(self, chains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The chains, none of them full, and how many more steps fit in each."""
        if (full := chains["held"] == self._window.length).any():
            chains[full] = self._slid(chains[full])
        return chains, self._window.length - chains["held"]

    def extend(self, chains: np.ndarray, inputs: np.ndarray, lengths: np.ndarray) -> tuple[torch.Tensor, np.ndarray]:
        """This many more steps for each chain: their hidden states, and the longer chains."""
        slots = self.cache.add(inputs, np.where(chains["held"] > 0, chains["last_slot"], NO_SLOT), lengths)
        position = ranges(chains["held"], lengths)
        chains["last_slot"], chains["held"] = slots[lengths.cumsum() - 1], chains["held"] + lengths
        return self._engine.extend(inputs, position, slots, self.cache), chains

    def _slid(self, chains: np.ndarray) -> np.ndarray:
        """Start the next window, as batch scoring does: its first steps are the last of the full one."""
        kept = self._window.length - self._window.shift
        slots = self.cache.chains(chains["last_slot"], chains["held"]).reshape(len(chains), -1)
        inputs = self.cache.inputs[slots[:, -kept:].ravel()]
        self.release(chains)
        return self.extend(np.zeros_like(chains), inputs, np.full(len(chains), kept))[1]

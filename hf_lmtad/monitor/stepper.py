"""Advances many sequences by a step at once, each from its own place in the cache."""

import numpy as np

from hf_lmtad.corpus import Trajectories
from hf_lmtad.model.attention import NO_SLOT
from hf_lmtad.model.engine import Predictions
from hf_lmtad.model.windows import stride_of
from hf_lmtad.scoring.detector import Detector, Measured
from hf_lmtad.tokenization.steps import Steps


class Stepper:
    """A live trajectory has a row here: its running statistics, and a chain in the cache for each view of it."""

    def __init__(self, detector: Detector) -> None:
        self._detector, self._engine = detector, detector.engine
        fields = 1 if detector.tokenizer.scheme.recipe == "paper" else len(detector.tokenizer.vocabulary.columns)
        self.cache = self._engine.new_cache(fields)
        self._state = detector.new_state(0)
        self._last_slot, self._held = np.empty(0, np.int64), np.empty(0, np.int64)
        self._free_rows: list[int] = []

    def open(self) -> int:
        if not self._free_rows:
            size = len(self._state)
            more, views = max(size // 2, 64), self._detector.views
            self._state = np.concatenate([self._state, self._detector.new_state(more)])
            self._last_slot = np.append(self._last_slot, np.full(more * views, NO_SLOT))
            self._held = np.append(self._held, np.zeros(more * views, np.int64))
            self._free_rows = list(range(size + more - 1, size - 1, -1))
        return self._free_rows.pop()

    def close(self, row: int) -> None:
        chains = slice(row * self._detector.views, (row + 1) * self._detector.views)
        self.cache.release(self._last_slot[chains])
        self._state[row], self._last_slot[chains], self._held[chains] = 0, NO_SLOT, 0
        self._free_rows.append(row)

    def advance(self, rows: np.ndarray, points: Trajectories, steps: Steps) -> Measured:
        """Take each trajectory's new steps."""
        detector = self._detector
        inputs, targets = detector.views_of(steps)
        chains = np.add.outer(np.arange(detector.views), rows[steps.owner] * detector.views).ravel()
        if steps.lengths.max() == 1:
            predictions = self._step(chains, inputs, targets)
        else:
            predictions = self._engine.blank(len(inputs))
            turns = np.tile(np.arange(len(steps.owner)) - steps.offsets[steps.owner], detector.views)
            for turn in range(steps.lengths.max()):
                now = turns == turn
                predictions.surprisal[now] = self._step(chains[now], inputs[now], targets[now]).surprisal
        state = self._state[rows]
        measured = detector.measure(detector.observed(points, steps, predictions), finished=False, state=state)
        self._state[rows] = state
        return measured

    def _step(self, chains: np.ndarray, inputs: np.ndarray, targets: np.ndarray) -> Predictions:
        position = self._held[chains]
        if position.max() == self._engine.window:
            self._slide(chains[position == self._engine.window], targets.shape[1])
            position = self._held[chains]
        slots = self.cache.take(len(chains))
        self.cache.inputs[slots], self.cache.previous[slots] = inputs, self._last_slot[chains]
        self._last_slot[chains], self._held[chains] = slots, position + 1
        return self._engine.extend(inputs, targets, position, slots, self.cache)

    def _slide(self, chains: np.ndarray, heads: int) -> None:
        """Start the next window, as batch scoring does: its first steps are the last of the full one."""
        window, cache = self._engine.window, self.cache
        kept = window - stride_of(window)
        inputs = cache.inputs[cache.release(self._last_slot[chains]).reshape(-1, window)[:, kept - 1 :: -1].ravel()]
        slots, position = cache.take(len(inputs)), np.tile(np.arange(kept), len(chains))
        cache.inputs[slots], cache.previous[slots] = inputs, np.where(position > 0, np.roll(slots, 1), NO_SLOT)
        self._last_slot[chains], self._held[chains] = slots[kept - 1 :: kept], kept
        self._engine.extend(inputs, np.zeros((len(inputs), heads), np.int32), position, slots, cache)

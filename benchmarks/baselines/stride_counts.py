"""The default route recipe with its GPT-2's forecasts of strides replaced by smoothed counts. All else is the same."""

from itertools import accumulate

import numpy as np

from hf_lmtad.corpus import Trajectories
from hf_lmtad.model.passes import STRIDES, Pass
from hf_lmtad.recipes.base import Measured
from hf_lmtad.scoring.detector import Detector
from hf_lmtad.tokenization.vocabulary import MAX_TOKENS, OURS

BORROWED = 10  # strides' worth of weight that a context gives to the wider one before it
_DECAY = 1.5  # nats for each bin beyond those that the data fills, as in the model's own start


class CountedHead:
    """One head's distribution, given ever narrower contexts."""

    def __init__(self, contexts: list[np.ndarray], bins: np.ndarray, size: int) -> None:
        near = np.exp(-_DECAY * np.abs(np.arange(size) - np.arange(size)[:, None]))
        self._widest = near @ (np.bincount(bins, minlength=size) + 1e-9)
        self._tables = []
        for context in contexts:
            keys, row = np.unique(context, return_inverse=True)
            counts = np.bincount(row * size + bins, minlength=(len(keys) + 1) * size).reshape(-1, size)
            self._tables.append((keys, counts.astype(np.float32)))  # its last row, of zeros, is for a new context

    def chances(self, contexts: list[np.ndarray]) -> np.ndarray:
        chances = (self._widest / self._widest.sum()).astype(np.float32)
        for context, (keys, counts) in zip(contexts, self._tables, strict=True):
            row = keys.searchsorted(context)
            own = counts[np.where(np.append(keys, -1)[row] == context, row, -1)]
            chances = (own + BORROWED * chances) / (own.sum(1, keepdims=True) + BORROWED)
        return chances


class CountingDetector(Detector):
    """A stride's context is its length and the same head's last token, and then also its cell, from large to small."""

    def __init__(self, detector: Detector, training: Trajectories) -> None:
        super().__init__(detector.engine.model, detector.tokenizer)
        lessons = [lesson for lesson in self.recipe.lessons(training, None) if lesson.reading == STRIDES]
        inputs = np.concatenate([lesson.inputs for lesson in lessons])
        targets = np.concatenate([lesson.targets for lesson in lessons])
        self._columns = [self._field(token) for token in inputs[0]]
        self._counted = []
        for ids, wanted in zip(self.heads[STRIDES].ids, targets.T, strict=True):
            known = wanted > 0
            self._counted.append(CountedHead(self._contexts(inputs[known], ids), wanted[known] - ids[0], len(ids)))

    def _field(self, token: int) -> str:
        return self.tokenizer.vocabulary.tokens[token].removeprefix(OURS).partition(":")[0].removesuffix("?")

    def _contexts(self, inputs: np.ndarray, head: np.ndarray) -> list[np.ndarray]:
        column = dict(zip(self._columns, inputs.T.astype(np.int64), strict=True))
        wide = [column["length"], column[f"last {self._field(head[0])}"]]
        contexts = list(accumulate(wide, lambda key, ids: key * MAX_TOKENS + ids))
        return contexts + [contexts[-1] * MAX_TOKENS + column[name] for name in reversed(column) if name[:4] == "cell"]

    def chances(self, inputs: np.ndarray) -> np.ndarray:
        heads = zip(self._counted, self.heads[STRIDES].ids, strict=True)
        return np.hstack([counted.chances(self._contexts(inputs, ids)) for counted, ids in heads])

    def measure(self, points: Trajectories, finished: bool = True, explain: bool = False) -> Measured:
        run = Pass(self.engine, self.heads, points, finished)
        run.probabilities = lambda reading, inputs, offsets: self.chances(inputs)  # type: ignore[method-assign]
        return self.recipe.measure(run, explain)

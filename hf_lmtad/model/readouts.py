"""Hidden states -> what the model predicts. A head is one softmax over some of the tokens."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
import torch
from transformers import GPT2LMHeadModel

from hf_lmtad.model.linear import ROW_BLOCK, linear
from hf_lmtad.model.network import columns_of
from hf_lmtad.tokenization.vocabulary import PAD

_MOST_LOGITS = 1 << 24


class Heads:
    def __init__(self, model: GPT2LMHeadModel, ids: Sequence[np.ndarray]) -> None:
        self.ids, self.sizes = ids, [len(own) for own in ids]
        self.columns = columns_of(ids, model.config.vocab_size)
        self.weight = model.lm_head.weight.detach()[torch.from_numpy(np.concatenate(ids))]
        self.weights = self.weight.split(self.sizes)


class Predictions(NamedTuple):
    surprisal: np.ndarray  # (steps, heads) nats; NaN where nothing is predicted
    expected: np.ndarray  # (steps, heads) the likeliest token, if asked for
    confidence: np.ndarray  # its probability

    def take(self, rows: np.ndarray | slice) -> Predictions:
        return Predictions(*(values[rows] for values in self))


class Readout(Protocol):
    def read(self, hidden: torch.Tensor, chosen: np.ndarray, steps: np.ndarray) -> None:
        """Take note of the `chosen` rows of `hidden`, ascending, which belong to these steps."""


class Surprisals:
    """How unlikely each target was."""

    def __init__(self, heads: Heads, targets: np.ndarray, explain: bool) -> None:
        self._heads, self._targets, self._explain = heads, targets, explain
        self.found = Predictions(*(np.zeros(targets.shape, dtype) for dtype in (np.float32, np.int32, np.float32)))

    def read(self, hidden: torch.Tensor, chosen: np.ndarray, steps: np.ndarray) -> None:
        for head, (ids, weight) in enumerate(zip(self._heads.ids, self._heads.weights, strict=True)):
            size = max(ROW_BLOCK, _MOST_LOGITS // len(ids) // ROW_BLOCK * ROW_BLOCK)
            for start in range(0, len(hidden), size):
                logs = torch.log_softmax(linear(hidden[start : start + size], weight, None), 1).cpu().numpy()
                part = slice(*chosen.searchsorted([start, start + size]))
                rows, at = chosen[part] - start, steps[part]
                wanted = self._targets[at, head]
                nats = -logs[rows, self._heads.columns[wanted]]
                self.found.surprisal[at, head] = np.where(wanted == PAD, np.nan, nats)
                if self._explain:
                    best = logs.argmax(1)[rows]
                    self.found.expected[at, head] = ids[best]
                    self.found.confidence[at, head] = np.exp(logs[rows, best])


class Probabilities:
    """Every head's whole distribution, side by side, for tokens whose tails matter."""

    def __init__(self, heads: Heads, steps: int) -> None:
        self._heads = heads
        self.found = np.empty((steps, sum(heads.sizes)), np.float32)

    def read(self, hidden: torch.Tensor, chosen: np.ndarray, steps: np.ndarray) -> None:
        logits = linear(hidden, self._heads.weight, None).split(self._heads.sizes, 1)
        self.found[steps] = torch.cat([own.softmax(1) for own in logits], 1).cpu().numpy()[chosen]

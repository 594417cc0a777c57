"""Hidden states from the forward pass of transformers itself, which suits any GPT-2 on any device."""

from collections.abc import Iterator

import numpy as np
import torch
from transformers import GPT2LMHeadModel

from hf_lmtad.corpus.trajectories import offsets_of
from hf_lmtad.model.cache import Cache
from hf_lmtad.model.network import hidden_states, padded
from hf_lmtad.model.windows import runs_of

_CPU_ROWS, _GPU_ROWS = 4096, 32_768


class StockForward:
    def __init__(self, model: GPT2LMHeadModel) -> None:
        self._model = model
        self._most_rows = _CPU_ROWS if model.device.type == "cpu" else _GPU_ROWS

    def batches(self, lengths: np.ndarray) -> Iterator[np.ndarray]:
        """Sequences of like length go together, as each is padded to the longest."""
        order = np.argsort(lengths, kind="stable")
        return (order[run] for run in runs_of(lengths[order], self._most_rows))

    def whole(self, inputs: np.ndarray, lengths: np.ndarray) -> torch.Tensor:
        batch = torch.from_numpy(padded(inputs, offsets_of(lengths)[:-1], lengths))
        is_step = torch.arange(batch.shape[1]) < torch.from_numpy(lengths)[:, None]
        return hidden_states(self._model, batch.to(self._model.device))[is_step]

    def new_cache(self) -> Cache:
        """It holds only the steps' ids, and so each sequence is run again from the start of its window."""
        return Cache(layers=0, width=0)

    def extend(self, inputs: np.ndarray, position: np.ndarray, slots: np.ndarray, cache: Cache) -> torch.Tensor:
        is_last = ~np.isin(slots, cache.previous[slots])
        last_slots, lengths = slots[is_last], position[is_last] + 1
        found_slots, found = [], []
        for batch in self.batches(lengths):
            held = cache.chains(last_slots[batch], lengths[batch])
            is_wanted = np.isin(held, slots)
            found_slots.append(held[is_wanted])
            found.append(self.whole(cache.inputs[held], lengths[batch])[torch.from_numpy(is_wanted)])
        in_slot_order = np.argsort(np.concatenate(found_slots))
        rank = np.argsort(np.argsort(slots))
        return torch.cat(found)[torch.from_numpy(in_slot_order[rank])]

"""Runs a trained model's modules over steps, for batches and for live trajectories alike."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional
from transformers import GPT2LMHeadModel
from transformers.models.gpt2.modeling_gpt2 import GPT2Block

from hf_lmtad.corpus.trajectories import offsets_of, ordinals
from hf_lmtad.model.attention import NO_SLOT, attend
from hf_lmtad.model.cache import Cache
from hf_lmtad.model.linear import ROW_BLOCK, linear
from hf_lmtad.model.network import hidden_states, padded
from hf_lmtad.model.readouts import Readout
from hf_lmtad.model.windows import Window, windows_of
from hf_lmtad.tokenization.vocabulary import PAD

_CPU_ROWS, _GPU_ROWS = 1024, 32_768  # the first keeps a layer's work within a core's cache


class _Layer(NamedTuple):
    """A module's own weights: views of them, unless they are on a GPU."""

    weight: torch.Tensor
    bias: torch.Tensor

    @classmethod
    def of(cls, module: torch.nn.Module) -> _Layer:
        weight, bias = (parameter.detach().cpu() for parameter in module.parameters())
        return cls(weight.t(), bias)

    def __call__(self, rows: torch.Tensor, relu: bool = False) -> torch.Tensor:
        return linear(rows, self.weight, self.bias, relu)


class _Block:
    def __init__(self, block: GPT2Block) -> None:
        self.norm_1, self.norm_2 = _Layer.of(block.ln_1), _Layer.of(block.ln_2)
        self.to_queries, self.from_heads = _Layer.of(block.attn.c_attn), _Layer.of(block.attn.c_proj)
        self._widen, self._narrow = _Layer.of(block.mlp.c_fc), _Layer.of(block.mlp.c_proj)

    def feed_forward(self, state: torch.Tensor) -> torch.Tensor:
        return self._narrow(self._widen(state, relu=True))


class Engine:
    def __init__(self, model: GPT2LMHeadModel) -> None:
        self.model, gpt = model.eval(), model.transformer
        self._tokens, self._positions = gpt.wte.weight.detach().cpu(), gpt.wpe.weight.detach().cpu()
        self._blocks, self._final = [_Block(block) for block in gpt.h], _Layer.of(gpt.ln_f)
        self._attention_heads, self._epsilon = model.config.n_head, model.config.layer_norm_epsilon
        self._device = model.device

    def new_cache(self) -> Cache:
        return Cache(len(self._blocks), self._tokens.shape[1])

    @torch.inference_mode()
    def run(self, inputs: np.ndarray, offsets: np.ndarray, window: Window, readout: Readout) -> None:
        """Whole sequences of (steps, fields) ids."""
        on_cpu, windows = self._device.type == "cpu", windows_of(offsets, *window)
        for batch in _batches(windows.lengths, _CPU_ROWS if on_cpu else _GPU_ROWS):
            starts, lengths, repeated = (values[batch] for values in windows)
            position = ordinals(lengths)
            steps = starts.repeat(lengths) + position
            if on_cpu:
                slots = np.arange(len(steps))
                previous = np.where(position > 0, slots - 1, NO_SLOT)
                hidden = self._forward(inputs[steps], position, slots, previous, None)
            else:
                hidden = self.forward_padded(inputs, starts, lengths)
            new = np.flatnonzero(position >= repeated.repeat(lengths))
            readout.read(hidden, new, steps[new])

    def forward_padded(self, inputs: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> torch.Tensor:
        batch = torch.from_numpy(padded(inputs, starts, lengths)).to(self._device)
        return hidden_states(self.model, batch)[batch[..., 0] != PAD]

    @torch.inference_mode()
    def extend(self, inputs: np.ndarray, position: np.ndarray, slots: np.ndarray, cache: Cache) -> torch.Tensor:
        """The hidden states of steps that are linked into the cache, where their keys and values are kept."""
        parts = [slice(start, start + _CPU_ROWS) for start in range(0, len(inputs), _CPU_ROWS)]
        hidden = [self._forward(inputs[part], position[part], slots[part], cache.previous, cache) for part in parts]
        return torch.cat(hidden).to(self._device)

    def _forward(
        self, inputs: np.ndarray, position: np.ndarray, slots: np.ndarray, previous: np.ndarray, cache: Cache | None
    ) -> torch.Tensor:
        """GPT-2's blocks over rows from many sequences. Rows of padding may follow them in the result."""
        count, width = len(inputs), self._tokens.shape[1]
        if count > 2 * ROW_BLOCK and (spare := -count % ROW_BLOCK):
            inputs, position = np.concatenate([inputs, inputs[:spare]]), np.concatenate([position, position[:spare]])
        state = functional.embedding_bag(torch.from_numpy(inputs), self._tokens, mode="sum")
        state += self._positions.index_select(0, torch.from_numpy(position))
        for layer, block in enumerate(self._blocks):
            store = queries = block.to_queries(self._norm(state, block.norm_1)).numpy()
            if cache is not None:
                store = cache.stores[layer]
                store[slots] = queries[:count, width:]
            attended = attend(queries, store, slots, previous, self._attention_heads)
            state += block.from_heads(torch.from_numpy(attended))
            state += block.feed_forward(self._norm(state, block.norm_2))
        return self._norm(state, self._final)

    def _norm(self, state: torch.Tensor, layer: _Layer) -> torch.Tensor:
        return torch.layer_norm(state, state.shape[1:], layer.weight, layer.bias, self._epsilon)


def _batches(lengths: np.ndarray, most_rows: int) -> list[slice]:
    """Runs of windows with at most this many rows, or of one window."""
    ends, bounds = offsets_of(lengths), [0]
    while bounds[-1] < len(lengths):
        bounds.append(max(bounds[-1] + 1, int(ends.searchsorted(ends[bounds[-1]] + most_rows, "right")) - 1))
    return [slice(*pair) for pair in pairwise(bounds)]

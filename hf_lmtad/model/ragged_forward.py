"""GPT-2's forward pass for a CPU, over rows from many sequences with no padding. It runs the model's own weights."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional
from transformers import GPT2LMHeadModel
from transformers.models.gpt2.modeling_gpt2 import GPT2Block

from hf_lmtad.corpus.trajectories import ordinals
from hf_lmtad.model.attention import LONGEST_WINDOW, NO_SLOT, attend
from hf_lmtad.model.cache import Cache
from hf_lmtad.model.linear import ROW_BLOCK, linear
from hf_lmtad.model.windows import runs_of

_ROWS = 1024  # which keeps a layer's work within a core's cache


def covers(model: GPT2LMHeadModel) -> bool:
    config = model.config
    return (
        type(model) is GPT2LMHeadModel
        and model.device.type == "cpu"
        and config.activation_function == "relu"
        and config.scale_attn_weights
        and not config.scale_attn_by_inverse_layer_idx
        and config.n_positions <= LONGEST_WINDOW
    )


class _Layer(NamedTuple):
    """Views of a module's own weights."""

    weight: torch.Tensor
    bias: torch.Tensor

    @classmethod
    def of(cls, module: torch.nn.Module) -> _Layer:
        weight, bias = (parameter.detach() for parameter in module.parameters())
        return cls(weight.t(), bias)

    def __call__(self, rows: torch.Tensor, relu: bool = False) -> torch.Tensor:
        return linear(rows, self.weight, self.bias, relu)


class _Block:
    def __init__(self, block: GPT2Block) -> None:
        self.norm_1, self.norm_2 = _Layer.of(block.ln_1), _Layer.of(block.ln_2)
        self.to_queries, self.from_heads = _Layer.of(block.attn.c_attn), _Layer.of(block.attn.c_proj)
        self._widen, self._narrow = _Layer.of(block.mlp.c_fc), _Layer.of(block.mlp.c_proj)
        # The same attention over normed inputs: a query is carried back to them, and their mixture on to a value.
        weight, heads = self.to_queries.weight, block.attn.num_heads
        query, key, value = (weight * self.norm_1.weight).chunk(3)
        query_bias, _, self._value_bias = (weight @ self.norm_1.bias + self.to_queries.bias).chunk(3)
        self._to_query = _Layer(query.contiguous(), query_bias)  # oneDNN is 100 times slower on a slice of columns
        self._keys = key.unflatten(0, (heads, -1)) * heads**0.5  # as `attend` scales for one head of the whole width
        self._values = value.unflatten(0, (heads, -1)).transpose(1, 2)

    def attend_cached(self, normed: torch.Tensor, slots: np.ndarray, cache: Cache, layer: int) -> torch.Tensor:
        """`normed` lacks the norm's own weight and bias."""
        heads, count, unit = len(self._keys), len(slots), float(cache.unit)
        cache.keep(layer, slots, normed[:count].numpy())
        rows = _by_head(self._to_query(normed).mul_(unit), self._keys).numpy().reshape(-1, normed.shape[1])
        mixed = attend(rows, cache.stores[layer], slots.repeat(heads), cache.previous, 1, normed.shape[1])
        values = _by_head(torch.from_numpy(mixed).view(len(normed), -1), self._values)
        return torch.add(self._value_bias, values, alpha=unit)

    def feed_forward(self, state: torch.Tensor) -> torch.Tensor:
        return self._narrow(self._widen(state, relu=True))


def _by_head(rows: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """Each head's share of every row, times that head's own matrix. `weights` is (heads, in, out)."""
    heads, _, width = weights.shape
    out = rows.new_empty(len(rows), heads, width)
    for head, share in enumerate(rows.chunk(heads, 1)):
        torch.mm(share, weights[head], out=out[:, head])
    return out.flatten(1)


class RaggedForward:
    def __init__(self, model: GPT2LMHeadModel) -> None:
        gpt = model.transformer
        self._tokens, self._positions = gpt.wte.weight.detach(), gpt.wpe.weight.detach()
        self._blocks, self._final = [_Block(block) for block in gpt.h], _Layer.of(gpt.ln_f)
        self._attention_heads, self._epsilon = model.config.n_head, model.config.layer_norm_epsilon

    def batches(self, lengths: np.ndarray) -> Iterator[slice]:
        return runs_of(lengths, _ROWS)

    def whole(self, inputs: np.ndarray, lengths: np.ndarray) -> torch.Tensor:
        slots, position = np.arange(len(inputs)), ordinals(lengths)
        return self._forward(inputs, position, slots, np.where(position > 0, slots - 1, NO_SLOT), None)

    def new_cache(self) -> Cache:
        return Cache(len(self._blocks), self._tokens.shape[1])

    def extend(self, inputs: np.ndarray, position: np.ndarray, slots: np.ndarray, cache: Cache) -> torch.Tensor:
        parts = [slice(start, start + _ROWS) for start in range(0, len(inputs), _ROWS)]
        hidden = [self._forward(inputs[part], position[part], slots[part], cache.previous, cache) for part in parts]
        return torch.cat(hidden)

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
            if cache is None:
                queries = block.to_queries(self._norm(state, block.norm_1)).numpy()
                attended = torch.from_numpy(attend(queries, queries, slots, previous, self._attention_heads, width))
            else:
                attended = block.attend_cached(torch.layer_norm(state, [width], eps=self._epsilon), slots, cache, layer)
            state += block.from_heads(attended)
            state += block.feed_forward(self._norm(state, block.norm_2))
        return self._norm(state, self._final)

    def _norm(self, state: torch.Tensor, layer: _Layer) -> torch.Tensor:
        return torch.layer_norm(state, state.shape[1:], layer.weight, layer.bias, self._epsilon)

"""Runs a trained model's modules over steps, for batches and for live trajectories alike."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional
from transformers import GPT2LMHeadModel

from hf_lmtad.corpus.trajectories import offsets_of, ordinals, ranges
from hf_lmtad.model.attention import NO_SLOT, attend
from hf_lmtad.model.cache import Cache
from hf_lmtad.model.network import columns_of, hidden_states, padded
from hf_lmtad.model.windows import stride_of, windows_of
from hf_lmtad.tokenization.vocabulary import PAD, Vocabulary

_CPU_ROWS, _GPU_ROWS = 1024, 32_768  # the first keeps a layer's work within a core's cache
_ROW_BLOCK = 128  # oneDNN compiles a kernel for each shape that it meets
_MOST_LOGITS = 1 << 24
_HAS_ONEDNN = torch.backends.mkldnn.is_available()


class Predictions(NamedTuple):
    surprisal: np.ndarray  # (steps, heads) nats; NaN where nothing is predicted
    expected: np.ndarray  # (steps, heads) the likeliest token, if asked for
    confidence: np.ndarray  # its probability


def _linear(rows: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None, relu: bool = False) -> torch.Tensor:
    """With a weight of shape (out, in). oneDNN fuses the steps, and is twice as quick as MKL on AMD processors."""
    if _HAS_ONEDNN and rows.is_cpu and not len(rows) % _ROW_BLOCK:
        return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "relu" if relu else "none", [], "")
    out = functional.linear(rows, weight, bias)
    return out.relu_() if relu else out


class Engine:
    def __init__(self, model: GPT2LMHeadModel, vocabulary: Vocabulary) -> None:
        self.model, self.window = model.eval(), model.config.n_positions
        self._heads = vocabulary.heads()
        self._columns = columns_of(self._heads, len(vocabulary.tokens))
        gpt = model.transformer
        self._outputs = [gpt.wte.weight.detach()[torch.from_numpy(ids)] for ids in self._heads]
        # Views of the modules' own weights, unless those are on a GPU.
        self._tokens, self._positions = gpt.wte.weight.detach().cpu(), gpt.wpe.weight.detach().cpu()
        self._final = _weights(gpt.ln_f)
        self._blocks = [
            [_weights(part) for part in (b.ln_1, b.attn.c_attn, b.attn.c_proj, b.ln_2, b.mlp.c_fc, b.mlp.c_proj)]
            for b in gpt.h
        ]
        self._attention_heads, self._epsilon = model.config.n_head, model.config.layer_norm_epsilon

    def new_cache(self, fields: int) -> Cache:
        return Cache(len(self._blocks), self._tokens.shape[1], fields)

    def blank(self, steps: int) -> Predictions:
        shape = (steps, len(self._heads))
        return Predictions(np.zeros(shape, np.float32), np.zeros(shape, np.int32), np.zeros(shape, np.float32))

    @torch.inference_mode()
    def predict(self, inputs: np.ndarray, targets: np.ndarray, offsets: np.ndarray, explain: bool) -> Predictions:
        out, on_cpu = self.blank(len(inputs)), self._outputs[0].is_cpu
        windows = windows_of(offsets, self.window, stride_of(self.window))
        for batch in _batches(windows.lengths, _CPU_ROWS if on_cpu else _GPU_ROWS):
            starts, lengths, repeated = (values[batch] for values in windows)
            position = ordinals(lengths)
            rows = starts.repeat(lengths) + position
            if on_cpu:
                slots = np.arange(len(rows))
                hidden = self._forward(inputs[rows], position, slots, np.where(position > 0, slots - 1, NO_SLOT), None)
            else:
                hidden = self.forward_padded(inputs, starts, lengths)
            self._read(hidden, rows, position >= repeated.repeat(lengths), targets, out, explain)
        return out

    def predict_distinct(
        self, inputs: np.ndarray, targets: np.ndarray, offsets: np.ndarray, explain: bool
    ) -> Predictions:
        """`predict`, for sequences of which many are alike, as people's days are. Each is run once."""
        steps, seen = np.hstack([inputs, targets]), dict[bytes, int]()
        number = [seen.setdefault(steps[a:b].tobytes(), len(seen)) for a, b in pairwise(offsets.tolist())]
        if len(seen) == len(number):
            return self.predict(inputs, targets, offsets, explain)
        firsts, lengths = np.unique(number, return_index=True)[1], np.diff(offsets)
        rows, bounds = ranges(offsets[firsts], lengths[firsts]), offsets_of(lengths[firsts])
        once, copies = self.predict(inputs[rows], targets[rows], bounds, explain), ranges(bounds[number], lengths)
        return Predictions(*(values[copies] for values in once))

    def forward_padded(self, inputs: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> torch.Tensor:
        batch = torch.from_numpy(padded(inputs, starts, lengths)).to(self.model.device)
        return hidden_states(self.model, batch)[batch[..., 0] != PAD]

    @torch.inference_mode()
    def extend(
        self, inputs: np.ndarray, targets: np.ndarray, position: np.ndarray, slots: np.ndarray, cache: Cache
    ) -> Predictions:
        """Predict from steps that are linked into the cache, and keep their keys and values there."""
        out = self.blank(len(inputs))
        for start in range(0, len(inputs), _CPU_ROWS):
            rows = np.arange(start, min(start + _CPU_ROWS, len(inputs)))
            hidden = self._forward(inputs[rows], position[rows], slots[rows], cache.previous, cache)
            self._read(hidden.to(self._outputs[0].device), rows, np.ones(len(rows), bool), targets, out, explain=False)
        return out

    def _forward(
        self, inputs: np.ndarray, position: np.ndarray, slots: np.ndarray, previous: np.ndarray, cache: Cache | None
    ) -> torch.Tensor:
        """GPT-2's blocks over rows from many sequences. Rows of padding may follow them in the result."""
        count, width = len(inputs), self._tokens.shape[1]
        if count > 2 * _ROW_BLOCK and (spare := -count % _ROW_BLOCK):
            inputs, position = np.concatenate([inputs, inputs[:spare]]), np.concatenate([position, position[:spare]])
        state = functional.embedding_bag(torch.from_numpy(inputs), self._tokens, mode="sum")
        state += self._positions.index_select(0, torch.from_numpy(position))
        for layer, (norm_1, to_queries, from_heads, norm_2, widen, narrow) in enumerate(self._blocks):
            store = queries = _linear(self._norm(state, norm_1), *to_queries).numpy()
            if cache is not None:
                store = cache.stores[layer]
                store[slots] = queries[:count, width:]
            mixed = attend(queries, store, slots, previous, self._attention_heads)
            state += _linear(torch.from_numpy(mixed), *from_heads)
            state += _linear(_linear(self._norm(state, norm_2), *widen, relu=True), *narrow)
        return self._norm(state, self._final)

    def _norm(self, state: torch.Tensor, weights: tuple[torch.Tensor, torch.Tensor]) -> torch.Tensor:
        return torch.layer_norm(state, state.shape[1:], *weights, self._epsilon)

    def _read(
        self,
        hidden: torch.Tensor,
        rows: np.ndarray,
        new: np.ndarray,
        targets: np.ndarray,
        out: Predictions,
        explain: bool,
    ) -> None:
        """Write the predictions of the hidden states marked `new` at their `rows` of `out`."""
        for head, (ids, weight) in enumerate(zip(self._heads, self._outputs, strict=True)):
            size = max(_ROW_BLOCK, _MOST_LOGITS // len(ids) // _ROW_BLOCK * _ROW_BLOCK)
            for start in range(0, len(rows), size):
                part = slice(start, start + size)
                logs = torch.log_softmax(_linear(hidden[part], weight, None), 1).cpu().numpy()
                chosen = np.flatnonzero(new[part])
                at = rows[start + chosen]
                wanted = targets[at, head]
                out.surprisal[at, head] = np.where(wanted == PAD, np.nan, -logs[chosen, self._columns[wanted]])
                if explain:
                    best = logs.argmax(1)[chosen]
                    out.expected[at, head], out.confidence[at, head] = ids[best], np.exp(logs[chosen, best])


def _weights(module: torch.nn.Module) -> tuple[torch.Tensor, torch.Tensor]:
    weight, bias = (parameter.detach().cpu() for parameter in module.parameters())
    return weight.t(), bias


def _batches(lengths: np.ndarray, most_rows: int) -> list[slice]:
    """Runs of windows with at most this many rows, or of one window."""
    ends, bounds = offsets_of(lengths), [0]
    while bounds[-1] < len(lengths):
        bounds.append(max(bounds[-1] + 1, int(ends.searchsorted(ends[bounds[-1]] + most_rows, "right")) - 1))
    return [slice(*pair) for pair in pairwise(bounds)]

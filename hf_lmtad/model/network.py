"""The GPT-2 itself, and its stock forward pass over summed embeddings."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn import functional
from transformers import GPT2Config, GPT2LMHeadModel

from hf_lmtad.tokenization.vocabulary import EOT, PAD, SOT


class Size(NamedTuple):
    layers: int
    heads: int
    width: int
    learning_rate: float
    token_boost: float = 1  # times that rate, for token embeddings, each of which only a few updates touch


SIZES = {
    "tiny": Size(2, 2, 64, 3e-3),  # at twice this rate, the blocks' outputs swell and drown the embeddings
    "small": Size(2, 4, 128, 4e-3),
    "medium": Size(4, 8, 256, 1.5e-3),
    "paper": Size(8, 12, 768, 3e-4),
}


def new_model(size: Size, tokens: int, window: int, dropout: float, **config: Any) -> GPT2LMHeadModel:
    usual = {
        "vocab_size": tokens,
        "n_positions": window,
        "n_embd": size.width,
        "n_layer": size.layers,
        "n_head": size.heads,
        "activation_function": "relu",
        "resid_pdrop": dropout,
        "embd_pdrop": dropout,
        "attn_pdrop": 0,
        "pad_token_id": PAD,
        "bos_token_id": SOT,
        "eos_token_id": EOT,
    }
    model = GPT2LMHeadModel(GPT2Config(**usual | config))
    model.loss_type = "ForCausalLM"  # or the loss that it reports is too low, by one token in each sequence
    return model


def model_holding(config: GPT2Config, weights: Mapping[str, torch.Tensor]) -> GPT2LMHeadModel:
    """A float32 model with a copy of these weights. A head that is tied to the embeddings may be left out."""
    with torch.random.fork_rng([]):  # a new model draws its weights
        model = GPT2LMHeadModel(config)
    model.load_state_dict({"lm_head.weight": weights["transformer.wte.weight"], **weights})
    return model


def operations_per_step(config: GPT2Config, heads: list[np.ndarray]) -> int:
    """Floating-point operations in the matrix products of one forward step."""
    return 2 * config.n_embd * (12 * config.n_layer * config.n_embd + sum(map(len, heads)))


def columns_of(heads: Sequence[np.ndarray], tokens: int) -> np.ndarray:
    """Each predicted token's place in its own softmax."""
    columns = np.zeros(tokens, np.int64)
    for ids in heads:
        columns[ids] = np.arange(len(ids))
    return columns


def padded(values: np.ndarray, starts: np.ndarray, lengths: np.ndarray, least_width: int = 0) -> np.ndarray:
    """Runs of rows -> (runs, width, ...), with PAD on the right, where a causal model needs no mask."""
    position = np.arange(lengths.max(initial=least_width))
    inside = position < lengths[:, None]
    batch = np.full((*inside.shape, *values.shape[1:]), PAD, np.int64)
    batch[inside] = values[(starts[:, None] + position)[inside]]
    return batch


def hidden_states(model: GPT2LMHeadModel, inputs: torch.Tensor) -> torch.Tensor:
    """(batch, steps, fields) ids -> (batch, steps, width)."""
    summed = functional.embedding_bag(inputs.flatten(0, 1), model.transformer.wte.weight, mode="sum")
    return model.transformer(inputs_embeds=summed.unflatten(0, inputs.shape[:2]), use_cache=False).last_hidden_state

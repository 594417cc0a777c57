"""A trained model that goes on learning from more data."""

import copy
from typing import NamedTuple

import numpy as np
from transformers import (
    GPT2LMHeadModel,
)

from hf_lmtad.tokenization.steps import Steps
from hf_lmtad.tokenizer import TrajectoryTokenizer


class Start(NamedTuple):
    """A trained model to continue from."""

    model: GPT2LMHeadModel
    tokenizer: TrajectoryTokenizer
    points: int  # that it was trained on


def grown_model(start: Start, tokenizer: TrajectoryTokenizer) -> GPT2LMHeadModel:
    """A new token starts as what the model took it for so far: its field's unknown token."""
    model, known = copy.deepcopy(start.model).train(), len(start.tokenizer)
    weight = model.resize_token_embeddings(len(tokenizer), mean_resizing=False).weight.data
    for unknown, token in enumerate(tokenizer.vocabulary.tokens):
        if token.endswith("?"):
            ids = tokenizer.vocabulary.ids_by_value(token[:-1]).values()
            weight[[i for i in ids if i >= known]] = weight[unknown].clone()
    return model


def free_tokens(start: Start, tokenizer: TrajectoryTokenizer, steps: Steps) -> np.ndarray:
    """New tokens, and the users that the new data is about."""
    free = np.arange(len(tokenizer)) >= len(start.tokenizer)
    if users := tokenizer.vocabulary.columns.get("user"):
        free[np.intersect1d(users.ids[:-1], steps.inputs)] = True
    return free

"""Steps as transformers lays out a tokenizer's output, and ids as words."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from hf_lmtad.reading.values import SEQUENCES
from hf_lmtad.tokenization.vocabulary import EOT, Vocabulary


def is_trajectories(given: Any) -> bool:
    """Or else it is text."""
    return isinstance(given[0] if isinstance(given, list | tuple) and given else given, Mapping)


def is_batch_of_rows(given: Mapping[str, Any]) -> bool:
    """As `dataset[:8]` and a batched `map` give. One trajectory holds at most one list of lists, which is its line."""
    columns = [given[name] for name in given]
    if not all(isinstance(column, SEQUENCES) and len(column) for column in columns):
        return False
    return sum(isinstance(next(iter(column)), SEQUENCES) for column in columns) > 1


def plain_sequences(inputs: np.ndarray, offsets: np.ndarray) -> dict[str, list[Any]]:
    """One token to a step, with the end token, as any causal language model takes them."""
    ids = inputs[:, 0].tolist()
    return {"input_ids": [[*ids[start:end], EOT] for start, end in pairwise(offsets.tolist())]}


def summed_sequences(inputs: np.ndarray, targets: np.ndarray, offsets: np.ndarray) -> dict[str, list[Any]]:
    """Several tokens to a step. The labels are already shifted."""
    bounds = list(pairwise(offsets.tolist()))
    return {
        name: [ids[start:end].tolist() for start, end in bounds]
        for name, ids in (("input_ids", inputs), ("labels", targets))
    }


def readable(token: str, vocabulary: Vocabulary) -> str:
    """A code becomes its meaning, as in `move:120 m north`."""
    name, colon, code = token.partition(":")
    column = vocabulary.columns.get(name)
    return f"{name}:{column.field.words(int(code))}" if colon and column and column.field.words else token

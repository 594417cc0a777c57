"""Between trajectories and the lists that transformers expects of a tokenizer."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from datasets import Dataset
from datasets.formatting.formatting import LazyBatch

from hf_lmtad.corpus import Cut, Trajectories, from_records, load_corpus, to_trajectories
from hf_lmtad.reading.values import SEQUENCES
from hf_lmtad.tokenization.steps import Steps
from hf_lmtad.tokenization.vocabulary import EOT, Vocabulary


def is_trajectories(given: Any) -> bool:
    """Or else it is text."""
    first = given[0] if isinstance(given, list | tuple) and given else given
    return isinstance(first, Mapping | Dataset | pd.DataFrame)


def points_of(given: Any, cut: Cut) -> tuple[Trajectories, bool]:
    """Also whether they came as a batch. What is neither a dict nor a list goes to `load_corpus`."""
    if isinstance(given, list | tuple):
        return from_records(given, cut), True
    if not isinstance(given, Mapping):
        return to_trajectories(load_corpus(given, like=cut)), True
    columns = dict(given)
    if isinstance(given, LazyBatch) or _holds_rows(columns):
        rows = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
        return from_records(rows, cut), True
    return from_records([columns], cut), False


def _holds_rows(columns: Mapping[str, Any]) -> bool:
    """As `dataset[:8]` does. One trajectory has at most one list of lists, which is its line."""
    if not all(isinstance(column, SEQUENCES) for column in columns.values()):
        return False
    are_nested = [isinstance(next(iter(column), None), SEQUENCES) for column in columns.values()]
    return sum(are_nested) > 1 and len({len(column) for column in columns.values()}) == 1


def plain_sequences(inputs: np.ndarray, offsets: np.ndarray) -> dict[str, list[Any]]:
    """One token to a step, and the end token, as any causal language model takes them."""
    return {"input_ids": [[*inputs[start:end, 0].tolist(), EOT] for start, end in pairwise(offsets.tolist())]}


def summed_sequences(steps: Steps) -> dict[str, list[Any]]:
    """Several tokens to a step. The labels are already shifted."""
    bounds = list(pairwise(steps.offsets.tolist()))
    return {
        "input_ids": [steps.inputs[start:end].tolist() for start, end in bounds],
        "labels": [steps.targets[start:end].tolist() for start, end in bounds],
    }


def depth_of(ids: Any) -> int:
    """Of nested lists."""
    return 1 + max(map(depth_of, ids), default=0) if isinstance(ids, list | tuple) else 0


def readable(token: str, vocabulary: Vocabulary) -> str:
    """A code becomes its meaning, as in `move:120 m north`."""
    name, colon, code = token.partition(":")
    column = vocabulary.columns.get(name)
    return f"{name}:{column.field.words(int(code))}" if colon and column and column.field.words else token

"""Trajectories as tensors, for use with stock transformers."""

from collections.abc import Mapping
from typing import Any

import torch

from hf_lmtad.corpus import from_records, load_corpus, to_trajectories
from hf_lmtad.model.network import padded
from hf_lmtad.model.passes import POINTS
from hf_lmtad.tokenizer import TrajectoryTokenizer


def model_inputs(tokenizer: TrajectoryTokenizer, data: Any) -> dict[str, Any]:
    """From a dict, a list of dicts, or anything that `load_corpus` takes.

    `inputs` (trajectories, steps, fields) are ids whose embeddings are summed. `targets` (trajectories, steps, heads)
    are the ids to predict, or 0 for none. `heads` lists the ids that each softmax runs over.
    """
    if isinstance(data, Mapping | list):
        points = from_records([data] if isinstance(data, Mapping) else data, tokenizer.cut)
    else:
        points = to_trajectories(load_corpus(data, like=tokenizer.cut))
    steps = tokenizer.steps(points)
    inputs, targets = (
        torch.from_numpy(padded(ids, steps.offsets[:-1], steps.lengths)) for ids in (steps.inputs, steps.targets)
    )
    return {
        "inputs": inputs,
        "targets": targets,
        "heads": [torch.from_numpy(ids) for ids in tokenizer.recipe.heads()[POINTS]],
    }

"""Trajectories as tensors, for use with stock transformers."""

from typing import Any

import torch

from hf_lmtad.model.network import padded
from hf_lmtad.model.passes import POINTS
from hf_lmtad.tokenization.encodings import points_of
from hf_lmtad.tokenizer import TrajectoryTokenizer


def model_inputs(tokenizer: TrajectoryTokenizer, data: Any) -> dict[str, Any]:
    """From a dict, a list of dicts, or anything that `load_corpus` takes.

    `inputs` (trajectories, steps, fields) are ids whose embeddings are summed. `targets` (trajectories, steps, heads)
    are the ids to predict, or 0 for none. `heads` lists the ids that each softmax runs over.
    """
    steps = tokenizer.steps(points_of(data, tokenizer.cut)[0])
    inputs, targets = (
        torch.from_numpy(padded(ids, steps.offsets[:-1], steps.lengths)) for ids in (steps.inputs, steps.targets)
    )
    return {
        "inputs": inputs,
        "targets": targets,
        "heads": [torch.from_numpy(ids) for ids in tokenizer.recipe.heads()[POINTS]],
    }

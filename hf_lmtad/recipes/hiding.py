"""In training, a field is sometimes hidden behind its unknown token, so that the model learns to do without it."""

import numpy as np

from hf_lmtad.model.passes import POINTS
from hf_lmtad.recipes.base import Lesson
from hf_lmtad.tokenization.steps import Steps
from hf_lmtad.tokenization.vocabulary import SOT, Vocabulary

_SPARSE_STEPS_HIDDEN = 0.3
_USERS_HIDDEN = 0.15
_OTHER_CONTEXT_HIDDEN = 0.03


def with_fields_hidden(steps: Steps, vocabulary: Vocabulary, rng: np.random.Generator) -> Lesson:
    """Of steps that hold their fields side by side."""
    inputs = steps.inputs.copy()
    for k, (name, column) in enumerate(vocabulary.columns.items()):
        if column.field.is_sparse:
            hidden = rng.random(len(inputs)) < _SPARSE_STEPS_HIDDEN
        elif name in vocabulary.scheme.context:
            share = _USERS_HIDDEN if name == "user" else _OTHER_CONTEXT_HIDDEN
            hidden = (rng.random(len(steps.lengths)) < share)[steps.owner]
        else:
            continue
        inputs[hidden & (inputs[:, k] > SOT), k] = column.unknown
    return Lesson(POINTS, inputs, steps.targets, steps.offsets)

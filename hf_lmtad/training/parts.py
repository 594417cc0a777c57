"""What a loop of your own needs: a tokenizer, a model, a collator and a loss. See docs/own-training.md."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import numpy as np
import torch
from transformers import GPT2LMHeadModel

from hf_lmtad.corpus import cut_of, from_records, load_corpus, to_trajectories
from hf_lmtad.errors import InputError
from hf_lmtad.keywords import TokenKeywords, shows_keywords
from hf_lmtad.model.network import padded
from hf_lmtad.model.passes import POINTS, STRIDES
from hf_lmtad.tokenization.scheme import sample_of
from hf_lmtad.tokenization.vocabulary import PAD
from hf_lmtad.tokenizer import TrajectoryTokenizer
from hf_lmtad.training.batches import windowed
from hf_lmtad.training.fitting import untrained_model
from hf_lmtad.training.loss import Learner, start_from_marginals
from hf_lmtad.training.settings import split_options

# Trainer looks for "label" in a name, and evaluates only batches that have all such names.
_KEYS = {POINTS: ("input_ids", "labels"), STRIDES: ("stride_ids", "stride_targets")}


@shows_keywords
def build_tokenizer(data: Any, **options: Unpack[TokenKeywords]) -> TrajectoryTokenizer:
    """Fit scales, a vocabulary and counts. Give it only the data that you will train on.

    Args:
        data: Anything that `load_corpus` takes.
    """
    if unknown := sorted(options.keys() - TokenKeywords.__optional_keys__):
        raise InputError(f"unknown option {unknown[0]!r}; see help(hf_lmtad.build_tokenizer)")
    settings, load_options = split_options(options)
    corpus = load_corpus(data, **load_options)
    choices = (settings.recipe, settings.predict, settings.context, settings.scales)
    return TrajectoryTokenizer.fit(to_trajectories(corpus), cut_of(corpus), *choices)


def build_model(tokenizer: TrajectoryTokenizer, data: Any, size: str | None = None, **config: Any) -> GPT2LMHeadModel:
    """An untrained GPT-2, as `train` would start with on this data. `config` sets fields of its `GPT2Config`."""
    settings, _ = split_options({"size": size})
    recipe, points = tokenizer.recipe, sample_of(to_trajectories(load_corpus(data, like=tokenizer.cut)))
    model = untrained_model(tokenizer, tokenizer.steps(points).lengths, settings, **config)
    if recipe.ordered_heads():
        start_from_marginals(model, recipe.ordered_heads(), recipe.lessons(points, None))
    return model


class TrajectoryCollator:
    """Rows of a corpus, or dicts of lists -> a batch for `TrajectoryLoss`, cut into windows that fit the model.

    Each call hides some fields and draws new strides, from PyTorch's generator, unless `vary` is false. So it takes
    trajectories and not their tokens, and Trainer needs `remove_unused_columns=False`.
    """

    def __init__(self, model: GPT2LMHeadModel, tokenizer: TrajectoryTokenizer, vary: bool = True) -> None:
        self._tokenizer, self._positions, self._vary = tokenizer, model.config.n_positions, vary

    def __call__(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, torch.Tensor]:
        if any(row.keys() <= {*_KEYS[POINTS], "attention_mask"} for row in rows):
            raise InputError("these rows have lost their trajectories; give Trainer remove_unused_columns=False")
        rng = np.random.default_rng(int(torch.randint(2**62, ()))) if self._vary else None
        lessons = self._tokenizer.recipe.lessons(from_records(rows, self._tokenizer.cut), rng)
        batch = {}
        for lesson, starts, lengths in windowed(lessons, self._positions):
            for key, ids in zip(_KEYS[lesson.reading], (lesson.inputs, lesson.targets), strict=True):
                # Trips of one fix have no step, and the model cannot run on nothing.
                windows = padded(ids, starts, lengths) if len(starts) else np.full((1, 1, ids.shape[1]), PAD)
                batch[key] = torch.from_numpy(windows)
        return batch


class TrajectoryLoss(torch.nn.Module):
    """The model with the loss that `train` uses. It shares the model's weights, so training it trains the model."""

    def __init__(self, model: GPT2LMHeadModel, tokenizer: TrajectoryTokenizer) -> None:
        super().__init__()
        self.learner = Learner(model, tokenizer.recipe)

    def forward(
        self,
        input_ids: torch.Tensor,
        labels: torch.Tensor,
        stride_ids: torch.Tensor | None = None,
        stride_targets: torch.Tensor | None = None,
        attention_mask: torch.Tensor | None = None,
    ) -> dict[str, torch.Tensor]:
        """Mean nats for a step. Ids are (windows, steps, fields), padded on the right, which needs no mask."""
        if attention_mask is not None and (attention_mask.diff() > 0).any():
            raise InputError("pad trajectories on the right")
        nats, steps = self.learner.nats(input_ids, labels, POINTS), (input_ids[..., 0] != PAD).sum()
        if stride_ids is not None and stride_targets is not None:
            nats = nats + self.learner.nats(stride_ids, stride_targets, STRIDES)
            steps += (stride_ids[..., 0] != PAD).sum()
        return {"loss": nats / steps.clamp(min=1)}

"""The model with its loss, which is all that Trainer sees."""

import numpy as np
import torch
from torch.nn import functional
from transformers import GPT2LMHeadModel

from hf_lmtad.model.network import columns_of, hidden_states
from hf_lmtad.model.passes import POINTS
from hf_lmtad.recipes.base import Lesson, Recipe
from hf_lmtad.tokenization.vocabulary import PAD
from hf_lmtad.training.batches import rounded_up

_NOT_PREDICTED = -100
_TRIMMED_NATS = 4.5  # a window whose two oddest moves both lie this far above the median is not learnt from
_PRIOR_DECAY = 1.5  # nats for each bin beyond those that the data fills
_PRIOR_GAIN = 4.0
_WIDE_HEAD = 1000  # tokens


def _constant(values: np.ndarray) -> torch.nn.Buffer:
    return torch.nn.Buffer(torch.from_numpy(values), persistent=False)


class Learner(torch.nn.Module):
    """It adds no parameters."""

    def __init__(self, model: GPT2LMHeadModel, recipe: Recipe) -> None:
        super().__init__()
        self.transformer = model.transformer
        # Trainer cannot save a module that holds one weight twice.
        self.own_output = None if model.lm_head.weight is model.transformer.wte.weight else model.lm_head
        heads, trimming_nats = recipe.heads(), recipe.trimming_nats()
        self._sizes = {reading: [len(ids) for ids in own] for reading, own in heads.items()}
        for reading, own in heads.items():
            setattr(self, f"predicted_in_{reading}", _constant(np.concatenate(own)))
        columns = columns_of([ids for own in heads.values() for ids in own], model.config.vocab_size)
        columns[PAD] = _NOT_PREDICTED
        self.columns = _constant(columns)
        self.trimming_nats = None if trimming_nats is None else _constant(trimming_nats)

    def forward(
        self, inputs: torch.Tensor, labels: torch.Tensor, weight: torch.Tensor, reading: str = POINTS
    ) -> dict[str, torch.Tensor]:
        return {"loss": self.nats(inputs, labels, reading) * weight.float()}

    def nats(self, inputs: torch.Tensor, labels: torch.Tensor, reading: str) -> torch.Tensor:
        """Summed over the steps and the heads. A negative label stands for that token or any later one."""
        hidden, wanted = hidden_states(self, inputs).flatten(0, 1), labels.flatten(0, 1)
        output_layer = self.own_output or self.transformer.wte
        # Sparse, as the inputs' gradient already fills a table of this size, and most of its rows are never predicted.
        predicted = getattr(self, f"predicted_in_{reading}")
        outputs = functional.embedding(predicted, output_layer.weight, sparse=self.own_output is None)
        heads = zip(outputs.split(self._sizes[reading]), wanted.T, strict=True)
        by_head = [self._head_nats(hidden, output, own) for output, own in heads]
        nats = torch.stack(by_head).sum(0).view(labels.shape[:2])
        windows = nats.sum(1)
        if reading == POINTS and self.trimming_nats is not None and self.training and nats.shape[1] > 1:
            # Users have no clean data, and a model that learns their anomalies is no longer surprised by them.
            # It must still learn the single odd move of a lost fix, so the second oddest decides.
            peaks = (nats.detach() + self.trimming_nats[labels[..., 0]]).topk(2).values[:, 1]
            is_spared = 2 * self.trimming_nats[inputs].isnan().sum((1, 2)) > (labels[..., 0] != PAD).sum(1)
            peaks = peaks.masked_fill(is_spared, torch.nan)
            windows = windows * ~(peaks >= peaks.nanmedian() + _TRIMMED_NATS)
        return windows.sum()

    def _head_nats(self, hidden: torch.Tensor, output: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
        """For each step. A wide softmax costs more than the rest of the model, so it skips steps with no label."""
        if len(output) < _WIDE_HEAD:
            return self._label_nats(functional.linear(hidden, output), wanted)
        is_padding = wanted == PAD
        rows = is_padding.argsort(stable=True)[: rounded_up(int((~is_padding).sum()))]
        nats = self._label_nats(functional.linear(hidden.index_select(0, rows), output), wanted[rows])
        return nats.new_zeros(len(wanted)).index_put((rows,), nats)

    def _label_nats(self, logits: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
        logs, columns = logits.float().log_softmax(1), self.columns[wanted.abs()]
        nats = functional.nll_loss(logs, columns, reduction="none")
        if len(open_ended := (wanted < 0).nonzero()[:, 0]):
            is_earlier = torch.arange(logs.shape[1], device=logs.device) < columns[open_ended, None]
            at_least = logs[open_ended].masked_fill(is_earlier, -torch.inf).logsumexp(1)
            nats = nats.index_put((open_ended,), -at_least)
        return nats


def start_from_marginals(model: GPT2LMHeadModel, heads: list[np.ndarray], lessons: list[Lesson]) -> None:
    """Let a new model's ordered heads begin at how often each bin occurs, so that bins beyond the data get ever rarer.

    GPT-2's output has no bias. Its last hidden dimension is made a constant here, which serves as one.
    """
    counts = sum(np.bincount(np.abs(own.targets).ravel(), minlength=model.config.vocab_size) for own in lessons)
    gpt = model.transformer
    gpt.ln_f.weight.data[-1], gpt.ln_f.bias.data[-1] = 0, _PRIOR_GAIN
    for ids in heads:
        bins = np.arange(len(ids))
        smoothed = np.exp(-_PRIOR_DECAY * np.abs(bins - bins[:, None])) @ (counts[ids] + 1e-9)  # type: ignore[index]
        model.lm_head.weight.data[ids, -1] = torch.from_numpy(np.log(smoothed / smoothed.max()) / _PRIOR_GAIN).float()

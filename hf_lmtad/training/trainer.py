"""The loss, and what is added to a stock Trainer."""

import time
from typing import Any

import numpy as np
import torch
from accelerate.utils import reduce
from torch.nn import functional
from tqdm.auto import tqdm
from transformers import GPT2LMHeadModel, TrainerCallback

from hf_lmtad.model.network import columns_of, hidden_states
from hf_lmtad.tokenization.vocabulary import PAD, Vocabulary

_NOT_PREDICTED = -100
_TRIMMED_NATS = 4.5  # a window whose two oddest moves both lie this far above the median is not learnt from


class Learner(torch.nn.Module):
    """The model with its loss, which is all that Trainer sees. It adds no parameters."""

    def __init__(self, model: GPT2LMHeadModel, vocabulary: Vocabulary) -> None:
        super().__init__()
        heads, self._trims = vocabulary.heads(), vocabulary.scheme.is_default_route
        self.area_nats = torch.nn.Buffer(torch.from_numpy(vocabulary.area_nats()), persistent=False)
        self.transformer = model.transformer  # without the output layer, which only repeats the embeddings
        columns = columns_of(heads, model.config.vocab_size)
        columns[PAD] = _NOT_PREDICTED
        self._sizes = [len(ids) for ids in heads]
        self.columns = torch.nn.Buffer(torch.from_numpy(columns), persistent=False)
        self.predicted = torch.nn.Buffer(torch.from_numpy(np.concatenate(heads)), persistent=False)

    def forward(self, inputs: torch.Tensor, labels: torch.Tensor, weight: torch.Tensor) -> dict[str, torch.Tensor]:
        """Nats for each step, summed over the heads."""
        hidden = hidden_states(self, inputs).flatten(0, 1)
        columns = self.columns[labels.flatten(0, 1)]
        outputs = self.transformer.wte.weight.index_select(0, self.predicted).split(self._sizes)
        losses = [
            functional.cross_entropy(functional.linear(hidden, output).float(), columns[:, head], reduction="none")
            for head, output in enumerate(outputs)
        ]
        nats = torch.stack(losses).sum(0).view(labels.shape[:2])
        windows = nats.sum(1)
        if self._trims and self.training and nats.shape[1] > 1:
            # Users have no clean data, and a model that learns their anomalies is no longer surprised by them.
            # It must still learn the single odd move of a lost fix, so the second oddest decides.
            peaks = (nats.detach() + self.area_nats[labels[..., 0]]).topk(2).values[:, 1]
            windows = windows * (peaks < peaks.median() + _TRIMMED_NATS)
        return {"loss": windows.sum() * weight.float()}


class Progress(TrainerCallback):
    def __init__(self, title: str, shown: bool) -> None:
        self._bar = tqdm(desc=title, unit="step", disable=not shown, leave=False, mininterval=1, delay=1)

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._bar.total = state.max_steps
        self._bar.update(state.global_step - self._bar.n)

    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: dict[str, float], **kwargs: Any) -> None:
        self._bar.set_postfix_str(f"held-out loss {metrics['eval_loss']:.3f}", refresh=False)

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._bar.close()


class Deadline(TrainerCallback):
    """Ends a run on a machine that is slower than its plan assumed."""

    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        late = torch.tensor(float(time.monotonic() > self._end), device=args.device)
        if reduce(late, "sum") > 0:  # all processes must stop at the same step
            control.should_training_stop = control.should_evaluate = control.should_save = True


class Restraint(TrainerCallback):
    """Lets trained weights take only a share of each update, so that new data does not wipe out the old."""

    def __init__(self, learner: Learner, free_tokens: np.ndarray, share: float) -> None:
        self._learner, self._share = learner, share
        self._token_shares = torch.from_numpy(np.where(free_tokens, 1, share).astype(np.float32))[:, None]

    def on_pre_optimizer_step(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._before = [weight.detach().clone() for weight in self._learner.parameters()]

    def on_optimizer_step(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        tokens = self._learner.transformer.wte.weight
        for weight, before in zip(self._learner.parameters(), self._before, strict=True):
            share = self._token_shares.to(weight.device) if weight is tokens else self._share
            weight.data.copy_(before.lerp_(weight.data, share))

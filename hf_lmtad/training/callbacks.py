"""What is added to a stock Trainer."""

import time
from typing import Any

import numpy as np
import torch
from accelerate.utils import reduce
from tqdm.auto import tqdm
from transformers import TrainerCallback

from hf_lmtad.training.loss import Learner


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

"""Training an autoencoder for a fixed time, keeping the weights that did best on held-out data."""

import copy
import itertools
import logging
import time
from dataclasses import dataclass

import numpy as np
import torch

from benchmarks.baselines.autoencoders import SAE, batches, fast_precision
from benchmarks.baselines.tokens import Sequences

logger = logging.getLogger(__name__)

LEARNING_RATE = 1e-2
WARM_UP, PRIOR_WARM_UP = 0.02, 0.3  # shares of the budget
CHECKS, PATIENCE = 10, 3
CHECK_TOKENS = 15_000


@dataclass(frozen=True)
class Budget:
    seconds: float
    is_cpu_time: bool = False

    def clock(self) -> float:
        return time.process_time() if self.is_cpu_time else time.perf_counter()


def train_autoencoder(model: SAE, training: Sequences, held_out: Sequences, budget: Budget, seed: int) -> None:
    rng = np.random.default_rng(seed)
    held_out = held_out.take(np.arange(1 + np.searchsorted(held_out.lengths.cumsum()[:-1], CHECK_TOKENS)))
    optimizer = torch.optim.AdamW(model.parameters(), LEARNING_RATE, weight_decay=0.1, fused=True)
    losses: list[float] = []
    best, started = model.state_dict(), budget.clock()
    for batch in itertools.chain.from_iterable(batches(training, rng) for _ in itertools.count()):
        spent = min((budget.clock() - started) / budget.seconds, 1)
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * min(spent / WARM_UP, 1 - spent)
        model.train()
        with fast_precision():
            loss = model.loss(batch, min(spent / PRIOR_WARM_UP, 1)) / batch.real.sum()
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        if spent * CHECKS >= len(losses) + 1 or spent == 1:
            losses.append(_held_out_loss(model, held_out))
            logger.debug("%.0f%% of the budget: held-out loss %.3f", 100 * spent, losses[-1])
            if losses[-1] == min(losses):
                best = copy.deepcopy(model.state_dict())
            if spent == 1 or min(losses) not in losses[-PATIENCE - 1 :]:
                break
    model.load_state_dict(best)


@torch.no_grad()
def _held_out_loss(model: SAE, held_out: Sequences) -> float:
    model.eval()
    with fast_precision():
        total = sum(float(model.loss(batch, 1)) for batch in batches(held_out, np.random.default_rng(0)))
    return total / len(held_out.tokens)

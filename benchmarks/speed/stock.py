"""What one would write with stock transformers: GPT-2 over whole tokens, in padded, unsorted batches."""

from collections.abc import Callable
from functools import partial

import torch
from datasets import Dataset
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence
from transformers import GPT2LMHeadModel

from benchmarks.speed.measuring import seconds_of
from hf_lmtad.corpus import cut_of, to_trajectories
from hf_lmtad.model.network import SIZES, new_model
from hf_lmtad.tokenizer import TrajectoryTokenizer

TRAINING_BATCH, SCORING_BATCH = 32, 128


class Stock:
    """Over 100 m cells or places. Its weights are untrained, which takes the same time. Tokenizing is not timed."""

    def __init__(self, corpus: Dataset, size: str = "small") -> None:
        points = to_trajectories(corpus)
        tokenizer = TrajectoryTokenizer.fit(points, cut_of(corpus), "paper", scales={"cell_m": 100})
        steps = tokenizer.steps(points)
        self._sequences = torch.from_numpy(steps.inputs[:, 0]).long().split(steps.lengths.tolist())
        self._points = points.lengths
        self.model: GPT2LMHeadModel = new_model(SIZES[size], len(tokenizer), int(steps.lengths.max()) + 64, 0).eval()

    def _batches(self, size: int, count: int) -> tuple[list[torch.Tensor], int]:
        chosen = torch.randperm(len(self._sequences), generator=torch.Generator().manual_seed(0))[: size * count]
        batches = [pad_sequence([self._sequences[i] for i in part], batch_first=True) for part in chosen.split(size)]
        return batches, int(self._points[chosen.numpy()].sum())

    def _nats(self, ids: torch.Tensor) -> torch.Tensor:
        logits = self.model(ids, use_cache=False).logits
        return cross_entropy(logits.flatten(0, 1), ids.roll(-1, 1).flatten(), ignore_index=0, reduction="none")

    def scoring_points_per_s(self, batches: int = 6) -> float:
        some, points = self._batches(SCORING_BATCH, batches)
        with torch.inference_mode():
            return points / seconds_of(lambda: [self._nats(ids) for ids in some])

    def training_points_per_s(self, batches: int = 12) -> float:
        some, points = self._batches(TRAINING_BATCH, batches)
        optimizer = torch.optim.AdamW(self.model.parameters(), fused=True)

        def train() -> None:
            for ids in some:
                self._nats(ids).mean().backward()
                optimizer.step()
                optimizer.zero_grad()

        return points / seconds_of(train)

    @torch.inference_mode()
    def cached_step_s(self, steps: int = 25, clock: Callable[[Callable[[], object]], float] = seconds_of) -> float:
        def follow() -> None:
            cache = None
            for _ in range(steps):
                output = self.model(torch.tensor([[5]]), cache=cache, use_cache=True)
                cache = output.cache
                output.logits[0, 0].log_softmax(0)[5].item()

        return clock(follow) / steps

    @torch.inference_mode()
    def forward_s(self, tokens: int) -> float:
        return seconds_of(lambda: self.model(torch.full((1, tokens), 5), use_cache=False))


def matrix_multiply_flops() -> float:
    """In float32, on all of torch's threads: the best of two sizes, by torch.mm and by oneDNN."""
    products: list[Callable[..., torch.Tensor]] = [torch.mm]
    if torch.backends.mkldnn.is_available():
        products.append(lambda a, b: torch.ops.mkldnn._linear_pointwise(a, b, None, "none", [], ""))
    matrices = [torch.randn(size, size) for size in (1024, 2048)]
    return max(2 * len(m) ** 3 / seconds_of(partial(product, m, m)) for m in matrices for product in products)

"""SAE, VSAE and GM-VSAE: recurrent autoencoders over token sequences."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.baselines.counting import shares
from benchmarks.baselines.tokens import END, WEEKDAYS, Sequences
from hf_lmtad.corpus.trajectories import ranges

WIDTH, LATENT = 128, 32
DROPOUT = 0.1
COMPONENTS = 10
BATCH_TOKENS = 1024


class Batch(NamedTuple):
    tokens: Tensor  # (sequences, longest), padded on the right
    real: Tensor  # False for padding
    user: Tensor
    weekday: Tensor
    chosen: np.ndarray  # which sequences these are


def batches(sequences: Sequences, rng: np.random.Generator) -> Iterator[Batch]:
    """One pass, in batches of about BATCH_TOKENS tokens of sequences of similar length."""
    lengths, starts = sequences.lengths, sequences.starts
    order = np.lexsort((rng.random(len(lengths)), lengths))
    order = order[lengths[order] > 0]
    groups = np.split(order, 1 + np.flatnonzero(np.diff(lengths[order].cumsum() // BATCH_TOKENS)))
    for chosen in (groups[position] for position in rng.permutation(len(groups))):
        real = np.arange(lengths[chosen].max()) < lengths[chosen, None]
        tokens = np.full(real.shape, END)
        tokens[real] = sequences.tokens[ranges(starts[chosen], lengths[chosen])]
        user, weekday = torch.from_numpy(sequences.user[chosen]), torch.from_numpy(sequences.weekday[chosen])
        yield Batch(torch.from_numpy(tokens), torch.from_numpy(real), user, weekday, chosen)


def fast_precision() -> torch.autocast:
    """bfloat16 where the CPU computes in it natively."""
    return torch.autocast("cpu", torch.bfloat16, enabled=torch.cpu._is_avx512_bf16_supported())


class SAE(nn.Module):
    """Encodes a sequence as one vector, decodes it with teacher forcing, and scores the mean reconstruction error."""

    def __init__(self, training: Sequences, size: int) -> None:
        super().__init__()
        self.token, self.user = nn.Embedding(size, WIDTH), nn.Embedding(training.user.max() + 1, WIDTH)
        self.weekday = nn.Embedding(WEEKDAYS, WIDTH)
        for embedding in (self.token, self.user, self.weekday):
            nn.init.normal_(embedding.weight, std=0.3)
        # PyTorch has a fused CPU kernel for the LSTM and none for the GRU.
        self.encoder, self.decoder = (nn.LSTM(WIDTH, WIDTH, batch_first=True) for _ in range(2))
        self.to_posterior, self.to_state = nn.Linear(WIDTH, 2 * LATENT), nn.Linear(LATENT, 2 * WIDTH)
        self.dropout, self.output = nn.Dropout(DROPOUT), nn.Linear(WIDTH, size)
        self.output.bias.data = torch.from_numpy(np.log(shares(training.tokens, size))).float()

    def loss(self, batch: Batch, prior_weight: float) -> Tensor:
        """Nats, summed over the batch."""
        return self.decode(batch, self.encode(batch)[0]).sum()

    def surprisal(self, batch: Batch) -> Tensor:
        return self.decode(batch, self.encode(batch)[0])

    @torch.no_grad()
    def score(self, sequences: Sequences) -> tuple[np.ndarray, np.ndarray]:
        self.eval()
        surprisal, starts = np.empty(len(sequences.tokens)), sequences.starts
        for batch in batches(sequences, np.random.default_rng(0)):
            with fast_precision():
                values = self.surprisal(batch)[batch.real]
            surprisal[ranges(starts[batch.chosen], sequences.lengths[batch.chosen])] = values.numpy()
        return sequences.mean(surprisal), surprisal

    def encode(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The mean and log variance of each sequence's code."""
        states = self.encoder(self._embed(batch, batch.tokens))[0]
        last = states[torch.arange(len(states)), batch.real.sum(1) - 1]
        return self.to_posterior(last).float().chunk(2, 1)

    def decode(self, batch: Batch, code: Tensor) -> Tensor:
        """The surprisal of each token; 0 for padding."""
        hidden, cell = self.to_state(code)[None].float().chunk(2, 2)
        previous = functional.pad(batch.tokens[:, :-1], (1, 0), value=END)
        states = self.decoder(self._embed(batch, previous), (hidden.tanh(), cell.contiguous()))[0]
        logits = self.output(self.dropout(states)).flatten(0, 1)
        return (
            functional.cross_entropy(logits, batch.tokens.flatten(), reduction="none").view_as(batch.real) * batch.real
        )

    def _embed(self, batch: Batch, tokens: Tensor) -> Tensor:
        return self.dropout(self.token(tokens) + (self.user(batch.user) + self.weekday(batch.weekday))[:, None])


class VSAE(SAE):
    """The code is a Gaussian, drawn towards a standard normal prior."""

    def loss(self, batch: Batch, prior_weight: float) -> Tensor:
        mean, log_variance = self.encode(batch)
        code = mean + torch.randn_like(mean) * (log_variance / 2).exp()
        return self.decode(batch, code).sum() + prior_weight * self.divergence(mean, log_variance, code)

    def divergence(self, mean: Tensor, log_variance: Tensor, code: Tensor) -> Tensor:
        return (mean**2 + log_variance.exp() - log_variance - 1).sum() / 2


class GMVSAE(VSAE):
    """The prior is a mixture, a component for each type of route. The type that explains a sequence best scores it."""

    def __init__(self, training: Sequences, size: int) -> None:
        super().__init__(training, size)
        self.centres = nn.Parameter(0.5 * torch.randn(COMPONENTS, LATENT))

    def divergence(self, mean: Tensor, log_variance: Tensor, code: Tensor) -> Tensor:
        membership = (-((code[:, None] - self.centres) ** 2).sum(2) / 2).softmax(1)
        from_centres = super().divergence(torch.zeros_like(mean), log_variance, code)
        from_centres += (membership * ((mean[:, None] - self.centres) ** 2).sum(2)).sum() / 2
        # Asking the batch as a whole to use the components evenly keeps them all alive.
        use = membership.mean(0).clamp(min=1e-8)
        return from_centres + len(mean) * (use * (use.log() + math.log(COMPONENTS))).sum()

    def surprisal(self, batch: Batch) -> Tensor:
        by_centre = torch.stack([self.decode(batch, centre.expand(len(batch.tokens), -1)) for centre in self.centres])
        return by_centre[by_centre.sum(2).argmin(0), torch.arange(len(batch.tokens))]

"""Every batch of a run, fixed by the seed, so that runs repeat, resume and share out among processes."""

import numpy as np
import torch

from hf_lmtad.corpus.trajectories import offsets_of
from hf_lmtad.model.network import padded
from hf_lmtad.model.windows import windows_of
from hf_lmtad.tokenization.steps import Steps
from hf_lmtad.tokenization.vocabulary import PAD, SOT, Vocabulary

# A field is sometimes hidden behind its unknown token, so that the model learns to do without it.
_SPARSE_STEPS_HIDDEN = 0.3
_USERS_HIDDEN = 0.15
_OTHER_CONTEXT_HIDDEN = 0.03


class Batches(torch.utils.data.Dataset):
    """Item i is process `i % processes`'s share of batch `i // processes`: windows of similar length."""

    def __init__(
        self, steps: Steps, vocabulary: Vocabulary, window: int, batch_steps: int, processes: int, seed: int | None
    ) -> None:
        """With no seed, nothing is hidden."""
        self._steps, self._vocabulary, self._processes, self._seed = steps, vocabulary, processes, seed
        self._starts, self._lengths, _ = windows_of(steps.offsets, window, stride=window)
        self._bounds = _bounds(np.sort(self._lengths), batch_steps)
        self.per_epoch = self.count = len(self._bounds) - 1
        self._epoch: tuple[int, np.ndarray, np.ndarray] | None = None

    def __len__(self) -> int:
        return self.count * self._processes

    def __getitem__(self, item: int) -> dict[str, np.ndarray]:
        batch, share = divmod(item, self._processes)
        epoch, number = divmod(batch, self.per_epoch)
        if self._epoch is None or self._epoch[0] != epoch:
            rng = np.random.default_rng([self._seed or 0, epoch])
            by_length = np.argsort(self._lengths + rng.random(len(self._lengths)))
            self._epoch = epoch, by_length, rng.permutation(self.per_epoch)
        _, by_length, order = self._epoch
        chosen = by_length[self._bounds[order[number]] : self._bounds[order[number] + 1]]
        starts, lengths = self._starts[chosen], self._lengths[chosen]
        inputs, targets = (padded(values, starts, lengths) for values in (self._steps.inputs, self._steps.targets))
        if self._seed is not None and self._vocabulary.scheme.recipe == "default":
            self._hide(inputs, np.random.default_rng([self._seed, epoch, number]))
        mine = slice(share, None, self._processes)
        if share >= len(chosen):  # every process must take a step
            mine, targets = slice(1), np.full_like(targets, PAD)
        return {"inputs": inputs[mine], "labels": targets[mine], "weight": np.array(self._processes / lengths.sum())}

    def _hide(self, inputs: np.ndarray, rng: np.random.Generator) -> None:
        for k, (name, column) in enumerate(self._vocabulary.columns.items()):
            if column.field.is_sparse:
                hidden = rng.random(inputs.shape[:2]) < _SPARSE_STEPS_HIDDEN
            elif name in self._vocabulary.scheme.context:
                hidden = rng.random((len(inputs), 1)) < (_USERS_HIDDEN if name == "user" else _OTHER_CONTEXT_HIDDEN)
            else:
                continue
            inputs[..., k][hidden & (inputs[..., k] > SOT)] = column.unknown


def _bounds(sorted_lengths: np.ndarray, batch_steps: int) -> np.ndarray:
    """Cut into batches with about equally many steps."""
    ends = offsets_of(sorted_lengths)
    count = max(1, round(ends[-1] / batch_steps))
    return np.unique(ends.searchsorted(np.linspace(0, ends[-1], count + 1)))


def collate(items: list[dict[str, np.ndarray]]) -> dict[str, torch.Tensor]:
    (item,) = items
    return {name: torch.from_numpy(values) for name, values in item.items()}

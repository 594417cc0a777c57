"""Every batch of a run, fixed by the seed, so that runs repeat, resume and share out among processes."""

from typing import NamedTuple

import numpy as np
import torch

from hf_lmtad.corpus.trajectories import Trajectories, offsets_of
from hf_lmtad.model.network import padded
from hf_lmtad.model.passes import window_for
from hf_lmtad.model.windows import windows_of
from hf_lmtad.recipes.base import Lesson, Recipe
from hf_lmtad.tokenization.vocabulary import EOT, PAD

_ROUND_POINTS = 500_000  # are tokenized at a time, which bounds the memory that training takes
# If all of a batch's sequences ended at the same step, each update would pull the end token's chance to that step.
_LENGTHS_MIXED = 3


class _Batch(NamedTuple):
    lesson: Lesson
    starts: np.ndarray  # of its windows
    lengths: np.ndarray


class _Round(NamedTuple):
    number: int
    batches: list[_Batch]
    mean_steps: float  # of a batch


class Batches(torch.utils.data.Dataset):
    """Item i is process `i % processes`'s share of batch `i // processes`: windows of one reading and similar length.

    Batches come in rounds, each from a recipe's fresh lessons on a part of the data. With no seed, nothing is varied.
    """

    def __init__(
        self, recipe: Recipe, points: Trajectories, positions: int, batch_steps: int, processes: int, seed: int | None
    ) -> None:
        self._recipe, self._points, self._positions, self._seed = recipe, points, positions, seed
        self._batch_steps, self._processes = batch_steps, processes
        self._parts = len(points.x) // _ROUND_POINTS + 1
        self._round = self._new_round(0)
        self._per_round = len(self._round.batches)
        self.per_epoch = self.count = self._per_round * self._parts

    def __len__(self) -> int:
        return self.count * self._processes

    def first_lessons(self) -> list[Lesson]:
        return self._lessons(0, np.random.default_rng([self._seed or 0, 0]))

    def __getitem__(self, item: int) -> dict[str, np.ndarray | str]:
        batch, share = divmod(item, self._processes)
        number, place = divmod(batch, self._per_round)
        if self._round.number != number:
            self._round = self._new_round(number)
        batches = self._round.batches
        lesson, starts, lengths = batches[place % len(batches)]  # rounds differ a little in size
        width = min(rounded_up(lengths.max()), self._positions)
        inputs, targets = (padded(values, starts, lengths, width) for values in (lesson.inputs, lesson.targets))
        mine = slice(share, None, self._processes)
        if share >= len(starts):  # every process must take a step
            mine, targets = slice(1), np.full_like(targets, PAD)
        weight = np.array(self._processes / self._round.mean_steps)
        return {"inputs": inputs[mine], "labels": targets[mine], "weight": weight, "reading": lesson.reading}

    def _lessons(self, number: int, rng: np.random.Generator) -> list[Lesson]:
        epoch, part = divmod(number, self._parts)
        points = self._points
        if self._parts > 1:
            order = np.random.default_rng([self._seed or 0, epoch, 1]).permutation(len(points))
            points = points.take(np.sort(order[part :: self._parts]))
        return self._recipe.lessons(points, None if self._seed is None else rng)

    def _new_round(self, number: int) -> _Round:
        rng, batches = np.random.default_rng([self._seed or 0, number]), []
        for lesson, starts, lengths in windowed(self._lessons(number, rng), self._positions):
            mixed = _LENGTHS_MIXED if self._seed is not None and (lesson.targets == EOT).any() else 1
            by_length = np.argsort(lengths + mixed * rng.random(len(lengths)))[::-1]
            groups = np.split(by_length, _bounds(lengths[by_length], self._batch_steps))
            batches += [_Batch(lesson, starts[chosen], lengths[chosen]) for chosen in groups if len(chosen)]
        mean_steps = sum(batch.lengths.sum() for batch in batches) / max(len(batches), 1)
        return _Round(number, [batches[k] for k in rng.permutation(len(batches))], mean_steps)


def windowed(lessons: list[Lesson], positions: int) -> list[_Batch]:
    """All the windows of each reading, for a model that has this many positions."""
    joined = []
    for reading in dict.fromkeys(lesson.reading for lesson in lessons):
        _, inputs, targets, offsets = zip(*(lesson for lesson in lessons if lesson.reading == reading), strict=True)
        bounds = offsets_of(np.concatenate([np.diff(own) for own in offsets]))
        window = window_for(reading, positions).length
        starts, lengths, _ = windows_of(bounds, window, window)
        joined.append(_Batch(Lesson(reading, np.concatenate(inputs), np.concatenate(targets), bounds), starts, lengths))
    return joined


def _bounds(lengths: np.ndarray, batch_steps: int) -> list[int]:
    """Where to cut windows, the longest roughly first, into batches of about `batch_steps` with their padding."""
    longest_left = np.maximum.accumulate(lengths[::-1])[::-1]
    bounds = [0]
    while bounds[-1] < len(lengths):
        bounds.append(bounds[-1] + max(1, round(batch_steps / rounded_up(longest_left[bounds[-1]]))))
    return bounds[1:-1]


def rounded_up(length: int) -> int:
    """To three binary digits. oneDNN compiles kernels for each shape that it meets, at half the cost of an update."""
    unit = 2 ** max(int(length).bit_length() - 3, 0)
    return -(-int(length) // unit) * unit


def collate(items: list[dict[str, np.ndarray | str]]) -> dict[str, torch.Tensor | str]:
    (item,) = items
    return {name: values if isinstance(values, str) else torch.from_numpy(values) for name, values in item.items()}

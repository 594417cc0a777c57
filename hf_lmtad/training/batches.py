"""Every batch of a run, fixed by the seed, so that runs repeat, resume and share out among processes."""

from typing import NamedTuple

import numpy as np
import torch

from hf_lmtad.corpus.trajectories import Trajectories, offsets_of
from hf_lmtad.model.network import padded
from hf_lmtad.model.passes import window_for
from hf_lmtad.model.windows import windows_of
from hf_lmtad.recipes.base import Lesson, Recipe
from hf_lmtad.tokenization.vocabulary import PAD

_ROUND_POINTS = 500_000  # are tokenized at a time, which bounds the memory that training takes


class _Batch(NamedTuple):
    lesson: Lesson
    starts: np.ndarray  # of its windows
    lengths: np.ndarray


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
        self._round = 0, self._batches(0)
        self._per_round = len(self._round[1])
        self.per_epoch = self.count = self._per_round * self._parts

    def __len__(self) -> int:
        return self.count * self._processes

    def first_lessons(self) -> list[Lesson]:
        return self._lessons(0, np.random.default_rng([self._seed or 0, 0]))

    def __getitem__(self, item: int) -> dict[str, np.ndarray | str]:
        batch, share = divmod(item, self._processes)
        number, place = divmod(batch, self._per_round)
        if self._round[0] != number:
            self._round = number, self._batches(number)
        lesson, starts, lengths = self._round[1][place % len(self._round[1])]  # rounds differ a little in size
        inputs, targets = (padded(values, starts, lengths) for values in (lesson.inputs, lesson.targets))
        mine = slice(share, None, self._processes)
        if share >= len(starts):  # every process must take a step
            mine, targets = slice(1), np.full_like(targets, PAD)
        weight = np.array(self._processes / lengths.sum())
        return {"inputs": inputs[mine], "labels": targets[mine], "weight": weight, "reading": lesson.reading}

    def _lessons(self, number: int, rng: np.random.Generator) -> list[Lesson]:
        epoch, part = divmod(number, self._parts)
        points = self._points
        if self._parts > 1:
            order = np.random.default_rng([self._seed or 0, epoch, 1]).permutation(len(points))
            points = points.take(np.sort(order[part :: self._parts]))
        return self._recipe.lessons(points, None if self._seed is None else rng)

    def _batches(self, number: int) -> list[_Batch]:
        rng, batches = np.random.default_rng([self._seed or 0, number]), []
        for lesson, starts, lengths in windowed(self._lessons(number, rng), self._positions):
            by_length = np.argsort(lengths + rng.random(len(lengths)))
            groups = np.split(by_length, _bounds(lengths[by_length], self._batch_steps))
            batches += [_Batch(lesson, starts[chosen], lengths[chosen]) for chosen in groups if len(chosen)]
        return [batches[k] for k in rng.permutation(len(batches))]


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


def _bounds(sorted_lengths: np.ndarray, batch_steps: int) -> np.ndarray:
    """Where to cut into batches with about equally many steps."""
    ends = offsets_of(sorted_lengths)
    count = max(1, round(ends[-1] / batch_steps))
    return ends.searchsorted(np.linspace(0, ends[-1], count + 1)[1:-1])


def collate(items: list[dict[str, np.ndarray | str]]) -> dict[str, torch.Tensor | str]:
    (item,) = items
    return {name: values if isinstance(values, str) else torch.from_numpy(values) for name, values in item.items()}

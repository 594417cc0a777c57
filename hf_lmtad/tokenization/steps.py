"""How a trajectory's tokens are laid out as the model's steps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from typing import Concatenate

import numpy as np

from hf_lmtad.corpus.trajectories import Trajectories, offsets_of, ranges
from hf_lmtad.tokenization.scheme import CELL_LEVELS, thinned
from hf_lmtad.tokenization.vocabulary import EOT, PAD, SOT, Vocabulary

NO_POINT = -1


@dataclass(frozen=True)
class Steps:
    """Trajectory `i` owns steps `offsets[i]:offsets[i + 1]`."""

    inputs: np.ndarray  # (steps, fields) ids, whose embeddings are summed
    targets: np.ndarray  # (steps, heads) ids to predict; PAD for none
    point: np.ndarray  # the point that a step's targets describe, or NO_POINT
    before: np.ndarray  # the kept point before that one, or NO_POINT
    lacking: np.ndarray  # how many of the fields that the step needs the data lacks
    offsets: np.ndarray

    @cached_property
    def lengths(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    @cached_property
    def owner(self) -> np.ndarray:
        return np.arange(len(self.lengths)).repeat(self.lengths)

    def last(self, lengths: np.ndarray) -> Steps:
        """Only this many steps from the end of each trajectory."""
        return self._select(ranges(self.offsets[1:] - lengths, lengths), lengths)

    def of(self, trajectory: int) -> Steps:
        return self._select(np.arange(*self.offsets[trajectory : trajectory + 2]), self.lengths[[trajectory]])

    def _select(self, rows: np.ndarray, lengths: np.ndarray) -> Steps:
        per_step = (self.inputs, self.targets, self.point, self.before, self.lacking)
        inputs, targets, point, before, lacking = (values[rows] for values in per_step)
        return Steps(inputs, targets, point, before, lacking, offsets_of(lengths))


def _on_kept_points[**Options](
    lay_out: Callable[Concatenate[Trajectories, Vocabulary, Options], Steps],
) -> Callable[Concatenate[Trajectories, Vocabulary, Options], Steps]:
    """Thin the points first, and let the steps name them as they were given."""

    @wraps(lay_out)
    def laid_out(
        points: Trajectories, vocabulary: Vocabulary, /, *args: Options.args, **kwargs: Options.kwargs
    ) -> Steps:
        points, kept = thinned(points, vocabulary.scheme.thin_s)
        steps = lay_out(points, vocabulary, *args, **kwargs)
        if not vocabulary.scheme.thin_s:
            return steps
        kept = np.append(kept, NO_POINT)
        return replace(steps, point=kept[steps.point], before=kept[steps.before])

    return laid_out


@_on_kept_points
def side_by_side(points: Trajectories, vocabulary: Vocabulary, has_start: bool, has_end: bool) -> Steps:
    """A step sees all the fields of one point and predicts those of the next.

    With `has_start` a step predicts the first point too, and with `has_end` one predicts that no more follow.
    """
    scheme = vocabulary.scheme
    lengths = np.maximum(points.lengths - 1 + has_start + has_end, 0)
    offsets = offsets_of(lengths)
    point = ranges(points.offsets[:-1] + (not has_start), lengths)
    before = point - 1
    if has_start:
        before[offsets[:-1][lengths > 0]] = NO_POINT
    if has_end:
        point[offsets[1:] - 1] = NO_POINT
    inputs = np.empty((len(point), len(vocabulary.columns)), np.int32)
    targets = np.empty((len(point), len(scheme.predict)), np.int32)
    lacking = np.zeros(len(point), np.int8)
    for k, (name, column) in enumerate(vocabulary.columns.items()):
        ids = column.encode(points)
        if column.field.per_trajectory:
            inputs[:, k] = column.or_unknown(ids).repeat(lengths)
            continue
        ids = np.append(ids, np.int32(PAD))  # at NO_POINT
        # How far one moves depends on the time until the next point, so a step is told that.
        inputs[:, k] = column.or_unknown(ids[point if name == "gap" else before])
        if name in scheme.predict:
            targets[:, k] = ids[point]
        if name not in CELL_LEVELS[1:]:
            lacking += (ids[point] == PAD) & (point != NO_POINT)
    inputs[offsets[:-1][lengths > 0], 0] = SOT
    targets[point == NO_POINT, 0] = EOT
    return Steps(inputs, targets, point, before, lacking, offsets)


@_on_kept_points
def one_after_another(points: Trajectories, vocabulary: Vocabulary, start: Sequence[int], has_end: bool) -> Steps:
    """The paper's sequence: the `start` tokens, the context once, each point's tokens, and perhaps [EOT]."""
    scheme, columns = vocabulary.scheme, vocabulary.columns
    header = [np.full(len(points), token) for token in start]
    for column in (columns[name] for name in scheme.context):
        ids = column.encode(points)
        if not column.field.per_trajectory:
            ids = np.append(ids, PAD)[np.where(points.lengths > 0, points.offsets[:-1], NO_POINT)]
        header.append(column.or_unknown(ids))
    stated = np.column_stack([columns[name].encode(points) for name in scheme.predict])
    body = np.where(stated == PAD, [columns[name].unknown for name in scheme.predict], stated)
    body_lengths = points.lengths * len(scheme.predict)
    bounds = offsets_of(len(header) + body_lengths + has_end)
    tokens, point = np.full(bounds[-1], EOT, np.int32), np.full(bounds[-1], NO_POINT)
    for k, ids in enumerate(header):
        tokens[bounds[:-1] + k] = ids
    in_body = ranges(bounds[:-1] + len(header), body_lengths)
    tokens[in_body], point[in_body] = body.ravel(), np.arange(len(body)).repeat(len(scheme.predict))
    lacking = np.zeros(len(tokens), np.int8)
    lacking[in_body] = stated.ravel() == PAD
    lengths = np.diff(bounds) - 1
    rows = ranges(bounds[:-1], lengths)
    after = rows + 1
    targets = np.where((point[after] != NO_POINT) | (tokens[after] == EOT), tokens[after], PAD)
    return Steps(tokens[rows, None], targets[:, None], point[after], point[rows], lacking[after], offsets_of(lengths))

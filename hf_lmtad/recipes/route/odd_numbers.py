"""Behaviour in a numeric column, such as altitude: a value that is odd for its place, or a change that is."""

from collections.abc import Collection

import numpy as np

from hf_lmtad.recipes.base import Statistic
from hf_lmtad.recipes.route.behaviour import MANY_STRIDES, Behaviour, Walk
from hf_lmtad.recipes.route.strides import FIRST, LAST, LONG, MIDDLE

_USUAL_NATS = 2  # the farther of two tails is about this rare, at most, where the model is right


class _OfColumn(Behaviour):
    head: str

    def __init__(self, name: str, column: int, unit: str | None, taken: Collection[str]) -> None:
        """Its kind is the column's name, unless that is `taken` by another kind or would split a list of kinds."""
        self._head, self._name, self._column = f"{self.head} {name}", name, column
        self._unit = f" {unit}" if unit else ""
        kind = f"{name}_column" if name in taken else name.replace(",", "_")
        self.statistic = Statistic(self._head, MANY_STRIDES, kinds=(kind,))

    def evidence(self, walk: Walk) -> np.ndarray:
        """A value is first brought one bin nearer to the usual, as less than that is too small to matter."""
        forecast = walk.forecasts[self._head]
        position = forecast.bins.positions(walk.values[self._head])
        lower, higher = (forecast.bins.values(position + shift) for shift in (-1, 1))
        return np.maximum(forecast.nats_at_least(lower), forecast.nats_at_most(higher)) - _USUAL_NATS

    def _amount(self, value: float) -> str:
        return (f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}") + self._unit


class OddValue(_OfColumn):
    head, lengths = "value of", (LONG,)

    def words(self, walk: Walk, strides: slice) -> str:
        forecast, values = walk.forecasts[self._head].of(strides), walk.values[self._head][strides]
        at = np.nan_to_num(np.abs(values - forecast.quantile(0.5)), nan=-1).argmax()
        low, high = (self._amount(forecast.quantile(share)[at]) for share in (0.05, 0.95))
        return f"{self._name} was {self._amount(values[at])} where it is usually {low} to {high}"


class OddChange(_OfColumn):
    head, lengths = "change in", (MIDDLE,)

    def words(self, walk: Walk, strides: slice) -> str:
        own = walk.strides.numbers[strides, self._column]
        path = np.append(own[0, FIRST], own[:, LAST])
        farthest = np.nan_to_num(np.abs(path - path[0]), nan=-1).argmax()
        covered_m = walk.length_m[strides][: max(farthest, 1)].sum()
        usual = np.abs([walk.forecasts[self._head].of(strides).quantile(share)[0] for share in (0.05, 0.95)]).max()
        return (
            f"{self._name} {'rose' if path[farthest] > path[0] else 'fell'} from {self._amount(path[0])} to"
            f" {self._amount(path[farthest])} over {walk.say.distance(covered_m)}, where it usually changes by under"
            f" {self._amount(usual * covered_m / walk.radius_m)}"
        )

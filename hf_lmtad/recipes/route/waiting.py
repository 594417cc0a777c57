"""A silence that is still going on, judged from what a monitor remembers of the trip."""

from collections.abc import Mapping

import numpy as np

from hf_lmtad.recipes.base import Recipe, Sizes
from hf_lmtad.recipes.route import Routes
from hf_lmtad.recipes.route.bins import Forecast
from hf_lmtad.recipes.route.endings import Endings
from hf_lmtad.recipes.route.pace import Silence, wait_nats
from hf_lmtad.recipes.route.stride_tokens import HEADINGS, bins_of
from hf_lmtad.recipes.route.strides import SHORT
from hf_lmtad.words import duration

SILENCE = Silence.statistic


def can_wait(recipe: Recipe) -> bool:
    return isinstance(recipe, Routes) and SILENCE in recipe.statistics


class Waiting:
    """`memories` are a monitor's, and `rows` say which of them belong to the trips in question."""

    def __init__(self, recipe: Recipe, memories: Mapping[str, np.ndarray]) -> None:
        assert recipe.scheme.strides
        self.endings, self._memories = Endings(recipe.scheme, recipe.counts), memories
        self._bins, self._trip_s = bins_of(recipe.scheme, SHORT), recipe.scheme.strides.duration_s

    def _forecast(self, rows: np.ndarray) -> Forecast:
        heads = np.cumsum([HEADINGS, *(bins.size for bins in self._bins.values())])
        first, end = heads[list(self._bins).index("silence") :][:2]
        return Forecast(self._bins["silence"], self._memories[f"open chances {SHORT}"][rows, first:end])

    def evidence(self, rows: np.ndarray, wait_s: np.ndarray) -> np.ndarray:
        """What the statistic for silences would be if each mover turned up elsewhere now."""
        return wait_nats(wait_s, self._forecast(rows), self._trip_s)

    def sizes(self, rows: np.ndarray) -> np.ndarray:
        gaps, unknown = self._memories["gap"][rows], np.full(len(rows), np.nan)
        return np.column_stack(Sizes(unknown, unknown, gaps["total"] / np.maximum(gaps["count"], 1)))

    def words(self, rows: np.ndarray, wait_s: np.ndarray) -> list[str]:
        usual_s = self._forecast(rows).quantile(0.5)
        return [
            f"not heard for {duration(wait)}, where fixes usually come every {duration(usual)} and trips rarely end"
            for wait, usual in zip(wait_s, usual_s, strict=True)
        ]

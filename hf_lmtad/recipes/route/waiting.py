"""A silence that is still going on, judged from what a monitor remembers of the trip."""

from collections.abc import Mapping

import numpy as np

from hf_lmtad.recipes.base import Recipe, Sizes
from hf_lmtad.recipes.route import MEAN_GAP
from hf_lmtad.recipes.route.bins import Forecast
from hf_lmtad.recipes.route.endings import Endings
from hf_lmtad.recipes.route.pace import Silence, wait_nats
from hf_lmtad.recipes.route.stride_reading import open_chances
from hf_lmtad.recipes.route.stride_tokens import forecasts_of
from hf_lmtad.recipes.route.strides import SHORT
from hf_lmtad.words import duration

SILENCE = Silence.statistic


def can_wait(recipe: Recipe) -> bool:
    return SILENCE in recipe.statistics


class Waiting:
    """`memories` are a monitor's, and `rows` say which of them belong to the trips in question."""

    def __init__(self, recipe: Recipe, memories: Mapping[str, np.ndarray]) -> None:
        self.endings, self._memories = Endings(recipe.scheme, recipe.counts), memories
        self._scheme, self._trip_s = recipe.scheme, recipe.scheme.stride_scales.duration_s

    def _forecast(self, rows: np.ndarray) -> Forecast:
        return forecasts_of(self._memories[open_chances(SHORT)][rows], self._scheme, SHORT)["silence"]

    def evidence(self, rows: np.ndarray, wait_s: np.ndarray) -> np.ndarray:
        """What the statistic for silences would be if each mover turned up elsewhere now."""
        return wait_nats(wait_s, self._forecast(rows), self._trip_s)

    def sizes(self, rows: np.ndarray) -> np.ndarray:
        gaps, unknown = self._memories[MEAN_GAP][rows], np.full(len(rows), np.nan)
        return np.column_stack(Sizes(unknown, unknown, gaps["total"] / np.maximum(gaps["count"], 1)))

    def words(self, rows: np.ndarray, wait_s: np.ndarray) -> list[str]:
        usual_s = self._forecast(rows).quantile(0.5)
        return [
            f"not heard for {duration(wait)}, where fixes usually come every {duration(usual)} and trips rarely end"
            for wait, usual in zip(wait_s, usual_s, strict=True)
        ]

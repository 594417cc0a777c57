"""Where each mover usually is, and how far a place lies from there."""

from functools import cached_property

import numpy as np
import pandas as pd
lazy from scipy.spatial import KDTree

from hf_lmtad.corpus.positions import in_space
from hf_lmtad.reading.times import DAY_S
from hf_lmtad.recipes.base import Counts
from hf_lmtad.tokenization.geometry import cell_centre, cell_codes

RANGES = "ranges"  # among a model's counts: rows of a key, such as a mover's token, and a cell
_SETTLED_S = 21 * DAY_S  # an area is part of a range if visits to it span this, or a third of the mover's history
_KEYS_APART_M = 1e11  # in the fourth dimension of the tree, so that no range is nearer than one's own


class Ranges:
    def __init__(self, counts: Counts, geographic: bool, cell_m: float, area_m: float) -> None:
        self._rows = counts.get(RANGES, np.empty((0, 2), np.int64))
        self._geographic, self._cell_m, self._area_m = geographic, cell_m, area_m

    def count(self, key: np.ndarray, x: np.ndarray, y: np.ndarray, time_s: np.ndarray) -> dict[str, np.ndarray]:
        """The ranges so far, with these places added. One stay elsewhere, even of many days, is no part of a range."""
        cell, area = (cell_codes(x, y, self._geographic, size_m) for size_m in (self._cell_m, self._area_m))

        def span_s(*by: np.ndarray) -> np.ndarray:
            groups = pd.Series(time_s).groupby(list(by))
            return (groups.transform("max") - groups.transform("min")).to_numpy()

        is_passing = span_s(key, area) < np.minimum(_SETTLED_S, span_s(key) / 3)
        rows = pd.DataFrame({"key": key, "cell": cell})[~is_passing].drop_duplicates().to_numpy(np.int64)
        return {RANGES: np.unique(np.concatenate([rows, self._rows]), axis=0)}

    @cached_property
    def _tree(self) -> KDTree:
        keys, cells = self._rows.T
        x, y = cell_centre(cells, self._geographic, self._cell_m)
        return KDTree(np.column_stack([in_space(x, y, self._geographic), keys * _KEYS_APART_M]))

    @cached_property
    def _keys(self) -> np.ndarray:
        return np.unique(self._rows[:, 0])

    def has(self, key: np.ndarray) -> np.ndarray:
        return np.isin(key, self._keys)

    def distance_m(self, key: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """From each place to the range of its key; NaN if that has none."""
        distance_m, known = np.full(len(key), np.nan), self.has(key) & np.isfinite(x)
        if known.any():
            places = in_space(x[known], y[known], self._geographic)
            distance_m[known] = self._tree.query(np.column_stack([places, key[known] * _KEYS_APART_M]))[0]
        return distance_m

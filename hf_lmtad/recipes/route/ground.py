"""Counts of where strides went, which way, and whose range lies where. They see what a small model smooths over."""

from functools import cached_property

import numpy as np
import pandas as pd
lazy from scipy.spatial import KDTree

from hf_lmtad.corpus import Trajectories
from hf_lmtad.corpus.positions import in_space
from hf_lmtad.recipes.base import Counts
from hf_lmtad.recipes.route.movers import HISTORY_TRIPS
from hf_lmtad.recipes.route.stride_tokens import heading_codes
from hf_lmtad.recipes.route.strides import LENGTHS, LONG, Strides
from hf_lmtad.tokenization.geometry import cell_centre, cell_codes, shorter_way
from hf_lmtad.tokenization.lookup import Lookup
from hf_lmtad.tokenization.scheme import Scheme
from hf_lmtad.tokenization.traffic import counted, looked_up

_SIZES = 8  # of cells, each twice the one before; a code's lowest three bits say which
_FINEST_CELL = 1 / 32  # of a usual trip's extent
_AREA_WEIGHTS = 0.25 ** np.arange(_SIZES)  # which turn each size's count into a density
_LEAST_SHARE = 1e-4  # of the trips are taken to visit even an empty cell of the largest size
_WAYS = 8  # headings
_TWO_WAY_RATIO = 2  # or a long voyage with the thinner of two streams would add up to a finding
_RANGE_AREA = 4  # trip extents across
_SETTLED_S = 21 * 86_400  # an area is part of a range if visits to it span this, or a third of the mover's history
_KEYS_APART_M = 1e11  # in the fourth dimension of the tree, so that no range is nearer than one's own


class Ground:
    def __init__(self, scheme: Scheme, counts: Counts) -> None:
        assert scheme.strides
        self._scheme, self._counts, self._extent_m = scheme, counts, scheme.strides.extent_m

    def count(self, points: Trajectories, strides: Strides, keys: list[np.ndarray]) -> dict[str, np.ndarray]:
        """The counts so far, with these short strides added. `keys` are tokens for each trip, or -1 for none."""
        seen = ~strides.rows["is_unseen"]
        rows, trip = strides.rows[seen], strides.owner[seen]
        cells = self._cells(rows["x"], rows["y"])
        arrays = counted("ground", cells.ravel(), np.tile(trip, _SIZES), self._counts)
        trips = len(points) + self._counts.get("ground.trips", 0)
        others = looked_up("ground", arrays)(cells.ravel()).reshape(cells.shape) - 1
        arrays |= {
            "ground.trips": np.array([trips]).ravel(),
            "ground.usual": _rarity(others, trips).mean(keepdims=True),
        }
        # One ferry that crosses a hundred times is no more of a stream than one ship.
        mover = pd.factorize(np.where(pd.isna(points.user_id), points.trajectory_id, points.user_id))[0]
        closed = ~rows["is_open"]
        arrays |= counted("ways", self._way_codes(rows[closed]), mover[trip[closed]], self._counts)
        ranges = [self._ranges(rows, trip, own) for own in keys]
        ranges += [self._counts["ranges"]] if "ranges" in self._counts else []
        return arrays | {"ranges": np.unique(np.concatenate(ranges), axis=0)}

    def _cells(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """(sizes, places)"""
        finest_m = self._extent_m * _FINEST_CELL
        return np.array(
            [cell_codes(x, y, self._scheme.geographic, finest_m * 2**k) * _SIZES + k for k in range(_SIZES)]
        )

    @cached_property
    def _ground(self) -> Lookup:
        return looked_up("ground", self._counts)

    @cached_property
    def _ways(self) -> Lookup:
        return looked_up("ways", self._counts)

    @property
    def trips(self) -> int:
        return int(self._counts["ground.trips"][0])

    def visitors(self, rows: np.ndarray) -> np.ndarray:
        """(sizes, strides): the known trips that pass where each stride ends."""
        cells = self._cells(rows["end_x"], rows["end_y"])
        return self._ground(cells.ravel()).reshape(cells.shape)

    def strangeness(self, rows: np.ndarray) -> np.ndarray:
        """Nats by which fewer trips pass than at a usual place. It goes on rising with the distance from any.

        Where trips keep to a few routes, leaving them says more than where they go everywhere.
        """
        usual = self._counts["ground.usual"][0]
        return (_rarity(self.visitors(rows), self.trips) - usual) / max(usual, 1)

    def _way_codes(self, rows: np.ndarray) -> np.ndarray:
        """The cell at the middle of each stride, with its heading in the lowest bits."""
        x, y = (rows["x"] + rows["end_x"]) / 2, (rows["y"] + rows["end_y"]) / 2
        if self._scheme.geographic:
            x = shorter_way(rows["x"] + shorter_way(rows["end_x"] - rows["x"]) / 2)
        cells = cell_codes(x, y, self._scheme.geographic, 2 * self._scheme.cell_m)
        return cells * _WAYS + heading_codes(rows["east_m"], rows["north_m"], _WAYS)

    def streams(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How many movers go each stride's way there, and how many the other way. Neighbouring headings count half."""
        codes, turns = self._way_codes(rows), np.array([0, 1, 7, 4, 3, 5])[:, None]
        counts = self._ways((codes & -_WAYS | (codes + turns) & (_WAYS - 1)).ravel())
        ahead, left, right, back, back_left, back_right = counts.reshape(len(turns), -1)
        return ahead + (left + right) / 2, back + (back_left + back_right) / 2

    def against_the_stream(self, rows: np.ndarray) -> np.ndarray:
        """Log of the movers against each stride over those with it."""
        along, against = self.streams(rows)
        ratio = (against + 1) / (along + 1)
        return np.log(np.where(ratio > 1, np.maximum(ratio / _TWO_WAY_RATIO, 1), ratio))

    def _ranges(self, rows: np.ndarray, trip: np.ndarray, key: np.ndarray) -> np.ndarray:
        """Rows of a key and a cell. One stay somewhere else, even of many days, does not make it part of a range."""
        has_history = (key >= 0) & (np.bincount(key + 1)[key + 1] >= HISTORY_TRIPS)
        rows, trip = rows[has_history[trip]], trip[has_history[trip]]
        cell, area = (
            cell_codes(rows["x"], rows["y"], self._scheme.geographic, self._extent_m * size)
            for size in (LENGTHS[LONG], _RANGE_AREA)
        )
        time_s = pd.Series(rows["time_s"])

        def span_s(*by: np.ndarray) -> np.ndarray:
            groups = time_s.groupby(list(by))
            return (groups.transform("max") - groups.transform("min")).to_numpy()

        is_passing = span_s(key[trip], area) < np.minimum(_SETTLED_S, span_s(key[trip]) / 3)
        return pd.DataFrame({"key": key[trip], "cell": cell})[~is_passing].drop_duplicates().to_numpy(np.int64)

    @cached_property
    def _range_tree(self) -> KDTree:
        keys, cells = self._counts["ranges"].T
        x, y = cell_centre(cells, self._scheme.geographic, self._extent_m * LENGTHS[LONG])
        return KDTree(np.column_stack([in_space(x, y, self._scheme.geographic), keys * _KEYS_APART_M]))

    @cached_property
    def _range_keys(self) -> np.ndarray:
        return np.unique(self._counts["ranges"][:, 0])

    def has_range(self, key: np.ndarray) -> np.ndarray:
        return np.isin(key, self._range_keys)

    def from_range_m(self, rows: np.ndarray, key: np.ndarray) -> np.ndarray:
        """From where each stride begins to the range of its key; NaN if that has none."""
        distance_m, known = np.full(len(rows), np.nan), self.has_range(key)
        if known.any():
            places = in_space(rows["x"][known], rows["y"][known], self._scheme.geographic)
            distance_m[known] = self._range_tree.query(np.column_stack([places, key[known] * _KEYS_APART_M]))[0]
        return distance_m


def _rarity(visitors: np.ndarray, trips: int | np.ndarray) -> np.ndarray:
    return -np.log(_AREA_WEIGHTS @ visitors / trips + _AREA_WEIGHTS[-1] * _LEAST_SHARE)

"""Counts of where strides went, which way, and whose range lies where. They see what a small model smooths over."""

from functools import cached_property

import numpy as np
import pandas as pd

from hf_lmtad.corpus import Trajectories
from hf_lmtad.corpus.trips import mover_names
from hf_lmtad.recipes.base import Counts
from hf_lmtad.recipes.ranges import Ranges
from hf_lmtad.recipes.route.movers import HISTORY_TRIPS
from hf_lmtad.recipes.route.stride_tokens import heading_codes
from hf_lmtad.recipes.route.strides import LENGTHS, LONG, Strides
from hf_lmtad.recipes.route.waits import Waits
from hf_lmtad.tokenization.geometry import cell_codes, shorter_way
from hf_lmtad.tokenization.lookup import Lookup
from hf_lmtad.tokenization.scheme import Scheme
from hf_lmtad.tokenization.traffic import counted, looked_up

_SIZES = 8  # of cells, each twice the one before; a code's lowest three bits say which
_FINEST_CELL = 1 / 32  # of a usual trip's extent
_AREA_WEIGHTS = 0.25 ** np.arange(_SIZES)  # which turn each size's count into a density
_LEAST_SHARE = 1e-4  # of the trips are taken to visit even an empty cell of the largest size
_WAYS = 8  # headings
# Two-way roads are lopsided: more fares go to an airport than come back. A long way with the thinner stream must not
# add up to a finding.
_TWO_WAY_RATIO = 3
_CHANCE_DEVIATIONS = 2  # by which a count may fall short; or a thin stream's chance lows would add up along a road
_RANGE_AREA = 4  # trip extents across


class Ground:
    def __init__(self, scheme: Scheme, counts: Counts) -> None:
        self._scheme, self._counts, self._extent_m = scheme, counts, scheme.stride_scales.extent_m
        self.ranges = Ranges(counts, scheme.geographic, self._extent_m * LENGTHS[LONG], self._extent_m * _RANGE_AREA)
        self.waits = Waits(scheme, counts)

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
        mover = pd.factorize(mover_names(points))[0]
        closed = ~rows["is_open"]
        arrays |= counted("ways", self._way_codes(rows[closed]), mover[trip[closed]], self._counts)
        if self._scheme.stride_scales.took_s:
            arrays |= self.waits.count(strides)
        key = np.array(keys)
        has_history = (key >= 0) & (np.bincount(key.ravel() + 1)[key + 1] >= HISTORY_TRIPS)
        which, stride = np.nonzero(has_history[:, trip])
        return arrays | self.ranges.count(
            key[which, trip[stride]], *(rows[name][stride] for name in ("x", "y", "time_s"))
        )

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
        most_along = along + _CHANCE_DEVIATIONS * np.sqrt(along) + 0.5  # none seen counts as half a mover
        beyond_two_way = (against + 1) / (_TWO_WAY_RATIO * most_along)
        return np.log(np.where(ratio > 1, np.maximum(beyond_two_way, 1), ratio))

    def from_range_m(self, rows: np.ndarray, key: np.ndarray) -> np.ndarray:
        """From where each stride begins to the range of its key; NaN if that has none."""
        return self.ranges.distance_m(key, rows["x"], rows["y"])


def _rarity(visitors: np.ndarray, trips: int | np.ndarray) -> np.ndarray:
    return -np.log(_AREA_WEIGHTS @ visitors / trips + _AREA_WEIGHTS[-1] * _LEAST_SHARE)

"""Where movers often wait. The model judges a stride from its start, and cannot tell which will end at a berth."""

from functools import cached_property

import numpy as np

from hf_lmtad.corpus.trajectories import ordinals
from hf_lmtad.reading.times import DAY_S
from hf_lmtad.recipes.base import Counts
from hf_lmtad.recipes.route.strides import LENGTHS, MIDDLE, SHORT, Strides
from hf_lmtad.tokenization.geometry import cell_codes
from hf_lmtad.tokenization.lookup import Lookup
from hf_lmtad.tokenization.scheme import Scheme
from hf_lmtad.tokenization.traffic import counted, looked_up

_LEVELS = 32  # of a wait's length, each twice the one before; level 0 is any visit at all
_SHORTEST = 8  # times what a short stride usually takes
_FEWEST_DAYS = 3  # so that one jam, however many it held, makes no place to wait
_TRIPS, _DAYS = "waits.trips", "waits.days"


class Waits:
    """For each cell and level: the trips that waited at least that long there, and the days on which any did."""

    def __init__(self, scheme: Scheme, counts: Counts) -> None:
        self._geographic, self._scales, self._counts = scheme.geographic, scheme.stride_scales, counts

    @cached_property
    def _lookups(self) -> tuple[Lookup, Lookup]:
        return looked_up(_TRIPS, self._counts), looked_up(_DAYS, self._counts)

    def count(self, strides: Strides) -> dict[str, np.ndarray]:
        """The counts so far, with these short strides added."""
        is_timed = np.isfinite(strides.rows["time_s"])
        rows, trip = strides.rows[is_timed], strides.owner[is_timed]
        levels = self._levels(rows["took_s"]) + 1
        codes = self._cells(rows).repeat(levels) + ordinals(levels)
        day = np.unique(rows["time_s"] // DAY_S, return_inverse=True)[1]
        by_trip = counted(_TRIPS, codes, trip.repeat(levels), self._counts)
        return by_trip | counted(_DAYS, codes, day.repeat(levels), self._counts)

    def share(self, rows: np.ndarray, wait_s: np.ndarray) -> np.ndarray:
        """Of the known trips at each stride's place, that waited this long. NaN unless some did on several days."""
        levels, share = self._levels(wait_s), np.full(len(rows), np.nan)
        if len(long := np.flatnonzero(levels)):
            (trips, days), cells = self._lookups, self._cells(rows[long])
            waited = cells + levels[long]
            share[long] = np.where(days(waited) >= _FEWEST_DAYS, trips(waited) / np.maximum(trips(cells), 1), np.nan)
        return share

    def _levels(self, wait_s: np.ndarray) -> np.ndarray:
        doublings = np.log2(np.fmax(wait_s / (_SHORTEST * self._scales.took_s[SHORT]), 0.5))
        return np.minimum(np.floor(doublings) + 1, _LEVELS - 1).astype(np.int64)

    def _cells(self, rows: np.ndarray) -> np.ndarray:
        side_m = self._scales.extent_m * LENGTHS[MIDDLE]
        return cell_codes(rows["rest_x"], rows["rest_y"], self._geographic, side_m) * _LEVELS

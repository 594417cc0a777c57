"""Where trips end. Every trip ends in silence, so a silence is news only where hardly any trip has ended like that."""

from functools import cached_property

import numpy as np

from hf_lmtad.corpus import Trajectories
from hf_lmtad.recipes.base import Counts
from hf_lmtad.recipes.route.strides import LENGTHS, MIDDLE
from hf_lmtad.tokenization.geometry import cell_codes, displacements_m
from hf_lmtad.tokenization.lookup import Lookup
from hf_lmtad.tokenization.scheme import Scheme
from hf_lmtad.tokenization.traffic import counted, looked_up

# Cells are shares of a usual trip's extent, from large to small. Three sets with different borders are averaged.
_CELLS = np.outer((1, 2 ** (1 / 3), 2 ** (-1 / 3)), (1 / 2, 1 / 4, 1 / 8, 1 / 16))
_UNDER_WAY = 0.25  # of the usual speed
_PRIOR_TRIPS = 10  # a cell's own counts outweigh the larger cell's once this many trips have been in it
_STEPS_A_NAT = 100  # in which the known endings' surprisals are stored


class Endings:
    """Counts, for each cell, the trips that were in it and those that ended in it, under way and at rest apart."""

    def __init__(self, scheme: Scheme, counts: Counts) -> None:
        self._scheme, self._scales, self._counts = scheme, scheme.stride_scales, counts

    def count(self, points: Trajectories) -> dict[str, np.ndarray]:
        """The counts so far, with these trips added."""
        points = points.take(np.flatnonzero(points.lengths > 1))
        moves = np.delete(np.arange(len(points.x)), points.offsets[:-1])
        lasts, trips = points.offsets[1:] - 1, np.arange(len(points))
        arrays: dict[str, np.ndarray] = {}
        for name, at in (("passes", moves), ("ends", lasts)):
            for k, codes in enumerate(self._codes(points, at)):
                arrays |= counted(f"endings.{name}.{k}", codes, points.owner[at], self._counts)
        steps = Endings(self._scheme, arrays)._surprisal_steps(points, own=1)
        return arrays | counted("endings.known", steps, trips, self._counts)

    def rarity(self, points: Trajectories) -> np.ndarray:
        """The share of known trips whose end was as surprising as it would be for these, of two fixes or more."""
        if "endings.known.codes" not in self._counts:
            return np.ones(len(points))
        steps, trips = self._counts["endings.known.codes"], self._counts["endings.known.counts"]
        as_surprising = np.append(trips[::-1].cumsum()[::-1], 0)
        return (1 + as_surprising[steps.searchsorted(self._surprisal_steps(points))]) / (1 + trips.sum())

    def _codes(self, points: Trajectories, at: np.ndarray) -> list[np.ndarray]:
        """For all the data, and then for each size of cell: where these fixes lie, and whether they are under way."""
        scales, gap_s = self._scales, points.time_s[at] - points.time_s[at - 1]
        usual_m_s = scales.extent_m * LENGTHS[MIDDLE] / scales.took_s[MIDDLE]
        is_under_way = np.hypot(*displacements_m(points, at - 1, at)) > _UNDER_WAY * usual_m_s * gap_s
        where = points.x[at], points.y[at], points.geographic
        cells = [np.zeros(len(at), np.int64), *(cell_codes(*where, scales.extent_m * share) for share in _CELLS.flat)]
        return [own * 2 + is_under_way for own in cells]

    @cached_property
    def _lookups(self) -> dict[str, list[Lookup]]:
        maps = range(1 + _CELLS.size)
        return {name: [looked_up(f"endings.{name}.{k}", self._counts) for k in maps] for name in ("passes", "ends")}

    def _surprisal_steps(self, points: Trajectories, own: int = 0) -> np.ndarray:
        """That each trip ends with its last fix. `own` is 1 for trips among the counted, to leave each one out."""
        codes = self._codes(points, points.offsets[1:] - 1)
        passes, ends = (
            np.array([find(cells) for find, cells in zip(self._lookups[name], codes, strict=True)]) - own
            for name in ("passes", "ends")
        )
        chance = (ends[0] + 1) / (passes[0] + 2)
        for size in (1 + np.arange(_CELLS.size)).reshape(_CELLS.shape).T:
            chance = (ends[size] + _PRIOR_TRIPS * chance) / (passes[size] + _PRIOR_TRIPS)
        return np.rint(-np.log(chance.mean(0)) * _STEPS_A_NAT).astype(np.int64)

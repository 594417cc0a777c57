"""Where the training data went: plain counts, which see rare things that a small model smooths over."""

from collections.abc import Mapping, Sequence

import numpy as np

from hf_lmtad.corpus.trajectories import Trajectories
from hf_lmtad.tokenization.geometry import cell_codes
from hf_lmtad.tokenization.lookup import Lookup
from hf_lmtad.tokenization.scheme import Scheme, count_visitors, thinned

SIDES = {"lane": 0.5, "road": 1, "district": 8, "region": 128}  # of each map's cells, in the scheme's cells


class Traffic:
    """`arrays` holds NAME.codes and NAME.counts for each map. A count is of trajectories, not points."""

    def __init__(self, scheme: Scheme, maps: Sequence[str], arrays: Mapping[str, np.ndarray]) -> None:
        self.scheme, self.arrays = scheme, arrays
        self._counts = {name: looked_up(name, arrays) for name in maps}

    def visitors(self, name: str, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self._counts[name](cell_codes(x, y, self.scheme.geographic, self.scheme.cell_m * SIDES[name]))


def count_traffic(
    points: Trajectories, scheme: Scheme, maps: Sequence[str], earlier: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    points, _ = thinned(points, scheme.thin_s)
    arrays = {"trajectories": np.array([len(points)]) + earlier.get("trajectories", 0)}
    for name in maps:
        cells = cell_codes(points.x, points.y, points.geographic, scheme.cell_m * SIDES[name])
        arrays |= counted(name, cells, points.owner, earlier)
    return arrays


def counted(
    name: str, codes: np.ndarray, owner: np.ndarray, earlier: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """A map of how many distinct owners have each code, added to an earlier map of that name."""
    codes, counts = count_visitors(codes, owner)
    if f"{name}.codes" in earlier:
        codes, counts = np.append(codes, earlier[f"{name}.codes"]), np.append(counts, earlier[f"{name}.counts"])
    codes, index = np.unique(codes, return_inverse=True)
    return {f"{name}.codes": codes, f"{name}.counts": np.bincount(index, counts).astype(np.int32)}


def looked_up(name: str, arrays: Mapping[str, np.ndarray]) -> Lookup:
    return Lookup(arrays[f"{name}.codes"], arrays[f"{name}.counts"], 0)

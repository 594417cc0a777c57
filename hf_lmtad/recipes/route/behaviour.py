"""What a kind of behaviour is given to judge by, and what it must say."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hf_lmtad.corpus import Trajectories
from hf_lmtad.recipes import folds
from hf_lmtad.recipes.base import Statistic
from hf_lmtad.recipes.route.bins import NO_BIN, Forecast
from hf_lmtad.recipes.route.ground import Ground
from hf_lmtad.recipes.route.strides import Strides, turned
from hf_lmtad.recipes.scales import Tail
from hf_lmtad.tokenization.scheme import StrideScales
from hf_lmtad.words import Dialect

# Evidence is in nats. The surprisal of one stride counts nearly as it stands. A sum over strides is taken by its log,
# since neighbouring strides repeat each other, and must reach 4 nats: about 1 in 50 by the model's own account.
ONE_STRIDE = Tail(material=0, least_unit=0.7, most_unit=1)
MANY_STRIDES = Tail(material=4, least_unit=0.1, most_unit=0.35, knee=4)
_NO_CHANCE = np.float32(1e-9)


@dataclass
class Walk:
    """Some trajectories in strides of one length, with what the model expected of each."""

    points: Trajectories
    strides: Strides
    radius_m: float
    heading: np.ndarray  # each stride's code
    heading_chances: np.ndarray  # (strides, headings)
    values: dict[str, np.ndarray]  # of each ordered head
    forecasts: dict[str, Forecast]
    range_key: np.ndarray  # for each trajectory, the token of its mover or else of its class
    has_own_range: np.ndarray
    scales: StrideScales
    ground: Ground
    say: Dialect

    @property
    def rows(self) -> np.ndarray:
        return self.strides.rows

    @cached_property
    def length_m(self) -> np.ndarray:
        return np.hypot(self.rows["east_m"], self.rows["north_m"])

    @cached_property
    def turn(self) -> np.ndarray:
        """From the stride before, in radians to the right. NaN where either has no heading."""
        bearing = np.where(self.heading == NO_BIN, np.nan, np.arctan2(self.rows["east_m"], self.rows["north_m"]))
        return turned(self.rows["last_bearing"], bearing)

    @cached_property
    def _near_chances(self) -> np.ndarray:
        """Of each heading or one beside it."""
        chances = self.heading_chances
        return np.minimum(chances + np.roll(chances, 1, 1) + np.roll(chances, -1, 1) + _NO_CHANCE, 1)

    def _of_heading(self, values: np.ndarray) -> np.ndarray:
        return np.where(self.heading == NO_BIN, np.nan, values[np.arange(len(values)), self.heading])

    @cached_property
    def heading_nats(self) -> np.ndarray:
        """The surprisal of going roughly this way."""
        return -np.log(self._of_heading(self._near_chances))

    @property
    def excess_heading_nats(self) -> np.ndarray:
        """Beyond what the model expects to be surprised by, which is much where movers go every way.

        Missing the usual heading by one bin may be a real deviation or only rounding, so it counts half.
        """
        nats = -np.log(self._near_chances * (self.heading_chances + _NO_CHANCE)) / 2
        return self._of_heading(nats) - np.einsum("ij,ij->i", self.heading_chances, nats)


class Behaviour(ABC):
    """One kind of finding. A new one is a subclass, listed in `behaviours_of`."""

    statistic: Statistic
    lengths: tuple[int, ...]  # of the strides that it looks at; the oddest counts
    fold = folds.BURST
    needs_the_end = False  # it judges finished trajectories only

    @abstractmethod
    def evidence(self, walk: Walk) -> np.ndarray:
        """For each stride; NaN for none."""

    def stretch(self, evidence: np.ndarray) -> tuple[int, int]:
        """Which of one trajectory's strides the finding covers, as a half-open range."""
        if self.fold == folds.BURST:
            return folds.strongest_stretch(evidence)
        return (top := folds.highest_step(evidence)), top + 1

    @abstractmethod
    def words(self, walk: Walk, strides: slice) -> str:
        """What the mover did over these strides, against what is usual."""

    def points(self, walk: Walk, strides: slice) -> tuple[int, int]:
        """The first and last points of the finding."""
        return int(walk.rows["start"][strides.start]), int(walk.rows["end"][strides.stop - 1])

    def beyond_s(self, walk: Walk, strides: slice) -> float:
        """How long the finding lasts after its last point."""
        return 0

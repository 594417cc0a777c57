"""What a recipe is: its tokens, statistics, statuses and words."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from hf_lmtad.corpus import Cut, Trajectories
from hf_lmtad.model.network import SIZES, Size
from hf_lmtad.model.passes import POINTS, Pass
from hf_lmtad.model.readouts import Predictions
from hf_lmtad.model.windows import window_holding
from hf_lmtad.recipes import folds
from hf_lmtad.recipes.scales import Scaling
from hf_lmtad.tokenization.scheme import Scheme
from hf_lmtad.tokenization.steps import Steps
from hf_lmtad.tokenization.traffic import Traffic, count_traffic
from hf_lmtad.tokenization.vocabulary import Vocabulary

BEHAVIOUR, POSITION = "behaviour", "position"
EPISODE = "episode"  # the kind of a finding that spans several trajectories

type Counts = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Statistic:
    """One way of being odd."""

    name: str
    scaling: Scaling
    kinds: tuple[str, ...] = ()  # of the findings that it gives, if not its name
    category: str = BEHAVIOUR
    is_fenced: bool = False  # held-out trajectories far out in it are taken for anomalies
    is_decisive: bool = False  # any value at all is flagged, outside the alert rate

    @property
    def finding_kinds(self) -> tuple[str, ...]:
        return self.kinds or (self.name,)


class Observed(NamedTuple):
    points: Trajectories
    steps: Steps
    predictions: Predictions


class Sizes(NamedTuple):
    """For each trajectory, logs of what gives it more chances to look odd. NaN if unknown."""

    duration: np.ndarray
    distance: np.ndarray
    gap: np.ndarray


@dataclass
class Measured:
    """What a recipe makes of some trajectories. Arrays have a value for each, unless they say otherwise."""

    seen: Observed
    statistics: dict[str, folds.Folded]
    perplexity: np.ndarray
    status: np.ndarray
    is_scored: np.ndarray
    is_stranger: np.ndarray | None = None  # whose days are compared with other strangers'
    sizes: Sizes | None = None
    evidence: dict[str, Any] = field(default_factory=dict)  # whatever the recipe needs for its words


class Finding(NamedTuple):
    first: int  # its first and last points, among all that were measured; -1 in a trajectory that has none
    last: int
    kind: str
    text: str
    beyond_s: float = 0  # how long it lasts after its last point, where a log was cut into trips


class Lesson(NamedTuple):
    """Sequences to train on. A negative target stands for that token or any later one of its head."""

    reading: str
    inputs: np.ndarray  # (steps, fields)
    targets: np.ndarray  # (steps, heads)
    offsets: np.ndarray


class Recipe(ABC):
    statistics: Sequence[Statistic]
    maps: Sequence[str] = ("region",)  # of traffic; the region tells data from elsewhere
    names_expectations = True  # its findings say which token the model expected
    episodes_of: Literal["days", "trips"] | None = None
    is_plain = False  # a step is one token, as in any language model
    flags_by_perplexity = False  # unless an alert rate is asked for
    size: Size = SIZES["small"]  # of its model, unless the user chooses
    labels: Sequence[str] = ()  # that it reads from points, besides those among the scheme's fields

    def __init__(self, vocabulary: Vocabulary, cut: Cut, counts: Counts) -> None:
        self.vocabulary, self.scheme, self.cut, self.counts = vocabulary, vocabulary.scheme, cut, counts

    @classmethod
    @abstractmethod
    def fit_scheme(cls, points: Trajectories, scheme: Scheme, scales: Mapping[str, float]) -> Scheme:
        """Scales and fields for this data. `scheme` holds the fields that the user asked for."""

    @classmethod
    def grow_scheme(cls, points: Trajectories, scheme: Scheme) -> Scheme:
        """Before a model learns from more data."""
        return scheme

    @classmethod
    def more_tokens(cls, points: Trajectories, scheme: Scheme) -> list[str]:
        """Besides those of the scheme's fields."""
        return []

    def count(self, points: Trajectories) -> dict[str, np.ndarray]:
        """The recipe's counts so far, with these trajectories added."""
        return count_traffic(points, self.scheme, self.maps, self.counts)

    @cached_property
    def traffic(self) -> Traffic:
        return Traffic(self.scheme, self.maps, self.counts)

    @abstractmethod
    def steps(self, points: Trajectories, finished: bool = True) -> Steps:
        """The reading that gives perplexity and each point's surprisal."""

    @abstractmethod
    def heads(self) -> dict[str, list[np.ndarray]]:
        """For each reading, the ids that each softmax runs over."""

    def positions_for(self, lengths: np.ndarray) -> int:
        """The model's window, given the training trajectories' steps. More than the recent past gains nothing."""
        return window_holding(np.quantile(lengths, 0.99), most=128)

    def lessons(self, points: Trajectories, rng: np.random.Generator | None) -> list[Lesson]:
        """One epoch. With no `rng`, the trajectories just as they would be scored."""
        steps = self.steps(points)
        return [Lesson(POINTS, steps.inputs, steps.targets, steps.offsets)]

    def trimming_nats(self) -> np.ndarray | None:
        """What to add to each token's surprisal, if training is to pass over sequences that look like faults.

        A sequence is spared if most of its steps are given a token that has NaN here.
        """
        return None

    def ordered_heads(self) -> list[np.ndarray]:
        """The heads whose tokens are bins of a quantity, from low to high."""
        return []

    def variants(self, points: Trajectories) -> list[Trajectories]:
        """Held-out trajectories as they might also have been logged, to learn what that alone does to a score."""
        return []

    def as_strangers(self, points: Trajectories) -> Trajectories | None:
        """Held-out trajectories as if their users were unknown, if strangers are calibrated apart."""
        return None

    @abstractmethod
    def measure(self, run: Pass, explain: bool = False) -> Measured: ...

    @abstractmethod
    def findings(self, measured: Measured, i: int, statistic: str) -> list[Finding]:
        """Where and how trajectory `i` is odd in this statistic."""


def folded(
    run: Pass, name: str, how: int, evidence: np.ndarray, offsets: np.ndarray, last_is_open: bool = False
) -> folds.Folded:
    """A statistic of each trajectory so far. `name` must be its own, as a monitor keeps its state under it."""
    return folds.fold(how, evidence.astype(float), offsets, run.memory(name, dtype=folds.STATE), last_is_open)

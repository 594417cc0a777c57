"""The paper's recipe: one token to a step, one softmax, and log-perplexity as the score."""

from abc import abstractmethod
from collections.abc import Mapping

import numpy as np
import pandas as pd

from hf_lmtad.corpus import Trajectories
from hf_lmtad.model.passes import POINTS, Pass
from hf_lmtad.model.windows import window_holding
from hf_lmtad.recipes import folds
from hf_lmtad.recipes.base import Finding, Lesson, Measured, Observed, Recipe, Statistic, folded
from hf_lmtad.recipes.explanations import at_step, contrast
from hf_lmtad.recipes.scales import Scale
from hf_lmtad.recipes.statuses import Tally
from hf_lmtad.tokenization.scheme import PAPER_CELL_M, Scheme, fit_days, fit_routes, offered_fields, with_fields
from hf_lmtad.tokenization.steps import Steps, one_after_another
from hf_lmtad.tokenization.vocabulary import SOT

FEWEST_FOR_OWN_THRESHOLD = 5


class _Paper(Recipe):
    statistics = (Statistic("perplexity", Scale(), kinds=("unexpected",)),)
    is_plain = flags_by_perplexity = True

    def positions_for(self, lengths: np.ndarray) -> int:
        """The paper's model sees a whole trajectory."""
        return window_holding(lengths.max() + 2, most=1024)

    def heads(self) -> dict[str, list[np.ndarray]]:
        return {POINTS: [np.arange(len(self.vocabulary.tokens))]}

    @abstractmethod
    def _limits(self, tally: Tally) -> tuple[np.ndarray, np.ndarray]: ...

    def measure(self, run: Pass, explain: bool = False) -> Measured:
        steps = run.unread(self.steps(run.points, run.finished))
        seen = Observed(run.points, steps, run.repeated_surprisals(steps.inputs, steps.targets, steps.offsets, explain))
        mean = folded(run, "perplexity", folds.MEAN, seen.predictions.surprisal[:, 0], steps.offsets)
        tally = Tally(run, seen, self)
        return Measured(seen, {"perplexity": mean}, tally.perplexity, *self._limits(tally))

    def findings(self, measured: Measured, i: int, statistic: str) -> list[Finding]:
        seen = measured.seen
        first, end = seen.steps.offsets[i : i + 2]
        step = first + folds.highest_step(seen.predictions.surprisal[first:end, 0])
        return [at_step(seen, step, "unexpected", contrast(seen, step, 0, self.vocabulary))]


class PaperRoutes(_Paper):
    @classmethod
    def fit_scheme(cls, points: Trajectories, scheme: Scheme, scales: Mapping[str, float]) -> Scheme:
        return with_fields(fit_routes(points, scheme, scales, least_cell_m=PAPER_CELL_M), ["cell"], [])

    def steps(self, points: Trajectories, finished: bool = True) -> Steps:
        return one_after_another(points, self.vocabulary, start=[SOT], has_end=finished)

    def _limits(self, tally: Tally) -> tuple[np.ndarray, np.ndarray]:
        return tally.of_routes(any_rate=False, judged_anywhere=False)


class PaperRoutines(_Paper):
    """The model learns where a day ends, but perplexity is of the visits alone, as in the paper's equation 6.

    So a day without visits has none.
    """

    episodes_of = "days"

    @classmethod
    def fit_scheme(cls, points: Trajectories, scheme: Scheme, scales: Mapping[str, float]) -> Scheme:
        return with_fields(fit_days(points, scheme, scales), offered_fields(points)[:1], ["user", "weekday"])

    def steps(self, points: Trajectories, finished: bool = True) -> Steps:
        return one_after_another(points, self.vocabulary, start=[], has_end=False)

    def lessons(self, points: Trajectories, rng: np.random.Generator | None) -> list[Lesson]:
        steps = one_after_another(points, self.vocabulary, start=[], has_end=True)
        return [Lesson(POINTS, steps.inputs, steps.targets, steps.offsets)]

    def _limits(self, tally: Tally) -> tuple[np.ndarray, np.ndarray]:
        return tally.of_days()


def fit_thresholds(perplexity: np.ndarray, user_id: np.ndarray) -> tuple[float, dict[str, float]]:
    """The mean plus one standard deviation of training perplexity: over everyone, and for each user."""
    values = pd.Series(perplexity)
    users = values.groupby(user_id).agg(["mean", "std", "count"])
    users = users[users["count"] >= FEWEST_FOR_OWN_THRESHOLD]
    return float(values.mean() + values.std()), (users["mean"] + users["std"]).round(5).to_dict()

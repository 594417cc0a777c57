"""From trajectories to results. Batches and the live monitor both go through a recipe's `measure`, and `judge`."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from transformers import GPT2LMHeadModel

from hf_lmtad.corpus import Trajectories
from hf_lmtad.model.engine import Engine
from hf_lmtad.model.passes import Pass
from hf_lmtad.model.readouts import Heads
from hf_lmtad.recipes.base import BEHAVIOUR, POSITION, Measured, Sizes
from hf_lmtad.recipes.explanations import step_table
from hf_lmtad.recipes.scales import HIGH_SHARE
from hf_lmtad.scoring.calibration import Calibration, Kinds, Scores, statistics_for
from hf_lmtad.scoring.held_out import HeldOut
from hf_lmtad.scoring.register import NEW, Register
from hf_lmtad.scoring.results import Results, Verdicts, joined
from hf_lmtad.scoring.spans import Case, spans_of
from hf_lmtad.tokenizer import TrajectoryTokenizer

_UNFLAGGED_EXPLAINED = 0.1  # with no flags to go by, this share gets reasons


class Judged(NamedTuple):
    verdicts: Verdicts
    scores: Scores
    p_values: np.ndarray  # (trajectories, statistics): as if each were the whole score


class Scan(NamedTuple):
    """What a scan leaves beside the model of its first fold. A model finds little in what it was trained on."""

    register: Register
    others: Sequence[Detector]  # of the later folds


class Share(NamedTuple):
    """Some trajectories, and a detector that never saw them."""

    detector: Detector
    points: Trajectories
    rows: np.ndarray  # their positions among all


class Detector:
    calibration: Calibration  # set once there is one
    scan: Scan | None = None

    def __init__(self, model: GPT2LMHeadModel, tokenizer: TrajectoryTokenizer, stock_forward: bool = False) -> None:
        self.tokenizer, self.recipe, self.engine = tokenizer, tokenizer.recipe, Engine(model, stock_forward)
        self.heads = {reading: Heads(model, ids) for reading, ids in self.recipe.heads().items()}
        self._narrowed: dict[tuple[str, ...], Detector] = {}

    def only(self, kinds: Kinds) -> Detector:
        """This detector for some kinds of finding alone, with the whole alert rate spent on them."""
        if kinds is None:
            return self
        names = tuple(statistic.name for statistic in statistics_for(self.recipe.statistics, kinds))
        if names not in self._narrowed:
            self._narrowed[names] = self._with(self.calibration.only(kinds), self.scan)
        return self._narrowed[names]

    def _with(self, calibration: Calibration, scan: Scan | None) -> Detector:
        twin = copy(self)
        twin.calibration, twin.scan, twin._narrowed = calibration, scan, {}
        vars(twin).pop("_of_folds", None)
        return twin

    @cached_property
    def _of_folds(self) -> list[Detector]:
        if not self.scan:
            return []
        calibration = self.calibration.for_the_scanned()
        return [own._with(calibration, None) for own in (self, *self.scan.others)]

    @property
    def by_fold(self) -> dict[int, Detector]:
        """For the trajectories of each fold of a scan, and for NEW ones."""
        return {NEW: self} | dict(enumerate(self._of_folds))

    def shares(self, points: Trajectories) -> list[Share]:
        fold = self.scan.register.fold_of(points) if self.scan else np.full(len(points), NEW)
        if (fold == NEW).all():
            return [Share(self, points, np.arange(len(points)))]
        rows = {number: np.flatnonzero(fold == number) for number in np.unique(fold).tolist()}
        return [Share(self.by_fold[number], points.take(own), own) for number, own in rows.items()]

    def measure(self, points: Trajectories, finished: bool = True, explain: bool = False) -> Measured:
        return self.recipe.measure(Pass(self.engine, self.heads, points, finished), explain)

    def explain(self, points: Trajectories) -> pd.DataFrame:
        """The trajectories keep their order."""
        tables = [
            step_table(fold.measure(own, explain=True).seen, fold.tokenizer.vocabulary)
            for fold, own, _ in self.shares(points)
        ]
        if len(tables) == 1:
            return tables[0]
        table, ids = pd.concat(tables), pd.Index(pd.unique(points.trajectory_id))
        return table.iloc[ids.get_indexer(table["trajectory_id"]).argsort(kind="stable")].reset_index(drop=True)

    def table(self, measured: Measured) -> HeldOut:
        """The statistics side by side, with NaN for those that a trajectory lacks."""
        count, statistics = len(measured.status), self.recipe.statistics
        values, peaks = np.full((2, count, len(statistics)), np.nan)
        for k, statistic in enumerate(statistics):
            if statistic.name in measured.statistics:
                values[:, k], peaks[:, k] = measured.statistics[statistic.name]
        sizes = np.column_stack(measured.sizes) if measured.sizes else np.full((count, len(Sizes._fields)), np.nan)
        return HeldOut(values, peaks, sizes, np.ones(count, bool))

    def judge(self, measured: Measured, alert_rate: float | None, finished: bool) -> Judged:
        table, status, user_id = self.table(measured), measured.status, measured.seen.points.user_id
        is_scored = measured.is_scored & (status == "ok") if self.calibration.is_demo else measured.is_scored
        values = np.where(is_scored[:, None], table.values, np.nan)

        def judged(calibration: Calibration, rows: Any) -> tuple[np.ndarray, ...]:
            scores = calibration.score(values[rows], table.sizes[rows], finished)
            alone = calibration.p_values(scores.oddness - scores.allowance[:, None], finished)
            return *scores, alone, *calibration.judge(scores, user_id[rows], alert_rate, finished)

        columns = judged(self.calibration, slice(None))
        if self.calibration.strangers and measured.is_stranger is not None and measured.is_stranger.any():
            for column, own in zip(columns, judged(self.calibration.strangers, measured.is_stranger), strict=True):
                column[measured.is_stranger] = own
        *parts, alone, p_value, flag = columns
        scores = Scores(*parts)
        status = np.where(is_scored & np.isnan(flag) & (status == "ok"), "uncalibrated", status)
        perplexity = np.where(is_scored, measured.perplexity, np.nan)
        category = self._categories(scores, alert_rate)
        verdicts = Verdicts(
            perplexity, scores.score, p_value, flag, status, scores.behaviour, scores.position, category
        )
        return Judged(verdicts, scores, alone)

    def _categories(self, scores: Scores, alert_rate: float | None) -> np.ndarray:
        """The rarer one. What is flagged only for an impossible fix is about position, however it behaved."""
        is_position = scores.position > np.fmax(scores.behaviour, -np.inf)
        if scores.is_decided.any():
            threshold = self.calibration.score_threshold(alert_rate)
            is_position |= scores.is_decided & ~(scores.behaviour - scores.allowance > (threshold or np.inf))
        return np.array([BEHAVIOUR, POSITION, None], object)[np.where(np.isnan(scores.score), 2, is_position)]

    def point_surprisal(self, measured: Measured) -> np.ndarray:
        """Summed over a point's tokens."""
        points, steps, predictions = measured.seen
        point, size = steps.point + 1, len(points.x) + 1  # NO_POINT comes first
        nats = np.bincount(point, np.nansum(predictions.surprisal, 1), size)[1:]
        tokens = np.bincount(point, (~np.isnan(predictions.surprisal)).sum(1), size)[1:]
        return np.where(tokens > 0, nats, np.nan)

    def score(self, points: Trajectories, alert_rate: float | None = None, finished: bool = True) -> Results:
        shares = self.shares(points)
        results = [fold.results(fold.measure(own, finished), alert_rate, finished) for fold, own, _ in shares]
        return joined(points, results, np.concatenate([share.rows for share in shares]))

    def results(self, measured: Measured, alert_rate: float | None, finished: bool) -> Results:
        points, judged = measured.seen.points, self.judge(measured, alert_rate, finished)
        verdicts = judged.verdicts
        is_odd = np.where(np.isnan(verdicts.flag), verdicts.p_value <= _UNFLAGGED_EXPLAINED, verdicts.flag > 0)
        odd = np.flatnonzero(is_odd | (verdicts.behaviour_score >= self.calibration.listed_from))
        explained, at = measured, odd
        if len(odd) and self.recipe.names_expectations:  # each step's likeliest token takes time to find
            explained, at = self.measure(points.take(odd), finished, explain=True), np.arange(len(odd))
        rate = alert_rate or self.calibration.alert_rate
        spans = {
            row: spans_of(self.recipe, explained, place, _case(judged, row), rate)
            for row, place in zip(odd.tolist(), at.tolist(), strict=True)
        }
        surprisal = self.point_surprisal(measured)
        surprisal[np.isnan(verdicts.score).repeat(points.lengths)] = np.nan
        rarities = self.calibration.rarities(self.table(measured).values)
        return Results(points, verdicts, surprisal, spans, rarities, self._odd_kinds(rarities, verdicts))

    def _odd_kinds(self, rarities: dict[str, np.ndarray], verdicts: Verdicts) -> np.ndarray:
        kinds = np.full(len(verdicts.score), "", object)
        for statistic in self.recipe.statistics:
            if statistic.category == BEHAVIOUR and statistic.name in rarities:
                odd = np.flatnonzero((rarities[statistic.name] < HIGH_SHARE) & ~np.isnan(verdicts.score))
                kinds[odd] = [f"{own},{statistic.finding_kinds[0]}".removeprefix(",") for own in kinds[odd]]
        return np.where(kinds == "", None, kinds)  # type: ignore[call-overload]


def _case(judged: Judged, row: int) -> Case:
    verdicts = judged.verdicts
    return Case(judged.scores.oddness[row], judged.p_values[row], verdicts.category[row], verdicts.p_value[row])

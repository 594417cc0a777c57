"""From trajectories to results. Batches and the live monitor both go through `measure` and `verdicts`."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from transformers import GPT2LMHeadModel

from hf_lmtad.corpus import Trajectories
from hf_lmtad.model.engine import Engine, Predictions
from hf_lmtad.scoring import statistics
from hf_lmtad.scoring.calibration import Calibration
from hf_lmtad.scoring.explanations import step_table
from hf_lmtad.scoring.paper import PaperRules
from hf_lmtad.scoring.results import Results, Verdicts, whereabouts
from hf_lmtad.scoring.routes import RouteRules
from hf_lmtad.scoring.routines import RoutineRules
from hf_lmtad.scoring.rules import Observed, Rules
from hf_lmtad.scoring.status import MARKS, has_new_user, marks_of, statuses
from hf_lmtad.tokenization.steps import NO_POINT, Steps
from hf_lmtad.tokenization.tokenizer import TrajectoryTokenizer

_UNFLAGGED_EXPLAINED = 0.1  # with no flags to go by, this share gets reasons
_MOST_KINDS, _KIND_MARGIN_NATS = 3, 2.0  # a reason names the channels this close to the strongest


class Measured(NamedTuple):
    seen: Observed
    evidence: np.ndarray  # (steps, running channels + 2 for perplexity + marks)
    running: np.ndarray  # their statistics after each step
    totals: np.ndarray  # (trajectories, ...) after the last step
    values: np.ndarray  # (trajectories, channels); NaN for those that an unfinished trajectory lacks


class Detector:
    calibration: Calibration  # set once there is one

    def __init__(self, model: GPT2LMHeadModel, tokenizer: TrajectoryTokenizer) -> None:
        self.tokenizer, scheme = tokenizer, tokenizer.scheme
        self.engine = Engine(model, tokenizer.vocabulary)
        by_kind = RouteRules if scheme.kind == "route" else RoutineRules
        self.rules: Rules = PaperRules(tokenizer) if scheme.recipe == "paper" else by_kind(tokenizer)
        running = [channel for channel in self.rules.channels if channel.statistic is not None]
        self.running_channels = len(running)
        self._kinds = np.array([channel.statistic for channel in running] + [statistics.SUM] * (2 + MARKS))
        self._ks = np.array([channel.k for channel in running])
        users = tokenizer.vocabulary.columns.get("user")
        self._users = (
            users if by_kind is RoutineRules and scheme.recipe == "default" and users and len(users.ids) > 1 else None
        )
        self.views = 2 if self._users else 1

    def views_of(self, steps: Steps) -> tuple[np.ndarray, np.ndarray]:
        """Inputs and targets; where users are compared with everyone, a second time with the user hidden."""
        if not self._users:
            return steps.inputs, steps.targets
        inputs = np.concatenate([steps.inputs, steps.inputs])
        inputs[len(steps.inputs) :, list(self.tokenizer.vocabulary.columns).index("user")] = self._users.unknown
        return inputs, np.concatenate([steps.targets, steps.targets])

    def observed(self, points: Trajectories, steps: Steps, views: Predictions) -> Observed:
        count = len(steps.point)
        own = Predictions(*(values[:count] for values in views))
        return Observed(points, steps, own, views.surprisal[len(views.surprisal) - count :])

    def observe(self, points: Trajectories, finished: bool = True, explain: bool = False) -> Observed:
        steps = self.tokenizer.steps(points, finished)
        offsets = np.append(steps.offsets, steps.offsets[1:] + steps.offsets[-1]) if self._users else steps.offsets
        predict = self.engine.predict if self.tokenizer.scheme.kind == "route" else self.engine.predict_distinct
        return self.observed(points, steps, predict(*self.views_of(steps), offsets, explain))

    def explain(self, points: Trajectories) -> pd.DataFrame:
        return step_table(self.observe(points, explain=True), self.tokenizer.vocabulary)

    def new_state(self, trajectories: int) -> np.ndarray:
        return statistics.new_state(trajectories, self.running_channels, len(self._kinds))

    def measure(self, seen: Observed, finished: bool, state: np.ndarray | None = None) -> Measured:
        """`state` holds the statistics of earlier steps, and is brought up to date."""
        surprisal, steps = seen.predictions.surprisal, seen.steps
        counted = surprisal == surprisal
        columns = [*self.rules.evidence(seen), np.where(counted, surprisal, 0).sum(1), counted.sum(1)]
        evidence = np.array([*columns, *marks_of(seen.points, steps, self.tokenizer)], float)
        state = self.new_state(len(steps.lengths)) if state is None else state
        running, totals = statistics.run(evidence, steps.offsets, self._kinds, self._ks, state)
        values = np.full((len(totals), len(self.rules.channels)), np.nan)
        values[:, : self.running_channels] = totals[:, : self.running_channels]
        for channel, whole in enumerate(self.rules.of_whole(seen) if finished else (), self.running_channels):
            values[:, channel] = whole
        return Measured(seen, evidence.T, running.T, totals, values)

    def limits(self, totals: np.ndarray, n_points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Perplexity, status, and whether each can be scored."""
        nats, tokens = totals[:, self.running_channels], totals[:, self.running_channels + 1]
        status, scored = statuses(totals[:, -MARKS:], n_points, tokens > 0, self.tokenizer.scheme.kind == "route")
        return np.where(scored, np.exp(nats / np.maximum(tokens, 1)), np.nan), status, scored

    def verdicts(
        self, measured: Measured, n_points: np.ndarray, alert_rate: float | None, finished: bool
    ) -> tuple[Verdicts, np.ndarray]:
        """Also each channel's part in the score."""
        perplexity, status, scored = self.limits(measured.totals, n_points)
        if self.calibration.is_demo:
            scored &= status == "ok"
            perplexity[~scored] = np.nan
        values, user_id = np.where(scored[:, None], measured.values, np.nan), measured.seen.points.user_id

        def judged(calibration: Calibration, rows: Any) -> tuple[np.ndarray, ...]:
            score = calibration.combine(oddness := calibration.oddness(values[rows]))
            return oddness, score, *calibration.judge(score, user_id[rows], alert_rate, finished)

        oddness, score, p_value, flag = judged(self.calibration, slice(None))
        if self.calibration.strangers and (new := has_new_user(measured.totals)).any():
            oddness[new], score[new], p_value[new], flag[new] = judged(self.calibration.strangers, new)
        status[scored & np.isnan(flag) & (status == "ok")] = "uncalibrated"
        is_position = np.array([channel.name == "jump" for channel in self.rules.channels])
        behaviour, position = (self.calibration.combine(oddness[:, own]) for own in (~is_position, is_position))
        category = np.where(np.isnan(score), None, np.where(position > behaviour, "position", "behaviour"))  # type: ignore[call-overload]
        return Verdicts(perplexity, score, p_value, flag, status, behaviour, position, category), oddness

    def point_surprisal(self, measured: Measured) -> np.ndarray:
        """Summed over a point's tokens."""
        point, size = measured.seen.steps.point + 1, len(measured.seen.points.x) + 1  # NO_POINT comes first
        nats, tokens = (np.bincount(point, measured.evidence[:, self.running_channels + k], size)[1:] for k in (0, 1))
        return np.where(tokens > 0, nats, np.nan)

    def score(self, points: Trajectories, alert_rate: float | None = None, finished: bool = True) -> Results:
        needs_words = self.tokenizer.scheme.recipe == "paper" or self.tokenizer.scheme.kind == "routine"
        measured = self.measure(self.observe(points, finished), finished)
        verdicts, oddness = self.verdicts(measured, points.lengths, alert_rate, finished)
        odd = np.flatnonzero(np.where(np.isnan(verdicts.flag), verdicts.p_value <= _UNFLAGGED_EXPLAINED, verdicts.flag))
        explained, at = measured, odd
        if len(odd) and needs_words:  # finding each step's likeliest token takes time, so it is done for these alone
            explained = self.measure(self.observe(points.take(odd), finished, explain=True), finished)
            at = np.arange(len(odd))
        pairs = zip(odd.tolist(), at.tolist(), strict=True)
        spans = {i: self._spans(explained, j, oddness[i], float(verdicts.p_value[i])) for i, j in pairs}
        surprisal = self.point_surprisal(measured)
        surprisal[np.isnan(verdicts.score).repeat(points.lengths)] = np.nan
        return Results(points, verdicts, surprisal, spans, self.calibration.rarities(measured.values))

    def _spans(self, measured: Measured, i: int, oddness: np.ndarray, p_value: float) -> list[dict[str, Any]]:
        points, steps = measured.seen.points, measured.seen.steps
        own = slice(*steps.offsets[i : i + 2].tolist())
        # A step about no point is pinned to the nearest one.
        point = np.where(steps.point[own] == NO_POINT, steps.before[own], steps.point[own]) - points.offsets[i]
        point, n_points = np.maximum(point, 0).tolist(), int(points.lengths[i])
        order = np.argsort(-oddness)[:_MOST_KINDS]
        spans: dict[str, dict[str, Any]] = {}
        for channel in order[oddness[order] >= oddness[order[0]] - _KIND_MARGIN_NATS].tolist():
            evidence = measured.evidence[own, min(channel, self.running_channels)]
            for first, end, kind, text in self.rules.findings(
                measured.seen, own, self.rules.channels[channel].name, evidence
            ):
                span = {"start": point[first], "end": min(point[end - 1] + 1, n_points), "kind": kind, "text": text}
                span["category"] = "position" if self.rules.channels[channel].name == "jump" else "behaviour"
                span |= {"score": float(oddness[channel]), "p_value": p_value}
                ends = [int(points.offsets[i]) + point[k] if n_points else -1 for k in (first, end - 1)]
                span |= whereabouts(points, *ends)
                spans.setdefault(f"{first} {text}", span)
        return list(spans.values())

"""Statistics -> scores, p-values and flags, by comparison with trajectories that the model never saw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from hf_lmtad.errors import InputError
from hf_lmtad.scoring.rules import Channel

_USUAL, _HIGH = 0.8, 0.97  # the quantiles that set a channel's scale
_NATS_BETWEEN = float(np.log((1 - _USUAL) / (1 - _HIGH)))
_TIE = 1e-4  # rounding differs a little from batch to batch, and must not decide a tie
_FENCE = 3.5  # above the median, in units of its distance to the usual quantile
_MOST_NORMAL_BEYOND = 0.02
_LEAST_FENCE_UNIT = 1.0
_MOST_FENCED = 0.1  # more than this are no anomalies, but a second kind of normal
_FEWEST_FENCED = 200


@dataclass
class Calibration:
    channels: Sequence[Channel]
    scales: np.ndarray  # (2, channels): each one's high quantile, and its units for a nat
    scores: np.ndarray  # of the held-out trajectories, ascending
    live_scores: np.ndarray  # the highest that each of them reached on its way
    alert_rate: float
    # The paper's rule, on perplexity. Where it is set, it gives the flags unless a call asks for an alert rate.
    threshold: float | None = None
    user_thresholds: Mapping[str, float] = field(default_factory=dict)
    is_demo: bool = False
    strangers: Calibration | None = None  # for unknown users, whose days the model finds harder to predict

    def __post_init__(self) -> None:
        described = [(c.weight, c.head_start, c.reach, c.is_scaled) for c in self.channels]
        self._weight, self._head_start, self._reach, self._is_scaled = np.array(described, float).T

    @property
    def deciding_rate(self) -> float | None:
        """The alert rate, unless the paper's rule gives the flags."""
        return self.alert_rate if self.threshold is None else None

    def oddness(self, values: np.ndarray) -> np.ndarray:
        """(rows, channels) statistics -> roughly the log of how rare each is; -inf for NaN."""
        nats = (values - self.scales[0]) / self.scales[1]
        tamed = self._reach * np.log1p(np.maximum(nats, 0) / self._reach) + np.minimum(nats, 0)
        return np.fmax(self._weight * np.where(self._is_scaled, tamed, values) + self._head_start, -np.inf)

    def rarities(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """For each channel, the share of held-out trajectories as high, if its tail is exponential."""
        shares = (1 - _HIGH) * np.exp(np.minimum((self.scales[0] - values) / self.scales[1], -np.log(1 - _HIGH)))
        return {channel.name: shares[:, k] for k, channel in enumerate(self.channels)}

    def combine(self, oddness: np.ndarray) -> np.ndarray:
        score = np.logaddexp.reduce(oddness, axis=1)
        return np.where(score > -np.inf, score, np.nan)

    def judge(
        self, score: np.ndarray, user_id: np.ndarray, alert_rate: float | None, finished: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """p-values, and flags as 0 or 1. Both are NaN where there is no answer."""
        held_out = self.scores if finished else self.live_scores
        unscored = np.isnan(score)
        p_value = (1 + len(held_out) - held_out.searchsorted(score - _TIE)) / (len(held_out) + 1)
        rate = self.alert_rate if alert_rate is None else checked_rate(alert_rate)
        if self.threshold is not None and alert_rate is None and finished:
            flag = np.exp(score) > [self.user_thresholds.get(user, self.threshold) for user in user_id.tolist()]
        else:
            flag = p_value <= rate if 1 / (len(held_out) + 1) <= rate else np.full(len(score), np.nan)
        return np.where(unscored, np.nan, p_value), np.where(unscored, np.nan, flag)

    def score_threshold(self, alert_rate: float | None = None) -> float | None:
        """Finished trajectories above it are flagged. None if too few were held out for this rate."""
        if self.threshold is not None and alert_rate is None:
            return float(np.log(self.threshold))
        allowed = int((alert_rate or self.alert_rate) * (len(self.scores) + 1) + 1e-9)
        return float(self.scores[-allowed] + _TIE) if allowed else None

    def user_score_thresholds(self, alert_rate: float | None = None) -> dict[str, float]:
        thresholds = self.user_thresholds if alert_rate is None else {}
        return {user: float(np.log(perplexity)) for user, perplexity in thresholds.items()}

    def to_dict(self) -> dict[str, Any]:
        values = {f.name: getattr(self, f.name) for f in fields(self)} | {"channels": [c.name for c in self.channels]}
        values["strangers"] = self.strangers and self.strangers.to_dict()
        return {name: value.tolist() if isinstance(value, np.ndarray) else value for name, value in values.items()}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any], channels: Sequence[Channel]) -> Calibration:
        arrays = {name: np.array(stored[name], float) for name in ("scales", "scores", "live_scores")}
        strangers = stored["strangers"] and cls.from_dict(stored["strangers"], channels)
        return cls(**{**stored, **arrays, "channels": channels, "strangers": strangers})


def checked_rate(alert_rate: float) -> float:
    if not 0 < alert_rate < 1:
        raise InputError("alert_rate must lie between 0 and 1, such as 0.01")
    return alert_rate


def calibrate(
    channels: Sequence[Channel], values: np.ndarray, running: np.ndarray, offsets: np.ndarray, alert_rate: float
) -> Calibration:
    """From held-out trajectories: their (rows, channels) statistics, and their running ones after each step."""
    typical, kept = np.ones(len(values), bool), np.ones(len(values), bool)
    for k in (k for k, channel in enumerate(channels) if channel.fenced):
        typical, kept = _without_anomalies(values[:, k])
    usual, high = np.quantile(values[typical], [_USUAL, _HIGH], axis=0)
    spread = np.maximum(high - usual, [channel.least_spread for channel in channels])
    scales = np.array([usual + spread, spread / _NATS_BETWEEN])
    result = Calibration(channels, scales, np.empty(0), np.empty(0), alert_rate)
    partial = np.pad(running, ((0, 0), (0, len(channels) - running.shape[1])), constant_values=np.nan)
    live = np.maximum.reduceat(result.combine(result.oddness(partial)), offsets[:-1])
    result.scores, result.live_scores = (
        np.sort(s[kept]).round(5) for s in (result.combine(result.oddness(values)), live)
    )
    return result


def _without_anomalies(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which trajectories may set the scales, and which the threshold. Left in, anomalies would set both.

    The scales do without the whole far tail. The threshold needs the tail of normal data, so it loses only the
    trajectories by which the far tail is too full.
    """
    everything = typical = np.ones(len(values), bool)
    for _ in range(5):  # each round frees the quantiles of more anomalies
        middle, usual = np.quantile(values[typical], [0.5, _USUAL])
        distance = (values - middle) / max(usual - middle, _LEAST_FENCE_UNIT)
        typical = distance <= _FENCE
    # A normal tail goes on thinning out past the fence as it does before it.
    inner, outer = (np.histogram(distance, _FENCE - np.array([2, 1, 0]))[0] + 1).tolist()
    normal_beyond = min(outer**2 / max(inner - outer, 1) / len(values), _MOST_NORMAL_BEYOND)
    excess = (~typical).mean() - normal_beyond
    if len(values) < _FEWEST_FENCED or excess > _MOST_FENCED:
        return everything, everything
    return typical, values <= np.quantile(values, 1 - max(excess, 0))

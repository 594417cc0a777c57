"""How well scores and flags separate anomalies from normal trajectories, with bootstrap intervals."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

FIGURES = ("pr_auc", "roc_auc", "f1", "recall", "false_alarms", "located")
ANOMALIES_PER_NORMAL = 0.05  # as in the paper's Porto experiments
RESAMPLES = 500


def ranking_figures(score: np.ndarray, anomalous: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """PR-AUC (average precision) and ROC-AUC under each row of `weight` (samples, n). A NaN score ranks lowest."""
    score = _nan_lowest(score)
    order = np.argsort(-score, kind="stable")
    last_of_tie = np.append(score[order][1:] != score[order][:-1], True)
    hits, misses = ((weight * side)[:, order].cumsum(1)[:, last_of_tie] for side in (anomalous, ~anomalous))
    new_hits, new_misses = np.diff(hits, prepend=0), np.diff(misses, prepend=0)
    precision = np.nan_to_num(_ratio(hits, hits + misses))
    pr_auc = _ratio((new_hits * precision).sum(1), hits[:, -1] * (misses[:, -1] > 0))
    roc_auc = _ratio((new_misses * (hits - new_hits / 2)).sum(1), hits[:, -1] * misses[:, -1])
    return pr_auc, roc_auc


def measure(
    score: np.ndarray,
    anomalous: np.ndarray,
    flagged: np.ndarray,
    located: np.ndarray,
    anomalies_per_normal: float | None = None,
    seed: int = 0,
) -> dict[str, float]:
    """Each of FIGURES, with its 95% interval as NAME_low and NAME_high. What the data cannot show is NaN.

    `flagged` and `located` hold 1, 0, or NaN for unknown. With `anomalies_per_normal`, the anomalies are weighted to
    that prevalence, on which PR-AUC and F1 depend.
    """
    # No figure can tell apart the trajectories of one cell, so resampling costs little however many there are.
    score = _nan_lowest(score)
    marks = np.unique(score[anomalous])
    rank = np.searchsorted(marks, score, "left") + np.searchsorted(marks, score, "right")
    cell = ((2 * rank + anomalous) * 3 + np.nan_to_num(flagged, nan=2)) * 3 + np.nan_to_num(located, nan=2)
    _, first, counts = np.unique(cell, return_index=True, return_counts=True)
    rank, anomalous, flagged, located = rank[first], anomalous[first], flagged[first], located[first]

    weight = bootstrap_weights(anomalous, counts, anomalies_per_normal, np.random.default_rng(seed))
    figures = (*ranking_figures(rank, anomalous, weight), *_flag_figures(anomalous, flagged, located, weight))
    result: dict[str, float] = {}
    for name, values in zip(FIGURES, figures, strict=True):
        low, high = interval(values[1:])
        result |= {name: float(values[0]), f"{name}_low": low, f"{name}_high": high}
    return result


def bootstrap_weights(
    anomalous: np.ndarray, counts: np.ndarray, anomalies_per_normal: float | None, rng: np.random.Generator
) -> np.ndarray:
    """(1 + RESAMPLES, n): `counts`, then resamples that keep the numbers of anomalous and of normal trajectories."""
    weight = np.tile(counts.astype(float), (1 + RESAMPLES, 1))
    for side in (anomalous, ~anomalous):
        if total := counts[side].sum():
            weight[1:, side] = rng.multinomial(total, counts[side] / total, RESAMPLES)
    if anomalies_per_normal and anomalous.any() and not anomalous.all():
        weight[:, anomalous] *= anomalies_per_normal * counts[~anomalous].sum() / counts[anomalous].sum()
    return weight


def interval(resampled: np.ndarray) -> tuple[float, float]:
    """The central 95% of a figure's resampled values."""
    known = resampled[~np.isnan(resampled)]
    low, high = np.quantile(known, [0.025, 0.975]) if len(known) else (np.nan, np.nan)
    return float(low), float(high)


def is_located(surprisal: Sequence[float] | np.ndarray, changed: Sequence[int] | np.ndarray) -> float:
    """1 if the most surprising point is within one point of a changed one, else 0; NaN if none is known to be."""
    if not len(changed):
        return np.nan
    values = np.asarray(surprisal, float)
    return float(not np.isnan(values).all() and np.abs(np.nanargmax(values) - np.asarray(changed)).min() <= 1)


def is_spanned(spans: Sequence[Mapping[str, Any]], changed: Sequence[int] | np.ndarray) -> float:
    """1 if the strongest span of behaviour comes within one point of a changed one, else 0; NaN without either."""
    span = next((span for span in spans if span["category"] == "behaviour"), None)
    if span is None or not len(changed):
        return np.nan
    return float(any(span["start"] - 1 <= point <= span["end"] for point in changed))


def _flag_figures(
    anomalous: np.ndarray, flagged: np.ndarray, located: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, ...]:
    # One unknown flag is an alert not raised. A detector with no flags at all has no figure for them.
    raised = np.nan_to_num(flagged) if np.isfinite(flagged).any() else flagged
    anomalies, normals = weight @ anomalous, weight @ ~anomalous
    caught, false_alarms = weight @ (raised * anomalous), weight @ (raised * ~anomalous)
    return (
        _ratio(2 * caught, (anomalies + caught + false_alarms) * (anomalies > 0)),
        _ratio(caught, anomalies),
        _ratio(false_alarms, normals),
        _ratio(weight @ (anomalous & (located == 1)), weight @ (anomalous & ~np.isnan(located))),
    )


def _nan_lowest(score: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(score), -np.inf, score)


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 0, whole, np.nan)

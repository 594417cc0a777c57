"""The outcome of an evaluation, as tables."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hf_lmtad.evaluation.labels import NORMAL
from hf_lmtad.evaluation.metrics import FIGURES, measure

PRINTED_USERS = 10
_HEADINGS = dict(zip(FIGURES, ("PR-AUC", "ROC-AUC", "F1", "recall", "false alarms", "located"), strict=True))
_OUTCOMES = ("score", "behaviour_score", "is_anomaly", "located")


@dataclass(frozen=True, repr=False)
class Evaluation:
    """The first three tables have `normal` and `anomalous` counts, and each figure with its NAME_low and NAME_high."""

    overall: pd.DataFrame  # one row
    by_kind: pd.DataFrame  # each kind of anomaly against all normal trajectories
    by_user: pd.DataFrame  # each user's anomalies against their own normal trajectories
    scores: pd.DataFrame  # trajectory_id, user_id, kind, score, behaviour_score, is_anomaly, located, status
    notes: list[str]

    def __repr__(self) -> str:
        overall = self.overall.iloc[0]
        false_alarms = f"False alarms: {_with_interval(overall, 'false_alarms', '.1%')}"
        kinds = pd.concat([self.by_kind, self.overall]) if len(self.by_kind) > 1 else self.by_kind
        parts = [
            "\n".join(self.notes),
            _table(kinds),
            f"{false_alarms} of {overall['normal']:,.0f} normal trajectories",
        ]
        users = self.by_user.dropna(subset="pr_auc").sort_values("pr_auc", kind="stable")
        if len(self.by_user) > 1 and len(users):
            heading = f"Per user: mean PR-AUC {users['pr_auc'].mean():.2f} over {len(users):,}, lowest first"
            parts.append(f"{heading}\n{_table(users.head(PRINTED_USERS))}")
        return "\n\n".join([*parts, "Brackets hold 95% bootstrap intervals."])


def summarise(
    scores: pd.DataFrame, by_behaviour: list[str], anomalies_per_normal: float | None, seed: int, notes: list[str]
) -> Evaluation:
    """The kinds in `by_behaviour` are ranked by `behaviour_score`, so that others' bad fixes do not outrank them."""
    score, behaviour, flagged, located = (scores[column].to_numpy(float, na_value=np.nan) for column in _OUTCOMES)
    anomalous = (scores["kind"] != NORMAL).to_numpy()

    def table(name: str, groups: dict[str, np.ndarray]) -> pd.DataFrame:
        rows = []
        for group, at in groups.items():
            ranking = behaviour if name == "kind" and group in by_behaviour else score
            figures = measure(ranking[at], anomalous[at], flagged[at], located[at], anomalies_per_normal, seed)
            rows.append({"normal": (~anomalous[at]).sum(), "anomalous": anomalous[at].sum()} | figures)
        return pd.DataFrame(rows, pd.Index(groups, name=name))

    normal = np.flatnonzero(~anomalous)
    kinds = scores.groupby("kind", sort=False).indices
    overall = table("kind", {"overall": np.arange(len(scores))})
    by_kind = table("kind", {kind: np.append(normal, at) for kind, at in kinds.items() if kind != NORMAL})
    by_user = table("user_id", scores.groupby("user_id").indices).reindex(columns=overall.columns)
    return Evaluation(overall, by_kind, by_user, scores, notes)


def _table(figures: pd.DataFrame) -> str:
    shown = [name for name in FIGURES if name != "false_alarms" and figures[name].notna().any()]
    columns = {_HEADINGS[name]: [_with_interval(row, name, ".2f") for _, row in figures.iterrows()] for name in shown}
    return pd.DataFrame({"anomalies": list(figures["anomalous"])} | columns, list(figures.index)).to_string()


def _with_interval(row: pd.Series, name: str, form: str) -> str:
    if np.isnan(row[name]):
        return "-"
    return f"{row[name]:{form}} [{row[f'{name}_low']:{form}}, {row[f'{name}_high']:{form}}]"

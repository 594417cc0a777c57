"""Figures for a run's scores, and Markdown tables of them."""

import numpy as np
import pandas as pd

from hf_lmtad.evaluation.metrics import measure


def print_table(title: str, table: pd.DataFrame, decimals: int = 3) -> None:
    def cell(value: object) -> str:
        return "" if pd.isna(value) else f"{value:.{decimals}f}" if isinstance(value, float) else str(value)

    rows = [[table.index.name, *table.columns], ["---"] * (1 + table.shape[1]), *table.itertuples()]
    print(f"### {title}\n", *("| " + " | ".join(map(cell, row)) + " |" for row in rows), "", sep="\n")


def means(figures: pd.DataFrame, figure: str, rows: str, columns: str) -> pd.DataFrame:
    """One figure, averaged over seeds."""
    return figures.pivot_table(figure, rows, columns, sort=False)


def side_by_side(figures: pd.DataFrame, rows: str, columns: str) -> pd.DataFrame:
    """F1 next to PR-AUC for each column, as the paper prints them."""
    f1, pr_auc = (means(figures, figure, rows, columns) for figure in ("f1", "pr_auc"))
    pairs = (("F1", f1), ("PR-AUC", pr_auc))
    return pd.DataFrame({f"{column} {name}": table[column] for column in pr_auc for name, table in pairs})


def f1_and_pr_auc(rows: pd.DataFrame, anomalous: pd.Series, anomalies_per_normal: float | None) -> dict[str, float]:
    score, flagged = (rows[column].to_numpy(float, na_value=np.nan) for column in ("score", "is_anomaly"))
    figures = measure(score, anomalous.to_numpy(bool), flagged, np.full(len(rows), np.nan), anomalies_per_normal)
    return {name: figures[name] for name in ("f1", "pr_auc")}

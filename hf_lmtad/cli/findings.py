"""The top findings, for a terminal."""

import pandas as pd

from hf_lmtad.scoring.episodes import summarise_episodes


def print_findings(scores: pd.DataFrame, count: int = 10) -> None:
    if scores["is_anomaly"].isna().all():
        print(f"{len(scores):,} trajectories are too few for flags. The most unusual:")
    else:
        print(f"Flagged {scores['is_anomaly'].sum():,} of {len(scores):,} trajectories. The most unusual:")
    top = scores.dropna(subset="score").nlargest(count, "score").fillna({"reason": "(not flagged)"})
    width = top["trajectory_id"].str.len().max()
    for name, score, reason in zip(top["trajectory_id"], top["score"], top["reason"], strict=True):
        _print(f"{score:6.1f}  {name:{width}}  {reason}")
    if "in_episode" in scores and len(episodes := summarise_episodes(scores)):
        print(f"\nLasting changes: {len(episodes):,}. The clearest:")
        for row in episodes.head(count).itertuples():
            _print(f"{row.peak_score:6.1f}  {row.user_id}  {row.start:%Y-%m-%d} to {row.end:%Y-%m-%d}  {row.change}")


def _print(line: str) -> None:
    """Ids and labels must not reach the terminal as its control codes."""
    print("".join(char if char.isprintable() else repr(char)[1:-1] for char in line))

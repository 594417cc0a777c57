"""The top findings, for a terminal."""

import pandas as pd

from hf_lmtad.scoring.episodes import summarise_episodes

_MOST_OF_A_KIND = 3  # or one common fault, such as lost fixes, would fill the list
_FEWEST_SHOWN = 3


def print_findings(scores: pd.DataFrame, count: int = 10) -> None:
    if scores["is_anomaly"].isna().all():
        print("Nothing is flagged, as there is too little data for this alert rate. The most unusual:")
    else:
        print(
            f"Flagged {scores['is_anomaly'].sum():,} of {len(scores):,} trajectories. The most unusual, kind by kind:"
        )
    top = _varied(scores.dropna(subset="score"), count).fillna({"reason": "(not flagged)"})
    width = top["trajectory_id"].str.len().max()
    for row in top.itertuples():
        date = "" if pd.isna(row.start_time) else f"{row.start_time:%Y-%m-%d}"
        when = "" if date in row.trajectory_id else f"{date}  "
        _print(f"{row.score:6.1f}  {row.trajectory_id:{width}}  {when}{row.reason}")
    if top["is_anomaly"].sum() < count:
        print(f"A higher --alert-rate, such as {max(0.05, min(0.5, 3 / len(scores))):.1g}, flags and explains more.")
    if "in_episode" in scores and len(episodes := summarise_episodes(scores)):
        print(f"\nLasting changes: {len(episodes):,}. The clearest:")
        for row in episodes.head(count).itertuples():
            _print(f"{row.peak_score:6.1f}  {row.user_id}  {row.start:%Y-%m-%d} to {row.end:%Y-%m-%d}  {row.change}")


def _varied(scores: pd.DataFrame, count: int) -> pd.DataFrame:
    """The highest scores, passing over the fourth of a kind while other findings remain."""
    ranked = scores.sort_values("score", ascending=False, kind="stable", ignore_index=True)
    found = ranked[ranked["reason"].notna()]
    kind = found["spans"].map(lambda spans: spans[0]["kind"])
    first = found.index[kind.groupby(kind).cumcount() < _MOST_OF_A_KIND]
    shown = min(count, max(len(found), _FEWEST_SHOWN))
    return ranked.loc[first.append(ranked.index.difference(first))[:shown].sort_values()]


def _print(line: str) -> None:
    """Ids and labels must not reach the terminal as its control codes."""
    print("".join(char if char.isprintable() else repr(char)[1:-1] for char in line))

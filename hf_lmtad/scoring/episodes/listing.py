"""The table of scores -> its episodes."""

import numpy as np
import pandas as pd

from hf_lmtad.errors import InputError
from hf_lmtad.scoring.episodes.of_days import runs_of_days


def episode_rows(scores: pd.DataFrame) -> list[np.ndarray]:
    """For each episode, the positions in `scores` of its trajectories, in time order."""
    if "in_episode" not in scores:
        return []
    scores = scores.reset_index(drop=True)
    inside = scores[scores["in_episode"].to_numpy(bool, na_value=False)].sort_values(["user_id", "start_time"])
    rows = inside.index.to_numpy()
    if "episode_start" in inside:
        episode = inside.groupby(["user_id", "episode_start", "episode_end"], dropna=False).ngroup()
        return [rows[own] for own in episode.groupby(episode).indices.values()]
    day = inside["start_time"].dt.tz_localize(None).to_numpy().astype("datetime64[D]").astype(np.int64)
    return [rows[run] for run in runs_of_days(np.arange(len(rows)), pd.factorize(inside["user_id"])[0], day)]


def summarise_episodes(scores: pd.DataFrame) -> pd.DataFrame:
    """A row for each episode, the strongest first. Those of routines begin and end on whole dates."""
    if "in_episode" not in scores:
        raise InputError("episodes need the table that score returns, from a model of routines or of behaviour")
    rows = episode_rows(scores)
    first, last = (scores.iloc[[own[end] for own in rows]].reset_index(drop=True) for end in (0, -1))
    if "episode_start" in scores:
        start, end = first["episode_start"], first["episode_end"]
        days = ((end - start) / pd.Timedelta(days=1)).round()
    else:
        start, end = first["start_time"].dt.normalize(), last["start_time"].dt.normalize()
        days = (end - start).dt.days + 1
    score = scores["episode_score"].to_numpy(float, na_value=np.nan)
    episodes = pd.DataFrame({"user_id": first["user_id"], "start": start, "end": end, "days": days.astype(int)})
    episodes["peak_score"] = np.array([score[own].max() for own in rows], float)
    episodes["change"] = first["episode_change"]
    return episodes.sort_values("peak_score", ascending=False, ignore_index=True)

"""The paper's score, log-perplexity, and its threshold."""

import numpy as np
import pandas as pd

from hf_lmtad.scoring.explanations import most_surprising
from hf_lmtad.scoring.rules import Channel, Finding, Observed
from hf_lmtad.scoring.statistics import MEAN
from hf_lmtad.tokenization.tokenizer import TrajectoryTokenizer

FEWEST_FOR_OWN_THRESHOLD = 5


class PaperRules:
    channels: tuple[Channel, ...] = (Channel("perplexity", MEAN, is_scaled=False),)

    def __init__(self, tokenizer: TrajectoryTokenizer) -> None:
        self._vocabulary = tokenizer.vocabulary

    def evidence(self, seen: Observed) -> list[np.ndarray]:
        return [seen.predictions.surprisal[:, 0]]

    def of_whole(self, seen: Observed) -> list[np.ndarray]:
        return []

    def findings(self, seen: Observed, steps: slice, channel: str, evidence: np.ndarray) -> list[Finding]:
        return [most_surprising(seen, steps, evidence, 0, "unexpected", self._vocabulary)]


def fit_thresholds(perplexity: np.ndarray, user_id: np.ndarray) -> tuple[float, dict[str, float]]:
    """The mean plus one standard deviation of training perplexity: over everyone, and for each user."""
    values = pd.Series(perplexity)
    users = values.groupby(user_id).agg(["mean", "std", "count"])
    users = users[users["count"] >= FEWEST_FOR_OWN_THRESHOLD]
    return float(values.mean() + values.std()), (users["mean"] + users["std"]).round(5).to_dict()

"""Any baseline behind the `score` call of the package's pipeline."""

import numpy as np
import pandas as pd
import torch
from datasets import Dataset

from benchmarks.baselines.autoencoders import GMVSAE, SAE, VSAE
from benchmarks.baselines.counting import CellCounts, MarkovChain, UserCounts
from benchmarks.baselines.tokens import END, Vocabulary
from benchmarks.baselines.training import Budget, train_autoencoder
from hf_lmtad.corpus import cut_of, to_trajectories

MODELS: dict[str, type] = {"gm-vsae": GMVSAE, "vsae": VSAE, "sae": SAE, "markov": MarkovChain, "counts": CellCounts}
ROUTE_CELL_M, ROUTINE_CELL_M = 100, 500
HELD_OUT_SHARE = 0.1
ALERT_RATE = 0.01


class Baseline:
    """Trains on nine tenths of a corpus, and flags what scores above 99% of the other tenth."""

    def __init__(self, method: str, corpus: Dataset, budget: Budget, seed: int) -> None:
        self.cut = cut_of(corpus)
        trajectories = to_trajectories(corpus)
        order = np.random.default_rng(seed).permutation(len(trajectories))
        kept_out, kept = np.split(order, [max(1, round(HELD_OUT_SHARE * len(order)))])
        is_routine = self.cut.kind == "routine"
        model_type, cell_m = MODELS[method], None if is_routine else ROUTE_CELL_M
        if is_routine and method == "counts":
            model_type, cell_m = UserCounts, ROUTINE_CELL_M

        self.vocabulary = Vocabulary(trajectories.take(kept), cell_m, is_routine)
        sequences = self.vocabulary.encode(trajectories)
        training, held_out = sequences.take(kept), sequences.take(kept_out)
        torch.manual_seed(seed)
        self.model = model_type(training, len(self.vocabulary))
        if isinstance(self.model, SAE):
            train_autoencoder(self.model, training, held_out, budget, seed)
        self.threshold = np.quantile(self.model.score(held_out)[0], 1 - ALERT_RATE, method="higher")

    def score(self, corpus: Dataset, finished: bool = True) -> pd.DataFrame:
        trajectories = to_trajectories(corpus)
        sequences = self.vocabulary.encode(trajectories, finished)
        score, surprisal = self.model.score(sequences)
        return pd.DataFrame(
            {
                "trajectory_id": trajectories.trajectory_id,
                "user_id": trajectories.user_id,
                "start_time": trajectories.start_time,
                "n_points": trajectories.lengths,
                "score": score,
                "is_anomaly": score > self.threshold,
                "surprisal": np.split(surprisal[sequences.tokens != END], trajectories.offsets[1:-1]),
            }
        )

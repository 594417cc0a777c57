"""The metrics as a Hugging Face `evaluate` module: evaluate.load(hf_lmtad.evaluation.METRIC_PATH)."""

import datasets
import evaluate
import numpy as np
import pandas as pd

from hf_lmtad.errors import InputError
from hf_lmtad.evaluation.metrics import is_located, measure

INPUTS = """
predictions: a score for each trajectory, higher for more anomalous; None ranks lowest.
references: 1 for an anomaly, 0 for a normal trajectory.
flags (optional): whether each was flagged; gives f1, recall and false_alarms.
surprisal, changed (optional): for each, a value per point and the positions of the changed points; gives located.
anomalies_per_normal (optional): weights the anomalies to this prevalence.
"""


class TrajectoryAnomaly(evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(
            description="PR-AUC, ROC-AUC, F1, recall, false alarms and localisation, with 95% bootstrap intervals.",
            citation="",
            inputs_description=INPUTS,
            features=datasets.Features(predictions=datasets.Value("float64"), references=datasets.Value("int8")),
        )

    def _compute(
        self,
        predictions: list[float | None],
        references: list[int],
        flags: list[bool | None] | None = None,
        surprisal: list[list[float]] | None = None,
        changed: list[list[int]] | None = None,
        anomalies_per_normal: float | None = None,
    ) -> dict[str, float]:
        if not set(references) <= {0, 1}:
            raise InputError("references must be 1 for an anomaly and 0 for a normal trajectory")
        if any(values is not None and len(values) != len(references) for values in (flags, surprisal, changed)):
            raise InputError("flags, surprisal and changed each need one entry for every prediction")
        flagged = located = np.full(len(references), np.nan)
        if flags is not None:
            flagged = pd.array(flags, dtype="boolean").to_numpy(float, na_value=np.nan)
        if surprisal is not None and changed is not None:
            located = np.array([is_located(*pair) for pair in zip(surprisal, changed, strict=True)])
        return measure(np.array(predictions, float), np.array(references, bool), flagged, located, anomalies_per_normal)

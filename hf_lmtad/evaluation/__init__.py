"""Measuring a detector, against the user's labels or against injected anomalies."""

from pathlib import Path

from hf_lmtad.evaluation.evaluating import evaluate
from hf_lmtad.evaluation.result import Evaluation

METRIC_PATH = str(Path(__file__).with_name("trajectory_anomaly.py"))

__all__ = ["METRIC_PATH", "Evaluation", "evaluate"]

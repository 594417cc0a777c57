"""One pass over a corpus that gives both its scores and its events."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from datasets import Dataset

from hf_lmtad.corpus import to_trajectories
from hf_lmtad.fleet.events import events_table
from hf_lmtad.fleet.traces import Reach, Traces, traces_of
from hf_lmtad.scoring.corpora import as_tables
from hf_lmtad.scoring.detector import Detector
from hf_lmtad.scoring.results import Results, joined


class Survey(NamedTuple):
    scores: pa.Table
    events: pd.DataFrame


def survey(
    corpus: Dataset, detector: Detector, alert_rate: float | None = None, finished: bool = True, progress: bool = True
) -> Survey:
    reach = Reach.of(detector)  # a scan's folds have scales of their own, and all must share one clock
    traces: dict[int, Traces] = {}  # by the part's start, as parts finish in any order

    def score(part: slice) -> Results:
        points, results, left = to_trajectories(corpus, part), [], []
        shares = detector.shares(points)
        for fold, own, rows in shares:
            measured = fold.measure(own, finished)
            results.append(fold.results(measured, alert_rate, finished))
            if reach and len(own.x):
                left.append(traces_of(measured, part.start + rows, reach, fold.calibration.scales))
        if left:
            traces[part.start] = Traces.joined(left)
        return joined(points, results, np.concatenate([share.rows for share in shares]))

    scores = pa.concat_tables(as_tables(score, corpus, detector, progress))
    whole = Traces.joined([traces.pop(start) for start in sorted(traces)]) if traces else None
    return Survey(scores, events_table(whole, corpus, scores))

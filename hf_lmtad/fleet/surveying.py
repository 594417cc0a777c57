"""One pass over a corpus that gives both its scores and its events."""

from collections.abc import Sequence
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
    corpus: Dataset,
    detectors: Sequence[Detector],
    judge_of: np.ndarray | None = None,
    alert_rate: float | None = None,
    finished: bool = True,
    progress: bool = True,
) -> Survey:
    """`judge_of` says which of several detectors judges each trajectory."""
    judges = np.zeros(len(corpus), int) if judge_of is None else judge_of
    reach = Reach.of(detectors[0])  # each has scales of its own, and all must share one clock
    traces: dict[int, Traces] = {}  # by the part's start, as parts finish in any order

    def score(part: slice) -> Results:
        points, results, left = to_trajectories(corpus, part), [], []
        shares = [np.flatnonzero(judges[part] == number) for number in range(len(detectors))]
        for detector, share in zip(detectors, shares, strict=True):
            measured = detector.measure(points.take(share), finished)
            results.append(detector.results(measured, alert_rate, finished))
            if reach and len(measured.seen.points.x):
                left.append(traces_of(measured, part.start + share, reach, detector.calibration.scales))
        if left:
            traces[part.start] = Traces.joined(left)
        return joined(points, results, np.concatenate(shares))

    scores = pa.concat_tables(as_tables(score, corpus, detectors[0], progress))
    whole = Traces.joined([traces.pop(start) for start in sorted(traces)]) if traces else None
    return Survey(scores, events_table(whole, corpus, scores))

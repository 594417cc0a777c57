"""`scan`: what is odd in one file, each trajectory judged by a model that never saw it."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd
import pyarrow as pa

from hf_lmtad.checkpoint.cut_short import cut_short_notes
from hf_lmtad.checkpoint.storage import FILES as CHECKPOINT_FILES
from hf_lmtad.checkpoint.storage import summary_of, write_checkpoint
from hf_lmtad.corpus import cut_of, load_corpus, to_trajectories
from hf_lmtad.files import inside, require_replaceable, staged_folder
from hf_lmtad.fleet import movers_table, survey, with_disruption_ids, with_event_ids
from hf_lmtad.fleet.sheets import FILES as FLEET_FILES
from hf_lmtad.fleet.sheets import write_fleet_files
from hf_lmtad.keywords import TrainKeywords, shows_keywords
from hf_lmtad.output import write_scores
from hf_lmtad.report import Scored, Tables, write_page
from hf_lmtad.review import findings_table, read_reviewed
from hf_lmtad.review.replacing import FILES as REVIEW_FILES
from hf_lmtad.review.replacing import verdicts_in, write_review_files
from hf_lmtad.scoring.calibration import Kinds
from hf_lmtad.scoring.results import to_frame
from hf_lmtad.training.cross_fitting import fit_folds
from hf_lmtad.training.run import workspace
from hf_lmtad.training.settings import split_options

FILES = inside("model", CHECKPOINT_FILES) | REVIEW_FILES | FLEET_FILES | {"scores.parquet", "report.html"}
_LISTED_BEHAVIOUR = 20  # trips, about a morning's review


@shows_keywords
def scan(
    data: Any,
    out: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    basemap: bool = False,
    reviewed: Any = None,
    kinds: Kinds = None,
    **options: Unpack[TrainKeywords],
) -> pd.DataFrame:
    """Train, score and report. Returns a row for each trajectory.

        scan("trips.csv", "findings").nlargest(10, "score")

    Args:
        data: Anything that `load_corpus` takes.
        out: The folder that gets findings.csv, movers.csv, events.csv, scores.parquet, report.html and model/.
        overwrite: Replace an earlier scan in `out`.
        basemap: Draw streets in the report; the tile server learns where the data is.
        reviewed: A findings table with verdicts, or its file or files.
        kinds: Of findings, such as ["long_stop", "silence"], to spend the whole alert rate on. The model keeps all.
    """
    settings, load_options = split_options(options)
    require_replaceable(out, overwrite, FILES)
    earlier = read_reviewed(reviewed)
    verdicts_in(Path(out))  # if they cannot be read, say so before training
    corpus = load_corpus(data, **load_options)
    with workspace(out) as folder:
        folds = fit_folds(corpus, settings, folder, earlier=None, cross_fit=True, kinds=kinds)
        fold_of = np.empty(len(corpus), int)
        for number, fold in enumerate(folds):
            fold_of[fold.split.unseen] = number
        # Each trajectory's own score is among the held-out ones, and must not count against it. Leaving out the
        # highest instead gives every one of them the same p-value as leaving out its own.
        kept, calibration = folds[0].detector, folds[0].detector.calibration
        narrowed = calibration.only(kinds).listing_the_strongest(_LISTED_BEHAVIOUR)
        judging = replace(narrowed, scores=narrowed.scores[:-1])
        for fold in folds:
            fold.detector.calibration = judging
        table, events = survey(corpus, [fold.detector for fold in folds], fold_of, progress=settings.progress)
        scores, kept.calibration = with_disruption_ids(to_frame(table), events), calibration
        table = table.append_column("disruption_id", pa.array(scores["disruption_id"], pa.string()))

        def explain(rows: np.ndarray) -> pd.DataFrame:
            shares = [to_trajectories(corpus, rows[fold_of[rows] == number]) for number in range(len(folds))]
            return pd.concat([fold.detector.explain(share) for fold, share in zip(folds, shares, strict=True)])

        with staged_folder(out, overwrite, FILES) as draft:
            write_checkpoint(kept, draft / "model")
            write_scores([table], corpus, draft / "scores.parquet")
            findings = with_event_ids(findings_table(scores, corpus, earlier, positions=True), events)
            movers = movers_table(scores, cut_of(corpus))
            tables = Tables(findings, earlier, movers, events)
            write_fleet_files(movers, events, draft)
            write_review_files(tables.findings, draft, Path(out))
            notes = cut_short_notes(summary_of(kept))
            notes.append(f"Each trajectory was scored by one of {len(folds)} models, which never saw it")
            threshold, by_user = judging.score_threshold(), judging.user_score_thresholds()
            write_page(
                draft / "report.html", Scored(corpus, scores, threshold, explain, by_user), tables, notes, basemap
            )
    return scores

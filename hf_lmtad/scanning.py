"""`scan`: what is odd in one file, each trajectory judged by a model that never saw it."""

import os
from pathlib import Path
from typing import Any, Unpack

import pandas as pd
import pyarrow as pa

from hf_lmtad.checkpoint.storage import FILES as CHECKPOINT_FILES
from hf_lmtad.checkpoint.storage import write_checkpoint
from hf_lmtad.corpus import cut_of, load_corpus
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
        kept = fit_folds(corpus, settings, folder, earlier=None, cross_fit=True, kinds=kinds)[0].detector
        detector = kept.only(kinds)
        table, events = survey(corpus, detector, progress=settings.progress)
        scores = with_disruption_ids(to_frame(table), events)
        table = table.append_column("disruption_id", pa.array(scores["disruption_id"], pa.string()))
        with staged_folder(out, overwrite, FILES) as draft:
            write_checkpoint(kept, draft / "model")
            write_scores([table], corpus, draft / "scores.parquet")
            findings = with_event_ids(findings_table(scores, corpus, earlier, positions=True), events)
            movers = movers_table(scores, cut_of(corpus))
            tables = Tables(findings, earlier, movers, events)
            write_fleet_files(movers, events, draft)
            write_review_files(tables.findings, draft, Path(out))
            write_page(draft / "report.html", Scored.by(detector, corpus, scores), tables, basemap)
    return scores

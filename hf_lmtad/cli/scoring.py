"""`lmtad score`."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

lazy import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from hf_lmtad.errors import InputError
from hf_lmtad.files import require_other_file
from hf_lmtad.output.destinations import is_episodes, is_scores, require_format, require_writable, staged_file
lazy from hf_lmtad.checkpoint.loading import load_detector
lazy from hf_lmtad.corpus import load_corpus
lazy from hf_lmtad.output import write_csv, write_scores
lazy from hf_lmtad.processes import processes
lazy from hf_lmtad.review import findings_table, read_reviewed, write_findings
lazy from hf_lmtad.review.replacing import is_spare
lazy from hf_lmtad.scoring.corpora import score_corpus
lazy from hf_lmtad.scoring.episodes.listing import summarise_episodes
lazy from hf_lmtad.scoring.results import to_frame
lazy from hf_lmtad.sharding import score_in_parts

logger = logging.getLogger(__name__)


def score_to_file(
    model: str,
    data: str,
    out: str,
    progress: bool,
    per_point: bool = False,
    episodes: Path | None = None,
    findings: Path | None = None,
    reviewed: list[str] | None = None,
    part_points: int = 1_000_000,
    alert_rate: float | None = None,
    kinds: list[str] | None = None,
    finished: bool = True,
    overwrite: bool = False,
    **load_options: Any,
) -> None:
    is_folder = out != "-" and (Path(out).is_dir() or not Path(out).suffix)
    _require_outputs(data, out, is_folder, episodes, overwrite)
    in_parts = is_folder or processes().num_processes > 1
    if in_parts and out == "-":
        raise InputError("several processes write Parquet parts; give a folder as --out")
    if in_parts and (per_point or episodes or findings):
        raise InputError("--per-point, --episodes and --findings need one process, and a file as --out")
    if reviewed and not findings:
        raise InputError("verdicts go with findings; add --findings FILE.csv")
    if findings:
        require_other_file(findings, data, out, episodes or out, *reviewed or ())
        earlier = read_reviewed(reviewed)
        is_replaceable = partial(is_spare, reviewed=earlier)
        require_writable(findings, is_replaceable, overwrite)
    detector = load_detector(model, str(processes().device)).only(kinds)
    if episodes and not detector.recipe.episodes_of:
        raise InputError("--episodes needs a model of routines, or one of routes that judges behaviour")
    corpus = load_corpus(data, like=detector.tokenizer.cut, **load_options)
    if detector.scan:
        scanned = detector.scan.register.count_in(corpus)
        logger.info(f"Trajectories that the model's scan also held: {scanned:,}")
    if in_parts:
        return score_in_parts(detector, corpus, Path(out), part_points, alert_rate, finished)
    tally = _Tally()
    tables = score_corpus(detector, corpus, alert_rate, finished, progress)
    with nullcontext(out) if out == "-" else staged_file(out, is_scores, overwrite) as draft:
        write_scores(tally.watch(tables), corpus, draft, per_point=per_point)
    limited = "".join(f"; {status}: {count:,}" for status, count in tally.statuses.items() if status != "ok")
    logger.info(f"Scored {tally.scored:,} of {len(corpus):,} trajectories and flagged {tally.flagged:,}{limited}")
    if episodes:
        with staged_file(episodes, is_episodes, overwrite) as draft:
            write_csv(summarise_episodes(to_frame(pa.concat_tables(tally.odd))), draft)
    if findings:
        odd = corpus.select(np.flatnonzero(np.concatenate(tally.is_odd)))
        with staged_file(findings, is_replaceable, overwrite) as draft:
            write_findings(findings_table(to_frame(pa.concat_tables(tally.odd)), odd, earlier), draft)


def _require_outputs(data: str, out: str, is_folder: bool, episodes: Path | None, overwrite: bool) -> None:
    if out != "-":
        require_other_file(out, data)
    if out != "-" and not is_folder:
        if "WORLD_SIZE" not in os.environ:  # several processes take any name for a folder
            require_format(out)
        require_writable(out, is_scores, overwrite)
    if episodes:
        require_other_file(episodes, data)
        if episodes.resolve() == Path(out).resolve():
            raise InputError("--episodes and --out need different files")
        require_writable(episodes, is_episodes, overwrite)


class _Tally:
    def __init__(self) -> None:
        self.scored, self.flagged, self.statuses = 0, 0, Counter[str]()
        self.is_odd, self.odd = list[np.ndarray](), list[pa.Table]()  # those with spans, or in an episode

    def watch(self, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        for table in tables:
            self.scored += pc.count(table["score"]).as_py()
            self.flagged += pc.sum(table["is_anomaly"], min_count=0).as_py()
            self.statuses.update({row["values"]: row["counts"] for row in table["status"].value_counts().to_pylist()})
            is_odd = pc.list_value_length(table["spans"]).to_numpy() > 0
            if "in_episode" in table.column_names:
                is_odd |= table["in_episode"].fill_null(False).to_numpy()
            self.is_odd.append(is_odd)
            self.odd.append(table.drop_columns(["surprisal", "rows"]).filter(is_odd))
            yield table

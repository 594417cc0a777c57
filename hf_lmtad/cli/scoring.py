"""`lmtad score`."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from hf_lmtad.checkpoint.loading import load_detector
from hf_lmtad.corpus import load_corpus
from hf_lmtad.errors import InputError
from hf_lmtad.files import require_other_file
from hf_lmtad.output import require_format, write_csv, write_scores
from hf_lmtad.processes import processes
from hf_lmtad.scoring.corpora import score_corpus, with_progress
from hf_lmtad.scoring.episodes import summarise_episodes
from hf_lmtad.scoring.results import to_frame
from hf_lmtad.sharding import score_in_parts

logger = logging.getLogger(__name__)


def score_to_file(
    model: str,
    data: str,
    out: str,
    progress: bool,
    per_point: bool = False,
    episodes: Path | None = None,
    part_points: int = 1_000_000,
    alert_rate: float | None = None,
    finished: bool = True,
    **load_options: Any,
) -> None:
    in_parts = out != "-" and (Path(out).is_dir() or not Path(out).suffix or processes().num_processes > 1)
    if in_parts and (per_point or episodes):
        raise InputError("--per-point and --episodes need one process, and a file as --out")
    if out == "-" and processes().num_processes > 1:
        raise InputError("several processes write Parquet parts; give a folder as --out")
    if not in_parts:
        require_format(out)
    for path in (out, str(episodes or out)):
        require_other_file(path, data)
    if episodes and episodes.resolve() == Path(out).resolve():
        raise InputError("--episodes and --out need different files")
    detector = load_detector(model, str(processes().device))
    if episodes and detector.tokenizer.scheme.kind != "routine":
        raise InputError("--episodes needs a model of routines")
    corpus = load_corpus(data, like=detector.tokenizer.cut, **load_options)
    if in_parts:
        return score_in_parts(detector, corpus, Path(out), part_points, alert_rate, finished)
    tally = _Tally()
    tables = with_progress(score_corpus(detector, corpus, alert_rate, finished), len(corpus), progress)
    write_scores(tally.watch(tables), corpus, out, per_point=per_point)
    limited = "".join(f"; {status}: {count:,}" for status, count in tally.statuses.items() if status != "ok")
    logger.info(f"Scored {tally.scored:,} of {len(corpus):,} trajectories and flagged {tally.flagged:,}{limited}")
    if episodes:
        write_csv(summarise_episodes(to_frame(pa.concat_tables(tally.in_episodes))), episodes)


class _Tally:
    def __init__(self) -> None:
        self.scored, self.flagged, self.statuses, self.in_episodes = 0, 0, Counter[str](), list[pa.Table]()

    def watch(self, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        for table in tables:
            self.scored += pc.count(table["score"]).as_py()
            self.flagged += pc.sum(table["is_anomaly"], min_count=0).as_py()
            self.statuses.update({row["values"]: row["counts"] for row in table["status"].value_counts().to_pylist()})
            if "in_episode" in table.column_names:
                self.in_episodes.append(table.filter(table["in_episode"]))
            yield table

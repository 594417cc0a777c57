"""Scoring shared among the processes of `accelerate launch`, as Parquet parts that a rerun does not repeat."""

import hashlib
import json
import logging
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from datasets import Dataset

from hf_lmtad.corpus import cut_of, iter_trajectories
from hf_lmtad.corpus.dataset import columns_in
from hf_lmtad.corpus.trips import mover_name
from hf_lmtad.errors import InputError
from hf_lmtad.files import staged
from hf_lmtad.output import write_scores
from hf_lmtad.processes import processes
from hf_lmtad.reading.values import objects
from hf_lmtad.scoring.corpora import score_corpus
from hf_lmtad.scoring.detector import Detector
from hf_lmtad.scoring.threads import parts_of

logger = logging.getLogger(__name__)

_MANIFEST = "_job.json"  # Parquet readers skip names that start with an underscore or a dot


def score_in_parts(
    detector: Detector, corpus: Dataset, folder: Path, part_points: int, alert_rate: float | None, finished: bool
) -> None:
    if folder.suffix in (".csv", ".jsonl", ".geojson") and not folder.is_dir():
        raise InputError(f"several processes write Parquet parts; give a folder as --out, not {folder}")
    state, parts = processes(), _rows_of_parts(corpus, part_points)
    model = json.dumps(detector.engine.model.config.lmtad, sort_keys=True).encode()
    job = {"format_version": 1, "model": hashlib.sha256(model).hexdigest(), "data": _digest(corpus)}
    job["statistics"] = " ".join(detector.calibration.scales)
    text = json.dumps(job | {"parts": len(parts), "alert_rate": alert_rate, "finished": finished})
    manifest = folder / _MANIFEST
    is_empty = not folder.is_file() and not any(folder.glob("[!.]*"))
    if not (is_empty or (manifest.exists() and manifest.read_bytes() == text.encode())):
        raise InputError(
            f"{folder} holds other files, or parts from another model, data or options; choose a new folder"
        )
    state.wait_for_everyone()
    if state.is_main_process:
        for leftover in folder.glob(".part-??????.parquet.*"):  # of a run that was killed
            shutil.rmtree(leftover)
        with staged(manifest) as draft:
            draft.write_text(text)
    state.wait_for_everyone()
    for number in range(state.process_index, len(parts), state.num_processes):
        if not (path := folder / f"part-{number:06d}.parquet").exists():
            some = corpus.select(parts[number])
            write_scores(score_corpus(detector, some, alert_rate, finished), some, path)
            logger.info("Wrote part %d of %d", number + 1, len(parts))
    state.wait_for_everyone()


def _rows_of_parts(corpus: Dataset, part_points: int) -> list[np.ndarray]:
    """A mover's trajectories stay together, wherever they lie in the corpus, or its episodes would be torn."""
    rows = columns_in(corpus, ["user_id", "trajectory_id", "n_points"])
    names = rows["user_id"].to_numpy()
    if cut_of(corpus).kind == "route":
        names = objects(map(mover_name, names, rows["trajectory_id"].to_numpy(), strict=True))
    mover = pd.factorize(names, use_na_sentinel=False)[0]
    order = np.argsort(mover, kind="stable")
    return [order[part] for part in parts_of(rows["n_points"].to_numpy()[order], part_points, mover[order])]


def _digest(corpus: Dataset) -> str:
    return hashlib.sha256("".join(points.digest() for points in iter_trajectories(corpus)).encode()).hexdigest()

"""A whole training run, from data to a calibrated detector."""

import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from hf_lmtad.checkpoint.hub import push, require_repo_id
from hf_lmtad.checkpoint.loading import load_detector
from hf_lmtad.checkpoint.storage import FILES, write_checkpoint
from hf_lmtad.corpus import load_corpus
from hf_lmtad.errors import InputError
from hf_lmtad.files import require_replaceable, staged_folder
from hf_lmtad.keywords import TrainKeywords, shows_keywords
from hf_lmtad.processes import processes
from hf_lmtad.training.cross_fitting import fit_folds
from hf_lmtad.training.settings import split_options

logger = logging.getLogger(__name__)


@shows_keywords
def train(
    data: Any,
    out: str | os.PathLike[str],
    *,
    continue_from: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    push_to: str | None = None,
    **options: Unpack[TrainKeywords],
) -> Path:
    """Train a detector, calibrate it and save it. The same call resumes a run that was interrupted.

        train("trips.csv", "my-model", minutes=2)

    Args:
        data: Anything that `load_corpus` takes.
        out: The folder to save the model in, which is returned.
        continue_from: The folder or Hub id of a model to go on training.
        overwrite: Replace an earlier model in `out`.
        push_to: A private Hub repository to upload to afterwards.
    """
    settings, load_options = split_options(options, continuing=continue_from is not None)
    require_replaceable(out, overwrite, FILES)
    if push_to is not None:
        require_repo_id(push_to)
    earlier = None if continue_from is None else load_detector(continue_from)
    corpus = load_corpus(data, like=earlier.tokenizer.cut if earlier else None, **load_options)
    if earlier and settings.alert_rate is None:
        settings = replace(settings, alert_rate=earlier.calibration.deciding_rate)
    with workspace(out) as folder:
        detector = fit_folds(corpus, settings, folder, earlier, cross_fit=False)[0].detector
        if processes().is_main_process:
            with staged_folder(out, overwrite, FILES) as draft:
                write_checkpoint(detector, draft)
    if push_to and processes().is_main_process:
        try:
            logger.info("Uploaded: %s", push(detector, push_to).commit_url)
        except InputError as error:
            raise InputError(f"{error}; the model is saved, so retry with lmtad push {out} {push_to}") from None
    return Path(out)


@contextmanager
def workspace(out: str | os.PathLike[str]) -> Iterator[Path]:
    """A hidden folder beside `out` for points to resume from. It outlasts a failure only if it holds one."""
    out = Path(out).resolve()
    folder = out.with_name(f".{out.name}.training")
    try:
        yield folder
    except BaseException:
        if not any(folder.glob("*/checkpoint-*/trainer_state.json")):
            shutil.rmtree(folder, ignore_errors=True)
        raise
    processes().wait_for_everyone()
    if processes().is_main_process:
        shutil.rmtree(folder, ignore_errors=True)

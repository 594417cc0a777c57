"""A whole training run, from data to a calibrated detector."""

import hashlib
import logging
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from datasets import Dataset

from hf_lmtad.checkpoint.cut_short import warn_if_cut_short
from hf_lmtad.checkpoint.hub import push, require_repo_id
from hf_lmtad.checkpoint.loading import load_detector
from hf_lmtad.checkpoint.storage import FILES, seal, summary_of, write_checkpoint
from hf_lmtad.corpus import Cut, Trajectories, cut_of, load_corpus, to_trajectories
from hf_lmtad.errors import InputError
from hf_lmtad.files import require_replaceable, staged_folder
from hf_lmtad.keywords import TrainKeywords, shows_keywords
from hf_lmtad.processes import processes
from hf_lmtad.scoring.calibration import Kinds, statistics_for
from hf_lmtad.scoring.detector import Detector
from hf_lmtad.tokenizer import TrajectoryTokenizer
from hf_lmtad.training.calibrating import calibrate_on, use_paper_thresholds
from hf_lmtad.training.fitting import Start, fit_model
from hf_lmtad.training.planning import shared_among
from hf_lmtad.training.settings import Settings, split_options
from hf_lmtad.training.splits import Split, split_corpus, with_everything
from hf_lmtad.training.workers import all_at_once

logger = logging.getLogger(__name__)


class Fold(NamedTuple):
    detector: Detector
    split: Split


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


def fit_folds(
    corpus: Dataset, settings: Settings, folder: Path, earlier: Detector | None, cross_fit: bool, kinds: Kinds = None
) -> Sequence[Fold]:
    """A detector for each split, all with the one calibration that their unseen trajectories give."""
    splits = split_corpus(corpus, settings.seed, cross_fit)
    if len(splits) > 1 and not cross_fit:
        splits.insert(0, with_everything(splits[0]))
    trainings = [to_trajectories(corpus, split.training) for split in splits]
    tokenizers = [_tokenizer_for(training, cut_of(corpus), settings, earlier) for training in trainings]
    statistics_for(tokenizers[0].recipe.statistics, kinds)  # a mistyped kind must not cost a whole run
    settings = shared_among(settings, len(splits), len(trainings[0].x))
    start = Start(earlier.engine.model, earlier.tokenizer, summary_of(earlier)["points"]) if earlier else None
    jobs = []
    for number, (split, training, tokenizer) in enumerate(zip(splits, trainings, tokenizers, strict=True)):
        resumable = folder / f"{number}-{_fingerprint(training, tokenizer, settings, earlier)}"
        # A terminal has room for one progress bar at a time.
        own = replace(settings, progress=False) if settings.threads_each and number else settings
        jobs.append(
            partial(fit_model, tokenizer, training, to_trajectories(corpus, split.validation), own, resumable, start)
        )
    logger.info("%s, to predict %s", _announcement(settings, trainings), ", ".join(tokenizers[0].scheme.predict))
    fitted = all_at_once(jobs) if settings.threads_each else [job() for job in jobs]
    folds = [Fold(Detector(fitted[k].model, tokenizers[k]), split) for k, split in enumerate(splits)]
    # The kept model's figures count; but if any model was cut short, so is the calibration that they share.
    figures = {name: value for own in reversed(fitted) for name, value in own.figures.items()}
    warn_if_cut_short(figures)

    kept, training = folds[0].detector, trainings[0]
    unseen = [
        (fold.detector, to_trajectories(corpus, fold.split.calibration))
        for fold in folds
        if len(fold.split.calibration)
    ]
    calibration, perplexity = calibrate_on(unseen, settings.alert_rate)
    for fold in folds:
        fold.detector.calibration = calibration
    if kept.recipe.flags_by_perplexity and settings.alert_rate is None:
        use_paper_thresholds(kept, training, earlier.calibration.user_thresholds if earlier else {})
    before = summary_of(earlier) if earlier else {"trajectories": 0, "points": 0}
    sizes = {"trajectories": before["trajectories"] + len(training), "points": before["points"] + len(training.x)}
    held_out = {"held_out_perplexity": perplexity, "cross_fitted": len(folds) > 1}
    seal(kept, sizes | figures | held_out | {"seed": settings.seed})
    return folds


def _tokenizer_for(
    training: Trajectories, cut: Cut, settings: Settings, earlier: Detector | None
) -> TrajectoryTokenizer:
    if earlier:
        return earlier.tokenizer.grown(training)
    return TrajectoryTokenizer.fit(training, cut, settings.recipe, settings.predict, settings.context, settings.scales)


def _announcement(settings: Settings, trainings: Sequence[Trajectories]) -> str:
    most = max(map(len, trainings))
    if len(trainings) == 1:
        return f"Training on {most:,} trajectories"
    how = "side by side" if settings.threads_each else "in turn"
    return f"Training {len(trainings)} models {how}, on up to {most:,} trajectories each"


def _fingerprint(
    training: Trajectories, tokenizer: TrajectoryTokenizer, settings: Settings, earlier: Detector | None
) -> str:
    """A run resumes only with the same data, settings, starting model and number of processes."""
    origin = earlier and earlier.engine.model.config.lmtad["checksum"]
    settings = replace(settings, progress=False, threads_each=None)
    run = (training.digest(), tokenizer.scheme, settings, origin, processes().num_processes)
    return hashlib.sha256(repr(run).encode()).hexdigest()[:16]

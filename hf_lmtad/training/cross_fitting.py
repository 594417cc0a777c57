"""A model for each split of a corpus, and the one calibration that they share."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from datasets import Dataset

from hf_lmtad.checkpoint.cut_short import warn_if_cut_short
from hf_lmtad.checkpoint.storage import seal, summary_of
from hf_lmtad.corpus import Trajectories, cut_of, to_trajectories
from hf_lmtad.processes import processes
from hf_lmtad.scoring.calibration import Kinds, statistics_for
from hf_lmtad.scoring.detector import Detector, Scan
from hf_lmtad.scoring.register import Register
from hf_lmtad.tokenizer import TrajectoryTokenizer
from hf_lmtad.training.calibrating import calibrate_on, use_paper_thresholds
from hf_lmtad.training.continuing import Start
from hf_lmtad.training.fitting import Fitted, fit_model
from hf_lmtad.training.planning import shared_among
from hf_lmtad.training.settings import Settings
from hf_lmtad.training.splits import Split, split_corpus, with_everything
from hf_lmtad.training.workers import all_at_once

logger = logging.getLogger(__name__)


class Fold(NamedTuple):
    detector: Detector
    split: Split


class _Course(NamedTuple):
    """What one model learns from."""

    tokenizer: TrajectoryTokenizer
    training: Trajectories
    validation: Trajectories


def fit_folds(
    corpus: Dataset, settings: Settings, folder: Path, earlier: Detector | None, cross_fit: bool, kinds: Kinds = None
) -> Sequence[Fold]:
    """A detector for each split, all with the one calibration that their unseen trajectories give."""
    splits = split_corpus(corpus, settings.seed, cross_fit)
    if len(splits) > 1 and not cross_fit:
        splits.insert(0, with_everything(splits[0]))
    first = _course(corpus, splits[0], settings, earlier)
    statistics_for(first.tokenizer.recipe.statistics, kinds)  # a mistyped kind must not cost a whole run
    courses = [first, *(_course(corpus, split, settings, earlier) for split in splits[1:])]
    fitted = _train_all(courses, settings, folder, earlier)
    folds = [Fold(Detector(fitted[k].model, courses[k].tokenizer), split) for k, split in enumerate(splits)]
    # The kept model's figures count; but if any model was cut short, so is the calibration that they share.
    figures = {name: value for own in reversed(fitted) for name, value in own.figures.items()}
    warn_if_cut_short(figures)

    perplexity = _calibrate_all(folds, corpus, settings)
    kept, training = folds[0].detector, courses[0].training
    if kept.recipe.flags_by_perplexity and settings.alert_rate is None:
        use_paper_thresholds(kept, training, earlier.calibration.user_thresholds if earlier else {})
    if cross_fit:
        kept.scan = _scan_of(folds, corpus)
    before = summary_of(earlier) if earlier else {"trajectories": 0, "points": 0}
    sizes = {"trajectories": before["trajectories"] + len(training), "points": before["points"] + len(training.x)}
    held_out = {"held_out_perplexity": perplexity, "cross_fitted": len(folds) > 1}
    seal(kept, sizes | figures | held_out | {"seed": settings.seed})
    return folds


def _scan_of(folds: Sequence[Fold], corpus: Dataset) -> Scan:
    fold_of = np.empty(len(corpus), int)
    for number, fold in enumerate(folds):
        fold_of[fold.split.unseen] = number
    return Scan(Register.of(corpus, fold_of), [fold.detector for fold in folds[1:]])


def _course(corpus: Dataset, split: Split, settings: Settings, earlier: Detector | None) -> _Course:
    training, validation = to_trajectories(corpus, split.training), to_trajectories(corpus, split.validation)
    if earlier:
        return _Course(earlier.tokenizer.grown(training), training, validation)
    choices = (settings.recipe, settings.predict, settings.context, settings.scales)
    return _Course(TrajectoryTokenizer.fit(training, cut_of(corpus), *choices), training, validation)


def _train_all(courses: Sequence[_Course], settings: Settings, folder: Path, earlier: Detector | None) -> list[Fitted]:
    settings = shared_among(settings, len(courses), len(courses[0].training.x))
    start = Start(earlier.engine.model, earlier.tokenizer, summary_of(earlier)["points"]) if earlier else None
    jobs = []
    for number, course in enumerate(courses):
        resumable = folder / f"{number}-{_fingerprint(course, settings, earlier)}"
        # A terminal has room for one progress bar at a time.
        own = replace(settings, progress=False) if settings.is_side_by_side and number else settings
        jobs.append(partial(fit_model, *course, own, resumable, start))
    logger.info("%s, to predict %s", _announcement(settings, courses), ", ".join(courses[0].tokenizer.scheme.predict))
    return all_at_once(jobs) if settings.is_side_by_side else [job() for job in jobs]


def _calibrate_all(folds: Sequence[Fold], corpus: Dataset, settings: Settings) -> float:
    """Gives the median perplexity of the trajectories that set the calibration."""
    judges = [fold for fold in folds if len(fold.split.calibration)]
    unseen = [(fold.detector, to_trajectories(corpus, fold.split.calibration)) for fold in judges]
    calibration, perplexity = calibrate_on(unseen, settings.alert_rate)
    for fold in folds:
        fold.detector.calibration = calibration
    return perplexity


def _announcement(settings: Settings, courses: Sequence[_Course]) -> str:
    most = max(len(course.training) for course in courses)
    if len(courses) == 1:
        return f"Training on {most:,} trajectories"
    how = "side by side" if settings.is_side_by_side else "in turn"
    return f"Training {len(courses)} models {how}, on up to {most:,} trajectories each"


def _fingerprint(course: _Course, settings: Settings, earlier: Detector | None) -> str:
    """A run resumes only with the same data, settings, starting model and number of processes."""
    origin = earlier and earlier.engine.model.config.lmtad["checksum"]
    settings = replace(settings, progress=False, threads_each=None)
    run = (course.training.digest(), course.tokenizer.scheme, settings, origin, processes().num_processes)
    return hashlib.sha256(repr(run).encode()).hexdigest()[:16]

"""Setting thresholds: after training, or later on recent data."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np
from transformers import GPT2LMHeadModel

from hf_lmtad.checkpoint.card import held_out_figures, model_card
from hf_lmtad.checkpoint.loading import adopt, load_detector
from hf_lmtad.checkpoint.storage import FILES, seal, summary_of, write_checkpoint
from hf_lmtad.corpus import Trajectories, load_corpus, to_trajectories
from hf_lmtad.errors import InputError
from hf_lmtad.files import require_replaceable, staged, staged_folder
from hf_lmtad.keywords import LoadKeywords, shows_keywords
from hf_lmtad.processes import processes
from hf_lmtad.recipes.paper import fit_thresholds
from hf_lmtad.scoring import calibration as calibrations
from hf_lmtad.scoring.calibration import Calibration, checked_rate
from hf_lmtad.scoring.detector import Detector
from hf_lmtad.scoring.held_out import HeldOut
from hf_lmtad.scoring.threads import in_parallel, parts_for, workers_for
from hf_lmtad.tokenizer import TrajectoryTokenizer
from hf_lmtad.training.splits import MOST_HELD_OUT

logger = logging.getLogger(__name__)

USUAL_ALERT_RATE = 0.01


class _Unseen(NamedTuple):
    """Of the trajectories that can be scored."""

    table: HeldOut
    perplexity: np.ndarray
    user_id: np.ndarray


def _measure(pairs: Sequence[tuple[Detector, Trajectories]]) -> _Unseen:
    def measure(work: tuple[Detector, Trajectories, slice]) -> _Unseen:
        detector, points, part = work
        measured = detector.measure(some := points.take(np.arange(part.start, part.stop)))
        scored = measured.is_scored
        return _Unseen(detector.table(measured).take(scored), measured.perplexity[scored], some.user_id[scored])

    workers = workers_for(pairs[0][0].engine.model)
    parts = [(detector, points, part) for detector, points in pairs for part in parts_for(workers, points.lengths)]
    tables, perplexity, user_id = zip(*in_parallel(measure, parts, workers), strict=True)
    return _Unseen(HeldOut.joined(tables), np.concatenate(perplexity), np.concatenate(user_id))


def _pooled(unseen: Sequence[tuple[Detector, Trajectories]], alert_rate: float) -> tuple[Calibration, np.ndarray]:
    table, perplexity, _ = _measure(unseen)
    if not len(perplexity):
        raise InputError("none of the trajectories for calibration can be scored: they are too short, or lie elsewhere")
    if variants := [(detector, own) for detector, points in unseen for own in detector.recipe.variants(points)]:
        copies = _measure(variants).table
        table = HeldOut.joined([table, replace(copies, is_original=~copies.is_original)])
    return calibrations.calibrate(unseen[0][0].recipe.statistics, table, alert_rate), perplexity


def calibrate_on(
    unseen: Sequence[tuple[Detector, Trajectories]], alert_rate: float | None
) -> tuple[Calibration, float]:
    """Pool what each detector makes of trajectories that it never saw. Also gives their median perplexity."""
    alert_rate = alert_rate or USUAL_ALERT_RATE
    calibration, perplexity = _pooled(unseen, alert_rate)
    disguised = [(detector, detector.recipe.as_strangers(points)) for detector, points in unseen]
    if strangers := [(detector, points) for detector, points in disguised if points is not None]:
        calibration.strangers = _pooled(strangers, alert_rate)[0]
    if calibration.score_threshold() is None:
        logger.info(
            "%d trajectories are too few for an alert rate of %g: they get scores, but no flags",
            len(calibration.scores),
            alert_rate,
        )
    return calibration, round(float(np.median(perplexity)), 3)


def use_paper_thresholds(detector: Detector, points: Trajectories, earlier: Mapping[str, float]) -> None:
    """Users that these trajectories give no threshold keep their `earlier` one."""
    _, perplexity, user_id = _measure([(detector, points)])
    detector.calibration.threshold, by_user = fit_thresholds(perplexity, user_id)
    if "user" in detector.tokenizer.scheme.context:
        detector.calibration.user_thresholds = {**earlier, **by_user}


def _is_hub_snapshot(folder: Path) -> bool:
    """Changing one would change what its repository's id loads, for every program on the machine."""
    return folder.resolve().match("models--*/snapshots/*")


@shows_keywords
def calibrate(
    model: str | os.PathLike[str] | GPT2LMHeadModel,
    data: Any,
    out: str | os.PathLike[str] | None = None,
    *,
    tokenizer: TrajectoryTokenizer | None = None,
    alert_rate: float | None = None,
    overwrite: bool = False,
    **load_options: Unpack[LoadKeywords],
) -> Path:
    """Set a model's thresholds, without training.

    Args:
        model: A checkpoint's folder or Hub id, or a GPT-2 that you trained yourself.
        data: Recent data that it was not trained on; anything that `load_corpus` takes.
        out: The folder to save it in. Without one, its own folder is updated.
        tokenizer: That of a GPT-2 that you trained yourself.
        alert_rate: The share of normal trajectories to flag; by default, as before.
        overwrite: Replace an earlier model in `out`.
    """
    if isinstance(model, str | os.PathLike):
        if tokenizer is not None:
            raise InputError("a checkpoint has its own tokenizer; leave tokenizer out, or pass the model itself")
        detector = load_detector(model, str(processes().device))
        earlier_figures = held_out_figures(model_card(detector, summary_of(detector)))
        may_be_updated = Path(model).is_dir() and not _is_hub_snapshot(Path(model))
    else:
        detector, may_be_updated = adopt(model, tokenizer, USUAL_ALERT_RATE), False
    if out is not None:
        require_replaceable(out, overwrite, FILES)
    elif not may_be_updated:
        raise InputError("give --out, the folder to save the calibrated model in")
    earlier = detector.calibration
    rate = earlier.deciding_rate if alert_rate is None else checked_rate(alert_rate)
    corpus = load_corpus(data, like=detector.tokenizer.cut, **load_options)
    points = to_trajectories(corpus, np.sort(np.random.default_rng(0).permutation(len(corpus))[:MOST_HELD_OUT]))
    detector.calibration, perplexity = calibrate_on([(fold, own) for fold, own, _ in detector.shares(points)], rate)
    if detector.calibration.score_threshold() is None:
        rate = detector.calibration.alert_rate
        raise InputError(
            f"an alert rate of {rate:g} needs {1 / rate - 1:.0f} scorable trajectories; nothing was changed"
        )
    if rate is None:
        use_paper_thresholds(detector, points, earlier.user_thresholds)
    detector.calibration.is_demo = earlier.is_demo
    seal(detector, summary_of(detector) | {"held_out_perplexity": perplexity, "cross_fitted": False})
    if out is not None:
        with staged_folder(out, overwrite, FILES) as draft:
            write_checkpoint(detector, draft)
        return Path(out)
    # Only these two change, and whatever else the user keeps in the folder stays. A link is replaced, not followed.
    with staged(Path(model, "config.json"), follow_link=False) as draft:
        write_checkpoint(detector, draft.parent)
        card, fresh = Path(model, "README.md"), draft.with_name("README.md")
        if card.exists():
            # As bytes, which keeps the user's own text in whatever encoding it has.
            old, new = earlier_figures.encode(), held_out_figures(fresh.read_text(encoding="utf-8")).encode()
            if old not in card.read_bytes():
                logger.warning("The held-out figures in %s were edited, so they are kept, and out of date", card)
            fresh.write_bytes(card.read_bytes().replace(old, new))
        fresh.replace(card)
    return Path(model)

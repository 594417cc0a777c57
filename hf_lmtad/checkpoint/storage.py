"""Saving and checking. docs/checkpoints.md describes the files."""

import json
import logging
import os
import shutil
import zlib
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import GPT2LMHeadModel
from transformers.utils.logging import disable_progress_bar, enable_progress_bar, is_progress_bar_enabled

from hf_lmtad.checkpoint.card import model_card
from hf_lmtad.checkpoint.migration import FORMAT_VERSION, migrated
from hf_lmtad.checkpoint.scan_file import read_scan, write_scan
from hf_lmtad.errors import InputError
from hf_lmtad.scoring.calibration import Calibration
from hf_lmtad.scoring.detector import Detector, Scan
from hf_lmtad.tokenizer import SCAN_FILE, TOKENIZER_FILES, TrajectoryTokenizer

logger = logging.getLogger(__name__)

_SHIM_FILE = "lmtad_pipeline.py"
_SHIM = "from hf_lmtad.pipeline import TrajectoryAnomalyPipeline  # noqa: F401\n"
FILES = TOKENIZER_FILES | {"config.json", "model.safetensors", "README.md", _SHIM_FILE, SCAN_FILE}


def summary_of(detector: Detector) -> dict[str, Any]:
    """Aggregate facts about the training data and the run."""
    return detector.engine.model.config.lmtad["summary"]


def seal(detector: Detector, summary: dict[str, Any]) -> None:
    """Put what is not weights or tokens into the model's config, under one key."""
    model = detector.engine.model
    model.config.lmtad = {
        "format_version": FORMAT_VERSION,
        "checksum": _checksum(model, detector.tokenizer),
        "summary": summary,
        "calibration": detector.calibration.to_dict(),
    }
    if detector.scan:
        model.config.lmtad["scan_checksum"] = _scan_checksum(detector.scan)
    # Under the task's own name, this would demand trust_remote_code even where the package is imported.
    entry = {"impl": f"{Path(_SHIM_FILE).stem}.TrajectoryAnomalyPipeline", "pt": ["AutoModelForCausalLM"]}
    model.config.custom_pipelines = {"lmtad": entry}


def write_checkpoint(detector: Detector, folder: str | os.PathLike[str]) -> None:
    bars = is_progress_bar_enabled()
    disable_progress_bar()
    detector.engine.model.save_pretrained(folder)
    if bars:
        enable_progress_bar()
    Path(folder, "generation_config.json").unlink(missing_ok=True)
    detector.tokenizer.save_pretrained(folder)
    Path(folder, _SHIM_FILE).write_text(_SHIM)
    Path(folder, "README.md").write_text(model_card(detector, summary_of(detector)), encoding="utf-8")
    if detector.scan:
        write_scan(detector.scan, Path(folder, SCAN_FILE))
    for path in Path(folder).glob("*.safetensors"):  # which are written for their owner alone, whatever the umask
        shutil.copymode(Path(folder, "config.json"), path)


def require_readable(config: Any) -> None:
    stored = getattr(config, "lmtad", None)
    if not isinstance(stored, dict):
        raise InputError(
            "this model is not an hf_lmtad checkpoint; lmtad train makes one, as does hf_lmtad.calibrate(model, ...)"
        )
    version = stored.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"this checkpoint has format {version} and this hf_lmtad reads {FORMAT_VERSION}; upgrade hf_lmtad"
        )
    if version not in range(1, FORMAT_VERSION + 1) or not stored.keys() >= {"checksum", "summary", "calibration"}:
        raise _damaged("its config.json is incomplete")


def open_detector(model: GPT2LMHeadModel, tokenizer: TrajectoryTokenizer, stock_forward: bool = False) -> Detector:
    require_readable(model.config)
    if model.dtype != torch.float32:
        raise InputError("the thresholds hold for float32 only; load the model without a dtype")
    try:
        stored = model.config.lmtad = migrated(model.config.lmtad)
        if stored["checksum"] != _checksum(model, tokenizer):
            raise _damaged("its weights or tokenizer are not the ones that were calibrated")
        detector = Detector(model, tokenizer, stock_forward)
        if stored["calibration"]["scales"].keys() != {statistic.name for statistic in detector.recipe.statistics}:
            raise _damaged("its calibration is of other statistics than this hf_lmtad computes")
        detector.calibration = Calibration.from_dict(stored["calibration"], detector.recipe.statistics)
        if "scan_checksum" in stored:
            detector.scan = _open_scan(detector, stored["scan_checksum"], stock_forward)
    except InputError:
        raise
    except (KeyError, TypeError, AttributeError, ValueError, RuntimeError, SafetensorError) as error:
        raise _damaged(f"its files are incomplete or do not belong together ({error})") from None
    return detector


def _open_scan(kept: Detector, checksum: int, stock_forward: bool) -> Scan | None:
    """The model is of use without, and saving it with transformers' own calls leaves the file out."""
    if not (path := kept.tokenizer.init_kwargs.get("scan_file")):
        logger.warning("This scan's model has lost its %s, and will find less in the data that was scanned", SCAN_FILE)
        return None
    scan = read_scan(path, kept.engine.model, stock_forward)
    if checksum != _scan_checksum(scan):
        raise _damaged(f"its {SCAN_FILE} is not the one that was saved with it")
    return scan


def _scan_checksum(scan: Scan) -> int:
    others = [_checksum(other.engine.model, other.tokenizer) for other in scan.others]
    return zlib.crc32(json.dumps(others).encode() + scan.register.entries.tobytes())


def _damaged(how: str) -> InputError:
    return InputError(f"this checkpoint is damaged: {how}; copy or train it again")


def _checksum(model: GPT2LMHeadModel, tokenizer: TrajectoryTokenizer) -> int:
    weights = [weight.detach().cpu().contiguous().numpy() for weight in model.parameters()]
    # The number of heads is the one size that the weights' shapes do not fix.
    settings = [model.config.n_head, tokenizer.init_kwargs["lmtad"], tokenizer.vocabulary.tokens]
    checksum = zlib.crc32(json.dumps(settings, sort_keys=True).encode())
    for array in (*weights, *(array for _, array in sorted(tokenizer.counts.items()))):
        checksum = zlib.crc32(array.data, checksum)
    return checksum

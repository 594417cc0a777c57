"""A folder or a Hub id -> a detector, with one clear line for whatever is not one."""

import copy
import os
from pathlib import Path
from typing import Any

import numpy as np
from transformers import GPT2Config, GPT2LMHeadModel
from transformers.utils import SAFE_WEIGHTS_NAME, cached_file

from hf_lmtad.checkpoint.cut_short import warn_if_cut_short
from hf_lmtad.checkpoint.storage import open_detector, require_readable, seal, summary_of
from hf_lmtad.errors import InputError
from hf_lmtad.files import require_checkpoint
from hf_lmtad.model.network import model_holding
from hf_lmtad.scoring.calibration import Calibration
from hf_lmtad.scoring.detector import Detector
from hf_lmtad.tokenizer import TrajectoryTokenizer

_SIZES = ("n_head", "n_layer", "n_embd", "n_positions", "vocab_size")
_MOST_WEIGHTS_TO_A_BYTE = 25  # a whole file has 4 bytes to a weight, and lesser damage is left to the checksum


def load_detector(source: str | os.PathLike[str], device: str = "cpu") -> Detector:
    model, tokenizer = load_model_and_tokenizer(source)
    detector = open_detector(model.to(device), tokenizer)
    warn_if_cut_short(summary_of(detector))
    return detector


def adopt(model: Any, tokenizer: TrajectoryTokenizer | None, alert_rate: float) -> Detector:
    """A float32 copy of a model from the user's own loop, with a blank calibration. The original is left as it is."""
    if type(model) is not GPT2LMHeadModel:
        raise InputError(f"a checkpoint holds a GPT2LMHeadModel, not a {type(model).__name__}; pass the model itself")
    if not isinstance(tokenizer, TrajectoryTokenizer) or model.config.vocab_size < len(tokenizer):
        raise InputError("pass the tokenizer that this model was trained with, as tokenizer=")
    if not all(weight.isfinite().all() for weight in model.parameters()):
        raise InputError("this model's training diverged: some of its weights are not numbers")
    own = model_holding(copy.deepcopy(model.config), model.state_dict())
    detector = Detector(own.to(model.device), tokenizer)
    papers_threshold = np.inf if tokenizer.recipe.flags_by_perplexity else None
    detector.calibration = Calibration(detector.recipe.statistics, {}, alert_rate, threshold=papers_threshold)
    # A tokenizer of release 0.1.0 does not say what it counted, but then the model that came with it does.
    before = getattr(model.config, "lmtad", {}).get("summary", {})
    seal(detector, {name: tokenizer.counted.get(name, before.get(name, 0)) for name in ("trajectories", "points")})
    return detector


def load_model_and_tokenizer(source: str | os.PathLike[str]) -> tuple[GPT2LMHeadModel, TrajectoryTokenizer]:
    name = os.fspath(source)
    require_checkpoint(name)
    try:
        config = GPT2Config.from_pretrained(name)
        require_readable(config)
        _require_possible_sizes(config, name)
        # Another model's weights are left to the checksum, whose message is plainer.
        model = GPT2LMHeadModel.from_pretrained(name, ignore_mismatched_sizes=True)
        return model, TrajectoryTokenizer.from_pretrained(name)
    except InputError:
        raise
    except Exception as error:  # the libraries meet a bad value anywhere, with any kind of error
        problem = "is damaged" if Path(name).exists() else "is no folder, and could not be loaded from the Hub"
        raise InputError(f"{name} {problem}: {' '.join(str(error).split())[:300]}") from None


def _require_possible_sizes(config: GPT2Config, name: str) -> None:
    """Before the model is built, which would divide by zero or fill the memory."""
    for size in _SIZES:
        if (value := getattr(config, size)) < 1:
            raise ValueError(f"its config.json gives {size} as {value}")
    width = config.n_embd
    block = 4 * width**2 + 2 * width * (config.n_inner or 4 * width)
    weights = config.n_layer * block + (config.vocab_size + config.n_positions) * width
    if weights > _MOST_WEIGHTS_TO_A_BYTE * Path(cached_file(name, SAFE_WEIGHTS_NAME)).stat().st_size:
        raise ValueError(f"its config.json describes a far larger model than {SAFE_WEIGHTS_NAME} holds")

"""A folder or a Hub id -> a detector, with one clear line for whatever is not one."""

import os
from pathlib import Path

from transformers import GPT2Config, GPT2LMHeadModel
from transformers.utils import SAFE_WEIGHTS_NAME, cached_file

from hf_lmtad.checkpoint.cut_short import warn_if_cut_short
from hf_lmtad.checkpoint.storage import open_detector, require_readable, summary_of
from hf_lmtad.errors import InputError
from hf_lmtad.files import require_checkpoint
from hf_lmtad.scoring.detector import Detector
from hf_lmtad.tokenizer import TrajectoryTokenizer

_SIZES = ("n_head", "n_layer", "n_embd", "n_positions", "vocab_size")
_MOST_WEIGHTS_TO_A_BYTE = 25  # a whole file has 4 bytes to a weight, and lesser damage is left to the checksum


def load_detector(source: str | os.PathLike[str], device: str = "cpu") -> Detector:
    model, tokenizer = load_model_and_tokenizer(source)
    detector = open_detector(model.to(device), tokenizer)
    warn_if_cut_short(summary_of(detector))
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

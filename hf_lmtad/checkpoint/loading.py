"""A folder or a Hub id -> a detector, with one clear line for whatever is not one."""

import os
from pathlib import Path

from huggingface_hub.utils import HFValidationError, validate_repo_id
from safetensors import SafetensorError
from transformers import GPT2Config, GPT2LMHeadModel

from hf_lmtad.checkpoint.storage import open_detector, require_readable
from hf_lmtad.errors import InputError
from hf_lmtad.scoring.detector import Detector
from hf_lmtad.tokenization.tokenizer import TrajectoryTokenizer


def load_detector(source: str | os.PathLike[str], device: str = "cpu") -> Detector:
    name = os.fspath(source)
    if not Path(name, "config.json").is_file() and not _is_hub_id(name):
        raise InputError(
            f"{name} is not a checkpoint{'' if Path(name).exists() else ': no such folder'}; lmtad train makes one"
        )
    try:
        require_readable(GPT2Config.from_pretrained(name))
        # Another model's weights are left to the checksum, whose message is plainer.
        model = GPT2LMHeadModel.from_pretrained(name, ignore_mismatched_sizes=True)
        return open_detector(model.to(device), TrajectoryTokenizer.from_pretrained(name))
    except InputError:
        raise
    except (OSError, ValueError, RuntimeError, KeyError, SafetensorError) as error:
        problem = "is damaged" if Path(name).exists() else "is no folder, and could not be loaded from the Hub"
        raise InputError(f"{name} {problem}: {str(error).splitlines()[0]}") from None


def _is_hub_id(name: str) -> bool:
    """A mistyped local path must not be sent to the Hub."""
    if name.count("/") != 1 or Path(name).parent.exists():
        return False
    try:
        validate_repo_id(name)
    except HFValidationError:
        return False
    return True

"""A scan's other models and its register, in one file beside the model that is kept."""

import copy
import json
import os

import numpy as np
import torch
from safetensors import safe_open
from safetensors.numpy import save_file
from transformers import GPT2LMHeadModel

from hf_lmtad.model.network import model_holding
from hf_lmtad.scoring.detector import Detector, Scan
from hf_lmtad.scoring.register import ENTRY, Register
from hf_lmtad.tokenizer import TrajectoryTokenizer


def write_scan(scan: Scan, path: str | os.PathLike[str]) -> None:
    arrays = {f"register/{name}": scan.register.entries[name] for name in ENTRY.names or ()}
    for number, other in enumerate(scan.others, 1):
        weights = dict(other.engine.model.named_parameters())
        arrays |= {f"{number}/weights/{name}": weight.detach().cpu().numpy() for name, weight in weights.items()}
        arrays |= {f"{number}/counts/{name}": counts for name, counts in other.tokenizer.counts.items()}
    tokenizers = [(other.tokenizer.vocabulary.tokens, other.tokenizer.init_kwargs["lmtad"]) for other in scan.others]
    # safetensors writes an array's memory as it lies, whatever its strides.
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    save_file(arrays, path, {"tokenizers": json.dumps(tokenizers)})


def read_scan(path: str | os.PathLike[str], kept: GPT2LMHeadModel, stock_forward: bool) -> Scan:
    with safe_open(path, "numpy") as file:
        arrays, tokenizers = file.get_tensors(), json.loads(file.metadata()["tokenizers"])
    others = []
    for number, (tokens, settings) in enumerate(tokenizers, 1):
        model = _model_like(kept, _under(f"{number}/weights/", arrays))
        tokenizer = TrajectoryTokenizer.of(tokens, settings, _under(f"{number}/counts/", arrays))
        others.append(Detector(model, tokenizer, stock_forward))
    entries = np.empty(len(arrays["register/fold"]), ENTRY)
    for name, values in _under("register/", arrays).items():
        entries[name] = values
    return Scan(Register(entries), others)


def _under(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def _model_like(kept: GPT2LMHeadModel, weights: dict[str, np.ndarray]) -> GPT2LMHeadModel:
    """Folds differ only in their vocabulary and window."""
    config = copy.copy(kept.config)
    config.vocab_size = len(weights["transformer.wte.weight"])
    config.n_positions = len(weights["transformer.wpe.weight"])
    return model_holding(config, {name: torch.from_numpy(array) for name, array in weights.items()}).to(kept.device)
